"""deepagents, ADK and Anthropic's memory tool, each beside the framework's own backend."""

import asyncio
import dataclasses
import random
import re
import subprocess
import sys

import pytest
from helpers import PROJECT

PATHS = ["/a.txt", "/d/b.md", "/d/e/c.txt", "/d-2/x.txt"]
TEXTS = ["one\ntwo\nthree\n", "two two", "", "é\n\nlast"]


def test_the_backend_does_what_the_one_on_files_does(connect, tmp_path):
    from deepagents.backends import FilesystemBackend

    from workspace.integrations.deepagents import WorkspaceBackend

    (tmp_path / "theirs").mkdir()
    backends = WorkspaceBackend(connect(durable=False)), FilesystemBackend(tmp_path / "theirs", virtual_mode=True)
    chance = random.Random(1)

    def plain(result):
        if isinstance(result, list):
            return result
        fields = {**dataclasses.asdict(result), "error": bool(result.error)}
        for name in fields.keys() & {"entries", "matches"}:
            fields[name] = sorted(str({**one, "modified_at": 0}) for one in fields[name] or ())
        return fields

    for _ in range(300):
        path, folder = chance.choice(PATHS), chance.choice(["/", "/d", "/d/", "/absent", "/a.txt"])
        name, *arguments = chance.choice(
            [
                ("write", path, chance.choice(TEXTS)),
                ("upload_files", [(path, chance.choice(TEXTS).encode())]),
                ("read", path, chance.randrange(4), chance.choice([0, 1, 2000])),
                ("edit", path, chance.choice(["two", "one\ntwo", "absent"]), "2", chance.random() < 0.5),
                ("delete", chance.choice([path, "/d/e"])),
                ("ls", folder),
                ("glob", chance.choice(["*.txt", "**/*.md", "e/*"]), folder),
                ("grep", "two", folder.removesuffix("a.txt"), chance.choice([None, "*.txt"])),
                ("download_files", [path, "/d"]),
            ]
        )
        ours, theirs = (plain(getattr(backend, name)(*arguments)) for backend in backends)
        assert ours == theirs, (name, arguments)
        for folder in ("d/e", "d", "d-2"):  # a workspace has no empty folders
            if (left := tmp_path / "theirs" / folder).is_dir() and not any(left.iterdir()):
                left.rmdir()


def test_a_write_over_what_was_not_seen_is_refused(ws, other):
    from workspace.integrations.deepagents import WorkspaceBackend

    backend = WorkspaceBackend(ws)
    backend.write("/a", "one\r\ntwo\r\n")
    other.edit("a", "one", "theirs")
    assert backend.edit("/a", "two\n", "mine\n").occurrences == 1
    assert all("changed by" in result.error for result in (backend.write("/a", "x"), backend.delete("/a")))
    assert ws.get("a") == b"theirs\r\nmine\r\n"
    backend.read("/a")
    assert asyncio.run(backend.awrite("/a", "x")).error is None
    ws.memory.store("needle")
    assert backend.grep("needle", "/_agents").matches == []
    assert backend.read("/new").error
    other.put("new", "theirs")
    assert "changed by" in backend.write("/new", "mine").error


def test_the_backend_shows_no_checkpoints_and_no_raw_bytes(ws):
    from workspace.integrations.deepagents import WorkspaceBackend

    backend, noise = WorkspaceBackend(ws), random.Random(1).randbytes(5000)
    for path, data in {"langgraph/store/a.json": "needle", "a.db": noise, "a.png": noise}.items():
        ws.put(path, data)
    assert (backend.grep("needle").matches, len(backend.ls("/").entries)) == ([], 2)
    assert ("binary" in backend.read("/a.db").error, backend.read("/a.png").file_data["encoding"]) == (True, "base64")
    assert (backend.delete("/").error, "kept for" in backend.delete("/langgraph").error) == (None, True)
    assert [one.path for one in ws.list()] == ["langgraph/store/a.json"]


def test_a_person_s_edit_is_a_new_version_to_adk(ws):
    from google.genai.types import Part

    from workspace.integrations.adk import WorkspaceArtifactService

    service, key = WorkspaceArtifactService(ws), {"app_name": "a", "user_id": "u", "filename": "f.txt"}
    asyncio.run(service.save_artifact(**key, artifact=Part(text="first")))
    ws.put(ws.list()[0].path, "edited")
    assert [asyncio.run(service.load_artifact(**key, version=n)).text for n in (0, 1)] == ["first", "edited"]


