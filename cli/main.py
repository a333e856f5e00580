"""The entry point: the table of commands, and the one place where errors become messages and exit codes."""

import errno
import gc
import importlib
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup
from workspace.cli import output
from workspace.cli.options import Agent, Json, Label, Location, User, as_command, global_options

from workspace import LeaseLost, WorkspaceError
from workspace.errors import from_os_error

# The modules of this package, and the commands in each.
COMMANDS = {
    "files": ("init", "put", "append", "get", "list", "stat", "history", "diff", "edit", "move", "delete", "restore"),
    "reading": ("preview", "read", "grep", "query", "search"),
    "history": ("review", "undo", "snapshot", "events"),
    "locks": ("lock", "unlock", "locks", "wait"),
    "run": ("run",),
    "records": ("actions", "tasks"),
    "jobs": ("jobs",),
    "memory": ("memory",),
    "hooks": ("hooks",),
    "mcp": ("mcp", "proxy"),
    "sync": ("status", "sync"),
    "sharing": ("share", "export"),
    "web": ("serve",),
    "token": ("token",),
    "upkeep": ("verify", "gc", "erase", "upgrade"),
}
SECTIONS = {
    "Start": ("init", "serve", "hooks", "mcp", "proxy"),
    "Write files": ("put", "append", "edit", "move", "delete", "run"),
    "Read and find": ("list", "get", "stat", "preview", "read", "grep", "query", "search"),
    "Review and undo": ("review", "undo", "snapshot", "history", "diff", "restore", "events"),
    "Work as a team": ("lock", "unlock", "locks", "wait", "jobs", "tasks", "actions", "memory"),
    "Sync and share": ("status", "sync", "token", "share", "export"),
    "Look after it": ("verify", "gc", "erase", "upgrade"),
}
"""How the help groups them."""
_ALIASES = {"ls": "list"}
_MODULES = {name: module for module, names in COMMANDS.items() for name in names}


class _Commands(TyperGroup):
    """Builds a command only when it is asked for, so that start-up does not grow with their number."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _MODULES))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                summaries = (self.get_command(ctx, name).get_short_help_str(formatter.width) for name in names)
                formatter.write_dl([(name.ljust(width), text) for name, text in zip(names, summaries, strict=True)])

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        name = _ALIASES.get(cmd_name, cmd_name)
        if name not in _MODULES:
            self.commands = dict.fromkeys(_MODULES, self)  # the names from which typer suggests one
            return None
        module = importlib.import_module(f"workspace.cli.{_MODULES[name]}")
        if not hasattr(module, "COMMANDS"):
            return _build_command(module, name)
        subcommands = {subcommand: _build_command(module, subcommand) for subcommand in module.COMMANDS}
        return TyperGroup(
            name=name, commands=subcommands, help=module.SUMMARY, no_args_is_help=True, rich_markup_mode=None
        )


def _build_command(module: object, name: str) -> Any:
    function_name = f"{name}_" if hasattr(module, f"{name}_") else name  # `list_` avoids hiding the builtin
    return as_command(name, getattr(module, function_name))


app = typer.Typer(cls=_Commands, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("agent-workspace-store"))
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
def _before_the_command(
    location: Location = None,
    agent: Agent = None,
    user: User = None,
    label: Label = None,
    json: Json = False,
    version: bool = typer.Option(False, "--version", help="Show the version.", callback=_show_version, is_eager=True),
) -> None:
    """A file store in which AI agents and people share state: versions, locks, search and undo, with no server.

    \b
    Examples:
      workspace init team && cd team
      workspace run -- git log --stat
      workspace search "fix the parser"
      echo "Done." | workspace put report.md
      workspace undo --last
    """
    global_options.update(location, agent, user, json, label)


def main() -> None:
    # Imports leave no garbage, and looking for it takes a tenth of the start-up. The command turns this back on.
    gc.disable()
    output.prepare_streams()
    try:
        # On Windows, typer would expand `*`, `$` and `%` in every argument, even in text that was quoted.
        app(prog_name="workspace", windows_expand_args=False)
    except OSError as error:  # on a file or stream of the caller's; the library has translated its own
        if sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None:
            _end_quietly()  # this is how Windows says that the reader of a pipe has gone
        _fail(from_os_error(error, f"use {error.filename or 'the output'}"))
    except WorkspaceError as error:
        _fail(error)


def _end_quietly() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would fail aloud
    sys.exit(1)


def _fail(error: WorkspaceError) -> None:
    if isinstance(error, LeaseLost) and os.environ.get("WORKSPACE_LEASE"):
        error.hint = f"`unset WORKSPACE_LEASE`, then {error.hint}"
    output.error(error, as_json=global_options.json)
    sys.exit(error.exit_code)
