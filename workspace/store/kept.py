"""A property that is worked out once, without holding up other objects."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class kept(functools.cached_property[T]):
    """`cached_property` as it is from Python 3.12 on. Before that, all objects of a class share one lock for it."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = contextlib.nullcontext()
