import json
import os
import re
import subprocess
import sys

import pytest
from workspace.cli.main import COMMANDS

REF = r"art_\w{10}"
WORKSPACE = [sys.executable, "-m", "workspace"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs sh and terminals")


def in_a_terminal(*args, cwd):
    import pty

    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([*WORKSPACE, *args], cwd=cwd, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 65536):
                shown += chunk
        except OSError:
            pass
    os.close(ours)
    return shown.decode()


def test_a_file_from_first_put_to_restore(cli, root):
    ref = cli("put", "notes/a.md", "-d", "Notes", "-t", "x", "-m", "n=1", "-m", "zip=007", input="one\n").stdout
    assert re.fullmatch(f"{REF}\n", ref)
    cli("edit", "notes/a.md", "one", "two")
    assert cli("get", ref.strip()).stdout == "one\n"
    assert cli("diff", "notes/a.md").stdout == "--- notes/a.md@1\n+++ notes/a.md@2\n@@ -1 +1 @@\n-one\n+two\n"
    assert re.fullmatch(
        rf"PATH +VERSION +REF +SIZE +AGENT +WRITTEN +DESCRIPTION\nnotes/a.md +2 +{REF} +4 B .* Notes\n",
        cli("ls").stdout,
    )
    assert json.loads(cli("--json", "stat", "notes/a.md").stdout)["metadata"] == {"n": 1, "zip": "007"}
    assert len(json.loads(cli("list", "--where", "n=1", "--tag", "x", "--json").stdout)) == 1
    assert re.fullmatch(f"{REF}  notes/a.md\n    two\n", cli("search", "two").stdout)
    cli("move", "notes/", "old/notes/")
    cli("delete", "old/")
    cli("restore", "notes/a.md@1")
    assert [one["version"] for one in json.loads(cli("history", "notes/a.md", "--json").stdout)] == [1, 2, 3]
    assert [json.loads(line)["kind"] for line in cli("events", "old", "--json").stdout.splitlines()] == [
        "move",
        "delete",
    ]
    assert cli("wait", "notes/a.md").stdout == cli("wait", "notes/a.md", "--after-version", 2).stdout
    assert "one" in cli("preview", "notes/a.md").stdout
    assert "Nothing is damaged" in cli("verify").stdout


def test_bytes_pass_exactly(cli, tmp_path):
    data = bytes(range(256)) * 100 + b"\r\n"
    cli("put", "a.bin", "-", input=data)
    assert cli("get", "a.bin", input=b"").stdout == data
    cli("get", "a.bin", "-o", tmp_path)
    cli("put", "copies/", tmp_path / "a.bin")
    assert cli("get", "copies/a.bin", input=b"").stdout == data


def test_put_with_no_input_stores_the_file_that_is_there(cli, root):
    (root / "mine.md").write_text("text")
    cli("put", "mine.md")
    assert cli("get", "mine.md@1").stdout == "text"
    cli("put", "absent.md", code=2)


def test_exit_codes_and_errors(cli, ws, root, tmp_path):
    ws.put("a", bytes(10_000))
    ws.acquire("locked", reason="why")
    for code, args in {
        2: ("put", "../a"),
        3: ("get", "b"),
        4: ("put", "a", "--if-version", 0),
        5: ("put", "locked"),
        6: ("put", "a", "--lease", "lease_gone"),
    }.items():
        done = cli(*args, code=code, input="x")
        assert done.stdout == "" and re.fullmatch(r".+\.\nhint: .+\n", done.stderr)
    assert json.loads(cli("delete", "a", "--if-version", 5, "--json", code=4).stderr)["current"]["version"] == 1
    cli("wait", "never", "--timeout", 0, code=1)
    next((root / ".workspace/blobs").iterdir()).write_bytes(b"damaged")
    (tmp_path / "out").write_text("kept")
    cli("get", "a", "-o", tmp_path / "out", code=8)
    assert (tmp_path / "out").read_text() == "kept"
    assert not json.loads(cli("verify", "--json", code=8).stdout)["ok"]


def test_finding_the_workspace(cli, root, tmp_path):
    cli("put", "a", input="1")
    assert "workspace init" in cli("list", cwd=tmp_path, code=3).stderr
    cli("-w", "typo", "put", "a", cwd=tmp_path, input="1", code=3)
    assert not (tmp_path / "typo").exists()
    assert cli("get", "a", "-w", root, cwd=tmp_path, env={"WORKSPACE_URL": "wrong"}).stdout == "1"
    assert cli("get", "a", cwd=tmp_path, env={"WORKSPACE_URL": str(root)}).stdout == "1"
    cli("init", "new", cwd=tmp_path)
    assert cli("list", "--json", cwd=tmp_path / "new").stdout == "[]\n"


def test_paths_start_at_the_current_folder(cli, ws, root):
    ws.put("top.md", "top")
    ws.put("src/app.py", "app")
    assert cli("get", "app.py@1", cwd=root / "src").stdout == "app"
    for spelling in ("../top.md", "/top.md", "workspace://top.md", root / "top.md"):
        assert cli("get", spelling, cwd=root / "src").stdout == "top"
    cli("get", "../../x", cwd=root / "src", code=2)
    assert [line.split()[0] for line in cli("list", cwd=root / "src").stdout.splitlines()] == ["PATH", "app.py"]


def test_two_agents_under_one_user(cli, ws, root):
    ws.put("src/app.py", "1")
    lease = cli("lock", "app.py", cwd=root / "src").stdout.strip()
    cli("lock", "src/app.py", "--timeout", 0, code=5)
    cli("put", "src/app.py", input="2", code=5)
    assert lease not in cli("locks").stdout + cli("locks", "--json").stdout
    cli("put", "src/app.py", input="2", env={"WORKSPACE_LEASE": lease})
    assert cli("lock", "src/app.py", "--lease", lease).stdout.strip() == lease
    cli("unlock", "src/app.py", "--agent", "stranger", code=5)
    (root / "src/app.py").write_text("in place")
    cli("unlock", "src/app.py")
    assert (ws.get("src/app.py@3"), ws.locks()) == (b"in place", [])


def test_a_named_agent_presents_its_lease_until_it_unlocks(cli):
    ann = {"env": {"WORKSPACE_AGENT": "ann"}}
    lease = cli("lock", "d/", **ann).stdout
    cli("put", "d/a", input="1", **ann)
    cli("put", "d/a", "--agent", "bob", input="2", code=5)
    assert cli("lock", "d/a", **ann).stdout == lease
    cli("unlock", "d/", "--force", "--agent", "bob")
    cli("put", "elsewhere", input="1", **ann)
    assert "broken by bob" in cli("put", "d/a", input="late", code=6, **ann).stderr
    cli("unlock", "d/", code=6, **ann)
    cli("put", "d/a", input="3", **ann)


@posix
def test_a_locked_command_inherits_the_lease(cli, ws, tmp_path):
    script = 'echo one | "$@" put a && echo two | WORKSPACE_LEASE= "$@" put a; exit $(($? + 10))'
    cli(
        "-w",
        ws.location,
        "--agent",
        "ann",
        "lock",
        "a",
        "--",
        "sh",
        "-c",
        script,
        "sh",
        *WORKSPACE,
        cwd=tmp_path,
        code=15,
    )
    assert (ws.get("a"), ws.stat("a").agent, ws.locks()) == (b"one\n", "ann", [])


@posix
def test_run_stores_the_output_and_passes_on_the_exit_code(cli, ws):
    code = "import json, sys; print(json.dumps([{'n': n} for n in range(9999)])); sys.exit('a warning')"
    done = cli("run", "--", sys.executable, "-c", code, code=1)
    stored, errors = (ws.stat(re.search(REF, text)[0]) for text in (done.stdout, done.stderr))
    assert len(done.stdout) < 1500 and "a warning" in done.stderr
    assert (len(json.loads(ws.get(stored))), stored.media_type) == (9999, "application/json")
    assert ws.get(errors) == b"a warning\n"
    report = json.loads(
        cli("run", "--json", "--merge", "sh", "-c", "cat; echo e >&2; kill $$", input="i", code=143).stdout
    )
    assert (ws.get(report["ref"]), report["exit_code"], report["stderr"]) == (b"ie\n", 143, None)
    cli("run", "--", "no-such-program", code=127)


@posix
def test_in_a_terminal(cli, ws, root, tmp_path):
    (tmp_path / "big").write_bytes(bytes(40_000_000))
    shown = in_a_terminal("put", "big", tmp_path / "big", "-d", "\x1b]0;title\x07[red]", cwd=root)
    assert "Storing" in shown and re.search(f"{REF}  big@1  40 MB", shown)
    assert "Fetching" in in_a_terminal("get", "big", "-o", tmp_path / "back", cwd=root)
    assert "\\x1b]0;title\\x07[red]" in in_a_terminal("list", cwd=root)


def test_completion_offers_commands_and_paths(cli, ws):
    ws.put("reports/q3.md", "1")

    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1), "_WORKSPACE_COMPLETE": "complete_bash"}
        return cli(env=words).stdout.split()

    assert complete("workspace hi") == ["history"]
    assert complete("workspace get rep") == ["reports/"]
    assert complete("workspace get reports/") == ["reports/q3.md"]


