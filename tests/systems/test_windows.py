"""Where Windows' streams, shell and open files differ. Most tests hold on every system."""

import ctypes
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from unittest import mock

import pytest
from helpers import traces, until

from workspace import Workspace
from workspace.backends import system
from workspace.store import config
from workspace.views import scratch

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


def test_arguments_arrive_as_they_are_and_text_leaves_as_it_is(cli, ws):
    text = "$$5 $PATH %PATH% 100%% ~ 日本 é"
    ws.put("a.md", "*\r\nline\n")
    cli("edit", "a.md", "*", text)
    assert cli("read", "a.md", input=b"").stdout == ws.get("a.md") == f"{text}\r\nline\n".encode()
    assert "日本".encode() in cli("stat", "日本", input=b"", code=3).stderr


def test_a_reader_that_stops_early_is_no_error(ws, root):
    ws.put("large", bytes(3_000_000))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "workspace", "-w", root, "get", "large"], **pipes) as child:
        child.stdout.read(10)
        child.stdout.close()
        assert child.stderr.read() == b""


@windows
def test_a_batch_file_is_found_and_gets_its_arguments_as_text(cli, ws, root, tmp_path):
    tools = tmp_path / "Program Files"
    tools.mkdir()
    (tools / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    # As with npm, there is a script for other systems beside the batch file.
    (tools / "npm").write_text("#!/bin/sh\n")
    (tools / "npm.cmd").write_text(f'@"{sys.executable}" "{tools / "show.py"}" %*\r\n')
    (root / "npm.cmd").write_text("@echo planted\r\n")
    environment = {"PATH": f"{tools};{os.environ['PATH']}"}
    arguments = ["install", "two words", "a&echo>injected", "", "x=1", "^|<", "end \\", 'say "hi" & exit']
    if not hasattr(ctypes.windll.ntdll, "wine_get_version"):  # Wine's cmd.exe expands what `%*` gave a second time
        arguments.append("a%20b%20c")
    assert json.loads(cli("run", "--", "npm", *arguments, env=environment).stdout.splitlines()[-1]) == arguments
    for refused in ("a\nb", "5% %path:~0,1%"):
        assert "cannot be given" in cli("run", "--", "npm", refused, env=environment, code=126).stderr
    assert not (root / "injected").exists()


def test_erasure_removes_the_index_files_that_this_process_has_open(ws, other, root):
    ws.put("secret", "zq9u " * 10)
    ws.put("kept", "kept")
    assert len(ws.search("zq9u")) == len(other.search("zq9u")) == 1
    assert (ws.erase("secret").remains, traces("zq9u", root)) == ((), [])
    assert (len(other.search("zq9u")), len(other.search("kept"))) == (0, 1)


@windows
@pytest.mark.parametrize("then", ["search", "gc"])
def test_erasure_names_the_index_files_that_another_process_has_open(ws, root, spawn, finish, then):
    def index_has_the_text():
        return any(b"zq9u" in file.read_bytes() for file in root.glob(".workspace/cache/index*/*/*"))

    ws.put("secret", "zq9u " * 10)
    searcher = spawn('print(len(ws.search("zq9u")))\nif input() == "search": print(len(ws.search("zq9u")))\ninput()')
    assert searcher.stdout.readline() == "1\n"
    (sentence,) = ws.erase("secret").remains
    assert "search index" in sentence and index_has_the_text()
    print(then, file=searcher.stdin, flush=True)
    if then == "search":
        assert searcher.stdout.readline() == "0\n"
    else:
        print(file=searcher.stdin, flush=True)
        finish(searcher)
        ws.gc()
    assert not index_has_the_text()


def test_the_copy_of_a_killed_query_is_swept_and_that_of_a_running_one_is_not(spawn, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    query = spawn("""
        from workspace.views.scratch import scratch
        with scratch() as folder, open(f"{folder}/copy", "w"):
            print()
            input()
    """)
    query.stdout.readline()
    scratch.sweep()
    assert len(list(temporary.glob("*/files/copy"))) == 1
    query.kill()
    query.wait()
    scratch.sweep()
    assert list(temporary.iterdir()) == []


def test_the_system_itself_puts_an_append_at_the_end(tmp_path):
    file = tmp_path / "log"
    file.write_bytes(b"one\n")
    descriptor = system.open_to_append(str(file))
    with open(file, "ab") as theirs:
        theirs.write(b"a person\n")
    system.write_all(descriptor, b"two\n")
    os.close(descriptor)
    assert file.read_bytes() == b"one\na person\ntwo\n"


def test_upgrading_and_compacting_replace_files_beneath_another_process(root, spawn):
    with mock.patch.object(config, "FORMAT", 1), Workspace(root) as ws:
        ws.put("log", "zq9u\n" + "line\n" * 4000)
    reader = spawn("""
        while input():
            with ws.open("log") as stream:
                print(stream.read(4).decode())
                input()
                stream.seek(-3, os.SEEK_END)
                print(stream.read().decode())
    """)

    def ask():
        print("go on", file=reader.stdin, flush=True)
        return reader.stdout.readline().strip()

    with Workspace(root) as ws:
        ws.upgrade()
        ws.edit("log", "zq9u", "head")
        with open(root / "log", "rb"):
            ws.append("log", "end")
        assert ask() == "head"
        assert (ws.gc(keep=1).pruned, ask()) == (2, "end")
        assert ((root / "log").read_bytes(), ws.verify().ok) == (ws.get("log"), True)
    assert traces("zq9u", root) == []


def test_a_damaged_catalog_is_replaced_and_erased_from_while_another_handle_has_it_open(ws, other, root):
    ws.put("zq9u", "secret")
    kept = ws.put("kept", "kept")
    assert len(other.list()) == 2
    with closing(sqlite3.connect(next(root.glob(".workspace/cache/catalog*.db")), isolation_level=None)) as db:
        db.execute("DELETE FROM heads")
    assert (ws.verify().ok, len(ws.list()), ws._access.store.database.private) == (True, 2, False)
    assert (ws.erase("zq9u").remains, traces("zq9u", root)) == ((), [])
    until(lambda: other.list() == [kept])
    ws.erase("kept")
    assert len(list(root.glob(".workspace/cache/catalog*.db*"))) == 3
