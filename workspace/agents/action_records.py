"""Writing the record of an action."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from workspace.agents import outputs, replay, running_step
from workspace.agents.records import Records, action_path, as_json
from workspace.agents.redaction import Redactor
from workspace.agents.reference import Reference
from workspace.agents.results import Rendered, for_record, render
from workspace.store import limits, media, paths
from workspace.store.commits import Details, Put
from workspace.store.ids import new_ref
from workspace.store.model import Actor
from workspace.views.excerpt import clipped

_ARGUMENT_CHARS = 2000
_SUMMARY_CHARS = 1000
_REDACTED_CHARS = 100_000  # a result is masked before it is cut to a summary, since half a secret matches no pattern


class ActionRecord:
    """An action's record while it is being built. All its text passes the redactor here.

    Attributes:
        fields: What goes into the record's file.
        metadata: What goes into its manifest, by which actions are filtered and counted.
    """

    def __init__(self, records: Records, actor: Actor, fields: dict[str, Any], metadata: dict[str, Any]) -> None:
        self.actor = actor
        self.fields = fields
        self.metadata = metadata
        self._records = records
        self._redactor = records.redactor()
        self._large_arguments: list[Put] = []

    @classmethod
    def new(
        cls, records: Records, actor: Actor, tool: str, description: str, arguments: dict[str, Any]
    ) -> ActionRecord:
        record = cls(records, actor, {"id": records.new_id("act"), "tool": tool}, {"tool": tool})
        record.metadata.update(running_step.marks())
        record._describe_call(description, arguments)
        return record

    @property
    def id(self) -> str:
        return str(self.fields["id"])

    @property
    def has_masked(self) -> bool:
        return self._redactor.has_masked

    def set_arguments(self, masked: dict[str, Any]) -> None:
        self.fields["arguments"] = {
            name: self._inline_or_uri(number, value) for number, (name, value) in enumerate(masked.items(), 1)
        }

    def set_timing(self, started: datetime, duration: float) -> None:
        self.fields["started"] = started.isoformat()
        self.fields["duration"] = round(duration, 3)

    def entries(
        self, status: str, summary: str = "", output: str | None = None, inputs: tuple[str, ...] = ()
    ) -> list[Put]:
        """The large arguments that are not written yet, and then the record itself."""
        self.fields.update(status=status, summary=summary, output=output)
        metadata = {**self.metadata, "status": status, "record": "action"}
        parents = (output,) if output else inputs
        if inputs and not output:
            metadata["quotes"] = True  # the summary may quote an input, so `erase` names this record in its report
        details = Details(media.JSON, self.fields["description"], (), metadata, parents)
        large_arguments = self._large_arguments
        self._large_arguments = []
        return [*large_arguments, self._records.entry(action_path(self.id), as_json(self.fields), details)]

    def final_entries(
        self,
        status: str,
        result: object,
        *,
        offload_over: int | None,
        replay_key: str | None = None,
        inputs: tuple[str, ...] = (),
        show: Callable[[Any], object] | None = None,
    ) -> list[Put]:
        """What a call's end writes, in this order: the output if it is large, a copy for repeats, and the action.

        Args:
            status: How the call ended.
            result: What it returned.
            offload_over: A longer result is stored as an output. With `None`, none is.
            replay_key: The key under which to keep a copy of the result, if repeats are to get it.
            inputs: The references that the call read.
            show: Picks the part of the result that the action shows.
        """
        shown = show(result) if show else result
        entries = []
        output: str | None = None
        if isinstance(shown, Reference):
            output = shown.ref
            self.metadata["kept_out"] = max(0, shown.artifact.size - len(shown))
        elif offload_over is not None:
            rendered = render(shown)
            if rendered.length > offload_over:
                entries.append(self._output_entry(rendered, inputs))
                output = entries[0].ref
                self.metadata["kept_out"] = max(0, rendered.length - outputs.REFERENCE_CHARS)

        if replay_key:
            metadata = {"action": self.id, "once": "once" in self.metadata}
            if output and not isinstance(shown, Reference):
                entries.append(replay.pointer_entry(self._records, replay_key, output, shown, **metadata))
            else:
                entries.append(replay.copy_entry(self._records, replay_key, result, **metadata))

        # An output's preview is made when the action is read, so that it goes when the output is erased.
        summary = "" if output else summarise(shown, self._redactor)
        return entries + self.entries(status, summary, output, inputs)

    def _describe_call(self, description: str, arguments: dict[str, Any]) -> None:
        # The arguments come first, so that the redactor knows their secrets if the description repeats one.
        masked = self._redactor.value({str(name): _as_json_data(value) for name, value in arguments.items()})
        self.fields["description"] = self._redactor.text(description)[: limits.DESCRIPTION_CHARS]
        self.set_arguments(masked)
        self.fields["agent"] = self.actor.agent
        self.fields["started"] = self._records.time_before(0).isoformat()

    def _inline_or_uri(self, number: int, argument: object) -> object:
        """A small argument as it is. A large one gets a file of its own, and stands as that file's URI."""
        rendered = render(argument)
        if rendered.length <= _ARGUMENT_CHARS:
            return argument
        extension = "json" if rendered.media_type == media.JSON else "txt"
        path = action_path(self.id, f".{number}.{extension}")
        ref = new_ref()
        self._large_arguments.append(self._records.entry(path, rendered.data, Details(rendered.media_type), ref))
        return paths.SCHEME + ref

    def _output_entry(self, rendered: Rendered, inputs: tuple[str, ...]) -> Put:
        tool = self.fields["tool"]
        details = Details(rendered.media_type, self.fields["description"], metadata={"tool": tool}, parents=inputs)
        return outputs.output_entry(self._records, tool, [rendered.data], details)


def summarise(value: object, redactor: Redactor) -> str:
    """The start of any value as text, masked."""
    if value is None:
        return ""
    if isinstance(value, bytes | bytearray | memoryview):
        return f"{len(value):,} bytes"
    data = _as_json_data(value)
    if isinstance(data, str):
        text = data
    else:
        text = json.dumps(data, ensure_ascii=False)
        if len(text) <= _REDACTED_CHARS:
            text = json.dumps(redactor.value(data), ensure_ascii=False)
    return clipped(redactor.text(text[:_REDACTED_CHARS]), _SUMMARY_CHARS)


def _as_json_data(value: object) -> Any:
    """Any value as JSON data. It is only for reading, so nothing is refused."""
    if isinstance(value, bytes | bytearray | memoryview):
        return f"({len(value):,} bytes)"
    rendered = render(for_record(value))
    if rendered.media_type == media.JSON:
        with contextlib.suppress(ValueError, RecursionError):
            return for_record(json.loads(rendered.data))
    return rendered.data.decode()
