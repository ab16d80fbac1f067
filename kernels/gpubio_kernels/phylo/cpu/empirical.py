"""Maximum-likelihood distances between proteins, under a matrix of replacement rates.

A pair's likelihood depends only on how often each two residues meet. The slope of its logarithm is that count times
a row of a table, which has a row for each of many distances. Bisection finds the two rows between which the slope
turns negative, and a cubic through four rows gives its root to about 1e-8 of the distance.
"""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.elementary import exp
from gpubio_kernels.phylo.cpu.layout import Formula, ordinary
from gpubio_kernels.phylo.cpu.transpose import mirror_upper
from gpubio_kernels.vector import Pointer

_LANES = 16
_STATES = 21  # 0 is for what is not compared
_GROUP = 64  # columns whose letters stay in cache
CLASSES = 224  # the 210 pairs of residues, one class for the rest, and padding


def distances(
    rows: NDArray[np.uint8], columns: NDArray[np.uint8] | None, weights: NDArray[np.int32], formula: Formula
) -> NDArray[np.float32]:
    """From each row to each column, or with no columns to each row. Letters are from 1 to 20, or 0."""
    rows, others = ordinary(rows), ordinary(rows if columns is None else columns)
    out = np.empty((len(rows), len(others)), np.float32)
    scratch = np.empty((3, len(weights) + 1), np.int32), np.zeros(CLASSES, np.int32), np.empty(CLASSES)
    table = ordinary(formula.classes), v.aligned(formula.terms), *formula.guess
    _maximise(rows, others, columns is None, ordinary(weights), *table, *scratch, out)
    if columns is None:
        mirror_upper(out, _GROUP)
    return out


@inline
def _slope(slopes: Pointer, point: int, counts: Pointer) -> float:
    total, row = v.splat(0.0, _LANES), slopes + point * CLASSES
    for at in range(0, CLASSES, _LANES):
        total = v.multiply_add(v.load(row + at, _LANES), v.load(counts + at, _LANES), total)
    return float(v.total(total))


@inline
def _root(slopes: Pointer, points: int, counts: Pointer) -> float:
    """In rows of the table. Infinite if the likelihood still rises at its end, and minus infinity if it never does."""
    low, high = 1, points - 2
    before, after = _slope(slopes, low, counts), _slope(slopes, high, counts)
    if before <= 0:
        return -np.inf
    while high - low > 1:
        middle = (low + high) >> 1
        slope = _slope(slopes, middle, counts)
        if slope > 0:
            low, before = middle, slope
        else:
            high, after = middle, slope
    if after > 0:
        return np.inf
    first, last = _slope(slopes, low - 1, counts), _slope(slopes, high + 1, counts)
    square, cube = (first + after) / 2 - before, (last - first) / 6 + (before - after) / 2
    line, x = after - before - square - cube, before / (before - after)
    for _ in range(2):
        x -= (before + x * (line + x * (square + x * cube))) / (line + x * (2 * square + 3 * x * cube))
    return low + min(max(x, 0.0), 1.0)


@kernel
def _maximise(
    rows: NDArray[np.uint8],
    columns: NDArray[np.uint8],
    upper: bool,
    weights: NDArray[np.int32],
    classes: NDArray[np.uint8],
    slopes: NDArray[np.float64],
    first: float,
    step: float,
    visits: NDArray[np.int32],
    tallies: NDArray[np.int32],
    counts: NDArray[np.float64],
    out: NDArray[np.float32],
) -> None:
    sites, tally, kinds = v.pointer(visits), v.pointer(tallies), v.pointer(classes)
    own, worth = sites + visits.shape[1], sites + 2 * visits.shape[1]
    for left in range(0, len(columns), _GROUP):
        for row in range(min(left + _GROUP, len(rows)) if upper else len(rows)):
            count = total = 0
            for site in range(len(weights)):
                if rows[row, site] and weights[site]:
                    sites[count], own[count], worth[count] = site, rows[row, site] * _STATES, weights[site]
                    count, total = count + 1, total + weights[site]
            for column in range(left, min(left + _GROUP, len(columns))):
                theirs = v.pointer(columns) + column * columns.shape[1]
                for visit in range(count):
                    tally[kinds[own[visit] + theirs[sites[visit]]]] += worth[visit]
                compared = total - tally[kinds[0]]
                for at in range(0, CLASSES, _LANES):
                    v.store(v.pointer(counts) + at, v.convert(v.load(tally + at, _LANES), np.float64))
                    v.store(tally + at, v.splat(np.int32(0), _LANES))
                root = _root(v.pointer(slopes), len(slopes), v.pointer(counts))
                if abs(root) < np.inf:
                    root = v.lane(exp(v.splat(first + step * root, 2)), 0)
                out[row, column] = max(root, 0.0) if compared else np.nan
