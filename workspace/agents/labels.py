"""Labels: a user's text, which stands in the log with each change that it groups."""

from __future__ import annotations

from workspace.agents.redaction import Redactor
from workspace.errors import InvalidInput
from workspace.store import limits

_MASKED_CHARS = 20 * limits.LABEL_CHARS  # more than is kept, so that a cut never leaves half of a secret


def checked(text: object, redactor: Redactor) -> str:
    """One short line with secrets masked. Giving the same text to `review` or `undo` finds it again."""
    if not isinstance(text, str):
        raise InvalidInput(f"A label is text, not {type(text).__name__}.", "pass a few words that name the work.")
    masked = redactor.text(text[:_MASKED_CHARS].encode(errors="replace").decode())
    line = " ".join("".join(char if char.isprintable() else " " for char in masked).split())
    return line if len(line) <= limits.LABEL_CHARS else f"{line[: limits.LABEL_CHARS - 1]}…"
