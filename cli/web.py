"""`workspace serve`."""

import contextlib
import socket
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import Groups, Semantic
from workspace.cli.session import Session

from workspace import InvalidInput, Unavailable, Workspace
from workspace.api import access_of
from workspace.backends import ownership

PORT = 8765


def serve(
    session: Session,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A name that it is reached by.")] = None,
    tools: Groups = "read,write,locks,memory,work,jobs,history",
    semantic: Semantic = False,
) -> None:
    """Serve the browser interface, MCP at /mcp, and programs that have a token.

    \b
    Examples:
      workspace serve
      workspace serve --host 0.0.0.0 --allow-host files.example.org
    """
    import uvicorn
    from workspace.mcp_adapter.server.http import Endpoint

    from workspace.store.ids import token
    from workspace.web.app import application

    mcp = Endpoint(tools)
    owner_token = f"wst_{token(40)}"
    session.may_create = True
    session.semantic = semantic
    ws = session.ws
    if access_of(ws).server:
        raise InvalidInput(f"{ws.location} is a server already.", "give `serve` the directory or the bucket itself.")
    app = application(ws, owner_token, [host, *(allow_host or ())], [mcp.route], lambda _: mcp.manager.run())
    listener = _listen(host, port)
    address = f"http://{_url_host(host)}:{listener.getsockname()[1]}"
    with contextlib.suppress(OSError), open(_address_file(ws), "w", opener=ownership.opener) as file:
        file.write(address)
    login_url = f"{address}/login?token={owner_token}"
    mcp_url = f"{address}/mcp"
    banner = f"Serving {ws.location}\nSign in: {login_url}\nMCP: {mcp_url}\nPrograms: {address}"
    output.result({"url": login_url, "mcp": mcp_url}, banner, session.json)
    # No access log, since addresses carry tokens and links.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=2,
        timeout_keep_alive=75,
    )
    access = access_of(ws)
    with listener, access.watching(session.synced_folder), access.indexing(), contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def last_address(ws: Workspace) -> str:
    """Where `serve` last ran on this machine, or else where it would by default."""
    with contextlib.suppress(OSError, ValueError), open(_address_file(ws)) as file:
        address = file.read(200)
        if address.startswith("http://"):
            return address
    return f"http://127.0.0.1:{PORT}"


def _address_file(ws: Workspace) -> str:
    return f"{access_of(ws).host_directory}/cache/served"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}:{port}: {error.strerror}.", "choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url_host(host: str) -> str:
    """The host as it stands in a URL. An address that means every interface becomes the loopback one."""
    if host == "0.0.0.0":
        return "127.0.0.1"
    if host == "::":
        return "[::1]"
    return f"[{host}]" if ":" in host else host
