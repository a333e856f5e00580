"""Long lists come in pages. Each says how much there is, and leads to all the rest."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from starlette.requests import Request

from workspace.views.excerpt import counted
from workspace.web.parameters import number
from workspace.web.rendering import again

T = TypeVar("T")

_COUNTED_AHEAD = 1000


class Total(NamedTuple):
    amount: int
    doubt: str = ""
    """Such as `about` or `at least`, if the count is not exact."""


class Pager(NamedTuple):
    """What stands beneath a page of a list. An address is empty where there is no such page."""

    summary: str
    first: str = ""
    previous: str = ""
    next: str = ""
    last: str = ""
    takes_number: bool = False
    """Whether `?from=` leads to any item."""


def start_of(request: Request) -> int:
    """How many items come before the page. `?from=` counts from 1, as people do."""
    return max(0, number(request, "from") - 1)


def one_page(
    request: Request, items: Iterable[T], size: int, noun: str, total: int | None = None
) -> tuple[list[T], Pager]:
    """The items of the page that is asked for. Without a `total`, those that follow are counted up to a point."""
    start = start_of(request)
    if isinstance(items, list):
        total = len(items)
    if total is not None:
        start = within(start, total, size)
    rest = iter(items)
    skipped = sum(1 for _ in itertools.islice(rest, start))
    shown = list(itertools.islice(rest, size))
    if total is not None:
        return shown, pager(request, start, len(shown), Total(total), size, noun)
    ahead = sum(1 for _ in itertools.islice(rest, _COUNTED_AHEAD))
    counted_total = Total(skipped + len(shown) + ahead, "at least" if ahead == _COUNTED_AHEAD else "")
    return shown, pager(request, skipped, len(shown), counted_total, size, noun)


def within(start: int, total: int, size: int) -> int:
    """`start`, or that of the last page if it is past the end."""
    if start < total:
        return start
    return max(0, total - 1) // size * size


def pager(request: Request, start: int, shown: int, total: Total, size: int, noun: str, **kept: object) -> Pager:
    """For a page that shows `shown` items after the first `start`. `kept` are further parameters of its links."""

    def address(other_start: int) -> str:
        return again(request, **{**kept, "from": other_start + 1 if other_start else None})

    end = start + shown
    has_more = end < total.amount
    amount = f"{total.doubt} {amount_of(total.amount, noun)}".strip()
    if not start and not has_more:
        return Pager(amount.capitalize())
    return Pager(
        f"{start + 1:,}–{end:,} of {amount}" if shown else amount.capitalize(),
        first=address(0) if start else "",
        previous=address(max(0, start - size)) if start else "",
        next=address(end) if has_more else "",
        last=address(within(total.amount, total.amount, size)) if has_more and total.doubt != "at least" else "",
        takes_number=True,
    )


def amount_of(count: int, noun: str) -> str:
    if count != 1 and noun.endswith("ry"):
        return f"{count:,} {noun.removesuffix('y')}ies"
    return counted(count, noun)
