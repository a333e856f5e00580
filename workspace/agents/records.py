"""Records: artifacts beneath `_agents/` that only the library writes. Their names sort by time."""

from __future__ import annotations

import contextlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from workspace.agents.redaction import Redactor, Rules
from workspace.errors import Corrupt, Denied, LeaseLost, NotFound
from workspace.operations.locking import Block, Locks
from workspace.operations.writing import Writer
from workspace.store import checks, paths
from workspace.store.catalog import listing
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.ids import ALPHABET, token
from workspace.store.leases.rules import Request
from workspace.store.model import Actor, Artifact
from workspace.store.store import Staged
from workspace.store.writes import Details, Writes

T = TypeVar("T")

_ID = re.compile(f"(?:act|mem)_([{ALPHABET}]{{10}})[{ALPHABET}]{{5}}")
_TICKS = 100_000  # in a second
_ticking = threading.Lock()
_last_tick = 0


class Entry(NamedTuple):
    """A record that is ready to be committed."""

    path: str
    staged: Staged
    details: Details
    ref: str | None = None


class Records:
    def __init__(self, writer: Writer, locks: Locks, rules: Rules | None) -> None:
        self.writer, self.reader, self.store = writer, writer.reader, writer.reader.store
        self._locks, self._rules = locks, rules
        self.owners: dict[str, object] = {}
        """By tool, the object whose method it is."""

    def actor(self, user_id: object = None) -> Actor:
        """Who acts, for the user that is given or else the acting one."""
        who = self.reader.acting.who()
        if user_id is None:
            return who
        if not who.sees(user := checks.name(user_id, "user id")):
            raise Denied("Acting for one user, you cannot reach another's records.", "leave out `user_id`.")
        return Actor(who.agent, user)

    def redactor(self) -> Redactor:
        default = (
            None if self._rules else self.store.read_cached(lambda catalog: catalog.entries.get("setting", "redact"))
        )
        return Redactor(self._rules or default or "secrets")

    def new_id(self, kind: str) -> str:
        global _last_tick
        with _ticking:
            now = int(self.store.clock() * _TICKS)
            tick = _last_tick = _last_tick + 1 if 0 <= _last_tick - now < _TICKS else now
        return f"{kind}_{''.join(ALPHABET[tick >> shift & 31] for shift in range(45, -1, -5))}{token(5)}"

    def entry(self, path: str, data: bytes, details: Details, ref: str | None = None) -> Entry:
        return Entry(path, self.store.stage([data]), details, ref)

    def commit(
        self,
        actor: Actor,
        entries: Sequence[Entry],
        check: Callable[[Draft], object] | None = None,
        *,
        durable: bool | None = None,
    ) -> list[Artifact]:
        """Write records together. `check` may refuse by raising, and may add entries to the log."""

        def build(draft: Draft) -> list[Artifact]:
            if check:
                check(draft)
            writes = Writes(draft)
            return [writes.put(one.path, one.staged.content, one.details, ref=one.ref) for one in entries]

        with self.store.staging(*(one.staged for one in entries)):
            artifacts = self.store.commit(actor, build, durable=durable)
        self.reader.folder.after_commit([one.path for one in entries])
        return artifacts

    def newest(self, kind: str, wanted: listing.Records, *, fresh: bool = True) -> Iterator[Version]:
        """The records of a kind that have these metadata values, the latest first, a page at a time."""
        before = None
        while True:

            def page(catalog: Any, before: str | None = before) -> tuple[list[Version], str | None]:
                return listing.records(catalog, f"{paths.RECORDS}/{kind}", wanted, before)

            found, before = (self.store.read if fresh and before is None else self.store.read_cached)(page)
            yield from found
            if before is None:
                return

    def json(self, version: Version) -> Any:
        try:
            return json.loads(self.store.content.read(version))
        except ValueError:
            raise Corrupt(f"The record {version.artifact.path} is not JSON.", "erase it.") from None

    def block(self, name: str, timeout: float) -> Block:
        """A lock that is no file's, on a name beneath `_agents/`."""
        return Block(self._locks, Request("", (f"{paths.RECORDS}/{name}",), 60_000, ""), timeout)


def dated(kind: str, record_id: object, extension: str) -> str:
    """The path of an action or a memory."""
    if not isinstance(record_id, str) or not (found := _ID.fullmatch(record_id.strip())):
        raise missing(record_id)
    tick = sum(ALPHABET.index(digit) << 5 * place for place, digit in enumerate(reversed(found[1])))
    return f"{paths.RECORDS}/{kind}/{time.strftime('%Y-%m-%d', time.gmtime(tick // _TICKS))}/{found[0]}{extension}"


def id_of(artifact: Artifact) -> str:
    return artifact.path.rpartition("/")[2].partition(".")[0]


def missing(record_id: object) -> NotFound:
    return NotFound(f"There is no record {paths.shown(record_id)}.", "use an id that a search or a listing gave.")


def as_json(value: object) -> bytes:
    """Indented, for the people who open the file."""
    return json.dumps(value, ensure_ascii=False, indent=1).encode(errors="backslashreplace") + b"\n"


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def leave(block: Block) -> None:
    """Release a lock whose loss changes nothing: what it guarded is recorded by now."""
    with contextlib.suppress(LeaseLost):
        block.__exit__(None)
