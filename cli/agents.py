"""Commands for agents' tools."""

import os
import subprocess
import sys
import tempfile
import time
from typing import Annotated

import typer
from workspace.cli import children, output
from workspace.cli.session import Session

from workspace import Reference, WorkspaceError


def run(
    session: Session,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The command and its arguments.")],
    description: Annotated[str | None, typer.Option("--description", "-d", metavar="TEXT", help="What it is.")] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Store standard error within the output.")] = False,
) -> None:
    """Run a command, store its output, and print a reference with a preview.

    Standard error, if there is any, is stored apart, and its reference is printed there. The exit code is the
    command's.

    \b
    Examples:
      workspace run -- kubectl get pods -A -o json
      workspace run --merge -d "Test run" -- make test
    """
    ws, tool = session.ws, os.path.basename(command[0]) or "command"
    errors, began = None, time.monotonic()

    def record(result: str, code: int) -> None:
        arguments = {"command": command, **({"exit_code": code} if code else {})}
        try:
            took = time.monotonic() - began
            ws.actions.record(tool, arguments, result, success=not code, description=description or "", duration=took)
        except WorkspaceError as error:
            output.remark(f"The command could not be recorded. {error.message}")

    with tempfile.TemporaryFile() as spool:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT if merge else spool}
        with children.running(command, on_failure=record, env=session.environment(), **streams) as child:
            assert child.stdout is not None
            try:
                stored = ws.offload(tool, child.stdout, description=description)
            except WorkspaceError as error:
                while child.stdout.read(1024 * 1024):  # closing the pipe would kill the command halfway
                    pass
                ran = f"{tool} ran and exited with {children.exit_code(child)}, but its output could not be stored."
                raise type(error)(f"{ran} {error.message}", error.hint) from error
            code = children.exit_code(child)
        if spool.seek(0, os.SEEK_END):
            spool.seek(0)
            errors = ws.offload(tool, spool, description=description, metadata={"stream": "stderr"})
    record(stored, code)
    if session.json:
        output.as_json({"exit_code": code, **_fields(stored), "stderr": errors and _fields(errors)})
    else:
        output.say(stored)
        if errors:
            output.say(f"standard error: {errors}", sys.stderr)
    raise typer.Exit(code)


def _fields(reference: Reference) -> dict[str, object]:
    return {"ref": reference.ref, "text": str(reference), "artifact": reference.artifact}
