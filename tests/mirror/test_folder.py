"""What a person saves in the folder is never lost."""

import getpass
import os
import shutil
import sys
import threading
import time

import pytest
from helpers import symlink

from workspace import Conflict, NotFound
from workspace.backends import system
from workspace.mirror import checkouts, folder, plain, reconcile


def contents(ws):
    return {one.path.split("-")[0]: ws.get(one).decode() for one in ws.list()}


def save_by_rename(file, text):
    file.with_name("swap").write_text(text)
    file.with_name("swap").replace(file)


def save_keeping_size_and_time(file, text):
    before = file.stat()
    file.write_text(text)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(params=["exchange", "portable"])
def both_ways(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(system, "_renameat2", lambda: None)


@pytest.mark.parametrize("save", [lambda file, text: file.write_text(text), save_by_rename, save_keeping_size_and_time])
def test_a_read_captures_an_edit(ws, root, save):
    if save is save_keeping_size_and_time and sys.platform == "win32":
        pytest.skip("Windows does not give the time of the last change")
    ws.put("a.md", "agent", description="kept")
    save(root / "a.md", "human")
    assert ws.get("a.md") == b"human"
    edit = ws.stat("a.md")
    assert (edit.version, edit.agent, edit.description) == (2, getpass.getuser(), "kept")


def test_an_agent_that_read_before_the_save_gets_a_conflict(ws, root):
    read = ws.put("a.md", "agent")
    (root / "a.md").write_text("human")
    with pytest.raises(Conflict) as refusal:
        ws.put("a.md", "stale", if_version=read.version)
    assert ws.get(refusal.value.current) == (root / "a.md").read_bytes() == b"human"


@pytest.mark.parametrize(
    "write",
    [
        lambda ws: ws.put("a", "next"),
        lambda ws: ws.update("a", lambda old: old + b"!"),
        lambda ws: ws.delete("a"),
        lambda ws: ws.move("a", "b"),
        lambda ws: ws.restore("a@1"),
        lambda ws: ws.acquire("/"),
    ],
)
def test_every_write_captures_first(ws, root, write):
    ws.put("a", "agent")
    (root / "a").write_text("human")
    write(ws)
    assert [ws.get(one) for one in ws.history("a")][:2] == [b"agent", b"human"]


def test_a_file_that_was_never_stored(ws, root):
    (root / ".env").write_text("secret")
    with pytest.raises(NotFound, match="not stored"):
        ws.get(".env")
    (root / "a").write_text("human")
    ws.put("a", "agent")
    assert [ws.get(one) for one in ws.history("a")] == [b"human", b"agent"]
    (root / "b").write_text("adopted")
    assert ws.put("b", root / "b", if_version=0).version == 1
    assert contents(ws) == {"a": "agent", "b": "adopted"}


def test_touching_or_removing_a_file_makes_no_version(ws, root):
    ws.put("run.sh", "1")
    (root / "run.sh").touch()
    (root / "run.sh").chmod(0o664)  # which changes nothing that a version records
    mode = (root / "run.sh").stat().st_mode  # Windows keeps only a part of it
    assert ws.stat("run.sh").version == 1
    ws.put("run.sh", "2")
    assert (root / "run.sh").stat().st_mode == mode
    (root / "run.sh").unlink()
    assert ws.get("run.sh") == b"2"
    assert not (root / "run.sh").exists()
    assert ws.put("run.sh", "3").version == 3
    assert (root / "run.sh").read_text() == "3"


def test_going_back_to_an_old_text_is_an_edit(ws, root):
    ws.put("a", "1")
    ws.put("a", "2")
    (root / "a").write_text("1")
    assert (ws.get("a"), ws.stat("a").version) == (b"1", 3)


@pytest.mark.parametrize("locked", ["d/a.md", "d/"])
def test_an_edit_that_meets_a_lock_becomes_a_conflict_copy(ws, root, caplog, locked):
    base = ws.put("d/a.md", "agent")
    with ws.lock(locked):
        (root / "d/a.md").write_text("human")
        ws.put("d/a.md", ws.get("d/a.md") + b" again")
    assert contents(ws) == {"d/a.md": "agent again", "d/a.conflict": "human"}
    (copy,) = ws.list(glob="a.conflict-*.md")
    assert (copy.parents, (root / copy.path).read_text()) == ((base.ref,), "human")
    assert copy.path in caplog.text


def test_an_edit_under_a_lock_for_editing_is_the_holders(ws, root):
    ws.put("a", "1")
    with ws.lock("a", "new", edits=True):
        (root / "a").write_text("2")
        (root / "new").write_text("1")
    assert [(one.path, one.version, one.agent) for one in ws.list()] == [("a", 2, "writer"), ("new", 1, "writer")]


@pytest.mark.parametrize(("module", "moment"), [(plain, "write"), (plain, "swap"), (reconcile, "_discard")])
def test_a_save_in_the_middle_of_a_checkout_is_kept(ws, root, monkeypatch, both_ways, module, moment):
    ws.put("a", "first")
    real = getattr(module, moment)

    def after_a_save(*args):
        monkeypatch.setattr(module, moment, real)
        (root / "a").write_text("human")
        return real(*args)

    monkeypatch.setattr(module, moment, after_a_save)
    ws.put("a", "agent")
    assert {b"human", b"agent"} <= {ws.get(one) for one in ws.history("a") + ws.list()}
    assert (root / "a").read_bytes() == ws.get("a")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace a file that Python has open")
def test_a_save_through_a_descriptor_from_before_the_checkout_is_kept(ws, root, connect):
    ws.put("a", "first")
    with open(root / "a", "a") as file:
        ws.put("a", "agent")
        file.write(" and late")
    assert contents(connect()) == {"a": "agent", "a.conflict": "first and late"}


def test_while_a_file_changes_a_read_serves_the_head_and_a_write_waits(ws, root, monkeypatch):
    ws.put("a", "head")
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 60)
    monkeypatch.setattr(folder, "WRITE_TIMEOUT", 0.1)
    (root / "a").write_text("half")
    assert ws.get("a") == b"head"
    with pytest.raises(Conflict, match="kept changing"):
        ws.put("a", "agent")
    assert (root / "a").read_text() == "half"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not say whether a file has a writer")
