"""`gc`: prune what a policy names, remove what killed writers left, and finish erasures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from workspace.errors import warn
from workspace.mirror.bucket import BucketMirror
from workspace.operations.scoped_store import ScopedStore
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.draft import Draft
from workspace.store.model import Artifact
from workspace.store.rebasing import Dependents
from workspace.store.removal import Removal
from workspace.store.scope import WHOLE
from workspace.upkeep import garbage, pruning
from workspace.upkeep.reports import Cleanup, Usage
from workspace.upkeep.requests import Policy
from workspace.upkeep.scrubbing import Scrubber

_PAGE = 1000
_PRUNED_TOGETHER = 20_000
_ROUNDS = 4


class _Pruned(NamedTuple):
    seq: int
    paths: list[str]
    """Those that are left with no latest version, and so lose their plain copies."""
    versions: int
    freed: int


def gc(access: ScopedStore, policy: Policy, grace: float, dry_run: bool) -> Cleanup:
    store, actor = access.store, access.acting.who()
    if dry_run:
        usage, numbers = _survey(access, policy)
        found = garbage.find(store, grace)
        outcomes = [access.dry_run(actor, lambda draft: _outcome(draft, _chosen(draft, policy, numbers)))]
    else:
        access.require_writable()
        with access.freeing_space():
            usage, numbers = _survey(access, policy)
            found = garbage.find(store, grace)
            outcomes = _clean(access, policy, grace, numbers, found)
    waste = [*found.blobs, *found.leftovers]
    freed = sum(one.size for one in waste) + sum(outcome.freed for outcome in outcomes)
    return Cleanup(sum(outcome.versions for outcome in outcomes), len(waste), freed, usage, dry_run)


def _clean(
    access: ScopedStore, policy: Policy, grace: float, numbers: list[int], found: garbage.Waste
) -> list[_Pruned]:
    store, agent = access.store, access.acting.who().agent
    scrubber = Scrubber(store, access.mirror)
    garbage.condemn(store, agent, found)
    if numbers and isinstance(access.mirror, BucketMirror):
        # A plain object that another tool has copied here is known only by its bytes. Were its version pruned before
        # the object is replaced, it would be kept as somebody's upload.
        access.mirror.catch_up()
        access.mirror.flush()
    starts = range(0, len(numbers), _PRUNED_TOGETHER)
    outcomes = [_prune(access, policy, numbers[start : start + _PRUNED_TOGETHER]) for start in starts]
    if access.present_scope() == WHOLE and not policy.prefix and store.format() > 1:
        garbage.condemn_ended_leases(store, agent, grace)
    access.mirror.catch_up()
    scrubber.finish(agent, {outcome.seq: outcome.paths for outcome in outcomes}, compact=store.format() > 1)
    scrubber.tidy(agent)
    garbage.forget_the_dead(store)
    return outcomes


def _prune(access: ScopedStore, policy: Policy, batch: list[int]) -> _Pruned:
    def build(draft: Draft) -> _Pruned:
        chosen = _chosen(draft, policy, batch)  # judged again, since others have gone on writing
        for version in chosen.dependents(draft.whole):
            # With no room for its new content, or a writer who keeps ahead of us, its bases wait for the next `gc`.
            is_outrun = dependents.rounds >= _ROUNDS and not dependents.is_ready(draft, version, chosen.refs)
            if is_outrun or version.artifact.ref in dependents.failures:
                chosen.spare_bases_of(draft.whole, version)
        dependents.rebase(draft, chosen.dependents(draft.whole), chosen.refs)
        outcome = _outcome(draft, chosen)
        return outcome._replace(seq=chosen.add_to(draft, "pruned", access.store.salt)) if chosen.versions else outcome

    with Dependents(access.store.stager) as dependents:
        outcome = access.commit_draft(access.acting.who(), build, durable=True)
        for ref, failure in dependents.failures.items():
            warn(f"The versions that {ref} is made from wait for a later `gc`. {failure.message}")
        return outcome


def _chosen(draft: Draft, policy: Policy, numbers: list[int]) -> Removal:
    chosen = Removal()
    needed = pruning.needed(draft.whole, policy)
    chosen.add(*(one for one in draft.whole.by_seqs(numbers) if pruning.prunes(draft.whole, policy, one, needed)))
    return chosen


def _outcome(draft: Draft, chosen: Removal) -> _Pruned:
    catalog, refs = draft.whole, chosen.refs
    heads = {path: catalog.head(path) for path in chosen.paths}
    emptied = [path for path, head in heads.items() if head is None or head.artifact.ref in refs]
    # What the next version of each path is made from is stored again with it.
    carried = {
        one.artifact.path: one.content.piece_at or one.content.size for one in reversed(chosen.dependents(catalog))
    }
    freed = chosen.stored_size(catalog, with_inline=draft.format > 1) - sum(carried.values())
    return _Pruned(0, emptied, len(chosen.versions), max(0, freed))


def _survey(access: ScopedStore, policy: Policy) -> tuple[tuple[Usage, ...], list[int]]:
    """What is stored in each folder, and the numbers of the versions to prune."""
    counts: dict[str, Counter[str]] = {}
    numbers = []
    for artifact, is_pruned in _judged(access, policy):
        count = counts.setdefault(_group(artifact.path, policy.prefix), Counter())
        count.update(versions=1, size=artifact.size)
        if is_pruned:
            count.update(pruned=1, pruned_size=artifact.size)
            numbers.append(artifact.seq)
    usage = tuple(
        Usage(name, count["versions"], count["size"], count["pruned"], count["pruned_size"])
        for name, count in sorted(counts.items())
    )
    return usage, numbers


def _judged(access: ScopedStore, policy: Policy) -> Iterator[tuple[Artifact, bool]]:
    """Every version that the scope shows beneath the policy's prefix, and whether it is to be pruned."""
    scope = access.present_scope()
    needed = access.store.read(lambda catalog: pruning.needed(catalog, policy))

    def page(catalog: Catalog, after: int) -> tuple[list[tuple[Artifact, bool]], int | None]:
        versions = catalog.versions(after, _PAGE)
        scoped = ScopedCatalog(catalog, scope)
        judged = []
        for version in versions:
            artifact = scoped.localized(version.artifact)
            if artifact and paths.is_beneath(artifact.path, policy.prefix):
                judged.append((artifact, pruning.prunes(catalog, policy, version, needed)))
        return judged, versions[-1].artifact.seq if versions else None

    after: int | None = 0
    while after is not None:
        judged, after = access.store.read_cached(partial(page, after=after))
        yield from judged


def _group(path: str, prefix: str) -> str:
    """The folder one level beneath the prefix, or two for records. Files that stand in the prefix share a row."""
    depth = prefix.count("/") + 2 if prefix else 1
    folders = path.split("/")[:-1]
    if folders[depth - 1 : depth] == [paths.RECORDS]:
        depth += 1
    return "/".join(folders[:depth]) + "/"
