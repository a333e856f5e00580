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
from workspace.integrations import _checkpoint_paths as paths
from workspace.integrations._files import Files

_COPIES_PER_COMMIT = 1000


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
        """Load one checkpoint.

        Args:
            config: Names a `thread_id`, and perhaps a `checkpoint_ns` and a `checkpoint_id`. Without the last, the
                latest checkpoint is meant.

        Returns:
            The checkpoint with its pending writes, or `None` if there is none.
        """
        folder = _namespace_folder(config)
        checkpoint_id = get_checkpoint_id(config)
        path = paths.checkpoint(folder, checkpoint_id) if checkpoint_id else paths.checkpoints(folder)
        found = self._ws.list(path, limit=1)
        return self._load_checkpoint(found[0]) if found else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Go through checkpoints, the newest first.

        Args:
            config: Only those of its `thread_id`, `checkpoint_ns` and `checkpoint_id`, as far as it names them.
            filter: Only those whose metadata has all these values.
            before: Only those that are older than the checkpoint that this names.
            limit: The most to return.

        Returns:
            The checkpoints, each of which is loaded when it is reached.
        """
        only_id = get_checkpoint_id(config) if config else None
        before_id = get_checkpoint_id(before) if before else None

        def is_wanted(artifact: Artifact) -> bool:
            checkpoint_id = artifact.metadata.get("id")
            if checkpoint_id is None:  # a conflict copy
                return False
            if only_id and checkpoint_id != only_id:
                return False
            if before_id and checkpoint_id >= before_id:
                return False
            if not filter:
                return True
            metadata = self._deserialize(self._read_json(artifact)["metadata"])
            return all(metadata.get(name) == value for name, value in filter.items())

        wanted = (artifact for artifact in self._newest_first(config) if is_wanted(artifact))
        return map(self._load_checkpoint, itertools.islice(wanted, limit))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint and its new values, in one commit.

        Args:
            config: Names the thread and the namespace. Its `checkpoint_id` is that of the parent.
            checkpoint: The state to store.
            metadata: What `list` can filter by.
            new_versions: The version of each channel that has changed since the parent.

        Returns:
            The config that names the stored checkpoint.
        """
        thread_id = config["configurable"]["thread_id"]
        namespace = config["configurable"].get("checkpoint_ns", "")
        folder = paths.namespace(thread_id, namespace)
        values = checkpoint["channel_values"]
        metadata = get_checkpoint_metadata(config, metadata)
        record = {
            "thread_id": str(thread_id),
            "checkpoint_ns": namespace,
            "parent": config["configurable"].get("checkpoint_id"),
            "checkpoint": self._serialize({**checkpoint, "channel_values": {}}),
            "metadata": self._serialize(metadata),
        }
        labels = {"id": checkpoint["id"], "record": "checkpoint", "run": str(metadata.get("run_id", ""))}
        with self._acting_for_owner(config), self._ws.transaction() as tx:
            for channel in new_versions.keys() & values.keys():
                tx.put(paths.value(folder, channel, new_versions[channel]), self._serialize(values[channel]))
            tx.put(paths.checkpoint(folder, checkpoint["id"]), record, metadata=labels)
        return _config(thread_id, namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Store what a task wrote after a checkpoint, in one commit.

        If the task writes again, its first writes stand. Only an error or an interrupt replaces an earlier one.

        Args:
            config: Names the checkpoint.
            writes: Pairs of a channel and a value.
            task_id: The task that wrote them.
            task_path: The task's place in the graph, by which pending writes are ordered.
        """
        folder = paths.task_writes(_namespace_folder(config), config["configurable"]["checkpoint_id"], task_id)
        records = {}
        for position, (channel, value) in enumerate(writes):
            index = WRITES_IDX_MAP.get(channel, position)  # negative for errors and interrupts
            records[index] = {"order": [task_path, task_id, index], "channel": channel, "value": self._serialize(value)}

        existing: set[str] = set()
        while True:
            try:
                with self._acting_for_owner(config), self._ws.transaction() as tx:
                    for index, record in records.items():
                        path = f"{folder}/{index}.json"
                        if index < 0:
                            tx.put(path, record)
                        elif path not in existing:
                            tx.put(path, record, if_version=0)
                return
            except Conflict:
                existing = {artifact.path for artifact in self._ws.list(folder)}

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints and writes. They stay in the workspace's history until `gc` or `erase`.

        Args:
            thread_id: The thread, which need not exist.
        """
        self._files.remove(paths.thread(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints of some runs, in any thread, with their writes.

        Args:
            run_ids: Values of `run_id` in the checkpoints' metadata.
        """
        checkpoints = []
        for run_id in set(run_ids):
            if run_id:  # an empty one would match every checkpoint that has no run
                checkpoints += self._ws.list(where={"run": str(run_id)})
        self._delete_checkpoints(checkpoints)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread's checkpoints and writes to another thread.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: The thread that gets the copies.
        """
        found = self._ws.list(paths.thread(source_thread_id))
        # Checkpoints go last and the oldest first, so that a copy that is cut short is a whole earlier state.
        found.sort(key=_checkpoint_id)
        for start in range(0, len(found), _COPIES_PER_COMMIT):
            with self._ws.transaction() as tx:
                for artifact in found[start : start + _COPIES_PER_COMMIT]:
                    data: Artifact | dict[str, Any] = artifact
                    if _checkpoint_id(artifact):  # only a checkpoint names its thread
                        data = {**self._read_json(artifact), "thread_id": str(target_thread_id)}
                    within_thread = artifact.path.partition("/")[2]
                    path = f"{paths.thread(target_thread_id)}/{within_thread}"
                    tx.put(path, data, metadata=artifact.metadata, user_id=artifact.user_id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Delete the old checkpoints of some threads.

        Args:
            thread_ids: The threads.
            strategy: `keep_latest` keeps each namespace's latest checkpoint, and the earlier ones that its delta
                channels need. `delete` keeps nothing.

        Raises:
            InvalidInput: There is no such strategy.
        """
        if strategy not in ("keep_latest", "delete"):
            raise InvalidInput(f"There is no strategy {strategy!r}.", "choose keep_latest or delete.")
        for thread_id in thread_ids:
            if strategy == "delete":
                self.delete_thread(thread_id)
                continue
            namespaces = [folder for folder, _ in self._files.children(paths.thread(thread_id))]
            for folder in namespaces:
                self._keep_latest(folder)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Make a channel's next version.

        Args:
            current: Its version so far, if it has one.
            channel: Not used.

        Returns:
            A higher version. Its end is random, since two branches of a thread must not give different values one
            version.
        """
        count = int(str(current or 0).partition(".")[0])
        return f"{count + 1:032d}.{secrets.token_hex(8)}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """`get_tuple`, in a thread."""
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """`list`, in a thread."""
        found = await asyncio.to_thread(self.list, config, filter=filter, before=before, limit=limit)
        while checkpoint := await asyncio.to_thread(next, found, None):
            yield checkpoint

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """`put`, in a thread."""
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """`put_writes`, in a thread."""
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        """`delete_thread`, in a thread."""
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """`delete_for_runs`, in a thread."""
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """`copy_thread`, in a thread."""
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`prune`, in a thread."""
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    def _acting_for_owner(self, config: RunnableConfig) -> contextlib.AbstractContextManager[None]:
        """A thread stays its user's when somebody who acts for nobody goes on with it."""
        root_namespace = paths.namespace(config["configurable"]["thread_id"], "")
        latest = self._ws.list(paths.checkpoints(root_namespace), limit=1)
        return self._ws.acting(user_id=latest[0].user_id if latest else None)

    def _checkpoints(self, folder: str) -> builtins.list[Artifact]:
        """All that are beneath a folder. Within one namespace, the newest comes first."""
        return self._ws.list(folder, where={"record": "checkpoint"})

    def _newest_first(self, config: RunnableConfig | None) -> Iterable[Artifact]:
        """The checkpoints of the namespace or the thread that `config` names, or else of all threads."""
        named = config.get("configurable", {}) if config else {}
        if "thread_id" not in named:
            folder = ""
        elif named.get("checkpoint_ns") is None:
            folder = paths.thread(named["thread_id"])
        else:  # their paths are in the right order, so they can be read a page at a time
            return self._files.walk(paths.checkpoints(paths.namespace(named["thread_id"], named["checkpoint_ns"])))
        return sorted(self._checkpoints(folder), key=_checkpoint_id, reverse=True)

    def _load_checkpoint(self, artifact: Artifact) -> CheckpointTuple:
        record = self._read_json(artifact)
        folder = paths.namespace_of(artifact.path)
        checkpoint = self._deserialize(record["checkpoint"])
        for channel, version in checkpoint["channel_versions"].items():
            found = self._ws.list(paths.value(folder, channel, version))
            if found:  # an empty channel has no file
                checkpoint["channel_values"][channel] = self._deserialize(self._read_json(found[0]))
        parent = None
        if record["parent"]:
            parent = _config(record["thread_id"], record["checkpoint_ns"], record["parent"])
        return CheckpointTuple(
            config=_config(record["thread_id"], record["checkpoint_ns"], checkpoint["id"]),
            checkpoint=checkpoint,
            metadata=self._deserialize(record["metadata"]),
            parent_config=parent,
            pending_writes=self._load_writes(folder, checkpoint["id"]),
        )

    def _load_writes(self, folder: str, checkpoint_id: str) -> builtins.list[tuple[str, str, Any]]:
        records = [self._read_json(artifact) for artifact in self._ws.list(paths.writes(folder, checkpoint_id))]
        writes = []
        for record in sorted(records, key=lambda record: record["order"]):
            _, task_id, _ = record["order"]
            writes.append((task_id, record["channel"], self._deserialize(record["value"])))
        return writes

    def _keep_latest(self, folder: str) -> None:
        checkpoints = self._checkpoints(folder)
        if checkpoints:
            needed = self._needed_ids(checkpoints[0])
            self._delete_checkpoints([artifact for artifact in checkpoints if _checkpoint_id(artifact) not in needed])

    def _needed_ids(self, latest: Artifact) -> set[str]:
        """The latest checkpoint, and its ancestors back to where each delta channel last had a whole value."""
        current = self._load_checkpoint(latest)
        incomplete_channels = set(current.metadata.get("counters_since_delta_snapshot") or ())
        needed = set()
        while True:
            needed.add(current.checkpoint["id"])
            incomplete_channels -= current.checkpoint["channel_values"].keys()
            if not incomplete_channels or not current.parent_config:
                return needed
            parent = self.get_tuple(current.parent_config)
            if parent is None:
                return needed
            current = parent

    def _delete_checkpoints(self, checkpoints: builtins.list[Artifact]) -> None:
        """With their writes, and the values that no other checkpoint has."""
        files = [artifact.path for artifact in checkpoints]
        writes = [paths.writes(paths.namespace_of(artifact.path), _checkpoint_id(artifact)) for artifact in checkpoints]
        self._files.remove(*files, *writes)
        for folder in set(map(paths.namespace_of, files)):
            self._delete_unused_values(folder)

    def _delete_unused_values(self, folder: str) -> None:
        # The values are listed first, so that one that is written meanwhile cannot be seen without its checkpoint.
        unused = {artifact.path for artifact in self._ws.list(paths.values(folder))}
        for artifact in self._checkpoints(folder):
            checkpoint = self._deserialize(self._read_json(artifact)["checkpoint"])
            for channel, version in checkpoint["channel_versions"].items():
                unused.discard(paths.value(folder, channel, version))
        self._files.remove(*unused)

    def _read_json(self, artifact: Artifact) -> Any:
        return json.loads(self._ws.get(artifact))

    def _serialize(self, value: object) -> builtins.list[str]:
        kind, data = self.serde.dumps_typed(value)
        return [kind, base64.b64encode(data).decode()]

    def _deserialize(self, serialized: builtins.list[str]) -> Any:
        kind, encoded = serialized
        return self.serde.loads_typed((kind, base64.b64decode(encoded)))


def _checkpoint_id(artifact: Artifact) -> str:
    """Empty for a file that is no checkpoint."""
    return str(artifact.metadata.get("id", ""))


def _namespace_folder(config: RunnableConfig) -> str:
    named = config["configurable"]
    return paths.namespace(named["thread_id"], named.get("checkpoint_ns"))


def _config(thread_id: object, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}
