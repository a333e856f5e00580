"""From what a user calls a workspace to the storage that holds it."""

from __future__ import annotations

import contextlib
import os
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING

import orjson

from workspace.backends.base import META
from workspace.backends.disk import Disk
from workspace.errors import InvalidInput, NotFound, how_to_install

if TYPE_CHECKING:
    from workspace.backends.bucket import Bucket

ORIGIN = "origin.json"


def origin_of(folder: str) -> str | None:
    """The workspace with which a folder is kept in step, if it is."""
    try:
        with open(os.path.join(folder, META, ORIGIN), "rb") as file:
            return str(orjson.loads(file.read())["location"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def is_served(location: object) -> bool:
    """Whether it is the address of a running `workspace serve`."""
    return isinstance(location, str | os.PathLike) and bool(re.match(r"(?i)\s*https?://", os.fsdecode(location)))


def is_within(location: str, outer: str) -> bool:
    """Whether a resolved directory or a URL is `outer`, or is beneath it."""
    if "://" in location or "://" in outer:
        return f"{location}/".startswith(f"{outer}/")
    # The disk is asked, since it may know one directory by several spellings.
    while True:
        with contextlib.suppress(OSError):
            if location == outer or os.path.samefile(location, outer):
                return True
        if os.path.dirname(location) == location:
            return False
        location = os.path.dirname(location)


def nearest() -> str:
    """The current directory, or the closest one above it, that has a `.workspace/`."""
    folder = os.getcwd()
    while not os.path.isdir(os.path.join(folder, META)):
        parent = os.path.dirname(folder)
        if parent == folder:
            raise NotFound(
                "There is no workspace here or in any folder above.",
                "create one with `workspace init`, or name one with -w or WORKSPACE_URL.",
            )
        folder = parent
    return folder


def open_storage(location: str | os.PathLike[str], options: object = None) -> Disk | Bucket:
    """The storage at a directory's path or a URL. `options` are fsspec's `storage_options`."""
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise InvalidInput(f"{location!r} is not a location.", "name a directory, such as `team` or `.`.")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise InvalidInput(
            f"{text} is a Windows path, and this system is not Windows.",
            "name the directory as this system knows it, such as /mnt/c/Users/... under WSL.",
        )
    url = re.fullmatch(r"([A-Za-z][A-Za-z0-9+.:-]+)://(.*)", text.strip(), re.DOTALL)
    if text.startswith("file://"):
        from urllib.request import url2pathname

        text = url2pathname(text.removeprefix("file://").removeprefix("localhost"))
    elif url:
        return _open_bucket(url[1].lower(), url[2], {} if options is None else options)
    elif re.match(r"(?i)s3a?:/", text):  # what `Path` makes of a URL
        raise InvalidInput(f"{text} lacks a slash.", "write s3://bucket/folder, as text and not as a `Path`.")
    if options:
        raise InvalidInput("A local directory takes no `storage_options`.", "leave them out.")
    return _open_disk(text)


def _open_disk(text: str) -> Disk:
    root = os.path.realpath(os.path.expanduser(text))
    if META in root.lower().split(os.sep):
        raise InvalidInput(f"{text} is inside a workspace's own data.", f"name the directory that holds {META}.")
    existing = os.path.join(root, META)
    while not os.path.lexists(existing) and existing != os.path.dirname(existing):
        existing = os.path.dirname(existing)
    if not os.path.isdir(existing):
        raise InvalidInput(f"{existing} is a file, and a workspace is a directory.", "name a directory or a new path.")
    if origin := origin_of(root):
        raise InvalidInput(f"{text} is no workspace, but is kept in step with {origin}.", "open that location.")
    return Disk(root)


def _open_bucket(protocol: str, rest: str, options: object) -> Bucket:
    from workspace.backends.bucket import Bucket

    if not isinstance(options, dict):
        raise InvalidInput("`storage_options` is a dict.", 'pass one such as {"endpoint_url": "..."}.')
    segments = [segment for segment in rest.split("/") if segment]
    if not segments or {META, ".", ".."} & set(segments):
        raise InvalidInput(f"{protocol}://{rest} names no folder for a workspace.", "write it as s3://bucket/team.")
    if protocol in ("http", "https"):
        raise InvalidInput(
            f"A workspace cannot be made at {protocol}://, which is how a running `workspace serve` is reached.",
            "for a bucket, write s3://bucket/team, with the server in AWS_ENDPOINT_URL.",
        )
    if protocol not in ("s3", "s3a"):
        from workspace.backends.other_protocols import Fsspec

        location = f"{protocol}://{rest.rstrip('/')}"
        return Bucket(location, Fsspec(location, options))
    if not find_spec("s3fs"):
        raise InvalidInput("S3 needs the `s3` extra.", how_to_install("s3"))
    from workspace.backends.s3 import S3

    location = f"s3://{'/'.join(segments)}"
    return Bucket(location, S3(location, options))
