"""The read group: reading, querying, searching and listing files."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from workspace.mcp_adapter.tools.definitions import MAX_CHARS, WAIT_SECONDS, Reply, Tool, unescape_target
from workspace.mcp_adapter.tools.locks import expected_version

from workspace import Artifact, Excerpt, InvalidInput, Workspace
from workspace.api import access_of
from workspace.store import checks, paths
from workspace.views.excerpt import clipped, size_in_words

PREVIEWED_OVER_BYTES = 50_000
IMAGE_BYTES = 3_750_000

_LOCKS_SHOWN = 10
_IMAGE = re.compile(r"(PNG|JPEG|GIF|WEBP) image")
_TARGET = ("string", "A path, path@3 or art_ reference.")
_READ_AS = (
    "array",
    "If misread, key=value: format, encoding, delimiter, header, decimal, dates, sheet.",
)
_MAX_CHARS = ("integer", f"Default 8000, up to {MAX_CHARS}.")
_OFFSET = ("integer", "To continue.")


def read(
    ws: Workspace,
    target: str,
    preview: bool = False,
    grep: str | None = None,
    context: int = 0,
    diff_from: str | None = None,
    read_as: list[str] | None = None,
    max_chars: int = 8000,
    **position: Any,
) -> Reply | str:
    """`position` holds whichever of `lines`, `page` and `offset` were given."""
    options: dict[str, Any] = {"read_as": checks.text_pairs(read_as), "max_chars": min(max_chars, MAX_CHARS)}
    modes = [preview, grep is not None, diff_from is not None, "lines" in position or "page" in position]
    if modes.count(True) > 1:
        raise InvalidInput("preview, grep, diff_from, lines and page do not go together.", "pass one of them.")
    if context and grep is None:
        raise InvalidInput("`context` goes with `grep`.", "pass a pattern, or use `lines`.")
    if grep is not None:
        return str(ws.grep(grep, target, context=context, **position, **options))
    if diff_from is not None:
        earlier = f"{ws.stat(target).path}@{diff_from}" if diff_from.isdigit() else diff_from
        return str(ws.diff(earlier, target, **position, **options))
    artifact = ws.stat(target)
    if position and not preview:
        return str(ws.read(artifact, **position, **options))
    if not preview and artifact.size <= PREVIEWED_OVER_BYTES:
        with contextlib.suppress(InvalidInput):  # a file without text gets a preview, which says so
            return str(ws.read(artifact, **options))
    excerpt = ws.preview(artifact, read_as=options["read_as"], max_chars=min(max_chars, 1500))
    return _preview_reply(ws, artifact, excerpt, preview_only=preview)


def _preview_reply(ws: Workspace, artifact: Artifact, excerpt: Excerpt, *, preview_only: bool) -> Reply | str:
    """A preview. An image comes with it, unless it is too large or only the preview was asked for."""
    if image := _IMAGE.match(excerpt.text):
        text = f"{_heading(artifact)}\n{excerpt.text}"
        if preview_only:
            return text
        if artifact.size > IMAGE_BYTES:
            return f"{text}\n[too large to show]"
        return Reply(text, image=(ws.get(artifact), f"image/{image[1].lower()}"))
    is_text = not excerpt.text.startswith(("Binary", "Parquet"))
    if is_text and excerpt.truncated:
        return f"{excerpt}\n[this is a preview; offset 0 reads the text from its start]"
    return str(excerpt)


def query(
    ws: Workspace,
    target: str,
    tables: list[str] | None = None,
    read_as: list[str] | None = None,
    max_chars: int = 8000,
    if_version: int | None = None,
    lease: str | None = None,
    **question: Any,
) -> str:
    others: dict[str, Any] = {name: unescape_target(ws, table) for name, table in checks.text_pairs(tables).items()}
    if "save_as" in question:
        question["if_version"] = expected_version(ws, question["save_as"], if_version, lease)
        question["lease"] = lease
    found = ws.query(
        target,
        tables=others,
        read_as=checks.text_pairs(read_as),
        max_chars=min(max_chars, MAX_CHARS),
        timeout=WAIT_SECONDS - 15,
        **question,
    )
    return str(found)


def search(ws: Workspace, query: str, limit: int = 10, **filters: Any) -> str:
    hits = ws.search(query, limit=max(1, min(limit, 30)), **filters)
    lines = [f"{_heading(hit.artifact)}  {size_in_words(hit.artifact.size)}\n  {hit.snippet}".rstrip() for hit in hits]
    if not lines:
        lines.append("Nothing found. Try fewer or other words.")
    if hits.note:
        lines.append(hits.note)
    return "\n".join(lines)


def list_(
    ws: Workspace, prefix: str = "", history: bool = False, one_level: bool = False, limit: int = 50, **filters: Any
) -> str:
    limit = max(1, min(limit, 200))
    if one_level:
        if history or any(value for name, value in filters.items() if name != "after"):
            raise InvalidInput("`one_level` takes no filters.", "pass only the folder, `limit` and `after`.")
        return "\n".join(_level(ws, prefix, limit, filters.get("after", "")) + _lock_notes(ws, prefix))
    # One more than the limit shows whether another page follows.
    found = _versions(ws, prefix, filters)[: limit + 1] if history else ws.list(prefix, limit=limit + 1, **filters)
    lines = _listing(found[:limit], max_chars=MAX_CHARS - 2500)  # the notes below need the rest
    if len(lines) < len(found):
        last_shown = found[len(lines) - 1]
        lines.append(f"[more follow; continue with after={last_shown.ref}]")
    if not lines:
        advice = " A pattern goes in `glob`." if "*" in prefix else ""
        lines.append(f"Nothing is there.{advice}")
    return "\n".join(lines + _lock_notes(ws, prefix))


def _level(ws: Workspace, prefix: str, limit: int, after: str) -> list[str]:
    """A line for each file and subfolder, from the name after `after`."""
    access = access_of(ws)
    folder = access.paths.prefix(prefix)
    children = access.children(folder, after, limit + 1)
    lines: list[str] = []
    room = MAX_CHARS - 2500
    for child in children[:limit]:
        line = _listing([child.artifact], MAX_CHARS)[0] if child.artifact else f"{folder}/{child.name}".lstrip("/")
        room -= len(line) + 1
        if room < 0:
            break
        lines.append(line)
    if len(lines) < len(children):
        lines.append(f"[more follow; continue with after={children[len(lines) - 1].name}]")
    return lines or ["Nothing is there."]


def _versions(ws: Workspace, path: str, filters: dict[str, Any]) -> list[Artifact]:
    """A file's versions, newest first, from where the last page ended."""
    if filters.keys() - {"after"}:
        raise InvalidInput("`history` takes no filters.", "pass only the path, `limit` and `after`.")
    if "after" not in filters:
        return list(reversed(ws.history(path)))
    last_shown = ws.stat(filters["after"])
    return [artifact for artifact in reversed(ws.history(path)) if artifact.version < last_shown.version]


