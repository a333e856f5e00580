import asyncio
import base64
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import pytest
from mcp import types
from workspace.mcp_adapter.proxy import config, results
from workspace.mcp_adapter.proxy.arguments import Expansion

from workspace import InvalidInput, Unavailable, Workspace

pytestmark = pytest.mark.anyio
SERVER = [sys.executable, str(Path(__file__).with_name("upstream_server.py"))]
SLOPPY = [sys.executable, str(Path(__file__).with_name("sloppy_server.py"))]
in_one_mode = pytest.mark.parametrize("mode", ["auto"])  # for what the protocol's version has no part in
FILESYSTEM = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"


def said(result):
    return "".join(block.text for block in result.content)


def uri(result):
    return re.search(r"workspace://art_\w{10}", said(result))[0]


def size(result):
    return len(result.model_dump_json(by_alias=True, exclude_none=True))


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


async def test_what_is_small_passes_through(mcp_client, ws):
    async with mcp_client("proxy", "--", *SERVER, "one", env={"PLANTED": "inherited"}) as client:
        assert client.instructions.startswith("This is one.") and "workspace://" in client.instructions
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names[0] == "rows" and names[-4:] == [f"workspace_{n}" for n in ("read", "query", "search", "list")]
        small = await client.call_tool("rows", {"count": 1})
        assert small.structured_content == json.loads(said(small)) == {"rows": [{"id": 0, "name": "row 0"}], "total": 1}
        assert said(await client.call_tool("whoami")).endswith("inherited")
        failed = await client.call_tool("fail", {"size": 2})
        assert failed.is_error and "no no" in said(failed)
        assert (await client.call_tool("absent")).is_error
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["greet"]
        assert (await client.get_prompt("greet", {"who": "you"})).messages[0].content.text == "one greets you"
        assert [one.uri for one in (await client.list_resources()).resources] == ["demo://greeting"]
        assert len((await client.list_resource_templates()).resource_templates) == 1
        assert (await client.read_resource("one://echo/word")).contents[0].text == "word"
    assert ws.list() == []


async def test_what_is_large_becomes_a_reference_and_can_be_passed_on(mcp_client, ws):
    async with mcp_client("proxy", "--", *SERVER, "one") as client:
        result = await client.call_tool("rows", {"count": 20_000})  # the client checks it against the schema
        (stored,) = ws.list()
        assert size(result) < 2000 and stored.ref in result.structured_content["workspace_reference"]
        assert (json.loads(ws.get(stored))["total"], stored.description) == (20_000, "List some rows.")
        answer = await client.call_tool("workspace_query", {"target": stored.ref, "jq": ".rows[-1].name"})
        assert said(answer).endswith('"row 19999"')
        assert (await client.read_resource(uri(result))).contents[0].text
        assert "20000 rows" in said(await client.call_tool("one_receive", {"batch": uri(result)}))
        rows, note = ws.put("rows.json", [{"id": 1, "name": "a"}]), uri(await client.call_tool("text", {"lines": 100}))
        nested = {"batch": {"rows": f"workspace://{rows.path}", "notes": ["x", note]}, "label": rows.ref}
        assert said(await client.call_tool("one_receive", nested)) == f"1 rows, notes of [1, 10000], label {rows.ref}"
        for wrong in ("workspace://art_0000000000", note):
            assert "was not called" in said(await client.call_tool("one_receive", {"batch": wrong}))
        failed = await client.call_tool("fail", {"size": 50_000})
        assert failed.is_error and size(failed) < 2000


@in_one_mode
async def test_a_result_of_50_mb(mcp_client, ws):
    async with mcp_client("proxy", "--", *SERVER, "one") as client:
        result = await client.call_tool("text", {"lines": 500_000})
    assert size(result) < 2000
    assert ws.get(uri(result)) == f"{'x' * 98}é\n".encode() * 500_000


@in_one_mode
async def test_when_storing_fails_the_model_hears_that_the_tool_ran(mcp_client, ws, root):
    (root / ".workspace/blobs").write_text("in the way")
    async with mcp_client("proxy", "--", *SERVER, "one") as client:
        result = await client.call_tool("rows", {"count": 20_000})
    assert not result.is_error and "did run" in said(result) and "row 0" in said(result) and size(result) < 6000


