"""Any other fsspec protocol, through the few calls whose meaning they all share."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import tokenize

from workspace.backends.base import Missing
from workspace.backends.objects import ABSENT, Changed, Object
from workspace.backends.system import PerProcess
from workspace.errors import Denied, InvalidInput, NotFound, OutcomeUnknown, Unavailable, WorkspaceError

_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "updated", "last_modified", "LastModified", "created")

_memory_lock = PerProcess(threading.RLock)  # makes memory:// atomic, since it belongs to one process


class Fsspec:
    """The `Objects` of an fsspec file system, of which it owns one for each process.

    fsspec has no conditional replace, so here a tag is compared just before the write.
    """

    conditional = False
    clock_offset = 0.0

    def __init__(self, location: str, options: dict[str, Any]) -> None:
        self._location = location
        protocol = location.partition("://")[0]
        try:
            kind = fsspec.get_filesystem_class(protocol)
        except ValueError:
            raise InvalidInput(f"fsspec knows no protocol {protocol}://.", "name a directory or s3://...") from None
        except ImportError as error:
            raise InvalidInput(f"{protocol}:// needs a package that is missing.", str(error)) from None
        if _checks_then_writes(kind):
            raise InvalidInput(
                f"{protocol}:// cannot create an object only if it is absent, so writers would lose commits.",
                "use a local directory, or a store with conditional writes such as S3.",
            )
        fixed = {"use_listings_cache": False, "skip_instance_cache": True}
        self._filesystem = PerProcess(lambda: fsspec.url_to_fs(location, **{**options, **fixed}))
        self._in_memory = issubclass(kind, MemoryFileSystem)
        self.server = tokenize(options)

    def get(self, key: str, offset: int = 0, length: int | None = None, expect: str | None = None) -> bytes:
        end = None if length is None else offset + length
        try:
            with self._using(key) as (system, path):
                data: bytes = b"" if length == 0 else system.cat_file(path, start=offset or None, end=end)
        except Unavailable as error:
            if _http_status(error.__cause__) != 416:  # the range starts where the object has ended
                raise
            data = b""
        self._require_tag(key, expect)
        return data

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        # One at a time, a reader would be no faster than a busy writer, and would chase the end of the log.
        with self._using("") as (system, root):
            replies = system.cat_ranges([f"{root}/{key}" for key in keys], None, None, on_error="return")
            for reply in replies:
                if isinstance(reply, BaseException) and not isinstance(reply, FileNotFoundError):
                    raise reply
        return [None if isinstance(reply, FileNotFoundError) else reply for reply in replies]

    def head(self, key: str) -> Object | None:
        with contextlib.suppress(Missing), self._using(key) as (system, path):
            info = system.info(path)
            return _object(key, info) if info["type"] == "file" else None
        return None

    def put(
        self,
        key: str,
        chunks: Iterable[bytes | memoryview],
        expect: str | None = None,
        media_type: str = "",
        ref: str = "",
        size: int = 0,
    ) -> str:
        if expect is None:  # only the caller knows this name, so a partial object harms nobody
            with self._using(key) as (system, path):
                file = system.open(path, "wb")
            try:
                for chunk in chunks:
                    with self._using(key):
                        file.write(chunk)
            finally:
                with self._using(key):
                    file.close()
            return ""
        data = b"".join(bytes(chunk) for chunk in chunks)
        with self._using(key, OutcomeUnknown) as (system, path):
            if expect == ABSENT:
                system.pipe_file(path, data, mode="create")
            else:
                self._require_tag(key, expect)
                system.pipe_file(path, data, mode="overwrite")
        return ""

    def copy(self, source: str, size: int, key: str, expect: str, media_type: str, ref: str) -> str:
        self._require_tag(key, expect)
        with self._using(source) as (system, origin), self._using(key) as (_, path):
            system.cp_file(origin, path)
        return ""

    def delete(self, key: str, expect: str | None = None) -> None:
        with contextlib.suppress(Missing), self._using(key) as (system, path):
            self._require_tag(key, expect)
            system.rm_file(path)

    def listing(self, prefix: str, after: str = "") -> Iterator[Object]:
        with contextlib.suppress(Missing), self._using(prefix) as (system, path):
            found = system.find(path, detail=True)
            objects = (_object(prefix + name[len(path) :].lstrip("/"), info) for name, info in found.items())
            return iter(sorted(one for one in objects if one.key > after))
        return iter(())

    def unfinished(self) -> list[Object]:
        return []

    def abort(self, key: str, upload: str) -> None:
        raise Missing(key)

    def keeps_versions(self) -> bool | None:
        return False if self._in_memory else None

    def close(self) -> None:
        self._filesystem.take()

    def _require_tag(self, key: str, expect: str | None) -> None:
        if expect is None:
            return
        found = self.head(key)
        tag = found.tag if found else ABSENT
        if tag != expect:
            raise Changed

    @contextlib.contextmanager
    def _using(self, key: str, failure: type[WorkspaceError] = Unavailable) -> Iterator[tuple[Any, str]]:
        """Yields the file system and the key's path in it, and turns its errors into ours."""
        try:
            system, root = self._filesystem.get()
            with _memory_lock.get() if self._in_memory else contextlib.nullcontext():
                yield system, f"{root.rstrip('/')}/{key}".rstrip("/")
        except FileNotFoundError:
            raise Missing(key) from None
        except FileExistsError:
            raise Changed from None
        except (Missing, Changed, WorkspaceError):
            raise
        except Exception as error:  # each implementation has its own
            raise self._explain(error, failure) from error

    def _explain(self, error: Exception, failure: type[WorkspaceError]) -> WorkspaceError:
        detail = str(error).partition("\n")[0].rstrip(". ")[:300]
        status = _http_status(error)
        if isinstance(error, PermissionError) or status in (401, 403):
            return Denied(f"There is no permission for {self._location}: {detail}.", "check the credentials.")
        if getattr(error, "error_code", None) == "ContainerNotFound":
            return NotFound(f"The container of {self._location} does not exist.", "create it, or check its name.")
        return failure(f"Cannot use {self._location}: {detail}.", "check the location and the network.")


def _http_status(error: BaseException | None) -> object:
    """Azure's errors have a `status_code`, and those of gcsfs a `code`."""
    return getattr(error, "status_code", None) or getattr(error, "code", None)


def _checks_then_writes(kind: Any) -> bool:
    """fsspec's default asks whether the object exists and then writes, which a probe would only catch by luck."""
    owner = next(base for base in kind.__mro__ if "_pipe_file" in vars(base) or "pipe_file" in vars(base))
    is_general = owner.__module__.startswith("fsspec.") and owner is not MemoryFileSystem
    return is_general or issubclass(kind, LocalFileSystem)


def _object(key: str, info: dict[str, Any]) -> Object:
    """Each implementation names its fields differently. The tag is made of the size and the first that is there."""
    values = [info[name] for name in _VERSION_FIELDS if name in info]
    times = [value.timestamp() if isinstance(value, datetime) else value for value in values]
    modified = next((value for value in times if isinstance(value, float)), 0.0)
    return Object(key, info["size"], f"{info['size']} {times[:1]}", modified)
