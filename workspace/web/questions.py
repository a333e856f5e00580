"""Asking before a change. A question is a page of its own, which names what it is about as that stands now.

A form that has the field `ask` gets the question. The question's own form has the same fields without that one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.web.rendering import page

_MOST_NAMES = 50


class Question(NamedTuple):
    title: str
    consequence: str
    button: str
    back: str
    """The address to which Cancel leads."""
    facts: Sequence[tuple[str, object]] = ()
    names: Sequence[str] = ()
    """Of the paths that it concerns."""


def is_wanted(form: FormData) -> bool:
    return "ask" in form


def ask(request: Request, form: FormData, question: Question, more_fields: Mapping[str, object] = {}) -> Response:
    fields: dict[str, object] = {name: value for name, value in form.items() if isinstance(value, str)}
    fields.pop("ask", None)
    fields.pop("page", None)
    return page(
        request,
        "question",
        question=question,
        fields={**fields, **more_fields},
        names=question.names[:_MOST_NAMES],
        unnamed=max(0, len(question.names) - _MOST_NAMES),
    )
