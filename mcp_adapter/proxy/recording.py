"""The proxy's calls as actions, with the cache and once-only effects of `ws.tool`."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mcp import types

from workspace import InvalidInput, Reference, Workspace
from workspace.agents.calls import Call, Recalled, Terms
from workspace.agents.tools import perform_async
from workspace.api import records_of
from workspace.store import checks

T = TypeVar("T")

_DEFAULT_CACHE_SECONDS = 300


@dataclass(frozen=True)
class RepeatPolicy:
    """Owns the settings of --cache and --once: what to do with a repeated call, by the tool's name."""

    cache: dict[str, float] = field(default_factory=dict)
    """For how many seconds a result is reused."""
    once: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The arguments that identify a call. An empty tuple means all of them."""

    @classmethod
    def parse(cls, cache: list[str], once: list[str]) -> RepeatPolicy:
        """Read the values of --cache (`TOOL=SECONDS`) and of --once (`TOOL=ARGUMENT,ARGUMENT`).

        Raises:
            InvalidInput: A duration is malformed, or a tool is named by both.
        """
        lifetimes = {tool: _cache_seconds(setting) for tool, setting in _by_tool(cache)}
        key_arguments = {}
        for tool, setting in _by_tool(once):
            key_arguments[tool] = tuple(name for name in setting.split(",") if name)
        both = lifetimes.keys() & key_arguments.keys()
        if both:
            raise InvalidInput(f"{min(both)} is named by both --cache and --once.", "choose one of the two.")
        return cls(lifetimes, key_arguments)

    def unknown(self, known: set[str]) -> list[str]:
        """The tools that an option names and that are not among the `known`."""
        return sorted({*self.cache, *self.once} - known)

    def refuse_if_misspelled(self, tool: str, known: set[str]) -> None:
        """Refuse `tool` if an unknown name in --once looks like a typo for it.

        Other tools may run, since the unknown name could be one that a server offers later.
        """
        for name in self.once.keys() - known:
            similar = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
            if not similar:
                continue
            meant = similar[0]
            without_server = meant.partition("__")[2]
            if tool in (meant, without_server) and meant not in self.once:
                raise InvalidInput(f"--once names {name}, which is no tool.", f"correct it to {meant}.")


def _by_tool(options: list[str]) -> list[tuple[str, str]]:
    """Each tool with its setting, from options of the form `TOOL,TOOL=SETTING`."""
    pairs = []
    for option in options:
        tools, _, setting = option.partition("=")
        pairs += [(tool.strip(), setting) for tool in tools.split(",")]
    return pairs


def _cache_seconds(setting: str) -> float:
    if setting.isdecimal():
        return checks.duration(int(setting), "--cache")
    return checks.duration(setting or _DEFAULT_CACHE_SECONDS, "--cache")


def _setting_for(settings: dict[str, T], server: str, tool: str) -> T | None:
    """A tool's setting. One under its qualified name comes first."""
    return settings.get(f"{server}__{tool}", settings.get(tool))


async def record_call(
    ws: Workspace,
    repeats: RepeatPolicy,
    tool: types.Tool,
    server: str,
    arguments: dict[str, Any],
    inputs: list[str],
    run: Callable[[list[Reference]], Awaitable[types.CallToolResult]],
) -> types.CallToolResult:
    """Make a call and record it as an action, or answer it from an earlier one.

    `run` makes the call, and adds to the list that it is given each reference that it puts in the result.
    """
    once = _setting_for(repeats.once, server, tool.name)
    cache = _setting_for(repeats.cache, server, tool.name) if once is None else None
    key = _once_key(tool, once, arguments) if once else arguments
    stored: list[Reference] = []
    description = " ".join((tool.description or "").split())[:200]
    terms = Terms(tool.name[:256], description, None, cache, once is not None, lambda kept: kept["shown"])
    # All servers that are given as a command have the same name, so the cache needs a tool's definition too.
    origin = () if terms.once else (tool.description, tool.input_schema, inputs)
    call = Call(records_of(ws), terms, arguments, (server, key, origin), inputs)

    def end(result: types.CallToolResult) -> types.CallToolResult:
        text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        shown: object = text or result.structured_content
        if stored:
            shown = stored[0]
        kept = {"shown": shown, "result": _split_at_references(result, stored) if call.is_guarded else None}
        if result.is_error:
            call.failed(kept, may_have_happened=True)
        else:
            call.succeeded(kept)
        return result

    outcome = await perform_async(call, lambda: run(stored), end=end)
    if isinstance(outcome, Recalled):
        return _join_pieces(outcome.result["result"])
    assert isinstance(outcome, types.CallToolResult)
    return outcome


def _once_key(tool: types.Tool, names: tuple[str, ...], arguments: dict[str, Any]) -> dict[str, Any]:
    accepted = tool.input_schema.get("properties", names)  # a schema without properties takes any
    unknown = set(names) - set(accepted)
    if unknown:
        raise InvalidInput(
            f"--once names {min(unknown)}, which {tool.name} does not take.", "correct the proxy's command."
        )
    return {name: arguments.get(name) for name in names}


def _split_at_references(result: types.CallToolResult, stored: list[Reference]) -> list[str]:
    """The result's JSON in pieces. Each reference is a piece of its own, so that its preview is not recorded."""
    text = json.dumps(result.model_dump(mode="json", by_alias=True, exclude_none=True))
    if not stored:
        return [text]
    references = {_json_escaped(reference): reference for reference in stored}
    any_reference = "|".join(map(re.escape, references))
    return [references.get(piece, piece) for piece in re.split(f"({any_reference})", text)]


def _join_pieces(pieces: list[str]) -> types.CallToolResult:
    escaped = [_json_escaped(piece) if isinstance(piece, Reference) else piece for piece in pieces]
    return types.CallToolResult.model_validate_json("".join(escaped))


def _json_escaped(text: str) -> str:
    return json.dumps(text)[1:-1]
