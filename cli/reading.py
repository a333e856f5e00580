"""Commands that find things and show parts of them."""

from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.options import (
    At,
    By,
    IfVersion,
    LeaseId,
    MaxChars,
    Offset,
    ReadAs,
    Semantic,
    Tags,
    Target,
    as_of,
    path_argument,
)
from workspace.cli.session import Session

from workspace.store.checks import text_pairs

Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="Stop it after this long.")]


def preview(
    session: Session, target: Target, read_as: ReadAs = None, max_chars: MaxChars = 1500, at: At = None
) -> None:
    """Show an artifact's shape, columns or outline, whatever its size.

    \b
    Examples:
      workspace preview art_7k3m9q2xfa
      workspace preview export.csv --read-as header=3 --read-as decimal=,
    """
    found = as_of(session, at).preview(session.path(target), read_as=text_pairs(read_as), max_chars=max_chars)
    output.excerpt(found, session.json)


def read(
    session: Session,
    target: Target,
    offset: Annotated[int | None, typer.Option(metavar="N", help="Start at this character.")] = None,
    lines: Annotated[str | None, typer.Option(metavar="RANGE", help="10-20, 10-, or -5 for the last five.")] = None,
    page: Annotated[int | None, typer.Option(metavar="N", help="A page, or a sheet. -1 is the last.")] = None,
    read_as: ReadAs = None,
    max_chars: MaxChars = 8000,
    at: At = None,
) -> None:
    """Show a part of an artifact's text.

    \b
    Examples:
      workspace read build.log --lines -40
      workspace read paper.pdf --page 3
    """
    found = as_of(session, at).read(
        session.path(target), offset=offset, lines=lines, page=page, read_as=text_pairs(read_as), max_chars=max_chars
    )
    output.content(found, session.json)


def grep(
    session: Session,
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="A Python regular expression.")],
    where: Annotated[str, path_argument("A target or a folder. Default: the current folder.", "TARGET")] = ".",
    glob: Annotated[str | None, typer.Option(metavar="PATTERN", help="In a folder, only these files.")] = None,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i", help="Match in any case.")] = False,
    literal: Annotated[bool, typer.Option("--literal", "-F", help="The pattern is plain text.")] = False,
    context: Annotated[int, typer.Option("--context", "-C", metavar="N", help="Lines to show around each.")] = 0,
    offset: Offset = 0,
    read_as: ReadAs = None,
    timeout: Timeout = 30,
    max_chars: MaxChars = 8000,
    at: At = None,
) -> None:
    """Show the lines that match, with their numbers.

    \b
    Examples:
      workspace grep 'ERROR|WARN' build.log -C 2
      workspace grep -i todo src --glob '*.py'
    """
    found = as_of(session, at).grep(
        pattern,
        session.path(where),
        glob=glob,
        ignore_case=ignore_case,
        literal=literal,
        context=context,
        offset=offset,
        read_as=text_pairs(read_as),
        timeout=timeout,
        max_chars=max_chars,
    )
    output.content(found, session.json)


def query(
    session: Session,
    target: Target,
    jq: Annotated[str | None, typer.Option(metavar="FILTER", help="For JSON, JSON Lines and YAML.")] = None,
    sql: Annotated[str | None, typer.Option(metavar="SELECT", help="DuckDB SQL. The target is table t.")] = None,
    table: Annotated[list[str] | None, typer.Option(metavar="NAME=TARGET", help="Another table. Repeatable.")] = None,
    save_as: Annotated[str | None, typer.Option(metavar="PATH", help="Store the whole result here.")] = None,
    if_version: IfVersion = None,
    lease: LeaseId = None,
    offset: Offset = 0,
    read_as: ReadAs = None,
    timeout: Timeout = 30,
    max_chars: MaxChars = 8000,
    at: At = None,
) -> None:
    """Answer a question with jq or SQL.

    \b
    Examples:
      workspace query repos.json --jq 'max_by(.forks).name'
      workspace query sales.csv --sql 'SELECT region, sum(total) FROM t GROUP BY ALL'
      workspace query 'logs/*.log' --sql "SELECT file, count(*) FROM t WHERE line LIKE '%ERROR%' GROUP BY 1"
      workspace query sales.csv --table u=users.xlsx --sql 'FROM t JOIN u USING (id)' --save-as joined.csv
    """
    destination = session.path(save_as) if save_as else save_as
    found = as_of(session, at).query(
        session.path(target),
        jq=jq,
        sql=sql,
        tables={name: session.path(other) for name, other in text_pairs(table).items()},
        save_as=destination,
        if_version=if_version,
        lease=session.leases(lease, destination) if destination else None,
        offset=offset,
        read_as=text_pairs(read_as),
        timeout=timeout,
        max_chars=max_chars,
    )
    output.content(found, session.json)


def search(
    session: Session,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Any text; nothing in it is syntax.")],
    prefix: Annotated[str, typer.Option(metavar="FOLDER", help="Only beneath this. Default: everywhere.")] = "",
    tag: Tags = None,
    by: By = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", help="At most this many.")] = 10,
    semantic: Semantic = False,
) -> None:
    """Search names, descriptions, tags, metadata and text.

    \b
    Examples:
      workspace search connection timeout
      workspace search getUserById --prefix src --json
    """
    session.semantic = semantic
    hits = session.ws.search(" ".join(query), prefix=session.path(prefix), tags=tag, agent=by, limit=limit)
    if session.json:
        output.as_json(list(hits))
    elif not hits:
        output.remark("Nothing found.")
    else:
        for hit in hits:
            output.say(f"{hit.artifact.ref}  {session.relative(hit.artifact.path)}\n    {hit.snippet}".rstrip())
    if hits.note:
        output.remark(hits.note)
