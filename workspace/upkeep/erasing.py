"""`erase`: choose what goes, commit the intent, scrub, and commit that it is done, so that a crash is resumed."""

from __future__ import annotations

from collections.abc import Iterator

from workspace.errors import Corrupt, Unavailable, WorkspaceError, reworded
from workspace.operations.scoped_store import ScopedStore
from workspace.search import index
from workspace.store import paths
from workspace.store.catalog import lookup
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.model import Actor
from workspace.store.paths import Address
from workspace.store.rebasing import Dependents
from workspace.store.removal import Removal, about_ended_locks
from workspace.upkeep import garbage
from workspace.upkeep.remains import what_remains
from workspace.upkeep.reports import Erasure
from workspace.upkeep.requests import Subject
from workspace.upkeep.scrubbing import Scrubber
from workspace.views.excerpt import listed

_ROUNDS = 100


def erase(access: ScopedStore, actor: Actor, subject: Subject, places: list[str], dry_run: bool) -> Erasure:
    """`places` are the subject's paths in the whole workspace."""
    if not dry_run:
        access.require_writable()

    def plan(draft: Draft) -> tuple[Erasure, list[str]]:
        chosen = _choose(draft, subject, places)
        if not (chosen.versions or chosen.others or subject.user_id or subject.only):
            _require_erased_before(draft, subject.prefix, places[0])
        return _report(draft, chosen, dry_run), what_remains(draft, chosen, subject.prefix, subject.user_id)

    def build(draft: Draft) -> tuple[Erasure, dict[int, list[str]]]:
        chosen = _choose(draft, subject, places)
        report = _report(draft, chosen, dry_run)
        if not (chosen.versions or chosen.others or _has_pruned_traces(draft.whole)):
            return report, {}
        _free_dependents(draft, chosen, dependents)
        return report, {chosen.add_to(draft, "erased", access.store.salt): chosen.paths}

    report, remains = access.dry_run(actor, plan)
    if subject.user_id is None and (unstored := access.unstored_files(subject.prefix)):
        remains.append(f"The folder has files that were never stored, and stay: {listed(unstored, 300)}.")
    if not dry_run:
        with access.freeing_space():
            _capture(access, report.paths)
            with Dependents(access.store.stager) as dependents:
                report, erased = access.commit_draft(actor, build, durable=True)
            remains += _scrub(access, actor, erased, report)
    remains += access.store.storage.unreachable_copies()
    return Erasure(report.paths, report.versions, report.size, tuple(remains), dry_run)


def _has_pruned_traces(catalog: Catalog) -> bool:
    """Whether caches may have pruned versions of what is to be erased, though the log has nothing of it."""
    last, _ = catalog.erasures.latest_erased()
    return any(pruning.refs for pruning in catalog.erasures.since(last))


def _free_dependents(draft: Draft, chosen: Removal, dependents: Dependents) -> None:
    """A version that stays must not need erased bytes. One that is damaged is lost already, and is left as it is."""
    readable = []
    for version in chosen.dependents(draft.whole):
        failure = dependents.failures.get(version.artifact.ref)
        if failure is None:
            readable.append(version)
        elif not isinstance(failure, Corrupt):
            raise reworded(failure, f"Nothing was erased: a copy of it must first be stored anew. {failure.message}")
    if dependents.rounds > _ROUNDS:
        raise Unavailable("Nothing was erased: a copy of it keeps being edited.", "try again when that has ended.")
    dependents.rebase(draft, readable, chosen.refs)


def _report(draft: Draft, chosen: Removal, dry_run: bool) -> Erasure:
    versions = chosen.versions.values()
    size = sum(version.content.size for version in versions)
    return Erasure(tuple(draft.catalog.paths_of(versions)), len(versions), size, (), dry_run)


def _capture(access: ScopedStore, names: tuple[str, ...]) -> None:
    """A person's latest edit, or a file that a crash left aside, becomes a version first, and so goes too."""
    if access.mirror.captures:
        access.mirror.catch_up()
        for path in names:
            if access.find(Address(path=path), fresh=False):
                access.before_write(path)


