import os

import pytest
from places import names

from workspace import Conflict, InvalidInput, Locked, NotFound

pytestmark = pytest.mark.backends("disk", "s3")


def test_all_changes_appear_at_once_and_see_each_other(ws, other, root):
    ws.put("old", "0")
    with ws.transaction() as tx:
        tx.put("a", "1")
        tx.put("a", "2", if_version=1)
        tx.move("a", "b")
        tx.put("a", "3", if_version=0)
        tx.delete("old")
        tx.put("old/now-a-folder", "4")
        assert [one.path for one in other.list()] == ["old"]
    assert {one.path: (one.version, other.get(one)) for one in other.list()} == {
        "a": (3, b"3"),
        "b": (1, b"2"),
        "old/now-a-folder": (1, b"4"),
    }
    assert [one.path for one in tx.artifacts] == ["a", "a", "b", "a", "old", "old/now-a-folder"]
    assert (root / "old/now-a-folder").read_text() == "4"


@pytest.mark.parametrize(
    ("last_step", "error"),
    [
        (lambda tx: tx.put("there", "x", if_version=0), Conflict),
        (lambda tx: tx.put("locked", "x"), Locked),
        (lambda tx: tx.delete("absent"), NotFound),
        (lambda tx: tx.put("new/child", "x"), InvalidInput),
        (lambda tx: tx.put("NEW", "x"), InvalidInput),
        (lambda tx: 1 / 0, ZeroDivisionError),
    ],
)
def test_one_failure_undoes_all(ws, other, root, last_step, error):
    before = [ws.put("there", "0")]
    other.acquire("locked")
    with pytest.raises(error), ws.transaction() as tx:
        tx.put("new", os.urandom(20_000))
        last_step(tx)
    assert ws.list() == before
    assert names(root / ".workspace/blobs") == []
    assert not (root / "new").exists()


def test_a_lease_may_come_with_the_transaction_or_a_step(ws):
    one, two = ws.acquire("a"), ws.acquire("b")
    with ws.transaction(lease=one) as tx:
        tx.put("a", "1")
        tx.put("b", "1", lease=two.id)
    assert len(ws.list()) == 2


def test_a_transaction_is_used_within_its_block(ws):
    with ws.transaction() as tx:
        pass
    with pytest.raises(InvalidInput, match="not open"):
        tx.put("a", "1")
    assert list(ws.events()) == []


def test_the_limit_of_changes(ws):
    with pytest.raises(InvalidInput, match="10,000"), ws.transaction() as tx:
        for number in range(10_001):
            tx.put(f"f{number}", "x")
    assert ws.list() == []
