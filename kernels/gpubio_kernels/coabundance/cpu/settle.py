"""Computes r for shortlisted pairs, with the float64 arithmetic that `coabundance.arrays` lays down."""

from typing import Any

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import LANES
from gpubio_kernels.coabundance.cpu.screen import PANEL, STRIPS, prefetch_row
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.vector.products import prefetch

FORWARD, BACKWARD, TRIANGLE = range(3)  # how a pair is written: as found, swapped, or with the lesser number first
_AHEAD, _FETCHED = 16, 3  # rows whose places, and whose cells, are being fetched


@inline
def _spread(columns: Any, chosen: v.Pointer, lanes: Any, strip: v.Pointer, clear: bool) -> None:
    """Write the chosen columns that have a bit in `lanes` to ``strip[sample, lane]``, or clear them."""
    samples, values = v.pointer(columns.samples), v.pointer(columns.values)
    for lane in range(LANES):
        if lanes >> lane & 1:
            for at in range(columns.starts[chosen[lane]], columns.starts[chosen[lane] + 1]):
                strip[np.int64(samples[at]) * LANES + lane] = 0.0 if clear else values[at]


@inline
def _add_cell(rows: Any, at: int, strip: v.Pointer, sums: v.Vec) -> v.Vec:
    cells = v.load(strip + np.int64(v.pointer(rows.samples)[at]) * LANES, LANES)
    return v.multiply_add(cells, v.pointer(rows.values)[at], sums)


@inline
def _full_sum(a: v.Pointer, b: v.Pointer, count: int) -> float:
    sums = v.splat(0.0, LANES)
    for at in range(0, count, LANES):
        sums = v.multiply_add(v.load(a + at, LANES), v.load(b + at, LANES), sums)
    return v.total(sums)


@inline
def _three_full_sums(row: v.Pointer, a: v.Pointer, b: v.Pointer, c: v.Pointer, count: int) -> Any:
    first = second = third = v.splat(0.0, LANES)
    for at in range(0, count, LANES):
        cells = v.load(row + at, LANES)
        first = v.multiply_add(cells, v.load(a + at, LANES), first)
        second = v.multiply_add(cells, v.load(b + at, LANES), second)
        third = v.multiply_add(cells, v.load(c + at, LANES), third)
    return v.total(first), v.total(second), v.total(third)


@inline
def _packed(row: int, column: int, r_bits: Any, way: int) -> int:
    a, b = np.int64(row), np.int64(column)
    if way == BACKWARD or (way == TRIANGLE and b < a):
        a, b = b, a
    return int(a << 48 | b << 32 | np.int64(r_bits))


