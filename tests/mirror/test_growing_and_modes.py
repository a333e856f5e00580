"""Plain files that are appended to, that grow by themselves, that are executable or private, and that move in bulk."""

import os
import sys
import time
import zipfile

import pytest
from measures import stored_size

from workspace import Conflict, Locked
from workspace.api import access_of
from workspace.mirror import growing, plain
from workspace.mirror.sync import backoff, folders
from workspace.operations import folders as whole_folders
from workspace.store import limits

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)


def test_whoever_follows_the_plain_file_sees_every_append(ws, other, root):
    ws.put("log", "start\n" * 1000)
    with open(root / "log", "rb") as following:
        following.read()
        for n in range(40):
            (ws, other)[n % 2].append("log", f"{n}\n")
            assert following.read() == b"%d\n" % n
        ws.update("log", lambda old: old + b"by update\n")
        assert following.read() == b"by update\n"
    assert not ws.sync().changed


def test_a_log_that_began_empty_is_followed_too(ws, connect, root):
    ws.put("log", "")
    lines = [b"%d\n" % n for n in range(20)]
    with open(root / "log", "rb") as following:
        for line in lines:
            ws.append("log", line)
            assert following.read() == line
    ws.gc(keep=1)
    assert (connect().get("log"), ws.verify().ok) == (b"".join(lines), True)


@pytest.mark.parametrize(("command", "kept"), [(["move", "d/", "e/"], "e/f"), (["delete", "d/"], "d/f@2")])
def test_a_folder_with_an_edit_that_is_not_stored_yet_moves_or_goes(cli, ws, root, command, kept):
    ws.put("d/f", "a\n")
    (root / "d/f").write_bytes(b"a person\n")
    cli(*command)
    assert (ws.get(kept), ws.list("d")) == (b"a person\n", [])


def test_a_person_s_edit_comes_before_the_next_append(ws, root):
    ws.append("log", "one\n")
    with open(root / "log", "ab") as file:
        file.write(b"a person\n")
    ws.append("log", "two\n")
    assert ws.get("log") == (root / "log").read_bytes() == b"one\na person\ntwo\n"


@pytest.mark.parametrize("how", ["ab", "r+b"])
def test_a_save_in_the_middle_of_an_append_is_kept(ws, root, monkeypatch, how):
    ws.put("log", b"x" * 2_000_000)
    real = growing.write_all

    def with_a_save(descriptor, chunk):
        monkeypatch.setattr(growing, "write_all", real)
        with open(root / "log", how) as file:
            file.write(b"zq9u")
        real(descriptor, chunk)

    monkeypatch.setattr(growing, "write_all", with_a_save)
    ws.append("log", "end")
    ws.put("log", "replaced")
    (copy,) = ws.list(glob="*.conflict-*")
    assert b"zq9u" in ws.get(copy)


