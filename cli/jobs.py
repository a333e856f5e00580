"""The commands beneath `workspace jobs`."""

import sys
from typing import Annotated

import typer
from workspace.cli import output
from workspace.cli.jobs_worker import Worker
from workspace.cli.options import LeaseId
from workspace.cli.session import Session

from workspace import InvalidInput, Job, LeaseLost, NotFound
from workspace.agents.jobs import overview, values
from workspace.agents.jobs import queue as queues
from workspace.agents.jobs.claim import Claim
from workspace.api import records_of
from workspace.store import checks
from workspace.store.job_model import STATUSES, job_id_at
from workspace.views.excerpt import counted

SUMMARY = """Hand work to other agents and processes.

\b
Examples:
  workspace jobs add pages https://example.org
  workspace jobs work pages -- xargs curl -s
  workspace jobs list pages
"""
COMMANDS = ("add", "list", "claim", "finish", "fail", "retry", "wait", "work")

QueueName = Annotated[str, typer.Argument(metavar="QUEUE", help="The queue's name.")]
Id = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
Ttl = Annotated[float, typer.Option(metavar="SECONDS", help="How long a claim lasts unrenewed.")]


def add(
    session: Session,
    queue: QueueName,
    payload: Annotated[
        str | None,
        typer.Argument(metavar="PAYLOAD", help="Text, JSON or a workspace:// URI. Default: what is piped in."),
    ] = None,
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="The same key adds nothing again.")] = None,
    after: Annotated[list[str] | None, typer.Option(metavar="JOB", help="A prerequisite. May be repeated.")] = None,
    to: Annotated[str | None, typer.Option(metavar="AGENT", help="Only this agent may claim it.")] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher goes first.")] = 0,
    attempts: Annotated[int, typer.Option(metavar="N", help="How often it may be claimed.")] = 3,
    lines: Annotated[bool, typer.Option("--lines", help="Add a job for each line that is not blank.")] = False,
    lease: LeaseId = None,
) -> None:
    """Add a job, and print its id.

    \b
    Examples:
      first=$(workspace jobs add pages '{"url": "https://example.org"}' --key home)
      workspace jobs add pages summarise --after $first --to writer
      workspace jobs add pages --lines < urls.txt
    """
    if lines and key is not None:
        raise InvalidInput("With one --key, only the first line would be added.", "leave out --key or --lines.")
    text = _piped_text() if payload is None or payload == "-" else payload
    texts = [line.removesuffix("\r") for line in text.split("\n") if line.strip()] if lines else [text]
    records = records_of(session.ws)
    payloads = [values.artifact_or_itself(records, values.typed_value(one)) for one in texts]
    name = session.ws.queue(queue).name
    leases = session.leases(lease)
    for one in payloads:
        job = queues.add(
            records, name, one, key=key, after=after, to=to, priority=priority, attempts=attempts, lease=leases
        )
        _show(session, job, job.id)


def list_(
    session: Session,
    queue: Annotated[str | None, typer.Argument(metavar="QUEUE", help="Default: count the jobs of each.")] = None,
    status: Annotated[str | None, typer.Option(metavar="WHICH", help=f"One of {', '.join(STATUSES)}.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="The most to show.")] = 100,
) -> None:
    """List a queue's jobs in the order of claims, or the queues.

    \b
    Examples:
      workspace jobs list
      workspace jobs list pages --status failed
    """
    if queue is None:
        if status is not None:
            raise InvalidInput("--status needs a QUEUE.", "`workspace jobs list` shows which there are.")
        _show_queues(session)
        return
    records = records_of(session.ws)
    found = session.ws.queue(queue).jobs(status=status, limit=limit + 1)
    if session.json:
        output.as_json([overview.as_data(records, job) for job in found[:limit]])
    else:
        rows = [
            (job.id, job.status, job.attempt, job.agent or "", job.to or "", overview.gist(records, job))
            for job in found[:limit]
        ]
        output.table(("ID", "STATUS", "ATTEMPT", "AGENT", "TO", "JOB"), rows, "There are no such jobs.")
    if len(found) > limit:
        output.remark(f"[the first {limit}; --limit shows more]")


def claim(
    session: Session,
    queue: QueueName,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait. Then exit with 1.")] = 0,
    ttl: Ttl = 900,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="First take back a job that you claimed, and end its old lease.")
    ] = False,
) -> None:
    """Claim a job. Print its id and its lease on one line, and then its payload.

    The claim outlives this command. An agent that is named with --agent or WORKSPACE_AGENT need not pass the lease to
    `finish` and `fail`.

    \b
    Example:
      workspace jobs claim pages --timeout 60 --json
    """
    records = records_of(session.ws)
    name = session.ws.queue(queue).name
    job = queues.claim(records, name, timeout, ttl, detached=True, take_over=take_over)
    if job is None or job.lease is None:
        _end_unanswered(session, None, overview.why_there_is_none(records, name))
        return
    for earlier in session.saved_leases.of_job(job.id):
        session.saved_leases.forget(earlier)
    session.saved_leases.add_claim(job.lease, job.id)
    data = overview.as_data(records, job)
    output.result(
        {**data, "lease": job.lease}, f"{job.id} {job.lease}\n{values.as_text(data['payload'])}", session.json
    )


def finish(
    session: Session,
    job: Id,
    result: Annotated[
        str | None, typer.Argument(metavar="RESULT", help="Text, JSON, a workspace:// URI, or - for what is piped in.")
    ] = None,
    lease: LeaseId = None,
) -> None:
    """Mark a job that you claimed as done.

    \b
    Example:
      workspace jobs finish job_7k3m9q2xfa5c '{"links": 12}' --lease $lease
    """
    records = records_of(session.ws)
    text = _piped_text() if result == "-" else result
    value = None if text is None else values.artifact_or_itself(records, values.typed_value(text))
    held = _claim_on(session, job, lease)
    _show_end(session, held, Job(records, held.finish(value)))


