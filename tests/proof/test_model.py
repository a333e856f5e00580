"""Random histories, by two handles and through scopes and users, against a model of a few dicts."""

import contextlib
import itertools
import shutil
from dataclasses import dataclass
from unittest import mock

import pytest
from effort import LONG
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from workspace import Conflict, Denied, InvalidInput, LeaseLost, Locked, NotFound, Workspace
from workspace.agents.jobs import queue as queues
from workspace.api import records_of
from workspace.mirror import plain
from workspace.store import config
from workspace.store.content import changes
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
    user: str | None = None
    ended: bool = False


@dataclass(eq=False)
class Work:
    """A job. `test_job_model.py` has the rules of queues, and this is for how jobs fare among all else."""

    id: str
    payload: str
    attempt: int = 0
    claim: Grant | None = None
    is_done: bool = False

    def status(self, now):
        is_claimed = self.claim and not self.claim.ended and self.claim.expires > now
        return "done" if self.is_done else "running" if is_claimed else "ready"


@dataclass(frozen=True)
class View:
    """The part of the workspace that a call is made in, and the user it is made for."""

    folder: str = ""
    user: str | None = None

    def contains(self, path):
        return path.startswith(self.folder)

    def shows(self, path, owner):
        return self.contains(path) and (self.user is None or owner in (None, self.user))

    def local(self, path):
        return path.removeprefix(self.folder) or "/"

    def reaching(self, *paths):
        return self if all(map(self.contains, paths)) else View("", self.user)

    @contextlib.contextmanager
    def of(self, handle):
        with handle.acting(user_id=self.user):
            yield handle.scoped(self.folder) if self.folder else handle


VIEWS = [View(), View("d/"), View("", "ann"), View("", "bob"), View("d/", "ann")]
views = st.sampled_from([View(), *VIEWS])


