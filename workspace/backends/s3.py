"""S3 through s3fs's own client. Its file calls are avoided: they hide errors, expand globs and drop conditions."""

from __future__ import annotations

import asyncio
import contextlib
import email.utils
import inspect
import itertools
import os
import random
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import s3fs
from aiobotocore.session import AioSession
from botocore.handlers import add_expect_header
from botocore.loaders import create_loader

from workspace.backends import s3_errors
from workspace.backends.base import Missing
from workspace.backends.objects import ABSENT, Changed, Object, UnsupportedHeader
from workspace.backends.pools import Pool
from workspace.backends.system import PerProcess
from workspace.errors import Denied, InvalidInput, OutcomeUnknown

RETRY_SECONDS = 6.0
PART_BYTES = 8 * 1024 * 1024

_PARTS_AT_ONCE = 4
_PARTS_OF_A_SIZE = 1000  # the size then doubles, since an upload has at most 10,000 parts
_COPIED_PART_BYTES = 512 * 1024 * 1024
_REF = "workspace-ref"
_CLOCK_TOLERANCE = 5.0
_POOL = PerProcess(Pool)
_LOADER = create_loader(os.environ.get("AWS_DATA_PATH"))
_ANSWER_SECONDS, _SLOWEST_BYTES_A_SECOND = 7, 50_000
_CLIENT = {"connect_timeout": 3, "read_timeout": 60, "max_pool_connections": 64}

_inherited: list[Any] = []


class S3:
    conditional = True

    def __init__(self, location: str, options: dict[str, Any]) -> None:
        self._location, self._options = location, options
        self._bucket, _, root = location.partition("://")[2].partition("/")
        self._root = root and f"{root}/"
        self._systems = PerProcess(self._connect)
        self.clock_offset = 0.0
        self.server: str = self._systems.get().s3.meta.endpoint_url

    def get(self, key: str, offset: int = 0, length: int | None = None, expect: str | None = None) -> bytes:
        if length == 0:
            return b""
        request: dict[str, Any] = {"IfMatch": expect} if expect else {}
        if offset or length is not None:
            request["Range"] = f"bytes={offset}-{'' if length is None else offset + length - 1}"
        try:
            data: bytes = self._call("get_object", key, **request)["Body"]
        except s3_errors.PastTheEnd:
            return b""
        return data

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        found: list[bytes | None] = []
        for key, reply in [(key, self._start("get_object", key)) for key in keys]:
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
        ref = next((value for name, value in reply.get("Metadata", {}).items() if name.lower() == _REF), "")
        return Object(key, reply["ContentLength"], reply["ETag"], reply["LastModified"].timestamp(), ref)

    def put(
        self,
        key: str,
        chunks: Iterable[bytes | memoryview],
        expect: str | None = None,
        media_type: str = "",
        ref: str = "",
    ) -> str:
        parts = _parts(chunks)
        first = deque(itertools.islice(parts, 2))
        if len(first) < 2:
            body = b"".join(first)
            return str(
                self._call("put_object", key, Body=body, **_condition(expect), **_described(media_type, ref))["ETag"]
            )
        bodies = itertools.chain((first.popleft() for _ in range(2)), parts)
        return self._in_parts(
            key, "upload_part", ({"Body": body} for body in bodies), expect, _described(media_type, ref)
        )

    def copy(self, source: str, size: int, key: str, expect: str, media_type: str, ref: str) -> str:
        # In parts, because few servers check a condition on the destination of a plain copy.
        origin = {"Bucket": self._bucket, "Key": self._root + source}
        parts = (
            {"CopySource": origin, "CopySourceRange": f"bytes={start}-{min(start + _COPIED_PART_BYTES, size) - 1}"}
            for start in range(0, size, _COPIED_PART_BYTES)
        )
        return self._in_parts(key, "upload_part_copy", parts, expect, _described(media_type, ref))

    def delete(self, key: str, expect: str | None = None) -> None:
        with contextlib.suppress(Missing):
            try:
                self._call("delete_object", key, **_condition(expect))
            except UnsupportedHeader:
                self._call("delete_object", key)

    def listing(self, prefix: str, after: str = "") -> Iterator[Object]:
        page: dict[str, Any] = {"StartAfter": self._root + after} if after else {}
        while True:
            reply = self._call("list_objects_v2", None, Prefix=self._root + prefix, **page)
            for found in reply.get("Contents", ()):
                key = found["Key"].removeprefix(self._root)
                yield Object(key, found["Size"], found["ETag"], found["LastModified"].timestamp())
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
        self._systems.take()  # s3fs closes its connections when it is collected

    def _connect(self) -> Any:
        config = {**_CLIENT, **(self._options.get("config_kwargs") or {}), "retries": {"total_max_attempts": 1}}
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
        system.loop.set_default_executor(_POOL.get())  # which looks up host names
        system.retries = 1  # retries multiply, so `_call` alone makes them
        return system

    def _in_parts(
        self, key: str, method: str, parts: Iterable[dict[str, Any]], expect: str | None, described: dict[str, Any]
    ) -> str:
        upload = {"UploadId": self._call("create_multipart_upload", key, **described)["UploadId"]}
        flying: deque[tuple[dict[str, Any], Future[Any]]] = deque()
        landed = []

        def land() -> None:
            request, reply = flying.popleft()
            result = self._call(method, key, reply, **request)
            landed.append({"PartNumber": request["PartNumber"], "ETag": result.get("CopyPartResult", result)["ETag"]})

        try:
            for number, part in enumerate(parts, 1):
                request = {**upload, **part, "PartNumber": number}
                flying.append((request, self._start(method, key, **request)))
                if len(flying) == _PARTS_AT_ONCE:
                    land()
            while flying:
                land()
            if expect not in (None, ABSENT) and ((now := self.head(key)) is None or now.tag != expect):
                raise Changed  # some servers check `If-Match` on a plain upload, and not on one in parts
            whole = {**upload, **_condition(expect), "MultipartUpload": {"Parts": landed}}
            try:
                return str(self._call("complete_multipart_upload", key, **whole)["ETag"])
            except s3_errors.UploadGone:  # as after a first try whose reply was lost
                if expect is not None:
                    raise Changed from None
                if not (made := self.head(key)):
                    raise
                return made.tag
        except BaseException:
            for _, reply in flying:
                reply.cancel()
            with contextlib.suppress(Exception):
                self._start("abort_multipart_upload", key, **upload).result()
            raise

    def _start(self, method: str, key: str | None, **request: Any) -> Future[Any]:
        system = self._systems.get()
        names = {"Bucket": self._bucket} if key is None else {"Bucket": self._bucket, "Key": self._root + key}

        async def send() -> Any:
            sent = time.time()
            slow = method in ("upload_part_copy", "complete_multipart_upload")
            async with asyncio.timeout(
                600 if slow else _ANSWER_SECONDS + len(request.get("Body", "")) / _SLOWEST_BYTES_A_SECOND
            ):
                reply = await system._call_s3(method, **names, **request)
            self._note_clock(reply, sent)
            if body := reply.get("Body"):
                try:
                    reply["Body"] = await body.read()
                finally:
                    body.close()
            return reply

        return asyncio.run_coroutine_threadsafe(send(), system.loop)

    def _call(self, method: str, key: str | None, started: Future[Any] | None = None, **request: Any) -> Any:
        deadline, pause, in_flight = time.monotonic() + RETRY_SECONDS, 0.02, False
        writing = not method.startswith(("get", "head", "list"))
        large = method.startswith("upload") or "Range" in request
        while True:
            try:
                return (started or self._start(method, key, **request)).result()
            except Exception as error:
                cause = s3_errors.cause(error)
            started = None
            in_flight |= writing and s3_errors.may_still_land(cause)
            # A large transfer may have used up the time by itself, and still gets a second try.
            if s3_errors.may_pass(cause) and (time.monotonic() + pause < deadline or large):
                time.sleep(pause * random.uniform(0.5, 1))
                pause, large = min(2 * pause, 1.0), False
                continue
            failure = s3_errors.explain(cause, self._location, self.server, writing=writing)
            if in_flight and method == "put_object" and not isinstance(failure, Changed | Missing):
                raise OutcomeUnknown(*s3_errors.words(failure)) from cause
            raise failure from cause

    def _note_clock(self, reply: Any, sent: float) -> None:
        with contextlib.suppress(KeyError, ValueError):
            there = email.utils.parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"]).timestamp()
            now = time.time()
            if now - sent < 1 and abs(there + 0.5 - now - self.clock_offset) > _CLOCK_TOLERANCE:
                self.clock_offset = there + 0.5 - now  # the header has whole seconds


