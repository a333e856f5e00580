"""Commands that check a workspace, clean it up and erase from it."""

import dataclasses
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import LeaseId, path_argument
from workspace.cli.session import Session

from workspace import Corrupt, Erasure, InvalidInput
from workspace.views.excerpt import counted, size_in_words

DryRun = Annotated[bool, typer.Option("--dry-run", "-n", help="Only say what would happen.")]

_NAMED_PATHS = 20


def verify(
    session: Session,
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild the cache and the missing plain files.")] = False,
    salvage: Annotated[str | None, typer.Option(metavar="LOCATION", help="Copy every intact commit there.")] = None,
) -> None:
    """Check every line of the log and every byte of content.

    \b
    Examples:
      workspace verify
      workspace verify --salvage ../rescued
    """
    report = session.ws.verify(repair=repair, salvage=salvage)
    if session.json:
        output.as_json({"ok": report.ok, **dataclasses.asdict(report)})
    else:
        read = f"Commits: {report.commits:,}. Versions: {report.versions:,} ({size_in_words(report.size)})."
        output.say("\n".join([*report.problems, f"{read} Nothing is damaged." if report.ok else read]))
    if not report.ok:
        rescue = f"every intact commit is now in {salvage}." if salvage else "`--salvage NEW` copies what is intact."
        raise Corrupt("The workspace is damaged.", f"restore what is named from a backup of .workspace/; {rescue}")


def gc(
    session: Session,
    keep: Annotated[int | None, typer.Option(metavar="N", help="Prune all but each path's last N versions.")] = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Prune only what is older, as 30d.")] = None,
    deleted: Annotated[bool, typer.Option("--deleted", help="Prune deleted paths whole.")] = False,
    prefix: Annotated[str, typer.Option(metavar="FOLDER", help="Default: the whole workspace.")] = "",
    records_older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Prune outputs and actions.")] = None,
    grace: Annotated[str, typer.Option(metavar="AGE", help="Spare other hosts' uploads for this long.")] = "1h",
    dry_run: DryRun = False,
) -> None:
    """Remove what killed writers left, and prune versions by a policy.

    \b
    Examples:
      workspace gc --dry-run                      # space by folder
      workspace gc --keep 10 --older-than 30d
      workspace gc --records-older-than 30d
    """
    report = session.ws.gc(
        keep=keep,
        older_than=older_than,
        deleted=deleted,
        prefix=session.path(prefix),
        records_older_than=records_older_than,
        grace=grace,
        dry_run=dry_run,
    )
    if session.json:
        return output.as_json(report)
    rows = (
        (one.prefix, f"{one.versions:,}", size_in_words(one.size), f"{one.pruned:,}", size_in_words(one.pruned_size))
        for one in report.usage
    )
    output.table(("FOLDER", "VERSIONS", "SIZE", "PRUNED", "THEIR SIZE"), rows, "There are no versions.")
    counts = f"Versions pruned: {report.pruned:,}. Leftovers: {report.waste:,}. Freed: {size_in_words(report.freed)}."
    return output.say(f"{counts} This was a dry run." if dry_run else counts)


def erase(
    session: Session,
    path: Annotated[str | None, path_argument("A path or a folder.", "PATH")] = None,
    user_id: Annotated[str | None, typer.Option(metavar="ID", help="Erase everything of this user.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: DryRun = False,
    lease: LeaseId = None,
) -> None:
    """Remove a path, a folder or a user for good, with all versions.

    \b
    Examples:
      workspace erase customers/acme/ --dry-run
      workspace erase --user-id u42 --yes
    """
    if path is None and user_id is None:
        user_id = session.user
    target = path and session.path(path)
    leases = session.leases(lease, *[target] if target else [])
    if not (yes or dry_run):
        plan = session.ws.erase(target, user_id=user_id, dry_run=True, lease=leases)
        output.remark(_in_words(session, plan))
        if not output.agrees("Erase for good?"):
            raise InvalidInput("Nothing was erased.", "answer `y`, or pass --yes.")
    report = session.ws.erase(target, user_id=user_id, dry_run=dry_run, lease=leases)
    output.as_json(report) if session.json else output.say(_in_words(session, report))


def _in_words(session: Session, report: Erasure) -> str:
    verb, more = "Would erase" if report.dry_run else "Erased", len(report.paths) - _NAMED_PATHS
    return "\n".join(
        [
            f"{verb} {counted(report.versions, 'version')} ({size_in_words(report.size)}).",
            *(f"  {session.typed(path)}" for path in report.paths[:_NAMED_PATHS]),
            *[f"  and {more:,} more paths"] * (more > 0),
            *["What remains:"] * bool(report.remains),
            *(f"  {sentence}" for sentence in report.remains),
        ]
    )
