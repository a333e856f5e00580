"""Every change is signed by whoever made it, or by nobody."""

import shutil
import sys
import time

import pytest
from helpers import traces
from repositories import Agent, authors, changes, last_seq

from workspace import Conflict, Workspace
from workspace.api import access_of
from workspace.hooks import handling


def test_edits_and_commands_are_signed_and_labelled_by_turn(each, ws, repo):
    each.prompt("Rename things, with the key ghp_" + "a1B2" * 9)
    seq = last_seq(ws)
    each.edit("new", "new", whole=True)
    each.shell(lambda: repo.write(**{"a": None, "b": "edited", "d/a": "one\ntwo\n", "build/x": "x"}))
    kinds = {("put", "new"), ("put", "b"), ("delete", "a"), ("move", "d/a")}
    assert changes(ws, seq) == {(*kind, each.name) for kind in kinds}
    (label,) = {event.label for event in ws.events(seq)}
    assert label.startswith("Rename things")
    assert "a1B2" not in label
    labels = set()
    for text in "12":
        each.prompt("Again")
        each.edit("b", text)
        labels.add(list(ws.events(seq))[-1].label)
    assert len(labels) == 2


def test_what_was_changed_before_a_call_is_not_the_agents(ann, ws, repo):
    ann.start()
    repo.write(a="by hand", b="by hand")
    ann.edit("a", "edited")
    ann.shell(lambda: repo.write(b="formatted"))
    assert authors(ws, "a")[1:] == authors(ws, "b")[1:] == ["unknown", ann.name]
    assert [event.label for event in ws.events() if event.agent == "unknown"] == ["", ""]


def test_commands_that_overlap(ann, bob, ws, repo):
    seq = last_seq(ws)
    first, second = ann.command(), bob.command()
    ann.before(first)
    repo.write(early="1")
    bob.before(second)
    repo.write(both="2")
    Agent(repo.root, "third").edit("a", "an edit names its file")
    ann.after(first)
    repo.write(late="3")
    bob.after(second)
    signed = {path: agent for _, path, agent in changes(ws, seq)}
    assert signed == {"early": ann.name, "both": "unknown", "late": bob.name, "a": Agent(repo.root, "third").name}


def test_a_command_that_was_declined_signs_nothing(ann, bob, ws, repo, monkeypatch):
    ann.before(ann.command())
    repo.write(a="by hand")
    bob.prompt()  # whose look at the folder must not sign it either
    ann.stop()
    assert ws.history("a")[-1].agent == "unknown"
    ann.before(ann.command())
    monkeypatch.setattr(handling, "_BATCH_SECONDS", 0)
    ann.edit("b", "it has gone on")
    bob.shell(lambda: repo.write(a="bob"))
    assert ws.stat("a").agent == bob.name


def test_a_watcher_or_a_reader_does_not_take_a_change_from_its_author(ann, ws, repo):
    def work():
        repo.write(a="read meanwhile", b=None, c="new")
        time.sleep(0.7)
        assert ws.get("a") == b"read meanwhile"

    seq = last_seq(ws)
    with access_of(ws).watching(None):
        ann.shell(work)
    assert changes(ws, seq) == {("put", "a", ann.name), ("delete", "b", ann.name), ("put", "c", ann.name)}


def test_removing_everything_is_recorded(ann, ws, repo):
    ann.shell(lambda: repo.write(**{"a": None, "b": None, ".gitignore": None}))
    assert ws.list() == []


def test_an_agents_switch_is_gits_and_its_commit_is_its_own(ann, ws, repo):
    repo.branch("trial", a="trial\n", b=None)
    ann.start()
    seq = last_seq(ws)
    ann.shell(lambda: repo.git("switch", "-q", "trial") or repo.commit(c="mine"))
    assert changes(ws, seq) == {("put", "a", "git"), ("delete", "b", "git"), ("put", "c", ann.name)}


