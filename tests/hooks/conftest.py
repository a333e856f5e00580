import pytest
from repositories import Agent, Codex, Gemini, Repository

from workspace import Workspace
from workspace.mirror import plain


@pytest.fixture
def repo(root, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0.02)
    for name in ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PROJECT_DIR", "GEMINI_CLI", "GEMINI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    made = Repository(root, **{"a": "one\ntwo\n", "b": "b\n", ".gitignore": "build/\n"})
    monkeypatch.chdir(root)
    with Workspace(root, durable=False) as ws:
        ws.sync()
    return made


@pytest.fixture
def ws(repo, connect):
    return connect("writer")


@pytest.fixture(params=[Agent, Codex, Gemini], ids=lambda kind: kind.client)
def each(request, repo):
    return request.param(repo.root, "each")


@pytest.fixture
def ann(repo):
    return Agent(repo.root, "ann")


@pytest.fixture
def bob(repo):
    return Codex(repo.root, "bob")
