"""Comparing a folder with the record of what was last written to it. Only `stat` is used."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

from workspace.backends.base import META
from workspace.mirror import names, plain
from workspace.mirror.checkouts import Checkouts, stamp_of
from workspace.mirror.ignore_rules import TELLTALES, Ignores
from workspace.mirror.scratch import is_scratch
from workspace.store.paths import RECORDS, record_kind


class Findings(NamedTuple):
    """How a folder differs from its records."""

    new: dict[str, os.stat_result]
    """Files with no record."""
    touched: dict[str, os.stat_result]
    """Files whose stamp is not the recorded one. Their bytes may still be the same."""
    missing: list[str]
    """Records with no file."""
    skipped: dict[str, str]
    tracked: int
    """How many records there are, or 0 if only some paths were looked at."""

    def without(self, paths: Collection[str]) -> Findings:
        left_out = set(paths)
        return self._replace(
            new={path: seen for path, seen in self.new.items() if path not in left_out},
            touched={path: seen for path, seen in self.touched.items() if path not in left_out},
            missing=[path for path in self.missing if path not in left_out],
        )


def scan(root: str, checkouts: Checkouts, *, records: bool = True) -> Findings:
    """Walk the whole folder, with or without `_agents/`. A stored file counts even if it is ignored, as with git."""
    unvisited = checkouts.stamps()
    passed_over = (META,) if records else (META, RECORDS)
    if not records:
        for path in [path for path in unvisited if RECORDS in path and record_kind(path)]:
            del unvisited[path]
    ignores = Ignores(root)
    found = Findings(new={}, touched={}, missing=[], skipped={}, tracked=len(unvisited))
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            with _listing(f"{root}/{folder}") as entries:
                is_telling = folder and not TELLTALES.isdisjoint([entry.name for entry in entries])
                if is_telling and ignores.folder(folder[:-1]):
                    continue
                for name in _scan_entries(folder, entries, unvisited, ignores, found):
                    if (
                        name not in passed_over
                        and not is_scratch(name)
                        and not ignores.folder(folder + name, look_inside=False)
                    ):
                        folders.append(f"{folder}{name}/")
        except OSError as error:
            found.skipped[folder or "./"] = f"it cannot be read ({error.strerror})"
    # What the walk did not reach is missing, or is in a folder that is ignored or cannot be read.
    spelling = names.Names(root)
    for path, stamp in unvisited.items():
        _scan_path(root, spelling, path, stamp, found)
    return found


@contextlib.contextmanager
def _listing(directory: str) -> Iterator[list[os.DirEntry[str]]]:
    """Through a descriptor where that can be, so that asking for a file's status does not walk its whole path again."""
    if sys.platform == "win32":
        with os.scandir(directory) as listing:
            yield list(listing)
    else:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(descriptor) as listing:
                yield list(listing)
        finally:
            os.close(descriptor)


def _scan_entries(
    folder: str, entries: list[os.DirEntry[str]], unvisited: dict[str, str], ignores: Ignores, found: Findings
) -> list[str]:
    """Compare the files of one folder, and take them out of `unvisited`. Returns the names of its subfolders."""
    subfolders = []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False) and (os.name != "nt" or _is_no_junction(entry)):
            subfolders.append(entry.name)
            continue
        path = folder + entry.name
        stamp = unvisited.get(path)
        if stamp is None and ignores.file(path):
            continue
        try:
            if os.name == "nt":
                names.require_allowed(path)
                seen = os.lstat(entry)  # there, an entry's own status lacks the inode
            else:
                seen = entry.stat(follow_symlinks=False)
        except names.Unfit as error:
            found.skipped[path] = str(error.strerror)
            continue
        except OSError:
            continue  # it may have been deleted since the listing, which the caller finds out
        if stamp is not None:
            del unvisited[path]
        if stamp != stamp_of(seen):
            _add_finding(found, path, seen, is_new=stamp is None)
    return subfolders


def scan_paths(root: str, checkouts: Checkouts, hints: Collection[str]) -> Findings:
    """Like `scan`, for just these paths."""
    found = Findings(new={}, touched={}, missing=[], skipped={}, tracked=0)
    ignores = Ignores(root)
    spelling = names.Names(root)
    for path in hints:
        stamp = checkouts.stamps(path).get(path) if path.isprintable() else None
        if stamp is not None or not ignores.anywhere(path):
            _scan_path(root, spelling, path, stamp, found)
    return found


def _is_no_junction(entry: os.DirEntry[str]) -> bool:
    return plain.is_directory(entry.stat(follow_symlinks=False))


def _scan_path(root: str, spelling: names.Names, path: str, stamp: str | None, found: Findings) -> None:
    try:
        # After a rename that changed only the case, the old name may still open the file.
        seen = plain.status(f"{root}/{path}") if spelling.on_disk(path) == path else None
    except OSError:
        return  # in a folder that cannot be read, or with a name that this disk cannot hold: not the same as gone
    if seen is None or stat.S_ISDIR(seen.st_mode):
        if stamp is not None:
            found.missing.append(path)
    elif stamp != stamp_of(seen):
        _add_finding(found, path, seen, is_new=stamp is None)


def _add_finding(found: Findings, path: str, seen: os.stat_result, *, is_new: bool) -> None:
    if not stat.S_ISREG(seen.st_mode):
        found.skipped[path] = "it is a symbolic link or a special file"
    elif is_new:
        found.new[path] = seen
    else:
        found.touched[path] = seen
