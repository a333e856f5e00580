"""Records: artifacts beneath `_agents/` that only the library writes. Their names sort by time."""

from __future__ import annotations

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from workspace.agents.redaction import Redactor, Rules
from workspace.errors import Corrupt, NotFound, warn
from workspace.operations.locking import Block
from workspace.store import paths
from workspace.store.commits import Change, Commit, Details, EntryIs, Put
from workspace.store.content.model import Version
from workspace.store.ids import ALPHABET, token
from workspace.store.leases.model import LockRequest
from workspace.store.model import Actor, Artifact, Lock, from_milliseconds
from workspace.store.paths import Address
from workspace.store.selections import RecordFilter
from workspace.views.source import Source

if TYPE_CHECKING:
    from workspace.access import Access

T = TypeVar("T")

# An id is its kind, the time in ticks as ten digits of base 32, and five random digits.
_TIME_DIGITS = 10
_RANDOM_DIGITS = 5
_ID = re.compile(f"(?:act|mem)_([{ALPHABET}]{{{_TIME_DIGITS}}})[{ALPHABET}]{{{_RANDOM_DIGITS}}}")
_TICKS_PER_SECOND = 100_000
_LOCK_TTL_MILLISECONDS = 60_000

_tick_lock = threading.Lock()
_last_tick = 0


class Records:
    """One handle's access to the records. Actions, tasks and memories read, write and lock through it."""

    def __init__(self, access: Access, rules: Rules | None) -> None:
        self.access = access
        self._rules = rules
        self.tool_owners: dict[str, object] = {}
        """By a tool's name, the object whose method it is."""

    def acting_as(self, actor: Actor) -> Records:
        return Records(self.access.acting_as(actor), self._rules)

    def of_scope(self, folder: str) -> Records:
        """The records of a scope within this one."""
        return Records(self.access.narrowed(folder), self._rules)

    def actor(self, user_id: object = None) -> Actor:
        """Who acts, for the user that is given or else the acting one."""
        return self.access.acting.for_user(user_id)

    def redactor(self) -> Redactor:
        """A redactor for one record, with this handle's rules or else the workspace's."""
        if self._rules:
            return Redactor(self._rules)
        default = self.access.entry("setting", "redact", fresh=False)
        return Redactor(default or "secrets")

    def now(self) -> float:
        """The store's clock, in seconds."""
        return self.access.now()

    def time_before(self, seconds: float) -> datetime:
        """The time so many seconds ago, to the millisecond."""
        return from_milliseconds(round((self.now() - seconds) * 1000))

    def new_id(self, kind: str) -> str:
        """An id that sorts after those that this process has made, unless the clock went back by a second or more."""
        global _last_tick
        with _tick_lock:
            tick = int(self.now() * _TICKS_PER_SECOND)
            if 0 <= _last_tick - tick < _TICKS_PER_SECOND:
                tick = _last_tick + 1
            _last_tick = tick
        return f"{kind}_{_encode_tick(tick)}{token(_RANDOM_DIGITS)}"

    def head(self, path: str, *, fresh: bool) -> Version | None:
        return self.access.find(Address(path=path), fresh=fresh)

    def by_ref(self, ref: str) -> Version | None:
        return self.access.find(Address(ref), fresh=False)

    def require(self, ref: str) -> Version:
        return self.access.require(Address(ref), fresh=False)

    def newest(self, wanted: RecordFilter, *, fresh: bool = True, before: str | None = None) -> Iterator[Version]:
        """The latest first, fetched a page at a time. With `before`, only those whose paths sort before that."""
        page = self.access.records(wanted, before, fresh=fresh)
        yield from page.records
        while page.before is not None:
            page = self.access.records(wanted, page.before, fresh=False)
            yield from page.records

    def content(self, version: Version) -> bytes:
        return self.access.content.read(version)

    def source(self, version: Version) -> Source:
        """The content in the form that previews take."""
        return self.access.views.source(version)

    def json(self, version: Version) -> Any:
        try:
            return json.loads(self.content(version))
        except (ValueError, RecursionError):
            raise Corrupt(f"The record {version.artifact.path} is not JSON.", "erase it.") from None

    def entry(self, path: str, data: bytes, details: Details, ref: str | None = None) -> Put:
        """Stage a record's content, for `commit`."""
        return Put(path, self.access.stage([data]), details, ref)

    def commit(
        self,
        actor: Actor,
        changes: Sequence[Change],
        preconditions: Sequence[EntryIs] = (),
        *,
        durable: bool | None = None,
    ) -> list[Artifact]:
        return self.access.commit(Commit(actor, changes, preconditions, durable))

    def lock(self, name: str, timeout: float) -> Block:
        """A lock on a name beneath `_agents/`. No file has that name."""
        return Block(self.access, LockRequest((f"{paths.RECORDS}/{name}",), _LOCK_TTL_MILLISECONDS), timeout)

    def lock_on(self, name: str) -> Lock | None:
        """The lock of this name, if a live process holds it."""
        return self.access.lock_on(f"{paths.RECORDS}/{name}")


def readable(
    versions: Iterable[Version], load: Callable[[Version], T], unreadable: set[str] | None = None
) -> Iterator[T]:
    """What `load` makes of each record. A damaged one is left out, with a warning and its path in `unreadable`."""
    for version in versions:
        try:
            loaded = load(version)
        except NotFound:
            continue  # erased meanwhile
        except Corrupt as error:
            warn(f"The record {version.artifact.path} is left out. {error.message}")
            if unreadable is not None:
                unreadable.add(version.artifact.path)
            continue
        yield loaded


def action_path(action_id: object, extension: str = ".json") -> str:
    return _dated_path("actions", action_id, extension)


def actions_before(moment: datetime) -> str:
    """A path before which sort the records of the calls that began before a moment."""
    tick = _encode_tick(int(moment.timestamp() * _TICKS_PER_SECOND))
    return action_path(f"act_{tick}{ALPHABET[0] * _RANDOM_DIGITS}")


def memory_path(memory_id: object) -> str:
    return _dated_path("memory", memory_id, ".md")


def id_of(artifact: Artifact) -> str:
    """The id of an action or a memory, which is its file's name."""
    file_name = artifact.path.rpartition("/")[2]
    return file_name.partition(".")[0]


def no_such_record(record_id: object) -> NotFound:
    return NotFound(f"There is no record {paths.shown(record_id)}.", "use an id that a search or a listing gave.")


def as_json(value: object) -> bytes:
    """Indented, for the people who open the file."""
    return json.dumps(value, ensure_ascii=False, indent=1).encode(errors="backslashreplace") + b"\n"


def _dated_path(kind: str, record_id: object, extension: str) -> str:
    """A record is in a folder for the day that its id encodes. Raises `NotFound` for what is not an id."""
    match = _ID.fullmatch(record_id.strip()) if isinstance(record_id, str) else None
    if match is None:
        raise no_such_record(record_id)
    seconds = _decode_tick(match[1]) // _TICKS_PER_SECOND
    day = time.strftime("%Y-%m-%d", time.gmtime(seconds))
    return f"{paths.RECORDS}/{kind}/{day}/{match[0]}{extension}"


def _encode_tick(tick: int) -> str:
    digits = ""
    for _ in range(_TIME_DIGITS):
        tick, digit = divmod(tick, len(ALPHABET))
        digits = ALPHABET[digit] + digits
    return digits


def _decode_tick(digits: str) -> int:
    tick = 0
    for digit in digits:
        tick = tick * len(ALPHABET) + ALPHABET.index(digit)
    return tick
