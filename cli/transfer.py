"""The caller's end of a transfer: its file or stream, and a progress bar."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import IO

from workspace import InvalidInput, NotFound
from workspace.backends import ownership, system

LONG_TRANSFER_BYTES = 32_000_000


@contextlib.contextmanager
def source(file: str) -> Iterator[IO[bytes]]:
    file = _from_home(file)
    if file == "-":
        yield sys.stdin.buffer
    elif not os.path.exists(file):
        raise NotFound(f"There is no file {file} to store.", "the order is `put PATH FILE`; pipe in text.")
    elif os.path.isdir(file):
        raise InvalidInput(f"{file} is a directory.", "store its files one by one.")
    else:
        with open(file, "rb") as stream:
            yield stream


@contextlib.contextmanager
def destination(file: str | None) -> Iterator[IO[bytes]]:
    """A file is replaced only by content that was read whole and found sound."""
    file = "-" if file is None else _from_home(file)
    if file == "-":
        yield sys.stdout.buffer
    elif os.path.exists(file) and not os.path.isfile(file):  # a device or a pipe cannot be replaced
        with open(file, "wb") as stream:
            yield stream
    else:
        with _replacing(os.path.realpath(file)) as replacement:
            yield replacement


def _from_home(file: str) -> str:
    """Windows' shells leave `~` to the program."""
    return os.path.expanduser(file) if sys.platform == "win32" and file.startswith(("~/", "~\\")) else file


@contextlib.contextmanager
def _replacing(file: str) -> Iterator[IO[bytes]]:
    """A temporary file that takes the place of `file` if the block ends without an error."""
    folder = os.path.dirname(file)
    if not os.path.isdir(folder):
        raise NotFound(f"There is no directory {folder}.", "create it first.")
    partial = os.path.join(folder, f".workspace-{os.urandom(6).hex()}.part")
    try:
        with open(partial, "xb") as stream:
            if os.path.exists(file):
                ownership.copy_access(stream.fileno(), os.stat(file))
            yield stream
        system.when_free(lambda: os.replace(partial, file))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


@contextlib.contextmanager
def tracked(stream: IO[bytes], size: int | None, label: str) -> Iterator[Iterator[bytes]]:
    """The stream's chunks, with a progress bar in a terminal once the transfer proves to be long."""
    with contextlib.ExitStack() as stack:

        def chunks() -> Iterator[bytes]:
            done = 0
            bar = None
            while chunk := stream.read(1024 * 1024):
                done += len(chunk)
                if bar is None and (size or done) >= LONG_TRANSFER_BYTES and sys.stderr.isatty():
                    from rich import console, progress

                    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
                    bar = progress.Progress(
                        label, *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
                    )
                    task = stack.enter_context(bar).add_task(label, total=size)
                if bar:
                    bar.update(task, completed=done)
                yield chunk

        yield chunks()
