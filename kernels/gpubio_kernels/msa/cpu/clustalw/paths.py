"""ClustalW's path through two profiles, by Myers and Miller's halving.

The larger group runs down the rows. A gap opens at the summed penalties of a column of each group, and is free at the
ends. As in ClustalW, the passes from the top and from the bottom take those columns a little differently.
"""

from typing import Any

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.clustalw.halving import BOX, LANES, NEVER, push
from gpubio_kernels.vector import Pointer, Vec
from gpubio_kernels.vector.scans import greatest_up_to

SLOTS = 32  # floats for each row of scores
# For each direction, rows indexed by the number of columns passed: the last one's opening penalty; the summed extension
# penalties; the opening penalty of the boundary; -1 if that is no end; and a pass's best scores and open vertical gaps.
_OPEN, _SUMMED, _HOST, _INNER, _BEST, _DOWN = range(6)
_DIRECTION_ROWS = 6
WORK_ROWS = 2 * _DIRECTION_ROWS


@inline
def _match_scores(own: Pointer, tenths: Pointer, step: int, letters: int) -> Vec:
    """Sums of whole numbers are exact in floats."""
    a = b = c = d = v.splat(np.float32(0), LANES)
    for letter in range(0, letters, 4):
        a = v.multiply_add(v.load(tenths, LANES), own[letter], a)
        b = v.multiply_add(v.load(tenths + step, LANES), own[letter + 1], b)
        c = v.multiply_add(v.load(tenths + 2 * step, LANES), own[letter + 2], c)
        d = v.multiply_add(v.load(tenths + 3 * step, LANES), own[letter + 3], d)
        tenths += 4 * step
    return v.convert((a + b + (c + d)) / 10.0, np.int32)


@inline
def _sweep(
    scores: Pointer,
    n: int,
    tenths: Pointer,
    letters: int,
    penalties: Pointer,
    stride: int,
    side: Pointer,
    corner: int,
    rows: int,
    width: int,
    charged: bool,
    forward: bool,
) -> None:
    """From the row `corner`, and the column at which `side` and `tenths` start. Gaps are `charged` at that corner.

    Going forward a gap is charged where it is entered, and going back where it is left.
    """
    opens, summed, hosts, inner = (
        side + _OPEN * stride,
        side + _SUMMED * stride,
        side + _HOST * stride,
        side + _INNER * stride,
    )
    best, down, zero = side + _BEST * stride, side + _DOWN * stride, v.splat(np.int32(0), LANES)
    for k in range(1, width + LANES):
        spent = opens[1] + k * (summed[1] - summed[0]) if forward else opens[k] + summed[k] - summed[0]
        best[k], down[k] = -(penalties[corner] + spent) if 0 < corner < n else 0, NEVER
    edge = extended = 0
    for passed in range(1, rows + 1):
        boundary = corner + passed if forward else corner - passed
        row = boundary if forward else boundary + 1
        opening, extension, host = penalties[row], penalties[stride + row], penalties[boundary]
        inside, edge_row = -np.int32(0 < boundary < n), corner + 1 if forward else row
        extended += penalties[stride + edge_row]
        before, edge = zero + edge, -(extended + charged * (penalties[edge_row] + hosts[0])) & inner[0]
        carry = zero + (edge + ((summed[0] - forward * (host + opens[1])) & inside))
        for k in range(1, width + 1, LANES):
            above, may = v.load(best + k, LANES), v.load(inner + k, LANES)
            cost = (v.load(hosts + k, LANES) + opening) & may
            skipped = v.maximum(v.load(down + k, LANES), above - cost if forward else above) - (may & extension)
            matched = v.shift_up(above, before, 1) + _match_scores(
                scores + row * SLOTS, tenths + k, 2 * stride, letters
            )
            own = v.maximum(matched, skipped if forward else skipped - cost)
            lengths, cost = v.load(summed + k, LANES) & inside, (v.load(opens + (k + forward), LANES) + host) & inside
            run = greatest_up_to(own + (lengths - cost if forward else lengths))
            v.store(best + k, v.maximum(v.maximum(run, carry) - (lengths if forward else lengths + cost), own))
            v.store(down + k, skipped)
            before, carry = above, v.maximum(v.splat(v.lane(run, LANES - 1), LANES), carry)
    best[0] = down[0] = edge


