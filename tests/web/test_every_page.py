"""Chromium follows every link and submits every form, as each kind of visitor, and meets no error page."""

import contextlib
import http.client
import http.server
import os
import re
import ssl
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers import png

from workspace import LeaseLost
from workspace.web import grants
from workspace.web.app import ROUTES

IS_LONG = os.environ.get("PROOF") == "long"
CRAWL = Path(__file__).with_name("crawl.js").read_text()
SECTIONS = {route.split("/")[1] for route in ROUTES} - {""}
CHANGES = {
    *("Store", "Replace", "Skip", "Keep both", "New file", "New folder", "Move", "Delete", "Restore", "Restore all"),
    *("Save", "Restore version", "Release", "Release the task", "It happened", "It did not", "Forget", "Retry"),
    *("Retry all that failed", "Sign out", "Undo", "Take a snapshot", "Drop"),
}


@contextlib.contextmanager
def busy(ws, *, with_queries):
    """Gives a workspace one of everything that has a page. A query takes a process, so most visitors get no table."""
    source = ws.put("data/log é#?.txt", "north\n" * 600, description="From the north", metadata={"a": 1})
    if with_queries:
        ws.put("data/sales.csv", "Sales;\n\nregion;total\nNorth;12,5\nSouth;7,0\n")
        ws.put("data/repos.json", {"north": [{"name": "api", "text": "long " * 50}]})
    ws.put("data/chart.png", png(2, 2))
    ws.put("data/page.html", "<h1 id=top>North</h1><a href=../report.md>report</a> <a href=absent.md>absent</a>")
    ws.put("report.md", "# Draft\n")
    ws.snapshot("first draft")
    text = f"# North\n[top](#north) [data](data/) [absent](absent.md) ![chart](data/chart.png) {source.ref}\n"
    ws.put("report.md", text, parents=[source])
    for name in ("a", "b", "c", "d"):
        ws.put(f"old/{name}.txt", name)
        ws.delete(f"old/{name}.txt")
    ws.put("draft.txt", "moved")
    ws.move("draft.txt", "final.txt")
    with ws.acting(agent="coder", label="add a note"):
        ws.put("note.txt", "undone")
    ws.acquire("report.md", "planned.md", reason="drafting", ttl=3600)
    ws.actions.record("fetch", {"body": "north " * 400}, "north " * 800, user_id="ann")
    ws.memory.store("Lives in the north.", user_id="ann", replaces=ws.memory.store("Lives south.", user_id="ann"))
    queue = ws.queue("pages")
    for number in range(3):
        queue.add({"page": number}, attempts=1)
        queue.claim().fail("The server is down.")

    @ws.tool(once=True)
    def pay(amount):
        raise TimeoutError

    with contextlib.suppress(TimeoutError), ws.task("invoices") as task:
        task.step("count", len, [1])
        task.step("pay", pay, 5)
    with contextlib.suppress(LeaseLost), ws.task("running"):  # a visitor may release it
        yield


def crawl(tab, address):
    assert tab.goto(address).ok
    found = tab.evaluate(CRAWL, {"most": 20 if IS_LONG else 1})
    assert found["faults"] == []
    paths = [re.sub("^/s/[^/]+", "", urlsplit(address).path) for address in found["visited"]]
    sections = {path.split("/")[1] for path in paths} - {"", "static"}
    return sections, {re.sub(r" \d+$", "", label) for label in found["submitted"]}, found["text"]


def test_as_the_owner(ws, site, tab):
    with busy(ws, with_queries=True):
        ws.scoped("clients/acme").memory.store("Pays late.")
        sections, changes, _ = crawl(tab, site.login)
    assert (sections, changes) == (SECTIONS, CHANGES)


@pytest.mark.parametrize("read_only", [False, True])
def test_with_a_token_for_a_scope(ws, site, tab, outside, read_only):
    token, _ = grants.create_token(ws, "guest", "acme", read_only, None)
    with busy(ws.scoped("acme"), with_queries=IS_LONG):
        before = ws.list()
        sections, changes, text = crawl(tab, f"{site.address}/login?token={token}")
    assert "zq9u" not in text
    if read_only:
        assert (sections, changes, ws.list()) == (SECTIONS - {"edit"}, {"Sign out"}, before)
    else:
        assert (sections, changes) == (SECTIONS, CHANGES)


def test_with_links(ws, site, tab, outside):
    with busy(ws.scoped("acme"), with_queries=IS_LONG):
        ws.put("acme/tiny.json", {"north": [1]})
        for target in ("acme/", "acme/report.md", "acme/report.md@1"):
            sections, changes, text = crawl(tab, f"{site.address}/s/{grants.create_link(ws, target, None)[0]}/")
            assert (sections, changes) == ({"files", "raw"}, set())
            assert not re.search("zq9u|_agents|drafting", text)


class TlsProxy(http.server.BaseHTTPRequestHandler):
    """Passes requests on as the manual asks: with their Host, and with X-Forwarded-Proto."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, {**self.headers, "X-Forwarded-Proto": "https"})
            answer = upstream.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())

    do_GET = do_POST = forward
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True


@contextlib.contextmanager
def behind_tls(address, folder):
    pem = folder / "localhost.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), TlsProxy) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        proxy.upstream = urlsplit(address).netloc
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"https://localhost:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.mark.backends("s3")
@pytest.mark.slow
def test_in_a_bucket_and_behind_a_tls_proxy(ws, served, tab, tmp_path):
    with busy(ws, with_queries=IS_LONG), behind_tls(served.address, tmp_path) as address:
        login = f"{address}/login?token={served.token}"
        tab.goto(login)
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in tab.context.cookies()] == [(True, True)]
        sections, changes, text = crawl(tab, login)
    assert (sections, changes) == (SECTIONS, CHANGES)
    assert served.address not in text
