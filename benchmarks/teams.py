"""What a job costs, how soon an idle worker gets one, and what a crowd does to a lock and to a writer.

JOBS sets the length of the long queue.
"""

import multiprocessing
import os
import random
import statistics
import threading
import time

import texts
from timing import in_words, means, row, run, table, timed

from workspace import Workspace

LENGTHS = (100, int(os.environ.get("JOBS", 100_000)))
TAKEN = 1000
TURN = 50


def verdict(figure, target):
    return f"{target}, {'met' if figure <= target else 'missed'}"


def jobs(folder):
    """Each queue is topped up between turns, so that it keeps its length."""
    from persistqueue import SQLiteAckQueue

    table("jobs in the queue", "claim and finish", "durable put", "ratio", "target", "persist-queue", "add", "its put")
    for length in LENGTHS:
        with Workspace(f"{folder}/{length}", durable=False) as filling:
            for number in range(length):
                filling.queue("q").add({"page": number})
        theirs = SQLiteAckQueue(f"{folder}/theirs{length}", auto_commit=True)
        for number in range(length):
            theirs.put({"page": number})
        os.sync()
        with Workspace(f"{folder}/{length}") as ws:
            put, ours, peer, add, peer_add = _job_times(ws, theirs)
        theirs.close()
        times = (in_words(peer), in_words(add), in_words(peer_add))
        row(f"{length:,}", in_words(ours), in_words(put), f"{ours / put:.2f}", verdict(ours / put, 3), *times)


def _job_times(ws, theirs):
    queue = ws.queue("q")
    contents = [texts.text(number) for number in range(TAKEN)]

    def take(_):
        with queue.claim() as job:
            job.finish({"seen": job.payload["page"]})

    return means(
        lambda n: ws.put(texts.path(n), contents[n]),
        take,
        lambda n: theirs.ack(theirs.get()),
        lambda n: queue.add({"page": n}),
        lambda n: theirs.put({"page": n}),
        count=TAKEN,
        turn=TURN,
    )


def _idle_worker(location, count, woken):
    with Workspace(location) as ws:
        for _ in range(count):
            job = ws.queue("q").claim(timeout=None)
            woken.send(time.time())
            job.finish()


def waking(folder, count=40):
    """From the call of `add` in one process to the return of `claim` in another, which has long been idle."""
    reader, writer = multiprocessing.Pipe()
    delays = []
    with Workspace(folder) as ws:
        worker = multiprocessing.get_context("spawn").Process(target=_idle_worker, args=(folder, count + 1, writer))
        worker.start()
        for _ in range(count + 1):
            time.sleep(random.uniform(0.6, 0.7))  # by then it polls at its slowest
            began = time.time()
            ws.queue("q").add("x")
            delays.append(reader.recv() - began)
        worker.join()
    del delays[0]  # which waited for the process to start
    table("an idle claimer has its job after", "slowest of 40", "target in ms")
    row(in_words(statistics.median(delays)), in_words(max(delays)), verdict(max(delays) * 1000, 50))


def _crowd(ws, size):
    """Seconds from the moment at which all are let go until the last has had the lock."""
    start = threading.Barrier(size + 1)

    def take():
        start.wait()
        with ws.lock("m", timeout=None):
            ws.put("m", "x")

    threads = [threading.Thread(target=take) for _ in range(size)]
    for thread in threads:
        thread.start()
    return timed(lambda: (start.wait(), [thread.join() for thread in threads]))


def crowd(folder):
    """A grant, a write under it and its release. Small and large crowds take turns, with 1,000 grants each."""
    small, large = [], []
    with Workspace(folder) as ws:
        for _ in range(3):
            small.append(sum(_crowd(ws, 10) for _ in range(100)) / 1000)
            large.append(_crowd(ws, 1000) / 1000)
    ratio = statistics.median(large) / statistics.median(small)
    table("a grant among 10 threads", "among 1,000", "ratio", "target")
    row(in_words(statistics.median(small)), in_words(statistics.median(large)), f"{ratio:.2f}", verdict(ratio, 2))


def _puts_beside(ws, idle):
    """The mean seconds of a put while so many threads wait for a job."""
    queue = ws.queue("q")
    threads = [threading.Thread(target=lambda: queue.claim(timeout=None).finish()) for _ in range(idle)]
    for thread in threads:
        thread.start()
    time.sleep(1)
    (put,) = means(lambda n: ws.put("m", str(n)), count=200)
    for _ in threads:
        queue.add("stop")
    for thread in threads:
        thread.join()
    return put


def idlers(folder):
    with Workspace(folder) as ws:
        rounds = [(_puts_beside(ws, 0), _puts_beside(ws, 200)) for _ in range(3)]
    alone, beside = map(statistics.median, zip(*rounds, strict=True))
    table("a put alone", "beside 200 idle claimers", "ratio")
    row(in_words(alone), in_words(beside), f"{beside / alone:.2f}")


if __name__ == "__main__":
    run(jobs, waking, crowd, idlers)
