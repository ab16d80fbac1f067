"""The path of two profiles through a band: the best one, or the one with the most correct matches to be expected.

Cell (i, j) has used i columns of `down` and j of `across`. Between two matches, skipped rows come before skipped
columns. Row i spans ``band[2 * i]`` to ``band[2 * i + 1]``, multiples of LANES that never fall from row to row.
`trace` has a byte for each cell of the band. Both functions write LEFT for a column of `down` alone.
"""

import math

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.layout import (
    BOTH,
    CLOSE,
    EXTEND,
    GAIN,
    HOST,
    HOST_EXTEND,
    LANES,
    LEFT,
    OPEN,
    RIGHT,
    SUMMED,
)
from gpubio_kernels.msa.cpu.sides import at, put, score_row
from gpubio_kernels.vector import Pointer, Vec
from gpubio_kernels.vector.scans import from_earlier, from_later

# Rows of scratch space. The first two alternate, and scoring takes the last two.
_MATCH, _SKIP, _BEST, _GAINED, _SCORES = 2, 3, 4, 5, 7
WORK_ROWS = 9
_NEVER = -1e30
_SKIP_EXTENDS, _AFTER_SKIP, _AFTER_RUN, _RUN_OPENS = 1, 2, 4, 8
_ONE, _UNIT = np.float32(127 << 23), np.float32(1 << 23)
# A row's greatest value is kept between these, which leaves about 200 bits for the paths that trail it.
_LOW, _HIGH, _STEP = 2.0**68, 2.0**100, 24


@inline
def _fill(start: Pointer, count: int, value: float) -> None:
    for j in range(0, count, LANES):
        v.store(start + j, v.splat(np.float32(value), LANES))


@inline
def _flag(mask: Vec, flag: int) -> Vec:
    return v.where(mask, v.splat(np.int32(flag), LANES), 0)


@routine
def best_path(
    down: Pointer,
    n: int,
    across: Pointer,
    m: int,
    stride: int,
    letters: int,
    band: Pointer,
    work: Pointer,
    trace: Pointer,
    path: Pointer,
) -> int:
    """Write the path of greatest score, and return its length."""
    _fill(work + -LANES, _BEST * stride + LANES, _NEVER)
    cell = 0
    for i in range(n + 1):
        start, end = band[2 * i], band[2 * i + 1]
        above, here = work + (i & 1) * stride, work + (1 - (i & 1)) * stride
        scores = score_row(down, across, stride, letters, i, start, end, work + _SCORES * stride)
        row = down + i
        opening, closing, extension = -row[OPEN * stride], -row[CLOSE * stride], -row[EXTEND * stride]
        host, host_extend = -row[HOST * stride], row[HOST_EXTEND * stride]
        above[-1], carry = 0 if i == 0 else _NEVER, v.splat(np.float32(_NEVER), LANES)
        for j in range(start, end, LANES):
            match = v.load(above + (j - 1), LANES) + v.load(scores + j, LANES)
            hosts, skipped = at(across, stride, HOST, j), at(work, stride, _SKIP, j)
            opened = v.multiply_add(hosts, opening, at(work, stride, _MATCH, j))
            skip = v.multiply_add(at(across, stride, HOST_EXTEND, j), extension, v.maximum(skipped, opened))
            closed = v.multiply_add(hosts, closing, skip)
            before = v.maximum(closed, match)
            summed = at(across, stride, SUMMED, j) * host_extend
            leaving = v.multiply_add(at(across, stride, OPEN, j + 1), host, before) + summed
            run = v.maximum(leaving, from_earlier(leaving, _NEVER, 1))
            run = v.maximum(run, from_earlier(run, _NEVER, 2))
            run = v.maximum(run, from_earlier(run, _NEVER, 4))
            run, carry = v.maximum(run, carry), v.maximum(v.splat(v.lane(run, LANES - 1), LANES), carry)
            after = v.multiply_add(at(across, stride, CLOSE, j), host, run - summed)
            v.store(here + j, v.maximum(after, before))
            put(work, stride, _MATCH, j, match)
            put(work, stride, _SKIP, j, skip)
            flags = _flag(skipped > opened, _SKIP_EXTENDS) | _flag(closed > match, _AFTER_SKIP)
            flags = flags | _flag(after > before, _AFTER_RUN) | _flag(leaving == run, _RUN_OPENS)
            v.store(trace + (cell + j - start), v.convert(flags, np.uint8))
        here[start - 1], cell = _NEVER, cell + end - start
    return _trace_back(n, m, band, trace + cell, path)


