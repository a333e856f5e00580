"""`Workspace`: the front through which everything is used. It only delegates."""

from __future__ import annotations

import builtins
import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, BinaryIO, Self, TypedDict, Unpack, overload

from workspace.backends.disk import Disk
from workspace.backends.location import open_storage
from workspace.backends.system import user_name
from workspace.mirror.base import Copies, Mirror
from workspace.mirror.folder import FolderMirror
from workspace.mirror.sync.report import Changes
from workspace.operations.arguments import Data, Leases, PathName, Target
from workspace.operations.locking import Block, Locks
from workspace.operations.reading import Reader
from workspace.operations.room_mirror import RoomMirror
from workspace.operations.transaction import Transaction
from workspace.operations.writing import Step, Writer
from workspace.search import models
from workspace.search.hits import Hits
from workspace.store import checks, config, limits
from workspace.store.acting import Acting
from workspace.store.catalog.listing import ANYBODY
from workspace.store.catalog.scoped import Scope
from workspace.store.content import model as content
from workspace.store.model import Actor, Artifact, Event, Lease, Lock
from workspace.store.paths import Paths
from workspace.store.store import Store
from workspace.upkeep.reports import Cleanup, Erasure, Verification
from workspace.views import edit
from workspace.views.excerpt import Excerpt

if TYPE_CHECKING:
    from workspace.agents.actions import Actions
    from workspace.agents.memory import Memories
    from workspace.agents.model import Progress
    from workspace.agents.records import Records
    from workspace.agents.reference import Reference
    from workspace.agents.tasks import Task
    from workspace.mirror.sync.syncer import Syncer
    from workspace.search.engine import SearchEngine
    from workspace.upkeep.upkeep import Upkeep
    from workspace.views.viewer import Viewer

Duration = float | str | timedelta
Tool = Callable[..., Any]
ReadAs = dict[str, str | int | bool]
Errors = type[BaseException] | tuple[type[BaseException], ...]


class ToolOptions(TypedDict, total=False):
    offload_over: int | None
    cache: Duration | None
    once: bool | Callable[..., object]
    retry_on: Errors
    name: str | None


