import hashlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workspace.search import index

HASH = hashlib.sha256(b"x").hexdigest()


def paths(hits):
    return [hit.artifact.path for hit in hits]


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("status: done", ["status: done", "status:done", '"status: done', "- done", "((((done", "done^7~ OR"]),
        ("Please don't touch", ["don't", "don’t", "touching"]),
        ("see https://example.org/a/b?x=1&y=2 now", ["https://example.org/a/b?x=1&y=2", "example.org"]),
        (f"digest {HASH}.", [HASH, HASH.upper(), HASH[:8]]),
        ("今天我们讨论了数据库的迁移计划", ["数据", "迁移计划", "库", "数据库迁移怎么样"]),
        ("明日は東京で会議があります", ["東京", "会議"]),
        ("서울에서 회의가 있습니다", ["서울", "회의"]),
        ("部署kubernetes集群", ["kubernetes", "集群"]),
        ("Le café de Zürich, Straße", ["cafe", "CAFÉ", "cafe\u0301", "zurich", "strasse"]),
        ("cafe\u0301 Ελλάδα", ["café", "ελλαδα"]),
        ("call getUserByID on HTTPServer", ["getUserByID", "getuserbyid", "user", "get_user_by_id", "http", "server"]),
        ("max_retry_count = 3", ["max_retry_count", "retry", "maxRetryCount"]),
        ("To be or not to be", ["to be"]),
        ("\x1b[31mfailure\x1b[0m", ["failure"]),
        (json.dumps({"a": "first\nsecond Köln 北京"}), ["second", "koln", "北京"]),
    ],
)
def test_what_people_type_is_found(ws, text, queries):
    ws.put("decoy.txt", "Nothing that was asked for: 1 2 3, 天气")
    ws.put("x.txt", text)
    for query in queries:
        assert paths(ws.search(query)) == ["x.txt"], query


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.text(st.characters() | st.sampled_from("\"'():*~^-+[]{}\\/ aA中\ud800")))
def test_no_text_is_a_syntax_error(ws, text):
    if not ws.list():
        ws.put("a", "needle")
    assert paths(ws.search(f"{text} needle")) == ["a"]


def test_queries_at_the_edges(ws):
    ws.put("a", "needle")
    assert ws.search("") == ws.search("?!") == ws.search("needle", limit=0) == []
    assert paths(ws.search("(" * 3000 + "needle")) == paths(ws.search("中文" * 1900 + " needle")) == ["a"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_as_windows_saves_it(ws, encoding):
    ws.put("A.CSV", "Name;Ort\r\nMüller;Köln\r\n".encode(encoding))
    assert "Müller" in ws.search("müller")[0].snippet


def test_the_manifest_is_searched(ws):
    art = ws.put("plans/roadMap.png", bytes(50), description="Quarterly", tags=["urgent"], metadata={"k": ["deep"]})
    for query in ("plans", "road map", "quarterly", "urgent", "deep", "writer", art.ref, art.sha256):
        assert [hit.artifact for hit in ws.search(query)] == [art], query
    assert ws.search("quarterly")[0].snippet == "Quarterly"


def test_ranking_and_snippets(ws):
    filler = "lorem ipsum dolor " * 500
    ws.put("one.txt", f"{filler} timeout {filler}")
    ws.put("apart.txt", f"timeout {filler} connection {filler}")
    ws.put("phrase.txt", f"{'connection ' * 50}{filler} The Connections Timeout rose. {filler}")
    hits = ws.search("what is the connection timeout?")
    assert paths(hits) == ["phrase.txt", "apart.txt", "one.txt"]
    assert hits[0].score > hits[1].score > hits[2].score
    assert "The Connections Timeout rose." in hits[0].snippet
    assert len(hits[0].snippet) <= 202


def test_filters(ws, other):
    ws.put("acme/a", "word", tags=["x", "y"])
    other.put("acme-corp/b", "word", tags=["x"])
    assert paths(ws.search("word", prefix="acme")) == paths(ws.search("word", tags=["x", "y"])) == ["acme/a"]
    assert paths(ws.search("word", agent="other")) == ["acme-corp/b"]
    assert len(ws.search("word", limit=1)) == 1


def test_only_the_latest_versions_are_found(ws, other):
    other.put("a", "old_marker")
    assert ws.search("old_marker")
    other.put("a", "new_marker")
    assert ws.search("old_marker") == []
    other.move("a", "b")
    assert paths(ws.search("new_marker")) == ["b"]
    other.delete("b")
    assert ws.search("new_marker") == []
    other.restore("b")
    assert paths(ws.search("new_marker")) == ["b"]


def test_a_long_artifact_is_one_hit_and_the_note_says_what_was_left_out(ws):
    line = "common words fill this line up to sixty-four characters in all.\n"
    ws.put("logs/big.log", line * (2**18 - 1) + "inside\n" + line * 20 + "beyond")
    ws.put("small.txt", "common " + "other " * 1000)
    ws.put("photo.png", bytes(100))
    assert paths(ws.search("common")) == ["logs/big.log", "small.txt"]
    assert "inside" in ws.search("inside")[0].snippet
    hits = ws.search("beyond")
    assert hits == []
    assert hits.note == "Not searched in full: logs/big.log (only the first 16 million characters are searched)."
    assert ws.search("beyond", prefix="small.txt").note == ""


def test_damaged_content_does_not_stop_a_search(ws, root):
    ws.put("damaged", "word " * 5000)
    ws.put("sound", "word")
    next((root / ".workspace/blobs").iterdir()).unlink()
    hits = ws.search("word")
    assert paths(hits) == ["sound"]
    assert "damaged (the content cannot be read)" in hits.note


@pytest.mark.parametrize(("charset", "found"), [("utf-16", 2), ("utf-7", 1), ("punycode", 1), ("nonsense", 1)])
def test_no_charset_stops_a_search(ws, charset, found):
    ws.put("odd", "word +2AA-".encode("utf-16-le"), media_type=f"text/csv; charset={charset}")
    ws.put("sound", "word")
    assert len(ws.search("word")) == found


def test_what_is_moved_during_a_search_is_found(ws, other, monkeypatch):
    ws.put("a", "needle")
    real = index.Index._written
    monkeypatch.setattr(index.Index, "_written", lambda *args: (other.move("a", "b"), real(*args))[1])
    assert paths(ws.search("needle")) == ["b"]
