"""Hashes and seeds that are the same on every machine."""

import hashlib
import json


def compute_digest(*parts: object) -> str:
    """Return the first 64 bits, in hexadecimal, of the SHA-256 of JSON-serializable `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """Derive a 63-bit seed from `parts`, so that each random stream is independent of the rest."""
    return int(compute_digest(*parts), 16) >> 1
