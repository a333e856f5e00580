"""The commands, the adapters, the demo and curl, against a URL."""

import json
import re
import shutil
import subprocess
import sys

import fsspec
import httpx2
import pytest
from helpers import PROJECT, run

from workspace import Conflict, Locked, Workspace


@pytest.fixture
def remotely(url, token, monkeypatch):
    monkeypatch.setenv("WORKSPACE_URL", url)
    monkeypatch.setenv("WORKSPACE_TOKEN", token(scope="acme"))


def test_errors_arrive_with_their_fields(ws, url, client):
    remote, current = client(url), ws.put("a", "x", metadata={"$": "Lease", "n": 2**63})
    with pytest.raises(Conflict) as conflict:
        remote.put("a", "y", if_version=0)
    lease = ws.acquire("a")
    with pytest.raises(Locked) as locked:
        remote.delete("a")
    assert (type(conflict.value), conflict.value.current, conflict.value.path) == (Conflict, current, "a")
    assert (locked.value.holder, locked.value.expires, bool(locked.value.hint)) == ("writer", lease.expires, True)


@pytest.mark.usefixtures("remotely")
def test_the_commands(ws, cli, tmp_path):
    def remote(*args, **options):
        return cli(*args, cwd=tmp_path, **options)

    remote("put", "data/t.csv", input="n\n1\n2\n")
    assert remote("query", "data/t.csv", "--sql", "SELECT sum(n) AS s FROM t").stdout.split() == ["s", "3"]
    remote("lock", "data/")
    remote("edit", "data/t.csv", "2", "5", "--label", "five")
    remote("unlock", "data/")
    assert "art_" in remote("run", "--", sys.executable, "-c", "print('x')").stdout
    remote("undo", "--label", "five", "--yes")
    assert "needs the whole store" in remote("sync", code=9).stderr
    assert (ws.get("acme/data/t.csv"), ws.stat("acme/data/t.csv").agent, ws.locks()) == (b"n\n1\n2\n", "bot", [])


@pytest.mark.usefixtures("remotely")
def test_the_demo_and_an_adapter(ws, tmp_path):
    (tmp_path / "data.json").write_text(json.dumps({"items": list(range(9000))}))
    assert "9000" in run(sys.executable, PROJECT / "examples/handoff.py", "data.json", cwd=tmp_path)
    with fsspec.open("workspace://report.md") as file, Workspace() as remote:
        assert file.read() == remote.get("report.md") == ws.get("acme/report.md")


@pytest.mark.anyio
async def test_the_mcp_server_and_the_proxy(ws, url, token):
    from mcp import Client, StdioServerParameters

    def process(*args):
        env = {"WORKSPACE_TOKEN": token()}
        return Client(
            StdioServerParameters(command=sys.executable, args=["-m", "workspace", "-w", url, *args], env=env)
        )

    async with process("mcp") as client:
        await client.call_tool("workspace_write", {"path": "a.md", "content": "needle"})
        assert "a.md" in (await client.call_tool("workspace_search", {"query": "needle"})).content[0].text
    ws.put("long.md", "word " * 2000)
    upstream = (sys.executable, "-m", "workspace", "-w", ws.location, "mcp", "--tools", "write")
    async with process("proxy", "--", *upstream) as client:
        await client.call_tool("workspace_write", {"path": "copy.md", "content": "workspace://long.md"})
    assert ws.get("copy.md") == ws.get("long.md")
    assert [(action.tool, action.agent) for action in ws.actions.list()] == [("workspace_write", "bot")]


def test_files_over_plain_http(ws, url, token):
    with httpx2.Client(
        base_url=f"{url}/api/v1/files", headers={"authorization": f"Bearer {token()}"}, trust_env=False
    ) as http:
        assert http.put("/ä b.html?if_version=0", content=b"0123456789").json()["result"]["version"] == 1
        assert http.put("/ä b.html?if_version=0", content=b"x").json()["error"]["current"]["version"] == 1
        for _ in range(2):
            http.post("/ä b.html?label=more", content=b"!", headers={"idempotency-key": "k"})
        whole = http.get("/ä b.html")
        assert (whole.content, "sandbox" in whole.headers["content-security-policy"]) == (b"0123456789!", True)
        for asked, status, part in (("2-3", 206, b"23"), ("9-", 206, b"9!"), ("-1", 206, b"!"), ("11-", 416, b"")):
            answer = http.get("/ä b.html", headers={"range": f"bytes={asked}"})
            assert (answer.status_code, answer.content) == (status, part)
        assert (http.put("/a?if-version=1").status_code, http.put("/a?if_version=x").status_code) == (400, 400)
        assert [one["path"] for one in http.get("/").json()["result"]] == ["ä b.html"]
        conditions = [("if-none-match", "*"), ("if-match", '"nope"'), *[("if-match", whole.headers["etag"])] * 2]
        assert [http.put("/ä b.html", headers=[one]).status_code for one in conditions] == [409, 400, 200, 409]
        lease = ws.acquire("ä b.html")
        assert [http.delete(f"/ä b.html{query}").status_code for query in ("", f"?lease={lease.id}")] == [423, 200]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.usefixtures("remotely")
def test_the_manuals_curl_lines_work(ws, tmp_path):
    script = re.search(r"```bash\n(.*?)```", (PROJECT / "docs/remote.md").read_text(), re.DOTALL)[1]
    (tmp_path / "sales.csv").write_text("region,total\nnorth,1\n")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    assert [event.kind for event in ws.events(prefix="acme")] == ["put", "put", "delete"]