@routine
def settle(
    rows: Any,
    plan: Any,
    entries: v.Pointer,
    count: int,
    columns: Any,
    chosen: v.Pointer,
    place: int,
    way: int,
    absolute: bool,
    scratch: Any,
    out: v.Pointer,
) -> int:
    """Write the pairs of one strip's shortlist that reach their row's floor to `out`, and return their number.

    `place` is that of the strip's first column. `scratch` is zero but for its last two rows, and is left so.
    """
    strip, length = v.pointer(scratch), len(scratch) - 2
    offsets, sums = strip + length * LANES, strip + (length + 1) * LANES
    present = full = found = 0
    for lane in range(LANES):
        if chosen[lane] >= 0:
            present |= 1 << lane
            full |= (columns.starts[chosen[lane] + 1] - columns.starts[chosen[lane]] == length) << lane
            offsets[lane] = columns.offsets[chosen[lane]]
    spread, left = np.int64(0), 0
    for index in range(count):
        prefetch(v.pointer(rows.starts) + (entries[min(index + _AHEAD, count - 1)] >> 16))
        row, wanted = np.int64(entries[index]) >> 16, np.int64(entries[index]) & present
        if way == TRIANGLE:
            wanted &= -1 << min(max(plan.places[row] + 1 - place, 0), LANES)
        start, size = rows.starts[row], rows.starts[row + 1] - rows.starts[row]
        values, both_full = v.pointer(rows.values) + start, wanted & full if size == length else 0
        wanted ^= both_full
        prefetch(v.pointer(rows.offsets) + row)
        prefetch(v.pointer(plan.floors) + row)
        if both_full:
            prefetch_row(rows, entries[min(index + 2, count - 1)] >> 16)
        while both_full:
            lane = v.lowest_bit(both_full)
            both_full &= both_full - 1
            one = _full_sum(values, v.pointer(columns.values) + columns.starts[chosen[lane]], length)
            one -= offsets[lane] * rows.offsets[row]
            out[found] = _packed(row, chosen[lane], np.float32(one).view(np.uint32), way)
            found += (abs(one) if absolute else one) >= plan.floors[row]
        entries[left], left, spread = row << 16 | wanted, left + (wanted != 0), spread | wanted
    for index in range(min(left, _FETCHED)):
        prefetch_row(rows, entries[index] >> 16)
    _spread(columns, chosen, spread, strip, False)

    # Each sum waits for its own last term, so two rows go side by side. The first is the one that will end sooner.
    zero, taken = v.splat(0.0, LANES), 0
    entry = other_entry = at = other_at = cells = other_cells = np.int64(0)
    total = other_total = zero
    while taken < left or other_entry:
        entry, cells, total = np.int64(0), np.int64(0), zero
        if taken < left:
            prefetch_row(rows, entries[min(taken + _FETCHED, left - 1)] >> 16)
            entry, taken = np.int64(entries[taken]), taken + 1
            at, cells = rows.starts[entry >> 16], rows.starts[(entry >> 16) + 1] - rows.starts[entry >> 16]
        if not entry or (other_cells < cells if other_entry else taken < left):
            entry, at, cells, other_entry, other_at, other_cells = other_entry, other_at, other_cells, entry, at, cells
            total, other_total = other_total, total
        if not entry:
            continue
        if other_entry:
            for cell in range(cells):
                total = _add_cell(rows, at + cell, strip, total)
                other_total = _add_cell(rows, other_at + cell, strip, other_total)
            other_at, other_cells = other_at + cells, other_cells - cells
        else:
            for cell in range(cells):
                total = _add_cell(rows, at + cell, strip, total)
        row = entry >> 16
        r = total - v.load(offsets, LANES) * rows.offsets[row]
        wanted = entry & np.int64(v.lane_bits((v.maximum(r, 0.0 - r) if absolute else r) >= plan.floors[row]))
        v.store(v.recast(sums, np.float32), v.convert(r, np.float32))
        while wanted:
            lane = v.lowest_bit(wanted)
            wanted &= wanted - 1
            out[found] = _packed(row, chosen[lane], v.recast(sums, np.uint32)[lane], way)
            found += 1
    _spread(columns, chosen, spread, strip, True)
    return found


@routine
def settle_full(
    rows: Any,
    plan: Any,
    flat: int,
    lists: Any,
    columns: Any,
    chosen: v.Pointer,
    place: int,
    way: int,
    absolute: bool,
    scratch: Any,
    out: v.Pointer,
) -> int:
    """As `settle`, for all strips, where the first `flat` flat rows and the panel's columns are full.

    A row meets all its columns in turn, so that it is read once. The lists are left empty.
    """
    partners, done, found = v.pointer(scratch), v.pointer(scratch) + PANEL, 0
    for strip in range(STRIPS):
        done[strip] = 0
    for index in range(flat):
        row, count = np.int64(plan.flat[index]), 0
        for strip in range(STRIPS):
            entry = np.int64(lists.entries[strip, done[strip]])
            if done[strip] < lists.counts[strip] and entry >> 16 == row:
                bits, done[strip] = entry & 0xFFFF, done[strip] + 1
                while bits:
                    lane = strip * LANES + v.lowest_bit(bits)
                    bits &= bits - 1
                    partners[count] = chosen[lane]
                    count += (chosen[lane] >= 0) & (way != TRIANGLE or place + lane > plan.places[row])
        own, length = v.pointer(rows.values) + rows.starts[row], rows.starts[row + 1] - rows.starts[row]
        values, starts = v.pointer(columns.values), v.pointer(columns.starts)
        for at in range(0, count, 3):
            a, b, c = partners[at], partners[min(at + 1, count - 1)], partners[min(at + 2, count - 1)]
            if a == b:
                sums = (_full_sum(own, values + starts[a], length), 0.0, 0.0)
            else:
                sums = _three_full_sums(own, values + starts[a], values + starts[b], values + starts[c], length)
            for which in range(min(3, count - at)):
                r = sums[which] - columns.offsets[partners[at + which]] * rows.offsets[row]
                out[found] = _packed(row, partners[at + which], np.float32(r).view(np.uint32), way)
                found += (abs(r) if absolute else r) >= plan.floors[row]
    for strip in range(STRIPS):
        lists.counts[strip] = 0
    return found
