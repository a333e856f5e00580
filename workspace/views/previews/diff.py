"""A unified diff: its files, each with the lines that it gains and loses, and where its part begins."""

from __future__ import annotations

import re
from dataclasses import dataclass

from workspace.views.colours import without_colour
from workspace.views.excerpt import clipped, counted
from workspace.views.previews import plain
from workspace.views.previews.common import Preview
from workspace.views.source import Source

_SCANNED_CHARS = 16_000_000
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_STATES = {"new file": "new", "deleted file": "deleted", "rename from": "renamed", "Binary files": "binary"}


@dataclass
class _File:
    path: str
    line: int
    state: str = ""
    added: int = 0
    removed: int = 0
    has_hunks: bool = False


def preview(source: Source, budget: int) -> Preview:
    text = source.raw.slice(0, _SCANNED_CHARS)
    files = _files(without_colour(text).split(source.raw.newline))
    added = sum(file.added for file in files)
    removed = sum(file.removed for file in files)
    fact = f"{counted(len(files), 'file')}, +{added:,} -{removed:,}"
    if len(text) == _SCANNED_CHARS:
        fact += " in its first 16 million characters"
    digest = []
    for file in files:
        state = f", {file.state}" if file.state else ""
        digest.append(f"{file.line}: {clipped(file.path, 120)} +{file.added} -{file.removed}{state}")
    return plain.preview_digest(source, budget, fact, digest, "read a file's part by lines, or grep it")


def _files(lines: list[str]) -> list[_File]:
    files: list[_File] = []
    old_left = new_left = 0  # a hunk is counted out, since its own lines may begin with --- or +++
    for number, line in enumerate(lines, 1):
        if (old_left > 0 or new_left > 0) and line[:1] in "+- \\\r":
            if line.startswith("+"):
                files[-1].added += 1
                new_left -= 1
            elif line.startswith("-"):
                files[-1].removed += 1
                old_left -= 1
            elif not line.startswith("\\"):
                old_left -= 1
                new_left -= 1
            continue
        old_left = new_left = 0
        hunk = _HUNK.match(line)
        if line.startswith("diff --git "):
            files.append(_File(line.rstrip().rpartition(" b/")[2].removeprefix("diff --git "), number))
        elif line.startswith("+++ ") and number > 1 and lines[number - 2].startswith("--- "):
            if not files or files[-1].has_hunks:
                named = lines[number - 2] if line.startswith("+++ /dev/null") else line
                files.append(_File(named[4:].partition("\t")[0].strip().removeprefix("b/"), number - 1))
        elif hunk and files:
            old_left, new_left = (int(length or 1) for length in hunk.groups())
            files[-1].has_hunks = True
        elif files and not files[-1].has_hunks:
            for beginning, state in _STATES.items():
                if line.startswith(beginning):
                    files[-1].state = state
    return files
