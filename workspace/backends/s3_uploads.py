"""Writing an object to S3: in one request, or in parts of equal size, which Cloudflare R2 demands."""

from __future__ import annotations

import contextlib
import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from workspace.backends.objects import ABSENT, Changed, Object
from workspace.backends.s3_errors import Contended, UploadGone

PART_BYTES = 8 * 1024 * 1024
MAX_PARTS = 8192  # S3 allows 10,000
GROWTH = 8  # MAX_PARTS is a multiple of it, so a full upload is a whole number of the next one's parts

_PARTS_AT_ONCE = 4
_COPIED_PART_BYTES = 512 * 1024 * 1024
_STARTS = 4
_PARTS_END_SECONDS = 5

Part = dict[str, Any]
"""What the request for one part says of its bytes: a `Body`, or a `CopySource` and its range."""


def condition(expect: str | None) -> dict[str, Any]:
    """The arguments that make a request depend on an object's tag."""
    if expect is None:
        return {}
    if expect == ABSENT:
        return {"IfNoneMatch": "*"}
    return {"IfMatch": expect}


@dataclass(frozen=True)
class Upload:
    """The writing of one object. Its functions make requests about that object."""

    call: Callable[..., Any]
    """Makes a request, with retries."""
    start: Callable[..., Future[Any]]
    """Sends a request once, without waiting for its reply."""
    head: Callable[[], Object | None]
    address: dict[str, str]
    """The object's `Bucket` and `Key`."""
    expect: str | None
    headers: dict[str, Any]

    def put(self, chunks: Iterable[bytes | memoryview], size: int) -> str:
        """Write the chunks, and return the object's tag. `size` is their total, or 0 if that is not known."""
        if isinstance(chunks, Sequence):
            part_bytes = _part_bytes(sum(map(len, chunks)))
            return self._restarting(lambda: self._put_stream(_Cutter(chunks), part_bytes))

        stream = _Cutter(chunks)
        part_bytes = _part_bytes(size)
        first = deque(stream.parts(part_bytes, _PARTS_AT_ONCE))
        if stream.is_finished():  # these would all be in memory at once anyway
            return self.put([part["Body"] for part in first], size)
        # The first parts are popped as they are sent, so that they do not stay in memory for the whole upload.
        popped = (first.popleft() for _ in range(len(first)))
        parts = itertools.chain(popped, stream.parts(part_bytes, MAX_PARTS - len(first)))
        if self.expect is None:
            return self._put_growing(parts, stream, part_bytes)
        try:
            return self._in_parts(itertools.chain(parts, stream.parts(part_bytes)))
        except Contended:  # the stream is used up, so it is the caller who starts again
            raise Changed from None

    def copy(self, source: dict[str, str], size: int) -> str:
        """Have the server copy an object. It goes in parts, since few servers check a condition on a plain copy."""
        part_bytes = max(_COPIED_PART_BYTES, _part_bytes(size))
        return self._restarting(lambda: self._in_parts(_copied_parts(source, size, part_bytes)))

    def _restarting(self, upload: Callable[[], str]) -> str:
        """After a 409 on completing an upload, S3 wants a new upload with every part sent again."""
        for attempt in range(1, _STARTS):
            with contextlib.suppress(Contended):
                return upload()
            time.sleep(attempt * random.uniform(0.02, 0.1))
        return upload()

    def _put_stream(self, stream: _Cutter, part_bytes: int) -> str:
        first = stream.take(part_bytes)
        if stream.is_finished():
            return str(self.call("put_object", Body=first, **condition(self.expect), **self.headers)["ETag"])
        return self._in_parts(itertools.chain([{"Body": first}], stream.parts(part_bytes)))

    def _put_growing(self, parts: Iterable[Part], stream: _Cutter, part_bytes: int) -> str:
        """Write a stream of unknown length, to a name that nobody else knows yet.

        No one size of part suits both a megabyte and a terabyte. So when an upload is full it is completed, and one
        with larger parts begins with the server's own copy of it.
        """
        tag = self._in_parts(parts, can_restart=False)
        try:
            while not stream.is_finished():
                written = MAX_PARTS * part_bytes
                part_bytes *= GROWTH
                copied = list(_copied_parts(self.address, written, part_bytes))
                parts = itertools.chain(copied, stream.parts(part_bytes, MAX_PARTS - len(copied)))
                tag = self._in_parts(parts, can_restart=False)
        except BaseException:
            with contextlib.suppress(Exception):
                self.start("delete_object").result()
            raise
        return tag

    def _in_parts(self, parts: Iterable[Part], *, can_restart: bool = True) -> str:
        upload = {"UploadId": self.call("create_multipart_upload", **self.headers)["UploadId"]}
        in_flight: deque[tuple[str, dict[str, Any], Future[Any]]] = deque()
        finished: list[dict[str, Any]] = []
        size = 0

        def finish_oldest() -> None:
            method, request, reply = in_flight.popleft()
            result = self.call(method, started=reply, **request)
            tag = result.get("CopyPartResult", result)["ETag"]
            finished.append({"PartNumber": request["PartNumber"], "ETag": tag})

        try:
            for number, part in enumerate(parts, 1):
                method = "upload_part" if "Body" in part else "upload_part_copy"
                request = {**upload, **part, "PartNumber": number}
                size += _size_of(part)
                in_flight.append((method, request, self.start(method, **request)))
                if len(in_flight) == _PARTS_AT_ONCE:
                    finish_oldest()
            while in_flight:
                finish_oldest()
            request = {**upload, "MultipartUpload": {"Parts": finished}}
            if can_restart:
                return self._complete(request, size)
            # With no condition, a 409 means only that the server is busy with this name.
            return self._restarting(lambda: self._complete(request, size))
        except BaseException as error:
            replies = [reply for _, _, reply in in_flight]
            if isinstance(error, Exception):  # a part that lands during the abort may keep the upload alive
                wait(replies, _PARTS_END_SECONDS)
            for reply in replies:
                reply.cancel()
            with contextlib.suppress(Exception):
                self.start("abort_multipart_upload", **upload).result()
            raise

    def _complete(self, request: dict[str, Any], size: int) -> str:
        if self.expect not in (None, ABSENT):
            # Some servers check `If-Match` on a plain upload, and not on one in parts.
            current = self.head()
            if current is None or current.tag != self.expect:
                raise Changed
        try:
            return str(self.call("complete_multipart_upload", **request, **condition(self.expect))["ETag"])
        except UploadGone:  # a first try may have completed it, and its reply been lost
            if self.expect is not None:
                raise Changed from None
            completed = self.head()
            if completed is None or completed.size != size:
                raise
            return completed.tag


