import os

import fsspec
import pytest
from fsspec.tests import abstract

from workspace import Conflict, InvalidInput


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture
    def fs(self, connect):
        return fsspec.filesystem("workspace", location=connect(durable=False))

    @pytest.fixture
    def fs_path(self):
        return "folder"

    @pytest.fixture
    def supports_empty_directories(self):
        return False


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


def test_pandas_polars_and_duckdb_read_a_reference_and_write_a_path(ws, root, monkeypatch):
    import duckdb
    import pandas
    import polars

    uri = f"workspace://{ws.put('a.csv', 'id,total' + chr(10) + '1,5' + chr(10) + '2,7').ref}"
    frame = pandas.read_csv(uri, storage_options={"location": str(root)})
    monkeypatch.chdir(root)
    frame.to_csv("workspace://out/b.csv", index=False)
    assert ws.get("out/b.csv") == b"id,total\n1,5\n2,7\n"

    monkeypatch.chdir(root.parent)
    monkeypatch.setenv("WORKSPACE_URL", str(root))
    with fsspec.open(uri) as source, fsspec.open("workspace://out/c.parquet", "wb") as file:
        polars.read_csv(source).write_parquet(file)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register_filesystem(fsspec.filesystem("workspace"))
    assert database.sql(f"SELECT sum(total) FROM read_csv('{uri}')").fetchall() == [(12,)]
    for _ in range(2):
        database.sql("COPY (SELECT max(total) AS most FROM 'workspace://out/*.parquet') TO 'workspace://d.csv'")
    assert (ws.get("d.csv"), ws.stat("d.csv").version) == (b"most\n7\n", 2)


def test_nothing_newer_is_overwritten_and_nothing_partial_is_stored(ws, root):
    ws.put("a.txt", "1")
    options = {"location": os.fspath(root)}
    with fsspec.open("workspace://a.txt", "r", **options) as file:
        assert file.read() == "1"
    with pytest.raises(ZeroDivisionError), fsspec.open("workspace://a.txt", "w", **options) as file:
        file.write("half")
        file.write(1 / 0)
    assert ws.put("a.txt", "theirs").version == 2
    with pytest.raises(Conflict), fsspec.open("workspace://a.txt", "w", **options) as file:
        file.write("mine")
    with fsspec.open("workspace://a.txt", "a", **options) as file:
        file.write(" and more")
    assert ws.get("a.txt") == b"theirs and more"
    with pytest.raises(InvalidInput, match="no option"):
        fsspec.filesystem("workspace", locaton=root)


def test_it_acts_for_the_user_for_whom_it_was_made(ws, root):
    ws.put("ann.csv", "secret", user_id="ann")
    with ws.acting(user_id="bob"):
        systems = [fsspec.filesystem("workspace", location=location) for location in (str(root), ws)]
    for number, fs in enumerate(systems):
        fs.pipe(f"bob{number}", b"own")
        assert (fs.exists("ann.csv"), ws.stat(f"bob{number}").user_id) == (False, "bob")
    assert fsspec.filesystem("workspace", location=str(root)).exists("ann.csv")


def test_awkward_calls_lose_nothing(ws):
    import duckdb

    fs, first = fsspec.filesystem("workspace", location=ws), ws.put("d/a.txt", "1")
    fs.mv("workspace://d/a.txt", "d/a.txt")
    fs.mv("d/a.txt", "d/")
    with pytest.raises(IsADirectoryError):
        fs.rm("d")
    with pytest.raises(SystemExit), fs.open("d/a.txt", "w") as file:
        file.write("half")
        raise SystemExit
    assert (ws.stat("d/a.txt"), fs.cat_file(first.ref)) == (first, b"1")
    ws.put("d/a.txt", "2")
    with pytest.raises(Conflict):
        fs.pipe("d/a.txt", b"from the reference")
    for _ in range(2):
        with fs.open("marked.csv", "a", encoding="utf-8-sig") as file:
            file.write("x")
    assert ws.get("marked.csv") == "xx".encode("utf-8-sig")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register_filesystem(fs)
    database.sql("COPY (SELECT 1, unnest([1, 2]) AS k) TO 'workspace://p' (PARTITION_BY k, OVERWRITE_OR_IGNORE)")
    assert len(ws.list("p")) == 2
