"""The main job, from the checkout on real outputs and from an installed copy."""

import re
import shutil
import sys

import pytest
from helpers import PROJECT, run

from workspace import Workspace


def demo(python, *args, cwd):
    """Runs the demo, and returns the bytes of the payload that the report names."""
    shown = run(python, shutil.copy(PROJECT / "examples/handoff.py", cwd), *args, cwd=cwd)
    size, seen = (
        int(n.replace(",", "")) for n in re.search(r"([\d,]+) bytes\nReached.*?([\d,]+) char", shown).groups()
    )
    with Workspace(cwd / "demo-workspace") as ws:
        report = ws.stat("report.md")
        payload = ws.get(report.parents[0])
        assert (report.agent, len(payload), ws.location in shown) == ("writer", size, True)
    assert seen < 2000
    return payload


@pytest.mark.parametrize(("name", "answer"), [("org_repos.json", "100"), ("birdstrikes.csv", "10000")])
def test_the_demo_on_a_real_output(samples, tmp_path, name, answer):
    file = samples / "outputs" / name
    assert demo(sys.executable, file, cwd=tmp_path) == file.read_bytes()
    assert answer in (tmp_path / "demo-workspace/report.md").read_text().splitlines()


@pytest.fixture
def source(tmp_path):
    litter = shutil.ignore_patterns(
        ".*", "build", "dist", "*.egg-info", "__pycache__", "demo-workspace", "node_modules"
    )
    return shutil.copytree(PROJECT, tmp_path / "source", ignore=litter)


def install(requirement, tmp_path):
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    options = ["--python", scripts / "python", "-c", PROJECT / "constraints.txt"]
    run(sys.executable, "-m", "uv", "pip", "install", *options, requirement, cwd=tmp_path)
    return scripts


def test_the_wheel_does_the_main_job_outside_the_checkout(source, tmp_path):
    run(sys.executable, "-m", "uv", "build", "--python", sys.executable, "--out-dir", tmp_path, cwd=source)
    shutil.rmtree(source)
    scripts = install(next(tmp_path.glob("*.whl")), tmp_path)
    assert len(demo(scripts / "python", cwd=tmp_path)) >= 1_000_000
    assert "report.md" in run(scripts / "workspace", "-w", "demo-workspace", "search", "report", cwd=tmp_path)
    assert [file.read_text() for file in tmp_path.glob("env/**/agent_workspace*/top_level.txt")] == ["workspace\n"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_installing_from_a_git_url(source, tmp_path):
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m."],
    ):
        run("git", *step, cwd=source)
    scripts = install(f"git+{source.as_uri()}", tmp_path)
    assert "ready" in run(scripts / "workspace", "init", "team", cwd=tmp_path)
