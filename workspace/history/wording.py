"""Reviews and undos in words, for the command line and for models. `show` spells a path for the reader."""

from __future__ import annotations

from collections.abc import Callable

from workspace.agents.action_reader import in_words
from workspace.history.model import FileChange, Undo
from workspace.store.history_model import Piece
from workspace.views.excerpt import clipped, counted

_VERBS = {"added": "restore", "changed": "change ", "moved": "move   ", "deleted": "delete "}


def files_of(piece: Piece, show: Callable[[str], str] = str) -> str:
    more = piece.files - len(piece.first_paths)
    return ", ".join(map(show, piece.first_paths)) + (f" and {more:,} more" if more else "")


def name_of(file: FileChange, show: Callable[[str], str] = str) -> str:
    if file.kind == "moved" and file.before:
        return f"{show(file.before.path)} -> {show(file.path)}"
    return show(file.path)


def undo_in_words(undone: Undo, verb: str, limit: int, show: Callable[[str], str] = str) -> str:
    """With at most `limit` lines each for files, conflicts and effects."""
    agents = dict.fromkeys(agent for file in undone.files for agent in file.agents)
    heading = f"{verb} the changes of {clipped(', '.join(agents), 200)} to {counted(len(undone.files), 'file')}:"
    lines = _section(heading, [f"{_VERBS[file.kind]}  {name_of(file, show)}" for file in undone.files], limit)
    lines += _section("Conflicts, which stay as they are:", list(undone.reasons), limit)
    if not lines:
        lines.append("There is nothing to undo: no such changes were made, or they are undone already.")
    effects = [f"{action.id}  {clipped(in_words(action), 200)}" for action in undone.effects]
    lines += _section("What these calls did outside the workspace is not taken back:", effects, limit)
    return "\n".join([*lines, undone.note]).rstrip()


def _section(heading: str, items: list[str], limit: int) -> list[str]:
    if len(items) > limit:
        items = [*items[:limit], f"and {len(items) - limit:,} more"]
    return [heading, *(f"  {item}" for item in items)] if items else []
