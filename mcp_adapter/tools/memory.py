"""The memory group: storing, searching, correcting and forgetting memories."""

from __future__ import annotations

from typing import Any

from workspace.mcp_adapter.tools.definitions import MAX_CHARS, Tool

from workspace import Workspace
from workspace.views.excerpt import clipped

_USER = ("string", "The end user whose memory it is, if you serve several.")
_ID = ("string", "From memory_search.")
_MAX_RESULTS = 50


def store(
    ws: Workspace,
    content: str,
    user_id: str | None = None,
    kind: str = "fact",
    metadata: dict[str, Any] | None = None,
    pinned: bool = False,
) -> str:
    memory = ws.memory.store(content, user_id=user_id, kind=kind, metadata=metadata, pinned=pinned)
    return f"Remembered as {memory.id}"


def search(
    ws: Workspace,
    query: str,
    user_id: str | None = None,
    kind: str | None = None,
    where: dict[str, Any] | None = None,
    limit: int = 5,
) -> str:
    limit = min(limit, _MAX_RESULTS)
    if query.strip():
        found = ws.memory.search(query, user_id=user_id, kind=kind, where=where, limit=limit)
    else:
        found = ws.memory.list(user_id=user_id, kind=kind, where=where, limit=limit)
    if not found:
        return "Nothing like that is remembered."
    chars_each = MAX_CHARS // len(found) - 130  # the rest of a line is its id, kind, date and note
    lines = []
    for memory in found:
        text = memory.text
        if len(text) > chars_each:
            text = f"{text[:chars_each]} [cut; a lower limit shows more]"
        lines.append(f"{memory.id}  {clipped(memory.kind, 30)}  {memory.created:%Y-%m-%d}  {text}")
    return "\n".join(lines)


def update(ws: Workspace, id: str, content: str, pinned: bool | None = None) -> str:
    memory = ws.memory.update(id, content, pinned=pinned)
    return f"Updated {memory.id}"


def forget(ws: Workspace, id: str) -> str:
    ws.memory.forget(id)
    return "Forgotten for good."


def tools() -> list[Tool]:
    return [
        Tool(
            "memory_store",
            "Remember one fact, decision or procedure for later conversations. Search first, and update rather than "
            "repeat.",
            store,
            {
                "content": ("string", "A few sentences that stand by themselves."),
                "user_id": _USER,
                "kind": ("string", "fact (default), decision, procedure or your own."),
                "metadata": ("pairs", "name=value, to filter by later."),
                "pinned": ("boolean", "Show it in every task_resume."),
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
                "query": ("string", "Plain words. Empty lists the latest."),
                "user_id": _USER,
                "kind": ("string", "Only this kind. Tool calls have the kind action."),
                "where": ("pairs", "Only with this metadata, as name=value."),
                "limit": ("integer", f"Default 5, at most {_MAX_RESULTS}."),
            },
            ("query",),
            on_records=True,
        ),
        Tool(
            "memory_update",
            "Replace the text of a memory that is wrong or out of date.",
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
