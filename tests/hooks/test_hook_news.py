"""What agents are told, and what is recorded of their commands."""

import re

import pytest
from repositories import Agent, Gemini
from workspace.mcp_adapter.tools import locks

from workspace import Workspace


def test_the_briefing_comes_at_the_start_and_after_a_compaction(each, ws):
    ws.memory.store("The port is 8765.", pinned=True)
    ws.acquire("b", reason="renaming")
    for source in ("startup", "compact"):
        briefing = each.start(source)
        assert all(part in briefing for part in (each.name, "8765", "renaming"))
        assert each.prompt() == ""


def test_geminis_compaction_shows_in_its_transcript(ws, repo, tmp_path):
    transcript = tmp_path / "chat.jsonl"
    transcript.write_text("{}\n")
    gemini = Gemini(repo.root, "g", transcript_path=str(transcript))
    gemini.start()
    assert gemini.read("a") == ""
    transcript.write_text('{}\n{"text": "<state_snapshot>..."}\n')
    assert f"You are {gemini.name}" in gemini.read("a")
    assert gemini.read("a") == ""


def test_news_is_only_what_concerns_the_agent_and_comes_once(each, ws):
    ws.put("src/c", "c")
    each.read("a")
    each.read("src/c")
    ws.put("b", "not used")
    ws.acquire("b")
    ws.queue("reviews").add("for anybody")
    each.edit("own", "its own work")
    assert each.prompt() == ""
    ws.put("a", "changed")
    ws.acquire("src/", reason="renaming")
    job = ws.queue("reviews").add("look", to=each.name)
    _, change, lock, work = each.prompt().splitlines()
    assert "a, which you have used, was changed by writer" in change
    assert 'src/ is locked by writer ("renaming")' in lock
    assert job.id in work
    assert each.prompt() == ""


def test_news_is_short(ann, ws, repo):
    ann.shell(lambda: repo.write(**{f"d/{number}": "1" for number in range(30)}))
    with ws.transaction() as tx:
        for number in range(30):
            tx.put(f"d/{number}", "2")
    lines = ann.prompt().splitlines()
    assert len(lines) == 6
    assert "26 more" in lines[-1]


def test_commands_are_actions_and_a_large_output_is_offered(each, ws):
    large = "\n".join(map(str, range(5000)))
    assert each.shell(lambda: "small", "echo small") == ""
    ref = re.search(r"art_\w+", each.shell(lambda: large, "seq 0 4999"))[0]
    assert ws.get(ref).decode() == large
    found = [(one.agent, one.arguments["command"], one.output) for one in ws.actions.list()]
    assert found == [(each.name, "seq 0 4999", ref), (each.name, "echo small", None)]


def test_an_output_that_the_client_has_cut_is_not_offered_as_whole(ann, bob, ws, tmp_path):
    assert bob.shell(lambda: "Warning: truncated output (original token count: 9)\n" + "x" * 9000) == ""
    spilled = tmp_path / "spilled"
    response = {**ann.result("y" * 9000), "persistedOutputPath": str(spilled)}
    assert ann.after(ann.command(), response) == ""
    assert [one.summary[:19] for one in ws.actions.list()] == ["(cut by the client)"] * 2
    spilled.write_text("y" * 50_000)
    assert ws.stat(re.search(r"art_\w+", ann.after(ann.command(), response))[0]).size == 50_000


def test_a_command_that_fails_is_recorded_with_its_changes(ann, ws, repo):
    call = ann.command()
    ann.before(call)
    repo.write(a="half done")
    ann.send("PostToolUseFailure", **call, error="Exit code 2")
    gemini = Gemini(repo.root, "g")
    gemini.after(gemini.command(), {"llmContent": "Output: Error: no\nExit Code: 3\nProcess Group PGID: 7"})
    assert ws.history("a")[-1].agent == ann.name
    assert [(one.status, one.summary) for one in ws.actions.list()] == [
        ("failed", "Error: no"),
        ("failed", "Exit code 2"),
    ]


def test_in_a_linked_worktree_its_own_files_are_not_covered(ws, repo):
    repo.git("worktree", "add", "-b", "side", "../linked")
    agent = Agent(repo.root.parent / "linked", "side")
    ws.acquire("a")
    assert "its own files are not covered" in agent.start()
    assert agent.edit("a", "its own") is None
    agent.shell(lambda: repo.write(b="by hand, in the main tree"))
    assert (ws.stat("b").agent, ws.actions.list()[0].agent) == ("unknown", agent.name)


@pytest.mark.parametrize("in_git", [True, False])
def test_without_hooks_a_lock_offers_edits_and_unlocking_names_what_it_kept_out(repo, tmp_path, in_git):
    root = repo.root if in_git else tmp_path / "plain"
    with Workspace(root, agent="model") as ws:

        def edit_under_a_lock(text, **options):
            lease = re.search(r"lease_\w+", locks.lock(ws, "n.md", **options).text)[0]
            (root / "n.md").write_text(text)
            ws.sync()
            return locks.unlock(ws, lease)

        assert edit_under_a_lock("1", edits=True) == "Unlocked."
        assert ws.stat("n.md").agent == "model"
        assert ("changed in the folder: n.md" if in_git else "kept as n.conflict-") in edit_under_a_lock("2")
