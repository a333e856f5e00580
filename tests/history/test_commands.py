import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from helpers import PROJECT, run

from workspace.integrations.tools import Toolbox

TEXT = "one\ntwo\nthree\n"


@pytest.fixture
def edited(ws):
    ws.put("a.md", TEXT)
    with ws.acting(agent="editor"):
        ws.edit("a.md", "three", "3")
    with ws.acting(agent="coder", label="shout"):
        ws.edit("a.md", "one", "ONE\x1b[2J")
        ws.put("sub/new.md", "new\n")


@pytest.mark.usefixtures("edited")
def test_review_lists_work_and_undo_asks_first(ws, cli):
    with ws.acting(agent="git"):
        ws.put("pulled.md", "x")
    assert [line.split()[2] for line in cli("review").stdout.splitlines()[1:]] == ["git", "coder", "editor", "writer"]
    assert [file["kind"] for file in json.loads(cli("review", "--last", "--json").stdout)["files"]] == [
        "changed",
        "added",
    ]
    assert "-three\n+3\n" in cli("review", "--by", "editor", "--diff").stdout

    asked = cli("undo", "--last", input="n\n", code=4).stderr
    assert ("change   a.md" in asked, "delete   sub/new.md" in asked, ws.stat("a.md").version) == (True, True, 3)
    label = cli("undo", "--last", input="y\n").stdout.split("--label ")[1].split("`")[0]
    assert ws.get("a.md") == b"one\ntwo\n3\n"
    again = cli("undo", "--last")
    assert ("nothing to undo" in again.stdout, 'coder labelled "shout"' in again.stderr) == (True, True)
    assert len(json.loads(cli("undo", "--label", label, "--yes", "--json").stdout)["files"]) == 2

    ws.edit("a.md", "ONE", "uno")
    assert "a.md: the change by writer" in cli("undo", "--by", "coder", code=4).stderr
    cli("undo", code=2)


def test_the_flags_beside_work_without_a_label_select_that_work_alone(ws, cli):
    for agent, path in (("the [first]", "a"), ("second", "b"), ("the [first]", "c")):
        with ws.acting(agent=agent):
            ws.put(path, "x")
    flags = re.search(r"\((--by '.*)\)", cli("review").stdout)[1]
    assert [file["path"] for file in json.loads(cli("review", *shlex.split(flags), "--json").stdout)["files"]] == [
        "a",
        "c",
    ]


@pytest.mark.usefixtures("edited")
def test_a_snapshot_and_a_rollback_cover_what_was_only_saved_in_the_folder(ws, cli, root):
    (root / "unsynced.md").write_text("saved before")
    cli("snapshot", "then")
    (root / "later.md").write_text("saved after")
    cli("delete", "a.md", "--agent", "tidy")
    assert "tidy" in cli("history", "a.md").stdout.splitlines()[-1]
    assert (cli("get", "a.md", "--at", "then").stdout[-2:], "a.md" in cli("ls", "--at", "then").stdout) == ("3\n", True)
    assert "a.md" in cli("events", "--by", "tidy", "--since", "then").stdout
    cli("undo", "--since", "then", "--yes")
    assert sorted(file.name for file in root.rglob("*.md")) == ["a.md", "new.md", "unsynced.md"]
    assert "then" in cli("snapshot").stdout
    cli("snapshot", "then", "--drop")
    cli("ls", "--at", "then", code=3)


@pytest.mark.usefixtures("edited")
def test_undo_presents_the_callers_saved_lease(ws, cli):
    cli("lock", "a.md", "--agent", "boss")
    cli("undo", "--last", "--yes", code=5)
    cli("undo", "--last", "--yes", "--agent", "boss")
    assert ws.get("a.md") == b"one\ntwo\n3\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.usefixtures("edited")
def test_in_a_terminal_the_diff_is_coloured_and_paged(root, tmp_path):
    ours, theirs = os.openpty()
    env = {**os.environ, "PAGER": f"cat > {tmp_path}/paged", "LINES": "3", "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(
        [sys.executable, "-m", "workspace", "review", "--diff"], cwd=root, env=env, stdout=theirs, check=True
    )
    os.close(ours)
    os.close(theirs)
    assert "\x1b[31m-one\x1b[0m\n\x1b[32m+ONE\\x1b[2J\x1b[0m" in (tmp_path / "paged").read_text()


@pytest.mark.anyio
@pytest.mark.usefixtures("edited")
async def test_a_model_reviews_anybodys_work_and_undoes_only_its_own(ws, mcp_client):
    async with mcp_client("mcp") as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        assert 'by="coder" label="shout": a.md, sub/new.md' in await call("workspace_review")
        assert "+new" in await call("workspace_review", by="coder", label="")
        assert "nothing to undo" in await call("workspace_undo", label="shout")
        assert "no argument 'by'" in await call("workspace_undo", by="coder")

        ws.put("b.md", TEXT)
        ws.edit("b.md", "three", "3")
        assert "what others wrote" in await call(
            "workspace_write", path="b.md", content="1\ntwo\nthree\n", if_version=1, merge=True
        )
        assert ws.get("b.md") == b"1\ntwo\n3\n"
        assert "change   b.md" in await call("workspace_undo")
        assert "nothing to undo" in await call("workspace_undo")
    assert (ws.get("b.md"), ws.stat("a.md").version) == (b"one\ntwo\n3\n", 3)


def test_an_agent_whose_name_is_a_glob_undoes_nobody_elses_work(ws, connect):
    ws.put("a", "x")
    Toolbox(connect("*")).call("workspace_undo", {"since": "1h"})
    assert len(ws.list()) == 1


def test_the_example_takes_out_one_of_three_agents(tmp_path):
    printed = run(sys.executable, PROJECT / "examples/undo.py", cwd=tmp_path)
    assert printed.index("The check fails") < printed.index("The check passes")
