"""Reduces lists of correlated pairs to one choice for each gene."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.coabundance.arrays import Pairs
from gpubio_kernels.jit import kernel


def greatest_partners(
    pairs: Pairs, rows: NDArray[np.int64], columns: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`rows` and `columns` have a rank for each. Returns the greatest rank among each one's partners, or -1."""
    best = np.full(len(rows), -1), np.full(len(columns), -1)
    _greatest(pairs.starts, pairs.columns, rows, columns, *best)
    return best


@kernel
def _greatest(starts: Any, partners: Any, rows: Any, columns: Any, for_rows: Any, for_columns: Any) -> None:
    for row in range(len(rows)):
        for at in range(starts[row], starts[row + 1]):
            for_rows[row] = max(for_rows[row], columns[partners[at]])
            for_columns[partners[at]] = max(for_columns[partners[at]], rows[row])


def leaders_of(count: int, a: NDArray[np.int64], b: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each item's leader, from sorted pairs with ``a < b``. A follower leads nobody, so that no chains form."""
    leaders = np.arange(count)
    _follow(a, b, leaders)
    return leaders


@kernel
def _follow(a: Any, b: Any, leaders: Any) -> None:
    for index in range(len(a)):
        if leaders[a[index]] == a[index] and leaders[b[index]] == b[index]:
            leaders[b[index]] = a[index]
