"""Adding an append to its plain file in place, so that `tail -f` follows it and the cost is that of the append.

This is the one write that does not replace the file. It only adds, so it destroys nothing that a person saved. But an
edit in the same instant may go unnoticed, so such a file is read in full before it is ever replaced or removed.
"""

from __future__ import annotations

import hashlib
import os

from workspace.backends.system import open_to_append, write_all
from workspace.mirror import plain
from workspace.mirror.checkouts import stamp_of
from workspace.mirror.plain import Changing
from workspace.store.content.model import Version
from workspace.store.content.store import ContentStore


def can_grow(content: ContentStore, seen: os.stat_result, held: Version, head: Version) -> bool:
    """Whether a file that has the bytes of `held` lacks only an end. One with a second name is left as it is."""
    if seen.st_nlink > 1 or seen.st_size != held.content.size or held.mode != head.mode:
        return False
    return content.extends(head, held)


def grow(content: ContentStore, file: str, seen: os.stat_result, head: Version, modified: int) -> os.stat_result | None:
    """Returns the file's new status, or `None` if it may not be written to and must be replaced."""
    try:
        descriptor = open_to_append(file)
    except PermissionError:
        return None
    except FileNotFoundError:
        raise Changing from None
    try:
        if stamp_of(os.fstat(descriptor)) != stamp_of(seen):
            raise Changing
        for chunk in content.chunks(head, seen.st_size):
            write_all(descriptor, chunk)
    finally:
        os.close(descriptor)
    now = plain.status(file)
    if now is None or (now.st_ino, now.st_size) != (seen.st_ino, head.content.size):
        raise Changing  # somebody wrote too, and the next look keeps the result
    try:
        os.utime(file, ns=(modified, modified))
    except PermissionError:  # another user's
        return now
    dated = os.lstat(file)
    if (dated.st_ino, dated.st_size) != (now.st_ino, now.st_size):
        raise Changing
    return dated


def is_cut_short(content: ContentStore, size: int, sha256: str, base_size: int, head: Version) -> bool:
    """Whether a file with this size and hash is what a crash left of growing from its base to the head."""
    if not (head.content.appends and base_size < size < head.content.size):
        return False
    digest = hashlib.sha256()
    for chunk in content.chunks(head, 0, size):
        digest.update(chunk)
    return digest.hexdigest() == sha256
