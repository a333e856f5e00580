"""The commands beneath `workspace hooks`."""

import os
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.session import Session

from workspace import InvalidInput, NotFound
from workspace.backends.location import origin_of
from workspace.hooks import entry, places
from workspace.hooks.clients import CLIENTS
from workspace.hooks.installing import Installation, Status

SUMMARY = """Give coding agents' own tools locks and history.

\b
Example:
  workspace init && workspace hooks install claude codex gemini
"""
COMMANDS = ("install", "remove", "status", "run")

_CLIENTS = "claude, codex or gemini"
SomeClients = Annotated[list[str] | None, typer.Argument(metavar="CLIENT", help=f"{_CLIENTS}. Default: all.")]


def install(
    session: Session, clients: Annotated[list[str], typer.Argument(metavar="CLIENT", help=f"{_CLIENTS}.")]
) -> None:
    """Add the hooks to each client's settings in this project.

    \b
    Example:
      workspace hooks install claude codex gemini
    """
    installations = _installations(session, clients)
    for installation in installations:  # so that one file that is refused leaves all as they were
        installation.check()
    assert session.ws  # opening it shows that it works, and keeps git away from it
    _show(session, [("installed" if one.install() else "installed already", one.status()) for one in installations])


def remove(session: Session, clients: SomeClients = None) -> None:
    """Take the hooks out of the settings again. The history stays.

    \b
    Example:
      workspace hooks remove codex
    """
    rows, refusals = [], []
    for installation in _installations(session, clients, needs_workspace=False):
        try:
            rows.append(("removed" if installation.remove() else "not installed", installation.status()))
        except InvalidInput as refusal:
            refusals.append(refusal)
    _show(session, rows)
    if refusals:
        raise refusals[0]


def status(session: Session, clients: SomeClients = None) -> None:
    """Show whose hooks are installed, and whether they have really run.

    \b
    Example:
      workspace hooks status
    """
    found = [installation.status() for installation in _installations(session, clients)]
    _show(session, [("installed" if one.installed else "not installed", one) for one in found])


def run(session: Session, client: Annotated[str, typer.Argument(metavar="CLIENT", help=f"{_CLIENTS}.")]) -> None:
    """Answer one event on standard input. The clients call this.

    \b
    Example:
      workspace hooks run codex < event.json
    """
    entry.main(client)


def _installations(session: Session, names: list[str] | None, *, needs_workspace: bool = True) -> list[Installation]:
    chosen = dict.fromkeys(name.lower() for name in names or CLIENTS)
    for name in chosen:
        if name not in CLIENTS:
            raise InvalidInput(f"There are no hooks for {name}.", f"name {_CLIENTS}.")
    start = os.path.expanduser(session.location or ".")
    place = None if "://" in start else places.find(os.path.realpath(start))
    if "://" in start or (place and origin_of(place.root)):
        raise InvalidInput("Hooks need a workspace in the project's own directory.", "run `workspace init` there.")
    if place is None and needs_workspace:
        raise NotFound("There is no workspace here or in any folder above.", "create one with `workspace init`.")
    return [Installation(place or places.Place(os.path.realpath(start)), CLIENTS[name]) for name in chosen]


def _show(session: Session, rows: list[tuple[str, Status]]) -> None:
    if session.json:
        output.as_json([one._asdict() for _, one in rows])
        return
    for state, one in rows:
        ran = f"last ran {output.local_time(one.last_ran)}" if one.last_ran else "never ran"
        output.say(f"{one.client}: {state} in {one.file}; {ran}" if one.installed else f"{one.client}: {state}")
        for need in one.needs:
            output.say(f"  {need}")
