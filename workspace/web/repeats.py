"""A double click sends a form twice. The second gets the answer to the first, and changes nothing."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from workspace.web.parameters import visitor_of

_KEPT_SECONDS = 10


@dataclass
class _Sending:
    """One form with one content. It has a `location` once it has worked."""

    turn: anyio.Lock = field(default_factory=anyio.Lock)
    location: str | None = None
    ended: float = float("inf")


class Repeats:
    """Owns the forms that were sent in the last few seconds. It is used from the event loop alone.

    Each page that is rendered gives its forms a new `page` field. So equal forms from two visits are both taken, and
    so is every request of a program, which has no such field.
    """

    def __init__(self) -> None:
        self._sendings: dict[bytes, _Sending] = {}

    async def once(self, request: Request, form: FormData, take: Callable[[], Awaitable[Response]]) -> Response:
        """What `take` answers, unless the same form has just worked."""
        if "page" not in form:
            return await take()
        self._drop_old()
        sending = self._sendings.setdefault(_fingerprint(request, form), _Sending())
        async with sending.turn:
            if sending.location is not None:
                return RedirectResponse(sending.location, 303)
            sending.ended = float("inf")
            try:
                response = await take()
            finally:
                sending.ended = time.monotonic()
            if response.status_code == 303:
                sending.location = response.headers["location"]
            return response

    def _drop_old(self) -> None:
        oldest = time.monotonic() - _KEPT_SECONDS
        self._sendings = {key: sending for key, sending in self._sendings.items() if sending.ended > oldest}


def _fingerprint(request: Request, form: FormData) -> bytes:
    fields = [
        (name, value if isinstance(value, str) else (value.filename, value.size)) for name, value in form.multi_items()
    ]
    return hashlib.sha256(ascii((id(visitor_of(request)), str(request.url), fields)).encode()).digest()
