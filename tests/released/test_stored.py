"""What was stored in a released format opens whole, on a disk and in a bucket, wherever it was written."""

import asyncio
import dataclasses
import json
import tarfile

import pytest
from places import Place
from serving import serving
from stored import ARGUMENTS, CENTURY, HERE, LONG_TEXT, shown

from workspace import Changes, NotFound, OutcomeUnknown, Workspace

ARCHIVES = sorted(HERE.glob("format*.tar.xz"))


def members(archive):
    with tarfile.open(archive) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def short_name(archive):
    return archive.name.partition(".")[0]


@pytest.fixture(params=ARCHIVES, ids=short_name)
def known(request, root):
    """Unpacks an archive at `root`, and gives what was noted when it was written."""
    stored = members(request.param)
    known = json.loads(stored.pop("known.json"))
    for name, data in stored.items():
        file = root / name.removeprefix("team/")
        if not isinstance(root, Place):
            file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    with tarfile.open(request.param) as tar:
        for member in tar:
            if member.mode != 0o644 and not isinstance(root, Place):
                (root / member.name.removeprefix("team/")).chmod(member.mode)
    return known


def assert_shows(now, then, where="shown"):
    """A later release may add members."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_shows(now[name], value, f"{where}.{name}")
    elif isinstance(then, list):
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_shows(*pair, f"{where}[{number}]")
    else:
        assert now == then, where


def never(*_, **__):
    raise AssertionError("it ran again")


def entries(name):
    """The lines of an archive's log, their changes, and the kinds of those."""
    log = [data for member, data in members(HERE / f"{name}.tar.xz").items() if "/.workspace/log/" in member]
    lines = [json.loads(line) for segment in log for line in segment.split(b"\n")[:-1]]
    changes = [change for line in lines for change in line.get("changes", ())]
    return lines, changes, {" ".join(filter(None, map(change.get, ("op", "cause", "space")))) for change in changes}


@pytest.mark.parametrize("kind", ["disk", "bucket"])
def test_the_archives_have_every_kind_of_entry(kind):
    _, changes, kinds = entries(f"format1-{kind}")
    assert kinds == {
        *("put", "put move", "put restore", "put edit", "put conflict", "delete", "blank"),
        *("lock", "claim", "renew", "withdraw", "unlock released", "unlock expired", "unlock died", "unlock forced"),
        *("set once", "set grant", "set setting", "erase erased", "erase pruned", "erased"),
    }
    assert {name for change in changes for name in change} >= {"text", "base64", "blobs"}


@pytest.mark.parametrize("kind", ["disk", "bucket"])
def test_those_of_format_2_have_all_that_it_adds(kind):
    lines, changes, kinds = entries(f"format2-{kind}")
    assert kinds >= {"put append", "rebase", "compacted", "set snapshot", "set request"}
    assert {change["base"]["how"] for change in changes if "base" in change} == {"append", "zstd"}
    assert {name for change in changes for name in change} >= {"label", "undoes", "lost", "part"}
    assert any("skipped" in line for line in lines)
    assert kind == "bucket" or {change.get("mode") for change in changes} >= {"777", "600"}


@pytest.mark.backends("disk", "s3")
@pytest.mark.parametrize("known", sorted(HERE.glob("format2*.tar.xz")), ids=short_name, indirect=True)
def test_undo_jobs_and_memories_go_on_from_format_2(known, connect):
    ws = connect("writer")
    assert ws.undo(by="hasty").files == ()
    ws.undo(label="still to be undone")
    assert [word in ws.get("edited/source.py") for word in (b"wrong", b"mine", b"theirs")] == [False, False, True]
    assert ws.at("kept").get("remote.md") == b"through a server"

    queue = ws.queue("work")
    first = queue.add("again", key="first")
    assert (first.payload["table"].path, first.payload["long"], first.result) == (
        "data/table.csv",
        "x" * 5000,
        {"rows": 1},
    )
    for payload in ("ready", "waits"):
        with queue.claim() as job:
            assert job.payload == payload

    assert [memory.text for memory in ws.memory.search("lives", user_id="bo")] == ["Bo lives in Lisbon"]
    assert [memory.text for memory in ws.memory.history(known["replaced"])] == [
        "Bo lives in Berlin",
        "Bo lives in Lisbon",
    ]
    assert ws.scoped("clients/acme").tool(lambda: never(), name="send", once=True)() == "sent"


