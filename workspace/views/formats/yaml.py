"""YAML as JSON, by the core schema of YAML 1.2: `no`, `on`, `12:30`, `007` and dates stay the text that they are."""

from __future__ import annotations

import re
from typing import Any, BinaryIO, ClassVar

import yaml

from workspace.errors import InvalidInput
from workspace.views.formats import data
from workspace.views.formats.data import Data
from workspace.views.formats.document import first_few

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": "<<",
}


class _Loader(yaml.CSafeLoader):
    """Builds only what JSON has. It owns the lists of what was lost on the way."""

    yaml_implicit_resolvers: Any = {  # noqa: RUF012
        None: [(_TAG + kind, re.compile(f"(?:{pattern})$")) for kind, pattern in _SCALARS.items()]
    }
    yaml_constructors: ClassVar[Any] = {
        _TAG + kind: yaml.CSafeLoader.yaml_constructors[_TAG + kind]
        for kind in ("null", "bool", "int", "float", "str", "seq", "map")
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.unknown_tags: set[str] = set()
        self.repeated_keys: set[str] = set()

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    self.repeated_keys.add(key.value)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_untagged(self, node: Any) -> Any:
        self.unknown_tags.add(node.tag.replace(_TAG, "!!"))
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return self.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_Loader.yaml_constructors[None] = _Loader.construct_untagged


def convert(stream: BinaryIO, name: str) -> Data:
    return parse(stream.read().decode(errors="replace"), name)


def parse(text: str, name: str) -> Data:
    """Several documents become JSON Lines. Raises `InvalidInput` with the line at which the text breaks."""
    loader: Any = _Loader(text)
    documents = []
    try:
        while loader.check_data():
            documents.append(loader.get_data())
    except yaml.YAMLError as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InvalidInput(f"{name} is not valid YAML: {problem[:300]}.", "read or grep it as text.") from None
    documents = [document for document in documents if document is not None] or [None]
    how = "YAML" if len(documents) == 1 else f"{len(documents):,} YAML documents, each a record"
    if loader.unknown_tags:
        how += f", without its tags ({first_few(sorted(loader.unknown_tags))})"
    if loader.repeated_keys:
        how += f", with the last value of each repeated key ({first_few(sorted(loader.repeated_keys))})"
    is_nested = len(documents) > 1 or any(map(_is_nested, documents))
    return data.of_values(documents, how, name)._replace(is_main=is_nested and not loader.repeated_keys)


def _is_nested(document: object) -> bool:
    """Prose and lists of words are YAML too, but flat."""
    members = list(document.values()) if isinstance(document, dict) else document
    return isinstance(members, list) and any(isinstance(member, dict | list) for member in members)
