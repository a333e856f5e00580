"""Extracting the text of HTML, PDF, docx and xlsx."""

from __future__ import annotations

import csv
import datetime
import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from workspace.errors import InvalidInput, WorkspaceError
from workspace.views.formats import html
from workspace.views.formats.document import Document, Heading
from workspace.views.workers.limits import DOCUMENT_CHARS, UNPACKED_BYTES, out_of_memory


def work(messages: Iterator[Any]) -> Document:
    kind, file, name = next(messages)
    extractors = {"html": _html, "pdf": _pdf, "docx": _docx, "xlsx": _workbook}
    try:
        if kind in ("docx", "xlsx") and zipfile.is_zipfile(file):
            _check_unpacked_size(file, name)
        return extractors[kind](file, name)
    except WorkspaceError:
        raise
    except MemoryError:
        raise out_of_memory(f"Reading {name}") from None
    except RecursionError:
        raise InvalidInput(f"{name} nests too deeply to be read.", "its bytes are stored exactly.") from None
    except Exception as error:  # each library has its own errors for a broken file
        raise InvalidInput(
            f"{name} cannot be read as {kind.upper()}: {str(error)[:200].rstrip('.')}.",
            "it may be broken or protected by a password. Its bytes are stored exactly.",
        ) from None


def _check_unpacked_size(file: str, name: str) -> None:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES:
            raise InvalidInput(f"{name} unpacks to more than {UNPACKED_BYTES >> 20} MiB.", "split it.")


def _html(file: str, name: str) -> Document:
    with open(file, encoding="utf-8", errors="replace") as stream:
        return html.extract(_within_limit(stream.read(DOCUMENT_CHARS + 1), name), name)


def _pdf(file: str, name: str) -> Document:
    import pypdfium2

    pdf = pypdfium2.PdfDocument(file)

    def pages() -> Iterator[tuple[str, str]]:
        for number, page in enumerate(pdf, 1):
            text = page.get_textpage().get_text_range()
            # pdfium marks a hyphen at which it joined two lines with U+FFFE.
            yield f"page {number}", text.replace("\r\n", "\n").replace("\ufffe", "").strip("\n") + "\n"

    outline = []
    for bookmark in pdf.get_toc(max_depth=3):
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        location = "" if index is None else f"page {index + 1}"
        outline.append(Heading(bookmark.level + 1, bookmark.get_title(), location))
    return _paged(pages(), name)._replace(title=pdf.get_metadata_value("Title").strip(), outline=outline)


def _docx(file: str, name: str) -> Document:
    import mammoth

    with open(file, "rb") as stream:
        converted = mammoth.convert_to_html(
            stream,
            style_map="p[style-name='Title'] => h1:fresh",
            convert_image=lambda _: [],
            external_file_access=False,
        )
    return html.extract(_within_limit(converted.value, name), name)


def _workbook(file: str, name: str) -> Document:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    with open(file, "rb") as stream:
        workbook = CalamineWorkbook.from_filelike(stream)

    def sheets() -> Iterator[tuple[str, str]]:
        for sheet in workbook.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet:
                text = io.StringIO()
                rows = workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
                yield sheet.name, text.getvalue()

    return _paged(sheets(), name, "sheet ")


def _cell(value: object) -> str:
    """A cell as a spreadsheet shows it when it has no format: numbers to 15 digits, and dates in ISO order."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return str(value)


def _paged(pages: Iterable[tuple[str, str]], name: str, prefix: str = "") -> Document:
    """Join titled pages into one text, each announced by a line such as `[page 3]`."""
    parts = []
    starts = []
    length = 0
    for title, text in pages:
        parts.append(f"[{prefix}{title}]\n{text}")
        starts.append((title, length))
        length += len(parts[-1])
        if length > DOCUMENT_CHARS:
            break
    return Document(_within_limit("".join(parts), name), pages=starts)


def _within_limit(text: str, name: str) -> str:
    if len(text) > DOCUMENT_CHARS:
        raise InvalidInput(f"{name} has more than {DOCUMENT_CHARS:,} characters of text.", "split it.")
    return text
