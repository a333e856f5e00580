"""The `workspace://` protocol, by which pandas, Polars and DuckDB read a reference and write a path."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fsspec import AbstractFileSystem

from workspace import Artifact, Conflict, Denied, InvalidInput, NotFound, Workspace
from workspace.folder.mirror import warn
from workspace.integrations._files import Files
from workspace.storage.location import nearest, origin_of

_IN_MEMORY_BYTES = 8 * 1024 * 1024

_opened: dict[str, Files] = {}  # pandas makes a file system for each call, and all must know what was read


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
        if isinstance(location, Workspace):
            self._files = Files(location)
            return
        place = os.fspath(location or os.environ.get("WORKSPACE_URL") or nearest())
        place = place if "://" in place else os.path.realpath(os.path.expanduser(place))
        if (key := repr((place, agent, storage_options))) not in _opened:
            ws = Workspace(origin_of(place) or place, agent=agent, storage_options=storage_options, create=False)
            _opened.setdefault(key, Files(ws))
        self._files = _opened[key]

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
        if is_plain and self.isfile(path1) and not self.exists(path2):
            with _as_os_errors():
                self._files.rename(self._strip_protocol(path1), self._strip_protocol(path2))
        else:
            super().mv(path1, path2, recursive=recursive, maxdepth=maxdepth, **options)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        found = [self.info(name) for name in self.expand_path(path, recursive=recursive, maxdepth=maxdepth)]
        for file in (one for one in found if one["type"] == "file"):
            self.rm_file(file["name"])

    def rm_file(self, path: Any) -> None:
        with _as_os_errors():
            self._files.ws.delete(name := self._strip_protocol(path), if_version=self._files.expected(name))

    def _open(self, path: Any, mode: str = "rb", autocommit: bool = True, **_: Any) -> Any:
        name = self._strip_protocol(path)
        with _as_os_errors():
            if mode == "rb":
                artifact = self._files.ws.stat(name)
                stream: Any = self._files.ws.open(self._files.note(artifact) if name == artifact.path else artifact)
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

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._spool.seek(offset, whence))

    def write(self, data: Any) -> int:
        return int(self._spool.write(data))

    def close(self) -> None:
        if not self.closed:
            super().close()
            # A text wrapper closes this without saying why, so the exception is asked for.
            if isinstance(error := sys.exception(), Exception | KeyboardInterrupt) and error is not self._earlier:
                warn(f"{self.path} was not written, since {type(error).__name__} was raised before it was closed.")
                self.discard()
            elif self._autocommit:
                self.commit()

    def commit(self) -> None:
        with self._spool as spool, _as_os_errors():
            spool.seek(0)
            if self.mode == "ab":
                added = spool.read()
                self._files.change(self.path, lambda old: (old or b"") + added)
                return
            try:
                self._files.write(self.path, iter(lambda: spool.read(1 << 20), b""), must_be_new=self.mode == "xb")
            except Conflict:
                if self.mode == "xb":
                    raise FileExistsError(self.path) from None
                raise

    def discard(self) -> None:
        self._spool.close()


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
