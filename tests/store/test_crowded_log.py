"""Many writers on one disk: they share their syncs, and one that is suspended holds up no reader."""

import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from helpers import until

from workspace import Corrupt, OutcomeUnknown, Workspace
from workspace.backends import database, disk
from workspace.store import config
from workspace.store.log import lines


@pytest.fixture
def platter(root, monkeypatch):
    """Gets the log as each slow sync found it when it began, which is all that the sync is sure to cover."""
    synced = []

    def slow(_):
        log = b"".join(file.read_bytes() for file in sorted((root / ".workspace/log").glob("*.jsonl")))
        time.sleep(0.02)
        synced.append(log)

    monkeypatch.setattr(disk, "sync_file", slow)
    return synced


def write_in_threads(handles, platter):
    def write(n):
        for round in range(8):
            ref = handles[n % len(handles)].put(f"{n}/{round}", "x").ref
            assert any(ref.encode() in log for log in platter), "acknowledged before it was synced"

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(write, range(12)))


@pytest.mark.parametrize("handles", [1, 4])
def test_a_commit_returns_only_after_a_sync_that_began_after_it_and_many_share_one(connect, platter, handles):
    opened = [connect() for _ in range(handles)]
    platter.clear()
    write_in_threads(opened, platter)
    assert len(platter) < 96 * 0.75
    assert (len(connect().list()), opened[0].verify().ok) == (96, True)


def test_format_1_gets_no_mark_that_its_first_reader_would_take_for_damage(root, platter):
    with mock.patch.object(config, "FORMAT", 1):
        Workspace(root).close()
    with Workspace(root) as ws:
        write_in_threads([ws], platter)
    seq = 0
    for fields in map(lines.decode, (root / ".workspace/log/0000000001.jsonl").read_bytes().splitlines()):
        seq += len(fields.get("changes", ()))
        assert fields.get("synced", seq) == seq


def test_damage_before_a_mark_that_lags_is_found_and_what_follows_it_is_a_tail(root):
    with Workspace(root, durable=False) as ws:
        ws.put("a", "first"), ws.put("b", "second")
    segment = root / ".workspace/log/0000000001.jsonl"
    *kept, _ = segment.read_bytes().splitlines(keepends=True)
    log = b"".join(kept) + lines.encode({"synced": 1})

    def listed(data):
        segment.write_bytes(data)
        for file in (root / ".workspace/cache").glob("catalog*"):
            file.unlink()
        with Workspace(root, plain_files=False) as ws:
            return [one.path for one in ws.list()]

    assert (listed(log), listed(log.replace(b"second", b"broken"))) == (["a", "b"], ["a"])
    with pytest.raises(Corrupt):
        listed(log.replace(b"first", b"wrong"))


def test_a_shared_sync_that_fails_is_an_unknown_outcome(ws, monkeypatch):
    ws.put("a", "x")
    ws._access.store.journal._syncs.get()._company_until = float("inf")
    monkeypatch.setattr(disk, "sync_file", mock.Mock(side_effect=OSError(5, "I/O error")))
    with pytest.raises(OutcomeUnknown):
        ws.put("a", "y")


def test_a_reader_does_not_wait_for_a_writer_that_stands_still_in_the_databases(ws, root, monkeypatch):
    ws.put("a", "old")
    stops = mock.patch("workspace.store.catalog.replay.advance", side_effect=sqlite3.ProgrammingError)
    with stops, pytest.raises(sqlite3.ProgrammingError):
        ws.put("a", "new")  # which is in the log, and in neither database
    files = [*root.glob(".workspace/cache/catalog*.db"), *root.glob(".workspace/folder/checkouts*.db")]
    hold = "[sqlite3.connect(file).execute('BEGIN IMMEDIATE') for file in sys.argv[1:]]"
    code = f"import sqlite3, sys; held = {hold}; print(flush=True); sys.stdin.read()"
    monkeypatch.setattr(database, "_PATIENT_SECONDS", 3600)  # so that a reader who waits never answers
    holder = subprocess.Popen([sys.executable, "-c", code, *files], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    with holder, Workspace(root) as reader:
        assert (reader.get("a"), reader._access.store.database.private) == (b"new", True)
        holder.stdin.close()
        until(lambda: reader.list() and not reader._access.store.database.private)
