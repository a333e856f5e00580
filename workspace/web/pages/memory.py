"""The page of one memory, with its history, and correcting or forgetting it."""

from __future__ import annotations

from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.agents import memory_chains
from workspace.agents.memory_records import labels_of, load_memory, memory_entry
from workspace.agents.model import Memory
from workspace.agents.records import Records, memory_path, no_such_record
from workspace.api import Workspace, records_of
from workspace.errors import Conflict, WorkspaceError
from workspace.store.content.model import Version
from workspace.store.model import Actor
from workspace.store.paths import Address
from workspace.views import merge
from workspace.web import paging, questions, scopes
from workspace.web.formats import diffs
from workspace.web.parameters import lines, number, text
from workspace.web.questions import Question
from workspace.web.rendering import for_visitor, go_to, page, status_of, url

_TEXTS_A_PAGE = 50


class _Found(NamedTuple):
    scope: str
    ws: Workspace
    record: Version
    """Its latest version."""
    memory: Memory
    is_replaced: bool

    @property
    def records(self) -> Records:
        return records_of(self.ws)

    def at_version(self, version: int) -> Version | None:
        return self.records.access.find(Address(path=self.record.artifact.path, version=version), fresh=False)


class _Correction(NamedTuple):
    text: str
    pinned: bool
    version: int
    """The one from which the person began."""


def show(request: Request, ws: Workspace) -> Response:
    return _memory_page(request, _requested(ws, request))


def change(request: Request, ws: Workspace, form: FormData) -> Response:
    """Correct or forget. `if_version` is the version that the text began as, and `over` one that it may replace."""
    found = _requested(ws, form)
    if "forget" in form:
        return _forget(request, form, found)
    latest = found.record.artifact.version
    correction = _Correction(lines(form, "text"), "pinned" in form, number(form, "if_version") or latest)
    is_stale = latest not in (correction.version, number(form, "over"))
    try:
        if found.is_replaced:
            raise memory_chains.why_absent(found.records, found.memory.id)
        _store(found, _merged(found, correction) if is_stale else correction)
    except WorkspaceError as error:
        return _memory_page(request, _requested(ws, form), correction, for_visitor(request, error))
    return go_to(request, "memory", id=found.memory.id, scope=found.scope, done="merged" if is_stale else "saved")


def _requested(ws: Workspace, source: Request | FormData) -> _Found:
    scope, memory_id = text(source, "scope"), text(source, "id")
    scoped = scopes.handle(ws, scope)
    records = records_of(scoped)
    path = memory_path(memory_id)
    record = head = records.access.head(path)
    if record is None:  # a memory that was replaced keeps its versions
        last = records.access.history(path, limit=1, fresh=False)
        record = records.by_ref(last[0].ref) if last else None
    if record is None:
        raise no_such_record(memory_id)
    return _Found(scope, scoped, record, load_memory(records, record), is_replaced=head is None)


def _merged(found: _Found, correction: _Correction) -> _Correction:
    """The correction, together with what others have changed since the person began."""
    version = found.at_version(correction.version)
    if version is None:
        raise Conflict("The memory has been changed since you began, and its text of that time is gone.")
    base, theirs = load_memory(found.records, version), found.memory
    try:
        merged = merge.merge(base.text.encode(), theirs.text.encode(), correction.text.encode(), "text/markdown")
    except merge.Clash:
        raise Conflict("The memory has been changed in the same lines.") from None
    pinned = theirs.pinned if correction.pinned == base.pinned else correction.pinned
    return correction._replace(text=merged.decode(), pinned=pinned)


def _store(found: _Found, correction: _Correction) -> None:
    """Unlike `memory.update`, this replaces only the version that was looked at."""
    records, record = found.records, found.record.artifact
    labels = labels_of(record)._replace(pinned=correction.pinned)
    entry = memory_entry(records, found.memory.id, correction.text, labels)
    records.commit(Actor(records.actor().agent, record.user_id), [entry._replace(if_version=record.version)])


def _forget(request: Request, form: FormData, found: _Found) -> Response:
    memory = found.memory
    latest = memory_chains.chain(found.records, memory.id)[-1].seq
    if questions.is_wanted(form):
        others = [one.text for one in found.ws.memory.history(memory.id) if one.text != memory.text]
        question = Question(
            f"Forget this memory{f' of {memory.user_id}' if memory.user_id else ''}?",
            "It is erased for good, with its whole history.",
            "Forget",
            url(request, "memory", id=memory.id, scope=found.scope),
            [("Text", memory.text), ("Also forgotten", "\n".join(reversed(others)))],
        )
        return questions.ask(request, form, question, {"seq": latest})
    if number(form, "seq") not in (0, latest):
        raise Conflict("Nothing was forgotten, since the memory has just been changed.", "look at it again.")
    found.ws.memory.forget(memory.id)
    return go_to(request, "memory", user=memory.user_id, done="forgotten")


def _memory_page(
    request: Request, found: _Found, unsaved: _Correction | None = None, error: WorkspaceError | None = None
) -> Response:
    record = found.record.artifact
    is_conflict = isinstance(error, Conflict) and not found.is_replaced
    base = found.at_version(unsaved.version) if unsaved and is_conflict else None
    history = found.ws.memory.history(found.memory.id)
    texts, pager = paging.one_page(request, history[::-1], _TEXTS_A_PAGE, "text")
    return page(
        request,
        "memory",
        status_of(error) if error else 200,
        scope=found.scope,
        memory=found.memory,
        record=record,
        is_replaced=found.is_replaced,
        unsaved=unsaved,
        error=error,
        is_conflict=is_conflict,
        diff=diffs.between(request, found.ws, base.artifact, record) if base else None,
        texts=texts if len(history) > 1 else [],
        pager=pager,
        note=history.note,
    )
