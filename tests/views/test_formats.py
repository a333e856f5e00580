"""What tools return in place of clean JSON, and the formats whose text is not their bytes."""

import gzip
import io
import json
import sqlite3
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage

import pptx
import pytest
from made_files import WORD, pdf_page, zipped
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from workspace import InvalidInput
from workspace.views import extraction, known
from workspace.views.formats import gzipped, html, loose_json, yaml

ROWS = [{"id": 1, "ok": True, "note": None}, {"id": 2, "ok": False, "note": "it's [odd"}]


def values(data):
    return [json.loads(line) for line in data.text.splitlines()]


def test_every_function_in_the_table_exists():
    for one in known.FORMATS.values():
        assert callable(known.function("previews", one.preview))
        assert not one.extract or callable(known.function("formats", one.extract))


@pytest.mark.parametrize(
    ("text", "expected", "how"),
    [
        (repr(ROWS), [ROWS], "a Python repr"),
        (f"Found [2] rows:\n```json\n{json.dumps(ROWS)}\n```\n", [ROWS], "1 line of other text ('Found [2] rows:')"),
        (f"```\n{json.dumps(ROWS, indent=1)}\n```", [ROWS], "in a code fence"),
        (f"Result: {ROWS[0]}", [ROWS[0]], "a Python repr"),
        ('// top\n{\n /* it\'s ] */ "a": "http://x", b: [1,],\n}', [{"a": "http://x", "b": [1]}], "comments"),
        ('[{"a": 1}][{"a": 2}]\n[]', [[{"a": 1}, {"a": 2}]], "3 arrays joined"),
        ('Page 1\n[{"a": 1}]\nPage 2\n[{"a": 2}]', [[{"a": 1}, {"a": 2}]], "2 arrays joined"),
        ("{'a': 1}\n{'a': 2}\n", [{"a": 1}, {"a": 2}], "2 values"),
        ("[(1, 'a'), (2, 'b')]", [[[1, "a"], [2, "b"]]], "a Python repr"),
        (
            "[Row(day=datetime.date(2024, 3, 1), n=Decimal('1.5'), big=-12345678901234567890123)]",
            [[{"day": "2024-03-01", "n": 1.5, "big": -12345678901234567890123}]],
            "a Python repr",
        ),
        ("[{'a': <Kind.X: 1>, 'b': '<i', 'c': NaT}]", [[{"a": "<Kind.X: 1>", "b": "<i", "c": None}]], "a Python repr"),
        ('\x1b[1m{\x1b[0m"a": \x1b[32m1\x1b[0m}', [{"a": 1}], "JSON"),
        ("kind: List\nitems:\n- name: a\n", [{"kind": "List", "items": [{"name": "a"}]}], "YAML"),
        ("Here:\n```yaml\n- a: 1\n```\n", [[{"a": 1}]], "YAML from its first code fence"),
    ],
)
def test_loose_data(text, expected, how):
    data = loose_json.parse(text, "a")
    assert values(data) == expected and how in data.how


@pytest.mark.parametrize(
    "text",
    [
        '[\n{"a": 1},\n{"a": 2},\n{"a"',
        'Rows:\n[{"a": 1}, {"a": 2}, {"a',
        "[{'a': 1}, {'a': 2}, ...]",
        '{"a": 1}\n{"a": oops}\n{"a": 3}\n',
        "Just some words.\n",
    ],
)
def test_a_part_of_broken_data_does_not_pass_for_the_whole(text):
    assert loose_json.parse(text, "a") is None


def test_jq_says_where_the_broken_data_after_prose_begins(ws):
    with pytest.raises(InvalidInput, match="begins on line 3 of a.txt is broken or cut short"):
        ws.query(ws.put("a.txt", 'Rows:\n```json\n[{"a": 1}, {"a"\n```'), jq="length")


