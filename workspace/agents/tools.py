"""Wrapping a function as a tool: references in, and a reference out where the result is large."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from workspace.agents.arguments import is_reference, resolved
from workspace.agents.outputs import store_output
from workspace.agents.reference import Reference
from workspace.agents.results import render
from workspace.errors import InvalidInput, WorkspaceError
from workspace.folder.writing import Writer
from workspace.store import limits
from workspace.store.writes import Details


def wrap(writer: Writer, function: Callable[..., Any], offload_over: int | None) -> Callable[..., Any]:
    if not callable(function):
        raise InvalidInput("`tool` wraps a function.", "write `@ws.tool`, or `@ws.tool(offload_over=...)`.")
    name = getattr(function, "__name__", type(function).__name__)
    summary = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())[: limits.DESCRIPTION_CHARS]

    def inputs(
        args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], tuple[str, ...]]:
        return resolved(writer.reader, function, args, kwargs) if _has_reference(args, kwargs) else (args, kwargs, ())

    def output(result: object, parents: tuple[str, ...]) -> object:
        if offload_over is None or isinstance(result, Reference):
            return result
        data, length, media_type = render(result)
        if length <= offload_over:
            return result
        details = Details(media_type, summary, metadata={"tool": name}, parents=parents)
        try:
            return store_output(writer, name, writer.reader.store.stage([data]), data, details, result)
        except WorkspaceError as error:
            failure = type(error)(f"{name} ran, but its output could not be stored. {error.message}", error.hint)
            failure.value = result  # type: ignore[attr-defined]
            raise failure from error

    @functools.wraps(function)
    def tool(*args: Any, **kwargs: Any) -> object:
        args, kwargs, parents = inputs(args, kwargs)
        return output(function(*args, **kwargs), parents)

    @functools.wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> object:
        import asyncio

        parents: tuple[str, ...] = ()
        if _has_reference(args, kwargs):
            args, kwargs, parents = await asyncio.to_thread(inputs, args, kwargs)
        return await asyncio.to_thread(output, await function(*args, **kwargs), parents)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return async_tool if is_async else tool


def _has_reference(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(map(is_reference, (*args, *kwargs.values())))
