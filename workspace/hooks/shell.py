"""What can be learnt from a shell command's text and from its result."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from typing import NamedTuple

from workspace.hooks.clients import CODEX, GEMINI
from workspace.hooks.events import Event, text_of

_READERS = {"cat", "head", "tail", "nl", "sed", "bat", "less", "more", "type", "Get-Content"}
_PARSED_CHARS = 10_000
_SPILLED_BYTES = 64 * 1024 * 1024
_CLAUDE_CUTS_AT = 30_000

_CODEX_CUT = re.compile(r"\AWarning: truncated output|…\d+ (?:tokens|chars) truncated…")
_CLAUDE_CUT = re.compile(r"\[\d+ (?:lines|characters) truncated\]")
_GEMINI_CUT = re.compile(r"\[GEMINI_CLI_WARNING: Output truncated")
_GEMINI_TRAILER = re.compile(r"(?:Error|Exit Code|Signal|Background PIDs|Process Group PGID): ")


class Output(NamedTuple):
    text: str
    is_whole: bool
    succeeded: bool | None
    """`None` if the client does not say."""


def output_of(event: Event) -> Output:
    response = event.fields.get("tool_response")
    if event.moment == "failed":
        error = event.text("error")
        return Output(error, not _CLAUDE_CUT.search(error), False)
    if event.client is GEMINI:
        return _gemini_output(text_of(response, "llmContent"), event.has_failed)
    if event.client is CODEX or not isinstance(response, dict):
        text = event.text("tool_response")
        return Output(text, not _CODEX_CUT.search(text), None)
    succeeded = not response.get("interrupted")
    text = "\n".join(filter(None, (text_of(response, "stdout"), text_of(response, "stderr"))))
    if spilled := text_of(response, "persistedOutputPath"):
        with contextlib.suppress(OSError, ValueError):
            if os.path.isfile(spilled) and os.path.getsize(spilled) <= _SPILLED_BYTES:
                with open(spilled, encoding="utf-8", errors="replace", newline="") as file:
                    return Output(file.read(), True, succeeded)
        return Output(text, False, succeeded)
    is_cut = len(text) >= _CLAUDE_CUTS_AT and _CLAUDE_CUT.search(text)
    return Output(text, not is_cut, succeeded)


def _gemini_output(content: str, has_failed: bool) -> Output:
    """It stands between `Output: ` and a few lines about the process."""
    lines = content.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>").split("\n")
    trailer: dict[str, str] = {}
    while len(lines) > 1 and (found := _GEMINI_TRAILER.match(lines[-1])) and found[0] not in trailer:
        if found[0] == "Error: " and not has_failed:  # so it is the command's own last line
            break
        trailer[found[0]] = lines.pop()[found.end() :]
    text = "\n".join(lines).removeprefix("Output: ")
    succeeded = not has_failed and trailer.get("Exit Code: ", "0") == "0" and "Signal: " not in trailer
    return Output("" if text == "(empty)" else text, not _GEMINI_CUT.search(text), succeeded)


def files_read(event: Event) -> list[str]:
    """What may be the files that a command shows to the model, which is how Codex reads."""
    words = shlex.shlex(event.command[:_PARSED_CHARS].replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    words.commenters = ""
    folder = os.path.join(event.cwd, text_of(event.fields.get("tool_input"), "dir_path"))
    files: list[str] = []
    program = None
    with contextlib.suppress(ValueError):  # a quote that is not closed, as in a here-document
        for word in words:
            if not word.strip(";&|()"):
                program = None
            elif program is None:
                program = os.path.basename(word)
            elif word.startswith((">", "<<")) or (program == "sed" and word.startswith(("-i", "--in-place"))):
                program = ""
            elif program == "cd":
                folder = os.path.join(folder, word)
            elif program in _READERS and not word.startswith("-"):
                files.append(os.path.join(folder, word))
    return files


def names_us(command: str) -> bool:
    return re.search(r"\bworkspace\b", command) is not None
