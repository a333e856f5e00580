"""What a sync tells its caller."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Changes:
    """What `Workspace.sync` found and recorded or, with `dry_run`, would record.

    Attributes:
        added: The paths of new files.
        changed: The paths whose edits became their next version.
        moved: From the old path to the new, for each file that reappeared elsewhere with the same bytes.
        deleted: The paths whose files were removed. Their history stays.
        conflicts: The paths where a change met a lock or a newer version. An edit is kept as a conflict copy, and a
            deletion is undone.
        skipped: From each path that was left alone to the reason, such as a refused name, a save that is under way,
            or a stored path whose plain file cannot be written.
        withheld: Deletions that were not recorded, because more than half of the files, and at least three, vanished
            at once. `sync(force=True)` records them.
        fetched: The paths whose plain copy was behind the workspace, and was brought up to it.
        dry_run: Whether this is only a report, and nothing was recorded.
    """

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    fetched: list[str] = field(default_factory=list)
    dry_run: bool = False


UNSETTLED = "it is still being written"


def is_mass_deletion(vanished: int, tracked: int) -> bool:
    """Whether so many files are gone that it is more likely an accident."""
    return vanished >= 3 and 2 * vanished > tracked
