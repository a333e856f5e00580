"""Writes a workspace with every kind of entry, on a disk and in a bucket, and archives each with what it shows.

Run it once for a new format, as `PYTHONPATH=tests python tests/released/stored.py`. A released archive never changes.
Its tests pass after a minute, when the killed writer's lease has expired for other hosts too.
"""

import asyncio
import dataclasses
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import servers
import through_http
from places import Place, files

from workspace import Locked, Workspace
from workspace.store.log import appender
from workspace.web import grants

HERE = Path(__file__).parent
CENTURY = 100 * 365 * 86_400
LONG_TEXT = "".join(f"{n % 1000} é 東京\n" for n in range(100_000))
SOURCE = "".join(f"line_{n} = {n * n}\n" for n in range(1000))
MODES = {"run.sh": 0o755, "private.txt": 0o600}
ARGUMENTS = {"text": "é", "list": [1, 2.0, 2.5, None, True], "map": {"b": b"\0", "a": {3, 1}}}

KILLED = """
import os, sys
from workspace import Workspace
ws = Workspace(sys.argv[1], agent="killed")
with ws.lock("abandoned.md"), ws.task("Interrupted task") as task:
    task.step("first", lambda n: b"\\xff" * n, 1)
    task.save({"next": "pay"})
    task.step("second", ws.tool(lambda invoice: os._exit(0), once=True, name="pay"), 7)
"""


def write_files(ws, place):
    source = ws.put("data/table.csv", "city,total\r\nOslo,5\r\n", description="Sales", tags=["q3"], metadata={"n": [1]})
    ws.put("data/bytes.bin", b"\xff\0")
    ws.put("data/empty", b"")
    ws.put("data/one block.bin", bytes(range(256)) * 100)
    ws.put("data/copy.txt", ws.put("data/Léon 東京.txt", LONG_TEXT))
    ws.query(source, sql="SELECT sum(total) AS total FROM t", save_as="data/sum.csv")
    for n in range(4):
        ws.put("pruned/draft.md", f"draft {n}")
    with ws.transaction() as tx:
        tx.put("report.md", "First\u2028\n", parents=[source])
        tx.put("old name.json", {"kept": True})
        tx.move("old name.json", "new name.json")
        tx.put("deleted.md", "gone")
        tx.delete("deleted.md")
    ws.edit("report.md", "First", "Second")
    ws.restore("report.md@1")
    ws.put("people/ann.md", "Ann's own", user_id="ann")
    ws.put("erased.md", "never again")
    ws.put("edited.md", "by an agent")
    (place / "edited.md").write_text("by a person")
    ws.sync()
    with ws.lock("edited.md"):
        (place / "edited.md").write_text("against a lock")
        ws.put("edited.md", "by the holder")
    return {"erased": ws.stat("erased.md").ref, "pruned": ws.stat("pruned/draft.md@1").ref}


def write_locks(ws):
    lease = ws.renew(ws.acquire("held.md", "held/", reason="for good", edits=True))
    try:
        ws.acquire("held.md", timeout=1)
    except Locked:
        ws.acquire("forced.md")
    with ws.acting(agent="owner"):
        ws.unlock("forced.md", force=True)
    ws.acquire("expired.md", ttl=0.001)
    ws.release(ws.acquire("expired.md"))
    subprocess.run([sys.executable, "-c", KILLED, ws.location], check=True)
    ws.put("abandoned.md", "after its holder died")
    return {"lease": lease.id, "fence": lease.fence}


def write_records(ws):
    output = ws.tool(lambda org: [{"id": n} for n in range(2000)], name="list_repos", cache=CENTURY)("acme")
    ws.tool(lambda text: "short", name="summarise")("long " * 1000)
    ws.tool(lambda **_: {"pr": 482, "diff": output}, name="create_pr", once=True)(**ARGUMENTS)
    ws.actions.record("fetch", {"token": "hidden"}, "timed out", success=False, user_id="ann")
    ws.memory.update(ws.memory.store("Ann likes tea", user_id="ann", kind="fact").id, "Ann likes coffee", pinned=True)
    ws.memory.forget(ws.memory.store("To be forgotten").id)
    with ws.task("Finished task") as task:
        task.step("only", lambda: output)
        task.finish("Listed the repositories")
    ws.scoped("clients/acme").memory.store("Acme pays late", kind="decision", metadata={"year": 2026})
    grants.revoke(ws, grants.create_token(ws, "former", "/", False, None)[0])
    subprocess.run([sys.executable, "-m", "workspace", "init", ws.location, "--redact", "pii"], check=True)
    return {
        "token": grants.create_token(ws, "reviewer", "clients/acme", True, None)[0],
        "link": grants.create_link(ws, "report.md@2", CENTURY)[0],
    }


def write_history(ws, place):
    """Appends and edits, enough of each to be rebased, an undo and a snapshot."""
    for n in range(20):
        ws.append("grown/log.jsonl", {"n": n, "text": "é" * 300})
    ws.append("data/copy.txt", "the end")
    ws.put("edited/source.py", SOURCE)
    for n in range(18):
        ws.edit("edited/source.py", f"line_{n} =", f"LINE_{n} =")
    ws.put("pruned/base.txt", SOURCE.upper())
    for n in range(3):
        ws.edit("pruned/base.txt", f"LINE_{n} =", f"line_{n} =")
    for name, mode in MODES.items():
        (place / name).write_text(name)
        if not isinstance(place, Place):
            (place / name).chmod(mode)
    ws.sync()
    with ws.acting(agent="hasty", label="a mistake"):
        ws.edit("edited/source.py", "line_100 =", "wrong =")
        ws.move("run.sh", "walk.sh")
    ws.undo(by="hasty")
    with ws.acting(agent="coder", label="still to be undone"):
        ws.edit("edited/source.py", "line_200 =", "mine =")
    ws.edit("edited/source.py", "line_300 =", "theirs =")


