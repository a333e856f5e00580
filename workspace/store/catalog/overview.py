"""What people ask when they look a workspace over: how much there is, what is gone, and how locks ended."""

from __future__ import annotations

import sqlite3

from workspace.store import job_model, limits, paths
from workspace.store.catalog.listing import LAST_CHARACTER
from workspace.store.catalog.rows import unpack
from workspace.store.catalog.schema import EACH, json_list, owner_term, term, terms, visible
from workspace.store.model import Event, from_milliseconds
from workspace.store.selections import LockEnding, RecordFilter

_IN_FOLDER = "{table}.path > :start AND {table}.path < :end"
# Every action, task, memory and job has one of these terms.
_MARKS_OF_RECORDS = (
    *(term("record", kind) for kind in ("action", "task")),
    *(term("_pinned", is_pinned) for is_pinned in (False, True)),
    *(term(status) for status in job_model.STATUSES),
)


class Overview:
    """The queries behind counts and summaries. Folders are global paths, and the root is the empty one."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def count_files(self, folder: str, user: str | None) -> int:
        """The live files at any depth, up to `limits.COUNTED_FILES`. Records count only in a folder of records."""
        only_files = "" if paths.is_record(paths.key(folder)) else f"AND instr('/' || path, '/{paths.RECORDS}/') = 0"
        files = f"SELECT 1 FROM heads WHERE {_IN_FOLDER.format(table='heads')} AND {visible('heads')} {only_files}"
        query = f"SELECT count(*) FROM ({files} LIMIT {limits.COUNTED_FILES})"
        return int(self._db.execute(query, {**_bounds(folder), "user": user}).fetchall()[0][0])

    def count_records(self, folder: str, wanted: RecordFilter) -> int:
        """`wanted` must name an owner or a value, and no value of it may be a list or a dict."""
        needed = [one for name, value in wanted.values.items() for one in terms((), {name: value})]
        if not wanted.any_owner:
            needed.append(owner_term(wanted.owner))
        first, *others = needed
        query = f"SELECT count(*) FROM terms AS walked WHERE term = {first} AND {_IN_FOLDER.format(table='walked')}"
        for other in others:
            query += f" AND EXISTS (SELECT 1 FROM terms WHERE term = {other} AND path = walked.path)"
        return int(self._db.execute(query, _bounds(folder)).fetchall()[0][0])

    def record_scopes(self, folder: str, user: str | None) -> list[str]:
        """The folders at or beneath this one that have records of their own. Each costs a few seeks."""
        query = (
            "SELECT terms.path FROM terms CROSS JOIN heads USING (path)"
            f" WHERE term = :term AND {_IN_FOLDER.format(table='terms')} AND hidden != '' AND {visible('heads')}"
            " ORDER BY terms.path LIMIT 1"
        )
        scopes = set()
        for mark in _MARKS_OF_RECORDS:
            values = {**_bounds(folder), "term": mark, "user": user}
            while rows := self._db.execute(query, values).fetchall():
                scope = f"/{rows[0][0]}".partition(f"/{paths.RECORDS}/")[0].removeprefix("/")
                scopes.add(scope)
                values["start"] = f"{scope}/{paths.RECORDS}/{LAST_CHARACTER}".removeprefix("/")
        return sorted(scopes)

    def deletions(self, folder: str, user: str | None) -> list[int]:
        """The change that deleted each file which is gone and was not moved, the latest first."""
        rows = self._db.execute(
            "SELECT last.seq FROM ("
            f"  SELECT max(seq) AS seq, ref FROM changes INDEXED BY changes_by_path"
            f"  WHERE {_IN_FOLDER.format(table='changes')} AND version IS NULL AND kind = 'delete'"
            f"  AND {visible('changes')} AND instr('/' || path, '/{paths.RECORDS}/') = 0"
            "   AND NOT EXISTS (SELECT 1 FROM heads WHERE heads.path = changes.path) GROUP BY path"
            ") AS last WHERE NOT EXISTS ("
            "  SELECT 1 FROM links CROSS JOIN changes USING (seq) WHERE name = last.ref AND kind = 'move'"
            ") ORDER BY last.seq DESC",
            {**_bounds(folder), "user": user},
        )
        return [seq for (seq,) in rows.fetchall()]

    def deletions_at(self, numbers: list[int]) -> list[tuple[Event, str]]:
        """These deletions, the latest first, each with the reference of the version that it deleted."""
        query = f"SELECT packed FROM changes WHERE seq IN {EACH} ORDER BY seq DESC"
        found = []
        for (packed,) in self._db.execute(query, {"each": json_list(numbers)}).fetchall():
            fields = unpack(packed)
            time = from_milliseconds(fields["time"])
            found.append((Event(fields["seq"], "delete", fields["path"], fields["agent"], time, None), fields["ref"]))
        return found

    def lock_endings(self, numbers: list[int]) -> list[tuple[LockEnding, str, str | None]]:
        """How the locks ended that these changes unlocked, each with the lock's path and its user."""
        rows = self._db.execute(
            "SELECT packed, (SELECT packed FROM changes WHERE ref = ending.ref AND kind = 'lock' LIMIT 1)"
            f" FROM changes AS ending WHERE seq IN {EACH} AND kind = 'unlock'",
            {"each": json_list(numbers)},
        )
        found = []
        for unlock, lock in rows.fetchall():
            fields = unpack(unlock)
            holder = unpack(lock)["agent"] if lock else ""
            found.append((LockEnding(fields["seq"], fields["cause"], holder), fields["path"], fields.get("user_id")))
        return found


def _bounds(folder: str) -> dict[str, str]:
    """The paths between which everything beneath a folder sorts."""
    if not folder:
        return {"start": "", "end": LAST_CHARACTER}
    return {"start": f"{folder}/", "end": f"{folder}0"}