@pytest.mark.parametrize("name", [name for names in COMMANDS.values() for name in names])
def test_every_help_has_an_example(cli, name):
    assert re.search(rf"Examples?:\n.*workspace {name}\b", cli(name, "--help").stdout)


def test_looking_into_an_output(cli, ws):
    ws.put("a.csv", "id;price\n1;12.500\n2;3\n")
    ws.put("b.json", [{"id": 1, "name": "one"}])
    assert "2 rows" in cli("preview", "a.csv").stdout
    assert cli("read", "a.csv", "--lines", -1).stdout == "2;3\n"
    assert "offset 5" in cli("read", "a.csv", "--max-chars", 5).stderr
    assert cli("grep", "-i", "ONE").stdout == 'b.json\n1: [{"id":1,"name":"one"}]\n'
    assert json.loads(cli("query", "b.json", "--jq", ".[0].name", "--json").stdout)["text"] == '"one"\n'
    joined = ("--sql", "SELECT name, price FROM t JOIN b USING (id)", "--table", "b=b.json", "--read-as", "decimal=,")
    assert (
        cli("query", "a.csv", *joined, "--save-as", "c.csv").stdout
        == ws.get("c.csv").decode()
        == "name,price\none,12500\n"
    )
    assert '"price"' in cli("query", "a.csv", "--sql", "SELECT cost FROM t", code=2).stderr


def test_a_lease_serves_to_erase_a_name_with_an_at_sign_and_says_when_it_is_stale(cli):
    cli("put", "ann@example.org.md", input="x")
    lease = cli("--agent", "me", "lock", "ann@example.org.md").stdout.strip()
    cli("--agent", "me", "erase", "ann@example.org.md", "--yes")
    cli("--agent", "me", "unlock", "ann@example.org.md")
    assert "unset WORKSPACE_LEASE" in cli("put", "a", input="x", env={"WORKSPACE_LEASE": lease}, code=6).stderr


def test_git_neither_adds_nor_cleans_the_store(cli, root):
    cli("put", "a.md", input="x")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=root, text=True) == "?? a.md\n"
