"""The read group."""

from __future__ import annotations

import contextlib
import re
from typing import Any

from workspace.mcp_adapter.tools.definitions import MAX_CHARS, WAIT_SECONDS, Reply, Tool, unescaped

from workspace import Artifact, InvalidInput, Workspace
from workspace.store import checks, paths
from workspace.views.excerpt import clipped, size_in_words

PREVIEWED_OVER_BYTES = 50_000
IMAGE_BYTES = 3_750_000

_IMAGE = re.compile(r"(PNG|JPEG|GIF|WEBP) image")
_TARGET = ("string", "A path, path@3 for a version, or a reference such as art_7k3m9q2xfa.")
_READ_AS = (
    "array",
    "Overrides for a misread file, as key=value: format, encoding, delimiter, header, decimal, dates, sheet.",
)
_MAX_CHARS = ("integer", f"Default 8000, at most {MAX_CHARS}.")
_OFFSET = ("integer", "Where to continue, as the last reply said.")


def read(
    ws: Workspace,
    target: str,
    preview: bool = False,
    grep: str | None = None,
    diff_from: str | None = None,
    read_as: list[str] | None = None,
    max_chars: int = 8000,
    **place: Any,
) -> Reply | str:
    options: dict[str, Any] = {"read_as": checks.text_pairs(read_as), "max_chars": min(max_chars, MAX_CHARS)}
    if sum((preview, grep is not None, diff_from is not None, bool(place.keys() - {"offset"}))) > 1:
        raise InvalidInput("preview, grep, diff_from, lines and page do not go together.", "pass one of them.")
    if grep is not None:
        return str(ws.grep(grep, target, **place, **options))
    if diff_from is not None:
        earlier = f"{ws.stat(target).path}@{diff_from}" if diff_from.isdigit() else diff_from
        return str(ws.diff(earlier, target, **place, **options))
    artifact = ws.stat(target)
    if place and not preview:
        return str(ws.read(artifact, **place, **options))
    if not preview and artifact.size <= PREVIEWED_OVER_BYTES:
        with contextlib.suppress(InvalidInput):  # what has no text has a preview, which says so
            return str(ws.read(artifact, **options))
    found = ws.preview(artifact, read_as=options["read_as"], max_chars=min(max_chars, 1500))
    if image := _IMAGE.match(found.text):
        if preview or artifact.size > IMAGE_BYTES:
            return f"{_heading(artifact)}\n{found.text}" + "\n[too large to show]" * (not preview)
        return Reply(f"{_heading(artifact)}\n{found.text}", image=(ws.get(artifact), f"image/{image[1].lower()}"))
    is_text = not found.text.startswith(("Binary", "Parquet"))
    return str(found) + "\n[this is a preview; offset 0 reads the text from its start]" * (is_text and found.truncated)


def query(
    ws: Workspace,
    target: str,
    tables: list[str] | None = None,
    read_as: list[str] | None = None,
    max_chars: int = 8000,
    **question: Any,
) -> str:
    others: dict[str, Any] = {name: unescaped(ws, one) for name, one in checks.text_pairs(tables).items()}
    if "save_as" in question:
        question["if_version"] = 0  # a model never overwrites what it has not seen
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
    return "\n".join([*(lines or ["Nothing found. Try fewer or other words."]), *filter(None, [hits.note])])


def list_(ws: Workspace, prefix: str = "", history: bool = False, limit: int = 50, **filters: Any) -> str:
    limit = max(1, min(limit, 200))
    if history:
        if filters.keys() - {"after"}:
            raise InvalidInput("`history` takes no filters.", "pass only the path, `limit` and `after`.")
        before = ws.stat(filters["after"]).version if filters else None
        found = [one for one in reversed(ws.history(prefix)) if before is None or one.version < before][: limit + 1]
    else:
        found = ws.list(prefix, limit=limit + 1, **filters)
    lines, room = [], MAX_CHARS - 2500
    for one in found[:limit]:
        line = f"{_heading(one)}  {size_in_words(one.size)}  {one.agent}  {one.created:%Y-%m-%d %H:%M}Z"
        line += f"  {clipped(' '.join(one.description.split()), 100)}" * bool(one.description)
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    if len(lines) < len(found):
        lines.append(f"[more follow; continue with after={found[len(lines) - 1].ref}]")
    nothing = "Nothing is there." + " A pattern goes in `glob`." * ("*" in prefix)
    return "\n".join([*(lines or [nothing]), *_locks(ws, prefix)])


