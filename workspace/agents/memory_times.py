"""The times that callers give for memories. Each becomes a `datetime` with a zone, by default the local one."""

from __future__ import annotations

import contextlib
from datetime import UTC, date, datetime, time, timedelta

from workspace.errors import InvalidInput
from workspace.store import checks, memories
from workspace.store.paths import shown

When = datetime | date | timedelta | str

_LONGEST_SECONDS = 1e9  # a greater number is a timestamp that was taken for a duration


def past(value: object, what: str, now: float, *, day_ends: bool = False) -> datetime:
    """A moment, or an age such as `10m`. A day stands for its start or, with `day_ends`, for its end."""
    return _moment(value, what, now, direction=-1, day_ends=day_ends)


def since(value: object, now: float) -> datetime:
    """The moment after which to look. A day counts whole."""
    moment = past(value, "since", now)
    is_a_day = not isinstance(_parsed(value), datetime) and isinstance(_parsed(value), date)
    return moment - timedelta(microseconds=1) if is_a_day else moment


def expiry(value: object, now: float) -> datetime:
    """A moment, the end of a day, or a time from now such as `30d` or a number of seconds."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _LONGEST_SECONDS:
        value = timedelta(seconds=value)
    return _moment(value, "expires", now, direction=1, day_ends=True)


def _moment(value: object, what: str, now: float, *, direction: int, day_ends: bool) -> datetime:
    given = _parsed(value)
    if isinstance(given, timedelta):
        given = datetime.fromtimestamp(now + direction * checks.duration(given, what), UTC)
    if not isinstance(given, date):
        hint = "give a datetime, a date such as 2024-05-08 or 2024-05-08T14:30Z, or a duration such as 12h or 30d."
        raise InvalidInput(f"`{what}` cannot be {shown(value)}.", hint)
    if not memories.FIRST_YEAR <= given.year <= memories.LAST_YEAR:
        span = f"{memories.FIRST_YEAR} to {memories.LAST_YEAR}"
        raise InvalidInput(f"`{what}` is in the year {given.year}.", f"give a time from {span}, or leave it out.")
    if not isinstance(given, datetime):
        given = datetime.combine(given, time.max if day_ends else time.min)
    if given.utcoffset() is not None:
        return given
    try:
        return given.astimezone()
    except OSError:  # Windows has no local time before 1970
        return given.replace(tzinfo=UTC)


def _parsed(value: object) -> object:
    """Text as a date, a datetime or a timedelta, if it is one."""
    if not isinstance(value, str):
        return value
    spelling = value.strip()
    for parse in (date.fromisoformat, datetime.fromisoformat):
        with contextlib.suppress(ValueError):
            return parse(spelling.upper())
    with contextlib.suppress(InvalidInput):
        return timedelta(seconds=checks.duration(spelling, "time"))
    return value
