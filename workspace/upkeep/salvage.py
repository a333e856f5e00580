"""Copying every intact commit of a damaged log into a new workspace, with the same references and versions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workspace.backends.base import Missing, Storage
from workspace.store.copying import Copy
from workspace.store.ids import token
from workspace.store.log import lines, segments
from workspace.upkeep.destination import Destination

if TYPE_CHECKING:
    from workspace.backends.bucket import Bucket
    from workspace.backends.disk import Disk

_COMMIT = re.compile(rb'\{"crc":"[0-9a-f]{8}","id":"[0-9a-z]+","seq":')
_LOCK_OPS = ("lock", "unlock", "claim", "renew", "withdraw")
_LONGEST_GAP = 10_000_000


def salvage(source: Storage, destination: Disk | Bucket) -> list[str]:
    """Returns a sentence for each stretch that is lost. Blanks take its place, so all changes keep their numbers."""
    place = Destination(destination, f"salvage {source.location}")
    place.clear()
    copy = Copy(source, destination, salvaging=True)
    place.begin()
    losses = []
    for commit in _intact_commits(source):
        if "skipped" in commit:
            commit.update(time=0, agent="salvage", changes=[{"op": "blank"}] * commit["skipped"])
        gap = commit["seq"] - copy.seq - 1
        if not 0 <= gap < _LONGEST_GAP:
            continue
        if gap:
            span = f"Changes {copy.seq + 1} to {copy.seq + gap} are" if gap > 1 else f"Change {copy.seq + 1} is"
            losses.append(f"{span} lost, and left out of {destination.location}.")
            copy.add({"id": token(16), "time": commit["time"], "agent": "salvage", "changes": [{"op": "blank"}] * gap})
        copy.add({**commit, "changes": [_salvaged(change) for change in commit["changes"]]})
    place.seal(copy.seq)
    copy.finish()
    place.finish()
    return losses


def _salvaged(change: dict[str, Any]) -> dict[str, Any]:
    # A lock or a token whose end was lost would stand again, and neither belongs to the new workspace.
    if change["op"] in _LOCK_OPS or change.get("space") == "grant":
        return {"op": "blank"}
    return change


def _intact_commits(source: Storage) -> Iterator[dict[str, Any]]:
    for number in segments.numbers(source):
        try:
            data = source.read(segments.segment_name(number))
        except Missing:
            continue
        for row in data.split(b"\n"):
            fields = lines.decode(row)
            if not fields:
                yield from _commits_within(row)
            elif "seq" in fields:
                yield fields


def _commits_within(damaged: bytes) -> Iterator[dict[str, Any]]:
    """The damage may have hit only a newline, and so joined lines that are whole."""
    for found in _COMMIT.finditer(damaged):
        next_line = damaged.find(b'{"crc":"', found.end())
        if next_line < 0:
            next_line = len(damaged)
        piece = damaged[found.start() : next_line]
        line = piece[: max(piece.rfind(b"]}") + 2, piece.find(b"}") + 1)]  # without what has become of its newline
        if commit := lines.decode(line):
            yield commit
