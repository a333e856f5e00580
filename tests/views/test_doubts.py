"""What an answer's note must name: every total among the rows, a doubtful header, and what was not counted."""

import contextlib
import gzip
import random
import sqlite3

import pytest
from made_files import old_workbook, workbook

from workspace import InvalidInput
from workspace.views.decoded import DecodedText
from workspace.views.formats import table
from workspace.views.options import ReadAs

TOWNS = "town,n\nYork,1203\nKöln,457\nOslo,88\nBern,3011\n"
SECTIONS = """Trades,Header,Kind,Currency,Symbol,Time,Quantity,Proceeds
Trades,Data,Order,USD,AAPL,2024-03-01,10,-1700
Trades,Data,Order,USD,AAPL,2024-03-05,-5,900
Trades,SubTotal,,USD,AAPL,,5,-800
Trades,Data,Order,USD,MSFT,2024-03-06,2,-800
Trades,SubTotal,,USD,MSFT,,2,-800
Trades,Total,,USD,,,,-1600
Dividends,Header,Currency,Date,Amount
Dividends,Data,USD,2024-03-14,1.5
Dividends,Data,USD,2024-03-15,2.4
"""


def examine(text, **options):
    return table.examine(DecodedText.of(text), ReadAs(**options))


def remarks(text, **options):
    return "; ".join(examine(text, **options).remarks)


def lines(text):
    return text.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "k,n\nBrand,1204\nGeneric,880\nLocal,16\nTotal: All,2100\nTotal: Account,2100\nTotal: Search,2084\n",
            """3 rows where "k" is 'Total: All' or 'Total: Account' or 'Total: Search' kept""",
        ),
        (lines("k,n a,1204 b,880 c,16 Kaikki,2100 Tili,2100 Haku,2084"), "'Kaikki' or 'Tili' or 'Haku' kept"),
        (
            lines("s,kind,of,n T,Data,A,-17 T,Data,A,9 T,SubTotal,A,-8 T,Data,M,-8 T,SubTotal,M,-8 T,Total,,-16"),
            """3 rows where "kind" is 'SubTotal' or 'Total' kept""",
        ),
        (lines("k,n East,30 a,10 b,20 West,12 a,5 b,7 Total,42"), "'East' or 'West' kept"),
        (lines("k,n East,30 a,15 b,15 Mid,8 a,8 West,12 a,5 b,7"), "'East' or 'Mid' or 'West' kept"),
        (lines("k,n East,30 F,21 a,5 b,16 V,9 c,2 d,7 West,11 F,11 a,3 b,8"), "5 rows where"),
        (lines("k,n a,1 b,4 Nord,5 c,8 Ost,8 d,2 e,7 Süd,9"), "'Nord' or 'Ost' or 'Süd' kept"),
        (lines("k,n a,1 b,4 a,5 c,2 d,7 c,9"), "2 rows on lines 4, 7 ("),
        (TOWNS + "Keskiarvo,1189.75\n", "'Keskiarvo' kept"),
        (TOWNS + "Keskiarvo,1190\nYhteensä,4759\n", "'Keskiarvo' or 'Yhteensä' kept"),
        (lines("k,n a,1 b,2 c,4 Average,2"), "'Average' kept"),
        (lines("k,of,n a,x,1 b,y,2 c,z,4 Snitt,,2.3"), "'Snitt' kept"),
    ],
)
def test_every_total_and_mean_is_named_by_what_sets_it_apart(text, said):
    assert said in remarks(text)


@pytest.mark.parametrize(
    ("text", "is_said"),
    [
        ("k,n East,30.3 a,10.1 b,20.1 West,12.6 a,5.3 b,7.4 Total,42.9", True),
        ("k,n East,30 a,10 b,20 Total,30", True),
        ("k,n East,30 a,10 b,20 West,12 a,5 b,7 Total,42", False),
        ("k,n,price a,10,1 b,20,2 c,5,6 Total,35,3", False),
    ],
)
def test_the_total_betrays_subtotals_that_cannot_be_named(text, is_said):
    assert ("a multiple of 'Total'" in remarks(lines(text))) == is_said


def test_subtotals_are_sought_in_the_column_that_is_overcounted():
    text = "k,n,p,q,r East,30,4,3,9 a,10,3,8,7 b,20,9,2,8 West,12,6,1,5 a,5,4,9,6 b,7,8,7,3 Total,42,5,4,6"
    assert "'East' or 'West' kept" in remarks(lines(text))


@pytest.mark.parametrize("opens", [False, True])
def test_the_subtotals_of_a_long_table_are_all_counted(opens):
    chance = random.Random(3)
    rows = []
    for group in range(600):
        amounts = [chance.randint(1, 10**6) for _ in range(3)]
        items = [f"item,{amount}" for amount in amounts]
        total = f"Yhteensä r{group},{sum(amounts)}"
        rows += [total, *items] if opens else [*items, total]
    assert """600 rows where "k" contains 'Yhteensä' kept""" in remarks("\n".join(["k,n", *rows]))


def test_ordinary_tables_are_seldom_doubted():
    chance = random.Random(8)
    doubted = 0
    for _ in range(300):
        rows = [f"P{n},Total Wine,{chance.randint(1, 500)}" for n in range(chance.randint(4, 12))]
        doubted += "kept" in remarks("\n".join(["name,shop,n", *rows]))
    assert doubted <= 9


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_table_that_follows_with_no_gap_is_left_out(is_padded):
    text = "".join(line + "," * (7 - line.count(",")) * is_padded + "\n" for line in SECTIONS.splitlines())
    said = remarks(text)
    assert "another table left out; for that, read as header=8" in said
    assert """where "Header" is 'SubTotal'""" in said and "'Total'" in said
    assert examine(text, header=8).row_count == 2


