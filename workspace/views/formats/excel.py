"""A workbook's sheets as CSV, with what its cells' values do not show: merges, errors, units and formulas."""

from __future__ import annotations

import csv
import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from python_calamine import CalamineWorkbook, SheetTypeEnum

from workspace.views.formats.cells import CURRENCY_SIGNS
from workspace.views.formats.document import Document, paged

_BUILT_IN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|[\\_*].')
# As in `[$€-407]`, `"CHF "` and `\$`. `[$-409]` names only a language.
_CURRENCY_IN_FORMAT = re.compile(rf'\[\$([^-\]]+)|" ?([A-Z]{{3}}) ?"|(?<!\[)([{CURRENCY_SIGNS}])')
_FORMULA_OR_ERROR = re.compile(rb"""[<:]f[ >]|t=["']e["']""")
_ADDRESS = re.compile(r"([A-Z]+)([0-9]+)")

Position = tuple[int, int]
"""A row and a column, from 0."""


class _Details(NamedTuple):
    """What calamine does not report of one sheet."""

    errors: dict[Position, str]
    uncalculated: dict[Position, str]
    percent_columns: set[int]
    padded: dict[Position, str]
    """Codes that are stored as numbers, and shown with leading zeros."""
    currencies: dict[int, set[str]]
    """Those in which each column's numbers are shown."""


def extract(stream: BinaryIO, name: str) -> Document:
    workbook = CalamineWorkbook.from_filelike(stream)
    package = _Package.of(stream)
    column_notes: list[tuple[str, int, str]] = []
    fraction_columns: list[tuple[str, int]] = []

    def sheets() -> Iterator[tuple[str, str]]:
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name)
            values = sheet.to_python(skip_empty_area=False)
            rows = [[_cell(value) for value in row] for row in values]
            notes = _show_details(rows, package.details(metadata.name)) if package else []
            for column in sorted(_fill_merged(rows, values, sheet.merged_cell_ranges or [])):
                notes.append((column, "a number in merged cells counts for the first of their rows only"))
            column_notes.extend((metadata.name, column, note) for column, note in notes)
            with_fractions = {
                at for row in values for at, value in enumerate(row) if type(value) is float and value % 1
            }
            fraction_columns.extend((metadata.name, column) for column in sorted(with_fractions))
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(rows)
            yield metadata.name, text.getvalue()

    document = paged(sheets(), name, "sheet ")
    gaps = [] if package else ["in this format an error cell reads as empty, and a percentage as a fraction"]
    if package and package.has_comments:
        gaps.append("comments on cells are not read")
    return document._replace(gaps=gaps, column_notes=column_notes, fraction_columns=fraction_columns)


