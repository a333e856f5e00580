import io
import json
import shutil
import zipfile

import pytest
from helpers import png
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workspace import InvalidInput
from workspace.views import extraction

HTML = """<!DOCTYPE html><title>The &amp; title</title><style>p { hidden: 1 }</style><script>var hidden</script>
<h1>First</h1><p>Some <b>bold</b>
words, <a href="https://example.org/x">linked</a>.<ul><li><p>One<li>Two</ul>
<table><tr><th>a<th>b<tr><td><p>1</p><td>2</table><h2>Second</h2><pre>  kept
    as is</pre>"""
HTML_TEXT = """# First
Some bold words, linked (https://example.org/x).
- One
- Two
a | b
1 | 2
## Second
  kept
    as is
"""


def pdf(*pages):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for text in pages:
        drawing = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        resources = f"/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]{resources}>>")
        objects.append(f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream")
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def docx(body, padding=0):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        archive.writestr("word/document.xml", f"<w:document {space}><w:body>{body}</w:body></w:document>")
        with archive.open("word/padding", "w") as member:
            member.writelines(bytes(2**20) for _ in range(padding))
    return stream.getvalue()


def test_the_shape_of_json(ws):
    users = {
        str(1000 + n): {"name": f"user{n}", "tags": ["a"] * n, **({"odd key": 2**70} if n else {})} for n in range(60)
    }
    address = {"street": "Main", "town": "York", "zip": None}
    assert ws.preview(ws.put("a.json", {"users": users, "home": address, "work": address})).text.splitlines()[1:] == [
        '.: users {60 keys like "1000"}, home {}, work {}',
        '.home: street "Main", town "York", zip null',
        ".work: like .home",
        '.users[]: name "user0", tags [0-59× "a"], "odd key"? 1180591620717411303424',
    ]


def test_where_not_all_names_fit_the_preview_says_how_to_list_them(ws):
    names = [f"{word}_{other}" for word in "abcdefghijklmnopqrst" for other in ("one", "two", "six", "ten") * 1]
    names = [f"measurement_of_{name}" for name in names]
    ws.put("a.json", [dict.fromkeys(names, 1) | {"label": "x"}] * 3)
    listing = ws.preview("a.json").text.partition("More keys: ")[2]
    assert json.loads(ws.query("a.json", jq=listing).text) == sorted([*names, "label"])
    ws.put("a.csv", ",".join(names) + "\n" + ",".join("1" * 80))
    assert "`DESCRIBE t`" in ws.preview("a.csv").text
    assert names[-1] in ws.query("a.csv", sql="DESCRIBE t").text


@pytest.mark.parametrize(
    ("path", "data", "said"),
    [
        ("a.json", '[{"id": 1},\n{"id": 2},\n{"id": 3,}]', "Broken at line 3, column"),
        ("a.json", json.dumps([{"id": n} for n in range(500)])[:-30], ".[]: id 0"),
        ("a.jsonl", '{"id": 1}\n{"id"\n{"id": 3}\n', "Broken at line 2"),
        ("a.json", "[" * 100_000 + "]" * 100_000, "nests too deeply"),
        ("a.json", "", "Broken at line 1"),
        ("a.pdf", b"%PDF-1.4\nnothing", "cannot be read as PDF"),
        ("a.docx", docx("<w:p>"), "cannot be read as DOCX"),
        ("a.docx", docx("<w:sdt>" * 20_000 + "</w:sdt>" * 20_000), "nests too deeply"),
        ("a.parquet", b"PAR1\x15 nothing", "a.parquet"),
    ],
    ids=range(9),
)
def test_a_broken_file_is_stored_exactly_and_the_preview_says_where(ws, path, data, said):
    ws.put(path, data)
    assert said in ws.preview(path).text
    assert ws.get(path) == (data if isinstance(data, bytes) else data.encode())


def test_a_document_that_unpacks_too_far_is_refused(ws):
    with pytest.raises(InvalidInput, match="unpacks to more than 512 MiB"):
        ws.read(ws.put("a.docx", docx("", padding=513)))


def test_long_json_is_previewed_from_its_beginning(ws):
    rows = [{"id": 100_000 + n, "text": "x" * 100} for n in range(120_000)]
    assert "array of about 120,000 objects" in ws.preview(ws.put("a.json", rows)).text
    assert ".rows[]: id 100000" in ws.preview(ws.put("b.json", {"rows": rows})).text
    assert "about 120,000 records" in ws.preview(ws.put("c.jsonl", "\n".join(map(json.dumps, rows)))).text


def test_a_log(ws):
    lines = [f"12:00:{n % 60:02},000 INFO step {n} had 0 errors" for n in range(1, 5001)]
    lines[99:102] = [f"12:00:00,000 WARN slow request {n}" for n in range(3)]
    lines[2999] = "12:00:00,000 \x1b[31mERROR\x1b[0m disk full"
    text = ws.preview(ws.put("output", "\n".join(lines))).text
    assert text.startswith(f"Text, 204 kB, 5,000 lines\n{lines[0]}\n")
    assert text.endswith(
        f"{lines[-1]}\n4 lines like errors (3 WARN, 1 ERROR):\n3000: ERROR disk full\n100: WARN slow request 0 (×3)"
    )


def test_markdown(ws):
    filler = "words " * 300
    text = ws.preview(ws.put("a.md", f"Title\n=====\n{filler}\n```\n# code\n```\n## Part\n{filler}")).text
    assert "Outline:\n# Title (line 1)\n## Part (line 7)\nOpening:\nTitle" in text


@pytest.mark.parametrize("padding", [0, 50_000])
def test_html_is_read_as_its_text(ws, padding):
    source = f"{HTML}<!--{'x' * padding}-->"
    ws.put("page", source)
    assert ws.read("page").text == HTML_TEXT
    assert "Title: The & title" in ws.preview("page").text
    assert ws.grep("bold words", "page").text.startswith("2: Some bold words")
    assert (len(ws.search("bold")), ws.search("hidden")) == (1, [])
    assert ws.read("page", read_as={"format": "text"}).text == source[:8000]


def test_html_keeps_numbers_and_columns_apart(ws):
    ws.put("a.html", "<p>10<sup>3</sup> <del>$20</del><ins>$15</ins><table><tr><td colspan=2>x<td>9</table>")
    assert ws.read("a.html").text == "10^3 ~~$20~~ $15\nx | | 9\n"


def test_pdf_and_docx_reach_read_grep_search_and_diff(ws, root):
    heading = '<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>Findings</w:t></w:r></w:p>'
    ws.put("a.PDF", pdf("First page", "The needle"))
    ws.put("b", docx(f"{heading}<w:p><w:r><w:t>Another needle</w:t></w:r></w:p>"))
    assert "PDF" in ws.preview("a.PDF").text and "2 pages" in ws.preview("a.PDF").text
    assert ws.read("a.PDF", page=2).text == "The needle\n"
    assert ws.read("b").text == "# Findings\nAnother needle\n"
    assert ws.grep("needle").text == "a.PDF\n4: The needle\nb\n2: Another needle\n"
    hits = ws.search("needle")
    assert (len(hits), hits.note) == (2, "")
    assert "+The thread" in ws.diff("a.PDF@1", ws.put("a.PDF", pdf("First page", "The thread"))).text
    for cached in (root / ".workspace/cache").glob("text*/*"):
        cached.write_bytes(cached.read_bytes().replace(b"needle", b"noodle"))
    assert "needle" in ws.read("b").text
    shutil.rmtree(root / ".workspace/cache")
    assert "needle" in ws.read("b").text


def test_without_the_extra_the_install_command_is_given(ws, connect, monkeypatch):
    ws.put("a.pdf", pdf("needle"))
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "find_spec", lambda name: None)
        with pytest.raises(InvalidInput, match=r"pip install .*\[documents\]") as raised:
            ws.read("a.pdf")
        assert isinstance(raised.value, extraction.MissingExtra)
        assert type(raised.value).__name__ == "InvalidInput"  # as the command line and MCP report it
        assert "[documents]" in ws.preview("a.pdf").text and "[documents]" in ws.search("needle").note
    assert connect().search("needle")


