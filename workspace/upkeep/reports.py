"""What upkeep tells its caller."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Verification:
    """What `verify` read, and one sentence for each thing that it found damaged."""

    commits: int
    versions: int
    size: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True)
class Erasure:
    """What `erase` removed, or would remove, and one sentence for each thing that remains."""

    paths: tuple[str, ...]
    versions: int
    size: int
    remains: tuple[str, ...]
    dry_run: bool


@dataclass(frozen=True)
class Usage:
    """The versions beneath a prefix before `gc`, and those of them that it pruned. Sizes are of their content."""

    prefix: str
    versions: int
    size: int
    pruned: int
    pruned_size: int


@dataclass(frozen=True)
class Cleanup:
    """What `gc` did, or would do. `freed` counts the bytes of blobs and of `waste`, the files that writers left."""

    pruned: int
    waste: int
    freed: int
    usage: tuple[Usage, ...]
    dry_run: bool
