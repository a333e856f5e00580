"""Where LangGraph's checkpoints are kept. Stored threads are found this way, so it must never change.

    THREAD/NAMESPACE/checkpoints/ID.json           a checkpoint, without its channels' values
    THREAD/NAMESPACE/values/CHANNEL.VERSION.json   a channel's value, which many checkpoints may share
    THREAD/NAMESPACE/writes/ID/TASK/INDEX.json     what a task wrote after that checkpoint

`folder` below is always that of a namespace, `THREAD/NAMESPACE`.
"""

from __future__ import annotations

from workspace.integrations._names import folder_name


def thread(thread_id: object) -> str:
    return folder_name(str(thread_id))


def namespace(thread_id: object, checkpoint_ns: str | None) -> str:
    return f"{thread(thread_id)}/{folder_name(checkpoint_ns or '')}"


def namespace_of(checkpoint_path: str) -> str:
    return checkpoint_path.rsplit("/", 2)[0]


def checkpoints(folder: str) -> str:
    return f"{folder}/checkpoints"


def checkpoint(folder: str, checkpoint_id: str) -> str:
    """Named so that the highest id is listed first. The `z` puts an id after the longer ones that begin with it."""
    inverted = bytes(255 - byte for byte in checkpoint_id.encode())
    return f"{checkpoints(folder)}/{inverted.hex()}z.json"


def values(folder: str) -> str:
    return f"{folder}/values"


def value(folder: str, channel: str, version: object) -> str:
    return f"{values(folder)}/{folder_name(channel)}.{folder_name(str(version))}.json"


def writes(folder: str, checkpoint_id: str) -> str:
    return f"{folder}/writes/{folder_name(checkpoint_id)}"


def task_writes(folder: str, checkpoint_id: str, task_id: str) -> str:
    return f"{writes(folder, checkpoint_id)}/{folder_name(task_id)}"
