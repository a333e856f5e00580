"""What each coding client calls its events and tools, and where it keeps its settings."""

from __future__ import annotations

from typing import Literal, NamedTuple

Moment = Literal["start", "prompt", "before", "after", "failed", "stop", "end"]
Role = Literal["read", "edit", "replace", "patch", "shell", "ours"]
"""`replace` writes a whole file, and `ours` is a tool of the workspace's own MCP server."""

OUR_TOOLS = ".*workspace_(lock|read|write|edit)"
"""Each client puts the server's name before them in its own way."""


class Client(NamedTuple):
    name: str
    settings: str
    """The project's own file."""
    events: dict[str, Moment]
    tools: dict[str, Role]
    timeout: int
    """A minute, in the client's unit."""
    shell_variable: str
    """Set in the shell that the model's commands run in."""
    session_variable: str
    needs: str
    """What the user has to do before the hooks run."""


_USUAL_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before",
    "PostToolUse": "after",
    "Stop": "stop",
    "SubagentStop": "stop",
    "SessionEnd": "end",
}

CLAUDE = Client(
    name="claude",
    settings=".claude/settings.local.json",
    events={**_USUAL_EVENTS, "PostToolUseFailure": "failed"},
    tools={
        "Read": "read",
        "Edit": "edit",
        "MultiEdit": "edit",
        "NotebookEdit": "edit",
        "Write": "replace",
        "Bash": "shell",
        "PowerShell": "shell",
    },
    timeout=60,
    shell_variable="CLAUDECODE",
    session_variable="CLAUDE_CODE_SESSION_ID",
    needs="Start Claude Code anew in this folder, and trust the folder if it asks.",
)
CODEX = Client(
    name="codex",
    settings=".codex/hooks.json",
    events=_USUAL_EVENTS,
    tools={"apply_patch": "patch", "Bash": "shell"},
    timeout=60,
    shell_variable="CODEX_SESSION_ID",
    session_variable="CODEX_SESSION_ID",
    needs="Codex skips them until you trust this project, and then the hooks in its /hooks.",
)
GEMINI = Client(
    name="gemini",
    settings=".gemini/settings.json",
    events={
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before",
        "AfterTool": "after",
        "AfterAgent": "stop",
        "SessionEnd": "end",
    },
    tools={"read_file": "read", "replace": "edit", "write_file": "replace", "run_shell_command": "shell"},
    timeout=60_000,
    shell_variable="GEMINI_CLI",
    session_variable="",
    needs="Start Gemini CLI anew in this folder. It runs a project's hooks only once you trust the folder.",
)

CLIENTS = {client.name: client for client in (CLAUDE, CODEX, GEMINI)}
