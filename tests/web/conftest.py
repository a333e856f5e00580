import os
import shutil
import socket
import threading

import pytest
import uvicorn
from helpers import until
from playwright.sync_api import expect, sync_playwright
from serving import Served

from workspace.web.app import application

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
]


@pytest.fixture
def site(connect):
    """The pages on loopback, served by a thread. That spares each test the start of a `workspace serve`."""
    app = application(connect("owner"), "wst_owner", [])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        until(lambda: server.started)
        yield Served(address, f"{address}/login?token=wst_owner")
        server.should_exit = True
        thread.join()


@pytest.fixture
def client(site):
    with site.client() as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, "--ignore-certificate-errors"])
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    """A tab that is not signed in. A dialog, or an error in a page's script, fails the test."""
    faults = []
    page = browser.new_page(viewport={"width": 1000, "height": 600})
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.context.close()
    assert not faults


@pytest.fixture
def visit(tab, site):
    """Opens a page as the owner, and returns the tab."""
    tab.request.get(site.login, max_redirects=0)

    def open_page(address):
        tab.wait_for_load_state()  # the last page's script may have yet to forget a draft that was saved
        assert tab.goto(site.address + address).ok
        return tab

    return open_page
