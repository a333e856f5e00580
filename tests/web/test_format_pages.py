"""Every row, sheet, value and line of a file can be reached, and each page says how much there is."""

import contextlib
import html
import io
import json
import re
import sqlite3
import zipfile

import duckdb
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scraping import get, link, pages, plain, summary, texts

from workspace.views import decoded
from workspace.views.decoded import DecodedText
from workspace.web.formats import finding


def rows(page):
    return [
        texts(r"<t[dh][^>]*>(.*?)</t[dh]>", row)
        for row in re.findall(r"<tr>(<th class=\"row\">\d.*?)</tr>", page, re.S)
    ]


def lines(page):
    found = re.findall(r'<div id="L(\d+)".*?<span>(.*?)</span></div>', page, re.DOTALL)
    return [(int(number), html.unescape(text)) for number, text in found]


def test_a_table_pages_sorts_and_filters_by_value_and_shows_cells_as_written(ws, client):
    body = "".join(f'{n};;"it\'s {n}\nand more";{n},50\n\n' for n in range(1, 451))
    ws.put("a.csv", f"Sales;;;\nid;;note;total\n{body}".encode("cp1252"))
    shown = list(pages(client, "/files/a.csv"))
    assert [summary(page) for page in shown] == ["1–200 of 450 rows", "201–400 of 450 rows", "401–450 of 450 rows"]
    assert [row[1] for page in shown for row in rows(page)] == [str(n) for n in range(1, 451)]

    page = get(client, "/files/a.csv", sort=4, order="down", filter="IT'S 1", **{"in": 3})
    assert summary(page) == "111 matching rows"
    assert rows(page)[0] == ["199", "199", "", "it's 199 and more", "199,50"]
    assert [row[4] for row in rows(page)[-2:]] == ["10,50", "1,50"]

    page = get(client, "/files/a.csv", query="SELECT id * 2 AS twice FROM t -- all\n;", **{"from": 401})
    assert (summary(page), rows(page)[-1]) == ("401–450 of 450 rows", ["450", "900"])
    assert (
        "nothing" in texts(r'role="alert">(.*?)</div>', get(client, "/files/a.csv", query="SELECT nothing FROM t"))[0]
    )


def test_any_row_of_a_long_table_and_any_column_of_a_wide_one(ws, client):
    ws.put("long.csv", "id,name\n" + "".join(f"{n},{'x' * 60}\n" for n in range(1, 50_051)))
    last = get(client, link("Last", get(client, "/files/long.csv")))
    assert (summary(last), rows(last)[-1][:2]) == ("50,001–50,050 of about 50,050 rows", ["50050", "50050"])

    ws.put("wide.csv", ",".join(f"c{n}" for n in range(130)) + "\n" + ",".join(map(str, range(130))))
    cells = [cell for page in pages(client, "/files/wide.csv", "Next columns") for cell in rows(page)[0][1:]]
    assert cells == [str(n) for n in range(130)]


def test_every_sheet_and_parquet(ws, client, tmp_path):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        for number in range(12):
            book.add_worksheet(f"Q&A {number}").write_column(0, 0, ["amount", number, 100, 20])
    ws.put("a.xlsx", data.getvalue())
    address = link("Q&amp;A 11", get(client, "/files/a.xlsx"))
    assert [row[1] for row in rows(get(client, f"{address}&sort=1"))] == ["11", "20", "100"]

    duckdb.sql("SELECT range AS n, [range] AS list FROM range(300)").write_parquet(str(tmp_path / "a.parquet"))
    ws.put("a.parquet", tmp_path / "a.parquet")
    assert rows(get(client, "/files/a.parquet", filter="[29", sort=1, order="down"))[0] == ["300", "299", "[299]"]


def test_what_is_left_out_or_guessed_is_said(ws, client):
    ws.put("a.csv", "town,total\nKöln,20\nYork,100\nBonn,3\nTotal,123\n".encode("cp1252"))
    assert "The encoding is a guess" in get(client, "/files/a.csv")
    page = get(client, "/files/a.csv", sort=2)
    assert [row[2] for row in rows(page)] == ["3", "20", "100"]
    assert "Read with footer of 1 row left out ('Total')." in plain(page)