async def test_progress_and_cancellation_pass_through(mcp_client, tmp_path):
    reports, marker = asyncio.Queue(), tmp_path / "marker"

    async def report(*progress):
        await reports.put(progress)

    async with mcp_client("proxy", "--", *SERVER, "one") as client:
        running = asyncio.create_task(client.call_tool("slow", {"marker": str(marker)}, progress_callback=report))
        assert await asyncio.wait_for(reports.get(), 60) == (1, 2, "half")
        running.cancel()
        await until(lambda: asyncio.to_thread(marker.exists))


async def test_list_changes_pass_through(mcp_client, mode):
    heard = asyncio.Queue()
    async with mcp_client("proxy", "--", *SERVER, "one", message_handler=heard.put) as client, asyncio.timeout(60):
        if mode == "legacy":
            await client.call_tool("change")
            assert isinstance(await heard.get(), types.ToolListChangedNotification)
        else:
            async with client.listen(tools_list_changed=True, resource_subscriptions=["demo://greeting"]) as events:
                await client.call_tool("change")
                assert {type(await anext(events)).__name__ for _ in range(2)} == {"ToolsListChanged", "ResourceUpdated"}
        assert said(await client.call_tool("added")) == "new"


async def test_resource_updates_pass_through(mcp_client, mode, tmp_path):
    heard, inner = asyncio.Queue(), [sys.executable, "-m", "workspace", "mcp", "-w", tmp_path / "inner"]
    async with mcp_client("proxy", "--", *inner, message_handler=heard.put) as client, asyncio.timeout(60):
        assert "upstream__workspace_read" in [tool.name for tool in (await client.list_tools()).tools]
        with Workspace(tmp_path / "inner") as ws:
            if mode == "legacy":
                request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri="workspace://a"))
                await client.session.send_request(request, types.EmptyResult)
                ws.put("a", "1")
                assert (await heard.get()).params.uri == "workspace://a"
            else:
                async with client.listen(resource_subscriptions=["workspace://a"]) as events:
                    ws.put("a", "1")
                    assert (await anext(events)).uri == "workspace://a"


async def test_a_crashed_server_gives_a_clear_error_and_is_restarted(mcp_client):
    async with mcp_client("proxy", "--", *SERVER, "one") as client:
        before = said(await client.call_tool("whoami"))
        crashed = await client.call_tool("crash")
        assert crashed.is_error and "may or may not have taken effect" in said(crashed)
        after = await client.call_tool("whoami")
        assert not after.is_error and said(after) != before
        os.kill(int(said(after).split()[1]), signal.SIGKILL)

        async def is_back():
            return not (await client.call_tool("whoami")).is_error

        await until(is_back)


@pytest.fixture
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*SERVER, "web", str(port)]) as process:
        while process.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/mcp"
        process.kill()


async def test_several_servers(mcp_client, http_server, tmp_path):
    servers = {
        "local": {"command": SERVER[0], "args": [SERVER[1], "local"], "env": {"PLANTED": "${OUTER}!"}},
        "web": {"type": "http", "url": http_server, "headers": {"X-Test": "1"}},
        "broken": {"command": "no-such-program"},
    }
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")
    async with mcp_client("proxy", "--config", tmp_path / "servers.json", env={"OUTER": "set"}) as client:
        assert "broken could not be started" in client.instructions
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"local__rows", "web__rows", "local_receive", "web_receive"} <= names and "rows" not in names
        assert re.fullmatch(r"local \d+ set!", said(await client.call_tool("local__whoami")))
        megabytes = await client.call_tool("web__rows", {"count": 50_000})
        assert "50000 rows" in said(await client.call_tool("local__local_receive", {"batch": uri(megabytes)}))
        assert (await client.get_prompt("web__greet", {"who": "you"})).messages[0].content.text == "web greets you"
        assert (await client.read_resource("web://echo/word")).contents[0].text == "word"


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"mcpServers": {}}',
        '{"mcpServers": {"a": {}}}',
        '{"mcpServers": {"a": {"command": "x", "args": "y"}}}',
        '{"mcpServers": {"a": {"url": "${UNSET_HERE}"}}}',
        '{"mcpServers": {"a": {"command": "w", "args": ["proxy", "c.json"]}}}',
    ],
)
def test_a_bad_configuration(tmp_path, text):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InvalidInput):
        config.from_file(str(tmp_path / "c.json"))


