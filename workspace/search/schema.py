"""The fields of the index, and one document in them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from tantivy import Document, Schema, SchemaBuilder

from workspace.search.analysis import ANALYSER, indexable

TEXT_FIELDS = ("title", "details", "body")


@functools.cache
def schema() -> Schema:
    builder = SchemaBuilder()
    builder.add_text_field("facts", tokenizer_name="raw", index_option="basic")
    builder.add_text_field("ref", stored=True, tokenizer_name="raw", index_option="basic")
    for field in TEXT_FIELDS:
        builder.add_text_field(field, tokenizer_name=ANALYSER)
    builder.add_bytes_field("stored", stored=True)
    return builder.build()


def fact(kind: str, value: str = "") -> str:
    """A term that documents are filtered or deleted by."""
    return f"{kind} {value}"


class Passage(NamedTuple):
    """One document of the index: a stretch of a version's text, or a remark on it."""

    ref: str
    facts: Sequence[str]
    stored: str
    """What a hit gives back."""
    is_text: bool = True
    """Whether the words of `stored` find it."""
    titles: Sequence[str] = ()
    details: str = ""

    def texts(self) -> list[tuple[str, str]]:
        """Each field with a text for the analyser."""
        texts = [("title", title) for title in self.titles]
        texts += [("details", self.details), ("body", self.stored if self.is_text else "")]
        return [(field, indexable(text)) for field, text in texts if text]

    def for_tantivy(self) -> Document:
        document = Document()
        document.add_text("ref", self.ref)
        for term in self.facts:
            document.add_text("facts", term)
        for field, text in self.texts():
            document.add_text(field, text)
        document.add_bytes("stored", self.stored.encode())
        return document
