"""The caller's end of a transfer: its file or stream, and a progress bar."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import IO

from workspace import InvalidInput, NotFound

LONG_TRANSFER_BYTES = 32_000_000


@contextlib.contextmanager
def source(file: str) -> Iterator[IO[bytes]]:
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
    if file is None or file == "-":
        yield sys.stdout.buffer
    elif os.path.exists(file) and not os.path.isfile(file):
        with open(file, "wb") as stream:
            yield stream
    elif not os.path.isdir(folder := os.path.dirname(file := os.path.realpath(file))):
        raise NotFound(f"There is no directory {folder}.", "create it first.")
    else:
        partial = os.path.join(folder, f".workspace-{os.urandom(6).hex()}.part")
        try:
            with open(partial, "xb") as stream:
                if os.path.exists(file):
                    os.chmod(partial, os.stat(file).st_mode)
                yield stream
            os.replace(partial, file)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)


@contextlib.contextmanager
def tracked(stream: IO[bytes], size: int | None, doing: str) -> Iterator[Iterator[bytes]]:
    """The stream's chunks, with a progress bar in a terminal once the transfer proves to be long."""
    with contextlib.ExitStack() as stack:

        def chunks() -> Iterator[bytes]:
            done, bar = 0, None
            while chunk := stream.read(1024 * 1024):
                done += len(chunk)
                if bar is None and (size or done) >= LONG_TRANSFER_BYTES and sys.stderr.isatty():
                    from rich import console, progress

                    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
                    bar = progress.Progress(
                        doing, *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
                    )
                    task = stack.enter_context(bar).add_task(doing, total=size)
                if bar:
                    bar.update(task, completed=done)
                yield chunk

        yield chunks()
