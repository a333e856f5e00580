"""Years, months and days as terms: those of a record, those that cover a span, and those that a question names.

A period is spelt `2023`, `2023-05` or `2023-05-08`, and of any year `-05` or `-05-08`.
"""

from __future__ import annotations

import calendar
import re
from datetime import date, timedelta

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])} | {"sept": 9}
_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}

_YEAR = r"(?:19|2[01])[0-9]{2}"
_LEAD = r"(?:in|on|of|during|since|from|until|by|before|after|around|between|and|early|mid|late|last|this)[ -]"
_ISO = re.compile(rf"\b({_YEAR})-([01][0-9])(?:-([0-3][0-9]))?(?![0-9])")
_NAMED_MONTH = re.compile(
    rf"\b(?P<lead>{_LEAD})?(?:(?P<day_before>[0-3]?[0-9])(?:st|nd|rd|th|\.)? (?:of )?)?"
    rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\b\.?"
    rf"(?: (?P<day_after>[0-3]?[0-9])(?:st|nd|rd|th)?\b)?(?:,? (?:of )?(?P<year>{_YEAR})\b)?"
)
_YEAR_ALONE = re.compile(rf"\b{_LEAD}({_YEAR})\b(?!-)")
_LAST_OR_THIS = re.compile(rf"\b(last|this|on) (week|month|year|{'|'.join(_WEEKDAYS)})\b(?! of\b)")
_AGO = re.compile(rf"\b([0-9]{{1,2}}|{'|'.join(_COUNTS)}) (day|week|month|year)s? ago\b")
_NEAR_DAY = re.compile(r"\b(?:(yesterday|last night)|today|this morning)\b")

_WEIGHT_OF_THE_MONTH_AROUND = 0.5


def of_day(day: date) -> list[str]:
    """Every period that the day is in."""
    spelling = day.isoformat()
    return [spelling[:4], spelling[:7], spelling, spelling[4:7], spelling[4:]]


def covering(first: date, last: date) -> list[str]:
    """The fewest periods that have the days from `first` to `last`, and no others."""
    periods = []
    day = first
    while day <= last:
        end_of_year = date(day.year, 12, 31)
        end_of_month = day.replace(day=calendar.monthrange(day.year, day.month)[1])
        if (day.month, day.day) == (1, 1) and end_of_year <= last:
            period, end = day.isoformat()[:4], end_of_year
        elif day.day == 1 and end_of_month <= last:
            period, end = day.isoformat()[:7], end_of_month
        else:
            period, end = day.isoformat(), day
        periods.append(period)
        day = end + timedelta(days=1)
    return periods


def named_in(question: str, today: date) -> dict[str, float]:
    """The periods that an English text names, each with a weight.

    What happened on a day is often told some days later, so the month around a date counts too, for less.
    """
    text = " ".join(question.lower().split())
    dated = _dates(text)
    weights = {period[:-3]: _WEIGHT_OF_THE_MONTH_AROUND for period in dated if period.count("-") == 2}
    return weights | dict.fromkeys([*dated, *_relative(text, today)], 1.0)


def _dates(text: str) -> list[str]:
    periods = [found[0] for found in _ISO.finditer(text)] + _YEAR_ALONE.findall(text)
    for found in _NAMED_MONTH.finditer(text):
        name, year = found["month"], found["year"]
        day = found["day_before"] or found["day_after"]
        may_be_another_word = name in ("march", "april", "may", "june", "august") or name not in _MONTHS
        is_led = bool(found["lead"]) and found["lead"] not in ("and ", "this ", "by ", "from ")
        if may_be_another_word and not (is_led or day or year):
            continue
        month = f"{year or ''}-{_MONTH_NUMBERS[name]:02}"
        periods.append(f"{month}-{int(day):02}" if day else month)
    return periods


def _relative(text: str, today: date) -> list[str]:
    periods = []
    for found in _NEAR_DAY.finditer(text):
        periods += _back(today, 1 if found[1] else 0, "day")
    for which, unit in _LAST_OR_THIS.findall(text):
        if unit in _WEEKDAYS:
            days = (today.weekday() - _WEEKDAYS.index(unit)) % 7
            periods += _back(today, 7 if which == "last" and not days else days, "day")
        elif which != "on":
            periods += _back(today, 1 if which == "last" else 0, unit)
    for count, unit in _AGO.findall(text):
        periods += _back(today, _COUNTS.get(count) or int(count), unit)
    return periods


def _back(today: date, count: int, unit: str) -> list[str]:
    """The day, week, month or year that is so many before the present one."""
    if unit == "year":
        return [str(today.year - count)]
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 - count, 12)
        return [f"{year}-{month + 1:02}"]
    if unit == "week":
        monday = today - timedelta(days=today.weekday(), weeks=count)
        return covering(monday, monday + timedelta(days=6))
    return [(today - timedelta(days=count)).isoformat()]
