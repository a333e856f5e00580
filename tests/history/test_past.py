import zipfile
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from workspace import Conflict, Denied, InvalidInput, NotFound, Workspace
from workspace.store import config

both = pytest.mark.backends("disk", "s3")


def files(ws):
    return {one.path: ws.get(one.path) for one in ws.list()}


@both
def test_at_reads_lists_queries_and_exports_the_past(ws, other, tmp_path):
    ws.put("data/t.csv", "n\n1\n2\n", tags=["old"])
    ws.put("gone.md", "needle")
    ws.put("moved.md", "m")
    then, listed = files(ws), ws.list()
    made = ws.snapshot("then")
    later = ws.put("data/t.csv", "n\n9\n", tags=["new"])
    ws.delete("gone.md")
    ws.move("moved.md", "new/moved.md")

    past = other.at("then")

    assert (other.snapshots(), files(past), past.list()) == ([made], then, listed)
    assert past.list(newest=True) == listed[::-1]
    assert past.list(limit=1, after=listed[0]) == listed[1:2]
    assert past.list(tags=["old"]) == past.list("data") == past.list(glob="*.csv") == past.history("data/t.csv")
    assert past.query("data/t.csv", sql="SELECT sum(n) AS s FROM t").text.split() == ["s", "3"]
    assert "gone.md" in past.grep("needle").text
    assert past.scoped("data").open("t.csv").read() == then["data/t.csv"]
    assert [event.path for event in past.events()] == list(then)
    for unborn in (later, "data/t.csv@2", "new/moved.md", "new"):
        with pytest.raises(NotFound) as caught:
            past.get(unborn)
        assert "folder" not in caught.value.message
    with Workspace(past.export("", tmp_path / "copy")) as copy:
        assert files(copy) == then
    with zipfile.ZipFile(past.export("", tmp_path / "copy.zip")) as archive:
        assert {name: archive.read(name) for name in archive.namelist()[:-1]} == then


def test_every_spelling_of_a_point_and_no_split_transaction(ws, clock, tmp_path):
    ws.put("a", "0")
    clock.now += 600
    with ws.transaction() as tx:
        tx.put("a", "1")
        tx.put("b", "1")
    snapshot = ws.snapshot("2026-01-01")
    clock.now += 600
    ws.put("a", "2")
    first = tx.artifacts[0]
    local = first.created.astimezone().replace(tzinfo=None)
    points = [first.seq, str(first.seq), first.created, first.created.isoformat(), local, str(local), snapshot]
    for point in [*points, "2026-01-01", "5m", "10 minutes ago", timedelta(minutes=1)]:
        assert files(ws.at(point)) == {"a": b"1", "b": b"1"}, point
    assert (files(ws.at(0)), files(ws.at("1d")), files(ws.at(datetime.min))) == ({}, {}, {})
    assert files(ws.at(datetime.max.replace(tzinfo=UTC))) == files(ws)
    with Workspace(ws.export("", tmp_path / "copy")) as copy:
        assert files(copy.at(copy.stat(first.ref).seq)) == {"a": b"1", "b": b"1"}


@pytest.mark.parametrize(
    "call",
    [
        lambda past: past.put("a", "x"),
        lambda past: past.delete("a"),
        lambda past: past.acquire("a"),
        lambda past: past.snapshot("x"),
        lambda past: past.undo(by="writer"),
        lambda past: past.erase("a"),
        lambda past: past.gc(keep=1),
        lambda past: past.sync(),
        lambda past: past.search("x"),
        lambda past: past.scoped("sub").search("x"),
        lambda past: past.locks(),
        lambda past: past.wait("a", after_version=5),
        lambda past: list(past.events(follow=True)),
        lambda past: past.review(),
        lambda past: past.memory.search("x"),
        lambda past: past.actions.list(),
        lambda past: past.tasks(),
        lambda past: past.queue("q").jobs(),
    ],
)
def test_what_at_cannot_do_it_refuses(ws, call):
    first = ws.put("a", "x")
    with pytest.raises((Denied, InvalidInput), match="change 1"):
        call(ws.at(first.seq))
    assert ws.history("a") == [first]


@both
def test_gc_spares_what_a_snapshot_needs_and_a_rollback_returns_to_it(ws):
    for name in ("changed", "deleted", "moved", "changed and deleted"):
        ws.put(name, "older")
        ws.put(name, name * 900)
    then = files(ws)
    ws.snapshot("then")
    for name in ("changed", "changed", "moved", "changed and deleted", "added", "added"):
        ws.append(name, "more")
    ws.delete("deleted")
    ws.delete("changed and deleted")
    ws.move("moved", "elsewhere")
    ws.snapshot("later")
    later = files(ws)
    ws.put("changed and deleted", "anew")

    assert ws.gc(keep=1, deleted=True).pruned == 6
    assert (files(ws.at("then")), files(ws.at("later"))) == (then, later)
    ws.undo(since="then")
    assert files(ws) == then

    ws.drop_snapshot("then")
    ws.drop_snapshot("later")
    assert ws.gc(keep=1, deleted=True).pruned > 0
    assert (ws.snapshots(), files(ws), ws.verify().ok) == ([], then, True)


