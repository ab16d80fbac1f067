"""Turns two profiles into what the dynamic programming reads: scores and gap costs for each column.

The lighter profile runs down the rows, and contributes its letters' frequencies. The heavier one runs along the
columns, and contributes a table of scores for those letters.
"""

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.layout import (
    CLOSE,
    EXTEND,
    EXTRA,
    FILLED,
    FIRST,
    GAIN,
    HOST,
    HOST_EXTEND,
    INSIDE,
    LANES,
    LAST,
    OPEN,
    RARITY,
    RUN,
    SLOTS,
    STRENGTH,
    SUMMED,
    TABLE,
    TRAIT,
    Costs,
)
from gpubio_kernels.vector import Pointer, Vec

(
    _SCALE,
    _SCALE_DEEP,
    _SHIFT,
    _SHIFT_DEEP,
    _TRUST,
    _SATURATION,
    _RARITY,
    _RARITY_FLOOR,
    FRAGMENTS,
    _OPEN,
    _EXTEND,
    _GUEST_EDGE,
    _GUEST_GAP,
    _GUEST_END,
    _HOST_EDGE,
    _HOST_GAP,
    _HOST_END,
    _EXTEND_GAP,
    _EXTEND_END,
    _TRAIT_NEAR,
    _TRAIT_FAR,
    _GAIN_FLOOR,
    EAGERNESS,
    THINNING,
    CROWDING,
) = range(len(Costs._fields))
_TINY = 1e-9
_WIDE = 4 * LANES


@inline
def at(side: Pointer, stride: int, row: int, column: int) -> Vec:
    return v.load(side + (row * stride + column), LANES)


@inline
def put(side: Pointer, stride: int, row: int, column: int, values: Vec) -> None:
    v.store(side + (row * stride + column), values)


@inline
def _log2(x: Vec) -> Vec:
    """Within 0.01, and the same on every CPU."""
    bits = v.reinterpret(x, np.int32)
    fraction = v.convert(bits & 0x7FFFFF, np.float32) * 2.0**-23
    return v.convert(bits - (127 << 23), np.float32) * 2.0**-23 + fraction * (1.0 - fraction) * 0.346


@routine
def lay_out(
    profile: Pointer, length: int, weight: float, letters: int, trait: Pointer, side: Pointer, stride: int
) -> float:
    """Fill the rows up to TRAIT. Returns the profile's diversity: 0 for one sequence, towards 1 for random letters."""
    zero, share = v.splat(np.float32(0), LANES), np.float32(1 / weight)
    for row in range(TABLE):
        put(side, stride, row, 1 - LANES, zero)
        put(side, stride, row, length + 1, zero)
        put(side, stride, row, length + 1 + LANES, zero)
    inside = 0.0
    for j in range(1, length + 1):
        column = profile + (j - 1) * SLOTS
        for letter in range(letters + 1):
            side[letter * stride + j] = column[letter] * share
        side[RUN * stride + j] = column[RUN] * share
        side[FIRST * stride + j], side[LAST * stride + j] = column[FIRST] * share, column[LAST] * share
        inside += column[FIRST] - column[LAST]
        side[INSIDE * stride + j] = min(max(inside * share, 0.0), 1.0)
    side[INSIDE * stride + length] = 0
    alike, pairs = zero, zero
    for j in range(1, length + 1, LANES):
        known, summed = zero, zero
        for letter in range(letters):
            frequency = at(side, stride, letter, j)
            known, summed, alike = known + frequency, summed + frequency * trait[letter], alike + frequency * frequency
        filled = known + at(side, stride, letters, j)
        pairs += known * known
        put(side, stride, FILLED, j, filled)
        put(side, stride, TRAIT, j, summed / (filled + _TINY))
    return max(1 - (v.total(alike) + _TINY) / (v.total(pairs) + _TINY), 0.0)


@inline
def _solidity(run: Vec, edge: Vec, gap: Vec, end: Vec, factors: Pointer) -> Vec:
    """How much a new gap costs at a boundary, from what the sequences already do there."""
    return run + edge * factors[0] + gap * factors[1] + end * factors[2]


