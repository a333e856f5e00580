"""Lines as a table, globs, context, and previews that lead to the point."""

import random

import pytest

from workspace import InvalidInput, NotFound
from workspace.views import viewer


def test_any_text_is_a_table_of_lines(ws):
    ws.put("a.log", 'INFO a,"b\r\n\n\x1b[31mWARN\x1b[0m {"line": 1}\n'.replace("line", "k") * 40_000 + "WARN last")
    ws.put("b.html", "<h1>One</h1><p>Two")
    ws.put("c.csv", "a,b\n1,2\n")
    sql = (
        "SELECT count(*), count(*) FILTER (line LIKE 'WARN %'), max(n), arg_min(line, n), arg_max(line, n),"
        " (SELECT max(line) FROM u), (SELECT min(line) FROM v) FROM t"
    )
    found = ws.query("a.log", sql=sql, tables={"u": "b.html", "v": "c.csv"}, read_as={"v.format": "text"})
    assert found.text.splitlines()[1] == '120001,40001,120001,"INFO a,""b",WARN last,Two,"1,2"'
    assert "n and line" in found.note


def test_a_nested_array_gets_a_hint_that_works(ws):
    ws.put("a.json", {"data": {"items": [{"name": "a", "owner": {"id": 1}}, {"name": "b", "owner": {"id": 2}}]}})
    note = ws.query("a.json", sql="SELECT count(*) FROM t").note
    with pytest.raises(InvalidInput, match="unnest"):
        ws.query("a.json", sql="SELECT name FROM t")
    assert (
        ws.query("a.json", sql=f"SELECT max(name) n, sum(owner.id) s {note.partition('use ')[2]}").text == "n,s\nb,3\n"
    )


def test_a_glob_as_the_target_of_sql(ws, monkeypatch):
    inputs = [ws.put("in/a.csv", "k,n\nx,1\n"), ws.put("in/b.csv", "N;k;extra\n2,5;y;e\n")]
    ws.put("in/deeper/c.csv", "k,n\nx,100\n")
    ws.put("other/in/d.csv", "k,n\nx,100\n")
    found = ws.query("in/*.csv", sql="SELECT file, n, extra FROM t ORDER BY 1", save_as="out.csv")
    assert found.text == "file,n,extra\nin/a.csv,1.0,\nin/b.csv,2.5,e\n"
    assert found.saved.parents == tuple(one.ref for one in inputs) and found.artifact is None
    assert "2 files" in found.note and '"extra" is not in in/a.csv' in found.note and "in/b.csv was read" in found.note
    with pytest.raises(NotFound):
        ws.query("in/*.tsv", sql="FROM t")
    monkeypatch.setattr(viewer, "_MAX_FILES", 2)
    with pytest.raises(InvalidInput, match="More than 2 files"):
        ws.query("in/**/*.csv", sql="FROM t")


def test_a_glob_as_the_target_of_jq(ws):
    ws.put("r[1].json", {"n": 1})
    ws.put("r2.json", "{'n': 2}")
    assert ws.query("r*.json", jq="[$file, .n]").text == '["r2.json",2]\n["r[1].json",1]\n'
    assert ws.query("r*.json", jq="[inputs.n] | add").text == "3\n"
    assert ws.query("r[1].json", jq=".n").text == "1\n"
    ws.put("r3.json", '{"n": ')
    with pytest.raises(InvalidInput, match="r3.json is not valid"):
        ws.query("r*.json", jq="[inputs.n]")


def test_context_is_what_grep_would_show(ws):
    chance = random.Random(3)
    for _ in range(40):
        lines = chance.choices(["hit", "a", "b", "c", ""], k=chance.randint(1, 30))
        context = chance.randint(1, 3)
        near = [n for n in range(len(lines)) if "hit" in lines[max(0, n - context) : n + context + 1]]
        expected = "".join(
            ("--\n" if n != near[0] and n - 1 not in near else "")
            + f"{n + 1}{':' if lines[n] == 'hit' else '-'} {lines[n]}\n"
            for n in near
        )
        assert ws.grep("hit", ws.put("a", "\n".join(lines) + "\n"), context=context).text == expected


