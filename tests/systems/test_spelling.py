"""Names on disks that ignore case or cannot hold them. The tests hold on every disk; Wine has such a one."""

import os
import stat
import subprocess
import sys
import time

import pytest
from helpers import change_case
from places import files

from workspace import Changes, Denied, InvalidInput
from workspace.mirror import names

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
UNFIT = ["a:b", "what?", "nul", "d/NUL.txt", "com1", "notes.", "notes ", "d./x", 'q"', "a|b", "<a>", "*"]


def plain(root):
    """The plain files, by the names under which their directories list them."""
    return {name: file.read_text() for name, file in files(root).items() if not name.startswith(".workspace")}


def stored(ws):
    return {one.path: ws.get(one).decode() for one in ws.list()}


@pytest.fixture
def ignoring_case(ws, root):
    if not (root / ".WORKSPACE").exists():
        pytest.skip("needs a disk that ignores case")


@pytest.mark.parametrize("wrong", ["d/A.md", "D/a.md", "d/É"])
def test_a_refused_write_in_another_case_costs_nothing(ws, root, wrong):
    expected = {"d/a.md": "one", "d/é": "two"}
    for path, text in expected.items():
        ws.put(path, text)
    with pytest.raises(InvalidInput, match="only by case"):
        ws.put(wrong, "other")
    ws.release(ws.acquire(wrong, edits=True))
    assert (ws.sync(), plain(root), stored(ws)) == (Changes(), expected, expected)


def test_a_person_changes_only_the_case(ws, root):
    for path in ("a.md", "d/x", "d/y", "edited"):
        ws.put(path, path)
    for old, new in (("a.md", "A.md"), ("d", "D"), ("edited", "Edited")):
        change_case(root / old, new)
    (root / "Edited").write_text("anew")
    assert ws.get("a.md") == b"a.md"
    moved = {"a.md": "A.md", "d/x": "D/x", "d/y": "D/y"}
    assert ws.sync() == Changes(added=["Edited"], deleted=["edited"], moved=moved)
    assert plain(root) == stored(ws) == {"A.md": "a.md", "D/x": "d/x", "D/y": "d/y", "Edited": "anew"}
    assert ws.sync() == Changes()


def test_an_agent_changes_only_the_case(ws, root, tmp_path):
    laptop = tmp_path / "laptop"
    ws.put("a.md", "a")
    ws.put("d/x", "x")
    ws.sync(laptop)
    for folder in (root, laptop):
        (folder / "d/.DS_Store").write_text("")  # which keeps the old folder from being removed
    ws.move("a.md", "A.md")
    ws.move("d/x", "D/x")
    assert (ws.sync(), ws.sync(laptop).skipped, ws.sync(laptop)) == (Changes(), {}, Changes())
    for folder in (root, laptop):
        assert {name: text for name, text in plain(folder).items() if text} == stored(ws) == {"A.md": "a", "D/x": "x"}


def test_erasing_an_earlier_spelling_leaves_the_present_one(ws, root):
    ws.put("a.md", "old")
    ws.delete("a.md")
    ws.put("A.md", "new")
    ws.erase("a.md")
    assert (plain(root), ws.sync()) == ({"A.md": "new"}, Changes())


def test_a_new_file_in_another_case_is_kept_under_its_own_name(ws, root, ignoring_case):
    (root / "README.md").write_text("mine")
    (root / ".env").write_text("secret")
    with pytest.raises(InvalidInput, match="only by case from README.md"):
        ws.put("readme.md", "agent")
    with pytest.raises(Denied, match="ignored file"):
        ws.put(".ENV", "agent")
    assert (stored(ws), plain(root)) == ({"README.md": "mine"}, {"README.md": "mine", ".env": "secret"})


def test_a_write_does_not_undo_a_person_s_rename_of_its_folder(ws, root, ignoring_case):
    ws.put("d/x", "x")
    change_case(root / "d", "D")
    ws.put("d/new", "new")
    assert ws.sync().moved == {"d/new": "D/new", "d/x": "D/x"}


@pytest.mark.parametrize("path", [*UNFIT, "CON.tar.gz", "aux .c", "lpt¹", "conin$"])
def test_what_windows_does_not_allow(path):
    assert names._NOT_ON_WINDOWS.search(path)


@pytest.mark.parametrize("path", ["null", "console.log", "a.nul", "com10", "a. b", ".env", "d/auxiliary", "a~1"])
def test_what_windows_allows(path):
    assert not names._NOT_ON_WINDOWS.search(path)


