"""A process of release 0.1 works beside ours until the upgrade, and stops with a clear error after it."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

COMMIT = "de66d1e"
OBEYS = """
import sys, workspace
assert not hasattr(workspace.Workspace, "append")
ws = workspace.Workspace(sys.argv[1], agent="old")
for line in sys.stdin:
    try:
        print(repr(eval(line)), flush=True)
    except workspace.WorkspaceError as error:
        print(type(error).__name__, repr(str(error)), flush=True)
"""


@pytest.fixture
def old(root, tmp_path, new_host):
    """Evaluates an expression in a process of that release, which has created the workspace."""
    archive = subprocess.run(
        ["git", "archive", COMMIT, "workspace"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(tmp_path / "old", filter="data")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = {**os.environ, "WORKSPACE_CACHE": new_host()}
    with subprocess.Popen([sys.executable, "-c", OBEYS, str(root)], cwd=tmp_path / "old", env=env, **pipes) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        assert ask("ws.list()") == "[]"
        yield ask


@pytest.mark.backends("disk", "s3")
def test_it_works_beside_ours_until_the_upgrade(old, connect):
    ws = connect()
    assert old("ws.put('log', 'one ' * 3000).version") == "1"
    with ws.acting(label="a label"):
        ws.append("log", "two")
        ws.update("log", lambda text: b"zero " + text)
        ws.put("small", "x")
    with ws.lock("log"):
        assert old("ws.put('log', 'mine')").startswith("Locked")
    ws.queue("work").add("a job")
    ws.gc(keep=2)
    assert old("ws.get('log')[:9], ws.get('log')[-7:], ws.get('small'), ws.verify().ok") == repr(
        (b"zero one ", b"one two", b"x", True)
    )
    assert old("ws.erase('small').versions, ws.gc(keep=1).pruned, len(ws.search('zero'))") == "(1, 1, 1)"
    assert ([one.path for one in ws.list()], len(ws.search("zero")), ws.verify().ok) == (["log"], 1, True)

    ws.upgrade()
    ws.upgrade()
    ws.append("log", "three")
    for expression in ("ws.get('log')", "ws.put('log', 'late')", "ws.gc()", "workspace.Workspace(ws.location)"):
        assert old(expression).startswith("InvalidInput") and "upgrade agent-workspace-store" in old(expression)
    assert (connect().get("log")[-8:], ws.verify().ok) == (b"twothree", True)