def _close_session(owner: int, loop: Any, client: Any) -> None:
    """A forked child must neither close nor collect its parent's connections, whose sockets it shares."""
    if os.getpid() != owner:
        _inherited.append(client)
    elif asyncio._get_running_loop() is None:
        s3fs.S3FileSystem.close_session(loop, client)
    else:  # s3fs would close them on the loop that happens to collect it, which is not theirs
        asyncio.run_coroutine_threadsafe(client.__aexit__(None, None, None), loop)


def _session(options: dict[str, Any]) -> AioSession:
    """The one that s3fs would make, but for its loader: reading AWS's descriptions is most of the time to connect."""
    known = {*inspect.signature(s3fs.S3FileSystem.__init__).parameters, "use_listings_cache", "skip_instance_cache"}
    session = AioSession(**{name: value for name, value in options.items() if name not in known})
    session.register_component("data_loader", _LOADER)
    return session


def _parts(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    pending, count = bytearray(), 0
    for chunk in chunks:
        view = memoryview(chunk)
        while len(pending) + len(view) >= (size := PART_BYTES << count // _PARTS_OF_A_SIZE):
            taken = size - len(pending)
            pending += view[:taken]
            yield bytes(pending)
            pending.clear()
            view, count = view[taken:], count + 1
        pending += view
    if pending:
        yield bytes(pending)


def _condition(expect: str | None) -> dict[str, Any]:
    return {} if expect is None else {"IfNoneMatch": "*"} if expect == ABSENT else {"IfMatch": expect}


def _described(media_type: str, ref: str) -> dict[str, Any]:
    return {"ContentType": media_type, "Metadata": {_REF: ref}} if ref else {}
