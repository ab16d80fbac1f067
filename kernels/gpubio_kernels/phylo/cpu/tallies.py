"""Counts joint states for all pairs between a block of rows and a strip of 512 columns.

The strip is turned on its side: a plane holds one bit from each of its sequences, saying whether it has a given state
at a given site. A row's tallies against the whole strip are then the reference's tallies, plus the planes of the sites
where the row gains a state, minus those where it loses one. Planes are summed with carry-save adders, at five logical
operations for 512 pairs, and no bit is ever counted within a word.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.layout import MAX_WEIGHT, STATE, UNKNOWN, Differences, Formula, Sites
from gpubio_kernels.vector import Pointer, Vec

STRIP = 512
_BATCH_TALLIES = 4096  # for each column. Fewer would stay in a nearer cache, but each batch costs time in Python.
_LANES = 32  # of 16 bits in a plane. Column j is bit j // 32 of lane j % 32, which _transpose_bits puts back in order.
_STATES = 5  # planes for a site: one for each base, and one for having any base
_LISTS = 2 * _STATES  # for a row: the sites where it gains each state, and those where it loses it
_GAINS = np.array([0, 2, 4, 6, 9], np.uint8)  # the list for a row's own state; becoming unknown is losing "any base"
_LOSSES = np.array([1, 3, 5, 7, 8], np.uint8)  # and for the reference's state


class _Lists(NamedTuple):
    """Sites by (row, segment, category, list), each as often as its weight, padded to eights with an empty site."""

    starts: NDArray[np.int64]
    sites: NDArray[np.uint16]  # numbered within the segment


class Counter:
    """The tallies of `rows` against one strip of `columns` after another."""

    def __init__(self, rows: Differences, columns: Differences, sites: Sites, formula: Formula) -> None:
        self._columns, self._sites = columns, sites
        self._segments = _cut_segments(sites.weights)
        self._categories, rest = len(sites.totals), formula.tallies - 1
        empty_site = int(np.diff(self._segments).max())
        self._lists = _list_changes(rows, sites, self._segments, empty_site)

        self._targets, self._products = formula.targets(), formula.products()
        self._planes = v.aligned_empty((_STATES, empty_site + 1, _LANES), np.uint16)
        self._planes[:, empty_site] = 0
        self._base = v.aligned_empty((self._categories, rest + 2, STRIP), np.int32)
        self._carries = v.aligned_empty((MAX_WEIGHT + 64, _LANES), np.uint16)
        self._digits = v.aligned_empty((18, _LANES), np.uint16)
        # A single segment's planes serve all rows, so a few rows at a time can be counted and used while in cache.
        few = _BATCH_TALLIES // (self._categories * (rest + 1))
        self.batch = rows.sequences if len(self._segments) > 2 else min(rows.sequences, few)
        self._tallies = v.aligned_empty((self.batch, self._categories, rest + 1, STRIP), np.int32)

    def count(self, first: int, last: int, strip: NDArray[np.int64]) -> NDArray[np.int32]:
        """Rows `first` to `last` against the columns in `strip`, as (row, category, tally, lane).

        The last tally is that of all compared sites. Each strip starts at row 0, and goes on a `batch` at a time.
        """
        tallies, columns, sites = self._tallies[: last - first], self._columns, self._sites
        cursors, ends = columns.starts[strip], columns.starts[strip + 1]
        for segment in range(len(self._segments) - 1):
            if first == 0:
                low, high = self._segments[segment : segment + 2]
                filled = (self._planes, self._base, np.zeros((self._categories, _STATES, _STATES), np.int32))
                _fill_planes(columns.entries, cursors, ends, sites, low, high, self._targets, *filled)
            place = (first, segment, len(self._segments) - 1)
            _sum_planes(
                *self._lists, *place, self._products, self._planes, self._base, self._carries, self._digits, tallies
            )
        return tallies


def _cut_segments(weights: NDArray[np.int32]) -> NDArray[np.int64]:
    """The bounds of runs of sites with at most MAX_WEIGHT sites, and at most that much weight."""
    running, bounds = np.concatenate([[0], np.cumsum(np.maximum(weights, 1))]), [0]
    while len(bounds) == 1 or bounds[-1] < len(weights):
        bounds.append(int(np.searchsorted(running, running[bounds[-1]] + MAX_WEIGHT, "right")) - 1)
    return np.array(bounds, np.int64)


def _list_changes(rows: Differences, sites: Sites, segments: NDArray[np.int64], empty_site: int) -> _Lists:
    sizes = np.zeros(rows.sequences * (len(segments) - 1) * len(sites.totals) * _LISTS, np.int64)
    _sort_changes(rows.starts, rows.entries, sites, segments, sizes, np.empty(0, np.uint16))
    starts = np.concatenate([[0], np.cumsum((sizes + 7) & ~7)])
    listed = np.full(starts[-1] + 1, empty_site, np.uint16)
    _sort_changes(rows.starts, rows.entries, sites, segments, starts[:-1].copy(), listed)
    return _Lists(starts, listed)


@kernel
def _sort_changes(
    starts: NDArray[np.int64],
    entries: NDArray[np.uint32],
    sites: Sites,
    segments: NDArray[np.int64],
    cursors: NDArray[np.int64],
    listed: NDArray[np.uint16],
) -> None:
    """Append each difference to its two lists. With no room in `listed`, only advance the cursors."""
    reference, weights, categories = v.pointer(sites.reference), v.pointer(sites.weights), v.pointer(sites.categories)
    out, per_segment = v.pointer(listed), len(sites.totals) * _LISTS
    for row in range(len(starts) - 1):
        index, end = starts[row], starts[row + 1]
        for segment in range(len(segments) - 1):
            cursor = v.pointer(cursors) + (row * (len(segments) - 1) + segment) * per_segment
            low, high = segments[segment], segments[segment + 1]
            while index < end and v.pointer(entries)[index] >> 4 < high:
                entry = np.int64(v.pointer(entries)[index])
                site, index = entry >> 4, index + 1
                weight, lists = weights[site], cursor + np.int64(categories[site]) * _LISTS
                gain, loss = lists + _GAINS[STATE[entry & 15]], lists + _LOSSES[STATE[reference[site]]]
                gained, lost = gain[0], loss[0]
                gain[0], loss[0] = gained + weight, lost + weight
                if len(listed) and weight == 1:
                    out[gained], out[lost] = site - low, site - low
                elif len(listed):
                    while weight:
                        weight -= 1
                        out[gained + weight], out[lost + weight] = site - low, site - low


@kernel
def _fill_planes(
    entries: NDArray[np.uint32],
    cursors: NDArray[np.int64],
    ends: NDArray[np.int64],
    sites: Sites,
    low: int,
    high: int,
    targets: NDArray[np.uint8],
    planes: NDArray[np.uint16],
    base: NDArray[np.int32],
    scratch: NDArray[np.int32],
) -> None:
    """The strip's planes for sites `low` to `high`, and in `base` its tallies against the reference there."""
    reference, weights, categories = v.pointer(sites.reference), v.pointer(sites.weights), v.pointer(sites.categories)
    stride, compared = planes.shape[1] * _LANES, base.shape[1] - 2
    for state in range(_STATES):
        for site in range(low, high):
            usual = STATE[reference[site]]
            filled = np.uint16(0xFFFF * ((usual == state) != (state == UNKNOWN)))
            v.store(v.pointer(planes) + state * stride + (site - low) * _LANES, v.splat(filled, _LANES))
    for category in range(base.shape[0]):
        for tally in range(base.shape[1]):
            constant = 0
            for state in range(4 if low == 0 else 0):
                if tally == targets[state, state] or tally == compared:
                    constant += sites.totals[category, state]
            for lane in range(STRIP):
                base[category, tally, lane] = constant
    for lane in range(len(cursors)):
        words, bit = v.pointer(planes) + lane % _LANES, np.uint16(1 << lane // _LANES)
        index, end, joint = cursors[lane], ends[lane], v.pointer(scratch)
        while index < end and v.pointer(entries)[index] >> 4 < high:
            entry: Any = np.int64(v.pointer(entries)[index])
            site, index = entry >> 4, index + 1
            own, usual = STATE[entry & 15], STATE[reference[site]]
            words[np.int64(own) * stride + (site - low) * _LANES] ^= bit
            words[np.int64(usual) * stride + (site - low) * _LANES] ^= bit
            joint[(categories[site] * _STATES + usual) * _STATES + own] += weights[site]
        cursors[lane] = index
        for category in range(base.shape[0]):
            for usual in range(UNKNOWN):
                base[category, compared, lane] -= scratch[category, usual, UNKNOWN]
                for own in range(_STATES):
                    base[category, targets[usual, own], lane] += scratch[category, usual, own]
                    base[category, targets[usual, usual], lane] -= scratch[category, usual, own]
                    scratch[category, usual, own] = 0


@inline
def _add_three(a: Vec, b: Vec, c: Vec) -> tuple[Vec, Vec]:
    """The sum and the carry, bit by bit."""
    either = a ^ b
    return either ^ c, (a & b) | (either & c)


@inline
def _plane(planes: Pointer, index: int) -> Vec:
    return v.load(planes + np.int64(index) * _LANES, _LANES)


@inline
def _add_four(ones: Vec, twos: Vec, planes: Pointer, a: int, b: int, c: int, d: int) -> tuple[Vec, Vec, Vec]:
    ones, first = _add_three(_plane(planes, a), _plane(planes, b), ones)
    ones, second = _add_three(_plane(planes, c), _plane(planes, d), ones)
    twos, fours = _add_three(first, second, twos)
    return ones, twos, fours


@inline
def _sum_carries(carries: Pointer, count: int, digits: Pointer) -> None:
    """Sum planes that stand for eight each into binary digits 3 and up, three digits a round."""
    zero = v.splat(np.uint16(0), _LANES)
    for digit in range(3, 16, 3):
        ones = twos = fours = zero
        for index in range(count, (count + 7) & ~7):
            v.store(carries + index * _LANES, zero)
        count = (count + 7) >> 3
        for index in range(count):
            ones, twos, first = _add_four(ones, twos, carries + 8 * index * _LANES, 0, 1, 2, 3)
            ones, twos, second = _add_four(ones, twos, carries + 8 * index * _LANES, 4, 5, 6, 7)
            fours, eights = _add_three(first, second, fours)
            v.store(carries + index * _LANES, eights)
        if count == 1 and not v.any_lane(_plane(carries, 0) != 0):
            count = 0
        v.store(digits + digit * _LANES, ones)
        v.store(digits + (digit + 1) * _LANES, twos)
        v.store(digits + (digit + 2) * _LANES, fours)


@inline
def _swap_bits(a: Vec, b: Vec, shift: int, mask: int) -> tuple[Vec, Vec]:
    moved = ((a >> shift) ^ b) & mask
    return a ^ (moved << shift), b ^ moved


@inline
def _swap_among_four(rows: Pointer, shift: int, wide_mask: int, mask: int) -> None:
    a, c = _swap_bits(_plane(rows, 0), _plane(rows, 2 * shift), 2 * shift, wide_mask)
    b, d = _swap_bits(_plane(rows, shift), _plane(rows, 3 * shift), 2 * shift, wide_mask)
    a, b = _swap_bits(a, b, shift, mask)
    c, d = _swap_bits(c, d, shift, mask)
    v.store(rows, a)
    v.store(rows + shift * _LANES, b)
    v.store(rows + 2 * shift * _LANES, c)
    v.store(rows + 3 * shift * _LANES, d)


@inline
def _transpose_bits(digits: Pointer) -> None:
    """Turn 16 planes of binary digits into 512 numbers."""
    for row in range(4):
        _swap_among_four(digits + row * _LANES, 4, 0x00FF, 0x0F0F)
    for row in range(4):
        _swap_among_four(digits + 4 * row * _LANES, 1, 0x3333, 0x5555)


@kernel
def _sum_planes(
    starts: NDArray[np.int64],
    listed: NDArray[np.uint16],
    first_row: int,
    segment: int,
    segments: int,
    products: NDArray[np.int64],
    planes: NDArray[np.uint16],
    base: NDArray[np.int32],
    scratch: NDArray[np.uint16],
    binary: NDArray[np.uint16],
    tallies: NDArray[np.int32],
) -> None:
    """Add one segment to the tallies. Each of `products` is a tally, a state of the row and a state of the column."""
    carries, digits, (rows, categories, kinds, _) = v.pointer(scratch), v.pointer(binary), tallies.shape
    for row in range(rows):
        for category in range(categories):
            bounds = v.pointer(starts) + (((first_row + row) * segments + segment) * categories + category) * _LISTS
            product = 0
            for tally in range(kinds):
                ones = twos = fours = v.splat(np.uint16(0), _LANES)
                count = excess = 0
                while products[product, 0] == tally:
                    own = 2 * products[product, 1]
                    table = v.pointer(planes) + products[product, 2] * planes.shape[1] * _LANES
                    for losing in range(2):
                        # Adding to the complement subtracts. A carry is then a borrow, which is kept as 1 - borrow.
                        flip = v.splat(np.uint16(-losing), _LANES)
                        for index in range(bounds[own + losing], bounds[own + losing + 1], 8):
                            at = v.pointer(listed) + index
                            ones, twos, first = _add_four(ones, twos, table, at[0], at[1], at[2], at[3])
                            ones, twos, second = _add_four(ones, twos, table, at[4], at[5], at[6], at[7])
                            fours, eights = _add_three(first, second, fours)
                            v.store(carries + count * _LANES, eights ^ flip)
                            count += 1
                        ones, twos, fours = ones ^ 0xFFFF, twos ^ 0xFFFF, fours ^ 0xFFFF
                    excess += bounds[own + 2] - bounds[own + 1]
                    product += 1
                v.store(digits, ones)
                v.store(digits + _LANES, twos)
                v.store(digits + 2 * _LANES, fours)
                _sum_carries(carries, count, digits)
                _transpose_bits(digits)

                out = v.pointer(tallies) + ((row * categories + category) * kinds + tally) * STRIP
                start = v.pointer(base) + (category * base.shape[1] + tally) * STRIP
                for lane in range(0, STRIP, _LANES):
                    change = v.reinterpret(v.load(digits + lane, _LANES) - excess, np.int16)
                    total = v.convert(change, np.int32) + v.load(start + lane, _LANES)
                    v.store(out + lane, total + v.load(out + lane, _LANES) if segment else total)
