"""ClustalW's scores and position-specific gap penalties (Thompson, Higgins and Gibson, 1994)."""

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import routine
from gpubio_kernels.msa.cpu.layout import (
    CLOSE,
    EXTEND,
    FILLED,
    HOST,
    HOST_ADD,
    HOST_EXTEND,
    INSIDE,
    LANES,
    LAST,
    OPEN,
    RARITY,
    RUN,
    SLOTS,
    STRENGTH,
    TABLE,
    TRAIT,
    Penalties,
)
from gpubio_kernels.msa.cpu.sides import at, put
from gpubio_kernels.vector import Pointer

_REACH, _BY_RESIDUE, _UNKNOWN = range(len(Penalties._fields))
_ROUNDING = 1e-5  # a smaller share of a profile is no sequence's
HYDROPHILIC_RUN = 4


@routine
def mark_runs(profile: Pointer, codes: Pointer, length: int, hydrophilic: Pointer, letters: int, weight: float) -> None:
    """Give the RUN slots of one sequence its weight within hydrophilic runs, and 0 elsewhere."""
    run = 0
    for k in range(length):
        run, profile[k * SLOTS + RUN] = run + 1 if codes[k] < letters and hydrophilic[codes[k]] else 0, 0
        for back in range(HYDROPHILIC_RUN if run >= HYDROPHILIC_RUN else 0):
            profile[(k - back) * SLOTS + RUN] = weight


@routine
def penalise(
    side: Pointer,
    stride: int,
    length: int,
    options: Pointer,
    opening: float,
    extension: float,
) -> None:
    """Fill the rows from STRENGTH to HOST_EXTEND. TRAIT holds the residue-specific factors.

    STRENGTH becomes the share of sequences with no inner gap in the column.
    """
    reach, filled, factors = int(options[_REACH]), side + FILLED * stride, side + TRAIT * stride
    solid, behind = side + STRENGTH * stride, side + CLOSE * stride  # the second until the last loop
    since, ahead = reach + 1, reach
    for j in range(1, length + 1):
        solid[j] = 1 - max(side[INSIDE * stride + j] + side[LAST * stride + j] - filled[j], 0)
        since = 0 if solid[j] < 1 - _ROUNDING else since + 1
        behind[j] = since
    for j in range(length, 0, -1):
        ahead = ahead + 1 if behind[j] else 0
        factor = 0.5 if side[RUN * stride + j] > 0 else factors[j] * filled[j] if options[_BY_RESIDUE] else 1.0
        distance = ahead if ahead < reach else int(behind[j])
        if distance == 0:
            factor = solid[j]
        elif distance <= reach:
            factor *= 2 + 2 * (reach - distance) / reach
        side[OPEN * stride + j] = opening * factor
        side[EXTEND * stride + j] = extension * (1.0 if behind[j] else 0.5)
    side[OPEN * stride + length] = side[EXTEND * stride + length] = 0
    for j in range(length + 1):
        inner = 0 < j < length
        side[HOST * stride + j] = side[HOST_EXTEND * stride + j] = inner
        side[HOST_ADD * stride + j] = side[OPEN * stride + j] if inner else 0
        side[RARITY * stride + j] = side[CLOSE * stride + j] = 0


@routine
def keep_tenths(side: Pointer, stride: int, length: int, letters: int) -> None:
    """The smaller group's letters count in whole tenths, so that a rare one scores nothing."""
    for j in range(1, length + 1, LANES):
        for letter in range(letters + 1):
            tenths = v.convert(v.multiply_add(at(side, stride, letter, j), 10.0, 1e-4), np.int32)
            put(side, stride, letter, j, v.convert(tenths, np.float32) / 10.0)
        put(side, stride, STRENGTH, j, at(side, stride, FILLED, j))


@routine
def average_scores(side: Pointer, stride: int, length: int, letters: int, matrix: Pointer, options: Pointer) -> None:
    """Each letter's mean score against each column of the larger group, times its STRENGTH. A gap scores zero."""
    for j in range(0, length + 1, LANES):
        solid = at(side, stride, STRENGTH, j)
        for row in range(letters):
            summed = at(side, stride, letters, j) * options[_UNKNOWN]
            for letter in range(letters):
                summed = v.multiply_add(at(side, stride, letter, j), matrix[row * letters + letter], summed)
            put(side, stride, TABLE + row, j, summed * solid)
        put(side, stride, TABLE + letters, j, at(side, stride, FILLED, j) * options[_UNKNOWN] * solid)
