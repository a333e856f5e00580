"""Commands that show what agents did and where their tasks stand."""

import dataclasses
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.session import Session

from workspace import InvalidInput
from workspace.agents.briefing import in_words


def actions(
    session: Session,
    query: Annotated[list[str] | None, typer.Argument(metavar="QUERY", help="Search instead of listing.")] = None,
    tool: Annotated[str | None, typer.Option("--tool", metavar="NAME", help="Only this tool's.")] = None,
    by: Annotated[str | None, typer.Option(metavar="AGENT", help="Only this agent's.")] = None,
    status: Annotated[str | None, typer.Option(help="running, succeeded, failed or unknown.", metavar="WHICH")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Default: 30, or all with --json.")] = None,
    stats: Annotated[bool, typer.Option("--stats", help="Count calls, failures and cache hits by tool.")] = False,
    resolve: Annotated[str | None, typer.Option(metavar="ID", help="Settle this action's unknown outcome.")] = None,
    happened: Annotated[bool | None, typer.Option("--happened/--not-happened", help="With --resolve.")] = None,
    result: Annotated[str | None, typer.Option(metavar="TEXT", help="With --happened: what repeats get.")] = None,
) -> None:
    """List, search and count tool calls, and settle unknown outcomes.

    \b
    Examples:
      workspace actions --status unknown
      workspace actions --resolve act_5m0c9q2xfa7k3m9 --happened --result "PR #482"
      workspace actions --json > actions.jsonl
    """
    ws = session.ws
    if (resolve is None) != (happened is None):
        raise InvalidInput("--resolve goes with --happened or --not-happened.", "give both, or neither.")
    if stats:
        counts = ws.actions.stats()
        rows = ((name, *(f"{number:,}" for number in count.values())) for name, count in counts.items())
        headings = ("TOOL", "CALLS", "FAILURES", "CACHE HITS", "CHARACTERS KEPT OUT")
        return output.as_json(counts) if session.json else output.table(headings, rows, "No tool has been called.")
    most = limit if limit is not None or session.json else 30
    if resolve is not None:
        found = [ws.actions.resolve(resolve, happened=bool(happened), result=result)]
    else:
        words = " ".join(query) if query else None
        found = ws.actions.list(query=words, tool=tool, agent=by, status=status, limit=most)
    if session.json:
        for action in found:
            output.as_json(dataclasses.asdict(action))
        return None
    lines = ((one.id, output.when(one.started), one.agent, in_words(one)) for one in found)
    output.table(("ID", "STARTED", "AGENT", "CALL"), lines, "There are no such actions.")
    return output.remark(f"[the first {most}; --limit shows more]") if limit is None and len(found) == most else None


def tasks(
    session: Session, all_: Annotated[bool, typer.Option("--all", help="The finished ones too.")] = False
) -> None:
    """List the open tasks.

    \b
    Example:
      workspace tasks --all
    """
    found = session.ws.tasks(done=all_)
    rows = (
        (one.name, one.status, len(one.steps), output.when(one.updated), one.agent, one.summary or one.state or "")
        for one in found
    )
    headings = ("TASK", "STATUS", "STEPS", "UPDATED", "AGENT", "STATE")
    output.as_json(found) if session.json else output.table(
        headings, rows, f"No task is {'known' if all_ else 'open'}."
    )
