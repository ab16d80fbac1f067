"""The path of two profiles through a band: the best one, or the one with the most correct matches to be expected.

Cell (i, j) has used i columns of `down` and j of `across`. Between two matches, skipped rows come before skipped
columns. Row i spans ``band[2 * i]`` to ``band[2 * i + 1]``, multiples of LANES that never fall from row to row.
`trace` has a byte for each cell of the band. A path has LEFT for a column of `down` alone.
"""

import math

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.cells import (
    AFTER_RUN,
    AFTER_SKIP,
    BEST,
    GAINED,
    RUN_OPENS,
    SCORES,
    SKIP_EXTENDS,
    backward_row,
    best_row,
    forward_row,
)
from gpubio_kernels.msa.cpu.layout import BOTH, LANES, LEFT, RIGHT
from gpubio_kernels.msa.cpu.sides import at, put, score_row
from gpubio_kernels.vector import Pointer

_NEVER = -1e30
# A row's greatest value is kept between these, which leaves about 200 bits for the paths that trail it.
_LOW, _HIGH, _STEP = 2.0**68, 2.0**100, 24


@inline
def _fill(start: Pointer, count: int, value: float) -> None:
    for j in range(0, count, LANES):
        v.store(start + j, v.splat(np.float32(value), LANES))


@routine
def best_score(
    down: Pointer,
    n: int,
    across: Pointer,
    m: int,
    stride: int,
    letters: int,
    band: Pointer,
    work: Pointer,
    trace: Pointer,
) -> float:
    """The greatest score of a path, which `trace_back` then finds."""
    _fill(work + -LANES, BEST * stride + LANES, _NEVER)
    cell, here = 0, work
    for i in range(n + 1):
        start, end = band[2 * i], band[2 * i + 1]
        above, here = work + (i & 1) * stride, work + (1 - (i & 1)) * stride
        scores = score_row(down, across, stride, letters, i, start, end, work + SCORES * stride)
        above[-1] = 0 if i == 0 else _NEVER
        best_row(
            (down + i, across, work, above, here, scores, trace + (cell - start)),
            stride,
            start,
            end,
            np.float32(_NEVER),
        )
        here[start - 1], cell = _NEVER, cell + end - start
    return float(here[m])


@routine
def trace_back(n: int, m: int, band: Pointer, trace: Pointer, path: Pointer) -> int:
    """Write the path of `best_score`, and return its length."""
    cells = 0
    for i in range(n + 1):
        cells += band[2 * i + 1] - band[2 * i]
    i, j, length, state = n, m, 0, 0
    row = trace + (cells - band[2 * n + 1])
    while i > 0 or j > 0:
        flags = row[j]
        if state == 0 and flags & AFTER_RUN:
            state = RIGHT
        if state == 0 or (state == RIGHT and flags & RUN_OPENS):
            state = LEFT if flags & AFTER_SKIP else BOTH
        move = RIGHT if i == 0 else LEFT if j == 0 else state
        path[length], length = move, length + 1
        if move & RIGHT:
            j -= 1
        if move & LEFT:
            row, i = row + (band[2 * i] - band[2 * i - 1]), i - 1
            state = 0 if move == BOTH else LEFT if flags & SKIP_EXTENDS else BOTH
    for k in range(length // 2):
        path[k], path[length - 1 - k] = path[length - 1 - k], path[k]
    return length


@routine
def _rescale(work: Pointer, stride: int, start: int, end: int, greatest: float) -> int:
    """Bring the rows of probabilities back into range. Returns the power of two that they were divided by."""
    factor = np.float32(2.0**-_STEP if greatest > _HIGH else 2.0**_STEP)
    for row in range(BEST):
        for j in range(start, end, LANES):
            put(work, stride, row, j, at(work, stride, row, j) * factor)
    return _STEP if greatest > _HIGH else -_STEP


@routine
def _forward(
    down: Pointer,
    n: int,
    across: Pointer,
    m: int,
    stride: int,
    letters: int,
    band: Pointer,
    work: Pointer,
    cells: Pointer,
    size: int,
    powers: Pointer,
) -> float:
    """Keep each cell's odds, and then for each those of the paths that end in its match. Returns all paths' sum."""
    _fill(work + -LANES, BEST * stride + LANES, 0)
    power, here = 0, work
    for i in range(n + 1):
        start, end = band[2 * i], band[2 * i + 1]
        above, here = work + (i & 1) * stride, work + (1 - (i & 1)) * stride
        scores = score_row(down, across, stride, letters, i, start, end, work + SCORES * stride)
        above[-1], powers[i] = _LOW if i == 0 else 0, power
        rows = down + i, across, work, above, here, scores, cells + -start, cells + (size - start)
        greatest = forward_row(rows, stride, start, end, (np.float32(0), np.float32(0)))[1]
        here[start - 1], cells = 0, cells + (end - start)
        if i < n and not _LOW <= greatest <= _HIGH:
            power += _rescale(work, stride, start, end, greatest)
    return float(here[m])


@routine
def surest_path(
    down: Pointer,
    n: int,
    across: Pointer,
    m: int,
    stride: int,
    letters: int,
    band: Pointer,
    work: Pointer,
    cells: Pointer,
    size: int,
    trace: Pointer,
    eagerness: float,
    path: Pointer,
) -> int:
    """Write the path whose matches have the greatest summed probability, and return its length.

    `cells` has room for ``2 * size + n + 1`` floats. Returns 0 if the probabilities do not fit in floats.
    """
    powers = v.recast(cells + 2 * size, np.int32)
    total = _forward(down, n, across, m, stride, letters, band, work, cells, size, powers)
    if not 0 < total < math.inf:
        return 0
    _fill(work + -LANES, BEST * stride + LANES, 0)
    _fill(work + BEST * stride, 3 * stride, _NEVER)
    work[(n & 1) * stride + m + 1], work[BEST * stride + m] = _LOW, 0
    power, factor, known, cell = 0, 0.0, 1, size
    for i in range(n, -1, -1):
        start, end = band[2 * i], band[2 * i + 1]
        below, here = work + (i & 1) * stride, work + (1 - (i & 1)) * stride
        if known != power + powers[i] - powers[n]:
            known = power + powers[i] - powers[n]
            factor = float(np.ldexp(1 / (total * _LOW), np.int32(known)))
            if factor > 2.0**30:
                return 0
        cell -= end - start
        kept = cells + (cell - start), cells + (size + cell - start), trace + (cell - start)
        rows = down + i, across, work, below, here, kept[0], kept[1], kept[2], np.float32(math.sqrt(factor)), eagerness
        greatest = backward_row(rows, stride, start, end, (np.float32(0), np.float32(0), np.float32(_NEVER)))[1]
        here[end], here[GAINED * stride + end], below[m + 1] = 0, _NEVER, 0
        if i > 0 and not _LOW <= greatest <= _HIGH:
            power += _rescale(work, stride, start, end, greatest)
    if not 0.9 < work[stride] * _LOW * factor < 1.1:  # the two passes disagree, so one of them lost a path
        return 0
    i = j = length = 0
    while i < n or j < m:
        move = RIGHT if i == n else LEFT if j == m else trace[j]
        path[length], length = move, length + 1
        if move & RIGHT:
            j += 1
        if move & LEFT:
            trace, i = trace + (band[2 * i + 1] - band[2 * i + 2]), i + 1
    return length
