"""Where the time goes in the calls that miss their targets."""

import contextlib
import tempfile
import time
from collections import Counter
from unittest import mock

import texts
from timing import in_words, row, table, timed

from workspace import Workspace
from workspace.mirror.folder import FolderMirror
from workspace.store.catalog import replay
from workspace.store.content.store import ContentStore
from workspace.store.log.appender import Appender
from workspace.store.store import Store
from workspace.store.writes import Writes

COUNT = 3000
PARTS = {
    "hashing the content": [(Store, "stage")],
    "looking for a person's edit": [(FolderMirror, "before_write"), (FolderMirror, "before_read")],
    "finding the version, and checking locks and names": [
        (Store, "cached_head"),
        (Store, "dry_run"),
        (Writes, "apply"),
    ],
    "reading the content, and hashing it": [(ContentStore, "read")],
    "appending to the log": [(Appender, "commit")],
    "updating the catalog": [(replay, "advance")],
    "writing the plain file and its record": [(FolderMirror, "after_commit")],
}


def shares(call):
    """The seconds that a call takes, and the share of each part. A part within another counts for the outer one."""
    spent, running = Counter(), []

    def watched(part, function):
        def wrapper(*args, **kwargs):
            running.append(time.perf_counter())
            try:
                return function(*args, **kwargs)
            finally:
                spent[part] += (time.perf_counter() - running.pop()) * (not running)

        return wrapper

    with contextlib.ExitStack() as stack:
        for part, places in PARTS.items():
            for owner, name in places:
                stack.enter_context(mock.patch.object(owner, name, watched(part, getattr(owner, name))))
        total = sum(timed(call, n) for n in range(COUNT))
    parts = [*(spent[part] for part in PARTS), total - spent.total()]
    return [in_words(total / COUNT), *(f"{one / total:.0%}" if one else "" for one in parts)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Workspace(folder, durable=False) as ws, Workspace(folder) as new:
        paths, contents = ([*map(make, range(COUNT))] for make in (texts.path, texts.text))
        columns = {
            "put, `durable=False`": shares(lambda n: ws.put(paths[n], contents[n])),
            "update, `durable=False`": shares(lambda n: ws.update("n", lambda old: str(int(old or 0) + 1))),
            "get, new to the handle": shares(lambda n: new.get(paths[n])),
        }
    table("", *columns)
    for cells in zip(["the whole call", *PARTS, "the rest"], *columns.values(), strict=True):
        row(*cells)
