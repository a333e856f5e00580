"""Tables as people save them give the same answers as clean ones."""

import csv
import datetime
import io
import json

import pytest
import xlsxwriter

from workspace import InvalidInput
from workspace.views.formats import table

CLEAN = "name,zip,amount,day\nMüller,00501,1234.5,2024-03-25\nRené,10115,-0.25,2024-04-03\nAnn,80331,12.0,2024-12-01\n"
SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = "name;zip;amount;day\nMüller;00501;1.234,50;25.03.2024\nRené;10115;-0,25;03.04.2024\nAnn;80331;12;01.12.2024\n"
LEDGER = (
    'name,zip,amount,day\nMüller,00501,"$1,234.50",3/25/2024\nRené,10115,($0.25),4/3/2024\nAnn,80331,$12.00,12/1/2024\n'
)


@pytest.fixture
def ask(ws):
    def run(data, sql="FROM t", path="a.csv", **options):
        return ws.query(ws.put(path, data), sql=sql, **options)

    return run


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", SEMICOLONS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("export", CLEAN.replace(",", "\t").encode("utf-16")),
        ("a.txt", CLEAN.replace(",", "|").encode("cp1252")),
        ("a.csv", CLEAN.replace("\n", "\r")),
        ("a.csv", GERMAN),
        ("a.csv", LEDGER),
        ("a.csv", f"sep=;\n{SEMICOLONS}"),
        ("a.csv", f"Sales, by customer\n\nExported:,today\n{CLEAN}"),
        ("a.csv", f"Sales;;;\nState:;final;;\n;;;\n{SEMICOLONS};;;\nTotal;;1246.25;\nSource: ours;;;\n"),
        ("a.csv", CLEAN.replace("\nRené", "\n\n,,,\n  \nname,zip,amount,day\nRené") + "\n\n3 rows exported"),
        ("a.csv", CLEAN.replace(",", ", ")),
        ("a.csv", CLEAN.replace("\n", ",\n")),
        ("a.csv", CLEAN.replace("day\n", "day\n,,EUR,\n")),
        ("a.csv", f"Customer,,Order,\n{CLEAN}"),
    ],
)
def test_one_table_saved_in_many_ways(ask, ws, path, data):
    assert ask(data, path=path).text == CLEAN
    assert "3 rows, 4 columns" in ws.preview(path).text
    assert "name text, zip text, amount real, day date" in ws.preview(path).text


def test_the_preview_and_the_query_say_how_it_was_read(ask, ws):
    found = ask(f"Sales\n{GERMAN}Summe;;1.246,25;\n".encode("cp1252"))
    for said in ("semicolons", "header on line 2", "footer of 1 row left out ('Summe')"):
        assert said in found.note and said in ws.preview("a.csv").text
    assert "Windows-1252" in ws.preview("a.csv").text and "decimal commas" in ws.preview("a.csv").text


