"""Commands that show what was done, and take it back."""

import os
import shlex
import shutil
import subprocess
import sys
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import LeaseId, Offset, Prefix, Since
from workspace.cli.session import Session

from workspace import Conflict, FileChange, InvalidInput, Review, Undo
from workspace.api import access_of, records_of, work_filter_of
from workspace.history import reviewing, selecting, undoing, wording
from workspace.store.history_model import Piece
from workspace.store.model import from_milliseconds

By = Annotated[str | None, typer.Option(metavar="AGENT", help="Only this agent's changes. It may be a glob.")]
Label = Annotated[str | None, typer.Option("--label", metavar="TEXT", help="Only the changes with this label.")]
Until = Annotated[str | None, typer.Option(metavar="POINT", help="Up to this point.")]
Last = Annotated[bool, typer.Option("--last", help="Only the latest piece of work.")]

_PIPED_CHARS = 8000
_PAGED_CHARS = 5_000_000
_SHOWN_FILES = 200
_COLOURS = {"---": "1", "+++": "1", "@@": "36", "+": "32", "-": "31"}


def review(
    session: Session,
    prefix: Prefix = ".",
    by: By = None,
    label: Label = None,
    since: Since = None,
    until: Until = None,
    last: Last = False,
    diff: Annotated[bool, typer.Option("--diff", "-d", help="Show the changed lines.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="List this many pieces.")] = 20,
    offset: Offset = 0,
    max_chars: Annotated[int | None, typer.Option(metavar="N", help="Of the diff. In a pipe, 8,000.")] = None,
) -> None:
    """Show what an agent or a piece of work changed. By itself, list the latest work.

    \b
    Examples:
      workspace review
      workspace review --last --diff
      workspace review --by 'claude-*' --since 1h --diff
    """
    access = access_of(session.ws)
    wanted = work_filter_of(session.ws, session.path(prefix), by, label, since, until)
    is_selected = last or any(option is not None for option in (by, label, since, until))
    if not (is_selected or diff):
        _list_pieces(session, access.pieces(wanted, limit))
        return
    if last or not is_selected:
        wanted = selecting.latest_piece(access, wanted)
    found = reviewing.review(access, wanted)
    if session.json:
        part = {"diff": found.diff(offset=offset, max_chars=max_chars or _PIPED_CHARS)} if diff else {}
        output.as_json({"files": found.files, "note": found.note, **part})
    elif diff and found.files:
        _show_diff(found, offset, max_chars)
    else:
        rows = [(file.kind, ", ".join(file.agents), _name(session, file)) for file in found.files]
        output.table(("CHANGE", "BY", "FILE"), rows, "No changes.")
        if found.note:
            output.remark(found.note)


def undo(
    session: Session,
    prefix: Prefix = ".",
    by: By = None,
    label: Label = None,
    since: Since = None,
    until: Until = None,
    last: Last = False,
    skip_conflicts: Annotated[bool, typer.Option("--skip-conflicts", help="Leave the files that conflict.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    lease: LeaseId = None,
) -> None:
    """Take an agent's changes out of the files, and keep everybody else's.

    \b
    Examples:
      workspace undo --last
      workspace undo --by coder --since 10m
      workspace undo --since before-release    # roll back to a snapshot
    """
    if not last and by is None and label is None and since is None:
        raise InvalidInput("Say what to undo.", "pass --last, --by, --label or --since. `workspace review` lists work.")
    access = access_of(session.ws)
    wanted = work_filter_of(session.ws, session.path(prefix), by, label, since, until)
    if last:
        wanted = selecting.latest_piece(access, wanted)
    elif wanted.is_everybodys:
        _store_saves(session)
    wanted = wanted._replace(until=min(wanted.until, max(wanted.since, access.last_seq())))  # what is shown is undone

    def run(*, dry_run: bool, paths: list[str]) -> Undo:
        actor = access.acting.writer(session.leases(lease, *paths))
        return undoing.undo(records_of(session.ws), actor, wanted, dry_run=dry_run, skip_conflicts=skip_conflicts)

    plan = run(dry_run=True, paths=[])
    paths = [f"/{one.path}" for file in plan.files for one in (file, file.before) if one]
    if session.leases(lease, *paths):
        plan = run(dry_run=True, paths=paths)
    is_refused = bool(plan.conflicts) and not skip_conflicts
    if last and not (plan.files or plan.conflicts or session.json):
        labelled = f' labelled "{wanted.label}"' if wanted.label else ""
        output.remark(f"The latest work is that of {wanted.by}{labelled}. `workspace review` lists earlier work.")
    if dry_run or not (plan.files or is_refused):
        _show_undo(session, plan, "Would undo")
        return
    if not (yes or is_refused):
        output.remark(_in_words(session, plan, "This undoes"))
        if not output.confirm("Go on?"):
            raise Conflict("Nothing was undone.", "answer y, or pass --yes.")
    done = run(dry_run=False, paths=paths)
    if not (yes or session.json) and [file.path for file in done.files] == [file.path for file in plan.files]:
        output.say(f"Done. {_how_to_redo(done)}")
    else:
        _show_undo(session, done, "Undid")


def snapshot(
    session: Session,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Without it, list the snapshots.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Remove the snapshot NAME. No file changes.")] = False,
) -> None:
    """Name the present state, so that it can be read with --at and returned to.

    \b
    Examples:
      workspace snapshot before-release
      workspace get plan.md --at before-release
      workspace undo --since before-release
    """
    if name is None and drop:
        raise InvalidInput("Say which snapshot to drop.", "`workspace snapshot` lists them.")
    if name is None:
        found = session.ws.snapshots()
        if session.json:
            output.as_json(found)
            return
        rows = [(one.name, one.seq, output.local_time(one.time), one.agent, one.user_id or "") for one in found]
        output.table(("NAME", "SEQ", "MADE", "AGENT", "USER"), rows, "No snapshots.")
    elif drop:
        session.ws.drop_snapshot(name)
        output.result({"dropped": name}, f"Dropped {name}.", session.json)
    else:
        selecting.snapshot_name(name)
        _store_saves(session)
        made = session.ws.snapshot(name)
        back = f"`workspace undo --since {shlex.quote(made.name)}` returns to it."
        output.result(made, f"Made the snapshot {made.name}. {back}", session.json)


def events(
    session: Session,
    prefix: Prefix = ".",
    after: Annotated[int, typer.Option(metavar="SEQ", help="Start after the event with this number.")] = 0,
    by: By = None,
    since: Since = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with new ones.")] = False,
) -> None:
    """List changes in order. With --json, an object a line.

    \b
    Examples:
      workspace events --by coder --since 1h
      workspace events reports --after 120 --follow
    """
    for event in session.ws.events(after, prefix=session.path(prefix), by=by, since=since, follow=follow):
        if session.json:
            output.as_json(event)
        else:
            version = f"@{event.artifact.version}  {event.artifact.ref}" if event.artifact else ""
            subject = f"{event.kind:<6}  {session.relative(event.path)}{version}"
            label = f' ("{event.label}")' if event.label else ""
            output.say(f"{event.seq:>6}  {output.local_time(event.time)}  {subject}  by {event.agent}{label}")


def _store_saves(session: Session) -> None:
    """A person expects a whole state to be what they see in the folder."""
    if session.user is None and (session.synced_folder or access_of(session.ws).has_folder):
        session.ws.sync(session.synced_folder)


def _list_pieces(session: Session, pieces: list[Piece]) -> None:
    if session.json:
        output.as_json([{**piece._asdict(), "time": from_milliseconds(piece.time)} for piece in pieces])
        return
    rows = []
    for piece in pieces:
        when = output.local_time(from_milliseconds(piece.time))
        by = shlex.quote(selecting.exactly(piece.agent))
        label = piece.label or f"(--by {by} --since {piece.since} --until {piece.until})"
        rows.append((when, piece.agent, label, wording.files_of(piece, session.relative)))
    output.table(("ENDED", "AGENT", "LABEL", "FILES"), rows, "Nothing has been changed yet.")
    if pieces and sys.stdout.isatty():
        output.remark("Select one with --last, --by or --label. --diff shows its lines, and `undo` takes it back.")


def _name(session: Session, file: FileChange) -> str:
    return wording.name_of(file, session.relative)


def _in_words(session: Session, undone: Undo, verb: str) -> str:
    return wording.undo_in_words(undone, verb, _SHOWN_FILES, session.relative)


def _how_to_redo(done: Undo) -> str:
    return f"`workspace undo --label {done.label}` takes this back." if done.label else ""


def _show_undo(session: Session, undone: Undo, verb: str) -> None:
    output.result(undone, f"{_in_words(session, undone, verb)}\n{_how_to_redo(undone)}".rstrip(), session.json)


def _show_diff(found: Review, offset: int, max_chars: int | None) -> None:
    if not sys.stdout.isatty():
        output.content(found.diff(offset=offset, max_chars=max_chars or _PIPED_CHARS), json=False)
        return
    part = found.diff(offset=offset, max_chars=max_chars or _PAGED_CHARS)
    lines = output.inert(part.text).removesuffix("\n").split("\n")
    if not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        lines = list(map(_coloured, lines))
    if part.note:
        lines.append(f"[{output.inert(part.note)}]")
    text = "\n".join(lines) + "\n"
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if pager and len(lines) >= shutil.get_terminal_size().lines:
        environment = {"LESS": "FRX", **os.environ}  # as git has it: keep colours, and leave the text on the screen
        subprocess.run(pager, shell=True, input=text.encode(errors="replace"), env=environment, check=False)
    else:
        typer.echo(text, nl=False)


def _coloured(line: str) -> str:
    for start, colour in _COLOURS.items():
        if line.startswith(start):
            return f"\x1b[{colour}m{line}\x1b[0m"
    return line
