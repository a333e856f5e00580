"""The proxy's calls as actions, with the cache and once-only effects of `ws.tool`."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from mcp import types

from workspace import InvalidInput, Reference, Workspace
from workspace.agents.calls import Call, Recalled, Terms
from workspace.agents.tools import perform_async
from workspace.store import checks


@dataclass(frozen=True)
class Repeats:
    """What to do with a repeated call, by the tool's name."""

    cache: dict[str, float] = field(default_factory=dict)
    once: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The arguments that make the key. None of them means all."""

    @classmethod
    def parse(cls, cache: list[str], once: list[str]) -> Repeats:
        lasting = {
            tool: checks.duration(int(span) if span.isdecimal() else span or 300, "--cache")
            for tool, span in _by_tool(cache)
        }
        keyed = {tool: tuple(filter(None, names.split(","))) for tool, names in _by_tool(once)}
        if both := lasting.keys() & keyed.keys():
            raise InvalidInput(f"{min(both)} is named by both --cache and --once.", "choose one of the two.")
        return cls(lasting, keyed)

    def unknown(self, known: set[str]) -> list[str]:
        return sorted({*self.cache, *self.once} - known)

    def require_spelt_right(self, tool: str, known: set[str]) -> None:
        """A server may offer a tool later, so only the one that an unknown name nearly spells is held back."""
        for name in self.once.keys() - known:
            meant = difflib.get_close_matches(name, known, 1, 0.7)
            if meant and tool in (meant[0], meant[0].partition("__")[2]) and meant[0] not in self.once:
                raise InvalidInput(f"--once names {name}, which is no tool.", f"correct it to {meant[0]}.")


def _by_tool(items: list[str]) -> list[tuple[str, str]]:
    pairs = (item.partition("=") for item in items)
    return [(tool.strip(), value) for tools, _, value in pairs for tool in tools.split(",")]


async def recorded(
    ws: Workspace,
    repeats: Repeats,
    tool: types.Tool,
    server: str,
    arguments: dict[str, Any],
    inputs: list[str],
    run: Callable[[list[Reference]], Awaitable[types.CallToolResult]],
) -> types.CallToolResult:
    """`run` makes the call, and adds to its list the references that stand in the result."""
    names, stored = (f"{server}__{tool.name}", tool.name), list[Reference]()
    once = next((repeats.once[name] for name in names if name in repeats.once), None)
    cache = next((repeats.cache[name] for name in names if name in repeats.cache), None) if once is None else None
    if unknown := set(once or ()) - set(tool.input_schema.get("properties", once or ())):
        raise InvalidInput(
            f"--once names {min(unknown)}, which {tool.name} does not take.", "correct the proxy's command."
        )
    key = {name: arguments.get(name) for name in once} if once else arguments
    description = " ".join((tool.description or "").split())[:200]
    terms = Terms(tool.name[:256], description, None, cache, once is not None, lambda kept: kept["shown"])
    # Every bare command's server has one name, so the definition tells their tools apart in the cache.
    origin = () if terms.once else (tool.description, tool.input_schema, inputs)
    call = Call(ws._records, terms, arguments, (server, key, origin), inputs)

    def end(result: types.CallToolResult) -> types.CallToolResult:
        text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        shown = stored[0] if stored else text or result.structured_content
        kept = {"shown": shown, "result": _taken_apart(result, stored) if call.is_guarded else None}
        call.failed(kept, may_have_happened=True) if result.is_error else call.succeeded(kept)
        return result

    outcome = await perform_async(call, lambda: run(stored), end=end)
    if isinstance(outcome, Recalled):
        pieces = (_escaped(one) if isinstance(one, Reference) else one for one in outcome.result["result"])
        return types.CallToolResult.model_validate_json("".join(pieces))
    assert isinstance(outcome, types.CallToolResult)
    return outcome


def _taken_apart(result: types.CallToolResult, stored: list[Reference]) -> list[str]:
    """The result's JSON in pieces, with references as such, since their previews must not be kept."""
    text = json.dumps(result.model_dump(mode="json", by_alias=True, exclude_none=True))
    spelt = {_escaped(reference): reference for reference in stored}
    pieces = re.split(f"({'|'.join(map(re.escape, spelt))})", text) if spelt else [text]
    return [spelt.get(piece, piece) for piece in pieces]


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]
