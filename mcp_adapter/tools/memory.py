"""The memory group: storing, searching, correcting and forgetting memories."""

from __future__ import annotations

import re
from typing import Any

from workspace.mcp_adapter.tools.definitions import MAX_CHARS, Tool

from workspace import Memory, NotFound, Workspace, WorkspaceError
from workspace.agents import memory_chains, memory_finding, memory_forgetting, memory_overview
from workspace.agents.records import id_of
from workspace.api import records_of
from workspace.views.excerpt import clipped, listed

_USER = ("string", "The end user whose memory it is, if you serve several.")
_ID = ("string", "From memory_search.")
_MAX_RESULTS = 50
_SIMILAR = 3
_SIMILAR_CHARS = 300
_MEMORY_ID = re.compile(r"mem_\w{15}")
_MASKED = "Part of it looked like a secret or personal data, and was masked. It reads: "


def store(
    ws: Workspace,
    content: str,
    user_id: str | None = None,
    kind: str = "fact",
    metadata: dict[str, Any] | None = None,
    pinned: bool = False,
    replaces: list[str] | None = None,
    time: str | None = None,
    expires: str | None = None,
    thread: str | None = None,
) -> str:
    """Programs take the id from the reply, so it is the first id there and also the last word."""
    memory = ws.memory.store(
        content,
        user_id=user_id,
        kind=kind,
        metadata=metadata,
        pinned=pinned,
        replaces=replaces,
        time=time or None,
        expires=expires or None,
        thread=thread or None,
    )
    lines = [f"Remembered as {memory.id}"]
    if memory.replaces:
        lines.append(f"It replaces {listed(memory.replaces, 500)}.")
    if memory.masked:
        lines.append(_MASKED + _in_one_line(memory))
    try:
        similar = memory_finding.similar(records_of(ws), memory, _SIMILAR)
    except WorkspaceError as error:  # it is stored, and a model that saw a failure would store it again
        similar = []
        lines.append(f"Similar memories could not be looked for. {error.message}")
    if similar:
        lines += ["Similar memories:", *(f"{one.id}  {one.time:%Y-%m-%d}  {_in_one_line(one)}" for one in similar)]
        lines.append("If one is now out of date, make the same call with its id in `replaces`.")
    if len(lines) > 1:
        lines.append(f"The new memory is {memory.id}")
    return "\n".join(lines)


def search(
    ws: Workspace,
    query: str,
    user_id: str | None = None,
    kind: str | None = None,
    where: dict[str, Any] | None = None,
    limit: int = 5,
    since: str | None = None,
    until: str | None = None,
) -> str:
    limit = min(limit, _MAX_RESULTS)
    if history := _history(ws, query.strip(), user_id):
        return history
    span = {"since": since or None, "until": until or None}
    if query.strip():
        found = ws.memory.search(query, user_id=user_id, kind=kind, where=where, limit=limit, **span)
    else:
        found = ws.memory.list(user_id=user_id, kind=kind, where=where, limit=limit, **span)
    if found:
        return f"{_lines(found)}\n{found.note}".strip()
    records = records_of(ws)
    hint = memory_overview.hint_at_users(records, records.actor(user_id).user_id)
    return f"Nothing like that is remembered.{hint}\n{found.note}".strip()


def update(ws: Workspace, id: str, content: str, pinned: bool | None = None) -> str:
    memory = ws.memory.update(id, content, pinned=pinned)
    masked = f"{_MASKED}{_in_one_line(memory)}\n" if memory.masked else ""
    return f"{masked}Updated {memory.id}"


def forget(ws: Workspace, id: str) -> str:
    """A search shows a text once, so a model cannot know that it was stored again."""
    texts = ws.memory.history(id) if id.startswith("mem_") else []
    ws.memory.forget(id)
    copies = [copy for last in texts[-1:] for copy in memory_chains.copies_of(records_of(ws), last.text, last.user_id)]
    said = f"Forgotten for good.{memory_forgetting.others_in_words(texts, id)}"
    if not copies:
        return said
    ids = [id_of(copy.artifact) for copy in copies]
    return f"{said} The same text is also remembered as {listed(ids, 2000)}; forget those too."


def _history(ws: Workspace, query: str, user_id: str | None) -> str | None:
    """The answer to a query that is the id of one of the user's memories."""
    if not _MEMORY_ID.fullmatch(query):
        return None
    user = records_of(ws).actor(user_id).user_id
    try:
        found = ws.memory.history(query)
    except NotFound:
        return None
    if any(memory.user_id != user for memory in found):
        return None
    cut = f"The latest {_MAX_RESULTS} of {len(found):,}:\n" if len(found) > _MAX_RESULTS else ""
    return f"{cut}{_lines(found[-_MAX_RESULTS:])}\n{found.note}".strip()


def _lines(found: list[Memory]) -> str:
    lines = []
    for memory in found:
        chars = MAX_CHARS // len(found) - 150  # the rest of a line is its id, kind, date and notes
        text = memory.text
        if len(text) > chars:
            text = f"{text[:chars]} [cut; a lower limit shows more]"
        if memory.status != "current":
            text += f" [{memory.status}]"
        elif memory.expires:
            text += f" [until {memory.expires:%Y-%m-%d}]"
        lines.append(f"{memory.id}  {clipped(memory.kind, 30)}  {memory.time:%Y-%m-%d}  {text}")
    return "\n".join(lines)


def _in_one_line(memory: Memory) -> str:
    return clipped(" ".join(memory.text.split()), _SIMILAR_CHARS)


def tools() -> list[Tool]:
    return [
        Tool(
            "memory_store",
            "Remember one fact, decision or procedure for later conversations. Answers with similar ones.",
            store,
            {
                "content": ("string", "A few sentences that stand by themselves."),
                "user_id": _USER,
                "kind": ("string", "fact (default), decision, procedure or your own."),
                "metadata": ("pairs", "name=value, to filter by later."),
                "pinned": ("boolean", "Show it in every task_resume."),
                "replaces": ("array", "Ids of memories that it makes out of date."),
                "time": ("string", "Date it was said, if not now."),
                "expires": ("string", "Its last day, or as 7d."),
                "thread": ("string", "The conversation's name."),
            },
            ("content",),
            {"readOnlyHint": False, "destructiveHint": False},
            on_records=True,
        ),
        Tool(
            "memory_search",
            "Search memories and earlier tool calls. Do this before you repeat work or ask the user again.",
            search,
            {
                "query": ("string", "Plain words. Empty lists the latest; an id, its history."),
                "user_id": _USER,
                "kind": ("string", "Only this kind. Tool calls have the kind action."),
                "where": ("pairs", "Only with this metadata, as name=value."),
                "limit": ("integer", f"Default 5, at most {_MAX_RESULTS}."),
                "since": ("string", "A date, or an age as 7d."),
                "until": ("string", "Like since."),
            },
            ("query",),
            on_records=True,
        ),
        Tool(
            "memory_update",
            "Correct the text of a memory that is wrong.",
            update,
            {"id": _ID, "content": ("string", "The whole new text."), "pinned": ("boolean", "Pin or unpin it.")},
            ("id", "content"),
            {"readOnlyHint": False, "destructiveHint": False, "idempotentHint": True},
            on_records=True,
        ),
        Tool(
            "memory_forget",
            "Erase a memory for good, as when the user asks you to forget something.",
            forget,
            {"id": _ID},
            ("id",),
            {"readOnlyHint": False, "destructiveHint": True},
            on_records=True,
        ),
    ]
