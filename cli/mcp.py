"""Commands that speak MCP over standard input and output."""

import contextlib
from typing import Annotated

import typer
from workspace.cli.options import Groups, Semantic
from workspace.cli.session import Session

from workspace import InvalidInput, Workspace
from workspace.api import access_of

Scope = Annotated[str | None, typer.Option(metavar="FOLDER", help="Nothing outside it exists for the client.")]
ReadOnly = Annotated[bool, typer.Option("--read-only", help="Offer none of the workspace's tools that write.")]
AllowImport = Annotated[
    list[str] | None, typer.Option(metavar="DIR", help="Let workspace_write bring in files from here. Repeatable.")
]


def mcp(
    session: Session,
    tools: Groups = "read,write,locks,memory,work,jobs,history",
    read_only: ReadOnly = False,
    allow_import: AllowImport = None,
    scope: Scope = None,
    semantic: Semantic = False,
) -> None:
    """Serve the workspace to an MCP client over stdio.

    \b
    Examples:
      workspace mcp -w ~/team --agent researcher
      workspace mcp -w ~/team --read-only
    """
    import asyncio

    from workspace.mcp_adapter.server import stdio, toolset
    from workspace.mcp_adapter.tools import groups

    chosen = groups.choose(tools, read_only=read_only, allow_import=allow_import or [])
    session.may_create = not read_only
    session.semantic = semantic
    with contextlib.ExitStack() as stack:
        if not read_only:
            stack.enter_context(access_of(session.ws).watching(session.synced_folder))
        stack.enter_context(access_of(session.ws).indexing())
        ws = _scoped_workspace(session, scope, read_only=read_only)
        asyncio.run(stdio.serve(toolset.Toolset(ws, chosen)))


def proxy(
    session: Session,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="COMMAND", help="A server's command, or its URL.", show_default=False)
    ] = None,
    config: Annotated[str | None, typer.Option(metavar="FILE", help="Several servers, as `mcpServers`.")] = None,
    offload_over: Annotated[int, typer.Option(metavar="N", min=0, help="Store results of more characters.")] = 4000,
    tools: Groups = "read",
    read_only: ReadOnly = False,
    allow_import: AllowImport = None,
    cache: Annotated[
        list[str] | None, typer.Option(metavar="TOOL[=SECONDS]", help="Reuse results. Default 300 s.")
    ] = None,
    once: Annotated[list[str] | None, typer.Option(metavar="TOOL[=ARG,...]", help="Never repeat such a call.")] = None,
    scope: Scope = None,
    semantic: Semantic = False,
) -> None:
    """Stand in front of MCP servers, and give them references.

    A large result is stored, and the model gets its reference and a preview. An argument that is exactly a
    workspace:// URI reaches the tool as the content.

    \b
    Examples:
      workspace proxy -w ~/team -- npx -y @modelcontextprotocol/server-filesystem ~/data
      workspace proxy -w ~/team --config servers.json
    """
    if bool(command) == bool(config):
        raise InvalidInput("The proxy takes either a command after `--` or --config.", "see `workspace proxy --help`.")
    import asyncio

    from workspace.mcp_adapter.proxy.config import from_command, from_file
    from workspace.mcp_adapter.proxy.recording import RepeatPolicy
    from workspace.mcp_adapter.proxy.server import Proxy
    from workspace.mcp_adapter.server import toolset
    from workspace.mcp_adapter.tools import groups

    repeats = RepeatPolicy.parse(cache or [], once or [])
    servers = from_file(config) if config else [from_command(command or [])]
    chosen = groups.choose(tools, read_only=read_only, allow_import=allow_import or [])
    session.may_create = True
    session.semantic = semantic
    ws = _scoped_workspace(session, scope, read_only=False)  # even with --read-only, large results are stored
    asyncio.run(Proxy(toolset.Toolset(ws, chosen), servers, offload_over, repeats).serve())


def _scoped_workspace(session: Session, scope: str | None, *, read_only: bool) -> Workspace:
    if scope is not None and not scope.strip():
        raise InvalidInput("--scope is empty.", "name a folder, or leave it out.")
    return session.ws.scoped(scope or "", read_only=read_only)
