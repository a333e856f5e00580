"""Snapshots: listing, making and dropping them."""

from __future__ import annotations

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace
from workspace.web import paging, questions
from workspace.web.parameters import text
from workspace.web.questions import Question
from workspace.web.rendering import go_to, page, url

_PAGE_SIZE = 50


def show(request: Request, ws: Workspace) -> Response:
    snapshots, pager = paging.one_page(request, ws.snapshots()[::-1], _PAGE_SIZE, "snapshot")
    return page(request, "snapshots", snapshots=snapshots, pager=pager)


def change(request: Request, ws: Workspace, form: FormData) -> Response:
    """`drop` names one to drop. Without it, `name` is that of a new one."""
    dropped = text(form, "drop")
    if not dropped:
        ws.snapshot(text(form, "name"))
        return go_to(request, "snapshots", done="kept")
    if questions.is_wanted(form):
        consequence = "No file changes, but a clean-up may then prune the versions that only this snapshot needs."
        question = Question(f"Drop the snapshot {dropped}?", consequence, "Drop", url(request, "snapshots"))
        return questions.ask(request, form, question)
    ws.drop_snapshot(dropped)
    return go_to(request, "snapshots", done="dropped")
