from concurrent.futures import ThreadPoolExecutor

import pytest

from workspace import Denied, Locked, NotFound

pytestmark = pytest.mark.backends("disk", "s3")


def test_acting_follows_the_context(ws):
    with ws.acting(agent="planner"), ws.acting(user_id="ann"):
        mine = ws.put("a", "1")
        with ThreadPoolExecutor() as pool:
            theirs = pool.submit(ws.put, "b", "1").result()
    assert (mine.agent, mine.user_id, theirs.agent, theirs.user_id) == ("planner", "ann", "writer", None)
    assert ws.put("a", "2").user_id == "ann"
    with ws.acting(user_id="ann"):
        assert ws.put("b", "2").user_id is None


@pytest.mark.parametrize("intruder", ["john-doe", "John_Doe", "john"])
def test_another_users_artifacts_do_not_exist(ws, intruder):
    shared = ws.put("shared.md", "common")
    with ws.acting(user_id="john_doe"):
        ws.put("d/gone.md", "common")
        ws.delete("d/gone.md")
        ws.put("d/blob", bytes(100))
        secret = ws.put("d/secret.md", "common")
        ws.acquire("d/secret.md", reason="private reason")
    with ws.acting(user_id=intruder):
        assert ws.list() == [event.artifact for event in ws.events()] == [shared]
        hits = ws.search("common")
        assert ([hit.artifact for hit in hits], hits.note) == ([shared], "")
        assert ws.locks() == []
        assert ws.wait(secret.path, timeout=0) is None
        assert ws.verify().versions == 1
        for target in (secret, secret.path, f"{secret.path}@1", "d/gone.md", "d", "d/secret.m", secret.ref[:-1]):
            for call in (ws.get, ws.open, ws.stat, ws.history, ws.preview, ws.restore, lambda t: ws.diff(t, shared)):
                with pytest.raises(NotFound) as refusal:
                    call(target)
                assert "secret" not in refusal.value.hint and "deleted" not in refusal.value.message
        for call in (
            lambda: ws.delete(secret.path),
            lambda: ws.move(secret.path, "mine"),
            lambda: ws.put("mine", secret),
            lambda: ws.put("mine", "x", parents=[secret]),
            lambda: ws.unlock(secret.path, force=True),
            lambda: ws.tool(lambda text: text)(f"workspace://{secret.ref}"),
        ):
            with pytest.raises(NotFound):
                call()
        for call in (
            lambda: ws.put(secret.path, "x"),
            lambda: ws.update(secret.path, lambda old: old),
            lambda: ws.put("D/x", "x"),
            lambda: ws.put("mine", "x", user_id="john_doe"),
        ):
            with pytest.raises(Denied):
                call()
        with pytest.raises(Locked) as refusal:
            ws.acquire("d/", timeout=0)
        assert "secret" not in str(refusal.value) and "private" not in str(refusal.value)
        ws.put("d/gone.md", "mine")
        assert [one.version for one in ws.history("d/gone.md")] == [2]
