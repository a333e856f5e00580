"""`workspace run`: a command whose output is stored, and whose call is recorded as an action."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from typing import Annotated

import typer
from workspace.cli import output, subprocesses
from workspace.cli.session import Session

from workspace import Reference, Workspace, WorkspaceError
from workspace.errors import reworded
from workspace.hooks.commands import signing_changes


def run(
    session: Session,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command and its arguments.")],
    description: Annotated[str | None, typer.Option("--description", "-d", metavar="TEXT", help="What it is.")] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Store standard error within the output.")] = False,
) -> None:
    """Run a command, store its output, and print a reference with a preview.

    Standard error, if there is any, is stored apart, and its reference is printed there. The exit code is the
    command's. What it changes in the workspace's folder is stored as your work.

    \b
    Examples:
      workspace run -- kubectl get pods -A -o json
      workspace run --merge -d "Test run" -- make test
    """
    ws = session.ws
    tool = os.path.basename(command[0]) or "command"
    errors = None
    began = time.monotonic()

    def record(result: str, code: int) -> None:
        arguments: dict[str, object] = {"command": command}
        if code != 0:
            arguments["exit_code"] = code
            if errors:
                arguments["stderr"] = errors
        took = time.monotonic() - began
        try:
            ws.actions.record(tool, arguments, result, success=code == 0, description=description or "", duration=took)
        except WorkspaceError as error:
            output.remark(f"The command could not be recorded. {error.message}")

    signing = contextlib.nullcontext() if session.is_in_linked_worktree else signing_changes(ws, output.remark)
    with signing, tempfile.TemporaryFile() as spool:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT if merge else spool}
        with subprocesses.running(command, on_failure=record, env=session.environment(), **streams) as child:
            stored = _store_output(ws, tool, child, description)
            code = subprocesses.exit_code(child)
        error_bytes = spool.seek(0, os.SEEK_END)
        if error_bytes > 0:
            spool.seek(0)
            errors = ws.offload(tool, spool, description=description, metadata={"stream": "stderr"})
    record(stored, code)
    if session.json:
        output.as_json({"exit_code": code, **_fields(stored), "stderr": _fields(errors) if errors else None})
    else:
        output.say(stored)
        if errors:
            output.say(f"standard error: {errors}", sys.stderr)
    raise typer.Exit(code)


def _store_output(ws: Workspace, tool: str, child: "subprocess.Popen[bytes]", description: str | None) -> Reference:
    assert child.stdout is not None
    try:
        return ws.offload(tool, child.stdout, description=description)
    except WorkspaceError as error:
        while child.stdout.read(1024 * 1024):  # closing the pipe would kill the command halfway
            pass
        ran = f"{tool} ran and exited with {subprocesses.exit_code(child)}, but its output could not be stored."
        raise reworded(error, f"{ran} {error.message}") from error


def _fields(reference: Reference) -> dict[str, object]:
    return {"ref": reference.ref, "text": str(reference), "artifact": reference.artifact}
