"""A file store in which AI agents and people share state: versions, locks and search, with no server."""

from typing import TYPE_CHECKING

from workspace.agents.jobs.job import Job
from workspace.agents.model import Action, Memory, Progress
from workspace.agents.reference import Reference
from workspace.api import Workspace
from workspace.errors import (
    Conflict,
    Corrupt,
    Denied,
    InvalidInput,
    LeaseLost,
    Locked,
    NotFound,
    OutcomeUnknown,
    Unavailable,
    WorkspaceError,
)
from workspace.history.model import FileChange, Review, Undo
from workspace.mirror.sync.report import Changes
from workspace.operations.transaction import Transaction
from workspace.search.hits import Hit, Hits
from workspace.store.history_model import Snapshot
from workspace.store.model import Artifact, Event, Lease, Lock
from workspace.upkeep.reports import Cleanup, Erasure, Usage, Verification
from workspace.views.excerpt import Excerpt

if TYPE_CHECKING:
    from workspace.aio.api import AsyncWorkspace
    from workspace.aio.jobs import AsyncJob

__all__ = [
    "Action",
    "Artifact",
    "AsyncJob",
    "AsyncWorkspace",
    "Changes",
    "Cleanup",
    "Conflict",
    "Corrupt",
    "Denied",
    "Erasure",
    "Event",
    "Excerpt",
    "FileChange",
    "Hit",
    "Hits",
    "InvalidInput",
    "Job",
    "Lease",
    "LeaseLost",
    "Lock",
    "Locked",
    "Memory",
    "NotFound",
    "OutcomeUnknown",
    "Progress",
    "Reference",
    "Review",
    "Snapshot",
    "Transaction",
    "Unavailable",
    "Undo",
    "Usage",
    "Verification",
    "Workspace",
    "WorkspaceError",
]

if not TYPE_CHECKING:  # or a checker would accept any name

    def __getattr__(name: str) -> type:
        """The async classes need asyncio, which every command would otherwise wait for."""
        if name not in ("AsyncJob", "AsyncWorkspace"):
            raise AttributeError(f"module 'workspace' has no attribute {name!r}")
        from workspace.aio.api import AsyncWorkspace
        from workspace.aio.jobs import AsyncJob

        return AsyncJob if name == "AsyncJob" else AsyncWorkspace
