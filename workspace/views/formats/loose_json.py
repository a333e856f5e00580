"""What tools return in place of clean JSON: a Python repr, JSON with comments, JSON among prose, several pages.

Nothing is repaired. A value that is cut short or broken is not read at all, since a part would pass for the whole.
"""

from __future__ import annotations

import ast
import json
import re
from typing import Any, BinaryIO, NamedTuple

from workspace.errors import InvalidInput
from workspace.views.colours import without_colour
from workspace.views.formats import data
from workspace.views.formats.data import Data

_MAY_HOLD_DATA = re.compile(r"""\{\s*["']|^[ \t]*(?:[\[{]\s*[\[{("'/]|- [\w-]+: |[\w-]+:\r?\n *(?:-| \w)|---)""", re.M)

STRICT = "JSON"
LENIENT = "JSON5, which allows comments and trailing commas"
_PYTHON = "a Python repr"

_OPENING = re.compile(
    r"""(?<![\w\]$])\{\s*(?:["'}]|/[/*]|[\w$]+\s*:)|(?<=\])\{\s*"|(?<!\w)\[\s*(?:[\[{("']|/[/*]|-?[0-9.]+\s*,\s*[-0-9])"""
    r"|\A\s*[\[{](?=\s|\]|\w+\()|^\[\]",
    re.MULTILINE,
)
_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_TOKEN = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)|[\[\]{}]", re.DOTALL)
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_YAML_FENCE = re.compile(r"^```ya?ml\s*?\n(.*?)^```", re.MULTILINE | re.DOTALL)
_NOT_PROSE = re.compile(r"\s*(```.*|[,;\x1a]*)\s*")
_PYTHON_NAMES = {"nan": float("nan"), "inf": float("inf"), "NaT": None}
# The repr of an object or of an enum's member, such as `<Colour.RED: 1>`. Strings are matched too, to be passed over.
_IN_ANGLE_BRACKETS = re.compile(rf"{_STRING}|(<(?:[^<>\n]|<[^<>\n]*+>)*+>)")
_MAX_BROKEN = 1000


class _Found(NamedTuple):
    start: int
    end: int
    value: Any
    dialect: str
    """Empty if the value is broken."""


def may_hold_data(start: str) -> bool:
    """A cheap test, which most logs and prose fail."""
    return bool(_MAY_HOLD_DATA.search(without_colour(start)))


def convert(stream: BinaryIO, name: str) -> Data | None:
    return parse(stream.read().decode(errors="replace"), name)


def parse(text: str, name: str, *, may_be_yaml: bool = True) -> Data | None:
    """The data in a text, or `None` if it has none or its main data is broken."""
    text = without_colour(text)
    found = _values_in(text)
    as_json = _as_data(found, text, name) if found else None
    begins_as_json = text.lstrip().startswith(("[", "{"))
    if not may_be_yaml or begins_as_json or (as_json and as_json.is_main):
        return as_json
    from workspace.views.formats import yaml

    fence = _YAML_FENCE.search(text)
    try:
        as_yaml = yaml.parse(fence[1] if fence else text, name)
    except InvalidInput:
        return as_json
    if fence:
        return as_yaml._replace(how=f"{as_yaml.how} from its first code fence", is_main=len(fence[0]) * 2 > len(text))
    if as_yaml.is_main or (as_yaml.keys and not found):
        return as_yaml
    return as_json


def line_of_broken_data(text: str) -> int | None:
    """Where the longest value begins that cannot be read, unless that is where the text does."""
    text = without_colour(text)
    broken = max(
        (one for one in _values_in(text) if not one.dialect), key=lambda one: one.end - one.start, default=None
    )
    return text.count("\n", 0, broken.start) + 1 if broken and text[: broken.start].strip() else None


def _as_data(found: list[_Found], text: str, name: str) -> Data | None:
    runs = _runs(found, text)
    chosen = max(runs, key=lambda run: run[-1].end - run[0].start)
    alike = [run for run in runs if run is chosen or _form(run[0].value) == _form(chosen[0].value) != ()]
    taken = [one for run in alike for one in run]
    if not all(one.dialect for one in taken):
        return None
    values = [one.value for one in taken]
    how = " and ".join(sorted({one.dialect for one in taken} - {STRICT})) or STRICT
    are_pages = len(values) > 1 and all(map(_is_page, values))
    if are_pages:
        how += f", {len(values):,} arrays joined into one"
        values = [[item for page in values for item in page]]
    elif len(values) > 1:
        how += f", {len(values):,} values, each a record"

    starts = [0, *(one.end for one in taken)]
    ends = [*(one.start for one in taken), len(text)]
    around = [line for start, end in zip(starts, ends, strict=True) for line in text[start:end].splitlines()]
    left_out = [line.strip() for line in around if not _NOT_PROSE.fullmatch(line)]
    if left_out:
        lines = "1 line" if len(left_out) == 1 else f"{len(left_out):,} lines"
        how += f", leaving out {lines} of other text ({left_out[0][:40]!r})"
        if len(taken) < len(found):
            how += f" with {len(found) - len(taken):,} more of its values"
            taken_at = {one.start for one in taken}
            how += _way_to_the_rest([one for one in found if one.start not in taken_at], text)
    elif "```" in "".join(around):
        how += " in a code fence"
    is_most = sum(one.end - one.start for one in taken) >= sum(map(len, left_out))
    return data.of_values(values, how, name)._replace(is_main=is_most and (len(alike) == 1 or are_pages))


