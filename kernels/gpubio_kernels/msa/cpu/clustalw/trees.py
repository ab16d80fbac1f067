"""ClustalW's guide tree. Sums are made in its order and precision, since their rounding breaks ties."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import inline, kernel

_LEAST_BRANCH = 0.0001


def join_neighbours(distances: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each node's parent and the length above it, from the lower triangle of three or more rows, which is used up."""
    count = len(distances)
    parents, lengths = np.full(2 * count - 2, -1), np.zeros(2 * count - 2)
    _join(distances, np.arange(count), np.arange(count), np.zeros((4, count)), parents, lengths)
    return parents, np.where(np.abs(lengths) < _LEAST_BRANCH, 0, lengths)


@kernel
def _join(
    distances: NDArray[np.float64],
    alive: NDArray[np.int64],
    nodes: NDArray[np.int64],
    sums: NDArray[np.float64],
    parents: NDArray[np.int64],
    lengths: NDArray[np.float64],
) -> None:
    """Saitou and Nei's form, in which a group's distance is the mean of its two parts'."""
    earlier, later, totals, heights, node = sums[0], sums[1], sums[2], sums[3], len(alive)
    for j in range(len(alive)):
        for i in range(j):
            earlier[j] += distances[j, i]
            later[i] += distances[j, i]
    for count in range(len(alive), 3, -1):
        whole, others = 0.0, count - 2.0
        for k in range(count):
            whole, totals[k] = whole + later[alive[k]], later[alive[k]] + earlier[alive[k]]
        least, first, second = np.inf, 0, 0
        for y in range(1, count):
            row = distances[alive[y]]
            for x in range(y):
                total = others * row[alive[x]] + 2.0 * whole - totals[x] - totals[y]
                if total < least:
                    least, first, second = total, x, y
        a, b = alive[first], alive[second]
        between = distances[b, a]
        share = (between + (totals[first] - between) / others - (totals[second] - between) / others) * 0.5
        lengths[nodes[a]], lengths[nodes[b]] = share - heights[a], between - share - heights[b]
        parents[nodes[a]] = parents[nodes[b]] = node
        nodes[a], heights[a], node = node, (between if between > 0 else 0.000001) * 0.5, node + 1
        for k in range(second, count - 1):
            alive[k] = alive[k + 1]
        earlier[a] = later[a] = 0
        for k in alive[: count - 1]:
            if k != a:
                to_a, to_b = distances[max(k, a), min(k, a)], distances[max(k, b), min(k, b)]
                distances[max(k, a), min(k, a)] = mean = (to_b + to_a) * 0.5
                sums[int(k < b), k] -= to_b
                sums[int(k < a), k] = sums[int(k < a), k] - to_a + mean
                sums[int(k > a), a] += mean
        for k in range(len(alive)):
            distances[max(k, b), min(k, b)] = 0
    a, b, c = alive[0], alive[1], alive[2]
    share = (distances[b, a] + distances[c, a] - distances[c, b]) * 0.5
    for k, length in ((a, share), (b, distances[b, a] - share), (c, distances[c, a] - share)):
        parents[nodes[k]], lengths[nodes[k]] = node, length - heights[k]


@inline
def _mark(parents: NDArray[np.int64], lengths: NDArray[np.float32], node: int, reach: NDArray[np.float32]) -> None:
    """Each ancestor's distance from the node, itself included, and NaN for the others."""
    for other in range(len(reach)):
        reach[other] = np.nan
    distance = np.float32(0)
    while node >= 0:
        reach[node], distance, node = distance, distance + lengths[node], parents[node]


@inline
def _climb(
    parents: NDArray[np.int64], lengths: NDArray[np.float32], node: int, reach: NDArray[np.float32]
) -> tuple[int, np.float32]:
    """The first marked node from this one up, and its distance."""
    distance = np.float32(0)
    while np.isnan(reach[node]):
        distance, node = distance + lengths[node], parents[node]
    return node, distance


def balances(
    parents: NDArray[np.int64], lengths: NDArray[np.float32], leaves: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Two rows: for each node, how much farther the leaves not under it are, on average, than those under it; and the
    greatest distance from a leaf to an ancestor that it shares with the node."""
    out = np.zeros((2, len(parents)), np.float32)
    _balances(parents, lengths, leaves, np.empty(len(parents), np.float32), out)
    return out


@kernel
def _balances(
    parents: NDArray[np.int64],
    lengths: NDArray[np.float32],
    leaves: NDArray[np.int64],
    reach: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    for node in range(len(parents)):
        _mark(parents, lengths, node, reach)
        inside, outside, under = np.float32(0), np.float32(0), 0
        for leaf in leaves:
            shared, distance = _climb(parents, lengths, leaf, reach)
            if shared == node:
                inside, under = inside + distance, under + 1
            else:
                outside = outside + distance + reach[shared]
            out[1, node] = max(out[1, node], distance)
        out[0, node] = outside / np.float32(len(leaves) - under) - inside / np.float32(under)


def leaf_distances(parents: NDArray[np.int64], lengths: NDArray[np.float32], leaves: int) -> NDArray[np.float32]:
    """The distance along the tree between each two of the first nodes, which are its leaves."""
    out = np.zeros((leaves, leaves), np.float32)
    _leaf_distances(parents, lengths, np.empty(len(parents), np.float32), out)
    return out


@kernel
def _leaf_distances(
    parents: NDArray[np.int64], lengths: NDArray[np.float32], reach: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    for i in range(len(out)):
        _mark(parents, lengths, i, reach)
        for j in range(i):
            shared, distance = _climb(parents, lengths, j, reach)
            out[i, j] = out[j, i] = distance + reach[shared]
