"""Combines alignments of the same sequences into the one that agrees most with them, along a tree."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel
from gpubio_kernels.msa.cpu.layout import BOTH, LEFT, MERGE, RIGHT


class _Votes(NamedTuple):
    """How much weight each column of a group has in each column of the given alignments, in order of those."""

    theirs: NDArray[np.int64]
    own: NDArray[np.int64]
    weight: NDArray[np.float64]
    width: int


def agree(
    program: NDArray[np.int64], offsets: NDArray[np.int64], weights: NDArray[np.float64], places: NDArray[np.int32]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The paths of a program's merges, and their ends. `places` has each residue's column in each alignment."""
    starts = np.cumsum([0, *(places.max(axis=1) + 1)])[:-1, None]
    stack, paths = list[_Votes](), [np.empty(0, np.uint8)]
    for step in program.tolist():
        if step != MERGE:
            theirs = places[:, offsets[step] : offsets[step + 1]] + starts
            own = np.tile(np.arange(theirs.shape[1]), len(places))
            stack.append(_Votes(theirs.ravel(), own, np.full(theirs.size, weights[step]), theirs.shape[1]))
            continue
        right, left = stack.pop(), stack.pop()
        path = _path(left, right)
        own = np.concatenate([np.flatnonzero(path & LEFT)[left.own], np.flatnonzero(path & RIGHT)[right.own]])
        keys = np.concatenate([left.theirs, right.theirs]) * len(path) + own
        keys, weight = _summed(keys, np.concatenate([left.weight, right.weight]))
        stack.append(_Votes(*np.divmod(keys, len(path)), weight, len(path)))
        paths.append(path)
    return np.concatenate(paths), np.cumsum([len(path) for path in paths])


def _summed(keys: NDArray[np.int64], values: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    first = np.diff(keys, prepend=-1) > 0
    return keys[first], np.bincount(np.cumsum(first) - 1, values[order]).astype(float)


def _path(left: _Votes, right: _Votes) -> NDArray[np.uint8]:
    first = np.searchsorted(right.theirs, left.theirs)
    counts = np.searchsorted(right.theirs, left.theirs, "right") - first
    mine = np.repeat(np.arange(len(counts)), counts)
    other = np.arange(len(mine)) + (first - np.cumsum(counts) + counts)[mine]
    keys = left.own[mine] * right.width + right.width - 1 - right.own[other]
    keys, gains = _summed(keys, left.weight[mine] * right.weight[other])
    rows, reversed_columns = np.divmod(keys, right.width)
    path, links = np.empty(left.width + right.width, np.uint8), np.full(len(keys) + right.width + 1, -1)
    return path[_chain(rows, right.width - 1 - reversed_columns, gains, left.width, right.width, links, path) :]


@kernel
def _chain(
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    gains: NDArray[np.float64],
    n: int,
    m: int,
    links: NDArray[np.int64],
    path: NDArray[np.uint8],
) -> int:
    """Write the path through the heaviest chain of cells at the end of `path`, and return its start.

    Cells come by rising row, then falling column. `links` has each one's predecessor, then a Fenwick tree of the best
    chain that ends before each column.
    """
    tree, last = len(rows), -1
    for cell in range(len(rows)):
        node, best = columns[cell], -1
        while node > 0:
            if links[tree + node] >= 0 and (best < 0 or gains[links[tree + node]] > gains[best]):
                best = links[tree + node]
            node &= node - 1
        links[cell], node = best, columns[cell] + 1
        gains[cell] += gains[best] if best >= 0 else 0
        last = cell if last < 0 or gains[cell] > gains[last] else last
        while node <= m:
            if links[tree + node] < 0 or gains[cell] > gains[links[tree + node]]:
                links[tree + node] = cell
            node += node & -node
    start = len(path)
    while n > 0 or m > 0:
        row, column = (rows[last], columns[last]) if last >= 0 else (-1, -1)
        move = RIGHT if m - 1 > column else LEFT if n - 1 > row else BOTH
        start, n, m = start - 1, n - (move & LEFT), m - (move >> 1)
        path[start], last = move, links[last] if move == BOTH else last
    return start
