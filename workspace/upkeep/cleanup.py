"""`gc`: prune what a policy names, remove what killed writers left, and finish erasures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from workspace.operations.scoped_store import ScopedStore
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.draft import Draft
from workspace.store.model import Artifact
from workspace.store.removal import Removal
from workspace.upkeep import garbage, pruning
from workspace.upkeep.reports import Cleanup, Usage
from workspace.upkeep.requests import Policy
from workspace.upkeep.scrubbing import Scrubber

_PAGE = 1000
_PRUNED_TOGETHER = 20_000


class _Pruned(NamedTuple):
    seq: int
    paths: list[str]
    versions: int
    freed: int


def gc(access: ScopedStore, policy: Policy, grace: float, dry_run: bool) -> Cleanup:
    store, actor = access.store, access.acting.who()
    if not dry_run:
        access.require_writable()
    usage, numbers = _survey(access, policy)
    found = garbage.find(store, grace)

    def prune(draft: Draft, batch: list[int]) -> _Pruned:
        chosen = Removal()
        needed = pruning.needed(draft.whole, policy)  # judged again, since others have gone on writing
        chosen.add(*(one for one in draft.whole.by_seqs(batch) if pruning.prunes(draft.whole, policy, one, needed)))
        freed = sum(chosen.blobs(draft.whole).values())
        seq = chosen.add_to(draft, "pruned", store.salt) if chosen.versions else 0
        return _Pruned(seq, chosen.paths, len(chosen.versions), freed)

    if dry_run:
        outcomes = [access.dry_run(actor, partial(prune, batch=numbers))] if numbers else []
    else:
        batches = [numbers[start : start + _PRUNED_TOGETHER] for start in range(0, len(numbers), _PRUNED_TOGETHER)]
        outcomes = [access.commit_draft(actor, partial(prune, batch=batch), durable=True) for batch in batches]
        access.mirror.catch_up()
        garbage.condemn(store, actor.agent, found)
        scrubber = Scrubber(store, access.mirror)
        scrubber.finish(actor.agent, {outcome.seq: outcome.paths for outcome in outcomes})
        scrubber.drop_packs()
        scrubber.clean_files()
        garbage.forget_the_dead(store)
    waste = [*found.blobs, *found.leftovers]
    freed = sum(one.size for one in waste) + sum(outcome.freed for outcome in outcomes)
    return Cleanup(sum(outcome.versions for outcome in outcomes), len(waste), freed, usage, dry_run)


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
