"""The recurrences of `paths.py`, along a part of one row of the band.

Each exists for the widest vectors and for `LANES`, and gives the same bits in both: maxima are exact in any grouping,
and sums are still grouped by `LANES`. It takes the values that run along the row, and gives them for the next part.
"""

from typing import Any

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline
from gpubio_kernels.msa.cpu.layout import (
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
    WIDE,
)
from gpubio_kernels.vector import Vec
from gpubio_kernels.vector.scans import from_earlier, from_later, greatest_from, greatest_up_to

# Rows of scratch space. The first two alternate, as do those from GAINED, and scoring takes the last two.
MATCH, SKIP, BEST, GAINED, SCORES = 2, 3, 4, 5, 7
WORK_ROWS = 9
SKIP_EXTENDS, AFTER_SKIP, AFTER_RUN, RUN_OPENS = 1, 2, 4, 8
_ONE, _UNIT = np.float32(127 << 23), np.float32(1 << 23)


@inline
def _power(bits: Vec, factor: float) -> Vec:
    """About 2 ** (bits * factor / _UNIT): a float's bits are linear between powers of two."""
    return v.reinterpret(v.convert(v.multiply_add(bits, factor, _ONE), np.int32), np.float32)


def _best(lanes: int) -> Any:
    @inline
    def cells(rows: Any, stride: int, start: int, end: int, earlier: float) -> Any:
        row, across, work, above, here, scores, trace = rows
        opening, closing, extension = -row[OPEN * stride], -row[CLOSE * stride], -row[EXTEND * stride]
        host, host_extend, carry = -row[HOST * stride], row[HOST_EXTEND * stride], v.splat(earlier, lanes)
        matches, skips, none = work + MATCH * stride, work + SKIP * stride, v.splat(np.int32(0), lanes)
        for j in range(start, end, lanes):
            column, skipped = across + j, v.load(skips + j, lanes)
            match, hosts = (
                v.load(above + (j - 1), lanes) + v.load(scores + j, lanes),
                v.load(column + HOST * stride, lanes),
            )
            opened = v.multiply_add(hosts, opening, v.load(matches + j, lanes))
            skip = v.multiply_add(v.load(column + HOST_EXTEND * stride, lanes), extension, v.maximum(skipped, opened))
            closed = v.multiply_add(hosts, closing, skip)
            before = v.maximum(closed, match)
            summed = v.load(column + SUMMED * stride, lanes) * host_extend
            leaving = v.multiply_add(v.load(column + (OPEN * stride + 1), lanes), host, before) + summed
            run = greatest_up_to(leaving)
            run, carry = v.maximum(run, carry), v.maximum(v.splat(v.lane(run, lanes - 1), lanes), carry)
            after = v.multiply_add(v.load(column + CLOSE * stride, lanes), host, run - summed)
            v.store(here + j, v.maximum(after, before))
            v.store(matches + j, match)
            v.store(skips + j, skip)
            flags = v.where(skipped > opened, SKIP_EXTENDS, none) | v.where(closed > match, AFTER_SKIP, none)
            flags = flags | v.where(after > before, AFTER_RUN, none) | v.where(leaving == run, RUN_OPENS, none)
            v.store(trace + j, v.convert(flags, np.uint8))
        return v.lane(carry, 0)

    return cells


def _forward(lanes: int) -> Any:
    @inline
    def cells(rows: Any, stride: int, start: int, end: int, earlier: tuple[float, float]) -> Any:
        row, across, work, above, here, scores, kept_odds, kept_matches = rows
        unit, matches, skips = -_UNIT, work + MATCH * stride, work + SKIP * stride
        opening, closing, extension = row[OPEN * stride] * unit, row[CLOSE * stride] * unit, row[EXTEND * stride] * unit
        host, host_extend = row[HOST * stride] * unit, row[HOST_EXTEND * stride] * unit
        carry, greatest = v.splat(earlier[0], lanes), v.splat(earlier[1], lanes)
        for j in range(start, end, lanes):
            column, odds = across + j, _power(v.load(scores + j, lanes), _UNIT)
            match, hosts = v.load(above + (j - 1), lanes) * odds, v.load(column + HOST * stride, lanes)
            skip = v.multiply_add(v.load(matches + j, lanes), _power(hosts, opening), v.load(skips + j, lanes))
            skip *= _power(v.load(column + HOST_EXTEND * stride, lanes), extension)
            before = v.multiply_add(skip, _power(hosts, closing), match)
            leaving = before * _power(v.load(column + (OPEN * stride + 1), lanes), host)
            stay = _power(v.load(column + EXTEND * stride, lanes), host_extend)
            run, stay = v.multiply_add(from_earlier(leaving, 0, 1), stay, leaving), stay * from_earlier(stay, 1, 1)
            run, stay = v.multiply_add(from_earlier(run, 0, 2), stay, run), stay * from_earlier(stay, 1, 2)
            run, stay = v.multiply_add(from_earlier(run, 0, 4), stay, run), stay * from_earlier(stay, 1, 4)
            if lanes > LANES:
                carry = v.shift_up(v.splat(v.lane(v.multiply_add(carry, stay, run), LANES - 1), lanes), carry, LANES)
            run = v.multiply_add(carry, stay, run)
            carry = v.splat(v.lane(run, lanes - 1), lanes)
            after = v.multiply_add(run - leaving, _power(v.load(column + CLOSE * stride, lanes), host), before)
            greatest = v.maximum(after, greatest)
            v.store(here + j, after)
            v.store(matches + j, match)
            v.store(skips + j, skip)
            v.store(kept_odds + j, odds)
            v.store(kept_matches + j, match)
        return v.lane(carry, 0), v.greatest(greatest)

    return cells


