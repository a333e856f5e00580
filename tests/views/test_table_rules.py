"""What is a header, a total or a value. Most of these ask `examine`, from which the preview and SQL both start."""

import csv
import io
import json
import random

import pytest
from made_files import workbook

from workspace import InvalidInput
from workspace.views.decoded import DecodedText
from workspace.views.formats import records, table
from workspace.views.formats.ordering import misordered_example
from workspace.views.options import ReadAs

DATED = "day,what,amount\n" + "".join(f"2024-03-{13 + n},fee,{10 * n}.00\n" for n in range(1, 6))
NAMED = "town,n\nYork,1203\nKöln,457\nOslo,88\nBern,3011\n"


def examine(text, **options):
    found = table.examine(DecodedText.of(text), ReadAs(**options))
    assert not found.broken
    return found


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("region,q1,q2\nNorth,TBD,\nSouth,90,1\nEast,80,2\n", "region,q1,q2", 3),
        ("region,q1,q2\nNorth,TBD,TBD\nSouth,90,1\nEast,80,2\n", "region,q1,q2", 3),
        ("name,n\nAnn (away),(none)\nBob,1\nCy,2\n", "name,n", 3),
        (",q1,q2\nNorth,TBD,open\nSouth,90,1\nEast,80,2\n", "column1,q1,q2", 3),
        ("time,speed\n(s),(m/s)\n1,2\n3,4\n", "time,speed", 2),
        ("time,heat\ns,°C\n1,2\n3,4\n", "time,heat", 2),
        ("15 Jan 2024,SHOP,€4.50\n16 Jan 2024,CASH,€9.00\n", "column1,column2,column3", 2),
        ("2024-01-15,SHOP,pending\n2024-01-16,CASH,9.00\n2024-01-17,X,1.00\n", "column1,column2,column3", 3),
        ("2024-01-15,2024-01-16,4\n2024-01-17,2024-01-18,5\n", "column1,column2,column3", 2),
        ("Ann,n/a,\nBob,3,4\nCy,5,6\n", "column1,column2,column3", 3),
        ("food,Na\nsalt,39\nham,1\n", "food,Na", 2),
        ('day,what,n\n1,a,5\n2,b,7\n\n"No advice, ever."\n"All rights reserved."\nMade on Monday\n', "day,what,n", 2),
        ("+----+---+\n| id | n |\n+----+---+\n|  1 | 5 |\n|  2 | 7 |\n+----+---+\n2 rows in set\n", ",id,n,", 2),
        ("2024-01-15,4.5\n", "column1,column2", 1),
        ("place,1/22/20,1/23/20\nYork,1,2\nOslo,3,4\n", "place,1/22/20,1/23/20", 2),
        (
            "shop,Plan,,Actual,\n,qty,sum,qty,sum\na,1,10,2,20\nb,3,31,5,40\n",
            "shop,Plan qty,Plan sum,Actual qty,Actual sum",
            2,
        ),
        ("shop,Plan,,Left\n,qty,sum,\na,1,10,2\nb,3,31,5\n", "shop,Plan qty,Plan sum,Left", 2),
        ("Staff,,,\nmade,by,,HR\nsee,,,below\nName,Age,Team,Since\n" + "P,30,x,2001\n" * 5, "Name,Age,Team,Since", 5),
        ("a,b,c\n" + "1\t,x\t,y\t\n" * 30, "a,b,c", 30),
        ("a\tb\tc\nx, y\t\t\nz, w\t1\t\n", "a,b,c", 2),
    ],
)
def test_the_header_is_found_and_no_data_is_taken_for_it(text, names, rows):
    found = examine(text)
    assert (",".join(found.names), found.row_count) == (names, rows)


