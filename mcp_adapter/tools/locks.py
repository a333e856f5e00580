"""The locks group: locking paths, and waiting for a file to change."""

from __future__ import annotations

from workspace.mcp_adapter.tools.definitions import TIMEOUT, WAIT_SECONDS, Reply, Tool, failure

from workspace import InvalidInput, Lease, Locked, Workspace
from workspace.hooks.unlocking import edits_kept_out
from workspace.store import paths
from workspace.views.excerpt import listed, size_in_words


def covers(ws: Workspace, lease: Lease, path: str) -> bool:
    return paths.covers(lease.paths, paths.Paths(ws.location).prefix(path))


def expected_version(ws: Workspace, path: str, if_version: int | None, lease: str | None) -> int | None:
    """A model never overwrites what it has not seen, so with no version and no lock the path must be free."""
    if if_version is not None:
        return if_version
    return None if lease and covers(ws, ws.renew(lease), path) else 0


def lock(
    ws: Workspace,
    path: str,
    also: list[str] | None = None,
    lease: str | None = None,
    ttl: float | None = None,
    timeout: float = 30,
    reason: str = "",
    take_over: bool = False,
    edits: bool = False,
) -> Reply:
    wanted = [path, *(also or ())]
    if lease is not None and not take_over:
        held = ws.renew(lease, ttl=ttl)
        if not all(covers(ws, held, name) for name in wanted):
            raise InvalidInput(f"That lease is on {listed(held.paths, 500)}.", "leave it out to lock other paths.")
        return Reply(f"Renewed {held.id} until {held.expires:%H:%M:%S}Z.")
    ttl = 900 if ttl is None else ttl
    try:
        seconds = min(timeout, WAIT_SECONDS)
        held = ws.acquire(*wanted, ttl=ttl, timeout=seconds, reason=reason, edits=edits, take_over=take_over)
    except Locked as error:
        return failure(error, "you hold nothing. Call again to wait longer, or do other work first.", agent=ws.agent)
    advice = "Pass it as lease to every write there, and to workspace_unlock when you are done."
    return Reply(
        f"Locked {listed(held.paths, 2000)} for {ttl:g} s with {held.id}\n{advice}", undo=lambda: ws.release(held)
    )


def unlock(ws: Workspace, lease: str) -> str:
    held = ws.renew(lease)
    ws.release(held)
    return f"Unlocked. {edits_kept_out(ws, held)}".rstrip()


def wait(ws: Workspace, path: str, after_version: int = 0, after_seq: int | None = None, timeout: float = 30) -> str:
    seconds = min(timeout, WAIT_SECONDS)
    found = ws.wait(path, after_version=after_version, after_seq=after_seq, timeout=seconds)
    if found is None:
        return f"Nothing new at {path} after {seconds:g} s. Call again to wait longer."
    line = f"{found.ref}  {found.path}@{found.version}  {size_in_words(found.size)}  by {found.agent}"
    is_of_a_folder = found.path != paths.Paths(ws.location).prefix(path)
    return f"{line}\n[after_seq={found.seq} waits for the next]" if is_of_a_folder else line


def tools() -> list[Tool]:
    harmless = {"readOnlyHint": False, "destructiveHint": False}
    return [
        Tool(
            "workspace_lock",
            "Keep others from writing a path while you change it in several steps. One write or edit needs no lock.",
            lock,
            {
                "path": ("string", "A file, or folder/."),
                "also": ("array", "More paths, all or none."),
                "reason": ("string", ""),
                "ttl": ("number", "Seconds, default 900."),
                "timeout": TIMEOUT,
                "lease": ("string", "To renew a lock."),
                "take_over": ("boolean", "Get your own lock back if you lost its lease."),
                "edits": ("boolean", "Set it if you will edit the files with other tools."),
            },
            ("path",),
            harmless,
        ),
        Tool(
            "workspace_unlock",
            "Release a lock as soon as you are done.",
            unlock,
            {"lease": ("string", "")},
            ("lease",),
            {**harmless, "idempotentHint": True},
        ),
        Tool(
            "workspace_wait",
            "Wait until a file exists or changes, or one is written in a folder/.",
            wait,
            {
                "path": ("string", ""),
                "after_version": ("integer", "The one you have seen."),
                "after_seq": ("integer", "For a folder, as the last reply said."),
                "timeout": TIMEOUT,
            },
            ("path",),
        ),
    ]
