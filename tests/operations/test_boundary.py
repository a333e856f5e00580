"""Scopes, users and records keep out of each other's way, and the boundary between them stays in one place."""

import inspect
import pickle
import re
from pathlib import Path

import pytest

import workspace
from workspace import Conflict, Denied, InvalidInput, LeaseLost, Locked, NotFound


def test_a_block_s_lock_does_not_stop_writes_in_another_scope(ws):
    with ws.scoped("north").lock("plan.md"), ws.lock("notes.md"):
        assert ws.scoped("south").put("plan.md", "1").version == 1
        assert ws.scoped("north").put("plan.md", "1").version == 1


def test_a_write_through_a_scope_returns_what_is_stored(ws):
    scope = ws.scoped("north")
    assert scope.put("plan.md", "1", description="The plan", tags=["q3"], user_id="ann") == scope.stat("plan.md")


def test_a_lost_lock_stops_writes_in_every_scope(ws, other):
    with pytest.raises(LeaseLost), ws.lock("notes.md"):
        other.unlock("notes.md", force=True)
        ws.scoped("south").put("plan.md", "1")
    assert ws.list() == []


def test_a_once_only_tool_that_writes_through_a_scope_has_a_known_outcome(ws):
    @ws.tool(once=True)
    def invoice(client):
        return ws.scoped(client).put("invoice.md", "due").version

    assert [invoice("acme"), invoice("acme")] == [1, 1]
    assert ws.actions.list(status="unknown") == []


def test_closing_releases_the_locks_of_that_handle_s_blocks(ws, other):
    scope = ws.scoped("north")
    scope.lock("plan.md").__enter__()
    ws.scoped("south").lock("plan.md").__enter__()
    scope.close()
    assert [lock.path for lock in other.locks()] == ["south/plan.md"]
    ws.close()
    assert other.locks() == []


def test_a_forced_unlock_frees_nothing_beyond_the_scope(ws):
    ws.acquire("north/plan.md", "south/secret.md")
    with pytest.raises(Denied) as refusal:
        ws.scoped("north").unlock("plan.md", force=True)
    assert "secret" not in str(refusal.value)
    assert len(ws.locks()) == 2


def test_a_scope_in_another_case_is_another_scope(ws):
    ws.put("north/plan.md", "1")
    ws.acquire("north/plan.md")
    assert (ws.scoped("North").locks(), ws.scoped("North").list()) == ([], [])


def test_followers_hear_of_an_erasure_and_not_who_made_it_elsewhere(ws):
    last = ws.put("north/plan.md", "1").seq
    ws.erase("north/plan.md")
    assert [(event.kind, event.agent) for event in ws.events(last, prefix="north")] == [("erase", "writer")]
    assert [(event.kind, event.agent) for event in ws.scoped("south").events(last)] == [("erase", "")]


def test_an_erasure_s_report_cannot_be_used_to_guess_another_user_s_content(ws):
    ws.put("ann/pin.md", "1234" * 3000, user_id="ann")
    with ws.acting(user_id="bob"):
        ws.put("bob/right.md", "1234" * 3000)
        ws.put("bob/wrong.md", "4321" * 3000)
        assert ws.erase("bob/right.md", dry_run=True).remains == ws.erase("bob/wrong.md", dry_run=True).remains


@pytest.mark.parametrize("kind", ["action", "task", "step"])
def test_metadata_does_not_decide_a_record_s_kind(ws, kind):
    metadata = {"record": kind, "status": "running"}
    ws.put("south/notes.md", "quince", metadata=metadata)
    ws.scoped("north").memory.store("likes quince", metadata=metadata)
    assert len(ws.scoped("south").search("quince")) == len(ws.scoped("north").memory.search("quince")) == 1
    assert ws.gc(records_older_than=0).pruned == 0
    assert (ws.scoped("north").actions.list(), ws.scoped("north").tasks()) == ([], [])


def test_a_damaged_document_is_a_named_gap(ws, root):
    ws.put("bad.md", "quince " * 3000)
    (blob,) = (root / ".workspace/blobs").iterdir()
    ws.put("good.md", "quince jam")
    blob.chmod(0o644)
    blob.write_bytes(b"x" * 21000)
    found = str(ws.grep("quince"))
    assert "quince jam" in found and "bad.md" in found
    hits = ws.search("quince")
    assert [hit.artifact.path for hit in hits] == ["good.md"] and "bad.md" in hits.note


def test_errors_carry_their_fields_even_through_a_pickle(ws, other):
    stored = ws.put("north/plan.md", "1")
    scope = other.scoped("north")

    def raised(kind, call):
        with pytest.raises(kind) as caught:
            call()
        return pickle.loads(pickle.dumps(caught.value))

    conflict = raised(Conflict, lambda: scope.put("plan.md", "2", if_version=0))
    assert (conflict.path, conflict.current.ref) == ("plan.md", stored.ref)
    assert raised(NotFound, lambda: scope.get("gone.md")).path == "gone.md"
    assert raised(InvalidInput, lambda: scope.move("plan.md", "plan.md")).path == "plan.md"
    lease = ws.acquire("north/plan.md")
    locked = raised(Locked, lambda: scope.put("plan.md", "2"))
    assert (locked.path, locked.holder, locked.expires) == ("plan.md", "writer", lease.expires)


def test_paths_are_translated_only_at_the_boundary():
    package = Path(workspace.__file__).parent
    translating = {
        file.relative_to(package).as_posix()
        for file in package.rglob("*.py")
        if re.search(r"\.to_(global|local)\b", file.read_text())
    }
    assert translating == {
        "store/scope.py",
        "store/catalog/scoped.py",
        "store/catalog/scoped_history.py",
        "store/draft.py",
        "operations/scoped_store.py",
        "local.py",
    }


def public_methods(ws):
    kinds = [getattr(workspace, name) for name in workspace.__all__]
    kinds += [type(one) for one in (ws.actions, ws.memory, ws.task("task"))]
    for kind in kinds:
        assert kind.__doc__, kind
        for name, method in vars(kind).items():
            if inspect.isfunction(method) and not name.startswith("_"):
                yield method


def test_every_public_method_explains_each_of_its_parameters(ws):
    unexplained = [
        f"{method.__qualname__}({name})"
        for method in public_methods(ws)
        for name in inspect.signature(method).parameters
        if not method.__doc__ or (name != "self" and not re.search(rf"\b{name}\b", method.__doc__))
    ]
    assert unexplained == []
