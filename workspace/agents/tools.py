"""Wrapping a function as a tool: references in, a reference out where the result is large, and a record of the call."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from workspace.agents import keys
from workspace.agents.arguments import is_reference, resolve_references, widen_annotations
from workspace.agents.calls import Call, Recalled, Terms
from workspace.agents.records import Records
from workspace.errors import InvalidInput, LeaseLost, WorkspaceError
from workspace.operations.locking import Block
from workspace.store import checks, limits

Errors = type[BaseException] | tuple[type[BaseException], ...]


class Options(NamedTuple):
    """The options of `ws.tool`."""

    offload_over: int | None
    cache: float | None
    once: bool | Callable[..., object]
    retry_on: Errors
    name: str | None

    @classmethod
    def checked(cls, offload_over: object, cache: object, once: Any, retry_on: Any, name: object) -> Options:
        is_valid_once = isinstance(once, bool) or callable(once)
        if not is_valid_once or (once and cache is not None):
            raise InvalidInput("`once` is true or a function, and does not go with `cache`.", "choose one of the two.")
        errors = tuple(retry_on) if isinstance(retry_on, tuple | list) else (retry_on,)
        if not all(isinstance(error, type) and issubclass(error, BaseException) for error in errors):
            raise InvalidInput("`retry_on` takes exception classes.", "write it as retry_on=(ValueError,).")
        return cls(
            offload_over=None if offload_over is None else checks.whole(offload_over, "offload_over"),
            cache=None if cache is None else checks.duration(cache, "cache"),
            once=once,
            retry_on=errors,
            name=None if name is None else checks.name(name, "tool's name"),
        )


def wrap(records: Records, function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    """The function as a tool, with its name, signature and docstring. The tool is async if the function is."""
    if not callable(function):
        raise InvalidInput("`tool` wraps a function.", "write `@ws.tool`, or `@ws.tool(offload_over=...)`.")
    name = options.name or _name_of(function)
    if options.once or options.cache is not None:
        _require_repeatable(records, function, name)
    terms = Terms(name, _description_of(function), options.offload_over, options.cache, bool(options.once))

    def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, Callable[[], Any]]:
        """The call, and a function that runs it with content in place of references."""
        given = keys.arguments_by_name(function, args, kwargs)
        inputs: tuple[str, ...] = ()
        if any(map(is_reference, (*args, *kwargs.values()))):
            args, kwargs, inputs = resolve_references(records, function, args, kwargs)

        partial_args = getattr(function, "args", ())  # those that a `functools.partial` has bound
        if callable(options.once):
            key = options.once(**keys.arguments_by_name(function, args, kwargs))
            if key is None:
                raise InvalidInput(f"The `once` function of {name} returned None.", "return the call's key.")
        elif options.once:
            key = (partial_args, given, ())
        else:  # a path may hold something else by now, so the versions that were read count too
            key = (partial_args, given, inputs)

        call = Call(records, terms, given, key, inputs)
        with contextlib.suppress(WorkspaceError):  # the call's end tries again, and reports a failure
            call.capture_arguments()  # now, since the tool may change them
        return call, functools.partial(function, *args, **kwargs)

    @functools.wraps(function)
    def tool(*args: Any, **kwargs: Any) -> object:
        call, run = prepare(args, kwargs)
        return perform(call, run, options.retry_on)

    @functools.wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> object:
        import asyncio

        call, run = await asyncio.to_thread(prepare, args, kwargs)
        return await perform_async(call, run, options.retry_on)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    wrapper = async_tool if is_async else tool
    wrapper.__annotations__ = widen_annotations(function)
    return wrapper


def perform(call: Call, run: Callable[[], Any], retry_on: Errors = ()) -> Any:
    """Take a call through its steps. `run` runs the tool, unless an earlier call's result answers this one."""
    with contextlib.ExitStack() as stack:
        lease = None
        if call.is_guarded:
            if earlier := call.recalled(alone=False):
                return earlier.result
            lock = call.lock()
            lease = lock.__enter__()
            stack.callback(_release, lock)
            # An equal call may have ended while this one waited for the lock.
            if earlier := call.recalled(alone=True):
                return earlier.result
        call.begin(lease)
        try:
            result = run()
            if call.is_guarded and inspect.iscoroutine(result):
                result.close()
                raise InvalidInput("The tool returned a coroutine, though it is not async.", "make its wrapper async.")
        except BaseException as error:
            call.failed(_describe(error), may_have_happened=not isinstance(error, retry_on))
            raise
        return call.succeeded(result)


async def perform_async(
    call: Call, run: Callable[[], Awaitable[Any]], retry_on: Errors = (), end: Callable[[Any], Any] | None = None
) -> Any:
    """Like `perform`. Recording and releasing are shielded, so that a cancellation cannot skip them.

    `end` takes the place of `call.succeeded`. An earlier call's result is then returned as a `Recalled`.
    """
    import asyncio

    def answer(earlier: Recalled) -> Any:
        return earlier if end else earlier.result

    async with contextlib.AsyncExitStack() as stack:
        if call.is_guarded:
            if earlier := await asyncio.to_thread(call.recalled, alone=False):
                return answer(earlier)
            lock = call.lock()
            lease = await lock.__aenter__()
            stack.push_async_callback(lambda: asyncio.shield(asyncio.to_thread(_release, lock)))
            if earlier := await asyncio.to_thread(call.recalled, alone=True):
                return answer(earlier)
            await asyncio.to_thread(call.begin, lease)
        else:
            call.begin()  # it commits nothing, so it needs no thread
        try:
            result = await run()
        except BaseException as error:
            uncertain = not isinstance(error, retry_on)
            await asyncio.shield(asyncio.to_thread(call.failed, _describe(error), may_have_happened=uncertain))
            raise
        return await asyncio.shield(asyncio.to_thread(end or call.succeeded, result))


def _name_of(function: Callable[..., Any]) -> str:
    inner = getattr(function, "func", function)  # a `functools.partial` has no name of its own
    return str(getattr(inner, "__name__", type(function).__name__))


def _description_of(function: Callable[..., Any]) -> str:
    first_paragraph = (inspect.getdoc(function) or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())[: limits.DESCRIPTION_CHARS]


def _require_repeatable(records: Records, function: Callable[..., Any], name: str) -> None:
    """Refuse a function for which an earlier call's result would be the wrong answer."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"{name} is a generator, which has done nothing when it returns.", "return a list.")
    is_ambiguous = name == "<lambda>"
    if not is_ambiguous and inspect.ismethod(function):
        first_owner = records.tool_owners.setdefault(name, function.__self__)
        is_ambiguous = first_owner is not function.__self__
    if is_ambiguous:
        raise InvalidInput(
            f"Calls are remembered by the tool's name, and {name} does not tell this tool from others.",
            "give it a name of its own with `name=`.",
        )


def _release(lock: Block) -> None:
    """The loss of the lease changes nothing by now: what it guarded is recorded."""
    with contextlib.suppress(LeaseLost):
        lock.__exit__(None)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
