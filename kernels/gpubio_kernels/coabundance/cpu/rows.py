"""Turns abundances into `Rows`, and lists each row's largest cells, from which its correlations are bounded."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import Rows, padded
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.text.strings import read_only

ONE = 8192  # a correlation of 1, in a sum of weights times a panel's cells
WEIGHT_SCALE, CELL_SCALE = 2 * ONE, 32767
STEP = 8  # a row has a multiple of this many heads
SAMPLE, WEIGHT, SLACK, HEAD = range(4)  # a head's fields, and their number
_MOST_HEADS = 1024
_LAST_TAIL = 0.04  # once so little of a row is left, more heads would hardly rule out more pairs
_BUCKETS = 128
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_SET_BITS, _BIT_COUNTS = np.argsort(-_BITS, kind="stable").astype(np.uint16), _BITS.sum(axis=1)  # of each byte
READ_AS_THEY_ARE = np.uint16, np.int32, np.float32  # float64 holds their values exactly


class Heads(NamedTuple):
    """Each row's cells, largest first. With ``z`` any centred unit row, and in units of 1 / `ONE`,

    ``|r - sum(weight * round(CELL_SCALE * z[sample]) >> 16)| <= slack``, for the sum up to any head and its slack.

    The cells not yet summed can add no more than their centred norm, by Cauchy-Schwarz. The rest is rounding.
    """

    starts: NDArray[np.int64]  # (rows + 1,)
    fields: NDArray[np.int16]  # (heads * HEAD,)


def make_rows(pieces: Iterable[NDArray[Any]], count: int, width: int) -> Rows:
    """The `count` rows that come in these pieces, as their float64 values give them. Their cells must be finite."""
    starts, offsets, done = np.zeros(count + 1, np.int64), np.zeros(count), 0
    samples, values = np.empty(0, np.uint16), np.empty(0)
    for piece in pieces:
        used = int(starts[done])
        if used + len(piece) * padded(width) > len(values):
            # Room for what the rows so far suggest. Pages that are never written cost nothing.
            expected = int(1.2 * used * count / done) if done else 0
            size = min(expected + 2 * len(piece) * padded(width) + used, count * padded(width))
            samples, values = _grown(samples, used, size), _grown(values, used, size)
        piece = read_only(piece if piece.dtype in READ_AS_THEY_ARE else piece.astype(np.float64, copy=False))
        _standardise(piece, starts[done:], samples, values, offsets[done:])
        done += len(piece)
    return Rows(width, starts, samples[: starts[-1]], values[: starts[-1]], offsets)


def _grown(array: NDArray[Any], used: int, size: int) -> NDArray[Any]:
    larger = v.aligned_empty(size, array.dtype)
    larger[:used] = array[:used]
    return larger


@inline
def _extremes(row: v.Pointer, width: int) -> tuple[float, float]:
    low = high = v.splat(row[0], 32)
    for at in range(0, width - 31, 32):
        cells = v.load(row + at, 32)
        low, high = v.minimum(low, cells), v.maximum(high, cells)
    least, greatest = v.least(low), v.greatest(high)
    for at in range(width & -32, width):
        least, greatest = min(least, row[at]), max(greatest, row[at])
    return least, greatest


@inline
def _above(row: v.Pointer, width: int, least: float, samples: v.Pointer) -> int:
    """Lists the samples at which a row is above its minimum, and returns their number."""
    count = 0
    for at in range(0, width - 31, 32):
        bits = v.lane_bits(v.load(row + at, 32) > least)
        for part in range(0, 32, 8):  # without a branch, which would be mispredicted for most vectors
            byte = bits >> np.uint64(part) & np.uint64(255)
            v.store(samples + count, v.load(v.pointer(_SET_BITS) + 8 * np.int64(byte), 8) + (at + part))
            count += _BIT_COUNTS[byte]
    for at in range(width & -32, width):
        samples[count] = at
        count += row[at] > least
    return count


@inline
def _moments(values: v.Pointer, count: int, centre: float) -> tuple[float, float]:
    """The sums of the values' distances from `centre`, and of their squares."""
    sums = squares = v.splat(0.0, 8)
    for at in range(0, count - 7, 8):
        cells = v.load(values + at, 8) - centre
        sums, squares = sums + cells, v.multiply_add(cells, cells, squares)
    total, energy = v.total(sums), v.total(squares)
    for at in range(count & -8, count):
        total, energy = total + (values[at] - centre), energy + (values[at] - centre) ** 2
    return total, energy


