"""The memory and work groups, and what the proxy remembers."""

import os
import re
import sys

import pytest
from helpers import traces
from test_mcp_proxy import SERVER, said, uri

pytestmark = pytest.mark.anyio


@pytest.fixture
def mode():
    return "auto"


async def ask(client, name, /, is_error=False, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error == is_error, said(result)
    return said(result)


@pytest.mark.backends("disk", "s3")
async def test_memory_and_work_outlive_the_conversation(mcp_client, ws):
    environment = dict(os.environ)
    async with mcp_client("mcp", env=environment) as client:
        memory = (await ask(client, "memory_store", content="Ann likes tea", user_id="ann", metadata=["n=1"])).split()[
            -1
        ]
        await ask(client, "memory_update", id=memory, content="Ann likes coffee")
        await ask(client, "task_save", name="report", state={"next": "draft"})
        for key in ("sent", "crashed"):
            assert (await ask(client, "action_begin", tool="mail", key=key)).startswith("proceed")
        await ask(client, "action_finish", tool="mail", key="sent", result="message 7")
    async with mcp_client("mcp", env=environment) as client:
        assert "coffee" in await ask(client, "memory_search", query="likes", user_id="ann", where={"n": 1})
        assert "coffee" not in await ask(client, "memory_search", query="likes")
        assert re.search('State: {"next": "draft"}.*crashed', await ask(client, "task_resume", name="report"), re.S)
        assert re.match("done.*message 7", await ask(client, "action_begin", tool="mail", key="sent"))
        assert (await ask(client, "action_begin", tool="mail", key="crashed")).startswith("unknown")
        await ask(client, "action_finish", tool="mail", key="crashed", happened=False)
        assert (await ask(client, "action_begin", tool="mail", key="crashed")).startswith("proceed")
        await ask(client, "action_finish", tool="mail", key="never begun", is_error=True)
        await ask(client, "task_save", name="report", done=True)
        await ask(client, "memory_forget", id=memory)
    assert (ws.memory.list(user_id="ann"), ws.tasks(), len(ws.memory.list(kind="procedure"))) == ([], [], 1)


@pytest.mark.parametrize("pinned", [[], ["--user", "ann"]])
async def test_the_file_tools_reach_no_record_and_no_other_user_s_output(mcp_client, ws, pinned):
    for user in (None, "ann", "bob"):
        ws.memory.store("needle", user_id=user)
        with ws.acting(user_id=user), ws.task("needle") as task:
            task.save("needle")
    bobs = ws.actions.record("tool", {"a": "needle"}, "needle " * 1000, user_id="bob").output
    hidden = [*ws.list("_agents"), *ws.list("_agents/replay")]
    assert len(hidden) == 11 and bobs in [one.ref for one in hidden]
    async with mcp_client("mcp", *pinned) as client:
        for one in hidden:
            for target in (one.ref, one.path, one.ref[:-1], one.path[:-1]):
                answer = await ask(client, "workspace_read", target=target, is_error=True)
                assert "did you mean" not in answer and "latest" not in answer
            await ask(client, "workspace_write", path="copy", copy_of=one.ref, is_error=True)
        for prefix in ("", "_agents", "_agents/memory", "_agents/replay"):
            assert "art_" not in await ask(client, "workspace_list", prefix=prefix)
            assert "art_" not in await ask(client, "workspace_search", query="needle", prefix=prefix)
        assert "_agents" not in await ask(client, "workspace_read", target="/", grep="needle")
        assert (await client.list_resources()).resources == []
        await ask(client, "memory_search", query="needle", user_id="bob", is_error=bool(pinned))


async def test_the_proxy_records_caches_and_does_not_repeat(mcp_client, ws, root):
    options = ["--cache", "rows=60", "--cache", "whoami", "--once", "fail=size", "--once", "text"]
    answers = []
    for _ in range(2):
        async with mcp_client("proxy", *options, "--", *SERVER, "one") as client:
            calls = [("whoami", {}), ("rows", {"count": 2000}), ("text", {"lines": 1}), ("fail", {"size": 1})]
            answers.append([await client.call_tool(*call) for call in calls])
    assert answers[0][:3] == answers[1][:3]
    assert "may or may not have taken effect" in said(answers[1][3])
    history = [(one.tool, one.status, one.cached) for one in reversed(ws.actions.list())]
    tools = ["whoami", "rows", "text"]
    assert history == [
        *((t, "succeeded", False) for t in tools),
        ("fail", "unknown", False),
        *((t, "succeeded", True) for t in tools),
    ]
    rows = ws.actions.list(tool="rows")[1]
    assert (rows.description, rows.arguments, f"workspace://{rows.output}") == (
        "List some rows.",
        {"count": 2000},
        uri(answers[0][1]),
    )
    ws.erase(rows.output)
    assert traces("row 0", root, ws) == []


LISTS = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("lists", log_level="ERROR")

@server.tool()
def names(count: int) -> list[str]:
    return [f"name\\n{n}" * (3000 // count) for n in range(count)]

@server.tool()
def last(items: list[str]) -> str:
    return f"{len(items)} {items[-1][-4:]}"

server.run()
"""


async def test_lists_pass_as_lists_and_erasing_one_names_the_action_that_read_it(mcp_client, ws):
    lines = ws.put("lines", '"a"\n"b"\n'.encode("utf-16-le"), media_type="application/jsonl; charset=utf-16-le")
    async with mcp_client("proxy", "--", sys.executable, "-c", LISTS) as client:
        for count, answer in ((3000, "3000 2999"), (1, "1 me\n0")):
            assert await ask(client, "last", items=uri(await client.call_tool("names", {"count": count}))) == answer
        assert await ask(client, "last", items=f"workspace://{lines.ref}") == "2 b"
    assert ws.actions.list()[0].id in ws.erase("lines").remains[0]


async def test_a_tool_that_once_has_misspelt_is_not_called(mcp_client, ws):
    async with mcp_client("proxy", "--once", "whoami,txet", "--", *SERVER, "one") as client:
        assert "correct it to text" in await ask(client, "text", lines=1, is_error=True)
        assert await ask(client, "whoami") == await ask(client, "whoami")
    assert [(one.tool, one.cached) for one in ws.actions.list()] == [("whoami", True), ("whoami", False)]
