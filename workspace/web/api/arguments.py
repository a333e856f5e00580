"""The checks of what a call names. The seam trusts its callers to have made them, and a client may not have."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from workspace.errors import InvalidInput
from workspace.remote import protocol
from workspace.store import checks, limits, paths
from workspace.store.history_model import PointRequest, WorkFilter
from workspace.store.ids import ALPHABET, REF
from workspace.store.job_model import STATUSES, JobQuery
from workspace.store.leases.model import LockRequest
from workspace.store.memories import MemoryQuery
from workspace.store.paths import Address, Paths
from workspace.store.selections import RecordFilter, Selection
from workspace.upkeep.requests import Subject

RECORD_KINDS = ("outputs", "actions", "tasks", "memory", paths.REPLAY)

_PATHS = Paths()
_LEASE = re.compile(f"lease_[{ALPHABET}]{{16}}")


def require(condition: object, what: str) -> None:
    if not condition:
        raise InvalidInput(f"The request has {what}.", "send it as the library does.")


def _as_it_is_spelt(text: str, spell: Callable[[str], str]) -> str:
    require(spell(text) == text, f"the path {paths.shown(text)}, which is not in its one spelling")
    return text


def prefix(text: str) -> str:
    return _as_it_is_spelt(text, _PATHS.prefix)


def file(text: str) -> str:
    return _as_it_is_spelt(text, _PATHS.file)


def writable(text: str) -> str:
    return _as_it_is_spelt(text, _PATHS.writable)


def lockable(text: str) -> str:
    return _as_it_is_spelt(text, _PATHS.lockable)


def record(text: str) -> str:
    """The path of a record that the library writes itself. Jobs are written by their own rules alone."""
    is_a_job = f"/{paths.RECORDS}/{paths.REPLAY}/jobs".casefold() in f"/{text}".casefold()
    is_nested = paths.key(text).split(paths.SEPARATOR).count(paths.RECORDS) > 1
    require(paths.record_kind(text) in RECORD_KINDS and not (is_a_job or is_nested), "a path that is no record's")
    return file(text)


def file_or_record(text: str) -> str:
    return record(text) if paths.is_record(paths.key(text)) else writable(text)


def target(text: object) -> str:
    """Anything that `Paths` takes, but for a path of the server's own disk."""
    plain = checks.text(text, "target").removeprefix(paths.SCHEME)
    require(not re.match(r"(?i)\\|[a-z]:[/\\]", plain), "an absolute path")
    return f"./{plain}" if plain.startswith(("/", paths.SCHEME)) else plain


def ref(text: str) -> str:
    require(REF.fullmatch(text), "a malformed reference")
    return text


def new_lease(text: str) -> str:
    require(_LEASE.fullmatch(text), "a lease that could be guessed")
    return text


def short(text: str) -> str:
    """Text that is only compared."""
    return checks.text(text, "value", limits.QUERY_CHARS)


def few(values: list[Any]) -> list[Any]:
    return checks.several(values, "values", limits.CHANGES)


def positive(number: int) -> int:
    return checks.whole(number, "limit", 1)


def hits(number: int) -> int:
    return checks.whole(number, "limit", 0, 2**31)


def ttl(milliseconds: int | None) -> int | None:
    return None if milliseconds is None else checks.whole(milliseconds, "ttl", 1, limits.TTL_SECONDS * 1000)


def space(name: str) -> str:
    """The others hold tokens, settings and the keys of requests."""
    if name != "once":
        raise protocol.needs_the_store()
    return name


def address(wanted: Address) -> Address:
    if wanted.ref is None:
        file(wanted.path)
    return wanted


def selection(wanted: Selection) -> Selection:
    prefix(wanted.prefix)
    checks.text(wanted.glob or "", "glob", limits.PATH_BYTES)
    checks.several(wanted.tags, "tags", limits.TAGS)
    checks.metadata(wanted.where, "where")
    checks.whole(wanted.limit or 0, "limit")
    require(wanted.after is None or isinstance(wanted.after, int) == wanted.newest, "a page that begins nowhere")
    return wanted


def record_filter(wanted: RecordFilter) -> RecordFilter:
    require(wanted.kind in RECORD_KINDS, "an unknown kind of record")
    values = checks.metadata(wanted.values, "filter")
    is_findable = any(not isinstance(value, list | dict) for value in values.values())
    require(len(values) <= 200 and (is_findable or not wanted.any_owner), "a filter that finds nothing")
    return wanted


def record_filters(filters: list[RecordFilter]) -> list[RecordFilter]:
    return [record_filter(wanted) for wanted in checks.several(filters, "filters", len(RECORD_KINDS))]


def counted(wanted: str | RecordFilter) -> str | RecordFilter:
    return prefix(wanted) if isinstance(wanted, str) else record_filter(wanted)


def memory_query(wanted: MemoryQuery) -> MemoryQuery:
    checks.text(wanted.text, "query", limits.MEMORY_CHARS)
    hits(wanted.limit)
    record_filters(list(wanted.filters))
    require(all(moment.tzinfo for moment in (wanted.since, wanted.until) if moment), "a time with no zone")
    return wanted


def job_query(query: JobQuery) -> JobQuery:
    require(set(query.statuses) <= set(STATUSES) and len(query.statuses) <= len(STATUSES), "an unknown status")
    checks.whole(query.limit, "limit")
    return query


def lock_request(request: LockRequest) -> LockRequest:
    require(0 < len(request.paths) <= limits.LOCKED_PATHS, "no path to lock, or too many")
    for path in request.paths:
        is_a_name = path.startswith(f"{paths.RECORDS}/") and path.split("/")[1] != paths.REPLAY
        (file if is_a_name else lockable)(path)
    ttl(request.ttl)
    checks.text(request.reason, "reason", limits.REASON_CHARS)
    new_lease(request.lease)
    # With `edits`, whatever a person saved in the server's folder would be signed as this client's.
    return request._replace(process=protocol.ELSEWHERE if request.process else None, edits=False)


def point_request(wanted: PointRequest) -> PointRequest:
    short(wanted.spelling)
    short(wanted.snapshot or "")
    return wanted


def work_filter(wanted: WorkFilter) -> WorkFilter:
    prefix(wanted.prefix)
    short(wanted.by or "")
    return wanted


def subject(wanted: Subject) -> Subject:
    """A client may forget memories and actions. It may not erase a file, whose history is how its work is undone."""
    if not wanted.only or wanted.user_id is not None:
        raise protocol.needs_the_store()
    for path in (wanted.prefix, *few(list(wanted.only))):
        require(record(path).partition(f"{paths.RECORDS}/")[2].count("/") >= 1, "a folder of records to erase")
    return wanted
