"""A handle that only reads notices that the workspace in its bucket was deleted and made anew."""

import pytest

from workspace import NotFound
from workspace.store.journal.bucket import follower

pytestmark = pytest.mark.backends("s3")


@pytest.fixture
def make_anew(ws, root, connect, monkeypatch):
    monkeypatch.setattr(follower, "CONFIRM_SECONDS", 3600)

    def run(commits):
        ws.close()
        for found in root.client.list_objects_v2(Bucket=root.bucket)["Contents"]:
            root.client.delete_object(Bucket=root.bucket, Key=found["Key"])
        new = connect()
        for _ in range(commits):
            new.put("a", "new")

    for _ in range(2):
        ws.put("a", "old" * 9000)
    return run


def test_with_a_shorter_log_it_takes_some_seconds(other, make_anew, monkeypatch):
    assert other.stat("a").version == 2
    make_anew(1)
    monkeypatch.setattr(follower, "CONFIRM_SECONDS", 0)
    assert other.get("a") == b"new"


def test_with_a_longer_log_it_is_no_damage(other, make_anew):
    assert other.stat("a").version == 2
    make_anew(4)
    assert (other.get("a"), other.stat("a").version) == (b"new", 4)


def test_nor_is_content_that_went_with_the_old_one(other, make_anew):
    assert other.stat("a").version == 2
    make_anew(1)
    with pytest.raises(NotFound, match="made anew"):
        other.get("a")
    assert other.get("a") == b"new"
