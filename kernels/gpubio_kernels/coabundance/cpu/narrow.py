"""Rounds centred unit rows to 16 bits and again to bytes, and records how much the bytes can be wrong.

Samples go in *segments* of 64, and within those in words of four. A *half* is the first two samples of each of a
segment's words, or the last two. Each segment's bytes have their own unit, such that neither half has a norm over 181.
By Cauchy-Schwarz, the products of two rows' halves then sum to less than 2^15, so they can be added up in 16 bits, even
with wrapping. A CPU that adds products of bytes in 32 bits needs no such limit, and gets finer bytes.

With ``x`` and ``y`` the 16-bit rows over `CELL_SCALE`, and ``p`` and ``q`` their bytes times their units,

    |x . y - (p . q up to the end of any segment)| <= reserve(x) + reserve(y).

A reserve is half the squares that are still to come, as ``|x y| <= (x^2 + y^2) / 2``, plus ``e + e^2 / 2``, where ``e``
is the norm of the rounding errors so far. That is about 0.01, and no row makes it more than 0.06.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.cpu.rows import CELL_SCALE
from gpubio_kernels.coabundance.cpu.screen import rounded_cell
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.vector.host import X86, byte_dots
from gpubio_kernels.vector.products import multiply_pairs

SEGMENT = 64
GROUP = 6  # rows, whose sums with a strip fill the registers
WHOLE_SUMS = byte_dots()  # whether a word's products go to one 32-bit sum, or to a 16-bit sum for each half
LARGEST = 127 if WHOLE_SUMS else 90  # byte. With `OFFSET` added to one side, two products must fit a sum.
OFFSET = LARGEST if X86 else 0  # x86 multiplies unsigned by signed bytes
_HALF_NORM = 1000 if WHOLE_SUMS else 178  # no limit; or 181, less the most that rounding can add


class Narrow(NamedTuple):
    """Rows in groups, with what a group needs for one segment side by side."""

    cells: NDArray[np.int16]  # (rows, segments * SEGMENT)
    bytes: NDArray[np.int8]  # (groups, segments, GROUP, SEGMENT)
    biases: NDArray[np.int32]  # (groups, segments, GROUP) what the sums start from, to cancel `OFFSET`
    reserves: NDArray[np.float32]  # (groups, segments, GROUP)
    units: NDArray[np.float32]  # (groups, segments, GROUP)

    @classmethod
    def empty(cls, rows: int, width: int) -> "Narrow":
        shape = (-(-rows // GROUP), -(-width // SEGMENT), GROUP)
        return cls(
            v.aligned_empty((rows, shape[1] * SEGMENT), np.int16),
            np.zeros((*shape, SEGMENT), np.int8),
            np.zeros(shape, np.int32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
        )


@inline
def slot(index: int, segments: int) -> int:
    """Where a row's first segment is among all groups' rows and segments. The next is `GROUP` further on."""
    return index // GROUP * segments * GROUP + index % GROUP


@inline
def _by_half(a: v.Vec, b: v.Vec) -> v.Vec:
    """The sums of a segment's products, as a lane for each half."""
    sums = multiply_pairs(a, b)
    sixteen = v.part(sums, 0, 16) + v.part(sums, 16, 16)
    eight = v.part(sixteen, 0, 8) + v.part(sixteen, 8, 8)
    four = v.part(eight, 0, 4) + v.part(eight, 4, 4)
    return v.part(four, 0, 2) + v.part(four, 2, 2)


@inline
def _set_cells(rows: Any, row: int, cells: v.Pointer, length: int) -> None:
    start, count, width = rows.starts[row], rows.starts[row + 1] - rows.starts[row], rows.width
    samples, values = v.pointer(rows.samples) + start, v.pointer(rows.values) + start
    mean = rows.offsets[row] / np.sqrt(width)
    if count >= width:
        for sample in range(width):
            cells[sample] = rounded_cell(values[sample], mean)
    else:
        for sample in range(width):
            cells[sample] = rounded_cell(0.0, mean)
        for at in range(count):
            cells[samples[at]] = rounded_cell(values[at], mean)
    for sample in range(width, length):
        cells[sample] = 0


@routine
def set_row(narrow: Any, index: int, rows: Any, row: int) -> None:
    """Make row `index` of `narrow` of a row of `rows` that is not constant."""
    segments = narrow.bytes.shape[1]
    cells, place = v.pointer(narrow.cells) + index * segments * SEGMENT, slot(index, segments)
    _set_cells(rows, row, cells, segments * SEGMENT)
    left, wrong = 0, 0.0
    for segment in range(segments):
        own = v.load(cells + segment * SEGMENT, SEGMENT)
        left += v.total(multiply_pairs(own, own))
    for segment in range(segments):
        own = v.load(cells + segment * SEGMENT, SEGMENT)
        squares, peak = _by_half(own, own), v.greatest(v.maximum(own, 0 - own))
        scale = np.float32(min(LARGEST / max(peak, 1), _HALF_NORM / np.sqrt(max(v.greatest(squares), 1))))
        v.pointer(narrow.units)[place] = unit = 1 / (scale * CELL_SCALE)
        scaled = v.convert(own, np.float32) * scale
        whole = v.convert(scaled + np.float32(128.5), np.int32) - 128
        errors, short = scaled - v.convert(whole, np.float32), v.convert(whole, np.int16)
        v.store(v.pointer(narrow.bytes) + place * SEGMENT, v.convert(short, np.int8))
        bias = _by_half(short, v.splat(np.int16(-OFFSET), SEGMENT))
        halves = v.lane(v.reinterpret(v.convert(bias, np.int16), np.int32), 0)
        v.pointer(narrow.biases)[place] = v.total(bias) if WHOLE_SUMS else halves
        wrong, left = wrong + unit * unit * v.total(errors * errors), left - v.total(squares)
        # The margins are for a 16-bit row's norm, which is at most 1.004, and for sums in float32.
        error = 1.005 * np.sqrt(wrong) + 1e-5 + 1e-7 * segment
        v.pointer(narrow.reserves)[place] = left / (2 * CELL_SCALE**2) + error + error * error / 2
        place += GROUP
