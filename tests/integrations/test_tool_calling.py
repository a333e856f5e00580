"""`Toolbox`, and `ws.tool` beneath the tool decorators of other frameworks."""

import asyncio
import inspect
import json
import subprocess
import sys
from typing import Annotated

import pytest

from workspace import InvalidInput
from workspace.integrations.tools import Toolbox


def test_the_sdks_accept_the_schemas(ws):
    from anthropic.types import ToolParam
    from openai.types.chat import ChatCompletionFunctionToolParam
    from openai.types.responses import FunctionToolParam
    from pydantic import TypeAdapter

    box = Toolbox(ws)
    for kind, schemas in (
        (ChatCompletionFunctionToolParam, box.openai()),
        (FunctionToolParam, box.openai_responses()),
        (ToolParam, box.anthropic()),
    ):
        assert len(TypeAdapter(list[kind]).validate_python(schemas, strict=True)) == 24
        assert all(schema.keys() <= kind.__annotations__.keys() for schema in schemas)


def test_the_dispatcher(ws):
    box = Toolbox(ws)
    assert not box.call("workspace_write", '{"path": "a.md", "content": "needle"}').is_error
    assert "needle" in asyncio.run(box.call_async("workspace_read", {"target": "a.md"}))
    with ws.acting(user_id="ann"):
        box.call("memory_store", {"content": "likes tea"})
    assert (len(ws.memory.list(user_id="ann")), "art_" in box.call("workspace_list", {"prefix": "_agents"})) == (
        1,
        False,
    )
    failures = [("workspace_write", {"path": "a.md", "content": "blind"}), ("absent", {}), ("workspace_read", "{")]
    assert all(box.call(*call).is_error for call in failures)
    assert "workspace_write" not in Toolbox(ws, read_only=True)


def test_no_framework_is_imported_unasked():
    code = (
        "import sys, workspace.integrations.tools; print({'mcp', 'pydantic', 'fsspec', 'anthropic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def add_up(orders: list[dict], factor: int = 1) -> int:
    """Add up the totals of some orders."""
    return factor * sum(order["total"] for order in orders)


def through_langchain(function, arguments):
    from langchain_core.tools import tool

    made = tool(function)
    return made.name, made.description, made.invoke(arguments)


def through_pydantic_ai(function, arguments):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    seen = []

    def model(messages, info):
        seen.extend([*info.function_tools, messages[-1].parts[0].content])
        return ModelResponse([ToolCallPart("add_up", arguments) if len(messages) == 1 else TextPart("done")])

    agent = Agent(FunctionModel(model))
    agent.tool_plain(function)
    asyncio.run(agent.run("go"))
    return seen[0].name, seen[0].description, seen[-1]


def through_openai_agents(function, arguments):
    from agents import function_tool
    from agents.tool_context import ToolContext

    made, text = function_tool(function, strict_mode=False), json.dumps(arguments)
    context = ToolContext(None, tool_name=made.name, tool_call_id="1", tool_arguments=text)
    return made.name, made.description, asyncio.run(made.on_invoke_tool(context, text))


@pytest.mark.parametrize("through", [through_langchain, through_pydantic_ai, through_openai_agents])
def test_a_wrapped_tool_stacks_and_takes_a_reference_for_a_list(ws, through):
    wrapped, orders = ws.tool(add_up), [{"total": n} for n in range(5)]
    assert inspect.signature(wrapped) == inspect.signature(add_up)
    for given in (orders, f"workspace://{ws.put('orders.json', orders).ref}"):
        assert through(wrapped, {"orders": given, "factor": 2}) == ("add_up", add_up.__doc__, 20)
    assert len(ws.actions.list(tool="add_up")) == 2


def test_a_reference_is_validated_as_its_content_would_be(ws):
    from langchain_core.tools import tool
    from pydantic import BaseModel, Field

    class Order(BaseModel):
        total: int

    @tool
    @ws.tool
    def first(orders: Annotated[list[Order], Field(max_length=2)]):
        """The total of the first order."""
        return orders[0].total

    few, many = (f"workspace://{ws.put('a.json', [{'total': '7'}] * count).ref}" for count in (2, 3))
    assert first.invoke({"orders": few}) == 7
    with pytest.raises(InvalidInput, match="at most 2"):
        first.invoke({"orders": many})


def test_what_steers_a_framework_is_not_offloaded(ws):
    from langgraph.types import Command

    large = "x" * 5000
    for result in (Command(update={"text": large}), [{"type": "image", "base64": large}]):
        assert ws.tool(lambda result=result: result)() is result
    assert ws.tool(lambda: [{"type": "image", "caption": large}])().ref


def test_a_data_frame_keeps_its_index_and_its_gaps(ws):
    import pandas

    frame = pandas.DataFrame({"who": ["ann", "bob", "ann"], "n": [1.0, None, 3.0]})
    stored = ws.tool(lambda result: result, offload_over=0)
    for result, rows in (
        (frame[1:], [{"who": "bob", "n": None}, {"who": "ann", "n": 3}]),
        (frame.n, [1, None, 3]),
        (frame.groupby("who").n.sum(), [{"who": "ann", "n": 4}, {"who": "bob", "n": 0}]),
        (frame.groupby("who").who.count(), [{"who": "ann", "who_": 2}, {"who": "bob", "who_": 1}]),
        (frame[:1].groupby("who").agg({"n": ["min", "max"]}), [{"who": "ann", "n min": 1, "n max": 1}]),
        (pandas.Series([5], pandas.to_datetime(["2026-01-02"]), name="n"), [{"index": "2026-01-02T00:00:00", "n": 5}]),
    ):
        assert json.loads(ws.get(stored(result))) == rows

    def total(rows):
        return float(rows.n.sum())

    total.__annotations__["rows"] = pandas.DataFrame
    assert ws.tool(total)(stored(frame)) == 4


@pytest.mark.parametrize("extra", ["adk", "anthropic", "deepagents", "langgraph"])
def test_an_adapter_names_the_extra_that_is_missing(extra):
    absent = "google", "anthropic", "deepagents", "langgraph", "langchain_core"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import workspace.integrations.{extra}"
    assert f'".[{extra}]"' in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
