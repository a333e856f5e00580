"""Moving and deleting whole folders: in one commit where that fits, and else in several that can be resumed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from workspace.errors import Conflict, InvalidInput, NotFound, WorkspaceError, reworded
from workspace.store import limits
from workspace.store.commits import Change, Commit, Delete, Move
from workspace.store.model import Actor, Artifact
from workspace.store.paths import Address
from workspace.store.selections import Selection

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess


def files_in(access: StoreAccess, folder: str) -> list[Artifact]:
    """Raises where there is nothing to move or delete."""
    if not folder:
        raise InvalidInput("That is the whole workspace.", "name a file or a folder in it.")
    files = [artifact for artifact in access.list(Selection(folder)) if artifact.path != folder]
    if not files:
        raise NotFound(f"There is nothing in {folder}/.", "list the workspace to see what it has.", path=f"{folder}/")
    return files


def move(access: StoreAccess, actor: Actor, folder: str, files: list[Artifact], to: str) -> list[Artifact]:
    """Move `files`, which are in `folder`, to the same places in `to`. Returns their new versions."""

    def destination(path: str) -> str:
        return f"{to}/{path[len(folder) + 1 :]}" if to else path[len(folder) + 1 :]

    def has_arrived(file: Artifact) -> bool:
        """Whether an interrupted move into a folder within this one has brought it here already."""
        if not (file.parents and to.startswith(f"{folder}/") and file.path.startswith(f"{to}/")):
            return False
        source = access.find(Address(file.parents[0]), fresh=False)
        return source is not None and destination(source.artifact.path) == file.path

    if len(files) > limits.CHANGES:
        files = [file for file in files if not has_arrived(file)]
    moves = [Move(access.paths.writable(one.path), access.paths.writable(destination(one.path))) for one in files]
    if len(moves) > limits.CHANGES:  # what one commit would have refused whole must not stop this half way
        taken = {artifact.path: artifact for artifact in access.list(Selection(to), fresh=False)}
        for one in moves:
            if one.to in taken:
                raise Conflict(f"{one.to} exists already.", "choose another folder.", taken[one.to], path=one.to)
    return _commit_all(access, actor, moves, "moved")


def delete(access: StoreAccess, actor: Actor, files: list[Artifact]) -> list[Artifact]:
    """Returns the versions that the files had."""
    return _commit_all(access, actor, [Delete(access.paths.writable(one.path)) for one in files], "deleted")


def _commit_all(access: StoreAccess, actor: Actor, changes: Sequence[Change], verb: str) -> list[Artifact]:
    done: list[Artifact] = []
    for start in range(0, len(changes), limits.CHANGES):
        try:
            done += access.commit(Commit(actor, changes[start : start + limits.CHANGES]))
        except WorkspaceError as error:
            if not done:
                raise
            message = f"{len(done):,} of {len(changes):,} files were {verb}. {error.message}"
            raise reworded(error, message, f"{error.hint} Asking again finishes the rest.") from error
    return done