def test_yaml_keeps_what_only_looks_like_another_type():
    text = "on: no\nzip: 007\nat: 12:30\nday: 2024-03-01\nn: 1e3\nb: &b {x: ~}\nc: {<<: *b}\nr: !Ref it\n---\n[true]\n"
    first = {"on": "no", "zip": "007", "at": "12:30", "day": "2024-03-01", "n": 1000, "b": {"x": None}}
    data = yaml.parse(text, "a")
    assert values(data) == [first | {"c": {"x": None}, "r": "it"}, [True]]
    assert "2 YAML documents" in data.how and "!Ref" in data.how
    assert "repeated key (a)" in yaml.parse("a: 1\na: 2\n", "a").how
    with pytest.raises(InvalidInput, match="line 2"):
        yaml.parse("a: 1\nb: c: d\n", "a")
    with pytest.raises(InvalidInput, match="characters"):
        yaml.parse("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "a")


def test_jq_and_the_preview_say_how_loose_data_was_read(ws):
    many = [{"id": n, "note": None} for n in range(300)]
    for path, text, said in [
        ("repr.txt", repr(many), "a Python repr"),
        ("comments.json", f"// rows\n{json.dumps(many)}".replace("}]", "},]"), "comments"),
        ("pages.json", json.dumps(many[:100]) + json.dumps(many[100:]), "2 arrays joined"),
        ("docs.yaml", "".join(f"---\nid: {n}\n" for n in range(300)), "300 YAML documents"),
    ]:
        ws.put(path, text)
        found = ws.query(path, jq="map(.id) | add")
        assert (found.text, said in found.note) == ("44850\n", True), path
        assert said in ws.preview(path).text and "id 0" in ws.preview(path).text
    with pytest.raises(InvalidInput, match=r"did you mean \.\[\]\.note"):
        ws.query("repr.txt", jq="map(.noet)")


def test_sql_takes_them_all(ws):
    files = {
        "a.md": "# Stock\n\n| id | qty |\n|:--|--:|\n| `a\\|b` | **1** |\n| c | 2 |\n\nText.\n\n| x |\n|---|\n| 9 |\n",
        "b.json": '[{"qty": 1}][{"qty": 2}]',
        "c.json": '[{"qty": 1}]\n[{"qty": 2}]\n',
        "d.txt": "Rows: [{'qty': 1}, {'qty': 2}]",
        "e.yaml": "- qty: 1\n- qty: 2\n",
        "f.csv.gz": gzip.compress(b"id;qty\na;1\nb;2\n"),
        "g.json": '[{"qty": 1.0, "s": "NaN"}, {"qty": NaN, "s": NaN}, {"qty": 2.0}]',
        "h.log": "qty\n1\n2\n",
    }
    tables = {f"t{path[0]}": ws.put(path, data) for path, data in files.items()}
    sums = ", ".join(f"(SELECT sum(qty)::INT FROM {name})" for name in tables)
    found = ws.query(
        "a.md", sql=f"SELECT {sums}, (FROM table2), (SELECT min(id) FROM t), (SELECT count(s) FROM tg)", tables=tables
    )
    assert found.text.splitlines()[1] == "3,3,3,3,3,3,3,3,9,a|b,1"
    for said in ("Markdown table", "2 arrays joined", "Python repr", "read as YAML", "NaN, which was read as null"):
        assert said in found.note


def test_jq_names_nan_and_infinity(ws):
    found = ws.query(ws.put("a.json", '[1, NaN, 2, "NaN", -Infinity]'), jq="[(.[:3] | add), .[3]]")
    assert found.text == '[3,"NaN"]\n' and "NaN" in found.note and "Infinity" in found.note


def test_gzip_is_read_through(ws, monkeypatch):
    text = "".join(f"línea {n}\n" for n in range(200_000))
    ws.put("a.log.gz", gzip.compress(text.encode(), 1))
    assert "(gzip of" in ws.preview("a.log.gz").text and "200,000 lines" in ws.preview("a.log.gz").text
    assert ws.read("a.log.gz", lines=150_001).text == "línea 150000\n"
    assert ws.grep("línea 199999", "a.log.gz").text == "200000: línea 199999\n"
    ws.put("cut.gz", ws.get("a.log.gz")[:5000])
    assert "cannot be unpacked" in ws.preview("cut.gz").text
    monkeypatch.setattr(gzipped, "UNPACKED_BYTES", 2**20)
    with pytest.raises(InvalidInput, match="unpacks to more than"):
        ws.read("a.log.gz")


def test_archives_are_listed(ws):
    document = zipped({"word/document.xml": "<x/>"})
    ws.put("a.zip", zipped({"in/report.docx": document, "invoice.txt": "abc"}))
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("src/empty.py"))
    ws.put("b.tgz", stream.getvalue())
    assert "Zip archive" in ws.preview("a.zip").text and "invoice.txt,3," in ws.preview("a.zip").text
    assert ws.read("b.tgz").text == "path,bytes,modified\nsrc/empty.py,0,1970-01-01 00:00\n"
    hits = ws.search("invoice")
    assert hits[0].artifact.path == "a.zip" and "only the names" in hits.note


