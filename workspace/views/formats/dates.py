"""Dates and times as people write them."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import datetime

from workspace.views.formats.cells import ColumnType, all_match, kind_of

SQL_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")

# These patterns also run in SQL, so they keep to what Python and RE2 share.
_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?"
_ISO = {
    "DATE": _ISO_DATE,
    "TIMESTAMP": f"{_ISO_DATE}(?:{_ISO_TIME})?",
    "TIMESTAMPTZ": rf"{_ISO_DATE}[T ][0-9:]{{8}}(?:\.[0-9]{{1,9}})?(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)",
}
_WITH_FULL_YEAR = ".*[0-9]{4}.*"
# Unlike a version such as 1.2.10, a date with points and a short year has two digits in each place.
_WITH_SHORT_YEAR = r"(?:[0-9]{2}\.[0-9]{2}\.|[0-9]{1,2}/[0-9]{1,2}/|[0-9]{1,2}[- ][A-Za-z]{3}[- ])[0-9]{2}(?:[ ,].*)?"

_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y年%m月%d日", "%Y. %m. %d.", "%Y.%m.%d."),
    *("%d.%m.%Y", "%d. %m. %Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d%b%Y"),
    *("%a, %d %b %Y", "%a, %b %d, %Y", "%a %b %d %Y", "%A, %d %B %Y", "%A, %B %d, %Y"),
)
_SHORT_FORMATS = ("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%d %b %y")
_REMARKS = {"%d": "dates day first", "%m": "dates month first"}
_TIME = re.compile(
    r"(?P<before>,? |T)[0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9]{2})?(?P<fraction>\.[0-9]{1,6})?"
    r"(?:(?P<space> ?)(?P<am_pm>[AaPp][Mm]))?(?P<zone> UTC| GMT| ?[-+][0-9]{2}:?[0-9]{2})?$"
)


def types_that_fit(values: Collection[str], order: str | None) -> list[ColumnType]:
    """One type for each format that reads all the values. `order` is `dmy` or `mdy`, if the caller knows."""
    for sql_type, pattern in _ISO.items():
        if all_match(pattern, values):
            return [ColumnType(sql_type, pattern)] if _are_iso(values) else []
    if kind_of(next(iter(values))) != "date":
        return []
    warning = ""
    if all_match(_WITH_FULL_YEAR, values):
        pattern = _WITH_FULL_YEAR
        formats = [*_FORMATS, "%m.%d.%Y"] if order == "mdy" else list(_FORMATS)
    elif all_match(_WITH_SHORT_YEAR, values):
        pattern = _WITH_SHORT_YEAR
        formats = list(_SHORT_FORMATS)
        warning = f"{min(values)} is read with the year last, from 1969 to 2068; if not so, read as types=text"
    else:
        return []
    if order:
        formats = [date_format for date_format in formats if order_of(date_format) in (order, None)]

    time_by_value = {value: _time_format(value) for value in values}
    times = sorted(set(time_by_value.values()))
    zoned = {time.endswith(("%z", "UTC", "GMT")) for time in times}
    if len(zoned) > 1:
        return []
    fitting = [date_format for date_format in formats if _all_parse(time_by_value, date_format)]
    if any("%b" in date_format.lower() for date_format in fitting):  # a month's name leaves no doubt about the order
        fitting = fitting[:1]
    sql_type = "DATE"
    if any(times):
        sql_type = "TIMESTAMPTZ" if True in zoned else "TIMESTAMP"
    types = []
    for date_format in fitting:
        notation = "|".join(date_format + time for time in times)
        remark = _REMARKS[date_format[:2]] if order_of(date_format) else ""
        types.append(ColumnType(sql_type, pattern, notation, remark, warning))
    return types


def order_of(date_format: str) -> str | None:
    """`dmy` or `mdy`, if a format begins with the day and the month as numbers."""
    if re.match("%d. ?%m", date_format):
        return "dmy"
    if re.match("%m.%d", date_format):
        return "mdy"
    return None


def _time_format(value: str) -> str:
    """The strptime format of the time at the end of a value, if it has one."""
    time = _TIME.search(value)
    if not time:
        return ""
    parts = [time["before"], "%I:%M" if time["am_pm"] else "%H:%M"]
    if time["seconds"]:
        parts.append(":%S")
    if time["fraction"]:
        parts.append(".%f")
    if time["am_pm"]:
        parts.append(f"{time['space']}%p")
    if time["zone"]:
        parts.append(re.sub("[-+].*", "%z", time["zone"]))
    return "".join(parts)


def _all_parse(time_by_value: dict[str, str], date_format: str) -> bool:
    try:
        for value, time_format in time_by_value.items():
            datetime.strptime(value, date_format + time_format)
    except ValueError:
        return False
    return True


def _are_iso(values: Collection[str]) -> bool:
    try:
        for value in values:
            datetime.fromisoformat(value)
    except ValueError:
        return False
    return True
