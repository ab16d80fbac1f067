"""Screens *flat* rows, which have no few large cells to be scanned by, with a matrix product of their bytes.

The product stops at the first segment after which `narrow`'s bound rules out a whole group of rows against a strip of
columns. A pair that is in doubt at the end is multiplied again in 16 bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import LANES, Rows
from gpubio_kernels.coabundance.cpu.narrow import GROUP, OFFSET, SEGMENT, WHOLE_SUMS, Narrow, set_row, slot
from gpubio_kernels.coabundance.cpu.rows import CELL_SCALE
from gpubio_kernels.coabundance.cpu.screen import PANEL, shortlist, size_of
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.vector.products import add_byte_products, multiply_pairs, prefetch

_WORDS = SEGMENT // 4
# The columns that are multiplied at once. A group's sums with them take 12 registers, or 24 of NEON's.
_WIDTH = max(LANES, v.VECTOR_BYTES // 2)
_SLICES = PANEL // _WIDTH
_STEP, _HALVES = 4 * _WIDTH, 2 * _WIDTH  # the bytes of one word of each of them, and its halves


class Flat(NamedTuple):
    """Flat rows, and room for a panel of columns."""

    rows: Narrow  # as `narrow_rows` makes them
    columns: Narrow
    strips: NDArray[np.uint8]  # (_SLICES, segments, _WORDS, _WIDTH, 4) the columns' bytes plus OFFSET
    reserves: NDArray[np.float32]  # (_SLICES, segments, _WIDTH)
    units: NDArray[np.float32]  # likewise
    sums: NDArray[np.float32]  # (GROUP, _WIDTH)

    @classmethod
    def of(cls, rows: Narrow, width: int) -> "Flat":
        segments = -(-width // SEGMENT)
        return cls(
            rows,
            Narrow.empty(PANEL, width),
            v.aligned_empty((_SLICES, segments, _WORDS, _WIDTH, 4), np.uint8),
            v.aligned_empty((_SLICES, segments, _WIDTH), np.float32),
            v.aligned_empty((_SLICES, segments, _WIDTH), np.float32),
            v.aligned_empty((GROUP, _WIDTH), np.float32),
        )


def narrow_rows(rows: Rows, chosen: NDArray[np.int32], floors: NDArray[np.int32]) -> Narrow:
    """The chosen rows, with their floors taken off their reserves."""
    narrow = Narrow.empty(len(chosen), rows.width)
    narrow.reserves[-1:] = -np.inf  # for the rows that only fill the last group
    _fill_rows(narrow, rows, chosen, floors)
    return narrow


def needed_depth(width: int, floor: float) -> int:
    """After about how many samples a group of unrelated rows is ruled out, if their cells are normal.

    Half the squared distance so far, which is a chi-square over `width`, must exceed ``1 - floor``.
    """
    return min(math.ceil((2 + math.sqrt(4 + width * max(1 - floor, 0))) ** 2), width)


@kernel
def _fill_rows(narrow: Any, rows: Any, chosen: Any, floors: Any) -> None:
    segments = narrow.bytes.shape[1]
    for index in range(len(chosen)):
        set_row(narrow, index, rows, np.int64(chosen[index]))
        for segment in range(segments):
            narrow.reserves[index // GROUP, segment, index % GROUP] -= floors[chosen[index]] / CELL_SCALE**2


@inline
def _pointers(narrow: Any) -> Any:
    words = v.recast(v.pointer(narrow.bytes), np.int32)
    return v.pointer(narrow.cells), words, v.pointer(narrow.reserves), v.pointer(narrow.units)


@routine
def fill_strips(flat: Any, columns: Any, theirs: Any, chosen: v.Pointer) -> v.Pointer:
    """Returns the columns' 16-bit rows. If they are flat in their own plan, `theirs`, it has rounded them already."""
    segments, first = flat.strips.shape[1], int(np.int64(theirs.places[chosen[0]]))
    first -= theirs.places[theirs.flat[0]] if len(theirs.flat) else len(theirs.lanes)
    is_rounded = first >= 0
    cells, words, reserves, units = _pointers(theirs.narrow) if is_rounded else _pointers(flat.columns)
    first = max(first, 0)
    for index in range(PANEL):
        strip, lane, column = index // _WIDTH, index % _WIDTH, np.int64(chosen[index])
        if column >= 0 and not is_rounded:
            set_row(flat.columns, index, columns, column)
        place = slot(first + (index if column >= 0 else 0), segments)
        floor = -np.inf if column < 0 else theirs.fine_floors[column] / CELL_SCALE**2 if is_rounded else 0.0
        out = v.recast(v.pointer(flat.strips), np.int32) + (strip * segments * _WORDS * _WIDTH + lane)
        for segment in range(segments):
            flat.reserves[strip, segment, lane] = reserves[place] + floor
            flat.units[strip, segment, lane] = units[place]
            for word in range(_WORDS):
                out[(segment * _WORDS + word) * _WIDTH] = words[place * _WORDS + word]
            place += GROUP
    for at in range(0, flat.strips.size, _STEP):
        v.store(v.pointer(flat.strips) + at, v.load(v.pointer(flat.strips) + at, _STEP) + OFFSET)
    return cells + first * segments * SEGMENT


@inline
def _add_halves(sums: v.Pointer, halves: v.Vec, unit: float, units: v.Vec) -> None:
    whole = halves if WHOLE_SUMS else multiply_pairs(v.reinterpret(halves, np.int16), v.splat(np.int16(1), _HALVES))
    v.store(sums, v.multiply_add(v.convert(whole, np.float32), units * unit, v.load(sums, _WIDTH)))


