import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workspace import InvalidInput, NotFound


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\n", "b", "X", b"a\r\nX\r\nc\n"),
        (b"one\ntwo\nthree", "one\ntwo", "both", b"both\nthree"),
        (b"one\r\ntwo\r\nthree\n", "one\ntwo", "1\n2", b"1\r\n2\r\nthree\n"),
        (b"\xef\xbb\xbfa b", "b", "é", b"\xef\xbb\xbfa \xc3\xa9"),
        (bytes(range(256)) + b"keep", "keep", "kept", bytes(range(256)) + b"kept"),
        (b"\x00\xff\x01", b"\xff", b"\xfe", b"\x00\xfe\x01"),
        ("Müller;Köln\n".encode("cp1252"), "Köln", "Zürich", "Müller;Zürich\n".encode("cp1252")),
        ("\ufeffa é".encode("utf-16-be"), "é", "ü", "\ufeffa ü".encode("utf-16-be")),
        ("\ufeffa é".encode("utf-16-le"), "é", "ü", "\ufeffa ü".encode("utf-16-le")),
    ],
)
def test_edit_changes_only_the_match(ws, before, old, new, after):
    ws.put("a.txt", before)
    assert ws.get(ws.edit("a.txt", old, new)) == after


def test_edit_refuses_what_is_unclear(ws):
    ws.put("a.py", "x = 1\ndef total(items):\n    return sum(items)\nx = 1\naaa\n")
    with pytest.raises(InvalidInput, match="occurs 2 times in a.py, first on line 1 and 4"):
        ws.edit("a.py", "x = 1", "x = 2")
    with pytest.raises(InvalidInput, match="occurs 2 times"):
        ws.edit("a.py", "aa", "b")
    with pytest.raises(InvalidInput, match="nearest lines are:\n2: def total"):
        ws.edit("a.py", "def totals(item):", "")
    with pytest.raises(InvalidInput, match="empty"):
        ws.edit("a.py", "", "x")
    with pytest.raises(NotFound):
        ws.edit("b.py", "x", "y")
    assert ws.stat("a.py").version == 1
    assert ws.get(ws.edit("a.py", "x = 1", "y", replace_all=True)).count(b"y\n") == 2


def test_edit_keeps_the_charset_and_refuses_what_it_cannot_hold(ws):
    ws.put("a.txt", "Привет".encode("koi8-r"), media_type="text/plain; charset=koi8-r")
    assert ws.get(ws.edit("a.txt", "вет", "каз")) == "Приказ".encode("koi8-r")
    with pytest.raises(InvalidInput, match="cannot hold"):
        ws.edit("a.txt", "каз", "中")


def test_a_diff(ws):
    ws.put("a", "".join(f"{n}\n" for n in range(20)))
    new = ws.edit("a", "\n10\n", "\nten\n")
    found = ws.diff("a@1", "a")
    assert found.text == "--- a@1\n+++ a@2\n@@ -8,7 +8,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13\n"
    assert (found.truncated, found.next_offset, found.artifact) == (False, None, new)
    assert str(found).startswith(f"{new.ref}  a@2\n--- a@1")
    assert ws.diff("a", "a").text == ""
    assert "Binary" in ws.diff("a", ws.put("b", bytes(100))).text


texts = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n", "d"]), max_size=30).map("".join)


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(texts, texts)
def test_patch_turns_the_old_text_into_the_new(ws, tmp_path, old, new):
    patch = ws.diff(ws.put("a", old), ws.put("a", new)).text
    (tmp_path / "file").write_text(old)
    if patch:
        subprocess.run(["patch", "-s", "-F0", tmp_path / "file"], input=patch, text=True, check=True)
    assert (tmp_path / "file").read_text() == new


def test_a_long_diff_comes_in_pages(ws):
    old, new = (ws.put("a", "".join(f"{word} {n}\n" for n in range(3000))) for word in ("old", "new"))
    pages = [ws.diff(old, new)]
    while pages[-1].next_offset is not None:
        assert pages[-1].truncated and f"offset {pages[-1].next_offset}" in str(pages[-1])
        pages.append(ws.diff(old, new, offset=pages[-1].next_offset))
    assert max(len(page.text) for page in pages) <= 8000
    assert "".join(page.text for page in pages) == ws.diff(old, new, max_chars=10**6).text


def test_a_change_within_a_huge_line_is_shown(ws):
    ws.put("a.json", "x" * 2_000_000 + "before" + "y" * 2_000_000)
    found = ws.diff("a.json@1", ws.edit("a.json", "before", "after"))
    assert "xbeforey" in found.text and "xaftery" in found.text
    assert len(found.text) < 1000 and found.truncated
