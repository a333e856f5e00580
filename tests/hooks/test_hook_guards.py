"""Edits that are refused, and those that must not be."""

import json
import os
import re
import threading
import time

import pytest
from repositories import Agent, authors

from workspace import Workspace
from workspace.hooks import entry, handling


def test_anothers_lock_refuses_an_edit(each, ws):
    lease = ws.acquire("src/", "a", reason="renaming")
    for name in ("a", "src/new"):
        reason = each.edit(name, "x")
        assert all(part in reason for part in (name, "writer", "renaming", f"workspace lock {name}"))
    ws.release(lease)
    assert each.edit("a", "x") is None
    assert authors(ws, "a")[1:] == [each.name]


def test_every_file_of_a_patch_counts(bob, ws):
    ws.acquire("moved to")
    assert "moved to is locked" in bob.before(bob.patching("*** Update File: a", "*** Move to: moved to"))
    assert bob.before(bob.patching("*** Update File: a", "+*** Delete File: moved to")) is None


def test_replacing_a_file_that_another_has_changed_since_it_was_read(each, ann, ws):
    each.read("a")
    ann.edit("a", "one\ntwo\nthree\n")
    each.edit("a", "zero\none\ntwo\nthree\n")  # which does not show it the rest
    reason = each.edit("a", "mine", whole=True)
    assert ann.name in reason
    assert "+three" in reason
    each.read("a")
    assert each.edit("a", "mine", whole=True) is None
    each.shell(lambda: (each.root / "a").write_text("formatted") and None)
    assert each.edit("a", "mine again", whole=True) is None


def test_edits_to_one_file_take_turns(ann, bob, ws, repo):
    first, second = ann.editing("a"), bob.editing("a")
    assert ann.before(first) is None
    assert bob.edit("b", "another file does not wait") is None
    waiting = threading.Thread(target=bob.before, args=[second])
    waiting.start()
    waiting.join(0.3)
    assert waiting.is_alive()
    repo.write(a="ann")
    ann.after(first)
    waiting.join()
    repo.write(a="ann, bob")
    bob.after(second)
    assert authors(ws, "a")[1:] == [ann.name, bob.name]


def test_an_edit_that_is_declined_or_slow_blocks_nobody(ann, bob, ws, repo, monkeypatch):
    monkeypatch.setattr(handling, "TURN_SECONDS", 0.2)
    slow = ann.editing("a")
    ann.before(slow)
    assert bob.edit("a", "bob") is None
    repo.write(a="approved at last")
    ann.after(slow)
    ann.before(ann.editing("a"))
    time.sleep(0.2)
    repo.write(a="the user declined, and did it by hand")
    ann.prompt()
    assert authors(ws, "a")[1:] == [bob.name, ann.name, "unknown"]


@pytest.mark.parametrize("in_git", [True, False])
def test_a_lock_through_mcp_is_the_agents_own(repo, tmp_path, in_git, monkeypatch):
    root = repo.root if in_git else tmp_path / "plain"
    ann, bob = Agent(root, "ann"), Agent(root, "bob")
    with Workspace(root, agent="server") as server:
        lease = server.acquire("a")
        ann.after(ann.call("mcp__team__workspace_lock", {"path": "a"}), [{"text": f"Locked a with {lease.id}"}])
        assert f"locked by {ann.name}" in bob.edit("a", "bob")
        assert ann.edit("a", "edited") is None
        ann.shell(lambda: (root / "a").write_text("through the shell") and None)
        server.sync()
        assert (root / "a").read_text() == "through the shell"
        assert authors(server, "a")[-2:] == [ann.name] * 2


@pytest.mark.parametrize(
    "environment", [{"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "ann"}, {}], ids=["announced", "silent"]
)
def test_a_lock_in_the_shell_is_the_agents_own(ann, bob, ws, cli, environment):
    ann.shell(lambda: cli("lock", "a", env=environment) and None, "workspace lock a > /dev/null")
    assert (ws.locks()[0].holder == ann.name) == bool(environment)
    assert f"locked by {ann.name}" in bob.edit("a", "bob")
    assert ann.edit("a", "ann") is None
    assert ws.stat("a").agent == ann.name


def test_a_lock_that_another_takes_meanwhile_is_not(ann, ws):
    ann.shell(lambda: ws.acquire("a", edits=True) and None, "workspace lock a")
    assert "locked by writer" in ann.edit("a", "ann")


def test_a_sub_agent_has_a_mark_of_its_own(ann, repo, ws, monkeypatch):
    helper = Agent(repo.root, "ann", agent_id="a1")
    ann.prompt("Split the work")
    ann.edit("a", "1")
    helper.edit("b", "2")
    first, second = list(ws.events())[-2:]
    assert re.fullmatch("claude-[0-9a-f]{4}", first.agent)
    assert re.fullmatch(f"{first.agent}-[0-9a-f]{{4}}", second.agent)
    assert first.label == second.label
    monkeypatch.setenv("WORKSPACE_AGENT", "coder")
    ann.edit("a", "3")
    assert ws.stat("a").agent == "coder"


@pytest.mark.parametrize("name", ["../outside", "build/x", ".env", ".git/x", ".workspace/x", "_agents/x"])
def test_what_is_outside_or_ignored_goes_through(ann, ws, name):
    ws.acquire("/")
    assert ann.edit(name, "kept") is None
    assert (ann.root / name).read_text() == "kept"
    assert len(ws.list()) == 3


def test_bad_input_goes_through(repo, ws):
    ws.acquire("/")
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(repo.root), "tool_name": "Edit"}
    messages = [b"", b"\xff{", b"[]", b"[" * 100_000]
    for change in (
        {"tool_name": "Telepathy"},
        {"hook_event_name": "Sunrise"},
        {"tool_input": []},
        {"tool_input": {"file_path": 7}},
        {"tool_input": {"file_path": "a\0"}},
        {"session_id": None},
        {"cwd": "\0"},
    ):
        messages.append(json.dumps(event | change).encode())
    for message in messages:
        assert set(entry.respond("claude", message)) <= {"systemMessage"}


def test_a_missing_or_failing_workspace_lets_the_call_through(repo, tmp_path, cli):
    def answer(event, folder):
        fields = {"hook_event_name": event, "session_id": "s", "cwd": str(folder), "tool_name": "Bash"}
        return json.loads(cli("hooks", "run", "claude", input=json.dumps(fields), cwd=folder).stdout)

    assert answer("PreToolUse", tmp_path) == {}
    assert "workspace init" in answer("SessionStart", tmp_path)["systemMessage"]
    assert not os.path.exists(tmp_path / ".workspace")
    (repo.root / ".workspace/config.json").write_text("damaged")
    assert list(answer("PreToolUse", repo.root)) == ["systemMessage"]
