"""A short name for plain data, which is the same in every process."""

from hashlib import blake2b
from typing import Any


def digest(*parts: Any) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=8).digest()
