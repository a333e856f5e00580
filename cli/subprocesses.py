"""Running another command in the foreground."""

import contextlib
import signal
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import typer
from workspace.cli import output


@contextlib.contextmanager
def running(
    command: list[str], on_failure: Callable[[str, int], None] | None = None, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a command and outlive it, so that its output is stored and its lock is held to the end."""
    try:
        child = subprocess.Popen(command, **options)
    except OSError as error:
        output.remark(f"Cannot run {command[0]}: {error.strerror}.\nhint: for pipes and the like, use `sh -c '...'`.")
        code = 127 if isinstance(error, FileNotFoundError) else 126
        if on_failure:
            on_failure(str(error.strerror), code)
        raise typer.Exit(code) from None
    previous_handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),  # the terminal sends it to the child too
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
    }
    try:
        with child:
            yield child
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def exit_code(child: "subprocess.Popen[bytes]") -> int:
    """As a shell gives it: 128 plus the signal, if one ended the command."""
    code = child.wait()
    return 128 - code if code < 0 else code
