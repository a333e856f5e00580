"""A workbook's sheets, each as the text of a CSV file."""

from __future__ import annotations

from workspace.errors import InvalidInput
from workspace.views.excerpt import listed
from workspace.views.formats.document import Document


def sheets(document: Document) -> dict[str, str]:
    return {name: document.text[slice(*document.span(at))] for at, (name, _) in enumerate(document.pages)}


def chosen(found: dict[str, str], wanted: str | None, path: str) -> str:
    """The sheet with that name or number, or else the first that has a table and not just a note."""
    names = list(found)
    if wanted is None:
        tables = (name for name, text in found.items() if text.count("\n") > 1 and "," in text.partition("\n")[0])
        choice = next(tables, None) or max(names, key=lambda name: len(found[name]), default=None)
    else:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        choice = (numbered | {name.strip().lower(): name for name in names}).get(wanted.strip().lower())
    if choice is None:
        raise InvalidInput(f"{path} has no such sheet.", f"it has {listed(names, 800) or 'none'}.")
    return choice
