"""Wrapping a function as a tool: references in, a reference out where the result is large, and a record of the call."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from workspace.agents import keys
from workspace.agents.arguments import is_reference, resolved, widened
from workspace.agents.calls import Call, Recalled, Terms
from workspace.agents.records import Records, leave
from workspace.errors import InvalidInput, WorkspaceError
from workspace.store import checks, limits

Errors = type[BaseException] | tuple[type[BaseException], ...]


class Options(NamedTuple):
    offload_over: int | None
    cache: float | None
    once: bool | Callable[..., object]
    retry_on: Errors
    name: str | None

    @classmethod
    def checked(cls, offload_over: object, cache: object, once: Any, retry_on: Any, name: object) -> Options:
        if not (isinstance(once, bool) or callable(once)) or (once and cache is not None):
            raise InvalidInput("`once` is true or a function, and does not go with `cache`.", "choose one of the two.")
        errors = tuple(retry_on) if isinstance(retry_on, tuple | list) else (retry_on,)
        if not all(isinstance(one, type) and issubclass(one, BaseException) for one in errors):
            raise InvalidInput("`retry_on` takes exception classes.", "write it as retry_on=(ValueError,).")
        return cls(
            None if offload_over is None else checks.whole(offload_over, "offload_over"),
            None if cache is None else checks.duration(cache, "cache"),
            once,
            errors,
            None if name is None else checks.name(name, "tool's name"),
        )


def wrap(records: Records, function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    if not callable(function):
        raise InvalidInput("`tool` wraps a function.", "write `@ws.tool`, or `@ws.tool(offload_over=...)`.")
    name = options.name or str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))
    if options.once or options.cache is not None:
        _require_repeatable(records, function, name)
    summary = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())[: limits.DESCRIPTION_CHARS]
    terms = Terms(name, summary, options.offload_over, options.cache, bool(options.once))

    def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, Callable[[], Any]]:
        named, parents = keys.bound(function, args, kwargs), tuple[str, ...]()
        if any(map(is_reference, (*args, *kwargs.values()))):
            args, kwargs, parents = resolved(records.reader, function, args, kwargs)
        if callable(options.once):
            if (key := options.once(**keys.bound(function, args, kwargs))) is None:
                raise InvalidInput(f"The `once` function of {name} returned None.", "return the call's key.")
        else:  # a path may hold something else by now, so the versions that were read count too
            key = (getattr(function, "args", ()), named, parents if not options.once else ())
        call = Call(records, terms, named, key, parents)
        with contextlib.suppress(WorkspaceError):
            call.note  # noqa: B018  # now, since the tool may change its arguments
        return call, functools.partial(function, *args, **kwargs)

    @functools.wraps(function)
    def tool(*args: Any, **kwargs: Any) -> object:
        return perform(*prepare(args, kwargs), options.retry_on)

    @functools.wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> object:
        import asyncio

        return await perform_async(*await asyncio.to_thread(prepare, args, kwargs), options.retry_on)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    tool.__annotations__ = async_tool.__annotations__ = widened(function)
    return async_tool if is_async else tool


def _require_repeatable(records: Records, function: Callable[..., Any], name: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"{name} is a generator, which has done nothing when it returns.", "return a list.")
    owner = getattr(function, "__self__", None)
    if name == "<lambda>" or (inspect.ismethod(function) and records.owners.setdefault(name, owner) is not owner):
        raise InvalidInput(
            f"Calls are remembered by the tool's name, and {name} does not tell this tool from others.",
            "give it a name of its own with `name=`.",
        )


def perform(call: Call, run: Callable[[], Any], retry_on: Errors = ()) -> Any:
    if call.is_guarded and (earlier := call.recalled(alone=False)):
        return earlier.result
    with contextlib.ExitStack() as stack:
        if call.is_guarded:
            lease = (block := call.lock()).__enter__()
            stack.callback(leave, block)
            if earlier := call.recalled(alone=True):
                return earlier.result
        call.begin(lease if call.is_guarded else None)
        try:
            result = run()
            if call.is_guarded and inspect.iscoroutine(result):
                result.close()
                raise InvalidInput("The tool returned a coroutine, though it is not async.", "make its wrapper async.")
        except BaseException as error:
            call.failed(_in_words(error), may_have_happened=not isinstance(error, retry_on))
            raise
        return call.succeeded(result)


async def perform_async(
    call: Call, run: Callable[[], Awaitable[Any]], retry_on: Errors = (), end: Callable[[Any], Any] | None = None
) -> Any:
    """`end` takes the place of `call.succeeded`. An earlier call's result is then returned as a `Recalled`."""
    import asyncio

    def answer(earlier: Recalled) -> Any:
        return earlier if end else earlier.result

    if call.is_guarded and (earlier := await asyncio.to_thread(call.recalled, alone=False)):
        return answer(earlier)
    async with contextlib.AsyncExitStack() as stack:
        lease = None
        if call.is_guarded:
            lease = await (block := call.lock()).__aenter__()
            stack.push_async_callback(lambda: asyncio.shield(asyncio.to_thread(leave, block)))
            if earlier := await asyncio.to_thread(call.recalled, alone=True):
                return answer(earlier)
        await asyncio.to_thread(call.begin, lease) if call.is_guarded else call.begin()
        try:
            result = await run()
        except BaseException as error:
            uncertain = not isinstance(error, retry_on)
            await asyncio.shield(asyncio.to_thread(call.failed, _in_words(error), may_have_happened=uncertain))
            raise
        return await asyncio.shield(asyncio.to_thread(end or call.succeeded, result))


def _in_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
