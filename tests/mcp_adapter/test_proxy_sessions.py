"""HTTP servers that forget a session, each with its own way of saying so."""

import asyncio
import contextlib
import json
import queue
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp import MCPError
from test_mcp_proxy import said
from workspace.mcp_adapter.proxy.config import ServerConfig
from workspace.mcp_adapter.proxy.upstream import Upstream, UpstreamError

pytestmark = pytest.mark.anyio
NO_SESSION = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "No valid session ID provided"}}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}


class Handler(BaseHTTPRequestHandler):
    """Streamable HTTP at /mcp, and the older transport at /sse. A tool whose name is a status fails with that."""

    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, session = message["method"], self.headers["Mcp-Session-Id"] or self.path.partition("?")[2]
        if method == "initialize":
            server.sessions.add(session or (session := secrets.token_hex(4)))
            server.begun += 1
            return self.reply(message, HELLO, session)
        if session not in server.sessions or (server.is_forgetful and "id" in message):
            return self.send(*server.refusal)
        if "id" not in message:
            return self.send(202, "")
        if method == "tools/list":
            return self.reply(message, {"tools": [{"name": "act"}]}, session)
        if method == "ping" and server.knows_ping:
            return self.reply(message, {}, session)
        if method != "tools/call":
            return self.send(400, {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "?"}})
        name = message["params"]["name"]
        server.calls.append(name)
        if name.isdigit():
            return self.send(int(name), {**NO_SESSION, "error": {"code": -32000, "message": "bad arguments"}})
        return self.reply(message, {"content": [{"type": "text", "text": name}]}, session)

    def do_GET(self):
        if self.path != "/sse":
            return self.send(405, "")
        session = secrets.token_hex(4)
        events = self.server.streams[session] = queue.Queue()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"event: endpoint\ndata: /messages?{session}\n\n".encode())
        for event in iter(events.get, None):
            self.wfile.write(f"event: message\ndata: {json.dumps(event)}\n\n".encode())
        return None

    def do_DELETE(self):
        self.send(200, "")

    def reply(self, request, result, session):
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        if session in self.server.streams:
            self.server.streams[session].put(answer)
            return self.send(202, "")
        return self.send(200, answer, session)

    def send(self, status, body, session=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sessions, self.streams, self.calls, self.begun = set(), {}, [], 0
        self.refusal, self.is_forgetful, self.knows_ping = (400, NO_SESSION), False, True


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        for events in server.streams.values():
            events.put(None)
        server.shutdown()


@contextlib.asynccontextmanager
async def calling(server, *, sse=False):
    config = ServerConfig("web", url=server.url + ("/sse" if sse else "/mcp"), sse=sse)
    upstream = Upstream(config, {"mode": "legacy"}, None)

    async def call(name):
        return said(await upstream.ask(lambda client: client.call_tool(name, {})))

    try:
        yield call
    finally:
        await upstream.close()


async def test_the_model_does_not_notice_a_new_session(server, mcp_client):
    async with mcp_client("proxy", "--once", "act", "--", f"{server.url}/mcp") as client:
        for number in range(3):
            assert said(await client.call_tool("act", {"number": number})) == "act"
            server.sessions.clear()
    assert (server.calls, server.begun) == (["act"] * 3, 3)


@pytest.mark.parametrize(
    "refusal", [(400, NO_SESSION), (400, "Invalid session"), (400, {"error": "who?"}), (404, NO_SESSION), (404, "")]
)
async def test_calls_that_meet_a_stale_session_are_each_made_once_in_one_new_session(server, refusal):
    server.refusal, names = refusal, [f"call{number}" for number in range(8)]
    async with calling(server) as call:
        await call("before")
        server.sessions.clear()
        assert await asyncio.gather(*map(call, names)) == names
    assert (sorted(server.calls), server.begun) == (["before", *names], 2)


@pytest.mark.parametrize(("status", "knows_ping"), [("400", True), ("400", False), ("404", True)])
async def test_a_call_that_is_itself_refused_is_not_repeated(server, status, knows_ping):
    server.knows_ping = knows_ping
    async with calling(server) as call:
        with pytest.raises(MCPError, match="bad arguments"):
            await call(status)
        await call("after")
    assert (server.calls, server.begun) == ([status, "after"], 1)


async def test_a_server_that_keeps_no_session_is_given_up_until_the_next_call(server):
    server.is_forgetful = True
    async with calling(server) as call:
        with pytest.raises(UpstreamError, match="was not carried out"):
            await call("lost")
        server.is_forgetful = False
        assert await call("act") == "act"
    assert (server.calls, server.begun) == (["act"], 3)


async def test_a_stale_session_of_the_older_transport_is_replaced(server):
    async with calling(server, sse=True) as call, asyncio.timeout(60):
        await call("before")
        server.sessions.clear()
        with pytest.raises(UpstreamError, match="restarted at the next call"):
            await call("lost")
        assert await call("after") == "after"
