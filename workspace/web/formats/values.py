"""An argument, a payload or a result. A large one stands in its record as a URI, and is read from there."""

from __future__ import annotations

from typing import NamedTuple

from workspace.api import Workspace
from workspace.errors import InvalidInput, NotFound
from workspace.store import paths
from workspace.store.model import Artifact
from workspace.views.colours import without_colour
from workspace.web.rendering import as_text

_STORED_CHARS = 20_000


class Value(NamedTuple):
    text: str
    artifact: Artifact | None = None
    """Where it is stored, if `text` was read from there."""
    note: str = ""


def shown(ws: Workspace, value: object, *, from_the_end: bool = False) -> Value:
    if not (isinstance(value, str) and value.startswith(paths.SCHEME)):
        return Value(as_text(value, indent=2))
    artifact = None
    try:
        artifact = ws.stat(value)
        excerpt = ws.read(artifact, offset=-_STORED_CHARS if from_the_end else 0, max_chars=_STORED_CHARS)
    except (InvalidInput, NotFound) as error:
        return Value("" if artifact else value, artifact, error.message)
    note = ""
    if len(excerpt.text) == _STORED_CHARS:
        note = f"This is its {'end' if from_the_end else 'beginning'}."
    return Value(without_colour(excerpt.text), artifact, note)
