"""From what a user calls a workspace to the storage that holds it."""

from __future__ import annotations

import os
import re

from workspace.errors import InvalidInput
from workspace.storage.disk import META, Disk


def open_storage(location: str | os.PathLike[str], options: object = None) -> Disk:
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise InvalidInput(f"{location!r} is not a location.", "name a directory, such as `team` or `.`.")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise InvalidInput(
            f"{text} is a Windows path, and this system is not Windows.",
            "name the directory as this system knows it, such as /mnt/c/Users/... under WSL.",
        )
    if text.startswith("file://"):
        from urllib.request import url2pathname

        text = url2pathname(text.removeprefix("file://").removeprefix("localhost"))
    elif scheme := re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text):
        raise InvalidInput(f"{scheme[0]} locations are not supported.", "name a local directory.")
    if options:
        raise InvalidInput("A local directory takes no `storage_options`.", "leave them out.")

    root = os.path.realpath(os.path.expanduser(text))
    if META in root.split(os.sep):
        raise InvalidInput(f"{text} is inside a workspace's own data.", f"name the directory that holds {META}.")
    existing = os.path.join(root, META)
    while not os.path.lexists(existing) and existing != os.path.dirname(existing):
        existing = os.path.dirname(existing)
    if not os.path.isdir(existing):
        raise InvalidInput(f"{existing} is a file, and a workspace is a directory.", "name a directory or a new path.")
    return Disk(root)
