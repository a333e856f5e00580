"""The third backend: a workspace in a directory, which tests reach through a server on loopback.

The server runs in a thread of the test's process, so that a test can set its clock.
"""

import contextlib
import functools
import socket
import threading
from pathlib import Path

import uvicorn

from workspace import Workspace
from workspace.api import access_of, handle_on
from workspace.store.model import Actor
from workspace.web.app import application

SUITES = (
    *("files", "transactions", "events", "waiting", "locks", "scopes", "acting", "bad_input", "boundary"),
    *("tools", "actions", "tasks", "jobs", "memory", "remember", "undo", "review", "past", "merge"),
)
"""All their tests run on it, but for those that are marked `direct`."""


class Address:
    """Stands for `root`. It is the URL where a location is wanted, and else the folder that is served."""

    def __init__(self, url, ws):
        self.url, self.ws, self.folder = url, ws, Path(ws.location)

    def __fspath__(self):
        return self.url

    __str__ = __fspath__

    def __truediv__(self, name):
        return self.folder / name

    def __getattr__(self, name):
        return getattr(self.folder, name)

    def connect(self, agent, **options):
        handle = Workspace(self.url, agent=agent, **options)
        handle._access.store, handle._access.mirror = self.ws._access.store, self.ws._access.mirror
        return handle


class Server:
    """One for all the tests of a process. It serves the workspace of the test that is running."""

    def __init__(self):
        self.application = None
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(self, log_config=None, lifespan="off", ws="none", access_log=False)
        threading.Thread(target=uvicorn.Server(config).run, args=[[listener]], daemon=True).start()

    async def __call__(self, scope, receive, send):
        await self.application(scope, receive, send)


_server = functools.cache(Server)


@contextlib.contextmanager
def serving_plainly(root):
    """Yields the URL of a server that has the workspace open by itself."""
    with Workspace(root, agent="owner") as ws:
        _server().application = application(ws, "the-owners", [])
        yield _server().url


@contextlib.contextmanager
def serving(folder, monkeypatch):
    with Workspace(folder, agent="owner") as ws:
        _server().application = application(ws, "the-owners", [])
        (folder / ".workspace/blobs").mkdir(exist_ok=True)  # what a client never commits does not get this far
        monkeypatch.setenv("WORKSPACE_TOKEN", "the-owners")
        for name in ("erase", "gc", "verify", "export", "upgrade"):
            monkeypatch.setattr(Workspace, name, _where_it_is_served(ws, getattr(Workspace, name)))
        yield Address(_server().url, ws)


def _where_it_is_served(served, method):
    """Upkeep is done beside the server, in the caller's scope and name."""

    @functools.wraps(method)
    def call(handle, *args, **options):
        access = access_of(handle)
        if access.server:
            who = access.acting.who()
            local = access_of(served).acting_as(Actor(who.agent, who.user_id))
            local = local.narrowed(access.scope.folder, read_only=access.scope.read_only)
            handle = handle_on(local.at(access._point) if access._point else local, served)
        return method(handle, *args, **options)

    return call
