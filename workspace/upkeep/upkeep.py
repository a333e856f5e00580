"""`erase` and `gc`: commit the intent, scrub, and commit that it is done, so that a crash midway is resumed."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from workspace.errors import Denied, InvalidInput, WorkspaceError
from workspace.mirror.base import Mirror
from workspace.operations.reading import Reader
from workspace.store import checks, paths, removal
from workspace.store.catalog import lookup
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.ids import REF
from workspace.store.model import Actor
from workspace.store.paths import Address
from workspace.store.removal import Removal
from workspace.upkeep import erasing, garbage
from workspace.upkeep.erasing import Subject
from workspace.upkeep.pruning import Policy
from workspace.upkeep.reports import Cleanup, Erasure, Usage
from workspace.upkeep.scrubbing import Scrubber
from workspace.views.excerpt import listed

_PAGE = 1000
_PRUNED_TOGETHER = 20_000


class Upkeep:
    """Works on the whole store, with the paths of the reader's room translated."""

    def __init__(self, reader: Reader, mirror: Mirror) -> None:
        self._reader, self._store, self._mirror, self._room = reader, reader.store.whole, mirror, reader.store.room
        self._scrubber = Scrubber(self._store, mirror)

    def subject(self, path: object, user_id: object) -> Subject:
        if (path is None) == (user_id is None):
            raise InvalidInput("Say what to erase.", "give a path or a folder, or else a user id.")
        if user_id is not None:
            if not self._reader.acting.who().sees(user := checks.name(user_id, "user id")):
                raise Denied("Acting for one user, you cannot erase another.", "act for that user, or for none.")
            return Subject(self._room.scope, user)
        if hasattr(path, "ref") or REF.fullmatch(str(path).removeprefix(paths.SCHEME)):
            return Subject(self._room.to_global(self._reader.resolve(path).artifact.path))
        prefix = self._reader.paths.prefix(path)
        if not prefix and path != "/":
            raise InvalidInput(f"{paths.shown(path)} would be the whole workspace.", "write `/` if you mean that.")
        if not str(path).endswith("/") and self._reader.paths.address(path).version is not None:
            raise InvalidInput("`erase` removes every version of a path.", "leave out the `@` and number.")
        return Subject(self._room.to_global(prefix))

    def erase(self, actor: Actor, subject: Subject, dry_run: bool) -> Erasure:
        store = self._store
        if not dry_run:
            self._reader.store.require_writable()
        subject = subject._replace(room=self._room)

        def plan(draft: Draft) -> tuple[Removal, list[str]]:
            chosen = erasing.choose(draft, subject)
            if not (chosen.versions or chosen.others or subject.user_id or subject.only):
                _require_erased(
                    ScopedCatalog(draft.catalog.db, self._room), self._room.to_local(subject.prefix) or "", actor
                )
            return chosen, erasing.remains(draft, chosen, subject)

        def build(draft: Draft) -> tuple[Removal, int]:
            chosen = erasing.choose(draft, subject)
            return chosen, removal.commit(
                draft, chosen, "erased", store.salt
            ) if chosen.versions or chosen.others else 0

        chosen, remains = store.dry_run(actor, plan)[1]
        remains += self._unstored(subject.prefix) if not (subject.user_id or actor.user_id) else []
        if not dry_run:
            self._capture(chosen.paths)
            chosen, seq = store.commit(actor, build, durable=True)
            with _resumable():
                found = garbage.find(store, garbage.GRACE_SECONDS)
                garbage.condemn(store, actor.agent, found)
                left = self._scrubber.finish(actor.agent, {seq: chosen.paths})
            remains += [f"The plain copy of {path} was saved after its last version, and stays." for path in left]
            if found.spared:
                remains.append(f"{found.spared:,} uploads with no commit yet may hold anything, until a later `gc`.")
        size = sum(version.content.size for version in chosen.versions.values())
        remains += store.storage.unreachable_copies()
        shown = tuple(self._room.to_local(path) or "" for path in chosen.paths)
        return Erasure(shown, len(chosen.versions), size, tuple(remains), dry_run)

    def _unstored(self, folder: str) -> list[str]:
        names = list(self._mirror.names(folder)) if self._mirror.captures else []
        names = [name.encode(errors="backslashreplace").decode() for name in names]
        strays = self._store.read_cached(lambda catalog: [name for name in names if not catalog.last(name)])
        shown = listed((self._room.to_local(name) or "" for name in sorted(strays)), 300)
        return [f"The folder has files that were never stored, and stay: {shown}."] * bool(strays)

    def gc(self, policy: Policy, grace: float, dry_run: bool) -> Cleanup:
        store, actor = self._store, self._reader.acting.who()
        if not dry_run:
            self._reader.store.require_writable()
        counts: dict[str, Counter[str]] = {}
        doomed: list[int] = []
        needed = store.read(policy.spared)
        for version, goes in self._judged(policy, actor, needed):
            count = counts.setdefault(_group(version.artifact.path, policy.prefix), Counter())
            size = version.content.size
            count.update(versions=1, size=size, pruned=int(goes), pruned_size=size * goes)
            doomed += [version.artifact.seq] * goes

        def build(draft: Draft, numbers: list[int]) -> tuple[list[str], int, int, int]:
            chosen = Removal()
            still = policy.spared(draft.catalog)
            versions = filter(None, map(draft.catalog.by_seq, numbers))
            chosen.add(*(version for version in versions if policy.prunes(draft.catalog, version, still)))
            freed = sum(chosen.blobs(draft).values())
            seq = removal.commit(draft, chosen, "pruned", store.salt) if chosen.versions else 0
            return chosen.paths, seq, len(chosen.versions), freed

        found = garbage.find(store, grace)
        pruned, freed, known = 0, sum(one.size for one in (*found.blobs, *found.leftovers)), {}
        for start in range(0, len(doomed), step := len(doomed) or 1 if dry_run else _PRUNED_TOGETHER):
            batch = partial(build, numbers=doomed[start : start + step])
            outcome = store.dry_run(actor, batch)[1] if dry_run else store.commit(actor, batch, durable=True)
            known[outcome[1]], pruned, freed = outcome[0], pruned + outcome[2], freed + outcome[3]
        if not dry_run:
            self._mirror.catch_up()
            garbage.condemn(store, actor.agent, found)
            self._scrubber.finish(actor.agent, known)
            self._scrubber.drop_packs()
            self._scrubber.clean_files()
            garbage.forget_the_dead(store)
        usage = (
            Usage(
                self._room.to_local(name) or name,
                *(count[key] for key in ("versions", "size", "pruned", "pruned_size")),
            )
            for name, count in sorted(counts.items())
        )
        return Cleanup(pruned, len(found.blobs) + len(found.leftovers), freed, tuple(usage), dry_run)

    def policy(
        self,
        prefix: object,
        keep: object,
        older_than: object,
        deleted: bool,
        records_older_than: object,
        needed: Callable[[Catalog, float], set[str]],
    ) -> Policy:
        now = self._store.clock()
        return Policy(
            self._room.to_global(self._reader.paths.prefix(prefix)),
            None if keep is None else checks.whole(keep, "keep", 1),
            None if older_than is None else now - checks.duration(older_than, "older_than"),
            deleted,
            None if records_older_than is None else now - checks.duration(records_older_than, "records_older_than"),
            needed,
        )

    def _judged(self, policy: Policy, actor: Actor, needed: set[str]) -> Iterator[tuple[Version, bool]]:
        def page(catalog: Catalog, after: int) -> tuple[int, list[tuple[Version, bool]]]:
            versions = catalog.versions(after, _PAGE)
            ours = (one for one in versions if paths.is_beneath(one.artifact.path, policy.prefix))
            judged = [(one, policy.prunes(catalog, one, needed)) for one in ours if actor.sees(one.artifact.user_id)]
            return versions[-1].artifact.seq if versions else 0, judged

        after, judged = self._store.read(partial(page, after=0))
        while after:
            yield from judged
            after, judged = self._store.read_cached(partial(page, after=after))

    def _capture(self, names: list[str]) -> None:
        """A person's latest edit, or a file that a crash left aside, becomes a version first, and so goes too."""
        if self._mirror.captures:
            self._mirror.catch_up()
            for path in names:
                if self._store.read_cached(partial(Catalog.head, path=path)):
                    self._mirror.before_write(path)


@contextlib.contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except WorkspaceError as error:
        raise type(error)(
            f"It is gone from every read, but its bytes are not all removed yet. {error.message}",
            "`workspace gc` finishes the erasure.",
        ) from error


def _require_erased(catalog: Catalog, path: str, actor: Actor) -> None:
    if path and not catalog.floor(path):
        raise lookup.not_found(catalog, Address(path=path), actor)


def _group(path: str, prefix: str) -> str:
    """The folder one level beneath the prefix, or two for records. Files that stand in the prefix share a row."""
    depth = prefix.count("/") + 2 if prefix else 1
    folders = path.split("/")[:-1]
    return "/".join(folders[: depth + (folders[depth - 1 : depth] == [paths.RECORDS])]) + "/"
