"""`workspace hooks run CLIENT`, which gets an event on standard input. Whatever fails, the agent goes on."""

from __future__ import annotations

import contextlib
import json
import os
import sys

from workspace.api import Workspace
from workspace.errors import WorkspaceError
from workspace.hooks import events, handling, places
from workspace.hooks.clients import CLIENTS
from workspace.hooks.events import Event
from workspace.hooks.tree import Tree

_EVENT_BYTES = 256 * 1024 * 1024


def main(client: str) -> None:
    # Never nothing: Gemini CLI would take standard error for the answer.
    print(json.dumps(respond(client, sys.stdin.buffer.read(_EVENT_BYTES))), flush=True)


def respond(client: str, message: bytes) -> dict[str, object]:
    """The answer to one event. A failure becomes a line for the person."""
    try:
        if client not in CLIENTS:
            return _complaint(f"It has no hooks for {client}.")
        event = events.parse(CLIENTS[client], json.loads(message.decode("utf-8-sig", "replace")))
        if event is None or (event.moment in ("before", "after", "failed") and event.role is None):
            return {}
        return _respond(event)
    except WorkspaceError as error:
        return _complaint(error.message)
    except Exception as error:
        return _complaint(f"{type(error).__name__}: {error}")


def _respond(event: Event) -> dict[str, object]:
    place = _place(event)
    if place is None:
        return _complaint("There is no workspace here: run `workspace init`.") if event.moment == "start" else {}
    with Workspace(place.root, agent=event.agent, create=False) as ws:
        tree = Tree.of(ws)
        assert tree is not None
        return handling.handle(tree, place, event)


def _place(event: Event) -> places.Place | None:
    """The project's workspace, even while the agent's shell stands elsewhere."""
    here = places.find(event.cwd)
    others = [os.environ.get(f"{event.client.name.upper()}_PROJECT_DIR")]
    if here is None:
        with contextlib.suppress(OSError):
            others.append(os.getcwd())
    for folder in filter(None, others):
        if project := places.find(os.path.realpath(folder)):
            return here if here and here.root == project.root else project
    return here


def _complaint(problem: str) -> dict[str, object]:
    return {"systemMessage": f"The workspace's hook did nothing, and let the agent go on. {problem[:1000]}"}
