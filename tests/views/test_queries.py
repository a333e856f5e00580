import json
import os
import socket

import pytest

from workspace import Conflict, Corrupt, InvalidInput, Locked
from workspace.views import sandbox
from workspace.views.workers import confinement

RECORDS = [{"id": n, "name": f"n{n}", "owner": {"login": f"u{n % 3}"}} for n in range(100)]
LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)


@pytest.fixture
def ws(ws):
    ws.put("a.json", RECORDS)
    return ws


def test_jq_gives_compact_json_a_result_a_line(ws):
    found = ws.query("a.json", jq='.[:2][] | {id, "é": .owner.login} # a comment')
    assert (found.text, found.truncated, found.note) == ('{"id":0,"é":"u0"}\n{"id":1,"é":"u1"}\n', False, "")
    assert found.artifact == ws.stat("a.json")


@pytest.mark.parametrize(
    ("path", "data"),
    [("b.jsonl", LINES), ("b.json", LINES), ("B", f"\n{LINES}\n".replace("\n", "\r\n").encode("utf-16"))],
)
def test_json_lines_by_any_name(ws, path, data):
    ws.put(path, data)
    assert ws.query(path, jq="select(.id == 7).name").text == '"n7"\n'
    assert ws.query(path, jq="[inputs.id] | add").text == "4950\n"
    assert ws.query(path, jq="[., inputs] | length * 49.5").text == "4950\n"
    assert ws.query(path, jq="length").text == ws.query(path, jq=". | length", read_as={"slurp": True}).text == "100\n"
    assert ws.query(path, jq="length", read_as={"slurp": False}).text == "3\n" * 100
    assert ws.query(path, sql="SELECT count(*) n FROM t WHERE owner.login = 'u0'").text == "n\n34\n"
    assert "JSON Lines" in ws.preview(path).text


@pytest.mark.parametrize("padding", [0, 90_000])
def test_large_integers_and_strings_stay_exact(ws, padding):
    huge = 123456789012345678901234567
    first = json.dumps({"a": 1, "b": 1.5, "c": 1, "day": "03-04-2024", "pad": "x" * 60})
    last = json.dumps({"a": huge, "b": 9007199254740993, "c": 2.5, "day": "05-04-2024", "late": {"n": huge}})
    ws.put("b.jsonl", f"{first}\n" * (padding + 1) + last)
    assert ws.query("b.jsonl", jq="select(.late) | [.a, .b]").text == f"[{huge},9007199254740993]\n"
    for column, value in {"a": huge, "b": 9007199254740993, "c": 2.5, "late.n": huge, "day": "05-04-2024"}.items():
        assert ws.query("b.jsonl", sql=f"SELECT {column} x FROM t WHERE day LIKE '05%'").text == f"x\n{value}\n"


def test_a_key_of_several_types_and_a_comment_after_the_statement(ws):
    art = ws.put("b.jsonl", '{"level": 30, "m": "é;"}\n{"level": "error", "m": "b"}\n')
    assert ws.query(art, sql="SELECT m FROM t WHERE level = 'error' OR m = 'é;'; -- both").text == "m\né;\nb\n"


def test_a_wrong_name_gets_the_right_ones(ws):
    for jq in (".[0].nmae", "map(.nmae)", ".[] | .nmae | ascii_upcase"):
        with pytest.raises(InvalidInput, match=r"did you mean .\[\].name.*id, name, owner"):
            ws.query("a.json", jq=jq)
    with pytest.raises(InvalidInput, match="id, name, owner"):
        ws.query("a.json", jq=".name")
    assert "no key idd" in ws.query("a.json", jq="max_by(.idd).name").note
    assert "login" in ws.query("a.json", jq=".[0].login").note
    assert ws.query("a.json", jq="map({n: .id}) | max_by(.n).n").note == ""
    with pytest.raises(InvalidInput, match='"id", "name", "owner"'):
        ws.query("a.json", sql="SELECT nmae FROM t")
    with pytest.raises(InvalidInput, match="t has"):
        ws.query("a.json", sql="FROM repos")


@pytest.mark.parametrize("question", [{"jq": ".[]"}, {"sql": "FROM t ORDER BY id DESC"}, {"jq": "."}])
def test_a_long_result_comes_in_pages(ws, question):
    whole, text, offset = ws.query("a.json", **question).text, "", 0
    while offset is not None:
        page = ws.query("a.json", offset=offset, max_chars=1500, **question)
        assert len(page.text) <= 1500 and page.truncated == (f"offset {page.next_offset}" in str(page))
        text, offset = text + page.text, page.next_offset
    assert text == whole and len(whole) > 2000