@pytest.mark.parametrize(
    ("text", "rows", "said"),
    [
        (DATED + "Yhteensä,,150.00\n", 5, "left out ('Yhteensä')"),
        (DATED + "\n本月合计,,140.00\n", 5, "left out ('本月合计')"),
        (DATED + ",Razem,150.00\nPrinted by us\n", 5, "2 rows left out ('Razem')"),
        (NAMED + "Összesen,4759\n", 4, "left out ('Összesen')"),
        (NAMED.replace(",", ";") + "Σύνολο;4.759,00\n", 4, "left out ('Σύνολο')"),
        (DATED + "-------\n5 entries\nin: 5, 150\n".replace(", 150", ""), 5, "left out"),
        (DATED + ",,,These figures are not advice.\n", 5, "left out ('These figures"),
        (DATED + "\nHoldings\nname,units\nACME,4\nINIT,9\n", 5, "another table left out; for that, read as header=9"),
        (DATED + "Account Total,,140.00\n", 6, "'Account Total' kept"),
        (NAMED + "Yhteensä,4700\n", 5, "'Yhteensä' kept"),
        ("k,n\na,10\nb,20\nc,30\nAlles,60\n", 4, "'Alles' kept"),
        (NAMED.replace("n\n", "n\nWorld,4759\n", 1), 5, "'World' kept"),
        ("k,n\na,1\nb,4\nNord,5\nc,2\nd,7\nSüd,9\n", 6, """2 rows where "k" is 'Nord' or 'Süd' kept"""),
        ("r,k,n\nN,a,1\nN,b,4\nN,,5\nS,c,2\nS,d,7\nS,,9\nW,e,3\n", 7, '2 rows where "k" is null kept'),
        (NAMED + "Netto,4759\nMwSt,904\nBrutto,5663\n", 7, "'Netto' or 'MwSt' or 'Brutto' kept"),
        (NAMED.replace("Oslo", "Maailma,4759\nOslo"), 5, "'Maailma' kept"),
        (DATED.replace(".00", ".25") + "2024-03-31,Monatssumme,151.25\n", 6, "'Monatssumme' kept"),
        (
            DATED + "\n2024-03-01,Anfangssaldo,7.00\n2024-03-31,Endsaldo,157.00\n",
            7,
            "'Anfangssaldo' or 'Endsaldo' kept",
        ),
        ("k,what,n\nx,a,12.50\nRazem,,12.50\n", 2, "'Razem' kept"),
        (DATED + "2024-03-19,,5000.00\n", 6, None),
        ("k,n\na,1\nb,2\nc,3\n", 3, None),
        (DATED + "2024-03-19,fee,150.00\n", 6, None),
        (NAMED + "Rome,2100\n", 5, None),
        ("name,town,n,m\nAnn,York,1,2\nBob,Oslo,5,3\n\nCy,Bern,,\n", 3, None),
    ],
)
def test_a_total_is_known_by_its_shape_and_its_arithmetic(text, rows, said):
    found = examine(text)
    remarks = "; ".join(remark for remark in found.remarks if "between cells" not in remark)
    assert found.row_count == rows
    assert said in remarks if said else not remarks


def test_a_total_of_a_long_file_is_named(monkeypatch):
    assert "'Netto' or 'MwSt' kept" in examine("k,n\n" + "row,17\n" * 3000 + "Netto,51000\nMwSt,9\n").remarks[0]
    monkeypatch.setattr(table, "WHOLE_CHARS", 4000)
    assert "'Yhteensä' kept" in examine("k,n\n" + "row,7\n" * 2000 + "Yhteensä,14000\n").remarks[0]


def test_ordinary_tables_lose_no_row():
    chance = random.Random(21)
    for _ in range(300):
        rows = [
            [chance.choice(["Ann", "Bob Lee", "Cy"]), chance.choice(["x", "y", "z", ""]), chance.randint(1, 5000)]
            for _ in range(chance.randint(1, 12))
        ]
        text = "name,kind,n\n" + "".join(f"{name},{kind},{n}\n" for name, kind, n in rows)
        assert examine(text).row_count == len(rows), text


def test_quoted_cells_keep_what_is_within_them():
    chance = random.Random(5)
    for _ in range(500):
        rows = [["".join(chance.choices('a,"\t \n=', k=chance.randint(0, 6))) for _ in range(3)] for _ in range(3)]
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
        parsed = records.rows(io.StringIO(text.getvalue(), newline=""), ",", '"', exact=True)
        assert [row.cells for row in parsed] == rows


