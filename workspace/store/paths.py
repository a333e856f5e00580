"""Paths and targets, checked and brought to one spelling."""

from __future__ import annotations

import functools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workspace.errors import InvalidInput
from workspace.store import limits
from workspace.store.ids import REF

SCHEME = "workspace://"
RECORDS = "_agents"
REPLAY = "replay"
"""The records that are results kept for a repeat, and are neither in the folder nor in the index."""
SEPARATOR = "\x01"
"""Ends each segment of a key. It sorts before every character of a path, so a folder's keys are adjacent."""

_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\\\u2028\u2029\ud800-\udfff]")
_VERSIONED = re.compile(r"(.*)@([0-9]+)", re.DOTALL)
_NAME = r"(?!art_)[A-Za-z0-9][A-Za-z0-9 ._+%-]{0,99}"
_ORDINARY = re.compile(rf"(?:{_NAME}/){{0,9}}{_NAME}")
"""Most paths, which no rule refuses and nothing changes."""
_RESERVED = frozenset({".workspace", ".git"})


class Address(NamedTuple):
    """A parsed target: a reference, or a path with or without a version."""

    ref: str | None = None
    path: str = ""
    version: int | None = None


@functools.lru_cache(maxsize=64)  # a write asks several times
def key(path: str) -> str:
    """What all spellings of a path share. A folder's key is a prefix of the key of everything beneath it."""
    if not path.isascii():
        path = unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())
    if not path.strip("/"):
        return ""
    return path.lower().rstrip("/").replace("/", SEPARATOR) + SEPARATOR


def enclosing(path_key: str) -> Iterator[str]:
    """The keys of the root, of each folder above, and of the path itself."""
    yield ""
    end = path_key.find(SEPARATOR)
    while end >= 0:
        yield path_key[: end + 1]
        end = path_key.find(SEPARATOR, end + 1)


def overlap(one: str, other: str) -> bool:
    """Whether two keys are equal, or one is beneath the other."""
    return one.startswith(other) or other.startswith(one)


def covers(locked: Iterable[str], path: str) -> bool:
    """Whether a path is one of the `locked` paths, or is beneath one."""
    return key(path).startswith(tuple(map(key, locked)))


def is_record(path_key: str) -> bool:
    return RECORDS in path_key.split(SEPARATOR)


def record_kind(path: str) -> str:
    """`outputs`, `actions`, `tasks`, `memory` or `replay` for a record, and nothing for any other path."""
    within_records = f"/{path}".partition(f"/{RECORDS}/")[2]
    return within_records.partition("/")[0]


def hidden_kind(path: str) -> str:
    """The kind of a record that listings and searches leave out unless they are asked for it."""
    kind = record_kind(path)
    return "" if kind == "outputs" else kind


def is_beneath(path: str, prefix: str) -> bool:
    return not prefix or path == prefix or path.startswith(f"{prefix}/")


def shown(text: object) -> str:
    """A rejected value as an error quotes it: short, and with nothing that a terminal would act on."""
    quoted = repr(text[:81] if isinstance(text, str | bytes) else text)
    return quoted if len(quoted) <= 80 else f"{quoted[:77]}..."


