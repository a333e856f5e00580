"""The calls that the library's client makes: those of the seam, each behind the checks of its arguments."""

from __future__ import annotations

import contextlib
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from workspace.access import Access
from workspace.agents import labels
from workspace.agents.records import Records
from workspace.agents.redaction import Redactor
from workspace.errors import InvalidInput, NotFound, WorkspaceError
from workspace.history import selecting, undoing
from workspace.history.model import Undo
from workspace.remote import wire
from workspace.remote.protocol import Context, SentCommit, Welcome
from workspace.search.hits import Hit
from workspace.store import checks, limits, paths
from workspace.store.acting import lease_ids
from workspace.store.content.model import INLINE_BYTES, Version
from workspace.store.history_model import Snapshot, WorkFilter
from workspace.store.leases.model import LockRequest, Refusal
from workspace.store.model import Actor, Artifact, Lease, Lock
from workspace.store.repeats import AlreadyCommitted
from workspace.store.selections import RecordFilter, Selection
from workspace.views.excerpt import Excerpt
from workspace.web.api import arguments as check
from workspace.web.api.body import Body
from workspace.web.api.commits import Receiving

Check = Callable[[Any], Any]

# The seam's methods that are called as they are, with the check of each argument that is not a number or a flag.
FORWARDED: dict[str, dict[str, Check]] = {
    "resolve": {"target": check.target},
    "head": {"path": check.file},
    "find": {"address": check.address},
    "require": {"address": check.address},
    "history": {"path": check.file},
    "endings": {"path": check.file},
    "derived": {"ref": check.ref},
    "list": {"wanted": check.selection},
    "children": {"folder": check.prefix, "after": check.short},
    "records": {"wanted": check.record_filter, "before": lambda path: path and check.short(path)},
    "events": {"prefix": check.prefix, "limit": lambda limit: checks.whole(limit, "limit", 1, limits.CHANGES)},
    "last_seq": {},
    "entry": {"space": check.space, "key": check.short},
    "entries": {"space": check.space},
    "was_removed": {"path": check.file},
    "count": {"wanted": check.counted},
    "record_scopes": {},
    "deleted": {"folder": check.prefix},
    "lock_endings": {"numbers": check.few},
    "waiters": {},
    "jobs": {"query": check.job_query},
    "queues": {},
    "check_write": {"path": check.file_or_record, "if_version": checks.version},
    "withdraw": {"lease": check.short},
    "renew": {"lease": check.short, "ttl": check.ttl},
    "keep_alive": {"leases": check.few},
    "locks": {},
    "lock_on": {"path": check.file},
    "point": {"wanted": check.point_request},
    "work": {"wanted": check.work_filter},
    "pieces": {"wanted": check.work_filter, "limit": check.positive},
    "snapshots": {},
    "search_records": {"text": check.short, "wanted": check.record_filters, "limit": check.hits},
    "search_memories": {"wanted": check.memory_query},
    "erase": {"subject": check.subject},
}
_TARGETS = {"preview": ["target"], "read": ["target"], "diff": ["a", "b"], "grep": ["where"], "query": ["target"]}
_WITHOUT_CONTENT = ("work",)  # it may have many versions, of which few are ever read


class Bearer(NamedTuple):
    """All that a token allows."""

    access: Access
    is_owner: bool


class Caller(NamedTuple):
    access: Access
    actor: Actor
    body: Body
    is_owner: bool


def serve(bearer: Bearer, name: str, body: Body) -> bytes:
    """Answer one call, within all that a token allows."""
    if name not in names():
        raise NotFound(f"There is no call {paths.shown(name)}.", "the client may be newer than this server.")
    try:
        message = orjson.loads(body.line())
        context, arguments = wire.decode(Context, message["context"]), dict(message["arguments"])
    except (KeyError, TypeError, ValueError) as error:
        raise _malformed(error) from None
    caller = Caller(*narrowed(bearer, context), body, bearer.is_owner)
    if name in FORWARDED:
        result = _forward(caller, name, arguments)
    elif name in _TARGETS:
        result = _view(caller, name, arguments)
    else:
        result = _OWN[name](caller, **_decoded(_OWN[name], arguments))

    def small_content(version: Version) -> bytes | None:
        if version.content.size <= INLINE_BYTES and name not in _WITHOUT_CONTENT:
            with contextlib.suppress(WorkspaceError):  # which the client meets if it asks for the content
                return caller.access.content.read(version)
        return None

    return wire.encode({"result": result}, small_content)


@functools.cache
def names() -> frozenset[str]:
    return frozenset([*FORWARDED, *_TARGETS, *_OWN])


def narrowed(bearer: Bearer, context: Context) -> tuple[Access, Actor]:
    """A context can only take away from what the token allows. Only the owner chooses the agent."""
    tokens = bearer.access
    who = tokens.acting.for_user(context.user_id)
    agent = checks.name(context.agent, "agent") if bearer.is_owner and context.agent else who.agent
    label = labels.checked(context.label, Redactor("none")) if context.label else ""
    access = tokens
    if context.folder or context.read_only or context.files_only:
        folder = check.lockable(f"{context.folder}/").strip("/")
        access = tokens.acting_as(tokens.acting.for_user(context.outputs_of)).narrowed(
            folder, read_only=context.read_only, files_only=context.files_only
        )
    actor = Actor(agent, who.user_id, tuple(lease_ids(context.leases)), label)
    if context.point:
        access = access.at(context.point._replace(spelling=check.short(context.point.spelling)))
    return access.acting_as(actor), actor


