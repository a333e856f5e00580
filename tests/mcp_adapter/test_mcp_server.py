import asyncio
import base64
import json
import re
import subprocess
import sys
import threading

import pytest
from helpers import png
from mcp import MCPError, types
from workspace.mcp_adapter.server import toolset
from workspace.mcp_adapter.tools import groups

pytestmark = pytest.mark.anyio


async def call(client, tool, is_error=False, **arguments):
    result = await client.call_tool(f"workspace_{tool}", arguments)
    assert result.is_error == is_error, result.content[0].text
    assert result.structured_content is None and len(result.content[0].text) <= 22_000
    return result.content[0].text


async def test_the_definitions_suit_models(mcp_client, mode, tmp_path):
    async with mcp_client("mcp", "--allow-import", tmp_path) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        assert 0 < len(client.instructions) < 400
        tools = (await client.list_tools()).tools
    sent = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
    assert len(sent) < 19_000
    assert not re.search(r'"(anyOf|oneOf|allOf|\$ref)"', sent)
    for tool in tools:
        assert tool.input_schema["additionalProperties"] is False
        assert "object" not in [member["type"] for member in tool.input_schema["properties"].values()]
    kinds = {
        tool.name.removeprefix("workspace_"): (tool.annotations.read_only_hint, tool.annotations.destructive_hint)
        for tool in tools
    }
    assert kinds == {
        **dict.fromkeys(("read", "search", "list", "wait", "memory_search", "task_resume", "review"), (True, None)),
        **dict.fromkeys(("query", "lock", "unlock", "job_add", "job_claim", "job_finish"), (False, False)),
        **dict.fromkeys(
            ("memory_store", "memory_update", "task_save", "action_begin", "action_finish"), (False, False)
        ),
        **dict.fromkeys(("write", "edit", "move", "delete", "memory_forget", "undo"), (False, True)),
    }


async def test_groups_and_read_only(mcp_client, ws):
    ws.put("a.json", [1])
    async with mcp_client("mcp", "--read-only") as client:
        assert [tool.name.removeprefix("workspace_") for tool in (await client.list_tools()).tools] == [
            *("read", "query", "search", "list", "wait", "memory_search", "task_resume", "review"),
        ]
        await call(client, "write", True, path="b", content="x")
        await call(client, "query", True, target="a.json", jq=".", save_as="b")
    async with mcp_client("mcp", "--tools", "locks") as client:
        assert len((await client.list_tools()).tools) == 3
    assert len(ws.list()) == 1


async def test_writing_and_reading(mcp_client, connect):
    async with mcp_client("mcp") as client:
        ws = connect("person")
        written = await call(client, "write", path="a.json", content='{"a":  1}', description="Settings", tags=["t"])
        first = ws.stat("a.json")
        assert (ws.get(first), first.agent, written) == (b'{"a":  1}', "model", f"Wrote a.json@1 ({first.ref}, 9 B).")
        assert await call(client, "read", target="a.json") == f'{first.ref}  a.json@1\n{{"a":  1}}'
        await call(client, "edit", path="a.json", old="1", new="2")
        assert '+{"a":  2}' in await call(client, "read", target="a.json", diff_from="1")
        assert (await call(client, "query", target="a.json", jq=".a", save_as="b.json")).splitlines()[1] == "2"
        assert "Conflict" in await call(client, "query", True, target="a.json", jq=".", save_as="b.json")
        assert "a.json@2" in await call(client, "search", query="settings")
        await call(client, "move", path="b.json", to="c.json")
        await call(client, "delete", path="a.json")
        await call(client, "write", path="a.json", copy_of=first.ref)
        await call(client, "write", path="empty", content="")
        assert ws.get("a.json") == b'{"a":  1}'
        assert re.findall(r"@(\d)", await call(client, "list", prefix="a.json", history=True)) == ["3", "2", "1"]
        page = await call(client, "list", limit=2)
        assert "empty@1" in await call(client, "list", after=re.search(r"after=(\w+)", page)[1])
        assert "did you mean a.json" in await call(client, "read", True, target="a.jsn")


async def test_large_things_stay_within_limits_and_images_are_images(mcp_client, ws):
    ws.put("big.json", [{"id": n, "text": "中" * 100} for n in range(20_000)])
    ws.put("picture", png(8, 8))
    async with mcp_client("mcp") as client:
        assert len(preview := await call(client, "read", target="big.json")) < 1600 and "20,000 objects" in preview
        assert "offset 20000" in await call(client, "read", target="big.json", offset=0, max_chars=10**9)
        assert '"id":19999' in await call(client, "read", target="/", grep="19999")
        assert "offset" in await call(client, "query", target="big.json", sql="FROM t", max_chars=10**9)
        assert len(await call(client, "write", path="echo", content="x" * 3_000_000)) < 100
        text, image = (await client.call_tool("workspace_read", {"target": "picture"})).content
    assert "8 × 8" in text.text and (image.mime_type, base64.b64decode(image.data)) == ("image/png", png(8, 8))


