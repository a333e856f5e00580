"""Commands that hand work over to people outside the workspace."""

import dataclasses
import sys
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import At, Target, as_of, path_argument
from workspace.cli.session import Session

from workspace.api import access_of
from workspace.store.paths import is_beneath
from workspace.views.excerpt import listed


def export(
    session: Session,
    prefix: Annotated[str, path_argument("A folder; . is the current one.", "PREFIX")],
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="A new folder, s3://..., or FILE.zip.")],
    at: At = None,
) -> None:
    """Hand a folder over as a workspace of its own, or as a zip.

    \b
    Examples:
      workspace export clients/acme s3://acme-bucket/work
      workspace export clients/acme acme.zip
    """
    location = as_of(session, at).export(session.path(prefix), destination)
    added = session.ws.sync(dry_run=True).added if at is None and access_of(session.ws).has_folder else []
    left_out = [path for path in added if is_beneath(path, session.canonical(session.path(prefix)))]
    if left_out:
        output.remark(f"Left out, since `workspace sync` has not stored them yet: {listed(left_out, 300)}.")
    output.result({"location": location}, f"Exported to {location}", session.json)


def share(
    session: Session,
    target: Target,
    expires: Annotated[str, typer.Option(metavar="AGE", help="Such as 12h or 30d.")] = "7d",
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="Default: where `serve` last ran.")] = None,
    outputs: Annotated[bool, typer.Option("--outputs", help="Also show the tools' outputs in a folder.")] = False,
) -> None:
    """Make a link to one file, version or folder, which `serve` shows to anybody who has it.

    \b
    Examples:
      workspace share reports/q3.md --expires 2d
      workspace share clients/acme/ --url https://files.example.org
    """
    from workspace.cli.web import last_address

    from workspace.web import grants

    secret, grant = grants.create_link(session.ws, session.path(target), expires, outputs=outputs)
    address = url or last_address(session.ws)
    link = f"{address.rstrip('/')}/s/{secret}/"
    if session.json:
        output.as_json({"url": link, **dataclasses.asdict(grant)})
        return
    print(link)
    if sys.stdout.isatty():
        until = f"until {output.local_time(grant.expires)}" if grant.expires else "for good"
        output.remark(f"It works {until}. `workspace token revoke {grant.id}` ends it.")