def _locks(ws: Workspace, prefix: str) -> list[str]:
    folder = paths.key(paths.Paths(ws.location).prefix(prefix))
    near = [lock for lock in ws.locks() if paths.overlap(paths.key(lock.path), folder)]
    lines = [
        f"[{clipped(lock.path, 100)} is locked by {clipped(lock.holder, 40)} until {lock.expires:%H:%M:%S}Z"
        f"{lock.reason and f': {clipped(lock.reason, 60)}'}]"
        for lock in near[:10]
    ]
    return [*lines, *[f"[and {len(near) - 10} more locks]"] * (len(near) > 10)]


def _heading(artifact: Artifact) -> str:
    return f"{artifact.ref}  {artifact.path}@{artifact.version}"


def tools(*, can_save: bool) -> list[Tool]:
    saving = {"save_as": ("string", "A new path at which to store the whole result.")} if can_save else {}
    return [
        Tool(
            "workspace_read",
            "Read a file or a stored tool output. A small one comes whole and an image as an image. A large one is "
            "a preview of its shape: then use grep, lines or workspace_query, and do not page through it. The reply "
            "begins with the reference and path@version.",
            read,
            {
                "target": _TARGET,
                "grep": (
                    "string",
                    "Show only lines matching this regular expression. The target may be a folder, or /.",
                ),
                "lines": ("string", "Such as 10-20, or -30 for the last 30."),
                "page": ("integer", "A PDF's page or a workbook's sheet, from 1."),
                "offset": _OFFSET,
                "preview": ("boolean", "Show only the shape."),
                "diff_from": ("string", "Show what changed since this version number or target."),
                "read_as": _READ_AS,
                "max_chars": _MAX_CHARS,
            },
            ("target",),
        ),
        Tool(
            "workspace_query",
            "Get exact facts from data of any size without reading it: filter, count, sum, join. Give jq for JSON and "
            "JSON Lines, or sql for CSV, xlsx, Parquet, JSON Lines and JSON arrays. Take the names from the preview.",
            query,
            {
                "target": _TARGET,
                "jq": ("string", "A jq filter, such as max_by(.forks).name"),
                "sql": ("string", "One DuckDB SELECT. The target is table t."),
                "tables": ("array", "Further tables for sql, as name=target."),
                **saving,
                "offset": _OFFSET,
                "read_as": _READ_AS,
                "max_chars": _MAX_CHARS,
            },
            ("target",),
            {"readOnlyHint": False, "destructiveHint": False} if can_save else {"readOnlyHint": True},
        ),
        Tool(
            "workspace_search",
            "Find files and stored tool outputs by words in their names, descriptions or text, best first. Use it when "
            "you do not know the path, and before fetching something that another agent may have stored.",
            search,
            {
                "query": ("string", "Plain words; there is no syntax."),
                "prefix": ("string", "Only in this folder."),
                "tags": ("array", "Only with all these tags."),
                "agent": ("string", "Only what this agent wrote."),
                "limit": ("integer", "Default 10, at most 30."),
            },
            ("query",),
        ),
        Tool(
            "workspace_list",
            "See what is in the workspace or a folder, with versions, authors and locks, or one file's history.",
            list_,
            {
                "prefix": ("string", "A folder. Default: everything."),
                "glob": ("string", "Such as *.csv"),
                "tags": ("array", "Only with all these tags."),
                "agent": ("string", "Only what this agent wrote."),
                "newest": ("boolean", "The latest writes first."),
                "history": ("boolean", "List the versions of the file that prefix names."),
                "limit": ("integer", "Default 50, at most 200."),
                "after": ("string", _OFFSET[1]),
            },
        ),
    ]