def test_short_rows_of_words_are_no_table():
    assert examine(lines("name,town,n Ann,York,1 Bob,Oslo,2 Cy,Bern Di,Rome Ed,Graz,5")).row_count == 5


@pytest.mark.parametrize(
    ("text", "is_doubted"),
    [
        ("Ann,York Bob,Oslo Cy,Bern", True),
        ("ann,YORK bob,Oslo ann,Bern", True),
        ("name,town Ann,York Bob,Oslo", False),
        ("Name,Code Ann,X1 Bob,Y2", False),
        ("Name,Age Ann,30 Bob,41", False),
    ],
)
def test_a_header_of_words_over_words_may_be_data(text, is_doubted):
    assert ("header=0" in remarks(lines(text))) == is_doubted
    assert not remarks(lines(text), header=1)


def test_a_merged_heading_and_serial_dates(ws):
    def fill(book, sheet):
        sheet.merge_range("A1:B1", "Pollster")
        sheet.write_row("C1", ["start_date", "salary"])
        sheet.write_row("A2", [1, "Acme", 45376, 45000])
        sheet.write_row("A3", [2, "Init", 45377.75, 52000])

    ws.put("a.xlsx", workbook(fill))
    sql = "SELECT Pollster, salary, DATE '1899-12-30' + floor(start_date)::INT FROM t"
    found = ws.query("a.xlsx", sql=sql)
    assert found.text.splitlines()[1:] == ["1,45000,2024-03-25", "2,52000,2024-03-26"]
    assert '"Pollster": this heading may also span the next column, "column2"' in found.note
    assert '"start_date": numbers that may be' in found.note and "salary" not in found.note


def test_an_old_workbook(ws):
    ws.put("a.xls", old_workbook([["town", "n"], ["Köln", 1.5], ["York", 2]]))
    found = ws.query("a.xls", sql="SELECT min(town), sum(n) FROM t")
    assert found.text.endswith("\nKöln,3.5\n") and "an error cell reads as empty" in found.note


def test_a_report_on_few_lines(ws):
    cases = '<testcase name="a"/>' * 40 + '<testcase name="b"><failure/></testcase>'
    ws.put("a.xml", f'<testsuite>{cases}\n<testcase name="c"><error/></testcase></testsuite>')
    assert ws.grep("<testcase ", "a.xml").note.startswith("2 matching lines with 42 matches")
    assert "42 tests, 1 failed, 1 error, 0 skipped" in ws.preview("a.xml").text
    with pytest.raises(InvalidInput, match=r"a\.xml is xml"):
        ws.query("a.xml", jq=".")


def test_what_was_passed_over_is_named_with_its_place_or_cause(ws):
    ws.put("a.md", 'Schema:\n{"type": "array", "items": "objects"}\nResult:\n[{"id": 1},\n{"id": 2}]\n')
    assert "read lines 4-5" in ws.query("a.md", jq="length").note
    ws.put("a.gz", gzip.compress(b"word\n" * 1000)[:-12])
    assert "cannot be unpacked" in ws.grep("word", glob="*.gz").note


@pytest.mark.parametrize(
    ("name", "cells", "said"),
    [
        ("at", ["2024-03-31T23:30:00-07:00", "2024-03-15T10:00:00-07:00"], "in UTC"),
        ("at", ["2024-03-31 20:30:00 -0400", "2024-03-15 10:00:00 -0400"], "in UTC"),
        ("at", ["2024-03-31 20:30:00", "2024-03-15 10:00:00"], ""),
        ("python", ["3.10", "3.9", "3.1"], "3.10 and 3.1 are the same number"),
        ("app_version", ["3.10", "3.9"], "for versions, read as types=text"),
        ("conversion", ["3.10", "3.9", "30", "3"], ""),
        ("town", ["Ko\u0308ln", "York"], "nfc_normalize"),
        ("town", ["Köln", "York"], ""),
    ],
)
def test_values_that_compare_otherwise_than_they_look(ws, name, cells, said):
    ws.put("t.csv", f"{name},n\n" + "".join(f"{cell},7\n" for cell in cells))
    note = ws.query("t.csv", sql=f'SELECT count(DISTINCT "{name}") FROM t').note
    assert said in note if said else not note


def test_a_column_in_several_currencies_is_named(ws):
    def fill(book, sheet):
        sheet.write_row(0, 0, ["item", "mixed", "dollars"])
        for row, code in enumerate(['"$"#,##0', "#,##0 [$€-407]", '"CHF "0.00', "[$-409]0.0"], 1):
            sheet.write(row, 0, f"thing {row}")
            sheet.write(row, 1, 100 + row, book.add_format({"num_format": code}))
            sheet.write(row, 2, 200 + row, book.add_format({"num_format": "[$$-409]0" if row % 2 else "\\$0"}))

    ws.put("t.xlsx", workbook(fill))
    assert "several currencies ($, CHF, €)" in ws.query("t.xlsx", sql="SELECT sum(mixed) FROM t").note
    assert not ws.query("t.xlsx", sql="SELECT sum(dollars) FROM t").note


def test_a_sqlite_table_that_ignores_case_is_named(ws, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "t.db")) as database:
        database.executescript("CREATE TABLE a (who text collate nocase); INSERT INTO a VALUES ('Ann'), ('ann')")
    ws.put("t.db", tmp_path / "t.db")
    assert "COLLATE NOCASE" in ws.query("t.db", sql="SELECT count(*) n FROM t WHERE who = 'ann'").note
    assert ws.query("t.db", sql="SELECT count(*) n FROM t WHERE who COLLATE NOCASE = 'ann'").text == "n\n2\n"