@windows
def test_names_that_windows_cannot_hold_stay_in_the_store(ws, root, caplog):
    expected = {"notes": "first", "a": "second"}
    for path, text in expected.items():
        ws.put(path, text)
    for path in UNFIT:
        ws.put(path, path)
        assert f"{path} is in the store, but has no plain file" in caplog.text
    for changes in (ws.sync(dry_run=True), ws.sync(), ws.sync()):
        assert changes == Changes(skipped=changes.skipped, dry_run=changes.dry_run)
        assert changes.skipped == dict.fromkeys(UNFIT, "it has no plain file (Windows does not allow that name)")
    assert (plain(root), stored(ws)) == (expected, expected | {path: path for path in UNFIT})
    ws.erase("notes.")
    for path in set(UNFIT) - {"notes."}:
        ws.delete(path)
    assert (ws.sync(), plain(root)) == (Changes(), expected)


@windows
def test_a_short_name_reaches_nothing(ws, root):
    import ctypes

    def short(name):
        found = ctypes.create_unicode_buffer(1000)
        ctypes.windll.kernel32.GetShortPathNameW(str(root / name), found, len(found))
        return os.path.basename(found.value)

    (root / ".git/hooks").mkdir(parents=True)
    ws.put("a long name.text", "mine")
    if "~" not in short(".git"):
        pytest.skip("needs a disk with short names")
    config = (root / ".workspace/config.json").read_bytes()
    aliases = [f"{short('.git')}/hooks/x", f"{short('.workspace')}/config.json", short("a long name.text")]
    for path in aliases:
        ws.put(path, "other")
    assert sorted(ws.sync().skipped) == sorted(aliases)
    for path in aliases:
        ws.erase(path)
    assert (plain(root), os.listdir(root / ".git/hooks")) == ({"a long name.text": "mine"}, [])
    assert (root / ".workspace/config.json").read_bytes() == config


def test_a_name_with_a_tilde_is_an_ordinary_one(ws, root):
    for text in ("1", "2"):
        ws.put("OLD~1/a~1.txt", text)
    assert (plain(root), ws.sync()) == ({"OLD~1/a~1.txt": "2"}, Changes())


def test_an_edit_is_kept_whatever_its_times(ws, root):
    ws.put("a.md", "one")
    (root / "a.md").write_text("edited")
    os.utime(root / "a.md", (time.time() - 5,) * 2)
    assert (ws.get("a.md"), ws.put("a.md", "next").version) == (b"edited", 3)


def test_a_read_only_file_is_replaced_and_removed_with_nothing_left(ws, root):
    for path in ("a", "b"):
        ws.put(path, "0")
        (root / path).chmod(stat.S_IREAD)
    for text in "123":
        ws.put("a", text)
    assert (plain(root), (root / "a").stat().st_mode & stat.S_IWRITE) == ({"a": "3", "b": "0"}, 0)
    ws.delete("a")
    ws.erase("b")
    assert plain(root) == {}
    assert [name for name in os.listdir(root / ".workspace/folder") if not name.startswith("checkouts")] == []


@windows
def test_a_save_that_keeps_the_size_and_the_time_is_kept_when_the_file_is_replaced(ws, root):
    ws.put("a", "agent")
    before = (root / "a").stat()
    (root / "a").write_text("human")
    os.utime(root / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    ws.put("a", "next")
    assert sorted(stored(ws).values()) == ["human", "next"]


@windows
def test_a_file_that_a_program_keeps_open_catches_up(ws, root):
    ws.put("a", "1")
    with open(root / "a"):
        ws.put("a", "2")
        assert (ws.get("a"), list(ws.sync().skipped), plain(root)) == (b"2", ["a"], {"a": "1"})
    assert (ws.sync(), plain(root)) == (Changes(fetched=["a"]), {"a": "2"})


@windows
def test_a_junction_is_a_link(ws, root, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/x").write_text("private")
    subprocess.run(["cmd", "/c", "mklink", "/J", root / "d", tmp_path / "outside"], input=b"", capture_output=True)
    if not (root / "d/x").exists():
        pytest.skip("needs junctions, which Wine 8 lacks")
    ws.put("d/x", "agent")
    assert (sorted(ws.sync().skipped), (tmp_path / "outside/x").read_text()) == (["d", "d/x"], "private")
