"""Records: artifacts beneath `_agents/` that only the library writes. Their names sort by time."""

from __future__ import annotations

import functools
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from workspace.agents.redaction import Redactor, Rules
from workspace.errors import Corrupt, Denied, NotFound
from workspace.operations.locking import Block, Locks
from workspace.operations.writing import Writer
from workspace.store import checks, paths
from workspace.store.catalog import listing, lookup
from workspace.store.catalog.catalog import Catalog, Hold
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.ids import ALPHABET, token
from workspace.store.leases.rules import Request
from workspace.store.model import Actor, Artifact, moment
from workspace.store.store import Staged
from workspace.store.writes import Details, Writes
from workspace.views.source import Source

T = TypeVar("T")

# An id is its kind, the time in ticks as ten digits of base 32, and five random digits.
_TIME_DIGITS = 10
_RANDOM_DIGITS = 5
_ID = re.compile(f"(?:act|mem)_([{ALPHABET}]{{{_TIME_DIGITS}}})[{ALPHABET}]{{{_RANDOM_DIGITS}}}")
_TICKS_PER_SECOND = 100_000
_LOCK_TTL_MILLISECONDS = 60_000

_tick_lock = threading.Lock()
_last_tick = 0


class Entry(NamedTuple):
    """A record that is ready to be committed."""

    path: str
    staged: Staged
    details: Details
    ref: str | None = None


class Records:
    """One handle's access to the records. Actions, tasks and memories read, write and lock through it."""

    def __init__(self, writer: Writer, locks: Locks, rules: Rules | None) -> None:
        self.writer = writer
        self.reader = writer.reader
        self.store = writer.reader.store
        self._locks = locks
        self._rules = rules
        self.tool_owners: dict[str, object] = {}
        """By a tool's name, the object whose method it is."""

    def actor(self, user_id: object = None) -> Actor:
        """Who acts, for the user that is given or else the acting one."""
        acting = self.reader.acting.who()
        if user_id is None:
            return acting
        user = checks.name(user_id, "user id")
        if not acting.sees(user):
            raise Denied("Acting for one user, you cannot reach another's records.", "leave out `user_id`.")
        return Actor(acting.agent, user)

    def redactor(self) -> Redactor:
        """A redactor for one record, with this handle's rules or else the workspace's."""
        if self._rules:
            return Redactor(self._rules)
        default = self.read(lambda catalog: catalog.entries.get("setting", "redact"), fresh=False)
        return Redactor(default or "secrets")

    def now(self) -> float:
        """The store's clock, in seconds."""
        return self.store.clock()

    def time_before(self, seconds: float) -> datetime:
        """The time so many seconds ago, to the millisecond."""
        return moment(round((self.now() - seconds) * 1000))

    def new_id(self, kind: str) -> str:
        """An id that sorts after those that this process has made, unless the clock went back by a second or more."""
        global _last_tick
        with _tick_lock:
            tick = int(self.now() * _TICKS_PER_SECOND)
            if 0 <= _last_tick - tick < _TICKS_PER_SECOND:
                tick = _last_tick + 1
            _last_tick = tick
        return f"{kind}_{_encode_tick(tick)}{token(_RANDOM_DIGITS)}"

    def read(self, query: Callable[[Catalog], T], *, fresh: bool) -> T:
        """Query the catalog. Without `fresh`, it may lack commits that this handle has not seen yet."""
        if fresh:
            return self.store.read(query)
        return self.store.read_cached(query)

    def head(self, path: str, *, fresh: bool) -> Version | None:
        """The latest version of a record, whichever user it belongs to."""
        return self.read(lambda catalog: catalog.head(path), fresh=fresh)

    def by_ref(self, ref: str) -> Version | None:
        return self.read(lambda catalog: catalog.by_ref(ref), fresh=False)

    def require(self, ref: str, actor: Actor) -> Version:
        """The version that a reference names. Raises `NotFound` if it is gone, or if `actor` may not see it."""
        return self.read(lambda catalog: lookup.require(catalog, paths.Address(ref), actor), fresh=False)

    def newest(self, kind: str, wanted: listing.Records, *, fresh: bool = True) -> Iterator[Version]:
        """The records of a kind that have these metadata values, the latest first, a page at a time."""
        folder = f"{paths.RECORDS}/{kind}"
        before = None
        while True:
            next_page = functools.partial(listing.records, folder=folder, wanted=wanted, before=before)
            page, before = self.read(next_page, fresh=fresh and before is None)
            yield from page
            if before is None:
                return

    def content(self, version: Version) -> bytes:
        return self.store.content.read(version)

    def source(self, version: Version) -> Source:
        """The content in the form that previews take."""
        return Source(self.store.content, version)

    def json(self, version: Version) -> Any:
        try:
            return json.loads(self.content(version))
        except ValueError:
            raise Corrupt(f"The record {version.artifact.path} is not JSON.", "erase it.") from None

    def entry(self, path: str, data: bytes, details: Details, ref: str | None = None) -> Entry:
        """Stage a record's content, for `commit`."""
        return Entry(path, self.store.stage([data]), details, ref)

    def commit(
        self,
        actor: Actor,
        entries: Sequence[Entry],
        check: Callable[[Draft], object] | None = None,
        *,
        durable: bool | None = None,
    ) -> list[Artifact]:
        """Write records in one commit. `check` may refuse by raising, and may add changes of its own to the draft."""

        def build(draft: Draft) -> list[Artifact]:
            if check:
                check(draft)
            writes = Writes(draft)
            return [writes.put(entry.path, entry.staged.content, entry.details, ref=entry.ref) for entry in entries]

        with self.store.staging(*(entry.staged for entry in entries)):
            artifacts = self.store.commit(actor, build, durable=durable)
        self.reader.folder.after_commit([entry.path for entry in entries])
        return artifacts

    def lock(self, name: str, timeout: float) -> Block:
        """A lock on a name beneath `_agents/`. No file has that name."""
        request = Request("", (f"{paths.RECORDS}/{name}",), _LOCK_TTL_MILLISECONDS, "")
        return Block(self._locks, request, timeout)

    def is_locked(self, name: str) -> bool:
        """Whether a live process holds the lock of this name."""
        key = paths.key(f"{paths.RECORDS}/{name}")
        holds = self.read(lambda catalog: catalog.holds_touching(key), fresh=False)
        return any(self._is_live(hold) for hold in holds if hold.key == key and hold.granted)

    def is_still_held(self, name: str, fence: int) -> bool:
        """Whether the lease with this fence is still live on the lock of this name."""
        key = paths.key(f"{paths.RECORDS}/{name}")
        for hold in self.read(lambda catalog: catalog.holds_touching(key), fresh=False):
            if hold.seq == fence:
                return self._is_live(hold)
        return False

    def _is_live(self, hold: Hold) -> bool:
        return not hold.lapse(self.now() * 1000, self.store.liveness.is_dead)


def is_head(draft: Draft, artifact: Artifact) -> bool:
    """Whether this version is still its path's latest, in the state that a commit builds on."""
    head = draft.catalog.head(artifact.path)
    return head is not None and head.artifact.ref == artifact.ref


def action_path(action_id: object, extension: str = ".json") -> str:
    return _dated_path("actions", action_id, extension)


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
