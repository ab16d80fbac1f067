"""Counts the identities on ClustalW's path through one pair's box, by Myers and Miller's halving.

`reference.clustalw_identities` states the result. Cell (i, j) has used i letters of `a` and j of `b`. A band, the first
and last column of each row, may be given if it holds every best local path. It serves any box whose two corners are on
those paths. But beside a gap that crosses a halving line, ClustalW opens other gaps for nothing, and may leave them.
"""

from typing import Any

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, GAP
from gpubio_kernels.vector import Pointer
from gpubio_kernels.vector.scans import greatest_up_to

NEVER = -(1 << 29)
LANES = 8
BOX = 7  # integers for each box that waits
MOST_BOXES = 64
_MOST_BOUNDED = 40  # rows of a box that is tried for having no gap
_TOP, _BOTTOM, IN_BAND = 1, 2, 3  # which corners of a box lead along the band
# One pair's local scores among those of a vector of pairs: the first, the number of lanes, the length of the sequence
# that they share, and whether that is `b`. They lie in strips of four positions of the other sequence.
Kept = tuple[Pointer, int, int, bool]


@inline
def kept_score(kept: Kept, i: int, j: int) -> Any:
    scores, lanes, length, flipped = kept
    row, position = (j, i + 3) if flipped else (i, j + 3)
    return np.int64(scores[(((position >> 2) * (length + 1) + row) * 4 + (position & 3)) * lanes])


@routine
def best_cell(
    a: Pointer, n: int, b: Pointer, m: int, step: int, matrix: Pointer, opening: int, extension: int, row: Pointer
) -> tuple[int, int]:
    """Where the first of the best local alignments ends, with letters read in steps of `step`."""
    greatest, end_i, end_j = 0, 0, 0
    for j in range(2 * m):
        row[j] = 0
    for i in range(n):
        scores, diagonal, along = matrix + a[i * step] * CODES, 0, 0
        for j in range(m):
            above, down = row[2 * j], row[2 * j + 1]
            own = max(diagonal + scores[b[j * step]], down, 0)
            best = max(own, along)
            if best > greatest:
                greatest, end_i, end_j = best, i + 1, j + 1
            row[2 * j], row[2 * j + 1] = best, max(down, best - opening) - extension
            diagonal, along = above, max(along, own - opening) - extension
    return end_i, end_j


@routine
def _sweep_band(
    a: Pointer,
    b: Pointer,
    band: Pointer,
    origin: int,
    step: int,
    rows: int,
    width: int,
    first: int,
    matrix: Pointer,
    opening: int,
    extension: int,
    best: Pointer,
    down: Pointer,
) -> None:
    """From a corner in column `origin`, leave the last row's best scores, and the best that end in a vertical gap."""
    near, far = (0, 1) if step > 0 else (1, 0)
    low, high = 0, min((band[far] - origin) * step, width)
    for k in range(high + 1):
        best[k], down[k] = -first - k * extension if k else 0, NEVER
    for i in range(rows):
        band += 2 * step
        start, end = max((band[near] - origin) * step, 0), min((band[far] - origin) * step, width)
        for k in range(high + 1, end + 1):
            best[k] = down[k] = NEVER
        scores, along, diagonal = matrix + a[i * step] * CODES, NEVER, best[start - 1] if start > low else NEVER
        if start == 0:
            diagonal = best[0]
            best[0] = down[0] = -first - (i + 1) * extension
            along = best[0] - opening - extension
        for k in range(max(start, 1), end + 1):
            skipped = max(down[k], best[k] - opening) - extension
            own = max(diagonal + scores[b[(k - 1) * step]], skipped)
            diagonal, best[k], down[k] = best[k], max(own, along), skipped
            along = max(along, own - opening) - extension
        low, high = start, end


@routine
def _sweep(
    a: Pointer,
    step: int,
    rows: int,
    table: Pointer,
    stride: int,
    width: int,
    first: int,
    opening: int,
    extension: int,
    best: Pointer,
    down: Pointer,
) -> None:
    """The same for a whole box. `table` has a row of scores for each letter of `a`."""
    zero = v.splat(np.int32(0), LANES)
    for k in range(width + LANES):
        best[k], down[k] = -first if k else 0, NEVER
    # Cell (i, k) is kept (i + k) extensions too high, which makes it free to extend a gap.
    for i in range(rows):
        scores, before = table + a[i * step] * stride, zero + best[0]
        best[0], carry = -first, zero - first
        for k in range(1, width + 1, LANES):
            above = v.load(best + k, LANES)
            skipped = v.maximum(v.load(down + k, LANES), above - opening)
            own = v.maximum(v.shift_up(above, before, 1) + v.load(scores + (k - 1), LANES), skipped)
            run = greatest_up_to(own)
            v.store(best + k, v.maximum(v.maximum(run, carry) - opening, own))
            v.store(down + k, skipped)
            before, carry = above, v.maximum(v.splat(v.lane(run, LANES - 1), LANES), carry)
    down[0] = best[0]
    for k in range(width + 1):
        best[k] -= (rows + k) * extension
        down[k] -= (rows + k) * extension


@inline
def _is_forced(band: Pointer, i: int, j: int) -> bool:
    """Whether every best path passes this cell, and leaves it diagonally."""
    return band[2 * i] == j == band[2 * i + 1] and j < band[2 * i + 2]


@inline
def _is_diagonal(band: Pointer, left: int, size: int) -> bool:
    i = 0
    while i < size and band[2 * i + 1] <= left + i < band[2 * i + 2]:
        i += 1
    return i == size


