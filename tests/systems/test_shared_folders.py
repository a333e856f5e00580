"""Folders that several users of the system share, or that have other file systems mounted in them."""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import run, traces

from workspace import Workspace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's users and mounts")

ANN, BOB, GROUP = 61001, 61002, 61000

# Python itself may be installed where only root can read it, so all that is needed is imported before the user changes.
AS_A_USER = """
import ast, logging, os, shutil, subprocess, sys, tempfile
from pathlib import Path
from workspace import *

with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
    ws.put("a", "a" * 9000), ws.put("a", "b" + "a" * 9000), ws.append("a", "a"), ws.undo(since=2), ws.gc(keep=1)
    ws.search("a"), ws.sync(), ws.read("a"), ws.verify(), ws.erase("a")
user, group = map(int, sys.argv[1:])
os.setgroups([group]), os.setgid(user), os.setuid(user), os.umask(0o002)
for line in sys.stdin:
    folder, code = ast.literal_eval(line)
    os.chdir(folder)
    try:
        with Workspace(folder) as ws:
            value = eval(code)
    except WorkspaceError as error:
        value = type(error).__name__
    print(repr(value), flush=True)
"""


@pytest.fixture(scope="module")
def processes():
    if os.geteuid() != 0:
        pytest.skip("only root can become other users")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", AS_A_USER, str(ANN), str(GROUP)], **pipes) as ann,
        subprocess.Popen([sys.executable, "-c", AS_A_USER, str(BOB), str(GROUP)], **pipes) as bob,
    ):
        yield ann, bob


@pytest.fixture
def shared(processes):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to other users
        os.chown(folder, ANN, GROUP)
        os.chmod(folder, 0o2775)
        yield Path(folder)


def evaluating(process, folder):
    def evaluate(code):
        print(repr((str(folder), code)), file=process.stdin, flush=True)
        return ast.literal_eval(process.stdout.readline())

    return evaluate


@pytest.fixture
def ann(processes, shared):
    """Gives the value of an expression that this user evaluates with `ws` open, or the name of its error."""
    return evaluating(processes[0], shared)


@pytest.fixture
def bob(processes, shared):
    return evaluating(processes[1], shared)


def closed_to_the_group(folder):
    return [file for file in folder.rglob("*") if file.stat().st_mode & 0o060 != 0o060 or file.stat().st_gid != GROUP]


def test_two_users_share_a_folder(ann, bob, shared):
    ann('[ws.put(path, path).version for path in ("d/plan", "gone", "zq9u", "kept")], len(ws.search("zq9u"))')
    index = sorted(shared.glob(".workspace/cache/index*/*"))
    assert (bob('len(ws.search("zq9u"))'), sorted(shared.glob(".workspace/cache/index*/*"))) == (1, index)
    bob('Path("d/plan").write_text("by bob"), os.unlink("gone"), Path("d/new").write_text("new")')
    changes = bob("vars(ws.sync())")
    assert [changes[kind] for kind in ("changed", "deleted", "added", "conflicts")] == [
        ["d/plan"],
        ["gone"],
        ["d/new"],
        [],
    ]
    assert bob('ws.put("zq9u", "zq9u by bob").version, ws.erase("zq9u").remains') == (2, ())
    assert traces("zq9u", shared) == []
    assert ann('ws.put("d/new", "by ann").version, [hit.artifact.path for hit in ws.search("bob")]') == (2, ["d/plan"])
    assert ann("[one.path for one in ws.list()], ws.verify().ok") == (["d/new", "d/plan", "kept"], True)
    assert closed_to_the_group(shared) == []


def test_two_users_append_to_and_prune_each_other_s_files(ann, bob, shared):
    ann('ws.put("log", "zq9u\\n" + "line\\n" * 9000).version, ws.edit("log", "zq9u", "start").version')
    assert bob('ws.append("log", "bob").version, ws.sync().changed, ws.gc(keep=1).pruned') == (3, [], 2)
    assert ann('ws.append("log", "ann").version, ws.sync().changed, ws.gc(keep=1).pruned') == (4, [], 1)
    assert bob('ws.append("log", "!").version, ws.undo(since=ws.stat("log").seq - 1) and ws.verify().ok') == (5, True)
    assert (shared / "log").read_bytes() == ann('ws.get("log")') == b"start\n" + b"line\n" * 9000 + b"bobann"
    assert (traces("zq9u", shared), closed_to_the_group(shared)) == ([], [])


