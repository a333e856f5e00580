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
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.subscriptions import PromptsListChanged, ServerEvent, ToolsListChanged
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from workspace.mcp_adapter.proxy import results
from workspace.mcp_adapter.proxy.arguments import Expansion, has_reference
from workspace.mcp_adapter.proxy.config import ServerConfig
from workspace.mcp_adapter.proxy.directory import Directory, Entry, wait_seconds
from workspace.mcp_adapter.proxy.downstream import Downstream
from workspace.mcp_adapter.proxy.listing import list_all
from workspace.mcp_adapter.proxy.recording import RepeatPolicy, record_call
from workspace.mcp_adapter.proxy.upstream import Upstream, UpstreamError
from workspace.mcp_adapter.server import resources
from workspace.mcp_adapter.server.handlers import new_server
from workspace.mcp_adapter.server.notifications import Notifier
from workspace.mcp_adapter.server.toolset import Toolset, as_result, error_result
from workspace.mcp_adapter.tools.definitions import failure

from workspace import Artifact, Reference, WorkspaceError
from workspace.store.paths import SCHEME

T = TypeVar("T")
Context = ServerRequestContext[Any]

_LAST_DISCOVER_SECONDS = 8.0
"""The SDK's client waits 10 s for an answer to `server/discover`, asks once more, and then gives the proxy up."""

INSTRUCTIONS = (
    "A large result is stored, and you get its reference (art_...) with a preview: use workspace_query or "
    "workspace_read on it. To hand stored content to any tool, pass exactly workspace://art_... as the argument's "
    "value, and the tool gets the content."
)


