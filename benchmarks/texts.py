"""Texts of 4 KiB whose words have the frequencies of a natural language, and a quick way to store many."""

import itertools
import random

_chance = random.Random(0)
_SYLLABLES = [a + b for a in "bdfgklmnprstv" for b in "aeiou"]
WORDS = ["".join(_chance.choices(_SYLLABLES, k=2 + rank % 3)) for rank in range(30_000)]
_WEIGHTS = list(itertools.accumulate(1 / (rank + 1) for rank in range(len(WORDS))))
_LINES = [" ".join(_chance.choices(WORDS, cum_weights=_WEIGHTS, k=11)) for _ in range(50_000)]
_USED = {word for line in _LINES for word in line.split()}
RARE = [word for word in WORDS[-3000:] if len(word) == 8 and word in _USED]
"""Each is in about one text of 400."""


def text(number):
    return "\n".join([f"note{number}x", *random.Random(number).choices(_LINES, k=70)])[:4096]


def path(number):
    return f"notes/{number // 100:04d}/{number:06d}.txt"


def fill(ws, start, end):
    for first in range(start, end, 500):
        with ws.transaction() as tx:
            for number in range(first, min(first + 500, end)):
                tx.put(path(number), text(number))
