"""Rules out pairs of a row and a panel of columns, in 16-bit integers. What is left goes on `Shortlists`.

Most rows are *scanned*: their largest cells are multiplied with the panel, until the rest could not lift any column to
the row's floor. A row that would need too many cells for that is left to `flat`.

Before that, the same product is taken with the *peaks* of `SPAN` panels: each strip's largest cell in each sample. As
neighbouring columns peak in the same samples, that alone rules out most panels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import LANES, Rows, padded
from gpubio_kernels.coabundance.cpu.rows import CELL_SCALE, HEAD, SAMPLE, SLACK, STEP, WEIGHT
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.vector.products import multiply_high, prefetch

PANEL = 128  # columns
STRIPS = PANEL // LANES
SPAN = PANEL // STRIPS  # panels, whose strips' peaks make one panel
_QUARTER = PANEL // 4  # a cache line of one sample's cells
MASKS_AT_ONCE = 64
_PREFETCHED = 256  # cells
_AHEAD = 8  # rows whose heads are being fetched


class Shortlists(NamedTuple):
    """For each strip of `LANES` columns, the rows that may match: a row's number times 65536, plus a bit per column."""

    counts: NDArray[np.int64]  # (STRIPS,)
    entries: NDArray[np.uint32]  # (STRIPS, rows)


@inline
def shortlist(lists: Any, strip: int, row: int, bits: Any) -> None:
    lists.entries[strip, lists.counts[strip]] = (np.int64(row) << 16) | np.int64(bits)
    lists.counts[strip] += bits != 0


@inline
def rounded_cell(value: float, mean: float) -> Any:
    return np.int16(np.int32(np.rint((value - mean) * CELL_SCALE)))


@inline
def prefetch_row(rows: Any, row: int) -> None:
    """Start to fetch a row's first cells, after which the CPU goes on by itself."""
    start = rows.starts[row]
    for at in range(start, min(rows.starts[row + 1], start + _PREFETCHED), 32):
        for line in range(4):
            prefetch(v.pointer(rows.values) + (at + 8 * line))
        prefetch(v.pointer(rows.samples) + at)


@inline
def _rounded_column(columns: Any, chosen: v.Pointer, left: int, out: v.Pointer) -> Any:
    """Round the cells of the first of `left` chosen columns. Returns their samples, and their number."""
    prefetch_row(columns, max(chosen[min(2, left - 1)], 0))
    start, mean = columns.starts[chosen[0]], columns.offsets[chosen[0]] * (1 / np.sqrt(columns.width))
    values, count = v.pointer(columns.values) + start, columns.starts[chosen[0] + 1] - start
    for at in range(count):
        out[at] = rounded_cell(values[at], mean)
    return v.pointer(columns.samples) + start, count


@routine
def fill_panel(columns: Any, chosen: v.Pointer, panel: Any, rounded: v.Pointer) -> None:
    """Set ``panel[sample, lane]`` to the centred unit rows of the chosen columns. A choice of -1 gives zeros."""
    cells, root = v.pointer(panel), 1 / np.sqrt(columns.width)
    for lane in range(PANEL):
        prefetch(v.pointer(columns.starts) + chosen[lane])
        cells[lane] = rounded_cell(0.0, columns.offsets[chosen[lane]] * root) if chosen[lane] >= 0 else 0
    empty = v.load(cells, PANEL)
    for sample in range(len(panel)):
        v.store(cells + sample * PANEL, empty)
    for lane in range(PANEL):
        if chosen[lane] >= 0:
            samples, count = _rounded_column(columns, chosen + lane, PANEL - lane, rounded)
            for at in range(count):
                cells[np.int64(samples[at]) * PANEL + lane] = rounded[at]


@inline
def size_of(sums: v.Vec, absolute: bool) -> v.Vec:
    return v.maximum(sums, 0 - sums) if absolute else sums


@inline
def _product(cells: v.Pointer, head: v.Pointer, lanes: Any) -> v.Vec:
    return multiply_high(v.load(cells + np.int64(np.uint16(head[SAMPLE])) * PANEL, lanes), head[WEIGHT])


