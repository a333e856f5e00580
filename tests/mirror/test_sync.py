"""People's changes, found by `sync` and by the watcher."""

import os
import shutil
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
from helpers import change_case, traces, until

from workspace import Changes, Conflict, Denied, InvalidInput, Workspace
from workspace.backends.system import user_name, when_free


def write(root, **contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def stored(ws):
    return {one.path: ws.get(one).decode() for one in ws.list()}


def test_new_changed_moved_and_deleted(ws, root):
    for name in ("same", "changed", "d/moved", "deleted", "touched", "case", "becomes-a-folder"):
        ws.put(name, name, description="kept")
    (root / "d").rename(root / "e")
    change_case(root / "case", "Case")
    (root / "deleted").unlink()
    (root / "becomes-a-folder").unlink()
    (root / "touched").touch()
    write(root, **{"new/file": "new", "changed": "edited", "becomes-a-folder/x": "x", "cafe\u0301": "accent"})
    planned = ws.sync(dry_run=True)
    assert len(ws.list()) == 7
    done = ws.sync()
    for changes in (planned, done):
        assert (changes.changed, changes.moved) == (["changed"], {"case": "Case", "d/moved": "e/moved"})
        assert sorted(changes.deleted) == ["becomes-a-folder", "deleted"]
        assert (sorted(changes.added), changes.skipped) == (["becomes-a-folder/x", "café", "new/file"], {})
    moved = ws.stat("e/moved")
    assert (moved.description, moved.agent, ws.stat(moved.parents[0]).path) == ("kept", user_name(), "d/moved")
    assert (ws.stat("touched").version, ws.sync()) == (1, Changes())


def test_what_is_ignored_and_what_cannot_be_stored(ws, root):
    ws.put("build/tracked", "1")
    litter = [
        ".env",
        ".git/HEAD",
        "env/pyvenv.cfg",
        "env/lib/x.py",
        ".DS_Store",
        "a.md~",
        ".a.md.swp",
        "~$b.docx",
        "4913",
    ]
    ignored = ["build/out", "x.log", "src/secret", "src/deep/secret", "private/a"]
    refused = ["a@3", "_agents/x"]
    if sys.platform == "linux":  # other systems do not let a person make these
        refused += ["back\\slash", "a", os.fsdecode(b"caf\xe9")]
    write(root, **dict.fromkeys([*litter, *ignored, *refused, "keep.log", "secret", "A"], "x"))
    write(root, **{".gitignore": "\ufeffbuild/\r\n*.log\r\n!\r\n", ".workspaceignore": "!keep.log\n/private\n"})
    write(root, **{"src/.gitignore": "secret\n", "build/tracked": "2"})
    if os.name == "posix":
        (root / "link").symlink_to("/etc")
        refused.append("link")
    changes = ws.sync()
    assert changes.added == [".gitignore", ".workspaceignore", "A", "keep.log", "secret", "src/.gitignore"]
    assert (changes.changed, set(changes.skipped)) == (["build/tracked"], set(refused))
    assert all(os.path.lexists(root / name) for name in refused)
    assert "a" not in refused or "only by case" in changes.skipped["a"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not say whether a file has a writer")
def test_a_half_written_file_waits(ws, root):
    with open(root / "report", "w") as file:
        print("first half", file=file, flush=True)
        assert ws.sync().skipped == {"report": "it is still being written"}
        print("second half", file=file)
    assert (ws.sync().added, len(ws.history("report"))) == (["report"], 1)


@pytest.mark.skipif(not shutil.which("vim"), reason="needs vim")
@pytest.mark.parametrize("copying", ["yes", "no"], ids=["in place", "by rename"])
def test_vim(ws, root, copying):
    ws.put("a.md", "draft\n")
    commands = [
        f"set backup backupskip= backupdir=. backupcopy={copying} updatecount=1",
        "s/draft/final/",
        "w",
        "sleep 700m",
        "q",
    ]
    with ws._access.watching(None):
        subprocess.run(
            ["vim", "-es", "-u", "NONE", "-i", "NONE", *(f"+{one}" for one in commands), "a.md"], cwd=root, check=True
        )
        until(lambda: ws.list()[0].version == 2)
    assert [(event.kind, event.path) for event in ws.events()] == [("put", "a.md")] * 2
    assert (ws.get("a.md"), (root / "a.md~").exists()) == (b"final\n", True)


def test_when_most_files_vanish_it_asks(cli, ws, root):
    for n in range(6):
        ws.put(f"d/{n}", str(n))
    shutil.rmtree(root / "d")
    assert "vanished d/0" in cli("status").stdout
    assert "Record 6 deletions?" in cli("sync", code=4).stderr
    assert len(ws.list()) == 6
    cli("sync", input="y\n")
    assert ws.list() == []


def test_changes_under_locks(cli, ws, other, root):
    for name in ("app.py", "held/edited", "held/deleted"):
        ws.put(name, name)
    cli("--agent", "ann", "lock", "app.py")
    other.acquire("held/")
    write(root, **{"app.py": "by ann", "held/edited": "by hand", "held/new": "new"})
    (root / "held/deleted").unlink()
    assert sorted(ws.sync().conflicts) == ["held/deleted", "held/edited", "held/new"]
    cli("--agent", "ann", "unlock", "app.py")
    assert (ws.stat("app.py").agent, (root / "held/deleted").read_text()) == ("ann", "held/deleted")
    assert sorted(ws.get(one) for one in ws.list(glob="*.conflict-*")) == [b"by hand", b"new"]


def test_init_adopts_the_files(cli, tmp_path):
    write(tmp_path / "project", **{"a.txt": "a", "d/b.txt": "b", ".env": "KEY=1"})
    assert "2 files" in cli("init", tmp_path / "project").stdout
    with Workspace(tmp_path / "project") as ws:
        assert stored(ws) == {"a.txt": "a", "d/b.txt": "b"}


@pytest.mark.parametrize("command", [["sync", "--watch"], ["mcp"], ["serve", "--port", "0"]])
def test_a_save_wakes_a_waiting_agent(ws, root, command):
    write(root, first="there before")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "workspace", "-w", root, *command], **pipes) as watcher:
        try:
            assert ws.wait("first", timeout=60)
            for n in range(2):  # long before the next whole scan
                write(root, **{f"inbox/{n}/answer": "yes"})
                assert ws.wait(f"inbox/{n}/answer", timeout=15)
            (root / "first").rename(root / "second")
            assert ws.wait("second", timeout=15).parents
        finally:
            watcher.kill()