@pytest.mark.parametrize("path", ["out.csv", "out.tsv", "out.json", "out.jsonl", "out.parquet"])
def test_a_join_is_saved_whole_with_its_inputs_as_parents(ws, path):
    users = ws.put("users.csv", "login:city\nu0:York\nu1:Köln\nu2:Oslo\n")
    sql = "SELECT id, city, id + 12345678901234567890123 AS big FROM t JOIN u ON owner.login = u.login ORDER BY id"
    found = ws.query("a.json", sql=sql, tables={"u": users}, read_as={"u.delimiter": ":"}, save_as=path, max_chars=60)
    assert (found.truncated, found.saved) == (True, ws.stat(path))
    assert found.saved.parents == (ws.stat("a.json").ref, users.ref) and found.saved.ref in str(found)
    back = ws.query(path, sql="SELECT count(*) n, min(city) c, max(big) b FROM t")
    assert back.text == "n,c,b\n100,Köln,12345678901234567890222\n"
    assert "city" in ws.preview(path).text and "100" in ws.preview(path).text


def test_saving_is_a_write_like_any_other(ws, other):
    assert ws.query("a.json", jq=".[]", save_as="b.jsonl", max_chars=10).saved.media_type == "application/jsonl"
    assert list(map(json.loads, ws.get("b.jsonl").splitlines())) == RECORDS
    with pytest.raises(Conflict):
        ws.query("a.json", jq=".", save_as="b.jsonl", if_version=0)
    with other.lock("c"), pytest.raises(Locked):
        ws.query("a.json", jq=".", save_as="c")


def test_a_query_reaches_nothing_of_the_host(ws, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "planted")
    for name in ("secret.json", "secret.jq"):
        (tmp_path / name).write_text('"planted"' if name.endswith("json") else 'def f: "planted";')
    assert ws.query("a.json", jq="[$ENV, env]").text == "[{},{}]\n"
    search = f'{{search: "{tmp_path}"}}'
    for jq in (f'import "secret" as $s {search}; $s', f'include "secret" {search}; f', "1) | (2"):
        with pytest.raises(InvalidInput, match="does not compile"):
            ws.query("a.json", jq=jq)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for sql in (
            f"FROM read_text('{tmp_path}/secret.json')",
            f"FROM '{tmp_path}/secret.json'",
            f"FROM glob('{tmp_path}/*')",
            f"FROM read_csv('http://127.0.0.1:{server.getsockname()[1]}/a.csv')",
            f"COPY t TO '{tmp_path}/written'",
            f"WITH w AS (COPY t TO '{tmp_path}/written') FROM w",
            f"ATTACH '{tmp_path}/written'",
            "SET enable_external_access = true; FROM t",
            "INSTALL httpfs",
            "SELECT getenv('PLANTED')",
        ):
            with pytest.raises(InvalidInput) as refusal:
                ws.query("a.json", sql=sql)
            assert "planted" not in str(refusal.value)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda ws: ws.query("a.json", jq="last(range(1e18))", timeout=1),
        lambda ws: ws.query("a.json", sql="SELECT sum(hash(range)) FROM range(1000000000000000)", timeout=1),
        lambda ws: ws.grep("(a+)+$", ws.put("b", "a" * 80 + "!"), timeout=1),
    ],
)
def test_what_runs_away_is_stopped_in_time(ws, call):
    with pytest.raises(InvalidInput, match="time limit of 1 s"):
        call(ws)
    assert ws.query("a.json", jq="length").text == "100\n"


@pytest.mark.skipif(not os.path.exists("/proc"), reason="only Linux enforces the limit")
@pytest.mark.parametrize(
    "question",
    [
        {"jq": '("x" * 1000000) as $s | [range(1e9) | $s + tostring]'},
        {"sql": "SELECT list(repeat('x', 1000000) || range) FROM range(99999)"},
    ],
)
def test_what_takes_too_much_memory_is_stopped(ws, monkeypatch, question):
    monkeypatch.setattr(sandbox, "MEMORY_BYTES", 600_000_000)
    with pytest.raises(InvalidInput, match="memory limit"):
        ws.query("a.json", timeout=300, **question)


@pytest.mark.parametrize(
    "options",
    [{}, {"jq": ".", "sql": "FROM t"}, {"jq": ""}, {"jq": ".["}, {"sql": "SELEC"}, {"jq": ".", "timeout": None}]
    + [{"sql": "FROM t", "tables": {name: "a.json"}} for name in ("T", "a b")]
    + [{"sql": "SELECT " + "abs(" * 3000 + "1" + ")" * 3000}, {"jq": "." * 30_000}, {"jq": ".", "save_as": "../x"}],
)
def test_a_bad_query(ws, options):
    with pytest.raises(InvalidInput) as refusal:
        ws.query("a.json", **options)
    assert refusal.value.hint and len(str(refusal.value)) < 2000


