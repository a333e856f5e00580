"""Telling a client of changes, in the way of its protocol version."""

from __future__ import annotations

import contextlib
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification


class Notifier:
    """Owns one client's subscriptions, and sends it notifications of changes.

    Since protocol version 2026-07-28, a client listens through a request that stays open. An older one has a session.
    With `filtered`, an older client hears only of the resources that it subscribed to.
    """

    def __init__(self, server: Server[Any], *, filtered: bool = True) -> None:
        self._filtered = filtered
        self.session: ServerSession | None = None
        """An older client's session, once its handshake is done."""
        self.watched: set[str] = set()
        """The URIs that anybody has asked about."""
        self._subscribed: set[str] = set()
        self._bus = InMemorySubscriptionBus()
        self._listener = ListenHandler(self._bus)
        server.add_notification_handler("notifications/initialized", types.NotificationParams, self._initialized)
        server.add_request_handler("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        server.add_request_handler("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        server.add_request_handler("resources/unsubscribe", types.UnsubscribeRequestParams, self._unsubscribe)

    async def publish(self, event: ServerEvent) -> None:
        await self._bus.publish(event)
        unwanted = self._filtered and isinstance(event, ResourceUpdated) and event.uri not in self._subscribed
        if self.session and not unwanted:
            await self.session.send_notification(event_to_notification(event, {}))

    async def on_subscribe(self, uri: str) -> None:
        """Called before a subscription is confirmed."""
        self.watched.add(uri)

    async def on_unsubscribe(self, uri: str) -> None:
        """Called when a subscription is given up."""
        self.watched.discard(uri)

    async def on_initialized(self) -> None:
        """Called when an older client has finished its handshake."""

    async def _initialized(self, ctx: ServerRequestContext[Any], _: object) -> None:
        self.session = ctx.session
        await self.on_initialized()

    async def _listen(
        self, ctx: ServerRequestContext[Any], params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        for uri in params.notifications.resource_subscriptions or ():
            with contextlib.suppress(MCPError):  # one refusal must not end the listening for all else
                await self.on_subscribe(uri)
        return await self._listener(ctx, params)

    async def _subscribe(self, _: object, params: types.SubscribeRequestParams) -> types.EmptyResult:
        self._subscribed.add(params.uri)
        await self.on_subscribe(params.uri)
        return types.EmptyResult()

    async def _unsubscribe(self, _: object, params: types.UnsubscribeRequestParams) -> types.EmptyResult:
        self._subscribed.discard(params.uri)
        await self.on_unsubscribe(params.uri)
        return types.EmptyResult()