@pytest.mark.parametrize(
    ("data", "kept", "read_as", "settled"),
    [
        ("id,x\n1,03/04/2024\n2,05/06/2024\n", "03/04/2024", {"dates": "dmy"}, "2024-04-03"),
        ("id,x\n1,03/04/2024\n2,05/06/2024\n", "03/04/2024", {"dates": "mdy"}, "2024-03-04"),
        ("id;x\n1;12.500\n2;7\n", "12.500", {"decimal": ","}, "12500"),
        ("id;x\n1;12,500\n2;7\n", '"12,500"', {"decimal": ","}, "12.5"),
        ("id,x\n1,12.500\n2,7\n", "12.5", {"decimal": ","}, "12500"),
    ],
)
def test_a_doubt_is_named_and_the_caller_settles_it(ask, ws, data, kept, read_as, settled):
    doubtful = ask(data, "SELECT x FROM t LIMIT 1")
    assert doubtful.text == f"x\n{kept}\n"
    assert f"{next(iter(read_as))}=" in doubtful.note and f"{next(iter(read_as))}=" in ws.preview("a.csv").text
    assert "read as" not in ask(data, "SELECT id FROM t").note
    assert ask(data, "SELECT x FROM t LIMIT 1", read_as=read_as).text == f"x\n{settled}\n"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("a;b\n12.500;0,5\n", "a,b\n12500,0.5\n"),
        ("a,b\nyes,NA\nno,1\n", "a,b\nyes,\nno,1\n"),
        ("code,n\nNA,1\nDE,2\n", "code,n\nNA,1\nDE,2\n"),
        ("id,n\n123456789012345678901234567890,9007199254740993\n", None),
        ("phone,ip\n+4915112345678,192.168.100.200\n", None),
        ("country,2019,2020\nFR,1,2\nDE,3,4\n", None),
        ("1,5.5\n2,6.5\n3,7.5\n", "column1,column2\n1,5.5\n2,6.5\n3,7.5\n"),
        (",a,A\n0,x,y\n", "column1,a,A_2\n0,x,y\n"),
        ("price\n1,5\n2,25\n3\n", "price\n1.5\n2.25\n3.0\n"),
        ("name,city,note\nAnn,York,x\nBob Lee,,\n", None),
        ('a\tb\n"5 inch\t1\nx\t2\n', 'a,b\n"""5 inch",1\nx,2\n'),
        ("a,b\n", None),
        (
            "2024-01-15,-4.5,,A\n2024-01-16,1.5,7,B\n",
            "column1,column2,column3,column4\n2024-01-15,-4.5,,A\n2024-01-16,1.5,7,B\n",
        ),
        ("name,v,,\na,1,,\nb,2,,\nc,3,,check\n", "name,v,column4\na,1,\nb,2,\nc,3,check\n"),
        ("name,n\nA,10\nB,20\nTotal for May,30\n", "name,n\nA,10\nB,20\n"),
        ("name,n\nA,1\nB,2\nC,3\n,6\n", "name,n\nA,1\nB,2\nC,3\n"),
        ("firm,n\nShell,380\nBP,240\nTotal,200\n", None),
        ("paid\npaid\nopen\npaid\n", None),
        ("a@x.org\nb@x.org\n", "column1\na@x.org\nb@x.org\n"),
        ("name\nSmith, Jo\nDoe, Al\nRoe, Ed\n", 'name\n"Smith, Jo"\n"Doe, Al"\n"Roe, Ed"\n'),
        ("Konto;DE1\nSaldo;1,00\n\nTag;Betrag\n" + "1;-5,50\n" * 9, "Tag,Betrag\n" + "1,-5.5\n" * 9),
        ("What,,Sum\nStart,,1\nEnd,,2\n\na,b,c,d\nx,y,1,2\n", "a,b,c,d\nx,y,1,2\n"),
        ("a,b,c\nx,1,,\ny,2,,\n", "a,b,c\nx,1,\ny,2,\n"),
    ],
)
def test_values_stay_what_they_are(ask, data, expected):
    assert ask(data).text == (expected or data)


def test_overrides(ask):
    data = "x\na:b\n1:02\n3:04\nrest:0\n"
    assert ask(data, read_as={"delimiter": ":", "header": 2, "footer": 1, "types": "text"}).text == "a,b\n1,02\n3,04\n"
    assert ask("a,b\nTotal,1\nTotal,2\n", read_as={"footer": 0, "header": 0}).text.count("\n") == 4
    assert ask("a\nПривет\n".encode("cp1251"), read_as={"encoding": "cp1251"}).text == "a\nПривет\n"
    for wrong in ({"delimeter": ";"}, {"header": -1}, {"encoding": "nope"}, {"u.header": 1}, "csv"):
        with pytest.raises(InvalidInput):
            ask(data, read_as=wrong)


