"""Every storage call of every operation fails in turn, in every way. Then the workspace is opened and checked."""

import contextlib
import itertools
import os
from unittest import mock

import fsspec
import pytest
from effort import LONG
from faults import WAYS, Died, Fault, Platter
from measures import decoded_bytes

from workspace import OutcomeUnknown, Workspace, WorkspaceError
from workspace.agents.jobs import queue as queues
from workspace.api import records_of
from workspace.backends.disk import Disk
from workspace.store import config
from workspace.store.journal.bucket import journal
from workspace.store.log import appender
from workspace.upkeep import cleanup

BIG = b"large " * 2000
LINES = b"".join(b"line %d\n" % n for n in range(1500))


def transaction(ws):
    with ws.transaction() as tx:
        tx.put("a", BIG + b"!")
        tx.move("b", "c")


def claim(ws):
    """One that belongs to no process, so that it is the same to the handle that looks afterwards."""
    return queues.claim(records_of(ws), "q", 0, 900, detached=True)


def finish(ws):
    with ws.transaction() as tx:
        tx.append("b", "output")
        tx.finish(ws.claimed, "result")


OPERATIONS = {
    "put": lambda ws: ws.put("a", "new"),
    "update": lambda ws: ws.update("b", lambda old: old + b"!"),
    "transaction": transaction,
    "append": lambda ws: ws.append("b", BIG),
    "edit": lambda ws: ws.put("b", b"edited " + BIG),
    "the append that joins a run": lambda ws: ws.append("log", BIG),
    "gc of bases": lambda ws: ws.gc(keep=1),
    "erase of a base": lambda ws: ws.erase("a"),
    "upgrade": lambda ws: ws.upgrade(),
    "undo": lambda ws: ws.undo(by="coder"),
    "snapshot": lambda ws: ws.snapshot("now"),
    "gc beside a snapshot": lambda ws: ws.gc(keep=1),
    "claim of a job": claim,
    "end of a job": finish,
    "lock": lambda ws: ws.acquire("a"),
    "erase": lambda ws: ws.erase("a"),
    "gc": lambda ws: ws.gc(keep=1),
}
_SLOW = ("the append that joins a run", "gc of bases", "erase of a base", "undo", "gc beside a snapshot")
EACH = [pytest.param(name, marks=[pytest.mark.slow] if name in _SLOW else []) for name in OPERATIONS]


def prepared(place, operation):
    with mock.patch.object(config, "FORMAT", 1 if operation == "upgrade" else config.FORMAT):
        ws = Workspace(place)
    with ws.transaction() as tx:
        for path, data in (("a", b"zq9u" + BIG), ("a", "zq9u"), ("b", BIG)):
            tx.put(path, data)
        for _ in range(16 if "run" in operation else 0):
            tx.append("log", "line\n")
    if "base" in operation:
        ws.append("b", "more")
        ws.put("a", b"zq9u" + BIG)
        ws.put("a", BIG)
        ws.move("a", "moved")
    if operation in ("undo", "gc beside a snapshot"):
        ws.put("text", LINES)
        ws.snapshot("then")
        with ws.acting(agent="coder"), ws.transaction() as tx:
            tx.put("text", b"first\n" + LINES)
            tx.move("b", "c")
            tx.delete("a")
        ws.append("text", "last\n")
    if "job" in operation:
        ws.queue("q").add("follower", after=ws.queue("q").add("first"))
        ws.claimed = claim(ws) if operation == "end of a job" else None
    getattr(ws._access.mirror, "flush", lambda: None)()
    return ws


def state(ws):
    versions = [event.artifact for event in ws.events() if event.kind in ("put", "move")]
    past = [(one.name, [file.path for file in ws.at(one).list()]) for one in ws.snapshots()]
    present = [one.path for one in (*ws.list(), *ws.locks())]
    jobs = [(job.payload, job.status, job.attempt, job.result) for job in ws.queue("q").jobs()]
    return [(one.path, one.version, ws.get(one)) for one in versions], present, past, jobs


