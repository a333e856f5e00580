"""Installing and removing."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspace import InvalidInput
from workspace.hooks import settings
from workspace.hooks.clients import CODEX, GEMINI
from workspace.hooks.installing import Installation
from workspace.hooks.places import Place

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./check é"}]}


@pytest.fixture
def gemini(repo):
    return Installation(Place(str(repo.root)), GEMINI)


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "before": st.sampled_from([1.5, "]}", {}, [[]]]),
            "hooks": st.dictionaries(
                st.sampled_from(["PreToolUse", "Stop", "Other"]), st.lists(st.just(THEIRS), max_size=2)
            ),
            "after": st.none(),
        },
    ),
    st.sampled_from([None, 0, 2, 4, "\t"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", " ", "\n"]),
)
def test_adding_keeps_the_rest_and_stripping_reverses_it(theirs, indent, newline, space):
    text = (
        json.dumps(theirs, indent=indent, ensure_ascii=False).replace("[]", f"[{space}]").replace("{}", f"{{{space}}}")
    )
    text = (text + space).replace("\n", newline)
    entries = settings.wanted(CODEX, "workspace hooks run codex")
    added, empties = settings.add(text, entries)
    hooks = theirs.get("hooks", {})
    expected = hooks | {event: [*hooks.get(event, []), entry] for event, entry in entries.items()}
    assert json.loads(added) == theirs | {"hooks": expected}
    assert settings.strip(added, empties) == text


@pytest.mark.parametrize("content", ["", "{ }", '\ufeff{\r\n\t"n": 1.10\r\n}', '{"hooks": {"BeforeTool": []}}'])
def test_installing_can_be_repeated_and_is_exactly_reversed(gemini, repo, content):
    repo.write(**{GEMINI.settings: content})
    file = repo.root / GEMINI.settings
    file.chmod(0o600)
    mode = file.stat().st_mode
    assert gemini.install()
    installed = file.read_bytes()
    assert not gemini.install()
    assert file.read_bytes() == installed
    assert gemini.remove()
    assert (file.read_bytes(), file.stat().st_mode) == (content.encode(), mode)


def test_what_the_user_adds_afterwards_stays(gemini, repo):
    gemini.install()
    changed = json.loads(repo.read(GEMINI.settings)) | {"theme": "dark"}
    changed["hooks"]["BeforeTool"][0]["hooks"] += THEIRS["hooks"]
    repo.write(**{GEMINI.settings: json.dumps(changed)})
    gemini.remove()
    left = json.loads(repo.read(GEMINI.settings))
    assert (left["theme"], list(left["hooks"])) == ("dark", ["BeforeTool"])
    assert left["hooks"]["BeforeTool"][0]["hooks"] == THEIRS["hooks"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n// mine\n"a": 1}', "a comment at line 2"),
        ('{"a": 1,}', "not JSON"),
        ('{"a": 1, "a": 2}', "twice"),
        ("[]", "no object"),
        ('{"hooks": {"BeforeTool": {}}}', "no list"),
    ],
)
def test_a_file_that_cannot_be_kept_intact_is_refused(gemini, repo, content, cause):
    repo.write(**{GEMINI.settings: content})
    with pytest.raises(InvalidInput, match=cause):
        gemini.install()
    assert repo.read(GEMINI.settings) == content


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
def test_the_commands(repo, cli):
    def statuses():
        return {one["client"]: one for one in json.loads(cli("hooks", "status", "--json").stdout)}

    def fire(file):
        command = json.loads(repo.read(file))["hooks"]["SessionStart"][0]["hooks"][0]["command"]
        event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(repo.root)})
        return subprocess.run(
            ["/bin/sh", "-c", command], input=event, text=True, capture_output=True, env={"PATH": "/none"}
        )

    repo.commit(**{GEMINI.settings: "{}"})
    exclusions = repo.read(".git/info/exclude")
    assert "trust" in cli("hooks", "install", "claude", "Codex", "gemini").stdout
    repo.git("add", "-A")
    assert repo.git("status", "--short") == f"M  {GEMINI.settings}\n"
    assert os.path.dirname(sys.executable) not in repo.git("diff", "--cached")
    assert "You are codex-" in fire(CODEX.settings).stdout
    assert fire(GEMINI.settings).returncode == 1  # a colleague with no `workspace` is warned, and not refused
    assert {name: bool(one["last_ran"]) for name, one in statuses().items()} == {
        "claude": False,
        "codex": True,
        "gemini": False,
    }
    cli("hooks", "remove")
    repo.git("add", "-A")
    assert (repo.git("status", "--short"), repo.read(".git/info/exclude")) == ("", exclusions)
    assert not (repo.root / ".codex").exists()


def test_a_file_that_git_comes_to_track_loses_this_machines_path(gemini, repo):
    gemini.install()
    repo.git("add", "-f", GEMINI.settings)
    assert os.name == "nt" or any("path of this machine" in need for need in gemini.status().needs)
    gemini.install()
    assert os.path.dirname(sys.executable) not in repo.read(GEMINI.settings)


def test_an_agent_whose_command_removes_the_settings_is_told_once(gemini, repo, ann):
    gemini.install()
    assert ann.shell() == ""
    assert "`workspace hooks install gemini`" in ann.shell(lambda: repo.git("clean", "-fdx"))
    assert ann.shell() == ""
