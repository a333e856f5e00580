"""The `workspace://` protocol, by which pandas, Polars and DuckDB read a reference and write a path."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fsspec import AbstractFileSystem

from workspace import Artifact, Conflict, Denied, InvalidInput, NotFound, Workspace
from workspace.api import access_of, handle_on
from workspace.backends.location import nearest, origin_of
from workspace.errors import warn
from workspace.integrations._files import Files
from workspace.store.model import Actor

_IN_MEMORY_BYTES = 8 * 1024 * 1024

# pandas makes a file system for each call, and all must know what was read.
_opened: dict[str, Workspace] = {}
_seen: weakref.WeakKeyDictionary[Workspace, dict[str | None, dict[str, int]]] = weakref.WeakKeyDictionary()


class WorkspaceFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """`location` is a `Workspace` or its location. It defaults to `WORKSPACE_URL`, and then to the nearest one."""

    protocol = "workspace"
    cachable = False

    def __init__(
        self,
        location: Workspace | str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        storage_options: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if unknown := options.keys() - {"use_listings_cache", "listings_expiry_time", "max_paths", "auto_mkdir"}:
            raise InvalidInput(f"workspace:// has no option {min(unknown)}.", "name the workspace as `location`.")
        super().__init__()
        ws = location if isinstance(location, Workspace) else _open(location, agent, storage_options)
        access = access_of(ws)
        user_id = access.acting.user_of_any_handle()
        seen = _seen.setdefault(ws, {}).setdefault(user_id, {})
        if user_id:  # its calls may come from threads that know nothing of the context in which it was made
            ws = handle_on(access.acting_as(Actor(ws.agent, user_id)), ws)
        self._files = Files(ws, seen)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(one) for one in path]
        if isinstance(ref := getattr(path, "ref", None), str):
            return ref
        return os.fspath(path).removeprefix("workspace://").strip("/")

    def info(self, path: Any, **_: Any) -> dict[str, Any]:
        with _as_os_errors():
            if self._files.is_folder(name := self._strip_protocol(path)):
                return _info(name, None)
            return _info(name, self._files.ws.stat(name))

    def exists(self, path: Any, **_: Any) -> bool:
        """fsspec's own takes any failure for "no"."""
        try:
            return bool(self.info(path))
        except (FileNotFoundError, InvalidInput):
            return False

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        own = self.info(path)
        found = [own] if own["type"] == "file" else [_info(*child) for child in self._files.children(own["name"])]
        return found if detail else [one["name"] for one in found]

    def modified(self, path: Any) -> datetime:
        with _as_os_errors():
            return self._files.ws.stat(self._strip_protocol(path)).created

    created = modified

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        if (source := self.info(path1))["type"] == "file":
            with _as_os_errors():
                self._files.write(self._strip_protocol(path2), self._files.ws.stat(source["ref"]))

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any) -> None:
        is_plain = isinstance(path1, str) and isinstance(path2, str) and not path2.endswith("/")
        if isinstance(path1, str) and isinstance(path2, str):
            source = self._strip_protocol(path1)
            if self._strip_protocol(path2) in (source, source.rpartition("/")[0]) and self.exists(source):
                return  # fsspec would copy it onto itself, and then remove it
        if is_plain and self.isfile(path1) and not self.exists(path2):
            with _as_os_errors():
                self._files.rename(self._strip_protocol(path1), self._strip_protocol(path2))
        else:
            super().mv(path1, path2, recursive=recursive, maxdepth=maxdepth, **options)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        found = [self.info(name) for name in self.expand_path(path, recursive=recursive, maxdepth=maxdepth)]
        if not recursive and (folders := [one["name"] for one in found if self._files.is_folder(one["name"])]):
            raise IsADirectoryError(f"{folders[0]} is a folder; pass recursive=True.")
        for file in (one for one in found if one["type"] == "file"):
            self.rm_file(file["name"])

    def rm_file(self, path: Any) -> None:
        with _as_os_errors():
            self._files.ws.delete(
                name := self._strip_protocol(path), if_version=self._files.expected_version(name) or None
            )

    def _open(self, path: Any, mode: str = "rb", autocommit: bool = True, **_: Any) -> Any:
        name = self._strip_protocol(path)
        with _as_os_errors():
            if mode == "rb":
                artifact = self._files.ws.stat(name)
                if name == artifact.path or self._files.find(artifact.path) == artifact:
                    self._files.mark_seen(artifact)
                stream: Any = self._files.ws.open(artifact)
                stream.size = artifact.size
                return stream
            if mode not in ("wb", "xb", "ab"):
                raise InvalidInput(f"A version cannot be opened as {mode}.", "read it, and write the next one.")
            if mode == "xb" and self._files.find(name):
                raise FileExistsError(name)
            return _Upload(self._files, name, mode, autocommit)


class _Upload(io.BufferedIOBase):
    """Becomes a version when it is closed, unless an exception has cut the writing short."""

    def __init__(self, files: Files, path: str, mode: str, autocommit: bool) -> None:
        self._files, self.path, self.mode, self._autocommit = files, path, mode, autocommit
        self._spool: Any = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._earlier = sys.exception()
        self._before = head.size if mode == "ab" and (head := files.find(path)) else 0

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._before + int(self._spool.seek(offset if whence else max(0, offset - self._before), whence))

    def write(self, data: Any) -> int:
        return int(self._spool.write(data))

    def close(self) -> None:
        if not self.closed:
            super().close()
            # A text wrapper closes this without saying why, so the exception is asked for.
            if (error := sys.exception()) and error is not self._earlier and not isinstance(error, GeneratorExit):
                warn(f"{self.path} was not written, since {type(error).__name__} was raised before it was closed.")
                self.discard()
            elif self._autocommit:
                self.commit()

    def commit(self) -> None:
        with self._spool as spool, _as_os_errors():
            spool.seek(0)
            if self.mode == "ab":
                self._files.append(self.path, iter(lambda: spool.read(1 << 20), b""))
                return
            try:
                self._files.write(self.path, iter(lambda: spool.read(1 << 20), b""), must_be_new=self.mode == "xb")
            except Conflict:
                if self.mode == "xb":
                    raise FileExistsError(self.path) from None
                raise

    def discard(self) -> None:
        self._spool.close()


def _open(location: str | os.PathLike[str] | None, agent: str | None, options: dict[str, Any] | None) -> Workspace:
    place = os.fspath(location or os.environ.get("WORKSPACE_URL") or nearest())
    place = place if "://" in place else os.path.realpath(os.path.expanduser(place))
    if (key := repr((place, agent, options))) not in _opened:
        _opened.setdefault(
            key, Workspace(origin_of(place) or place, agent=agent, storage_options=options, create=False)
        )
    return _opened[key]


def _info(name: str, artifact: Artifact | None) -> dict[str, Any]:
    if artifact is None:
        return {"name": name, "type": "directory", "size": 0}
    version = {"ref": artifact.ref, "version": artifact.version, "mtime": artifact.created.timestamp()}
    return {"name": name, "type": "file", "size": artifact.size, **version}


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except NotFound as error:
        raise FileNotFoundError(str(error)) from None
    except Denied as error:
        raise PermissionError(str(error)) from None
