import contextlib
import functools
import itertools
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import on_windows
import pytest
import servers
import through_http
from hypothesis import settings
from places import Place
from relay import Relay
from serving import serving

from workspace import Workspace
from workspace.mirror import bucket

QUIET = {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1", "OTEL_SDK_DISABLED": "true"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

if sys.platform == "win32":
    on_windows.adapt()


def pytest_generate_tests(metafunc):
    """`backends("disk", "s3")`, on a test or its module, says where `root` is. The default is a directory.

    What runs on a disk too is `slow` on S3.
    """
    marker = metafunc.definition.get_closest_marker("backends")
    backends = marker.args if marker else ()
    is_in_a_suite = metafunc.module.__name__.removeprefix("test_") in through_http.SUITES and sys.platform != "win32"
    if is_in_a_suite and "connect" in metafunc.fixturenames and not metafunc.definition.get_closest_marker("direct"):
        backends = (*(backends or ["disk"]), "http")
    if backends:
        marks = {"s3": [pytest.mark.slow]} if "disk" in backends else {}
        runs = [pytest.param(name, marks=marks.get(name, [])) for name in backends]
        metafunc.parametrize("backend", runs, indirect=True)


def pytest_addoption(parser):
    parser.addoption("--without-s3", action="store_true", help="leave out the tests that need an S3 server")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--without-s3"):
        config.hook.pytest_deselected(items=list(filter(needs_s3, items)))
        items[:] = itertools.filterfalse(needs_s3, items)


def needs_s3(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("backend") == "s3" or "s3_endpoint" in item.fixturenames


def pytest_terminal_summary(terminalreporter, config):
    if not servers.MINIO and not config.getoption("--without-s3"):
        terminalreporter.write_line("`minio` is not on the PATH, so the S3 tests use moto's server.")


@pytest.fixture(autouse=True)
def backend(request, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("WORKSPACE_", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("WORKSPACE_CACHE", str(tmp_path / "cache"))
    return getattr(request, "param", "disk")


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    if os.environ.get("CI") and not servers.MINIO:
        pytest.fail("needs MinIO")
    with servers.s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def s3_client(s3_endpoint):
    return servers.client(s3_endpoint)


@pytest.fixture
def relay(s3_endpoint, root, monkeypatch):
    """Handles and processes that are opened after this go through it."""
    with contextlib.closing(Relay(s3_endpoint)) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        yield relay
        relay.fault = lambda request: None
        bucket.flush_all()


@pytest.fixture
def root(request, backend, tmp_path, monkeypatch):
    if backend == "disk":
        return tmp_path / "team"
    if backend == "http":
        stack = contextlib.ExitStack()
        request.addfinalizer(stack.close)
        return stack.enter_context(through_http.serving(tmp_path / "team", monkeypatch))
    for name, value in servers.environment(request.getfixturevalue("s3_endpoint")).items():
        monkeypatch.setenv(name, value)
    place = Place(request.getfixturevalue("s3_client"), f"test-{os.urandom(6).hex()}", "team")
    place.client.create_bucket(Bucket=place.bucket)
    return place


@pytest.fixture
def new_host(tmp_path):
    """Gives a cache folder that nobody has used, which stands for another host."""
    numbers = itertools.count()
    return lambda: str(tmp_path / f"cache/host{next(numbers)}")


@pytest.fixture
def connect(root, backend, new_host):
    """Opens further handles on the workspace, each as a host of its own, and closes them afterwards."""
    handles = []

    def open_handle(agent="other", **options):
        with mock.patch.dict(os.environ, WORKSPACE_CACHE=new_host()):
            open_it = root.connect if backend == "http" else functools.partial(Workspace, root)
            handles.append(open_it(agent=agent, **options))
        return handles[-1]

    yield open_handle
    for handle in handles:
        handle.close()


@pytest.fixture
def ws(connect):
    return connect("writer")


@pytest.fixture
def other(connect):
    return connect("other")


class Clock:
    def __init__(self, *handles):
        self.now = 1_800_000_000.0
        for handle in handles:
            handle._access.store.clock = lambda: self.now
            if handle._access.server:
                handle._access._connection.now = lambda: self.now


@pytest.fixture
def clock(ws, other):
    """The time as `ws` and `other` see it."""
    return Clock(ws, other)


@pytest.fixture
def spawn(root, new_host):
    """Starts real processes that run some code with `ws` open, and ends those that are left.

    Each is a host of its own, unless it is `beside` a handle.
    """
    started = []

    def start(code, *args, agent="child", beside=None):
        preamble = f"import os, sys, time\nfrom workspace import *\nws = Workspace({str(root)!r}, agent={agent!r})\n"
        command = [sys.executable, "-u", "-c", preamble + textwrap.dedent(code), *map(str, args)]
        env = {
            **os.environ,
            "WORKSPACE_CACHE": os.path.dirname(beside._access.store.storage.local) if beside else new_host(),
        }
        started.append(subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdin.close()
        process.stdout.close()


@pytest.fixture
def finish():
    def outputs(*processes):
        printed = [process.stdout.read() for process in processes]
        assert [process.wait() for process in processes] == [0] * len(processes)
        return printed

    return outputs


@pytest.fixture
def together(spawn, finish):
    """Runs code in several processes, which start when all are ready. Each has its number in `me`."""

    def run(count, code, meanwhile=lambda running: None):
        children = [spawn(f"me = {n}; print(); input()\n{code}", agent=f"agent{n}") for n in range(count)]
        for child in children:
            child.stdout.readline()
        for child in children:
            print(file=child.stdin, flush=True)
        meanwhile(lambda: any(child.poll() is None for child in children))
        return finish(*children)

    return run


@pytest.fixture
def cli(root, backend, tmp_path):
    """Runs the command line in the workspace's folder, and checks its exit code."""
    Workspace(root).close()
    folder, location = (root, {}) if backend == "disk" else (tmp_path, {"WORKSPACE_URL": str(root)})

    def run(*args, code=0, input=None, cwd=folder, env=None):
        is_binary = isinstance(input, bytes)
        done = subprocess.run(
            [sys.executable, "-m", "workspace", *map(str, args)],
            cwd=cwd,
            env={**os.environ, **location, **(env or {})},
            capture_output=True,
            **({"stdin": subprocess.DEVNULL} if input is None else {"input": input if is_binary else input.encode()}),
        )
        if not is_binary:  # not by `text=True`, which on Windows has another encoding and changes the line ends
            done.stdout, done.stderr = (data.decode().replace("\r\n", "\n") for data in (done.stdout, done.stderr))
        assert done.returncode == code, done.stderr
        assert "Traceback" not in str(done.stderr)
        return done

    return run


@pytest.fixture
def samples():
    """Real outputs of tools. They are not part of the project."""
    folder = Path(os.environ.get("SAMPLES", Path(__file__).parents[2] / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip("no sample data; SAMPLES names its folder")
    return folder


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["legacy", "auto"])
def mode(request):
    """The protocol with a handshake, and the stateless one."""
    return request.param


@pytest.fixture
def mcp_client(root, mode):
    """The official client on a real `workspace mcp` or `workspace proxy` process."""
    from mcp import Client, StdioServerParameters

    def connect(*args, env=None, **options):
        arguments = ["-m", "workspace", "-w", str(root), "--agent", "model", *map(str, args)]
        return Client(StdioServerParameters(command=sys.executable, args=arguments, env=env), mode=mode, **options)

    return connect


@pytest.fixture
def node():
    """The folder with the official TypeScript client and servers, which `make test` installs."""
    folder = Path(__file__).parent / "node"
    if not (shutil.which("node") and (folder / "node_modules").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Node, and `npm install` in tests/node")
    return folder


@pytest.fixture
def served(root, ws):
    with serving(root) as server:
        yield server


@pytest.fixture(scope="module")
def served_once(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture
def outside(ws):
    """Everything outside the scope `acme` has the marker."""
    secret = ws.put("acme-corp/zq9u.md", "zq9u plan", description="zq9u")
    ws.put("zq9u-draft", "plan")
    ws.move("zq9u-draft", "acme/plan.md")
    ws.put("acme/plan.md", "the plan", parents=[secret, "acme/plan.md"])
    ws.put("zq9u-derived", "zq9u", parents=["acme/plan.md"])
    ws.memory.store("zq9u plan", pinned=True)
    ws.actions.record("zq9u", {}, "zq9u plan " * 900)
    ws.acquire("acme-corp/", reason="zq9u")
    with ws.task("zq9u"):
        return secret
