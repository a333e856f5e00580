"""The `workspace://` protocol, by which pandas, Polars and DuckDB read a reference and write a path."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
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
_CHUNK_BYTES = 1024 * 1024
_IGNORED_OPTIONS = {"use_listings_cache", "listings_expiry_time", "max_paths", "auto_mkdir"}

# pandas makes a file system for each call, and all must know what was read. So these outlive them: a handle for each
# location, and for each handle and user the version of each path that was last seen.
_handles: dict[str, Workspace] = {}
_seen: weakref.WeakKeyDictionary[Workspace, dict[str | None, dict[str, int]]] = weakref.WeakKeyDictionary()


class WorkspaceFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A workspace as an fsspec file system. It reads a path, `path@3` or a reference, and writes a path.

    Replacing or deleting a file that has changed since it was last read raises `Conflict`. What does not exist raises
    `FileNotFoundError`, and what is denied `PermissionError`.

    Args:
        location: A `Workspace` or its location. By default `WORKSPACE_URL`, and then the nearest workspace.
        agent: Signs the writes, unless `location` is a `Workspace`.
        storage_options: Those of the bucket, unless `location` is a `Workspace`.
        options: fsspec's settings for listings and `auto_mkdir`, which change nothing here.

    Raises:
        InvalidInput: There is no such option.
        NotFound: There is no workspace at the location.
    """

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
        unknown = options.keys() - _IGNORED_OPTIONS
        if unknown:
            raise InvalidInput(f"workspace:// has no option {min(unknown)}.", "name the workspace as `location`.")
        super().__init__()
        ws = location if isinstance(location, Workspace) else _shared_handle(location, agent, storage_options)
        access = access_of(ws)
        user_id = access.acting.user_of_any_handle()
        seen = _seen.setdefault(ws, {}).setdefault(user_id, {})
        if user_id:  # its calls may come from threads that know nothing of the context in which it was made
            ws = handle_on(access.acting_as(Actor(ws.agent, user_id)), ws)
        self._files = Files(ws, seen)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(item) for item in path]
        ref = getattr(path, "ref", None)  # of an `Artifact` or a `Reference`
        if isinstance(ref, str):
            return ref
        return os.fspath(path).removeprefix("workspace://").strip("/")

    def info(self, path: Any, **_: Any) -> dict[str, Any]:
        """Describe a file or a folder.

        Args:
            path: A path, `path@3` or a reference.

        Returns:
            Its `name`, `type` and `size`. A file also has `ref`, `version` and `mtime`.

        Raises:
            FileNotFoundError: It does not exist.
        """
        name = self._strip_protocol(path)
        with _as_os_errors():
            if self._files.is_folder(name):
                return _info(name, None)
            return _info(name, self._files.ws.stat(name))

    def exists(self, path: Any, **_: Any) -> bool:
        """Look for a file or a folder. Unlike fsspec's own method, this does not take a failure for "no".

        Args:
            path: A path, `path@3` or a reference.

        Returns:
            Whether it exists.
        """
        try:
            self.info(path)
        except (FileNotFoundError, InvalidInput):
            return False
        return True

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        """List one level of a folder.

        Args:
            path: A folder, or a file, which is then the only entry.
            detail: Give what `info` gives for each entry, and not only its path.

        Returns:
            The entries.

        Raises:
            FileNotFoundError: The path does not exist.
        """
        target = self.info(path)
        if target["type"] == "file":
            entries = [target]
        else:
            entries = [_info(child, artifact) for child, artifact in self._files.children(target["name"])]
        return entries if detail else [entry["name"] for entry in entries]

    def modified(self, path: Any) -> datetime:
        """Say when a version was written.

        Args:
            path: A file's path, `path@3` or a reference.

        Returns:
            The time.

        Raises:
            FileNotFoundError: There is no such file.
        """
        with _as_os_errors():
            return self._files.ws.stat(self._strip_protocol(path)).created

    created = modified

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        """Copy a file within the workspace.

        Args:
            path1: The source. A folder is passed over, since there are no empty ones.
            path2: The copy's path.

        Raises:
            FileNotFoundError: The source does not exist.
            Conflict: The file at `path2` has changed since it was last read.
        """
        source = self.info(path1)
        if source["type"] == "file":
            with _as_os_errors():
                self._files.write(self._strip_protocol(path2), self._files.ws.stat(source["ref"]))

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any) -> None:
        """Move files. One file goes to a new path in one commit. Anything else is copied and then deleted.

        Args:
            path1: A path, a glob or a list of paths.
            path2: The new path, a folder, or a list of paths.
            recursive: Move folders too.
            maxdepth: The most levels of folders to move.
            options: Passed on to fsspec's own method.

        Raises:
            FileNotFoundError: The source does not exist.
            Conflict: A file to be replaced or deleted has changed since it was last read.
        """
        if isinstance(path1, str) and isinstance(path2, str):
            source = self._strip_protocol(path1)
            target = self._strip_protocol(path2)
            if target in (source, posixpath.dirname(source)) and self.exists(source):
                return  # fsspec would copy it onto itself, and then remove it
            if not path2.endswith("/") and self.isfile(source) and not self.exists(target):
                with _as_os_errors():
                    self._files.rename(source, target)
                return
        super().mv(path1, path2, recursive=recursive, maxdepth=maxdepth, **options)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        """Delete files, one by one.

        Args:
            path: A path, a glob or a list of them.
            recursive: Delete folders too, with all in them.
            maxdepth: The most levels of folders to enter.

        Raises:
            FileNotFoundError: A path does not exist.
            IsADirectoryError: A path is a folder, and `recursive` is not set. Nothing was deleted.
            Conflict: A file has changed since it was last read.
        """
        entries = [self.info(name) for name in self.expand_path(path, recursive=recursive, maxdepth=maxdepth)]
        folders = [entry["name"] for entry in entries if entry["type"] == "directory"]
        if folders and not recursive:
            raise IsADirectoryError(f"{folders[0]} is a folder; pass recursive=True.")
        for entry in entries:
            if entry["type"] == "file":
                self.rm_file(entry["name"])

    def rm_file(self, path: Any) -> None:
        """Delete one file. Its versions stay in history.

        Args:
            path: The file.

        Raises:
            FileNotFoundError: It does not exist.
            Conflict: It has changed since it was last read.
        """
        name = self._strip_protocol(path)
        with _as_os_errors():
            self._files.ws.delete(name, if_version=self._files.expected_version(name) or None)

    def _open(self, path: Any, mode: str = "rb", autocommit: bool = True, **_: Any) -> Any:
        name = self._strip_protocol(path)
        with _as_os_errors():
            if mode == "rb":
                return self._open_to_read(name)
            if mode not in ("wb", "xb", "ab"):
                raise InvalidInput(f"A version cannot be opened as {mode}.", "read it, and write the next one.")
            if mode == "xb" and self._files.find(name):
                raise FileExistsError(name)
            return _Upload(self._files, name, mode, autocommit)

    def _open_to_read(self, target: str) -> Any:
        artifact = self._files.ws.stat(target)
        is_latest = target == artifact.path or self._files.find(artifact.path) == artifact
        if is_latest:
            self._files.mark_seen(artifact)
        stream: Any = self._files.ws.open(artifact)
        stream.size = artifact.size  # as fsspec's own files have
        return stream


