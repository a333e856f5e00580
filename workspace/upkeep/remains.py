"""What an erasure must say that it leaves."""

from __future__ import annotations

from workspace.store import paths
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.removal import Removal

_NAMED = 20


def what_remains(draft: Draft, chosen: Removal, prefix: str, user_id: str | None) -> list[str]:
    whole, erased = draft.whole, chosen.versions
    child_numbers = {seq for version in erased.values() for seq in whole.lineage.linked(version.artifact.ref)}
    children = whole.by_seqs(child_numbers - erased.keys())
    moved = [child for child in children if child.cause == "move"]
    derived = [child for child in children if child.cause != "move" and _may_quote_its_parent(child)]

    # Only what the caller may read is compared. Even a count would confirm a guess at another user's bytes.
    hashes = {version.content.sha256 for version in erased.values() if version.content.size}
    named_already = erased.keys() | {child.artifact.seq for child in moved}
    equal = [
        version
        for version in whole.lineage.with_any_content(hashes)
        if version.artifact.seq not in named_already and draft.catalog.shows(version.artifact)
    ]
    same_path = [
        version
        for path in chosen.paths
        for version in whole.lineage.all_beneath(path)
        if version.artifact.path == path and version.artifact.seq not in erased
    ]
    keys = {paths.key(path) for path in (prefix, *draft.catalog.paths_of(erased.values()))}
    own_locks = [hold for lease in dict.fromkeys(draft.actor.leases) for hold in draft.catalog.holds_of(lease)]
    shown = [hold for hold in own_locks if not hold.hidden]
    held = [hold.path for hold in shown if hold.key in keys or (user_id and hold.user_id == user_id)]
    return [
        *_sentences(draft, moved, "was moved out of what is erased"),
        *_sentences(draft, derived, "was derived from what is erased"),
        *_sentences(draft, equal, "has the same content"),
        *_sentences(draft, same_path, "is another file or another user's, so its path's name stays"),
        *(f"The lock that you hold names {path}. Erase that again once it is released." for path in held),
    ]


def _may_quote_its_parent(child: Version) -> bool:
    """A record only points to its parent, unless it is an action that summarises its input."""
    kind = paths.hidden_kind(child.artifact.path)
    return not kind or (kind == "actions" and "quotes" in child.artifact.metadata)


def _sentences(draft: Draft, versions: list[Version], reason: str) -> list[str]:
    """One for each path in the scope, with its latest version of those. Another user's are only counted."""
    latest = {one.artifact.path: one.artifact for one in versions if draft.catalog.contains(one.artifact)}
    shown = list(filter(None, map(draft.catalog.localized, latest.values())))[:_NAMED]
    sentences = [f"{artifact.path}@{artifact.version} ({artifact.ref}) {reason}." for artifact in shown]
    if len(latest) > len(shown):
        sentences.append(f"Each of {len(latest) - len(shown):,} more {reason}.")
    return sentences
