"""Equal and compared sites between rows of any alphabet, and distances that are a formula of the two.

A strip of columns is turned on its side, a byte for each, so one comparison serves as many pairs as a vector has bytes.
A row visits only the sites where it has a residue, so gaps cost nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.phylo.cpu import empirical
from gpubio_kernels.phylo.cpu.closed_forms import LANES, apply_formula
from gpubio_kernels.phylo.cpu.layout import EMPIRICAL, Formula, ordinary, with_ordinary_arrays
from gpubio_kernels.phylo.cpu.tallies import STRIP
from gpubio_kernels.phylo.cpu.transpose import mirror_upper

_WIDTH = 4 * v.VECTOR_BYTES  # columns at a time
_FULL = 255  # the weight that a byte can sum
_BATCH = 128  # rows whose tallies stay in cache


class Residues(NamedTuple):
    """A block of sequences."""

    letters: NDArray[np.uint8]  # (sequence, site), with 0 for what is not compared; sites without a weight are padding

    @property
    def sequences(self) -> int:
        return len(self.letters)


def distances(
    rows: Residues, columns: Residues | None, weights: NDArray[np.int32], formula: Formula
) -> NDArray[np.float32]:
    """As for DNA, for a closed `formula` of two tallies: equal sites, and the rest. Or for an empirical one."""
    if formula.form == EMPIRICAL:
        return empirical.distances(rows.letters, columns and columns.letters, weights, formula)
    out = np.empty((rows.sequences, (columns or rows).sequences), np.float32)
    formula, scratch = with_ordinary_arrays(formula), v.aligned_empty((2, LANES), np.float64)
    for first, start, tallies in _strips(rows, columns, weights):
        apply_formula(tallies, formula, scratch, out[first : first + len(tallies)], start)
    if columns is None:
        mirror_upper(out, STRIP)
    return out


def count_matches(rows: Residues, weights: NDArray[np.int32]) -> NDArray[np.int32]:
    """The weight of the equal sites between each two rows, and that of the compared ones, as (2, row, row)."""
    counts = np.empty((2, rows.sequences, rows.sequences), np.int32)
    for first, start, tallies in _strips(rows, rows, weights):
        target = counts[:, first : first + len(tallies), start : start + STRIP]
        target[:] = tallies[:, 0, :, : target.shape[2]].swapaxes(0, 1)
    return counts


def _strips(
    rows: Residues, columns: Residues | None, weights: NDArray[np.int32]
) -> Iterator[tuple[int, int, NDArray[np.int32]]]:
    """The first row, the first column and the tallies of each piece. With no columns, of the upper triangle."""
    pieces = -(-weights // _FULL)  # a heavy site is visited several times
    sites = np.repeat(np.arange(len(weights), dtype=np.int32), pieces)
    parts = np.full(len(sites), _FULL, np.uint8)
    parts[np.cumsum(pieces)[pieces > 0] - 1] = (weights[pieces > 0] - 1) % _FULL + 1
    letters, others = ordinary(rows.letters), (columns or rows).letters
    sideways = v.aligned_empty((STRIP // _WIDTH, len(weights), _WIDTH), np.uint8)
    tallies, visits = v.aligned_empty((_BATCH, 1, 2, STRIP), np.int32), np.empty(len(sites) + 1, np.int32)
    tallies[:] = 0
    for start in range(0, len(others), STRIP):
        strip = others[start : start + STRIP]
        groups = sideways[: -(-len(strip) // _WIDTH)]
        groups[-1] = 0
        for group, low in zip(groups, range(0, len(strip), _WIDTH), strict=True):
            group[:, : len(strip) - low] = strip[low : low + _WIDTH, : len(weights)].T
        needed = len(letters) if columns else start + len(strip)
        for first in range(0, needed, _BATCH):
            batch = letters[first : min(first + _BATCH, needed)]
            _count(batch, groups, sites, parts, visits, tallies)
            yield first, start, tallies[: len(batch)]


@kernel
def _count(
    rows: NDArray[np.uint8],
    groups: NDArray[np.uint8],
    sites: NDArray[np.int32],
    weights: NDArray[np.uint8],
    visits: NDArray[np.int32],
    tallies: NDArray[np.int32],
) -> None:
    nothing = v.splat(np.uint8(0), _WIDTH)
    for row in range(len(rows)):
        letters, count = v.pointer(rows) + row * rows.shape[1], 0
        for index in range(len(sites)):
            visits[count] = index
            count += letters[sites[index]] != 0
        for group in range(len(groups)):
            columns = v.pointer(groups) + group * groups.shape[1] * _WIDTH
            totals = v.pointer(tallies) + row * 2 * STRIP + group * _WIDTH
            v.store(totals, v.splat(np.int32(0), _WIDTH))
            v.store(totals + STRIP, v.splat(np.int32(0), _WIDTH))
            visit = 0
            while visit < count:
                equal, compared, room = nothing, nothing, _FULL
                while visit < count and weights[visits[visit]] <= room:
                    site, weight = sites[visits[visit]], weights[visits[visit]]
                    theirs, worth = v.load(columns + np.int64(site) * _WIDTH, _WIDTH), v.splat(weight, _WIDTH)
                    equal += v.where(theirs == v.splat(letters[site], _WIDTH), worth, nothing)
                    compared += v.where(theirs == nothing, nothing, worth)
                    room -= weight
                    visit += 1
                v.store(totals, v.load(totals, _WIDTH) + v.convert(equal, np.int32))
                v.store(totals + STRIP, v.load(totals + STRIP, _WIDTH) + v.convert(compared, np.int32))
