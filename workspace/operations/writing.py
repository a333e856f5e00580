"""Writes: capture a person's edits, commit, then check out."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from workspace.backends.oslock import LOCK_TIMEOUT, OsLock
from workspace.backends.queueing import queued
from workspace.errors import Conflict, Denied, InvalidInput, NotFound, OutcomeUnknown
from workspace.operations.reading import Reader
from workspace.store import checks, limits, media, paths, sources
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.store import Staged
from workspace.store.writes import Details, Writes

T = TypeVar("T")

_UPDATE_ATTEMPTS = 10


class Step(NamedTuple):
    """One checked operation, ready to be applied to a commit."""

    paths: tuple[str, ...]
    apply: Callable[[Writes], Artifact]
    staged: Staged | None = None


class Writer:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._store, self._folder, self._paths = reader.store, reader.folder, reader.paths
        self._updating = threading.local()

    def put_step(
        self, path: object, data: object, *, if_version: object, early: Actor | None = None, **described: Any
    ) -> Step:
        """Stage the data. With `early`, a write that is sure to be refused is refused before a stream is read."""
        name, expected = self._paths.writable(path), checks.version(if_version)
        if isinstance(data, Artifact | str) and hasattr(data, "ref"):
            source = self.reader.resolve(data)
            details = self.details(source.artifact.media_type, (source.artifact.ref,), **described)
            chunks: sources.Chunks = self._store.content.chunks(source)
        else:
            details = self.details(sources.media_type_of(data, name), (), **described)
            chunks = sources.chunks_of(data)
        if early and not isinstance(data, bytes | str | dict | list):
            self._store.dry_run(early, lambda draft: Writes(draft).admit(name, expected))
        staged = self._store.stage(chunks)
        return Step((name,), lambda writes: writes.put(name, staged.content, details, expected), staged)

    def delete_step(self, path: object, if_version: object) -> Step:
        name, expected = self._paths.writable(path), checks.version(if_version)
        return Step((name,), lambda writes: writes.delete(name, expected))

    def move_step(self, path: object, to: object, if_version: object) -> Step:
        name, destination, expected = self._paths.writable(path), self._paths.writable(to), checks.version(if_version)
        return Step((name, destination), lambda writes: writes.move(name, destination, expected))

    def restore_step(self, target: object, if_version: object) -> Step:
        address, expected = self._paths.address(target), checks.version(if_version)
        if address == paths.Address(path=address.path):  # the path may be deleted, so this is its last version
            user = self.reader.acting.who().user_id
            last = self._store.read(lambda catalog: catalog.last(address.path, user))
            target = last.artifact if last else target
        source = self.reader.resolve(target)
        name = self._paths.writable(source.artifact.path)
        return Step((name,), lambda writes: writes.copy(source, name, "restore", expected))

    def commit(self, actor: Actor, steps: list[Step]) -> list[Artifact]:
        """Commit the steps, all or none. Their staged content is removed if it is certain that none was."""
        arriving: dict[str, str | None] = {}
        for step in steps:
            for path in step.paths:
                arriving.setdefault(path, step.staged.content.sha256 if step.staged else None)

        def build(draft: Draft) -> tuple[list[Artifact], list[str]]:
            writes = Writes(draft)
            results = [step.apply(writes) for step in steps]
            # Deletions come first, since a new file may need the name of an old folder, or the reverse.
            return results, sorted(arriving, key=lambda path: writes.head(path) is not None)

        with self._store.staging(*(step.staged for step in steps if step.staged)):
            for path, sha256 in arriving.items():
                self._folder.before_write(path, sha256)
            try:
                results, changed = self._store.commit(actor, build)
            except (OutcomeUnknown, KeyboardInterrupt):
                self._folder.after_commit(arriving)
                raise
        self._folder.after_commit(changed)
        return results

    def update(
        self, actor: Actor, path: object, change: Callable[[Version | None], object], if_version: object
    ) -> Artifact:
        """Write what `change` makes of the head, starting over whenever another write came between."""
        name, expected = self._paths.writable(path), checks.version(if_version)
        deadline, attempts = time.monotonic() + LOCK_TIMEOUT, 0
        with self._queue_for(name):
            while True:
                self._folder.before_write(name)
                head = self._store.dry_run(actor, lambda draft: _admitted(draft, name, expected))[1]
                try:
                    step = self._revision(name, head, change(head))
                except NotFound:
                    if head and self._store.read_cached(partial(Catalog.by_seq, seq=head.artifact.seq)) is None:
                        continue  # erased or pruned before it was read
                    raise
                try:
                    return self.commit(actor, [step])[0]
                except Conflict:
                    attempts += 1
                    if expected is not None or (attempts >= _UPDATE_ATTEMPTS and time.monotonic() > deadline):
                        raise

    def _revision(self, path: str, head: Version | None, data: object) -> Step:
        if data is None:
            raise InvalidInput("The function returned None.", "return the new content.")
        kept = head.artifact.media_type if head else None
        if kept and not isinstance(data, bytes | bytearray):
            kept = media.essence(kept)  # text is stored as UTF-8, whatever the old bytes were
        return self.put_step(path, data, if_version=head.artifact.version if head else 0, media_type=kept)

    @contextlib.contextmanager
    def _queue_for(self, path: str) -> Iterator[None]:
        """Let updates of one path take turns, so that a slow one is not starved. Safety does not rest on this."""
        if getattr(self._updating, "active", False):
            yield
            return
        self._updating.active = True
        try:
            with queued(OsLock.striped(f"{self._store.storage.local}/locks", "update", paths.key(path))):
                yield
        finally:
            self._updating.active = False

    def details(
        self,
        usual_type: str,
        usual_parents: tuple[str, ...],
        *,
        description: object = None,
        tags: object = None,
        metadata: object = None,
        media_type: object = None,
        parents: object = None,
        user_id: object = None,
    ) -> Details:
        details = Details(
            usual_type if media_type is None else media.checked(media_type),
            None if description is None else checks.text(description, "description", limits.DESCRIPTION_CHARS),
            None if tags is None else checks.tags(tags),
            None if metadata is None else checks.metadata(metadata),
            usual_parents,
            None if user_id is None else checks.name(user_id, "user id"),
        )
        if not self.reader.acting.who().sees(details.user_id):
            raise Denied("Acting for one user, you cannot write for another.", "leave out `user_id`.")
        if parents is None:
            return details
        targets = checks.several(parents, "parents", limits.PARENTS)
        return replace(details, parents=tuple(dict.fromkeys(self.reader.resolve(t).artifact.ref for t in targets)))


def _admitted(draft: Draft, path: str, expected: int | None) -> Version | None:
    writes = Writes(draft)
    writes.admit(path, expected)
    return writes.head(path)
