"""Commands that store what people have changed in a folder."""

import contextlib
import dataclasses
import os
import threading
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.session import Session

from workspace import Changes, Conflict, Workspace
from workspace.api import access_of
from workspace.backends import ownership

Folder = Annotated[str | None, typer.Argument(metavar="FOLDER", help="A local folder to keep in step with it.")]

_PATHS_SHOWN = 50


def status(session: Session, folder: Folder = None) -> None:
    """Show what `sync` would do.

    \b
    Example:
      workspace status
    """
    show_changes(session, session.ws.sync(folder or session.synced_folder, dry_run=True), "Nothing has changed.")


def sync(
    session: Session,
    folder: Folder = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep doing it.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Record deletions even if most files have gone.")] = False,
) -> None:
    """Keep new, changed, moved and deleted files as versions.

    \b
    Examples:
      workspace sync --watch
      workspace -w s3://bucket/team sync ~/team    # both ways; then just `workspace sync` in there
    """
    ws = session.ws
    folder = folder or session.synced_folder
    changes = ws.sync(folder, force=yes)
    show_changes(session, changes, "Nothing has changed.")
    if changes.withheld:
        if output.confirm(f"Most files have vanished. Record {len(changes.withheld):,} deletions?"):
            show_changes(session, ws.sync(folder, force=True))
        elif not watch:
            raise Conflict(
                "The deletions were not recorded.", "pass --yes, or undo them with `workspace verify --repair`."
            )
    if watch:
        _watch(session, folder, changes)


def adopt(ws: Workspace) -> Changes:
    """Store the files that a new workspace's folder has. If that was interrupted, go on with it."""
    unfinished = os.path.join(access_of(ws).host_directory, "adopting")
    if ws.list(limit=1) and not os.path.exists(unfinished):
        return Changes()
    with open(unfinished, "a", opener=ownership.opener):
        pass
    changes = ws.sync()
    with contextlib.suppress(FileNotFoundError):
        os.unlink(unfinished)
    return changes


def _watch(session: Session, folder: str | None, first: Changes) -> None:
    """Sync until interrupted. Skipped files and withheld deletions recur in every pass, and are reported once."""
    output.remark("Watching. Ctrl-C ends it.")
    reported_skipped = dict(first.skipped)
    reported_withheld = first.withheld
    for changes in access_of(session.ws).watch(folder, threading.Event()):
        skipped = {path: why for path, why in changes.skipped.items() if reported_skipped.get(path) != why}
        reported_skipped.update(skipped)
        withheld = changes.withheld if changes.withheld != reported_withheld else []
        if withheld:
            reported_withheld = withheld
        news = dataclasses.replace(changes, skipped=skipped, withheld=withheld)
        if news != Changes():
            show_changes(session, news)


def show_changes(session: Session, changes: Changes, if_none: str = "") -> None:
    if session.json:
        output.as_json(_json_fields(changes))
        return
    fetched_label = "behind" if changes.dry_run else "fetched"
    kinds = {
        "added": changes.added,
        "changed": changes.changed,
        "moved": [f"{old} -> {new}" for old, new in changes.moved.items()],
        "deleted": changes.deleted,
        "conflict": changes.conflicts,
        fetched_label: changes.fetched,
        "vanished": changes.withheld,
        "skipped": [f"{path}: {why}" for path, why in changes.skipped.items()],
    }
    lines = []
    for kind, paths in kinds.items():
        lines += [f"{kind:9}{output.one_line(path)}" for path in paths[:_PATHS_SHOWN]]
        if len(paths) > _PATHS_SHOWN:
            lines.append(f"{kind:9}and {len(paths) - _PATHS_SHOWN:,} more")
    if lines:
        output.say("\n".join(lines))
    elif if_none:
        output.remark(if_none)


def _json_fields(changes: Changes) -> dict[str, object]:
    # A file may have been skipped because its name is not valid text, which JSON cannot hold.
    skipped = {path.encode(errors="backslashreplace").decode(): why for path, why in changes.skipped.items()}
    return {**dataclasses.asdict(changes), "skipped": skipped}
