"""Random histories, by two handles, against a model of a few dicts."""

import itertools
import shutil
from dataclasses import dataclass

import pytest
from effort import LONG
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from workspace import Conflict, LeaseLost, Locked, NotFound, Workspace
from workspace.mirror import plain
from workspace.store.draft import Draft
from workspace.store.log import appender

PATHS = ["a", "d/b", "d/c"]
paths, sides, sizes = st.sampled_from(PATHS), st.integers(0, 1), st.sampled_from([1, 1, 2000])
some_lease = st.none() | st.integers(0, 3)


@dataclass(eq=False)
class Grant:
    id: str
    path: str
    expires: float
    ended: bool = False


class Machine(RuleBasedStateMachine):
    places = monkeypatch = caches = None

    def __init__(self):
        super().__init__()
        self.root, self.now, self.counter = next(self.places), 1_800_000_000.0, itertools.count()
        self.is_local = hasattr(self.root, "rglob")
        self.has_moved = False  # an earlier name does not count as deleted
        self.cache = [next(self.caches), next(self.caches)]
        self.handles = [self.open(0), self.open(1)]
        self.versions = {path: {} for path in PATHS}  # number: (reference, bytes, the file that it is a version of)
        self.heads, self.highest, self.gone, self.grants = {}, dict.fromkeys(PATHS, 0), [], []

    def open(self, side):
        self.monkeypatch.setenv("WORKSPACE_CACHE", self.cache[side])
        handle = Workspace(self.root, agent=f"side{side}")
        handle._access.store.clock = lambda: self.now
        return handle

    def teardown(self):
        try:
            assert self.handles[0].verify().ok
        finally:
            for handle in self.handles:
                handle.close()

    def fresh(self, size):
        return b"w%dx " % next(self.counter) * size

    def grant(self, index):
        return None if index is None or not self.grants else self.grants[-1 - index % len(self.grants)]

    def rivals(self, names, presented=None):
        standing = (grant for grant in self.grants if not grant.ended and grant is not presented)
        return [one for one in standing if any(n.startswith(one.path) or one.path.startswith(n) for n in names)]

    def attempt(self, call, names, lease=None, refusal=None):
        """Runs a write, and returns its result if the model lets it through."""
        rivals, errors = self.rivals(names, lease), (refusal,) if refusal else ()
        errors += (Locked,) if any(rival.expires > self.now for rival in rivals) else ()
        if errors := (LeaseLost,) if lease and lease.ended else errors:
            with pytest.raises(errors):
                call(lease and lease.id)
            return None
        result = call(lease and lease.id)
        for rival in rivals:
            rival.ended = True
        return result

    def written(self, artifact, data, file=None):
        path = artifact.path
        self.highest[path] += 1
        assert artifact.version == self.highest[path]
        file = file or (self.versions[path][self.heads[path]][2] if path in self.heads else artifact.ref)
        self.versions[path][artifact.version], self.heads[path] = (artifact.ref, data, file), artifact.version

    def forget(self, must, may):
        for path, versions in self.versions.items():
            for number, (ref, _, _) in list(versions.items()):
                try:
                    self.handles[0].stat(ref)
                    assert not must(path, number)
                except NotFound:
                    assert may(path, number)
                    self.gone.append(versions.pop(number)[0])

    @rule(side=sides, path=paths, size=sizes, stale=st.sampled_from([None, None, 0, 1]), lease=some_lease)
    def put(self, side, path, size, stale, lease):
        data, expected = self.fresh(size), None if stale is None else self.heads.get(path, 0) + stale

        def call(lease):
            return self.handles[side].put(path, data, if_version=expected, lease=lease)

        if artifact := self.attempt(call, [path], self.grant(lease), Conflict if stale else None):
            self.written(artifact, data)

    @rule(side=sides, path=paths, to=paths, lease=some_lease)
    def move(self, side, path, to, lease):
        if path != to and path in self.heads:
            refusal = Conflict if to in self.heads else None
            call = lambda lease: self.handles[side].move(path, to, lease=lease)  # noqa: E731
            if artifact := self.attempt(call, [path, to], self.grant(lease), refusal):
                self.has_moved = True
                self.written(artifact, *self.versions[path][self.heads.pop(path)][1:])

    @rule(side=sides, kept=paths, deleted=paths, size=sizes, lease=some_lease)
    def transaction(self, side, kept, deleted, size, lease):
        data = self.fresh(size)

        def call(lease):
            with self.handles[side].transaction(lease=lease) as tx:
                tx.put(kept, data)
                tx.delete(deleted)
            return tx.artifacts[0]

        refusal = None if deleted in (*self.heads, kept) else NotFound
        if artifact := self.attempt(call, [kept, deleted], self.grant(lease), refusal):
            self.written(artifact, data)
            del self.heads[deleted]

    @rule(side=sides, path=st.sampled_from([*PATHS, "d/"]))
    def lock(self, side, path):
        if lease := self.attempt(lambda _: self.handles[side].acquire(path, ttl=60, timeout=0), [path]):
            self.grants.append(Grant(lease.id, path, self.now + 60))

    @precondition(lambda self: self.grants)
    @rule(side=sides, index=st.integers(0, 3), renew=st.booleans())
    def renew_or_release(self, side, index, renew):
        grant, handle = self.grant(index), self.handles[side]
        self.attempt(handle.renew if renew else handle.release, [], grant)
        grant.expires, grant.ended = self.now + 60, grant.ended or not renew

    @rule(seconds=st.sampled_from([45, 3600, -3600]))
    def clock_jumps(self, seconds):
        self.now += seconds

    @precondition(lambda self: self.is_local and self.heads)
    @rule(side=sides, path=paths)
    def a_person_edits(self, side, path):
        if path in self.heads:
            handle, rivals = self.handles[side], self.rivals([path])
            (self.root / path).write_bytes(data := self.fresh(1))
            head = handle.stat(path)
            if any(rival.expires > self.now for rival in rivals):
                (copy,) = handle.list(glob="*.conflict-*")
                assert handle.get(copy) == data
                handle.delete(copy.path, lease=[rival.id for rival in rivals])
            else:
                self.attempt(lambda _: self.written(head, data), [path])

    @rule(side=sides, lose_the_cache=st.booleans())
    def reopen(self, side, lose_the_cache):
        self.handles[side].close()
        if lose_the_cache:
            shutil.rmtree(f"{self.handles[side]._access.store.storage.local}/cache")
        self.handles[side] = self.open(side)

    @rule(side=sides, keep=st.sampled_from([None, 1, 2]), deleted=st.booleans())
    def gc(self, side, keep, deleted):
        self.handles[side].gc(keep=keep, deleted=deleted)
        last = {path: max(versions, default=0) for path, versions in self.versions.items()}
        self.forget(
            must=lambda path, number: deleted and path not in self.heads and not self.has_moved,
            may=lambda path, number: (deleted and path not in self.heads) or (keep and number <= last[path] - keep),
        )

    @rule(side=sides, path=paths)
    def erase(self, side, path):
        files = {file for _, _, file in self.versions[path].values()}
        if files and not self.rivals(PATHS):
            self.handles[side].erase(path)
            self.heads.pop(path, None)
            self.forget(
                must=lambda other, number: other == path,
                may=lambda other, number: self.versions[other][number][2] in files and self.heads.get(other) != number,
            )

    @rule(side=sides, path=paths)
    def search(self, side, path):
        for number, (ref, data, _) in self.versions[path].items():
            found = [hit.artifact.ref for hit in self.handles[side].search(data.split()[0].decode())]
            assert (ref in found) == (self.heads.get(path) == number)

    @invariant()
    def the_store_is_the_model(self):
        handle = self.handles[next(self.counter) % 2]
        assert {one.path: one.version for one in handle.list()} == self.heads
        assert {one.path for one in handle.locks()} == {g.path for g in self.rivals(PATHS) if g.expires > self.now}
        for path, versions in self.versions.items():
            assert all(handle.get(ref) == data for ref, data, _ in versions.values())
            if self.is_local:
                file = self.root / path
                assert file.read_bytes() == versions[self.heads[path]][1] if path in self.heads else not file.exists()
        for ref in self.gone[-2:]:
            with pytest.raises(NotFound, match="was (erased|pruned)"):
                handle.get(ref)


