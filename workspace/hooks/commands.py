"""What the command line has to do with hooks: signing for `run`, and knowing in whose shell it is."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from workspace.api import Workspace
from workspace.backends.base import META
from workspace.errors import WorkspaceError
from workspace.hooks.clients import CLIENTS
from workspace.hooks.tree import Tree
from workspace.mirror.calls import Call, Calls
from workspace.store.ids import token


def calling_shell(root: str) -> Call | None:
    """The call of a coding agent's shell that this process runs in, if just one agent's can be it."""
    clients = [client for client in CLIENTS.values() if os.environ.get(client.shell_variable)]
    if not clients:
        return None
    from workspace.hooks.events import session_name

    with contextlib.closing((calls := Calls(os.path.join(root, META))).database):
        commands = [call for call in calls.all() if not call.path and call.session]
    found = []
    for client in clients:
        session_id = os.environ.get(client.session_variable)
        own = [call for call in commands if session_id and call.session == session_name(client, session_id)]
        running = [call for call in commands if call.session.startswith(client.name) and time.time() < call.until]
        if exact := [call for call in own if call.id == f"{call.agent} {os.environ.get('CODEX_TOOL_CALL_ID')}"]:
            return exact[0]
        if session_id:
            own = [call for call in own if call in running]
            found += [call for call in own if call.names_us] or own
        else:
            found += [call for call in running if call.names_us]
    return found[-1] if len({call.agent for call in found}) == 1 else None


@contextlib.contextmanager
def signing_changes(ws: Workspace, remark: Callable[[str], None]) -> Iterator[None]:
    """Store what changes in the folder during a block as the acting agent's. A failure does not stop the block."""
    from workspace.mirror.sync import signing

    tree = Tree.of(ws)
    call = None
    if tree:
        with _remarking(remark), signing.exclusively(tree.folder):
            signing.store_all(tree.store, tree.folder)
            who, now = tree.access.acting.who(), time.time()
            for other in tree.calls.all():
                if other.process and not tree.authors.is_running(other):
                    tree.calls.abandon(other.id)
            call = Call(token(12), "", who.agent, who.label, now, now, process=tree.store.liveness.own)
            tree.calls.begin([call])
    try:
        yield
    finally:
        if tree and call:
            with _remarking(remark), signing.exclusively(tree.folder):
                changes = signing.store_all(tree.store, tree.folder, call)
                for clash in tree.calls.clashes():
                    if clash.time >= call.began and clash.path in changes.skipped:
                        remark(f"{clash.path} is not stored: {changes.skipped[clash.path]}.")


@contextlib.contextmanager
def _remarking(remark: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except (WorkspaceError, OSError) as error:
        remark(f"The command's changes to files may not be stored. {getattr(error, 'message', error)}")
