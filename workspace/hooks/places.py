"""Finding the workspace for a folder, which in a linked worktree is the main tree's."""

from __future__ import annotations

import os
from typing import NamedTuple

from workspace.backends.base import META
from workspace.mirror import git


class Place(NamedTuple):
    root: str
    """The directory that has `.workspace/`."""
    linked: str | None = None
    """The folder that stands for it in a linked worktree, if the search began in one."""

    @property
    def notice(self) -> str:
        return (
            f"This is a linked worktree, and its own files are not covered: they have no versions and no locks. "
            f"References, memory and jobs, and any path that you give `workspace`, are those of {self.root}."
        )


def find(folder: str) -> Place | None:
    """`folder` is resolved."""
    tree = git.around(folder)
    if tree is None or not tree.is_linked:
        root = _nearest(folder)
        return Place(root) if root else None
    if root := _nearest(folder, tree.top):
        return Place(root)
    if tree.main:
        twin = os.path.normpath(os.path.join(tree.main, os.path.relpath(folder, tree.top)))
        if root := _nearest(twin, tree.main):
            return Place(root, os.path.normpath(os.path.join(tree.top, os.path.relpath(root, tree.main))))
    root = _nearest(folder)
    return Place(root, tree.top) if root else None


def _nearest(folder: str, top: str | None = None) -> str | None:
    while not os.path.isdir(os.path.join(folder, META)):
        if folder in (top, os.path.dirname(folder)):
            return None
        folder = os.path.dirname(folder)
    return folder
