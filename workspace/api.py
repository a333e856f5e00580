"""`Workspace`: the public front. Each method checks its arguments and hands the work to an `Access`."""

from __future__ import annotations

import builtins
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, TypedDict, Unpack, overload

from workspace.backends.location import is_served
from workspace.backends.system import user_name
from workspace.errors import InvalidInput
from workspace.history import selecting
from workspace.history.model import Review, Undo
from workspace.local import open_local
from workspace.mirror.sync.report import Changes
from workspace.operations import locking, reading, waiting, writing
from workspace.operations.arguments import Data, Leases, PathName, Target
from workspace.operations.locking import Block
from workspace.operations.transaction import JobEnding, Transaction
from workspace.search import models
from workspace.search.hits import Hits
from workspace.store import checks, limits
from workspace.store.acting import lease_id
from workspace.store.content.model import Version
from workspace.store.history_model import Snapshot, WorkFilter
from workspace.store.model import Artifact, Event, Lease, Lock
from workspace.upkeep import requests
from workspace.upkeep.reports import Cleanup, Erasure, Verification
from workspace.views import edit
from workspace.views.excerpt import Excerpt

if TYPE_CHECKING:
    from workspace.access import Access
    from workspace.agents.actions import Actions
    from workspace.agents.jobs.queue import Queue
    from workspace.agents.memory import Memories
    from workspace.agents.model import Progress
    from workspace.agents.records import Records
    from workspace.agents.reference import Reference
    from workspace.agents.tasks import Task

