"""Handing a tool the content behind a reference, in the form that its parameter asks for."""

from __future__ import annotations

import dataclasses
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from workspace.agents.records import Records
from workspace.agents.reference import Reference
from workspace.errors import InvalidInput, NotFound
from workspace.store import limits, media, paths
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.views.text import encoding_of, is_text

T = TypeVar("T")

_BULK_TYPES = {list, dict, bytes, Sequence, Mapping}
_URI = re.compile(rf"{paths.SCHEME}[^\n]+")
_URI_AND_MORE_TEXT = re.compile(rf"{paths.SCHEME}art_\w{{10}}\W.*")


def is_reference(value: object) -> bool:
    """A `Reference` or exactly a URI. Text that merely begins with one is the tool's business."""
    if not isinstance(value, str):
        return False
    if isinstance(value, Reference):
        return True
    if len(value) > 2 * limits.PATH_BYTES:
        return False
    return bool(_URI.fullmatch(value)) and not _URI_AND_MORE_TEXT.fullmatch(value)


def look_up(find: Callable[[str], T], value: str) -> T | None:
    """What a reference names. With a space in it, it may also be a sentence, and is one if it names nothing."""
    try:
        return find(value)
    except (NotFound, InvalidInput):
        if " " in value and not isinstance(value, Reference):
            return None
        raise


