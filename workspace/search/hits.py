"""What a search returns."""

from __future__ import annotations

from dataclasses import dataclass

from workspace.store.model import Artifact


@dataclass(frozen=True)
class Hit:
    """A file that matches a search.

    Attributes:
        artifact: The file's latest version.
        score: Higher is better. Scores order the hits of one search, and mean nothing beyond it.
        snippet: About 200 characters that show the most of the query, from the text or else from the description,
            the metadata or the tags.
    """

    artifact: Artifact
    score: float
    snippet: str


class Hits(list[Hit]):
    """The result of a search: a list of `Hit`, best first.

    Attributes:
        note: Names the files that were not searched in full, and says why, or says that the words were too common to
            rank every text. Empty if the search covered everything.
    """

    note: str = ""
