"""Runs the real Codex and Gemini CLI against a scripted model, each with a new home and a dummy key."""

import inspect
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODULES = Path(os.environ["CODING_CLIENTS"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        kind, body = self.server.client.answer(self.path, request)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Client:
    """A script is a generator. It yields calls of tools, and each time gets back what is new to the model."""

    def __init__(self, folder, home):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through .ci/clients, with no network"
        self.folder, self.home = folder, home
        home.mkdir()
        self.requests = []
        self._failure = None

    def run(self, script, prompt):
        self._script = script
        with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
            server.client = self
            threading.Thread(target=server.serve_forever, daemon=True).start()
            command, settings = self.prepare(f"http://127.0.0.1:{server.server_port}")
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            try:
                done = subprocess.run(
                    [*command, prompt],
                    cwd=self.folder,
                    env={"HOME": str(self.home), "PATH": path, **settings},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    timeout=240,
                )
            finally:
                server.shutdown()
        if self._failure:
            raise self._failure
        assert done.returncode == 0, done.stderr
        assert script.gi_frame is None, f"the script did not get to its end: {done.stderr}"

    def next_call(self, conversation):
        known = self.requests[-1] if self.requests else []
        self.requests.append(conversation)
        try:
            if inspect.getgeneratorstate(self._script) == inspect.GEN_CREATED:
                return next(self._script)
            return self._script.send(json.dumps([item for item in conversation if item not in known]))
        except StopIteration:
            return None
        except BaseException as failure:
            self._failure = failure
            return None


class Codex(Client):
    _FEATURES_OFF = (
        "api_key_model_discovery",
        "apps",
        "daemon_auto_start",
        "daemon_updates",
        "enable_request_compression",
        "in_app_updates",
        "model_catalog_lookup",
        "plugin_sharing",
        "plugins",
        "remote_plugin",
        "tool_suggest",
        "unbounded_connection_retries",
    )

    def prepare(self, url):
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(f"""
            model = "gpt-5.5"
            model_provider = "script"
            web_search = "disabled"
            check_for_update_on_startup = false
            analytics = {{enabled = false}}
            feedback = {{enabled = false}}
            otel = {{exporter = "none", metrics_exporter = "none", trace_exporter = "none"}}
            features = {{{", ".join(f"{name} = false" for name in self._FEATURES_OFF)}}}
            [projects.{json.dumps(str(self.folder))}]
            trust_level = "trusted"
            [model_providers.script]
            name = "script"
            base_url = "{url}/v1"
            wire_api = "responses"
            env_key = "SCRIPT_KEY"
            request_max_retries = 0
            stream_max_retries = 0
        """)
        (program,) = MODULES.glob("@openai/codex-*/vendor/*/bin/codex")
        # The flag stands for the user's trusting the hooks, which has no other form without a terminal.
        options = ["--dangerously-bypass-hook-trust", "--sandbox", "workspace-write"]
        return [program, "exec", *options], {"SCRIPT_KEY": "dummy"}

    def answer(self, path, request):
        call = self.next_call(request["input"])
        number = len(self.requests)
        ending = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        events = {
            "response.created": {"response": {"id": f"response{number}"}},
            "response.output_item.done": {"item": {**call, "call_id": f"call{number}"} if call else ending},
            "response.completed": {"response": {"id": f"response{number}", "usage": usage}},
        }
        lines = [f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items()]
        return "text/event-stream", "".join(lines)

    @staticmethod
    def tool(name, **arguments):
        return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}

    def shell(self, command):
        return self.tool("exec_command", cmd=command, login=False, yield_time_ms=30_000)

    def edit(self, path, old, new):
        return self._patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")

    def write(self, path, line):
        return self._patch(f"*** Add File: {path}\n+{line}")

    def _patch(self, body):
        return {"type": "custom_tool_call", "name": "apply_patch", "input": f"*** Begin Patch\n{body}\n*** End Patch"}


class Gemini(Client):
    more_settings = None
    tokens = 10
    """How full the model says that its context is."""

    def prepare(self, url):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "telemetry": {"enabled": False},
            "tools": {"useRipgrep": False},
            **(self.more_settings or {}),
        }
        (self.home / ".gemini").mkdir(exist_ok=True)
        (self.home / ".gemini/settings.json").write_text(json.dumps(settings))
        program = MODULES / "@google/gemini-cli/bundle/gemini.js"
        resuming = ["--resume", "latest"] if self.requests else []
        environment = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        return ["node", program, "--model", "gemini-2.5-pro", "--yolo", *resuming, "--prompt"], environment

    def answer(self, path, request):
        if request.get("tools"):
            call = self.next_call(request["contents"])
            part = {"functionCall": call} if call else {"text": "Done."}
        elif "<state_snapshot>" in json.dumps(request):
            part, self.tokens = {"text": "<state_snapshot>So far, so good.</state_snapshot>"}, 10
        else:
            part = {"text": "Done."}
        reply = json.dumps(
            {
                "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": self.tokens, "totalTokenCount": self.tokens + 1},
                "totalTokens": 10,
            }
        )
        return ("text/event-stream", f"data: {reply}\n\n") if "stream" in path else ("application/json", reply)

    @staticmethod
    def tool(name, **arguments):
        return {"name": name, "args": arguments}

    def shell(self, command):
        return self.tool("run_shell_command", command=command)

    def read(self, path):
        return self.tool("read_file", file_path=path)

    def edit(self, path, old, new):
        return self.tool("replace", file_path=path, old_string=old, new_string=new, instruction="Replace it.")

    def write(self, path, line):
        return self.tool("write_file", file_path=path, content=f"{line}\n")
