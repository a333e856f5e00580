"""Commands for the people who work beside the agents, and for handing the work over."""

import dataclasses
import sys
import threading
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import Target, path_argument
from workspace.cli.session import Session

from workspace import Changes, Conflict
from workspace.store.paths import is_beneath
from workspace.views.excerpt import listed

Folder = Annotated[str | None, typer.Argument(metavar="FOLDER", help="A local folder to keep in step with it.")]

_SHOWN = 50


def status(session: Session, folder: Folder = None) -> None:
    """Show what `sync` would do.

    \b
    Example:
      workspace status
    """
    show(session, session.ws.sync(folder or session.copy, dry_run=True), "Nothing has changed.")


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
    ws, folder = session.ws, folder or session.copy
    show(session, changes := ws.sync(folder, force=yes), "Nothing has changed.")
    if changes.withheld:
        if output.agrees(f"Most files have vanished. Record {len(changes.withheld):,} deletions?"):
            show(session, ws.sync(folder, force=True), "")
        elif not watch:
            raise Conflict(
                "The deletions were not recorded.", "pass --yes, or undo them with `workspace verify --repair`."
            )
    if watch:
        from workspace.mirror.sync import watching

        output.remark("Watching. Ctrl-C ends it.")
        known = changes
        for changes in watching.watch(ws._syncer(folder), threading.Event()):
            skipped = {path: why for path, why in changes.skipped.items() if known.skipped.get(path) != why}
            withheld = changes.withheld if changes.withheld != known.withheld else []
            news = dataclasses.replace(changes, skipped=skipped, withheld=withheld)
            known = dataclasses.replace(
                known, skipped={**known.skipped, **skipped}, withheld=withheld or known.withheld
            )
            if news != Changes():
                show(session, news, "")


def export(
    session: Session,
    prefix: Annotated[str, path_argument("A folder; . is the current one.", "PREFIX")],
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="A new folder, s3://..., or FILE.zip.")],
) -> None:
    """Hand a folder over as a workspace of its own, or as a zip.

    \b
    Examples:
      workspace export clients/acme s3://acme-bucket/work
      workspace export clients/acme acme.zip
    """
    location = session.ws.export(session.path(prefix), destination)
    added = session.ws.sync(dry_run=True).added if session.ws._folder.captures else []
    if left := [path for path in added if is_beneath(path, session.plain(session.path(prefix)))]:
        output.remark(f"Left out, since `workspace sync` has not stored them yet: {listed(left, 300)}.")
    output.as_json({"location": location}) if session.json else output.say(f"Exported to {location}")


def share(
    session: Session,
    target: Target,
    expires: Annotated[str, typer.Option(metavar="AGE", help="Such as 12h or 30d.")] = "7d",
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="Default: where `serve` last ran.")] = None,
) -> None:
    """Make a link to one file, version or folder, which `serve` shows to anybody who has it.

    \b
    Examples:
      workspace share reports/q3.md --expires 2d
      workspace share clients/acme/ --url https://files.example.org
    """
    from workspace.cli.web import last_address

    from workspace.web import grants

    secret, grant = grants.create_link(session.ws, session.path(target), expires)
    link = f"{(url or last_address(session.ws)).rstrip('/')}/s/{secret}/"
    if session.json:
        return output.as_json({"url": link, **dataclasses.asdict(grant)})
    print(link)
    until = f"until {output.when(grant.expires)}" if grant.expires else "for good"
    return (
        output.remark(f"It works {until}. `workspace token revoke {grant.id}` ends it.")
        if sys.stdout.isatty()
        else None
    )


def show(session: Session, changes: Changes, if_none: str) -> None:
    if session.json:
        return output.as_json(_printable(dataclasses.asdict(changes)))
    kinds = {
        "added": changes.added,
        "changed": changes.changed,
        "moved": [f"{old} -> {new}" for old, new in changes.moved.items()],
        "deleted": changes.deleted,
        "conflict": changes.conflicts,
        "behind" if changes.dry_run else "fetched": changes.fetched,
        "vanished": changes.withheld,
        "skipped": [f"{path}: {why}" for path, why in changes.skipped.items()],
    }
    lines = []
    for kind, paths in kinds.items():
        lines += [f"{kind:9}{output.one_line(path)}" for path in paths[:_SHOWN]]
        lines += [f"{kind:9}and {len(paths) - _SHOWN:,} more"] * (len(paths) > _SHOWN)
    return output.say("\n".join(lines)) if lines else output.remark(if_none) if if_none else None


def _printable(fields: dict[str, object]) -> dict[str, object]:
    """The name of a file that was skipped may not be text."""
    skipped = fields["skipped"]
    assert isinstance(skipped, dict)
    return {
        **fields,
        "skipped": {path.encode(errors="backslashreplace").decode(): why for path, why in skipped.items()},
    }