@routine
def weigh(side: Pointer, stride: int, length: int, costs: Pointer) -> None:
    """Fill the rows from STRENGTH to HOST_EXTEND."""
    half_open = 0.5 * costs[_OPEN]
    for j in range(0, length + 1, LANES):
        filled, inside, run = at(side, stride, FILLED, j), at(side, stride, INSIDE, j), at(side, stride, RUN, j + 1)
        following, last = at(side, stride, FILLED, j + 1), at(side, stride, LAST, j)
        resuming = v.maximum(following - at(side, stride, FIRST, j + 1) - run, 0.0)
        edge = v.maximum(filled - last - run, 0.0) + resuming
        gap, end = v.maximum(inside - run - edge, 0.0), 1.0 - inside
        near = at(side, stride, TRAIT, j) * filled + at(side, stride, TRAIT, j + 1) * following
        far = at(side, stride, TRAIT, j - 1) * at(side, stride, FILLED, j - 1)
        far += at(side, stride, TRAIT, j + 2) * at(side, stride, FILLED, j + 2)
        buried = v.minimum(v.maximum(near * costs[_TRAIT_NEAR] + far * costs[_TRAIT_FAR] + 1.0, 0.3), 1.7)
        guest = _solidity(run, edge, gap, end, costs + _GUEST_EDGE) * buried * half_open
        put(side, stride, CLOSE, j, guest)
        put(side, stride, OPEN, j + 1, guest)
        put(side, stride, HOST, j, _solidity(run, edge, gap, end, costs + _HOST_EDGE) * buried)
        put(side, stride, HOST_EXTEND, j, run + (edge + gap) * costs[_EXTEND_GAP] + end * costs[_EXTEND_END])

        # A sequence that does not reach a column is weaker evidence against it than one with a gap there.
        occupancy = v.minimum(filled / ((inside + last - 1.0) * costs[FRAGMENTS] + 1.0), 1.0)
        put(side, stride, EXTEND, j, occupancy * costs[_EXTEND])
        put(side, stride, STRENGTH, j, occupancy * (1 + costs[_SATURATION]) / (occupancy + costs[_SATURATION]))
        rarity = _log2(occupancy + (1.0 - occupancy) * costs[_RARITY_FLOOR]) * -costs[_RARITY]
        put(side, stride, RARITY, j, v.where(occupancy < 0.999, rarity, 0.0))
        put(side, stride, GAIN, j, v.where(filled > 0.0, filled + (1.0 - filled) * costs[_GAIN_FLOOR], 0.0))


@routine
def tabulate(
    side: Pointer,
    stride: int,
    length: int,
    letters: int,
    odds: Pointer,
    background: Pointer,
    costs: Pointer,
    own: float,
    other: float,
) -> None:
    """Log odds of each letter in each column. The more diverse the profile, the more its own frequencies count."""
    scale, shift = costs[_SCALE] * (1 + costs[_SCALE_DEEP] * other), costs[_SHIFT] + costs[_SHIFT_DEEP] * other
    evidence = costs[_TRUST] * own / (1.001 - own)
    for j in range(0, length + 1, LANES):
        filled, unknown = at(side, stride, FILLED, j), at(side, stride, letters, j) + _TINY
        strength, rarity = at(side, stride, STRENGTH, j), at(side, stride, RARITY, j)
        inverse, prior = 1.0 / (filled + _TINY), 1.0 / (filled * evidence + 1.0)
        for first in range(0, letters, 4):
            rows, a, b, c, d = odds + first * letters, unknown, unknown, unknown, unknown
            for letter in range(letters):
                frequency = at(side, stride, letter, j)
                a, b = v.multiply_add(frequency, rows[letter], a), v.multiply_add(frequency, rows[letters + letter], b)
                c = v.multiply_add(frequency, rows[2 * letters + letter], c)
                d = v.multiply_add(frequency, rows[3 * letters + letter], d)
            put(side, stride, TABLE + first, j, a)
            put(side, stride, TABLE + first + 1, j, b)
            put(side, stride, TABLE + first + 2, j, c)
            put(side, stride, TABLE + first + 3, j, d)
        for letter in range(letters):
            seen = at(side, stride, letter, j) * (np.float32(1) / background[letter]) + unknown
            mixed = (seen + (at(side, stride, TABLE + letter, j) - seen) * prior) * inverse
            put(side, stride, TABLE + letter, j, (_log2(mixed) + shift) * (strength * scale) - rarity)
        put(side, stride, TABLE + letters, j, strength * (shift * scale) - rarity)
        put(side, stride, TABLE + EXTRA, j, 0.0 - strength)


@routine
def sum_extensions(side: Pointer, stride: int, length: int) -> None:
    running = 0.0
    for j in range(length + LANES):
        running += side[EXTEND * stride + j]
        side[SUMMED * stride + j] = running


@routine
def score_row(
    down: Pointer, across: Pointer, stride: int, letters: int, i: int, start: int, end: int, out: Pointer
) -> Pointer:
    """The scores of row `i` against the columns from `start` to `end`, in `out` or in the table itself."""
    weights, features, count = out + stride, v.recast(out + (stride + SLOTS), np.int32), 0
    factor = down[STRENGTH * stride + i] / (down[FILLED * stride + i] + np.float32(_TINY))
    for letter in range(letters + 1):
        weights[count], features[count] = down[letter * stride + i] * factor, TABLE + letter
        count += down[letter * stride + i] > 0
    weights[count], features[count] = down[RARITY * stride + i], TABLE + EXTRA
    count += weights[count] > 0
    if count == 1 and abs(weights[0] - 1) < 1e-3:
        return across + features[0] * stride
    for j in range(start, end, _WIDE):
        summed = v.splat(np.float32(0), _WIDE)
        for k in range(count):
            summed = v.multiply_add(v.load(across + (features[k] * stride + j), _WIDE), weights[k], summed)
        v.store(out + j, summed)
    return out
