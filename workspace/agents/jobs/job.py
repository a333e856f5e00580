"""A job as its adder and its worker see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from workspace.errors import InvalidInput, LeaseLost, WorkspaceError, warn
from workspace.store.job_model import StoredJob
from workspace.store.paths import Address

if TYPE_CHECKING:
    from workspace.agents.jobs.claim import Claim
    from workspace.agents.records import Records
    from workspace.store.content.model import Version


class Job:
    """A piece of work in a queue, as it stood when it was fetched or when this object last changed it.

    One that `claim` returned is a context manager, for `with` and `async with`. The block renews the claim, and writes
    inside it present the claim, so they get `LeaseLost` once another worker has taken over. A block that ends normally
    finishes the job. An exception fails this attempt, and goes on to the caller.

    Attributes:
        id: Begins with `job_`.
        queue: The queue's name.
        key: What it was added under, if anything.
        to: The only agent that may claim it, if there is one.
        status: `waiting` for its prerequisites, `ready`, `running`, `done` or `failed`.
        attempt: How often it has been claimed, which for a running job counts the present claim.
        agent: Who claimed it last.
        error: Why it failed or, while it is being tried again, why the last attempt did.
        lease: The id of the claim's lease, if `claim` returned this object. Writes elsewhere can present it.

    Example:
        with pages.claim() as job:
            ws.put("page.html", fetch(job.payload["url"]))
    """

    id: str
    queue: str
    key: str | None
    to: str | None
    status: str
    attempt: int
    agent: str | None
    error: str | None
    lease: str | None

    def __init__(self, records: Records, stored: StoredJob, claim: Claim | None = None) -> None:
        self._records = records
        self._claim = claim
        self._loaded: dict[str, Any] = {}  # `cached_property` would have all threads read one at a time before 3.12
        self.lease = claim.lease if claim else None
        self._show(stored)
        if claim:
            claim.on_end = self._show

    @property
    def payload(self) -> Any:
        """What was given to `add`. It is read on first use, and raises `NotFound` if it has been erased."""
        from workspace.agents.jobs import values  # which `import workspace` need not wait for

        if "payload" not in self._loaded:
            self._loaded["payload"] = values.unpack(self._records, payload_version(self))
        return self._loaded["payload"]

    @property
    def result(self) -> Any:
        """What was given to `finish`, or `None` if the job is not done. It is read like `payload`."""
        from workspace.agents.jobs import values

        if "result" not in self._loaded:
            version = result_version(self)
            self._loaded["result"] = values.unpack(self._records, version) if version else None
        return self._loaded["result"]

    @property
    def after(self) -> tuple[str, ...]:
        """The ids of its prerequisites, whose results `Queue.get` leads to."""
        return tuple(payload_version(self).artifact.metadata.get("after", ()))

    def finish(self, result: Any = None) -> None:
        """Mark the job as done, which readies those that wait for it. To do so along with writes, use `tx.finish`.

        Args:
            result: JSON data, which may hold references and artifacts.

        Raises:
            LeaseLost: Another worker has taken the job over, or this claim has ended already.
            InvalidInput: JSON cannot carry the result, or this object did not come from `claim`.
        """
        claim_of(self).finish(result)

    def fail(self, error: str | BaseException, *, retry: bool = True) -> None:
        """End this attempt. The job is ready again if it has attempts left. Else it fails, with all that wait for it.

        Args:
            error: What went wrong. Its secrets are masked, and it is cut to 2,000 characters.
            retry: False fails the job whatever attempts it has left.

        Raises:
            LeaseLost: Another worker has taken the job over, or this claim has ended already.
            InvalidInput: This object did not come from `claim`.
        """
        import traceback  # which `import workspace` need not wait for

        text = "".join(traceback.format_exception_only(error)).strip() if isinstance(error, BaseException) else error
        claim_of(self).fail(text, retry=retry)

    def __enter__(self) -> Self:
        claim_of(self).enter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        claim = claim_of(self)
        try:
            if claim.has_ended:
                return
            if error is None:
                claim.finish(None)
            else:
                self._fail_quietly(error)
        finally:
            claim.end(released=False)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        import asyncio

        await asyncio.shield(asyncio.to_thread(self.__exit__, kind, error, None))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return (
            f"Job({self.id!r}, queue={self.queue!r}, key={self.key!r}, status={self.status!r}, attempt={self.attempt})"
        )

    def _fail_quietly(self, error: BaseException) -> None:
        """The block's own exception is the one that its caller should see."""
        try:
            Job.fail(self, error)  # and not that of `AsyncJob`
        except LeaseLost:
            pass
        except WorkspaceError as failure:
            warn(f"The failure of {self.id} could not be recorded, so its claim will expire. {failure.message}")

    def _show(self, stored: StoredJob) -> None:
        state = stored.state
        self._record = stored.record
        self.id, self.queue, self.key, self.to = state.id, state.queue, state.key, state.to
        self.status, self.attempt, self.agent, self.error = state.status, state.attempt, state.agent, state.error
        self._loaded.pop("result", None)


# Functions, since methods of `Job` would be public.


def claim_of(job: object) -> Claim:
    claim = job._claim if isinstance(job, Job) else None  # noqa: SLF001
    if claim is None:
        raise InvalidInput("Only a job that `claim` returned can be worked on and ended.", "claim it first.")
    return claim


def payload_version(job: Job) -> Version:
    return job._records.access.require(Address(path=job._record.path, version=1), fresh=False)  # noqa: SLF001


def result_version(job: Job) -> Version | None:
    return job._records.require(job._record.ref) if job.status == "done" else None  # noqa: SLF001