class _Cutter:
    """Cuts chunks into parts. A chunk is used up before the next is asked for, which may reuse its buffer."""

    def __init__(self, chunks: Iterable[bytes | memoryview]) -> None:
        self._chunks = filter(len, chunks)
        self._rest = memoryview(b"")

    def is_finished(self) -> bool:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        return not self._rest

    def take(self, size: int) -> bytes:
        taken = bytearray()
        while len(taken) < size and not self.is_finished():
            wanted = size - len(taken)
            taken += self._rest[:wanted]
            self._rest = self._rest[wanted:]
        return bytes(taken)

    def parts(self, size: int, at_most: int | None = None) -> Iterator[Part]:
        for _ in itertools.islice(itertools.count(), at_most):
            if self.is_finished():
                return
            yield {"Body": self.take(size)}


def _part_bytes(size: int) -> int:
    """The size of part with which one upload holds `size` bytes."""
    part_bytes = PART_BYTES
    while part_bytes * MAX_PARTS < size:
        part_bytes *= 2
    return part_bytes


def _copied_parts(source: dict[str, str], size: int, part_bytes: int) -> Iterator[Part]:
    for start in range(0, size, part_bytes):
        yield {"CopySource": source, "CopySourceRange": f"bytes={start}-{min(start + part_bytes, size) - 1}"}


def _size_of(part: Part) -> int:
    if "Body" in part:
        return len(part["Body"])
    first, last = part["CopySourceRange"].removeprefix("bytes=").split("-")
    return int(last) - int(first) + 1
