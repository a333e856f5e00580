"""The text of a docx document, with its equations, comments, headers and footers."""

from __future__ import annotations

import io
import re
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mammoth

from workspace.views.formats import html
from workspace.views.formats.document import Document, within_limit

_STYLE_MAP = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"
_WITH_PROSE = re.compile(r"word/(document\d*|footnotes|endnotes|comments)\.xml")
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")
_UNREAD = {"word/charts/": "charts", "word/diagrams/": "diagrams", "word/embeddings/": "embedded objects"}
# What stands before each part of a construct in an equation. A part of more than one symbol gets brackets.
_MATH_MARKS = {"sup": "^", "sub": "_", "lim": "_", "num": "", "den": "/"}


def extract(stream: BinaryIO, name: str) -> Document:
    with zipfile.ZipFile(stream) as archive:
        converted = mammoth.convert_to_html(
            _with_equations_as_text(archive) or stream,
            style_map=_STYLE_MAP,
            convert_image=lambda _: [],
            external_file_access=False,
        )
        margins = _headers_and_footers(archive)
        members = archive.namelist()
    document = html.extract(within_limit(converted.value, name), name)
    unread = [what for folder, what in _UNREAD.items() if any(member.startswith(folder) for member in members)]
    gaps = [f"its {' and '.join(unread)} are not read"] if unread else []
    return document._replace(text=document.text + margins, gaps=gaps)


def _headers_and_footers(archive: zipfile.ZipFile) -> str:
    lines = []
    for member in sorted(archive.namelist()):
        margin = _MARGIN.fullmatch(member)
        if not margin:
            continue
        for paragraph in ElementTree.fromstring(archive.read(member)).iterfind(".//{*}p"):
            parts = [part for part in paragraph.iterfind(".//{*}r/*") if _tag(part) in ("t", "tab")]
            text = "".join(part.text or " " for part in parts).strip()
            if text:
                lines.append(f"[{margin[1]}] {text}\n")
    return "".join(dict.fromkeys(lines))


def _with_equations_as_text(archive: zipfile.ZipFile) -> BinaryIO | None:
    """A copy in which each equation is a run of plain text, since mammoth passes over them. `None` if it has none."""
    changed = {}
    for member in filter(_WITH_PROSE.fullmatch, archive.namelist()):
        data = archive.read(member)
        if b"oMath" in data:
            changed[member] = _replace_equations(ElementTree.fromstring(data))
    if not changed:
        return None
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as new:
        for member in archive.namelist():
            new.writestr(member, changed.get(member) or archive.read(member))
    return copy


def _replace_equations(root: Element) -> bytes:
    namespace = root.tag.removesuffix(_tag(root))
    for parent in list(root.iter()):
        for index, child in enumerate(parent):
            if _tag(child) in ("oMath", "oMathPara"):
                run = Element(f"{namespace}r")
                ElementTree.SubElement(run, f"{namespace}t").text = f" {_linear(child)} "
                parent[index] = run
    data: bytes = ElementTree.tostring(root)
    return data


def _linear(node: Element) -> str:
    """An equation on one line, such as `(a+b)/2` or `x^2`."""
    tag = _tag(node)
    if tag == "t":
        return node.text or ""
    if tag.endswith("Pr") or tag == "del":
        return ""
    parts = [_linear(child) for child in node if not _tag(child).endswith("Pr")]
    text = "".join(parts)
    if tag in _MATH_MARKS and text:
        return _MATH_MARKS[tag] + (text if re.fullmatch(r"\w|[\d.]+", text) else f"({text})")
    if tag == "d":
        inner = _setting(node, "sepChr", "|").join(parts)
        return f"{_setting(node, 'begChr', '(')}{inner}{_setting(node, 'endChr', ')')}"
    if tag == "rad" and parts:
        degree = "".join(parts[:-1])
        return f"({parts[-1]})^(1/{degree})" if degree else f"√({parts[-1]})"
    if tag == "nary" and parts:
        return f"{_setting(node, 'chr', '∫')}{''.join(parts[:-1])} {parts[-1]}"
    if tag == "acc":
        return text + _setting(node, "chr", "\u0302")
    separators = {"mr": ", ", "m": "; ", "eqArr": "; ", "oMathPara": "; ", "func": " "}
    return separators.get(tag, "").join(parts)


def _setting(node: Element, name: str, default: str) -> str:
    setting = node.find(f"{{*}}{_tag(node)}Pr/{{*}}{name}")
    return default if setting is None else next(iter(setting.attrib.values()), "")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
