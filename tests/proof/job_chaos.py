"""Eight workers finish a queue of dependent jobs while they are killed and stopped.

Signals come from outside at any moment, and from the workers themselves in the middle of a job, which makes sure that
even a short run has takeovers and late workers. Run as a program, since it forks: job_chaos.py LOCATION NOTES.
"""

import glob
import itertools
import os
import random
import signal
import sys
import time
import traceback

from workspace import LeaseLost, OutcomeUnknown, Unavailable, Workspace

WORKERS = 8


def work(location, notes, slot, name, ttl):
    os.environ["WORKSPACE_CACHE"] += f"/host{slot}"
    ws = None
    while True:
        try:
            ws = ws or Workspace(location, agent=name)
            take_a_job(ws, ttl)
        except LeaseLost:
            with open(f"{notes}/late", "a") as file:
                print(name, file=file)
        except (Unavailable, OutcomeUnknown):  # it was stopped in the middle of a request, which timed out
            if "://" not in location:
                raise


def take_a_job(ws, ttl):
    queue = ws.queue("sums")
    with queue.claim(timeout=None, ttl=ttl) as job:
        number = job.payload
        total = number + sum(queue.get(earlier).result for earlier in job.after)
        if job.attempt == 1 and number % 20 in (3, 7):
            os.kill(os.getpid(), signal.SIGKILL if number % 20 == 3 else signal.SIGSTOP)
        with ws.transaction() as tx:
            tx.put(f"out/{number}", str(total))
            tx.append("all.jsonl", [number, total])
            tx.finish(job, total)


def start(location, notes, slot, name, ttl):
    if pid := os.fork():
        return pid
    try:
        work(location, notes, slot, name, ttl)
    finally:
        with open(f"{notes}/{name}.failure", "w") as file:
            traceback.print_exc(file=file)
        os._exit(1)


def main(location, notes):
    ttl, between_signals = (3, 1.5) if "://" in location else (0.3, 0.15)
    chance, names = random.Random(0), (f"w{number}" for number in itertools.count())
    pids = [start(location, notes, slot, next(names), ttl) for slot in range(WORKERS)]
    resume_at, kills, stops = {}, 0, 0
    try:
        # This process opens no workspace, so it goes on resuming workers even while a stopped one holds up the log.
        while not (os.path.exists(f"{notes}/enough") or glob.glob(f"{notes}/*.failure")):
            time.sleep(chance.uniform(0, 2 * between_signals))
            os.kill(chance.choice(pids), chance.choice([signal.SIGKILL, signal.SIGSTOP]))
            for slot, pid in enumerate(pids):
                changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
                if changed and os.WIFSTOPPED(status):
                    resume_at[pid] = time.monotonic() + 3 * ttl
                    stops += 1
                elif changed:
                    resume_at.pop(pid, None)
                    pids[slot] = start(location, notes, slot, next(names), ttl)
                    kills += 1
                elif resume_at.get(pid, float("inf")) < time.monotonic():
                    del resume_at[pid]
                    os.kill(pid, signal.SIGCONT)
        for pid in pids:  # the last of the late workers get their chance to do harm
            os.kill(pid, signal.SIGCONT)
        time.sleep(ttl)
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    print(kills, stops)


if __name__ == "__main__":
    main(*sys.argv[1:])
