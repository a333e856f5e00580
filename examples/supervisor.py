"""A supervisor hands chapters to four workers, one of which dies. Each chapter is still counted exactly once.

python examples/supervisor.py [WORKSPACE]
"""

import os
import subprocess
import sys
import tempfile
import uuid

from workspace import Workspace

CHAPTERS = 12
FATAL_CHAPTER = 3


def work(location, book, name):
    with Workspace(location, agent=name) as ws:
        queue = ws.queue(book)
        while job := queue.claim(timeout=None):
            with job:
                chapter = job.payload["chapter"]
                words = len(ws.get(job.payload["text"]).split())
                if chapter == FATAL_CHAPTER and job.attempt == 1:
                    print(f"{name} dies in chapter {chapter}", flush=True)
                    os._exit(9)  # as `kill -9` would
                with ws.transaction() as tx:  # the output and the end of the job are one commit
                    tx.put(f"{book}/counts/{chapter}.json", {"words": words})
                    tx.finish(job, words)


def supervise(ws):
    book = f"book-{uuid.uuid4().hex[:6]}"
    queue = ws.queue(book)
    chapters = []
    for number in range(1, CHAPTERS + 1):
        text = ws.put(f"{book}/chapters/{number}.txt", "word " * 1000 * number)
        chapters.append(queue.add({"chapter": number, "text": text}))  # the text goes by reference
    reports = ws.queue(f"{book}-report")
    reports.add("add them up", after=chapters)

    command = [sys.executable, __file__, "--worker", ws.location, book]
    workers = [subprocess.Popen([*command, f"worker-{number}"]) for number in range(1, 5)]
    try:
        report = reports.claim(timeout=240)  # it is ready once every chapter is done
    finally:
        for worker in workers:
            worker.terminate()
            worker.wait()
    if report is None:
        sys.exit("The workers did not finish.")

    with report:
        done = [queue.get(chapter) for chapter in report.after]
        for job in done:
            print(f"chapter {job.payload['chapter']:>2}: {job.result:>6,} words, by {job.agent}, attempt {job.attempt}")
        ws.put(f"{book}/total.json", {"words": sum(job.result for job in done)})
    counts = ws.list(f"{book}/counts")
    print(f"Outputs: {len(counts)}, of which repeated: {sum(count.version - 1 for count in counts)}")


def main(location):
    with tempfile.TemporaryDirectory() as scratch, Workspace(location or f"{scratch}/team", agent="supervisor") as ws:
        supervise(ws)


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main("".join(sys.argv[1:2]))
