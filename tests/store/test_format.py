"""A reader written from docs/format.md alone agrees with the library."""

import base64
import hashlib
import json
import random
import zlib

import zstandard

from workspace.store.log import appender


def read_log(meta):
    assert json.loads((meta / "config.json").read_text())["format"] == 2
    seq, last_id = 0, ""
    for number, segment in enumerate(sorted((meta / "log").glob("*.jsonl")), 1):
        for index, line in enumerate(segment.read_bytes().split(b"\n")[:-1]):
            assert line[:18] == b'{"crc":"%08x",' % zlib.crc32(line[18:])
            fields = json.loads(line)
            if index == 0:
                assert (fields["segment"], fields["after"], fields["id"]) == (number, seq, last_id)
            elif "changes" in fields:
                assert fields["seq"] == seq + 1
                last_id = fields["id"]
                for change in fields["changes"]:
                    seq += 1
                    yield seq, fields["agent"], change
            elif "skipped" in fields:
                assert fields["seq"] == seq + 1
                seq, last_id = seq + fields["skipped"], fields["id"]
            else:
                assert fields.get("synced", fields.get("sealed")) == seq


def read_content(meta, put):
    if "blobs" not in put:
        return put["text"].encode() if "text" in put else base64.b64decode(put["base64"])
    blobs = [(meta / "blobs" / blob["key"]).read_bytes() for blob in put["blobs"]]
    for blob, data in zip(put["blobs"], blobs, strict=True):
        assert blob["crc32"] == "".join(f"{zlib.crc32(data[at : at + 2**20]):08x}" for at in range(0, len(data), 2**20))
    return b"".join(blobs)


def test_an_independent_reader(ws, other, root, monkeypatch):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 1000)
    ws.put("text", "é\u2028\n", tags=["t"])
    other.put("bytes", b"\xff\0")
    ws.put("blob", random.Random(5).randbytes(2_200_000))
    with ws.lock("text", "d/"):
        ws.move("text", "d/text")
    ws.delete("bytes")
    ws.restore("text@1")
    lease = ws.renew(ws.acquire("held", "too/"))

    meta, latest, locks = root / ".workspace", {}, {}
    for seq, agent, change in read_log(meta):
        if change["op"] == "put":
            data, known = read_content(meta, change), ws.stat(change["ref"])
            assert (data, hashlib.sha256(data).hexdigest()) == (ws.get(known), change["sha256"])
            assert (seq, agent, change["path"], change["version"]) == (
                known.seq,
                known.agent,
                known.path,
                known.version,
            )
            latest[change["path"]] = change["ref"]
        elif change["op"] == "delete":
            assert latest.pop(change["path"]) == change["ref"]
        elif change["op"] == "lock":
            locks.setdefault(change["lease"], seq)
        elif change["op"] == "unlock":
            locks.pop(change["lease"], None)
    assert latest == {one.path: one.ref for one in ws.list()}
    assert sorted(latest) == ["blob", "d/text", "text"]
    assert locks == {lease.id: lease.fence}
    assert len(list((meta / "log").iterdir())) > 2


def test_an_independent_reader_of_bases_and_a_compacted_log(ws, root):
    def read_version(ref):
        change = stored[ref]
        piece, base = read_content(meta, change), change.get("base")
        if base is None:
            return piece
        assert len(piece) == base["size"] and ("blobs" in change or base["crc32"] == f"{zlib.crc32(piece):08x}")
        if base["how"] == "append":
            return read_version(base["ref"]) + piece
        dictionary = zstandard.ZstdCompressionDict(read_version(base["ref"]), dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        return zstandard.ZstdDecompressor(dict_data=dictionary).decompress(piece)

    ws.put("code", random.Random(6).randbytes(20_000).hex())
    for n in range(40):
        ws.append("log", f"{n}\n" * 300)
        ws.update("code", lambda old, n=n: old[: n * 900] + b"edit" + old[n * 900 :])
    ws.gc(keep=20)

    meta, stored, hashes = root / ".workspace", {}, {}
    for _, _, change in read_log(meta):
        if change["op"] in ("put", "rebase"):
            stored[change["ref"]] = change
            hashes.setdefault(change["ref"], change.get("sha256"))
    assert set(stored) == {one.ref for path in ("log", "code") for one in ws.history(path)} and len(stored) == 40
    assert {ref: hashlib.sha256(read_version(ref)).hexdigest() for ref in stored} == hashes
    assert {change["op"] for change in stored.values()} == {"put", "rebase"}
