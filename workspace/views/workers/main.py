"""The child's side of the sandbox: limits first, then one job, then one answer."""

from __future__ import annotations

import contextlib
import importlib
import json
import marshal
import os
import sys
from collections.abc import Iterator
from typing import Any

from workspace.errors import WorkspaceError
from workspace.views.workers import confinement
from workspace.views.workers.limits import FILE_BYTES


def main(worker: str, seconds: float, memory: int, writable: str) -> None:
    os.environ.clear()
    if writable:
        confinement.confine(writable)  # first, since an engine may start threads when it is imported
    _set_limits(seconds, memory)
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever an engine prints is no part of the answer
    try:
        module = importlib.import_module(f"workspace.views.workers.{worker}")
        reply = {"result": module.work(_messages())}
    except WorkspaceError as error:
        reply = {"error": type(error).__name__, "message": error.message, "hint": error.hint}
    answer.write(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))
    answer.flush()
    os._exit(0)


def _set_limits(seconds: float, memory: int) -> None:
    if sys.platform != "win32":
        import resource
        import signal

        signal.alarm(int(seconds) + 5)  # ends this process even if its parent was killed
        limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: FILE_BYTES, resource.RLIMIT_CORE: 0}
        for kind, limit in limits.items():
            with contextlib.suppress(ValueError, OSError):  # a stricter limit is in force already
                resource.setrlimit(kind, (limit, limit))


def _messages() -> Iterator[Any]:
    """Each message follows its length in eight bytes. A length of zero marks the end."""
    while size := int.from_bytes(sys.stdin.buffer.read(8)):
        yield marshal.loads(sys.stdin.buffer.read(size))