def _listing(artifacts: list[Artifact], max_chars: int) -> list[str]:
    """A line for each artifact, for as many as fit."""
    lines = []
    used = 0
    for artifact in artifacts:
        written = f"{artifact.agent}  {artifact.created:%Y-%m-%d %H:%M}Z"
        line = f"{_heading(artifact)}  {size_in_words(artifact.size)}  {written}"
        if artifact.description:
            description = " ".join(artifact.description.split())
            line += f"  {clipped(description, 100)}"
        used += len(line) + 1
        if used > max_chars:
            break
        lines.append(line)
    return lines


def _lock_notes(ws: Workspace, prefix: str) -> list[str]:
    folder = paths.key(paths.Paths(ws.location).prefix(prefix))
    locks = [lock for lock in ws.locks() if paths.overlap(paths.key(lock.path), folder)]
    notes = []
    for lock in locks[:_LOCKS_SHOWN]:
        note = f"{clipped(lock.path, 100)} is locked by {clipped(lock.holder, 40)} until {lock.expires:%H:%M:%S}Z"
        if lock.reason:
            note += f": {clipped(lock.reason, 60)}"
        notes.append(f"[{note}]")
    if len(locks) > _LOCKS_SHOWN:
        notes.append(f"[and {len(locks) - _LOCKS_SHOWN} more locks]")
    return notes


def _heading(artifact: Artifact) -> str:
    return f"{artifact.ref}  {artifact.path}@{artifact.version}"


def tools(*, can_save: bool) -> list[Tool]:
    saving = {
        "save_as": ("string", "A path for the whole result."),
        "if_version": ("integer", ""),
        "lease": ("string", ""),
    }
    return [
        Tool(
            "workspace_read",
            "Read a file, image or stored output. A large one gives a preview: then use grep, lines or "
            "workspace_query, and do not page through it.",
            read,
            {
                "target": _TARGET,
                "grep": (
                    "string",
                    "A regular expression. The target may be a folder, or /.",
                ),
                "context": ("integer", "Lines around each match of grep."),
                "lines": ("string", "10-20, or -30 for the last 30."),
                "page": ("integer", "Or sheet, from 1."),
                "offset": _OFFSET,
                "preview": ("boolean", "Only the shape."),
                "diff_from": ("string", "Changes since this version number or target."),
                "read_as": _READ_AS,
                "max_chars": _MAX_CHARS,
            },
            ("target",),
        ),
        Tool(
            "workspace_query",
            "Filter, count, sum or join data of any size without reading it: jq for JSON and YAML, sql for tables. In "
            "sql any other text has the columns n and line. Take the names from the preview.",
            query,
            {
                "target": ("string", f"{_TARGET[1]} Or a glob: each row then has its file."),
                "jq": ("string", ""),
                "sql": ("string", "One DuckDB SELECT. The target is table t."),
                "tables": ("array", "More, as name=target."),
                **(saving if can_save else {}),
                "offset": _OFFSET,
                "read_as": ("array", "As in workspace_read."),
                "max_chars": _MAX_CHARS,
            },
            ("target",),
            {"readOnlyHint": False, "destructiveHint": False} if can_save else {"readOnlyHint": True},
        ),
        Tool(
            "workspace_search",
            "Find files and stored outputs by their words. Search before fetching what another agent may have stored.",
            search,
            {
                "query": ("string", "Plain words."),
                "prefix": ("string", "A folder."),
                "tags": ("array", ""),
                "agent": ("string", "The writer."),
                "limit": ("integer", ""),
            },
            ("query",),
        ),
        Tool(
            "workspace_list",
            "List files with their versions, authors and locks.",
            list_,
            {
                "prefix": ("string", "A folder."),
                "glob": ("string", ""),
                "tags": ("array", ""),
                "agent": ("string", "The writer."),
                "newest": ("boolean", ""),
                "history": ("boolean", "The versions of the file in prefix."),
                "one_level": ("boolean", "Name subfolders instead of their files."),
                "limit": ("integer", ""),
                "after": ("string", _OFFSET[1]),
            },
        ),
    ]
