"""LangGraph's store. A namespace is a folder, and an item is a JSON file that people can read and correct."""

from __future__ import annotations

import asyncio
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
_MAX_HITS = 1000
_MAX_QUERY_CHARS = 4000
_FULL_KEY = "_"
"""In an item's metadata: the labels of its namespace and then its key, which a path may hold only as a hash."""


class WorkspaceStore(BaseStore):
    """LangGraph's store on a workspace, with each item as a JSON file.

    Args:
        ws: The workspace. `query=` searches it by words, and by meaning too if it was opened with `semantic`.
        prefix: The folder that holds the items.
    """

    def __init__(self, ws: Workspace, prefix: str = "langgraph/store") -> None:
        self._files = Files(ws.scoped(prefix))
        self._ws = self._files.ws

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out some operations. LangGraph's `get`, `put`, `delete`, `search` and `list_namespaces` come here.

        Args:
            ops: The operations. The reads see the state before the batch, and the writes are one commit.

        Returns:
            A result for each, which is `None` for a write and for an item that does not exist.

        Raises:
            InvalidInput: The file of an item that is asked for by its key is not a JSON object.
            ValueError: A filter has an unknown operator.
        """
        ops = list(ops)
        results = [self._result_of(op) for op in ops]
        self._write({_path(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)})
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """`batch`, in a thread."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _write(self, puts: dict[str, PutOp]) -> None:
        """An operation without a value is a deletion."""
        while True:
            to_delete = [path for path, op in puts.items() if op.value is None and self._files.find(path)]
            try:
                with self._ws.transaction() as tx:
                    for path in to_delete:
                        tx.delete(path)
                    for path, op in puts.items():
                        if op.value is not None:
                            tx.put(path, dict(op.value), metadata=_metadata(op))
                return
            except NotFound:
                if not to_delete:
                    raise
                # Another has deleted one of them first, so the commit is tried with those that are left.

    def _result_of(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            matching = (item for item in self._candidates(op) if _matches_filter(item.value, op.filter or {}))
            return list(itertools.islice(matching, op.offset, op.offset + op.limit))
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)
        return None

    def _get(self, op: GetOp) -> Item | None:
        try:
            artifact = self._ws.stat(_path(op.namespace, op.key))
            return Item(**self._item_fields(artifact, op.namespace, op.key))
        except NotFound:
            return None

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        prefix = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        before_wildcard = itertools.takewhile(lambda label: label != "*", prefix)
        found = set()
        for artifact in self._items(_folder(before_wildcard)):
            namespace, _ = _namespace_and_key(artifact)
            if all(_meets_condition(namespace, condition) for condition in conditions):
                found.add(namespace[: op.max_depth])
        return sorted(found)[op.offset : op.offset + op.limit]

    def _candidates(self, op: SearchOp) -> Iterator[SearchItem]:
        """What a search finds before its filter is applied. An item that cannot be read is left out with a warning."""
        folder = _folder(op.namespace_prefix)
        query = (op.query or "").strip()[:_MAX_QUERY_CHARS]
        scored: Iterable[tuple[Artifact, float | None]]
        if query:
            scored = self._hits(folder, query, first_limit=2 * (op.offset + op.limit))
        else:
            scored = ((artifact, None) for artifact in self._items(folder))
        for artifact, score in scored:
            namespace, key = _namespace_and_key(artifact)
            try:
                yield SearchItem(**self._item_fields(artifact, namespace, key), score=score)
            except InvalidInput as error:
                warn(error.message)

    def _hits(self, folder: str, query: str, first_limit: int) -> Iterator[tuple[Artifact, float | None]]:
        """Any hit may turn out not to count, so a larger search follows if the caller uses the first one up."""
        limits = [first_limit, _MAX_HITS] if first_limit < _MAX_HITS else [_MAX_HITS]
        seen = set()
        for limit in limits:
            hits = self._ws.search(query, prefix=folder, limit=limit)
            for hit in hits:
                is_indexed = "indexed" not in hit.artifact.metadata  # which is there only as `False`
                if is_indexed and _is_item(hit.artifact) and hit.artifact.path not in seen:
                    seen.add(hit.artifact.path)
                    yield hit.artifact, hit.score
            if len(hits) < limit:
                return

    def _items(self, folder: str) -> Iterator[Artifact]:
        return filter(_is_item, self._files.walk(folder))

    def _item_fields(self, artifact: Artifact, namespace: tuple[str, ...], key: str) -> dict[str, Any]:
        subject = f"{self._ws.location}/{artifact.path}"
        hint = "correct it, or restore it."
        try:
            value = json.loads(self._ws.get(artifact))
        except ValueError as error:
            raise InvalidInput(f"{subject} is not a JSON object: {error}.", hint) from None
        if not isinstance(value, dict):
            raise InvalidInput(f"{subject} is not a JSON object.", hint)
        time = artifact.created
        return {"namespace": namespace, "key": key, "value": value, "created_at": time, "updated_at": time}


def _folder(namespace: Iterable[str]) -> str:
    return "/".join(map(folder_name, namespace))


def _path(namespace: tuple[str, ...], key: str) -> str:
    name = f"{file_name(key)}.json"
    return f"{_folder(namespace)}/{name}" if namespace else name


def _metadata(op: PutOp) -> dict[str, Any]:
    metadata: dict[str, Any] = {_FULL_KEY: [*op.namespace, op.key]}
    if op.index is False:
        metadata["indexed"] = False
    return metadata


def _namespace_and_key(artifact: Artifact) -> tuple[tuple[str, ...], str]:
    *labels, key = artifact.metadata[_FULL_KEY]
    return tuple(labels), key


def _is_item(artifact: Artifact) -> bool:
    """Not what else may stand among them, such as a conflict copy or a file that was moved there."""
    if not isinstance(artifact.metadata.get(_FULL_KEY), list):
        return False
    return artifact.path == _path(*_namespace_and_key(artifact))


def _matches_filter(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_compare(value, name, operand) for name, operand in wanted.items())
        if not isinstance(value, dict):
            return False
        return all(_matches_filter(value.get(name), inner) for name, inner in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_matches_filter, value, wanted))
    return bool(value == wanted)


def _compare(value: Any, operator_name: str, operand: Any) -> bool:
    """An ordering compares numbers if both sides can be read as such, and otherwise texts."""
    if operator_name == "$eq":
        return bool(value == operand)
    if operator_name == "$ne":
        return bool(value != operand)
    if operator_name not in _ORDERINGS:
        raise ValueError(f"Unsupported operator: {operator_name}")
    is_in_order = _ORDERINGS[operator_name]
    try:
        return bool(is_in_order(float(value), float(operand)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(operand, str) and bool(is_in_order(value, operand))


def _meets_condition(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    length = len(condition.path)
    if len(namespace) < length:
        return False
    labels = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return all(wanted in ("*", label) for label, wanted in zip(labels, condition.path, strict=True))