def test_the_async_memory_tool(ws):
    from workspace.integrations.anthropic import AsyncWorkspaceMemoryTool

    tool = AsyncWorkspaceMemoryTool(ws)
    asyncio.run(tool.call({"command": "create", "path": "/memories/a", "file_text": "one"}))
    asyncio.run(tool.call({"command": "str_replace", "path": "/memories/a", "old_str": "one", "new_str": "two"}))
    assert ws.get("memories/a") == b"two"


def test_two_deep_agents_hand_over(root):
    shown = subprocess.check_output([sys.executable, PROJECT / "examples/deep_handoff.py", root], text=True)
    assert shown.endswith("50 orders were refunded.\n")
    assert max(int(size.replace(",", "")) for size in re.findall(r"([\d,]+) characters", shown)) < 2000


def test_the_artifact_service_does_what_the_one_in_memory_does(connect):
    from google.adk.artifacts import InMemoryArtifactService
    from google.adk.errors.input_validation_error import InputValidationError
    from google.genai import types

    from workspace.integrations.adk import WorkspaceArtifactService

    services, chance = (WorkspaceArtifactService(connect(durable=False)), InMemoryArtifactService()), random.Random(2)
    parts = [
        *(types.Part(text="é"), types.Part(text=""), {"inlineData": {"mimeType": "image/png", "data": b"\x89\0"}}),
        types.Part(inline_data=types.Blob(mime_type="text/csv", data=b"a,b" * 9000, display_name="Sales")),
        types.Part(inline_data=types.Blob(mime_type="application/octet-stream", data=b"")),
        types.Part(file_data=types.FileData(file_uri="gs://bucket/a", mime_type="video/mp4")),
        types.Part(
            file_data=types.FileData(file_uri="artifact://apps/app/users/ann/sessions/s/artifacts/a/versions/0")
        ),
        types.Part(),
    ]

    async def ask(service, name, arguments):
        try:
            result = await getattr(service, name)(app_name="app", **arguments)
        except InputValidationError:
            return "refused"
        described = result if isinstance(result, list) else [result]
        return [
            (one.version, one.mime_type, one.custom_metadata) if hasattr(one, "version") else one for one in described
        ]

    async def main():
        for _ in range(900):
            who = {"user_id": chance.choice(["ann", "Ann"]), "session_id": chance.choice(["s", "s", None])}
            file = {**who, "filename": chance.choice(["a", "A", "a/b.txt", "user:a"])}
            some = {**file, "version": chance.choice([None, 0, 1, 9])}
            saving = (
                "save_artifact",
                {**file, "artifact": chance.choice(parts), "custom_metadata": chance.choice([None, {"k": [1]}])},
            )
            call = chance.choice(
                [
                    *(saving, saving, ("load_artifact", some), ("load_artifact", some), ("get_artifact_version", some)),
                    *(
                        ("list_versions", file),
                        ("list_artifact_versions", file),
                        ("list_artifact_keys", who),
                        ("delete_artifact", file),
                    ),
                ]
            )
            assert await ask(services[0], *call) == await ask(services[1], *call), call
        saves = (
            ask(services[0], "save_artifact", {"user_id": "u", "filename": "f", "artifact": parts[0]})
            for _ in range(12)
        )
        assert sorted(await asyncio.gather(*saves)) == [[n] for n in range(12)]

    asyncio.run(main())


