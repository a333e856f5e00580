"""A task of seven steps is killed in its fourth, and a new process finishes it with no effect repeated.

python examples/resume.py [WORKSPACE]
"""

import os
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from pathlib import Path

from workspace import Workspace

STEPS = ["branch", "commit", "push", "pull request", "review", "merge", "announcement"]


def release(location, name, outside, die_in):
    ws = Workspace(location, agent="releaser")

    @ws.tool(once=True)
    def create(what, release):
        """Stands for an effect on the outside world, such as a call to GitHub."""
        with open(outside, "a") as world:
            print(what, file=world)
        return f"Created the {what}"

    def step(what):
        print(f"  running: {what}", flush=True)
        result = create(what, name)
        if what == die_in:
            os._exit(9)  # as `kill -9` would: after the effect, and before the step is saved
        return result

    with ws, ws.task(name) as task:
        for what in STEPS:
            task.step(what, step, what)
        task.finish("Released the new version")


def main(location):
    name = f"release-{uuid.uuid4().hex[:6]}"
    with tempfile.TemporaryDirectory() as scratch:
        location, outside = location or f"{scratch}/team", Path(scratch, "effects.txt")
        for title, die_in in (("First run, killed in step 4:", STEPS[3]), ("Second run:", "")):
            print(title, flush=True)
            subprocess.run([sys.executable, __file__, "--worker", location, name, outside, die_in], check=not die_in)
        effects = Counter(outside.read_text().splitlines())
        print(f"Effects: {effects.total()}, of which repeated: {effects.total() - len(effects)}")
        with Workspace(location) as ws:
            print(ws.memory.search("how did we release it?", kind="procedure")[0].text)


if __name__ == "__main__":
    release(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main("".join(sys.argv[1:2]))
