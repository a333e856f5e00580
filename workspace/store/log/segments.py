"""Reading the log: the chain of segments, and the difference between an unfinished tail and damage."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from workspace.backends.base import AppendableStorage, Missing, Stamp, Storage
from workspace.errors import Corrupt, InvalidInput
from workspace.store.log import lines

_SEGMENT = re.compile(r"([0-9]{10})\.jsonl")


class Position(NamedTuple):
    """A place between two lines of the log, with enough about what precedes it to recognise it again."""

    segment: int = 1
    offset: int = 0
    seq: int = 0
    """The last change before this place."""
    id: str = ""
    """The commit of that change."""
    named_at: int = 0
    """The offset of the last line that names that commit: its own, or the segment's header."""
    synced: int = 0
    """The offset up to which the segment is known to be on the disk."""
    sealed: bool = False


class Entry(NamedTuple):
    """A commit, and the line that holds it. A line that stands for skipped commits is one with no changes."""

    commit: dict[str, Any]
    line: bytes
    segment: int
    offset: int


class Watch(NamedTuple):
    """While the object `name` has this stamp, the log has nothing new."""

    name: str
    stamp: Stamp | None


class Scan(NamedTuple):
    """The commits that one read of the log found, and where it stopped."""

    entries: list[Entry]
    end: Position
    watch: Watch | None
    """`None` while there may be more to read."""


@functools.lru_cache(maxsize=256)
def segment_name(number: int) -> str:
    return f"log/{number:010d}.jsonl"


def header(number: int, after: Position) -> bytes:
    """The first line of a segment, which links it to the commit before it."""
    return lines.encode({"id": after.id, "segment": number, "after": after.seq})


def begin(storage: Storage) -> None:
    """Create the first segment of a new log."""
    storage.create(segment_name(1), header(1, Position()))


def next_segment(at: Position) -> int:
    """The number of the segment that follows `at`, where all are read whole."""
    return at.segment + 1 if at.offset else 1


def sizes(storage: Storage, first: int = 1) -> Iterator[tuple[int, int]]:
    """The number and the size of each segment from `first`."""
    start_after = f"{first:010d}" if first > 1 else ""
    for stored in storage.listing("log", start_after):
        if found := _SEGMENT.fullmatch(stored.name):
            yield int(found[1]), stored.size


def numbers(storage: Storage) -> list[int]:
    return [number for number, _ in sizes(storage)]


def has_commits(storage: Storage) -> bool:
    return any(number > 1 or size > len(header(1, Position())) for number, size in sizes(storage))


def names(storage: Storage, position: Position) -> bool:
    """Whether the last commit before `position` is where the position says."""
    line_start = storage.read(segment_name(position.segment), position.named_at, 64)
    return b'"id":"%b"' % position.id.encode() in line_start


def follows(storage: Storage, position: Position) -> bool:
    """Whether the next segment begins after that commit. This outlasts a compaction, which moves the lines."""
    return names(storage, position._replace(segment=position.segment + 1, named_at=0))


def holds(storage: AppendableStorage, position: Position, *, thorough: bool) -> bool:
    """Whether this log leads to `position`, which it may not after a power cut or a restored backup.

    A thorough check also reads whatever was not known to be synced, where a power cut can leave holes.
    """
    if position.offset == 0:
        return True
    name = segment_name(position.segment)
    try:
        if thorough:
            start = min(position.synced, position.named_at)
            *whole, rest = storage.read(name, start, position.offset - start).split(b"\n")
            if rest or not all(map(lines.is_intact, whole)):
                return False
        named = names(storage, position)
    except Missing:
        return False
    stamp = storage.stamp(name)
    return named and stamp is not None and stamp.size >= position.offset


