"""Commands that check a workspace, clean it up and erase from it."""

import dataclasses
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import LeaseId, path_argument
from workspace.cli.session import Session

from workspace import Corrupt, Erasure, InvalidInput
from workspace.store import config
from workspace.views.excerpt import counted, size_in_words

DryRun = Annotated[bool, typer.Option("--dry-run", "-n", help="Only say what would happen.")]

_PATHS_SHOWN = 20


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
        summary = f"Commits: {report.commits:,}. Versions: {report.versions:,} ({size_in_words(report.size)})."
        if report.ok:
            summary += " Nothing is damaged."
        output.say("\n".join([*report.problems, summary]))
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
        output.as_json(report)
        return
    rows = []
    for usage in report.usage:
        size = size_in_words(usage.size)
        rows.append((usage.prefix, f"{usage.versions:,}", size, f"{usage.pruned:,}", size_in_words(usage.pruned_size)))
    output.table(("FOLDER", "VERSIONS", "SIZE", "PRUNED", "THEIR SIZE"), rows, "There are no versions.")
    counts = f"Versions pruned: {report.pruned:,}. Leftovers: {report.waste:,}. Freed: {size_in_words(report.freed)}."
    output.say(f"{counts} This was a dry run." if dry_run else counts)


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
    target = session.path(path) if path else path
    leases = session.leases(lease, target) if target else session.leases(lease)
    if not (yes or dry_run):
        plan = session.ws.erase(target, user_id=user_id, dry_run=True, lease=leases)
        output.remark(_describe_erasure(session, plan))
        if plan.versions and session.ws.snapshots():
            output.remark("Snapshots do not keep any of it.")
        if not output.confirm("Erase for good?"):
            raise InvalidInput("Nothing was erased.", "answer `y`, or pass --yes.")
    report = session.ws.erase(target, user_id=user_id, dry_run=dry_run, lease=leases)
    if session.json:
        output.as_json(report)
    else:
        output.say(_describe_erasure(session, report))


def upgrade(session: Session) -> None:
    """Move a workspace of release 0.1 to the newest format.

    Appends, edits and pruning then cost only what changed, and snapshots work. Release 0.1 can no longer open it.

    \b
    Example:
      workspace upgrade
    """
    session.ws.upgrade()
    output.result({"format": config.FORMAT}, f"The workspace has format {config.FORMAT}.", session.json)


def _describe_erasure(session: Session, report: Erasure) -> str:
    verb = "Would erase" if report.dry_run else "Erased"
    lines = [f"{verb} {counted(report.versions, 'version')} ({size_in_words(report.size)})."]
    lines += [f"  {session.relative(path)}" for path in report.paths[:_PATHS_SHOWN]]
    if len(report.paths) > _PATHS_SHOWN:
        lines.append(f"  and {len(report.paths) - _PATHS_SHOWN:,} more paths")
    if report.remains:
        lines.append("What remains:")
        lines += [f"  {sentence}" for sentence in report.remains]
    return "\n".join(lines)
