"""Commands that lock paths and wait for changes."""

import contextlib
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer
from workspace.cli import output, subprocesses
from workspace.cli.options import LeaseId, Path, path_argument
from workspace.cli.session import Session

from workspace import InvalidInput, Lease, LeaseLost
from workspace.hooks.unlocking import edits_kept_out
from workspace.store.paths import covers


def lock(
    session: Session,
    paths: Annotated[list[str], path_argument("Files, and folders that end in /.", "PATH")],
    ttl: Annotated[float, typer.Option(metavar="SECONDS", help="How long the lock lasts unrenewed.")] = 900,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for it.")] = 30,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown to those who are kept out.")] = "",
    take_over: Annotated[
        bool, typer.Option("--take-over", help="End your own earlier lease, if you have lost it.")
    ] = False,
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
    ws = session.ws
    names = [session.path(path) for path in paths]
    command = session.trailing
    if command == []:
        raise InvalidInput("There is no command after `--`.", "name one, or leave out the `--`.")
    if command and take_over:
        raise InvalidInput("--take-over does not go with a COMMAND.", "take the lock over first.")
    held = None if take_over else _own_lease(session, lease, names)
    if held:
        held = ws.renew(held, ttl=ttl)
    if command and held:
        renew = partial(ws.renew, held, ttl=ttl)
        code = _run(session, command, [lease or held.id], renew, interval=ttl / 3)
        raise typer.Exit(code)
    if command:
        with ws.lock(*names, ttl=ttl, timeout=timeout, reason=reason, edits=True) as granted:
            leases = [lease, granted.id] if lease else [granted.id]
            code = _run(session, command, leases)
        raise typer.Exit(code)
    if not held:
        held = ws.acquire(*names, ttl=ttl, timeout=timeout, reason=reason, edits=True, take_over=take_over)
        for replaced in session.leases(None, *held.paths):  # none that covers these paths can still stand
            session.saved_leases.forget(replaced)
        session.saved_leases.add(held)
    if session.json:
        output.as_json(held)
    elif sys.stdout.isatty():
        output.say(f"Locked {', '.join(held.paths)} until {output.local_time(held.expires)}, with {held.id}")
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
    ws = session.ws
    name = session.path(path)
    released = None if force else _release_own_lease(session, lease, name)
    if released:
        freed = list(released.paths)
        if kept_out := edits_kept_out(ws, released):
            output.remark(kept_out)
    else:
        freed = [broken.path for broken in ws.unlock(name, force=force)]
        for saved in session.leases(None, name):
            session.saved_leases.forget(saved)
    output.result({"paths": freed}, f"Unlocked {', '.join(freed)}.", session.json)


def locks(session: Session) -> None:
    """List the locks that are held now.

    \b
    Example:
      workspace locks --json
    """
    held = session.ws.locks()
    if session.json:
        output.as_json(held)
        return
    rows = []
    for held_lock in held:
        expires = output.local_time(held_lock.expires)
        rows.append((session.relative(held_lock.path), held_lock.holder, expires, held_lock.reason))
    output.table(("PATH", "HOLDER", "EXPIRES", "REASON"), rows, "No locks.")


def wait(
    session: Session,
    path: Path,
    after_version: Annotated[int, typer.Option(metavar="N", help="Wait for a version above this.")] = 0,
    after_seq: Annotated[int | None, typer.Option(metavar="SEQ", help="Wait for a write after this change.")] = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Then exit with 1. Default: never.")] = None,
) -> None:
    """Wait until a file exists or has a newer version, or one is written in a folder, and print its reference.

    \b
    Examples:
      workspace wait report.md --after-version 2 --timeout 600
      workspace wait results/ --after-seq 120 --json
    """
    artifact = session.ws.wait(session.path(path), after_version=after_version, after_seq=after_seq, timeout=timeout)
    if artifact is None:
        if session.json:
            output.as_json(None)
        else:
            output.remark(f"Nothing new came at {path} in {timeout:g} s.")
        raise typer.Exit(1)
    output.written(artifact, session.json)


def _own_lease(session: Session, presented: str | None, names: list[str]) -> Lease | None:
    """The caller's own lease, if it has one that covers all the paths."""
    for candidate in session.leases(presented, *names):
        try:
            held = session.ws.renew(candidate)
        except LeaseLost:
            session.saved_leases.forget(candidate)
            if presented:
                raise
        else:
            if all(covers(held.paths, session.canonical(name)) for name in names):
                return held
    return None


def _release_own_lease(session: Session, presented: str | None, name: str) -> Lease | None:
    """Release and return the caller's own lease on a path, if it has one."""
    for candidate in session.leases(presented, name):
        try:
            held = session.ws.renew(candidate)
        except LeaseLost:
            session.saved_leases.forget(candidate)
            raise
        if covers(held.paths, session.canonical(name)):
            session.ws.release(held)
            session.saved_leases.forget(candidate)
            return held
    return None


def _run(
    session: Session,
    command: list[str],
    leases: list[str],
    renew: Callable[[], object] | None = None,
    interval: float | None = None,
) -> int:
    """Run a command that inherits the leases, call `renew` every `interval` seconds, and return its exit code."""
    environment = {**session.environment(), "WORKSPACE_LEASE": ",".join(leases)}
    with subprocesses.running(command, env=environment) as child:
        while renew and child.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(interval)
            renew()
        return subprocesses.exit_code(child)
