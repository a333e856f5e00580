"""`workspace jobs work`: a worker that runs a command for each job."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import IO

import typer
from workspace.cli import output, subprocesses
from workspace.cli.session import Session

from workspace import Corrupt, InvalidInput, Job, LeaseLost, NotFound, OutcomeUnknown, Unavailable
from workspace.agents.jobs import overview, values
from workspace.agents.jobs.job import claim_of, payload_version
from workspace.api import records_of
from workspace.store import limits

_TAIL_BYTES = 1500
_LOOK_SECONDS = 0.25  # how often an idle worker asks whether anything may still come
_OUTAGE_SECONDS = 5.0


class Worker:
    """Owns the loop of claims, each run of the command, and stopping when it is told to."""

    def __init__(self, session: Session, queue: str, command: list[str], ttl: float) -> None:
        self._session = session
        self._records = records_of(session.ws)
        self._queue = session.ws.queue(queue)
        self._command = command
        self._name = os.path.basename(command[0]) or "command"
        self._ttl = ttl
        self._stopped_by: int | None = None
        self._waits_out_outages = False

    def run(self, *, follow: bool, patience: float) -> None:
        self._waits_out_outages = follow and patience == math.inf
        while not self._stopped_by:
            try:
                job = self._next(follow, patience)
                if job is None:
                    output.remark(overview.why_there_is_none(self._records, self._queue.name))
                    return
                self._work_on(job)
            except (Unavailable, OutcomeUnknown) as error:  # a claim that this leaves behind expires
                self._pause_or_raise(error)
        raise typer.Exit(128 + self._stopped_by)

    def _pause_or_raise(self, error: Unavailable | OutcomeUnknown) -> None:
        if self._stopped_by or not self._waits_out_outages:
            raise error
        output.remark(f"{error.message} Trying again in {_OUTAGE_SECONDS:g} s.")
        time.sleep(_OUTAGE_SECONDS)

    def _persist(self, call: Callable[[], object]) -> None:
        """Within a job's block, where an outage would otherwise cost the attempt and what the command has done."""
        while True:
            try:
                call()
                return
            except (Unavailable, OutcomeUnknown) as error:
                self._pause_or_raise(error)

    def _work_on(self, job: Job) -> None:
        try:
            with job:
                self._attempt(job)
        except LeaseLost:  # another took over, or the command ended the job itself
            job = self._queue.get(job)
        except (Corrupt, InvalidInput, NotFound):  # its payload or its result, which costs that job alone
            pass
        self._report(job)

    def _next(self, follow: bool, patience: float) -> Job | None:
        deadline = time.monotonic() + patience
        timeout = 0.0
        while True:
            # Asked first, since a job that ends between the two questions may ready another.
            is_last_look = timeout > 0 and not follow and not self._may_get_more()
            job = self._queue.claim(timeout=0 if is_last_look else timeout, ttl=self._ttl)
            timeout = min(_LOOK_SECONDS, deadline - time.monotonic())
            if job or is_last_look or timeout <= 0:
                return job

    def _may_get_more(self) -> bool:
        """A running job may fail or add others, and a waiting one may become ready."""
        return overview.has_any(self._records, self._queue.name, ("running", "waiting"))

    def _attempt(self, job: Job) -> None:
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            stdin.writelines(values.as_chunks(self._records, payload_version(job)))
            stdin.seek(0)
            code = self._run_command(job, stdin=stdin, stdout=stdout, stderr=stderr)
            stderr.seek(0)
            sys.stderr.buffer.writelines(iter(lambda: stderr.read(64 * 1024), b""))
            sys.stderr.buffer.flush()
            if code == 0:
                self._persist(lambda: job.finish(self._result(stdout)))
            elif self._stopped_by:
                claim_of(job).give_back()
            else:
                reason = f"{self._name} exited with {code}. {_tail(stderr) or _tail(stdout)}".strip()
                self._persist(lambda: job.fail(reason))

    def _run_command(self, job: Job, **streams: IO[bytes]) -> int:
        environment = {
            **self._session.environment(),
            "WORKSPACE_LEASE": claim_of(job).lease,
            "WORKSPACE_JOB": job.id,
        }
        # A command that cannot be started is this worker's fault, and must not use up the jobs' attempts.
        with subprocesses.running(
            self._command, on_failure=lambda *_: claim_of(job).give_back(), env=environment, **streams
        ) as child:
            self._stop_at_signals(child)
            return subprocesses.exit_code(child)

    def _stop_at_signals(self, child: "subprocess.Popen[bytes]") -> None:
        """For as long as the child runs. Its block puts the earlier handlers back."""

        def stop(number: int, _: object) -> None:
            self._stopped_by = number
            child.terminate()

        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)

    def _result(self, stdout: IO[bytes]) -> object:
        stdout.seek(0)
        start = stdout.read(limits.OFFLOAD_CHARS + 1)
        if not start:
            return None
        if len(start) <= limits.OFFLOAD_CHARS:
            with contextlib.suppress(UnicodeDecodeError):
                return values.typed_value(start.decode().removesuffix("\n").removesuffix("\r"))
        stdout.seek(0)
        return self._session.ws.offload(self._name, stdout)

    def _report(self, job: Job) -> None:
        if self._session.json:
            with contextlib.suppress(Corrupt, NotFound):
                output.as_json(overview.as_data(self._records, job))
        else:
            output.say(f"{job.id}  {job.status}  {overview.gist(self._records, job)}")


def _tail(stream: IO[bytes]) -> str:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(0, size - _TAIL_BYTES))
    return stream.read().decode(errors="replace").strip()
