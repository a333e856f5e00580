"""Timing by turns, so that whatever else the machine does weighs on every side alike."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

SAMPLES = Path(os.environ.get("SAMPLES", Path(__file__).parents[2] / "shared" / "samples"))

os.environ.update(LANGSMITH_TRACING="false", OTEL_SDK_DISABLED="true")


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def medians(*calls, rounds=3):
    """The median seconds of each call."""
    return [statistics.median(taken) for taken in zip(*[list(map(timed, calls)) for _ in range(rounds)], strict=True)]


def means(*calls, count, turn=50):
    """The mean seconds of each call, which gets the numbers up to `count`. Work that is put off counts too."""
    totals = [0.0] * len(calls)
    for first in range(0, count, turn):
        for side, call in enumerate(calls):
            start = time.perf_counter()
            for number in range(first, min(first + turn, count)):
                call(number)
            totals[side] += time.perf_counter() - start
    return [total / count for total in totals]


def in_words(seconds):
    scale, unit = (1e6, "µs") if seconds < 0.000_999_5 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def table(*headings):
    row(*headings)
    print("|---" * len(headings) + "|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def chosen(*cases):
    """Those that the command line names, or else all."""
    if unknown := set(sys.argv[1:]) - {case.__name__ for case in cases}:
        sys.exit(f"There is no case {min(unknown)}. There are: {', '.join(case.__name__ for case in cases)}.")
    return [case for case in cases if case.__name__ in sys.argv[1:] or not sys.argv[1:]]


def run(*cases):
    """Gives each chosen case an empty folder."""
    for case in chosen(*cases):
        with tempfile.TemporaryDirectory() as scratch:
            case(scratch)
        os.sync()
