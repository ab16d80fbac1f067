"""ClustalW's merge of two groups: their integer profiles and position-specific gap penalties, and the new columns.

The method is that of Thompson, Higgins and Gibson (1994). Values are rounded where and as ClustalW rounds them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.msa.cpu.clustalw.halving import BOX, LANES, MOST_BOXES
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, GAP, ProfileCosts
from gpubio_kernels.msa.cpu.clustalw.paths import SLOTS, WORK_ROWS, find_matches
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.vector import Pointer

# A group's tally has SLOTS integers for each column: the weight of each letter, and then these.
_RESIDUES, _SPANNING, _FACTORS, _HYDROPHILIC = range(GAP, GAP + 4)
_HYDROPHILIC_RUN = 4


class Group(NamedTuple):
    """Sequences that are aligned to each other."""

    members: NDArray[np.int64]
    width: int


def merge(
    sequences: Sequences,
    columns: NDArray[np.int32],
    weights: NDArray[np.int64],
    larger: Group,
    smaller: Group,
    costs: ProfileCosts,
) -> int:
    """Move the two groups' residues to their `columns` in one alignment, and return its width."""
    longest = max(larger.width, smaller.width) + 2 * LANES
    integers = np.zeros((2 * SLOTS + WORK_ROWS + 6) * longest + BOX * MOST_BOXES, np.int32)
    floats = np.zeros(3 * SLOTS * longest, np.float32)
    return int(_merge(*sequences, columns, weights, *larger, *smaller, *costs, longest, integers, floats))


@routine
def _tally(
    codes: Pointer,
    offsets: Pointer,
    columns: Pointer,
    weights: Pointer,
    members: NDArray[np.int64],
    width: int,
    factors: NDArray[np.int32],
    hydrophilic: Pointer,
    tally: Pointer,
) -> int:
    """Returns the group's weight. A sequence spans the columns from its first residue to its last."""
    total = 0
    for member in members:
        start, end, weight, run = offsets[member], offsets[member + 1], weights[member], 0
        total += weight
        tally[columns[start] * SLOTS + _SPANNING] += 1
        tally[(columns[end - 1] + 1) * SLOTS + _SPANNING] -= 1
        for k in range(start, end):
            column, code = tally + columns[k] * SLOTS, codes[k]
            column[code] += weight
            column[_RESIDUES] += 1
            column[_FACTORS] += factors[code] if len(factors) else 0
            run = (run + 1 if run and columns[k] == columns[k - 1] + 1 else 1) if hydrophilic[code] else 0
            if run >= _HYDROPHILIC_RUN:
                for back in range(_HYDROPHILIC_RUN if run == _HYDROPHILIC_RUN else 1):
                    column[_HYDROPHILIC - back * SLOTS] += 1
    for j in range(1, width):
        tally[j * SLOTS + _SPANNING] += tally[(j - 1) * SLOTS + _SPANNING]
    return total


@routine
def _gaps(tally: Pointer, j: int) -> np.int64:
    return np.int64(tally[j * SLOTS + _SPANNING] - tally[j * SLOTS + _RESIDUES])


