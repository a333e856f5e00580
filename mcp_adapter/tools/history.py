"""The history group: reviewing anybody's work, and undoing one's own."""

from __future__ import annotations

from workspace.mcp_adapter.tools.definitions import MAX_CHARS, Tool

from workspace import Conflict, Workspace
from workspace.api import access_of, records_of, work_filter_of
from workspace.errors import reworded
from workspace.history import reviewing, selecting, undoing, wording
from workspace.store.model import time_in_words

_PIECES = 20
_FILES = 60
_DIFF_CHARS = 8000

_PREFIX = ("string", "A folder or a file.")
_POINT = ("string", "An age such as 10m, a snapshot or a seq.")


def review(
    ws: Workspace,
    prefix: str = "",
    by: str | None = None,
    label: str | None = None,
    since: str | None = None,
    until: str | None = None,
    offset: int = 0,
) -> str:
    access = access_of(ws)
    wanted = work_filter_of(ws, prefix, by, label, since, until)
    if by is None and label is None and since is None and until is None:
        lines = []
        for piece in access.pieces(wanted, _PIECES):
            choice = f'label="{piece.label}"' if piece.label else f"since={piece.since} until={piece.until}"
            lines.append(f'{time_in_words(piece.time)} by="{piece.agent}" {choice}: {wording.files_of(piece)}')
        return "\n".join([f"The latest work. You are {ws.agent}.", *lines]) if lines else "Nothing has been changed."
    found = reviewing.review(access, wanted)
    if not found.files:
        return f"No changes. {found.note}".rstrip()
    lines = [f"{file.kind} {wording.name_of(file)} ({', '.join(file.agents)})" for file in found.files[:_FILES]]
    if len(found.files) > _FILES:
        lines.append(f"and {len(found.files) - _FILES:,} more files; a prefix narrows them")
    listing = "" if offset else "\n".join(lines)[: MAX_CHARS - _DIFF_CHARS]
    return f"{listing}\n\n{found.diff(offset=offset, max_chars=_DIFF_CHARS)}".strip()


def undo(
    ws: Workspace,
    prefix: str = "",
    label: str | None = None,
    since: str | None = None,
    until: str | None = None,
    dry_run: bool = False,
    skip_conflicts: bool = False,
    lease: str | None = None,
) -> str:
    access = access_of(ws)
    wanted = work_filter_of(ws, prefix, selecting.exactly(ws.agent), label, since, until)
    if label is None and since is None:
        wanted = selecting.latest_piece(access, wanted)
    actor = access.acting.writer(lease)
    try:
        done = undoing.undo(records_of(ws), actor, wanted, dry_run=dry_run, skip_conflicts=skip_conflicts)
    except Conflict as error:
        raise reworded(error, hint="change those files with workspace_edit, or pass skip_conflicts.") from None
    text = wording.undo_in_words(done, "Would undo" if dry_run else "Undid", _FILES)
    return f'{text}\nlabel="{done.label}" takes this back.' if done.label else text


def tools() -> list[Tool]:
    return [
        Tool(
            "workspace_review",
            "Show what an agent or a piece of work changed, with a diff of those changes alone. With no by, label or "
            "since, list the latest pieces of work.",
            review,
            {
                "prefix": _PREFIX,
                "by": ("string", "An agent's name, or a glob."),
                "label": ("string", ""),
                "since": _POINT,
                "until": ("string", ""),
                "offset": ("integer", ""),
            },
        ),
        Tool(
            "workspace_undo",
            "Take back your own changes to files, keeping others'. With no label or since, your latest piece of work: "
            "dry_run shows how far back that goes.",
            undo,
            {
                "prefix": _PREFIX,
                "label": ("string", ""),
                "since": _POINT,
                "until": ("string", ""),
                "dry_run": ("boolean", ""),
                "skip_conflicts": ("boolean", "Undo the other files."),
                "lease": ("string", "Of your lock."),
            },
            hints={"readOnlyHint": False, "destructiveHint": True},
            on_records=True,  # to name the once-only calls. No record is ever undone
        ),
    ]
