"""Two deepagents hand a large result over by reference, with their checkpoints in the same workspace.

    pip install ".[deepagents]"
    python examples/deep_handoff.py [WORKSPACE]

The models are scripted, so that it needs no key. Put a real one in their place.
"""

import re
import sys
import tempfile
from collections.abc import Callable

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from workspace import Workspace
from workspace.integrations.deepagents import WorkspaceBackend
from workspace.integrations.langgraph import WorkspaceSaver


class Scripted(BaseChatModel):
    """Each turn is a function from the last message to a tool's name and arguments, or to the answer."""

    turns: list[Callable]

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, *_, **__):
        return self

    def _generate(self, messages, *_, **__):
        move = self.turns.pop(0)(messages[-1].text)
        calls = [] if isinstance(move, str) else [{"name": move[0], "args": move[1], "id": f"call{len(messages)}"}]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else move, tool_calls=calls))])


def run(ws, tool, request, *turns):
    model, tools = Scripted(turns=list(turns)), [ws.tool(tool)]
    agent = create_deep_agent(model, tools, backend=WorkspaceBackend(ws), checkpointer=WorkspaceSaver(ws))
    messages = agent.invoke({"messages": request}, {"configurable": {"thread_id": ws.agent}})["messages"]
    print(f"{ws.agent}: {messages[-1].text} ({sum(len(one.text) for one in messages):,} characters of context)")


def list_orders():
    """List all orders."""
    return [{"id": n, "status": "refunded" if n % 1000 == 0 else "paid"} for n in range(50_000)]


def count_refunds(orders: list[dict]):
    """Count the refunded ones among some orders."""
    return sum(order["status"] == "refunded" for order in orders)


def uri(text):
    return re.search(r"workspace://art_\w+", text)[0]


def main(location):
    with Workspace(location, agent="researcher") as researcher, Workspace(location, agent="writer") as writer:
        run(
            researcher,
            list_orders,
            "Fetch the orders, and leave a note for the writer.",
            lambda _: ("list_orders", {}),
            lambda result: ("write_file", {"file_path": "/note.md", "content": f"The orders are in {uri(result)}"}),
            lambda _: "The note is written.",
        )
        run(
            writer,
            count_refunds,
            "Read the note, and report on the refunds.",
            lambda _: ("read_file", {"file_path": "/note.md"}),
            lambda note: ("count_refunds", {"orders": uri(note)}),
            lambda count: ("write_file", {"file_path": "/report.md", "content": f"{count} orders were refunded."}),
            lambda _: "The report is written.",
        )
        print(writer.get("report.md").decode())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main("".join(sys.argv[1:2]) or scratch)
