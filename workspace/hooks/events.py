"""What a client sends a hook and what it takes for an answer, in terms that all clients share."""

from __future__ import annotations

import hashlib
import os
import re
from typing import Any, NamedTuple

from workspace.hooks.clients import GEMINI, OUR_TOOLS, Client, Moment, Role

_PATCH_HEADER = re.compile(r"^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to): (.+?)[ \t\r]*$", re.MULTILINE)


class Event(NamedTuple):
    client: Client
    name: str
    moment: Moment
    session: str
    """The client's name and a mark of its session."""
    main_agent: str
    agent: str
    """Differs from `main_agent` for a sub-agent."""
    cwd: str
    fields: dict[str, Any]

    def text(self, name: str) -> str:
        return text_of(self.fields, name)

    @property
    def turn(self) -> str:
        return self.text("prompt_id") or self.text("turn_id")

    @property
    def tool(self) -> str:
        return self.text("tool_name")

    @property
    def role(self) -> Role | None:
        return "ours" if re.fullmatch(OUR_TOOLS, self.tool) else self.client.tools.get(self.tool)

    @property
    def command(self) -> str:
        return text_of(self.fields.get("tool_input"), "command")

    @property
    def has_failed(self) -> bool:
        response = self.fields.get("tool_response")
        return self.moment == "failed" or (isinstance(response, dict) and bool(response.get("error")))

    @property
    def call(self) -> str:
        """The same before and after a call. Gemini CLI gives no id, so its arguments stand for one."""
        given = self.text("tool_use_id")
        return self.call_named(given or mark(f"{self.tool} {self.command or list(self.files())}", 12))

    def call_named(self, given: str) -> str:
        return f"{self.agent} {given}"

    def files(self) -> dict[str, bool]:
        """The files that a tool names, each with whether all that it has now would be lost."""
        if self.role != "patch":
            arguments = self.fields.get("tool_input")
            name = text_of(arguments, "file_path") or text_of(arguments, "notebook_path")
            return {os.path.join(self.cwd, name): self.role == "replace"} if name else {}
        files: dict[str, bool] = {}
        for action, name in _PATCH_HEADER.findall(self.command):
            file = os.path.join(self.cwd, name)
            files[file] = files.get(file, False) or action != "Update File"
        return files


def parse(client: Client, fields: object) -> Event | None:
    """`None` for what is no event that we have a use for."""
    name, session_id = text_of(fields, "hook_event_name"), text_of(fields, "session_id")
    if not isinstance(fields, dict) or name not in client.events or not session_id:
        return None
    session = session_name(client, session_id)
    main_agent = os.environ.get("WORKSPACE_AGENT") or session
    sub_agent = text_of(fields, "agent_id")
    agent = f"{main_agent}-{mark(sub_agent)}" if sub_agent else main_agent
    cwd = os.path.realpath(text_of(fields, "cwd") or ".")
    return Event(client, name, client.events[name], session, main_agent, agent, cwd, fields)


def session_name(client: Client, session_id: str) -> str:
    return f"{client.name}-{mark(session_id)}"


def mark(text: str, length: int = 4) -> str:
    """A hash, since some clients' ids begin with the time."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def text_of(fields: object, name: str) -> str:
    """A member that should be text. JSON can carry half a character, which nothing could store."""
    value = fields.get(name) if isinstance(fields, dict) else None
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def refusal(event: Event, reason: str) -> dict[str, object]:
    """There is no answer that allows, since that would pass over the user's own permission prompt."""
    if event.client is GEMINI:
        return {"decision": "deny", "reason": reason}
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": event.name, **decision}}


def context(event: Event, *parts: str) -> dict[str, object]:
    text = "\n".join(filter(None, parts))
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": text}} if text else {}
