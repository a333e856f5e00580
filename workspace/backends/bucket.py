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
_AT_ONCE = 16
_RACERS, _RACES = 4, 3


class Bucket:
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
        with _unseen():
            self.objects.put(f"{META}/{name}", chunks)

    def sync(self, name: str, *, new: bool = False) -> None:
        """An object is durable once it is there."""

    def listing(self, folder: str, after: str = "") -> Iterator[Stored]:
        prefix = f"{META}/{folder}/"
        for found in self.objects.listing(prefix, after and prefix + after):
            yield Stored(found.key.removeprefix(prefix), found.size, found.modified)

    def delete(self, name: str) -> None:
        self.objects.delete(f"{META}/{name}")

    def delete_many(self, names: Sequence[str]) -> None:
        with Pool(_AT_ONCE) as pool:
            list(pool.map(self.delete, names))

    def rewrite(self, changes: Mapping[str, Callable[[bytes], bytes]]) -> None:
        def one(name: str) -> None:
            while found := self.objects.head(key := f"{META}/{name}"):
                with contextlib.suppress(Changed):  # by another eraser, whose blanks must stay
                    if (new := changes[name](old := self.objects.get(key, expect=found.tag))) != old:
                        self.objects.put(key, [new], found.tag)
                    if self.objects.conditional or new == old:
                        return
            raise Missing(name)

        self.check_usable()
        with _unseen(), Pool(_AT_ONCE) as pool:
            list(pool.map(one, changes))

    def plain_objects(self) -> Iterator[Object]:
        """All that is outside `.workspace/`, which is skipped without being listed."""
        yield from itertools.takewhile(lambda found: found.key < f"{META}/", self.objects.listing(""))
        yield from (found for found in self.objects.listing("", f"{META}/~") if found.key >= f"{META}0")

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
            self.objects.abort(one.name, one.upload) if one.upload else self.delete(one.name)

    def unreachable_copies(self) -> list[str]:
        versioning = {
            True: ["The bucket keeps versions of its objects, and so has the old bytes until those expire."],
            None: ["If the bucket keeps versions of its objects, it has the old bytes until those expire."],
            False: [],
        }
        return [
            "Other hosts' caches keep their copies until they next read.",
            *versioning[self.objects.keeps_versions()],
        ]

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
        with _unseen():
            if expect != ABSENT:
                obeyed = not self.objects.conditional or not self._accepts(_PROBE, f'"{"0" * 32}"')
            else:
                obeyed = not (self._accepts(_PROBE, ABSENT) and self._accepts(_PROBE, ABSENT))
                obeyed = obeyed and (self.objects.conditional or all(self._has_one_winner() for _ in range(_RACES)))
        if not obeyed:
            with contextlib.suppress(WorkspaceError):
                self.objects.delete(_PROBE)
            raise InvalidInput(
                f"The server of {self.location} does not enforce {condition}, so writers would lose commits.",
                "use a store with conditional writes, such as Amazon S3 or MinIO.",
            )
        self._probed.add(condition)
        self._note_probed(condition)

    def _accepts(self, key: str, expect: str) -> bool:
        try:
            self.objects.put(key, [b"Tests conditional writes.\n"], expect)
        except Changed:
            return False
        except UnsupportedHeader:
            self.objects.put(key, [b""])  # raises if it is something else that the server lacks
        return True

    def _has_one_winner(self) -> bool:
        key = f"{_PROBE}-{os.urandom(8).hex()}"
        with Pool(_RACERS) as pool:
            winners = sum(pool.map(lambda _: self._accepts(key, ABSENT), range(_RACERS)))
        self.objects.delete(key)
        return winners <= 1

    def _note_probed(self, condition: str) -> None:
        if self._local:
            with contextlib.suppress(OSError), open(f"{self._local}/{condition}", "w"):
                pass


@contextlib.contextmanager
def _unseen() -> Iterator[None]:
    """Around writes that no commit names, of which it does not matter whether they landed."""
    try:
        yield
    except OutcomeUnknown as error:
        raise Unavailable(error.message, error.hint) from error