def sweep(places, operation, ways, monkeypatch):
    with prepared(next(places), operation) as ws:
        before = state(ws)
        OPERATIONS[operation](ws)
        after = state(ws)
    for way in ways:
        for n in itertools.count(1):
            ws = prepared(place := next(places), operation)
            platter = Platter(place, monkeypatch) if way == "power" else None
            fault = Fault(ws, n, "dies" if platter else way)
            try:
                with mock.patch.object(cleanup, "warn") as warned:
                    OPERATIONS[operation](ws)
                if warned.called:  # `gc` has said that some bases wait for the next one, which must finish the work
                    fault.armed = False
                    OPERATIONS[operation](ws)
                allowed = [after]
            except (Died, OutcomeUnknown):
                allowed = [before, after]
            except WorkspaceError:
                allowed = [before, after] if operation.startswith(("erase", "gc")) else [before]
            fault.armed = False
            if fault.way != "dies":
                assert state(ws) in allowed, (way, n)
            with contextlib.suppress(Died):
                ws.close()
            ws._access.store.liveness.leave()
            if platter:
                platter.cut_the_power()
            with Workspace(place) as again:
                found = state(again)
                assert found in allowed, (way, n)
                again.gc(grace=0)
                assert (state(again), again.verify().ok, again.put("z", "goes on").version) == (found, True, 1), (
                    way,
                    n,
                )
                assert "erase" not in operation or found == before or b"zq9u" not in decoded_bytes(again), (way, n)
                again.upgrade()
                assert b'"format":2' in again._access.store.storage.read("config.json")
            if not fault.struck:
                assert n > 1
                break


@pytest.fixture
def directories(tmp_path, monkeypatch):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 100)  # so that every operation also starts a segment
    with mock.patch.object(os, "fsync"), mock.patch.object(os, "fdatasync", create=True):  # `Platter` has the truth
        yield (tmp_path / str(n) for n in itertools.count())


@pytest.fixture
def memory(tmp_path):
    yield (f"memory://{tmp_path.name}/{n}" for n in itertools.count())
    fsspec.filesystem("memory").rm(f"/{tmp_path.name}", recursive=True)


@pytest.mark.parametrize("operation", EACH)
def test_on_a_disk(directories, operation, monkeypatch):
    sweep(directories, operation, (*WAYS, "power"), monkeypatch)


@pytest.mark.parametrize("operation", EACH)
def test_in_a_bucket_in_memory(memory, operation, monkeypatch):
    sweep(memory, operation, ("not done", "done", "resent", "dies"), monkeypatch)


@pytest.mark.backends("s3")
@pytest.mark.parametrize("operation", OPERATIONS if LONG else ["transaction"])
def test_on_s3(root, operation, monkeypatch):
    sweep((root / str(n) for n in itertools.count()), operation, ("not done", "done", "resent", "dies"), monkeypatch)


@pytest.mark.parametrize("unsynced", ["log/", "blobs/"])
def test_it_catches_a_missing_sync(directories, monkeypatch, unsynced):
    real = Disk.sync
    skipping = lambda disk, name, **options: name.startswith(unsynced) or real(disk, name, **options)  # noqa: E731
    monkeypatch.setattr(Disk, "sync", skipping)
    with pytest.raises((AssertionError, WorkspaceError), match="power|is missing|damaged"):
        sweep(directories, "transaction", ["power"], monkeypatch)


def test_it_catches_a_missing_read_back(memory, monkeypatch):
    real = journal.BucketJournal._create_segment
    monkeypatch.setattr(
        journal.BucketJournal,
        "_create_segment",
        lambda self, segment, _, fairness: real(self, segment, "other", fairness),
    )
    with pytest.raises(AssertionError, match="resent"):
        sweep(memory, "put", ["resent"], monkeypatch)
