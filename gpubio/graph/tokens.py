"""Names for work, which are equal exactly when the work is."""

import hashlib
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """From arrays, and from parts whose repr is complete."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
            part = (part.shape, part.dtype)
        hashed.update(f"{part!r},".encode())
    return hashed.hexdigest()[:32]