class _Upload(io.BufferedIOBase):
    """Becomes a version when it is closed, unless an exception has cut the writing short."""

    def __init__(self, files: Files, path: str, mode: str, autocommit: bool) -> None:
        self.path = path
        self.mode = mode
        self._files = files
        self._autocommit = autocommit
        self._spool: Any = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._exception_at_open = sys.exception()
        # Positions count from the start of the whole file, or a text wrapper would add a second byte order mark.
        existing = files.find(path) if mode == "ab" else None
        self._start = existing.size if existing else 0

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_SET:
            offset = max(0, offset - self._start)
        return self._start + int(self._spool.seek(offset, whence))

    def write(self, data: Any) -> int:
        return int(self._spool.write(data))

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        # A text wrapper closes this without saying why, so the exception is asked for.
        error = sys.exception()
        if error and error is not self._exception_at_open and not isinstance(error, GeneratorExit):
            warn(f"{self.path} was not written, since {type(error).__name__} was raised before it was closed.")
            self.discard()
        elif self._autocommit:
            self.commit()

    def commit(self) -> None:
        with self._spool as spool, _as_os_errors():
            spool.seek(0)
            chunks = iter(lambda: spool.read(_CHUNK_BYTES), b"")
            if self.mode == "ab":
                self._files.append(self.path, chunks)
            elif self.mode == "wb":
                self._files.write(self.path, chunks)
            else:
                try:
                    self._files.write(self.path, chunks, must_be_new=True)
                except Conflict:
                    raise FileExistsError(self.path) from None

    def discard(self) -> None:
        self._spool.close()


def _shared_handle(
    location: str | os.PathLike[str] | None, agent: str | None, storage_options: dict[str, Any] | None
) -> Workspace:
    location = os.fspath(location or os.environ.get("WORKSPACE_URL") or nearest())
    if "://" not in location:
        location = os.path.realpath(os.path.expanduser(location))
    key = repr((location, agent, storage_options))
    if key not in _handles:
        ws = Workspace(origin_of(location) or location, agent=agent, storage_options=storage_options, create=False)
        _handles.setdefault(key, ws)  # another thread may have opened one meanwhile
    return _handles[key]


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
