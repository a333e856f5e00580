"""Source code: an outline of what it defines. The shape of a line decides, so the language need not be known."""

from __future__ import annotations

import re
from typing import NamedTuple

from workspace.views.excerpt import clipped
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
_LONG_STRING = re.compile(r"\"\"\"|'''")


class _Definition(NamedTuple):
    indent: int
    line: int
    text: str


def preview(source: Source, budget: int) -> Preview:
    text = source.raw.slice(0, _SCANNED_CHARS)
    definitions = _definitions(text.split(source.raw.newline))
    digest: list[str] = []
    # In the most detail that fits: all with their parameters, all by name, and then only the outer ones.
    indents = sorted({one.indent for one in definitions})[:3]
    choices = [(indent, False) for indent in reversed(indents)]
    for deepest, with_parameters in [(indent, True) for indent in indents[-1:]] + choices:
        shown = [one for one in definitions if one.indent <= deepest]
        if digest and len(shown) < 5:
            break
        digest = [_outline_line(one, indents.index(one.indent), with_parameters) for one in shown]
        if chars_in(digest) < budget - 80:
            break
    is_partial = len(digest) < len(definitions) or len(text) == _SCANNED_CHARS
    fact = "a part of its outline" if is_partial else ""
    return plain.preview_digest(source, budget, fact, digest, "read it by lines, or grep it")


def _outline_line(definition: _Definition, depth: int, with_parameters: bool) -> str:
    text = definition.text if with_parameters else re.sub(r"(?<=\w)\(.*", "", definition.text)
    return f"{definition.line}: {' ' * depth}{clipped(text.rstrip(' {:'), 100)}"


def _definitions(lines: list[str]) -> list[_Definition]:
    found = []
    is_in_string = False
    for index, line in enumerate(lines):
        text = line.strip()[:300]
        if not is_in_string and text:
            opens_block = text.endswith("{") or "".join(lines[index + 1 : index + 2]).strip() == "{"
            if _BY_KEYWORD.match(text) or (opens_block and not _STATEMENT.match(text) and _BY_SHAPE.match(text)):
                found.append(_Definition(len(line) - len(line.lstrip()), index + 1, text))
        if len(_LONG_STRING.findall(line)) % 2:
            is_in_string = not is_in_string
    return found
