import datetime
import errno
import io
import json
import os
import pickle
import subprocess
import sys

import pytest

from workspace import Corrupt, Denied, InvalidInput, Locked, NotFound, OutcomeUnknown, Unavailable, Workspace
from workspace.store import checks

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and users")


def nested(depth):
    value = {}
    for _ in range(depth - 1):
        value = {"a": value}
    return value


def circular():
    value = {}
    value["a"] = value["b"] = value
    return value


@pytest.mark.parametrize(
    "metadata",
    [
        {"a": float("nan")},
        {"a": [float("inf")]},
        {"a": 2**64},
        {1: "a"},
        {"a": b"x"},
        {"a": (1, 2)},
        {"a": {1}},
        {"a": datetime.date(2026, 1, 1)},
        {"a": "\ud800"},
        {"a": "x" * 70_000},
        {"a": [0] * 5_000_000},
        nested(33),
        circular(),
        ["a"],
    ],
)
def test_metadata_that_would_not_come_back_is_refused(ws, metadata):
    with pytest.raises(InvalidInput) as refusal:
        ws.put("a", "x", metadata=metadata)
    assert refusal.value.hint
    assert ws.list() == []


def test_metadata_at_its_limits_comes_back(ws, other):
    metadata = {"deep": nested(31), "n": [2**64 - 1, -(2**63), 0.1, 1.0, None, True], "s": "x" * 60_000}
    ws.put("a", "x", metadata=metadata)
    assert json.dumps(other.stat("a").metadata) == json.dumps(metadata)


@pytest.mark.parametrize(
    "call",
    [
        lambda ws: ws.put("a", None),
        lambda ws: ws.put("a", 5),
        lambda ws: ws.put("a", "\ud800"),
        lambda ws: ws.put("a", io.StringIO("x")),
        lambda ws: ws.put("a", {"x": float("nan")}),
        lambda ws: ws.put("a", {1: 2}),
        lambda ws: ws.put("a", circular()),
        lambda ws: ws.put("a", "x", if_version=-1),
        lambda ws: ws.put("a", "x", if_version=True),
        lambda ws: ws.put("a", "x", tags=[1]),
        lambda ws: ws.put("a", "x", tags=map(str, range(10**9))),
        lambda ws: ws.put("a", "x", description="x" * 4001),
        lambda ws: ws.put("a", "x", media_type="text/html\r\nSet-Cookie: a"),
        lambda ws: ws.put("a", "x", lease=5),
        lambda ws: ws.list(limit=-1),
        lambda ws: ws.events(after="3"),
        lambda ws: ws.wait("a", timeout=float("nan")),
        lambda ws: ws.lock(),
        lambda ws: ws.lock("a", ttl=0),
        lambda ws: ws.acquire("a", ttl=float("inf")),
        lambda ws: ws.acquire("_agents/"),
        lambda ws: ws.search("x" * 4001),
        lambda ws: ws.search(None),
        lambda ws: ws.search("x", limit=-1),
        lambda ws: ws.acting(user_id="").__enter__(),
        lambda ws: Workspace(ws.location, agent="a\nb"),
    ],
)
def test_a_bad_argument_changes_nothing(ws, call):
    with pytest.raises(InvalidInput) as refusal:
        call(ws)
    assert refusal.value.hint
    assert list(ws.events()) == []


def test_errors_survive_the_trip_between_processes():
    error = pickle.loads(pickle.dumps(Locked("message", "hint", "holder")))
    assert (error.message, error.hint, error.holder) == ("message", "hint", "holder")


def test_a_location_that_is_a_file(tmp_path):
    (tmp_path / "file").write_text("mine")
    for location in (tmp_path / "file", tmp_path / "file/team"):
        with pytest.raises(InvalidInput, match="is a file"):
            Workspace(location)
    assert (tmp_path / "file").read_text() == "mine"


def test_opening_without_creating(root):
    with pytest.raises(NotFound):
        Workspace(root, create=False)
    assert not root.exists()


@pytest.mark.direct
def test_a_newer_format_is_refused_by_name(ws, root):
    (root / ".workspace/config.json").write_text('{"format": 7}')
    with pytest.raises(InvalidInput, match="format 7.*\n.*upgrade"):
        Workspace(root)


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("{")])
@pytest.mark.direct
def test_a_lost_config_is_not_a_new_workspace(ws, root, damage):
    ws.put("a", "1")
    damage(root / ".workspace/config.json")
    with pytest.raises(Corrupt, match="config.json"):
        Workspace(root)


