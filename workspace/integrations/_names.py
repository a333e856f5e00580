"""Any text as a name in a path, such that no two texts share one, even on a disk that ignores case.

A capital `A` becomes `+a`, any other unusual byte `%xx`, and the empty text `%`. A start that could be taken for
`_agents` or for a reference is escaped too. Stored paths are made this way, so the encoding must never change.
"""

from __future__ import annotations

import hashlib
import re

_NAME_CHARS = 120
_HASH_CHARS = 40
_ESCAPED_IN_FOLDER = re.compile(r"^_|^a(?=rt_)|[^a-z0-9_-]")
_ESCAPED_IN_FILE = re.compile(r"^[_.]|^a(?=rt_)|\.\Z|[^a-z0-9_.-]")


def folder_name(text: str) -> str:
    """It has no dot, so it never equals the name of a file with an extension."""
    return _encode(text, _ESCAPED_IN_FOLDER)


def file_name(text: str) -> str:
    return _encode(text, _ESCAPED_IN_FILE)


def _encode(text: str, to_escape: re.Pattern[str]) -> str:
    name = to_escape.sub(_escape, text) or "%"
    if len(name) <= _NAME_CHARS:
        return name
    suffix = "~" + hashlib.sha256(name.encode()).hexdigest()[:_HASH_CHARS]
    return name[: _NAME_CHARS - len(suffix)] + suffix


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if "A" <= character <= "Z":
        return f"+{character.lower()}"
    return "".join(f"%{byte:02x}" for byte in character.encode(errors="surrogatepass"))
