"""Every call that a search makes to tantivy, the index's table or the storage fails in turn, in every way.

The search must be right or fail, later ones must be right, and no healthy part may be lost.
"""

import builtins
import errno
import itertools
import math
import os
import shutil
import sys
from types import SimpleNamespace

import pytest
import tantivy
from effort import LONG
from faults import Died, Fault

from workspace import Unavailable, Workspace, WorkspaceError
from workspace.search import index, parts, shelves
from workspace.search.reading import Allowance

WAYS = ("not done", "done", "twice", "full", "dies")
WRITES = ("create", "writer", "commit", "wait_merging_threads", "write")
CALLS = (*WRITES, "open", "reload", "add_document", "read")


class IndexFault:
    """At call `n`: it is "not done", with no reason given; it is "done" and reported failed; it and the next lack a
    file descriptor ("twice"); the disk is "full" from then on; or the process "dies"."""

    def __init__(self, patch, n, way):
        self.left, self.way, self.struck = n, way, 0

        def create(schema, path=None):
            return Proxy(self.call("create", tantivy.Index, schema, path), self) if path else tantivy.Index(schema)

        def open_table(path, mode):
            return self.call("write" if "w" in mode else "read", builtins.open, path, mode)

        create.open = lambda path: Proxy(self.call("open", tantivy.Index.open, path), self)
        patch.setattr(shelves, "tantivy", SimpleNamespace(Index=create))
        patch.setattr(parts, "open", open_table, raising=False)

    def call(self, name, real, *args):
        self.left -= name in CALLS
        lasts = {"twice": self.struck < 2, "full": name in WRITES, "dies": True}.get(self.way, not self.struck)
        if name not in CALLS or self.left > 0 or not lasts:
            return real(*args)
        self.struck += 1
        if self.way == "dies":
            raise Died
        if self.way == "done" and name not in ("read", "write"):
            real(*args)
        number = {"twice": errno.EMFILE, "full": errno.ENOSPC}.get(self.way, errno.EIO)
        if name in ("read", "write"):
            raise OSError(number, os.strerror(number))
        raise ValueError("An index writer was killed" if number == errno.EIO else f"IO error (os error {number})")


class Proxy:
    def __init__(self, real, fault):
        self._real, self._fault = real, fault

    def __getattr__(self, name):
        def call(*args):
            result = self._fault.call(name, getattr(self._real, name), *args)
            return Proxy(result, self._fault) if name == "writer" else result

        return call


def found(ws):
    return sorted(hit.artifact.path for hit in ws.search("needle"))


def folders(place):
    return {file.parent.name for file in place.glob(".workspace/cache/index*/*/meta.json")}


@pytest.fixture
def places(tmp_path, monkeypatch):
    """Copies of a workspace whose index is behind: each state's name gives an endless supply."""
    monkeypatch.setattr(index, "_PAUSES", (0, 0, 0, 0))

    def copies(state):
        if state != "recent":
            monkeypatch.setattr(index, "USUAL", Allowance(0, 0, math.inf))
        with Workspace(tmp_path / "original", durable=False) as ws:
            for path in "abc":
                ws.put(path, "needle")
            if state != "unbuilt":
                found(ws)
            ws.put("a", "no longer")
            ws.move("b", "d")
        for n in itertools.count():
            yield shutil.copytree(tmp_path / "original", tmp_path / str(n))

    return copies


def sweep(places, way, monkeypatch):
    for n, place in enumerate(places, 1):
        healthy = folders(place)
        with Workspace(place, durable=False) as ws:
            with monkeypatch.context() as patch:
                fault = Fault(ws, n, "not done") if way == "storage" else IndexFault(patch, n, way)
                try:
                    assert found(ws) == ["c", "d"], (way, n)
                except (Died, WorkspaceError):
                    assert way in ("dies", "storage"), (way, n)
            fault.armed, fault.left = False, math.inf
            assert found(ws) == ["c", "d"], (way, n)
        with Workspace(place, durable=False) as again:
            assert found(again) == ["c", "d"], (way, n)
        assert healthy <= folders(place), (way, n)
        if not fault.struck:
            assert n > 1
            return


EVERY = [(state, way) for state in ("unbuilt", "behind", "recent") for way in (*WAYS, "storage")]
EVERY.remove(("recent", "full"))  # nothing is written
QUICK = [case for case in EVERY if case[0] == "behind"] + [("unbuilt", "full"), ("recent", "storage")]


@pytest.mark.parametrize(("state", "way"), EVERY if LONG else QUICK)
def test_the_index(places, state, way, monkeypatch):
    sweep(places(state), way, monkeypatch)


def test_it_catches_a_swallowed_commit(places, monkeypatch):
    real = IndexFault.call

    def swallowing(self, name, *args):
        try:
            return real(self, name, *args)
        except ValueError:
            if name != "commit":
                raise

    monkeypatch.setattr(IndexFault, "call", swallowing)
    with pytest.raises(AssertionError, match="not done"):
        sweep(places("behind"), "not done", monkeypatch)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs resource limits")
@pytest.mark.parametrize("limit", ["RLIMIT_NOFILE", "RLIMIT_FSIZE"])
def test_under_real_limits(places, spawn, finish, limit):
    """With ever more descriptors to spare, or ever larger files allowed, so that each call in turn really fails."""
    place = next(places("behind"))
    healthy = folders(place)
    child = spawn(
        f"""
import logging, resource
logging.disable()
from workspace import WorkspaceError
from workspace.search import index
index.USUAL, index._PAUSES, index.REST_SECONDS = index.Allowance(0, 0, 0), (0, 0, 0, 0), 0
own = Workspace({str(place)!r}, durable=False)
own.search("needle")
usual = resource.getrlimit(resource.{limit})
for spare in range(12):
    own.put("e", f"needle mark{{spare}}x")
    low = 2 ** spare if "FSIZE" in "{limit}" else len(os.listdir("/proc/self/fd")) - 1 + spare
    resource.setrlimit(resource.{limit}, (low, usual[1]))
    try:
        outcome = len(own.search(f"mark{{spare}}x"))
    except WorkspaceError as error:
        outcome = type(error).__name__
    resource.setrlimit(resource.{limit}, usual)
    print(outcome, len(own.search(f"mark{{spare}}x")))
"""
    )
    outcomes = finish(child)[0].splitlines()
    assert outcomes[-1] == "1 1" and set(outcomes) <= {"1 1", f"{Unavailable.__name__} 1"}
    assert healthy <= folders(place)