@inline
def _across(penalties: Pointer, n: int, side: Pointer, stride: int, i: int, j: int, length: int) -> Any:
    """The cost of a gap at row `i` that starts with column `j`."""
    if length <= 0 or not 0 < i < n:
        return 0
    summed = side + _SUMMED * stride
    return np.int64(penalties[i] + side[_OPEN * stride + j] + summed[j + length - 1] - summed[j - 1])


@routine
def find_matches(
    scores: Pointer,
    n: int,
    tenths: Pointer,
    m: int,
    letters: int,
    penalties: Pointer,
    stride: int,
    work: Pointer,
    partners: Pointer,
) -> None:
    """Set the partner of each matched row, as a column from 1.

    `scores` has each row's score for each letter. `tenths` has two rows for each letter: its share of each column,
    and the same reversed. `penalties` has the rows' opening and extension penalties, and then the columns'.
    """
    ahead, back, boxes = work, work + _DIRECTION_ROWS * stride, work + WORK_ROWS * stride
    for side, forward in ((ahead, True), (back, False)):
        running = 0
        for k in range(m + LANES + 1):
            column, boundary = (k, k) if forward else (m + 1 - k, m - k)
            column, boundary = column * (0 <= column <= m), boundary * (0 <= boundary <= m)
            running += penalties[3 * stride + column]
            side[_OPEN * stride + k], side[_SUMMED * stride + k] = penalties[2 * stride + column], running
            side[_HOST * stride + k], side[_INNER * stride + k] = penalties[2 * stride + boundary], -(0 < boundary < m)
    push(boxes, 0, 0, n, m, 0, 0, 0)
    waiting = 1
    while waiting:
        waiting -= 1
        box = boxes + waiting * BOX
        top, left, height, width, first, last = np.int64(box[0]), np.int64(box[1]), box[2], box[3], box[4], box[5]
        if height == 0 or width == 0:
            continue
        if height == 1:
            greatest = -_across(penalties, n, ahead, stride, top + 1, left + 1, width)
            if first and 0 < left < m:
                greatest -= penalties[top + 1] + penalties[stride + top + 1] + ahead[_HOST * stride + left]
            for k in range(0, width, LANES):
                matches = _match_scores(scores + (top + 1) * SLOTS, tenths + (left + k + 1), 2 * stride, letters)
                for j in range(k + 1, min(k + LANES, width) + 1):
                    score = v.lane(matches, j - k - 1) - _across(penalties, n, ahead, stride, top, left + 1, j - 1)
                    score -= _across(penalties, n, ahead, stride, top + 1, left + j + 1, width - j)
                    if score > greatest:
                        greatest, partners[top] = score, left + j
            continue

        half, rest = height // 2, m - left - width
        upper, lower = ahead + left, back + rest
        _sweep(scores, n, tenths + left, letters, penalties, stride, upper, top, half, width, first > 0, True)
        reversed_tenths, bottom = tenths + (stride + rest), top + height
        _sweep(
            scores, n, reversed_tenths, letters, penalties, stride, lower, bottom, height - half, width, last > 0, False
        )
        greatest, cut, crossed, through, through_cut = 4 * NEVER, 0, 0, 4 * NEVER, 0
        for j in range(width + 1):
            up, up_gap, low = upper[_BEST * stride + j], upper[_DOWN * stride + j], lower[_BEST * stride + width - j]
            opening = (penalties[top + half + 1] + upper[_HOST * stride + j]) & upper[_INNER * stride + j]
            low_gap = lower[_DOWN * stride + width - j] - (opening if j < width else 0)
            if up + low > greatest or (up + low == greatest and up != up_gap and low == low_gap):
                greatest, cut = up + low, j
            if up_gap + low_gap + opening >= through:
                through, through_cut = up_gap + low_gap + opening, j
        if through > greatest:
            cut, crossed = through_cut, 1
        push(box, top, left, half - crossed, cut, first, 1 - crossed, 0)
        push(box + BOX, top + half + crossed, left + cut, height - half - crossed, width - cut, 1 - crossed, last, 0)
        waiting += 2