@pytest.fixture
def five_megabytes(tmp_path):
    chance, folder = random.Random(7), tmp_path / "files"
    folder.mkdir()
    lines = (f'{n} "é中\\ {chance.getrandbits(200):x}\r\n' for n in range(77_000))
    (folder / "original.txt").write_bytes("".join(lines).encode("utf-8-sig"))
    assert (folder / "original.txt").stat().st_size > 5_000_000
    return folder


async def test_the_real_filesystem_server_copies_5_mb_by_reference(mcp_client, node, five_megabytes):
    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=five_megabytes.as_uri())])

    # It is given no folder of its own, so it works only if the client's roots reach it.
    async with mcp_client("proxy", "--", "node", node / FILESYSTEM, list_roots_callback=list_roots) as client:

        async def has_roots():
            return five_megabytes.name in said(await client.call_tool("list_allowed_directories"))

        await until(has_roots)
        read = await client.call_tool("read_text_file", {"path": str(five_megabytes / "original.txt")})
        written = await client.call_tool("write_file", {"path": str(five_megabytes / "copy.txt"), "content": uri(read)})
    assert (five_megabytes / "copy.txt").read_bytes() == (five_megabytes / "original.txt").read_bytes()
    assert size(read) + size(written) < 4500


def test_the_same_from_the_official_typescript_client(node, root, five_megabytes):
    calls = [
        ["read_text_file", {"path": str(five_megabytes / "original.txt")}],
        ["write_file", {"path": str(five_megabytes / "copy.txt"), "content": "$URI"}],
    ]
    proxy = [sys.executable, "-m", "workspace", "proxy", "-w", root, "--", "node", node / FILESYSTEM, five_megabytes]
    got = json.loads(
        subprocess.run(["node", node / "client.js", json.dumps(calls), *proxy], capture_output=True).stdout
    )
    assert (five_megabytes / "copy.txt").read_bytes() == (five_megabytes / "original.txt").read_bytes()
    assert len(json.dumps(got["replies"], ensure_ascii=False)) < 4500


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (
            {
                "type": "object",
                "properties": {"a": {"type": "integer"}},
                "required": ["a"],
                "additionalProperties": False,
            },
            {"a": 1},
            {},
        ),
        (
            {"type": "object", "$ref": "#/$defs/a", "$defs": {"a": {"required": ["a"], "maxProperties": 1}}},
            {"a": 1},
            {"b": 1},
        ),
        (
            {"type": "object", "allOf": [{"required": ["a"]}], "properties": {"b": {"$ref": "#/allOf/0"}}},
            {"a": 1},
            {"a": 1, "b": {}},
        ),
        ({"type": "array", "items": {"type": "string"}}, ["a"], [1]),
    ],
)
def test_a_widened_schema_allows_the_stand_in_and_nothing_else_new(schema, valid, invalid):
    validator = jsonschema.Draft202012Validator(results.widened(schema))
    assert [validator.is_valid(one) for one in (valid, {"workspace_reference": "art_"}, invalid)] == [True, True, False]


def test_nothing_of_a_mixed_result_is_lost():
    picture = types.ImageContent(data="aGk=", mime_type="image/png")
    items = [types.TextContent(text=json.dumps({"n": "x" * 60})) for _ in range(2)]
    result, stored = types.CallToolResult(content=[*items, picture], structured_content={"other": "y" * 200}), []
    shrunk = results.shrunk(result, 100, lambda data: stored.append(data) or f"ref{len(stored)}")
    assert list(map(json.loads, stored)) == [[{"n": "x" * 60}] * 2, {"other": "y" * 200}]
    assert (shrunk.content[1], shrunk.structured_content) == (picture, {"workspace_reference": "ref2"})

    def full(data):
        raise Unavailable("Full.")

    assert "did run" in results.shrunk(result, 100, full).content[0].text