def test_a_sqlite_file(ws, tmp_path):
    database = sqlite3.connect(tmp_path / "shop.db")
    database.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE orders (id INTEGER, zip TEXT, data BLOB); CREATE TABLE unused (a);"
        "INSERT INTO orders VALUES (9007199254740993, '007', x'ff00'), (2, NULL, NULL)"
    )
    database.close()
    ws.put("shop", tmp_path / "shop.db")
    assert "orders (2 rows): id integer, zip text, data blob\nunused (0 rows): a" in ws.preview("shop").text
    found = ws.query("shop", sql="SELECT *, (SELECT count(a) FROM unused) n FROM orders LIMIT 1")
    assert found.text == "id,zip,data,n\n9007199254740993,007,ff00,0\n"


def test_an_e_mail(ws):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "a@example.org", "Grüße"
    mail.set_content("Die Rückzahlung folgt.\n", charset="latin-1", cte="8bit")
    mail.add_alternative("<p>Die Rückzahlung folgt.", subtype="html")
    mail.add_attachment(b"\0", maintype="application", subtype="pdf", filename="bill.pdf")
    found = ws.read(ws.put("message", bytes(mail)))
    assert found.text == "From: a@example.org\nSubject: Grüße\n\nDie Rückzahlung folgt.\n[attachment bill.pdf]\n"
    assert "attachments are not read" in found.note and "guess" not in found.note
    assert ws.search("Rückzahlung")


def test_slides(ws):
    slides = pptx.Presentation()
    slide = slides.slides.add_slide(slides.slide_layouts[1])
    slide.shapes.title.text = "Outlook"
    slide.placeholders[1].text = "Prices rise"
    slide.shapes.add_table(1, 2, 0, 0, 99, 99).table.cell(0, 1).text = "right"
    chart = CategoryChartData()
    chart.categories = ["May", "June"]
    chart.add_series("Sales", [1.5, 2])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 99, 99, chart)
    slide.notes_slide.notes_text_frame.text = "Smile"
    stream = io.BytesIO()
    slides.save(stream)
    expected = "# Outlook\nPrices rise\n | right\nChart | May | June\nSales | 1.5 | 2\nNotes: Smile\n"
    assert ws.read(ws.put("deck", stream.getvalue()), page=1).text == expected


