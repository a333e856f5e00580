import pytest
from helpers import until
from places import names

from workspace import InvalidInput
from workspace.mirror import deferring, plain


def test_deferred_files_come_later_and_at_the_latest_on_closing(connect, root, monkeypatch):
    monkeypatch.setattr(deferring, "DELAY_SECONDS", 0.01)
    ws = connect(plain_files="deferred")
    ws.put("a", "first")
    until((root / "a").exists)
    monkeypatch.setattr(deferring, "DELAY_SECONDS", 3600)
    ws.delete("a")
    ws.put("a/b", "second")
    assert (root / "a").read_text() == "first"
    ws.close()
    assert (root / "a/b").read_text() == "second"


@pytest.mark.backends("disk", "s3")
def test_without_plain_files_only_the_store_is_written_and_they_can_be_made_later(connect, root):
    with connect(plain_files=False) as ws:
        ws.put("a", "x")
    with connect(plain_files=False) as again:
        assert (again.get("a"), names(root)) == (b"x", [".workspace"])
    connect().verify(repair=True)
    assert (root / "a").read_text() == "x"


def test_a_persons_save_is_not_lost_and_an_erasure_still_reaches_the_folder(ws, connect, root, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)
    ws.put("a", "first"), ws.put("b", "secret")
    quick = connect(plain_files=False)
    (root / "a").write_text("saved")
    quick.put("a", "second")
    quick.erase("b")
    assert not (root / "b").exists()
    connect()
    assert sorted(ws.get(one) for one in ws.list()) == [b"saved", b"second"]
    with pytest.raises(InvalidInput):
        connect(plain_files="later")
