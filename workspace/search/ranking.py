"""The fusion of a ranking by words with one by meaning."""

from __future__ import annotations

FUSED = 50
"""How many of the best of each ranking are compared."""

_WEIGHT_OF_WORDS = 0.5


def fused(by_words: dict[str, float], by_meaning: dict[str, float]) -> dict[str, float]:
    """Scores are scaled to the range of each ranking and added, which ranks better than adding ranks."""
    words, meaning = _scaled(by_words), _scaled(by_meaning)
    return {
        key: _WEIGHT_OF_WORDS * words.get(key, 0) + (1 - _WEIGHT_OF_WORDS) * meaning.get(key, 0)
        for key in (*words, *meaning)
    }


def _scaled(scores: dict[str, float]) -> dict[str, float]:
    """From 0 to 1. In a short ranking the last is no measure of a poor match, so there the scale starts at zero."""
    least = min(scores.values()) if len(scores) >= FUSED else 0
    most = max(scores.values(), default=0)
    return {ref: (score - least) / (most - least) if most > least else 1 for ref, score in scores.items()}
