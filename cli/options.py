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

from workspace import Workspace, WorkspaceError


@dataclass
class GlobalOptions:
    """Collects the options that may stand before or after the command's name, and makes the `Session` from them."""

    location: str | None = None
    agent: str | None = None
    user: str | None = None
    label: str | None = None
    json: bool = False
    trailing: list[str] | None = None
    """What follows `--`, for a command that runs another."""

    def update(
        self, location: str | None, agent: str | None, user: str | None, json: bool, label: str | None = None
    ) -> None:
        if label is not None:
            self.label = label
        if location is not None:
            self.location = location
        if agent is not None:
            self.agent = agent
        if user is not None:
            self.user = user
        if json:
            self.json = True

    def session(self) -> Session:
        location = _option_or_environment(self.location, "WORKSPACE_URL")
        agent = _option_or_environment(self.agent, "WORKSPACE_AGENT")
        user = _option_or_environment(self.user, "WORKSPACE_USER")
        return Session(location, agent, user, self.json, self.trailing, self.label)


def _option_or_environment(option: str | None, variable: str) -> str | None:
    if option is not None:
        return option
    return os.environ.get(variable) or None


global_options = GlobalOptions()


def _complete_path(ctx: typer.Context, incomplete: str) -> list[str]:
    for context in (ctx.parent, ctx):
        if context is not None:
            params = context.params
            global_options.update(location=params.get("location"), agent=None, user=params.get("user"), json=False)
    with contextlib.suppress(WorkspaceError), global_options.session() as session:
        typed_folder = incomplete[: incomplete.rfind("/") + 1]
        folder = session.canonical(session.path(typed_folder or "."))
        names = set()
        for artifact in session.ws.list(folder, limit=10_000):
            inside = artifact.path[len(folder) :].lstrip("/")
            child, slash, _ = inside.partition("/")
            names.add(typed_folder + child + slash)
        return sorted(name for name in names if name.startswith(incomplete))
    return []


def as_of(session: Session, point: str | None) -> Workspace:
    """The workspace as `--at` asks for it."""
    return session.ws if point is None else session.ws.at(point)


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
Label = Annotated[
    str | None, typer.Option("--label", metavar="TEXT", help="Name this piece of work (WORKSPACE_LABEL).")
]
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
At = Annotated[
    str | None, typer.Option("--at", metavar="POINT", help="As it was at a snapshot, a seq, a time or an age (10m).")
]
Since = Annotated[str | None, typer.Option(metavar="POINT", help="After a snapshot, a seq, a time or an age (10m).")]
Semantic = Annotated[bool, typer.Option("--semantic", help="Search by meaning too (WORKSPACE_MODEL).")]
Groups = Annotated[
    str, typer.Option("--tools", metavar="GROUPS", help="Of read, write, locks, memory, work, jobs, history.")
]
Offset = Annotated[int, typer.Option(metavar="N", help="Continue here, as the last note says.")]
MaxChars = Annotated[int, typer.Option(metavar="N", help="The most characters to show.")]

_GLOBAL_PARAMETERS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
    for name, annotation, default in (
        ("location", Location, None),
        ("agent", Agent, None),
        ("user", User, None),
        ("label", Label, None),
        ("json", Json, False),
    )
]


class _Command(TyperCommand):
    """A typer command that also understands `lock PATH... -- COMMAND...`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]
        return [*pieces, "[-- COMMAND...]"] if self.name == "lock" else pieces

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if self.name == "lock" and "--" in args:  # typer would mix the command's words with the paths
            separator = args.index("--")
            global_options.trailing = args[separator + 1 :]
            args = args[:separator]
        return super().parse_args(ctx, args)


def as_command(name: str, function: Callable[..., None]) -> Any:
    """A typer command from a function whose first parameter is the `Session`."""

    @functools.wraps(function)
    def command(*, location: str | None, agent: str | None, user: str | None, json: bool, **own: Any) -> None:
        gc.freeze()  # what the imports made is never garbage
        gc.enable()
        global_options.update(location, agent, user, json, None if has_own_label else own.pop("label"))
        with global_options.session() as session:
            function(session, **own)

    # Typer reads the signature: the function's own parameters, without the session and with the global options.
    _, *own_parameters = inspect.signature(function).parameters.values()
    has_own_label = any(parameter.name == "label" for parameter in own_parameters)  # by which it selects
    parameters = own_parameters + [one for one in _GLOBAL_PARAMETERS if not (has_own_label and one.name == "label")]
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
