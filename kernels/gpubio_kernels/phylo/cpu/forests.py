"""Kruskal's method: the links that join what is not yet joined."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import inline, kernel


def link(a: NDArray[np.integer], b: NDArray[np.integer], nodes: int) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Take the links from `a` to `b` in turn. Returns which joined two groups, and the least node of each node's."""
    used, groups = np.zeros(len(a), np.bool_), np.arange(nodes)
    _link(np.array(a, np.uint32), np.array(b, np.uint32), used, groups)
    return used, groups


@inline
def _root(groups: NDArray[np.int64], node: int) -> int:
    while groups[node] != node:
        groups[node] = groups[groups[node]]
        node = groups[node]
    return node


@kernel
def _link(a: NDArray[np.uint32], b: NDArray[np.uint32], used: NDArray[np.bool_], groups: NDArray[np.int64]) -> None:
    apart = len(groups)
    for index in range(len(a)):
        one, other = _root(groups, np.int64(a[index])), _root(groups, np.int64(b[index]))
        if one != other:
            groups[max(one, other)], used[index], apart = min(one, other), True, apart - 1
            if apart == 1:
                break
    for node in range(len(groups)):
        groups[node] = groups[groups[node]]