def _cell(value: object) -> str:
    """A cell as a spreadsheet shows it when it has no format: numbers to 15 digits, and dates in ISO order."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _fill_merged(rows: list[list[str]], values: list[list[Any]], merged: list[tuple[Position, Position]]) -> set[int]:
    """Repeat a merged label in each of its rows. An amount stays single, or a sum would grow; return their columns."""
    with_amounts = set()
    has_own_cells = [any(row) for row in rows]
    first_column = min((next(at for at, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    for (top, column), (bottom, _) in merged:
        if top >= len(rows) or column >= len(rows[top]):
            continue
        below = [index for index in range(top + 1, min(bottom + 1, len(rows))) if has_own_cells[index]]
        if below and column != first_column and type(values[top][column]) in (int, float):
            with_amounts.add(column)
            continue
        for index in below:
            rows[index][column] = rows[top][column]
    return with_amounts


def _show_details(rows: list[list[str]], details: _Details) -> list[tuple[int, str]]:
    """Write errors, uncalculated formulas and padded codes into their cells, and return the notes on columns."""
    texts = details.padded | details.errors | details.uncalculated
    if texts:
        width = max(len(rows[0]) if rows else 0, *(column + 1 for _, column in texts))
        rows.extend([] for _ in range(max(row for row, _ in texts) + 1 - len(rows)))
        for cells in rows:
            cells.extend([""] * (width - len(cells)))
    for (row, column), text in texts.items():
        rows[row][column] = text
    formulas = {column: formula for (_, column), formula in reversed(details.uncalculated.items())}
    notes = [(column, f"has formulas that were never calculated ({text[:40]})") for column, text in formulas.items()]
    for column, currencies in details.currencies.items():
        if len(currencies) > 1:
            notes.append((column, f"has amounts in several currencies ({', '.join(sorted(currencies)[:4])})"))
    return notes + [(column, "percentages are fractions (0.05 for 5%)") for column in sorted(details.percent_columns)]


class _Package:
    """The XML of an xlsx file. A sheet is parsed a second time only if it may have something that calamine omits."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        book = self._parse("xl/workbook.xml")
        targets = {link.get("Id"): link.get("Target", "") for link in self._parse("xl/_rels/workbook.xml.rels")}
        self._members = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            self._members[sheet.get("name")] = posixpath.normpath(posixpath.join("/xl", targets.get(link, "")))[1:]
        calculation = book.find("{*}calcPr")
        self._calculates_on_load = calculation is not None and calculation.get("fullCalcOnLoad") in ("1", "true")
        formats = _number_formats(self._parse("xl/styles.xml"))
        self._percent_styles = {style for style, code in formats.items() if "%" in _LITERAL_IN_FORMAT.sub("", code)}
        self._padded_widths = {style: len(code) for style, code in formats.items() if re.fullmatch("0{2,20}", code)}
        self._currencies = _currencies(formats)
        self.has_comments = any(member.startswith("xl/comments") for member in archive.namelist())

    @classmethod
    def of(cls, stream: BinaryIO) -> _Package | None:
        """`None` for the binary formats, xls and xlsb."""
        if not zipfile.is_zipfile(stream):
            return None
        archive = zipfile.ZipFile(stream)
        return cls(archive) if "xl/workbook.xml" in archive.namelist() else None

    def details(self, sheet: str) -> _Details:
        found = _Details({}, {}, set(), {}, {})
        data = self._read(self._members.get(sheet, ""))
        has_telling_formats = self._percent_styles or self._padded_widths or len(set(self._currencies.values())) > 1
        if not data or not (has_telling_formats or _FORMULA_OR_ERROR.search(data)):
            return found
        zeros = {}
        has_results = False
        for position, cell, formula, value in _cells(data):
            if cell.get("t") == "e" and value:
                found.errors[position] = value
            elif formula is not None and not value and cell.get("t") != "str":
                found.uncalculated[position] = f"={formula}"
            elif formula is not None and value == "0":
                zeros[position] = f"={formula}"
            elif formula is not None:
                has_results = True
            style = cell.get("s", "") if value and cell.get("t", "n") == "n" else ""
            if style in self._percent_styles:
                found.percent_columns.add(position[1])
            elif style in self._padded_widths and value.isdecimal():
                found.padded[position] = value.zfill(self._padded_widths[style])
            elif style in self._currencies:
                found.currencies.setdefault(position[1], set()).add(self._currencies[style])
        # Libraries that write workbooks store 0 for every formula, and ask the spreadsheet to calculate them all.
        if self._calculates_on_load and not has_results:
            found.uncalculated.update(zeros)
        return found

    def _read(self, member: str) -> bytes:
        return self._archive.read(member) if member in self._archive.namelist() else b""

    def _parse(self, member: str) -> Element:
        return ElementTree.fromstring(self._read(member) or b"<absent/>")


def _number_formats(styles: Element) -> dict[str, str]:
    """The format's code for each number by which cells name a style. Of the built-in ones, only percentages matter."""
    codes = dict(_BUILT_IN_PERCENT_FORMATS)
    for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[custom.get("numFmtId", "")] = custom.get("formatCode", "")
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    return {str(number): codes.get(style.get("numFmtId", ""), "") for number, style in enumerate(cell_styles)}


def _currencies(formats: dict[str, str]) -> dict[str, str]:
    """The currency of each style that shows one."""
    matches = {style: _CURRENCY_IN_FORMAT.search(code) for style, code in formats.items()}
    return {style: "".join(match.groups("")) for style, match in matches.items() if match}


def _cells(data: bytes) -> Iterator[tuple[Position, Element, str | None, str]]:
    """Each cell that has a style, a formula or an error, with its formula and its stored value."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(data)):
        if not element.tag.endswith("}row"):
            continue
        namespace = element.tag.removesuffix("row")
        row = int(element.get("r", row + 2)) - 1
        for index, cell in enumerate(element):
            formula = cell.findtext(f"{namespace}f")
            if formula is not None or cell.get("s") or cell.get("t") == "e":
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                column = _column_index(address[1]) if address else index
                shown = "(a shared formula)" if formula == "" else formula
                yield (row, column), cell, shown, cell.findtext(f"{namespace}v") or ""
        element.clear()


def _column_index(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
