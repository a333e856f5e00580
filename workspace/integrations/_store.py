"""LangGraph's store. A namespace is a folder, and an item is a JSON file that people can read and correct."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from workspace import Artifact, InvalidInput, NotFound, Workspace
from workspace.errors import warn
from workspace.integrations._files import Files
from workspace.integrations._names import file_name, folder_name

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_MOST_HITS = 1000


class WorkspaceStore(BaseStore):
    """LangGraph's store on a workspace, with each item as a JSON file.

    Args:
        ws: The workspace. `query=` searches it by words, and by meaning too if it was opened with `semantic`.
        prefix: The folder that holds the items.
    """

    def __init__(self, ws: Workspace, prefix: str = "langgraph/store") -> None:
        self._ws = ws.scoped(prefix)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """The reads see the state before the batch, and its writes are one commit."""
        ops = list(ops)
        results = [self._answer(op) for op in ops]
        puts = {_path(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        while True:
            # Whatever is to be deleted may be deleted by another first.
            with contextlib.suppress(NotFound), self._ws.transaction() as tx:
                for path, op in puts.items():
                    if op.value is not None:
                        about = {"_": [*op.namespace, op.key]} | ({"indexed": False} if op.index is False else {})
                        tx.put(path, dict(op.value), metadata=about)
                    elif self._ws.list(path):
                        tx.delete(path)
            if tx.artifacts or not any(op.value is not None or self._ws.list(path) for path, op in puts.items()):
                return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _answer(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            try:
                return Item(**self._fields(self._ws.stat(_path(op.namespace, op.key)), op.namespace, op.key))
            except NotFound:
                return None
        if isinstance(op, SearchOp):
            fitting = (item for item in self._found(op) if _fits(item.value, op.filter or {}))
            return list(itertools.islice(fitting, op.offset, op.offset + op.limit))
        if isinstance(op, ListNamespacesOp):
            start = next((one.path for one in op.match_conditions or () if one.match_type == "prefix"), ())
            folder = "/".join(map(folder_name, itertools.takewhile(lambda label: label != "*", start)))
            every = {tuple(one.metadata["_"][:-1]) for one in self._items(folder)}
            chosen = (one for one in every if all(_meets(one, condition) for condition in op.match_conditions or ()))
            return sorted({one[: op.max_depth] for one in chosen})[op.offset : op.offset + op.limit]
        return None

    def _found(self, op: SearchOp) -> Iterator[SearchItem]:
        folder, query = "/".join(map(folder_name, op.namespace_prefix)), (op.query or "").strip()[:4000]
        wanted = 2 * (op.offset + op.limit)
        for artifact, score in (
            self._hits(folder, query, wanted) if query else ((one, None) for one in self._items(folder))
        ):
            *namespace, key = artifact.metadata["_"]
            try:
                yield SearchItem(**self._fields(artifact, tuple(namespace), key), score=score)
            except InvalidInput as error:
                warn(error.message)

    def _hits(self, folder: str, query: str, wanted: int) -> Iterator[tuple[Artifact, float | None]]:
        """More are fetched for as long as more are asked for, since any of them may not count."""
        seen = set()
        for most in sorted({min(wanted, _MOST_HITS), _MOST_HITS}):
            hits = self._ws.search(query, prefix=folder, limit=most)
            for hit in hits:
                if _is_item(hit.artifact) and "indexed" not in hit.artifact.metadata and hit.artifact.path not in seen:
                    seen.add(hit.artifact.path)
                    yield hit.artifact, hit.score
            if len(hits) < most:
                return

    def _items(self, folder: str) -> Iterator[Artifact]:
        return filter(_is_item, Files(self._ws).walk(folder))

    def _fields(self, artifact: Artifact, namespace: tuple[str, ...], key: str) -> dict[str, Any]:
        times = dict.fromkeys(("created_at", "updated_at"), artifact.created)
        try:
            return {"namespace": namespace, "key": key, "value": dict(**json.loads(self._ws.get(artifact))), **times}
        except (ValueError, TypeError) as error:
            raise InvalidInput(
                f"{self._ws.location}/{artifact.path} is not a JSON object: {error}.", "correct it, or restore it."
            ) from None


def _is_item(artifact: Artifact) -> bool:
    """Not what else may stand among them, such as a conflict copy or a file that was moved there."""
    name = artifact.metadata.get("_")
    return isinstance(name, list) and artifact.path == _path(tuple(name[:-1]), name[-1])


def _path(namespace: tuple[str, ...], key: str) -> str:
    return "/".join([*map(folder_name, namespace), f"{file_name(key)}.json"])


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
        return all(_compares(value, name, operand) for name, operand in wanted.items())
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_fits(value.get(name), inner) for name, inner in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise ValueError(f"Unsupported operator: {name}")
    with contextlib.suppress(TypeError, ValueError):
        return bool(_ORDERINGS[name](float(value), float(operand)))
    return isinstance(value, str) and isinstance(operand, str) and bool(_ORDERINGS[name](value, operand))


def _meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(wanted in ("*", label) for label, wanted in pairs)
