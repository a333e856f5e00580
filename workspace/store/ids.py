"""Random names."""

from __future__ import annotations

import os
import re

ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"  # no i, l, o or u, which are easily misread
REF = re.compile(f"art_[{ALPHABET}]{{10}}")

_FROM_BYTES = (ALPHABET * 8).encode()  # a character for each of the 256 bytes


def token(length: int) -> str:
    """So many random characters of the alphabet."""
    return os.urandom(length).translate(_FROM_BYTES).decode()


def new_ref() -> str:
    return f"art_{token(10)}"


def new_lease_id() -> str:
    return f"lease_{token(16)}"