def _scrub(access: ScopedStore, actor: Actor, erased: dict[int, list[str]], report: Erasure) -> list[str]:
    """Remove the bytes, and return a sentence for each place where some may be left."""
    try:
        found = garbage.find(access.store, garbage.GRACE_SECONDS)
        garbage.condemn(access.store, actor.agent, found)
        left = set(Scrubber(access.store, access.mirror).finish(actor.agent, erased))
    except WorkspaceError as error:
        message = f"It is gone from every read, but its bytes are not all removed yet. {error.message}"
        raise reworded(error, message, "`workspace gc` finishes the erasure.") from error
    remains = [
        f"The plain copy of {local_path} was saved after its last version, and stays."
        for global_paths in erased.values()
        for global_path, local_path in zip(global_paths, report.paths, strict=True)
        if global_path in left
    ]
    if index.undeleted(access.store):
        remains.append(
            "Old files of the search index may hold the text, and cannot be deleted while another process has them"
            " open. They go at that process's next search, or at the first `gc` after it has ended."
        )
    if found.spared:
        remains.append(f"{found.spared:,} uploads with no commit yet may hold anything, until a later `gc`.")
    return remains


def _require_erased_before(draft: Draft, path: str, place: str) -> None:
    """Erasing a path again is no error."""
    if path and not draft.whole.erasures.floor(place):
        raise lookup.not_found(draft.catalog, Address(path=path))


def _choose(draft: Draft, subject: Subject, places: list[str]) -> Removal:
    """Refuses where a lock is in the way, and ends those that have lapsed."""
    whole, user = draft.whole, draft.actor.user_id
    chosen = Removal()
    found = [version for place in places for version in whole.lineage.all_beneath(place, subject.user_id)]
    while found:
        new = [one for one in found if one.artifact.seq not in chosen.versions and draft.catalog.shows(one.artifact)]
        chosen.add(*new)
        found = [related for version in new for related in _related(whole, version)]

    lock_changes = [] if subject.only else whole.locks.changes_beneath(paths.key(places[0]), subject.user_id, user)
    numbers = {change.seq for change in lock_changes}
    standing = [hold for hold in draft.catalog.holds_touching("") if hold.granted and hold.seq in numbers]
    for path in (
        *draft.catalog.paths_of(chosen.versions.values()),
        *(hold.path for hold in standing if not hold.hidden),
    ):
        draft.pass_locks(path)
    chosen.others = about_ended_locks(whole, lock_changes)

    # A lock that this very commit ends names its path once more.
    erased_keys = {paths.key(path) for path in chosen.paths}
    erased_keys.update(hold.key for hold in whole.locks.all() if hold.granted and hold.seq in numbers)
    for seq, change in draft.numbered():
        if change["op"] == "unlock" and paths.key(change["path"]) in erased_keys:
            earlier = whole.locks.changes_at(paths.key(change["path"]))
            chosen.others.update([seq, *(one.seq for one in earlier if one.lease == change["lease"])])

    if subject.user_id is not None or (user is None and not subject.only):
        chosen.others.update(whole.entries.about(subject.user_id, places[0]))
    return chosen


def _related(catalog: Catalog, version: Version) -> Iterator[Version]:
    """The same file under its earlier name, and its conflict copies."""
    if version.cause == "move":
        source = catalog.by_ref(version.artifact.parents[0])
        if source:
            yield from _same_file_before(catalog, source)
    for child in catalog.lineage.children(version.artifact.ref):
        if child.cause == "conflict":
            yield from catalog.lineage.all_beneath(child.artifact.path)


def _same_file_before(catalog: Catalog, last: Version) -> Iterator[Version]:
    """Back to where the path last began anew: before that, another file had the name."""
    path = last.artifact.path
    deleted = {deletion.ref for deletion in catalog.lineage.deletions(path)}
    continues = True
    for version in reversed(catalog.lineage.all_beneath(path)):
        if version.artifact.path == path and version.artifact.version <= last.artifact.version:
            if version.artifact.ref in deleted and not continues:
                return
            yield version
            continues = version.cause == "restore"