@kernel
def _standardise(piece: Any, starts: Any, all_samples: Any, all_values: Any, offsets: Any) -> None:
    width = piece.shape[1]
    for index in range(len(piece)):
        row, start = v.pointer(piece) + index * width, starts[index]
        samples, values = v.pointer(all_samples) + start, v.pointer(all_values) + start
        least, greatest = _extremes(row, width)
        count = _above(row, width, least, samples)
        starts[index + 1] = start + count
        if not count:
            continue
        full = 3 * (width - count) < width
        if full:
            count = width
            for at in range(width):
                samples[at] = at
        base = np.float64(least)
        shrink = 1 / max(np.float64(greatest) - base, 1e-300)  # so that no square overflows or vanishes
        for at in range(count):
            values[at] = (np.float64(row[samples[at]]) - base) * shrink
        centre = _moments(values, count, 0.0)[0] / width if full else 0.0
        total, energy = _moments(values, count, centre)
        scale = 1 / np.sqrt(energy - total * total / width)
        for at in range(count):
            values[at] = (values[at] - centre) * scale
        offsets[index] = total * scale / np.sqrt(width)
        if full:
            starts[index + 1] = start + ((width + 15) & -16)
            for at in range(width, (width + 15) & -16):
                samples[at], values[at] = at, 0.0


def rank(piece: NDArray[np.float64]) -> None:
    """Replace each row's cells by twice their mean rank, less that of its minimum."""
    width = piece.shape[1]
    _rank(piece, np.sort(piece, axis=1), np.empty(width), np.empty(width, np.uint16), np.empty(width, np.int64))


@kernel
def _rank(piece: Any, ordered: Any, ranks: Any, samples: Any, places: Any) -> None:
    width = piece.shape[1]
    for index in range(len(piece)):
        row, least = v.pointer(piece) + index * width, ordered[index, 0]
        count = _above(row, width, least, v.pointer(samples))
        rest, first = v.pointer(ordered) + (index * width + width - count), 0
        for at in range(count):
            first = first if rest[at] == rest[first] else at
            ranks[first] = first + at + 1 + width - count
        # All cells take each step of their binary searches together, so that none waits for a comparison.
        cells, lows, span = v.pointer(samples), v.pointer(places), count
        for at in range(count):
            lows[at] = 0
        while span > 1:
            half = span >> 1
            for at in range(count):
                lows[at] += half & -np.int64(rest[lows[at] + half - 1] < row[cells[at]])
            span -= half
        for at in range(count):
            row[cells[at]] = v.pointer(ranks)[lows[at]]
        at = 0
        if least != 0:
            for sample in range(width):
                if at < count and samples[at] == sample:
                    at += 1
                else:
                    row[sample] = 0.0


def make_heads(rows: Rows) -> Heads:
    most = min(_MOST_HEADS, -(-(rows.width // 2 + 1) // STEP) * STEP)
    room = int(np.minimum(np.diff(rows.starts) + STEP, most).sum())
    heads = Heads(np.zeros_like(rows.starts), np.empty(room * HEAD, np.int16))
    _list_heads(rows, heads, most, np.empty((2, padded(rows.width)), np.int32), np.empty(_BUCKETS + 1, np.int32))
    return heads._replace(fields=heads.fields[: heads.starts[-1] * HEAD])


@inline
def _order_by_size(values: v.Pointer, count: int, buckets: v.Pointer, places: v.Pointer, order: v.Pointer) -> None:
    """A counting sort, largest first. It need only be rough: any order gives true bounds."""
    largest, kinds = 0.0, min(_BUCKETS, 4 * count)
    for at in range(count):
        largest = max(largest, abs(values[at]))
    for bucket in range(kinds + 1):
        places[bucket] = 0
    scale = (kinds - 0.5) / largest
    for at in range(count):
        buckets[at] = kinds - 1 - np.int32(abs(values[at]) * scale)
    for at in range(count):
        places[buckets[at] + 1] += 1
    for bucket in range(kinds):
        places[bucket + 1] += places[bucket]
    for at in range(count):
        order[places[buckets[at]]] = at
        places[buckets[at]] += 1


@kernel
def _list_heads(rows: Any, heads: Any, most: int, scratch: Any, places: Any) -> None:
    order, share = v.pointer(scratch) + scratch.shape[1], 1 / rows.width
    for row in range(len(rows.offsets)):
        start, count, made = rows.starts[row], rows.starts[row + 1] - rows.starts[row], 0
        values, samples = v.pointer(rows.values) + start, v.pointer(rows.samples) + start
        head = v.pointer(heads.fields) + heads.starts[row] * HEAD
        if count:
            _order_by_size(values, count, v.pointer(scratch), v.pointer(places), order)
        total, energy = rows.offsets[row] * np.sqrt(rows.width), 1 + rows.offsets[row] ** 2
        tail = 1.0
        while made % STEP or (made < min(count, most) and tail > _LAST_TAIL):
            value = values[order[made]] if made < count else 0.0
            head[SAMPLE] = samples[order[min(made, count - 1)]]
            head[WEIGHT] = np.int32(np.rint(value * WEIGHT_SCALE))
            total, energy, made = total - value, energy - value * value, made + 1
            tail = np.sqrt(np.float32(max(energy - total * total * share, 0.0)))
            # Each product is rounded down by less than 1. Rounding its two factors costs the sum less than
            # sqrt(made), as |z| = 1 and |u| <= sqrt(3), and that is less than made / 8 + 2.
            head[SLACK] = np.int32(tail * ONE) + made + (made >> 3) + 6
            head += HEAD
        heads.starts[row + 1] = heads.starts[row] + made
