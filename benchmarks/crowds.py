"""How many syncs a crowd's durable commits take, on a disk whose sync takes 5 ms."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

from timing import row, run, table, timed

from workspace import Workspace
from workspace.backends import disk

COMMITS = 100
processes = multiprocessing.get_context("spawn")


def slow_the_disk(syncs):
    def sync(_):
        time.sleep(0.005)
        with syncs.get_lock():
            syncs.value += 1

    disk.sync_file = sync


def write(ws, writer):
    for number in range(COMMITS):
        ws.put(f"{writer}/{number}.txt", "A line.\n")


def report(who, writers, syncs, seconds):
    row(
        who,
        f"{syncs.value / (writers * COMMITS):.2f}",
        f"{writers * COMMITS / seconds:.0f}",
        0.25 if writers > 1 else "",
    )


def threads(scratch):
    for count in (1, 16):
        with Workspace(f"{scratch}/{count}") as ws, ThreadPoolExecutor(count) as pool:
            slow_the_disk(syncs := processes.Value("i"))
            seconds = timed(lambda: list(pool.map(write, [ws] * count, range(count))))  # noqa: B023
        report("1 thread" if count == 1 else f"{count} threads", count, syncs, seconds)


def _process(folder, writer, syncs, turns):
    with Workspace(folder) as ws:
        slow_the_disk(syncs)
        turns.wait()
        write(ws, writer)
        turns.wait()


def eight_processes(scratch):
    Workspace(scratch).close()
    syncs, turns = processes.Value("i"), processes.Barrier(9, timeout=300)
    children = [processes.Process(target=_process, args=(scratch, writer, syncs, turns)) for writer in range(8)]
    for child in children:
        child.start()
    turns.wait()
    report("8 processes", 8, syncs, timed(turns.wait))
    for child in children:
        child.join()


if __name__ == "__main__":
    table("writers", "syncs for each commit", "commits a second", "target")
    run(threads, eight_processes)
