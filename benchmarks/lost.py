"""4 processes make 50 edits each to one text, every edit to another line. How many of those acknowledged are there?"""

import asyncio
import contextlib
import multiprocessing
import tempfile

from timing import row, table

from workspace import Workspace

START = "".join(f"<{n}>\n" for n in range(200))


def library(folder):
    ws = Workspace(folder)
    return lambda: ws.get("a").decode(), lambda text: ws.put("a", text), lambda old: ws.edit("a", old, "done")


def diskcache(folder):
    from diskcache import Cache

    def edit(old):
        with cache.transact():
            cache["a"] = cache["a"].replace(old, "done")

    cache = Cache(folder)
    return lambda: cache["a"], lambda text: cache.set("a", text), edit


def anthropic(folder, ours):
    from anthropic.lib.tools._beta_builtin_memory_tool import BetaLocalFilesystemMemoryTool

    from workspace.integrations.anthropic import WorkspaceMemoryTool

    tool = WorkspaceMemoryTool(Workspace(folder)) if ours else BetaLocalFilesystemMemoryTool(folder)

    def call(command, **arguments):
        return tool.call({"command": command, "path": "/memories/a", **arguments})

    return (
        lambda: call("view"),
        lambda text: call("create", file_text=text),
        lambda old: call("str_replace", old_str=old, new_str="done"),
    )


def deepagents(folder, ours):
    from deepagents.backends import FilesystemBackend

    from workspace.integrations.deepagents import WorkspaceBackend

    def edit(old):
        if error := backend.edit("/a", old, "done").error:
            raise ValueError(error)

    backend = WorkspaceBackend(Workspace(folder)) if ours else FilesystemBackend(folder, virtual_mode=True)
    return lambda: backend.read("/a").file_data["content"], lambda text: backend.write("/a", text), edit


def langgraph(folder, ours):
    import sqlite3

    from langgraph.store.sqlite import SqliteStore

    from workspace.integrations.langgraph import WorkspaceStore

    store = (
        WorkspaceStore(Workspace(folder))
        if ours
        else SqliteStore(sqlite3.connect(f"{folder}/db", isolation_level=None))
    )
    return with_no_edit(
        lambda: store.get(("n",), "a").value["text"], lambda text: store.put(("n",), "a", {"text": text})
    )


def adk(folder, ours):
    from google.adk.artifacts import FileArtifactService
    from google.genai.types import Part

    from workspace.integrations.adk import WorkspaceArtifactService

    service = WorkspaceArtifactService(Workspace(folder)) if ours else FileArtifactService(folder)
    key = {"app_name": "a", "user_id": "u", "session_id": "s", "filename": "a"}
    return with_no_edit(
        lambda: asyncio.run(service.load_artifact(**key)).text,
        lambda text: asyncio.run(service.save_artifact(**key, artifact=Part(text=text))),
    )


def with_no_edit(read, write):
    return read, write, lambda old: write(read().replace(old, "done"))


def editor(store, arguments, me, ready, acknowledged):
    edit = store(*arguments)[2]
    ready.wait()
    for n in range(me, 200, 4):
        with contextlib.suppress(Exception):
            edit(f"<{n}>")
            acknowledged[n] = 1


def race(store, *options):
    processes = multiprocessing.get_context("spawn")
    ready, acknowledged = processes.Barrier(4, timeout=120), processes.Array("b", 200)
    with tempfile.TemporaryDirectory() as folder:
        read, write, _ = store(folder, *options)
        write(START)
        children = [
            processes.Process(target=editor, args=(store, (folder, *options), me, ready, acknowledged))
            for me in range(4)
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()
        return f"{read().count('done')} of {sum(acknowledged)}"


if __name__ == "__main__":
    table("interface", "its own backend kept", "a workspace kept")
    row("Anthropic's memory tool, `str_replace`", race(anthropic, False), race(anthropic, True))
    row("deepagents, `edit`", race(deepagents, False), race(deepagents, True))
    row("diskcache's `transact`, and our `edit`", race(diskcache), race(library))
    row("LangGraph's store, `get` and then `put`", race(langgraph, False), race(langgraph, True))
    row("ADK's artifacts, `load` and then `save`", race(adk, False), race(adk, True))