def test_half_an_append_after_a_crash_is_no_edit(ws, root, monkeypatch):
    ws.put("log", "one\n")

    def dying(descriptor, chunk):
        os.write(descriptor, chunk[:2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(growing, "write_all", dying)
        ws.append("log", "two\n")
    assert (root / "log").read_bytes() == b"one\ntw"
    assert ws.get("log") == (root / "log").read_bytes() == b"one\ntwo\n"
    assert [one.path for one in ws.list()] == ["log"]


def test_a_file_with_a_second_name_is_not_written_in_place(ws, root, tmp_path):
    ws.put("log", "one\n")
    os.link(root / "log", tmp_path / "backup")
    ws.append("log", "two\n")
    assert ((tmp_path / "backup").read_text(), (root / "log").read_text()) == ("one\n", "one\ntwo\n")


def test_a_file_that_grows_or_is_edited_in_the_folder_costs_the_change(ws, root):
    text = b"".join(b"step %d\n" % n for n in range(150_000))
    (root / "train.log").write_bytes(text)
    ws.sync()
    before = stored_size(ws)
    for new in (text + b"more\n", text.replace(b"step 77777\n", b"") + b"more\n"):
        (root / "train.log").write_bytes(new)
        assert (ws.sync().changed, ws.get("train.log")) == (["train.log"], new)
    assert stored_size(ws) - before < 3000


def test_the_pause_for_a_large_file_doubles_while_it_keeps_changing(tmp_path):
    (tmp_path / "large").write_bytes(bytes(8 << 20))
    (tmp_path / "small").write_bytes(b"x")
    pauses, stored_at = backoff.Backoff(str(tmp_path)), []
    for now in [*range(40), 500, 501, 502]:
        if "large" not in pauses.paused(now):
            pauses.stored(["large", "small"], now)
            stored_at.append(now)
        assert "small" not in pauses.paused(now)
    assert stored_at == [0, 2, 6, 14, 30, 500, 502]


def test_the_watcher_leaves_a_paused_file_and_comes_back_to_it(ws, root, monkeypatch):
    is_paused = True
    monkeypatch.setattr(backoff.Backoff, "paused", lambda self, now: {"large"} if is_paused else set())
    ws.put("large", "one")

    def stored():
        return [event.path for event in ws.events()]

    def wait_for(paths):
        deadline = time.monotonic() + 60
        while stored() != paths:
            assert time.monotonic() < deadline, stored()
            time.sleep(0.05)

    with access_of(ws).watching(None):
        (root / "large").write_text("two")
        (root / "small").write_text("two")
        wait_for(["large", "small"])
        is_paused = False
        wait_for(["large", "small", "large"])


def mode(file):
    return file.stat().st_mode & 0o777


@posix
@pytest.mark.parametrize("wanted", [0o755, 0o700, 0o600, 0o640, 0o644])
def test_a_mode_follows_its_file(ws, root, tmp_path, wanted):
    (root / "run.sh").write_text("#!/bin/sh\n")
    (root / "run.sh").chmod(wanted)
    ws.sync()
    ws.move("run.sh", "bin/run.sh")
    ws.put("bin/run.sh", "#!/bin/sh\ntrue\n")
    ws.delete("bin/run.sh")
    ws.restore("bin/run.sh")
    ws.sync(tmp_path / "elsewhere")
    ws.export("bin", tmp_path / "exported")
    ws.export("bin", tmp_path / "bin.zip")
    files = [root / "bin/run.sh", tmp_path / "elsewhere/bin/run.sh", tmp_path / "exported/run.sh"]
    assert [mode(file) for file in files] == [wanted] * 3
    assert zipfile.ZipFile(tmp_path / "bin.zip").getinfo("run.sh").external_attr >> 16 == 0o100000 | wanted


@posix
def test_chmod_alone_is_a_version_that_reaches_other_folders_and_can_be_taken_back(ws, root, tmp_path):
    ws.put("run.sh", "#!/bin/sh\n")
    ws.sync(tmp_path / "elsewhere")
    (root / "run.sh").chmod(0o755)
    assert ws.sync().changed == ["run.sh"]
    ws.sync(tmp_path / "elsewhere")
    assert mode(tmp_path / "elsewhere/run.sh") == 0o755
    ws.restore("run.sh@1")
    os.utime(root / "run.sh")
    assert (mode(root / "run.sh"), ws.sync().changed) == (0o644, [])


def test_an_export_keeps_changes_as_changes_and_takes_no_base_from_outside(ws, tmp_path):
    text = "".join(f"line {n}\n" for n in range(9000))
    ws.put("private.txt", "zq9u\n" + text)
    ws.put("private.txt", text)
    ws.move("private.txt", "out/a.txt")
    for n in range(20):
        ws.append("out/a.txt", f"{n}\n")
    ws.export("out", tmp_path / "new")
    with type(ws)(tmp_path / "new") as new:
        assert [new.get(one) for one in new.history("a.txt")] == [ws.get(one) for one in ws.history("out/a.txt")]
        assert (stored_size(new) < 1.3 * len(text), new.verify().ok) == (True, True)
    assert not any(b"zq9u" in file.read_bytes() for file in (tmp_path / "new").rglob("*") if file.is_file())


@pytest.fixture
def many(ws):
    with ws.transaction() as tx:
        for n in range(25):
            tx.put(f"data/{n:02}", str(n))


def test_mv_of_a_folder_is_few_commits_even_past_a_commit_s_size_and_round_a_lock(ws, other, root, many, monkeypatch):
    monkeypatch.setattr(folders, "_MOVE_BYTES", limits.COMMIT_BYTES // 30)
    other.acquire("data/07")
    before = ws.verify().commits
    (root / "data").rename(root / "old")
    assert len(ws.sync().moved) == 24
    assert ws.verify().commits - before <= 7


@pytest.mark.parametrize("to", ["old", "data/old"])
def test_a_move_in_several_commits_can_be_finished(ws, other, many, monkeypatch, to):
    def move():
        access = access_of(ws)
        return whole_folders.move(access, access.acting.who(), "data", whole_folders.files_in(access, "data"), to)

    monkeypatch.setattr(limits, "CHANGES", 10)
    ws.put(f"{to}/24", "in the way")
    with pytest.raises(Conflict):
        move()
    ws.erase(f"{to}/24")
    with other.lock("data/22"), pytest.raises(Locked, match="20 of 25 files were moved"):
        move()
    assert len(move()) == 5
    assert [one.path for one in ws.list()] == [f"{to}/{n:02}" for n in range(25)]
