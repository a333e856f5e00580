"""A workbook's sheets, each as the text of a CSV file."""

from __future__ import annotations

from workspace.errors import InvalidInput
from workspace.views.excerpt import listed
from workspace.views.formats.document import Document


def sheets(document: Document) -> dict[str, str]:
    """The text of each sheet, by its name."""
    texts = {}
    for index, (name, _) in enumerate(document.pages):
        start, end = document.span(index)
        texts[name] = document.text[start:end]
    return texts


def column_notes(document: Document, sheet: str) -> dict[int, str]:
    """What the cells of a sheet's columns do not show, by the column's index."""
    notes: dict[int, list[str]] = {}
    for name, column, note in document.column_notes:
        if name == sheet:
            notes.setdefault(column, []).append(note)
    return {column: ", ".join(several) for column, several in notes.items()}


def fraction_columns(document: Document, sheet: str) -> list[int]:
    return [column for name, column in document.fraction_columns if name == sheet]


def choose_sheet(texts: dict[str, str], wanted: str | None, path: str) -> str:
    """The name of the sheet with the `wanted` name or number, or of the default sheet."""
    if wanted is None:
        choice = _default_sheet(texts)
    else:
        by_number = {str(number): name for number, name in enumerate(texts, 1)}
        by_name = {name.strip().lower(): name for name in texts}
        choice = (by_number | by_name).get(wanted.strip().lower())
    if choice is None:
        raise InvalidInput(f"{path} has no such sheet.", f"it has {listed(texts, 800) or 'none'}.")
    return choice


def _default_sheet(texts: dict[str, str]) -> str | None:
    """The first sheet that has a table and not just a note, or else the largest."""
    for name, text in texts.items():
        first_line = text.partition("\n")[0]
        if name and text.count("\n") > 1 and "," in first_line:
            return name
    return max(texts, key=lambda name: len(texts[name]), default=None)