def test_200_saves_beside_an_agent_lose_none_that_stayed_for_a_second(ws, root):
    ws.put("a.md", "start")
    done, stayed = threading.Event(), []

    def agent():
        while not done.wait(0.02):
            try:
                ws.put("a.md", "by the agent")
            except Conflict:
                continue

    with ws._access.watching(None):
        thread = threading.Thread(target=agent)
        thread.start()
        for n in range(200):
            # Windows refuses a save while any program is reading the file, so editors there try again.
            when_free(partial((root / ("a.md" if n % 3 else "a.md.tmp")).write_text, f"save {n}"), 10)
            if not n % 3:
                when_free(partial(os.replace, root / "a.md.tmp", root / "a.md"), 10)
            stayed += [f"save {n}".encode()] * (n % 25 == 24)
            time.sleep(1 if n % 25 == 24 else 0.005)
        done.set()
        thread.join()
    kept = {ws.get(event.artifact) for event in ws.events() if event.kind == "put"}
    assert len(stayed) == 8 and set(stayed) <= kept and len(ws.history("a.md")) > 20


@pytest.mark.backends("disk", "s3")
def test_a_folder_is_kept_in_step_both_ways(ws, other, root, tmp_path, cli):
    folder = tmp_path / "laptop"
    for name in ("theirs", "both", "gone", "zq9u", "equal"):
        ws.put(name, name)
    write(folder, mine="mine", equal="equal")
    assert other.sync(folder).added == ["mine"]
    ws.put("theirs", "2")
    ws.put("both", "by the agent")
    ws.delete("gone")
    ws.erase("zq9u")
    write(folder, both="by hand", mine="mine 2")
    assert "changed  mine" in cli("status", cwd=folder, env={"WORKSPACE_URL": ""}).stdout
    changes = other.sync(folder)
    assert (changes.changed, changes.conflicts, changes.fetched) == (["mine"], ["both"], ["gone", "theirs"])
    here = {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}
    assert here == stored(ws) == {name: (root / name).read_text() for name in here}
    assert (sorted(here.values()), traces("zq9u", folder)) == (["2", "by hand", "by the agent", "equal", "mine 2"], [])
    with pytest.raises(InvalidInput, match="kept in step"):
        Workspace(folder)


