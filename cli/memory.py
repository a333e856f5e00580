"""The commands beneath `workspace memory`."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from workspace.cli import output, subprocesses
from workspace.cli.options import Semantic
from workspace.cli.session import Session

from workspace import InvalidInput, Memory, Unavailable
from workspace.agents import memory_forgetting
from workspace.store import checks
from workspace.store.paths import shown

SUMMARY = """Store, search, correct and forget memories.

\b
Example:
  workspace memory search "what did we decide about the database?"
"""
COMMANDS = ("store", "remember", "search", "list", "history", "update", "forget", "briefing")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `search` and `list` show it.")]
Text = Annotated[list[str], typer.Argument(metavar="TEXT", help="A few sentences.")]
Kind = Annotated[str | None, typer.Option("--kind", metavar="KIND", help="fact, decision, procedure, action or other.")]
Where = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only with this metadata.")]
Limit = Annotated[int, typer.Option(metavar="N", help="The most to show.")]
Said = Annotated[str | None, typer.Option("--time", metavar="TIME", help="When it was said. Default: now.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Said from this date on, or within 7d.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Said up to this date or time.")]
Thread = Annotated[str | None, typer.Option("--thread", metavar="NAME", help="The conversation that it belongs to.")]


def store(
    session: Session,
    text: Text,
    kind: Kind = "fact",
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="May be repeated.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Show it in every briefing.")] = False,
    replaces: Annotated[list[str] | None, typer.Option(metavar="ID", help="Now out of date. May be repeated.")] = None,
    time: Said = None,
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="Its last day, or a duration such as 7d.")] = None,
    thread: Thread = None,
) -> None:
    """Remember a text, and print its id.

    \b
    Examples:
      workspace memory store "Ann prefers e-mail to calls" --user ann
      workspace memory store "Ann lives in Lisbon" --user ann --replaces mem_5m0c9q2xfa7k3m9
    """
    memory = session.ws.memory.store(
        " ".join(text),
        kind=kind or "",
        metadata=checks.pairs(metadata),
        pinned=pinned,
        replaces=replaces,
        time=time,
        expires=expires,
        thread=thread,
    )
    output.result(memory, memory.id, session.json)


def remember(
    session: Session,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Messages as JSON or JSON Lines; - for standard input.")],
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="Reads a prompt, and prints the reply.")],
    thread: Thread = None,
    time: Said = None,
) -> None:
    """Turn a conversation into facts, with a model of your own.

    Each message has a `role` and a `content`. The model adds facts, replaces memories, or leaves them.

    \b
    Example:
      workspace memory remember chat.json --user ann -- ollama run qwen3
    """

    def model(prompt: str) -> str:
        with subprocesses.running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            reply, _ = child.communicate(prompt.encode())
        if code := subprocesses.exit_code(child):
            raise Unavailable(f"{command[0]} exited with {code}. Nothing was changed.", "try the command by itself.")
        return reply.decode("utf-8-sig", "replace")

    added = session.ws.memory.remember(_messages_in(file), model=model, thread=thread, time=time)
    if session.json:
        output.as_json(added)
        return
    rows = [(memory.id, ", ".join(memory.replaces), memory.text) for memory in added]
    output.table(("ID", "REPLACES", "TEXT"), rows, "There was nothing new to remember.")
    if any(memory.masked for memory in added):
        output.remark("Part of the messages was masked.")


def search(
    session: Session,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Plain words.")],
    kind: Kind = None,
    where: Where = None,
    limit: Limit = 5,
    semantic: Semantic = False,
    since: Since = None,
    until: Until = None,
) -> None:
    """Search memories and actions.

    \b
    Example:
      workspace memory search "what pull requests have we created?"
    """
    session.semantic = semantic
    text, values = " ".join(query), checks.pairs(where)
    _show(session, session.ws.memory.search(text, kind=kind, where=values, limit=limit, since=since, until=until))


def list_(
    session: Session,
    kind: Kind = None,
    where: Where = None,
    limit: Limit = 100,
    since: Since = None,
    until: Until = None,
) -> None:
    """List the latest memories.

    \b
    Example:
      workspace memory list --kind decision
    """
    _show(session, session.ws.memory.list(kind=kind, where=checks.pairs(where), limit=limit, since=since, until=until))


def history(session: Session, memory_id: Id) -> None:
    """Show what a memory has said over time, the oldest first.

    \b
    Example:
      workspace memory history mem_5m0c9q2xfa7k3m9
    """
    found = session.ws.memory.history(memory_id)
    if session.json:
        output.as_json(found)
        return
    rows = [(memory.id, memory.status, output.local_time(memory.time), memory.text) for memory in found]
    output.table(("ID", "STATUS", "SAID", "TEXT"), rows, "None of it can be read.")


def update(
    session: Session,
    memory_id: Id,
    text: Text,
    pinned: Annotated[bool | None, typer.Option("--pinned/--unpinned", help="Default: as it was.")] = None,
) -> None:
    """Correct a memory's text.

    \b
    Example:
      workspace memory update mem_5m0c9q2xfa7k3m9 "Ann prefers calls"
    """
    memory = session.ws.memory.update(memory_id, " ".join(text), pinned=pinned)
    output.result(memory, memory.id, session.json)


def forget(session: Session, memory_id: Id) -> None:
    """Erase a memory with its history, or an action, for good.

    \b
    Example:
      workspace memory forget mem_5m0c9q2xfa7k3m9
    """
    texts = session.ws.memory.history(memory_id) if memory_id.strip().startswith("mem_") else []
    session.ws.memory.forget(memory_id)
    said = f"Forgotten.{memory_forgetting.others_in_words(texts, memory_id)}"
    output.result({"forgotten": memory_id}, said, session.json)


def briefing(
    session: Session,
    max_chars: Annotated[int, typer.Option(metavar="N", help="The budget.")] = 4000,
    shared: Annotated[bool, typer.Option("--shared", help="Add the memories that are pinned for no user.")] = False,
) -> None:
    """Show what an agent should read first.

    \b
    Example:
      workspace memory briefing --max-chars 2000
    """
    text = session.ws.memory.briefing(max_chars=max_chars, shared=shared)
    output.result({"text": text}, text, session.json)


def _show(session: Session, found: list[Memory]) -> None:
    if session.json:
        output.as_json(found)
        return
    rows = []
    for memory in found:
        kind = f"{memory.kind} (pinned)" if memory.pinned else memory.kind
        rows.append((memory.id, kind, output.local_time(memory.time), memory.text))
    empty = "There are no such memories."
    if session.user is None:
        empty += " Those of a user need --user."
    output.table(("ID", "KIND", "SAID", "TEXT"), rows, empty)


def _messages_in(file: str) -> Any:
    """A list of messages, an object with `messages` such as the body of a request, or a message on each line."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {shown(file)}: {error.strerror}.", "name a file of messages.") from None
    try:
        values = _json_values(data.decode(json.detect_encoding(data)))
    except (ValueError, RecursionError) as error:
        hint = 'write it as [{"role": "user", "content": "I moved to Lisbon."}], in UTF-8.'
        raise InvalidInput(f"{shown(file)} is not JSON: {error}.", hint) from None
    messages = values[0] if len(values) == 1 else values
    return messages["messages"] if isinstance(messages, dict) and "messages" in messages else messages


def _json_values(text: str) -> list[Any]:
    """One JSON value, or several with space between them."""
    decoder = json.JSONDecoder()
    values = []
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
        else:
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    return values
