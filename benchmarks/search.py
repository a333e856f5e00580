"""Searching between writes, for common words, and building the index. TEXTS sets the larger size, 100,000."""

import contextlib
import os
import shutil
import sqlite3
from functools import partial
from pathlib import Path

import tantivy
import texts
from timing import in_words, means, medians, row, run, table, timed

from workspace import Workspace
from workspace.search.analysis import analyser

MANY = int(os.environ.get("TEXTS", "100000"))


def filled(folder, count):
    with Workspace(folder, durable=False) as ws:
        texts.fill(ws, 0, count)
    return Workspace(folder)


def compare(work, ours, theirs):
    row(work, in_words(ours), in_words(theirs), f"{ours / theirs:.2f}")


def by_turns(folder):
    """A durable put, then a search that finds it, among 5,000 texts. The longer run includes writing the parts."""
    new = [texts.text(5000 + number) for number in range(1200)]
    with filled(f"{folder}/ours", 5000) as ws, contextlib.closing(sqlite3.connect(f"{folder}/fts.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(path, body, tokenize = 'porter unicode61')")
        with db:
            db.executemany("INSERT INTO texts VALUES (?, ?)", ((texts.path(n), texts.text(n)) for n in range(5000)))
        ws.search("first")
        query = "SELECT path, snippet(texts, 1, '', '', '…', 30) FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT 10"

        def ours(first, number):
            path = ws.put(texts.path(5000 + first + number), new[first + number]).path
            assert ws.search(f"note{5000 + first + number}x")[0].artifact.path == path

        def theirs(first, number):
            path = texts.path(5000 + first + number)
            with db:
                db.execute("INSERT INTO texts VALUES (?, ?)", (path, new[first + number]))
            assert db.execute(query, (f"note{5000 + first + number}x",)).fetchall()[0][0] == path

        table("a durable put and a search", "Workspace", "SQLite FTS5", "ratio")
        for first, count in ((0, 200), (200, 1000)):
            compare(f"the mean of {count:,}", *means(partial(ours, first), partial(theirs, first), count=count))


def tantivy_alone(folder, bodies, threads):
    """The same analyser, with each text's path and body stored. The texts are in memory already."""
    builder = tantivy.SchemaBuilder().add_text_field("path", stored=True, tokenizer_name="raw")
    Path(folder).mkdir()
    index = tantivy.Index(builder.add_text_field("body", stored=True, tokenizer_name="words").build(), folder)
    index.register_tokenizer("words", analyser())
    writer = index.writer(num_threads=threads)
    for number, body in enumerate(bodies):
        writer.add_document(tantivy.Document(path=texts.path(number), body=body))
    writer.commit()
    writer.wait_merging_threads()


def many(folder):
    """Building the index, and then searching it for three words that every text has."""
    bodies = list(map(texts.text, range(MANY)))
    with filled(f"{folder}/many", MANY) as large, filled(f"{folder}/few", 1000) as small:
        os.sync()
        table(f"building the index of {MANY:,} texts", "Workspace", "tantivy alone", "ratio")
        ours = timed(large.search, "first")
        for title, threads in (("with its default, a thread for each core", 0), ("with one thread", 1)):
            compare(title, ours, timed(tantivy_alone, f"{folder}/alone", bodies, threads))
            shutil.rmtree(f"{folder}/alone")

        def search(ws, ranks):
            for first in range(5):
                assert len(ws.search(" ".join(texts.WORDS[first + rank] for rank in ranks))) == 10

        small.search("first")
        table("a search for common words", f"among {MANY:,}", "among 1,000", "ratio")
        cases = {
            "one": [0],
            "three": [0, 1, 2],
            "five, which hardly a text has in that order": [0, 1, 2, 3, 4],
        }
        for title, ranks in cases.items():
            taken = medians(partial(search, large, ranks), partial(search, small, ranks), rounds=21)
            compare(title, *(seconds / 5 for seconds in taken))


if __name__ == "__main__":
    run(by_turns, many)
