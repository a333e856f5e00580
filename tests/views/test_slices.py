import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workspace import InvalidInput, NotFound

LONG = "".join(f"{n} {'é中😀x'[n % 4] * (n % 50)}\n" for n in range(1, 70_001))


def test_pages_join_to_the_original(ws):
    text = f"one\r\n{'x' * 15_000}\nthree\nfour"
    ws.put("a", text)
    pages = [ws.read("a")]
    while pages[-1].next_offset is not None:
        assert pages[-1].truncated and f"offset {pages[-1].next_offset}" in str(pages[-1])
        pages.append(ws.read("a", offset=pages[-1].next_offset))
    assert [len(page.text) for page in pages] == [8000, len(text) - 8000]
    assert "".join(page.text for page in pages) == ws.read("a", page=1).text + ws.read("a", page=-1).text == text
    cut = ws.read("a", lines=2)
    assert cut.text + ws.read("a", lines=2, offset=cut.next_offset).text == "x" * 15_000 + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252"])
def test_any_place_in_a_long_text(ws, encoding):
    data = LONG.encode(encoding, "replace")
    text, chance = data.decode(encoding), random.Random(6)
    lines = text.splitlines(keepends=True)
    ws.put("a", data, media_type=f"text/plain; charset={encoding}")
    boundary = len(data[: 2**20].decode(encoding, "ignore"))
    for offset in (
        0,
        boundary - 1,
        boundary,
        boundary + 1,
        len(text) - 3,
        len(text),
        *chance.sample(range(len(text)), 4),
    ):
        assert ws.read("a", offset=offset, max_chars=50).text == text[offset : offset + 50]
    at_boundary = text.count("\n", 0, boundary)
    for line in (1, at_boundary, at_boundary + 1, at_boundary + 2, 69_999, *chance.sample(range(1, 69_999), 4)):
        assert ws.read("a", lines=(line, line + 1)).text == "".join(lines[line - 1 : line + 1])
    assert ws.read("a", lines=-2).text == "".join(lines[-2:])
    assert ws.read("a", offset=-9).text == text[-9:]
    assert ws.grep("^69999 ", "a").text == f"69999: {lines[69_998]}"


def test_the_end_of_a_text_is_read_without_its_middle(ws, root):
    ws.put("a", LONG * 3)
    with open(next((root / ".workspace/blobs").iterdir()), "r+b") as blob:
        blob.seek(5_000_000)
        blob.write(b"damage")
    assert (LONG * 3).endswith(ws.read("a", page=-1).text)
    assert ws.read("a", lines=210_000).text == "70000 \n"


def test_damaged_utf8_is_counted_as_it_is_read(ws):
    data = ("é" * 500_000).encode() + b"\xff\xe4\xb8" * 40_000 + ("中" * 500_000).encode()
    ws.put("a", data, media_type="text/plain; charset=utf-8")
    text = data.decode(errors="replace")
    assert ws.read("a", offset=579_990, max_chars=20).text == text[579_990:580_010]
    assert ws.read("a", offset=len(text) - 1).text == "中"


def test_line_ranges(ws):
    ws.put("a", "1\n2\n3\n")
    for lines, expected in [("2-3", "2\n3\n"), ("2-", "2\n3\n"), (2, "2\n"), ([1, 99], "1\n2\n3\n"), ("-1", "3\n")]:
        found = ws.read("a", lines=lines)
        assert (found.text, found.truncated) == (expected, False)
    for wrong in ({"lines": 0}, {"lines": "3-2"}, {"lines": 4}, {"page": 2}, {"offset": 7}, {"lines": 1, "page": 1}):
        with pytest.raises(InvalidInput):
            ws.read("a", **wrong)
    assert ws.read(ws.put("empty", "")).text == ""


def test_grep_one_artifact(ws):
    ws.put("a", "ok\r\nERROR one\r\nok (x)\r\nerror 22")
    assert ws.grep("ERROR", "a").text == "2: ERROR one\n"
    assert ws.grep("one$|[[:digit:]]{2}", "a").text == ws.grep("error", "a@1", ignore_case=True).text
    assert ws.grep("(x", "a", literal=True).text == "3: ok (x)\n"
    assert (ws.grep("absent", "a").text, ws.grep("absent", "a").note) == ("", "0 matching lines")
    for pattern in ("(x", "", "a\nb"):
        with pytest.raises(InvalidInput):
            ws.grep(pattern, "a")
    with pytest.raises(NotFound):
        ws.grep("x", "b")


def test_grep_a_folder(ws, root):
    for path in ("acme/a.md", "acme/b.txt", "acme-corp/c.md"):
        ws.put(path, "one\nneedle")
    ws.put("acme/blob", bytes(99))
    with ws.acting(user_id="ann"):
        ws.put("acme/private", "needle")
    (root / "acme/b.txt").write_text("needle, edited")
    with ws.acting(user_id="bob"):
        found = ws.grep("need.e", "acme")
    assert found.text == "acme/a.md\n2: needle\nacme/b.txt\n1: needle, edited\n"
    assert found.note == "2 matching lines; not searched: acme/blob (not text)"
    assert ws.grep("needle", glob="*.md").text == "acme-corp/c.md\n2: needle\nacme/a.md\n2: needle\n"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["a", "ab", "b", "", "aaaaaab\r"]), max_size=40), st.integers(14, 60))
def test_grep_pages_give_every_match_once(ws, lines, max_chars):
    ws.put("a", "\n".join(lines))
    text, offset = "", 0
    while offset is not None:
        page = ws.grep("a", "a", offset=offset, max_chars=max_chars)
        assert len(page.text) <= max_chars
        text, offset = text + page.text, page.next_offset
    assert text == "".join(f"{number}: {line.rstrip()}\n" for number, line in enumerate(lines, 1) if "a" in line)


@pytest.mark.parametrize("pattern", ["needle", "ne+dle"])
def test_grep_shows_each_match_in_a_huge_line(ws, pattern):
    places = [0, 2**20 - 3, 3 * 2**20 - 4099, 3 * 2**20 - 3, 4_999_994]
    text = bytearray(b"x" * 5_000_000)
    for at in places:
        text[at : at + 6] = b"needle"
    ws.put("a", text)
    found = ws.grep(pattern, "a")
    assert [line.partition(":")[0] for line in found.text.splitlines()] == [f"1 (offset {at})" for at in places]
    assert found.text.count("needle") == 5 and len(found.text) < 1300


@pytest.mark.parametrize("value", [[{"n": n, "s": "x" * 90} for n in range(50_000)], {"text": "word " * 1_000_000}])
def test_5_mb_of_json_on_one_line(ws, value):
    ws.put("a.json", json.dumps({"data": value, "status": "finished"}))
    assert len(str(ws.preview("a.json"))) + len(str(ws.query("a.json", jq=".status"))) < 2000
    assert 'status "finished"' in ws.preview("a.json").text
    assert '"status": "finished"' in ws.grep("finished", "a.json").text
    assert len(ws.grep("word|x", "a.json").text) <= 8000 == len(ws.read("a.json").text)
