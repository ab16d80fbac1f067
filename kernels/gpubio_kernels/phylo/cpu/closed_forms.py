"""Distances that are a formula of the tallies. The CUDA kernel does the same operations in the same order."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.elementary import exp, log
from gpubio_kernels.phylo.cpu.layout import COUNT, LOGARITHMS, LOGDET, Formula
from gpubio_kernels.phylo.cpu.tallies import STRIP
from gpubio_kernels.vector import Pointer, Vec

LANES = 16  # pairs at a time: several registers, so that long chains of operations overlap
_NOTHING = 1e-12  # less than any share of 2**31 sites, and more than rounding error


@inline
def load_tallies(tallies: Pointer, kinds: int, values: Pointer) -> Vec:
    """Put the tallies in `values` as floats, the last one as the rest. Returns the compared sites."""
    compared = rest = v.load(tallies + (kinds - 1) * STRIP, LANES)
    for kind in range(kinds - 1):
        tally = v.load(tallies + kind * STRIP, LANES)
        v.store(values + kind * LANES, v.convert(tally, np.float64))
        rest -= tally
    v.store(values + (kinds - 1) * LANES, v.convert(rest, np.float64))
    return v.convert(compared, np.float64)


@inline
def _combine(values: Pointer, formula: Formula, row: int) -> Vec:
    total = v.splat(0.0, LANES)
    for kind in range(formula.coefficients.shape[1]):
        coefficient = formula.coefficients[row, kind]
        if coefficient:
            total = v.multiply_add(v.load(values + kind * LANES, LANES), coefficient, total)
    return total


@inline
def logarithms(values: Pointer, compared: Vec, formula: Formula) -> Vec:
    total, least, inverse = v.splat(0.0, LANES), v.splat(1.0, LANES), -1.0 / compared
    for row in range(len(formula.factors)):
        left = v.multiply_add(_combine(values, formula, row), inverse, 1.0)
        least = v.minimum(left, least)
        term = 0.0 - log(left)
        if formula.shape:
            term = (exp(v.minimum(term / formula.shape, 700.0)) - 1.0) * formula.shape
        total = v.multiply_add(term, formula.factors[row], total)
    return v.where(least < _NOTHING, np.inf, total)


@inline
def _cell(values: Pointer, index: int) -> Vec:
    return v.load(values + index * LANES, LANES)


@inline
def _minor(rows: Pointer, down: int, a: int, b: int) -> Vec:
    return _cell(rows, a) * _cell(rows, b + down) - _cell(rows, b) * _cell(rows, a + down)


@inline
def _determinant_and_margins(values: Pointer, down: int, across: int) -> tuple[Vec, Vec]:
    """Of the 4 x 4 table with these strides: its determinant, and the product of its rows' sums."""
    determinant, margins, lower = v.splat(0.0, LANES), v.splat(1.0, LANES), values + 2 * down * LANES
    for a, b, c, d in ((0, 1, 2, 3), (0, 2, 3, 1), (0, 3, 1, 2), (1, 2, 0, 3), (1, 3, 2, 0), (2, 3, 0, 1)):
        above, below = _minor(values, down, a * across, b * across), _minor(lower, down, c * across, d * across)
        determinant = v.multiply_add(above, below, determinant)
    for row in range(4):
        cells = values + row * down * LANES
        margins *= _cell(cells, 0) + _cell(cells, across) + _cell(cells, 2 * across) + _cell(cells, 3 * across)
    return determinant, margins


@inline
def _logdet(values: Pointer) -> Vec:
    # Taking the determinant both ways makes the rounding the same whichever sequence is the row.
    one_way, rows = _determinant_and_margins(values, 4, 1)
    other_way, columns = _determinant_and_margins(values, 1, 4)
    distance = log(one_way * other_way / (rows * columns)) * -0.125
    positive = v.minimum(one_way, other_way) > 0.0
    return v.where(positive, v.where(distance < _NOTHING, 0.0, distance), np.inf)


@kernel
def apply_formula(
    tallies: NDArray[np.int32], formula: Formula, scratch: NDArray[np.float64], out: NDArray[np.float32], column: int
) -> None:
    """Write a strip's distances to the rows of `out`, from `column` on."""
    values, (rows, _, kinds, _) = v.pointer(scratch), tallies.shape
    width = min(STRIP, out.shape[1] - column)
    for row in range(rows):
        for lane in range(0, width, LANES):
            compared = load_tallies(v.pointer(tallies) + row * kinds * STRIP + lane, kinds, values)
            if formula.form == LOGARITHMS:
                distance = logarithms(values, compared, formula)
            elif formula.form == LOGDET:
                distance = _logdet(values)
            elif formula.form == COUNT:
                distance = _combine(values, formula, 0)
            else:
                distance = _combine(values, formula, 0) / compared
            result = v.convert(v.where(compared > 0.0, distance, np.nan), np.float32)
            target = v.pointer(out) + row * out.shape[1] + column + lane
            if lane + LANES <= width:
                v.store(target, result)
            else:
                for index in range(width - lane):
                    target[index] = v.lane(result, index)
