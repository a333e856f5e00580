"""The public names. public.txt has a line for each, and what stands in it may be added to but never taken away."""

import importlib
import inspect
import re
from pathlib import Path

import typer
from workspace.cli.main import app
from workspace.mcp_adapter.server import resources
from workspace.mcp_adapter.server.http import Endpoint
from workspace.mcp_adapter.tools import groups

import workspace
from workspace.integrations.tools import Toolbox
from workspace.web.api import endpoint
from workspace.web.app import application

ADAPTERS = {
    "adk": ["WorkspaceArtifactService"],
    "anthropic": ["AsyncWorkspaceMemoryTool", "WorkspaceMemoryTool"],
    "deepagents": ["WorkspaceBackend"],
    "fsspec": ["WorkspaceFileSystem"],
    "langgraph": ["WorkspaceSaver", "WorkspaceStore"],
    "tools": ["Toolbox"],
}
PROTOCOLS = ("__enter__", "__aenter__", "__contains__")


def parameters(function):
    """Those that can be passed by position have their place."""
    own = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for place, one in enumerate(own):
        spelled = str(one.replace(annotation=one.empty)).replace(" ", "")
        yield f"{place}:{spelled}" if one.kind <= one.POSITIONAL_OR_KEYWORD else spelled
        if one.name == "location" and one.default is None:  # it has become optional, and may still be given
            yield f"{place}:{one.name}"
        if one.default == groups.GROUPS:  # "all groups", which is a promise that holds as groups are added
            yield f"{place}:{one.name}={groups.GROUPS[:5]}".replace(" ", "")


def members(name, kind, instance=None):
    ours = [base for base in kind.__mro__[::-1] if base.__module__.startswith("workspace")]
    own = {key: value for base in ours for key, value in vars(base).items()}
    every = [*own, *own.get("__annotations__", ()), *getattr(instance, "__dict__", ())]
    public = {key for key in every if key[0] != "_" or key in PROTOCOLS}
    methods = {key for key in public if inspect.isfunction(own.get(key)) and key not in PROTOCOLS}
    bases = [f"is:{base.__name__}" for base in kind.__bases__ if base is not object]
    yield name, [*bases, *sorted(public - methods)]
    for key in sorted(methods):
        yield f"{name}.{key}()", [*["async"] * inspect.iscoroutinefunction(own[key]), *parameters(own[key])]


def python(ws):
    yield "Workspace()", parameters(workspace.Workspace)
    for name in workspace.__all__:
        kind = getattr(workspace, name)
        if issubclass(kind, Exception):
            yield from members(name, kind, kind(""))
            yield f"{name}.exit_code", [str(kind.exit_code)]
        else:
            yield from members(name, kind, ws.transaction() if name == "Transaction" else None)
    for module, names in ADAPTERS.items():
        for name in names:
            kind = getattr(importlib.import_module(f"workspace.integrations.{module}"), name)
            yield f"integrations.{module}.{name}()", parameters(kind.__init__)
    returned = {
        "ws.actions": ws.actions,
        "ws.memory": ws.memory,
        "ws.task()": ws.task("task"),
        "ws.queue()": ws.queue("queue"),
        "ws.lock()": ws.lock("file"),
        "toolbox": Toolbox(ws),
        "toolbox.call()'s answer": Toolbox(ws).call("workspace_list", {}),
    }
    for name, value in returned.items():
        yield from members(name, type(value), value)


def commands(name, command):
    """`!` is required, `=` takes a value, and `...` takes many."""
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    flags = [(flag, one) for one in command.params if one not in arguments for flag in (*one.opts, *one.secondary_opts)]
    words = [f"{place}:{'...' * (one.nargs < 0)}{'!' * one.required}" for place, one in enumerate(arguments)]
    yield name, words + [flag + "=" * (not one.is_flag) + "!" * one.required for flag, one in flags]
    for inner in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from commands(f"{name} {inner}", command.get_command(None, inner))


def mcp_tools():
    for group in groups.GROUPS:
        yield f"mcp --tools {group}", [tool.name for tool in groups.choose([group], read_only=False, allow_import=[])]
    for tool in groups.choose(groups.GROUPS, read_only=False, allow_import=["."]):
        named = tool.schema["properties"].items()
        yield f"mcp {tool.name}", [f"{name}:{one['type']}{'!' * (name in tool.required)}" for name, one in named]
    yield "mcp resources", [resources.TEMPLATE.uri_template]


def present(ws):
    command_line = typer.main.get_command(app)
    routes = application(ws, "token", [], [Endpoint("read").route])._app.routes
    sources = [file for package in ("", ".cli") for file in _sources(f"workspace{package}")]
    found = [
        *python(ws),
        *commands("workspace", command_line),
        *commands("workspace ls", command_line.get_command(None, "ls")),
        (
            "variables",
            sorted({name for file in sources for name in re.findall(r'"(WORKSPACE_\w+)"', file.read_text())}),
        ),
        *mcp_tools(),
        *((f"route {route.path}", sorted(getattr(route, "methods", None) or ())) for route in routes),
        *((f"route {path}", sorted(methods)) for path, methods in endpoint.ROUTES.items()),
    ]
    return {name: list(words) for name, words in found}


def _sources(package):
    return Path(importlib.import_module(package).__file__).parent.rglob("*.py")


def flat(lines):
    return {f"{name} | {word}" for name, words in lines.items() for word in ("", *words)}


def test_every_public_name_is_kept_and_none_comes_by_accident(ws):
    lines = (line.partition(" |") for line in Path(__file__).with_name("public.txt").read_text().splitlines())
    pinned, now = flat({name: words.split() for name, _, words in lines}), flat(present(ws))
    assert sorted(pinned - now) == [], "programs rely on these"
    assert sorted(now - pinned) == [], "add these to public.txt if they are to stay for good"
