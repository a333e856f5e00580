"""S3 through s3fs's own client. Its file calls are avoided: they hide errors, expand globs and drop conditions."""

from __future__ import annotations

import asyncio
import contextlib
import email.utils
import inspect
import os
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import s3fs
from aiobotocore.session import AioSession
from botocore.handlers import add_expect_header
from botocore.loaders import create_loader

from workspace.backends import s3_errors
from workspace.backends.base import META, Missing
from workspace.backends.objects import Changed, Object, UnsupportedHeader
from workspace.backends.pools import Pool
from workspace.backends.s3_uploads import Upload, condition
from workspace.backends.system import PerProcess
from workspace.errors import Denied, InvalidInput, OutcomeUnknown

RETRY_SECONDS = 6.0

_DIRECTORY_BUCKET_ENDINGS = ("--x-s3", "--xa-s3")  # a directory bucket, and an access point of one
_REF_METADATA = "workspace-ref"
_CLOCK_TOLERANCE = 5.0
_POOL = PerProcess(Pool)
_LOADER = create_loader(os.environ.get("AWS_DATA_PATH"))
_ANSWER_SECONDS = 7
_SLOW_ANSWER_SECONDS = 600
_SLOWEST_BYTES_A_SECOND = 50_000
_CLIENT_CONFIG = {"connect_timeout": 3, "read_timeout": 60, "max_pool_connections": 64}

_inherited_clients: list[Any] = []


