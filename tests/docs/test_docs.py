import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROJECT
from workspace.cli.main import COMMANDS, SECTIONS

from workspace import Workspace

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def examples(language):
    found = {page.name: re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}
    runnable = {name: [one for one in blocks if not one.startswith(("make", "pip"))] for name, blocks in found.items()}
    return [pytest.param("\n".join(blocks), id=name) for name, blocks in runnable.items() if blocks]


@pytest.mark.parametrize("code", examples("python"))
def test_the_python_examples_run(code, tmp_path):
    for _ in range(2 if "list_orders" in code else 1):  # a newcomer will run the README's twice
        done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
@pytest.mark.parametrize("script", examples("sh"))
def test_the_shell_examples_run(script, tmp_path):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_command_and_method_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    commands = (PROJECT / "docs/cli.md").read_text()
    assert [name for names in COMMANDS.values() for name in names if f"| `{name}" not in commands] == []
    assert sorted(itertools.chain(*SECTIONS.values())) == sorted(itertools.chain(*COMMANDS.values()))
    assert [name for name in vars(Workspace) if name[0] != "_" and not re.search(rf"`(ws\.)?{name}\b", manual)] == []


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
