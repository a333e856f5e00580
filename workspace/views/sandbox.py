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

# `workspace` is stood in for by its path alone, because importing it would cost more than most queries.
_BOOTSTRAP = """
import sys
package = sys.modules["workspace"] = type(sys)("workspace")
package.__path__, sys.path[:] = [sys.argv[5]], sys.argv[6:]
from workspace.views.scratch import scratch
from workspace.views.workers.main import main
main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
"""
_NEEDED_TO_START = ("SYSTEMROOT", "LD_LIBRARY_PATH")


def run(worker: str, messages: Iterable[object], what: str, seconds: float = SECONDS, confined_to: str = "") -> Any:
    """Feed the messages to a worker and return its answer. They are made while the worker is starting."""
    package = os.path.dirname(errors.__file__)
    arguments = [worker, str(seconds), str(MEMORY_BYTES), confined_to, package, *filter(os.path.isabs, sys.path)]
    late = threading.Event()
    with scratch() as folder, open(f"{folder}/answer", "w+b") as answer, open(f"{folder}/log", "w+b") as log:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.PIPE,
            stdout=answer,
            stderr=log,
            cwd=folder,
            env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
        )

        def stop() -> None:
            late.set()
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
        if child.returncode == 0:
            answer.seek(0)
            reply = orjson.loads(answer.read())
            if "error" in reply:
                raise getattr(errors, reply["error"])(reply["message"], reply["hint"])
            return reply["result"]
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
        last_words = log.read().decode(errors="replace").strip()
    if late.is_set():
        raise errors.InvalidInput(
            f"{what} was stopped at the time limit of {seconds:g} s.", "simplify it, or work on a smaller part."
        )
    if "alloc" in last_words or "MemoryError" in last_words:
        raise out_of_memory(what)
    cause = last_words.rpartition("\n")[2][:200] or f"exit status {child.returncode}"
    raise errors.InvalidInput(f"{what} crashed its engine ({cause}).", "it may nest or recurse too deeply.")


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
                return  # it has enough, or was stopped
        # Said outright, since a fork by another thread may hold the pipe open.
        with contextlib.suppress(OSError):
            child.stdin.write(bytes(8))
    finally:
        with contextlib.suppress(OSError):
            child.stdin.close()
