"""What a query, a pattern or a document may cost. docs/limits.md states these."""

from workspace.errors import InvalidInput

SECONDS = 30.0
MAX_SECONDS = 3600
MEMORY_BYTES = 2 * 1024**3
FILE_BYTES = 8 * 1024**3


def out_of_memory(what: str) -> InvalidInput:
    return InvalidInput(
        f"{what} was stopped at the memory limit of {MEMORY_BYTES >> 30} GiB.",
        "simplify it, or work on a smaller part.",
    )