def test_broken_and_damaged_input(ws, root):
    ws.put("b.jsonl", LINES + '{"id": oops}\n' + LINES)
    for question in ({"jq": ".id"}, {"sql": "SELECT count(id) FROM t"}):
        with pytest.raises(InvalidInput, match="b.jsonl.*line 10[12]"):
            ws.query("b.jsonl", **question)
    for blob in (root / ".workspace/blobs").iterdir():
        blob.write_bytes(blob.read_bytes().replace(b"n7", b"n8"))
    for question in ({"jq": "."}, {"sql": "FROM t"}):
        with pytest.raises(Corrupt):
            ws.query("b.jsonl", **question)


@pytest.mark.parametrize("confined", sorted({False, confinement.is_available()}))
def test_sql_cannot_write_to_the_blob_that_it_reads(ws, root, monkeypatch, confined):
    monkeypatch.setattr(confinement, "is_available", lambda: confined)
    art = ws.put("b.jsonl", LINES * 3)
    (blob,) = (root / ".workspace/blobs").iterdir()
    assert ws.query(art, sql="SELECT count(*) n FROM t").text == "n\n300\n"
    for options in ("", "(USE_TMP_FILE false)"):
        with pytest.raises(InvalidInput):
            ws.query(art, sql=f"WITH w AS (COPY (SELECT 1) TO '{blob}' {options}) FROM w")
    assert ws.get(art).decode() == LINES * 3


@pytest.mark.skipif(not confinement.is_available(), reason="needs Landlock")
def test_a_confined_process_changes_nothing_outside(spawn, finish, tmp_path):
    (tmp_path / "inside").mkdir()
    (tmp_path / "file").write_text("kept")
    child = spawn(
        """
        from workspace.views.workers.confinement import confine
        os.chdir(sys.argv[1]); confine("inside"); open("inside/new", "w").close()
        for harm in (lambda: open("file", "a"), lambda: os.truncate("file", 0), lambda: os.unlink("file")):
            try:
                harm()
            except OSError:
                print(open("file").read())
        """,
        tmp_path,
    )
    assert finish(child) == ["kept\n" * 3]


def test_json_accept(ws, samples):
    files = sorted((samples / "json-accept").iterdir())
    assert len(files) == 95
    for file in files:
        art = ws.put("b.json", file)
        assert "Broken" not in ws.preview(art).text and "JSON" in ws.preview(art).text, file.name
        assert json.loads(ws.query(art, jq=".").text) == json.loads(file.read_bytes()), file.name


@pytest.mark.parametrize(
    ("name", "shown", "question", "answer"),
    [
        (
            "org_repos.json",
            ["100 objects", "forks 0"],
            {"jq": "[length, max_by(.forks).name]"},
            '[100,"job-dsl-plugin"]',
        ),
        ("replicasets.json", ["items [12]", "containers"], {"jq": ".items | length"}, "12"),
        (
            "earthquakes.json",
            ["[1,707]", "mag 2"],
            {"jq": ".features | max_by(.properties.mag).properties.place"},
            '"22km NNE of Hualian, Taiwan"',
        ),
        ("citm_catalog.json", ["performances [243]", "184 keys"], {"jq": ".performances | length"}, "243"),
        ("gsm8k_test.jsonl", ["1,319 records", "question"], {"sql": "SELECT count(*) FROM t"}, "1319"),
        (
            "birdstrikes.csv",
            ["10,000 rows", '"Cost Total $" int'],
            {"sql": 'SELECT sum("Cost Total $") FROM t'},
            "40545276",
        ),
        (
            "ergebnisse_2021.csv",
            ["18,818 rows", "line 10"],
            {"sql": "SELECT Prozent FROM t WHERE Gebietsart = 'Bund' AND Gruppenname = 'SPD' AND Stimme = 2"},
            "25.742707",
        ),
        ("pollster-stats-full.xlsx", ["2 sheets", '"538 Grade"'], {"sql": "SELECT count(*) FROM t"}, "517"),
    ],
)
def test_one_preview_and_one_query_answer_a_question_about_a_real_output(ws, samples, name, shown, question, answer):
    art = ws.put(name, samples / "outputs" / name)
    preview, found = str(ws.preview(art)), ws.query(art, **question)
    assert all(words in preview for words in shown) and len(preview) <= 1500
    assert found.text.splitlines()[-1] == answer
    assert len(preview) + len(str(found)) < 2000


def test_the_word_inputs_in_a_string_or_a_variable_is_not_the_builtin(ws):
    ws.put("a.jsonl", '{"name": "raw inputs", "inputs": [1, 2]}\n{"name": "(., inputs)", "inputs": []}\n')
    for jq, answer in {
        'select(.name == "raw inputs") | .inputs[1]': "2\n",
        'select(.name == "(., inputs)") | .inputs': "[]\n",
        ".inputs as $inputs | $inputs | length": "2\n0\n",
        "[., inputs] | length": "2\n",
    }.items():
        assert ws.query("a.jsonl", jq=jq).text == answer