class S3:
    """The `Objects` of an S3 server. It owns each process's connections, and all retries and timeouts."""

    conditional = True

    def __init__(self, location: str, options: dict[str, Any]) -> None:
        self._location, self._options = location, options
        self._bucket, _, root = location.partition("://")[2].partition("/")
        if self._bucket.endswith(_DIRECTORY_BUCKET_ENDINGS):
            raise InvalidInput(
                f"{location} is in a directory bucket (S3 Express One Zone). Those list keys in no order and cannot "
                "start a listing at a key, so the log's end cannot be found.",
                "use a general purpose bucket.",
            )
        self._root = f"{root}/" if root else ""
        self._filesystem = PerProcess(self._connect)
        self.clock_offset = 0.0
        self.server: str = self._filesystem.get().s3.meta.endpoint_url

    def get(self, key: str, offset: int = 0, length: int | None = None, expect: str | None = None) -> bytes:
        if length == 0:
            return b""
        request: dict[str, Any] = {"IfMatch": expect} if expect else {}
        if offset or length is not None:
            last = "" if length is None else offset + length - 1
            request["Range"] = f"bytes={offset}-{last}"
        try:
            data: bytes = self._call("get_object", key, **request)["Body"]
        except s3_errors.PastTheEnd:
            return b""
        return data

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        found: list[bytes | None] = []
        replies = [self._start("get_object", key) for key in keys]
        for key, reply in zip(keys, replies, strict=True):
            try:
                found.append(self._call("get_object", key, reply)["Body"])
            except Missing:
                found.append(None)
        return found

    def head(self, key: str) -> Object | None:
        try:
            reply = self._call("head_object", key)
        except Missing:
            return None
        ref = next((value for name, value in reply.get("Metadata", {}).items() if name.lower() == _REF_METADATA), "")
        return Object(key, reply["ContentLength"], reply["ETag"], reply["LastModified"].timestamp(), ref)

    def put(
        self,
        key: str,
        chunks: Iterable[bytes | memoryview],
        expect: str | None = None,
        media_type: str = "",
        ref: str = "",
        size: int = 0,
    ) -> str:
        return self._upload(key, expect, media_type, ref).put(chunks, size)

    def copy(self, source: str, size: int, key: str, expect: str, media_type: str, ref: str) -> str:
        return self._upload(key, expect, media_type, ref).copy(self._address(source), size)

    def delete(self, key: str, expect: str | None = None) -> None:
        with contextlib.suppress(Missing):
            try:
                self._call("delete_object", key, **condition(expect))
            except UnsupportedHeader:
                self._call("delete_object", key)

    def listing(self, prefix: str, after: str = "") -> Iterator[Object]:
        page: dict[str, Any] = {"StartAfter": self._root + after} if after else {}
        while True:
            reply = self._call("list_objects_v2", None, Prefix=self._root + prefix, **page)
            objects = [
                Object(one["Key"].removeprefix(self._root), one["Size"], one["ETag"], one["LastModified"].timestamp())
                for one in reply.get("Contents", ())
            ]
            # Only the store's own folders are checked: they are flat, and servers differ on where a folder sorts.
            if prefix.startswith(f"{META}/") and objects != sorted(objects):
                raise InvalidInput(
                    f"The server of {self._location} does not list keys in order, so the log's end cannot be found.",
                    "use a store that does, such as a general purpose bucket of Amazon S3, or MinIO.",
                )
            yield from (one for one in objects if one.key > after or not after)  # a server may ignore `StartAfter`
            if not reply.get("IsTruncated"):
                return
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def unfinished(self) -> list[Object]:
        try:
            uploads = self._call("list_multipart_uploads", None, Prefix=self._root).get("Uploads", ())
        except (Denied, InvalidInput):
            return []
        return [
            Object(one["Key"].removeprefix(self._root), 0, one["UploadId"], one["Initiated"].timestamp())
            for one in uploads
        ]

    def abort(self, key: str, upload: str) -> None:
        with contextlib.suppress(s3_errors.UploadGone):
            self._call("abort_multipart_upload", key, UploadId=upload)

    def keeps_versions(self) -> bool | None:
        try:
            return "Status" in self._call("get_bucket_versioning", None)
        except (Denied, InvalidInput):
            return None

    def close(self) -> None:
        self._filesystem.take()  # s3fs closes its connections when it is collected

    def _connect(self) -> Any:
        config = {**_CLIENT_CONFIG, **(self._options.get("config_kwargs") or {}), "retries": {"total_max_attempts": 1}}
        fixed = {"use_listings_cache": False, "skip_instance_cache": True, "asynchronous": False}
        try:
            options = {**self._options, **fixed, "config_kwargs": config}
            if options.get("session") is None:
                options["session"] = _session(options)
            system = s3fs.S3FileSystem(**options)
            system.close_session = partial(_close_session, os.getpid())
            # Waiting for "100 Continue" would make two round trips of every commit.
            system.s3.meta.events.unregister("before-call.s3", add_expect_header)
        except (TypeError, ValueError, KeyError, AttributeError) as error:
            raise InvalidInput(
                f"The settings for {self._location} are not valid: {error}.",
                "`storage_options` are those of s3fs, such as `endpoint_url`, `key`, `secret` and `profile`.",
            ) from error
        except Exception as error:
            raise s3_errors.explain(error, self._location, "", writing=False) from error
        system.loop.set_default_executor(_POOL.get())  # the loop looks up host names in it
        system.retries = 1  # retries multiply, so `_call` alone makes them
        return system

    def _upload(self, key: str, expect: str | None, media_type: str, ref: str) -> Upload:
        headers = {"ContentType": media_type, "Metadata": {_REF_METADATA: ref}} if ref else {}
        call, start = partial(self._call, key=key), partial(self._start, key=key)
        return Upload(call, start, partial(self.head, key), self._address(key), expect, headers)

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._root + key}

    def _start(self, method: str, key: str | None, **request: Any) -> Future[Any]:
        """Send a request once, without waiting for its reply."""
        system = self._filesystem.get()
        names = {"Bucket": self._bucket} if key is None else self._address(key)

        async def send() -> Any:
            sent = time.time()
            async with asyncio.timeout(_timeout(method, request)):
                # s3fs marks its coroutines with an underscore.
                reply = await system._call_s3(method, **names, **request)  # noqa: SLF001
            self._note_clock(reply, sent)
            if body := reply.get("Body"):
                try:
                    reply["Body"] = await body.read()
                finally:
                    body.close()
            return reply

        return asyncio.run_coroutine_threadsafe(send(), system.loop)

    def _call(self, method: str, key: str | None, started: Future[Any] | None = None, **request: Any) -> Any:
        """Make a request, with retries. `started` is its first try, if that was sent already."""
        deadline = time.monotonic() + RETRY_SECONDS
        pause = 0.02
        may_still_land = False
        writing = not method.startswith(("get", "head", "list"))
        is_first_try = True
        is_large = method.startswith("upload") or "Range" in request
        while True:
            try:
                return (started or self._start(method, key, **request)).result()
            except Exception as error:
                cause = s3_errors.cause(error)
            started = None
            if writing and s3_errors.may_still_land(cause):
                may_still_land = True
            needs_new_upload = method == "complete_multipart_upload" and s3_errors.is_conflict(cause)
            # A large transfer may use up the time by itself, and so may setting up the client on a busy machine.
            has_extra_try = is_first_try and (is_large or s3_errors.is_an_answer(cause))
            has_time = time.monotonic() + pause < deadline or has_extra_try
            if s3_errors.is_transient(cause) and has_time and not needs_new_upload:
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, 1.0)
                is_first_try = False
                continue
            failure = s3_errors.explain(cause, self._location, self.server, writing=writing)
            if needs_new_upload:
                raise s3_errors.Contended(*s3_errors.message_and_hint(failure)) from cause
            if may_still_land and method == "put_object" and not isinstance(failure, Changed | Missing):
                raise OutcomeUnknown(*s3_errors.message_and_hint(failure)) from cause
            raise failure from cause

    def _note_clock(self, reply: Any, sent: float) -> None:
        with contextlib.suppress(KeyError, ValueError):
            date = reply["ResponseMetadata"]["HTTPHeaders"]["date"]
            server_time = email.utils.parsedate_to_datetime(date).timestamp() + 0.5  # the header has whole seconds
            now = time.time()
            offset = server_time - now
            if now - sent < 1 and abs(offset - self.clock_offset) > _CLOCK_TOLERANCE:
                self.clock_offset = offset


def _timeout(method: str, request: dict[str, Any]) -> float:
    if method in ("upload_part_copy", "complete_multipart_upload"):
        return _SLOW_ANSWER_SECONDS
    return _ANSWER_SECONDS + len(request.get("Body", "")) / _SLOWEST_BYTES_A_SECOND


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _close_session(owner: int, loop: Any, client: Any) -> None:
    """A forked child must neither close nor collect its parent's connections, whose sockets it shares."""
    if os.getpid() != owner:
        _inherited_clients.append(client)
    elif not _is_in_event_loop():
        s3fs.S3FileSystem.close_session(loop, client)
    else:  # s3fs would close them on the loop that happens to collect it, which is not theirs
        asyncio.run_coroutine_threadsafe(client.__aexit__(None, None, None), loop)


def _session(options: dict[str, Any]) -> AioSession:
    """The one that s3fs would make, but for its loader: reading AWS's descriptions is most of the time to connect."""
    known = {*inspect.signature(s3fs.S3FileSystem.__init__).parameters, "use_listings_cache", "skip_instance_cache"}
    session = AioSession(**{name: value for name, value in options.items() if name not in known})
    session.register_component("data_loader", _LOADER)
    return session
