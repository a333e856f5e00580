"""What a disk makes of a path.

A disk may ignore case, drop a final dot, or take `GIT~1` for `.git`. So a file that opens under a path is not yet
that path's file: it is only if the directory lists it under that name.
"""

from __future__ import annotations

import errno
import os
import re
import sys
import time
import unicodedata
from typing import NamedTuple

from workspace.store import paths

_DEVICES = r"(?:con|conin\$|conout\$|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³])"
_NOT_ON_WINDOWS = re.compile(rf'[<>:"|?*]|[. ](?:/|$)|(?:^|/){_DEVICES} *(?:[./]|$)', re.IGNORECASE)
_CACHED_LISTINGS = 16
_QUIET_SECONDS = 2.0  # the coarsest clock of a disk, within whose tick a directory can change unnoticed


class Unfit(OSError):
    """This disk cannot hold a file at the path. Its versions are in the store all the same."""

    def __init__(self, reason: str) -> None:
        super().__init__(errno.EINVAL, reason)


def require_allowed(path: str) -> None:
    """Raise `Unfit` for a path that this system refuses, or reads as a device, a stream or another name."""
    if sys.platform == "win32" and _NOT_ON_WINDOWS.search(path):
        raise Unfit("Windows does not allow that name")


class _Listing(NamedTuple):
    stamp: tuple[int, int]
    names: set[str]
    """With composed accents, as paths are."""
    by_key: dict[str, str]


class Names:
    """Finds how the paths of one folder are spelled on the disk. It owns a cache of directory listings."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._listings: dict[str, _Listing] = {}

    def on_disk(self, path: str) -> str:
        """The path with each name that exists in the case that the disk has for it.

        Raises:
            Unfit: The disk refuses one of the names, or takes it for a different one.
        """
        require_allowed(path)
        directory = self._root
        segments = path.split("/")
        for depth, name in enumerate(segments):
            if _may_be_an_alias(directory, name):
                segments[depth] = self._listed_name(directory, name)
            directory = f"{directory}/{name}"
        return "/".join(segments)

    def is_exact(self, path: str) -> bool:
        """Whether what stands at the path, if anything, is that path's own."""
        try:
            return self.on_disk(path) == path
        except Unfit:
            return False

    def _listed_name(self, directory: str, name: str) -> str:
        for _ in range(2):  # a file that is replaced while its directory is read may be missing from the listing
            if not os.path.lexists(f"{directory}/{name}"):
                return name
            listing = self._listing(directory)
            if unicodedata.normalize("NFC", name) in listing.names:
                return name
            if listed := listing.by_key.get(paths.key(name)):
                return listed
        raise Unfit(f"this disk takes {name} for another name")

    def _listing(self, directory: str) -> _Listing:
        status = os.stat(directory)
        stamp = (status.st_ino, status.st_mtime_ns)
        known = self._listings.get(directory)
        if known and known.stamp == stamp:
            return known
        is_quiet = time.time() - status.st_mtime > _QUIET_SECONDS
        names = {unicodedata.normalize("NFC", name) for name in os.listdir(directory)}
        listing = _Listing(stamp, names, {paths.key(name): name for name in names})
        if is_quiet:
            if len(self._listings) >= _CACHED_LISTINGS:
                self._listings = {}
            self._listings[directory] = listing
        return listing


def _may_be_an_alias(directory: str, name: str) -> bool:
    """One look, which spares a disk that minds case the listing: such a disk lacks the name in the opposite case."""
    if "~" in name or name.endswith((".", " ")):
        return True
    opposite = name.encode(errors="surrogateescape").swapcase().decode(errors="surrogateescape")  # of ASCII alone
    if opposite == name:
        opposite = "".join(letter if len(letter.swapcase()) > 1 else letter.swapcase() for letter in name)
    return opposite != name and os.access(f"{directory}/{opposite}", os.F_OK)
