"""Commands that store, fetch and list files."""

import dataclasses
import json
import os
import stat as modes
import sys
from typing import Annotated

import typer
from workspace.cli import output, sync, transfer
from workspace.cli.options import (
    At,
    By,
    IfVersion,
    LeaseId,
    MaxChars,
    Offset,
    Path,
    Prefix,
    Tags,
    Target,
    as_of,
    path_argument,
)
from workspace.cli.session import Session

from workspace import Artifact, Changes, InvalidInput, Workspace
from workspace.api import access_of
from workspace.operations import folders
from workspace.store import checks, media
from workspace.store.commits import Commit, SetEntry
from workspace.store.model import from_milliseconds
from workspace.views.excerpt import counted, size_in_words


def init(
    session: Session,
    folder: Annotated[str | None, typer.Argument(metavar="LOCATION", help="Default: the current folder.")] = None,
    redact: Annotated[str | None, typer.Option(metavar="WHAT", help="Mask secrets, pii or none in records.")] = None,
) -> None:
    """Create a workspace, or leave the one that is there.

    \b
    Examples:
      workspace init team
      workspace init            # here, with the files that are here already
    """
    location = session.location if folder is None else folder
    if location is None:
        location = "."
    with Workspace(location, agent=session.agent, redact=redact) as ws:
        if redact is not None:
            access = access_of(ws)
            access.commit(Commit(access.acting.who(), [SetEntry("setting", "redact", redact)]))
        changes = sync.adopt(ws)
        if session.json:
            output.as_json({"location": ws.location, "adopted": len(changes.added)})
            return
        sync.show_changes(session, Changes(skipped=changes.skipped))
        message = f"Workspace ready at {ws.location}"
        if changes.added:
            message += f", with the {counted(len(changes.added), 'file')} that it had"
        output.say(message)


def put(
    session: Session,
    path: Path,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help="- is standard input. Default: what is piped in, else the file PATH."),
    ] = None,
    description: Annotated[str | None, typer.Option("--description", "-d", metavar="TEXT", help="What it is.")] = None,
    tag: Tags = None,
    metadata: Annotated[
        list[str] | None, typer.Option("--metadata", "-m", metavar="KEY=VALUE", help="Or a JSON object. Repeatable.")
    ] = None,
    media_type: Annotated[str | None, typer.Option(metavar="TYPE", help="Default: by the extension.")] = None,
    parent: Annotated[list[str] | None, typer.Option(metavar="TARGET", help="What it was made from.")] = None,
    if_version: IfVersion = None,
    merge: Annotated[bool, typer.Option("--merge", help="Join it with what was written since --if-version.")] = False,
    lease: LeaseId = None,
) -> None:
    """Store a file or standard input as the next version of PATH.

    \b
    Examples:
      workspace put data/sales.csv ~/Downloads/sales.csv -d "Sales by region" -t q3
      echo "Done." | workspace put report.md --if-version 2
    """
    name = session.path(path)
    if file is None:
        file = _default_source(path)
    elif name.endswith("/") and file != "-":
        name += os.path.basename(file)
    with transfer.source(file) as stream:
        status = os.fstat(stream.fileno())
        size = status.st_size if modes.S_ISREG(status.st_mode) else None
        with transfer.tracked(stream, size, "Storing") as chunks:
            artifact = session.ws.put(
                name,
                chunks,
                description=description,
                tags=tag,
                metadata=checks.pairs(metadata),
                media_type=media_type or media.from_name(name) or media.from_name(file),
                parents=[session.path(target) for target in parent] if parent else parent,
                if_version=if_version,
                merge=merge,
                lease=session.leases(lease, name),
            )
    output.written(artifact, session.json)


def append(
    session: Session,
    path: Path,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Default: standard input.")] = "-",
    if_version: IfVersion = None,
    lease: LeaseId = None,
) -> None:
    """Add a file or standard input to the end of PATH, in one piece.

    \b
    Examples:
      echo "The parser is slow on long lines." | workspace append findings.md
      workspace append logs/build.log today.log
    """
    name = session.path(path)
    with transfer.source(file) as stream:
        artifact = session.ws.append(name, stream, if_version=if_version, lease=session.leases(lease, name))
    output.written(artifact, session.json)


