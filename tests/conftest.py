import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("WORKSPACE_"):
            monkeypatch.delenv(name)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "team"


@pytest.fixture
def connect(root):
    """Opens further handles on the workspace, and closes them afterwards."""
    handles = []

    def open_handle(agent="other", **options):
        handles.append(Workspace(root, agent=agent, **options))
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
            handle._store.clock = lambda: self.now


@pytest.fixture
def clock(ws, other):
    """The time as `ws` and `other` see it."""
    return Clock(ws, other)


@pytest.fixture
def spawn(root):
    """Starts real processes that run some code with `ws` open, and ends those that are left."""
    started = []

    def start(code, *args, agent="child"):
        preamble = f"import os, sys, time\nfrom workspace import *\nws = Workspace({str(root)!r}, agent={agent!r})\n"
        command = [sys.executable, "-u", "-c", preamble + textwrap.dedent(code), *map(str, args)]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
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
def cli(root):
    """Runs the command line in the workspace's folder, and checks its exit code."""
    Workspace(root).close()

    def run(*args, code=0, input=None, cwd=root, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "workspace", *map(str, args)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=not isinstance(input, bytes),
            **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
        )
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
