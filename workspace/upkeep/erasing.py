"""What an erasure covers, and what it must say that it leaves."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from workspace.store import paths, removal
from workspace.store.catalog import lineage
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import Scope
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.removal import Removal

_NAMED = 20


class Subject(NamedTuple):
    """Everything at or beneath a path, or everything of a user beneath a folder."""

    prefix: str
    user_id: str | None = None
    only: tuple[str, ...] | None = None
    """Just these paths, where the library erases records of its own."""
    room: Scope = Scope()

    def reaches(self, artifact: Artifact, actor: Actor) -> bool:
        return actor.sees(artifact.user_id) and self.room.to_local(artifact.path) is not None


def choose(draft: Draft, subject: Subject) -> Removal:
    """Refuses where a lock is in the way, and ends those that have lapsed."""
    catalog, actor, chosen = draft.catalog, draft.actor, Removal()
    found = [
        version
        for name in subject.only or [subject.prefix]
        for version in lineage.all_beneath(catalog, name, subject.user_id)
    ]
    while found := [
        one for one in found if one.artifact.seq not in chosen.versions and subject.reaches(one.artifact, actor)
    ]:
        chosen.add(*found)
        found = [related for version in found for related in _related(catalog, version)]

    key = paths.key(subject.prefix)
    namings = (
        [] if subject.only else lineage.namings(catalog, key, beneath=True, user=subject.user_id, seen_by=actor.user_id)
    )
    locked = [hold.path for hold in catalog.holds() if any(hold.seq == seq for seq, _ in namings) and hold.granted]
    for path in (*chosen.paths, *locked):
        draft.pass_locks(path)
    chosen.others = removal.unheld(draft, namings)
    emptied = {paths.key(path) for path in chosen.paths}
    for seq, change in draft.numbered():  # a lock that this very commit ends names its path once more
        named = paths.key(change.get("path", ""))
        if change["op"] == "unlock" and (named in emptied or change["path"] in locked):
            chosen.others.update(
                [seq, *(number for number, lease in lineage.namings(catalog, named) if lease == change["lease"])]
            )
    if subject.user_id is not None or (actor.user_id is None and not subject.only):
        chosen.others.update(catalog.entries.about(subject.user_id, subject.prefix))
    return chosen


def _related(catalog: Catalog, version: Version) -> Iterator[Version]:
    """The same file under its earlier name, and its conflict copies."""
    artifact = version.artifact
    if version.cause == "move" and (source := catalog.by_ref(artifact.parents[0])):
        yield from _life(catalog, source)
    for child in map(catalog.by_seq, lineage.linked(catalog, artifact.ref)):
        if child and child.cause == "conflict":
            yield from lineage.all_beneath(catalog, child.artifact.path)


def _life(catalog: Catalog, last: Version) -> Iterator[Version]:
    """Back to where the path last began anew: before that, another file had the name."""
    path, continues = last.artifact.path, True
    ends = {ref for _, ref in lineage.deletions(catalog, path)}
    for version in reversed(lineage.all_beneath(catalog, path)):
        if version.artifact.path == path and version.artifact.version <= last.artifact.version:
            if version.artifact.ref in ends and not continues:
                return
            yield version
            continues = version.cause == "restore"


def remains(draft: Draft, chosen: Removal, subject: Subject) -> list[str]:
    catalog = draft.catalog
    numbers = {seq for version in chosen.versions.values() for seq in lineage.linked(catalog, version.artifact.ref)}
    children = [child for seq in sorted(numbers - chosen.versions.keys()) if (child := catalog.by_seq(seq))]
    digests = {version.content.sha256 for version in chosen.versions.values() if version.content.size}
    kept = chosen.versions.keys() | {child.artifact.seq for child in children if child.cause == "move"}
    equal = [version for version in lineage.with_any_content(catalog, digests) if version.artifact.seq not in kept]
    named = {*(paths.key(path) for path in chosen.paths), paths.key(subject.prefix)}
    held = [hold.path for hold in catalog.holds() if hold.lease in draft.actor.leases and hold.key in named]
    others = [
        version
        for path in chosen.paths
        for version in lineage.all_beneath(catalog, path)
        if version.artifact.path == path and version.artifact.seq not in chosen.versions
    ]
    return [
        *_sentences(
            draft, subject, [one for one in children if one.cause == "move"], "was moved out of what is erased"
        ),
        *_sentences(
            draft,
            subject,
            [
                one
                for one in children
                if one.cause != "move"
                and (not paths.hidden_kind(one.artifact.path) or "quotes" in one.artifact.metadata)
            ],
            "was derived from what is erased",
        ),
        *_sentences(draft, subject, equal, "has the same content"),
        *_sentences(draft, subject, others, "is another file or another user's, so its path's name stays"),
        *(f"The lock that you hold names {path}. Erase that again once it is released." for path in held),
    ]


def _sentences(draft: Draft, subject: Subject, versions: list[Version], reason: str) -> Iterator[str]:
    """One for each path, with its latest version of those. Another user's are only counted."""
    latest = {version.artifact.path: version.artifact for version in versions}
    latest = {path: one for path, one in latest.items() if subject.room.to_local(path)}
    shown = list(itertools.islice((one for one in latest.values() if subject.reaches(one, draft.actor)), _NAMED))
    yield from (
        f"{subject.room.to_local(artifact.path)}@{artifact.version} ({artifact.ref}) {reason}." for artifact in shown
    )
    if len(latest) > len(shown):
        yield f"Each of {len(latest) - len(shown):,} more {reason}."
