"""What every request passes first: the checks of Host and Origin, and the question who is asking."""

from __future__ import annotations

import contextlib
import functools
import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workspace.api import Workspace
from workspace.errors import WorkspaceError
from workspace.store.catalog.scoped import Scope as Room
from workspace.store.model import Actor
from workspace.web import grants
from workspace.web.grants import Grant
from workspace.web.rendering import signed_out

HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_READS = ("GET", "HEAD")


@dataclass(frozen=True, eq=False)
class Visitor:
    ws: Workspace
    """A handle in which nothing exists but what the visitor may see."""
    grant: Grant | None = None
    """`None` for the owner."""

    @property
    def is_guest(self) -> bool:
        return self.grant is not None and self.grant.kind == "link"


class Gate:
    def __init__(self, app: ASGIApp, ws: Workspace, owner_token: str, hosts: Collection[str]) -> None:
        self._app, self._ws, self._owner_token = app, ws, owner_token
        self._hosts = {"localhost", *(_host_of(f"//{host}" if "//" not in host else host) for host in hosts)}
        self._owner = Visitor(ws._within(Room(), ws._acting.who()))
        self._visitor_of = functools.lru_cache(maxsize=1024)(self._new_visitor)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        request = Request(scope, receive)
        try:
            answer = self._foreign(request) or await self._admit(request)
        except WorkspaceError as error:
            answer = PlainTextResponse(f"The workspace cannot be read ({type(error).__name__}).", 503)
        return await (answer or self._app)(scope, receive, with_headers)

    def _foreign(self, request: Request) -> Response | None:
        """Another site can point its own name at this machine, but it cannot make its pages come from an address."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = _host_of(f"//{host}")
        if not name or not (name in self._hosts or _is_an_address(name)):
            return PlainTextResponse("This server is not known by that name. Start it with --allow-host NAME.", 403)
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if (
            origin is None
            and request.method not in _READS
            and "authorization" not in request.headers
            and request.cookies
        ):
            return PlainTextResponse("A change needs an Origin header, or a token as `Authorization: Bearer`.", 403)
        return None

    async def _admit(self, request: Request) -> Response | None:
        scope, path = request.scope, request.scope["path"]
        # Cookies are shared by all ports of a host, so each server has its own.
        cookie = f"workspace-{''.join(filter(str.isdigit, request.headers['host'].rpartition(':')[2]))}"
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if path.startswith("/static/"):
            return None
        if path.startswith("/s/"):
            secret, scope["base"] = path.split("/")[2], "/".join(path.split("/")[:3])
            scope["path"] = path[len(scope["base"]) :] or "/"
        elif path == "/login":
            secret = request.query_params.get("token", "").strip()
        else:
            secret = (
                bearer.strip()
                if scheme.lower() == "bearer"
                else ""
                if path == "/mcp"
                else request.cookies.get(cookie, "")
            )
        visitor = await run_in_threadpool(self._identify, secret)
        if visitor is None or visitor.is_guest != ("base" in scope):
            return signed_out(request, is_link="base" in scope, was_tried=bool(secret))
        if path == "/login":
            response = RedirectResponse("/", 303)
            response.set_cookie(cookie, secret, httponly=True, samesite="lax", secure=request.url.scheme == "https")
            return response
        if visitor.is_guest and not (request.method in _READS and scope["path"].split("/")[1] in ("", "files", "raw")):
            return PlainTextResponse("A share link shows files, and nothing else.", 403)
        scope["visitor"] = visitor
        return None

    def _identify(self, secret: str) -> Visitor | None:
        if hmac.compare_digest(secret.encode(errors="replace"), self._owner_token.encode()):
            return self._owner
        grant = grants.find(self._ws, secret) if secret else None
        return self._visitor_of(grant) if grant else None

    def _new_visitor(self, grant: Grant) -> Visitor:
        scope = grant.path if grant.is_folder else grant.path.rpartition("/")[0]
        room = Room(
            scope, grant.read_only, grant.kind == "link", grant.user_id, None if grant.is_folder else grant.path
        )
        return Visitor(self._ws._within(room, Actor(grant.agent, grant.user_id)), grant)


def _host_of(url: str) -> str | None:
    with contextlib.suppress(ValueError):
        return urlsplit(url).hostname if "@" not in url else None
    return None


def _is_an_address(name: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False
