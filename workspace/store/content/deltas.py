"""Deltas: zstd frames that have the base's bytes as their dictionary."""

from __future__ import annotations

from workspace.store.content.pieces import Unreadable

LARGEST = 64 * 1024 * 1024
"""A delta is made and read in memory, so a larger file is stored whole when it is edited."""

_QUICK_BASE_BYTES = 16 * 1024 * 1024  # zstd's fast strategies look no further back into a dictionary


def make(base: bytes, new: bytes) -> bytes:
    import zstandard

    window = max(16, (len(base) + len(new)).bit_length())
    parameters = zstandard.ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_FAST if len(base) < _QUICK_BASE_BYTES else zstandard.STRATEGY_GREEDY,
        window_log=window,
        hash_log=min(window - 4, 24),  # the default table would remember too little of a large base
        search_log=3,
        min_match=6,
        write_content_size=1,
    )
    dictionary = zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    return zstandard.ZstdCompressor(dict_data=dictionary, compression_params=parameters).compress(new)


def apply(base: bytes, delta: bytes, size: int) -> bytes:
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    try:
        if zstandard.frame_content_size(delta) == size:  # a damaged frame could ask for any amount of memory
            return zstandard.ZstdDecompressor(dict_data=dictionary).decompress(delta)
    except zstandard.ZstdError:
        pass
    raise Unreadable("is damaged")
