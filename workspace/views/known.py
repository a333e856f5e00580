"""The table of formats: how each is recognised, and which modules read it. The order decides between two that fit."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

_OFFICE = "application/vnd.openxmlformats-officedocument"
_SOURCE_CODE = (
    "py pyi js jsx mjs cjs ts tsx go rs java kt scala swift c h cc cpp cxx hpp cs rb php lua pl sh bash zsh ex exs"
    " dart zig"
)


class Format(NamedTuple):
    """One row of the table. Functions are given by name, so that a format costs nothing until a file has it."""

    title: str
    preview: str
    """A function in `previews`, as `module.function`."""
    signatures: Mapping[bytes, str] = {}
    """Patterns of first bytes that prove the format, each with its media type. Such a file's bytes are no text."""
    zip_members: Mapping[bytes, str] = {}
    """Likewise, the names of a zip file's members."""
    subtypes: tuple[str, ...] = ()
    """The media types that declare it, without the part before the slash."""
    extensions: tuple[str, ...] = ()
    opening: str = ""
    """A pattern by which its text is known when its name says nothing."""
    extract: str = ""
    """A function in `formats` that makes a `Document` of it, if its text is not what is stored."""
    library: str = ""
    """What that function needs of the `documents` extra."""
    table: Literal["delimited", "json", "parquet", "sheets", "database", "listing", "found", "lines", ""] = "lines"
    """What SQL reads. `found` is whatever data stands in the text, or else its lines."""

    @property
    def is_binary(self) -> bool:
        return bool(self.signatures or self.zip_members) or not self.table


FORMATS = {
    "text": Format("Text", "text.preview", table="found"),
    "csv": Format("CSV", "tables.preview_delimited", subtypes=("csv", "tab-separated-values"), table="delimited"),
    "json": Format("JSON", "json.preview", table="json"),
    "jsonl": Format("JSON Lines", "json.preview", table="json"),
    "yaml": Format("YAML", "json.preview_yaml", subtypes=("yaml", "x-yaml"), table="found"),
    "markdown": Format("Markdown", "documents.preview", subtypes=("markdown",), table="found"),
    "html": Format(
        "HTML",
        "documents.preview",
        subtypes=("html", "xhtml+xml"),
        opening=r"(?is)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html)",
        extract="html.extract_file",
    ),
    "xml": Format("XML", "xml.preview", subtypes=("xml",), opening=r"\s*<(\?xml\s|testsuites?[\s>])"),
    "diff": Format(
        "Diff",
        "diff.preview",
        subtypes=("x-diff", "x-patch"),
        extensions=("diff", "patch"),
        opening=r"(?m)(?:(?:commit|From) [0-9a-f]{40}(?s:.*?)^)?(diff --git |(diff .*\n)?--- .*\n\+\+\+ .*\n@@ )",
    ),
    "code": Format("Source code", "code.preview", extensions=tuple(_SOURCE_CODE.split())),
    "eml": Format(
        "E-mail",
        "documents.preview",
        subtypes=("rfc822",),
        opening=r"(?i)(?=[\w-]+: )(?=(?:[^\r\n]++\r?\n)*?From: )(?:[^\r\n]++\r?\n)*?MIME-Version: ",
        extract="mail.extract",
    ),
    "pdf": Format(
        "PDF", "documents.preview", {rb"\s*%PDF-\d": "application/pdf"}, extract="pdf.extract", library="pypdfium2"
    ),
    "docx": Format(
        "Word document",
        "documents.preview",
        zip_members={b"word/document": f"{_OFFICE}.wordprocessingml.document"},
        extract="word.extract",
        library="mammoth",
    ),
    "xlsx": Format(
        "Workbook",
        "tables.preview_workbook",
        zip_members={b"xl/workbook": f"{_OFFICE}.spreadsheetml.sheet"},
        extract="excel.extract",
        library="python_calamine",
        table="sheets",
    ),
    "pptx": Format(
        "Presentation",
        "documents.preview",
        zip_members={b"ppt/presentation": f"{_OFFICE}.presentationml.presentation"},
        extract="slides.extract",
        library="pptx",
    ),
    "parquet": Format(
        "Parquet", "tables.preview_parquet", {rb"PAR1[\x00-\x1f]": "application/vnd.apache.parquet"}, table="parquet"
    ),
    "sqlite": Format(
        "SQLite database",
        "listing.preview",
        {rb"SQLite format 3\x00": "application/vnd.sqlite3"},
        extract="sqlite.extract",
        table="database",
    ),
    "zip": Format(
        "Zip archive",
        "listing.preview",
        {rb"PK(\x03\x04|\x05\x06)": "application/zip"},
        extract="archives.list_zip",
        table="listing",
    ),
    "tar": Format(
        "Tar archive",
        "listing.preview",
        {rb".{257}ustar(\x00|  \x00)": "application/x-tar"},
        extract="archives.list_tar",
        table="listing",
    ),
    "image": Format(
        "Image",
        "binary.preview",
        {
            rb"\x89PNG\r\n": "image/png",
            rb"\xff\xd8\xff": "image/jpeg",
            rb"GIF8[79]a": "image/gif",
            rb"RIFF....WEBP": "image/webp",
            rb"II\*\x00|MM\x00\*": "image/tiff",
            rb"BM....\x00\x00\x00\x00": "image/bmp",
            rb"....ftypavif": "image/avif",
        },
        table="",
    ),
    "binary": Format("Binary", "binary.preview", {rb"\x1f\x8b\x08": "application/gzip"}, table=""),
}


def function(package: str, name: str) -> Any:
    """The function that the table names, from `formats` or `previews`."""
    module, _, attribute = name.partition(".")
    return getattr(importlib.import_module(f"workspace.views.{package}.{module}"), attribute)