def test_a_database_and_yaml_take_a_query(ws, client, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.executescript("CREATE TABLE towns (name); INSERT INTO towns VALUES ('York')")
    ws.put("a.db", tmp_path / "a.db")
    assert "Query with SQL" in get(client, "/files/a.db")
    assert rows(get(client, "/files/a.db", query="FROM towns")) == [["1", "York"]]
    ws.put("a.yaml", "ports: [80, 443]\n")
    assert texts(r"<pre.*?>(.*?)</pre>", get(client, "/files/a.yaml", query=".ports[1]")) == ["443"]


def test_a_tree_reaches_every_value(ws, client):
    ws.put("a.json", json.dumps({"": 0, "a/b": [{"deep": "é" * 30_000 if n == 200 else ""} for n in range(250)]}))
    branch = link("Open", get(client, "/files/a.json"))
    shown = list(pages(client, branch))
    assert summary(shown[-1]) == "201–250 of 250 items"
    string = link("Open", get(client, link("Open", shown[-1])))
    parts = [texts(r'class="string lines">(.*?)</span>', page)[0] for page in pages(client, string)]
    assert "".join(parts) == "é" * 30_000
    assert texts(r"<pre.*?>(.*?)</pre>", get(client, "/files/a.json", query='."a/b" | length')) == ["250"]

    ws.put("a.jsonl", '{"n": 1.10}\n' * 120 + "broken {\n\n7\n")
    page = get(client, link("Last", get(client, "/files/a.jsonl")))
    assert "{n: 1.10} Open line 121 broken { line 123 7" in plain(page)
    ws.put("b.json", '{"a": 1,\n')
    assert lines(get(client, "/files/b.json")) == [(1, '{"a": 1,')]


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("\r", "utf-8")])
def test_text_pages_cover_every_character_in_both_directions(ws, client, newline, encoding):
    written = [f"line {n} é" for n in range(1, 1201)]
    written[700] = "long " * 25_000
    ws.put("a.log", newline.join(written).encode(encoding))
    forwards = list(pages(client, "/files/a.log"))
    backwards = list(pages(client, link("Last", forwards[0]), "Previous"))[::-1]
    for shown in (forwards, backwards):
        joined = {}
        for number, part in (line for page in shown for line in lines(page)):
            joined[number] = joined.get(number, "") + part
        assert list(joined.items()) == list(enumerate(written, 1))
    assert summary(forwards[0]) == "1–500 of 1,200 lines"
    assert (702, "line 702 é") in lines(get(client, "/files/a.log", line=702))
    assert lines(get(client, "/files/a.log", line=5000))[-1][0] == 1200
    found = list(pages(client, "/files/a.log?find=LINE+1"))
    assert (summary(found[-1]), found[0].count("<mark>line 1</mark>")) == ("301–312 of 312 matching lines", 100)


@given(st.lists(st.sampled_from(["ab", "Äb", "a", "\n", "\r\n", "-" * 90, "İ"]), max_size=60), st.integers(1, 300))
def test_find_misses_no_line_wherever_the_blocks_end(parts, block_bytes):
    text = "".join(parts) * 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoded, "BLOCK_BYTES", block_bytes)
        found = list(finding.occurrences(DecodedText.of(text), "AB"))
    expected = {number for number, line in enumerate(text.split("\n"), 1) if "ab" in line or "Äb" in line}
    assert {match.line for match in found} == expected
    assert all(text.startswith(match.text, match.offset) for match in found)
    whole_lines = [match.line for match in found if not match.is_part]
    assert len(whole_lines) == len(set(whole_lines))


def test_a_long_diff_comes_in_pages(ws, client):
    ws.put("a.txt", "-- a\n" + "".join(f"old {n}\n" for n in range(600)))
    ws.put("a.txt", "++ b\n" + "".join(f"new {n}\n" for n in range(600)))
    first = get(client, "/history/a.txt")
    shown = first + get(client, link("Next", first))
    assert "+601 −601" in plain(first)
    assert texts("<ins>(.*?)</ins>", shown) == ["++ b", *(f"new {n}" for n in range(600))]


def test_html_and_word_files_can_be_read(ws, client):
    ws.put("a.html", "<title>hidden</title><style>p {}</style><h1>Notes</h1><table><td>1</table>" + "<br>" * 5000)
    article = re.search("<article.*</article>", get(client, "/files/a.html"), re.DOTALL)[0]
    assert (plain(article), "<h1>Notes</h1>" in article, "<td>1</td>" in article) == ("Notes1", True, True)
    assert lines(get(client, link("Source", get(client, "/files/a.html"))))[0][1].startswith("<title>")

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        body = "<w:p><w:r><w:rPr><w:b/></w:rPr><w:t>Signed &lt;b&gt;</w:t></w:r></w:p>"
        archive.writestr("word/document.xml", f"<w:document {space}><w:body>{body}</w:body></w:document>")
    ws.put("a.docx", data.getvalue())
    assert "<p><strong>Signed &lt;b&gt;</strong></p>" in get(client, "/files/a.docx")
