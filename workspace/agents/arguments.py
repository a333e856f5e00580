"""Handing a tool the content behind a reference, in the form that its parameter asks for."""

from __future__ import annotations

import dataclasses
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from workspace.agents.reference import Reference
from workspace.errors import InvalidInput, NotFound
from workspace.operations.reading import Reader
from workspace.store import limits, media, paths
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.views.text import encoding_of, is_text

T = TypeVar("T")

_BULKY = {list, dict, bytes, Sequence, Mapping}
_URI = re.compile(rf"{paths.SCHEME}[^\n]+")
_SENTENCE = re.compile(rf"{paths.SCHEME}art_\w{{10}}\W.*")


def is_reference(value: object) -> bool:
    """A `Reference` or exactly a URI. Text that merely begins with one is the tool's business."""
    if not isinstance(value, str):
        return False
    return isinstance(value, Reference) or (
        len(value) <= 2 * limits.PATH_BYTES and bool(_URI.fullmatch(value)) and not _SENTENCE.fullmatch(value)
    )


def look_up(find: Callable[[str], T], value: str) -> T | None:
    """What a reference names. With a space in it, it may also be a sentence, and is one if it names nothing."""
    try:
        return find(value)
    except (NotFound, InvalidInput):
        if " " in value and not isinstance(value, Reference):
            return None
        raise


def resolved(
    reader: Reader, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], tuple[str, ...]]:
    """The arguments with content in place of references, and the references that were replaced."""
    parameters = inspect.signature(function).parameters.values()
    by_kind = {parameter.kind: parameter for parameter in parameters}
    by_name = {parameter.name: parameter for parameter in parameters}
    in_order = [parameter for parameter in parameters if parameter.kind < inspect.Parameter.VAR_POSITIONAL]
    inputs: dict[str, None] = {}

    def convert(value: object, parameter: inspect.Parameter | None) -> object:
        if parameter is None or not is_reference(value):
            return value
        if (version := look_up(reader.resolve, cast("str", value))) is None:
            return value
        inputs[version.artifact.ref] = None
        annotation = _evaluated(function, parameter.annotation)
        content = _content(reader, version, value, parameter.name, _accepted(function, annotation))
        return _validated(content, annotation, parameter.name) if _has_rules(annotation) else content

    rest, named_rest = by_kind.get(inspect.Parameter.VAR_POSITIONAL), by_kind.get(inspect.Parameter.VAR_KEYWORD)
    return (
        tuple(convert(value, in_order[at] if at < len(in_order) else rest) for at, value in enumerate(args)),
        {name: convert(value, by_name.get(name, named_rest)) for name, value in kwargs.items()},
        tuple(inputs)[: limits.PARENTS],
    )


class Uri(str):
    """To a framework that checks a tool's arguments with pydantic, a string that is a `workspace://` URI."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> object:
        return {"type": "str", "pattern": f"^{paths.SCHEME}"}


def widened(function: Callable[..., Any]) -> dict[str, Any]:
    """The annotations, with URIs allowed for lists, dicts and bytes, which a framework would else refuse."""

    def widen(annotation: Any) -> Any:
        base, *notes = (
            typing.get_args(annotation) if typing.get_origin(annotation) is typing.Annotated else [annotation]
        )
        rules, rest = [*filter(_is_rule, notes)], [one for one in notes if not _is_rule(one)]  # no rule concerns a URI
        either: Any = typing.Union[typing.Annotated[(base, *rules)] if rules else base, Uri]  # noqa: UP007
        return typing.Annotated[(either, *rest)] if rest else either

    annotations = dict(getattr(function, "__annotations__", {}))
    for name, annotation in annotations.items():
        accepted = _accepted(function, annotation)
        if name != "return" and accepted & _BULKY and str not in accepted:
            annotations[name] = widen(_evaluated(function, annotation))
    return annotations


def _is_rule(metadata: object) -> bool:
    """Such as `Field(max_length=10)`, but not a `Field` that only describes."""
    return (
        type(metadata).__module__.startswith(("pydantic.", "annotated_types"))
        and getattr(metadata, "metadata", 1) != []
    )


def _has_rules(annotation: Any) -> bool:
    if isinstance(annotation, type) and annotation is not Artifact:
        return hasattr(annotation, "model_validate") or dataclasses.is_dataclass(annotation)
    return _is_rule(annotation) or any(map(_has_rules, typing.get_args(annotation)))


def _validated(content: object, annotation: Any, parameter: str) -> object:
    """As a framework would have made it, had the model written it out."""
    import pydantic

    try:
        return pydantic.TypeAdapter(annotation).validate_python(content)
    except pydantic.PydanticUserError:
        return content
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in first["loc"])
        raise InvalidInput(
            f"The reference does not suit `{parameter}{place}`: {first['msg']}.", "pass another."
        ) from None


def _evaluated(function: Callable[..., Any], annotation: object) -> object:
    if not isinstance(annotation, str):
        return annotation
    # One at a time, so that a name which only type checkers know spoils no other parameter.
    holder = types.SimpleNamespace(__annotations__={"one": annotation})
    try:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["one"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return Any


def _accepted(function: Callable[..., Any], annotation: object) -> set[object]:
    """The types that an annotation allows. Empty where it allows anything."""
    annotation = _evaluated(function, annotation)
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _accepted(function, inner[0])
    if origin in (typing.Union, types.UnionType):
        return {kind for choice in inner for kind in _accepted(function, choice)}
    return set() if annotation in (inspect.Parameter.empty, Any, object, type(None)) else {origin or annotation}


def _content(reader: Reader, version: Version, given: object, parameter: str, accepted: set[object]) -> object:
    artifact = version.artifact
    if Reference in accepted:
        return given if isinstance(given, Reference) else Reference(str(given), artifact)
    if Artifact in accepted:
        return artifact
    data = reader.store.content.read(version)
    if accepted == {bytes}:
        return data
    text = data.decode(encoding_of(data, artifact.media_type), "replace")
    if not is_text(text):
        if accepted and bytes not in accepted:
            raise InvalidInput(f"`{parameter}` cannot take {artifact.ref}, which is binary.", "pass text or JSON.")
        return data
    structured = accepted - {str, bytes}
    must_parse = bool(accepted) and structured == accepted
    if must_parse or ((structured or not accepted) and media.is_json(artifact.media_type)):
        try:
            return _as_frame(parsed(text, artifact.media_type), accepted)
        except (ValueError, RecursionError) as error:
            if must_parse:
                raise InvalidInput(
                    f"`{parameter}` takes JSON, and {artifact.ref} is not: {error}.", "pass a reference to JSON."
                ) from None
    return data if accepted and str not in accepted else text


def parsed(text: str, media_type: str) -> Any:
    text = text.removeprefix("\ufeff")
    if media.essence(media_type).endswith(("/jsonl", "ndjson")):
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    return json.loads(text)


def _as_frame(data: object, accepted: set[Any]) -> object:
    """pandas and Polars both make one of the rows as which theirs are stored."""
    frames = [kind for kind in accepted if getattr(kind, "__name__", "") == "DataFrame"]
    return frames[0](data) if frames and type(data) not in accepted else data
