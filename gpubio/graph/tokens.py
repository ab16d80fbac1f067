"""Names for work, which are equal exactly when the work is."""

import hashlib
import os
from types import FunctionType
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """From arrays, and from parts whose repr is complete. A module's function counts by its name."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
            part = (part.shape, part.dtype)
        elif isinstance(part, FunctionType) and "<" not in part.__qualname__:
            part = (part.__module__, part.__qualname__)
        elif isinstance(part, FunctionType):  # its address may be another's later
            part = os.urandom(16)
        hashed.update(f"{part!r},".encode())
    return hashed.hexdigest()[:32]
