"""The hooks under the real Codex and Gemini CLI. `.ci/clients` runs this, with no network but loopback."""

import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from driving import Codex, Gemini
from repositories import Repository

LINES = [f"line {number}" for number in range(12)]


@pytest.fixture
def repo(root, request):
    """Gemini's settings are tracked and Codex's are not, so both forms of the hooks' command run."""
    files = {"shared.txt": "\n".join(LINES) + "\n", "held.txt": "held\n", "old.txt": "old\n"}
    made = Repository(root, **files, **{".gemini/settings.json": "{}\n"})
    made.branch("trial", **{"from-git.txt": "trial\n"})
    cli = request.getfixturevalue("cli")
    cli("init")
    cli("hooks", "install", "claude", "codex", "gemini")
    return made


@pytest.fixture
def codex(repo, tmp_path):
    return Codex(repo.root, tmp_path / "codex")


@pytest.fixture
def gemini(repo, tmp_path):
    return Gemini(repo.root, tmp_path / "gemini")


def test_both_at_once_in_one_repository(repo, codex, gemini, ws, cli):
    ws.memory.store("The port is 8765.", pinned=True)
    ws.acquire("held.txt", reason="a person's", ttl=600)
    barrier = threading.Barrier(2, timeout=90)
    meet = barrier.wait

    def as_codex():
        assert "locked by writer" in (yield codex.edit("held.txt", "held", "codex"))
        yield codex.shell("workspace lock codex.txt --reason drafting")
        meet()
        assert "locked by gemini-" in (yield codex.write("gemini.txt", "codex"))
        yield codex.write("codex.txt", "under its own lock")
        yield codex.shell("workspace unlock codex.txt")
        meet()
        yield codex.edit("shared.txt", "line 2", "by codex")
        meet()
        yield codex.shell("rm old.txt && echo made > made.txt && sed -i 's/line 5/by its shell/' shared.txt")
        meet()

    def as_gemini():
        assert "locked by writer" in (yield gemini.edit("held.txt", "held", "gemini"))
        yield gemini.shell("workspace lock gemini.txt --reason drafting")
        yield gemini.read("shared.txt")
        meet()
        assert "drafting" in (yield gemini.write("codex.txt", "gemini"))
        yield gemini.write("gemini.txt", "under its own lock")
        meet()
        yield gemini.edit("shared.txt", "line 9", "by gemini")
        meet()
        meet()
        refusal = yield gemini.write("shared.txt", "all mine")
        assert "since you read it" in refusal
        assert "+by its shell" in refusal
        told = yield gemini.shell("seq 20000")
        assert "shared.txt, which you have used, was changed by codex-" in told
        assert ws.get(re.search(r"stored as (art_\w+)", told)[1]).split() == [b"%d" % n for n in range(1, 20001)]
        yield gemini.shell("git switch trial && workspace unlock gemini.txt")

    def run(client, script, prompt):
        try:
            client.run(script, prompt)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, codex, as_codex(), "Tidy up"), pool.submit(run, gemini, as_gemini(), "Write it")]
    for one in sorted(runs, key=lambda one: isinstance(one.exception(), threading.BrokenBarrierError)):
        one.result()

    assert all("The port is 8765." in json.dumps(client.requests[0]) for client in (codex, gemini))
    assert [bool(one["last_ran"]) for one in json.loads(cli("hooks", "status", "--json").stdout)] == [False, True, True]
    assert ws.stat("from-git.txt").agent == "git"
    assert {event.label[:7] for event in ws.events() if event.agent.startswith("codex-") and event.artifact} == {
        "Tidy up"
    }
    assert {file.path for file in ws.review(by="codex-*").files} == {"codex.txt", "made.txt", "old.txt", "shared.txt"}

    cli("undo", "--yes", "--by", "codex-*")
    assert repo.read("shared.txt").splitlines() == [*LINES[:9], "by gemini", *LINES[10:]]
    assert repo.git("status", "--short").splitlines() == [" M .gemini/settings.json", " M shared.txt", "?? gemini.txt"]
    cli("undo", "--yes", "--by", "gemini-*")
    assert repo.git("status", "--short").splitlines() == [" M .gemini/settings.json"]


def test_gemini_locks_through_mcp_and_is_briefed_after_a_compaction(repo, gemini, ws):
    server = {"command": sys.executable, "args": ["-m", "workspace", "mcp", "--agent", "server"]}
    gemini.more_settings = {"mcpServers": {"team": server}}

    def first_turn():
        assert "lease_" in (yield gemini.tool("mcp_team_workspace_lock", path="held.txt"))
        yield gemini.edit("held.txt", "held", "edited")

    def second_turn():  # only whole turns are compacted
        gemini.tokens = 900_000
        yield gemini.read("old.txt")
        assert "So far, so good." in json.dumps(gemini.requests[-1])
        assert "You are gemini-" in (yield gemini.read("held.txt"))
        assert "You are gemini-" not in (yield gemini.read("shared.txt"))

    gemini.run(first_turn(), "Edit it")
    gemini.more_settings = None
    gemini.run(second_turn(), "Look again")
    assert (repo.read("held.txt"), ws.locks()[0].holder) == ("edited\n", "server")
    assert ws.stat("held.txt").agent.startswith("gemini-")
