"""The write group: writing, editing, moving and deleting files."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from workspace.mcp_adapter.tools.definitions import Reply, Tool, failure
from workspace.mcp_adapter.tools.locks import expected_version

from workspace import Artifact, Conflict, Denied, InvalidInput, NotFound, Workspace
from workspace.api import access_of
from workspace.operations import folders
from workspace.views.excerpt import counted, size_in_words

_CHANGE_CHARS = 1500
_PATH = ("string", "")
_IF_VERSION = ("integer", "The version that you read.")
_LEASE = ("string", "Of your lock or job.")
_REPLACING = {"readOnlyHint": False, "destructiveHint": True}


def write(
    importable: Sequence[Path],
    ws: Workspace,
    path: str,
    content: str | None = None,
    copy_of: str | None = None,
    file: str | None = None,
    if_version: int | None = None,
    lease: str | None = None,
    append: bool = False,
    merge: bool = False,
    **details: Any,
) -> Reply | str:
    if content == "" and (copy_of or file):  # a blank beside the source that is meant
        content = None
    sources = [source for source in (content, copy_of, file) if source is not None]
    if len(sources) != 1:
        choices = "content, copy_of and file" if importable else "content, copy_of"
        raise InvalidInput(f"Give one of {choices}.", "call again with one.")
    data: Path | Artifact | str
    if file is not None:
        data = _file_to_import(file, importable)
    elif copy_of is not None:
        data = ws.stat(copy_of)
    else:
        data = content or ""
    if append:
        if any(details.values()):
            raise InvalidInput("An append keeps the file's description and tags.", "leave those and parents out.")
        add = functools.partial(ws.append, path, data, if_version=if_version, lease=lease)
        return _apply(ws, "Appended to", add, if_version)
    if_version = expected_version(ws, path, if_version, lease)
    merges = merge and bool(if_version)
    put = functools.partial(ws.put, path, data, if_version=if_version, merge=merges, lease=lease, **details)
    return _apply(ws, "Wrote", put, if_version, merges=merges)


def edit(ws: Workspace, path: str, old: str, new: str, **options: Any) -> Reply | str:
    return _apply(ws, "Edited", lambda: ws.edit(path, old, new, **options), options.get("if_version"))


def move(ws: Workspace, path: str, to: str, if_version: int | None = None, lease: str | None = None) -> str:
    access = access_of(ws)
    source = access.paths.prefix(path)
    is_folder = path.endswith("/") or not source or any(file.path != source for file in ws.list(source, limit=1))
    if not is_folder:
        destination = to + source.rpartition("/")[2] if to.endswith("/") else to
        moved = ws.move(path, destination, if_version=if_version, lease=lease)
        return f"Moved to {moved.path}@{moved.version} as {moved.ref}."
    if if_version:
        raise InvalidInput("A folder has no version.", "leave out if_version.")
    folder = access.paths.prefix(to)
    files = folders.move(access, access.acting.writer(lease), source, folders.files_in(access, source), folder)
    return f"Moved {counted(len(files), 'file')} to {folder}/."


def delete(ws: Workspace, path: str, **options: Any) -> Reply | str:
    reply = _apply(ws, "Deleted", lambda: ws.delete(path, **options), options.get("if_version"))
    if isinstance(reply, Reply):  # a conflict
        return reply
    return f"{reply} A write with that reference as copy_of brings it back."


def _apply(
    ws: Workspace, verb: str, change: Callable[[], Artifact], expected: int | None, *, merges: bool = False
) -> Reply | str:
    """Make a change and report it. After a conflict, the reply shows what the file holds now."""
    try:
        artifact = change()
    except Conflict as conflict:
        if conflict.current is None:
            raise
        return failure(conflict, _conflict_hint(ws, conflict.current, expected))
    reply = f"{verb} {artifact.path}@{artifact.version} ({artifact.ref}, {size_in_words(artifact.size)})."
    if merges and expected and artifact.version > expected + 1:
        return f"{reply} It also has what others wrote since version {expected}, so read it before you replace it."
    return reply


def _conflict_hint(ws: Workspace, current: Artifact, expected: int | None) -> str:
    advice = f"nothing was written. Take in what is there, then call again with if_version={current.version}."
    with contextlib.suppress(NotFound, InvalidInput):
        if expected and expected < current.version:
            found = ws.diff(f"{current.path}@{expected}", current, max_chars=_CHANGE_CHARS)
            rest = f"[cut; workspace_read with diff_from={expected} has it all]" if found.truncated else found.note
            return f"{advice} What changed:\n{found.text}{rest}".rstrip()
    return f"{advice} It has:\n{ws.preview(current, max_chars=_CHANGE_CHARS // 2)}"


def _file_to_import(file: str, importable: Sequence[Path]) -> Path:
    """Links are resolved first, so that none leads out. Whether a file outside exists is not given away."""
    named = Path(os.path.expanduser(file.replace("\0", "")))
    candidates = [Path(os.path.realpath(folder / named)) for folder in importable]
    allowed = [candidate for candidate in candidates if _may_import(candidate, importable)]
    if not allowed:
        folders = ", ".join(map(str, importable))
        raise Denied(f"{file[:200]} is not in a folder open for import.", f"those are {folders}.")
    for candidate in allowed:
        if os.path.isfile(candidate):
            return candidate
    raise NotFound(f"There is no file {file[:200]}.", "name a regular file.")


def _may_import(file: Path, importable: Sequence[Path]) -> bool:
    return ".workspace" not in file.parts and any(file.is_relative_to(folder) for folder in importable)


def tools(importable: Sequence[Path]) -> list[Tool]:
    folders = ", ".join(map(str, importable))[:300]
    importing = {"file": ("string", f"Or a file in {folders}")} if importable else {}
    return [
        Tool(
            "workspace_write",
            "Create a file. To replace one, pass if_version or your lock's lease. For a small change, workspace_edit "
            "is cheaper and cannot undo others' work.",
            functools.partial(write, importable),
            {
                "path": _PATH,
                "content": ("string", ""),
                "copy_of": ("string", "Or a reference or path@version to copy or restore."),
                **importing,
                "append": ("boolean", "Add to the end, exactly. Needs no version."),
                "if_version": _IF_VERSION,
                "merge": ("boolean", "If others wrote since, keep their lines too."),
                "lease": _LEASE,
                "description": ("string", "One line, for search."),
                "tags": ("array", ""),
                "parents": ("array", "What it was made from."),
            },
            ("path",),
            _REPLACING,
        ),
        Tool(
            "workspace_edit",
            "Replace an exact piece of a text file. It needs no lock: edits made at once are all kept.",
            edit,
            {
                "path": _PATH,
                "old": ("string", "Must occur once, unless replace_all."),
                "new": ("string", ""),
                "replace_all": ("boolean", ""),
                "if_version": _IF_VERSION,
                "lease": _LEASE,
            },
            ("path", "old", "new"),
            _REPLACING,
        ),
        Tool(
            "workspace_move",
            "Rename a file or a folder.",
            move,
            {"path": _PATH, "to": ("string", ""), "if_version": _IF_VERSION, "lease": _LEASE},
            ("path", "to"),
            _REPLACING,
        ),
        Tool(
            "workspace_delete",
            "Remove a file. Its history is kept.",
            delete,
            {"path": _PATH, "if_version": _IF_VERSION, "lease": _LEASE},
            ("path",),
            {**_REPLACING, "idempotentHint": True},
        ),
    ]