class Machine(RuleBasedStateMachine):
    places = monkeypatch = caches = None

    def __init__(self):
        super().__init__()
        self.root, self.now, self.counter = next(self.places), 1_800_000_000.0, itertools.count()
        self.is_local = hasattr(self.root, "rglob")
        self.has_moved = False  # an earlier name does not count as deleted
        self.cache = [next(self.caches), next(self.caches)]
        self.handles = []
        self.versions = {path: {} for path in PATHS}  # number: (reference, bytes, the file that it is a version of)
        self.owners = {}  # by reference
        self.heads, self.highest, self.gone, self.grants = {}, dict.fromkeys(PATHS, 0), [], []
        self.work, self.claims = {view: [] for view in VIEWS}, []
        self.past = {}  # by seq, the reference and the bytes at each path
        self.snapshots, self.erased, self.last_erasure = {}, set(), 0

    @initialize(first_format=st.sampled_from([2, 2, 1]))
    def create(self, first_format):
        self.format = first_format
        with mock.patch.object(config, "FORMAT", first_format):
            self.handles = [self.open(0), self.open(1)]

    def open(self, side):
        self.monkeypatch.setenv("WORKSPACE_CACHE", self.cache[side])
        handle = Workspace(self.root, agent=f"side{side}")
        handle._access.store.clock = lambda: self.now
        return handle

    def teardown(self):
        try:
            assert all(handle.verify().ok for handle in self.handles[:1])
        finally:
            for handle in self.handles:
                handle.close()

    def fresh(self, size):
        return b"w%dx\n" % next(self.counter) * size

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

    def written(self, path, artifact, data, file=None, *, user=None):
        """A new file is `user`'s, and a new version stays its owner's."""
        self.highest[path] += 1
        assert artifact.version == self.highest[path]
        self.owners[artifact.ref] = self.owner(path) if path in self.heads else user
        assert artifact.user_id == self.owners[artifact.ref]
        file = file or (self.versions[path][self.heads[path]][2] if path in self.heads else artifact.ref)
        self.versions[path][artifact.version], self.heads[path] = (artifact.ref, data, file), artifact.version

    def latest(self, path):
        return self.versions[path][self.heads[path]][1] if path in self.heads else b""

    def owner(self, path):
        return self.owners[self.versions[path][self.heads[path]][0]] if path in self.heads else None

    def forget(self, must, may):
        for path, versions in self.versions.items():
            for number, (ref, _, _) in list(versions.items()):
                try:
                    self.handles[0].stat(ref)
                    assert not must(path, number)
                except NotFound:
                    assert may(path, number)
                    self.gone.append(versions.pop(number)[0])

    @rule(side=sides, view=views, path=paths, size=sizes, stale=st.sampled_from([None, None, 0, 1]), lease=some_lease)
    def put(self, side, view, path, size, stale, lease):
        data, expected = self.fresh(size), None if stale is None else self.heads.get(path, 0) + stale
        view = view.reaching(path)

        def call(lease):
            with view.of(self.handles[side]) as handle:
                return handle.put(view.local(path), data, if_version=expected, lease=lease)

        refusal = Conflict if stale else None
        if not view.shows(path, self.owner(path)):
            refusal = Denied
        if artifact := self.attempt(call, [path], self.grant(lease), refusal):
            assert artifact.path == view.local(path)
            self.written(path, artifact, data, user=view.user)

    @rule(side=sides, view=views, path=paths, size=sizes, times=st.sampled_from([1, 1, 5]), lease=some_lease)
    def append(self, side, view, path, size, times, lease):
        view = view.reaching(path)
        for _ in range(times):
            added = self.fresh(size)

            def call(lease, added=added):
                with view.of(self.handles[side]) as handle:
                    return handle.append(view.local(path), added, lease=lease)

            refusal = None if view.shows(path, self.owner(path)) else Denied
            if artifact := self.attempt(call, [path], self.grant(lease), refusal):
                self.written(path, artifact, self.latest(path) + added, user=view.user)

    @rule(side=sides, path=paths, at=st.sampled_from([0.5, 1]))
    def edit_a_little(self, side, path, at):
        old = self.latest(path)
        cut = old.rfind(b"\n", 0, int(len(old) * at)) + 1
        data = old[:cut] + self.fresh(1) + old[cut:]
        if artifact := self.attempt(lambda _: self.handles[side].put(path, data), [path]):
            self.written(path, artifact, data)

    @rule(side=sides)
    def upgrade(self, side):
        self.handles[side].upgrade()
        self.format = 2

    @rule(side=sides, view=views, path=paths, to=paths, lease=some_lease)
    def move(self, side, view, path, to, lease):
        if path == to or path not in self.heads:
            return
        view, owner = view.reaching(path, to), self.owner(path)

        def call(lease):
            with view.of(self.handles[side]) as handle:
                return handle.move(view.local(path), view.local(to), lease=lease)

        refusal = None
        if not view.shows(path, owner):
            refusal = NotFound
        elif to in self.heads:
            refusal = Conflict if view.shows(to, self.owner(to)) else Denied
        if artifact := self.attempt(call, [path, to], self.grant(lease), refusal):
            self.has_moved = True
            self.written(to, artifact, *self.versions[path][self.heads.pop(path)][1:], user=owner)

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
            self.written(kept, artifact, data)
            del self.heads[deleted]

    @rule(side=sides, view=views, path=st.sampled_from([*PATHS, "d/"]))
    def lock(self, side, view, path):
        view = view.reaching(path)

        def call(_):
            with view.of(self.handles[side]) as handle:
                return handle.acquire(view.local(path), ttl=60, timeout=0)

        if view.shows(path, self.owner(path)) and (lease := self.attempt(call, [path])):
            self.grants.append(Grant(lease.id, path, self.now + 60, view.user or self.owner(path)))

    @precondition(lambda self: self.grants)
    @rule(side=sides, index=st.integers(0, 3), renew=st.booleans())
    def renew_or_release(self, side, index, renew):
        grant, handle = self.grant(index), self.handles[side]
        self.attempt(handle.renew if renew else handle.release, [], grant)
        grant.expires, grant.ended = self.now + 60, grant.ended or not renew

    @rule(side=sides, view=views)
    def claim_a_job(self, side, view):
        """Its lease joins the grants, so that writes present it and others renew and release it."""
        with view.of(self.handles[side]) as handle:
            if all(work.status(self.now) != "ready" for work in self.work[view]):
                assert handle.queue("q").claim() is None
                payload = self.fresh(1).decode()
                self.work[view].append(Work(handle.queue("q").add(payload, attempts=1000).id, payload))
            job = queues.claim(records_of(handle), "q", 0, 60, detached=True)  # so that it outlasts a reopening
            work = next(work for work in self.work[view] if work.status(self.now) == "ready")
            assert (job.id, job.payload) == (work.id, work.payload)
        if work.claim:
            work.claim.ended = True
        work.attempt, work.claim = work.attempt + 1, Grant(job.lease, "job", self.now + 60, view.user)
        self.grants.append(work.claim)
        self.claims.append((view, work, work.claim, job))

    @precondition(lambda self: self.claims)
    @rule(side=sides, index=st.integers(0, 3), path=st.sampled_from(PATHS[1:]))
    def finish_a_job(self, side, index, path):
        (view, work, claim, job), data = self.claims[-1 - index % len(self.claims)], self.fresh(1)

        def call(_):
            with view.of(self.handles[side]) as handle, handle.transaction() as tx:
                tx.put(view.local(path), data)
                tx.finish(job)
            return tx.artifacts[0]

        if artifact := self.attempt(call, [path], claim, None if view.shows(path, self.owner(path)) else Denied):
            self.written(path, artifact, data, user=view.user)
            work.is_done = claim.ended = True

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
                self.attempt(lambda _: self.written(path, head, data), [path])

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
            must=lambda path, number: deleted and path not in self.heads and not (self.has_moved or self.snapshots),
            may=lambda path, number: (deleted and path not in self.heads) or (keep and number <= last[path] - keep),
        )

    @rule(side=sides, path=paths)
    def erase(self, side, path):
        files = {file for _, _, file in self.versions[path].values()}
        if files and not self.rivals(PATHS):
            self.handles[side].erase(path)
            self.heads.pop(path, None)
            self.last_erasure, gone_before = self.handles[side]._access.last_seq(), len(self.gone)
            self.forget(
                must=lambda other, number: other == path,
                may=lambda other, number: self.versions[other][number][2] in files and self.heads.get(other) != number,
            )
            self.erased.update(self.gone[gone_before:])

    @rule(side=sides, name=st.sampled_from("xy"))
    def snapshot_or_drop(self, side, name):
        if self.format == 1:
            with pytest.raises(InvalidInput, match="upgrade"):
                self.handles[side].snapshot(name)
        elif self.snapshots.pop(name, None) is None:
            self.snapshots[name] = self.handles[side].snapshot(name).seq
        else:
            self.handles[side].drop_snapshot(name)

    def point(self, back, earliest=0):
        points = [seq for seq in self.past if seq >= earliest]
        return points[-1 - back % len(points)]

    def is_whole(self, seq):
        """False if the point has to be refused. One beside a pruned version may be refused too."""
        return not any(ref in self.gone and ref not in self.erased for ref, _ in self.past[seq].values())

    @rule(side=sides, view=views, back=st.integers(0, 20))
    def look_back(self, side, view, back):
        for point, seq in [(self.point(back), self.point(back)), *self.snapshots.items()]:
            with view.of(self.handles[side]) as handle:
                try:
                    past = handle.at(point)
                except NotFound:
                    assert point == seq and len(self.gone) > len(self.erased)
                    continue
                assert self.is_whole(seq)
                assert {one.path: (one.ref, past.get(one.path)) for one in past.list()} == {
                    view.local(path): (ref, data)
                    for path, (ref, data) in self.past[seq].items()
                    if ref not in self.erased and view.shows(path, self.owners[ref])
                }

    def undo(self, handle, **selection):
        """The model takes over what the undo wrote. Its callers say what that must come to."""
        before = handle._access.last_seq()
        done = handle.undo(skip_conflicts=True, **selection)
        files = {}
        for event in handle.events(before):
            path, artifact = event.path, event.artifact
            if event.kind == "delete":
                files[artifact.ref] = self.versions[path][self.heads.pop(path)][2]
            elif event.kind == "move":
                self.has_moved = True
                self.written(path, artifact, handle.get(artifact), files[artifact.parents[0]], user=artifact.user_id)
            else:
                earlier = [file for _, _, file in self.versions[path].values()]
                self.written(path, artifact, handle.get(artifact), (earlier or [None])[-1], user=artifact.user_id)
        return done

    def contents(self):
        return {path: self.latest(path) for path in self.heads}

    @precondition(lambda self: not self.rivals(PATHS))
    @rule(side=sides, back=st.integers(0, 10))
    def roll_back(self, side, back):
        seq = self.point(back, self.last_erasure)
        try:
            done = self.undo(self.handles[side], since=seq)
        except NotFound:
            assert len(self.gone) > len(self.erased) and seq not in self.snapshots.values()
        else:
            assert (done.conflicts, self.contents()) == ((), {path: data for path, (_, data) in self.past[seq].items()})

    @precondition(lambda self: not self.rivals(PATHS))
    @rule(side=sides, whose=sides, back=st.integers(0, 10), redo=st.booleans())
    def undo_one_side(self, side, whose, back, redo):
        handle, before = self.handles[side], self.contents()
        selection = {"by": f"side{whose}", "since": self.point(back, self.last_erasure)}
        others = [event for event in handle.events(selection["since"]) if event.agent != f"side{whose}"]
        was_undone = any(event.label for event in others)
        done = self.undo(handle, **selection)
        for event in others:  # every word is written once, so one that is new in another's version is theirs
            if (
                event.kind == "put"
                and not was_undone
                and event.artifact.version - 1 in self.versions.get(event.path, ())
            ):
                earlier = self.versions[event.path][event.artifact.version - 1][1]
                words = set(handle.get(event.artifact).split()) - set(earlier.split())
                words &= set(b" ".join(before.values()).split())
                assert words <= set(b" ".join(self.contents().values()).split())
        assert not self.undo(handle, **selection).files
        if redo and done.label:
            assert (self.undo(handle, label=done.label).conflicts, self.contents()) == ((), before)

    @rule(side=sides, view=views, path=paths)
    def search(self, side, view, path):
        with view.of(self.handles[side]) as handle:
            for number, (ref, data, _) in self.versions[path].items():
                found = [hit.artifact.ref for hit in handle.search(data.split()[0].decode())]
                assert (ref in found) == (self.heads.get(path) == number and view.shows(path, self.owners[ref]))

    @rule(side=sides, view=st.sampled_from(VIEWS[1:]))
    def nothing_leaks(self, side, view):
        shown = {
            ref
            for path, versions in self.versions.items()
            for ref, _, _ in versions.values()
            if view.shows(path, self.owners[ref])
        }
        heads = {view.local(path): number for path, number in self.heads.items() if view.shows(path, self.owner(path))}
        locks = [one for one in self.rivals(PATHS) if one.expires > self.now and view.shows(one.path, one.user)]
        with view.of(self.handles[side]) as handle:
            assert {one.path: one.version for one in handle.list()} == heads
            assert {one.path for one in handle.locks()} == {view.local(one.path) for one in locks}
            written = [event.artifact for event in handle.events() if event.kind in ("put", "move")]
            assert {one.ref for one in written if ".conflict-" not in one.path} == shown
            for ref in self.owners.keys() - shown:
                with pytest.raises(NotFound):
                    handle.get(ref)

    @invariant()
    def the_store_is_the_model(self):
        handle = self.handles[next(self.counter) % 2]
        assert {one.path: one.version for one in handle.list()} == self.heads
        assert {one.path for one in handle.locks()} == {g.path for g in self.rivals(PATHS) if g.expires > self.now}
        self.past[handle._access.last_seq()] = {path: self.versions[path][n][:2] for path, n in self.heads.items()}
        for path, versions in self.versions.items():
            assert all(handle.get(ref) == data for ref, data, _ in versions.values())
            if self.is_local:
                file = self.root / path
                assert file.read_bytes() == versions[self.heads[path]][1] if path in self.heads else not file.exists()
        for view in {view for view, *_ in self.claims}:
            with view.of(handle) as within:
                found = [(job.payload, job.status, job.attempt) for job in within.queue("q").jobs()]
            assert found == [(work.payload, work.status(self.now), work.attempt) for work in self.work[view]]
        for ref in self.gone[-2:]:
            with pytest.raises(NotFound, match="was (erased|pruned)"):
                handle.get(ref)


@pytest.fixture
def explore(root, tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(changes, "RADIX", 2)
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

    def without_the_check(draft, catalog, content, actor, *rest):
        real(draft, catalog, content, type(actor)(actor.agent, actor.user_id), *rest)
        draft.actor = actor

    monkeypatch.setattr(Draft, "__init__", without_the_check)
    with pytest.raises((pytest.fail.Exception, Locked, Conflict, NotFound)) as caught:
        explore(200, phases=[Phase.generate], report_multiple_bugs=False)
    assert any(entry.name == "attempt" for entry in caught.traceback)
