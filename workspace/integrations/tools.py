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
    """Whether the call failed, in which case the text says why and what to do next."""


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
        """Whether a tool of this name is offered, to tell its calls from those of your own tools."""
        return name in self._tools

    def openai(self) -> list[Any]:
        """Describe the tools for OpenAI's Chat Completions API.

        Returns:
            The value for `tools=`.
        """
        return [{"type": "function", "function": definition} for definition in self._definitions("parameters")]

    def openai_responses(self) -> list[Any]:
        """Describe the tools for OpenAI's Responses API.

        Returns:
            The value for `tools=`.
        """
        return [{"type": "function", **definition, "strict": False} for definition in self._definitions("parameters")]

    def anthropic(self) -> list[Any]:
        """Describe the tools for Anthropic's Messages API.

        Returns:
            The value for `tools=`.
        """
        return self._definitions("input_schema")

    def call(self, name: str, arguments: dict[str, Any] | str) -> Answer:
        """Run a tool that a model has called.

        Args:
            name: The tool's name.
            arguments: Its arguments, as a dict or as JSON.

        Returns:
            The text for the model. A failure is not raised: the text says what to do next, and its `is_error` is true.

        Example:
            answer = Toolbox(ws).call("workspace_read", '{"target": "notes.md"}')
        """
        if name not in self._tools:
            return _answer(f"There is no tool {name[:80]!r}.\nNext: use {', '.join(self._tools)}.", is_error=True)
        given = _parse_arguments(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(given, dict):
            return _answer("The arguments are not a JSON object. Nothing was done.\nNext: call again.", is_error=True)
        tool = self._tools[name]
        ws = self._ws if tool.on_records else for_file_tools(self._ws)
        reply = tool.call(ws, given)
        return _answer(reply.text, is_error=reply.is_error)

    async def call_async(self, name: str, arguments: dict[str, Any] | str) -> Answer:
        """`call`, in a thread."""
        return await asyncio.to_thread(self.call, name, arguments)

    def _definitions(self, schema_key: str) -> list[Any]:
        tools = self._tools.values()
        return [{"name": tool.name, "description": tool.description, schema_key: tool.schema} for tool in tools]


def _parse_arguments(text: str) -> object:
    """`None` if the text is not JSON. A call without arguments may come as an empty text."""
    try:
        return json.loads(text or "{}")
    except (ValueError, RecursionError):
        return None


def _answer(text: str, *, is_error: bool) -> Answer:
    answer = Answer(text)
    answer.is_error = is_error
    return answer
