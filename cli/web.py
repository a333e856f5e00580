"""`workspace serve`."""

import contextlib
import socket
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import Groups, Semantic
from workspace.cli.session import Session

from workspace import Unavailable, Workspace

PORT = 8765


def serve(
    session: Session,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = PORT,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A name that it is reached by.")] = None,
    tools: Groups = "read,write,locks,memory,work",
    semantic: Semantic = False,
) -> None:
    """Serve the browser interface, and MCP at /mcp.

    \b
    Examples:
      workspace serve
      workspace serve --host 0.0.0.0 --allow-host files.example.org
    """
    import uvicorn
    from workspace.mcp_adapter.server.http import Endpoint

    from workspace.mirror.sync.watching import in_the_background
    from workspace.store.ids import token
    from workspace.web.app import application

    mcp, owner = Endpoint(tools), f"wst_{token(40)}"
    session.may_create, session.semantic = True, semantic
    ws = session.ws
    app = application(ws, owner, [host, *(allow_host or ())], [mcp.route], lambda _: mcp.manager.run())
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}:{port}: {error.strerror}.", "choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = "127.0.0.1" if host == "0.0.0.0" else "[::1]" if host == "::" else f"[{host}]" if ":" in host else host
    address = f"http://{name}:{listener.getsockname()[1]}"
    with contextlib.suppress(OSError), open(f"{ws._store.storage.local}/cache/served", "w") as file:
        file.write(address)
    if session.json:
        output.as_json({"url": f"{address}/login?token={owner}", "mcp": f"{address}/mcp"})
    else:
        output.say(f"Serving {ws.location}\nSign in: {address}/login?token={owner}\nMCP: {address}/mcp")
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
    with listener, in_the_background(ws._syncer(session.copy)), contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def last_address(ws: Workspace) -> str:
    with contextlib.suppress(OSError, ValueError), open(f"{ws._store.storage.local}/cache/served") as file:
        if (address := file.read(200)).startswith("http://"):
            return address
    return f"http://127.0.0.1:{PORT}"
