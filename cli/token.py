"""The commands beneath `workspace token`."""

import dataclasses
import sys
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.session import Session

from workspace import InvalidInput
from workspace.web import grants

SUMMARY = """Let agents and people in through `serve`.

\b
Example:
  workspace token create --agent reviewer --scope clients/acme --read-only
"""
COMMANDS = ("create", "list", "revoke")


def create(
    session: Session,
    scope: Annotated[str, typer.Option(metavar="FOLDER", help="Nothing outside it exists for the token.")] = "/",
    read_only: Annotated[bool, typer.Option("--read-only", help="Let it change nothing.")] = False,
    expires: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 12h or 30d. Default: never.")] = None,
) -> None:
    """Make a token for --agent, and for --user if one is given. It is shown only now.

    \b
    Example:
      workspace token create --agent researcher --scope clients/acme --expires 30d
    """
    if session.agent is None:
        raise InvalidInput("A token needs an agent's name.", "pass --agent NAME.")
    if not scope.strip():
        raise InvalidInput("--scope is empty.", "name a folder, or leave it out.")
    secret, grant = grants.create_token(session.ws, session.agent, session.path(scope), read_only, expires)
    if session.json:
        output.as_json({"token": secret, **dataclasses.asdict(grant)})
        return
    print(secret)
    if sys.stdout.isatty():
        output.remark(
            f"Send it as `Authorization: Bearer`. It is not shown again; `workspace token revoke {grant.id}` ends it."
        )


def list_(session: Session) -> None:
    """List the tokens and share links that work.

    \b
    Example:
      workspace token list
    """
    found = grants.listed(session.ws)
    if session.json:
        output.as_json(found)
        return
    rows = []
    for grant in found:
        path = f"{grant.path}/" if grant.is_folder else grant.path
        access = "read" if grant.read_only else "write"
        expires = output.local_time(grant.expires) if grant.expires else "never"
        rows.append((grant.id, grant.agent, grant.ref or path, access, expires, grant.user_id or ""))
    headings = ("ID", "AGENT", "REACHES", "MAY", "EXPIRES", "USER")
    output.table(headings, rows, "There are no tokens or links.")


def revoke(session: Session, name: Annotated[str, typer.Argument(metavar="ID", help="Or the token or link.")]) -> None:
    """End a token or a share link at once.

    \b
    Example:
      workspace token revoke token_7k3m9q2x
    """
    grant = grants.revoke(session.ws, name)
    output.result(grant, f"Revoked {grant.id}.", session.json)
