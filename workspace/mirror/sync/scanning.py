"""Comparing a folder with the record of what was last written to it. Only `stat` is used."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection
from typing import NamedTuple

from workspace.backends.base import META
from workspace.mirror import plain
from workspace.mirror.checkouts import Checkouts, stamp_of
from workspace.mirror.ignore_rules import Ignores


class Findings(NamedTuple):
    new: dict[str, os.stat_result]
    touched: dict[str, os.stat_result]
    missing: list[str]
    skipped: dict[str, str]
    tracked: int


def scan(root: str, checkouts: Checkouts) -> Findings:
    """A file that is stored already counts even if it is ignored, as with git."""
    stamps, ignores = checkouts.stamps(), Ignores(root)
    found, folders = Findings({}, {}, [], {}, len(stamps)), [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(f"{root}/{folder}") as listing:
                entries = list(listing)
        except OSError as error:
            found.skipped[folder or "./"] = f"it cannot be read ({error.strerror})"
            continue
        for entry in entries:
            path = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                if entry.name != META and not ignores.folder(path):
                    folders.append(f"{path}/")
                continue
            stamp = stamps.pop(path, None)
            if stamp is not None or not ignores.file(path):
                try:
                    seen = os.lstat(entry) if os.name == "nt" else entry.stat(follow_symlinks=False)
                except OSError:
                    stamps.update({path: stamp} if stamp is not None else {})
                    continue
                if stamp != stamp_of(seen):
                    _note(found, path, seen, is_new=stamp is None)
    for path, stamp in stamps.items():
        _look(root, path, stamp, found)
    return found


def look_at(root: str, checkouts: Checkouts, hints: Collection[str]) -> Findings:
    """The same for just these paths."""
    found, ignores = Findings({}, {}, [], {}, 0), Ignores(root)
    for path in hints:
        stamp = checkouts.stamps(path).get(path) if path.isprintable() else None
        if stamp is not None or not ignores.anywhere(path):
            _look(root, path, stamp, found)
    return found


def _look(root: str, path: str, stamp: str | None, found: Findings) -> None:
    try:
        seen = plain.status(f"{root}/{path}")
    except OSError:
        return  # in a folder that cannot be read, which is not the same as gone
    if seen is None or stat.S_ISDIR(seen.st_mode):
        found.missing.extend([path] * (stamp is not None))
    elif stamp != stamp_of(seen):
        _note(found, path, seen, is_new=stamp is None)


def _note(found: Findings, path: str, seen: os.stat_result, *, is_new: bool) -> None:
    if stat.S_ISREG(seen.st_mode):
        (found.new if is_new else found.touched)[path] = seen
    else:
        found.skipped[path] = "it is a symbolic link or a special file"