def test_work_that_a_pull_carries_over_does_not_become_the_pullers(ann, bob, ws, repo):
    lines = "".join(f"{number}\n" for number in range(9))
    repo.commit(a=lines)
    repo.branch("theirs", a=f"first\n{lines}")
    bob.edit("a", f"{lines}last\n")
    ann.shell(lambda: repo.git("pull", "--rebase", "--autostash", ".", "theirs"))
    assert ws.get("a").decode() == f"first\n{lines}last\n"
    assert authors(ws, "a")[-2:] == [bob.name, "unknown"]


def test_a_commands_change_under_anothers_lock_is_reported_to_both(ann, bob, ws, repo):
    ann.start()
    with Workspace(repo.root, agent=ann.name) as holder:
        lease = holder.acquire("a", "b", edits=True, reason="mine")
        told = bob.shell(lambda: repo.write(a="bob", b=None))
        assert f'You changed a, which is locked by {ann.name} ("mine")' in told
        assert "You deleted b" in told
        assert (repo.read("a"), ws.get("a")) == ("bob", b"one\ntwo\n")
        assert f"a was changed by {bob.name}" in ann.prompt()
        assert ann.prompt() == bob.shell() == ""
        assert ann.edit("a", "bob, ann") is None
        holder.release(lease)
    assert authors(ws, "a")[1:] == [bob.name, ann.name]
    seq = last_seq(ws)
    ann.shell()
    assert changes(ws, seq) == {("delete", "b", bob.name)}


def test_outside_git_that_change_is_a_conflict_copy(bob, ws, repo):
    shutil.rmtree(repo.root / ".git")
    ws.acquire("a", edits=True)
    assert "conflict copy" in bob.shell(lambda: repo.write(a="bob"))
    assert repo.read("a") == "one\ntwo\n"
    assert [ws.get(one) for one in ws.list() if one.agent == bob.name] == [b"bob"]


def test_a_persons_own_lock_still_signs_their_edits(ann, ws, repo):
    ws.acquire("a", edits=True)
    repo.write(a="by hand")
    ann.prompt()
    assert ws.history("a")[-1].agent == "writer"


def test_run_signs_its_commands_changes(ws, repo, cli):
    ws.acquire("b", edits=True)
    repo.write(earlier="by hand")
    seq = last_seq(ws)
    script = "open('a', 'w').write('x'); open('b', 'w').write('x')"
    done = cli("--agent", "builder", "--label", "build", "run", "--", sys.executable, "-c", script)
    signed = [(event.path, event.label) for event in ws.events(seq) if event.agent == "builder"]
    assert signed[1:] == [("a", "build")]  # after its output
    assert "b is not stored: it changed while writer has it locked" in done.stderr


def test_erasing_leaves_no_name_with_the_hooks(ann, bob, ws, repo):
    ann.edit("zq9u", "text", whole=True)
    lease = ws.acquire("zq9u")
    bob.shell(lambda: repo.write(zq9u="more"))
    ws.release(lease)
    ws.sync()
    ann.before(ann.editing("zq9u"))
    ws.erase("zq9u")
    assert traces("zq9u", repo.root) == []


def test_undoing_a_turn_keeps_others_work_and_gits(ann, bob, ws, repo):
    repo.branch("trial", c="trial\n")
    ann.prompt("First")
    ann.edit("b", "first\n")
    ann.prompt("Second")
    ann.edit("a", "zero\none\ntwo\n")
    ann.shell(lambda: repo.git("switch", "-q", "trial") or repo.write(d="made"))
    bob.edit("a", "zero\none\ntwo\nthree\n")
    label = next(event.label for event in ws.events() if event.path == "d")
    ws.undo(label=label)
    assert [repo.read(name) for name in "abc"] == ["one\ntwo\nthree\n", "first\n", "trial\n"]
    assert not (repo.root / "d").exists()


def test_an_undo_does_not_bring_back_what_a_switch_has_removed(ann, ws, repo):
    repo.branch("trial", b=None)
    ann.edit("b", "edited\n")
    repo.commit()
    repo.git("switch", "trial")
    with pytest.raises(Conflict):
        ws.undo(by=ann.name)
    assert repo.git("status", "--short") == ""