def get(
    session: Session,
    target: Target,
    file: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Write here.")] = None,
    at: At = None,
) -> None:
    """Write an artifact's exact bytes to standard output or a file.

    \b
    Examples:
      workspace get report.md@2
      workspace get art_7k3m9q2xfa -o repos.json
    """
    ws = as_of(session, at)
    artifact = ws.stat(session.path(target))
    if file and os.path.isdir(file):
        file = os.path.join(file, artifact.path.rpartition("/")[2])
    with (
        ws.open(artifact) as stream,
        transfer.destination(file) as sink,
        transfer.tracked(stream, artifact.size, "Fetching") as chunks,
    ):
        sink.writelines(chunks)
        sink.flush()
    if session.json and file not in (None, "-"):
        output.as_json(artifact)


def list_(
    session: Session,
    prefix: Prefix = ".",
    glob: Annotated[str | None, typer.Option(metavar="PATTERN", help="Such as '*.csv' or 'a/**/b'.")] = None,
    tag: Tags = None,
    by: By = None,
    where: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Match metadata.")] = None,
    newest: Annotated[bool, typer.Option("--newest", help="The latest writes first.")] = False,
    limit: Annotated[int | None, typer.Option("--limit", "-n", metavar="N", help="At most this many.")] = None,
    after: Annotated[str | None, typer.Option(metavar="PATH", help="The last of the page before.")] = None,
    at: At = None,
) -> None:
    """List the latest versions (also: ls).

    \b
    Examples:
      workspace list reports --newest -n 5
      workspace list --glob '*.csv' --where team=ops --json
    """
    found = as_of(session, at).list(
        session.path(prefix),
        glob=glob,
        tags=tag,
        agent=by,
        where=checks.pairs(where),
        newest=newest,
        limit=limit,
        after=session.path(after) if after else after,
    )
    if session.json:
        output.as_json(found)
        return
    rows = [(session.relative(artifact.path), *_columns(artifact)) for artifact in found]
    output.table(("PATH", *_HEADINGS), rows, "No artifacts.")


def stat(session: Session, target: Target, at: At = None) -> None:
    """Show an artifact's manifest.

    \b
    Example:
      workspace stat report.md --json
    """
    artifact = as_of(session, at).stat(session.path(target))
    if session.json:
        output.as_json(artifact)
        return
    fields = dataclasses.asdict(artifact) | {
        "size": f"{size_in_words(artifact.size)} ({artifact.size:,} bytes)",
        "created": output.local_time(artifact.created),
        "tags": ", ".join(artifact.tags),
        "metadata": json.dumps(artifact.metadata, ensure_ascii=False) if artifact.metadata else "",
        "parents": ", ".join(artifact.parents),
    }
    lines = [f"{name:<13}{output.one_line(str(value))}" for name, value in fields.items() if value]
    output.say("\n".join(lines))


def history(session: Session, path: Path, at: At = None) -> None:
    """List every version of a path, oldest first, and who deleted or moved it.

    \b
    Example:
      workspace history report.md
    """
    ws = as_of(session, at)
    versions = ws.history(session.path(path))
    if session.json:
        output.as_json(versions)
        return
    endings = {ending.version: ending for ending in access_of(ws).endings(versions[-1].path)}
    rows = []
    for version in versions:
        rows.append(_columns(version))
        if ending := endings.get(version.version):
            when = output.local_time(from_milliseconds(ending.time))
            rows.append(("", "", "", ending.agent, when, f"({ending.verb})"))
    output.table(_HEADINGS, rows, "")


def diff(
    session: Session,
    a: Target,
    b: Annotated[str | None, path_argument("Default: see below.", "TARGET")] = None,
    offset: Offset = 0,
    max_chars: MaxChars = 8000,
    at: At = None,
) -> None:
    """Show what changed between two versions.

    One target is compared with its path's latest version or, if it is the latest, with the one before.

    \b
    Examples:
      workspace diff report.md
      workspace diff report.md@1 report.md@3
    """
    ws = as_of(session, at)
    old = ws.stat(session.path(a))
    if b is not None:
        new = ws.stat(session.path(b))
    else:
        versions = ws.history(old)
        if len(versions) == 1:
            raise InvalidInput(f"{old.path} has only one version.", "name a second target to compare it with.")
        new = versions[-1]
        if old == new:
            old = versions[-2]
    output.content(ws.diff(old, new, offset=offset, max_chars=max_chars), session.json)