def test_a_slow_save_is_captured_whole(ws, root):
    ws.put("a", "head")
    with open(root / "a", "w", newline="") as file:
        writer = threading.Thread(target=ws.put, args=("a", "agent"))
        print("one", file=file, flush=True)
        writer.start()
        time.sleep(0.4)
        print("two", file=file)
    writer.join()
    assert [ws.get(one) for one in ws.history("a")] == [b"head", b"one\ntwo\n", b"agent"]


def test_symbolic_links_are_neither_followed_nor_replaced(ws, root, tmp_path, connect, caplog):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "x").write_text("private")
    symlink(root / "d", outside)
    symlink(root / "f", outside / "x")
    for path in ("d/x", "f"):
        assert ws.put(path, "agent").version == 1
        assert ws.get(path) == b"agent"
    assert "behind the store" in caplog.text
    assert (outside / "x").read_text() == "private"
    connect()
    (root / "d").unlink()
    connect()
    assert (root / "d/x").read_text() == "agent"


@pytest.mark.parametrize("moment", ["write", "swap", "is_as_seen", "same_file", "exchange"])
def test_a_checkout_that_a_crash_cut_short_is_finished(ws, spawn, connect, root, moment):
    ws.put("a", "1")
    crash = f'from workspace.mirror import plain; plain.{moment} = lambda *_, **__: os._exit(9); ws.put("a", "2")'
    assert spawn(crash).wait() == 9
    again = connect()
    assert (root / "a").read_text() == "2"
    assert (contents(again), len(again.history("a"))) == ({"a": "2"}, 2)
    assert not [name for name in os.listdir(root / ".workspace/folder") if not name.startswith("checkouts")]


def test_an_edit_to_a_version_that_is_no_longer_the_head_is_a_conflict_copy(ws, spawn, root):
    ws.put("a", "1")
    spawn('from workspace.mirror import plain; plain.write = lambda *_: os._exit(9); ws.put("a", "2")').wait()
    (root / "a").write_text("1, edited")
    assert ws.get("a") == b"2"
    assert contents(ws) == {"a": "2", "a.conflict": "1, edited"}


def test_after_a_reboot_a_torn_checkout_is_never_the_head(ws, root, monkeypatch):
    ws.put("torn", "whole")
    ws.put("edited", "whole")
    save_keeping_size_and_time(root / "torn", "\0" * 5)
    (root / "edited").write_text("later")
    os.utime(root / "edited", (time.time() + 60,) * 2)
    for module in (checkouts, reconcile):
        monkeypatch.setattr(module, "boot_id", lambda: "another")
    assert (ws.get("torn"), ws.get("edited")) == (b"whole", b"later")
    assert contents(ws)["torn.conflict"] == "\0" * 5


def test_without_the_record_of_checkouts_nothing_is_lost(ws, root, connect):
    ws.put("same", "1")
    ws.put("edited", "1")
    ws.close()
    shutil.rmtree(root / ".workspace/folder")
    (root / "edited").write_text("human")
    assert contents(connect()) == {"same": "1", "edited": "1", "edited.conflict": "human"}


def test_a_torn_checkout_whose_commit_and_record_were_lost_is_never_the_head(ws, root, monkeypatch):
    ws.put("a", "durable")
    later = (root / "a").stat().st_mtime_ns + 60_000_000_000
    (root / "a").write_text("")
    os.utime(root / "a", ns=(later, later))
    monkeypatch.setattr(reconcile, "boot_time", lambda: time.time() + 120)
    assert ws.get("a") == b"durable"


def test_a_file_that_cannot_be_replaced_is_copied_once(ws, root, monkeypatch):
    def refused(*_):
        raise PermissionError(13, "Permission denied")

    ws.put("a", "1")
    monkeypatch.setattr(plain, "swap", refused)
    ws.put("a", "2")
    (root / "a").write_text("human")
    assert [ws.get("a") for _ in range(3)] == [b"2"] * 3
    assert [event.path.split("-")[0] for event in ws.events()] == ["a", "a", "a.conflict"]


def test_a_new_file_from_before_a_lock_is_what_the_holder_starts_from(ws, root):
    (root / "a").write_text("human")
    with ws.lock("a"):
        ws.update("a", lambda old: old + b", agent")
    assert contents(ws) == {"a": "human, agent"}


def test_copying_the_workspace_while_it_is_open_keeps_the_records(ws, root, tmp_path, spawn, finish):
    ws.put("a", "1")
    shutil.copytree(root, tmp_path / "backup")
    finish(spawn('ws.get("a"); ws.close()'))
    (root / "a").write_text("human")
    assert ws.get("a") == b"human"