def test_an_image_and_a_gbk_text(ws):
    image, text = png(640, 480), "这是一个中文文本文件，用于测试编码。"
    assert (ws.get(ws.put("image", image)), ws.get(ws.put("a.txt", text.encode("gbk")))) == (image, text.encode("gbk"))
    assert ws.preview("image").text.startswith("PNG image") and "640 × 480" in ws.preview("image").text
    assert "GBK" in ws.preview("a.txt").text and ws.read("a.txt").text == text
    with pytest.raises(InvalidInput, match="image/png"):
        ws.read("image")
    assert ws.tool(offload_over=0)(lambda: image)().artifact.media_type == "image/png"


def test_an_encoding_that_shows_late(ws):
    ws.put("a", ("plain line\n" * 300_000 + "Müller in Köln\n").encode("cp1252"))
    assert ws.read("a", lines=-1).text == "Müller in Köln\n"


def test_a_damaged_byte_late_in_a_log(ws):
    assert ws.grep("Köln", ws.put("a", "Köln ok\n".encode() * 5000 + b"\xff\n")).note.startswith("5,000 matching")


def test_real_documents_and_a_real_log(ws, samples):
    for name in ("controller.log", "federal-register-2020-17221.pdf", "performance_analyzer_format.docx"):
        ws.put(name.partition(".")[2], samples / "outputs" / name)
    assert "570 lines" in ws.preview("log").text and "56 WARN" in ws.preview("log").text
    assert ws.grep(r"\bWARN\b", "log").note.startswith("56 matching lines")
    assert "15 pages" in ws.preview("pdf").text and "Boeing" in ws.read("pdf", page=1).text
    assert "# Export File Format" in ws.preview("docx").text
    assert [hit.artifact.path for hit in ws.search("airworthiness")] == ["pdf"]


values = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)
pieces = st.sampled_from([*',;\t|"\r\n\n\n 019.-#<>[]{}:\0é', "Total", "<h1>", "<![", "error:", "word " * 90])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=600)
@given(
    values.map(json.dumps) | st.lists(pieces, max_size=60).map("".join) | st.binary(),
    st.sampled_from(["a", "a.csv", "a.json", "a.jsonl", "a.md", "a.html", "a.log"]),
    st.sampled_from([1, 40, 400, 1500]),
)
def test_anything_has_a_preview_within_its_budget(ws, data, path, max_chars):
    found = ws.preview(ws.put(path, data), max_chars=max_chars)
    assert 0 < len(found.text) <= max_chars
    assert max_chars < 400 or len(str(found)) <= max_chars
