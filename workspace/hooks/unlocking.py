"""Telling the holder of a lock about the edits in the folder that it kept out."""

from __future__ import annotations

import re

from workspace.api import Workspace, access_of
from workspace.hooks.tree import Tree
from workspace.store import paths
from workspace.store.model import Lease
from workspace.views.excerpt import listed

_COPY = re.compile(r"\.conflict-[0-9a-f]{6}(?=(\.[^./]*)?$)")
_LISTED_CHARS = 1000


def edits_kept_out(ws: Workspace, lease: Lease) -> str:
    """A sentence or two, or nothing. Ask once the lease is released, since that may store edits too."""
    access = access_of(ws)
    copies = []
    after, is_last = lease.fence, False
    while not is_last:
        events, after, is_last = access.events(after, "", 1000)
        for event in events:
            if (
                event.kind == "put"
                and _COPY.search(event.path)
                and paths.covers(lease.paths, _COPY.sub("", event.path))
            ):
                copies.append(event.path)
    sentences = []
    if copies:
        sentences.append(f"Edits in the folder met the lock, and were kept as {listed(copies, _LISTED_CHARS)}.")
    tree = Tree.of(ws)
    if tree:
        met = tree.access.within(clash.path for clash in tree.calls.clashes() if clash.lease == lease.id)
        copied = {_COPY.sub("", copy) for copy in copies}
        if left := [path for path in met if path not in copied]:
            sentences.append(f"In spite of the lock, these changed in the folder: {listed(left, _LISTED_CHARS)}.")
    return " ".join(sentences)
