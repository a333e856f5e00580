"""The part of a workspace that a call may see, and the translation of its paths."""

from __future__ import annotations

from typing import NamedTuple

from workspace.store import paths


class Scope(NamedTuple):
    """What exists for a call. A *local* path starts at `folder`, and a *global* one at the workspace's root.

    Only the boundary applies a scope: `ScopedCatalog` and `ScopedHistory` to what is read, `Draft` to what is written,
    and `ScopedStore` and `LocalAccess` to what is asked of the mirror, the index and upkeep.
    """

    folder: str = ""
    user_id: str | None = None
    """With a user, only what is that user's or nobody's exists."""
    read_only: bool = False
    files_only: bool = False
    """For a model's file tools: there are no actions, tasks or memories, and no outputs of other users."""
    outputs_of: str | None = None
    """With `files_only`, the user whose outputs exist while no user is acting."""
    only_path: str | None = None
    """The one global path that exists, for a link to a single file."""

    def for_user(self, user_id: str | None) -> Scope:
        return self if user_id == self.user_id else self._replace(user_id=user_id)

    def narrowed(self, folder: str, read_only: bool, files_only: bool, only_path: str | None) -> Scope:
        """A scope within this one, given in local paths. It never shows or allows more."""
        inner = self._replace(folder=self.to_global(folder), read_only=self.read_only or read_only)
        if files_only and not self.files_only:
            inner = inner._replace(files_only=True, outputs_of=self.user_id)
        if only_path is not None and self.only_path is None:
            inner = inner._replace(only_path=inner.to_global(only_path))
        return inner

    def to_global(self, path: str) -> str:
        if not self.folder:
            return path
        return f"{self.folder}/{path.lstrip('/')}" if path else self.folder

    def to_local(self, path: str) -> str | None:
        """`None` for a path outside the folder. The folder itself, as a lock names it, is `/`."""
        if not self.folder:
            return path
        if not path.startswith(f"{self.folder}/"):
            return None
        return path[len(self.folder) + 1 :] or "/"

    def shows_owner(self, owner: str | None) -> bool:
        return self.user_id is None or owner is None or owner == self.user_id

    def shows(self, path: str, owner: str | None) -> bool:
        """Whether what stands at a global path, and belongs to `owner`, exists here."""
        if not self.shows_owner(owner) or self.to_local(path) is None or self.only_path not in (None, path):
            return False
        kind = paths.record_kind(path) if self.files_only else ""
        return not kind or (kind == "outputs" and owner in (None, self.user_id or self.outputs_of))


WHOLE = Scope()
