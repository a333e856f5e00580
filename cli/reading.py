"""Commands that find things and show parts of them."""

from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import By, MaxChars, Tags, Target
from workspace.cli.session import Session


def preview(session: Session, target: Target, max_chars: MaxChars = 1500) -> None:
    """Show a first look at an artifact, whatever its size.

    \b
    Example:
      workspace preview art_7k3m9q2xfa
    """
    output.excerpt(session.ws.preview(session.path(target), max_chars=max_chars), session.json)


def search(
    session: Session,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Any text; nothing in it is syntax.")],
    prefix: Annotated[str, typer.Option(metavar="FOLDER", help="Only beneath this. Default: everywhere.")] = "",
    tag: Tags = None,
    by: By = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", help="At most this many.")] = 10,
) -> None:
    """Search names, descriptions, tags, metadata and text.

    \b
    Examples:
      workspace search connection timeout
      workspace search getUserById --prefix src --json
    """
    hits = session.ws.search(" ".join(query), prefix=session.path(prefix), tags=tag, agent=by, limit=limit)
    if session.json:
        output.as_json(list(hits))
    elif not hits:
        output.remark("Nothing found.")
    else:
        for hit in hits:
            output.say(f"{hit.artifact.ref}  {session.typed(hit.artifact.path)}\n    {hit.snippet}".rstrip())
    if hits.note:
        output.remark(hits.note)
