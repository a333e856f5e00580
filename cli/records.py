"""Commands that show what agents did and where their tasks stand."""

import contextlib
import dataclasses
import json
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.session import Session

from workspace import InvalidInput
from workspace.agents.briefing import in_words
from workspace.api import access_of

_DEFAULT_LIMIT = 30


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
    result: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What repeats get: text, or a JSON object or array.")
    ] = None,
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
        _show_stats(session)
        return
    is_default_limit = limit is None and not session.json
    if is_default_limit:
        limit = _DEFAULT_LIMIT
    if resolve is not None:
        found = [ws.actions.resolve(resolve, happened=bool(happened), result=_text_or_json(result))]
    else:
        words = " ".join(query) if query else None
        found = ws.actions.list(query=words, tool=tool, agent=by, status=status, limit=limit)
        if status == "unknown":  # these wait for a person, so the scopes' own are shown too
            for folder in filter(None, access_of(ws).record_scopes()):
                found += ws.scoped(folder).actions.list(query=words, tool=tool, agent=by, status=status, limit=limit)
            found = found[:limit]
    if session.json:
        for action in found:
            output.as_json(dataclasses.asdict(action))
        return
    rows = [(action.id, output.local_time(action.started), action.agent, in_words(action)) for action in found]
    output.table(("ID", "STARTED", "AGENT", "CALL"), rows, "There are no such actions.")
    if is_default_limit and len(found) == limit:
        output.remark(f"[the first {limit}; --limit shows more]")


def _text_or_json(result: str | None) -> object:
    if result is not None and result.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(result)
    return result


def _show_stats(session: Session) -> None:
    stats = session.ws.actions.stats()
    if session.json:
        output.as_json(stats)
        return
    rows = []
    for tool, counts in stats.items():
        numbers = [f"{count:,}" for count in counts.values()]
        rows.append([tool, *numbers])
    headings = ("TOOL", "CALLS", "FAILURES", "CACHE HITS", "CHARACTERS KEPT OUT")
    output.table(headings, rows, "No tool has been called.")


def tasks(
    session: Session, all_: Annotated[bool, typer.Option("--all", help="The finished ones too.")] = False
) -> None:
    """List the open tasks.

    \b
    Example:
      workspace tasks --all
    """
    found = session.ws.tasks(done=all_)
    if session.json:
        output.as_json(found)
        return
    rows = []
    for task in found:
        state = f"failed: {task.error}" if task.error else task.summary or task.state or ""
        rows.append((task.name, task.status, len(task.steps), output.local_time(task.updated), task.agent, state))
    headings = ("TASK", "STATUS", "STEPS", "UPDATED", "AGENT", "STATE")
    output.table(headings, rows, "No task is known." if all_ else "No task is open.")
