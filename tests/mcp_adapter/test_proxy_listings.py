"""Servers whose lists break the protocol: one bad item costs that item alone, and paging loses and doubles nothing."""

import contextlib
import json
import subprocess
import sys

import pytest
from test_mcp_proxy import said
from workspace.mcp_adapter.proxy import listing, repairs
from workspace.mcp_adapter.proxy.config import ServerConfig
from workspace.mcp_adapter.proxy.directory import Directory
from workspace.mcp_adapter.proxy.upstream import Upstream

pytestmark = pytest.mark.anyio

# Answers by "METHOD CURSOR" from a file that it reads anew each time. A list of answers is given in turn.
SCRIPTED = """
import collections, json, sys
turns = collections.Counter()
for request in map(json.loads, sys.stdin):
    params = request.get("params") or {}
    key = request["method"] + (" " + json.dumps(params["cursor"]) if "cursor" in params else "")
    answer = json.load(open(sys.argv[1])).get(key)
    if isinstance(answer, list):
        answer = answer[turns[key] % len(answer)]
        turns[key] += 1
    reply = {"error": {"code": -32602, "message": "no such page"}} if answer is None else {"result": answer}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
    "serverInfo": {"name": "scripted", "version": "1"},
}
OBJECT = {"type": "object"}
UNUSABLE = {
    "text_input": {"inputSchema": {"type": "string"}},
    "list_input": {"inputSchema": [1]},
    "no_input_fits": {"inputSchema": {"type": ["array", "null"]}},
}
USABLE = {
    "no_schema": {},
    "php_empty": {"inputSchema": {"type": "object", "properties": [], "required": None}},
    "nullable": {"inputSchema": {"type": ["object", "null"]}},
    "draft_3": {"inputSchema": {"properties": {"a": "string", "b": True, "c": False}, "required": True}},
    "list_output": {"outputSchema": {"type": "array"}},
    "text_output": {"outputSchema": "text"},
    "dangling_output": {"outputSchema": {"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}}},
    "remote_output": {"outputSchema": {"type": "object", "properties": {"a": {"$ref": "other.json"}}}},
    "misspelt_output": {"outputSchema": {"type": "object", "properties": {"a": {"type": "str"}}}},
    "odd_fields": {"description": ["a"], "annotations": "safe", "icons": [{}], "title": "Kept"},
}
ODD_TOOLS = [None, "text", {"name": 5}, *({"name": name, **rest} for name, rest in (UNUSABLE | USABLE).items())]


def script(file, answers):
    file.write_text(json.dumps({"initialize": HELLO, **answers}))
    return [sys.executable, "-S", "-c", SCRIPTED, str(file)]


def page(names, cursor=None):
    return {"tools": [{"name": name, "inputSchema": OBJECT} for name in names.split()], "nextCursor": cursor}


def pages(first, later=()):
    return {"tools/list": first, **{f"tools/list {json.dumps(cursor)}": one for cursor, one in dict(later).items()}}


async def nothing(*_):
    pass


@contextlib.asynccontextmanager
async def directory(folder, reserved=(), **servers):
    commands = {name: script(folder / name, answers) for name, answers in servers.items()}
    configs = [ServerConfig(name, command[0], command[1:]) for name, command in commands.items()]
    upstreams = [Upstream(config, {"mode": "legacy"}, nothing) for config in configs]
    try:
        yield Directory("tools", upstreams, nothing, reserved)
    finally:
        for upstream in upstreams:
            await upstream.close()


async def test_odd_items_cost_only_themselves(mcp_client, tmp_path):
    answers = {
        "tools/list": {"tools": [*ODD_TOOLS, {"name": "good", "inputSchema": OBJECT}]},
        "tools/call": {"content": None, "structuredContent": [1, "é"]},
        "prompts/list": {"prompts": [{"title": "nameless"}, {"name": "odd", "arguments": "none"}, {"name": "good"}]},
        "resources/list": {"resources": [{"name": "nowhere"}, {"uri": "a://1"}, {"uri": "a://2", "size": "large"}]},
        "resources/templates/list": {"resourceTemplates": None},
    }
    async with mcp_client("proxy", "--", *script(tmp_path / "script", answers)) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert [name for name in tools if not name.startswith("workspace_")] == [*USABLE, "good"]
        assert (tools["odd_fields"].title, tools["odd_fields"].description) == ("Kept", None)
        assert tools["draft_3"].input_schema == {**OBJECT, "properties": {"a": {}, "b": {}, "c": {"not": {}}}}
        assert said(await client.call_tool("list_output")) == '[1, "é"]'
        refusal = said(await client.call_tool("text_input"))
        assert "'text_input' is left out: its inputSchema" in refusal and "list_input" not in refusal
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["odd", "good"]
        assert [one.uri for one in (await client.list_resources()).resources] == ["a://1", "a://2"]


def test_the_typescript_client_takes_the_repaired_list_and_the_log_names_each_fault(node, root, tmp_path):
    server = script(tmp_path / "script", {"tools/list": {"tools": ODD_TOOLS}, "resources/list": {"resources": []}})
    proxy = [sys.executable, "-m", "workspace", "proxy", "-w", root, "--", *server]
    done = subprocess.run(["node", node / "client.js", "[]", *proxy], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(USABLE) <= {tool["name"] for tool in json.loads(done.stdout)["tools"]}
    unnamed = [name for name in UNUSABLE | USABLE if repr(name) not in done.stderr]
    assert unnamed == ["no_schema", "php_empty", "nullable"]  # these lose nothing by their repair


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": [{"type": "string"}]},
        {"type": "object", "properties": {"a": {"$ref": "#/$defs/A%5Bint%5D"}}, "$defs": {"A[int]": {}}},
        {"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"type": "string", "pattern": "^\\p{L}+$"}}},
        {"type": "object", "properties": {"a": {"$ref": "#leaf"}}, "$defs": {"a": {"$anchor": "leaf"}}},
    ],
)
def test_a_valid_tool_passes_unchanged_where_the_protocol_allows_it(schema):
    tool = {"name": "a", "inputSchema": OBJECT, "outputSchema": schema, "annotations": {"readOnlyHint": True}}
    result = json.loads(json.dumps({"tools": [tool]}))
    repairs.repair(result, objects_only=False)
    assert (result["tools"], result["_meta"][repairs.FAULTS_KEY]) == ([tool], [])


PAGING = {
    "overlapping pages": pages(page("a b", "x"), {"x": page("b c")}),
    "twice on a page": pages(page("a b a c")),
    "the cursor is ignored": pages(page("a b c", "x"), {"x": page("a b c", "x")}),
    "a circle": pages(page("a", "x"), {"x": page("b", "y"), "y": page("c", "x")}),
    "one cursor for every page": pages(page("a", "x"), {"x": [page("b", "x"), page("c")]}),
    "an empty page between": pages(page("a", "x"), {"x": page("", "y"), "y": page("b c")}),
    "pages of null and of nothing": pages(
        page("a", "x"), {"x": {"tools": None, "nextCursor": "y"}, "y": {"nextCursor": "z"}, "z": page("b c")}
    ),
    "numbers for cursors": pages(page("a", 1), {1: page("b", 2), 2: page("c", False)}),
    "an empty cursor that leads on": pages(page("a", ""), {"": page("b c")}),
    "an empty cursor that starts again": pages(page("a b c", ""), {"": page("a b c", "")}),
    "an empty cursor that is refused": pages(page("a b c", "")),
}


@pytest.mark.parametrize("answers", PAGING.values(), ids=PAGING)
async def test_paging_neither_loses_nor_doubles_nor_renames(answers, tmp_path, capsys):
    async with directory(tmp_path, one=answers) as tools:
        assert [list(await tools.refresh()) for _ in range(2)] == [["a", "b", "c"]] * 2
    assert capsys.readouterr().err == ""


async def test_a_list_that_breaks_off_keeps_what_is_known_and_says_so(tmp_path, capsys):
    async with directory(tmp_path, one=pages(page("a", "x"), {"x": page("b")})) as tools:
        assert list(await tools.refresh()) == ["a", "b"]
        script(tmp_path / "one", pages(page("a new", "x")))
        assert [list(await tools.refresh()) for _ in range(2)] == [["a", "new", "b"]] * 2
        (reason,) = tools.reasons_for_missing("c")
    assert capsys.readouterr().err == f"{reason}\n" == "Server one: Its list of tools may not be whole: no such page.\n"


async def test_a_list_without_an_end_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_MAX_PAGES_WITHOUT_NEWS", 3)
    endless = pages(page("a", "0"), {str(number): page("a", str(number + 1)) for number in range(10)})
    async with directory(tmp_path, one=endless) as tools:
        assert list(await tools.refresh()) == ["a"]
        assert "3 pages in a row" in tools.reasons_for_missing("b")[0]


async def test_of_two_definitions_the_first_is_offered(tmp_path, capsys):
    both = {"tools": [{"name": "a", "description": text} for text in ("first", "second")]}
    async with directory(tmp_path, one=pages(both)) as tools:
        assert [(name, entry.item.description) for name, entry in (await tools.refresh()).items()] == [("a", "first")]
    assert "'a' is listed in more than one way" in capsys.readouterr().err


async def test_a_long_name_never_takes_another_tool_s_place(tmp_path):
    async def meanings():
        return {name: f"{entry.upstream.name}: {entry.item.name}" for name, entry in (await tools.refresh()).items()}

    async with directory(tmp_path, ["own"], a=pages(page("x own a__own")), b=pages(page("x"))) as tools:
        before = await meanings()
        assert before == {"a__x": "a: x", "a__own_2": "a: own", "a__own": "a: a__own", "b__x": "b: x"}
        script(tmp_path / "a", pages(page("b__x x own a__own")))
        assert await meanings() == {**before, "a__b__x": "a: b__x"}