def test_content_takes_the_form_that_the_schema_wants(ws):
    ws.put("a.json", '{"a":  1}')
    ws.put("b", b"\xff\0")
    members = {
        "s": {"type": "string"},
        "o": {"anyOf": [{"type": "object"}, {"type": "null"}]},
        "b": {"contentEncoding": "base64"},
    }
    given = {**dict.fromkeys(("s", "o", "free"), "workspace://a.json"), "b": "workspace://b", "t": "see workspace://b"}
    assert Expansion(ws, {"properties": members}).of(given) == {
        "s": '{"a":  1}',
        "o": {"a": 1},
        "free": {"a": 1},
        "b": base64.b64encode(b"\xff\0").decode(),
        "t": "see workspace://b",
    }
    with pytest.raises(InvalidInput, match="binary"):
        Expansion(ws, {"properties": members}).of({"s": "workspace://b"})


async def test_a_sloppy_server(mcp_client):
    async with mcp_client("proxy", "--", *SLOPPY) as client:
        assert (await client.call_tool("pid")).structured_content["pid"]
        assert "did answer" in said(await client.call_tool("unreadable"))
        failed = await client.call_tool("long_error")
        assert failed.is_error and "wrong" in said(failed) and size(failed) < 2000


@pytest.mark.slow
async def test_a_slow_server_holds_up_no_other(mcp_client, tmp_path):
    servers = {"good": [*SERVER, "good"], "slow": [*SLOPPY, str(tmp_path / "go")]}
    servers = {name: {"command": command[0], "args": command[1:]} for name, command in servers.items()}
    (tmp_path / "c.json").write_text(json.dumps({"mcpServers": servers}))
    async with mcp_client("proxy", "--config", tmp_path / "c.json") as client:
        assert said(await client.call_tool("whoami")).startswith("good")
        (tmp_path / "go").touch()

        async def is_there():
            return not (await client.call_tool("pid")).is_error

        await until(is_there)


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
@pytest.mark.parametrize("mode", ["auto"])
@pytest.mark.slow
async def test_a_newer_client_connects_while_the_only_server_is_still_starting(mcp_client, tmp_path):
    go = tmp_path / "go"
    after_go = ["sh", "-c", 'until [ -e "$0" ]; do sleep 0.1; done; exec "$@"', go]
    async with mcp_client("proxy", "--", *after_go, *SERVER, "one") as client:
        go.touch()
        assert (await client.read_resource("one://echo/word")).contents[0].text == "word"
        assert said(await client.call_tool("whoami")).startswith("one")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_terminated_proxy_ends_its_servers(root):
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [sys.executable, "-m", "workspace", "proxy", "-w", root, "--", *SLOPPY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", {"name": "pid"})]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=proxy.stdin, flush=True)
            reply = json.loads(proxy.stdout.readline())
        proxy.terminate()
        assert proxy.wait() == 143
    with pytest.raises(ProcessLookupError):
        os.kill(reply["result"]["structuredContent"]["pid"], 0)


def test_embedded_files_are_stored_one_by_one_under_their_names():
    files = [types.TextResourceContents(uri=f"file:///{name}", text=name * 80) for name in "ab"]
    blocks, stored = [types.TextContent(text="Two files"), *(types.EmbeddedResource(resource=one) for one in files)], []
    shrunk = results.shrunk(types.CallToolResult(content=blocks), 100, lambda data: stored.append(data) or "ref")
    assert stored == ["a" * 80, "b" * 80]
    assert [block.text for block in shrunk.content] == ["Two files", "file:///a: ref", "file:///b: ref"]


@pytest.mark.parametrize("mode", ["legacy"])
async def test_a_change_of_roots_passes_through(mcp_client, node, tmp_path):
    folders = [tmp_path / "first", tmp_path / "second"]

    async def list_roots(context):
        folders[0].mkdir(exist_ok=True)
        return types.ListRootsResult(roots=[types.Root(uri=folders[0].as_uri())])

    async with mcp_client("proxy", "--", "node", node / FILESYSTEM, list_roots_callback=list_roots) as client:

        async def is_allowed():
            return str(folders[0]) in said(await client.call_tool("list_allowed_directories"))

        await until(is_allowed)
        folders.pop(0)
        await client.session.send_notification(types.RootsListChangedNotification())
        await until(is_allowed)
