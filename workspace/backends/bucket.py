"""Storage in an object store, with this host's own files in the user's cache folder."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from workspace.backends.base import META, Missing, Polling, Stored
from workspace.backends.objects import ABSENT, Changed, Object, Objects, UnsupportedHeader
from workspace.backends.pools import Pool
from workspace.errors import Denied, InvalidInput, OutcomeUnknown, Unavailable, WorkspaceError

_PROBE = f"{META}/probe"
_THREADS = 16
_PROBE_WRITERS = 4
_PROBE_ROUNDS = 3


class Bucket:
    """The `Storage` that owns the objects beneath a bucket's `.workspace/`, and this host's cache folder for them.

    It checks that the server enforces conditional writes before anything relies on one.
    """

    polling = Polling(shortest=0.02, longest=1.0, slowing=0.25, per_waiter=0.05, claim=15.0)

    def __init__(self, location: str, objects: Objects) -> None:
        self.location, self.objects = location, objects
        self._local = ""
        self._probed: set[str] = set()

    def check_usable(self) -> None:
        self.probe("any tag")

    def open_cache(self, identity: str) -> None:
        """Choose the cache folder. Two workspaces that had the same location in turn must not share one."""
        import platformdirs

        base = os.environ.get("WORKSPACE_CACHE") or platformdirs.user_cache_dir("agent-workspace-store", False)
        user = 0 if sys.platform == "win32" else os.getuid()
        name = hashlib.sha256(f"{user} {self.objects.server} {self.location} {identity}".encode()).hexdigest()[:24]
        self._local = os.path.join(os.path.abspath(os.path.expanduser(base)), name)
        status = os.lstat(self.local)
        if sys.platform != "win32" and (status.st_uid != user or status.st_mode & 0o077):
            raise Denied(f"The cache {self._local} is open to other users.", "delete it, or set WORKSPACE_CACHE.")
        for condition in self._probed:
            self._note_probed(condition)

    @property
    def local(self) -> str:
        if not os.path.isdir(self._local):  # it may be deleted at any time
            try:
                os.makedirs(self._local, 0o700, exist_ok=True)
            except OSError as error:
                raise Denied(
                    f"Cannot make the cache {self._local}: {error.strerror}.",
                    "set WORKSPACE_CACHE to a folder of yours.",
                ) from error
        return self._local

    def now(self) -> float:
        return time.time() + self.objects.clock_offset

    def read(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        return self.objects.get(f"{META}/{name}", offset, length)

    def read_many(self, names: Sequence[str]) -> list[bytes | None]:
        return self.objects.get_many([f"{META}/{name}" for name in names])

    def file(self, name: str) -> str | None:
        return None

    def create(self, name: str, data: bytes) -> bool:
        self.probe(ABSENT)
        try:
            self.objects.put(f"{META}/{name}", [data], ABSENT)
        except Changed:
            return False
        return True

    def upload(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        with _outcome_is_irrelevant():
            self.objects.put(f"{META}/{name}", chunks)

    def sync(self, name: str, *, new: bool = False) -> None:
        """An object is durable once it is there."""

    def listing(self, folder: str, after: str = "") -> Iterator[Stored]:
        prefix = f"{META}/{folder}/"
        start_after = prefix + after if after else ""
        for found in self.objects.listing(prefix, start_after):
            yield Stored(found.key.removeprefix(prefix), found.size, found.modified)

    def delete(self, name: str) -> None:
        self.objects.delete(f"{META}/{name}")

    def delete_many(self, names: Sequence[str]) -> None:
        with Pool(_THREADS) as pool:
            list(pool.map(self.delete, names))

    def rewrite(self, changes: Mapping[str, Callable[[bytes], bytes]]) -> None:
        self.check_usable()
        with _outcome_is_irrelevant(), Pool(_THREADS) as pool:
            list(pool.map(self._rewrite_one, changes.keys(), changes.values()))

    def _rewrite_one(self, name: str, change: Callable[[bytes], bytes]) -> None:
        key = f"{META}/{name}"
        while True:
            found = self.objects.head(key)
            if found is None:
                raise Missing(name)
            # Another erasure may rewrite the object meanwhile. We then start again, so that its changes stay.
            with contextlib.suppress(Changed):
                old = self.objects.get(key, expect=found.tag)
                new = change(old)
                if new == old:
                    return
                self.objects.put(key, [new], found.tag)
                # Where the server does not check the tag, go round again to see that the change has held.
                if self.objects.conditional:
                    return

    def plain_objects(self) -> Iterator[Object]:
        """All that is outside `.workspace/`, which is skipped without being listed."""
        yield from itertools.takewhile(lambda found: found.key < f"{META}/", self.objects.listing(""))
        for found in self.objects.listing("", f"{META}/~"):
            if found.key >= f"{META}0":  # "0" is the character after "/"
                yield found

    def is_empty(self) -> bool:
        return all(found.key == _PROBE or found.key.endswith("/") for found in self.objects.listing(""))

    def leftovers(self) -> list[Stored]:
        """Only a copy from a disk brings any, and its segments come first."""
        found = itertools.islice(self.listing("log"), 1000)
        return [one._replace(name=f"log/{one.name}") for one in found if one.name.endswith((".tail", ".tmp"))]

    def unfinished(self) -> list[Stored]:
        return [Stored(one.key, 0, one.modified, one.tag) for one in self.objects.unfinished()]

    def discard(self, found: list[Stored]) -> None:
        for one in found:
            if one.upload:
                self.objects.abort(one.name, one.upload)
            else:
                self.delete(one.name)

    def unreachable_copies(self) -> list[str]:
        places = ["Other hosts' caches keep their copies until they next read."]
        keeps_versions = self.objects.keeps_versions()
        if keeps_versions is None:
            places.append("If the bucket keeps versions of its objects, it has the old bytes until those expire.")
        elif keeps_versions:
            places.append("The bucket keeps versions of its objects, and so has the old bytes until those expire.")
        return places

    def close(self) -> None:
        self.objects.close()

    def probe(self, expect: str) -> None:
        """Refuse a server that ignores `If-None-Match`, or with any other `expect`, `If-Match`.

        Each host asks once before it relies on one, since a copied workspace was created somewhere else.
        """
        condition = "If-None-Match" if expect == ABSENT else "If-Match"
        if condition in self._probed or (self._local and os.path.exists(f"{self._local}/{condition}")):
            return
        if expect != ABSENT:
            self.probe(ABSENT)
        with _outcome_is_irrelevant():
            is_enforced = self._enforces_if_none_match() if expect == ABSENT else self._enforces_if_match()
        if not is_enforced:
            with contextlib.suppress(WorkspaceError):
                self.objects.delete(_PROBE)
            raise InvalidInput(
                f"The server of {self.location} does not enforce {condition}, so writers would lose commits.",
                "use a store with conditional writes, such as Amazon S3 or MinIO.",
            )
        self._probed.add(condition)
        self._note_probed(condition)

    def _enforces_if_match(self) -> bool:
        if not self.objects.conditional:
            return True  # the client compares the tags itself
        wrong_tag = f'"{"0" * 32}"'
        return not self._accepts(_PROBE, wrong_tag)

    def _enforces_if_none_match(self) -> bool:
        # The first write may rightly create the object. The second must then be refused.
        if self._accepts(_PROBE, ABSENT) and self._accepts(_PROBE, ABSENT):
            return False
        return self.objects.conditional or all(self._has_one_winner() for _ in range(_PROBE_ROUNDS))

    def _accepts(self, key: str, expect: str) -> bool:
        try:
            self.objects.put(key, [b"Tests conditional writes.\n"], expect)
        except Changed:
            return False
        except UnsupportedHeader:
            self.objects.put(key, [b""])  # raises if it is something else that the server lacks
        return True

    def _has_one_winner(self) -> bool:
        """Whether at most one succeeds of several writers that create the same object at once."""
        key = f"{_PROBE}-{os.urandom(8).hex()}"
        with Pool(_PROBE_WRITERS) as pool:
            accepted = list(pool.map(lambda _: self._accepts(key, ABSENT), range(_PROBE_WRITERS)))
        self.objects.delete(key)
        return accepted.count(True) <= 1

    def _note_probed(self, condition: str) -> None:
        if self._local:
            with contextlib.suppress(OSError), open(f"{self._local}/{condition}", "w"):
                pass


@contextlib.contextmanager
def _outcome_is_irrelevant() -> Iterator[None]:
    """Around writes that no commit refers to. Whether they landed does not matter, so a failure is just that."""
    try:
        yield
    except OutcomeUnknown as error:
        raise Unavailable(error.message, error.hint) from error
