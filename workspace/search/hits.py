"""What a search returns."""

from __future__ import annotations

from dataclasses import dataclass

from workspace.store.model import Artifact


@dataclass(frozen=True)
class Hit:
    """A latest version that matches. Scores order the hits of one search, and mean nothing beyond it."""

    artifact: Artifact
    score: float
    snippet: str


class Hits(list[Hit]):
    """The hits, best first. `note` names what the search could not cover, and is empty if it covered everything."""

    note: str = ""
