"""Real git repositories, and coding agents that send hooks what their clients' contracts say."""

import itertools
import json
import os
import subprocess

from workspace.hooks import entry

_numbers = itertools.count()


class Repository:
    def __init__(self, root, **files):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        for name, value in (("user.name", "t"), ("user.email", "t@example.org"), ("core.autocrlf", "false")):
            self.git("config", name, value)
        if files:
            self.commit(**files)

    def git(self, *arguments, code=0):
        environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_EDITOR": "true"}
        done = subprocess.run(["git", *arguments], cwd=self.root, env=environment, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout

    def write(self, **files):
        """`None` deletes."""
        for name, text in files.items():
            file = self.root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink() if text is None else file.write_bytes(text.encode())

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, **files):
        self.write(**files)
        self.git("add", "-A")
        self.git("commit", "-qm", "change")

    def branch(self, name, **files):
        """Makes a branch with these changes, and comes back."""
        self.git("switch", "-qc", name)
        self.commit(**files)
        self.git("switch", "-q", "main")


def authors(ws, path):
    return [version.agent for version in ws.history(path)]


def changes(ws, after):
    return {(event.kind, event.path, event.agent) for event in ws.events(after) if event.artifact}


def last_seq(ws):
    return ws._access.last_seq()


def refusal(answer):
    specific = answer.get("hookSpecificOutput", {})
    decision = answer.get("decision") or specific.get("permissionDecision")
    assert decision in (None, "deny")  # "allow" would pass over the user's own prompt
    return decision and (answer.get("reason") or specific["permissionDecisionReason"])


def context(answer):
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


class Agent:
    """Claude Code, by its documentation and the types of its SDK. The subclasses are as the real clients were seen."""

    client = "claude"
    events = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")

    def __init__(self, root, session, **fields):
        self.root, self.fields = root, {"session_id": session, "cwd": str(root), **fields}

    @property
    def name(self):
        return entry.events.parse(entry.CLIENTS[self.client], {**self.fields, "hook_event_name": "SessionEnd"}).agent

    def send(self, event, **fields):
        answer = entry.respond(self.client, json.dumps({**self.fields, "hook_event_name": event, **fields}).encode())
        assert "systemMessage" not in answer, answer
        assert answer.get("hookSpecificOutput", {}).get("hookEventName", event) == event
        return answer

    def start(self, source="startup"):
        return context(self.send("SessionStart", source=source))

    def prompt(self, text="Go on"):
        return context(self.send(self.events[0], prompt=text))

    def stop(self):
        assert self.send(self.events[3]) == {}

    def call(self, tool, arguments):
        return {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"call{next(_numbers)}"}

    def before(self, call):
        return refusal(self.send(self.events[1], **call))

    def after(self, call, response=None):
        return context(self.send(self.events[2], **call, tool_response=response or {}))

    def editing(self, name):
        return self.call("Edit", {"file_path": str(self.root / name), "old_string": "", "new_string": ""})

    def replacing(self, name):
        return self.call("Write", {"file_path": str(self.root / name), "content": ""})

    def command(self, text="make"):
        return self.call("Bash", {"command": text})

    def result(self, output):
        return {"stdout": output, "stderr": "", "interrupted": False}

    def read(self, name):
        return self.after(self.call("Read", {"file_path": str(self.root / name)}))

    def edit(self, name, text, whole=False):
        """Returns the refusal, if there is one."""
        call = self.replacing(name) if whole else self.editing(name)
        if reason := self.before(call):
            return reason
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())
        self.after(call)
        return None

    def shell(self, effect=lambda: None, text="make"):
        """Returns what the model is told besides the output, which is what `effect` returns."""
        call = self.command(text)
        assert self.before(call) is None
        return self.after(call, self.result(effect() or ""))


class Codex(Agent):
    client = "codex"

    def patching(self, *lines):
        return self.call("apply_patch", {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])})

    def editing(self, name):
        return self.patching(f"*** Update File: {name}", "@@", "+x")

    def replacing(self, name):
        return self.patching(f"*** Add File: {name}", "+x")

    def result(self, output):
        return output

    def read(self, name):
        return self.shell(text=f"sed -n '1,200p' {name}")


class Gemini(Agent):
    client = "gemini"
    events = ("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent")

    def call(self, tool, arguments):
        return {"tool_name": tool, "tool_input": arguments}

    def editing(self, name):
        return self.call("replace", {"file_path": name})

    def replacing(self, name):
        return self.call("write_file", {"file_path": name})

    def command(self, text="make"):
        return self.call("run_shell_command", {"command": text})

    def result(self, output):
        return {"llmContent": f"<untrusted_context>\nOutput: {output}\nProcess Group PGID: 7\n</untrusted_context>"}

    def read(self, name):
        return self.after(self.call("read_file", {"file_path": name}))