@inline
def _trace_back(n: int, m: int, band: Pointer, trace_end: Pointer, path: Pointer) -> int:
    i, j, length, state = n, m, 0, 0
    row = trace_end + -band[2 * n + 1]
    while i > 0 or j > 0:
        flags = row[j]
        if state == 0 and flags & _AFTER_RUN:
            state = RIGHT
        if state == 0 or (state == RIGHT and flags & _RUN_OPENS):
            state = LEFT if flags & _AFTER_SKIP else BOTH
        move = RIGHT if i == 0 else LEFT if j == 0 else state
        path[length], length = move, length + 1
        if move & RIGHT:
            j -= 1
        if move & LEFT:
            row, i = row + (band[2 * i] - band[2 * i - 1]), i - 1
            state = 0 if move == BOTH else LEFT if flags & _SKIP_EXTENDS else BOTH
    for k in range(length // 2):
        path[k], path[length - 1 - k] = path[length - 1 - k], path[k]
    return length


@inline
def _power(bits: Vec, factor: float, offset: float) -> Vec:
    """About 2 ** (bits * factor / _UNIT) if `offset` is _ONE: a float's bits are linear between powers of two."""
    return v.reinterpret(v.convert(v.multiply_add(bits, factor, offset), np.int32), np.float32)


@routine
def _rescale(work: Pointer, stride: int, start: int, end: int, greatest: float) -> int:
    """Bring the rows of probabilities back into range. Returns the power of two that they were divided by."""
    factor = np.float32(2.0**-_STEP if greatest > _HIGH else 2.0**_STEP)
    for row in range(_BEST):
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
    powers: Pointer,
) -> float:
    """Keep each cell's odds and the summed odds of the paths that end in its match. Returns the sum over all paths."""
    _fill(work + -LANES, _BEST * stride + LANES, 0)
    power, here = 0, work
    for i in range(n + 1):
        start, end = band[2 * i], band[2 * i + 1]
        above, here = work + (i & 1) * stride, work + (1 - (i & 1)) * stride
        scores = score_row(down, across, stride, letters, i, start, end, work + _SCORES * stride)
        row, unit = down + i, -_UNIT
        opening, closing, extension = row[OPEN * stride] * unit, row[CLOSE * stride] * unit, row[EXTEND * stride] * unit
        host, host_extend = row[HOST * stride] * unit, row[HOST_EXTEND * stride] * unit
        above[-1], powers[i] = _LOW if i == 0 else 0, power
        carry = greatest = v.splat(np.float32(0), LANES)
        for j in range(start, end, LANES):
            odds, hosts = _power(v.load(scores + j, LANES), _UNIT, _ONE), at(across, stride, HOST, j)
            match = v.load(above + (j - 1), LANES) * odds
            skip = v.multiply_add(at(work, stride, _MATCH, j), _power(hosts, opening, _ONE), at(work, stride, _SKIP, j))
            skip *= _power(at(across, stride, HOST_EXTEND, j), extension, _ONE)
            before = v.multiply_add(skip, _power(hosts, closing, _ONE), match)
            leaving = before * _power(at(across, stride, OPEN, j + 1), host, _ONE)
            stay = _power(at(across, stride, EXTEND, j), host_extend, _ONE)
            run, stay = v.multiply_add(from_earlier(leaving, 0, 1), stay, leaving), stay * from_earlier(stay, 1, 1)
            run, stay = v.multiply_add(from_earlier(run, 0, 2), stay, run), stay * from_earlier(stay, 1, 2)
            run, stay = v.multiply_add(from_earlier(run, 0, 4), stay, run), stay * from_earlier(stay, 1, 4)
            run = v.multiply_add(carry, stay, run)
            carry = v.splat(v.lane(run, LANES - 1), LANES)
            after = v.multiply_add(run - leaving, _power(at(across, stride, CLOSE, j), host, _ONE), before)
            greatest = v.maximum(after, greatest)
            v.store(here + j, after)
            put(work, stride, _MATCH, j, match)
            put(work, stride, _SKIP, j, skip)
            v.store(cells, odds)
            v.store(cells + LANES, match)
            cells += 2 * LANES
        here[start - 1] = 0
        if i < n and not _LOW <= v.greatest(greatest) <= _HIGH:
            power += _rescale(work, stride, start, end, v.greatest(greatest))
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
    total = _forward(down, n, across, m, stride, letters, band, work, cells, powers)
    if not 0 < total < math.inf:
        return 0
    _fill(work + -LANES, _BEST * stride + LANES, 0)
    _fill(work + _BEST * stride, 3 * stride, _NEVER)
    work[(n & 1) * stride + m + 1], work[_BEST * stride + m] = _LOW, 0
    power, factor, known = 0, 0.0, 1
    for i in range(n, -1, -1):
        start, end = band[2 * i], band[2 * i + 1]
        below, here = work + (i & 1) * stride, work + (1 - (i & 1)) * stride
        gained_below, gained = below + _GAINED * stride, here + _GAINED * stride
        row, unit = down + i, -_UNIT
        opening, closing = row[OPEN * stride + 1] * unit, row[CLOSE * stride] * unit
        extension, host, host_extend = (
            row[EXTEND * stride] * unit,
            row[HOST * stride] * unit,
            row[HOST_EXTEND * stride] * unit,
        )
        if known != power + powers[i] - powers[n]:
            known = power + powers[i] - powers[n]
            factor = float(np.ldexp(1 / (total * _LOW), np.int32(known)))
            if factor > 2.0**30:
                return 0
        root, worth = np.float32(math.sqrt(factor)), row[GAIN * stride]
        carry = greatest = v.splat(np.float32(0), LANES)
        best_carry = v.splat(np.float32(_NEVER), LANES)
        for j in range(end - LANES, start - 1, -LANES):
            size -= LANES
            after, hosts = v.load(below + (j + 1), LANES), at(across, stride, HOST, j)
            closed = after * _power(at(across, stride, CLOSE, j), host, _ONE)
            stay = _power(at(across, stride, EXTEND, j + 1), host_extend, _ONE)
            run, stay = v.multiply_add(from_later(closed, 0, 1), stay, closed), stay * from_later(stay, 1, 1)
            run, stay = v.multiply_add(from_later(run, 0, 2), stay, run), stay * from_later(stay, 1, 2)
            run, stay = v.multiply_add(from_later(run, 0, 4), stay, run), stay * from_later(stay, 1, 4)
            run = v.multiply_add(carry, stay, run)
            carry = v.splat(v.lane(run, 0), LANES)
            before = v.multiply_add(run - closed, _power(at(across, stride, OPEN, j + 1), host, _ONE), after)
            skipping = at(work, stride, _SKIP, j)
            match = v.multiply_add(skipping, _power(hosts, opening, _ONE), before)
            skip = v.multiply_add(before, _power(hosts, closing, _ONE), skipping)
            put(work, stride, _SKIP, j, skip * _power(at(across, stride, HOST_EXTEND, j), extension, _ONE))
            v.store(here + j, match * v.load(cells + 2 * size, LANES))
            greatest = v.maximum(match, greatest)

            diagonal = v.load(gained_below + (j + 1), LANES)
            own = v.maximum(diagonal, at(work, stride, _BEST, j))
            best = v.maximum(own, from_later(own, _NEVER, 1))
            best = v.maximum(best, from_later(best, _NEVER, 2))
            best = v.maximum(best, from_later(best, _NEVER, 4))
            best, best_carry = v.maximum(best, best_carry), v.maximum(v.splat(v.lane(best, 0), LANES), best_carry)
            moves = v.where(best > own, RIGHT, _flag(diagonal == own, RIGHT) | LEFT)
            v.store(trace + size, v.convert(moves, np.uint8))
            put(work, stride, _BEST, j, best)
            chance = v.multiply_add(v.load(cells + (2 * size + LANES), LANES) * root, match * root, eagerness)
            v.store(gained + j, v.multiply_add(chance, at(across, stride, GAIN, j) * worth, best))
        here[end], gained[end], below[m + 1] = 0, _NEVER, 0
        if i > 0 and not _LOW <= v.greatest(greatest) <= _HIGH:
            power += _rescale(work, stride, start, end, v.greatest(greatest))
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
