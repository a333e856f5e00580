"""The locks group: locking paths, and waiting for a file to change."""

from __future__ import annotations

from workspace.mcp_adapter.tools.definitions import WAIT_SECONDS, Reply, Tool, failure

from workspace import InvalidInput, Lease, Locked, Workspace
from workspace.store import paths
from workspace.views.excerpt import listed, size_in_words

_TIMEOUT = ("number", f"Seconds to wait. Default 30, at most {WAIT_SECONDS}; calling again is safe.")


def covers(ws: Workspace, lease: Lease, path: str) -> bool:
    return paths.covers(lease.paths, paths.Paths(ws.location).prefix(path))


def lock(
    ws: Workspace,
    path: str,
    also: list[str] | None = None,
    lease: str | None = None,
    ttl: float | None = None,
    timeout: float = 30,
    reason: str = "",
) -> Reply:
    wanted = [path, *(also or ())]
    if lease is not None:
        held = ws.renew(lease, ttl=ttl)
        if not all(covers(ws, held, name) for name in wanted):
            raise InvalidInput(f"That lease is on {listed(held.paths, 500)}.", "leave it out to lock other paths.")
        return Reply(f"Renewed {held.id} until {held.expires:%H:%M:%S}Z.")
    ttl = 900 if ttl is None else ttl
    try:
        held = ws.acquire(*wanted, ttl=ttl, timeout=min(timeout, WAIT_SECONDS), reason=reason)
    except Locked as error:
        return failure(error, "you hold nothing. Call again to wait longer, or do other work first.")
    advice = "Pass it as lease to every write there, and to workspace_unlock when you are done."
    return Reply(
        f"Locked {listed(held.paths, 2000)} for {ttl:g} s with {held.id}\n{advice}", undo=lambda: ws.release(held)
    )


def unlock(ws: Workspace, lease: str) -> str:
    ws.release(lease)
    return "Unlocked."


def wait(ws: Workspace, path: str, after_version: int = 0, timeout: float = 30) -> str:
    seconds = min(timeout, WAIT_SECONDS)
    found = ws.wait(path, after_version=after_version, timeout=seconds)
    if found is None:
        return f"Nothing new at {path} after {seconds:g} s. Call again to wait longer."
    return f"{found.ref}  {found.path}@{found.version}  {size_in_words(found.size)}  by {found.agent}"


def tools() -> list[Tool]:
    harmless = {"readOnlyHint": False, "destructiveHint": False}
    return [
        Tool(
            "workspace_lock",
            "Keep others from writing a file or folder while you change it in several steps. Returns a lease, which "
            "your own writes there must pass. A single write or edit needs no lock.",
            lock,
            {
                "path": ("string", "A file, or a folder ending in /."),
                "also": ("array", "Further paths, locked all or none."),
                "reason": ("string", "Shown to those who are kept out."),
                "ttl": ("number", "Seconds until others may take it over. Default 900."),
                "timeout": _TIMEOUT,
                "lease": ("string", "Your lease on the path, to renew it."),
            },
            ("path",),
            harmless,
        ),
        Tool(
            "workspace_unlock",
            "Release a lock as soon as your writes are done.",
            unlock,
            {"lease": ("string", "From workspace_lock.")},
            ("lease",),
            {**harmless, "idempotentHint": True},
        ),
        Tool(
            "workspace_wait",
            "Wait for another agent or a person to create or change a file, instead of polling.",
            wait,
            {
                "path": ("string", "The file to wait for."),
                "after_version": ("integer", "The version that you have seen. Default 0: wait until it exists."),
                "timeout": _TIMEOUT,
            },
            ("path",),
        ),
    ]