class Workspace:
    """A shared directory of versioned artifacts. A handle is safe across threads, and can be used after a fork.

    A **target** is a path, `path@3`, a reference such as `art_7k3m9q2xfa`, any of these behind `workspace://`, or
    an `Artifact` or `Reference`.

    Every write takes `if_version`, the version that the path must have (0: it must not exist), and `lease`, which
    lets it through a lock.
    """

    def __init__(
        self,
        location: PathName,
        *,
        agent: str | None = None,
        durable: bool = True,
        storage_options: dict[str, Any] | None = None,
        create: bool = True,
        redact: str | Callable[[str], str] | None = None,
        semantic: bool | PathName = False,
    ) -> None:
        """Open the workspace at `location`, creating it if there is none and `create` allows.

        `agent` signs this handle's writes, and defaults to `WORKSPACE_AGENT` or else the user's name. With
        `durable=False` commits are not synced until `close()`, so a power cut may take the latest ones.
        `storage_options` go to fsspec, for a location such as `s3://bucket/team`.

        `redact` says what is masked in actions and memories: `secrets`, `pii`, `none`, or what a function on text
        masks. `semantic` adds search by meaning, with the default model or the one that it names.
        """
        self._acting = Acting((os.environ.get("WORKSPACE_AGENT") or user_name()) if agent is None else agent)
        self._redact, self._model = checks.redaction(redact), models.chosen(semantic)
        storage = open_storage(location, storage_options)
        storage.open_cache(identity := config.prepare(storage, create=create))
        self._store = Store(storage, identity, durable=durable)
        if isinstance(storage, Disk):
            self._folder: Mirror = FolderMirror(self._store)
        else:
            from workspace.mirror.bucket import BucketMirror
            from workspace.upkeep.scrubbing import Scrubber

            self._folder = BucketMirror(self._store, storage)
            self._store.after_erasure = Scrubber(self._store, self._folder).follow
        self._furnish(self._folder)
        self._finders: dict[int, SearchEngine] = {}
        self._folder.catch_up()

    @property
    def location(self) -> str:
        """The workspace's directory, as an absolute path, or its URL."""
        whole, scope = self._store.storage.location, self._store.room.scope
        return f"{whole}/{scope}" if scope else whole

    @property
    def agent(self) -> str:
        """Who acts in the present context."""
        return self._acting.who().agent

    def close(self) -> None:
        """Release the locks of blocks that are still running, sync what is not synced, and free the handle."""
        if not self._store.closed:
            self._locks.close()
        if not self._store.closed and self._store is self._store.whole:
            self._folder.close()
            self._store.close()
            self._finders.pop(os.getpid(), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workspace({self.location!r}, agent={self._acting.agent!r})"

    def acting(self, *, agent: str | None = None, user_id: str | None = None) -> AbstractContextManager[None]:
        """Set who acts, and for which end user, within a `with` block. It follows `contextvars`.

        New paths belong to the acting user, and another user's artifacts do not exist.
        """
        return self._acting.as_(agent, user_id, self._store.storage.location)

    def put(
        self,
        path: PathName,
        data: Data,
        *,
        description: str | None = None,
        tags: Iterable[str] | None = None,
        metadata: dict[str, Any] | None = None,
        media_type: str | None = None,
        parents: Iterable[Target] | None = None,
        user_id: str | None = None,
        if_version: int | None = None,
        lease: Leases | None = None,
    ) -> Artifact:
        """Store `data` as the next version of `path`.

        `data` is bytes, text, a dict or list (stored as JSON), a `Reference` or `Artifact` (its content), or a
        `Path`, a binary file or an iterable of bytes, which are streamed. A description, tags, metadata or user
        that is not given is kept from the version before.
        """
        actor = self._acting.writer(lease)
        described = {"description": description, "tags": tags, "metadata": metadata, "media_type": media_type}
        step = self._writer.put_step(
            path, data, if_version=if_version, early=actor, parents=parents, user_id=user_id, **described
        )
        return self._writer.commit(actor, [step])[0]

    def update(
        self,
        path: PathName,
        fn: Callable[[bytes | None], Data],
        *,
        if_version: int | None = None,
        lease: Leases | None = None,
    ) -> Artifact:
        """Replace the content by what `fn` makes of it, atomically. `fn` gets `None` if absent, and may run again."""
        vault, actor = self._store.content, self._acting.writer(lease)
        return self._writer.update(actor, path, lambda head: fn(vault.read(head) if head else None), if_version)

    def edit(
        self,
        path: PathName,
        old: str | bytes,
        new: str | bytes,
        *,
        replace_all: bool = False,
        if_version: int | None = None,
        lease: Leases | None = None,
    ) -> Artifact:
        """Replace `old`, which must occur once unless `replace_all`, atomically. Every other byte stays as it is."""
        edit.check(old, new)

        def change(head: content.Version | None) -> bytes:
            head = head or self._reader.resolve(path)
            data = self._store.content.read(head)
            return edit.edited(data, head.artifact.media_type, head.artifact.path, old, new, replace_all)

        return self._writer.update(self._acting.writer(lease), path, change, if_version)

    def delete(self, path: PathName, *, if_version: int | None = None, lease: Leases | None = None) -> Artifact:
        """Remove `path`, and return the version that it had. Its history and its references stay."""
        return self._write(self._writer.delete_step(path, if_version), lease)

    def move(
        self, path: PathName, to: PathName, *, if_version: int | None = None, lease: Leases | None = None
    ) -> Artifact:
        """Rename `path` to one that is free. The old path keeps its history, whose last version is the parent."""
        return self._write(self._writer.move_step(path, to, if_version), lease)

    def restore(self, target: Target, *, if_version: int | None = None, lease: Leases | None = None) -> Artifact:
        """Store an earlier version, or the last of a deleted path, as its path's next version."""
        return self._write(self._writer.restore_step(target, if_version), lease)

    def transaction(self, *, lease: Leases | None = None) -> Transaction:
        """Several writes as one commit: `with ws.transaction() as tx:`, then `tx.put`, `tx.delete` and `tx.move`."""
        return Transaction(self._writer, lease)

    def get(self, target: Target) -> bytes:
        """The content, checked against its SHA-256."""
        return self._store.content.read(self._reader.resolve(target))

    def open(self, target: Target) -> BinaryIO:
        """The content as a seekable stream of one version. Each block is checked as it is read."""
        return self._store.content.stream(self._reader.resolve(target))

    def stat(self, target: Target) -> Artifact:
        """The manifest."""
        return self._reader.resolve(target).artifact

    def list(
        self,
        prefix: PathName = "",
        *,
        glob: str | None = None,
        tags: Iterable[str] | None = None,
        agent: str | None = None,
        where: dict[str, Any] | None = None,
        newest: bool = False,
        limit: int | None = None,
        after: Target | None = None,
    ) -> builtins.list[Artifact]:
        """The latest versions at or beneath `prefix`, by path or else `newest` first.

        They have all of `tags`, and the metadata values of `where`. For the next page, pass the last one as `after`.
        """
        return self._reader.select(
            self._reader.selection(
                prefix, glob=glob, tags=tags, agent=agent, where=where, newest=newest, limit=limit, after=after
            )
        )

    def history(self, path: Target) -> builtins.list[Artifact]:
        """Every version of a path, oldest first, even if the path was deleted."""
        return self._reader.history(path)

    def preview(self, target: Target, *, read_as: ReadAs | None = None, max_chars: int = 1500) -> Excerpt:
        """A first look, from which to write a query: the shape of JSON, a table's columns, a log's errors, an outline.

        It says how the file was read. `read_as`, here and in the other views, overrides that: `format`, `encoding`,
        `delimiter`, `quote`, `header`, `footer`, `decimal`, `dates`, `types`, `sheet` and `slurp`.
        """
        return self._viewer.preview(target, read_as, max_chars)

    def read(
        self,
        target: Target,
        *,
        offset: int | None = None,
        lines: str | int | tuple[int, int | None] | None = None,
        page: int | None = None,
        read_as: ReadAs | None = None,
        max_chars: int = 8000,
    ) -> Excerpt:
        """A part of the text. Following `next_offset` until it is `None` yields all of it.

        `offset` counts characters. `lines` counts from 1 and includes its end: `(10, 20)`, `"10-20"`, or `-5` for the
        last five. `page` is a PDF's page, a workbook's sheet, or else that stretch of `max_chars`; -1 is the last.
        """
        return self._viewer.read(target, offset, lines, page, read_as, max_chars)

    def grep(
        self,
        pattern: str,
        target_or_prefix: Target = "",
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        offset: int = 0,
        read_as: ReadAs | None = None,
        timeout: float = 30,
        max_chars: int = 8000,
    ) -> Excerpt:
        """The lines that match a Python regular expression, numbered. Here `offset` is the matches to skip."""
        return self._viewer.grep(
            pattern,
            target_or_prefix,
            glob=glob,
            literal=literal,
            ignore_case=ignore_case,
            offset=offset,
            read_as=read_as,
            timeout=timeout,
            max_chars=max_chars,
        )

    def query(
        self,
        target: Target,
        *,
        jq: str | None = None,
        sql: str | None = None,
        tables: dict[str, Target] | None = None,
        save_as: PathName | None = None,
        if_version: int | None = None,
        lease: Leases | None = None,
        offset: int = 0,
        read_as: ReadAs | None = None,
        timeout: float = 30,
        max_chars: int = 8000,
    ) -> Excerpt:
        """Ask with `jq`, for compact JSON with a result a line, or with one DuckDB SELECT, for CSV with a header.

        In SQL the target is the table `t`, and `tables` names others. `save_as` stores the whole result, with the
        inputs as its parents; `if_version` and `lease` concern that write.
        """
        return self._viewer.query(
            target,
            jq=jq,
            sql=sql,
            tables=tables,
            save_as=save_as,
            if_version=if_version,
            lease=lease,
            offset=offset,
            read_as=read_as,
            timeout=timeout,
            max_chars=max_chars,
        )

    def diff(
        self, a: Target, b: Target, *, offset: int = 0, read_as: ReadAs | None = None, max_chars: int = 8000
    ) -> Excerpt:
        """A unified diff from `a` to `b`. For the rest of a long one, pass its `next_offset` as `offset`."""
        return self._viewer.diff(a, b, offset, read_as, max_chars)

    def search(
        self,
        query: str,
        *,
        prefix: PathName = "",
        tags: Iterable[str] | None = None,
        agent: str | None = None,
        limit: int = 10,
    ) -> Hits:
        """The latest versions whose manifest or text has words of `query`, best first. No text is a syntax error.

        The result is a list, whose `note` names anything that the search could not cover.
        """
        text, wanted = checks.query(query), self._reader.selection(prefix, tags=tags, agent=agent)
        return self._finder().search(self._store, text, wanted, checks.whole(limit, "limit", 0, limits.HITS))

    def events(self, after: int = 0, *, prefix: PathName = "", follow: bool = False) -> Iterator[Event]:
        """The changes after the one numbered `after`, in order. With `follow`, new ones for ever."""
        return self._reader.events(after, prefix, follow)

    def wait(self, path: PathName, *, after_version: int = 0, timeout: float | None = None) -> Artifact | None:
        """The latest version of `path` once it is above `after_version`, or `None` after `timeout` seconds."""
        return self._reader.wait(path, after_version, timeout)

    async def wait_async(
        self, path: PathName, *, after_version: int = 0, timeout: float | None = None
    ) -> Artifact | None:
        """Like `wait`, without blocking the event loop."""
        return await self._reader.wait_async(path, after_version, timeout)

    def lock(
        self, *paths: PathName, ttl: float = 60, timeout: float | None = 30, reason: str = "", edits: bool = False
    ) -> Block:
        """Lock files and folders, all or none, for a `with` or `async with` block, which yields the `Lease`.

        Writes inside present the lease. It is renewed while the block runs, and ends with this process. With
        `edits`, changes to the plain files count as the holder's, where they would else become conflict copies.
        """
        return Block(self._locks, self._locks.request(paths, ttl, reason, edits), checks.timeout(timeout))

    def acquire(
        self, *paths: PathName, ttl: float = 60, timeout: float | None = 30, reason: str = "", edits: bool = False
    ) -> Lease:
        """Like `lock`, but tied to no block or process: pass the lease to writes, and `renew` it within `ttl`."""
        return self._locks.acquire(self._locks.request(paths, ttl, reason, edits), checks.timeout(timeout))

    def renew(self, lease: Lease | str, *, ttl: float | None = None) -> Lease:
        """Extend a lease to `ttl` seconds from now, by default as many as it was granted with."""
        return self._locks.renew(lease, ttl)

    def release(self, lease: Lease | str) -> None:
        """End a lease."""
        self._locks.release(lease)

    def unlock(self, path: PathName, *, force: bool = False) -> builtins.list[Lock]:
        """End the lease on `path` without presenting it, and return the locks that this freed.

        The agent that acquired it may do so. Anybody else, and anybody while a block holds it, needs `force`.
        """
        return self._locks.unlock(path, force)

    def locks(self) -> builtins.list[Lock]:
        """The paths that are locked now."""
        return self._locks.listed()

    @overload
    def tool(self, function: Tool, /, **options: Unpack[ToolOptions]) -> Tool: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[Tool], Tool]: ...
    def tool(
        self,
        function: Tool | None = None,
        /,
        *,
        offload_over: int | None = limits.OFFLOAD_CHARS,
        cache: Duration | None = None,
        once: bool | Callable[..., object] = False,
        retry_on: Errors = (),
        name: str | None = None,
    ) -> Tool:
        """Decorate a function, sync or async, so that each call is recorded and a large result is stored.

        For a result over `offload_over` characters the caller gets a `Reference`. An argument that is a `Reference`, or
        exactly a `workspace://` URI, reaches the function as its content, in the form of the parameter's annotation.

        With `cache`, equal calls within that many seconds get the first one's result. With `once`, a call runs at most
        once for its key: all arguments, or what the function makes of them. It is repeated only after `retry_on`.
        Calls are recorded and compared under `name`, by default the function's.
        """
        from workspace.agents.tools import Options, wrap

        options = Options.checked(offload_over, cache, once, retry_on, name)
        if function is None:
            return lambda later: wrap(self._records, later, options)
        return wrap(self._records, function, options)

    def task(self, name: str, *, timeout: float | None = 30) -> Task:
        """A task that can be resumed, for `with` and `async with`. Another runner is waited for up to `timeout`."""
        from workspace.agents.tasks import Task

        return Task(self._records, self.memory, name, checks.timeout(timeout))

    def tasks(self, *, done: bool = False, user_id: str | None = None) -> builtins.list[Progress]:
        """The open tasks, and with `done` the finished ones too. With no user given or acting, everybody's."""
        from workspace.agents import tasks

        return tasks.listed(self._records, self._records.actor(user_id).user_id or ANYBODY, done=done)

    @functools.cached_property
    def actions(self) -> Actions:
        """The history of tool calls."""
        from workspace.agents.actions import Actions

        return Actions(self._records, self._finder)

    @functools.cached_property
    def memory(self) -> Memories:
        """What agents remember."""
        from workspace.agents.memory import Memories

        return Memories(self._records, self._finder, lambda: self._upkeep)

    def offload(
        self,
        tool: str,
        data: Data,
        *,
        description: str | None = None,
        metadata: dict[str, Any] | None = None,
        parents: Iterable[Target] | None = None,
    ) -> Reference:
        """Store the output of a tool that `tool` cannot wrap, such as another program, and return its `Reference`."""
        from workspace.agents.outputs import offload

        return offload(self._records, tool, data, description, metadata, parents)

    def sync(self, folder: PathName | None = None, *, dry_run: bool = False, force: bool = False) -> Changes:
        """Keep the files that people added, changed, moved and deleted as versions.

        With `folder`, that local folder is kept in step with the workspace, both ways. If most files have vanished,
        that is recorded only with `force`.
        """
        with contextlib.closing(self._syncer(folder, looking=dry_run)) as syncer:
            return syncer.run(dry_run=dry_run, force=force)

    def scoped(self, prefix: PathName, *, read_only: bool = False) -> Workspace:
        """A workspace whose root is the folder `prefix`, and in which nothing outside that exists."""
        room, folder = self._store.room, self._reader.paths.lockable(f"{self._reader.paths.prefix(prefix)}/")
        return self._within(
            replace(room, scope=room.to_global(folder.strip("/")), read_only=room.read_only or read_only)
        )

    def export(self, prefix: PathName, destination: PathName, *, storage_options: dict[str, Any] | None = None) -> str:
        """Copy a folder to a new workspace, with its history and references, and return that one's location.

        A destination that ends in `.zip` gets the latest files and their manifests.
        """
        from workspace.upkeep import export

        location = export.export(self.scoped(prefix)._reader, destination, storage_options)
        if not export.is_zip(location):
            with Workspace(location, storage_options=storage_options) as new:
                new._folder.repair()
        return location

    def erase(
        self,
        path: Target | None = None,
        *,
        user_id: str | None = None,
        dry_run: bool = False,
        lease: Leases | None = None,
    ) -> Erasure:
        """Remove a path, a folder or everything of one user for good: every version, and every copy of its bytes.

        Its earlier names and its conflict copies go with it. The report names what remains, and why.
        """
        return self._upkeep.erase(self._acting.writer(lease), self._upkeep.subject(path, user_id), dry_run)

    def gc(
        self,
        *,
        keep: int | None = None,
        older_than: Duration | None = None,
        deleted: bool = False,
        prefix: PathName = "",
        records_older_than: Duration | None = None,
        grace: Duration = "1h",
        dry_run: bool = False,
    ) -> Cleanup:
        """Remove what killed writers left, finish erasures, and prune the versions that a policy names.

        An earlier version is pruned if it is beyond the last `keep` and `older_than` allows, where those are given.
        With `deleted`, deleted paths go whole. `grace` is how long another host's upload may wait for its commit.
        """
        from workspace.agents.retention import needed

        policy = self._upkeep.policy(prefix, keep, older_than, deleted, records_older_than, needed)
        return self._upkeep.gc(policy, checks.duration(grace, "grace"), dry_run)

    def verify(self, *, repair: bool = False, salvage: PathName | None = None) -> Verification:
        """Check every line of the log and every byte of content. `ok` is true if nothing is damaged.

        `repair` rebuilds all that is derived. `salvage` names a new location, to which every intact commit is copied.
        """
        from workspace.upkeep.repair import verify

        return verify(self._reader, self._folder, self._finder().index, repair, salvage)

    def _syncer(self, folder: PathName | None, *, looking: bool = False) -> Syncer:
        from workspace.mirror.sync.syncer import Syncer

        return Syncer(self._store, self._folder, folder, looking=looking)

    def _for_file_tools(self) -> Workspace:
        """A handle for a model, in which there are no actions, tasks or memories, and no other user's outputs."""
        return self._within(replace(self._store.room, files_only=True, user_id=self._acting.who().user_id))

    def _within(self, room: Scope, actor: Actor | None = None) -> Workspace:
        """A handle on a room. It shares this one's connections and, unless it gets an `actor`, who is acting."""
        inner = copy.copy(self)
        inner._acting = self._acting if actor is None else Acting(actor.agent, actor.user_id)
        for name in ("actions", "memory", "_records", "_upkeep", "_viewer"):
            vars(inner).pop(name, None)
        inner._store = self._store.within(room)
        inner._furnish(RoomMirror(self._folder, room))
        return inner

    def _furnish(self, copies: Copies) -> None:
        self._reader = Reader(self._store, copies, self._acting, Paths(self.location))
        self._writer = Writer(self._reader)
        self._locks = Locks(self._reader)

    @functools.cached_property
    def _records(self) -> Records:
        from workspace.agents.records import Records

        return Records(self._writer, self._locks, self._redact)

    @functools.cached_property
    def _upkeep(self) -> Upkeep:
        from workspace.upkeep.upkeep import Upkeep

        return Upkeep(self._reader, self._folder)

    @functools.cached_property
    def _viewer(self) -> Viewer:
        from workspace.views.viewer import Viewer

        return Viewer(self._writer)

    def _finder(self) -> SearchEngine:
        from workspace.search.engine import SearchEngine

        pid = os.getpid()  # tantivy's threads do not survive a fork
        return self._finders.get(pid) or self._finders.setdefault(pid, SearchEngine(self._store.whole, self._model))

    def _write(self, step: Step, lease: Leases | None) -> Artifact:
        return self._writer.commit(self._acting.writer(lease), [step])[0]