def edit(
    session: Session,
    path: Path,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The exact text to replace.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="What takes its place.")],
    replace_all: Annotated[bool, typer.Option("--replace-all", "--all", help="Replace every occurrence.")] = False,
    if_version: IfVersion = None,
    lease: LeaseId = None,
) -> None:
    """Replace a piece of text atomically, leaving every other byte.

    \b
    Examples:
      workspace edit report.md "Status: draft" "Status: final"
      workspace edit todo.md -- "- [ ] tests" "- [x] tests"
    """
    name = session.path(path)
    leases = session.leases(lease, name)
    artifact = session.ws.edit(name, old, new, replace_all=replace_all, if_version=if_version, lease=leases)
    output.written(artifact, session.json)


def move(
    session: Session,
    path: Path,
    to: Annotated[str, path_argument("A free path, or a folder that ends in /.", "TO")],
    if_version: IfVersion = None,
    lease: LeaseId = None,
) -> None:
    """Rename a file or a folder. History is kept.

    \b
    Examples:
      workspace move draft.md reports/q3.md
      workspace move drafts/ archive/2026/
    """
    source = session.path(path)
    destination = session.path(to)
    if source.endswith("/"):
        _move_folder(session, source, destination, if_version, lease)
        return
    if destination.endswith("/"):
        destination += source.rpartition("/")[2]
    leases = session.leases(lease, source, destination)
    output.written(session.ws.move(source, destination, if_version=if_version, lease=leases), session.json)


def delete(session: Session, path: Path, if_version: IfVersion = None, lease: LeaseId = None) -> None:
    """Delete a file, or a folder that ends in /. History is kept.

    \b
    Examples:
      workspace delete notes.md
      workspace delete drafts/
    """
    name = session.path(path)
    if name.endswith("/"):
        _delete_folder(session, name, if_version, lease)
        return
    last = session.ws.delete(name, if_version=if_version, lease=session.leases(lease, name))
    output.result(last, f"Deleted {last.path}. `workspace restore {last.ref}` brings it back.", session.json)


def restore(session: Session, target: Target, if_version: IfVersion = None, lease: LeaseId = None) -> None:
    """Make an earlier version, or a deleted file, the latest again.

    \b
    Examples:
      workspace restore report.md@2
      workspace restore notes.md
    """
    name = session.path(target)
    leases = session.leases(lease, session.ws.history(name)[-1].path)
    output.written(session.ws.restore(name, if_version=if_version, lease=leases), session.json)


_HEADINGS = ("VERSION", "REF", "SIZE", "AGENT", "WRITTEN", "DESCRIPTION")


def _columns(artifact: Artifact) -> tuple[object, ...]:
    size = size_in_words(artifact.size)
    written = output.local_time(artifact.created)
    return artifact.version, artifact.ref, size, artifact.agent, written, artifact.description


def _default_source(path: str) -> str:
    """What `put` stores when no FILE is named: what is piped in, or else the local file at `path`."""
    is_piped = sys.stdin is not None and not modes.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    if is_piped:
        return "-"
    if not os.path.isfile(path):
        raise InvalidInput(f"There is nothing to store as {path}.", "name a FILE, or pipe the content in.")
    return path


def _move_folder(session: Session, source: str, destination: str, if_version: int | None, lease: str | None) -> None:
    access = access_of(session.ws)
    files = _files_in(session, source, if_version)
    actor = access.acting.writer(session.leases(lease, destination, *(artifact.path for artifact in files)))
    moved = folders.move(access, actor, session.canonical(source), files, session.canonical(destination))
    _report_count(session, moved, "Moved")


def _delete_folder(session: Session, folder: str, if_version: int | None, lease: str | None) -> None:
    access = access_of(session.ws)
    files = _files_in(session, folder, if_version)
    actor = access.acting.writer(session.leases(lease, *(artifact.path for artifact in files)))
    _report_count(session, folders.delete(access, actor, files), "Deleted")


def _files_in(session: Session, prefix: str, if_version: int | None) -> list[Artifact]:
    if if_version is not None:
        raise InvalidInput("A folder has no version.", "leave out --if-version.")
    return folders.files_in(access_of(session.ws), session.canonical(prefix))


def _report_count(session: Session, artifacts: list[Artifact], verb: str) -> None:
    count = counted(len(artifacts), "file")
    output.result(artifacts, f"{verb} {count}.", session.json)
