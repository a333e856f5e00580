"""`Access` to a workspace through a running `workspace serve`."""

from __future__ import annotations

import builtins
import contextlib
import copy
import functools
import hashlib
import inspect
import os
import threading
import typing
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar

from workspace.access import Access
from workspace.backends.base import Polling
from workspace.errors import Denied, InvalidInput
from workspace.operations.blocks import RunningBlocks
from workspace.remote import protocol, wire
from workspace.remote.connection import Attachment, Connection
from workspace.remote.content import RemoteContent
from workspace.remote.protocol import Context, SentAppend, SentChange, SentCommit, SentPut, SentRestore, Welcome
from workspace.remote.viewer import RemoteViewer, as_text
from workspace.search.hits import Hit, Hits
from workspace.store.acting import Acting
from workspace.store.commits import Append, Change, Commit, MoveAll, Put, Restore, Staged
from workspace.store.content.model import Version
from workspace.store.history_model import Point
from workspace.store.leases.model import LockRequest
from workspace.store.model import Actor, Artifact
from workspace.store.paths import Paths
from workspace.store.scope import Scope
from workspace.store.selections import RecordFilter, Selection

if typing.TYPE_CHECKING:
    from workspace.operations.access import RunningBlock

P = ParamSpec("P")
R = TypeVar("R")

_POLLING = Polling(shortest=0.01, longest=0.5, slowing=0.1, per_waiter=0.02, claim=15.0)
_WRITES = frozenset({"commit", "query", "undo", "erase", "release", "unlock", "make_snapshot", "drop_snapshot"})
"""The calls that must not take effect twice."""


def open_remote(url: str, token: object, agent: str, *, durable: bool) -> RemoteAccess:
    connection = Connection(url, token)
    try:
        hello = connection.call("hello", wire.encode({"context": Context(), "arguments": {}}), writes=False)
        return RemoteAccess(connection, wire.decode(Welcome, hello), agent, durable)
    except BaseException:
        connection.close()
        raise


def _forwarded(method: Callable[Concatenate[Access, P], R]) -> Callable[Concatenate[RemoteAccess, P], R]:
    """The seam's method, as a call of the same name with the same arguments. An `actor` goes as the context."""
    _, *names = inspect.signature(method).parameters
    answer = functools.cache(lambda: typing.get_type_hints(method)["return"])

    def forward(self: RemoteAccess, /, *args: P.args, **options: P.kwargs) -> R:
        arguments: dict[str, Any] = {**dict(zip(names, args, strict=False)), **options}
        actor = arguments.pop("actor", None)
        result: R = self.call(method.__name__, answer(), arguments, actor)
        return result

    return forward


class _TokensActing(Acting):
    """The token fixes the agent and the user, where it has them."""

    def __init__(self, location: str, welcome: Welcome, actor: Actor) -> None:
        super().__init__(location, welcome.agent or actor.agent, actor.user_id or welcome.user_id, actor.label)
        self._welcome = welcome

    def fixed_to(self, actor: Actor) -> Acting:
        return _TokensActing(self._location, self._welcome, actor)

    def switched(self, agent: object, user_id: object, label: str | None = None) -> Any:
        if self._welcome.user_id is not None:
            self.for_user(user_id)
        return super().switched(None if self._welcome.agent else agent, user_id, label)