def test_a_write_to_another_user_s_replaced_file_is_kept(ann, bob, shared):
    ann('ws.put("log", "first").version')
    with open(shared / "log", "a") as file:
        bob('ws.put("log", "by bob").version')
        file.write(" and late")
    assert ann('[ws.get(one) for one in ws.list(glob="*.conflict-*")]') == [b"first and late"]


def test_a_user_who_cannot_write_the_records_only_reads(ann, bob, shared):
    ann('ws.put("a", "by ann").version, ws.put("b", "b").version')
    for database in shared.rglob("*.db"):
        database.chmod(0o644)
    bob('Path("a").write_text("by bob")')
    assert bob('ws.get("a"), len(ws.search("ann"))') == (b"by ann", 1)
    for write in ('ws.put("a", "x")', 'ws.put("new", "x")', "ws.sync()", 'ws.erase("b")'):
        assert bob(write) == "Denied"
    assert (shared / "a").read_text() == "by bob"
    # The files' owner opens them to the group, just by using the workspace.
    assert ann('ws.get("a"), [one.path for one in ws.list()]') == (b"by bob", ["a", "b"])
    assert bob('ws.put("a", "x").version') == 3


def test_what_root_writes_stays_the_owner_s(ann, shared):
    shared.chmod(0o755)
    ann('ws.put("a", "1").version, ws.put("b", "1").version, os.chmod("a", 0o600)')
    shutil.rmtree(shared / ".workspace/cache")
    with Workspace(shared) as ws:
        by_root = ws.put("a", "by root")
        ws.put("d/e/large", "zq9u " * 100_000)
        ws.erase("b")
        ws.search("zq9u")
        ws.read("d/e/large", lines="1:2")
        ws.append("d/e/large", "more")
        ws.gc(keep=1)
        assert "zq9u" in ws.read(ws.put("d/page.html", "<html>" + "<p>zq9u</p>" * 2000)).text
    run(sys.executable, "-m", "workspace", "--agent", "cron", "lock", "other", cwd=shared)
    assert list(shared.glob(".workspace/cache/text1/*"))
    assert [file for file in shared.rglob("*") if file.stat().st_uid != ANN] == []
    assert (shared / "a").stat().st_mode & 0o777 == 0o600
    assert ann('ws.erase("d").remains, ws.put("a", "again").version') == ((), by_root.version + 1)
    assert traces("zq9u", shared) == []


def test_the_group_can_write_what_the_umask_allows(root):
    before = os.umask(0o002)
    try:
        with Workspace(root) as ws:
            ws.put("a", "one")
            ws.search("one")
            assert [file for file in root.rglob("*") if file.stat().st_mode & 0o666 != 0o664] == []
    finally:
        os.umask(before)


IN_MOUNTS = """
import os, subprocess, sys
from pathlib import Path
from workspace import *
from workspace.mirror import plain

os.chdir(sys.argv[1])
for folder in ("memory", "bound", "frozen", "../elsewhere"):
    os.mkdir(folder)
for arguments in ("-t tmpfs none memory", "--bind ../elsewhere bound", "-t tmpfs -o ro none frozen"):
    subprocess.run(["mount", *arguments.split()], check=True)

ws = Workspace(".")
for folder in ("memory", "bound"):
    for name in ("a", "d/e/b", "gone/c"):
        ws.put(f"{folder}/{name}", "1")
    ws.put(f"{folder}/a", "2")
    ws.delete(f"{folder}/gone/c")
    assert (sorted(os.listdir(folder)), os.listdir(f"{folder}/d/e")) == (["a", "d"], ["b"])
    assert Path(folder, "a").read_text() == "2"
    with open(f"{folder}/a", "a") as file:
        ws.put(f"{folder}/a", "3")
        file.write(" and late")
    assert ws.sync().added == []
    assert [ws.get(one) for one in ws.list(folder, glob="*.conflict-*")] == [b"2 and late"]

if os.fork() == 0:
    plain.is_as_seen = lambda *_: os._exit(9)
    Workspace(".").put("memory/a", "cut short")
os.wait()
ws.erase("memory")
assert os.listdir("memory") == []
assert [name for name in os.listdir(".workspace/folder") if not name.startswith("checkouts")] == []

ws.put("frozen/a", "1")
for _ in range(2):
    assert ws.sync() == Changes(skipped={"frozen/a": "its plain file is behind the store (Read-only file system)"})
subprocess.run(["umount", "frozen"], check=True)
assert (ws.sync(), Path("frozen/a").read_text()) == (Changes(fetched=["frozen/a"]), "1")
"""


def test_subfolders_that_are_mount_points(root):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private_mounts, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount in a namespace of its own")
    root.mkdir()
    done = subprocess.run([*private_mounts, sys.executable, "-c", IN_MOUNTS, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
