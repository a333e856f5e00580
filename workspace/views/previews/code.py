"""Source code: an outline of what it defines. The shape of a line decides, so the language need not be known."""

from __future__ import annotations

import re
from typing import NamedTuple

from workspace.views.excerpt import clipped, listed
from workspace.views.previews import plain
from workspace.views.previews.common import Preview, chars_in
from workspace.views.source import Source

_SCANNED_CHARS = 2_000_000
_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|abstract|final|async|unsafe|local"
    r"|open|override|sealed|data|suspend|partial|typedef) )*"
)
_BY_KEYWORD = re.compile(
    _MODIFIERS + r"(?:(?:def|defp|defmodule|class|function\*?|func|fn|fun|sub|interface|trait|impl(?:<.*?>)?|module"
    r"|namespace) [\w($]|(?:struct|enum|object|record|protocol|union) \w+(?:$|.*[{(])|type [A-Z]\w*"
    r"|(?:const|let|var) \w+ = (?:async )?(?:function\b|\([^()]*\)(?::[^=]*)? =>|\w+ =>))"
)
# A function as C and its relatives write it: words, a name and its parameters, and no semicolon.
_BY_SHAPE = re.compile(r"(?:[\w:<>\[\],*&~]++ )*+[*&]*[\w:~]++ ?\((?:[^;()\"']|\([^;()]*\))*+\)[^;(){}=]*+\{?$")
_STATEMENT = re.compile(r"(?:if|else|elif|for|foreach|while|switch|catch|return|do|with|using|lock|match|try|when)\b")
_LONG_QUOTES = ('"' * 3, "'" * 3)


class _Definition(NamedTuple):
    indent: int
    line: int
    text: str


def preview(source: Source, budget: int) -> Preview:
    text = source.raw.slice(0, _SCANNED_CHARS)
    definitions = _definitions(text.split(source.raw.newline))
    depths = sorted({one.indent for one in definitions})
    digest = [f"{one.line}: {' ' * depths.index(one.indent)}{clipped(one.text, 100)}" for one in definitions]
    if chars_in(digest) > budget - 80:
        digest = _by_name(definitions, budget - 80)
    fact = "outlined in its first 2 million characters" if len(text) == _SCANNED_CHARS else ""
    return plain.preview_digest(source, budget, fact, digest, "read it by lines, or grep it")


def _by_name(definitions: list[_Definition], budget: int) -> list[str]:
    """A line for each outer definition, without parameters, and then as many names from within it as fit."""
    outermost = min(one.indent for one in definitions)
    groups: list[tuple[str, list[str]]] = []
    for one in definitions:
        title = clipped(re.sub(r"(?<=\w)\(.*| = .*", "", one.text), 60)
        if one.indent == outermost or not groups:
            groups.append((f"{one.line}: {title}", []))
        else:
            groups[-1][1].append(f"{title.split()[-1]} {one.line}")
    room = budget - chars_in([title for title, _ in groups]) - 15 * sum(1 for _, inner in groups if inner)
    share = room / max(1, len(definitions) - len(groups))
    return [
        f"{title}: {listed(inner, int(share * len(inner)))}" if inner and room > 0 else title for title, inner in groups
    ]


def _definitions(lines: list[str]) -> list[_Definition]:
    found = []
    closing = ""  # what ends the comment or the long string that is open
    for index, line in enumerate(lines):
        text = line.strip()[:300]
        if closing:
            closing = "" if closing in line else closing
            continue
        opens_block = text.endswith("{") or "".join(lines[index + 1 : index + 2]).strip() == "{"
        if _BY_KEYWORD.match(text) or (opens_block and not _STATEMENT.match(text) and _BY_SHAPE.match(text)):
            found.append(_Definition(min(40, len(line) - len(line.lstrip())), index + 1, text.rstrip(" {:")))
        if text.startswith("/*") and "*/" not in line:
            closing = "*/"
        for quotes in _LONG_QUOTES:
            if line.count(quotes) % 2:
                closing = quotes
    return found
