"""The types that calls accept."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import IO, Any, TypeAlias

from workspace.store.model import Artifact, Lease

PathName: TypeAlias = str | os.PathLike[str]
Target: TypeAlias = PathName | Artifact
Leases: TypeAlias = Lease | str | Iterable[Lease | str]
Data: TypeAlias = (
    bytes | bytearray | memoryview | PathName | IO[bytes] | Iterable[bytes] | dict[str, Any] | list[Any] | Artifact
)
