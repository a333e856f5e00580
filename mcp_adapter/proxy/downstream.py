"""The real client, as the servers behind the proxy reach it: for roots, and for what else it offers."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from mcp import MCPError, types
from workspace.mcp_adapter.server.notifications import Notifier

_ROOTS = "workspace-proxy-roots"
_SETTLE_SECONDS = 0.2


class Downstream:
    """Owns the client's capabilities and roots, and passes the upstream servers' requests on to it.

    An older client can be asked at any time. A newer one can be asked only in the answer to one of its calls.
    """

    def __init__(self, capabilities: dict[str, Any], notifier: Notifier, *, is_modern: bool) -> None:
        self._capabilities = capabilities
        self._notifier = notifier
        self._is_modern = is_modern
        self._roots = types.ListRootsResult(roots=[])
        self.reachable = asyncio.Event()

    def client_options(self, info: object) -> dict[str, Any]:
        """Each server is offered what the client offers, and no more."""
        options: dict[str, Any] = {"mode": "auto" if self._is_modern else "legacy"}
        offered = types.ClientCapabilities()
        with contextlib.suppress(ValueError):  # the SDK refuses the message itself
            offered = types.ClientCapabilities.model_validate(self._capabilities)
            options["client_info"] = types.Implementation.model_validate(info)
        if "roots" in self._capabilities:
            options["list_roots_callback"] = self._list_roots
        if not self._is_modern:
            options["logging_callback"] = self._log
            if offered.sampling is not None:
                options |= {"sampling_callback": self._sample, "sampling_capabilities": offered.sampling}
            modes = offered.elicitation
            if modes is not None:
                if not modes.form and not modes.url:  # a client that names no mode supports forms
                    modes = types.ElicitationCapability.model_validate({"form": {}})
                options |= {"elicitation_callback": self._elicit, "elicitation_capabilities": modes}
        return options

    async def ask_for_roots(self, params: types.CallToolRequestParams) -> types.InputRequiredResult | None:
        """The question to put to a newer client before its first call goes on."""
        if not self._is_modern or "roots" not in self._capabilities or self.reachable.is_set():
            return None
        if params.request_state != _ROOTS:
            return types.InputRequiredResult(input_requests={_ROOTS: types.ListRootsRequest()}, request_state=_ROOTS)
        answer = (params.input_responses or {}).get(_ROOTS)
        if isinstance(answer, types.ListRootsResult):
            self._roots = answer
        self.reachable.set()
        # A server that was waiting for the roots does not say when it has applied them.
        await asyncio.sleep(_SETTLE_SECONDS)
        return None

    async def _list_roots(self, context: object) -> types.ListRootsResult | types.ErrorData:
        await self.reachable.wait()
        if self._is_modern:
            return self._roots
        answer = await self._ask(types.ListRootsRequest(), types.ListRootsResult)
        assert isinstance(answer, types.ListRootsResult | types.ErrorData)
        return answer

    async def _sample(self, context: object, params: types.CreateMessageRequestParams) -> Any:
        answer = types.CreateMessageResultWithTools if params.tools else types.CreateMessageResult
        return await self._ask(types.CreateMessageRequest(params=params), answer)

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> Any:
        return await self._ask(types.ElicitRequest(params=params), types.ElicitResult)

    async def _log(self, params: types.LoggingMessageNotificationParams) -> None:
        if self._notifier.session:
            await self._notifier.session.send_notification(types.LoggingMessageNotification(params=params))

    async def _ask(self, request: Any, result_type: Any) -> Any:
        await self.reachable.wait()
        assert self._notifier.session is not None
        try:
            return await self._notifier.session.send_request(request, result_type)
        except MCPError as error:
            return error.error
