"""Where a plain file is written before it takes its place, and where the file that it replaces goes.

Each name begins with a reference, from which the path is learnt after a crash:

    REF.new                        a version on its way into the folder
    REF.TOKEN.aside                a file that was taken out, and has yet to be checked
    REF.TIME_SIZE_MTIME.held.aside one that was checked, but that a program may still have open
    REF.TOKEN.far                  names a directory for such files on another file system
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from workspace.backends import ownership, system
from workspace.backends.writers import with_writers
from workspace.mirror import plain
from workspace.store.ids import token

HOLD_SECONDS = 600.0
HELD_FILES = 512
HELD_BYTES = 256 * 1024 * 1024

_HELD = re.compile(r"[^.]+\.(\d+)_(\d+)_(-?\d+)\.held\.aside")
_FAR = re.compile(r"\.workspace-\w{8}\.tmp")


class _Held(NamedTuple):
    since: int
    size: int
    modified: int
    file: str

    def is_unchanged(self) -> bool:
        now = plain.status(self.file)
        return now is None or (now.st_size, now.st_mtime_ns) == (self.size, self.modified)


def ref_of(file: str) -> str:
    return os.path.basename(file).partition(".")[0]


def is_scratch(name: str) -> bool:
    """Whether a directory among the plain files is one of those that `Scratch.for_path` makes."""
    return _FAR.fullmatch(name) is not None


class Scratch:
    """Owns one folder's scratch directories. The caller holds a path's lock while it has files of that path there."""

    def __init__(self, root: str, directory: str) -> None:
        self._root = root
        self.directory = directory
        self._far_folders: set[str] = set()
        self._held_files = self._held_bytes = 0

    def note_other_file_system(self, path: str) -> bool:
        """Note that no rename reaches the path's folder, as beneath a mount point. False if that was known."""
        folder = path.rpartition("/")[0]
        is_news = folder not in self._far_folders
        self._far_folders.add(folder)
        return is_news

    @contextlib.contextmanager
    def for_path(self, path: str, ref: str) -> Iterator[str]:
        """A directory from which a file can be renamed to the path."""
        folder = path.rpartition("/")[0]
        if folder not in self._far_folders:
            yield self.directory
            return
        name = token(8)
        far = f"{folder}/.workspace-{name}.tmp"
        pointer = f"{self.directory}/{ref}.{name}.far"
        with open(ownership.create_file(pointer, os.O_WRONLY | system.BINARY), "wb") as file:
            file.write(far.encode())
        try:
            ownership.make_directories(f"{self._root}/{far}")
            yield f"{self._root}/{far}"
        finally:
            self.remove_far(pointer)

    def remove_far(self, pointer: str) -> None:
        """Remove a directory on another file system, and then the file that names it, unless it still has files."""
        with contextlib.suppress(OSError):
            if far := self._far_directory(pointer):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    os.rmdir(far)
            os.unlink(pointer)

    def hold(self, file: str, seen: os.stat_result, ref: str) -> None:
        """Keep a file for a while that could be deleted, were it known that no program has it open for writing."""
        name = f"{ref}.{time.time_ns()}_{seen.st_size}_{seen.st_mtime_ns}.held.aside"
        os.rename(file, f"{os.path.dirname(file)}/{name}")
        self._held_files += 1
        self._held_bytes += seen.st_size

    @property
    def is_full(self) -> bool:
        """Whether so much is held that `leftovers` should be called."""
        return self._held_files > HELD_FILES or self._held_bytes > HELD_BYTES

    def leftovers(self, gone_among: Callable[[list[str]], set[str]]) -> list[str]:
        """Delete the held files whose time is up, and return the files that need a closer look.

        `gone_among` tells which references were erased or pruned. Their files are held no longer.
        """
        names = os.listdir(self.directory)
        pointers = [f"{self.directory}/{name}" for name in names if name.endswith(".far")]
        files = [f"{self.directory}/{name}" for name in names]
        for far in filter(None, map(self._far_directory, pointers)):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                files += [f"{far}/{name}" for name in os.listdir(far)]
        held, others = [], []
        for file in files:
            if match := _HELD.fullmatch(os.path.basename(file)):
                held.append(_Held(int(match[1]), int(match[2]), int(match[3]), file))
            elif file.endswith((".aside", ".new")):
                others.append(file)
        gone = gone_among([ref_of(one.file) for one in held]) if held else set()
        return others + self._release(sorted(held), gone) + pointers

    def _release(self, held: list[_Held], gone: set[str]) -> list[str]:
        """Delete what need not be held any longer. Returns the files that were written to since."""
        self._held_files, self._held_bytes = len(held), sum(one.size for one in held)
        # Asking for writers is slow, so once a limit is reached, go down to half of it.
        is_due = self.is_full or (bool(held) and time.time() - held[0].since / 1e9 > HOLD_SECONDS)
        leaving = []
        for one in held:
            is_surplus = self._held_files > HELD_FILES / 2 or self._held_bytes > HELD_BYTES / 2
            is_old = time.time() - one.since / 1e9 > HOLD_SECONDS / 2
            if (is_due and (is_surplus or is_old)) or ref_of(one.file) in gone or not one.is_unchanged():
                leaving.append(one)
                self._held_files -= 1
                self._held_bytes -= one.size
        # Ask for writers first: one that closes its file after this has changed the file's status by then.
        in_use = with_writers([one.file for one in leaving if ref_of(one.file) not in gone]) if leaving else set()
        written_to = []
        for one in leaving:
            if one.file in in_use:
                continue
            if one.is_unchanged():
                with contextlib.suppress(FileNotFoundError):
                    system.remove(one.file)
            else:
                written_to.append(one.file)
        return written_to

    def _far_directory(self, pointer: str) -> str | None:
        try:
            with open(pointer, "rb") as file:
                far = file.read().decode(errors="replace")
        except FileNotFoundError:
            return None
        return f"{self._root}/{far}" if is_scratch(far.rpartition("/")[2]) else None  # or a crash cut the file short