@pytest.mark.backends("s3")
def test_objects_that_people_put_into_the_bucket(ws, root):
    for name in ("changed", "deleted", "same"):
        ws.put(name, name)
    for name in ("changed", "new/file", ".DS_Store", "a@3"):
        (root / name).write_text("by hand")
    (root / "deleted").unlink()
    changes = ws.sync()
    assert (changes.added, changes.changed, changes.deleted, [*changes.skipped]) == (
        ["new/file"],
        ["changed"],
        ["deleted"],
        ["a@3"],
    )
    assert stored(ws) == {"changed": "by hand", "new/file": "by hand", "same": "same"}
    assert ws.sync() == Changes(skipped=changes.skipped)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(
    "rules",
    [
        "* !*/ !*.md",
        "d/** !d/k.md",
        "d/** !d/e/ !d/e/k.md",
        "* !d !*.md",
        "d/**/",
        "/* !/d",
        "**/e/*.log",
        "/k.md [^k].*",
    ],
)
def test_ignore_files_work_as_in_git(ws, root, rules):
    names = [f"{folder}{name}" for folder in ("", "d/", "d/e/") for name in ("k.md", "x.log")]
    write(root, **dict.fromkeys([*names, "d/.env"], "x"), **{".gitignore": rules.replace(" ", "\n")})
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    taken = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-per-directory=.gitignore"], cwd=root, text=True
    )
    assert set(ws.sync().added) == set(taken.split()) & {*names, ".gitignore"}


def test_an_ignored_file_is_neither_stored_nor_replaced_unasked(ws, root, tmp_path):
    write(root, **{".env": "KEY=mine"})
    ws.release(ws.acquire(".env", edits=True))
    with pytest.raises(Denied, match="ignored file"):
        ws.put(".env", "by an agent")
    assert ws.list() == []
    write(tmp_path / "laptop", **{".env": "KEY=laptop"})
    ws.put(".env", root / ".env")
    ws.sync(tmp_path / "laptop")
    assert (stored(ws), (tmp_path / "laptop/.env").read_text()) == ({".env": "KEY=mine"}, "KEY=laptop")


def test_a_folder_elsewhere_in_awkward_times(ws, root, tmp_path, connect):
    folder = tmp_path / "laptop"
    write(folder, **{f"d/{n}": str(n) for n in range(4)}, a="a")
    assert (len(ws.sync(folder, dry_run=True).added), (folder / ".workspace").exists()) == (5, False)
    ws.sync(folder)
    change_case(folder / "d", "D")
    write(root, a="edited")
    (folder / "a").unlink()
    changes = ws.sync(folder)
    assert (len(changes.moved), changes.deleted, (folder / "a").read_text()) == (4, [], "edited")
    shutil.rmtree(folder / "D")
    for n in range(3):
        assert len(ws.sync(folder).withheld) == 4
        for name in "xyz":
            ws.put(f"{name}{n}", "new")
    ws.close()
    shutil.rmtree(root)
    assert len(connect().sync(folder).added) == 7
