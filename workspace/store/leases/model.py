"""A request for locks, and its refusal, as data."""

from __future__ import annotations

from typing import NamedTuple

from workspace.errors import Locked


class LockRequest(NamedTuple):
    paths: tuple[str, ...]
    ttl: int
    """In milliseconds."""
    reason: str = ""
    edits: bool = False
    lease: str = ""
    """The id that the lease will have, by which the request also keeps its place in the queue."""
    process: str | None = None
    """The name of a liveness file. The lease ends when nobody holds that file any more."""
    take_over: bool = False
    """Whether to end the actor's own acquired leases that are in the way, and take their paths too."""


class Refusal(NamedTuple):
    error: Locked
    ahead: int
    """How many waiters came earlier."""
    obstacle: str
    """The key of the path whose lock or claim is in the way."""
    is_holder: bool
    """Whether the actor holds other locks, and so may pass waiters that others have to yield to."""
