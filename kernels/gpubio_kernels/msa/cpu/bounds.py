"""Finds the best path of two close profiles in a narrow band, which provably holds it.

No gap has a negative cost. So a part of a path scores no more than the best match of each of its rows, nor than that of
each of its columns. Where these bounds before and after a cell add up to less than some path's score, the best path
does not pass. The score comes from a first, hopeful band, which for close relatives is mostly the last.
"""

import math

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import routine
from gpubio_kernels.msa.cpu.layout import FILLED, LANES, STRENGTH, TABLE, WIDE
from gpubio_kernels.msa.cpu.paths import best_score
from gpubio_kernels.msa.cpu.sides import TINY, wide_at
from gpubio_kernels.vector import Pointer

_HOPED = 0.9  # of the bound on the whole path
_ROUNDING = 0.005  # of the same: far more than all floats lose, and a lone residue's weight, which is taken as 1


@routine
def _sum_bounds(
    down: Pointer, n: int, across: Pointer, m: int, stride: int, letters: int, rows: Pointer, columns: Pointer
) -> None:
    """The bounds on the first so many rows, and columns."""
    zero = v.splat(np.float32(0), WIDE)
    for j in range(0, max(n, m) + 1, WIDE):
        v.store(rows + j, zero)
        v.store(columns + j, zero)
    for letter in range(letters + 1):
        table, greatest = across + (TABLE + letter) * stride, zero
        for j in range(0, m + 1, WIDE):
            greatest = v.maximum(v.load(table + j, WIDE), greatest)
            v.store(columns + j, v.maximum(v.load(table + j, WIDE), v.load(columns + j, WIDE)))
        best = v.greatest(greatest)
        for i in range(0, n + 1, WIDE):
            v.store(rows + i, v.multiply_add(wide_at(down, stride, letter, i), best, v.load(rows + i, WIDE)))
    for i in range(0, n + 1, WIDE):
        factors = wide_at(down, stride, STRENGTH, i) / (wide_at(down, stride, FILLED, i) + TINY)
        v.store(rows + i, v.load(rows + i, WIDE) * factors)
    for i in range(n):
        rows[i + 1] += rows[i]
    for j in range(m):
        columns[j + 1] += columns[j]


@routine
def _narrow(rows: Pointer, n: int, columns: Pointer, m: int, least: float, band: Pointer) -> int:
    """To the cells through which a path could score `least`. Returns their number."""
    first, last, cells = 0, 0, 0
    for i in range(n + 1):
        while first < m and columns[first] + (rows[n] - rows[i]) < least:
            first += 1
        while last < m and rows[i] + (columns[m] - columns[last + 1]) >= least:
            last += 1
        band[2 * i], band[2 * i + 1] = first // LANES * LANES, (max(first, last) // LANES + 1) * LANES
        cells += band[2 * i + 1] - band[2 * i]
    return cells


@routine
def bounded_score(
    down: Pointer,
    n: int,
    across: Pointer,
    m: int,
    stride: int,
    letters: int,
    band: Pointer,
    work: Pointer,
    trace: Pointer,
) -> None:
    """As `best_score` over all cells, with the same path. It narrows `band`, which scratch space follows."""
    rows, columns = v.recast(band + 2 * stride, np.float32), v.recast(band + 3 * stride, np.float32)
    _sum_bounds(down, n, across, m, stride, letters, rows, columns)
    most, margin = min(rows[n], columns[m]), _ROUNDING * max(rows[n], columns[m]) + 1
    score = -math.inf
    if 2 * _narrow(rows, n, columns, m, _HOPED * most - margin, band) < n * m:  # not so for a fragment
        score = best_score(down, n, across, m, stride, letters, band, work, trace)
    if score < _HOPED * most:
        _narrow(rows, n, columns, m, score - margin, band)
        best_score(down, n, across, m, stride, letters, band, work, trace)