def _backward(lanes: int) -> Any:
    @inline
    def cells(rows: Any, stride: int, start: int, end: int, later: tuple[float, float, float]) -> Any:
        row, across, work, below, here, kept_odds, kept_matches, trace, root, eagerness = rows
        unit, skips, bests, none = -_UNIT, work + SKIP * stride, work + BEST * stride, v.splat(np.int32(0), lanes)
        opening, closing, worth = row[OPEN * stride + 1] * unit, row[CLOSE * stride] * unit, row[GAIN * stride]
        extension, host = row[EXTEND * stride] * unit, row[HOST * stride] * unit
        host_extend, carry = row[HOST_EXTEND * stride] * unit, v.splat(later[0], lanes)
        greatest, best_carry = v.splat(later[1], lanes), v.splat(later[2], lanes)
        for j in range(end - lanes, start - 1, -lanes):
            column, after = across + j, v.load(below + (j + 1), lanes)
            closed = after * _power(v.load(column + CLOSE * stride, lanes), host)
            stay = _power(v.load(column + (EXTEND * stride + 1), lanes), host_extend)
            run, stay = v.multiply_add(from_later(closed, 0, 1), stay, closed), stay * from_later(stay, 1, 1)
            run, stay = v.multiply_add(from_later(run, 0, 2), stay, run), stay * from_later(stay, 1, 2)
            run, stay = v.multiply_add(from_later(run, 0, 4), stay, run), stay * from_later(stay, 1, 4)
            if lanes > LANES:
                carry = v.shift_down(v.splat(v.lane(v.multiply_add(carry, stay, run), LANES), lanes), carry, LANES)
            run = v.multiply_add(carry, stay, run)
            carry = v.splat(v.lane(run, 0), lanes)
            before = v.multiply_add(run - closed, _power(v.load(column + (OPEN * stride + 1), lanes), host), after)
            skipping, hosts = v.load(skips + j, lanes), v.load(column + HOST * stride, lanes)
            match = v.multiply_add(skipping, _power(hosts, opening), before)
            skip = v.multiply_add(before, _power(hosts, closing), skipping)
            v.store(skips + j, skip * _power(v.load(column + HOST_EXTEND * stride, lanes), extension))
            v.store(here + j, match * v.load(kept_odds + j, lanes))
            greatest = v.maximum(match, greatest)

            diagonal = v.load(below + (GAINED * stride + j + 1), lanes)
            own = v.maximum(diagonal, v.load(bests + j, lanes))
            best = greatest_from(own)
            best, best_carry = v.maximum(best, best_carry), v.maximum(v.splat(v.lane(best, 0), lanes), best_carry)
            moves = v.where(best > own, RIGHT, v.where(diagonal == own, RIGHT, none) | LEFT)
            v.store(trace + j, v.convert(moves, np.uint8))
            v.store(bests + j, best)
            chance = v.multiply_add(v.load(kept_matches + j, lanes) * root, match * root, eagerness)
            gains = v.load(column + GAIN * stride, lanes) * worth
            v.store(here + (GAINED * stride + j), v.multiply_add(chance, gains, best))
        return v.lane(carry, 0), v.greatest(greatest), v.lane(best_carry, 0)

    return cells


def _whole_row(make: Any, backwards: bool = False) -> Any:
    """Wide vectors for as far as they fit, and then a narrow one."""
    wide, narrow = make(WIDE), make(LANES)

    @inline
    def cells(rows: Any, stride: int, start: int, end: int, running: Any) -> Any:
        odd = (end - start) % WIDE
        running = wide(rows, stride, start + odd * backwards, end - odd * (not backwards), running)
        if WIDE > LANES and odd:
            first = start if backwards else end - LANES
            running = narrow(rows, stride, first, first + LANES, running)
        return running

    return cells


best_row, forward_row, backward_row = _whole_row(_best), _whole_row(_forward), _whole_row(_backward, backwards=True)
