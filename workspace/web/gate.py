"""What every request passes first: the checks of Host and Origin, and the question who is asking."""

from __future__ import annotations

import functools
import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as AsgiScope

from workspace.api import Workspace, access_of, handle_on
from workspace.errors import WorkspaceError
from workspace.store import paths
from workspace.store.model import Actor
from workspace.web import grants, signing
from workspace.web.api.calls import Bearer
from workspace.web.api.endpoint import Api
from workspace.web.grants import Grant

HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_READ_METHODS = ("GET", "HEAD")
_GUEST_SECTIONS = ("", "files", "raw")


@dataclass(frozen=True, eq=False)
class Visitor:
    """Who is asking: the owner, the bearer of a token, or a guest with a share link."""

    ws: Workspace
    """A handle in which nothing exists but what the visitor may see."""
    grant: Grant | None = None
    """`None` for the owner."""

    @property
    def is_guest(self) -> bool:
        return self.grant is not None and self.grant.kind == "link"

    @functools.cached_property
    def identity(self) -> str:
        """The same after each sign-in of one person to one place. The browser keeps their drafts under it."""
        access = access_of(self.ws)
        who = access.acting.who()
        return hashlib.sha256(ascii((access.location, who.agent, who.user_id)).encode()).hexdigest()[:12]

    def is_kept_from(self, path: str) -> bool:
        """A link to a folder leaves out the tools' outputs, unless it was made to show them."""
        if self.grant is None or not self.is_guest or self.grant.outputs or not self.grant.is_folder:
            return False
        return paths.is_record(paths.key(path))


class Gate:
    """ASGI middleware that decides who may pass, and adds the security headers to every response.

    A request that passes has its `Visitor` in `scope["visitor"]`, unless it is for a static file. For a share link,
    the `/s/SECRET` is moved from its path to `scope["base"]`.
    """

    def __init__(self, app: ASGIApp, ws: Workspace, owner_token: str, hosts: Collection[str]) -> None:
        self._app = app
        self._ws = ws
        self._owner_token = owner_token
        self._hosts = {"localhost", *(_host_name(host if "//" in host else f"//{host}") for host in hosts)}
        access = access_of(ws)
        self._owner = Visitor(handle_on(access.acting_as(access.acting.who()), ws))
        self._api = Api(self._bearer_of, access.now)
        self._visitor_of = functools.lru_cache(maxsize=1024)(self._new_visitor)

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if scope["path"].startswith("/api/"):
            return await self._api(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = self._refuse_other_sites(request)
            if response is None:
                response = await self._authenticate(request)
        except WorkspaceError as error:
            response = PlainTextResponse(f"The workspace cannot be read ({type(error).__name__}).", 503)
        if response is not None:
            return await response(scope, receive, send_with_headers)
        return await self._app(scope, receive, send_with_headers)

    def _refuse_other_sites(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        name = _host_name(f"//{host}")
        # Another site can point its own name at this machine, but it cannot make its pages come from an IP address.
        if not name or not (name in self._hosts or _is_ip_address(name)):
            return PlainTextResponse("This server is not known by that name. Start it with --allow-host NAME.", 403)
        origin = request.headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return PlainTextResponse("Requests from other sites are refused.", 403)
        is_change = request.method not in _READ_METHODS
        if origin is None and is_change and "authorization" not in request.headers and request.cookies:
            return PlainTextResponse("A change needs an Origin header, or a token as `Authorization: Bearer`.", 403)
        return None

    async def _authenticate(self, request: Request) -> Response | None:
        """`None` lets the request pass. A response is a refusal, or the redirect that ends a login."""
        scope = request.scope
        path = scope["path"]
        if path.startswith("/static/"):
            return None
        if path == "/logout" and request.method == "POST":
            return signing.sign_out(request)
        is_link = path.startswith("/s/")
        if is_link:
            secret = path.split("/")[2]
            scope["base"] = f"/s/{secret}"
            scope["path"] = path.removeprefix(scope["base"]) or "/"
        else:
            secret = _token_in(request)

        visitor = await run_in_threadpool(self._identify, secret)
        # A link's secret does not work as a token, nor a token as a link.
        if visitor is None or visitor.is_guest != is_link:
            return signing.refusal(request, is_link=is_link, was_tried=bool(secret))
        if path == "/login":
            return signing.sign_in(request, secret)
        if visitor.is_guest:
            section = scope["path"].split("/")[1]
            if request.method not in _READ_METHODS or section not in _GUEST_SECTIONS:
                return PlainTextResponse("A share link shows files, and nothing else.", 403)
        scope["visitor"] = visitor
        return None

    def _identify(self, secret: str) -> Visitor | None:
        if hmac.compare_digest(secret.encode(errors="replace"), self._owner_token.encode()):
            return self._owner
        grant = grants.find(self._ws, secret) if secret else None
        return self._visitor_of(grant) if grant else None

    def _bearer_of(self, secret: str) -> Bearer | None:
        visitor = self._identify(secret)
        if visitor is self._owner:  # whose token is not in the log, so nothing has caught up with that yet
            access_of(self._ws).last_seq()
        return None if visitor is None or visitor.is_guest else Bearer(access_of(visitor.ws), visitor is self._owner)

    def _new_visitor(self, grant: Grant) -> Visitor:
        folder, _, name = (grant.path, "", None) if grant.is_folder else grant.path.rpartition("/")
        access = access_of(self._ws).acting_as(Actor(grant.agent, grant.user_id))
        access = access.narrowed(folder, read_only=grant.read_only, files_only=grant.kind == "link", only_path=name)
        return Visitor(handle_on(access, self._ws), grant)


def _token_in(request: Request) -> str:
    """The token that a request presents, or an empty string."""
    path = request.scope["path"]
    if path == "/login":
        return request.query_params.get("token", "").strip()
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    if path == "/mcp":  # a browser's cookie opens the pages, and not the tools
        return ""
    return signing.token_in_cookie(request)


def _host_name(url: str) -> str | None:
    if "@" in url:
        return None
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
