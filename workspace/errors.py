"""The ways a call can fail. There is a kind only where the caller would act differently."""

from __future__ import annotations

import errno
from typing import Any, ClassVar


class WorkspaceError(Exception):
    """The base of every error: `message` says what happened and `hint` what to do about it."""

    exit_code: ClassVar[int] = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InvalidInput(WorkspaceError):
    """The request is malformed or past a limit. Nothing was changed."""

    exit_code = 2


class NotFound(WorkspaceError):
    """There is no such path, version, reference or workspace."""

    exit_code = 3


class Conflict(WorkspaceError):
    """The path is not in the state that the write expected. `current` is its latest `Artifact`, or `None`."""

    exit_code = 4

    def __init__(self, message: str, hint: str = "", current: Any = None) -> None:
        super().__init__(message, hint)
        self.current = current


class Locked(WorkspaceError):
    """Someone else holds a lock on the path. `holder` is that agent's name."""

    exit_code = 5

    def __init__(self, message: str, hint: str = "", holder: str = "") -> None:
        super().__init__(message, hint)
        self.holder = holder


class LeaseLost(WorkspaceError):
    """The lease that was presented has ended. Nothing was changed."""

    exit_code = 6


class OutcomeUnknown(WorkspaceError):
    """The write may or may not have been kept. Look before repeating it."""

    exit_code = 7
    action: str | None = None
    """For a once-only call, the id of the action to resolve."""


class Corrupt(WorkspaceError):
    """Stored data is damaged."""

    exit_code = 8


class Denied(WorkspaceError):
    """The caller is not allowed to do this."""

    exit_code = 9


class Unavailable(WorkspaceError):
    """The storage cannot serve the request now. Nothing was changed, and a later try may succeed."""

    exit_code = 10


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
