"""Saying which extra an adapter needs."""

import contextlib
from collections.abc import Iterator

from workspace.errors import how_to_install


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """For a block of imports. If one is missing, the error says how to install the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. This adapter needs the `{extra}` extra: {how_to_install(extra)}", name=error.name
        ) from None
