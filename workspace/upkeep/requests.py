"""What `erase` and `gc` are asked to remove, as data, and the checks of their arguments. Paths are local."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from workspace.errors import InvalidInput
from workspace.store import checks, paths
from workspace.store.ids import REF

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess


class Subject(NamedTuple):
    """Everything at or beneath a path, or everything of a user."""

    prefix: str
    user_id: str | None = None
    only: tuple[str, ...] | None = None
    """Just these paths, where the library erases records of its own."""


class Policy(NamedTuple):
    """Which versions `gc` prunes. Times are in seconds since 1970."""

    prefix: str
    keep: int | None
    before: float | None
    deleted: bool
    records_before: float | None


def subject(access: StoreAccess, path: object, user_id: object) -> Subject:
    if (path is None) == (user_id is None):
        raise InvalidInput("Say what to erase.", "give a path or a folder, or else a user id.")
    if user_id is not None:
        return Subject("", access.acting.for_user(user_id).user_id)
    if hasattr(path, "ref") or REF.fullmatch(str(path).removeprefix(paths.SCHEME)):
        return Subject(access.resolve(path).artifact.path)
    prefix = access.paths.prefix(path)
    if not prefix and path != "/":
        raise InvalidInput(f"{paths.shown(path)} would be the whole workspace.", "write `/` if you mean that.")
    if not str(path).endswith("/") and access.paths.address(path).version is not None:
        raise InvalidInput("`erase` removes every version of a path.", "leave out the `@` and number.")
    return Subject(prefix)


def policy(
    access: StoreAccess, prefix: object, keep: object, older_than: object, deleted: bool, records_older_than: object
) -> Policy:
    now = access.now()
    return Policy(
        access.paths.prefix(prefix),
        None if keep is None else checks.whole(keep, "keep", 1),
        None if older_than is None else now - checks.duration(older_than, "older_than"),
        deleted,
        None if records_older_than is None else now - checks.duration(records_older_than, "records_older_than"),
    )
