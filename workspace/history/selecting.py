"""From a caller's arguments to points and filters."""

from __future__ import annotations

import contextlib
import re
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

from workspace.errors import InvalidInput, NotFound
from workspace.store import checks, paths
from workspace.store.history_model import GIT, UNKNOWN, Piece, PointRequest, Snapshot, WorkFilter

if TYPE_CHECKING:
    from workspace.access import Access

_EPOCH = datetime.fromtimestamp(0, UTC)
_UNDO = re.compile(r"undo-[0-9a-z]{8}")
_NUMBER = re.compile(r"[0-9]{1,18}")


def point_request(access: Access, point: object) -> PointRequest:
    if isinstance(point, Snapshot):
        return PointRequest(point.name, seq=point.seq)
    if isinstance(point, int) and not isinstance(point, bool):
        return PointRequest(f"change {point}", seq=checks.whole(point, "seq"))
    if isinstance(point, timedelta):
        return PointRequest(f"{point} ago", time=_ago(access, point))
    if isinstance(point, date):
        return PointRequest(point.isoformat(), time=_milliseconds(access, point))
    if not isinstance(point, str):
        hint = "pass a snapshot's name, a change's `seq`, a `datetime`, or an age such as '10m'."
        raise InvalidInput(f"A point cannot be {paths.shown(point)}.", hint)
    text = checks.name(point, "point").strip()
    if _NUMBER.fullmatch(text):
        return PointRequest(f"change {text}", seq=int(text))
    if _is_an_age(text):
        age = text.removesuffix(" ago")
        return PointRequest(f"{age} ago", time=_ago(access, age))
    with contextlib.suppress(ValueError):
        return PointRequest(text, snapshot=text, time=_milliseconds(access, datetime.fromisoformat(text)))
    return PointRequest(text, snapshot=text)


def start_of_events(access: Access, after: object, since: object) -> int:
    start = checks.whole(after, "after")
    return start if since is None else max(start, access.point(point_request(access, since), whole=False).seq)


def snapshot_name(name: object) -> str:
    text = checks.name(name, "snapshot's name").strip()
    if "/" in text or _NUMBER.fullmatch(text) or _is_an_age(text):
        message = f"A snapshot cannot be named {paths.shown(text)}, which reads as a path, a number or an age."
        raise InvalidInput(message, "use a name such as before-release.")
    return text


def work_filter(
    access: Access, prefix: object, by: object, label: str | None, since: object, until: object
) -> WorkFilter:
    """`label` is in its stored form already."""
    if label == "":
        raise InvalidInput("The label is empty.", "leave it out to select changes with any label.")
    wanted = WorkFilter(access.paths.prefix(prefix), None if by is None else checks.name(by, "agent"), label)
    # One agent's or one label's changes can be judged file by file. A whole state must be there whole.
    if since is not None:
        wanted = wanted._replace(since=access.point(point_request(access, since), whole=wanted.is_everybodys).seq)
    if until is not None:
        wanted = wanted._replace(until=access.point(point_request(access, until), whole=wanted.is_everybodys).seq)
    if wanted.until < wanted.since:
        raise InvalidInput("`until` is earlier than `since`.", "swap them.")
    return wanted


def latest_piece(access: Access, wanted: WorkFilter) -> WorkFilter:
    """What selects the latest piece of work among these changes.

    Git's and those of nobody known are none. Nor is an undo, or asking twice would bring back what was taken out.
    """
    limit = 1
    while True:
        pieces = access.pieces(wanted, limit)
        for piece in pieces:
            is_an_undo = wanted.label is None and _UNDO.fullmatch(piece.label)
            if not is_an_undo and (piece.agent not in (GIT, UNKNOWN) or wanted.by == piece.agent):
                return filter_of(piece, wanted.prefix)
        if len(pieces) < limit:
            break
        limit *= 8
    raise NotFound("There is no such piece of work.", "`workspace review` lists the latest.")


def filter_of(piece: Piece, prefix: str = "") -> WorkFilter:
    """What selects just this piece of work."""
    return WorkFilter(prefix, exactly(piece.agent), piece.label or None, piece.since, piece.until)


def exactly(agent: str) -> str:
    """The glob that matches this name alone."""
    return re.sub(r"([*?\[])", r"[\1]", agent)


def _is_an_age(text: str) -> bool:
    try:
        checks.duration(text.removesuffix(" ago"), "age")
    except InvalidInput:
        return False
    return True


def _ago(access: Access, age: object) -> int:
    return int((access.now() - checks.duration(age, "age")) * 1000)


def _milliseconds(access: Access, moment: date) -> int:
    """A time with no zone is local, and a day stands for its beginning. The future stands for now."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    try:
        aware = moment if moment.tzinfo else moment.astimezone()
    except (ValueError, OverflowError, OSError):  # beyond the years that this system has a zone for
        aware = moment.replace(tzinfo=UTC)
    return min((aware - _EPOCH) // timedelta(milliseconds=1), int(access.now() * 1000))