def peaks_of(columns: Rows, lanes: NDArray[np.int32]) -> NDArray[np.int16]:
    """``peaks[span, sample, strip * SPAN + panel]`` is the size of that strip's largest cell, as in `fill_panel`."""
    peaks = v.aligned_empty((-(-len(lanes) // (SPAN * PANEL)), padded(columns.width), PANEL), np.int16)
    _fill_spans(columns, lanes, peaks, np.empty(peaks.shape[1], np.int16))
    return peaks


@kernel
def _fill_spans(columns: Any, lanes: Any, peaks: Any, rounded: Any) -> None:
    for span in range(len(peaks)):
        panels = min(SPAN, len(lanes) // PANEL - span * SPAN)
        _fill_peaks(columns, v.pointer(lanes) + span * SPAN * PANEL, panels, peaks[span], v.pointer(rounded))


@routine
def _fill_peaks(columns: Any, chosen: v.Pointer, panels: int, peaks: Any, rounded: v.Pointer) -> None:
    cells, root = v.pointer(peaks), 1 / np.sqrt(columns.width)
    for lane in range(PANEL):
        cells[lane] = 0
    for place in range(panels * PANEL):
        if chosen[place] >= 0:
            lane, absent = place // LANES % STRIPS * SPAN + place // PANEL, columns.offsets[chosen[place]] * root
            cells[lane] = max(cells[lane], abs(rounded_cell(0.0, absent)))
    empty = v.load(cells, PANEL)
    for sample in range(len(peaks)):
        v.store(cells + sample * PANEL, empty)
    for place in range(panels * PANEL):
        if chosen[place] >= 0:
            own = cells + (place // LANES % STRIPS * SPAN + place // PANEL)
            samples, count = _rounded_column(columns, chosen + place, panels * PANEL - place, rounded)
            for at in range(count):
                cell = own + np.int64(samples[at]) * PANEL
                cell[0] = max(cell[0], abs(rounded[at]))


@routine
def look_at_peaks(plan: Any, count: int, peaks: Any, masks: Any) -> None:
    """Give each of the first `count` scanned rows a bit for each panel that its leading cells do not rule out."""
    script, cells = v.pointer(plan.script), v.pointer(peaks)
    for index in range(count):
        length, limit, lead = np.int64(script[0]), script[1], script + 2
        script, sums = lead + 2 * length, v.splat(np.int16(0), PANEL)
        for at in range(length):
            sizes = v.load(cells + np.int64(np.uint16(lead[2 * at + SAMPLE])) * PANEL, PANEL)
            sums = v.add_saturating(sums, multiply_high(sizes, abs(lead[2 * at + WEIGHT])))
        half = v.maximum(v.part(sums, 0, 64), v.part(sums, 64, 64))
        quarter = v.maximum(v.part(half, 0, 32), v.part(half, 32, 32))
        masks[index] = v.lane_bits(v.maximum(v.part(quarter, 0, SPAN), v.part(quarter, SPAN, SPAN)) >= limit)


@routine
def rows_left(plan: Any, masks: Any, count: int, panel: int, before: int, alive: Any) -> int:
    """List those of the first `count` scanned rows that have this panel's bit, and a place less than `before`."""
    found = 0
    for first in range(0, count, MASKS_AT_ONCE):
        bits = v.lane_bits(v.load(v.pointer(masks) + first, MASKS_AT_ONCE) & (1 << panel) != 0)
        bits &= ~np.uint64(0) >> np.uint64(max(first + MASKS_AT_ONCE - count, 0))
        while bits:
            index = first + v.lowest_bit(bits)
            bits &= bits - np.uint64(1)
            alive[found] = index
            found += before >= len(plan.lanes) or v.pointer(plan.scanned_places)[index] < before
    return found


@inline
def _first_look(heads: Any, plan: Any, count: int, cells: v.Pointer, absolute: bool, alive: v.Pointer) -> int:
    """Multiplies each listed row's leading cells with the whole panel. Lists in their place the rows that are left."""
    starts, rows, found = v.pointer(plan.script_starts), v.pointer(plan.scanned), 0
    for listed in range(count):
        index = alive[listed]
        soon, later = alive[min(listed + _AHEAD, count - 1)], alive[min(listed + 3 * _AHEAD, count - 1)]
        prefetch(starts + later)
        prefetch(v.pointer(plan.script) + starts[soon])
        prefetch(v.pointer(plan.script) + (starts[soon + 1] - 1))
        prefetch(rows + soon)
        script = v.pointer(plan.script) + starts[index]
        length, limit, lead = np.int64(script[0]), script[1], script + 2
        sums = _product(cells, lead, PANEL)
        for at in range(1, length):
            sums += _product(cells, lead + 2 * at, PANEL)
        sums = size_of(sums, absolute)
        half = v.maximum(v.part(sums, 0, 64), v.part(sums, 64, 64))
        quarter = v.maximum(v.part(half, 0, 32), v.part(half, 32, 32))
        if v.any_lane(v.maximum(v.part(quarter, 0, 16), v.part(quarter, 16, 16)) >= limit):
            quarters = (
                np.int64(v.any_lane(v.part(sums, 0, 32) >= limit))
                | np.int64(v.any_lane(v.part(sums, 32, 32) >= limit)) << 1
                | np.int64(v.any_lane(v.part(sums, 64, 32) >= limit)) << 2
                | np.int64(v.any_lane(v.part(sums, 96, 32) >= limit)) << 3
            )
            alive[found] = np.int64(rows[index]) << 4 | quarters
            prefetch(v.pointer(heads.starts) + rows[index])
            prefetch(v.pointer(plan.coarse_floors) + rows[index])
            found += 1
    return found


@inline
def _second_look(head: v.Pointer, count: int, cells: v.Pointer, floor: int, absolute: bool) -> Any:
    """Goes on through a row's heads, for a quarter of the panel. Returns a bit for each column that may match."""
    sums, bits = v.splat(np.int16(0), _QUARTER), np.uint64(0)
    for _ in range(count // STEP):
        for at in range(STEP):
            sums += _product(cells, head + at * HEAD, _QUARTER)
        head += STEP * HEAD
        slack, sizes = np.int64(head[SLACK - HEAD]), size_of(sums, absolute)
        bits = v.lane_bits(sizes >= np.int16(floor - slack))
        # Where each strip that is left has a likely match, it will have to be settled anyway.
        likely = v.lane_bits(sizes >= np.int16(floor))
        if (likely & 0xFFFF or not bits & 0xFFFF) and (likely >> 16 or not bits >> 16):
            break
    return bits


@routine
def scan(heads: Any, plan: Any, count: int, panel: Any, absolute: bool, alive: Any, lists: Any) -> None:
    """Screen the `count` rows that `rows_left` has listed in `alive`."""
    cells, fields, queue = v.pointer(panel), v.pointer(heads.fields), v.pointer(alive)
    found = _first_look(heads, plan, count, cells, absolute, queue)
    for index in range(found):
        upcoming = fields + heads.starts[queue[min(index + _AHEAD, found - 1)] >> 4] * HEAD
        prefetch(upcoming)
        prefetch(upcoming + 32)
        prefetch(upcoming + 64)
        row, quarters = queue[index] >> 4, np.uint64(queue[index] & 15)
        head, length = fields + heads.starts[row] * HEAD, heads.starts[row + 1] - heads.starts[row]
        while quarters:
            quarter = v.lowest_bit(quarters)
            quarters &= quarters - np.uint64(1)
            bits = _second_look(head, length, cells + quarter * _QUARTER, plan.coarse_floors[row], absolute)
            shortlist(lists, 2 * quarter, row, bits & np.uint64(0xFFFF))
            shortlist(lists, 2 * quarter + 1, row, bits >> np.uint64(16))
