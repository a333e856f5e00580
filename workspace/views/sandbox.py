"""Running an engine in a child process, where it can be stopped and can take nothing down with it."""

from __future__ import annotations

import contextlib
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from typing import Any

import orjson

from workspace import errors
from workspace.views.scratch import scratch
from workspace.views.workers.limits import MEMORY_BYTES, SECONDS, out_of_memory

# The child gets an empty `workspace` package, because importing the real one would cost more than most queries.
_BOOTSTRAP = """
import sys
package = sys.modules["workspace"] = type(sys)("workspace")
package.__path__, sys.path[:] = [sys.argv[5]], sys.argv[6:]
from workspace.views.workers.main import main
main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
"""
_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH")


class Stopped(errors.InvalidInput):
    """The worker ended with no answer. The input may be to blame, or a busy machine, or whoever killed it."""


# The command line and MCP report an error by its class's name, and users know only the public kinds.
Stopped.__name__ = errors.InvalidInput.__name__


def run(worker: str, messages: Iterable[object], what: str, seconds: float = SECONDS, confined_to: str = "") -> Any:
    """Feed the messages to a worker and return its answer.

    Args:
        worker: A module in `workers`, whose `work` function gets the messages.
        messages: Values that `marshal` can write. A generator makes them while the worker is starting.
        what: The subject of an error's message, such as "The query".
        seconds: The time after which the worker is killed.
        confined_to: If given, the only directory to which the worker can write.
    """
    package = os.path.dirname(errors.__file__)
    arguments = [worker, str(seconds), str(MEMORY_BYTES), confined_to, package, *filter(os.path.isabs, sys.path)]
    with scratch() as folder, open(f"{folder}/answer", "w+b") as answer, open(f"{folder}/log", "w+b") as log:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.PIPE,
            stdout=answer,
            stderr=log,
            cwd=folder,
            env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
        )
        timed_out = _supervise(child, messages, seconds)
        if child.returncode == 0:
            answer.seek(0)
            reply = orjson.loads(answer.read())
            if "error" in reply:
                error_class = getattr(errors, reply["error"])
                raise error_class(reply["message"], reply["hint"])
            return reply["result"]
        log_size = log.seek(0, os.SEEK_END)
        log.seek(max(0, log_size - 2000))
        log_tail = log.read().decode(errors="replace").strip()
    if timed_out:
        raise Stopped(
            f"{what} was stopped at the time limit of {seconds:g} s.", "simplify it, or work on a smaller part."
        )
    raise _crash_error(what, log_tail, child.returncode)


def _supervise(child: subprocess.Popen[bytes], messages: Iterable[object], seconds: float) -> bool:
    """Feed the child and wait until it has ended. True if it was killed at the time limit."""
    timed_out = threading.Event()

    def stop() -> None:
        timed_out.set()
        child.kill()

    timer = threading.Timer(seconds, stop)
    timer.daemon = True
    try:
        timer.start()
        _feed(child, messages)
        child.wait()
    finally:
        timer.cancel()
        child.kill()
        child.wait()
    return timed_out.is_set()


def _crash_error(what: str, log_tail: str, status: int) -> errors.InvalidInput:
    # An engine that cannot allocate aborts the process, so its log is the only sign of the cause.
    if "alloc" in log_tail or "MemoryError" in log_tail:
        return out_of_memory(what)
    last_line = log_tail.rpartition("\n")[2]
    cause = last_line[:200] or f"exit status {status}"
    return Stopped(f"{what} crashed its engine ({cause}).", "it may nest or recurse too deeply.")


def _feed(child: subprocess.Popen[bytes], messages: Iterable[Any]) -> None:
    assert child.stdin is not None
    try:
        for message in messages:
            data = marshal.dumps(message)
            try:
                child.stdin.write(len(data).to_bytes(8))
                child.stdin.write(data)
                child.stdin.flush()
            except OSError:
                return  # the worker has read all that it needs, or was stopped
        # A length of zero marks the end. Closing is not enough: a fork by another thread may hold the pipe open.
        with contextlib.suppress(OSError):
            child.stdin.write(bytes(8))
    finally:
        with contextlib.suppress(OSError):
            child.stdin.close()
