"""What a sync tells its caller."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Changes:
    """The paths that `sync` captured, or with `dry_run` would capture."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)
    """From the old path to the new."""
    deleted: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """Changes that met a lock or a newer version. An edit is kept as a conflict copy, and a deletion is undone."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Files that were left alone, each with the reason."""
    withheld: list[str] = field(default_factory=list)
    """Deletions that were not recorded, because most files vanished at once."""
    fetched: list[str] = field(default_factory=list)
    """Paths whose plain copy was behind the workspace."""
    dry_run: bool = False


UNSETTLED = "it is still being written"


def is_mass_deletion(vanished: int, tracked: int) -> bool:
    return vanished >= 3 and 2 * vanished > tracked