@pytest.mark.parametrize("data", ["a,b\n1,2\n3,4,5\n6,7\n", 'a,b\n1,2\n3,"4\n6,7\n'])
def test_a_broken_table_is_stored_and_the_line_is_named(ask, ws, data):
    with pytest.raises(InvalidInput, match="(?i)line 3"):
        ask(data)
    assert "ine 3" in ws.preview("a.csv").text
    assert ws.get("a.csv") == data.encode()


@pytest.mark.parametrize(("ending", "framed"), [("\n", False), ("\n", True), ("\r\n", True)])
@pytest.mark.parametrize(
    ("late", "sql", "expected"),
    [
        ("", "SELECT count(*), sum(n) FROM t", "2000,1999000"),
        ("k,00501\n", "SELECT n FROM t WHERE n::INT = 501 ORDER BY n", "00501\n501"),
        ("k,0.5\n", "SELECT sum(n) FROM t", "1999000.5"),
        ("k,N/A\n", "SELECT count(n), count(*) FROM t", "2000,2001"),
        ("k,123456789012345678901234\n", "SELECT max(n) FROM t", "123456789012345678901234"),
        (",\n\n", "SELECT count(*) FROM t", "2000"),
        ("key,n\n", "SELECT count(*) FROM t", "2000"),
        ("short\n", "SELECT count(*), count(n) FROM t", "2001,2000"),
    ],
)
def test_what_comes_after_the_sample_counts(ask, monkeypatch, ending, framed, late, sql, expected):
    monkeypatch.setattr(table, "WHOLE_CHARS", 4000)
    rows = [f"k,{n}\n" for n in range(2000)]
    data = "".join(['"A\ntitle"\n' * framed, "key,n\n", *rows[:1500], late, *rows[1500:], "\nTotal,1999000\n" * framed])
    assert ask(data.replace("\n", ending), sql).text.partition("\n")[2] == f"{expected}\n"


def workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()


def test_a_workbook(ask, ws):
    rows = [
        [name, code, float(amount), datetime.date.fromisoformat(day)]
        for name, code, amount, day in list(csv.reader(io.StringIO(CLEAN)))[1:]
    ]
    sales = [["Sales"], [], ["name", "zip", "amount", "day"], *rows, ["Total", None, 1246.25]]
    data = workbook(About=[["Read me"]], Sales=sales, Towns=[["zip", "town"], ["00501", "Holtsville"]])
    assert ask(data, path="book").text == CLEAN
    assert ask(data, "SELECT name, town FROM t JOIN towns USING (zip)").text == "name,town\nMüller,Holtsville\n"
    assert ask(data, "SELECT town FROM t", read_as={"sheet": "3"}).text == "town\nHoltsville\n"
    with pytest.raises(InvalidInput, match="About, Sales, Towns"):
        ask(data, read_as={"sheet": "Other"})
    assert all(word in ws.preview("book").text for word in ("3 sheets", "Towns", "Table t is Sales: 3 rows"))
    assert ws.read("book", page=3).text == "zip,town\n00501,Holtsville\n"
    assert ws.search("holtsville", prefix="book")[0].artifact.path == "book"


def test_csv_spectrum(ask, samples):
    files = sorted((samples / "csv-spectrum/csvs").iterdir())
    assert len(files) == 11
    for file in files:
        expected = json.loads((samples / "csv-spectrum/json" / f"{file.stem}.json").read_text())
        assert list(csv.DictReader(io.StringIO(ask(file).text, newline=""))) == expected, file.name


@pytest.mark.parametrize(("cell", "broken"), [('"open\n', False), ('"closed"early\n', True)])
def test_a_sample_that_ends_within_quotes_does_not_make_the_table_broken(ws, monkeypatch, cell, broken):
    monkeypatch.setattr(table, "WHOLE_CHARS", 4000)
    ws.put("a.csv", "n,note\n" + "1,a\n" * 200 + f"2,{cell}" + "more\n" * 200 + '"\n' + "3,b\n" * 2000)
    assert ("Broken" in ws.preview("a.csv").text) == broken