def write_teamwork(ws):
    """Jobs of every status, memories that replace others, and a write through a server."""
    queue = ws.queue("work")
    first = queue.add({"table": ws.stat("data/table.csv"), "long": "x" * 5000}, key="first", priority=2)
    queue.claim().finish({"rows": 1})
    queue.add("fails", priority=1, attempts=1)
    queue.claim().fail("it broke")
    queue.add("waits", after=[queue.add("ready", after=[first], to="writer")])

    old = ws.memory.store("Bo lives in Berlin", user_id="bo", time="2025-01-01", thread="chat", expires="2125-01-01")
    reply = json.dumps({"facts": [{"text": "Bo lives in Lisbon", "replaces": [old.id]}]})
    ws.memory.remember([{"role": "user", "content": "I left Berlin for Lisbon"}], model=lambda _: reply, user_id="bo")
    ws.scoped("clients/acme").tool(lambda: "sent", name="send", once=True)()

    with through_http.serving_plainly(ws.location) as url, Workspace(url, token="the-owners") as remote:
        remote.put("remote.md", "through a server")
    return {"replaced": old.id}


def write_through_adapters(ws):
    from google.genai.types import Part
    from langgraph.checkpoint.base import empty_checkpoint

    from workspace.integrations.adk import WorkspaceArtifactService
    from workspace.integrations.langgraph import WorkspaceSaver, WorkspaceStore

    saver, versions = WorkspaceSaver(ws), {"done": 1}
    checkpoint = {**empty_checkpoint(), "channel_values": {"done": ["a"]}, "channel_versions": versions}
    saved = saver.put({"configurable": {"thread_id": "T/1", "checkpoint_ns": ""}}, checkpoint, {"step": 1}, versions)
    saver.put_writes(saved, [("done", ["b"])], "task")
    WorkspaceStore(ws).put(("Users", "x" * 200), "Key/é", {"likes": "tea"})
    for part in (Part(text="first"), Part.from_bytes(data=b"\x89PNG", mime_type="image/png")):
        key = {"app_name": "App", "user_id": "ann", "session_id": "s", "filename": "Chart"}
        asyncio.run(WorkspaceArtifactService(ws).save_artifact(**key, artifact=part, custom_metadata={"n": 1}))


def shown(ws):
    """All that can be read, as JSON data."""
    events = list(ws.events())
    versions = [event.artifact for event in events if event.kind in ("put", "move")]
    everything = {
        "events": events,
        "contents": {one.ref: hashlib.sha256(ws.get(one)).hexdigest() for one in versions},
        "histories": {one.path: [each.ref for each in ws.history(one.path)] for one in versions},
        "latest": [one.ref for prefix in ("", "_agents") for one in ws.list(prefix)],
        "actions": ws.actions.list(),
        "memories": [*ws.memory.list(), *ws.memory.list(user_id="ann"), *ws.scoped("clients/acme").memory.list()],
        "tasks": ws.tasks(done=True),
        "snapshots": {one.name: [each.ref for each in ws.at(one).list()] for one in ws.snapshots()},
        "jobs": [[job.id, job.status, job.attempt, job.key, job.error] for job in ws.queue("work").jobs()],
    }
    return json.loads(json.dumps(everything, default=lambda v: vars(v) if dataclasses.is_dataclass(v) else str(v)))


def archive(place, kind):
    with Workspace(place, agent="writer") as ws:
        known = {**write_files(ws, place), **write_locks(ws), **write_records(ws)}
        write_through_adapters(ws)
        write_history(ws, place)
        known.update(write_teamwork(ws))
        ws.erase("erased.md")
        ws.gc(keep=2, prefix="pruned")
        ws.snapshot("kept")
        ws.delete("remote.md")
        ws.release(ws.renew(ws.acquire("late.md")))  # `gc` has cleared the earlier locks that ended
        assert ws.search("Oslo") and ws.verify().ok
        known["shown"] = shown(ws)
    number = json.loads((place / ".workspace/config.json").read_text())["format"]
    members = {f"team/{name}": file.read_bytes() for name, file in files(place).items()}
    with tarfile.open(HERE / f"format{number}-{kind}.tar.xz", "x:xz") as tar:
        for name, data in sorted({**members, "known.json": json.dumps(known, indent=1).encode()}.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            if kind == "disk":
                member.mode = MODES.get(name.removeprefix("team/"), member.mode)
            tar.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    appender.SEGMENT_BYTES = 8000
    with tempfile.TemporaryDirectory() as scratch, servers.s3_server(scratch) as endpoint:
        os.environ.update(servers.environment(endpoint), WORKSPACE_CACHE=f"{scratch}/cache", WORKSPACE_AGENT="writer")
        archive(Path(scratch, "team"), "disk")
        servers.client(endpoint).create_bucket(Bucket="released")
        archive(Place(servers.client(endpoint), "released", "team"), "bucket")
