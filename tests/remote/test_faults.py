"""Faults between a client and its server, and servers that die."""

import contextlib
import http.server
import io
import socket
import threading
import time

import pytest
from helpers import until
from relay import Relay
from serving import serving

from workspace import Denied, InvalidInput, Locked, OutcomeUnknown, Unavailable, Workspace
from workspace.operations.scoped_store import ScopedStore
from workspace.remote import connection, protocol
from workspace.web import grants

BIG = b"large " * 100_000


@pytest.fixture
def relay(url):
    with contextlib.closing(Relay(url)) as relay:
        yield relay


def finish_a_job(remote):
    with remote.queue("q").claim() as job, remote.transaction() as tx:
        tx.append("a", "done")
        tx.finish(job, 1)


def lock_and_write(remote):
    with remote.lock("a"):
        remote.append("a", "locked")


WRITES = {
    "put": (lambda remote: remote.put("new", BIG, if_version=0).version, 1),
    "append": (lambda remote: remote.append("a", "more").version, 2),
    "update": (lambda remote: remote.update("a", lambda old: old + b"!").version, 2),
    "move": (lambda remote: remote.move("a", "b").path, "b"),
    "delete": (lambda remote: remote.delete("a").version, 1),
    "lock": (lock_and_write, None),
    "add a job": (lambda remote: remote.queue("q").add(2).status, "ready"),
    "finish a job": (finish_a_job, None),
    "once": (lambda remote: remote.tool(once=True, name="send")(lambda: remote.append("a", "sent").version)(), 2),
    "memory": (lambda remote: remote.memory.store("a fact").text, "a fact"),
    "snapshot": (lambda remote: remote.snapshot("now").name, "now"),
    "undo": (lambda remote: [file.path for file in remote.undo(by="writer").files], ["a"]),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("fault", ["reset", "lose", "lie", "hold", 503])
def test_every_request_of_a_write_may_fail_once_and_it_is_made_once(ws, relay, client, name, fault):
    write, expected = WRITES[name]
    seen = set()

    def first_of_each(request):
        key = request.head if protocol.KEY_HEADER in request.head else len(relay.requests) // 2
        is_new = key not in seen
        seen.add(key)
        return fault if is_new else None

    outcomes = []
    for folder, faults in (("plain", lambda _: None), ("faulty", first_of_each)):
        scope = ws.scoped(folder)
        scope.put("a", "first")
        scope.queue("q").add(1)
        remote = client(relay.endpoint, scope=folder)
        relay.fault = faults
        assert write(remote) == expected
        relay.fault = lambda _: None
        relay.release()  # the requests that were held arrive long after their repeats
        written = [event for event in scope.events(prefix="") if event.kind in ("put", "move", "delete")]
        counts = [len(some) for some in (scope.queue("q").jobs(), scope.memory.list(), scope.actions.list())]
        outcomes.append(([(event.kind, event.path, scope.get(event.artifact)) for event in written], counts))
    assert seen
    assert outcomes[0] == outcomes[1]
    assert name == "lock" or ws.locks() == []


def test_a_forced_unlock_that_comes_again_spares_the_next_holder(ws, relay, client):
    ws.acquire("a")
    remote = client(relay.endpoint)
    relay.once(lambda request: "unlock" in request.target, "hold")
    remote.unlock("a", force=True)
    ws.acquire("a")
    relay.release()
    assert len(ws.locks()) == 1


def test_a_download_that_breaks_off_goes_on(ws, url, client, monkeypatch):
    from workspace.store.content.store import ContentStore

    data = bytes(range(256)) * 12_000
    ws.put("a", data)
    real = ContentStore.chunks

    def one_block(self, *args):
        yield next(real(self, *args))
        raise Unavailable("injected")

    monkeypatch.setattr(ContentStore, "chunks", one_block)
    assert client(url).get("a") == data


def test_a_write_with_no_answer_at_all_has_an_unknown_outcome(ws, relay, client, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_SECONDS", 0.2)
    remote = client(relay.endpoint)
    relay.fault = lambda _: "lose"
    with pytest.raises(OutcomeUnknown):
        remote.append("a", "x")
    with pytest.raises(Unavailable):
        remote.get("a")
    assert ws.get("a") == b"x"


def test_a_long_call_is_not_taken_for_a_dead_server(url, client, monkeypatch):
    remote = client(url)
    calls = []
    monkeypatch.setattr(protocol, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(connection, "SILENT_SECONDS", 1)
    monkeypatch.setattr(ScopedStore, "locks", lambda _: calls.append(time.sleep(1.5)) or [])
    assert (remote.locks(), len(calls)) == ([], 1)


def test_writes_and_a_blocks_lease_live_through_a_restart(ws, root, client, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_SECONDS", 120)  # a test's machine may be slow to start a server
    with contextlib.ExitStack() as servers:
        first = servers.enter_context(serving(root))
        remote = client(first.address)
        stop = threading.Event()
        written = []

        def append():
            while not stop.is_set():
                written.append(remote.append("log", f"{len(written)}\n"))

        writer = threading.Thread(target=append)
        with remote.lock("held", ttl=3):
            writer.start()
            until(lambda: len(written) > 5)
            servers.close()
            servers.enter_context(serving(root, port=first.address.rpartition(":")[2]))
            before = len(written)
            until(lambda: len(written) > before + 5 and ws.locks())
            stop.set()
            writer.join()
            with pytest.raises(Locked):
                ws.put("held", "theirs")
            remote.put("held", "mine")
    assert ws.get("log").split() == [b"%d" % n for n in range(len(written))]


def test_a_client_that_dies_frees_its_locks_by_expiry(ws, url, token, spawn):
    child = spawn("with Workspace(sys.argv[1], token=sys.argv[2]).lock('a', ttl=1): print(); input()", url, token())
    child.stdout.readline()
    with pytest.raises(Locked):
        ws.unlock("a")
    child.kill()
    ws.acquire("a", timeout=30)


@pytest.mark.backends("s3")
def test_two_servers_and_a_direct_writer_share_a_bucket(ws, root, token, new_host, monkeypatch):
    secret = token()
    with contextlib.ExitStack() as stack:
        relays = []
        for _ in range(2):
            monkeypatch.setenv("WORKSPACE_CACHE", new_host())
            relays.append(stack.enter_context(contextlib.closing(Relay(stack.enter_context(serving(root)).address))))
        handles = [ws, *(stack.enter_context(Workspace(relay.endpoint, token=secret)) for relay in relays)]

        def count(handle):
            for _ in range(3):
                with handle.lock("count", timeout=None):
                    handle.put("count", str(int(handle.get("count")) + 1))
                handle.append("log", "x")

        ws.put("count", "0")
        threads = [threading.Thread(target=count, args=[handle]) for handle in handles]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert {(handle.get("count"), handle.get("log")) for handle in handles} == {(b"9", b"x" * 9)}

        # The reply of one server is lost, and the request is sent again to the other.
        def to_the_other(_):
            remote._access._connection.url = relays[1].endpoint
            return "lose"

        remote = handles[1]
        relays[0].fault = to_the_other
        assert (remote.append("log", "y").version, ws.get("log")) == (10, b"x" * 9 + b"y")

        grants.revoke(ws, secret)
        with pytest.raises(Denied, match="revoked"):
            handles[2].put("a", "x")


@contextlib.contextmanager
def answering(status, headers):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for header in {**headers, "content-length": "0"}.items():
                self.send_header(*header)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        yield f"http://127.0.0.1:{server.server_port}"


def test_each_reason_for_not_getting_in_has_its_own_error(url, token, monkeypatch):
    # What an unreachable server can cost: one silence, one more attempt, and that attempt's least patience.
    assert connection.SILENT_SECONDS + connection._AFTER_SILENCE_SECONDS < 15
    assert connection.RETRY_SECONDS + 1.25 * protocol.HEARTBEAT_SECONDS < 15
    for wrong, why in (("wst_wrong", "wrong"), ("", "needs a token"), ("a\nb", "not a token")):
        with pytest.raises(Denied, match=why):
            Workspace(url, token=wrong)
    with pytest.raises(InvalidInput) as caught:
        Workspace(f"{url}/login?token=zq9u", token=token())
    assert "zq9u" not in str(caught.value)
    for status, headers, why in ((200, {protocol.VERSION_HEADER: "2"}, "version 2"), (401, {}, "version 0.1")):
        with answering(status, headers) as address, pytest.raises(InvalidInput, match=why):
            Workspace(address, token="wst_any")

    monkeypatch.setattr(connection, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(connection, "_AFTER_SILENCE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for one in (silent, refusing):
            with pytest.raises(Unavailable, match="does not answer"):
                Workspace(f"http://127.0.0.1:{one.getsockname()[1]}", token="wst_any")


def test_content_streams_both_ways_in_bounded_memory(url, client):
    import tracemalloc

    remote, block = client(url), bytes(range(256)) * 4096
    remote.put("warm", io.BytesIO(block))
    tracemalloc.start()
    try:
        remote.put("big", (block for _ in range(120)))
        with remote.open("big") as stream:
            assert sum(chunk == block for chunk in iter(lambda: stream.read(len(block)), b"")) == 120
            stream.seek(-300, 2)
            assert stream.read() == block[-300:]
        assert tracemalloc.get_traced_memory()[1] < 70_000_000  # of the client and the server together
    finally:
        tracemalloc.stop()
