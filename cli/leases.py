"""Leases that later commands of the same agent present by themselves."""

import contextlib
import hashlib
import os

from workspace import Lease
from workspace.backends import ownership
from workspace.store import paths


class SavedLeases:
    """Owns one agent's directory of lease files, each named by a lease's id, with digests of its paths or a job's id.

    Leases are saved only for an agent that was named, since several agents may run as one OS user. A lease is kept
    until its path is unlocked or locked again, so that a holder who lost it is refused.
    """

    def __init__(self, local: str, agent: str | None, user: str | None) -> None:
        self._directory: str | None = None
        if agent:
            owner = _digest(f"{agent}/{user}")
            self._directory = os.path.join(local, "locks", f"agent-{owner}")

    def add(self, lease: Lease) -> None:
        self._save(lease.id, [_digest(paths.key(path)) for path in lease.paths])

    def add_claim(self, lease: str, job: str) -> None:
        self._save(lease, [job])

    def of_job(self, job: str) -> list[str]:
        return [lease for lease, locked in self._all().items() if job in locked]

    def forget(self, lease: str) -> None:
        if self._directory and lease in self._all():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self._directory, lease))

    def covering(self, *names: str) -> list[str]:
        wanted: set[str] = set()
        for name in names:
            wanted.update(_digest(key) for key in paths.enclosing(paths.key(name)))
        return [lease for lease, locked in self._all().items() if not wanted.isdisjoint(locked)]

    def _save(self, lease: str, subjects: list[str]) -> None:
        if self._directory:
            ownership.make_directories(self._directory)
            with open(os.path.join(self._directory, lease), "w", opener=ownership.opener) as file:
                file.write(" ".join(subjects))

    def _all(self) -> dict[str, list[str]]:
        if not self._directory or not os.path.isdir(self._directory):
            return {}
        found = {}
        for lease in os.listdir(self._directory):
            with contextlib.suppress(FileNotFoundError), open(f"{self._directory}/{lease}") as file:
                found[lease] = file.read().split()
        return found


def _digest(name: str) -> str:
    """Names are kept only in the log and the folder, so that erasing one has few places to reach."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:20]
