"""The MCP server's tools as plain function calling, for the APIs of OpenAI and Anthropic. It needs no extra."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from workspace import Workspace
from workspace.api import for_file_tools
from workspace.mcp_adapter.tools import groups


class Answer(str):
    """The text to send back as the tool's result."""

    is_error: bool = False


class Toolbox:
    """The workspace's tools for a model: their schemas in each API's form, and a way to run the model's calls.

    Args:
        ws: The workspace.
        tools: The groups to offer, such as `["read", "write"]`.
        read_only: Offer only the tools that change nothing.

    Raises:
        InvalidInput: There is no group of that name.
    """

    def __init__(self, ws: Workspace, tools: Sequence[str] = groups.GROUPS, *, read_only: bool = False) -> None:
        self._ws = ws.scoped("", read_only=read_only)
        chosen = groups.choose(tools, read_only=read_only, allow_import=[])
        self._tools = {tool.name: tool for tool in chosen}

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def openai(self) -> list[Any]:
        """For the Chat Completions API."""
        return [{"type": "function", "function": one} for one in self._functions("parameters")]

    def openai_responses(self) -> list[Any]:
        """For the Responses API."""
        return [{"type": "function", **one, "strict": False} for one in self._functions("parameters")]

    def anthropic(self) -> list[Any]:
        """For the Messages API."""
        return self._functions("input_schema")

    def call(self, name: str, arguments: dict[str, Any] | str) -> Answer:
        """Run a tool, with its arguments as a dict or as JSON. A failure is an answer that says what to do next."""
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            given = None
        if name not in self._tools:
            return _answer(f"There is no tool {name[:80]!r}.\nNext: use {', '.join(self._tools)}.", True)
        if not isinstance(given, dict):
            return _answer("The arguments are not a JSON object. Nothing was done.\nNext: call again.", True)
        tool = self._tools[name]
        reply = tool.call(self._ws if tool.on_records else for_file_tools(self._ws), given)
        return _answer(reply.text, reply.is_error)

    async def call_async(self, name: str, arguments: dict[str, Any] | str) -> Answer:
        return await asyncio.to_thread(self.call, name, arguments)

    def _functions(self, schema: str) -> list[Any]:
        return [{"name": one.name, "description": one.description, schema: one.schema} for one in self._tools.values()]


def _answer(text: str, is_error: bool) -> Answer:
    answer = Answer(text)
    answer.is_error = is_error
    return answer
