"""Sets aside the columns that few sequences use, and puts them back into the path.

A large profile has a rare insertion between almost any two columns. Left in, they would cost time, and every sequence
would have to pay for passing them.
"""

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.layout import BOTH, FIRST, LAST, LEFT, RIGHT, RUN, SLOTS
from gpubio_kernels.vector import Pointer


@inline
def _filled(column: Pointer) -> float:
    return v.total(v.load(column, 16)) + v.total(v.load(column + 16, 4)) + column[20]


@routine
def thin(
    profile: Pointer, length: int, weight: float, least: float, fragments: float, out: Pointer, kept: Pointer
) -> int:
    """Copy the columns whose occupancy is at least `least`, flag them in `kept`, and return their number."""
    count, span, previous, started, inserted = 0, 0.0, 0.0, 0.0, 0.0
    for j in range(length):
        column, own = profile + j * SLOTS, out + count * SLOTS
        filled = _filled(column)
        span += column[FIRST]
        kept[j] = filled >= least * (weight + (span - weight) * fragments) or (count == 0 and j == length - 1)
        span -= column[LAST]
        if kept[j]:
            v.store(own, v.load(column, SLOTS))
            if inserted > 0:
                own[FIRST] += started
                own[RUN] = max(min(previous, filled - own[FIRST]) - inserted, 0.0)
            count, previous, started, inserted = count + 1, filled, 0.0, 0.0
        else:
            started, inserted = started + column[FIRST], max(inserted, np.float64(filled))
            if count:
                own[LAST - SLOTS] += column[LAST]
            else:
                started -= column[LAST]
    return count


@routine
def crowding(profile: Pointer, length: int, weight: float, least: float, fragments: float) -> float:
    """How many runs of columns `thin` would set aside, for each column that it would keep."""
    runs, kept, span, previous = 0, 1, 0.0, True
    for j in range(length):
        column = profile + j * SLOTS
        span += column[FIRST]
        common = _filled(column) >= least * (weight + (span - weight) * fragments)
        span -= column[LAST]
        runs, kept, previous = runs + (previous and not common), kept + common, common
    return runs / kept


@routine
def widen(path: Pointer, length: int, left: Pointer, n: int, right: Pointer, m: int, out: Pointer) -> int:
    """The path over all columns, given which were kept. Unmatched columns move into those set aside nearby."""
    i = j = step = count = 0
    while True:
        skipped_left = skipped_right = 0
        while step < length and path[step] != BOTH:
            skipped_left, skipped_right = skipped_left + (path[step] & LEFT), skipped_right + (path[step] >> 1)
            step += 1
        left_end, right_end = i, j
        while left_end < n and (skipped_left or not left[left_end]):
            skipped_left, left_end = skipped_left - left[left_end], left_end + 1
        while right_end < m and (skipped_right or not right[right_end]):
            skipped_right, right_end = skipped_right - right[right_end], right_end + 1
        leading = count == 0  # what comes before the first match is moved up to it
        while i < left_end or j < right_end:
            surplus = (left_end - i) - (right_end - j) if leading else 0
            if i == left_end or surplus < 0:
                move = RIGHT
            else:
                move = LEFT if j == right_end or surplus > 0 or (left[i] and right[j]) else BOTH
            out[count], count, i, j = move, count + 1, i + (move & LEFT), j + (move >> 1)
        if step == length:
            return count
        out[count], count, i, j, step = BOTH, count + 1, i + 1, j + 1, step + 1
