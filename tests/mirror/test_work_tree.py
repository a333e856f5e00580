"""A workspace in a git work tree harms neither."""

import shutil

import pytest
from repositories import Repository, authors, changes, last_seq

from workspace import Locked, Workspace
from workspace.backends.system import user_name
from workspace.mirror import plain


@pytest.fixture
def repo(root, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0.02)
    made = Repository(root, a="base\n", b="b\n")
    made.branch("trial", a="trial\n", b=None, c="c\n")
    with Workspace(root) as ws:
        ws.sync()
    return made


@pytest.mark.parametrize("folder", ["", "un[tracked]/team"])
@pytest.mark.parametrize("command", ["clean -fdx", "clean -fdX", "stash --all"])
def test_history_and_memories_outlive_a_clean(root, folder, command):
    with Workspace(root / folder) as ws:  # before there is a repository, as with an earlier release
        memory = ws.memory.store("The port is 8765.")
        output = ws.scoped("acme").offload("fetch", "x" * 5000)
    repo = Repository(root)
    repo.git("commit", "--allow-empty", "-m", "first")
    Workspace(root / folder).close()
    assert repo.git("status", "--short") == ""
    repo.git(*command.split())
    with Workspace(root / folder, create=False) as ws:
        assert ws.sync().deleted == []
        assert ws.get(output.ref) == b"x" * 5000
        assert [one.id for one in ws.memory.list()] == [memory.id]
    if "stash" in command:
        repo.git("stash", "pop")


def test_nothing_in_the_repository_changes_but_its_exclude_file(root):
    def contents():
        return {file: file.read_bytes() for file in (root / ".git").rglob("*") if file.is_file()}

    repo = Repository(root, a="base\n")
    repo.branch("trial", a="trial\n")
    exclude = root / ".git/info/exclude"
    exclude.write_bytes(b"mine")
    with Workspace(root) as ws:
        ws.sync()
        repo.git("switch", "trial")
        repo.write(a="edited\n")
        before = contents()
        ws.sync()
    Workspace(root).close()
    assert contents() == before
    assert exclude.read_bytes() == b"mine\n/.workspace/\n/**/_agents/\n"


@pytest.mark.parametrize("edits", [False, True])
def test_a_switch_under_a_lock_is_left_as_it_is_and_stays_gits(repo, ws, edits):
    seq = last_seq(ws)
    lease = ws.acquire("/", edits=edits)
    repo.git("switch", "trial")
    assert sorted(ws.sync().skipped) == sorted(ws.sync(dry_run=True).skipped) == ["a", "b", "c"]
    assert ws.get("a") == b"base\n"
    ws.release(lease)
    ws.sync()
    assert repo.git("status", "--short") == ""
    assert changes(ws, seq) == {("put", "a", "git"), ("delete", "b", "git"), ("put", "c", "git")}


def test_an_edit_under_a_lock_becomes_a_copy_only_when_a_write_needs_its_place(repo, ws, other):
    lease = ws.acquire("a")
    repo.write(a="by hand\n")
    with pytest.raises(Locked):
        other.put("a", "refused")
    assert "writer has it locked" in other.sync(dry_run=True).skipped["a"]
    assert (ws.get("a"), repo.read("a"), len(ws.list())) == (b"base\n", "by hand\n", 2)
    ws.put("a", "the holder's", lease=lease)
    (copy,) = repo.root.glob("a.conflict-*")
    assert (repo.read("a"), copy.read_text()) == ("the holder's", "by hand\n")


def test_a_commit_is_not_gits_work(repo, ws):
    repo.commit(a="mine\n")
    assert ws.stat("a").agent == user_name()


def test_an_edit_after_a_switch_stands_apart_from_it(repo, ws):
    repo.git("switch", "trial")
    repo.write(a="trial\nand more\n", c="c\nand more\n")
    ws.sync()
    assert authors(ws, "a")[1:] == authors(ws, "c") == ["git", user_name()]
    assert (ws.get("a@2"), ws.get("a@3")) == (b"trial\n", b"trial\nand more\n")


@pytest.mark.parametrize("way", ["merge trial", "rebase trial", "reset --hard trial", "cherry-pick trial"])
def test_every_way_of_taking_in_commits_is_gits(repo, ws, way):
    repo.commit(own="own\n")
    ws.sync()
    seq = last_seq(ws)
    repo.git(*way.split())
    ws.sync()
    assert {agent for _, _, agent in changes(ws, seq)} == {"git"}
    assert ws.get("a") == b"trial\n"


def test_a_merge_that_stops_at_a_conflict_and_is_called_off(repo, ws):
    repo.commit(a="ours\n")
    ws.sync()
    seq = last_seq(ws)
    repo.git("merge", "trial", code=1)
    assert b"<<<<<<<" in ws.get("a")
    ws.sync()
    repo.git("merge", "--abort")
    ws.sync()
    assert {agent for _, _, agent in changes(ws, seq)} == {"git"}
    assert ws.get("a") == b"ours\n"


def test_a_repository_without_a_reflog(repo, ws):
    repo.git("config", "core.logAllRefUpdates", "false")
    shutil.rmtree(repo.root / ".git/logs")
    repo.git("switch", "trial")
    assert ws.stat("a").agent == "git"


def test_a_switch_that_removes_most_files_is_no_accident(repo, ws):
    repo.git("switch", "-c", "many")
    repo.commit(**{f"d/{number}": str(number) for number in range(9)})
    ws.sync()
    repo.git("switch", "main")
    assert len(ws.sync().deleted) == 9


@pytest.mark.parametrize("place", ["../linked", "inner/linked"])
def test_a_linked_worktree_uses_the_main_trees_workspace(repo, ws, cli, place):
    repo.git("worktree", "add", place, "trial")
    ws.memory.store("The port is 8765.", pinned=True)
    done = cli("memory", "briefing", cwd=repo.root / place)
    assert "8765" in done.stdout
    assert "its own files are not covered" in done.stderr
    assert ws.sync().added == []
