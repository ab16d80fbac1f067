"""ClustalW's scores and position-specific gap penalties (Thompson, Higgins and Gibson, 1994)."""

from gpubio_kernels.cpu import vector as v
from gpubio_kernels.cpu.jit import routine
from gpubio_kernels.cpu.msa.layout import (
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
    STRENGTH,
    TABLE,
    TRAIT,
    Penalties,
)
from gpubio_kernels.cpu.msa.sides import at, put
from gpubio_kernels.cpu.vector import Pointer

_REACH, _AT_GAP, _HYDROPHILIC, _UNKNOWN = range(len(Penalties._fields))
_GAPPED = 1e-5  # a smaller share of gaps is rounding error
_HYDROPHILIC_RUN = 5


@routine
def penalise(
    side: Pointer,
    stride: int,
    length: int,
    letters: int,
    hydrophilic: Pointer,
    options: Pointer,
    opening: float,
    extension: float,
) -> None:
    """Fill the rows from STRENGTH to HOST_EXTEND. TRAIT holds the residue-specific factors."""
    reach, filled, factors = int(options[_REACH]), side + FILLED * stride, side + TRAIT * stride
    gaps, polar, nearest = side + HOST * stride, side + HOST_ADD * stride, side + CLOSE * stride  # until the last loop
    since = reach + 1
    for j in range(1, length + 1):
        polar[j] = 0
        for letter in range(letters):
            polar[j] += side[letter * stride + j] * hydrophilic[letter]
        gaps[j] = side[INSIDE * stride + j] + side[LAST * stride + j] - filled[j]
        since = 0 if gaps[j] > _GAPPED else since + 1
        nearest[j] = since
    since = reach + 1
    for j in range(length, 0, -1):
        since = 0 if nearest[j] == 0 else since + 1
        if gaps[j] > _GAPPED:
            factor = options[_AT_GAP] * (1 - gaps[j])
        else:
            in_run = 0.0  # the greatest share of sequences that can have a hydrophilic run through here
            for first in range(max(j - _HYDROPHILIC_RUN + 1, 1), min(j, length - _HYDROPHILIC_RUN + 1) + 1):
                share = 1.0
                for k in range(first, first + _HYDROPHILIC_RUN):
                    share = min(share, polar[k])
                in_run = max(in_run, share)
            factor = factors[j] + (options[_HYDROPHILIC] - factors[j]) * in_run
            distance = min(since, int(nearest[j]))
            if distance <= reach and reach > 0:
                factor *= 2 + 2 * (reach - distance) / reach
        side[OPEN * stride + j] = opening * factor
        side[EXTEND * stride + j] = extension * (0.5 if gaps[j] > _GAPPED else 1.0)
    for j in range(length + 1):
        inner = 0 < j < length
        side[HOST * stride + j] = side[HOST_EXTEND * stride + j] = inner
        side[HOST_ADD * stride + j] = side[OPEN * stride + j] if inner else 0
        side[STRENGTH * stride + j], side[RARITY * stride + j], side[CLOSE * stride + j] = filled[j], 0, 0


@routine
def average_scores(side: Pointer, stride: int, length: int, letters: int, matrix: Pointer, options: Pointer) -> None:
    """Each letter's mean score against each column. A gap scores zero."""
    for j in range(0, length + 1, LANES):
        for row in range(letters):
            summed = at(side, stride, letters, j) * options[_UNKNOWN]
            for letter in range(letters):
                summed = v.multiply_add(at(side, stride, letter, j), matrix[row * letters + letter], summed)
            put(side, stride, TABLE + row, j, summed)
        put(side, stride, TABLE + letters, j, at(side, stride, FILLED, j) * options[_UNKNOWN])
