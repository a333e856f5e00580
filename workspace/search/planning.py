"""What an index lacks of the log, and the work that makes its parts agree with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from workspace.search import parts
from workspace.search.documents import INDEXED_CHARS
from workspace.search.parts import Table
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog, HeadSummary
from workspace.store.catalog.erasures import path_hash
from workspace.store.store import Store

_PAGE = 5000
_MAX_CHANGES = 50_000  # beyond this, building anew is no slower

Heads = dict[str, HeadSummary | None]
"""The latest version of each path that changed, or `None` if it was deleted."""


class Plan(NamedTuple):
    """The work that leads to one state of the log, by part."""

    table: Table
    changed: dict[str, Heads]
    rebuilt: dict[str, list[HeadSummary]]
    """For each part to build anew, all that belongs in it."""
    pruned: dict[str, list[str]]
    """For each part, the references of pruned versions that it may have."""

    def size(self) -> int:
        updated = sum(1 for heads in self.changed.values() for head in heads.values() if head)
        return updated + sum(map(len, self.rebuilt.values()))


def subject_of(hidden_kind: str) -> str | None:
    """The index to which a path of this kind belongs."""
    if hidden_kind == paths.REPLAY:
        return None
    return parts.RECORDS if hidden_kind else parts.FILES


def weight(heads: Iterable[HeadSummary | None]) -> int:
    """The cost of indexing these versions, where a short text counts as 1."""
    return sum(1 + min(head.size, INDEXED_CHARS) // 8192 for head in heads if head)


def changed_paths(catalog: Catalog, subject: str, after: int, most: int) -> set[str] | None:
    """`None` if there are more than `most`."""
    found: set[str] = set()
    while changes := catalog.changed_files(after, _PAGE):
        found.update(change.path for change in changes if subject_of(paths.hidden_kind(change.path)) == subject)
        if len(found) > most:
            return None
        if len(changes) < _PAGE:
            break
        after = changes[-1].seq
    return found


def plan(store: Store, before: Table, subject: str, again: Iterable[str], part_weight: int) -> Plan:
    """`again` has the references of versions to read once more."""
    question = partial(_ask, before=before, subject=subject, again=again, part_weight=part_weight)
    updates, heads = store.snapshot(question, fresh=False)
    # Sorting many heads into parts takes a second, for which other threads must not be kept from the catalog.
    return updates._replace(rebuilt=_plan_rebuilds(updates.table, heads, part_weight))


def _ask(
    catalog: Catalog, before: Table, subject: str, again: Iterable[str], part_weight: int
) -> tuple[Plan, list[HeadSummary]]:
    """A plan for the parts that exist and, if any is missing, all heads.

    All is read from one state of the catalog, so that a file that is being moved is found under one of its names.
    """
    seq, anchor = catalog.last_file_change()
    table = Table(before.salt, seq, anchor, before.purged, dict(before.parts))
    touched = changed_paths(catalog, subject, before.seq, _MAX_CHANGES) if table.folders() else set()
    if touched is None or not catalog.has_change(before.seq, before.anchor):
        # The index is far behind, or the log went backwards: start from nothing.
        table = Table(before.salt, seq, anchor)
        touched = set()
    touched.update(version.artifact.path for version in map(catalog.by_ref, again) if version)
    table.drop_erased(catalog.erasures.to_purge(table.purged))
    changed = _plan_updates(catalog, table, touched, part_weight)
    everything = () if all(table.parts.values()) else catalog.head_summaries()
    heads = [head for head in everything if subject_of(head.kind) == subject]
    return Plan(table, changed, {}, _plan_prunings(catalog, table, before.seq)), heads


def _plan_updates(catalog: Catalog, table: Table, touched: set[str], part_weight: int) -> dict[str, Heads]:
    """Sort changed paths into their parts. A part that would grow too large is marked in `table` to be rebuilt."""
    changed: dict[str, Heads] = {}
    for path in touched:
        name = table.part_of(path_hash(table.salt, path))
        if table.parts[name]:
            changed.setdefault(name, {})[path] = catalog.head_summary(path)
    for name, heads in list(changed.items()):
        part = table.parts[name]
        # Parts fill up at the same rate. Once one is to be rebuilt the others may grow more, so that a single search
        # does not pay for splitting them all.
        allowed_growth = 1.5 if all(table.parts.values()) else 3
        if part and part.weight + weight(heads.values()) > part_weight * allowed_growth:
            table.parts[name] = None
            del changed[name]
    return changed


def _plan_prunings(catalog: Catalog, table: Table, after: int) -> dict[str, list[str]]:
    pruned: dict[str, list[str]] = {}
    for intent in catalog.erasures.since(after) if table.folders() else []:
        hit = {table.part_of(one) for one in intent.paths} if intent.salt == table.salt else set(table.parts)
        for name in hit:
            if table.parts[name]:
                pruned.setdefault(name, []).extend(intent.refs)
    return pruned


def _plan_rebuilds(table: Table, heads: list[HeadSummary], part_weight: int) -> dict[str, list[HeadSummary]]:
    """What belongs in each part that is missing. One that would be too large is replaced in `table` by several."""
    missing = tuple(name for name, part in table.parts.items() if part is None)
    hashed = ((parts.bits(path_hash(table.salt, head.path)), head) for head in heads)
    wanted = [(bits, head) for bits, head in hashed if bits.startswith(missing)]
    rebuilt: dict[str, list[HeadSummary]] = {}
    for name in missing:
        del table.parts[name]
        rebuilt.update(_split(name, [(bits, head) for bits, head in wanted if bits.startswith(name)], part_weight))
    table.parts.update(dict.fromkeys(rebuilt))
    return rebuilt


def _split(name: str, heads: list[tuple[str, HeadSummary]], most: int) -> Iterator[tuple[str, list[HeadSummary]]]:
    """Halve a part by the next bit of its paths' hashes, until each piece is small enough."""
    is_small = len(heads) <= most and weight(head for _, head in heads) <= most
    if is_small or len(heads) < 2 or len(name) == 16:
        yield name, [head for _, head in heads]
    else:
        for digit in "01":
            yield from _split(name + digit, [(bits, head) for bits, head in heads if bits[len(name)] == digit], most)
