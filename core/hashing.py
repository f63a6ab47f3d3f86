"""Content hashes for ids and fingerprints. Stored data depends on them, so the algorithm is fixed."""

import hashlib
import json


def compute_digest(*parts: object) -> str:
    """Return 16 hexadecimal digits that identify JSON-like content, regardless of key order."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
