"""Names and seeds that are the same in every process."""

import hashlib
import json
from collections.abc import Iterable


def digest(*parts: object) -> str:
    """A stable 32-character name for any JSON-like values."""
    encoded = json.dumps(parts, sort_keys=True, default=str).encode()
    return hashlib.blake2b(encoded, digest_size=16).hexdigest()


def digest_all(names: Iterable[str]) -> str:
    """A name for a sequence of names, which need not all be in memory."""
    total = hashlib.blake2b(digest_size=16)
    for name in names:
        total.update(name.encode() + b"\0")
    return total.hexdigest()


def seed_from(*parts: object) -> int:
    """A stable 60-bit seed for any JSON-like values."""
    return int(digest(*parts)[:15], 16)
