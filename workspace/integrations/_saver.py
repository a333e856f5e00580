"""LangGraph's checkpoints. A thread's namespace is a folder, with its checkpoints, channel values and writes."""

from __future__ import annotations

import asyncio
import base64
import builtins
import contextlib
import itertools
import json
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from workspace import Artifact, Conflict, InvalidInput, Workspace
from workspace.integrations._files import Files
from workspace.integrations._names import folder_name

_TOGETHER = 1000


class WorkspaceSaver(BaseCheckpointSaver[str]):
    """LangGraph's checkpointer on a workspace. A checkpoint and its new values are one commit.

    Args:
        ws: The workspace.
        prefix: The folder that holds the threads.
        serde: Turns values into bytes. By default, LangGraph's own.
    """

    def __init__(
        self, ws: Workspace, prefix: str = "langgraph/threads", *, serde: SerializerProtocol | None = None
    ) -> None:
        super().__init__(serde=serde)
        self._files = Files(ws.scoped(prefix))
        self._ws = self._files.ws

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        folder, wanted = _folder(config), get_checkpoint_id(config)
        found = self._ws.list(_checkpoint_path(folder, wanted) if wanted else f"{folder}/checkpoints", limit=1)
        return self._tuple(found[0]) if found else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given, wanted = (config or {}).get("configurable", {}), config and get_checkpoint_id(config)
        folder = "" if "thread_id" not in given else _thread(given["thread_id"])
        folder = (
            f"{_folder(config)}/checkpoints" if config and folder and given.get("checkpoint_ns") is not None else folder
        )
        ceiling = before and get_checkpoint_id(before)

        def fits(artifact: Artifact) -> bool:
            own = artifact.metadata.get("id")  # a conflict copy has none
            if own is None or (wanted and own != wanted) or (ceiling and own >= ceiling):
                return False
            metadata = self._load(self._read(artifact)["metadata"]) if filter else {}
            return all(metadata.get(name) == value for name, value in (filter or {}).items())

        newest: Iterable[Artifact] = self._files.walk(folder)
        if not folder.endswith("/checkpoints"):
            newest = sorted(self._checkpoints(folder), key=lambda one: one.metadata["id"], reverse=True)
        return map(self._tuple, itertools.islice(builtins.filter(fits, newest), limit))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        folder, values, given = _folder(config), checkpoint["channel_values"], config["configurable"]
        place = {"thread_id": given["thread_id"], "checkpoint_ns": given.get("checkpoint_ns", "")}
        about = get_checkpoint_metadata(config, metadata)
        record = {
            **place,
            "thread_id": str(given["thread_id"]),
            "parent": given.get("checkpoint_id"),
            "checkpoint": self._dump({**checkpoint, "channel_values": {}}),
            "metadata": self._dump(about),
        }
        with self._for_its_user(config), self._ws.transaction() as tx:
            for channel in new_versions.keys() & values.keys():
                tx.put(_value_path(folder, channel, new_versions[channel]), self._dump(values[channel]))
            labels = {"id": checkpoint["id"], "record": "checkpoint", "run": str(about.get("run_id", ""))}
            tx.put(_checkpoint_path(folder, checkpoint["id"]), record, metadata=labels)
        return {"configurable": {**place, "checkpoint_id": checkpoint["id"]}}

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """A task's first write of an index stands, but for errors and interrupts, whose indices are negative."""
        folder = f"{_writes_folder(_folder(config), config['configurable']['checkpoint_id'])}/{folder_name(task_id)}"
        numbered = {WRITES_IDX_MAP.get(write[0], index): write for index, write in enumerate(writes)}
        taken: set[str] = set()
        while True:
            with contextlib.suppress(Conflict):
                with self._for_its_user(config), self._ws.transaction() as tx:
                    for index, (channel, value) in numbered.items():
                        if (path := f"{folder}/{index}.json") not in taken or index < 0:
                            record = {
                                "order": [task_path, task_id, index],
                                "channel": channel,
                                "value": self._dump(value),
                            }
                            tx.put(path, record, if_version=None if index < 0 else 0)
                return
            taken = {one.path for one in self._ws.list(folder)}

    def delete_thread(self, thread_id: str) -> None:
        self._files.remove(_thread(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._drop([one for run in set(run_ids) if run for one in self._ws.list(where={"run": str(run)})])

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        # Checkpoints go last and the oldest first, so that a copy that is cut short is a whole earlier state.
        found = sorted(self._ws.list(_thread(source_thread_id)), key=lambda one: one.metadata.get("id", ""))
        for start in range(0, len(found), _TOGETHER):
            with self._ws.transaction() as tx:
                for one in found[start : start + _TOGETHER]:
                    data = {**self._read(one), "thread_id": str(target_thread_id)} if one.metadata else one
                    tx.put(
                        f"{_thread(target_thread_id)}/{one.path.partition('/')[2]}",
                        data,
                        metadata=one.metadata,
                        user_id=one.user_id,
                    )

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            raise InvalidInput(f"There is no strategy {strategy!r}.", "choose keep_latest or delete.")
        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
            for folder, _ in list(self._files.children(_thread(thread_id))):
                found = self._checkpoints(folder)
                needed = self._needed(found[0]) if found else set()
                self._drop([one for one in found if one.metadata["id"] not in needed])

    def get_next_version(self, current: str | None, channel: None) -> str:
        """With a random end, since two branches of a thread must not give different values one version."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:032d}.{secrets.token_hex(8)}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = await asyncio.to_thread(self.list, config, filter=filter, before=before, limit=limit)
        while one := await asyncio.to_thread(next, found, None):
            yield one

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    def _for_its_user(self, config: RunnableConfig) -> contextlib.AbstractContextManager[None]:
        """A thread stays its user's when somebody who acts for nobody goes on with it."""
        latest = self._ws.list(f"{_thread(config['configurable']['thread_id'])}/{folder_name('')}/checkpoints", limit=1)
        return self._ws.acting(user_id=latest[0].user_id if latest else None)

    def _checkpoints(self, folder: str) -> builtins.list[Artifact]:
        return self._ws.list(folder, where={"record": "checkpoint"})

    def _tuple(self, artifact: Artifact) -> CheckpointTuple:
        record, folder = self._read(artifact), artifact.path.rsplit("/", 2)[0]
        checkpoint = self._load(record["checkpoint"])
        for channel, version in checkpoint["channel_versions"].items():
            for value in self._ws.list(_value_path(folder, channel, version)):  # an empty channel has no file
                checkpoint["channel_values"][channel] = self._load(self._read(value))
        writes = sorted(
            map(self._read, self._ws.list(_writes_folder(folder, checkpoint["id"]))), key=lambda one: one["order"]
        )
        place = {name: record[name] for name in ("thread_id", "checkpoint_ns")}
        return CheckpointTuple(
            {"configurable": {**place, "checkpoint_id": checkpoint["id"]}},
            checkpoint,
            self._load(record["metadata"]),
            {"configurable": {**place, "checkpoint_id": record["parent"]}} if record["parent"] else None,
            [(write["order"][1], write["channel"], self._load(write["value"])) for write in writes],
        )

    def _needed(self, latest: Artifact) -> set[str]:
        """The latest checkpoint, and its ancestors back to where each delta channel last had a whole value."""
        at: CheckpointTuple | None = self._tuple(latest)
        needed, open_channels = set(), set(at.metadata.get("counters_since_delta_snapshot") or () if at else ())
        while at:
            needed.add(at.checkpoint["id"])
            open_channels -= at.checkpoint["channel_values"].keys()
            at = self.get_tuple(at.parent_config) if open_channels and at.parent_config else None
        return needed

    def _drop(self, checkpoints: builtins.list[Artifact]) -> None:
        """With their writes, and the values that no other checkpoint has."""
        writes = (_writes_folder(one.path.rsplit("/", 2)[0], one.metadata["id"]) for one in checkpoints)
        self._files.remove(*(one.path for one in checkpoints), *writes)
        for folder in {one.path.rsplit("/", 2)[0] for one in checkpoints}:
            unused = {one.path for one in self._ws.list(f"{folder}/values")}  # first: a new value has a new checkpoint
            for kept in self._checkpoints(folder):
                versions = self._load(self._read(kept)["checkpoint"])["channel_versions"]
                unused -= {_value_path(folder, *pair) for pair in versions.items()}
            self._files.remove(*unused)

    def _read(self, artifact: Artifact) -> Any:
        return json.loads(self._ws.get(artifact))

    def _dump(self, value: object) -> builtins.list[str]:
        kind, data = self.serde.dumps_typed(value)
        return [kind, base64.b64encode(data).decode()]

    def _load(self, dumped: builtins.list[str]) -> Any:
        return self.serde.loads_typed((dumped[0], base64.b64decode(dumped[1])))


def _thread(thread_id: object) -> str:
    return folder_name(str(thread_id))


def _folder(config: RunnableConfig) -> str:
    given = config["configurable"]
    return f"{_thread(given['thread_id'])}/{folder_name(given.get('checkpoint_ns') or '')}"


def _checkpoint_path(folder: str, checkpoint_id: str) -> str:
    """Named so that the highest id is listed first."""
    return f"{folder}/checkpoints/{bytes(255 - byte for byte in checkpoint_id.encode()).hex()}z.json"


def _value_path(folder: str, channel: str, version: object) -> str:
    return f"{folder}/values/{folder_name(channel)}.{folder_name(str(version))}.json"


def _writes_folder(folder: str, checkpoint_id: str) -> str:
    return f"{folder}/writes/{folder_name(checkpoint_id)}"