class Paths:
    """Owns the rules for paths: each method checks what a caller gave, and returns its one spelling.

    `root` is the workspace's folder. An absolute path beneath it stands for the file's path in the workspace.
    """

    def __init__(self, root: str | None = None) -> None:
        self._root = _slashed(root).rstrip("/") + "/" if root else None

    def prefix(self, value: object) -> str:
        """A file or folder with no slash at either end. The root is the empty string."""
        text = text_of(value).removeprefix(SCHEME)
        if os.path.isabs(text):
            text = self._relative(text)
        if bad := _FORBIDDEN.search(text):
            if bad[0] == "\\":
                raise InvalidInput(f"The path {shown(text)} has a backslash.", "separate folders with `/`.")
            raise InvalidInput(
                f"The path {shown(text)} has a control character or a byte that is not text.", "leave it out."
            )
        segments = [segment for segment in unicodedata.normalize("NFC", text).split("/") if segment not in ("", ".")]
        for segment in segments:
            _check_segment(segment, text)
        path = "/".join(segments)
        if len(path.encode()) > limits.PATH_BYTES:
            raise _too_long(text)
        return path

    def file(self, value: object) -> str:
        """A path that can name a file."""
        if type(value) is str and _ORDINARY.fullmatch(value):
            return value
        path = self.prefix(value)
        if not path or text_of(value).endswith("/"):
            hint = "add the file's name. To change a whole folder, go through `list`, or use the command line."
            raise InvalidInput(f"{shown(value)} names a folder, not a file.", hint)
        name = path.rpartition("/")[2]
        if REF.fullmatch(name):
            raise InvalidInput(f"The name {name} would read as a reference.", "give a path, such as `notes/a.md`.")
        if "@" in name and _VERSIONED.fullmatch(name):
            raise InvalidInput(
                f"The name {shown(name)} would read as a version.",
                "leave out the `@` and number; to expect a version when writing, pass `if_version`.",
            )
        return path

    def writable(self, value: object) -> str:
        """A path that file operations may change."""
        path = self.file(value)
        if "_" in path and is_record(key(path)):
            raise InvalidInput(
                f"{path} is in {RECORDS}/, which is reserved for the records of tools.", "write to another folder."
            )
        return path

    def lockable(self, value: object) -> str:
        """A file's path, or a folder's with a slash at its end. The whole workspace is `/`."""
        text = text_of(value)
        is_folder = text.endswith("/") or (text != "" and self.prefix(text) == "")
        if not is_folder:
            return self.writable(text)
        folder = self.prefix(text)
        if is_record(key(folder)):
            raise InvalidInput(f"{folder}/ is reserved for the records of tools.", "lock another path.")
        return f"{folder}/"

    def address(self, target: object) -> Address:
        """Parse a path, `path@version`, a reference, or an object that has a `ref`."""
        if type(target) is str and _ORDINARY.fullmatch(target):
            return Address(None, target)
        ref = getattr(target, "ref", None)
        if isinstance(ref, str):
            return Address(ref=ref)
        text = text_of(target).removeprefix(SCHEME)
        if REF.fullmatch(text):
            return Address(ref=text)
        versioned = _VERSIONED.fullmatch(text) if "@" in text else None
        if versioned:
            version = min(int(versioned[2][:30]), 2**62)  # so that any number fits SQLite's integers
            return Address(path=self.file(versioned[1]), version=version)
        return Address(path=self.file(text))

    def _relative(self, absolute: str) -> str:
        for spelling in _spellings(absolute):
            if self._root and f"{spelling}/".startswith(self._root):
                return spelling[len(self._root) :]
        return absolute


def _check_segment(segment: str, path: str) -> None:
    if segment == "..":
        raise InvalidInput(f"The path {shown(path)} has `..`.", "spell it from the workspace's root.")
    if segment[0] == "." and segment.casefold().rstrip(". ") in _RESERVED:
        raise InvalidInput(f"The name {segment} in {shown(path)} is reserved.", "choose another name.")
    # A character has at most four bytes, so a short name need not be encoded.
    if len(segment) > limits.SEGMENT_BYTES // 4 and len(segment.encode()) > limits.SEGMENT_BYTES:
        raise InvalidInput(f"The name {shown(segment)} is longer than {limits.SEGMENT_BYTES} bytes.", "shorten it.")


def _spellings(absolute: str) -> Iterator[str]:
    """An absolute path as given, then with symbolic links resolved in ever more of its folders."""
    segments = [segment for segment in _slashed(absolute).split("/") if segment != "."]
    segments[1:] = filter(None, segments[1:])  # the first is empty for the leading slash
    yield "/".join(segments)
    for count in range(2, len(segments) + 1):
        folder = "/".join(segments[:count])
        if not os.path.isdir(folder):
            return
        yield "/".join([_slashed(os.path.realpath(folder)), *segments[count:]])


def _slashed(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace(os.sep, "/"))


def text_of(value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value).replace(os.sep, "/")
    if not isinstance(value, str):
        raise InvalidInput(f"A path is text, not {type(value).__name__}.", "pass one such as `notes/a.md`.")
    if len(value) > 4 * limits.PATH_BYTES:
        raise _too_long(value)
    return value


def _too_long(text: str) -> InvalidInput:
    return InvalidInput(f"The path {shown(text)} is longer than {limits.PATH_BYTES} bytes.", "shorten it.")
