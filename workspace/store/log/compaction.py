"""Giving back the space of removed changes. Lines move, so this is only for a segment that has a successor."""

from __future__ import annotations

from typing import Any

from workspace.store.log import lines
from workspace.store.log.blanking import has_blanks


def compacted(segment: bytes, numbers: list[int]) -> bytes:
    """The segment without these changes, the padding of earlier blanks, or the marks that its seal makes needless.

    A run of commits of which nothing is left becomes one line. A damaged line stays as it is.
    """
    removed = set(numbers)
    *rows, tail = segment.split(b"\n")
    is_sealed = "sealed" in (lines.decode(rows[-1]) or {}) if rows else False
    kept: list[bytes] = []
    run: dict[str, Any] | None = None  # the skipped commits since the last line that was kept
    for row in rows:
        fields = lines.decode(row) or {}
        if "synced" in fields and is_sealed:
            continue
        changes = [
            {"op": "blank"} if seq in removed else change
            for seq, change in enumerate(fields.get("changes", ()), fields.get("seq", 0))
        ]
        if "seq" in fields and all(change["op"] == "blank" for change in changes):
            count = fields.get("skipped") or len(changes)
            if run and run["seq"] + run["skipped"] == fields["seq"]:
                run.update(id=fields["id"], skipped=run["skipped"] + count)
                kept.pop()
            else:
                run = {"id": fields["id"], "seq": fields["seq"], "skipped": count}
            kept.append(lines.encode(run))
            continue
        run = None
        if changes and (changes != fields["changes"] or has_blanks(row)):
            del fields["crc"]
            kept.append(lines.encode({**fields, "changes": changes}))
        else:
            kept.append(row + b"\n")
    return b"".join(kept) + tail
