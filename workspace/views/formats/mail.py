"""The text of an e-mail: its main headers and its body, decoded."""

from __future__ import annotations

import email
import email.policy
from collections.abc import Iterator
from typing import Any, BinaryIO

from workspace.views.formats import html
from workspace.views.formats.document import Document, first_few, within_limit

_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def extract(stream: BinaryIO, name: str) -> Document:
    message = email.message_from_binary_file(stream, policy=email.policy.default)
    attachments: list[str] = []
    text = "".join(_texts(message, name, attachments))
    gaps = [f"its attachments are not read ({first_few(attachments)})"] if attachments else []
    return Document(within_limit(text, name), str(message.get("Subject", "")), gaps=gaps)


def _texts(message: Any, name: str, attachments: list[str]) -> Iterator[str]:
    for header in _HEADERS:
        for value in message.get_all(header, ()):
            yield f"{header}: {value}\n"
    yield "\n"
    yield from _texts_of_part(message, name, attachments)


def _texts_of_part(part: Any, name: str, attachments: list[str]) -> Iterator[str]:
    kind = part.get_content_type()
    if kind == "message/rfc822":
        yield "[enclosed message]\n"
        yield from _texts(part.get_content(), name, attachments)
    elif part.is_multipart():
        body = part.get_body(("plain", "html")) if kind == "multipart/alternative" else None
        for inner in part.get_payload() if body is None else [body]:
            yield from _texts_of_part(inner, name, attachments)
    elif kind in ("text/plain", "text/html") and not part.is_attachment():
        text = _decoded(part)
        yield html.extract(text, name).text if kind == "text/html" else text.replace("\r\n", "\n").rstrip("\n") + "\n"
    else:
        attachments.append(part.get_filename() or kind)
        yield f"[attachment {attachments[-1]}]\n"


def _decoded(part: Any) -> str:
    data: bytes = part.get_payload(decode=True)
    try:
        return data.decode(part.get_content_charset("utf-8"), "replace")
    except LookupError:  # a charset that Python does not know
        return data.decode(errors="replace")
