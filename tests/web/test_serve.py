"""The server over plain HTTP: who gets in, what they reach, downloads, and MCP."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from relay import Relay

from workspace.web import grants
from workspace.web.app import ROUTES

PLACES = [route.replace("{path:path}", "a.md") for route in ROUTES] + ["/mcp", "/absent"]


def test_every_request_needs_a_token_the_right_host_and_no_other_origin(served, ws, cli, root):
    ws.put("a.md", "1")
    token = cli("token", "create", "--agent", "bot").stdout.strip()
    with served.client("") as nobody, served.client(token) as bot:
        for place in PLACES:
            for method in ("GET", "POST"):
                assert nobody.request(method, place).status_code == 401
        for place in [*PLACES, "/static/style.css", "/login", "/s/x/"]:
            for header in ({"host": "evil.example"}, {"origin": "http://evil.example"}, {"origin": "null"}):
                assert bot.get(place, headers=header).status_code == 403
        assert nobody.get(served.login).status_code == 303
        form = {"content": "2", "if_version": "1"}
        assert nobody.post("/edit/a.md", data=form).status_code == 403
        assert nobody.post("/edit/a.md", data=form, headers={"origin": "http://127.0.0.1:1"}).status_code == 403
        assert bot.post("/edit/a.md", data=form).status_code == 303
        assert (ws.stat("a.md").agent, token.encode() in (root / ".workspace/log/0000000001.jsonl").read_bytes()) == (
            "bot",
            False,
        )
        cli("token", "revoke", re.search(r"token_\w+", cli("token", "list").stdout)[0])
        assert bot.get("/").status_code == 401
    with served.client(grants.create_token(ws, "late", "", False, 0)[0]) as expired:
        assert expired.get("/").status_code == 401


def test_downloads_and_uploads(site, ws):
    data, name = os.urandom(3_000_000), 'a"; b=é%0d #?.html'
    with site.client() as client:
        assert client.post("/files/d/", files={"file": ("big", data)}).status_code == 303
        assert client.post("/files/d/", files={"file": ("big", b"x")}).status_code == 409
        for asked, expected in [
            ("5-9", data[5:10]),
            ("2000000-", data[2_000_000:]),
            ("-3", data[-3:]),
            ("0-9999999", data),
        ]:
            part = client.get("/raw/d/big", headers={"range": f"bytes={asked}"})
            assert (part.status_code, part.content) == (206, expected)
        assert client.get("/raw/d/big", headers={"range": "bytes=3000000-"}).status_code == 416
        ws.put(name, "<script>alert(1)</script>")
        page = client.get(re.search(r'class="file" href="(.*?)"', client.get("/").text)[1].replace("/files/", "/raw/"))
        assert (page.text, page.headers["content-type"]) == ("<script>alert(1)</script>", "application/octet-stream")
        assert re.fullmatch(r"attachment; filename\*=UTF-8''[\w%.]+", page.headers["content-disposition"])


def test_a_long_folder_comes_in_pages(site, ws):
    with ws.transaction() as tx:
        for n in range(230):
            tx.put(f"d/{n:03d}" + "/inner" * (n % 2), "x")
            tx.put(f"d/{n:03d}" + "/other" * (n % 2), "x")
    with site.client() as client:
        first = client.get("/files/d/").text
        second = client.get(re.search(r'rel="next" href="(.*?)"', first)[1]).text
    assert sorted(re.findall(r"<bdi>(\d+)/?</bdi>", first + second)) == [f"{n:03d}" for n in range(230)]


def test_share_links(served, ws, cli):
    first = ws.put("d/a.md", "first")
    for path, text in (("d/a.md", "second"), ("d/b.md", "sibling"), ("zq9u", "zq9u")):
        ws.put(path, text)
    ws.scoped("d").memory.store("zq9u")
    latest, fixed, folder = (cli("share", target).stdout.strip() for target in ("d/a.md", "d/a.md@1", "d"))
    with served.client("") as guest:
        assert [guest.get(f"{link}raw/a.md").text for link in (latest, fixed, folder)] == ["second", "first", "second"]
        assert ("second" in guest.get(latest).text, "b.md" in guest.get(folder).text) == (True, True)
        for link in (latest, folder):
            for place in (
                "raw/a.md?v=1",
                "raw/a.md@1",
                f"raw/{first.ref}",
                "history/a.md",
                "search?q=first",
                "files/_agents/",
            ):
                assert not re.search('first(?!")|zq9u|mem_', guest.get(link + place).text)
            assert guest.post(f"{link}files/", files={"file": ("x", b"x")}).status_code == 403
        assert [guest.get(f"{latest}{place}").status_code for place in ("raw/b.md", "files/b.md")] == [404, 404]
        assert guest.get("/", headers={"authorization": f"Bearer {folder.split('/')[-2]}"}).status_code == 401
        cli("token", "revoke", folder)
        ws.erase("d/a.md")
        ws.put("d/a.md", "another")
        assert [guest.get(link).status_code for link in (folder, latest)] == [404, 404]


@contextlib.asynccontextmanager
async def mcp_over_http(served, token, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{served.address}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.anyio
async def test_a_token_fixes_agent_user_and_rights(served, ws, mode):
    with ws.acting(user_id="ann"):
        writer, reader = (grants.create_token(ws, "bot", "acme", limited, None)[0] for limited in (False, True))
    async with mcp_over_http(served, writer, mode) as client:
        assert not (await client.call_tool("workspace_write", {"path": "a", "content": "1"})).is_error
    async with mcp_over_http(served, reader, mode) as client:
        assert (await client.call_tool("workspace_write", {"path": "b", "content": "1"})).is_error
        assert (await client.read_resource("workspace://a")).contents[0].text == "1"
    with served.client(reader) as client:
        assert client.post("/edit/a", data={"content": "2", "if_version": "1"}).status_code == 403
    assert [(one.path, one.agent, one.user_id, one.version) for one in ws.list()] == [("acme/a", "bot", "ann", 1)]


@pytest.mark.anyio
async def test_every_tool_and_route_with_a_token_of_another_scope(served, ws, outside):
    token, lease = grants.create_token(ws, "bot", "acme", False, None)[0], ws.acquire("other")
    ids = [ws.memory.list()[0].id, ws.actions.list()[0].id]
    known = ws.put("acme-inc/known.md", "zq9u", description="zq9u")
    names = [known.ref, known.ref[:-1], known.path, f"../{known.path}", f"{ws.location}/{known.path}", *ids]
    names += ["plan.md", "", lease.id]

    def untouched():
        return [one for one in (*ws.list(), *ws.list("_agents"), *ws.locks()) if not one.path.startswith("acme/")]

    def check(text):
        assert "zq9u" not in text and outside.ref not in text

    before = untouched()
    with served.client(token) as client:
        for route in ROUTES:
            for name in names:
                place, values = route.replace("{path:path}", name.replace("..", "%2E%2E")), {"q": "plan", "all": 1}
                form = {
                    "path": name,
                    "id": name,
                    "v": "1",
                    "text": "x",
                    "content": "x",
                    "happened": "yes",
                    "forget": "",
                    "queue": name,
                    "prefix": name,
                    "by": "*",
                    "drop": name,
                }
                named = client.get(place, params={"id": name, "scope": name})
                past = client.get(place, params={"at": known.seq, "by": "*", "prefix": name})
                for answer in (client.get(place, params=values), named, past, client.post(place, data=form)):
                    assert answer.status_code < 500
                    check(answer.text)
    async with mcp_over_http(served, token) as client:
        tools = (await client.list_tools()).tools
        assert len(tools) == 24
        for tool, name in ((tool, name) for tool in tools for name in names):
            offered = tool.input_schema["properties"]
            arguments = dict.fromkeys(
                [*tool.input_schema["required"], *offered.keys() & {"prefix", "copy_of", "name"}], name
            )
            usual = {"timeout": 0, "query": "plan", "jq": ".", "to": "moved"}
            result = await client.call_tool(tool.name, arguments | {key: usual[key] for key in usual.keys() & offered})
            check(result.content[0].text)
        assert outside.path not in [one.name for one in (await client.list_resources()).resources]
    assert untouched() == before


@pytest.mark.parametrize(
    "scenario",
    ["server-initialize", "ping", "tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"],
)
def test_conformance(served_once, node, scenario, tmp_path):
    program = shutil.which("node", path=f"{Path(__file__).parents[2] / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if int(subprocess.check_output([program, "-p", "parseInt(process.versions.node)"])) < 22:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the conformance suite needs Node 22")
    with contextlib.closing(Relay(served_once.address)) as relay:  # the suite cannot send a token itself
        header = f"\r\nAuthorization: Bearer {served_once.token}\r\n".encode()
        relay.fault = lambda request: lambda head: head.replace(b"\r\n", header, 1)
        command = [
            program,
            node / "node_modules/.bin/conformance",
            "server",
            "--url",
            f"{relay.endpoint}/mcp",
            "--scenario",
            scenario,
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and re.search(r"Passed: [1-9]\d*/\d+, 0 failed", done.stdout), done.stdout + done.stderr