@routine
def _penalise(
    tally: Pointer,
    width: int,
    count: int,
    opening: int,
    extension: int,
    reach: int,
    by_residue: bool,
    opens: Pointer,
    extends: Pointer,
) -> None:
    """The costs of gaps at each column, from 1. Both are nothing at the two ends."""
    since = reach + 1
    for j in range(width):
        column, gaps = tally + j * SLOTS, _gaps(tally, j)
        since = 0 if gaps else since + 1
        if gaps:
            cost = int(np.float32(count - gaps) / np.float32(count) * np.float32(opening))
        else:
            factor = np.float32(column[_FACTORS] // count / 100 if by_residue else 1.0)
            cost = int((np.float32(0.5) if 100 * column[_HYDROPHILIC] >= count else factor) * np.float32(opening))
            distance = since
            for ahead in range(1, min(reach, width - j)):  # the farthest gap that starts within reach counts
                if _gaps(tally, j + ahead) and not _gaps(tally, j + ahead - 1):
                    distance = ahead
            if distance <= reach:
                cost = int(cost * (2.0 + 2.0 * (reach - distance) / reach))
        opens[j + 1], extends[j + 1] = max(cost, 1), max(extension // 2 if gaps else extension, 1)
    opens[width] = extends[width] = 0


@routine
def _move(offsets: Pointer, columns: Pointer, members: NDArray[np.int64], targets: Pointer) -> None:
    for member in members:
        for k in range(offsets[member], offsets[member + 1]):
            columns[k] = targets[columns[k]]


@kernel
def _merge(
    code_array: NDArray[np.uint8],
    offset_array: NDArray[np.int64],
    column_array: NDArray[np.int32],
    weight_array: NDArray[np.int64],
    larger: NDArray[np.int64],
    n: int,
    smaller: NDArray[np.int64],
    m: int,
    matrix: NDArray[np.int32],
    opening: int,
    extension: int,
    reach: int,
    factors: NDArray[np.int32],
    hydrophilic: NDArray[np.uint8],
    stride: int,
    integers: NDArray[np.int32],
    floats: NDArray[np.float32],
) -> int:
    codes, offsets, columns = v.pointer(code_array), v.pointer(offset_array), v.pointer(column_array)
    first, second = v.pointer(integers), v.pointer(integers) + SLOTS * stride
    penalties = second + SLOTS * stride  # four rows: the opening and the extension, of each group
    partners, targets, work = penalties + 4 * stride, penalties + 5 * stride, penalties + 6 * stride
    weights, runs, by_residue = v.pointer(weight_array), v.pointer(hydrophilic), len(factors) > 0
    heavy = np.float32(_tally(codes, offsets, columns, weights, larger, n, factors, runs, first))
    light = np.float32(_tally(codes, offsets, columns, weights, smaller, m, factors, runs, second))
    _penalise(first, n, len(larger), opening, extension, reach, by_residue, penalties, penalties + stride)
    _penalise(
        second, m, len(smaller), opening, extension, reach, by_residue, penalties + 2 * stride, penalties + 3 * stride
    )

    # The smaller group's letters count in whole tenths. Only those that it has are kept, in the order of `used`.
    scores, tenths, used, letters = v.pointer(floats), v.pointer(floats) + SLOTS * stride, work, 0
    for code in range(GAP):
        row, any_used = tenths + 2 * letters * stride, False
        for j in range(m):
            share = int(np.float32(10) * np.float32(second[j * SLOTS + code]) / light)
            row[j + 1] = row[stride + m - j] = share
            any_used |= share > 0
        if any_used:
            used[letters], letters = code, letters + 1
    for i in range(n):
        summed, sums = v.splat(np.int32(0), CODES), used + SLOTS
        for code in range(GAP):
            if first[i * SLOTS + code]:
                summed += v.load(v.pointer(matrix) + code * CODES, CODES) * first[i * SLOTS + code]
        solid = np.float32(len(larger) - _gaps(first, i)) / np.float32(len(larger))
        v.store(sums, v.convert(v.convert(summed, np.float32) / heavy * solid, np.int32))
        for letter in range(letters):
            scores[(i + 1) * SLOTS + letter] = sums[used[letter]]

    find_matches(scores, n, tenths, m, letters, penalties, stride, work, partners)

    # Between two matches, the smaller group's columns come first. `partners` becomes the larger group's targets.
    width = i = j = 0
    while i < n or j < m:
        match = i
        while match < n and not partners[match]:
            match += 1
        while j < (partners[match] - 1 if match < n else m):
            targets[j], j, width = width, j + 1, width + 1
        while i < match:
            partners[i], i, width = width, i + 1, width + 1
        if match < n:
            partners[i] = targets[j] = width
            i, j, width = i + 1, j + 1, width + 1
    _move(offsets, columns, larger, partners)
    _move(offsets, columns, smaller, targets)
    return width
