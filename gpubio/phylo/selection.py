"""Which rows or columns an index picks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def positions(key: Any, among: Sequence[str] | int, what: str) -> NDArray[np.int64]:
    """From a slice, a mask, or one or more positions or names. `among` is the names, or how many there are."""
    count = among if isinstance(among, int) else len(among)
    if isinstance(key, slice):
        return np.arange(*key.indices(count))
    if isinstance(key, set | frozenset):
        return np.sort(positions(list(key), among, what))
    values = np.atleast_1d(key if np.isscalar(key) or hasattr(key, "dtype") else list(key))
    if values.dtype.kind in "UOT" and not isinstance(among, int):
        place = {name: number for number, name in enumerate(among)}
        for name in values.tolist():
            if name not in place:
                raise KeyError(f"there is no {what} named {name!r}")
        return np.array([place[name] for name in values.tolist()], np.int64)
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "iub"):
        raise TypeError(f"{what}s cannot be picked by {key!r:.60}")
    if values.dtype.kind == "b":
        if len(values) != count:
            raise IndexError(f"the mask has {len(values):,} values, but there are {count:,} {what}s")
        return np.flatnonzero(values)
    for position in values[(values < -count) | (values >= count)][:1]:
        raise IndexError(f"there is no {what} {position:,} among {count:,}")
    return values.astype(np.int64) % count
