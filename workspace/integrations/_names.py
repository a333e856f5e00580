"""Any text as a name in a path, such that no two texts share one, even on a disk that ignores case."""

from __future__ import annotations

import hashlib
import re

_LONGEST = 120
_ODD_IN_A_FOLDER = re.compile(r"^_|^a(?=rt_)|[^a-z0-9_-]")
_ODD_IN_A_FILE = re.compile(r"^[_.]|^a(?=rt_)|\.\Z|[^a-z0-9_.-]")


def folder_name(text: str) -> str:
    """It has no dot, so it never equals the name of a file with an extension."""
    return _encoded(text, _ODD_IN_A_FOLDER)


def file_name(text: str) -> str:
    return _encoded(text, _ODD_IN_A_FILE)


def _encoded(text: str, odd: re.Pattern[str]) -> str:
    name = odd.sub(_escaped, text) or "%"
    return (
        name if len(name) <= _LONGEST else f"{name[: _LONGEST - 41]}~{hashlib.sha256(name.encode()).hexdigest()[:40]}"
    )


def _escaped(found: re.Match[str]) -> str:
    if "A" <= found[0] <= "Z":
        return f"+{found[0].lower()}"
    return "".join(f"%{byte:02x}" for byte in found[0].encode(errors="surrogatepass"))
