"""The sync at the beginning and the end of a call, which notes who made each change and then stores it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterator

from workspace.backends.oslock import OsLock
from workspace.mirror import plain
from workspace.mirror.authors import TICK_SECONDS, is_confirmed, is_pending, stamp
from workspace.mirror.calls import UNKNOWN, Call, Note
from workspace.mirror.folder import FolderMirror
from workspace.mirror.sync import folders, scanning
from workspace.mirror.sync.report import Changes
from workspace.store import paths
from workspace.store.store import Store

_WAIT_SECONDS = 20.0


@contextlib.contextmanager
def exclusively(folder: FolderMirror) -> Iterator[None]:
    """Around a look at the folder and the call's beginning or end, so that no other look falls between the two."""
    with contextlib.closing(OsLock(f"{folder.meta}/locks/sync.lock")) as lock:
        lock.acquire(_WAIT_SECONDS)  # a process that is stuck must not stop every agent
        yield


def store_all(store: Store, folder: FolderMirror, ending: Call | None = None) -> Changes:
    """Store what has changed anywhere, except what another call's end has yet to claim."""
    is_git_followed = folder.git_moves.follow()
    found = scanning.scan(folder.root, folder.checkouts, records=False)
    calls = folder.authors.calls
    calls.drop_notes(calls.notes().keys() - {*found.new, *found.touched, *found.missing})
    if not is_git_followed:
        calls.set_notes({path: Note(now, UNKNOWN) for path, now in _stamps(found).items()})
    notes = _note(folder, found, [ending] if ending else [])
    waiting = [path for path, note in notes.items() if is_pending(note)]
    return _store(store, folder, found.without(waiting), notes)


def store_paths(
    store: Store, folder: FolderMirror, names: Collection[str], ending: Collection[Call] = (), through: str = ""
) -> Changes:
    """Store what has changed at these paths, whoever's it is. The locks of the agent `through` let it through."""
    folder.git_moves.follow()
    found = scanning.scan_paths(folder.root, folder.checkouts, names)
    notes = _note(folder, found, ending)
    if through:
        own = {
            path: (notes.get(path) or Note(now, UNKNOWN))._replace(through=through)
            for path, now in _stamps(found).items()
            if any(folder.authors.holder(hold) == through for hold in folder.authors.standing(path))
        }
        folder.authors.calls.set_notes(own)
    return _store(store, folder, found, notes)


def _note(folder: FolderMirror, found: scanning.Findings, ending: Collection[Call]) -> dict[str, Note]:
    """Note the author of each change that a call may have made, and then end the call."""
    authors, calls = folder.authors, folder.authors.calls
    earlier, others = calls.notes(), calls.all()
    by_path = {call.path: call for call in ending}
    notes = {}
    for path, now in _stamps(found).items():
        note = authors.deduce(path, now, earlier.get(path), others, by_path.get(path) or by_path.get(""))
        # What is left under a lock must not be taken for the work of the next call.
        if note is None and calls.has_hooks() and not _is_locked_for_a_person(folder, path):
            note = Note(now, UNKNOWN)
        if note:
            notes[path] = note
    calls.set_notes({path: note for path, note in notes.items() if note != earlier.get(path)})
    for call in {call.id for call in ending}:
        calls.end(call)
        notes = {path: note._replace(call="") if note.call == call else note for path, note in notes.items()}
    return notes


def _is_locked_for_a_person(folder: FolderMirror, path: str) -> bool:
    authors = folder.authors
    return any(hold.edits and not authors.calls.is_hooked(authors.holder(hold)) for hold in authors.standing(path))


def _store(store: Store, folder: FolderMirror, found: scanning.Findings, notes: dict[str, Note]) -> Changes:
    if not (found.new or found.touched or found.missing):
        return Changes(skipped=found.skipped)
    settled = 0.0
    for path, seen in (found.new | found.touched).items():
        is_finished = path in notes and is_confirmed(notes[path])
        settled = max(settled, plain.changed_at(seen) + (TICK_SECONDS if is_finished else plain.SETTLE_SECONDS))
    time.sleep(min(max(settled + 0.001 - time.time(), 0), plain.SETTLE_SECONDS + 0.001))
    return folders.record(store, folder, found)


def _stamps(found: scanning.Findings) -> dict[str, str]:
    files = {**dict.fromkeys(found.missing), **found.new, **found.touched}
    return {path: stamp(seen) for path, seen in files.items() if path.isprintable() and not paths.record_kind(path)}