def scan(storage: AppendableStorage, start: Position) -> Scan:
    """Read from `start` to the end of one segment."""
    at = start
    if at.sealed:
        at = Position(at.segment + 1, seq=at.seq, id=at.id)
        if storage.stamp(segment_name(at.segment)) is None and max(numbers(storage), default=0) < at.segment:
            return Scan([], start, Watch(segment_name(at.segment), None))
    name = segment_name(at.segment)
    # Asked before reading: a segment that had a successor by then cannot grow while it is read.
    has_successor = storage.stamp(segment_name(at.segment + 1)) is not None
    stamp = storage.stamp(name)
    try:
        data = storage.read(name, at.offset)
    except Missing:
        raise damage(storage, name, "is missing") from None

    entries, end = _parse(storage, data, at)
    if end.offset == 0:
        raise damage(storage, name, "has a damaged first line")
    tail = data[end.offset - at.offset :]
    if tail and lines.highest_mark(tail) > end.seq:
        if not storage.read(name, end.offset).startswith(tail):
            return Scan(entries, end, None)  # a writer replaced an unfinished tail while it was being read
        raise damage(storage, name, f"is damaged at byte {end.offset}, after change {end.seq}")
    if has_successor:
        end = end._replace(sealed=True)
    watch = None if end.sealed else Watch(name, stamp)
    return Scan(entries, end, watch)


def whole_segment(storage: Storage, data: bytes, after: Position) -> Scan:
    """Read the segment that follows `after`, and that will not grow."""
    at = Position(next_segment(after), seq=after.seq, id=after.id)
    entries, end = _parse(storage, data, at)
    if end.offset == 0:
        raise damage(storage, segment_name(at.segment), "has a damaged first line")
    # One that was written whole ends with a seal. Any other was copied from a disk, and may have a tail.
    if end.offset < len(data) and lines.highest_mark(data[end.offset :]) > end.seq:
        raise damage(storage, segment_name(at.segment), f"is damaged at byte {end.offset}, after change {end.seq}")
    return Scan(entries, end._replace(sealed=True), None)


def intact_part(storage: Storage, number: int, data: bytes) -> bytes:
    """A segment without its tail."""
    fields = lines.decode(data.partition(b"\n")[0]) or {}
    # The offset is made up. All that matters is that it is 0 only before the first segment.
    before = Position(segment=number - 1, offset=number - 1, seq=fields.get("after", 0), id=fields.get("id", ""))
    return data[: whole_segment(storage, data, before).end.offset]


def commits_in(number: int, data: bytes) -> list[Entry]:
    """The intact commits of a segment, with no check of their order."""
    entries = []
    offset = 0
    for line in data.split(b"\n"):
        fields = lines.decode(line)
        if fields and "changes" in fields:
            entries.append(Entry(fields, line, number, offset))
        offset += len(line) + 1
    return entries


def _parse(storage: Storage, data: bytes, at: Position) -> tuple[list[Entry], Position]:
    """The commits up to the first line that is damaged or unfinished."""
    segment, offset, seq, last_id, named_at, synced, sealed = at
    name = segment_name(segment)
    entries = []
    for line in data.split(b"\n")[:-1]:
        if sealed:
            break
        fields = lines.decode(line)
        if fields is None:
            break
        after = offset + len(line) + 1
        if offset == 0:
            if (fields.get("segment"), fields.get("after"), fields.get("id")) != (segment, seq, last_id):
                raise damage(storage, name, f"does not follow change {seq}, the last intact one before it")
            synced = after
        elif "changes" in fields or "skipped" in fields:
            if fields["seq"] != seq + 1:
                raise damage(storage, name, f"goes from change {seq} to {fields['seq']} at byte {offset}")
            fields.setdefault("changes", [])
            entries.append(Entry(fields, line, segment, offset))
            seq += fields.get("skipped") or len(fields["changes"])
            last_id = fields["id"]
            named_at = offset
        elif "synced" in fields or "sealed" in fields:
            sealed = "sealed" in fields
            marked = fields["sealed" if sealed else "synced"]
            if marked == seq:
                synced = after
            elif sealed or marked > seq:  # a lower mark is from a sync during which others went on appending
                raise damage(storage, name, f"lacks a commit before byte {offset}, after change {seq}")
        else:
            raise newer("a kind of line")
        offset = after
    return entries, Position(segment, offset, seq, last_id, named_at, synced, sealed)


def newer(what: str) -> InvalidInput:
    """The error for something in the log that this release does not know."""
    return InvalidInput(f"The log has {what} from a newer format.", "upgrade agent-workspace-store.")


def damage(storage: Storage, name: str, problem: str) -> Corrupt:
    """The error for a damaged or missing segment."""
    return Corrupt(
        f"{name} of the workspace at {storage.location} {problem}.",
        "restore that file from a backup, or copy every intact commit with `workspace verify --salvage NEW`.",
    )