@pytest.fixture
def explore(root, tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 1500)
    monkeypatch.setattr(Machine, "places", (root / str(n) for n in itertools.count()))
    monkeypatch.setattr(Machine, "caches", (str(tmp_path / f"cache/{n}") for n in itertools.count()))
    monkeypatch.setattr(Machine, "monkeypatch", monkeypatch)

    def run(examples, **options):
        chosen = settings(
            max_examples=examples, stateful_step_count=40, suppress_health_check=list(HealthCheck), **options
        )
        run_state_machine_as_test(Machine, settings=chosen)

    return run


@pytest.mark.backends("disk", "s3")
def test_random_histories(explore, backend):
    explore({"disk": 25, "s3": 4}[backend] * (10 if LONG else 1))


def test_it_catches_a_store_that_does_not_fence(explore, monkeypatch):
    real = Draft.__init__

    def without_the_check(draft, catalog, vault, actor, *rest):
        real(draft, catalog, vault, type(actor)(actor.agent, actor.user_id), *rest)
        draft.actor = actor

    monkeypatch.setattr(Draft, "__init__", without_the_check)
    with pytest.raises((pytest.fail.Exception, Locked, Conflict, NotFound)) as caught:
        explore(200, phases=[Phase.generate], report_multiple_bugs=False)
    assert any(entry.name == "attempt" for entry in caught.traceback)
