"""What happened around a task, for the agent that goes on with it.

It is read from the log, so it needs nothing of the agent that stopped. Each part has a limit, and says what it cut.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from workspace.agents import tasks
from workspace.agents.jobs import overview
from workspace.agents.jobs.job import Job
from workspace.agents.jobs.queue import matching
from workspace.agents.records import Records
from workspace.store import paths
from workspace.store.content.model import Version
from workspace.store.job_model import UNFINISHED, JobQuery
from workspace.store.model import Event
from workspace.views.excerpt import clipped, counted, listed

_LEAD_TIME = timedelta(hours=1)  # an agent is often well into its work when it first saves
_CHANGES_READ = 20_000
_PAGE = 500
_JOBS_SHOWN = 5


class _Changes(NamedTuple):
    events: list[Event]
    """Of files, the latest first."""
    is_cut: bool


def of_task(records: Records, record: Version, name: str) -> list[str]:
    """The sections that tell who worked on a task, what they changed, and what is held or waiting now."""
    saves = [(artifact.agent, artifact.created) for artifact in tasks.writes_of(records, record)]
    workers = {agent for agent, _ in saves}
    since = min(time for _, time in saves) - _LEAD_TIME
    changes = _file_changes(records, since)
    label = tasks.label_of(records, name)
    workers.update(event.agent for event in changes.events if event.label == label)  # even if it saved nothing
    theirs = [event for event in changes.events if event.agent in workers]
    others = [event for event in changes.events if event.agent not in workers]
    notes = []
    if others:
        agents = listed(dict.fromkeys(event.agent for event in others), 200)
        notes.append(f"[{counted(len({event.path for event in others}), 'file')} changed meanwhile by {agents}]")
    if changes.is_cut:
        notes.append(f"[only the workspace's last {_CHANGES_READ:,} changes were read]")
    return [
        _section("Worked on it", _workers([*saves, *((event.agent, event.time) for event in theirs)]), 400),
        _section(f"Files that they changed since {_time(since)}", _files(theirs), 1800),
        *notes,
        *_standing(records),
    ]


def of_workspace(records: Records) -> list[str]:
    """The same for no task in particular: the last day on which files were changed."""
    changes = _file_changes(records, None).events
    return [
        _section("Worked lately", _workers((event.agent, event.time) for event in changes), 400),
        _section("Files changed lately", _files(changes), 1800),
        *_standing(records),
    ]


def _file_changes(records: Records, since: datetime | None) -> _Changes:
    """With no `since`, back to a day before the latest."""
    found: list[Event] = []
    before = 2**62
    for _ in range(_CHANGES_READ // _PAGE):
        page = records.access.events(before, "", _PAGE, backwards=True)
        for event in page.events:
            if since and event.time < since:
                return _Changes(found, False)
            if event.kind in ("put", "move", "delete") and not paths.record_kind(event.path):
                since = since or event.time - timedelta(days=1)
                found.append(event)
        if page.is_last:
            return _Changes(found, False)
        before = page.reached
    return _Changes(found, True)


def _workers(moments: Iterable[tuple[str, datetime]]) -> list[str]:
    times: dict[str, list[datetime]] = {}
    for agent, time in sorted(moments, key=lambda moment: moment[1], reverse=True):
        times.setdefault(agent, []).append(time)
    lines = []
    for agent, own in times.items():
        span = " to ".join(dict.fromkeys([_time(own[-1]), _time(own[0])]))
        lines.append(f"{clipped(agent, 60)}, {span}")
    return lines


def _files(events: Sequence[Event]) -> list[str]:
    """A line for the last change to each path."""
    moved = {
        event.artifact.parents[0]
        for event in events
        if event.kind == "move" and event.artifact and event.artifact.parents
    }
    lines: dict[str, str] = {}
    for event in events:
        path = clipped(event.path, 200)
        if event.kind == "delete":
            what = f"{path} moved away" if event.artifact and event.artifact.ref in moved else f"{path} deleted"
        else:
            version = f"@{event.artifact.version}" if event.artifact else ""
            what = f"{path}{version} {'moved here' if event.kind == 'move' else 'written'}"
        lines.setdefault(event.path, f"{what} by {clipped(event.agent, 60)}, {_time(event.time)}")
    return list(lines.values())


def _standing(records: Records) -> list[str]:
    return [_section("Locks", _locks(records), 700), _section("Jobs", _jobs(records), 1300)]


def _locks(records: Records) -> list[str]:
    agent = records.actor().agent
    lines = []
    for lock in sorted(records.access.locks(), key=lambda lock: lock.holder != agent):
        line = f"{clipped(lock.path, 100)} by {clipped(lock.holder, 60)} until {_time(lock.expires)}"
        if lock.reason:
            line += f": {clipped(lock.reason, 60)}"
        if lock.holder == agent:
            line += " (under your name; take_over gets it back if you lost its lease)"
        lines.append(line)
    return lines


def _jobs(records: Records) -> list[str]:
    """Those for this agent come first, and then the queues that have anything left to do or to look into."""
    open_queues = [
        queue for queue in overview.own_queues(records) if any(queue.counts[name] for name in (*UNFINISHED, "failed"))
    ]
    if not open_queues:
        return []
    addressed = overview.addressed_to(records, records.actor().agent, _JOBS_SHOWN)
    lines = [
        f"{job.id} in {clipped(job.queue, 60)} is ready for you: {overview.gist(records, job, 100)}"
        for job in addressed
    ]
    lines += [f"queue {clipped(queue.name, 60)}: {overview.counts_in_words(queue.counts)}" for queue in open_queues]
    for status in ("running", "failed", "ready", "waiting"):
        found = matching(records, JobQuery(statuses=(status,), limit=_JOBS_SHOWN))
        lines += [_job_line(records, job) for job in found if job not in addressed]
    return lines


def _job_line(records: Records, job: Job) -> str:
    line = f"{job.id} in {clipped(job.queue, 60)} {job.status}"
    if job.status in ("running", "failed") and job.agent:
        line += f", claimed by {clipped(job.agent, 60)}"
    elif job.to:
        line += f", for {clipped(job.to, 60)}"
    return f"{line}: {overview.gist(records, job, 160)}"


def _section(title: str, lines: list[str], max_chars: int) -> str:
    """Nothing, if there are no lines."""
    shown = [f"{title}:"]
    for count, line in enumerate(lines):
        max_chars -= len(line) + len("\n- ")
        if max_chars < 0:
            shown.append(f"[{len(lines) - count:,} more]")
            break
        shown.append(f"- {' '.join(line.splitlines())}")
    return "\n".join(shown) if lines else ""


def _time(moment: datetime) -> str:
    return f"{moment:%m-%d %H:%M}Z"
