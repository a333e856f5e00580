"""The ways a call can fail. There is a kind only where the caller would act differently."""

from __future__ import annotations

import copy
import errno
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from datetime import datetime


class WorkspaceError(Exception):
    """The base of every error. Its text is for people and models; programs use its kind and its fields.

    Attributes:
        message: What happened.
        hint: What to do about it. It may be empty.
        path: The path that was refused or not found, where the error is about one.
        exit_code: What the command line exits with.
    """

    exit_code: ClassVar[int] = 1

    def __init__(self, message: str, hint: str = "", *, path: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.path = path

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InvalidInput(WorkspaceError):
    """The request is malformed or past a limit. Nothing was changed."""

    exit_code = 2


class NotFound(WorkspaceError):
    """There is no such path, version, reference or workspace, or it is outside the caller's scope."""

    exit_code = 3


class Conflict(WorkspaceError):
    """The path is not in the state that the write expected. Nothing was changed.

    Attributes:
        current: The path's latest `Artifact`, or `None` if it has none.
    """

    exit_code = 4

    def __init__(self, message: str, hint: str = "", current: Any = None, *, path: str | None = None) -> None:
        super().__init__(message, hint, path=path)
        self.current = current


class Locked(WorkspaceError):
    """Someone else holds a lock on the path. Nothing was changed.

    Attributes:
        holder: That agent's name.
        expires: When the lock ends unless it is renewed. `None` if the holder is only ahead in the queue.
    """

    exit_code = 5

    def __init__(
        self,
        message: str,
        hint: str = "",
        holder: str = "",
        *,
        path: str | None = None,
        expires: datetime | None = None,
    ) -> None:
        super().__init__(message, hint, path=path)
        self.holder = holder
        self.expires = expires


class LeaseLost(WorkspaceError):
    """The lease that was presented has ended. Nothing was changed."""

    exit_code = 6


class OutcomeUnknown(WorkspaceError):
    """The write, or a once-only effect, may or may not have happened. Look before repeating it.

    Attributes:
        action: For a once-only call, the id to pass to `ws.actions.resolve`.
    """

    exit_code = 7
    action: str | None = None


class Corrupt(WorkspaceError):
    """Stored data is damaged. `Workspace.verify` names all the damage."""

    exit_code = 8


class Denied(WorkspaceError):
    """The caller's scope, user or permissions do not allow this."""

    exit_code = 9


class Unavailable(WorkspaceError):
    """The storage cannot serve the request now. Nothing was changed, and a later try may succeed."""

    exit_code = 10


KINDS = (
    WorkspaceError,
    InvalidInput,
    NotFound,
    Conflict,
    Locked,
    LeaseLost,
    OutcomeUnknown,
    Corrupt,
    Denied,
    Unavailable,
)

E = TypeVar("E", bound=WorkspaceError)


def reworded(error: E, message: str | None = None, hint: str | None = None) -> E:
    """A new error of the same kind and with the same fields, but for the words that are given."""
    other = copy.copy(error)
    if message is not None:
        other.message = message
        other.args = (message,)
    if hint is not None:
        other.hint = hint
    return other


def from_os_error(error: OSError, doing: str) -> WorkspaceError:
    """The workspace error for an OS error met while `doing` something."""
    message = f"Cannot {doing}: {error.strerror or error}."
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Denied(message, "check the permissions, and that the disk is not mounted read-only.")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Unavailable(message, "free some space and try again.")
    return Unavailable(message, "check the disk and the directory, then try again.")


def warn(message: str) -> None:
    """Report something that does not fail the call, through the logger `workspace`."""
    import logging

    logging.getLogger("workspace").warning("%s", message)


def how_to_install(extra: str) -> str:
    return f'install it with `pip install "agent-workspace-store[{extra}]"`, or `pip install ".[{extra}]"` in a clone.'
