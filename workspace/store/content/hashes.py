"""SHA-256 states of recent content, with which the hash of a file that grows costs only the bytes that were added."""

from __future__ import annotations

from collections import OrderedDict
from typing import Protocol, Self

_STATES = 8192  # about 3 MB


class Hash(Protocol):
    def update(self, data: bytes | memoryview, /) -> None: ...

    def hexdigest(self) -> str: ...

    def copy(self) -> Self: ...


class HashStates:
    """Owns one handle's states, by name. hashlib can copy a state but not store one, so a new handle has none."""

    def __init__(self) -> None:
        self._states: OrderedDict[str, Hash] = OrderedDict()

    def get(self, name: str) -> Hash | None:
        """A copy, which the caller may go on feeding."""
        state = self._states.pop(name, None)  # single steps only, since threads share this without a lock
        if state is None:
            return None
        self._states[name] = state
        return state.copy()

    def remember(self, name: str, state: Hash) -> None:
        self._states[name] = state.copy()
        if len(self._states) > _STATES:
            self._states.popitem(last=False)
