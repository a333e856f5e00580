"""A scope for each client, what it keeps apart, and handing it over."""

import json
import zipfile

import pytest
from places import files

from workspace import Denied, InvalidInput, Locked, NotFound, Workspace, WorkspaceError

BIG = "large " * 3000


@pytest.mark.backends("disk", "s3")
def test_a_scope_is_a_workspace(ws, root):
    scope = ws.scoped("clients/acme")
    first = scope.put("a.md", "one")
    with scope.lock("a.md", "d/") as lease, scope.transaction() as tx:
        assert (lease.paths, [lock.path for lock in ws.locks()]) == (
            ("a.md", "d/"),
            ["clients/acme/a.md", "clients/acme/d/"],
        )
        tx.move("a.md", "d/b.md")
    output = scope.offload("tool", BIG)
    assert (
        [one.path for one in scope.list()] == [output.artifact.path, "d/b.md"] == [one.path[13:] for one in ws.list()]
    )
    assert (scope.stat("d/b.md").parents, scope.search("one")[0].artifact.path) == ((first.ref,), "d/b.md")
    assert scope.scoped("d").get("b.md") == (root / "clients/acme/d/b.md").read_bytes() == b"one"
    assert scope.list(after=output.artifact.path) == scope.list(glob="d/*") == scope.list(newest=True)[1:]
    assert scope.erase("d/b.md").paths == ("a.md", "d/b.md")
    scope.close()
    assert len(ws.list()) == 1


def test_nothing_outside_shows(ws, outside):
    scope, seen = ws.scoped("acme"), []

    def answer(result):
        def look():
            return result

        return look

    assert (ws.tool(cache=300)(answer("zq9u"))(), scope.tool(cache=300)(answer("own"))()) == ("zq9u", "own")
    for call in [
        *(
            scope.list,
            scope.locks,
            scope.tasks,
            scope.actions.list,
            scope.memory.list,
            scope.memory.briefing,
            scope.verify,
        ),
        *(lambda: list(scope.events()), lambda: scope.history("plan.md"), lambda: scope.grep("plan"), scope.sync),
        *(lambda: scope.search("plan"), lambda: scope.memory.search("plan"), lambda: scope.gc(dry_run=True)),
        *(lambda: scope.get(outside.ref[:-1]), lambda: scope.get("zq9.md"), lambda: scope.get("../acme-corp")),
        *(
            lambda: scope.erase("plan.md", dry_run=True),
            lambda: scope.list(newest=True),
            lambda: scope.unlock("/", force=True),
        ),
    ]:
        try:
            seen.append(repr(call()))
        except WorkspaceError as error:
            seen.append(str(error))
    assert "zq9u" not in " ".join(seen) and outside.ref not in " ".join(seen)
    for call in (scope.get, scope.stat, scope.restore, scope.erase, lambda ref: scope.put("x", "x", parents=[ref])):
        with pytest.raises(NotFound):
            call(outside)


def test_a_lock_around_the_scope_holds_and_tells_nothing(ws):
    scope = ws.scoped("clients/acme")
    ws.acquire("clients/", "zq9u", reason="zq9u")
    with pytest.raises(Locked) as refusal:
        scope.put("a", "1")
    with pytest.raises(NotFound):
        scope.unlock("/", force=True)
    assert (scope.locks(), "zq9u" in str(refusal.value), "clients" in str(refusal.value)) == ([], False, False)


def test_a_read_only_scope_and_one_that_has_no_place(ws, root):
    ws.put("acme/a", "1")
    scope = ws.scoped("acme", read_only=True).scoped("")
    (root / "acme/a").write_text("by hand")
    for write in (
        lambda: scope.put("b", "1"),
        lambda: scope.acquire("a"),
        lambda: scope.erase("a"),
        lambda: scope.memory.store("x"),
    ):
        with pytest.raises(Denied):
            write()
    assert scope.get("a") == b"1"
    for scope in ("ACME", "acme/a", "acme/a/deeper"):
        with pytest.raises(Denied):
            ws.scoped(scope).put("x", "1")


@pytest.mark.backends("disk", "s3")
def test_export_as_a_workspace(ws, outside, root):
    ws.put("acme/big", BIG, tags=["t"])
    ws.put("acme/deleted", "1")
    ws.delete("acme/deleted")
    ws.put("acme/leaves", "1")
    ws.move("acme/leaves", "zq9u-left")
    scope = ws.scoped("acme")
    scope.memory.store("the client likes tea")
    there = root.with_name("theirs") if hasattr(root, "with_name") else type(root)(root.client, root.bucket, "theirs")
    with Workspace(ws.export("acme", there)) as new:
        for path in ("plan.md", "big", "deleted", "leaves"):
            assert [vars(one) | {"seq": 0} for one in new.history(path)] == [
                vars(one) | {"seq": 0} for one in scope.history(path)
            ]
        assert ([one.path for one in new.list()], new.memory.list(), new.verify().ok) == (
            ["big", "plan.md"],
            scope.memory.list(),
            True,
        )
    assert (there / "big").read_text() == BIG
    assert not any(
        word in file.read_bytes() for file in files(there).values() for word in (b"zq9u", outside.ref.encode())
    )
    with pytest.raises(InvalidInput, match="not empty"):
        ws.export("acme", there)


@pytest.mark.direct
def test_export_as_a_zip(cli, ws, outside, root, tmp_path):
    (root / "acme/plan.md").write_text("just saved")
    cli("export", "acme", tmp_path / "acme.zip")
    with zipfile.ZipFile(tmp_path / "acme.zip") as archive:
        (manifest,) = json.loads(archive.read("_agents/manifest.json"))
        assert (archive.namelist()[0], archive.read("plan.md"), manifest["ref"]) == (
            "plan.md",
            b"just saved",
            ws.stat("acme/plan.md").ref,
        )
    assert outside.ref not in manifest["parents"]
    cli("export", "acme", tmp_path / "acme.zip", code=2)
    cli("export", "absent", tmp_path / "new", code=3)


def test_a_write_in_a_scope_returns_its_whole_manifest(ws):
    scope = ws.scoped("acme")
    written = scope.put("a", "x", description="d", tags=["t"], metadata={"m": 1}, user_id="ann")
    assert written == scope.stat("a")
