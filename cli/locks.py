"""Commands that lock paths and wait for changes."""

import contextlib
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer
from workspace.cli import children, output
from workspace.cli.options import LeaseId, Path, Prefix, path_argument
from workspace.cli.session import Session

from workspace import InvalidInput, Lease, LeaseLost
from workspace.store.paths import covers


def lock(
    session: Session,
    paths: Annotated[list[str], path_argument("Files, and folders that end in /.", "PATH")],
    ttl: Annotated[float, typer.Option(metavar="SECONDS", help="How long the lock lasts unrenewed.")] = 900,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for it.")] = 30,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to those who are kept out.")] = "",
    lease: LeaseId = None,
) -> None:
    """Lock files and folders, all or none, and print the lease.

    With a COMMAND, the lock is held while it runs, and it inherits the lease. Locking again with the lease renews
    it. An agent that is named with --agent or WORKSPACE_AGENT presents its leases without being told. Edits to the
    locked files in the folder count as the holder's.

    \b
    Examples:
      workspace lock report.md --reason "drafting" -- ./write-report.sh
      export WORKSPACE_LEASE=$(workspace lock src/ --ttl 600)
    """
    ws, names, command = session.ws, [session.path(path) for path in paths], session.trailing
    if command == []:
        raise InvalidInput("There is no command after `--`.", "name one, or leave out the `--`.")
    held = _held(session, lease, names)
    if held:
        held = ws.renew(held, ttl=ttl)
    if command and held:
        raise typer.Exit(_run(session, command, [lease or held.id], partial(ws.renew, held, ttl=ttl), ttl / 3))
    if command:
        with ws.lock(*names, ttl=ttl, timeout=timeout, reason=reason, edits=True) as granted:
            code = _run(session, command, [*filter(None, [lease]), granted.id])
        raise typer.Exit(code)
    if not held:
        held = ws.acquire(*names, ttl=ttl, timeout=timeout, reason=reason, edits=True)
        session.remembered.add(held)
    if session.json:
        output.as_json(held)
    elif sys.stdout.isatty():
        output.say(f"Locked {', '.join(held.paths)} until {output.when(held.expires)}, with {held.id}")
    else:
        print(held.id)


def unlock(
    session: Session,
    path: Path,
    force: Annotated[bool, typer.Option("--force", help="Break somebody else's lock.")] = False,
    lease: LeaseId = None,
) -> None:
    """Release the lease that covers a path.

    It takes the lease, the holder's name or --force.

    \b
    Examples:
      workspace unlock report.md
      workspace unlock src/ --force
    """
    ws, name = session.ws, session.path(path)
    for candidate in [] if force else session.leases(lease, name):
        try:
            held = ws.renew(candidate)
        except LeaseLost:
            session.remembered.forget(candidate)
            raise
        if covers(held.paths, session.plain(name)):
            ws.release(held)
            session.remembered.forget(candidate)
            freed = list(held.paths)
            break
    else:
        freed = [one.path for one in ws.unlock(name, force=force)]
        for candidate in session.leases(None, name):
            session.remembered.forget(candidate)
    output.as_json({"paths": freed}) if session.json else output.say(f"Unlocked {', '.join(freed)}.")


def locks(session: Session) -> None:
    """List the locks that are held now.

    \b
    Example:
      workspace locks --json
    """
    held = session.ws.locks()
    rows = [(session.typed(one.path), one.holder, output.when(one.expires), one.reason) for one in held]
    output.as_json(held) if session.json else output.table(("PATH", "HOLDER", "EXPIRES", "REASON"), rows, "No locks.")


def wait(
    session: Session,
    path: Path,
    after_version: Annotated[int, typer.Option(metavar="N", help="Wait for a version above this.")] = 0,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Then exit with 1. Default: never.")] = None,
) -> None:
    """Wait until a path exists, or has a newer version, and print its reference.

    \b
    Example:
      workspace wait report.md --after-version 2 --timeout 600
    """
    artifact = session.ws.wait(session.path(path), after_version=after_version, timeout=timeout)
    if artifact is None:
        output.as_json(None) if session.json else output.remark(f"No new version of {path} came in {timeout:g} s.")
        raise typer.Exit(1)
    output.written(artifact, session.json)


def events(
    session: Session,
    prefix: Prefix = ".",
    after: Annotated[int, typer.Option(metavar="SEQ", help="Start after the event with this number.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with new ones.")] = False,
) -> None:
    """List changes in order. With --json, an object a line.

    \b
    Example:
      workspace events reports --after 120 --follow
    """
    for event in session.ws.events(after, prefix=session.path(prefix), follow=follow):
        if session.json:
            output.as_json(event)
        else:
            version = f"@{event.artifact.version}  {event.artifact.ref}" if event.artifact else ""
            subject = f"{event.kind:<6}  {session.typed(event.path)}{version}"
            output.say(f"{event.seq:>6}  {output.when(event.time)}  {subject}  by {event.agent}")


def _held(session: Session, presented: str | None, names: list[str]) -> Lease | None:
    """The caller's own lease, if it has one that covers all the paths."""
    for candidate in session.leases(presented, *names):
        try:
            held = session.ws.renew(candidate)
        except LeaseLost:
            session.remembered.forget(candidate)
            if presented:
                raise
        else:
            if all(covers(held.paths, session.plain(name)) for name in names):
                return held
    return None


def _run(
    session: Session,
    command: list[str],
    leases: list[str],
    renew: Callable[[], object] | None = None,
    interval: float | None = None,
) -> int:
    with children.running(command, env={**session.environment(), "WORKSPACE_LEASE": ",".join(leases)}) as child:
        while renew and child.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(interval)
            renew()
        return children.exit_code(child)