async def test_a_stale_or_blind_overwrite_is_refused_with_what_changed(mcp_client, ws, root):
    ws.put("a.md", "one\ntwo\n")
    async with mcp_client("mcp") as client:
        (root / "a.md").write_text("one\nby hand\n")
        stale = await call(client, "write", True, path="a.md", content="mine", if_version=1)
        assert "if_version=2" in stale and "-two\n+by hand" in stale
        elsewhere = re.search(r"lease_\w+", await call(client, "lock", path="b.md"))[0]
        for extra in ({}, {"lease": elsewhere}):
            blind = await call(client, "write", True, path="a.md", content="mine", **extra)
            assert "if_version=2" in blind and "by hand" in blind
        assert "did you mean `if_version`" in await call(client, "write", True, path="c", content="x", if_verison=2)
        await call(client, "write", True, path="c", content={"a": 1})
        await call(client, "write", True, path="c")
        await call(client, "write", True, path="a.md", copy_of="", if_version=2)
        await call(client, "write", True, path="_agents/outputs/x", content="x")
        await call(client, "write", path="a.md", content="mine", if_version=2)
    assert [ws.get(one) for one in ws.history("a.md")] == [b"one\ntwo\n", b"one\nby hand\n", b"mine"]
    assert len(ws.list()) == 1


async def test_parallel_calls_are_all_kept_or_cleanly_refused(mcp_client, ws):
    ws.put("a", "".join(f"line {n} todo\n" for n in range(20)))
    async with mcp_client("mcp") as client:
        await asyncio.gather(*(call(client, "edit", path="a", old=f"e {n} todo", new=f"e {n} done") for n in range(20)))
        racing = [client.call_tool("workspace_write", {"path": "b", "content": str(n)}) for n in range(20)]
        kept = [n for n, result in enumerate(await asyncio.gather(*racing)) if not result.is_error]
    assert ws.get("a").decode() == "".join(f"line {n} done\n" for n in range(20))
    assert [int(ws.get(one)) for one in ws.history("b")] == kept and len(kept) == 1


async def test_locks_and_waits(mcp_client, ws):
    ws.put("d/a", "1")
    async with mcp_client("mcp") as client:
        lease = re.search(r"lease_\w+", await call(client, "lock", path="d/", reason="tidying"))[0]
        refusals = await call(client, "edit", True, path="d/a", old="1", new="2")
        refusals += await call(client, "lock", True, path="d/a", timeout=0) + await call(client, "list", prefix="d")
        assert refusals.count("tidying") == 3 and lease not in refusals and "`workspace" not in refusals
        waits = [asyncio.create_task(call(client, "wait", path="d/a", after_version=1, timeout=120)) for _ in range(50)]
        await call(client, "write", path="d/a", content="2", lease=lease)
        assert all("d/a@2" in reply for reply in await asyncio.gather(*waits))
        await call(client, "lock", path="d/", lease=lease)
        await call(client, "unlock", lease=lease)
        assert "LeaseLost" in await call(client, "write", True, path="d/a", content="3", lease=lease)


@pytest.fixture
def tools(ws):
    return toolset.Toolset(ws, groups.choose(groups.GROUPS, read_only=False, allow_import=[]))


async def test_no_call_waits_longer_than_50_s(tools, ws, monkeypatch):
    asked = []
    monkeypatch.setattr(tools.ws, "wait", lambda path, **options: asked.append(options["timeout"]))
    assert "Call again" in (await tools.call("workspace_wait", {"path": "a", "timeout": 120})).content[0].text
    assert asked[0] < toolset.DEADLINE_SECONDS < 50
    stuck = threading.Event()
    monkeypatch.setattr(tools.ws, "search", lambda *_, **__: stuck.wait())
    monkeypatch.setattr(toolset, "DEADLINE_SECONDS", 0.05)
    assert "still running" in (await tools.call("workspace_search", {"query": "a"})).content[0].text
    stuck.set()


async def test_a_lock_that_is_won_after_its_call_was_cancelled_is_released(tools, ws, other):
    lease = other.acquire("a")
    locking = asyncio.create_task(tools.call("workspace_lock", {"path": "a"}))
    while len(ws._access.store.read(lambda catalog: catalog.locks.all())) < 2:
        await asyncio.sleep(0.01)
    locking.cancel()
    await asyncio.gather(locking, return_exceptions=True)
    other.release(lease)
    assert other.acquire("a", timeout=60).fence > lease.fence
    assert [event.agent for event in ws.events() if event.kind == "lock"] == ["other", "writer", "other"]