def fail(
    session: Session,
    job: Id,
    error: Annotated[str, typer.Argument(metavar="ERROR", help="What went wrong.")],
    retry: Annotated[bool, typer.Option("--retry/--no-retry", help="Ready it again if it has attempts left.")] = True,
    lease: LeaseId = None,
) -> None:
    """End your attempt at a job with an error.

    \b
    Example:
      workspace jobs fail job_7k3m9q2xfa5c "The page is gone" --no-retry --lease $lease
    """
    held = _claim_on(session, job, lease)
    _show_end(session, held, Job(records_of(session.ws), held.fail(error, retry=retry)))


def retry(
    session: Session,
    target: Annotated[str, typer.Argument(metavar="JOB|QUEUE", help="A job's id, or a queue for all its failed jobs.")],
) -> None:
    """Give failed jobs all their attempts again. Those that failed because of them wait for them again.

    \b
    Examples:
      workspace jobs retry job_7k3m9q2xfa5c
      workspace jobs retry pages
    """
    records = records_of(session.ws)
    queue = session.ws.queue(target)
    if not overview.has_any(records, queue.name, STATUSES):
        if not target.strip().startswith("job_"):
            raise NotFound(overview.why_there_is_none(records, target), "name a queue, or a job by its id.")
        job = overview.retry(records, target)
        _show(session, job, f"{job.id} is {job.status}.")
        return
    # One that never ran has failed through a prerequisite, and comes back with that.
    retried = [queue.retry(job) for job in queue.jobs(status="failed", limit=None) if job.attempt]
    if session.json:
        output.as_json([overview.as_data(records, job) for job in retried])
    else:
        output.say(f"Retried {counted(len(retried), 'job')}.")
    for job in queue.jobs(status="failed", limit=3):
        output.remark(f"{job.id} stays failed. {job.error} Retry that one, and this one follows.")


def wait(
    session: Session,
    queue: QueueName,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Then exit with 1. Default: never.")] = None,
) -> None:
    """Wait until every job of a queue is done or has failed, and count them.

    \b
    Example:
      workspace jobs wait pages --timeout 600
    """
    is_finished = session.ws.queue(queue).wait(timeout=timeout)
    own = overview.own_queues(records_of(session.ws))
    counts = next((one.counts for one in own if one.name == queue), dict.fromkeys(STATUSES, 0))
    text = f"{queue}: {overview.counts_in_words(counts) or 'no jobs'}."
    if not any(counts.values()):  # which may be a slip in the name, or in whose queue it is
        output.remark(overview.why_there_is_none(records_of(session.ws), queue))
    if is_finished:
        output.result(counts, text, session.json)
    else:
        _end_unanswered(session, counts, f"The time ran out. {text}")


def work(
    session: Session,
    queue: QueueName,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="The command and its arguments.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Stay for new jobs when all are finished.")] = False,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after so long with no job.")] = None,
    ttl: Ttl = 60,
) -> None:
    """Run a command for each job, until the queue has no more for this agent.

    The payload is its standard input, and its output is the result. An exit code other than 0 fails the attempt.
    It inherits the claim, so its `workspace` writes are refused if another worker takes the job over.

    \b
    Examples:
      workspace jobs work pages -- xargs curl -s
      workspace jobs work reviews --follow --agent reviewer -- ./review.sh
    """
    Worker(session, queue, command, ttl).run(follow=follow, patience=checks.timeout(timeout))


def _piped_text() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise InvalidInput("Nothing is piped in.", "give the value as an argument, or pipe it in.")
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("What is piped in is not UTF-8.", "`put` it, and give its workspace:// URI.") from None
    if not text:
        raise InvalidInput("Nothing is piped in.", "give the value as an argument, or pipe it in.")
    return text.removesuffix("\n").removesuffix("\r")


def _claim_on(session: Session, job: str, presented: str | None) -> Claim:
    """The claim on this job, among the leases that were presented or are saved for the agent."""
    records = records_of(session.ws)
    job_id = queues.find(records, job).id
    for candidate in session.leases(presented) if presented else session.saved_leases.of_job(job_id):
        try:
            held = session.ws.renew(candidate)
        except LeaseLost:
            session.saved_leases.forget(candidate)
            raise
        if job_id in map(job_id_at, held.paths):
            return Claim(records, candidate)
    raise InvalidInput(f"No claim on {job_id} was presented.", "pass the lease that `jobs claim` printed as --lease.")


def _show(session: Session, job: Job, text: str) -> None:
    if session.json:
        output.as_json(overview.as_data(records_of(session.ws), job))
    else:
        output.say(text)


def _show_end(session: Session, held: Claim, job: Job) -> None:
    session.saved_leases.forget(held.lease)
    _show(session, job, overview.end_in_words(job))


def _show_queues(session: Session) -> None:
    found = overview.queues(records_of(session.ws))
    if session.json:
        output.as_json([{"name": one.name, "user_id": one.user_id, **one.counts} for one in found])
        return
    rows = [(one.name, *map(overview.count_in_words, one.counts.values()), one.user_id or "") for one in found]
    output.table(("QUEUE", *map(str.upper, STATUSES), "USER"), rows, "There are no jobs.")


def _end_unanswered(session: Session, value: object, text: str) -> None:
    if session.json:
        output.as_json(value)
    else:
        output.remark(text)
    raise typer.Exit(1)
