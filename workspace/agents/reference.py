"""What a model gets in place of a large output."""

from __future__ import annotations

from typing import Any, Self

from workspace.store.model import Artifact


class Reference(str):
    """Text for a model: the reference, the size and a preview. Any call takes it as a target."""

    artifact: Artifact
    value: Any
    """What the tool returned. It is not pickled with the reference."""

    def __new__(cls, text: str, artifact: Artifact, value: Any = None) -> Self:
        reference = super().__new__(cls, text)
        reference.artifact, reference.value = artifact, value
        return reference

    @property
    def ref(self) -> str:
        return self.artifact.ref

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.artifact)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self