SPELLINGS = [
    (["-39.43", "-0.", "500"], [-39.43, 0, 500]),
    (["100,25", "-,01", "1.000,00"], [100.25, -0.01, 1000]),
    (["£67.40", "+ £1,100.00", "£(3.00)"], [67.4, 1100, -3]),
    (["37000", "..", "–5"], [37000, None, -5]),
    (["R$ 1,50", "-R$ 2,25", "R$ 3"], [1.5, -2.25, 3]),
    (["89,162.28 SEK", "-1.00 SEK", "0"], [89162.28, -1, 0]),
    (["1,5 zł", "2,25- zł", "3 zł"], [1.5, -2.25, 3]),
    (['="1.5"', '"-1,100.00"\t', "\x1b[31m2\x1b[0m"], [1.5, -1100, 2]),
    (['="007"', "'0042", '"=""x"""'], ["007", "0042", "x"]),
    (['"buy  \t"', "\u00a0sell ", '\t"a;b" '], ["buy", "sell", "a;b"]),
    (["INV 100", "INV 101", "INV 7"], ["INV 100", "INV 101", "INV 7"]),
    (["1.5 M", "300", "2"], ["1.5 M", "300", "2"]),
    (["1.2.10", "1.3.11", "2.1.12"], ["1.2.10", "1.3.11", "2.1.12"]),
    (["25.03.24", "01.04.24", ""], ["2024-03-25", "2024-04-01", None]),
    (["25MAR2024", "02APR2024", ""], ["2024-03-25", "2024-04-02", None]),
    (["Monday, March 25, 2024", "Tuesday, April 2, 2024", ""], ["2024-03-25", "2024-04-02", None]),
    (["Mon, 25 Mar 2024 10:00:00 GMT", "", ""], ["2024-03-25 10:00:00+00", None, None]),
    (["2024年3月5日", "2024年12月25日", "-"], ["2024-03-05", "2024-12-25", None]),
    (["May 5, 2020, 10:10:57 PM", "Jun 1, 2020", ""], ["2020-05-05 22:10:57", "2020-06-01 00:00:00", None]),
    (
        ["2024-03-25 10:00:00 +0100", "2024-03-25 10:00:00 UTC", ""],
        ["2024-03-25 09:00:00+00", "2024-03-25 10:00:00+00", None],
    ),
]


def test_values_as_people_spell_them(ws):
    rows = zip("xyz", *(cells for cells, _ in SPELLINGS), strict=True)
    names = ["key", *(f"c{n}" for n in range(len(SPELLINGS)))]
    ws.put("a.csv", "".join(";".join(row) + "\n" for row in [names, *rows]))
    found = ws.query("a.csv", sql="FROM t", save_as="b.json")
    read = json.loads(ws.get("b.json"))
    assert [[row[name] for row in read] for name in names[1:]] == [values for _, values in SPELLINGS]
    assert '"c5": SEK left off' in found.note and "year last" in found.note


def test_padding_and_error_cells_late_in_a_long_file(ws, monkeypatch):
    monkeypatch.setattr(table, "WHOLE_CHARS", 4000)
    late = "buy\t,x,1\n\x1b[1mbuy\x1b[0m,x,1\n" + '="buy",x,#DIV/0!\n'
    ws.put("a.csv", "kind,k,n\n" + "sell,x,1\n" * 1000 + late + "sell,x,1\n" * 100)
    found = ws.query("a.csv", sql="SELECT count(*), sum(n) FROM t WHERE kind = 'buy'")
    assert found.text.endswith("\n3,2\n") and "#DIV/0!" in found.note


def test_the_preview_shows_values_as_sql_has_them(ws):
    ws.put("a.csv", 'Sales, in thousands\n\nname,zip,n\n"two  spaces \t",="007",1\n"first\nsecond",="008",2\n')
    assert ws.preview("a.csv").text.endswith("two  spaces,007,1\nfirst…,008,2\nAbove it: Sales in thousands")


@pytest.mark.parametrize(
    ("texts", "is_named"),
    [
        (["9", "10", "TBD"], True),
        (["€597.49", "$12.00"], True),
        (["5 kg", "12 kg"], True),
        (["27.03.2024", "03.01.2025"], True),
        (["9:05", "10:00"], True),
        (["9", "10", "TBD", "TBD", "TBD"], True),
        (["kr 1 200,50", "kr 90,00"], True),
        (["5-9", "10-14"], True),
        (["Jan 2024", "Apr 2023"], True),
        (["01/2024", "12/2023"], True),
        (["25/03", "02/04"], True),
        (["Q1 2024", "Q4 2023"], True),
        (["3 de marzo de 2024", "12 de enero de 2024"], True),
        (["Mon Mar 25 10:00:00 2024", "Fri Jan  5 10:00:00 2024"], True),
        (["2024/03", "2023/12"], False),
        (["-" * 100, "a " * 50], False),
        (["00501", "10115"], False),
        (["2024-03-25", "2024-04-03T10:00"], False),
        (["York", "Oslo", "7"], False),
    ],
)
def test_which_texts_the_alphabet_misorders(texts, is_named):
    assert bool(misordered_example(texts)) == is_named


