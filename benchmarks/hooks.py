"""Hooks as whole processes, beside `workspace list` and a bare walk, in a git work tree. The argument is its size."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from sync import walk
from timing import in_words, row, table, timed

ROUNDS = 15
WORKSPACE = [sys.executable, "-P", "-m", "workspace"]


def run(*command, text=""):
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def hook(event, tool, arguments, call):
    fields = {"session_id": "s", "cwd": os.getcwd(), "tool_response": {"stdout": "ok"}, "tool_use_id": str(call)}
    message = json.dumps({**fields, "hook_event_name": event, "tool_name": tool, "tool_input": arguments})
    assert "systemMessage" not in run(*WORKSPACE, "hooks", "run", "claude", text=message)


def one_round(number):
    """Each call changes one file."""
    file = Path(f"0/0/{number}.txt").resolve()
    times = {"list": timed(run, *WORKSPACE, "list", "0/0"), "walk": timed(walk, ".")}
    for tool, arguments in (("Edit", {"file_path": str(file)}), ("Bash", {"command": "make"})):
        times[tool, "before"] = timed(hook, "PreToolUse", tool, arguments, number)
        file.write_text(f"{tool} {number}")
        times[tool, "after"] = timed(hook, "PostToolUse", tool, arguments, number)
    return times


def measure(files):
    for number in range(files):
        os.makedirs(folder := f"{number // 1000}/{number // 20 % 50}", exist_ok=True)
        Path(f"{folder}/{number}.txt").write_text(f"text {number}")
    Path(".gitignore").write_text("build/\n*.log\n*.pyc\n/dist\n")
    run("git", "init", "-q")
    run(*WORKSPACE, "init")
    os.rename(".git", ".workspace/outer")  # or the bare walk would be of git's files too
    Path(".git").write_text("gitdir: .workspace/outer\n")
    rounds = [one_round(number) for number in range(ROUNDS)]
    assert run(*WORKSPACE, "history", "0/0/0.txt").count("claude-") == 2
    median = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
    print(f"{files:,} files. `workspace list`: {in_words(median['list'])}. A bare walk: {in_words(median['walk'])}.\n")
    table("hook", "time", "as a share of `list`", "of its target")
    for tool, moment in itertools.product(("Edit", "Bash"), ("before", "after")):
        took = median[tool, moment]
        target = 0.6 * median["list"] + (2 * median["walk"] if tool == "Bash" else 0)
        name = f"{moment} {'an edit' if tool == 'Edit' else 'a command'}"
        row(name, in_words(took), f"{took / median['list']:.2f}", f"{took / target:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        os.chdir(root)
        measure(int(sys.argv[1]) if sys.argv[1:] else 20_000)
        os.chdir(os.path.dirname(root))
