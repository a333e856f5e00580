"""What a client and a server agree on, beyond the seam's own values.

A call is `POST /api/v1/call/NAME`. Its body is one line of JSON, with the `context` and the `arguments`, and then the
bytes of each content that it announces. The answer has `result` or `error`.
"""

from __future__ import annotations

from typing import NamedTuple

from workspace.errors import Denied, InvalidInput
from workspace.store.commits import Delete, Details, EntryIs, Move, SetEntry
from workspace.store.history_model import Point
from workspace.store.job_model import JobChange

PREFIX = "/api/v1"
VERSION = "1"
VERSION_HEADER = "workspace-protocol"
TIME_HEADER = "workspace-time"
KEY_HEADER = "idempotency-key"

CALL_BYTES = 32 * 1024 * 1024
BODY_BYTES = 16 * 1024**3
HEARTBEAT_SECONDS = 2.0
"""A call that takes longer sends a space this often, so that its client can tell work from a dead server."""

ELSEWHERE = "elsewhere"
"""The `process` of a client's block. No host can prove it dead, so its lease ends by expiry."""


class Welcome(NamedTuple):
    """What a token allows."""

    agent: str | None
    """`None` for the owner's token, with which a client signs under any name."""
    folder: str
    user_id: str | None
    read_only: bool
    redact: str | None


class Context(NamedTuple):
    """How the handle that makes a call has narrowed what its token allows, and what it presents."""

    folder: str = ""
    read_only: bool = False
    files_only: bool = False
    outputs_of: str | None = None
    point: Point | None = None
    user_id: str | None = None
    label: str = ""
    leases: tuple[str, ...] = ()
    agent: str | None = None


class SentPut(NamedTuple):
    path: str
    size: int
    sha256: str
    details: Details
    ref: str | None
    if_version: int | None


class SentAppend(NamedTuple):
    path: str
    size: int
    sha256: str
    media_type: str
    if_version: int | None


class SentRestore(NamedTuple):
    path: str
    ref: str
    if_version: int | None


SentChange = SentPut | SentAppend | Delete | Move | SentRestore | SetEntry


class SentCommit(NamedTuple):
    """A `Commit`, without what only the server may say."""

    changes: list[SentChange]
    preconditions: list[EntryIs]
    durable: bool | None
    jobs: list[JobChange]
    is_poll: bool


class TooLarge(InvalidInput):
    """It arrives as an `InvalidInput`, with the status 413."""


def too_large() -> TooLarge:
    return TooLarge(
        f"A request may have {BODY_BYTES >> 30} GiB of content, and {CALL_BYTES >> 20} MiB of all else.",
        "split it, or open the workspace itself in place of its server.",
    )


def needs_the_store() -> Denied:
    return Denied(
        "That needs the whole store or its folder, and a server does not offer it: sync, export, erase, gc, verify,"
        " upgrade, settings and tokens.",
        "do it where `workspace serve` runs, on the directory or the bucket itself.",
    )
