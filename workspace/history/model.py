"""What `review` and `undo` tell their callers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from workspace.agents.model import Action
from workspace.store.model import Artifact
from workspace.views.excerpt import Excerpt


@dataclass(frozen=True)
class FileChange:
    """The net effect on one file of the changes in a review, or of an undo.

    Attributes:
        path: Where the file is after them or, if they deleted it, where it was.
        kind: `added`, `changed`, `moved` or `deleted`. A moved file may have been changed too.
        before: The version before them. `None` for a file that they added.
        after: The version after them. `None` for a file that they deleted, and in a dry run of an undo.
        agents: Who made the changes, or whose changes an undo takes out, in order of their first.
    """

    path: str
    kind: str
    before: Artifact | None
    after: Artifact | None
    agents: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    """What some agents, or some piece of work, did to the files.

    Attributes:
        files: The net effect on each file, by path. A file that ends as it began is left out.
        note: Why the review may be incomplete, if history that it needs was pruned. Usually empty.
    """

    files: tuple[FileChange, ...]
    note: str
    _diff: Callable[[object, object], Excerpt] = field(repr=False, compare=False)

    def diff(self, *, offset: int = 0, max_chars: int = 8000) -> Excerpt:
        """Show the selected changes alone, even where others changed the same file in between.

        Args:
            offset: Where in the diff to start. Pass `next_offset` for more.
            max_chars: The most characters to return.

        Returns:
            A unified diff of all the files. One that cannot be compared, such as a binary file, gets a line.
        """
        return self._diff(offset, max_chars)


@dataclass(frozen=True)
class Undo:
    """What `undo` did, or would do.

    Attributes:
        files: What it does to each file, by path. A file that the undone work had added is `deleted`.
        conflicts: The paths that it leaves as they are, because others' changes are in the way.
        reasons: For each of those, a sentence that names the lines and whose change it is.
        label: That of the undo's own commit: `undo(label=...)` takes it back. Empty if nothing was changed.
        effects: The once-only calls in the selection. What they did outside the workspace is not taken back.
        note: What else was left, and why. Usually empty.
    """

    files: tuple[FileChange, ...]
    conflicts: tuple[str, ...]
    reasons: tuple[str, ...]
    label: str
    effects: tuple[Action, ...]
    note: str