def test_equations_comments_and_headers_in_word(ws):
    run = "<w:r><w:t>{}</w:t></w:r>".format
    symbol = "<m:r><m:t>{}</m:t></m:r>".format
    power = f"<m:sSup><m:e>{symbol('x')}</m:e><m:sup>{symbol(2)}</m:sup></m:sSup>"
    fraction = f"<m:f><m:num>{symbol('1+')}{power}</m:num><m:den>{symbol(4)}</m:den></m:f>"
    body = f'<w:p>{run("So")}<m:oMath>{fraction}</m:oMath><w:r><w:commentReference w:id="0"/></w:r></w:p>'
    comment = f'<w:comment w:id="0"><w:p>{run("Check this")}</w:p></w:comment>'
    members = {
        "word/document.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
        "word/comments.xml": f"<w:comments {WORD}>{comment}</w:comments>",
        "word/header1.xml": f"<w:hdr {WORD}><w:p>{run('Draft K-1')}</w:p></w:hdr>",
        "word/charts/chart1.xml": "<c/>",
    }
    found = ws.read(ws.put("a.docx", zipped(members)))
    assert all(part in found.text for part in ("So (1+x^2)/4", "Check this", "[header] Draft K-1"))
    assert "charts are not read" in found.note


def test_a_cell_that_spans_rows_keeps_the_others_in_their_columns():
    source = "<table><tr><td rowspan=2>North<td>a<td>1<tr><td>b<td>2<tr><td>South<td>c<td>3</table>"
    assert html.extract(source, "a").text == "North | a | 1\n| b | 2\nSouth | c | 3\n"


def test_a_pdf_s_empty_cells_and_wrapped_phrases(ws):
    table = [
        [(50, "Item"), (200, "Debit"), (350, "Credit")],
        [(50, "Rent due"), (240, "40.00")],
        [(50, "Refund"), (390, "7.50")],
    ]
    prose = [
        [(50, "The parties agree to a")],
        [(50, "binding and well-")],
        [(50, "known settlement")],
        [(50, "today.")],
    ]
    ws.put("a.pdf", pdf_page(*table, *prose))
    assert ws.read("a.pdf", lines=(2, 4)).text == "Item | Debit | Credit\nRent due | 40.00 |\nRefund | | 7.50\n"
    assert ws.grep("agree to a binding", "a.pdf").text.startswith("5: The parties agree to a\n6- binding")
    assert ws.grep(r"a bind\w+ and well-known settlement today", "a.pdf").note == "1 matching line"
    assert ws.grep("Refund 7.50", "a.pdf", literal=True).text == "4: Refund | | 7.50\n"
    assert ws.grep("agree.*today", "a.pdf").text == ""


def test_a_guessed_encoding_is_named_wherever_it_matters(ws):
    text = "Дата;Описание операции\n2024-01-15;Комиссия за переводы\n"
    ws.put("a.csv", text.encode("cp1251"))
    ws.put("b.csv", text.encode("cp1251"), media_type="text/csv; charset=cp1251")
    assert ws.read("a.csv").text == text
    answers = [ws.read("a.csv"), ws.grep("за", "a.csv"), ws.grep("nothing"), ws.query("a.csv", sql="FROM t")]
    assert all("guess, Windows-1251" in answer.note and "encoding=" in answer.note for answer in answers)
    note = ws.search("nothing").note
    assert "a.csv" in note and "charset" in note and "b.csv" not in note
    assert "guess" not in ws.read("b.csv").note + ws.read("a.csv", read_as={"encoding": "cp1251"}).note


def test_a_slow_extraction_holds_up_no_other_file(ws, monkeypatch):
    begun, may_end = threading.Event(), threading.Event()
    extract = extraction.document

    def slowly(source):
        if source.artifact.path == "slow.html":
            begun.set()
            assert may_end.wait(60), "the other read waited for this one"
        return extract(source)

    for name in ("slow", "quick"):
        ws.put(f"{name}.html", f"<html><body><p>The {name} one.</p></body></html>")
    monkeypatch.setattr(extraction, "document", slowly)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(ws.read, "slow.html")
        assert begun.wait(60)
        assert "The quick one." in ws.read("quick.html").text
        may_end.set()
        assert "The slow one." in slow.result().text