def test_a_pruned_point_is_refused_by_name_and_others_are_not(ws, connect, clock, tmp_path):
    written = []
    for path in ("other", "a", "a", "a", "other2"):
        clock.now += 60
        written.append(ws.put(path, str(len(written))))
    held = ws.at(written[1].seq)
    ws.gc(keep=1)

    copy = Workspace(ws.export("", tmp_path / "copy"))
    for handle, point, name in [
        (connect(), written[2].seq, f"change {written[2].seq}"),
        (ws, written[1].created + timedelta(seconds=1), "2027-01-15"),
        (ws, "90s", "90s ago"),
        (copy, 1, "change 1"),
    ]:
        with pytest.raises(NotFound, match=f"{name}.* was pruned"):
            handle.at(point)
    copy.close()
    for refused in (held.list, lambda: ws.undo(since=written[1].seq), lambda: ws.review(since=written[1].seq)):
        with pytest.raises(NotFound, match=f"change {written[1].seq} was pruned"):
            refused()
    assert files(ws.at(written[0].created + timedelta(seconds=1))) == {"other": b"0"}
    assert files(ws.at(written[3].seq)) == files(ws.at("30s")) == {"other": b"0", "a": b"3"}


def test_erase_does_not_spare_a_snapshot(ws):
    ws.put("a", "x")
    ws.put("b", "x")
    ws.snapshot("then")
    ws.erase("a")
    assert list(files(ws.at("then"))) == ["b"]
    with pytest.raises(NotFound, match="was erased"):
        ws.at("then").get("a")


@pytest.mark.direct
def test_a_snapshot_is_one_small_commit(ws, root):
    with ws.transaction() as tx:
        for n in range(300):
            tx.put(str(n), "x")
    commits = ws.verify().commits
    ws.snapshot("then")
    log = b"".join(file.read_bytes() for file in sorted((root / ".workspace/log").iterdir()))
    (line,) = (line for line in log.splitlines() if b"snapshot" in line)
    assert (ws.verify().commits, len(line) < 300) == (commits + 1, True)


def test_snapshots_belong_to_their_scope_and_user(ws):
    acme, beta = ws.scoped("acme"), ws.scoped("beta")
    for handle in (acme, beta):
        handle.put("a", "0")
    ws.snapshot("whole")
    for handle in (acme, beta):
        handle.put("a", "1")
    acme.snapshot("own")
    with ws.acting(user_id="ann"):
        acme.snapshot("own")
        acme.snapshot("anns")
    for handle in (acme, beta):
        handle.put("a", "2")
    ws.gc(keep=1)

    assert (files(acme.at("own")), files(beta.at("whole")), beta.snapshots()) == ({"a": b"1"}, {"a": b"0"}, [])
    assert [one.name for one in ws.snapshots()] == ["whole", "acme/own", "acme/own", "acme/anns"]
    with ws.acting(user_id="bob"):
        assert [(one.name, one.user_id) for one in acme.snapshots()] == [("own", None)]
        for refused in (lambda: acme.at("anns"), lambda: acme.drop_snapshot("own")):
            with pytest.raises(NotFound):
                refused()
    for refused in (lambda: beta.at("own"), lambda: beta.at("acme/own"), lambda: beta.drop_snapshot("whole")):
        with pytest.raises(NotFound, match="no snapshot"):
            refused()
    with pytest.raises(NotFound, match="pruned"):  # it kept its own folder, and not the rest
        ws.at("acme/own")
    ws.erase(user_id="ann")
    assert [one.name for one in ws.snapshots()] == ["whole", "acme/own"]
    ws.erase("acme/")
    assert [one.name for one in ws.snapshots()] == ["whole"]


def test_names_that_are_taken_or_unclear_are_refused(ws):
    ws.snapshot("v1.0")
    with pytest.raises(Conflict):
        ws.snapshot("v1.0")
    for name in ("10m", "12", "a/b", "", "a\nb", None, "x" * 300):
        with pytest.raises(InvalidInput):
            ws.snapshot(name)
    with pytest.raises(NotFound, match="latest snapshots are v1.0"):
        ws.at("v1")


def test_format_1_has_review_undo_and_at_and_says_to_upgrade_for_snapshots(root):
    with mock.patch.object(config, "FORMAT", 1):
        Workspace(root).close()
    with Workspace(root) as ws:
        first = ws.put("a", "1")
        ws.put("a", "2")
        ws.undo(since=first.seq)
        assert (ws.get("a"), ws.at(first.seq + 1).get("a")) == (b"1", b"2")
        with pytest.raises(InvalidInput, match="workspace upgrade"):
            ws.snapshot("then")
