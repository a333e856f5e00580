"""Signing in and out in a browser, which keeps its token in a cookie."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from workspace.web.rendering import page

_OWN_PAGE = re.compile(r"/(?![/\\]|login|logout)[!-~]{0,2000}")
_REMEMBERED_SECONDS = 600


def token_in_cookie(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def sign_in(request: Request, token: str) -> Response:
    """Keep the token, and go on to the page that was wanted."""
    response = RedirectResponse(_wanted_page(request), 303)
    _set_cookie(request, response, "", token)
    response.delete_cookie(_cookie_name(request, "-next"))
    return response


def sign_out(request: Request) -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(_cookie_name(request))
    return response


def refusal(request: Request, *, is_link: bool, was_tried: bool) -> Response:
    """The answer to a request that has no valid token or link."""
    response: Response
    if is_link:
        response = page(request, "login", 404, is_link=True)
    elif "text/html" in request.headers.get("accept", ""):
        wanted = _wanted_page(request)
        response = page(request, "login", 401, was_tried=was_tried, wanted=wanted)
        if request.headers.get("sec-fetch-mode", "navigate") == "navigate":
            # The link that `serve` prints cannot name the page, so a cookie does.
            _set_cookie(request, response, "-next", quote(wanted, safe=""), _REMEMBERED_SECONDS)
    else:
        response = PlainTextResponse("Send a token from `workspace token create` as `Authorization: Bearer`.", 401)
    response.headers["www-authenticate"] = "Bearer"
    return response


def _wanted_page(request: Request) -> str:
    """The address to go to after signing in, which is never one on another site."""
    if request.scope["path"] == "/login":
        remembered = unquote(request.cookies.get(_cookie_name(request, "-next"), ""))
        address = request.query_params.get("next") or remembered
    else:
        address = quote(request.scope["path"])
        if request.scope["query_string"]:
            address += f"?{request.scope['query_string'].decode(errors='replace')}"
    return address if _OWN_PAGE.fullmatch(address) else "/"


def _set_cookie(request: Request, response: Response, suffix: str, value: str, seconds: int | None = None) -> None:
    is_https = request.scope["scheme"] == "https"
    response.set_cookie(_cookie_name(request, suffix), value, seconds, httponly=True, samesite="lax", secure=is_https)


def _cookie_name(request: Request, suffix: str = "") -> str:
    """Cookies are shared by all ports of a host, so each server has its own."""
    port = request.headers["host"].rpartition(":")[2]
    return "workspace-" + "".join(filter(str.isdigit, port)) + suffix