@inline
def _add_segment(flat: Any, own: int, theirs: int, count: int) -> None:
    """Add the products of the first `count` words of a group's segment, at slot `own`, and a strip's, to the sums."""
    words = v.recast(v.pointer(flat.rows.bytes), np.int32) + own * _WORDS
    biases = v.pointer(flat.rows.biases) + own
    strip = v.pointer(flat.strips) + theirs * _WORDS * _STEP
    a, b, c = v.splat(biases[0], _WIDTH), v.splat(biases[1], _WIDTH), v.splat(biases[2], _WIDTH)
    d, e, f = v.splat(biases[3], _WIDTH), v.splat(biases[4], _WIDTH), v.splat(biases[5], _WIDTH)
    for at in range(count):
        cells = v.load(v.recast(strip, np.int32) + at * _WIDTH, _WIDTH)
        a = add_byte_products(a, cells, v.splat(words[at], _WIDTH))
        b = add_byte_products(b, cells, v.splat(words[at + _WORDS], _WIDTH))
        c = add_byte_products(c, cells, v.splat(words[at + 2 * _WORDS], _WIDTH))
        d = add_byte_products(d, cells, v.splat(words[at + 3 * _WORDS], _WIDTH))
        e = add_byte_products(e, cells, v.splat(words[at + 4 * _WORDS], _WIDTH))
        f = add_byte_products(f, cells, v.splat(words[at + 5 * _WORDS], _WIDTH))
    sums, unit = v.pointer(flat.sums), v.pointer(flat.rows.units) + own
    units = v.load(v.pointer(flat.units) + theirs * _WIDTH, _WIDTH)
    _add_halves(sums, a, unit[0], units)
    _add_halves(sums + _WIDTH, b, unit[1], units)
    _add_halves(sums + 2 * _WIDTH, c, unit[2], units)
    _add_halves(sums + 3 * _WIDTH, d, unit[3], units)
    _add_halves(sums + 4 * _WIDTH, e, unit[4], units)
    _add_halves(sums + 5 * _WIDTH, f, unit[5], units)


@inline
def _estimates(flat: Any, member: int, absolute: bool) -> v.Vec:
    return size_of(v.load(v.pointer(flat.sums) + member * _WIDTH, _WIDTH), absolute)


@inline
def _needed(flat: Any, theirs: int) -> v.Vec:
    """What an estimate plus a row's reserve must reach."""
    return np.float32(0) - v.load(v.pointer(flat.reserves) + theirs * _WIDTH, _WIDTH)


@inline
def _may_match(flat: Any, own: int, theirs: int, absolute: bool) -> Any:
    reserves = v.pointer(flat.rows.reserves) + own
    best = _estimates(flat, 0, absolute) + reserves[0]
    for member in range(1, GROUP):
        best = v.maximum(best, _estimates(flat, member, absolute) + reserves[member])
    return v.any_lane(best >= _needed(flat, theirs))


@inline
def _fine_sum(flat: Any, row: int, columns: v.Pointer, column: int) -> Any:
    length, sums = flat.rows.cells.shape[1], v.splat(np.int32(0), _WIDTH)
    a, b = v.pointer(flat.rows.cells) + row * length, columns + column * length
    for at in range(0, length, _HALVES):
        sums += multiply_pairs(v.load(a + at, _HALVES), v.load(b + at, _HALVES))
    return np.int32(v.total(sums))


@inline
def _judge(
    plan: Any, flat: Any, columns: v.Pointer, first: int, count: int, strip: int, absolute: bool, lists: Any
) -> None:
    """Shortlist the pairs that a group's finished sums leave."""
    segments = flat.strips.shape[1]
    reserves = v.pointer(flat.rows.reserves) + (first * segments + (segments - 1) * GROUP)
    needed = _needed(flat, (strip + 1) * segments - 1)
    for member in range(count):
        row, estimates = v.pointer(plan.flat)[first + member], _estimates(flat, member, absolute)
        bits = np.int64(v.lane_bits(estimates + reserves[member] >= needed))
        doubtful = bits & np.int64(v.lane_bits(estimates < np.float32(v.pointer(plan.floors)[row])))
        while doubtful:
            lane = v.lowest_bit(doubtful)
            doubtful &= doubtful - 1
            fine = _fine_sum(flat, first + member, columns, strip * _WIDTH + lane)
            bits ^= np.int64((abs(fine) if absolute else fine) < plan.fine_floors[row]) << lane
        for part in range(_WIDTH // LANES):
            shortlist(lists, strip * (_WIDTH // LANES) + part, row, bits >> part * LANES & 0xFFFF)


@routine
def multiply(plan: Any, flat: Any, columns: v.Pointer, count: int, width: int, absolute: bool, lists: Any) -> None:
    """Screen the plan's first `count` flat rows against the strips, whose 16-bit rows are `columns`."""
    segments, first_look = flat.strips.shape[1], (plan.depth - 1) // SEGMENT
    for first in range(0, count, GROUP):
        fine = v.pointer(flat.rows.cells) + first * segments * SEGMENT  # wanted if a pair is in doubt
        for strip in range(_SLICES):
            for member in range(GROUP):
                v.store(v.pointer(flat.sums) + member * _WIDTH, v.splat(np.float32(0), _WIDTH))
            for segment in range(segments):
                own, theirs = first * segments + segment * GROUP, strip * segments + segment
                prefetch(fine)
                prefetch(fine + SEGMENT // 2)
                fine += SEGMENT
                _add_segment(flat, own, theirs, min((width + 3) // 4 - segment * _WORDS, _WORDS))
                if segment >= first_look and not _may_match(flat, own, theirs, absolute):
                    break
            else:
                _judge(plan, flat, columns, first, min(GROUP, count - first), strip, absolute, lists)
