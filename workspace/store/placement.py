"""Which paths can stand side by side in a folder on every system."""

from __future__ import annotations

from workspace.errors import InvalidInput
from workspace.store import paths


def clash(path: str, other: str) -> InvalidInput | None:
    """Why a new file cannot be at `path` while there is one at `other`, if it cannot."""
    ours, theirs = path.split("/"), other.split("/")
    for depth, (our_name, their_name) in enumerate(zip(ours, theirs, strict=False), 1):
        if our_name == their_name:
            continue
        if paths.key(our_name) != paths.key(their_name):
            return None
        taken = "/".join(theirs[:depth])
        return InvalidInput(
            f"{'/'.join(ours[:depth])} differs only by case from {taken}, and many disks cannot hold both.",
            f"spell it {taken}, or choose another name.",
            path=path,
        )
    if len(ours) > len(theirs):
        message = f"{other} is a file, so it cannot also be a folder of {path}."
        return InvalidInput(message, "move that file first.", path=path)
    message = f"{path} is a folder, which holds {other}."
    return InvalidInput(message, "add the file's name, or choose another path.", path=path)
