"""Previews, slices and queries on large outputs. Every ratio is between runs that alternate within this one.

python benchmarks/views.py [MEGABYTES]
"""

import functools
import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import medians

from workspace import Workspace

ROUNDS = 3
TOWNS = ["York", "Köln", "Oslo", "São Paulo", "Springfield"]

COLD_PREVIEW = """
import sys, time
started = time.perf_counter()
from workspace import Workspace
Workspace(sys.argv[1]).preview(sys.argv[2])
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(time.perf_counter() - started, *peak)
"""
BARE_SQL = "import duckdb, sys; print(duckdb.sql(sys.argv[2].replace(' t ', f' {sys.argv[1]!r} ')).fetchall())"
BARE_JQ = "import jq, sys; print(jq.compile(sys.argv[2]).input_text(open(sys.argv[1], encoding='utf-8').read()).all())"
SQL = "SELECT town, sum(amount) FROM t GROUP BY town ORDER BY town"


def records(count):
    chance = random.Random(1)
    for number in range(count):
        day, note = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}", f"order {chance.getrandbits(160):x}"
        amount = round(chance.random() * 1000, 2)
        yield {"id": number, "day": day, "town": chance.choice(TOWNS), "amount": amount, "note": note}


def repeated(header, line, size):
    block = "".join(f"{line(record)}\n" for record in records(min(50_000, size // 100))).encode()
    yield header.encode()
    yield from [block] * max(1, round(size / len(block)))


def fill(ws, size):
    def row(record):
        return ",".join(map(str, record.values()))

    def logged(record):
        level = "INFO" if record["id"] % 997 else "ERROR"
        return f"{record['day']} 12:00:00 {level} [{record['town']}] {record['note']}"

    for name, length in (("large", size), ("small", 1_000_000)):
        ws.put(f"{name}.csv", repeated("id,day,town,amount,note\n", row, length))
        ws.put(f"{name}.jsonl", repeated("", functools.partial(json.dumps, ensure_ascii=False), length))
    ws.put("large.log", repeated("", logged, size))
    ws.put("medium.jsonl", repeated("", json.dumps, size // 10))
    ws.put("small.json", list(records(40_000)))


def python(*arguments):
    return subprocess.run([sys.executable, "-c", *map(str, arguments)], check=True, capture_output=True).stdout


def main(size):
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
        fill(ws, size)
        print("| artifact | size | preview in a new process | its peak memory | last page ÷ first |")
        print("|---|---|---|---|---|")
        for path in ("large.csv", "large.jsonl", "large.log"):
            runs = [python(COLD_PREVIEW, folder, path).split() for _ in range(ROUNDS)]
            seconds, peak = statistics.median(float(run[0]) for run in runs), max(int(run[1]) for run in runs)
            first, last = medians(*(functools.partial(ws.read, path, page=page) for page in (1, -1)), rounds=21)
            megabytes = ws.stat(path).size / 1e6
            print(f"| {path} | {megabytes:.0f} MB | {seconds:.2f} s | {peak / 1000:.0f} MB | {last / first:.2f} |")

        print("\n| query | size | ours | bare engine | allowed: 1.5 × bare + 0.1 s |\n|---|---|---|---|---|")
        for path, language, text in (
            *((path, "sql", SQL) for path in ("small.csv", "large.csv", "small.jsonl", "large.jsonl")),
            ("small.json", "jq", "max_by(.amount).id"),
            ("medium.jsonl", "jq", "select(.id == 7).town"),
        ):
            ours, bare = medians(
                functools.partial(ws.query, path, **{language: text}),
                functools.partial(python, BARE_SQL if language == "sql" else BARE_JQ, Path(folder, path), text),
            )
            verdict = f"{1.5 * bare + 0.1:.2f} s, {'met' if ours <= 1.5 * bare + 0.1 else 'missed'}"
            megabytes = ws.stat(path).size / 1e6
            print(f"| {language} on {path} | {megabytes:.0f} MB | {ours:.2f} s | {bare:.2f} s | {verdict} |")


if __name__ == "__main__":
    main(int(float(sys.argv[1]) * 1e6) if len(sys.argv) > 1 else 500_000_000)