@inline
def _needs_no_gap(a: Pointer, b: Pointer, size: int, matrix: Pointer, spare: int) -> bool:
    """Whether the diagonal comes within `spare` of the best that the letters of `a` can score."""
    for i in range(size):
        spare += matrix[a[i] * CODES + b[i]] - matrix[CODES * CODES + a[i]]
    return spare > 0


@inline
def _lone_match(letter: int, b: Pointer, width: int, first: int, last: int, matrix: Pointer, extension: int) -> bool:
    """Whether one letter is aligned to the same letter."""
    greatest, same = -first - last - 2 * extension, False
    for j in range(width):
        score = matrix[letter * CODES + b[j]] - (j > 0) * first - (j < width - 1) * last
        if score > greatest:
            greatest, same = score, b[j] == letter and letter != GAP
    return same


@inline
def _stays_in_gap(kept: Kept, band: Pointer, top: int, left: int, bottom: int, right: int, extension: int) -> bool:
    """Whether, at a corner within a best path's vertical gap, that gap beats any horizontal one when both open free."""
    vertical, i = NEVER, bottom
    while i >= top and band[2 * i + 1] >= right:
        vertical, i = max(vertical, kept_score(kept, i, right) - (bottom - i) * extension), i - 1
    j = left
    while j < right and kept_score(kept, bottom, j) - (right - j) * extension < vertical:
        j += 1
    return j == right


@inline
def push(boxes: Pointer, top: int, left: int, height: int, width: int, first: int, last: int, corners: int) -> None:
    """`first` and `last` are the costs of opening a gap at the two corners."""
    boxes[0], boxes[1], boxes[2], boxes[3] = top, left, height, width
    boxes[4], boxes[5], boxes[6] = first, last, corners


@routine
def count_identities(
    kept: Kept,
    a: Pointer,
    b: Pointer,
    m: int,
    band: Pointer,
    matrix: Pointer,
    opening: int,
    extension: int,
    table: Pointer,
    boxes: Pointer,
    work: Pointer,
) -> int:
    """For the one box in `boxes`. `work` has room for ``4 * (m + 2 * LANES)``.

    After its rows, `matrix` has each letter's greatest score. `table` has each letter's score, plus two extensions,
    against `b` and then against `b` reversed, in rows of ``2 * m``.
    """
    stride, waiting, count, has_band = m + 2 * LANES, 1, 0, boxes[6] == IN_BAND
    upper, upper_gap, lower, lower_gap = work, work + stride, work + 2 * stride, work + 3 * stride
    while waiting:
        waiting -= 1
        box = boxes + waiting * BOX
        top, left, height, width, first, last, corners = box[0], box[1], box[2], box[3], box[4], box[5], box[6]
        banded = corners == IN_BAND
        if height == 0 or width == 0:
            continue
        if height == 1:
            count += _lone_match(a[top], b + left, width, first, last, matrix, extension)
            continue
        if height == width and (
            _is_diagonal(band + 2 * top, left, height)
            if banded
            else height <= _MOST_BOUNDED and _needs_no_gap(a + top, b + left, height, matrix, first + last)
        ):
            for i in range(height):
                count += a[top + i] == b[left + i] and a[top + i] != GAP
            continue

        half, bottom, right, start, end = height // 2, top + height, left + width, 0, width
        if banded and _is_forced(band, top + half, band[2 * (top + half)]):
            column = band[2 * (top + half)]
            push(box, top, left, half, column - left, first, opening, IN_BAND)
            push(box + BOX, top + half, column, height - half, right - column, opening, last, IN_BAND)
            waiting += 2
            continue
        for step in (1, -1):
            row, column, rows, cost = (top, left, half, first) if step > 0 else (bottom, right, height - half, last)
            letters, best = a + (row - (step < 0)), upper if step > 0 else lower
            if banded:
                others, edges = b + (column - (step < 0)), band + 2 * row
                _sweep_band(
                    letters,
                    others,
                    edges,
                    column,
                    step,
                    rows,
                    width,
                    cost,
                    matrix,
                    opening,
                    extension,
                    best,
                    best + stride,
                )
            else:
                scores = table + (left if step > 0 else 2 * m - right)
                _sweep(letters, step, rows, scores, 2 * m, width, cost, opening, extension, best, best + stride)
        if banded:
            start, end = max(band[2 * (top + half)] - left, 0), min(band[2 * (top + half) + 1] - left, width)
        greatest, cut, crossed = 4 * NEVER, 0, 0
        for j in range(start, end + 1):
            score = upper[j] + lower[width - j]
            if score >= greatest and (
                score > greatest or (upper[j] != upper_gap[j] and lower[width - j] == lower_gap[width - j])
            ):
                greatest, cut = score, j
        for j in range(end, start - 1, -1):
            if upper_gap[j] + lower_gap[width - j] + opening > greatest:
                greatest, cut, crossed = upper_gap[j] + lower_gap[width - j] + opening, j, 1
        row, column, inner = top + half, left + cut, 0 if crossed else opening
        if crossed:
            above, below = banded and _stays_in_gap(kept, band, top, left, row - 1, column, extension), False
        else:
            above = below = banded or (has_band and _is_forced(band, row, column))
        push(box, top, left, half - crossed, cut, first, inner, corners & _TOP | above * _BOTTOM)
        corners = corners & _BOTTOM | below * _TOP
        push(box + BOX, row + crossed, column, height - half - crossed, width - cut, inner, last, corners)
        waiting += 2
    return count
