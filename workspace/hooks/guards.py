"""The reasons for which an edit is refused, as a model is told them."""

from __future__ import annotations

import math
import shlex
import time

from workspace.errors import WorkspaceError
from workspace.hooks.sessions import Sessions
from workspace.hooks.tree import Tree
from workspace.mirror.calls import GIT, UNKNOWN
from workspace.store.catalog.locks import Hold
from workspace.store.model import Artifact
from workspace.views.excerpt import listed

_DIFF_CHARS = 3000


def lock_in_the_way(tree: Tree, agent: str, path: str) -> Hold | None:
    return next((hold for hold in tree.authors.standing(path) if tree.authors.holder(hold) != agent), None)


def describe(tree: Tree, hold: Hold) -> str:
    """What follows the word `locked`."""
    reason = f' ("{" ".join(hold.reason.split())}")' if hold.reason else ""
    seconds = max(0, math.ceil(hold.expires / 1000 - time.time()))
    return f"by {tree.authors.holder(hold)}{reason} for another {seconds} s"


def locked(tree: Tree, path: str, hold: Hold) -> str:
    through = "" if hold.path == path else f", through {hold.path},"
    quoted = shlex.quote(path)
    return (
        f"{path} is locked{through} {describe(tree, hold)}, so nothing was changed. Do other work first, or wait for "
        f"it with `workspace lock {quoted} --timeout 60`, read it again, edit it, and `workspace unlock {quoted}`. "
        "Do not change it through the shell."
    )


def stale(tree: Tree, sessions: Sessions, agent: str, path: str) -> str | None:
    """Why the agent may not replace the whole file, if others have changed it since the agent read it."""
    seen, head = sessions.seen(agent, path), tree.head(path)
    if seen is None or head is None or seen.seq >= head.seq:
        return None
    known = tree.version(seen.ref)
    others: list[Artifact] = []
    for version in tree.access.history(path):
        if version.seq > seen.seq and version.agent != agent:
            others.append(version)
        elif version.seq > seen.seq and not others:
            known = version
    if not others or (known and known.sha256 == head.sha256):
        return None
    names = listed(dict.fromkeys(author_in_words(version.agent) for version in others), 200)
    return (
        f"{path} was changed by {names} since you read it, and this would discard that, so nothing was changed. "
        f"Read the file again, and then make your change to what it has now.\n{_difference(tree, known, head)}"
    ).rstrip()


def author_in_words(agent: str) -> str:
    return {UNKNOWN: "an unknown author", GIT: "git"}.get(agent, agent)


def _difference(tree: Tree, known: Artifact | None, head: Artifact) -> str:
    if known is None:
        return "The version that you read is no longer kept."
    try:
        difference = tree.ws.diff(known, head, max_chars=_DIFF_CHARS)
    except WorkspaceError as error:
        return f"The changes cannot be shown. {error.message}"
    if difference.truncated:
        return f"{difference.text}\n[cut; `workspace diff {known.ref} {head.ref}` has the rest]"
    return difference.text
