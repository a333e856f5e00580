"""What a model gets in place of a large output."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from workspace.store.model import Artifact


class Reference(str):
    """Text for a model in place of a large output: its reference, its path and a preview.

    `ws.tool` and `ws.offload` return it. Any call takes it as a target, and a function that is wrapped by `ws.tool`
    gets the content in its place.

    Attributes:
        artifact: The manifest of the stored output.
        ref: The output's reference, such as `art_7k3m9q2xfa`.
        value: What the tool returned.

    Example:
        orders = ws.offload("export_orders", [{"id": 1}, {"id": 2}])
        print(orders)  # for the model
        assert orders.value[0] == {"id": 1}  # for the program
    """

    artifact: Artifact
    _value: Any
    _load: Callable[[], Any] | None

    def __new__(cls, text: str, artifact: Artifact, value: Any = None, load: Callable[[], Any] | None = None) -> Self:
        reference = super().__new__(cls, text)
        reference.artifact = artifact
        reference._value = value
        reference._load = load
        return reference

    @property
    def value(self) -> Any:
        """What the tool returned. That of an earlier call is read on first use. After pickling it is `None`."""
        if self._load:
            self._value = self._load()
            self._load = None
        return self._value

    @property
    def ref(self) -> str:
        """The output's reference, such as `art_7k3m9q2xfa`."""
        return self.artifact.ref

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.artifact)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self


def loaded_value(reference: Reference) -> Any:
    """The value if it is in memory, or else `None`. A function, since a method of `Reference` would be public."""
    return vars(reference)["_value"]