Duration = float | str | timedelta
Moment = str | int | datetime | timedelta | Snapshot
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
    """A shared directory or bucket of versioned artifacts.

    A handle is safe across threads, can be used after a fork, and is a context manager that closes it.

    A **target** is a path (its latest version), `path@3`, a reference such as `art_7k3m9q2xfa`, any of these behind
    `workspace://`, or an `Artifact` or `Reference`.

    Every error is a `WorkspaceError`. Besides those that a method names, any may raise `InvalidInput` for a malformed
    argument, `Denied` for what its scope, user or disk does not allow, `Unavailable` if the storage fails, and
    `Corrupt` for damage. A write may raise `OutcomeUnknown`; any other error means that nothing was written.

    Example:
        with Workspace("team", agent="researcher") as ws:
            plan = ws.put("plan.md", "Status: draft")
            ws.edit("plan.md", "draft", "final", if_version=plan.version)
            assert ws.get(plan) == b"Status: draft"  # a reference names the same bytes for ever
    """

    def __init__(
        self,
        location: PathName | None = None,
        *,
        agent: str | None = None,
        token: str | None = None,
        durable: bool = True,
        storage_options: dict[str, Any] | None = None,
        create: bool = True,
        redact: str | Callable[[str], str] | None = None,
        semantic: bool | PathName = False,
        plain_files: bool | Literal["deferred"] = True,
    ) -> None:
        """Open the workspace at `location`.

        Args:
            location: A directory, a bucket's URL such as `s3://bucket/team`, or the address of a running
                `workspace serve`, such as `https://host:8765`. By default, `WORKSPACE_URL`.
            agent: Signs this handle's writes. By default `WORKSPACE_AGENT`, or else the user's name.
            token: For a server. One from `workspace token create` fixes the agent, whatever `agent` and `acting`
                say, and may fix a scope and a user. By default, `WORKSPACE_TOKEN`.
            durable: Sync each commit to the disk. Without it, a power cut before `close` may take the latest ones.
            storage_options: Passed to fsspec for a bucket, such as `{"endpoint_url": ...}`.
            create: Make a new workspace if there is none.
            redact: What is masked in actions and memories: `secrets`, `pii`, `none`, or what a function on text masks.
                By default, as the workspace was set up.
            semantic: Also search by meaning, with the default model or the one that this names.
            plain_files: Whether each write also updates the file that people open. For a program that has no people in
                its folder, `deferred` does that a second later, and `False` leaves it to the next ordinary handle.

        Raises:
            NotFound: There is no workspace, and `create` is false.
            InvalidInput: The location cannot hold one, it has a newer format, or an extra is not installed. Or the
                server is of another version.
            Denied: The token is missing, wrong or revoked.
            Unavailable: The server does not answer.
        """
        if location is None and not (location := os.environ.get("WORKSPACE_URL")):
            raise InvalidInput("Say where the workspace is.", "pass a directory or a URL, or set WORKSPACE_URL.")
        if agent is None:
            agent = os.environ.get("WORKSPACE_AGENT") or user_name()
        self._redact = checks.redaction(redact)
        self._access: Access
        if is_served(location):
            from workspace.remote.access import open_remote

            if storage_options or semantic or plain_files is not True:
                message = "The storage, its plain files and the kind of search are the server's to choose."
                raise InvalidInput(message, "leave out `storage_options`, `plain_files` and `semantic`.")
            secret = os.environ.get("WORKSPACE_TOKEN") if token is None else token
            self._access = open_remote(os.fspath(location), secret, agent, durable=bool(durable))
        elif token is not None:
            raise InvalidInput("Only a server takes a token.", "give its address, such as https://host:8765.")
        else:
            model = models.chosen(semantic)
            self._access = open_local(
                location,
                agent,
                durable=durable,
                storage_options=storage_options,
                create=create,
                model=model,
                plain_files=plain_files,
            )
        if label := os.environ.get("WORKSPACE_LABEL"):
            self._access.acting.label_by_default(self._label(label))

    @property
    def location(self) -> str:
        """The workspace's directory as an absolute path, or its URL. A scope's ends in its folder."""
        return self._access.location

    @property
    def agent(self) -> str:
        """Who acts in the present context."""
        return self._access.acting.who().agent

    def close(self) -> None:
        """Release the locks of blocks that are still running, sync what is not synced, and free the handle.

        Closing a scope releases only its own blocks' locks. Closing the workspace closes its scopes too.
        """
        self._access.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workspace({self.location!r}, agent={self._access.acting.agent!r})"

    def acting(
        self, *, agent: str | None = None, user_id: str | None = None, label: str | None = None
    ) -> AbstractContextManager[None]:
        """Set who acts, for which end user and on what, within a `with` block. It follows `contextvars`.

        Args:
            agent: Signs the writes in the block. By default, as before.
            user_id: New paths belong to this user, and other users' artifacts do not exist. By default, as before.
            label: Names the piece of work that the writes belong to, for `review` and `undo`. It is made one line of
                at most 200 characters, with secrets masked. By default as before, and at first `WORKSPACE_LABEL`.

        Returns:
            The context manager.

        Example:
            with ws.acting(agent="support", user_id="ann", label="ticket 1"):
                ws.put("tickets/ann/1.md", "My order is late.")
        """
        return self._access.acting.switched(agent, user_id, None if label is None else self._label(label))

    def _label(self, text: object) -> str:
        from workspace.agents import labels

        return labels.checked(text, self._records.redactor())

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
        merge: bool = False,
        lease: Leases | None = None,
    ) -> Artifact:
        """Store `data` as the next version of `path`, creating the file if it is absent.

        Args:
            path: The file, from the workspace's root.
            data: Bytes, text (stored as UTF-8), a dict or list (as JSON), or a `Reference` or `Artifact` (its content).
                A `Path`, a binary file or an iterable of bytes is streamed. A string is never a file's name.
            description: A sentence for people and for search. If not given, the version before keeps its own.
            tags: Words by which `list` and `search` filter. Kept likewise.
            metadata: JSON data by which `list` filters. Kept likewise.
            media_type: Such as `text/csv; charset=gbk`. By default it follows from the extension or from the data.
            parents: The targets that this version was made from.
            user_id: The end user to whom it belongs. By default its present owner, or the acting user if it is new.
            if_version: Write only if this is the path's latest version. With 0, the path must not exist.
            merge: If others have written since `if_version`, keep their changes and this one, provided that the two
                touch neither the same lines nor neighbouring ones. The file's encoding and line ends are kept.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The new version.

        Raises:
            Conflict: `if_version` is not the latest version or, with `merge`, the changes meet.
            Locked: Another agent holds a lock on the path.
            LeaseLost: A lease that was presented has ended.
            NotFound: A parent, or the `Path` or reference given as data, does not exist.

        Example:
            first = ws.put("notes/plan.md", "Status: draft", tags=["q3"])
            ws.put("totals.json", {"sum": 42}, parents=[first], if_version=0)
        """
        actor = self._access.acting.writer(lease)
        described = {
            "description": description,
            "tags": tags,
            "metadata": metadata,
            "media_type": media_type,
            "parents": parents,
            "user_id": user_id,
        }
        if merge:
            from workspace.history import merging

            return merging.put(self._access, actor, path, data, if_version, **described)
        change = writing.put(self._access, path, data, if_version, actor, **described)
        return writing.commit_one(self._access, actor, change)

    def append(
        self, path: PathName, data: Data, *, if_version: int | None = None, lease: Leases | None = None
    ) -> Artifact:
        """Add `data` to the end of a file, creating the file if it is absent.

        Any number of agents may append at once, with no lock: each piece is kept whole and once. The cost follows the
        size of `data`, not of the file, except that a handle's first append to a file reads it through.

        Args:
            path: The file, from the workspace's root.
            data: Bytes or text, added exactly, or a dict or list, added as one line of JSON. Like `put`, it also
                takes a `Path`, a binary file, an iterable of bytes or a reference.
            if_version: Append only if this is still the latest version.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The new version, which is the whole file.

        Raises:
            Conflict: `if_version` is no longer the latest.
            Locked: Another agent holds a lock on the path.
            LeaseLost: A lease that was presented has ended.

        Example:
            ws.append("findings.jsonl", {"url": "https://example.org", "status": 200})
        """
        actor = self._access.acting.writer(lease)
        return writing.commit_one(self._access, actor, writing.append(self._access, path, data, if_version, actor))

    def update(
        self,
        path: PathName,
        fn: Callable[[bytes | None], Data],
        *,
        if_version: int | None = None,
        lease: Leases | None = None,
    ) -> Artifact:
        """Replace a file's content by what `fn` makes of it, atomically: no concurrent write is lost.

        Args:
            path: The file, from the workspace's root.
            fn: Gets the present bytes, or `None` if the file is absent, and returns what `put` takes. It runs again
                if another write comes between, so it should have no other effect.
            if_version: Write only if this is the path's latest version. With 0, the path must not exist.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The new version.

        Raises:
            Conflict: `if_version` is not the latest version, or other writes have kept coming between for 30 s.
            Locked: Another agent holds a lock on the path.
            LeaseLost: A lease that was presented has ended.

        Example:
            ws.update("count", lambda old: str(int(old or 0) + 1))
        """
        access = self._access

        def revise(head: Version | None) -> Data:
            return fn(access.content.read(head) if head else None)

        return writing.update(access, access.acting.writer(lease), path, revise, if_version)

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
        """Replace some text in a file, atomically. The encoding and every other byte stay as they are.

        Args:
            path: The file, from the workspace's root.
            old: What to replace. It must occur exactly once. A line break in it matches any that the file uses.
            new: What to put in its place.
            replace_all: Replace every occurrence instead.
            if_version: Write only if this is the path's latest version. With 0, the path must not exist.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The new version.

        Raises:
            InvalidInput: `old` is absent or occurs several times. The message has the nearest lines, or the count.
            NotFound: There is no such file.
            Conflict: `if_version` is not the latest version.
            Locked: Another agent holds a lock on the path.
            LeaseLost: A lease that was presented has ended.
        """
        access = self._access
        edit.check(old, new)

        def revise(head: Version | None) -> bytes:
            head = head or access.resolve(path)
            data = access.content.read(head)
            return edit.edited(data, head.artifact.media_type, head.artifact.path, old, new, replace_all)

        return writing.update(access, access.acting.writer(lease), path, revise, if_version)

    def delete(self, path: PathName, *, if_version: int | None = None, lease: Leases | None = None) -> Artifact:
        """Remove a file. Its history and its references stay, and `restore` brings it back.

        Args:
            path: The file, from the workspace's root.
            if_version: Delete only if this is the latest version.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The version that it had.

        Raises:
            NotFound: There is no such file.
            Conflict: `if_version` is not the latest version.
            Locked: Another agent holds a lock on the path.
            LeaseLost: A lease that was presented has ended.
        """
        change = writing.delete(self._access, path, if_version)
        return writing.commit_one(self._access, self._access.acting.writer(lease), change)

    def move(
        self, path: PathName, to: PathName, *, if_version: int | None = None, lease: Leases | None = None
    ) -> Artifact:
        """Rename a file. The old path keeps its history, whose last version becomes the new one's parent.

        Args:
            path: The file, from the workspace's root.
            to: Its new path, which must be free.
            if_version: Move only if this is the latest version of `path`.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The version at `to`.

        Raises:
            NotFound: There is no such file.
            Conflict: `to` exists, or `if_version` is not the latest version.
            Locked: Another agent holds a lock on either path.
            LeaseLost: A lease that was presented has ended.
        """
        change = writing.move(self._access, path, to, if_version)
        return writing.commit_one(self._access, self._access.acting.writer(lease), change)

    def restore(self, target: Target, *, if_version: int | None = None, lease: Leases | None = None) -> Artifact:
        """Store an earlier version again, as the next version of its path.

        Args:
            target: The version, such as `plan.md@3` or a reference. A deleted path stands for its last version.
            if_version: Write only if this is the path's latest version. With 0, the path must not exist.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            The new version.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.
            Conflict: `if_version` is not the latest version.
            Locked: Another agent holds a lock on the path.
            LeaseLost: A lease that was presented has ended.
        """
        change = writing.restore(self._access, target, if_version)
        return writing.commit_one(self._access, self._access.acting.writer(lease), change)

    def transaction(self, *, lease: Leases | None = None) -> Transaction:
        """Make several writes in one commit, all or none.

        Args:
            lease: Lets them through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            A `Transaction`, which commits when its `with` block ends without an exception.

        Example:
            with ws.transaction() as tx:
                tx.move("draft.md", "report.md")
                tx.delete("notes.md")
        """

        def ending(job: object, result: object) -> JobEnding:
            from workspace.agents.jobs.job import claim_of

            return claim_of(job).finishing(self.location, result)

        return Transaction(self._access, lease, ending)

    def get(self, target: Target) -> bytes:
        """Read a version's whole content.

        Args:
            target: A path, `path@3`, a reference, an `Artifact` or a `Reference`.

        Returns:
            The bytes, checked against their SHA-256.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.
        """
        return self._access.content.read(self._access.resolve(target))

    def open(self, target: Target) -> BinaryIO:
        """Read a version as a stream, in bounded memory. Later writes do not change what it yields.

        Args:
            target: A path, `path@3`, a reference, an `Artifact` or a `Reference`.

        Returns:
            A seekable binary file. Each block is checked as it is read.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.
        """
        return self._access.content.stream(self._access.resolve(target))

    def stat(self, target: Target) -> Artifact:
        """Look a version up without reading its content.

        Args:
            target: A path, `path@3`, a reference, an `Artifact` or a `Reference`.

        Returns:
            Its manifest.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.
        """
        return self._access.resolve(target).artifact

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
        """List the latest versions of the files that pass every filter given.

        Args:
            prefix: A folder or a file. It matches whole names, so `acme` does not match `acme-corp`.
            glob: A pattern. With no `/` it matches names at any depth; `**` spans folders.
            tags: Only those that have all of these.
            agent: Only those whose latest version this agent wrote.
            where: Only those whose metadata has all these values.
            newest: Put the latest write first, instead of ordering by path.
            limit: The most to return.
            after: The last artifact of the page before.

        Returns:
            Their manifests, which are none for a folder that does not exist.

        Example:
            for report in ws.list("reports", glob="*.md", newest=True, limit=10):
                print(report.path, report.agent)
        """
        wanted = reading.selection(
            self._access,
            prefix,
            glob=glob,
            tags=tags,
            agent=agent,
            where=where,
            newest=newest,
            limit=limit,
            after=after,
        )
        return self._access.list(wanted)

    def history(self, path: Target) -> builtins.list[Artifact]:
        """List every version of a path, even of one that was deleted.

        Args:
            path: The path, or any target at it.

        Returns:
            Their manifests, oldest first.

        Raises:
            NotFound: The path has never had a version, or all were erased.
        """
        return reading.history(self._access, path)

    def preview(self, target: Target, *, read_as: ReadAs | None = None, max_chars: int = 1500) -> Excerpt:
        """Describe a file well enough to query it: the shape of JSON, a table's columns, a log's errors, an outline.

        Args:
            target: A path, `path@3`, a reference, an `Artifact` or a `Reference`.
            read_as: Overrides how the file is read, which the preview states: `format`, `encoding`, `delimiter`,
                `quote`, `header`, `footer`, `decimal`, `dates`, `types`, `sheet` and `slurp`.
            max_chars: The most characters to return.

        Returns:
            The description.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.

        Example:
            print(ws.preview("orders.csv", read_as={"delimiter": ";"}).text)
        """
        return self._access.views.preview(target, read_as, max_chars)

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
        """Read a part of a file's text. Documents such as PDF are read as the text that they show.

        Args:
            target: A path, `path@3`, a reference, an `Artifact` or a `Reference`.
            offset: Start at this character. Following `next_offset` until it is `None` yields all the text.
            lines: Lines counted from 1, the last included: `(10, 20)`, `"10-20"`, or `-5` for the last five.
            page: A PDF's page, a workbook's sheet, or else that stretch of `max_chars`. The last is -1.
            read_as: Overrides how the file is read, as for `preview`.
            max_chars: The most characters to return.

        Returns:
            The text, and where to go on if it was cut.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.
            InvalidInput: The file has no text.
        """
        return self._access.views.read(target, offset, lines, page, read_as, max_chars)

    def grep(
        self,
        pattern: str,
        target_or_prefix: Target = "",
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        context: int = 0,
        offset: int = 0,
        read_as: ReadAs | None = None,
        timeout: float = 30,
        max_chars: int = 8000,
    ) -> Excerpt:
        """Find the lines that match a pattern, in one file or in a folder's.

        Args:
            pattern: A Python regular expression.
            target_or_prefix: A target, or a folder. By default, the whole workspace.
            glob: In a folder, only the files that match this, as for `list`.
            ignore_case: Match letters in either case.
            literal: Take the pattern as plain text.
            context: How many lines to show before and after each match, up to 100.
            offset: How many matches to skip. Pass `next_offset` for more.
            read_as: Overrides how the file is read, as for `preview`.
            timeout: The most seconds that it may take, up to 3,600.
            max_chars: The most characters to return.

        Returns:
            The lines with their numbers. Its note names the files that could not be read.

        Raises:
            NotFound: There is no such target or folder.
            InvalidInput: The pattern is malformed, or takes too long.
        """
        return self._access.views.grep(
            pattern,
            target_or_prefix,
            glob=glob,
            literal=literal,
            ignore_case=ignore_case,
            context=context,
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
        """Ask a question of JSON or YAML with jq, or of a table or text with SQL. It runs in a limited child process.

        Args:
            target: A path, `path@3`, a reference, an `Artifact` or a `Reference`. Or a glob such as `logs/*.csv`:
                each row then has its path in the column `file`, and jq runs on each file with its path in `$file`.
            jq: A jq filter. The answer is compact JSON, a result a line.
            sql: Or else one DuckDB SELECT, in which the target is the table `t`. The answer is CSV with a header.
            tables: Further targets for SQL, by the name of their table.
            save_as: Also store the whole answer at this path, with the inputs as its parents.
            if_version: With `save_as`, write only if this is that path's latest version.
            lease: With `save_as`, lets the write through a lock.
            offset: Where in the answer to start. Pass `next_offset` for more.
            read_as: Overrides how the file is read, as for `preview`.
            timeout: The most seconds that it may take, up to 3,600.
            max_chars: The most characters to return.

        Returns:
            The answer. With `save_as`, its `saved` is the new version.

        Raises:
            NotFound: The target or a table does not exist.
            InvalidInput: The query is malformed, the file does not suit it, or it passes a limit.
            Conflict: With `save_as`, as for `put`. So are `Locked` and `LeaseLost`.

        Example:
            ws.query("orders.json", jq='map(select(.status == "refunded").id)').text
            ws.query("sales.csv", sql="SELECT region, sum(total) FROM t GROUP BY 1").text
        """
        return self._access.views.query(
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
        """Compare the text of two versions.

        Args:
            a: The older target, such as `plan.md@1`.
            b: The newer one.
            offset: Where in the diff to start. Pass `next_offset` for more.
            read_as: Overrides how the file is read, as for `preview`.
            max_chars: The most characters to return.

        Returns:
            A unified diff from `a` to `b`.

        Raises:
            NotFound: There is no such path, version or reference, or it was erased or pruned.
            InvalidInput: The versions are too large to compare.
        """
        return self._access.views.diff(a, b, offset, read_as, max_chars)

    def search(
        self,
        query: str,
        *,
        prefix: PathName = "",
        tags: Iterable[str] | None = None,
        agent: str | None = None,
        limit: int = 10,
    ) -> Hits:
        """Find the latest versions whose manifest or text has words of `query`.

        Args:
            query: Any text: no text is refused for its syntax.
            prefix: Only in this folder.
            tags: Only those that have all of these.
            agent: Only those that this agent wrote.
            limit: The most to return, up to 1,000.

        Returns:
            A list of `Hit`, best first. Its `note` names whatever the search could not cover.

        Example:
            best = ws.search("refund policy", prefix="docs")[0].artifact
        """
        text = checks.query(query)
        wanted = reading.selection(self._access, prefix, tags=tags, agent=agent)
        return self._access.search(text, wanted, checks.whole(limit, "limit", 0, limits.HITS))

    def events(
        self,
        after: int = 0,
        *,
        prefix: PathName = "",
        by: str | None = None,
        since: Moment | None = None,
        follow: bool = False,
    ) -> Iterator[Event]:
        """Go through the changes to the workspace in order.

        Args:
            after: Start after the change with this `seq`.
            prefix: Only changes in this folder, and erasures, which name no path.
            by: Only those of this agent. It may be a glob, such as `claude-*`.
            since: Start after this point, which is as for `at`.
            follow: Wait for new ones for ever, instead of ending at the latest.

        Returns:
            An iterator of `Event`.
        """
        start = selecting.start_of_events(self._access, after, since)
        return reading.events(self._access, start, prefix, follow, by)

    def review(
        self,
        prefix: PathName = "",
        *,
        by: str | None = None,
        label: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> Review:
        """See what an agent, a piece of work or a stretch of time did to the files.

        Args:
            prefix: Only changes in this folder, or to this file.
            by: Only those of this agent. It may be a glob, such as `claude-*`.
            label: Only those that were made under this label. See `acting`.
            since: Only those after this point, which is as for `at`.
            until: Only those up to this point.

        Returns:
            The net effect on each file, with deletions and moves. Its `diff` shows the selected changes alone.

        Raises:
            NotFound: There is no such point or, with neither `by` nor `label`, its history was pruned.
            InvalidInput: More than 200,000 changes are selected.

        Example:
            print(ws.review(by="coder", since="10m").diff())
        """
        from workspace.history import reviewing

        return reviewing.review(self._access, self._work_filter(prefix, by, label, since, until))

    def undo(
        self,
        prefix: PathName = "",
        *,
        by: str | None = None,
        label: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        dry_run: bool = False,
        skip_conflicts: bool = False,
        lease: Leases | None = None,
    ) -> Undo:
        """Take the changes that `review` selects out of the files, in one commit, and keep everybody else's.

        Where others have changed a file too, the lines are merged. Undoing the same selection again changes nothing.
        It needs `by`, `label` or `since`. Changes signed `git` or `unknown` stay, unless `by` is that name or `*`.

        People's saves to the files concerned are stored first. To roll back their other saves too, call `sync` before.

        Args:
            prefix: Only changes in this folder, or to this file.
            by: Only those of this agent. It may be a glob, such as `claude-*`.
            label: Only those that were made under this label, such as an earlier undo's.
            since: Only those after this point, which is as for `at`. By itself, it rolls back to that point.
            until: Only those up to this point.
            dry_run: Only say what would happen, conflicts included.
            skip_conflicts: Leave the files that have a conflict, and undo the others.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            What it did to each file, its own label, and the once-only effects that it cannot take back.

        Raises:
            Conflict: Another's change is in the way. The message names the files, the lines and whose change it is.
            Locked: Another agent holds a lock on a file that would change.
            NotFound: There is no such point or, with neither `by` nor `label`, its history was pruned.

        Example:
            done = ws.undo(by="coder", label="rename the api")
            ws.undo(label=done.label)  # and back again
        """
        from workspace.history import undoing

        if by is None and label is None and since is None:
            raise InvalidInput("Say what to undo.", "give an agent as `by`, a `label`, or a point as `since`.")
        wanted = self._work_filter(prefix, by, label, since, until)
        actor = self._access.acting.writer(lease)
        return undoing.undo(self._records, actor, wanted, dry_run=dry_run, skip_conflicts=skip_conflicts)

    def _work_filter(self, prefix: object, by: object, label: object, since: object, until: object) -> WorkFilter:
        return selecting.work_filter(
            self._access, prefix, by, None if label is None else self._label(label), since, until
        )

    def snapshot(self, name: str) -> Snapshot:
        """Give the present point a name, in one small commit. `gc` keeps what it needs, and `erase` does not.

        It has what is stored. If people have saved files in the folder, call `sync` first.

        Args:
            name: Any that has no `/` and does not read as a number or an age. Each scope and user has its own.

        Returns:
            The snapshot. Pass it or its name to `at`, or to `undo` as `since` to roll back.

        Raises:
            Conflict: There is a snapshot of that name.
            InvalidInput: The workspace has format 1. See `upgrade`.
        """
        return self._access.make_snapshot(selecting.snapshot_name(name))

    def snapshots(self) -> builtins.list[Snapshot]:
        """List the snapshots that were made in this scope and beneath it.

        Returns:
            The oldest first.
        """
        return self._access.snapshots()

    def drop_snapshot(self, name: str) -> None:
        """Remove a snapshot's name. No file changes, but `gc` may now prune what only the snapshot needed.

        Args:
            name: As `snapshots` gives it. For one with a `user_id`, here and in `at`, act for that user.

        Raises:
            NotFound: There is no such snapshot.
        """
        self._access.drop_snapshot(checks.name(name, "snapshot's name").strip())

    def at(self, point: Moment) -> Workspace:
        """See the files as they were at an earlier point, which always falls between two commits.

        Args:
            point: A snapshot or its name, the `seq` of a change, a `datetime` or its ISO text (local time, if it has
                no zone), or an age such as `10m` or a `timedelta`.

        Returns:
            A read-only `Workspace`, with `get`, `open`, `stat`, `list`, `history`, `events`, the views and `export`.
            It refuses the rest, such as `search`, with `InvalidInput`.

        Raises:
            NotFound: There is no such point, or `gc` has pruned a version that stood then.

        Example:
            ws.at("before-release").get("plan.md")
        """
        found = self._access.point(selecting.point_request(self._access, point), whole=True)
        return handle_on(self._access.at(found), self)

    def wait(
        self, path: PathName, *, after_version: int = 0, after_seq: int | None = None, timeout: float | None = None
    ) -> Artifact | None:
        """Wait until a file has a newer version, or until something is written in a folder.

        Args:
            path: The file or the folder, which need not exist yet.
            after_version: For a file, the version that the caller knows. With 0, any version will do.
            after_seq: Only what is written after this change counts. Pass the `seq` of the last answer for the next.
            timeout: Seconds to wait, or `None` for ever.

        Returns:
            A file's latest version, or the first version written beneath a folder whose file has not been deleted
            since. `None` if the time ran out.

        Example:
            seq = 0
            while result := ws.wait("results/", after_seq=seq, timeout=60):
                seq = result.seq
        """
        return waiting.Watch(self._access, path, after_version, after_seq).wait(timeout)

    async def wait_async(
        self, path: PathName, *, after_version: int = 0, after_seq: int | None = None, timeout: float | None = None
    ) -> Artifact | None:
        """Like `wait`, without blocking the event loop.

        Args:
            path: The file or the folder, which need not exist yet.
            after_version: For a file, the version that the caller knows. With 0, any version will do.
            after_seq: Only what is written after this change counts.
            timeout: Seconds to wait, or `None` for ever.

        Returns:
            What `wait` returns.
        """
        return await waiting.Watch(self._access, path, after_version, after_seq).wait_async(timeout)

    def lock(
        self, *paths: PathName, ttl: float = 60, timeout: float | None = 30, reason: str = "", edits: bool = False
    ) -> Block:
        """Lock paths, all or none, for the length of a `with` or `async with` block. Nobody else can write to them.

        Writes inside the block present the lease. It is renewed while the block runs, and ends with this process.

        Args:
            *paths: Files, and folders with all that is beneath them. They need not exist. `/` is everything.
            ttl: Seconds after which others may take the lock over, unless it is renewed. At most 30 days.
            timeout: Seconds to wait in the queue for it. 0 asks once, and `None` waits for ever.
            reason: Shown to those who are refused.
            edits: Count changes to the plain files as the holder's. They would else become conflict copies.

        Returns:
            The context manager, which yields the `Lease`.

        Raises:
            Locked: On entering, if the wait ran out.
            LeaseLost: On leaving, if another took the lock over meanwhile.

        Example:
            with ws.lock("report.md", reason="drafting section 2"):
                ws.put("report.md", ws.get("report.md") + b"More.")
        """
        return Block(self._access, locking.request(self._access, paths, ttl, reason, edits), checks.timeout(timeout))

    def acquire(
        self,
        *paths: PathName,
        ttl: float = 60,
        timeout: float | None = 30,
        reason: str = "",
        edits: bool = False,
        take_over: bool = False,
    ) -> Lease:
        """Lock paths with a lease that is tied to no block or process.

        Pass it to writes as `lease`, `renew` it within `ttl`, and `release` it.

        Args:
            *paths: Files, and folders with all that is beneath them. They need not exist. `/` is everything.
            ttl: Seconds after which others may take the lock over, unless it is renewed. At most 30 days.
            timeout: Seconds to wait in the queue for it. 0 asks once, and `None` waits for ever.
            reason: Shown to those who are refused.
            edits: Count changes to the plain files as the holder's. They would else become conflict copies.
            take_over: If a lease that this agent acquired earlier is in the way, end it and take its paths too. This is
                for an agent that has lost its lease, as in a restart. Writes with the old one get `LeaseLost`.

        Returns:
            The lease.

        Raises:
            Locked: The wait ran out.
        """
        wanted = locking.request(self._access, paths, ttl, reason, edits)
        return locking.acquire(self._access, wanted._replace(take_over=bool(take_over)), checks.timeout(timeout))

    def renew(self, lease: Lease | str, *, ttl: float | None = None) -> Lease:
        """Extend a lease. One that has expired can be renewed until somebody takes it over.

        Args:
            lease: The lease, or its id.
            ttl: Seconds from now. By default, as many as it was granted with.

        Returns:
            The lease with its new expiry.

        Raises:
            LeaseLost: It has ended.
        """
        return self._access.renew(lease_id(lease), None if ttl is None else checks.ttl(ttl))

    def release(self, lease: Lease | str) -> None:
        """End a lease, and so unlock all its paths.

        Args:
            lease: The lease, or its id.

        Raises:
            LeaseLost: It has ended already.
        """
        self._access.release(lease_id(lease))

    def unlock(self, path: PathName, *, force: bool = False) -> builtins.list[Lock]:
        """End the lease on a path without presenting it.

        Args:
            path: The file or folder, as it was locked.
            force: Needed unless this agent took the lock with `acquire`. The holder's next write gets `LeaseLost`.

        Returns:
            The locks that this freed, which are all those of that lease.

        Raises:
            NotFound: There is no lock on exactly that path.
            Locked: It is another's or a running block's, and `force` is false.
            Denied: The lease also holds paths that this scope or user does not see.
        """
        return self._access.unlock(self._access.paths.lockable(path), force)

    def locks(self) -> builtins.list[Lock]:
        """List the paths that are locked now.

        Returns:
            A `Lock` for each, by path.
        """
        return self._access.locks()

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

        An argument that is a `Reference`, or exactly a `workspace://` URI, reaches the function as its content, in the
        form of the parameter's annotation.

        Args:
            function: What to wrap. Leave it out to give options: `@ws.tool(cache=300)`.
            offload_over: For a result of more characters, the caller gets a `Reference`. With `None`, never.
            cache: Equal calls within this time (seconds, or text such as `5m`) get the first one's result.
            once: Run at most once for each key: all the arguments, or what this function makes of them.
            retry_on: With `once`, the exceptions which prove that the effect did not happen, so that it may run again.
            name: Under which calls are recorded and compared. By default, the function's.

        Returns:
            The function with the same name, signature and docstring.

        Raises:
            OutcomeUnknown: From a once-only call whose earlier run was interrupted. See `actions.resolve`.

        Example:
            @ws.tool(once=lambda to, **_: to)
            def send_welcome(to: str, text: str): ...
        """
        from workspace.agents.tools import Options, wrap

        options = Options.checked(offload_over, cache, once, retry_on, name)
        if function is None:
            return lambda later: wrap(self._records, later, options)
        return wrap(self._records, function, options)

    def task(self, name: str, *, timeout: float | None = 30) -> Task:
        """Begin or resume a task, whose finished steps are not run again after a crash.

        Args:
            name: Tells it from this user's other tasks.
            timeout: Seconds to wait for another runner of it, or `None` for ever.

        Returns:
            The `Task`, for `with` or `async with`.

        Raises:
            Locked: On entering, if the wait ran out.

        Example:
            with ws.task("fix-login") as task:
                branches = task.step("look", list_branches, "acme/api")
                task.finish("Found the branch")
        """
        from workspace.agents.tasks import Task

        return Task(self._records, name, checks.timeout(timeout))

    def tasks(self, *, done: bool = False, user_id: str | None = None) -> builtins.list[Progress]:
        """List the open tasks.

        Args:
            done: Include the finished ones.
            user_id: Only this user's. By default the acting user's, or everybody's if none is acting.

        Returns:
            Where each stands, the latest first.
        """
        from workspace.agents import tasks

        user = self._records.actor(user_id).user_id
        return tasks.listed(self._records, user, done=done, any_owner=user is None)

    def queue(self, name: str) -> Queue:
        """Get a queue of jobs, which exists as soon as it has one.

        Args:
            name: Tells it from the other queues of this scope and user.

        Returns:
            The `Queue`: `add`, `claim`, `get`, `jobs`, `retry` and `wait`.

        Example:
            pages = ws.queue("pages")
            pages.add({"url": "https://example.org"})
            with pages.claim() as job:
                ws.put("home.html", fetch(job.payload["url"]))
        """
        from workspace.agents.jobs.queue import Queue

        return Queue(self._records, name)

    @functools.cached_property
    def actions(self) -> Actions:
        """The history of tool calls: `record`, `list`, `stats` and `resolve`."""
        from workspace.agents.actions import Actions

        return Actions(self._records)

    @functools.cached_property
    def memory(self) -> Memories:
        """What agents remember: `store`, `search`, `list`, `update`, `forget` and `briefing`."""
        from workspace.agents.memory import Memories

        return Memories(self._records)

    def offload(
        self,
        tool: str,
        data: Data,
        *,
        description: str | None = None,
        metadata: dict[str, Any] | None = None,
        parents: Iterable[Target] | None = None,
    ) -> Reference:
        """Store the output of a tool that `tool` cannot wrap, such as another program.

        Args:
            tool: The tool's name, which names the folder beneath `_agents/outputs/`.
            data: The output, in any form that `put` takes but a reference.
            description: A sentence for people and for search.
            metadata: JSON data by which `list` filters.
            parents: The targets that it was made from.

        Returns:
            Short text for a model, with the reference and a preview.
        """
        from workspace.agents.outputs import offload

        return offload(self._records, tool, data, description, metadata, parents)

    def sync(self, folder: PathName | None = None, *, dry_run: bool = False, force: bool = False) -> Changes:
        """Keep the files that people added, changed, moved and deleted as versions.

        Args:
            folder: A local folder to keep in step with the workspace, both ways. By default, the workspace's own.
            dry_run: Only say what would happen.
            force: Record the deletions even if most files have vanished at once.

        Returns:
            What changed, and what was left alone and why.

        Raises:
            Denied: This handle is a scope.
        """
        return self._access.sync(folder, dry_run=dry_run, force=force)

    def scoped(self, prefix: PathName, *, read_only: bool = False) -> Workspace:
        """Make a handle whose root is a folder, and in which nothing outside that exists.

        It has its own outputs, actions, tasks and memories, and shares this handle's connections and who is acting.

        Args:
            prefix: The folder, which need not exist yet.
            read_only: Refuse every write with `Denied`.

        Returns:
            The scope, which is a `Workspace`.

        Example:
            ws.scoped("clients/acme").put("offer.md", "Our offer")  # clients/acme/offer.md
        """
        paths = self._access.paths
        folder = paths.lockable(f"{paths.prefix(prefix)}/").strip("/")
        return handle_on(self._access.narrowed(folder, read_only=read_only), self)

    def export(self, prefix: PathName, destination: PathName, *, storage_options: dict[str, Any] | None = None) -> str:
        """Copy a folder to a new workspace, with its history, its records and the same references.

        Args:
            prefix: The folder, or `""` for everything.
            destination: An empty or absent directory, or a bucket's URL. A name that ends in `.zip` gets the latest
                files and their manifests instead.
            storage_options: Passed to fsspec, if the destination is a bucket.

        Returns:
            The destination's location.

        Raises:
            NotFound: The folder has no files.
            InvalidInput: The destination is not empty, or is inside this workspace.
        """
        return access_of(self.scoped(prefix)).export(destination, storage_options)

    def erase(
        self,
        path: Target | None = None,
        *,
        user_id: str | None = None,
        dry_run: bool = False,
        lease: Leases | None = None,
    ) -> Erasure:
        """Remove something for good: every version, its earlier names, its conflict copies and all copies of its bytes.

        Args:
            path: A file, a folder, or a reference for its file. `/` is everything.
            user_id: Or else an end user, all of whose artifacts and records go.
            dry_run: Only say what would go.
            lease: Lets the write through a lock. Inside `with ws.lock(...)` it is presented for you.

        Returns:
            What went, and a sentence for each thing that remains.

        Raises:
            NotFound: There has never been such a path.
            Locked: Another agent holds a lock on something that would go.
        """
        actor = self._access.acting.writer(lease)
        return self._access.erase(actor, requests.subject(self._access, path, user_id), dry_run)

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

        With no policy no version is pruned, and the latest version of a live file never is. A duration is seconds,
        a `timedelta`, or text such as `30d`.

        Args:
            keep: Prune the versions before each file's last so many.
            older_than: Prune earlier versions of this age. With `keep`, both must allow it.
            deleted: Also prune deleted files whole, once they have been deleted for `older_than`.
            prefix: Only in this folder.
            records_older_than: Prune outputs, actions, and finished tasks and jobs of this age. Memories stay.
            grace: How long another host's upload may wait for its commit before it counts as waste.
            dry_run: Only say what would go.

        Returns:
            What was pruned and freed, and how much each folder holds.
        """
        policy = requests.policy(self._access, prefix, keep, older_than, deleted, records_older_than)
        return self._access.gc(policy, checks.duration(grace, "grace"), dry_run)

    def verify(self, *, repair: bool = False, salvage: PathName | None = None) -> Verification:
        """Check every line of the log and every byte of content.

        Args:
            repair: Also rebuild all that is derived: the index, the packs and missing plain files.
            salvage: A new location, to which every intact commit is copied.

        Returns:
            What was read, and a sentence for each damage. Its `ok` is true if there is none.

        Raises:
            Denied: This handle is a scope.
        """
        return self._access.verify(repair, salvage)

    def upgrade(self) -> None:
        """Move the workspace to the newest format. Repeating it does nothing.

        It takes one small commit, and is safe while others work. From then on, release 0.1 cannot open the workspace,
        and its running processes stop with an error. There is no way back but a backup.

        Raises:
            Denied: The handle is scoped or read-only.
        """
        self._access.upgrade()

    @functools.cached_property
    def _records(self) -> Records:
        from workspace.agents.records import Records

        return Records(self._access, self._redact)


# The adapters, the pages, the MCP server and the commands reach beneath a handle through these alone.


def access_of(ws: Workspace) -> Access:
    return ws._access  # noqa: SLF001


def records_of(ws: Workspace) -> Records:
    return ws._records  # noqa: SLF001


def work_filter_of(
    ws: Workspace, prefix: object, by: object, label: object, since: object, until: object
) -> WorkFilter:
    return ws._work_filter(prefix, by, label, since, until)  # noqa: SLF001


def handle_on(access: Access, like: Workspace) -> Workspace:
    """A handle on an `Access` that was derived from that of `like`, with the same settings."""
    ws = object.__new__(type(like))
    vars(ws).update(vars(like), _access=access)
    for cached in ("_records", "actions", "memory"):
        vars(ws).pop(cached, None)
    return ws


def for_file_tools(ws: Workspace) -> Workspace:
    """A handle for a model, in which there are no actions, tasks or memories, and no other user's outputs."""
    return handle_on(access_of(ws).narrowed(files_only=True), ws)