def _way_to_the_rest(rest: list[_Found], text: str) -> str:
    longest = max(rest, key=lambda one: one.end - one.start)
    first, last = (text.count("\n", 0, position) + 1 for position in (longest.start, longest.end))
    return f" (to query the longest, read lines {first}-{last} and put them as a file)"


def _runs(found: list[_Found], text: str) -> list[list[_Found]]:
    """Values with nothing between them belong together."""
    runs = [[found[0]]]
    for one in found[1:]:
        if _BETWEEN_VALUES.fullmatch(text, runs[-1][-1].end, one.start):
            runs[-1].append(one)
        else:
            runs.append([one])
    return runs


def _is_page(value: object) -> bool:
    """As opposed to a row of cells, which is a record by itself."""
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _form(value: object) -> tuple[object, ...]:
    """What the values of one series share: an object's first key, or that of an array's first object."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return ("array", *_form(value[0]))
    return tuple(value)[:1] if isinstance(value, dict) else ()


def _values_in(text: str) -> list[_Found]:
    """Every outermost array and object."""
    found: list[_Found] = []
    position = 0
    broken = 0
    while broken < _MAX_BROKEN:
        opening = _OPENING.search(text, position)
        if not opening:
            return found
        start = opening.start()
        position = _end_of_brackets(text, start)
        found.append(_Found(start, position, *_parse_value(text[start:position].strip())))
        if not found[-1].dialect:
            broken += 1
    return []


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        mark = text[token.start()]
        if mark in "[{":
            depth += 1
        elif mark in "]}":
            depth -= 1
            if depth == 0:
                return token.end()
    return len(text)


def _parse_value(source: str) -> tuple[Any, str]:
    try:
        return json.loads(source, strict=False), STRICT
    except ValueError:
        pass
    import pyjson5

    is_python = re.match(r"[\[{(\s]*'", source)
    if not is_python:
        try:
            return pyjson5.decode(source, maxdepth=-1), LENIENT
        except pyjson5.Json5Exception:
            pass
    try:
        literal = _IN_ANGLE_BRACKETS.sub(lambda match: repr(match[1]) if match[1] else match[0], source)
        return _from_python(ast.parse(literal, mode="eval").body), _PYTHON
    except (SyntaxError, ValueError):
        pass
    try:
        return pyjson5.decode(source, maxdepth=-1), LENIENT
    except pyjson5.Json5Exception:
        return None, ""


def _from_python(node: ast.expr | None) -> Any:
    """Nothing is run. An object becomes the text of its repr, unless it is a date, a plain value or a record."""
    if isinstance(node, ast.Constant) and node.value is not Ellipsis:  # which marks a repr that was shortened
        return repr(node.value) if isinstance(node.value, bytes | complex) else node.value
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [_from_python(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return {_key(key): _from_python(value) for key, value in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.Name) and node.id in _PYTHON_NAMES:
        return _PYTHON_NAMES[node.id]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = _from_python(node.operand)
        if isinstance(number, int | float):
            return -number
    if isinstance(node, ast.Call):
        return _from_call(node)
    raise ValueError("not a literal")


def _from_call(call: ast.Call) -> Any:
    kind = ast.unparse(call.func).rpartition(".")[2]
    arguments = [argument.value for argument in call.args if isinstance(argument, ast.Constant)]
    if kind in ("date", "datetime") and len(arguments) >= 3 and not call.keywords:
        import datetime

        try:
            return str(getattr(datetime, kind)(*arguments))
        except TypeError:
            return ast.unparse(call)
    if len(call.args) == 1 and not call.keywords:  # as in Decimal('1.5'), UUID('…') and OrderedDict({…})
        value = _from_python(call.args[0])
        return float(value) if kind == "Decimal" and isinstance(value, str) else value
    if call.keywords and not call.args:  # a dataclass or a named tuple
        return {keyword.arg: _from_python(keyword.value) for keyword in call.keywords}
    return ast.unparse(call)


def _key(node: ast.expr | None) -> str:
    key = _from_python(node)
    return key if isinstance(key, str) else json.dumps(key)