@posix
@pytest.mark.direct
def test_a_write_that_finds_no_room_changes_nothing(ws, spawn, finish, root):
    ws.put("a", "before")
    log = (root / ".workspace/log/0000000001.jsonl").read_bytes()
    child = spawn(
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), -1))
        for data in ("x" * 5000, os.urandom(3_000_000)):
            try:
                ws.put("a", data)
            except Unavailable as error:
                print(error.hint)
        print(ws.get("a"))
        """,
        len(log) + 100,
    )
    assert finish(child) == ["free some space and try again.\n" * 2 + "b'before'\n"]
    assert (root / ".workspace/log/0000000001.jsonl").read_bytes() == log
    assert os.listdir(root / ".workspace/blobs") == []
    assert ws.put("a", "after").version == 2


FILLING_A_DISK = """
import os, sys
from workspace import *
ws = Workspace(sys.argv[1] + "/team")
kept = [ws.put("first", "findable")]
with open(sys.argv[1] + "/ballast", "wb") as ballast:
    ballast.write(bytes(2_000_000))
try:
    while True:
        kept.append(ws.put(f"f{len(kept)}", os.urandom(3000)))
except Unavailable:
    pass
again = Workspace(ws.location)
assert again.list(newest=True) == kept[::-1] and again.search("findable")[0].artifact == kept[0]
os.unlink(ballast.name)
ws.put("last", "x")
assert again.verify().ok and len(again.list()) == len(kept) + 1
print("kept", len(kept) > 5)
"""


def test_a_really_full_disk(tmp_path):
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', tmp_path]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk here")
    done = subprocess.run([*mounted, sys.executable, "-c", FILLING_A_DISK, tmp_path], capture_output=True, text=True)
    assert done.stdout == "kept True\n", done.stderr


@posix
@pytest.mark.direct
def test_a_read_only_directory_can_be_read_and_searched(ws, root):
    ws.put("a.md", "findable")
    ws.close()
    (root / "a.md").write_text("an edit that cannot be captured")
    subprocess.run(["chmod", "-R", "a+rX,a-w", root], check=True)
    child = spawn_without_privileges(
        root,
        """
ws = Workspace(sys.argv[1])
print(ws.get("a.md"), len(ws.search("findable")), ws.verify().ok)
for write in (
    lambda: ws.put("b", "x"), lambda: ws.put("b", bytes(99999)), lambda: ws.lock("b").__enter__(),
    lambda: ws.edit("a.md", "find", "x"), lambda: Workspace(sys.argv[1] + "/new"),
):
    try:
        write()
    except Denied as error:
        print("denied", bool(error.hint))
""",
    )
    subprocess.run(["chmod", "-R", "u+w", root], check=True)
    assert child.stdout == "b'findable' 1 True\n" + "denied True\n" * 5, child.stderr


def spawn_without_privileges(root, code):
    """Root ignores permissions, unless it gives up the capability to."""
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*drop, sys.executable, "-c", f"import sys\nfrom workspace import *\n{code}", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.direct
def test_a_failed_sync_is_an_unknown_outcome_and_removes_nothing(ws, other, monkeypatch):
    sync = ws._access.store.storage.sync

    def failing(name, **options):
        if name.startswith("log/"):
            raise Unavailable("Cannot sync.")
        sync(name, **options)

    monkeypatch.setattr(ws._access.store.storage, "sync", failing)
    with pytest.raises(OutcomeUnknown):
        ws.put("a", bytes(50_000))
    assert other.get("a") == bytes(50_000)


@pytest.mark.parametrize(("code", "kind"), [(errno.EIO, Unavailable), (errno.EACCES, Denied)])
def test_a_failed_read_is_not_absence(ws, other, monkeypatch, code, kind):
    other.put("a", "1")
    real = os.stat

    def failing(path, *args, **options):
        if "/log/" in str(path):
            raise OSError(code, os.strerror(code))
        return real(path, *args, **options)

    monkeypatch.setattr(os, "stat", failing)
    for call in (ws.list, lambda: ws.get("a"), lambda: ws.put("a", "2", if_version=0)):
        with pytest.raises(kind):
            call()


def test_durations():
    spelt = {"500ms": 0.5, "90s": 90, "2 secs": 2, "5 mins": 300, "1 hour 30 min": 5400, "2 days": 172_800}
    assert {text: checks.duration(text, "age") for text in spelt} == spelt
    with pytest.raises(InvalidInput):
        checks.duration("5 hs", "age")
