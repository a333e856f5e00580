"""Writing the record of an action."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

from workspace.agents import outputs, replay
from workspace.agents.records import Entry, Records, as_json, dated, moment
from workspace.agents.redaction import Redactor
from workspace.agents.reference import Reference
from workspace.agents.results import briefly, render
from workspace.store import limits, media, paths
from workspace.store.ids import new_ref
from workspace.store.model import Actor
from workspace.store.writes import Details
from workspace.views.excerpt import clipped

_ARGUMENT_CHARS = 2000
_SUMMARY_CHARS = 1000
_REDACTED_CHARS = 100_000  # a result is masked before it is cut, so that no secret is cut out of its shape


class ActionRecord:
    """An action's record in the making. All text passes the redactor here."""

    def __init__(self, records: Records, actor: Actor, fields: dict[str, Any], about: dict[str, Any]) -> None:
        self.records, self.actor, self.fields = records, actor, fields
        self.about = about
        """What goes into the manifest's metadata, by which actions are chosen and counted."""
        self.redactor: Redactor = records.redactor()
        self._attached: list[Entry] = []

    @classmethod
    def new(
        cls, records: Records, actor: Actor, tool: str, description: str, arguments: dict[str, Any]
    ) -> ActionRecord:
        note = cls(records, actor, {"id": records.new_id("act"), "tool": tool}, {"tool": tool})
        named = note.redactor.value({str(name): _as_data(value) for name, value in arguments.items()})
        note.fields.update(
            description=note.redactor.text(description)[: limits.DESCRIPTION_CHARS],
            arguments={name: note._brief(number, value) for number, (name, value) in enumerate(named.items(), 1)},
            agent=actor.agent,
            started=moment(records.store.clock()).isoformat(),
        )
        return note

    @property
    def id(self) -> str:
        return str(self.fields["id"])

    def summarise(self, result: object) -> str:
        if isinstance(result, bytes | bytearray | memoryview):
            return f"{len(result):,} bytes"
        data = _as_data(result)
        if not isinstance(data, str):
            text = json.dumps(data, ensure_ascii=False)
            data = text if len(text) > _REDACTED_CHARS else json.dumps(self.redactor.value(data), ensure_ascii=False)
        return "" if result is None else clipped(self.redactor.text(data[:_REDACTED_CHARS]), _SUMMARY_CHARS)

    def entries(
        self, status: str, summary: str = "", output: str | None = None, inputs: tuple[str, ...] = ()
    ) -> list[Entry]:
        """A stored output's preview is made when the action is read, so it goes when the output is erased."""
        self.fields.update(status=status, summary=summary, output=output)
        about, parents = {**self.about, "status": status, "record": "action"}, (output,) if output else inputs
        about.update({"quotes": True} if inputs and not output else {})  # so that `erase` can name it
        details = Details(media.JSON, self.fields["description"], (), about, parents)
        attached, self._attached = self._attached, []
        return [*attached, self.records.entry(dated("actions", self.id, ".json"), as_json(self.fields), details)]

    def _brief(self, number: int, value: object) -> object:
        data, length, media_type = render(value)
        if length <= _ARGUMENT_CHARS:
            return value
        path = dated("actions", self.id, f".{number}.{'json' if media_type == media.JSON else 'txt'}")
        self._attached.append(self.records.entry(path, data, Details(media_type), ref := new_ref()))
        return paths.SCHEME + ref


def concluded(
    note: ActionRecord,
    status: str,
    result: object,
    offload_over: int | None,
    keep_as: str = "",
    parents: tuple[str, ...] = (),
    show: Callable[[Any], object] | None = None,
) -> list[Entry]:
    """What a call's end writes, in this order: the output if it is large, a copy for repeats, and the action."""
    records, entries, ref = note.records, [], None
    whole, result = result, show(result) if show else result
    if isinstance(result, Reference):
        ref, note.about["kept_out"] = result.ref, max(0, result.artifact.size - len(result))
    elif offload_over is not None and (rendered := render(result)).length > offload_over:
        details = Details(
            rendered.media_type, note.fields["description"], metadata={"tool": note.fields["tool"]}, parents=parents
        )
        entries.append(outputs.output(records, note.fields["tool"], [rendered.data], details))
        ref, note.about["kept_out"] = entries[0].ref, max(0, rendered.length - outputs.REFERENCE_CHARS)
    if keep_as:
        about = {"action": note.id, "once": "once" in note.about}
        entries.append(
            replay.to_an_output(records, keep_as, ref, result, **about)
            if ref and entries
            else replay.kept(records, keep_as, whole, **about)
        )
    return [*entries, *note.entries(status, "" if ref else note.summarise(result), ref, parents)]


def _as_data(value: object) -> Any:
    """Any value as JSON data. It is for reading, so nothing is refused."""
    if isinstance(value, bytes | bytearray | memoryview):
        return f"({len(value):,} bytes)"
    data, _, media_type = render(briefly(value))
    with contextlib.suppress(ValueError, RecursionError):
        if media_type == media.JSON:
            return briefly(json.loads(data))
    return data.decode()