@pytest.mark.backends("disk", "s3")
@pytest.mark.parametrize("upgraded", [False, True], ids=["as it is", "upgraded"])
def test_it_shows_what_it_showed_and_work_goes_on(known, connect, upgraded):
    if upgraded:
        connect().upgrade()
    ws = connect()
    assert_shows(shown(ws), known["shown"])
    assert ws.verify().ok
    assert [hit.artifact.path for hit in ws.search("Oslo")] == ["data/table.csv"]
    assert ws.read("data/Léon 東京.txt", lines=(99_999, 99_999)).text == LONG_TEXT.splitlines(True)[-2]
    for cause in ("erased", "pruned"):
        with pytest.raises(NotFound, match=cause):
            ws.get(known[cause])
    assert ws.put("erased.md", "anew").version == 2
    assert ws.renew(known["lease"]).fence == known["fence"]
    assert ws.put("held/file", "with the old lease", lease=known["lease"]).version == 1
    assert "example.org" not in ws.memory.store("Write to ann@example.org").text

    output = ws.tool(lambda org: never(), name="list_repos", cache=CENTURY)("acme")
    assert output.value == [{"id": n} for n in range(2000)]
    opened = ws.tool(lambda **_: never(), name="create_pr", once=True)(**ARGUMENTS)
    assert (opened["pr"], opened["diff"].ref) == (482, output.ref)
    with ws.task("Interrupted task") as task:
        assert (task.state, task.step("first", lambda n: never(), 1)) == ({"next": "pay"}, b"\xff")
        with pytest.raises(OutcomeUnknown):
            ws.tool(lambda invoice: never(), once=True, name="pay")(7)


@pytest.mark.backends("disk", "s3")
def test_an_upgraded_one_can_be_appended_to_and_compacted(known, connect):
    ws = connect()
    ws.upgrade()
    before = shown(ws)
    appended = ws.append("data/Léon 東京.txt", "more")
    ws.gc(keep=1)
    ws = connect()
    assert ws.get(appended).decode() == LONG_TEXT + "more"
    after = shown(ws)
    assert after["contents"].items() - before["contents"].items() == {(appended.ref, appended.sha256)}
    assert (after["memories"], after["tasks"], ws.verify().ok) == (before["memories"], before["tasks"], True)


@pytest.mark.backends("s3")
def test_a_copied_plain_object_is_no_conflict_when_its_version_is_pruned(known, connect, monkeypatch):
    monkeypatch.setattr("workspace.mirror.bucket._DELAY_SECONDS", 3600)
    ws = connect()
    before = ws.list(glob="*.conflict-*")
    ws.put("data/Léon 東京.txt", "new")
    ws.gc(keep=1)
    ws.close()
    assert connect().list(glob="*.conflict-*") == before


def test_its_folder_is_in_step_and_its_tokens_work(known, root):
    with Workspace(root) as ws:
        assert dataclasses.replace(ws.sync(), fetched=[]) == Changes()
    with serving(root) as server:
        assert "Acme pays late" in server.client(known["token"]).get("/memory").text
        assert server.client(known["token"]).get("/raw/report.md").status_code == 404
        assert server.client("").get(f"/s/{known['link']}/raw/report.md").text == "Second\u2028\n"


def test_the_adapters_find_what_they_stored(known, connect):
    from workspace.integrations.adk import WorkspaceArtifactService
    from workspace.integrations.langgraph import WorkspaceSaver, WorkspaceStore

    ws = connect()
    saved = WorkspaceSaver(ws).get_tuple({"configurable": {"thread_id": "T/1"}})
    assert (saved.checkpoint["channel_values"], saved.metadata["step"]) == ({"done": ["a"]}, 1)
    assert saved.pending_writes == [("task", "done", ["b"])]
    assert WorkspaceStore(ws).get(("Users", "x" * 200), "Key/é").value == {"likes": "tea"}
    service, key = WorkspaceArtifactService(ws), {"app_name": "App", "user_id": "ann", "session_id": "s"}
    first, second = (asyncio.run(service.load_artifact(**key, filename="Chart", version=n)) for n in (0, 1))
    assert (first.text, second.inline_data.data, second.inline_data.mime_type) == ("first", b"\x89PNG", "image/png")
