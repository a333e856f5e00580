"""What a model gets in place of a large output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from workspace.store.model import Artifact


class Reference(str):
    """Text for a model: the reference, the size and a preview. Any call takes it as a target."""

    artifact: Artifact
    _value: Any
    _load: Callable[[], Any] | None

    def __new__(cls, text: str, artifact: Artifact, value: Any = None, load: Callable[[], Any] | None = None) -> Self:
        reference = super().__new__(cls, text)
        reference.artifact, reference._value, reference._load = artifact, value, load
        return reference

    @property
    def value(self) -> Any:
        """What the tool returned. That of an earlier call is read when it is first asked for. It is not pickled."""
        if self._load:
            self._value, self._load = self._load(), None
        return self._value

    @property
    def ref(self) -> str:
        return self.artifact.ref

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.artifact)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self
