"""Requests to one server, which are sent again until they are answered or its time is up."""

from __future__ import annotations

import contextlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx2
import orjson

from workspace.backends.system import PerProcess
from workspace.errors import Denied, InvalidInput, OutcomeUnknown, Unavailable, WorkspaceError
from workspace.remote import protocol, wire
from workspace.store.ids import token

T = TypeVar("T")

SILENT_SECONDS = 10.0
"""A server that says nothing for so long is taken for gone."""
RETRY_SECONDS = 12.0
"""For how long a request is sent again, which is the time that a restart may take."""
_AFTER_SILENCE_SECONDS = 3.0
_UPLOAD_SECONDS = 60.0
_PROXY_FAILURES = (408, 429, 500, 502, 503, 504)


class Attachment(NamedTuple):
    """Content that goes with a call, and can be read again for each attempt."""

    size: int
    chunks: Callable[[], Iterator[bytes]]


class NoAnswer(Exception):
    """The server's answer did not come, or not all of it."""


class Connection:
    """Owns the HTTP client, the server's clock as it was last seen, and a private folder for what is in transit."""

    def __init__(self, url: str, secret: object) -> None:
        self.url = _checked_url(url)
        headers = {"authorization": f"Bearer {_checked_token(secret)}", protocol.VERSION_HEADER: protocol.VERSION}
        has_tls = self.url.startswith("https:")  # loading the certificates takes longer than all the rest of opening
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=60)
        self._client = PerProcess(lambda: httpx2.Client(headers=headers, verify=has_tls, limits=limits))
        self._scratch = PerProcess(lambda: tempfile.TemporaryDirectory(prefix="workspace-", ignore_cleanup_errors=True))
        self._clock_offset = 0.0
        self._was_reached = False
        self.closed = False

    @property
    def scratch(self) -> str:
        return self._scratch.get().name

    def now(self) -> float:
        return time.time() + self._clock_offset

    def close(self) -> None:
        self.closed = True
        if client := self._client.take():
            client.close()
        if scratch := self._scratch.take():
            scratch.cleanup()

    def require_open(self) -> None:
        if self.closed:
            raise InvalidInput("The workspace is closed.", "open it again.")

    def call(self, name: str, message: bytes, attachments: Sequence[Attachment] = (), *, writes: bool) -> Any:
        """The result, as JSON has parsed it. A call that `writes` has a key, by which it commits at most once."""
        size = len(message) + 1 + sum(attachment.size for attachment in attachments)
        if len(message) > protocol.CALL_BYTES or size > protocol.BODY_BYTES:
            raise protocol.too_large()
        headers = {"content-length": str(size), **({protocol.KEY_HEADER: token(24)} if writes else {})}

        def body() -> Iterator[bytes]:
            yield message + b"\n"
            for attachment in attachments:
                yield from attachment.chunks()

        def attempt(seconds: float) -> Any:
            content = b"".join(body()) if size < 256 * 1024 else body()
            with self.request("POST", f"call/{name}", headers, seconds, content) as response:
                return _result_in(response.read())

        return self.retried(attempt, writes=writes)

    @contextlib.contextmanager
    def request(
        self,
        method: str,
        route: str,
        headers: dict[str, str],
        seconds: float,
        content: bytes | Iterator[bytes] | None = None,
    ) -> Iterator[httpx2.Response]:
        """A successful response of the server's. Its errors are raised."""
        self.require_open()
        timeout = httpx2.Timeout(seconds, write=_UPLOAD_SECONDS if isinstance(content, Iterator) else seconds)
        url = f"{self.url}{protocol.PREFIX}/{route}"
        with self._client.get().stream(method, url, headers=headers, content=content, timeout=timeout) as response:
            if response.headers.get(protocol.VERSION_HEADER) != protocol.VERSION:
                raise self._stranger(response)
            self._was_reached = True
            self._clock_offset = float(response.headers[protocol.TIME_HEADER]) - time.time()
            if not response.is_success:
                _result_in(response.read())
            yield response

    def retried(self, attempt: Callable[[float], T], *, writes: bool = False) -> T:
        """`attempt` gets the seconds that it may wait for the server to say anything."""
        seconds = SILENT_SECONDS
        deadline = None
        pause = 0.02
        may_have_arrived = False
        while True:
            try:
                return attempt(seconds)
            except Unavailable:
                if may_have_arrived and writes:
                    raise self._no_answer("its storage fails", outcome_is_unknown=True) from None
                raise
            except (httpx2.TransportError, NoAnswer, OutcomeUnknown) as error:
                may_have_arrived |= not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                is_patient = self._was_reached and not isinstance(error, httpx2.TimeoutException)
                deadline = deadline or time.monotonic() + (RETRY_SECONDS if is_patient else _AFTER_SILENCE_SECONDS)
                left = deadline - time.monotonic() - pause
                if left <= 0:
                    reason = getattr(error, "message", str(error)) or type(error).__name__
                    raise self._no_answer(reason, outcome_is_unknown=writes and may_have_arrived) from None
            time.sleep(pause)
            seconds = min(SILENT_SECONDS, max(left, 1.25 * protocol.HEARTBEAT_SECONDS))
            pause = min(2 * pause, 0.5)

    def _no_answer(self, reason: str, *, outcome_is_unknown: bool) -> WorkspaceError:
        message = f"{self.url} does not answer ({reason.rstrip('.')})."
        if outcome_is_unknown:
            return OutcomeUnknown(f"{message} The write may have been kept.", "look before you repeat it.")
        if "CERTIFICATE" in reason:
            return Unavailable(message, "if its certificate is your own, name the file in SSL_CERT_FILE.")
        return Unavailable(message, "check the address, and that `workspace serve` is running there.")

    def _stranger(self, response: httpx2.Response) -> Exception:
        """For an answer that is not from a server of our protocol."""
        status = response.status_code
        if theirs := response.headers.get(protocol.VERSION_HEADER):
            return InvalidInput(
                f"The server at {self.url} has protocol version {theirs[:20]}, and we have {protocol.VERSION}.",
                "install the same release of agent-workspace-store on both.",
            )
        if status in _PROXY_FAILURES:
            return NoAnswer(f"HTTP {status}")
        if status == 413:
            return InvalidInput(f"A proxy in front of {self.url} refuses a body of this size.", "raise its limit.")
        if response.is_redirect:
            return InvalidInput(f"{self.url} redirects elsewhere.", "give the final address, such as https://...")
        return InvalidInput(
            f"What answers at {self.url} (HTTP {status}) is no workspace server, or is of version 0.1.",
            "run a newer `workspace serve`. For a bucket, write s3://bucket/team and set AWS_ENDPOINT_URL.",
        )


def _result_in(body: bytes) -> Any:
    try:
        answer = orjson.loads(body)
        if "error" not in answer:
            return answer["result"]
        error = wire.decode(WorkspaceError, answer["error"])
    except (KeyError, TypeError, ValueError):
        raise NoAnswer("its answer was cut short") from None
    raise error


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        httpx2.URL(url.strip())
        is_sound = bool(parts.hostname) and parts.port != 0
    except (ValueError, httpx2.InvalidURL):
        is_sound = False
    if not is_sound or parts.query or parts.fragment or parts.username is not None:
        raise InvalidInput(  # it is not quoted, since it may hold a secret
            "That is not the plain address of a server.", "write it as https://host:8765, and give the token by itself."
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"


def _checked_token(secret: object) -> str:
    if not isinstance(secret, str) or not secret.strip():
        raise Denied(
            "A server needs a token.", "set WORKSPACE_TOKEN or pass `token`. `workspace token create` makes one."
        )
    if not re.fullmatch(r"[!-~]{1,200}", secret.strip()):
        raise Denied("That is not a token.", "copy it again. It begins with wst_.")
    return secret.strip()
