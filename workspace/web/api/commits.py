"""From the commit that a client sent to one that the store may trust."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from workspace.agents.action_reader import STATUSES
from workspace.agents.records import as_json
from workspace.errors import InvalidInput, NotFound
from workspace.remote import protocol
from workspace.remote.protocol import SentAppend, SentChange, SentCommit, SentPut, SentRestore
from workspace.store import checks, limits, media, paths, records
from workspace.store.commits import Append, Change, Commit, Delete, Details, Move, Put, Restore, SetEntry, Staged
from workspace.store.content.model import BLOCK_BYTES
from workspace.store.ids import ALPHABET
from workspace.store.job_model import PRIORITY, AddJob, ClaimJob, EndJob, JobChange, JobState, Value
from workspace.store.model import Actor, Artifact
from workspace.store.paths import Address
from workspace.web.api import arguments
from workspace.web.api.arguments import require
from workspace.web.api.body import Body

if TYPE_CHECKING:
    from workspace.access import Access

_JOB_ID = re.compile(f"job_[{ALPHABET}]{{8,32}}")
_OUTCOMES = ("done", "failed", "retry", "unused")
_NUMBER = (int, float)


class Receiving:
    """Checks one commit and stores its content. It owns that content until the commit is handed to the store."""

    def __init__(self, access: Access, actor: Actor, body: Body) -> None:
        self._access = access
        self._actor = actor
        self._body = body
        self._staged: list[Staged] = []
        self._new_refs: set[str] = set()

    def commit(self, sent: SentCommit) -> list[Artifact]:
        self._access.require_writable()
        require(len(sent.changes) + len(sent.jobs) <= 2 * limits.CHANGES, "too many changes")
        for precondition in arguments.few(sent.preconditions):
            arguments.space(precondition.space)
        self._new_refs = {arguments.ref(one.ref) for one in sent.changes if isinstance(one, SentPut) and one.ref}
        require(
            len(self._new_refs) == sum(bool(one.ref) for one in sent.changes if isinstance(one, SentPut)),
            "a reference twice",
        )
        try:
            changes = [self._change(change) for change in sent.changes]
            jobs = [self._job_change(change) for change in sent.jobs]
        except BaseException:
            self._access.unstage(*self._staged)
            raise
        return self._access.commit(Commit(self._actor, changes, sent.preconditions, sent.durable, jobs, sent.is_poll))

    def _change(self, change: SentChange) -> Change:
        if not isinstance(change, SetEntry):
            checks.version(change.if_version)
        match change:
            case SentPut(path, size, sha256, details, ref, if_version):
                details = self._details(arguments.file_or_record(path), details)
                return Put(path, self._content(path, size, sha256), details, ref or None, if_version)
            case SentAppend(path, size, sha256, media_type, if_version):
                checked = media.checked(media_type)
                return Append(path, self._content(arguments.writable(path), size, sha256), checked, if_version)
            case SentRestore(path, ref, if_version):
                return Restore(arguments.writable(path), arguments.ref(ref), if_version)
            case Delete(path):
                arguments.file_or_record(path)
            case Move(path, to):
                arguments.writable(path)
                arguments.writable(to)
            case SetEntry(space, key, value, path, user_id):
                arguments.space(space)
                checks.name(key, "key")
                is_a_claim = isinstance(value, dict) and set(value) <= {"action", "done"}
                require(value is None or (is_a_claim and _is_name(value.get("action"))), "a malformed once-only key")
                require(path is None and user_id is None, "a once-only key that names a path or a user")
                checks.metadata(value or {})
        return change

    def _details(self, path: str, details: Details) -> Details:
        """A `cause` would pass a write off as a move or as a conflict copy, which goes through locks."""
        require(details.cause is None and details.mode is None, "a write that claims a cause or a mode")
        metadata = None if details.metadata is None else checks.metadata(details.metadata)
        _check_record(path, metadata or {})
        return Details(
            media.checked(details.media_type),
            details.description and checks.text(details.description, "description", limits.DESCRIPTION_CHARS),
            None if details.tags is None else checks.tags(details.tags),
            metadata,
            self._parents(details.parents),
            None if details.user_id is None else self._access.acting.for_user(details.user_id).user_id,
        )

    def _parents(self, refs: Iterable[str]) -> tuple[str, ...]:
        """Those that this client cannot see are left out, like those that were erased a moment ago."""
        named = map(arguments.ref, checks.several(refs, "parents", limits.PARENTS))
        return tuple(ref for ref in named if ref in self._new_refs or self._access.find(Address(ref), fresh=False))

    def _content(self, path: str, size: int, sha256: str) -> Staged:
        checks.whole(size, "size", 0, protocol.BODY_BYTES)
        chunks: Iterable[bytes] = self._body.chunks(size)
        if records.is_action(path):
            require(size <= protocol.CALL_BYTES, "an action's record that is too large")
            self._staged.append(self._access.stage([self._signed(path, b"".join(chunks))]))
            return self._staged[-1]
        self._staged.append(self._access.stage(list(chunks) if size <= BLOCK_BYTES else chunks, path))
        if self._staged[-1].content.sha256 != sha256:
            raise InvalidInput(f"The content for {path} was damaged on its way.", "write it again.", path=path)
        return self._staged[-1]

    def _signed(self, path: str, data: bytes) -> bytes:
        """An action's record names who made the call. That is this client, unless the record has another already."""
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            fields = None
        require(isinstance(fields, dict), "an action's record that is not a JSON object")
        agent = self._actor.agent
        with contextlib.suppress(NotFound, ValueError, KeyError, TypeError):
            agent = json.loads(self._access.content.read(self._access.require(Address(path=path), fresh=False)))[
                "agent"
            ]
        return data if fields.get("agent") == agent else as_json({**fields, "agent": agent})

    def _job_change(self, change: JobChange) -> JobChange:
        match change:
            case AddJob(state, payload, priority, after):
                require(_JOB_ID.fullmatch(state.id), "a malformed id of a job")
                new = JobState(
                    state.id,
                    checks.name(state.queue, "queue's name"),
                    state.key and arguments.short(state.key),
                    None if state.to is None else checks.name(state.to, "agent in `to`"),
                    checks.whole(state.attempts, "attempts", 1),
                )
                require(all(map(_JOB_ID.fullmatch, arguments.few(list(after)))), "a malformed id of a job")
                return AddJob(new, self._value(payload), checks.whole(priority, "priority", -PRIORITY, PRIORITY), after)
            case ClaimJob(_, lease, ttl, process):
                arguments.new_lease(lease)
                arguments.ttl(ttl)
                return change._replace(process=protocol.ELSEWHERE if process else None)
            case EndJob(_, outcome, result, error):
                require(outcome in _OUTCOMES, "an unknown outcome of a job")
                arguments.short(error or "")
                return change._replace(result=self._value(result))
        return change

    def _value(self, value: Value) -> Value:
        require(len(value.data) <= 64 * 1024, "a payload or a result that should have been stored by itself")
        return Value(value.data, self._parents(value.parents))


def _check_record(path: str, metadata: dict[str, Any]) -> None:
    """Listings and `gc` rely on these members of a record's manifest."""
    if records.is_action(path):
        is_sound = metadata.get("status") in STATUSES and _is_name(metadata.get("tool"))
        if metadata.get("status") == "running":
            is_attended = isinstance(metadata.get("fence"), int) and "until" not in metadata
            is_sound = is_sound and (is_attended or isinstance(metadata.get("until"), _NUMBER))
        if metadata.get("status") in ("running", "unknown") or "once" in metadata:
            is_sound = is_sound and _is_name(metadata.get("once"))
        require(is_sound and isinstance(metadata.get("kept_out", 0), int), "a malformed action")
    elif records.is_task(path):
        require(
            _is_name(metadata.get("key")) and _is_name(metadata.get("status")) and "procedure" in metadata,
            "a malformed task",
        )
    elif paths.record_kind(path) in ("actions", "tasks"):
        require("record" not in metadata, "a misplaced record")


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= limits.NAME_CHARS
