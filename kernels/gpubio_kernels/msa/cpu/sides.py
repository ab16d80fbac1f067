"""Turns two profiles into what the dynamic programming reads: scores and gap costs for each column.

The lighter profile runs down the rows, and contributes its letters' frequencies. The heavier one runs along the
columns, and contributes a table of scores for those letters.
"""

from typing import Any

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
    SOLE,
    STRENGTH,
    SUMMED,
    TABLE,
    TRAIT,
    WIDE,
    Costs,
)
from gpubio_kernels.vector import Pointer, Vec
from gpubio_kernels.vector.interleave import interleave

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
TINY = 1e-9
_SUMMED_LANES = 4 * LANES


@inline
def at(side: Pointer, stride: int, row: int, column: int) -> Vec:
    return v.load(side + (row * stride + column), LANES)


@inline
def wide_at(side: Pointer, stride: int, row: int, column: int) -> Vec:
    return v.load(side + (row * stride + column), WIDE)


@inline
def put(side: Pointer, stride: int, row: int, column: int, values: Vec) -> None:
    v.store(side + (row * stride + column), values)


@inline
def _log2(x: Vec) -> Vec:
    """Within 0.01, and the same on every CPU."""
    bits = v.reinterpret(x, np.int32)
    fraction = v.convert(bits & 0x7FFFFF, np.float32) * 2.0**-23
    return v.convert(bits - (127 << 23), np.float32) * 2.0**-23 + fraction * (1.0 - fraction) * 0.346


@inline
def _shuffled(rows: Any) -> Any:
    """Three of these transpose eight vectors of eight lanes."""
    first, second = interleave(rows[0], rows[4]), interleave(rows[1], rows[5])
    third, fourth = interleave(rows[2], rows[6]), interleave(rows[3], rows[7])
    return first[0], first[1], second[0], second[1], third[0], third[1], fourth[0], fourth[1]


@inline
def _transpose(slots: Pointer, share: float, side: Pointer, stride: int) -> None:
    """Eight slots of eight columns."""
    a, b, c, d = at(slots, SLOTS, 0, 0), at(slots, SLOTS, 1, 0), at(slots, SLOTS, 2, 0), at(slots, SLOTS, 3, 0)
    e, f, g, h = at(slots, SLOTS, 4, 0), at(slots, SLOTS, 5, 0), at(slots, SLOTS, 6, 0), at(slots, SLOTS, 7, 0)
    rows = _shuffled(_shuffled(_shuffled((a, b, c, d, e, f, g, h))))
    for row in range(LANES):
        put(side, stride, row, 0, rows[row] * share)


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
    for j in range(0, length - LANES + 1, LANES):
        for slot in range(0, SLOTS, LANES):
            if slot <= letters or slot + LANES > RUN:
                _transpose(profile + (j * SLOTS + slot), share, side + (slot * stride + j + 1), stride)
    for j in range(length & -LANES, length):
        for slot in range(SLOTS):
            side[slot * stride + j + 1] = profile[j * SLOTS + slot] * share
    inside = 0.0
    for j in range(1, length + 1):
        column = profile + (j - 1) * SLOTS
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
        put(side, stride, TRAIT, j, summed / (filled + TINY))
    return max(1 - (v.total(alike) + TINY) / (v.total(pairs) + TINY), 0.0)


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
    for j in range(0, length + 1, WIDE):
        filled, unknown = wide_at(side, stride, FILLED, j), wide_at(side, stride, letters, j) + TINY
        strength, rarity = wide_at(side, stride, STRENGTH, j), wide_at(side, stride, RARITY, j)
        inverse, prior = 1.0 / (filled + TINY), 1.0 / (filled * evidence + 1.0)
        for first in range(0, letters, 4):
            rows, a, b, c, d = odds + first * letters, unknown, unknown, unknown, unknown
            for letter in range(letters):
                frequency = wide_at(side, stride, letter, j)
                a, b = v.multiply_add(frequency, rows[letter], a), v.multiply_add(frequency, rows[letters + letter], b)
                c = v.multiply_add(frequency, rows[2 * letters + letter], c)
                d = v.multiply_add(frequency, rows[3 * letters + letter], d)
            put(side, stride, TABLE + first, j, a)
            put(side, stride, TABLE + first + 1, j, b)
            put(side, stride, TABLE + first + 2, j, c)
            put(side, stride, TABLE + first + 3, j, d)
        for letter in range(letters):
            seen = wide_at(side, stride, letter, j) * (np.float32(1) / background[letter]) + unknown
            mixed = (seen + (wide_at(side, stride, TABLE + letter, j) - seen) * prior) * inverse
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
def find_sole_letters(side: Pointer, stride: int, length: int, letters: int) -> None:
    """Fill the row SOLE."""
    zero = v.splat(np.float32(0), WIDE)
    for j in range(0, length + 1, WIDE):
        count, row, share = v.where(wide_at(side, stride, RARITY, j) > 0.0, 2.0, zero), zero, zero
        for letter in range(letters + 1):
            frequency = wide_at(side, stride, letter, j)
            count, row = v.where(frequency > 0.0, count + 1.0, count), v.where(frequency > 0.0, TABLE + letter, row)
            share = v.maximum(frequency, share)
        excess = share * (wide_at(side, stride, STRENGTH, j) / (wide_at(side, stride, FILLED, j) + TINY)) - 1.0
        put(side, stride, SOLE, j, v.where((count == 1.0) & (excess < 1e-3) & (excess > -1e-3), row, zero))


@inline
def score_row(
    down: Pointer, across: Pointer, stride: int, letters: int, i: int, start: int, end: int, out: Pointer
) -> Pointer:
    """The scores of row `i` against the columns from `start` to `end`, in `out` or in the table itself."""
    if down[SOLE * stride + i]:
        return across + np.int64(down[SOLE * stride + i]) * stride
    _sum_scores(down, across, stride, letters, i, start, end, out)
    return out


@routine
def _sum_scores(
    down: Pointer, across: Pointer, stride: int, letters: int, i: int, start: int, end: int, out: Pointer
) -> None:
    weights, features, count = out + stride, v.recast(out + (stride + SLOTS), np.int32), 0
    factor = down[STRENGTH * stride + i] / (down[FILLED * stride + i] + np.float32(TINY))
    for letter in range(letters + 1):
        weights[count], features[count] = down[letter * stride + i] * factor, TABLE + letter
        count += down[letter * stride + i] > 0
    weights[count], features[count] = down[RARITY * stride + i], TABLE + EXTRA
    count += weights[count] > 0
    for j in range(start, end, _SUMMED_LANES):
        summed = v.splat(np.float32(0), _SUMMED_LANES)
        for k in range(count):
            summed = v.multiply_add(v.load(across + (features[k] * stride + j), _SUMMED_LANES), weights[k], summed)
        v.store(out + j, summed)