def _forward(caller: Caller, name: str, arguments: dict[str, Any]) -> Any:
    method = getattr(Access, name)
    hints = _parameters(method)
    given = _decoded(method, arguments)
    for parameter, check_it in FORWARDED[name].items():
        if parameter in given:
            given[parameter] = check_it(given[parameter])
    if "actor" in hints:
        given["actor"] = caller.actor
    if "fresh" in hints:
        given["fresh"] = False  # the token was looked up in a state with every commit from before this request
    return getattr(caller.access, name)(**given)


def _view(caller: Caller, name: str, arguments: dict[str, Any]) -> Excerpt:
    """The views check their own arguments."""
    method = getattr(caller.access.views, name)
    if name == "query":
        arguments["lease"] = list(caller.actor.leases)
        if isinstance(arguments.get("tables"), dict):
            arguments["tables"] = {table: check.target(one) for table, one in arguments["tables"].items()}
        if arguments.get("save_as") is not None:
            arguments["save_as"] = check.target(arguments["save_as"])
    try:
        inspect.signature(method).bind(**arguments)
    except TypeError as error:
        raise _malformed(error) from None
    found: Excerpt = method(**{**arguments, **{key: check.target(arguments[key]) for key in _TARGETS[name]}})
    return found


@functools.cache
def _parameters(function: Callable[..., Any]) -> dict[str, tuple[Any, bool]]:
    """The type of each but the first, and whether it must be given."""
    hints = typing.get_type_hints(function)
    _, *parameters = inspect.signature(function).parameters.values()
    return {one.name: (hints[one.name], one.default is one.empty and one.name != "actor") for one in parameters}


def _decoded(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    parameters = _parameters(function)
    try:
        for name, (_, is_required) in parameters.items():
            if is_required and name not in arguments:
                raise KeyError(name)
        return {name: wire.decode(parameters[name][0], value) for name, value in arguments.items()}
    except (KeyError, wire.Malformed) as error:
        raise _malformed(error) from None


def _malformed(error: Exception) -> InvalidInput:
    return InvalidInput(f"The call is malformed: {paths.shown(str(error))}.", "send it as the library does.")


def hello(caller: Caller) -> Welcome:
    scope, redact = caller.access.scope, caller.access.entry("setting", "redact", fresh=False)
    return Welcome(
        None if caller.is_owner else caller.actor.agent, scope.folder, caller.actor.user_id, scope.read_only, redact
    )


def commit(caller: Caller, commit: SentCommit) -> list[Artifact]:
    return Receiving(caller.access, caller.actor, caller.body).commit(commit)


def undo(caller: Caller, wanted: WorkFilter, dry_run: bool, skip_conflicts: bool) -> Undo:
    records = Records(caller.access, None)
    return undoing.undo(
        records, caller.actor, check.work_filter(wanted), dry_run=dry_run, skip_conflicts=skip_conflicts
    )


def search(caller: Caller, text: str, wanted: Selection, limit: int) -> tuple[list[Hit], str]:
    hits = caller.access.search(
        checks.query(text), check.selection(wanted), checks.whole(limit, "limit", 0, limits.HITS)
    )
    return list(hits), hits.note


def count_by_owner(caller: Caller, wanted: RecordFilter) -> list[tuple[str | None, int]]:
    return list(caller.access.count_by_owner(check.record_filter(wanted)).items())


def try_lock(caller: Caller, request: LockRequest, queue: bool, is_first: bool) -> Lease | Refusal:
    caller.access.require_writable()
    request = check.lock_request(request)
    if is_first and not queue:
        caller.access.before_lock(request)
    return caller.access.try_lock(caller.actor, request, queue=queue, is_first=is_first)


def release(caller: Caller, lease: str) -> None:
    with contextlib.suppress(AlreadyCommitted):
        caller.access.release(check.short(lease))


def unlock(caller: Caller, path: str, force: bool, only_fence: int | None = None) -> list[Lock]:
    with contextlib.suppress(AlreadyCommitted):
        return caller.access.unlock(check.lockable(path), force, only_fence)
    return []


def make_snapshot(caller: Caller, name: str) -> Snapshot:
    try:
        return caller.access.make_snapshot(selecting.snapshot_name(name))
    except AlreadyCommitted:
        for snapshot in caller.access.snapshots():
            if (snapshot.name, snapshot.user_id) == (name, caller.actor.user_id):
                return snapshot
        raise


def drop_snapshot(caller: Caller, name: str) -> None:
    with contextlib.suppress(AlreadyCommitted):
        caller.access.drop_snapshot(checks.name(name, "snapshot's name"))


_OWN: dict[str, Callable[..., Any]] = {
    call.__name__: call
    for call in (hello, commit, undo, search, count_by_owner, try_lock, release, unlock, make_snapshot, drop_snapshot)
}
