"""What upkeep tells its caller."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """What `verify` read, and what it found damaged.

    Attributes:
        commits: How many commits of the log were read.
        versions: How many versions had their content checked.
        size: The bytes of those versions' content.
        problems: One sentence for each thing that is damaged, or that a salvage had to leave out.
    """

    commits: int
    versions: int
    size: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether nothing is damaged."""
        return not self.problems


@dataclass(frozen=True)
class Erasure:
    """What `erase` removed, or would remove.

    Attributes:
        paths: The paths that lost versions.
        versions: How many versions were erased.
        size: The bytes of those versions' content.
        remains: One sentence for each thing that stays, and may still hold what was erased.
        dry_run: True if nothing was changed, and this only says what would be.
    """

    paths: tuple[str, ...]
    versions: int
    size: int
    remains: tuple[str, ...]
    dry_run: bool


@dataclass(frozen=True)
class Usage:
    """What one folder held before `gc`, and how much of that was pruned.

    Attributes:
        prefix: The folder, with a slash at its end.
        versions: How many versions it held.
        size: The bytes of those versions' content.
        pruned: How many of them were pruned, or would be.
        pruned_size: The bytes of the pruned versions' content.
    """

    prefix: str
    versions: int
    size: int
    pruned: int
    pruned_size: int


@dataclass(frozen=True)
class Cleanup:
    """What `gc` did, or would do.

    Attributes:
        pruned: How many versions were pruned.
        waste: How many files were removed that no version needs, such as the uploads of killed writers.
        freed: The bytes of the waste, and an estimate of the content that only pruned versions used. What the log
            loses besides is not counted.
        usage: The versions and their sizes, by folder.
        dry_run: True if nothing was changed, and this only says what would be.
    """

    pruned: int
    waste: int
    freed: int
    usage: tuple[Usage, ...]
    dry_run: bool