class Proxy:
    """One MCP server, over stdio, in front of any number of others.

    It owns the upstream servers, and routes each request to the one that offers the tool, prompt or resource. A tool
    call has its references expanded on the way in, is recorded, and has a large result stored on the way out.
    """

    def __init__(self, toolset: Toolset, servers: list[ServerConfig], threshold: int, repeats: RepeatPolicy) -> None:
        self._repeats = repeats
        self._toolset = toolset
        self._configs = servers
        self._threshold = threshold
        self._server = new_server("workspace-proxy", INSTRUCTIONS)
        self._notifier = _ProxyNotifier(self._server, self)
        self._options = self._server.create_initialization_options()
        self._started: asyncio.Task[None] | None = None
        self._client_is_leaving = asyncio.Event()
        self.upstreams: list[Upstream] = []
        self._resource_owners: dict[str, Upstream] = {}
        self._tools = Directory("tools", self.upstreams, lambda: self._publish(ToolsListChanged()), toolset.tools)
        self._prompts = Directory("prompts", self.upstreams, lambda: self._publish(PromptsListChanged()))
        self.downstream = Downstream({}, self._notifier, is_modern=False)

    async def serve(self) -> None:
        """Answer the client until it hangs up, and then stop the upstream servers."""
        self._server.middleware.append(self._ensure_started)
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
        """Stop the upstream servers, then exit.

        They run in sessions of their own, so the signal does not reach them. The exit is abrupt because a read of
        standard input cannot be cancelled.
        """
        self._close().add_done_callback(lambda _: os._exit(128 + number))

    async def _ensure_started(self, ctx: Context, call_next: Callable[[Context], Awaitable[Any]]) -> Any:
        """The servers start with the client's first message, which says what they may ask of it."""
        if self._started is None:
            self._started = asyncio.create_task(self._start(ctx))
        elif ctx.method == "server/discover":
            asyncio.get_running_loop().call_later(_LAST_DISCOVER_SECONDS, self._client_is_leaving.set)
        if not self._started.done():
            await asyncio.shield(self._started)
        self._started.result()
        return await call_next(ctx)

    async def _start(self, ctx: Context) -> None:
        params: Any = ctx.params or {}
        capabilities = _client_detail(params, "capabilities", types.CLIENT_CAPABILITIES_META_KEY)
        if not isinstance(capabilities, dict):
            capabilities = {}
        info = _client_detail(params, "clientInfo", types.CLIENT_INFO_META_KEY)
        is_modern = ctx.method != "initialize" and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.downstream = Downstream(capabilities, self._notifier, is_modern=is_modern)
        for config in self._configs:
            self.upstreams.append(Upstream(config, self.downstream.client_options(info), self._publish))

        failures, all_started = await self._connect_upstreams()
        for message in failures:
            print(message, file=sys.stderr)
        self._add_handlers(all_started=all_started)
        self._advertise(failures)

    async def _connect_upstreams(self) -> tuple[list[str], bool]:
        """Start every server. Returns the messages of those that failed, and whether all are running."""
        starting = [asyncio.create_task(upstream.client()) for upstream in self.upstreams]
        all_done = asyncio.create_task(asyncio.wait(starting))
        too_late = asyncio.create_task(self._client_is_leaving.wait())
        timeout = wait_seconds(self.upstreams)
        await asyncio.wait([all_done, too_late], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        failures = [str(task.exception()) for task in starting if task.done() and task.exception()]
        slow = [task for task in starting if not task.done()]
        for task in (*slow, all_done, too_late):
            task.cancel()  # this ends only the wait: a server goes on starting
        return failures, not slow and not failures

    def _advertise(self, failures: list[str]) -> None:
        """Set the instructions and the capabilities that the client is told of."""
        paragraphs = [upstream.instructions for upstream in self.upstreams if upstream.instructions]
        paragraphs.append(INSTRUCTIONS)
        paragraphs += [message for message in failures if message]
        self._server.instructions = "\n\n".join(paragraphs)
        changes = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        options = self._server.create_initialization_options(changes)
        # The running server already holds `self._options`, so it is changed in place.
        self._options.capabilities = options.capabilities
        self._options.instructions = options.instructions

    def _add_handlers(self, *, all_started: bool) -> None:
        """Handle what the servers offer. One that has not started yet may turn out to have prompts and completions."""
        add = self._server.add_request_handler
        page = types.PaginatedRequestParams
        offered = [upstream.capabilities for upstream in self.upstreams]
        add("tools/list", page, self._list_tools)
        add("tools/call", types.CallToolRequestParams, self._call_tool)
        add("resources/list", page, self._list_resources)
        add("resources/templates/list", page, self._list_templates)
        add("resources/read", types.ReadResourceRequestParams, self._read_resource)
        if not all_started or any(capabilities.prompts for capabilities in offered):
            add("prompts/list", page, self._list_prompts)
            add("prompts/get", types.GetPromptRequestParams, self._get_prompt)
        if not all_started or any(capabilities.completions for capabilities in offered):
            add("completion/complete", types.CompleteRequestParams, self._complete)
        if any(capabilities.logging for capabilities in offered):
            add("logging/setLevel", types.SetLevelRequestParams, self._set_level)
        self._server.add_notification_handler(
            "notifications/roots/list_changed", types.NotificationParams, self._on_roots_changed
        )

    async def _publish(self, event: ServerEvent) -> None:
        if isinstance(event, ToolsListChanged):
            self._tools.invalidate()
        await self._notifier.publish(event)

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        entries = await self._tools.refresh()
        tools = []
        for name, entry in entries.items():
            schema = entry.item.output_schema
            if schema:
                schema = results.widened(schema)
            tools.append(entry.item.model_copy(update={"name": name, "output_schema": schema, "execution": None}))
        for name in self._repeats.unknown(self._tools.names()):
            print(f"--cache or --once names {name}, which no server offers now.", file=sys.stderr)
        return types.ListToolsResult(tools=tools + self._toolset.listing())

    async def _call_tool(
        self, ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name in self._toolset.tools:
            return await self._toolset.call(params.name, params.arguments or {})
        question = await self.downstream.ask_for_roots(params)
        if question:
            return question
        entry = await self._tools.find(params.name)
        if entry is None:
            reasons = self._tools.reasons_for_missing(params.name)
            lines = [f"There is no tool {params.name[:80]!r}.", *reasons, "Next: list the tools again."]
            return error_result("\n".join(lines))
        try:
            return await self._call_upstream_tool(ctx, params, entry)
        except WorkspaceError as error:
            error.message += " The tool was not called."
            hint = None
            if getattr(error, "action", None):  # an earlier once-only call has an unknown outcome
                hint = "ask a person to check. " + error.hint
            return as_result(failure(error, hint))

    async def _call_upstream_tool(
        self, ctx: Context, params: types.CallToolRequestParams, entry: Entry
    ) -> types.CallToolResult:
        """Expand the references, make and record the call, and store what is large in its result."""
        if self._repeats.once:
            self._repeats.refuse_if_misspelled(entry.item.name, self._tools.names())
        arguments = params.arguments or {}
        expansion = Expansion(self._toolset.ws, entry.item.input_schema)
        expanded = arguments
        if has_reference(arguments):
            expanded = await self._toolset.in_thread(lambda: expansion.of(arguments))
        meta: Any = _forwarded_meta(params.meta)
        progress = ctx.session.report_progress if "progress_token" in (params.meta or {}) else None

        async def run(stored: list[Reference]) -> types.CallToolResult:
            try:
                result = await entry.upstream.ask(
                    lambda client: client.call_tool(entry.item.name, expanded, progress_callback=progress, meta=meta)
                )
            except UpstreamError as error:
                return error_result(error.message)
            except MCPError as error:
                text = error.message if error.data is None else f"{error.message}\n{json.dumps(error.data)}"
                if len(text) <= self._threshold:
                    raise
                result = error_result(text)  # so that it is stored, like any large result
            result.meta = _forwarded_meta(result.meta)
            if not results.is_large(result, self._threshold):
                return result
            store = functools.partial(self._store, params.name, entry, expansion.inputs, stored)
            return await self._toolset.in_thread(lambda: results.shrunk(result, self._threshold, store))

        inputs = [artifact.ref for artifact in expansion.inputs]
        ws = self._toolset.with_records
        return await record_call(ws, self._repeats, entry.item, entry.upstream.name, arguments, inputs, run)

    def _store(
        self, name: str, entry: Entry, inputs: list[Artifact], stored: list[Reference], data: str | bytes
    ) -> str:
        summary = " ".join((entry.item.description or "").split())[:200]
        metadata = {"server": entry.upstream.name}
        reference = self._toolset.ws.offload(name, data, description=summary, metadata=metadata, parents=inputs[:1000])
        stored.append(reference)
        return str(reference)

    async def _list_prompts(self, *_: object) -> types.ListPromptsResult:
        entries = await self._prompts.refresh()
        prompts = [entry.item.model_copy(update={"name": name}) for name, entry in entries.items()]
        return types.ListPromptsResult(prompts=prompts)

    async def _get_prompt(self, _: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        upstream, prompt = await self._find_prompt(params.name)
        result = await upstream.ask(lambda client: client.get_prompt(prompt.name, params.arguments))
        return result.model_copy(update={"meta": _forwarded_meta(result.meta)})

    async def _find_prompt(self, name: str) -> Entry:
        entry = await self._prompts.find(name)
        if entry is None:
            lines = [f"There is no prompt {name[:80]!r}.", *self._prompts.reasons_for_missing(name)]
            raise MCPError(types.INVALID_PARAMS, "\n".join(lines))
        return entry

    async def _list_resources(self, *_: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=await self._collect("resources", "uri"))

    async def _list_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(
            resource_templates=await self._collect("resource_templates", "uri_template")
        )

    async def _collect(self, kind: str, uri_field: str) -> list[Any]:
        """The resources or templates of all servers. A URI that two of them list belongs to the first."""
        timeout = wait_seconds(self.upstreams)
        requests = [asyncio.wait_for(list_all(upstream, kind), timeout) for upstream in self.upstreams]
        answers = await asyncio.gather(*requests, return_exceptions=True)
        found: dict[str, Any] = {}
        for upstream, listing in zip(self.upstreams, answers, strict=True):
            if isinstance(listing, BaseException):
                is_unsupported = isinstance(listing, MCPError) and listing.code == types.METHOD_NOT_FOUND
                if not is_unsupported:
                    reason = str(listing)[:500] or "it did not answer in time."
                    upstream.warn_once(f"The server {upstream.name} did not list its resources: {reason}")
                continue
            for item in listing.items:
                uri = getattr(item, uri_field)
                if uri not in found:
                    found[uri] = item
                    self._resource_owners[uri] = upstream
        return list(found.values())

    async def _read_resource(self, _: object, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        is_artifact = params.uri.startswith(SCHEME) and params.uri not in self._resource_owners
        if is_artifact and "workspace_read" in self._toolset.tools:
            return await self._toolset.in_thread(lambda: resources.read(self._toolset.ws, params.uri))
        result = await self._ask_in_turn(params.uri, lambda client: client.read_resource(params.uri))
        return result.model_copy(update={"meta": _forwarded_meta(result.meta)})

    async def _complete(self, _: object, params: types.CompleteRequestParams) -> types.CompleteResult:
        argument = params.argument.model_dump()
        known = params.context.arguments if params.context else None
        if isinstance(params.ref, types.PromptReference):
            upstream, prompt = await self._find_prompt(params.ref.name)
            return await upstream.ask(
                lambda client: client.complete(types.PromptReference(name=prompt.name), argument, known)
            )
        return await self._ask_in_turn(params.ref.uri, lambda client: client.complete(params.ref, argument, known))

    def servers_for(self, uri: str) -> list[Upstream]:
        """The server that listed a URI, or else all that have resources, or else those that have yet to say."""
        if uri in self._resource_owners:
            return [self._resource_owners[uri]]
        with_resources = [upstream for upstream in self.upstreams if upstream.capabilities.resources]
        return with_resources or [upstream for upstream in self.upstreams if upstream.is_starting()]

    async def _ask_in_turn(self, uri: str, request: Callable[[Client], Awaitable[T]]) -> T:
        """The answer of the first server that does not refuse a request about `uri`."""
        errors = []
        for upstream in self.servers_for(uri):
            try:
                return await upstream.ask(request)
            except MCPError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        raise MCPError(types.INVALID_PARAMS, f"There is no resource {uri[:200]}.")

    async def _set_level(self, _: object, params: types.SetLevelRequestParams) -> types.EmptyResult:
        request = types.SetLevelRequest(params=params)
        await self._broadcast(lambda client: client.session.send_request(request, types.EmptyResult))
        return types.EmptyResult()

    async def _on_roots_changed(self, *_: object) -> None:
        await self._broadcast(lambda client: client.session.send_notification(types.RootsListChangedNotification()))

    async def _broadcast(self, message: Callable[[Client], Awaitable[object]]) -> None:
        await asyncio.gather(*(upstream.ask(message) for upstream in self.upstreams), return_exceptions=True)


class _ProxyNotifier(Notifier):
    """Passes the client's subscriptions on to the upstream servers."""

    def __init__(self, server: Server[Any], proxy: Proxy) -> None:
        super().__init__(server, filtered=False)  # a server may announce a part of what was subscribed to
        self._proxy = proxy

    async def on_subscribe(self, uri: str) -> None:
        asked = (upstream.subscribe(uri) for upstream in self._proxy.servers_for(uri))
        outcomes = await asyncio.gather(*asked, return_exceptions=True)
        if None in outcomes:  # at least one server accepted
            return
        for outcome in outcomes:
            if isinstance(outcome, MCPError):
                raise outcome
        raise MCPError(types.INVALID_PARAMS, f"No server announces {uri[:200]}.")

    async def on_unsubscribe(self, uri: str) -> None:
        await asyncio.gather(*(upstream.unsubscribe(uri) for upstream in self._proxy.upstreams), return_exceptions=True)

    async def on_initialized(self) -> None:
        self._proxy.downstream.reachable.set()


def _client_detail(params: Any, name: str, meta_key: str) -> Any:
    """An older client describes itself in the parameters of `initialize`, and a newer one in any request's `_meta`."""
    if params.get(name):
        return params[name]
    meta = params.get("_meta") or {}
    return meta.get(meta_key)


def _forwarded_meta(meta: Any) -> dict[str, Any] | None:
    """The part of `_meta` that is not about this one hop."""
    if not meta:
        return None
    per_hop = ("progress_token", "progressToken", "io.modelcontextprotocol/")
    forwarded = {key: value for key, value in meta.items() if not key.startswith(per_hop)}
    return forwarded or None
