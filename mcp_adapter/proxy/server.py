"""`workspace proxy`: any MCP servers, with references in place of large results and large arguments."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.server import NotificationOptions, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.subscriptions import PromptsListChanged, ServerEvent, ToolsListChanged
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from workspace.mcp_adapter.proxy import results
from workspace.mcp_adapter.proxy.arguments import Expansion, has_reference
from workspace.mcp_adapter.proxy.config import Endpoint
from workspace.mcp_adapter.proxy.directory import Directory, Entry, everything, patience
from workspace.mcp_adapter.proxy.downstream import Downstream
from workspace.mcp_adapter.proxy.recording import Repeats, recorded
from workspace.mcp_adapter.proxy.upstream import Down, Upstream
from workspace.mcp_adapter.server import resources
from workspace.mcp_adapter.server.handlers import new_server
from workspace.mcp_adapter.server.notifications import Notices
from workspace.mcp_adapter.server.toolset import Toolset, as_result
from workspace.mcp_adapter.tools.definitions import Reply, failure

from workspace import Artifact, Reference, WorkspaceError
from workspace.store.paths import SCHEME

T = TypeVar("T")
Context = ServerRequestContext[Any]

INSTRUCTIONS = (
    "A large result is stored, and you get its reference (art_...) with a preview: use workspace_query or "
    "workspace_read on it. To hand stored content to any tool, pass exactly workspace://art_... as the argument's "
    "value, and the tool gets the content."
)


class Proxy:
    def __init__(self, toolset: Toolset, endpoints: list[Endpoint], threshold: int, repeats: Repeats) -> None:
        self._repeats = repeats
        self._toolset, self._endpoints, self._threshold = toolset, endpoints, threshold
        self._server = new_server("workspace-proxy", INSTRUCTIONS)
        self._notices = _Notices(self)
        self._options = self._server.create_initialization_options()
        self._started: asyncio.Task[None] | None = None
        self.upstreams: list[Upstream] = []
        self._owners: dict[str, Upstream] = {}
        self._tools = Directory("tools", self.upstreams, lambda: self._publish(ToolsListChanged()), toolset.tools)
        self._prompts = Directory("prompts", self.upstreams, lambda: self._publish(PromptsListChanged()))
        self.downstream = Downstream({}, self._notices, is_modern=False)

    async def serve(self) -> None:
        self._server.middleware.append(self._start_first)
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        try:
            async with stdio_server() as (incoming, outgoing):
                await self._server.run(incoming, outgoing, self._options)
        finally:
            await self._close()

    def _close(self) -> asyncio.Future[Any]:
        return asyncio.gather(*(upstream.close() for upstream in self.upstreams))

    def _on_signal(self, number: int) -> None:
        """The servers have sessions of their own, so no signal reaches them. Nor can the read of stdin be stopped."""
        self._close().add_done_callback(lambda _: os._exit(128 + number))

    async def _start_first(self, ctx: Context, call_next: Callable[[Context], Awaitable[Any]]) -> Any:
        """The servers start with the client's first message, which says what they may ask of it."""
        self._started = self._started or asyncio.create_task(self._start(ctx))
        if not self._started.done():
            await asyncio.shield(self._started)
        self._started.result()
        return await call_next(ctx)

    async def _start(self, ctx: Context) -> None:
        params: Any = ctx.params or {}
        offered = params.get("capabilities") or (params.get("_meta") or {}).get(types.CLIENT_CAPABILITIES_META_KEY)
        is_modern = ctx.method != "initialize" and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        info = params.get("clientInfo") or (params.get("_meta") or {}).get(types.CLIENT_INFO_META_KEY)
        self.downstream = Downstream(offered if isinstance(offered, dict) else {}, self._notices, is_modern=is_modern)
        self.upstreams += [
            Upstream(one, self.downstream.client_options(info), self._publish) for one in self._endpoints
        ]
        starting = [asyncio.create_task(upstream.client()) for upstream in self.upstreams]
        done, slow = await asyncio.wait(starting, timeout=patience(self.upstreams))
        failures = [str(task.exception()) for task in starting if task in done and task.exception()]
        for task in slow:
            task.cancel()  # the waiting, not the starting
        for message in failures:
            print(message, file=sys.stderr)
        theirs = (upstream.instructions for upstream in self.upstreams)
        self._server.instructions = "\n\n".join(filter(None, [*theirs, INSTRUCTIONS, *failures]))
        self._route(unknown=bool(slow or failures))
        options = self._server.create_initialization_options(NotificationOptions(True, True, True))
        self._options.capabilities, self._options.instructions = options.capabilities, options.instructions

    def _route(self, *, unknown: bool) -> None:
        """With `unknown`, some server has not yet said what it offers."""
        add, page = self._server.add_request_handler, types.PaginatedRequestParams
        offered = [upstream.capabilities for upstream in self.upstreams]
        add("tools/list", page, self._list_tools)
        add("tools/call", types.CallToolRequestParams, self._call_tool)
        add("resources/list", page, self._list_resources)
        add("resources/templates/list", page, self._list_templates)
        add("resources/read", types.ReadResourceRequestParams, self._read_resource)
        if unknown or any(one.prompts for one in offered):
            add("prompts/list", page, self._list_prompts)
            add("prompts/get", types.GetPromptRequestParams, self._get_prompt)
        if any(one.completions for one in offered):
            add("completion/complete", types.CompleteRequestParams, self._complete)
        if any(one.logging for one in offered):
            add("logging/setLevel", types.SetLevelRequestParams, self._set_level)
        self._server.add_notification_handler(
            "notifications/roots/list_changed", types.NotificationParams, self._new_roots
        )

    async def _publish(self, event: ServerEvent) -> None:
        if isinstance(event, ToolsListChanged):
            self._tools.forget()
        await self._notices.publish(event)

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        theirs = []
        for name, entry in (await self._tools.refresh()).items():
            tool = entry.item
            schema = tool.output_schema and results.widened(tool.output_schema)
            theirs.append(tool.model_copy(update={"name": name, "output_schema": schema, "execution": None}))
        for name in self._repeats.unknown(self._tools.names()):
            print(f"--cache or --once names {name}, which no server offers now.", file=sys.stderr)
        return types.ListToolsResult(tools=[*theirs, *self._toolset.listing()])

    async def _call_tool(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        arguments, ws = params.arguments or {}, self._toolset.ws
        if params.name in self._toolset.tools:
            return await self._toolset.call(params.name, arguments)
        if question := await self.downstream.need_roots(params):
            return question
        if not (entry := await self._tools.find(params.name)):
            unknown = [
                f"There is no tool {params.name[:80]!r}.",
                *self._tools.failures.values(),
                "Next: list the tools again.",
            ]
            return as_result(Reply("\n".join(unknown), True))
        expansion = Expansion(ws, entry.item.input_schema)
        meta: Any = _foreign(params.meta)
        progress = ctx.session.report_progress if "progress_token" in (params.meta or {}) else None

        async def run(stored: list[Reference]) -> types.CallToolResult:
            try:
                result = await entry.upstream.ask(
                    lambda client: client.call_tool(entry.item.name, expanded, progress_callback=progress, meta=meta)
                )
            except Down as error:
                return as_result(Reply(error.message, True))
            except MCPError as error:
                said = error.message if error.data is None else f"{error.message}\n{json.dumps(error.data)}"
                if len(said) <= self._threshold:
                    raise
                result = as_result(Reply(said, True))
            result.meta = _foreign(result.meta)
            if not results.is_large(result, self._threshold):
                return result
            store = functools.partial(self._store, params.name, entry, expansion.inputs, stored)
            return await self._toolset.in_thread(lambda: results.shrunk(result, self._threshold, store))

        try:
            if self._repeats.once:
                self._repeats.require_spelt_right(entry.item.name, self._tools.names())
            expanded = (
                await self._toolset.in_thread(lambda: expansion.of(arguments))
                if has_reference(arguments)
                else arguments
            )
            inputs, full = [one.ref for one in expansion.inputs], self._toolset.with_records
            return await recorded(full, self._repeats, entry.item, entry.upstream.name, arguments, inputs, run)
        except WorkspaceError as error:
            error.message += " The tool was not called."
            return as_result(
                failure(error, "ask a person to check. " + error.hint if getattr(error, "action", None) else None)
            )

    def _store(
        self, name: str, entry: Entry, inputs: list[Artifact], stored: list[Reference], data: str | bytes
    ) -> str:
        summary = " ".join((entry.item.description or "").split())[:200]
        metadata = {"server": entry.upstream.name}
        stored.append(
            self._toolset.ws.offload(name, data, description=summary, metadata=metadata, parents=inputs[:1000])
        )
        return str(stored[-1])

    async def _list_prompts(self, *_: object) -> types.ListPromptsResult:
        shown = await self._prompts.refresh()
        return types.ListPromptsResult(
            prompts=[one.item.model_copy(update={"name": name}) for name, one in shown.items()]
        )

    async def _get_prompt(self, _: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        upstream, prompt = await self._prompt(params.name)
        result = await upstream.ask(lambda client: client.get_prompt(prompt.name, params.arguments))
        return result.model_copy(update={"meta": _foreign(result.meta)})

    async def _prompt(self, name: str) -> Entry:
        if entry := await self._prompts.find(name):
            return entry
        raise MCPError(types.INVALID_PARAMS, f"There is no prompt {name[:80]!r}.")

    async def _list_resources(self, *_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=await self._collect("resources", "uri"))

    async def _list_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(
            resource_templates=await self._collect("resource_templates", "uri_template")
        )

    async def _collect(self, kind: str, address: str) -> list[Any]:
        """Where two servers have one URI, it is the first one's."""
        found: dict[str, Any] = {}
        lists = (asyncio.wait_for(everything(upstream, kind), patience(self.upstreams)) for upstream in self.upstreams)
        for upstream, items in zip(self.upstreams, await asyncio.gather(*lists, return_exceptions=True), strict=True):
            for item in items if isinstance(items, list) else ():
                if found.setdefault(getattr(item, address), item) is item:
                    self._owners[getattr(item, address)] = upstream
        return list(found.values())

    async def _read_resource(self, _: object, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if params.uri.startswith(SCHEME) and params.uri not in self._owners and "workspace_read" in self._toolset.tools:
            return await self._toolset.in_thread(lambda: resources.read(self._toolset.ws, params.uri))
        result = await self._first(params.uri, lambda client: client.read_resource(params.uri))
        return result.model_copy(update={"meta": _foreign(result.meta)})

    async def _complete(self, _: object, params: types.CompleteRequestParams) -> types.CompleteResult:
        argument, known = params.argument.model_dump(), params.context.arguments if params.context else None
        if isinstance(params.ref, types.PromptReference):
            upstream, prompt = await self._prompt(params.ref.name)
            return await upstream.ask(
                lambda client: client.complete(types.PromptReference(name=prompt.name), argument, known)
            )
        return await self._first(params.ref.uri, lambda client: client.complete(params.ref, argument, known))

    def holders(self, uri: str) -> list[Upstream]:
        """The server that listed a URI, or else all that have resources."""
        return (
            [self._owners[uri]]
            if uri in self._owners
            else [one for one in self.upstreams if one.capabilities.resources]
        )

    async def _first(self, uri: str, request: Callable[[Client], Awaitable[T]]) -> T:
        errors = []
        for upstream in self.holders(uri):
            try:
                return await upstream.ask(request)
            except MCPError as error:
                errors.append(error)
        raise errors[0] if errors else MCPError(types.INVALID_PARAMS, f"There is no resource {uri[:200]}.")

    async def _set_level(self, _: object, params: types.SetLevelRequestParams) -> types.EmptyResult:
        request = types.SetLevelRequest(params=params)
        await self._tell_all(lambda client: client.session.send_request(request, types.EmptyResult))
        return types.EmptyResult()

    async def _new_roots(self, *_: object) -> None:
        await self._tell_all(lambda client: client.session.send_notification(types.RootsListChangedNotification()))

    async def _tell_all(self, message: Callable[[Client], Awaitable[object]]) -> None:
        await asyncio.gather(*(upstream.ask(message) for upstream in self.upstreams), return_exceptions=True)


class _Notices(Notices):
    def __init__(self, proxy: Proxy) -> None:
        super().__init__(proxy._server, filtered=False)  # a server may announce a part of what was subscribed to
        self._proxy = proxy

    async def on_interest(self, uri: str) -> None:
        asked = (upstream.subscribe(uri) for upstream in self._proxy.holders(uri))
        outcomes = await asyncio.gather(*asked, return_exceptions=True)
        if None not in outcomes:
            refusals = [outcome for outcome in outcomes if isinstance(outcome, MCPError)]
            raise refusals[0] if refusals else MCPError(types.INVALID_PARAMS, f"No server announces {uri[:200]}.")

    async def on_indifference(self, uri: str) -> None:
        await asyncio.gather(*(upstream.unsubscribe(uri) for upstream in self._proxy.upstreams), return_exceptions=True)

    async def on_session(self) -> None:
        self._proxy.downstream.reachable.set()


def _foreign(meta: Any) -> dict[str, Any] | None:
    """The part of `_meta` that is not about this one hop."""
    ours = ("progress_token", "progressToken", "io.modelcontextprotocol/")
    return {key: value for key, value in (meta or {}).items() if not key.startswith(ours)} or None
