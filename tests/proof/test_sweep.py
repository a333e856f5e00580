"""Every storage call of every operation fails in turn, in every way. Then the workspace is opened and checked."""

import contextlib
import itertools
import os
from unittest import mock

import fsspec
import pytest
from effort import LONG
from faults import WAYS, Died, Fault, Platter

from workspace import OutcomeUnknown, Workspace, WorkspaceError
from workspace.backends.disk import Disk
from workspace.store.journal.bucket import journal
from workspace.store.log import appender

BIG = b"large " * 2000


def transaction(ws):
    with ws.transaction() as tx:
        tx.put("a", BIG + b"!")
        tx.move("b", "c")


OPERATIONS = {
    "put": lambda ws: ws.put("a", "new"),
    "update": lambda ws: ws.update("b", lambda old: old + b"!"),
    "transaction": transaction,
    "lock": lambda ws: ws.acquire("a"),
    "erase": lambda ws: ws.erase("a"),
    "gc": lambda ws: ws.gc(keep=1),
}


def prepared(place):
    ws = Workspace(place)
    with ws.transaction() as tx:
        for path, data in (("a", b"zq9x" + BIG), ("a", "zq9x"), ("b", BIG)):
            tx.put(path, data)
    getattr(ws._access.mirror, "flush", lambda: None)()
    return ws


def state(ws):
    versions = [event.artifact for event in ws.events() if event.kind in ("put", "move")]
    return [(one.path, one.version, ws.get(one)) for one in versions], [one.path for one in (*ws.list(), *ws.locks())]


def stored_bytes(ws):
    storage = ws._access.store.storage
    return b"".join(
        storage.read(f"{folder}/{one.name}") for folder in ("log", "blobs") for one in storage.listing(folder)
    )


def sweep(places, operation, ways, monkeypatch):
    with prepared(next(places)) as ws:
        before = state(ws)
        OPERATIONS[operation](ws)
        after = state(ws)
    for way in ways:
        for n in itertools.count(1):
            ws = prepared(place := next(places))
            platter = Platter(place, monkeypatch) if way == "power" else None
            fault = Fault(ws, n, "dies" if platter else way)
            try:
                OPERATIONS[operation](ws)
                allowed = [after]
            except (Died, OutcomeUnknown):
                allowed = [before, after]
            except WorkspaceError:
                allowed = [before, after] if operation in ("erase", "gc") else [before]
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
                assert operation != "erase" or found == before or b"zq9x" not in stored_bytes(again), (way, n)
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


@pytest.mark.parametrize("operation", OPERATIONS)
def test_on_a_disk(directories, operation, monkeypatch):
    sweep(directories, operation, (*WAYS, "power"), monkeypatch)


@pytest.mark.parametrize("operation", OPERATIONS)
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