class Resolved(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: tuple[str, ...]
    """The references that were replaced."""


def resolve_references(
    records: Records, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Resolved:
    """The arguments with content in place of references."""
    parameters = inspect.signature(function).parameters
    by_kind = {parameter.kind: parameter for parameter in parameters.values()}
    positional = [parameter for parameter in parameters.values() if parameter.kind < inspect.Parameter.VAR_POSITIONAL]
    inputs = []

    def convert(value: object, parameter: inspect.Parameter | None) -> object:
        if parameter is None or not is_reference(value):
            return value
        version = look_up(records.access.resolve, cast("str", value))
        if version is None:
            return value
        inputs.append(version.artifact.ref)
        annotation = _evaluate(function, parameter.annotation)
        content = _content(records, version, value, parameter.name, _accepted_types(function, annotation))
        if _needs_validation(annotation):
            return _validate(content, annotation, parameter.name)
        return content

    new_args = []
    for position, value in enumerate(args):
        if position < len(positional):
            new_args.append(convert(value, positional[position]))
        else:
            new_args.append(convert(value, by_kind.get(inspect.Parameter.VAR_POSITIONAL)))
    var_keyword = by_kind.get(inspect.Parameter.VAR_KEYWORD)
    new_kwargs = {name: convert(value, parameters.get(name, var_keyword)) for name, value in kwargs.items()}
    return Resolved(tuple(new_args), new_kwargs, tuple(dict.fromkeys(inputs))[: limits.PARENTS])


class Uri(str):
    """To a framework that checks a tool's arguments with pydantic, a string that is a `workspace://` URI."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> object:
        return {"type": "str", "pattern": f"^{paths.SCHEME}"}


def widen_annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """The annotations, with URIs allowed for lists, dicts and bytes, which a framework would else refuse."""
    annotations = dict(getattr(function, "__annotations__", {}))
    for name, annotation in annotations.items():
        accepted = _accepted_types(function, annotation)
        if name != "return" and accepted & _BULK_TYPES and str not in accepted:
            annotations[name] = _or_uri(_evaluate(function, annotation))
    return annotations


def _or_uri(annotation: Any) -> Any:
    """Constraints stay with the original type, since none concerns a URI. A description covers both."""
    extras: list[Any] = []
    if typing.get_origin(annotation) is typing.Annotated:
        annotation, *extras = typing.get_args(annotation)
    constraints = [extra for extra in extras if _is_constraint(extra)]
    descriptions = [extra for extra in extras if not _is_constraint(extra)]
    if constraints:
        annotation = typing.Annotated[(annotation, *constraints)]
    either: Any = typing.Union[annotation, Uri]  # noqa: UP007
    if descriptions:
        return typing.Annotated[(either, *descriptions)]
    return either


def _is_constraint(extra: object) -> bool:
    """Such as `Field(max_length=10)`, but not a `Field` that only describes, whose `metadata` is empty."""
    if not type(extra).__module__.startswith(("pydantic.", "annotated_types")):
        return False
    return getattr(extra, "metadata", None) != []


def _needs_validation(annotation: Any) -> bool:
    """Whether there is a pydantic model, a dataclass or a constraint anywhere in an annotation."""
    if isinstance(annotation, type) and annotation is not Artifact:
        return hasattr(annotation, "model_validate") or dataclasses.is_dataclass(annotation)
    return _is_constraint(annotation) or any(map(_needs_validation, typing.get_args(annotation)))


def _validate(content: object, annotation: Any, parameter: str) -> object:
    """The value that a framework would have made, had the model written the content out."""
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


def _evaluate(function: Callable[..., Any], annotation: object) -> object:
    """The type that an annotation in quotes stands for, or `Any` if it cannot be found."""
    if not isinstance(annotation, str):
        return annotation
    # One at a time, so that a name which only type checkers know spoils no other parameter.
    holder = types.SimpleNamespace(__annotations__={"one": annotation})
    try:
        names = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, names, include_extras=True)["one"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return Any


def _accepted_types(function: Callable[..., Any], annotation: object) -> set[object]:
    """The types that an annotation allows. Empty where it allows anything."""
    annotation = _evaluate(function, annotation)
    origin = typing.get_origin(annotation)
    inner = typing.get_args(annotation)
    if origin is typing.Annotated:
        return _accepted_types(function, inner[0])
    if origin in (typing.Union, types.UnionType):
        return {kind for choice in inner for kind in _accepted_types(function, choice)}
    if annotation in (inspect.Parameter.empty, Any, object, type(None)):
        return set()
    return {origin or annotation}


def _content(records: Records, version: Version, given: object, parameter: str, accepted: set[object]) -> object:
    """What a parameter that accepts these types gets for a reference."""
    artifact = version.artifact
    if Reference in accepted:
        return given if isinstance(given, Reference) else Reference(str(given), artifact)
    if Artifact in accepted:
        return artifact
    data = records.content(version)
    if accepted == {bytes}:
        return data

    takes_anything = not accepted
    takes_bytes = takes_anything or bytes in accepted
    takes_text = takes_anything or str in accepted
    takes_json = takes_anything or bool(accepted - {str, bytes})
    text = data.decode(encoding_of(data, artifact.media_type), "replace")
    if not is_text(text):
        if not takes_bytes:
            raise InvalidInput(f"`{parameter}` cannot take {artifact.ref}, which is binary.", "pass text or JSON.")
        return data

    takes_only_json = not takes_text and not takes_bytes
    if takes_only_json or (takes_json and media.is_json(artifact.media_type)):
        try:
            return _as_frame_if_wanted(parsed(text, artifact.media_type), accepted)
        except (ValueError, RecursionError) as error:
            if takes_only_json:
                raise InvalidInput(
                    f"`{parameter}` takes JSON, and {artifact.ref} is not: {error}.", "pass a reference to JSON."
                ) from None
    return text if takes_text else data


def parsed(text: str, media_type: str) -> Any:
    """The value of JSON, or the list of values of JSON Lines."""
    text = text.removeprefix("\ufeff")
    if media.essence(media_type).endswith(("/jsonl", "ndjson")):
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    return json.loads(text)


def _as_frame_if_wanted(data: object, accepted: set[Any]) -> object:
    """A frame is stored as a list of rows, from which the constructors of both pandas and Polars make one again."""
    frames = [kind for kind in accepted if getattr(kind, "__name__", "") == "DataFrame"]
    if frames and type(data) not in accepted:
        return frames[0](data)
    return data