def test_the_memory_tool_does_what_the_local_one_does(connect, tmp_path):
    from anthropic.lib.tools import ToolError
    from anthropic.lib.tools._beta_builtin_memory_tool import BetaLocalFilesystemMemoryTool

    from workspace.integrations.anthropic import WorkspaceMemoryTool

    ws, chance, theirs = connect(durable=False), random.Random(4), tmp_path / "memories"
    tools = WorkspaceMemoryTool(ws), BetaLocalFilesystemMemoryTool(str(tmp_path))

    def ask(tool, command):
        try:
            return sorted(line.partition("\t")[2] for line in tool.call(command).split("\n")[1:])
        except ToolError:
            return "refused"

    for _ in range(400):
        path, other = (f"/memories{one}" for one in chance.sample([*PATHS, "/../outside"], 2))
        command = chance.choice(
            [
                {"command": "create", "path": path, "file_text": chance.choice(TEXTS)},
                {"command": "view", "path": path, "view_range": chance.choice([None, [2, 3], [2, -1]])},
                {"command": "view", "path": chance.choice(["/memories", "/memories/d", "/elsewhere"])},
                {"command": "str_replace", "path": path, "old_str": chance.choice(["two", "one\n"]), "new_str": "2"},
                {"command": "insert", "path": path, "insert_line": chance.randrange(5), "insert_text": "new\n"},
                {"command": "delete", "path": chance.choice([path, "/memories/d", "/memories"])},
                {"command": "rename", "old_path": path, "new_path": other},
            ]
        )
        assert ask(tools[0], command) == ask(tools[1], command), command
        files = {str(file.relative_to(tmp_path)): file.read_bytes() for file in theirs.rglob("*") if file.is_file()}
        assert {one.path: ws.get(one) for one in ws.list()} == files
        for folder in sorted(theirs.rglob("*"), reverse=True):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()


EDITS = {
    "anthropic": """
from workspace.integrations.anthropic import WorkspaceMemoryTool
tool = WorkspaceMemoryTool(ws)
for n in range(me, 200, 4):
    tool.call({"command": "view", "path": "/memories/a"})
    tool.call({"command": "str_replace", "path": "/memories/a", "old_str": f"<{n}>", "new_str": "done"})
""",
    "deepagents": """
from workspace.integrations.deepagents import WorkspaceBackend
backend = WorkspaceBackend(ws)
for n in range(me, 200, 4):
    assert backend.edit("/memories/a", f"<{n}>", "done").error is None
""",
}


@pytest.mark.parametrize("adapter", EDITS)
def test_4_processes_keep_200_edits(together, ws, adapter):
    ws.put("memories/a", "".join(f"<{n}>\n" for n in range(200)))
    together(4, EDITS[adapter])
    assert ws.get("memories/a") == b"done\n" * 200


def test_deepagents_keeps_to_a_file_s_encoding(ws):
    from workspace.integrations.deepagents import WorkspaceBackend

    backend = WorkspaceBackend(ws)
    ws.put("a.txt", "Привет".encode("koi8-r"), media_type="text/plain; charset=koi8-r")
    assert backend.read("/a.txt").file_data["content"] == "Привет"
    assert backend.grep("Привет").matches and backend.edit("/a.txt", "Привет", "café").error
    ws.put("b.txt", "\ufeffone two".encode("utf-16-be"))
    backend.edit("/b.txt", "two", "three")
    assert ws.get("b.txt") == "\ufeffone three".encode("utf-16-be")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_memory_command_with_a_missing_or_mistyped_argument_names_it_and_changes_nothing(ws, is_async):
    from anthropic.lib.tools import ToolError

    from workspace.integrations.anthropic import AsyncWorkspaceMemoryTool, WorkspaceMemoryTool

    written, path = ws.put("memories/a", "one\n"), "/memories/a"
    tool = (AsyncWorkspaceMemoryTool if is_async else WorkspaceMemoryTool)(ws)
    commands = [
        {"command": "view", "path": path},
        {"command": "create", "path": "/memories/b", "file_text": "two"},
        {"command": "str_replace", "path": path, "old_str": "one", "new_str": "two"},
        {"command": "insert", "path": path, "insert_line": 0, "insert_text": "two"},
        {"command": "delete", "path": path},
        {"command": "rename", "old_path": path, "new_path": "/memories/b"},
    ]
    wrong = [("command", {"command": "append", "path": path}), ("command", "view")]
    wrong += [("view_range", {**commands[0], "view_range": value}) for value in ("1-2", ["a", "b"], 3)]
    for command in commands:
        for name in command:
            wrong.append((name, {key: value for key, value in command.items() if key != name}))
            wrong += [(name, {**command, name: value}) for value in (None, 1.5)]
    for name, command in wrong:
        with pytest.raises(ToolError, match=f"`{name}`"):
            asyncio.run(tool.call(command)) if is_async else tool.call(command)
    assert ws.list() == [written]
