"""XML: an outline of its elements, each with its count, its attributes and an example. A JUnit report has its own."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from workspace.views.excerpt import clipped
from workspace.views.previews import junit, plain
from workspace.views.previews.common import Preview, chars_in
from workspace.views.previews.xml_events import Scanner
from workspace.views.source import Source

_SCANNED_CHARS = 2_000_000
_MAX_DEPTH = 12
_MAX_CHILDREN = 200
_OPENS_JUNIT = re.compile(r"\s*(?:<[?!][^>]*+>\s*+)*+<testsuites?[\s>]")


@dataclass
class _Kind:
    """All the elements at one path."""

    count: int = 0
    text: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    children: dict[str, _Kind] = field(default_factory=dict)


class _Outliner(Scanner):
    def __init__(self) -> None:
        super().__init__()
        self.root = _Kind()
        self._open = [self.root]

    def start(self, name: str, attributes: dict[str, str]) -> None:
        siblings = self._open[-1].children
        kind = siblings.get(name) or _Kind()
        if not kind.count and len(siblings) < _MAX_CHILDREN and len(self._open) <= _MAX_DEPTH:
            siblings[name] = kind
        kind.count += 1
        if len(kind.attributes) < 12:
            for key, value in attributes.items():
                if not key.startswith(("xmlns", "xsi:schemaLocation")):
                    kind.attributes.setdefault(key, value)
        self._open.append(kind)

    def end(self, name: str) -> None:
        self._open.pop()

    def text(self, data: str) -> None:
        if not self._open[-1].text:
            self._open[-1].text = data.strip().partition("\n")[0][:100]


def preview(source: Source, budget: int) -> Preview:
    if _OPENS_JUNIT.match(source.raw.head):
        return junit.preview(source, budget)
    outliner = _Outliner()
    outliner.scan(source.raw, _SCANNED_CHARS)
    digest: list[str] = []
    # In the most detail that fits: examples go first, and then the deepest levels.
    for depth, example_chars in [(_MAX_DEPTH, 40), (_MAX_DEPTH, 16), *((n, 0) for n in range(_MAX_DEPTH, 1, -1))]:
        digest = _lines(outliner.root, 0, depth, example_chars)
        if chars_in(digest) < budget - 150:
            break
    return plain.preview_digest(source, budget, outliner.caveat, digest, "grep it, or read it by lines")


def _lines(parent: _Kind, depth: int, deepest: int, example_chars: int) -> list[str]:
    lines = []
    for name, kind in parent.children.items():
        parts = [clipped(name, 60)]
        if kind.count > 1:
            parts.append(f"×{kind.count:,}")
        for key, value in list(kind.attributes.items())[:12]:
            parts.append(f'@{key}="{clipped(value, example_chars)}"' if example_chars else f"@{key}")
        if kind.text and example_chars:
            parts.append(f'"{clipped(kind.text, example_chars)}"')
        is_cut = kind.children and depth + 1 >= deepest
        lines.append(" " * depth + clipped(" ".join(parts), 300) + (" …" if is_cut else ""))
        if not is_cut:
            lines += _lines(kind, depth + 1, deepest, example_chars)
    return lines