class RemoteAccess:
    """Sends each of the seam's calls to the server, with how this handle has narrowed what the token allows.

    It owns the renewal of its blocks' leases. `Access` says what each method does.
    """

    has_folder = False

    def __init__(self, connection: Connection, welcome: Welcome, agent: str, durable: bool) -> None:
        self._connection = connection
        self._welcome = welcome
        self._durable = durable
        self._within = Scope()  # in the paths that begin at the token's folder
        self._point: Point | None = None
        self._is_derived = False
        self._updates: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._updates_guard = threading.Lock()
        self._blocks = RunningBlocks(self.keep_alive)
        self.content = RemoteContent(connection)
        self.acting: Acting = _TokensActing(connection.url, welcome, Actor(agent))
        self.scope = Scope(welcome.folder, read_only=welcome.read_only)
        self.location = connection.url
        self.paths = Paths(self.location)

    def call(
        self,
        name: str,
        answer: Any,
        arguments: dict[str, Any],
        actor: Actor | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> Any:
        who, within = actor or self.acting.who(), self._within
        narrowing = (within.folder, within.read_only, within.files_only, within.outputs_of)
        context = Context(*narrowing, self._point, who.user_id, who.label, who.leases, who.agent)
        message = wire.encode({"context": context, "arguments": arguments})
        writes = name in _WRITES and not arguments.get("dry_run") and arguments.get("save_as", "") is not None
        result = self._connection.call(name, message, attachments, writes=writes)
        try:
            return wire.decode(answer, result)
        except wire.Malformed as error:
            hint = "install the same release of agent-workspace-store on both."
            raise InvalidInput(f"The server's answer to `{name}` is not understood: {error}.", hint) from None

    # The handle

    @property
    def server(self) -> Self:
        return self

    @property
    def views(self) -> RemoteViewer:
        return RemoteViewer(self, self)

    @property
    def host_directory(self) -> str:
        import platformdirs

        base = os.environ.get("WORKSPACE_CACHE") or platformdirs.user_cache_dir("agent-workspace-store", False)
        name = hashlib.sha256(f"{self._connection.url} {self._welcome[:3]}".encode()).hexdigest()[:24]
        directory = os.path.join(os.path.expanduser(base), name)
        with contextlib.suppress(OSError):
            os.makedirs(directory, 0o700, exist_ok=True)
        return directory

    @property
    def polling(self) -> Polling:
        return self._refuse() if self._point else _POLLING

    def now(self) -> float:
        return self._connection.now()

    def narrowed(
        self, folder: str = "", *, read_only: bool = False, files_only: bool = False, only_path: str | None = None
    ) -> Self:
        def narrow(scope: Scope) -> Scope:
            return (
                scope.for_user(self.acting.who().user_id)
                .narrowed(folder, read_only, files_only, only_path)
                .for_user(None)
            )

        if only_path is not None:  # which only a share link has
            self._refuse()
        inner = self._derived()
        inner._within, inner.scope = narrow(self._within), narrow(self.scope)  # noqa: SLF001
        inner.location = f"{self.location}/{folder}" if folder else self.location
        inner.paths = Paths(inner.location)
        return inner

    def acting_as(self, actor: Actor) -> Self:
        fixed = self._derived()
        fixed.acting = self.acting.fixed_to(actor)
        return fixed

    def at(self, point: Point) -> Self:
        past = self.narrowed(read_only=True)
        past._point = point  # noqa: SLF001
        return past

    def _derived(self) -> Self:
        other = copy.copy(self)
        other._is_derived = True  # noqa: SLF001
        return other

    def close(self) -> None:
        if self._is_derived:
            self._blocks.close_those_of(self)
        elif not self._connection.closed:
            self._blocks.close()
            self._connection.close()

    # The calls that go as they are

    head = _forwarded(Access.head)
    find = _forwarded(Access.find)
    require = _forwarded(Access.require)
    history = _forwarded(Access.history)
    endings = _forwarded(Access.endings)
    derived = _forwarded(Access.derived)
    list = _forwarded(Access.list)
    children = _forwarded(Access.children)
    records = _forwarded(Access.records)
    events = _forwarded(Access.events)
    last_seq = _forwarded(Access.last_seq)
    entries = _forwarded(Access.entries)
    was_removed = _forwarded(Access.was_removed)
    count = _forwarded(Access.count)
    record_scopes = _forwarded(Access.record_scopes)
    deleted = _forwarded(Access.deleted)
    lock_endings = _forwarded(Access.lock_endings)
    waiters = _forwarded(Access.waiters)
    jobs = _forwarded(Access.jobs)
    queues = _forwarded(Access.queues)
    check_write = _forwarded(Access.check_write)
    try_lock = _forwarded(Access.try_lock)
    withdraw = _forwarded(Access.withdraw)
    renew = _forwarded(Access.renew)
    keep_alive = _forwarded(Access.keep_alive)
    unlock = _forwarded(Access.unlock)
    locks = _forwarded(Access.locks)
    lock_on = _forwarded(Access.lock_on)
    point = _forwarded(Access.point)
    work = _forwarded(Access.work)
    pieces = _forwarded(Access.pieces)
    snapshots = _forwarded(Access.snapshots)
    make_snapshot = _forwarded(Access.make_snapshot)
    drop_snapshot = _forwarded(Access.drop_snapshot)
    search_records = _forwarded(Access.search_records)
    search_memories = _forwarded(Access.search_memories)
    erase = _forwarded(Access.erase)

    # Reading

    def resolve(self, target: object) -> Version:
        version: Version = self.call("resolve", Version, {"target": as_text(target)})
        return version

    def entry(self, space: str, key: str, *, fresh: bool = True) -> Any:
        if (space, key) == ("setting", "redact") and not fresh:  # every record asks for it
            return self._welcome.redact
        return self.call("entry", Any, {"space": space, "key": key})

    def search(self, text: str, wanted: Selection, limit: int) -> Hits:
        found, note = self.call(
            "search", tuple[builtins.list[Hit], str], {"text": text, "wanted": wanted, "limit": limit}
        )
        hits = Hits(found)
        hits.note = note
        return hits

    def count_by_owner(self, wanted: RecordFilter) -> dict[str | None, int]:
        return dict(self.call("count_by_owner", builtins.list[tuple[str | None, int]], {"wanted": wanted}))

    # Writing

    def require_writable(self) -> None:
        self._connection.require_open()
        if self._point:
            raise self._point.refusal_to_change()
        if self.scope.read_only:
            raise Denied("The workspace is read-only here.", "ask for access that may write.")

    def stage(self, chunks: Iterable[bytes | memoryview], path: str | None = None) -> Staged:
        self.require_writable()
        return self.content.stage(chunks)

    def unstage(self, *staged: Staged) -> None:
        self.content.unstage(*staged)

    def commit(self, commit: Commit) -> builtins.list[Artifact]:
        staged = [change.staged for change in commit.changes if isinstance(change, Put | Append)]
        durable = self._durable if commit.durable is None else commit.durable
        changes = [_as_sent(change) for change in commit.changes]
        sent = SentCommit(changes, [*commit.preconditions], durable, [*commit.jobs], commit.is_poll)
        try:
            self.require_writable()
            attachments = [self.content.attachment(one) for one in staged]
            return [*self.call("commit", builtins.list[Artifact], {"commit": sent}, commit.actor, attachments)]
        finally:
            self.unstage(*staged)

    @contextlib.contextmanager
    def update_queue(self, path: str) -> Iterator[None]:
        """Only this process's updates take turns. One that has waited long goes ahead, so none can deadlock."""
        with self._updates_guard:
            turn = self._updates.setdefault(f"{self.location}/{path}", threading.RLock())
        has_turn = turn.acquire(timeout=10)
        try:
            yield
        finally:
            if has_turn:
                turn.release()

    # Leases

    def before_lock(self, request: LockRequest) -> None:
        """The server sees to it, at a request's first try."""

    def release(self, lease: str) -> None:
        self.call("release", None, {"lease": lease})
        self._blocks.note_release(lease)

    def sign_of_life(self) -> str:
        self.require_writable()
        return protocol.ELSEWHERE

    begin_block = sign_of_life

    def keep_block(self, lease: str, ttl: int, block: RunningBlock) -> None:
        self._blocks.keep(lease, ttl, block, self)

    def end_block(self, lease: str | None, process: str | None, *, released: bool) -> None:
        self._blocks.end(lease, process, released=released)

    # What needs the store itself, or its folder

    def watching(self, folder: object) -> AbstractContextManager[None]:
        """The server watches its own folder."""
        return contextlib.nullcontext() if folder is None else self._refuse()

    def indexing(self) -> AbstractContextManager[None]:
        """The server keeps its own index."""
        return contextlib.nullcontext()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self._point.refusal_of_the_present() if self._point else protocol.needs_the_store()

    gc = export = verify = upgrade = sync = watch = capture = check_commit = _refuse


def _as_sent(change: Change) -> SentChange:
    match change:
        case Put(path, staged, details, ref, if_version):
            return SentPut(path, staged.content.size, staged.content.sha256, details, ref, if_version)
        case Append(path, staged, media_type, if_version):
            return SentAppend(path, staged.content.size, staged.content.sha256, media_type, if_version)
        case Restore(path, ref, if_version):
            return SentRestore(path, ref, if_version)
        case MoveAll():
            raise protocol.needs_the_store()
    return change