async def test_files_come_in_only_from_allowed_folders(mcp_client, ws, tmp_path):
    allowed = tmp_path / "in"
    for folder in (allowed, tmp_path / "in-not"):
        folder.mkdir()
        (folder / "a.csv").write_text(folder.name)
    (allowed / "link").symlink_to(tmp_path / "in-not/a.csv")
    async with mcp_client("mcp") as client:
        await call(client, "write", True, path="a", file=str(allowed / "a.csv"))
    async with mcp_client("mcp", "--allow-import", allowed) as client:
        for outside in (tmp_path / "in-not/a.csv", allowed / "link", "../in-not/a.csv", tmp_path / "absent"):
            assert "Denied" in await call(client, "write", True, path="a", file=str(outside))
        await call(client, "write", path="a", file="a.csv")
    assert ws.get("a@1") == b"in"


async def test_resources(mcp_client, ws):
    with ws.transaction() as tx:
        for number in range(110):
            tx.put(f"n/{number}", "x")
    ws.put("a b%é.md", "text")
    ws.put("big", "word " * 100_000)
    ws.put("blob", b"\0\xff")
    async with mcp_client("mcp") as client:
        first = await client.list_resources()
        rest = await client.list_resources(cursor=first.next_cursor)
        assert [one.name for one in first.resources + rest.resources] == [one.path for one in ws.list()]
        text, big, blob = [(await client.read_resource(one.uri)).contents[0] for one in first.resources[:3]]
        assert (text.text, text.mime_type, base64.b64decode(blob.blob)) == ("text", "text/markdown", b"\0\xff")
        assert "preview" in big.text and len(big.text) < 2000
        await call(client, "edit", path=first.resources[0].uri, old="text", new="edited")
        assert "a b%é.md@2\nedited" in await call(client, "read", target=first.resources[0].uri)
        assert len((await client.list_resource_templates()).resource_templates) == 1
        with pytest.raises(MCPError, match="no artifact"):
            await client.read_resource("workspace://absent")


async def test_changes_from_anywhere_are_announced(mcp_client, ws, root, mode):
    ws.put("a b", "1")
    heard, uri = asyncio.Queue(), "workspace://a%20b"
    async with mcp_client("mcp", message_handler=heard.put) as client, asyncio.timeout(60):
        if mode == "legacy":
            request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            await client.session.send_request(request, types.EmptyResult)
            (root / "a b").write_text("by hand")
            assert [type(await heard.get()).__name__ for _ in range(2)] == [
                "ResourceUpdatedNotification",
                "ResourceListChangedNotification",
            ]
        else:
            async with client.listen(resource_subscriptions=[uri], resources_list_changed=True) as events:
                ws.put("a b", "2")
                assert (await anext(events)).uri == uri
                assert type(await anext(events)).__name__ == "ResourcesListChanged"


async def test_the_server_the_command_line_and_a_script_share_a_workspace(mcp_client, cli, spawn, finish, ws):
    script = spawn('for n in range(10): ws.put(f"script/{n}", "shared"); assert len(ws.search("shared", limit=99)) > n')
    async with mcp_client("mcp") as client:
        by_hand = asyncio.create_task(asyncio.to_thread(cli, "put", "cli", input="shared"))
        for number in range(10):
            await call(client, "write", path=f"mcp/{number}", content="shared")
            assert f"mcp/{number}@1" in await call(client, "search", query="shared", limit=30)
        await by_hand
        finish(script)
        assert (await call(client, "search", query="shared", limit=30)).count("art_") == 21
    assert cli("search", "shared", "-n", 99).stdout.count("art_") == 21


def test_a_workspace_is_created_only_where_one_was_asked_for_and_nothing_is(cli, tmp_path):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/file").touch()
    cli("mcp", cwd=tmp_path / "full", code=3)
    cli("mcp", "-w", tmp_path / "full", code=3)
    cli("mcp", "-w", tmp_path / "new", "--tools", "reed", code=2)
    assert not (tmp_path / "full/.workspace").exists() and not (tmp_path / "new").exists()
    cli("mcp", "-w", tmp_path / "new")
    assert (tmp_path / "new/.workspace").is_dir()


def test_the_official_typescript_client(node, root):
    calls = [
        ["workspace_write", {"path": "a.csv", "content": "n\n1\n2\n"}],
        ["workspace_write", {"path": "a.csv", "content": "blind"}],
        ["workspace_edit", {"path": "a.csv", "old": "2", "new": "5"}],
        ["workspace_query", {"target": "a.csv", "sql": "SELECT sum(n) AS s FROM t"}],
        ["workspace_search", {"query": "csv"}],
        ["workspace_lock", {"path": "a.csv"}],
    ]
    server = [sys.executable, "-m", "workspace", "mcp", "-w", root]
    got = json.loads(
        subprocess.run(["node", node / "client.js", json.dumps(calls), *server], capture_output=True).stdout
    )
    assert [reply["isError"] for reply in got["replies"]] == [False, True, False, False, False, False]
    assert got["replies"][3]["content"][0]["text"].endswith("s\n6")
    assert (len(got["tools"]), got["resources"][0]["uri"]) == (24, "workspace://a.csv")
