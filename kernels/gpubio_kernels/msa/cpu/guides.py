"""Sums up and down a rooted binary tree. Leaves are numbered first, and each row of `pairs` makes the next node."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel


def sizes_and_depths(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """How many leaves each node has, and its mean distance to them."""
    sizes, depths = np.ones(len(lengths), np.int64), np.zeros(len(lengths))
    _rise(pairs, lengths, sizes, depths)
    return sizes, depths


@kernel
def _rise(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64], sizes: NDArray[np.int64], depths: NDArray[np.float64]
) -> None:
    for index in range(len(pairs)):
        a, b, node = pairs[index, 0], pairs[index, 1], len(pairs) + 1 + index
        sizes[node] = sizes[a] + sizes[b]
        depths[node] = ((depths[a] + lengths[a]) * sizes[a] + (depths[b] + lengths[b]) * sizes[b]) / sizes[node]


def summed_from_root(pairs: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each node, the sum of its value and those of its ancestors but the root."""
    sums = np.zeros(len(values))
    _descend(pairs, values, sums)
    return sums


@kernel
def _descend(pairs: NDArray[np.int64], values: NDArray[np.float64], sums: NDArray[np.float64]) -> None:
    for index in range(len(pairs) - 1, -1, -1):
        for child in (pairs[index, 0], pairs[index, 1]):
            sums[child] = sums[len(pairs) + 1 + index] + values[child]
