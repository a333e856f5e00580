"""Review, undo and the past, in a small workspace and in one with a long history."""

import itertools
import os
import random

from timing import in_words, means, row, run, table

from workspace import Workspace

LARGE = int(os.environ.get("ARTIFACTS", 100_000))
VERSIONS = 10


def name(number):
    return f"{number // 100:04}/{number:06}.md"


def text(number, version):
    return f"# File {number}\n\nversion {version}\n\nstatus: open\n"


def filled(folder, count):
    """Each file gets its versions in turn, and the snapshot is made half way."""
    ws = Workspace(folder, durable=False)
    for version in range(VERSIONS):
        if version == VERSIONS // 2:
            ws.snapshot("half")
        for start in range(0, count, 1000):
            with ws.acting(agent=f"agent-{start % 7}"), ws.transaction() as tx:
                for number in range(start, start + 1000):
                    tx.put(name(number), text(number, version))
    ws.close()
    return Workspace(folder)


def work(ws, count, label):
    """Twenty files, each of which another agent then changes too."""
    numbers = random.Random(label).sample(range(count), 20)
    with ws.acting(agent="coder", label=label):
        for number in numbers:
            ws.edit(name(number), "# File", "# The file")
    for number in numbers:
        ws.update(name(number), lambda old: old + b"seen\n")


def review(scratch):
    sides = [(filled(f"{scratch}/small", 1000), 1000), (filled(f"{scratch}/large", LARGE), LARGE)]
    taken = {"reviewing 20 files, with the diff": [0, 0], "undoing them": [0, 0]}
    rounds = 20
    for label, (side, (ws, count)) in itertools.product(map(str, range(rounds)), enumerate(sides)):
        work(ws, count, label)
        calls = (lambda _: ws.review(by="coder", label=label).diff(), lambda _: ws.undo(by="coder", label=label))  # noqa: B023
        for totals, seconds in zip(taken.values(), means(*calls, count=1), strict=True):
            totals[side] += seconds / rounds
    for what, (small, large) in taken.items():
        row(what, in_words(large), f"{large / small:.2f} x among 1,000", "2 x")

    ws, chance = sides[1][0], random.Random(0)
    past = ws.at("half")
    for what, call, count in [
        ("a read through `at`", lambda handle: handle.get(name(chance.randrange(LARGE))), 2000),
        ("a folder of 100 through `at`", lambda handle: handle.list(f"{chance.randrange(LARGE // 100):04}"), 200),
        ("every file through `at`", lambda handle: handle.list(), 3),
    ]:
        now, then = means(lambda _: call(ws), lambda _: call(past), count=count, turn=1 + count // 20)  # noqa: B023
        row(what, in_words(then), f"{then / now:.2f} x the present", "3 x")
    for handle, _ in sides:
        handle.close()


if __name__ == "__main__":
    table(f"among {LARGE:,} files and {LARGE * VERSIONS:,} versions", "measured", "ratio", "target")
    run(review)