def test_context_across_blocks_and_pages(ws):
    ws.put("a", "1234567\n" * 2**17 + "hit\nafter\n" + "x\n" * 9 + "hit")
    first = ws.grep("hit", "a", context=1, max_chars=50)
    assert (first.text, first.next_offset) == ("131072- 1234567\n131073: hit\n131074- after\n", 1)
    assert ws.grep("hit", "a", context=1, offset=1).text == "131083- x\n131084: hit\n"
    with pytest.raises(InvalidInput):
        ws.grep("hit", "a", context=101)


def test_no_view_shows_or_matches_colour(ws):
    coloured = "\x1b[31mFAILED\x1b[0m t::\x1b[1mb\x1b[0m\n" * 20 + "\x1b[1mx" * 500 + "needle"
    ws.put("a.log", coloured)
    assert ws.grep("FAILED t::b", "a.log").note == "20 matching lines"
    assert f"(offset {coloured.index('needle')})" in ws.grep("needle", "a.log").text
    text, offset = "", 0
    while offset is not None:
        page = ws.read("a.log", offset=offset, max_chars=97)
        text, offset = text + page.text, page.next_offset
    assert text == "FAILED t::b\n" * 20 + "x" * 500 + "needle" and "colour" in page.note
    assert ws.read("a.log", read_as={"format": "text"}).text == coloured


PASSING = '<testcase name="reports an Error: none"/>\n' * 80
FAILING = '<testcase classname="c" name="real">\n<failure>empty range\n at x</failure></testcase>\n'
HUNK = "@@ -1,99 +1,99 @@\n" + "--- old\n+++ new\n" * 99
FILLER = "INFO all is well\n" * 100


@pytest.mark.parametrize(
    ("path", "text", "shown"),
    [
        (
            "report",
            f'<?xml version="1.0"?>\n<testsuite>\n{PASSING}{FAILING}<testcase><skipped/></testcase></testsuite>',
            "82 tests, 1 failed, 1 skipped\n84: c real: empty range at x",
        ),
        ("cut.xml", f"<testsuites>{FAILING}{PASSING}<test", "broken at line 84"),
        (
            "changes",
            f"diff --git a/x.py b/x.py\nnew file mode 1\n--- /dev/null\n+++ b/x.py\n{HUNK}--- y.c\n+++ y.c\n{HUNK}",
            "2 files, +198 -198\n1: x.py +99 -99, new\n204: y.c +99 -99",
        ),
        (
            "a.py",
            'class A:\n    """\n    def no():\n    """\n    async def go(self):\n' + "        raise KeyError\n" * 99,
            "1: class A\n5:  async def go(self)\nOpening",
        ),
        (
            "a.c",
            "static int *find(char *s)\n{\n" + "  if (x) {\n    call(a);\n  }\n" * 99 + "}\nvoid end(void) {\n}\n",
            "1: static int *find(char *s)\n301: void end(void)\nOpening",
        ),
        (
            "feed.xml",
            "<feed>" + '<item id="7"><title>First</title></item>' * 99 + "</feed>",
            'feed\n item ×99 @id="7"\n  title ×99 "First"',
        ),
        ("get.log", "start\n" + "".join(f"\r\x1b[K{n}% {'#' * n}" for n in range(101)) + "\nsaved\n", "start\n100% #"),
        ("long.log", FILLER + "".join(f"\r{n / 10}%" for n in range(1001)) * 9 + "\nsaved\n", "100.0%\nsaved"),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_a_preview_leads_to_the_point(ws, path, text, shown):
    found = ws.preview(ws.put(path, text)).text
    assert shown in found and "like errors" not in found


@pytest.mark.parametrize(
    ("line", "is_error"),
    [
        ("ValueError: bad", True),
        ("Caused by: java.io.IOException", True),
        ("src/a.c:3:1: error: expected ;", True),
        ("a.ts(3,1): error TS2304: no name", True),
        ("FAILED t.py::test_a", True),
        ("[error] disk full", True),
        ("calling getLastError() now", False),
        ("    raise TypeError('no')", False),
        ("    except KeyError: pass", False),
        ("t.py::test_error[ValueError] PASSED", False),
        ("Compiling src/error.rs and std::error::Error", False),
        ("copied ERROR.md with --on-error: skip", False),
        ("12 passed, 0 failed, error: none", False),
    ],
)
def test_a_name_is_no_error(ws, line, is_error):
    assert ("like errors" in ws.preview(ws.put("a.log", f"{FILLER}{line}\n{FILLER}")).text) == is_error
