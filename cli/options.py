"""The options that work before or after any command, and the arguments that several commands share."""

import contextlib
import functools
import gc
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand
from workspace.cli.session import Session

from workspace import WorkspaceError


@dataclass
class Given:
    location: str | None = None
    agent: str | None = None
    user: str | None = None
    json: bool = False
    trailing: list[str] | None = None
    """What follows `--`, for a command that runs another."""

    def update(self, location: str | None, agent: str | None, user: str | None, json: bool) -> None:
        self.location = self.location if location is None else location
        self.agent = self.agent if agent is None else agent
        self.user = self.user if user is None else user
        self.json |= json

    def session(self) -> Session:
        location = os.environ.get("WORKSPACE_URL") or None if self.location is None else self.location
        agent = os.environ.get("WORKSPACE_AGENT") or None if self.agent is None else self.agent
        user = os.environ.get("WORKSPACE_USER") or None if self.user is None else self.user
        return Session(location, agent, user, self.json, self.trailing)


given = Given()


def _complete_path(ctx: typer.Context, incomplete: str) -> list[str]:
    for context in filter(None, (ctx.parent, ctx)):
        given.update(context.params.get("location"), None, context.params.get("user"), False)
    with contextlib.suppress(WorkspaceError), given.session() as session:
        typed_folder = incomplete[: incomplete.rfind("/") + 1]
        folder = session.plain(session.path(typed_folder or "."))
        inside = (found.path[len(folder) :].lstrip("/") for found in session.ws.list(folder, limit=10_000))
        names = {typed_folder + "".join(path.partition("/")[:2]) for path in inside}
        return sorted(name for name in names if name.startswith(incomplete))
    return []


def path_argument(text: str, metavar: str) -> Any:
    return typer.Argument(help=text, metavar=metavar, show_default=False, autocompletion=_complete_path)


Location = Annotated[
    str | None,
    typer.Option("--workspace", "-w", metavar="LOCATION", help="Default: WORKSPACE_URL, else the nearest one above."),
]
Agent = Annotated[
    str | None, typer.Option("--agent", metavar="NAME", help="Who acts. Default: WORKSPACE_AGENT, else you.")
]
User = Annotated[str | None, typer.Option("--user", metavar="ID", help="Act for this end user (WORKSPACE_USER).")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]

Path = Annotated[str, path_argument("A path in the workspace.", "PATH")]
Prefix = Annotated[str, path_argument("A folder. Default: the current one.", "PREFIX")]
Target = Annotated[str, path_argument("A path, path@3 or a reference.", "TARGET")]
IfVersion = Annotated[
    int | None, typer.Option(metavar="N", help="Refuse unless the path is at this version (0: absent).")
]
LeaseId = Annotated[
    str | None, typer.Option("--lease", envvar="WORKSPACE_LEASE", metavar="LEASE", help="Present this lease.")
]
Tags = Annotated[list[str] | None, typer.Option("--tag", "-t", metavar="TAG", help="May be repeated.")]
By = Annotated[str | None, typer.Option(metavar="AGENT", help="Only what this agent wrote last.")]
ReadAs = Annotated[
    list[str] | None,
    typer.Option(
        "--read-as",
        metavar="KEY=VALUE",
        help="Override format, encoding, delimiter, quote, header, footer, decimal, dates, types, sheet or slurp.",
    ),
]
Semantic = Annotated[bool, typer.Option("--semantic", help="Search by meaning too (WORKSPACE_MODEL).")]
Groups = Annotated[str, typer.Option("--tools", metavar="GROUPS", help="Of read, write, locks, memory, work.")]
Offset = Annotated[int, typer.Option(metavar="N", help="Continue here, as the last note says.")]
MaxChars = Annotated[int, typer.Option(metavar="N", help="The most characters to show.")]

_EVERYWHERE = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
    for name, annotation, default in (
        ("location", Location, None),
        ("agent", Agent, None),
        ("user", User, None),
        ("json", Json, False),
    )
]


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]
        return [*pieces, "[-- COMMAND...]"] if self.name == "lock" else pieces

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if self.name == "lock" and "--" in args:  # typer would mix the command's words with the paths
            args, given.trailing = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)


def as_command(name: str, function: Callable[..., None]) -> Any:
    """A typer command from a function whose first parameter is the `Session`."""

    @functools.wraps(function)
    def command(*, location: str | None, agent: str | None, user: str | None, json: bool, **own: Any) -> None:
        gc.freeze()
        gc.enable()
        given.update(location, agent, user, json)
        with given.session() as session:
            function(session, **own)

    parameters = [*list(inspect.signature(function).parameters.values())[1:], *_EVERYWHERE]
    del command.__wrapped__
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(
        name,
        cls=_Command,
        context_settings={"allow_interspersed_args": name not in ("run", "proxy")},
        short_help=(function.__doc__ or "").partition("\n")[0],
    )(command)
    return typer.main.get_command(single)
