"""Workers that are killed and stopped at random while they write. Each notes what it was told in a file of its own.

Run as a program, since it forks: chaos.py LOCATION NOTES KILLS OPERATIONS.
"""

import contextlib
import functools
import glob
import json
import os
import random
import signal
import sys
import time
import traceback

from workspace import LeaseLost, Locked, NotFound, Unavailable, Workspace

WORKERS = 4


def counted(line, old):
    lines = old.splitlines(keepends=True)
    name, count = lines[line].split()
    lines[line] = b"%b %d\n" % (name, int(count) + 1)
    return b"".join(lines)


def work(location, notes, number):
    chance, me = random.Random(number), f"w{number}"
    os.environ["WORKSPACE_CACHE"] += f"/host{number % WORKERS}"
    file = os.open(f"{notes}/{me}.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    ws = Workspace(location, agent=me)

    def note(kind, began, artifact, data, fence=0):
        fields = [kind, began, time.monotonic(), artifact.path, artifact.version, artifact.ref, data, fence]
        os.write(file, json.dumps(fields).encode() + b"\n")

    for step in range(10**9):
        choice, began, path = chance.random(), time.monotonic(), f"f{chance.randrange(8)}"
        with contextlib.suppress(Locked, LeaseLost):
            if choice < 0.25:
                label = f"{me}-{step}"
                note("write", began, ws.put(path, label + " " * chance.choice([0, 0, 0, 9000])), label)
            elif choice < 0.4:
                written = ws.update("updated", lambda old: b"%d" % (int(old) + 1))
                note("write", began, written, str(written.version - 1))
            elif choice < 0.5:
                with ws.lock("locked", ttl=0.1, timeout=0.05) as lease:
                    written = ws.put("locked", str(value := int(ws.get("locked")) + 1))
                    note("write", began, written, str(value), lease.fence)
            elif choice < 0.502:
                ws.put(f"secret/{me}", "zq9u")
                with contextlib.suppress(NotFound, Unavailable):
                    # Later workers leave the ended locks in the log, where the test checks their order.
                    ws.erase("secret/") if chance.random() < 0.5 else ws.gc(prefix="" if number < 12 else "secret")
            elif choice < 0.6:
                label = f"{me}-{step}"
                note("append", began, ws.append("pruned/log", label + " " * chance.choice([0, 0, 9000]) + "\n"), label)
            elif choice < 0.65:
                note("edit", began, ws.update("pruned/counters", functools.partial(counted, chance.randrange(400))), "")
            elif choice < 0.655:
                with contextlib.suppress(Unavailable):
                    ws.gc(keep=chance.choice([1, 5]), prefix="pruned")
            else:
                head = ws.stat(chance.choice([path, "updated", "locked"]))
                note("read", began, head, ws.get(head).decode().strip())


def start(location, notes, number):
    if pid := os.fork():
        return pid
    try:
        work(location, notes, number)
    finally:
        with open(f"{notes}/w{number}.failure", "w") as file:
            traceback.print_exc(file=file)
        os._exit(1)


def main(location, notes, kills, operations):
    chance, done, stops = random.Random(0), 0, 0
    with Workspace(location) as ws:
        for path in ("updated", "locked", *(f"f{n}" for n in range(8))):
            ws.put(path, "0")
        ws.put("pruned/counters", "".join(f"{chance.getrandbits(100):x} 0\n" for _ in range(400)))
    numbers = list(range(WORKERS))
    pids = [start(location, notes, number) for number in numbers]
    try:
        while (
            done < kills or sum(map(os.path.getsize, glob.glob(f"{notes}/*.jsonl"))) < 120 * operations
        ):  # bytes a line
            if glob.glob(f"{notes}/*.failure"):
                break
            time.sleep(chance.uniform(0, 1.2 if "://" in location else 0.25))
            slot = chance.randrange(WORKERS)
            if chance.random() < 0.2:
                os.kill(pids[slot], signal.SIGSTOP)
                time.sleep(0.25)
                os.kill(pids[slot], signal.SIGCONT)
                stops += 1
            else:
                os.kill(pids[slot], signal.SIGKILL)
                os.waitpid(pids[slot], 0)
                done, numbers[slot] = done + 1, numbers[slot] + WORKERS
                pids[slot] = start(location, notes, numbers[slot])
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    print(done, stops)


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