def test_a_query_that_orders_such_text_names_the_column(ws):
    ws.put("a.csv", "id,v\n1,5 kg\n2,12 kg\n")
    ws.put(
        "b.json", [{"id": 1, "item": {"price": "9.5"}, "mixed": 9}, {"id": 2, "item": {"price": "10"}, "mixed": "-"}]
    )
    sql = "SELECT max(v), min(item.price), max(mixed) FROM t JOIN u USING (id)"
    note = ws.query("a.csv", sql=sql, tables={"u": "b.json"}).note
    assert all(f'"{name}"' in note for name in ("v", "price", "mixed")) and "alphabet" in note
    assert ws.query("b.json", sql="SELECT max(item.price::DOUBLE), min(id) FROM t").note == ""
    assert ".price is text" in ws.query("b.json", jq="max_by(.item.price).id").note
    assert ".mixed has text such as '-' beside numbers" in ws.query("b.json", jq="max_by(.mixed).id").note


def test_what_a_workbook_s_values_do_not_show(ws):
    def fill(book, sheet):
        sheet.merge_range("A1:A2", "region")
        sheet.merge_range("B1:C1", "Plan")
        sheet.merge_range("D1:E1", "Actual")
        sheet.write_row("B2", ["rate", "sales", "rate", "sales"])
        sheet.merge_range("A3:A4", "North")
        sheet.merge_range("C3:C4", "")
        sheet.write_column("B3", [0.075, 0.12, 0.5], book.add_format({"num_format": "0.0%"}))
        sheet.write_row("C3", [100, 1, 10])
        sheet.write_row("D4", [2, 25])
        sheet.write_row("A5", ["South"])
        sheet.write_row("C5", [7, 4])
        sheet.write_formula("E5", "=1/0", value="#DIV/0!")

    ws.put("a.xlsx", workbook(fill))
    sql = 'SELECT region, sum("Plan sales"), sum("Actual sales"), min("Plan rate") FROM t GROUP BY 1 ORDER BY 1'
    found = ws.query("a.xlsx", sql=sql)
    assert found.text.splitlines()[1:] == ["North,100,35,0.075", "South,7,,0.5"]
    for said in ("0.05 for 5%", "#DIV/0!", "merged cells"):
        assert said in found.note and said in ws.preview("a.xlsx").text
    assert "percentages" in ws.read("a.xlsx").note


def test_a_workbook_s_codes_durations_and_comments(ws):
    def fill(book, sheet):
        sheet.write_row("A1", ["zip", "worked"])
        sheet.write_column("A2", [501, 10115], book.add_format({"num_format": "00000"}))
        sheet.write_column("B2", [0.25, 1.5], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_comment("A2", "moved")

    found = ws.query(ws.put("a.xlsx", workbook(fill)), sql="FROM t")
    assert found.text == "zip,worked\n00501,06:00:00\n10115,36:00:00\n" and "comments" in found.note


def test_a_number_typed_as_text_is_not_taken_for_a_stored_one(ws):
    def sheet_of(*rows):
        return workbook(lambda book, sheet: [sheet.write_row(at, 0, row) for at, row in enumerate(rows)])

    german = sheet_of(["stored", "typed", "price"], [1.234, "1.200", "0,5"], [2, "7", "12,25"])
    assert ws.query(ws.put("a.xlsx", german), sql="FROM t LIMIT 1").text == "stored,typed,price\n1.234,1200,0.5\n"
    ws.put("b.xlsx", sheet_of(["stored", "typed"], [1.234, "1.200"], [2, "7"]))
    note = ws.query("b.xlsx", sql="FROM t").note
    assert '"typed": 1.200 is read with a decimal point' in note and '"stored"' not in note
    assert ws.query("b.xlsx", sql="FROM t LIMIT 1", read_as={"decimal": ","}).text.endswith("\n1.234,1200\n")
    assert "decimal=" in ws.query(ws.put("c.md", "|k|n|\n|-|-|\n|a|1.200|\n"), sql="SELECT n FROM t").note


def test_an_empty_export_is_refused_and_an_empty_log_has_no_lines(ws):
    with pytest.raises(InvalidInput, match="is empty"):
        ws.query(ws.put("a.xlsx", b""), sql="FROM t")
    assert ws.query(ws.put("a.log", b""), sql="FROM t").text == "n,line\n"


def test_formulas_that_were_never_calculated(ws):
    def fill(book, sheet):
        for number, row in enumerate([["item", "qty", "cost"], ["a", 2, "=B2*3"], ["b", 5, "=B3*3"]]):
            sheet.write_row(number, 0, row)
        sheet.write_row("A4", ["Kaikki", "=SUM(B2:B3)"])

    ws.put("a.xlsx", workbook(fill))
    assert "2 rows" in ws.preview("a.xlsx").text and "qty int" in ws.preview("a.xlsx").text
    with pytest.raises(InvalidInput, match=r'"cost": has formulas that were never calculated \(=B2\*3\)'):
        ws.query("a.xlsx", sql="SELECT sum(cost) FROM t")
