"""Single linkage, as the spanning tree of greatest similarity.

Edges are ordered by similarity, then by their ends, so the tree is unique. It therefore lies within the union of the
spanning forests of any tiles that cover the pairs, however they were cut.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.layout import ordinary
from gpubio_kernels.phylo.cpu.transpose import transposed

_LANES = 64


class Edges(NamedTuple):
    first: NDArray[np.int64]
    second: NDArray[np.int64]
    similarity: NDArray[np.float32]


def spanning_edges(tile: NDArray[np.float32], rows: NDArray[np.int64], columns: NDArray[np.int64] | None) -> Edges:
    """The spanning tree of a tile, whose rows and columns have these numbers. Without `columns` it is symmetric."""
    numbers = rows if columns is None else np.concatenate([rows, columns])
    best, sources = np.full(len(numbers), -np.inf, np.float32), np.zeros(len(numbers), np.int64)
    reach = np.concatenate([best, np.full(-len(best) % _LANES, np.nan, np.float32)])
    _span(
        ordinary(tile),
        transposed(tile) if columns is not None else ordinary(tile),
        columns is None,
        numbers,
        reach,
        best,
        sources,
    )
    return Edges(np.minimum(numbers, numbers[sources])[1:], np.maximum(numbers, numbers[sources])[1:], best[1:])


@inline
def _rank(a: int, b: int) -> int:
    return min(a, b) << 32 | max(a, b)


@kernel
def _span(
    tile: NDArray[np.float32],
    turned: NDArray[np.float32],
    symmetric: bool,
    numbers: NDArray[np.int64],
    reach: NDArray[np.float32],
    best: NDArray[np.float32],
    sources: NDArray[np.int64],
) -> None:
    """Prim's algorithm. A joined node's `reach` is NaN, which loses every comparison."""
    node, rows, reaches = 0, len(tile), v.pointer(reach)
    for _ in range(len(numbers) - 1):
        reach[node] = np.nan
        values = tile[node] if node < rows else turned[node - rows]
        start = rows if node < rows and not symmetric else 0
        for first in range(0, len(values), _LANES):
            if first + _LANES <= len(values):
                bits = v.lane_bits(
                    v.load(v.pointer(values) + first, _LANES) >= v.load(reaches + (start + first), _LANES)
                )
            else:
                bits = (np.uint64(1) << np.uint64(len(values) - first)) - np.uint64(1)
            while bits:
                k, bits = first + v.lowest_bit(bits), bits & (bits - np.uint64(1))
                other = start + k
                if values[k] >= reach[other] and (values[k] > reach[other] or numbers[node] < numbers[sources[other]]):
                    reach[other], sources[other] = values[k], node
        most = v.splat(np.float32(-np.inf), _LANES)
        for first in range(0, len(reach), _LANES):
            most = v.maximum(v.load(reaches + first, _LANES), most)
        greatest, rank = v.greatest(most), 1 << 62
        for first in range(0, len(reach), _LANES):
            bits = v.lane_bits(v.load(reaches + first, _LANES) == greatest)
            while bits:
                other, bits = first + v.lowest_bit(bits), bits & (bits - np.uint64(1))
                own = _rank(numbers[other], numbers[sources[other]])
                if own < rank:
                    rank, node = own, other
        best[node] = greatest


def link(edges: list[Edges], leaves: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Each node's parent, numbered as merged, and each merge's similarity. The edges must connect the leaves."""
    first, second, similarity = map(np.concatenate, zip(*edges, strict=True))
    order = np.lexsort((second, first, -similarity))
    parents, used = np.full(2 * leaves - 1, -1), np.zeros(len(order), bool)
    _link(first[order], second[order], np.arange(len(parents)), parents, used)
    return parents, similarity[order[used]]


@inline
def _top(above: NDArray[np.int64], node: int) -> int:
    while above[node] != node:
        above[node] = above[above[node]]
        node = above[node]
    return node


@kernel
def _link(
    first: NDArray[np.int64],
    second: NDArray[np.int64],
    above: NDArray[np.int64],
    parents: NDArray[np.int64],
    used: NDArray[np.bool_],
) -> None:
    node = len(parents) // 2 + 1
    for edge in range(len(first)):
        a, b = _top(above, first[edge]), _top(above, second[edge])
        if a != b:
            parents[a] = parents[b] = above[a] = above[b] = node
            used[edge], node = True, node + 1
