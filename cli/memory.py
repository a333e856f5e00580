"""The commands beneath `workspace memory`."""

from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import Semantic
from workspace.cli.session import Session

from workspace import Memory
from workspace.store import checks

SUMMARY = """Store, search, correct and forget memories.

\b
Example:
  workspace memory search "what did we decide about the database?"
"""
COMMANDS = ("store", "search", "list", "update", "forget", "briefing")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `search` and `list` show it.")]
Text = Annotated[list[str], typer.Argument(metavar="TEXT", help="A few sentences.")]
Kind = Annotated[str | None, typer.Option("--kind", metavar="KIND", help="fact, decision, procedure, action or other.")]
Where = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only with this metadata.")]
Limit = Annotated[int, typer.Option(metavar="N", help="The most to show.")]


def store(
    session: Session,
    text: Text,
    kind: Kind = "fact",
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="May be repeated.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Show it in every briefing.")] = False,
) -> None:
    """Remember a text, and print its id.

    \b
    Example:
      workspace memory store "Ann prefers e-mail to calls" --user ann
    """
    memory = session.ws.memory.store(" ".join(text), kind=kind or "", metadata=checks.pairs(metadata), pinned=pinned)
    output.result(memory, memory.id, session.json)


def search(
    session: Session,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Plain words.")],
    kind: Kind = None,
    where: Where = None,
    limit: Limit = 5,
    semantic: Semantic = False,
) -> None:
    """Search memories and actions.

    \b
    Example:
      workspace memory search "what pull requests have we created?"
    """
    session.semantic = semantic
    _show(session, session.ws.memory.search(" ".join(query), kind=kind, where=checks.pairs(where), limit=limit))


def list_(session: Session, kind: Kind = None, where: Where = None, limit: Limit = 100) -> None:
    """List the latest memories.

    \b
    Example:
      workspace memory list --kind decision
    """
    _show(session, session.ws.memory.list(kind=kind, where=checks.pairs(where), limit=limit))


def update(
    session: Session,
    memory_id: Id,
    text: Text,
    pinned: Annotated[bool | None, typer.Option("--pinned/--unpinned", help="Default: as it was.")] = None,
) -> None:
    """Replace a memory's text.

    \b
    Example:
      workspace memory update mem_5m0c9q2xfa7k3m9 "Ann prefers calls"
    """
    memory = session.ws.memory.update(memory_id, " ".join(text), pinned=pinned)
    output.result(memory, memory.id, session.json)


def forget(session: Session, memory_id: Id) -> None:
    """Erase a memory or an action for good.

    \b
    Example:
      workspace memory forget mem_5m0c9q2xfa7k3m9
    """
    session.ws.memory.forget(memory_id)
    output.result({"forgotten": memory_id}, "Forgotten.", session.json)


def briefing(session: Session, max_chars: Annotated[int, typer.Option(metavar="N", help="The budget.")] = 4000) -> None:
    """Show what an agent should read first.

    \b
    Example:
      workspace memory briefing --max-chars 2000
    """
    text = session.ws.memory.briefing(max_chars=max_chars)
    output.result({"text": text}, text, session.json)


def _show(session: Session, found: list[Memory]) -> None:
    if session.json:
        output.as_json(found)
        return
    rows = []
    for memory in found:
        kind = f"{memory.kind} (pinned)" if memory.pinned else memory.kind
        rows.append((memory.id, kind, output.local_time(memory.created), memory.text))
    empty = "There are no such memories."
    if session.user is None:
        empty += " Those of a user need --user."
    output.table(("ID", "KIND", "STORED", "TEXT"), rows, empty)
