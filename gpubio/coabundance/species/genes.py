"""The forms in which the tasks of a search for species hold genes, and compare them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.coabundance.options import SpeciesOptions
from gpubio_kernels.coabundance import devices
from gpubio_kernels.coabundance.arrays import MAX_ROWS
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.coabundance.cpu.rows import make_rows, rank
from gpubio_kernels.coabundance.species import sparse
from gpubio_kernels.coabundance.species.sparse import Sparse

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
ROOT_ALLOWANCE = 0.05  # by which the r of square roots may fall short of a threshold
LEAST_SAMPLES = 3
_CONSULTED = 600  # about how many of a group's genes are sent on, to find its profile from


class GeneRows(NamedTuple):
    numbers: Integers  # of their rows in the table, ascending
    values: Sparse  # scaled by length and depth if that was asked for, but never transformed

    def take(self, chosen: Integers) -> "GeneRows":
        return GeneRows(self.numbers[chosen], sparse.take(self.values, chosen))


class Sample(NamedTuple):
    """Some of the genes of each group."""

    genes: GeneRows
    groups: Integers
    counts: Floats  # how many of its group's genes each stands for


class Noise(NamedTuple):
    unit: float  # what one read adds to a cell, or 0 if the cells are not abundances
    dispersion: float = 0.0  # that of a typical species, or 0 if it is not known yet

    def in_reads(self, rows: Sparse) -> Sparse:
        return rows._replace(values=np.maximum(rows.values, 0) / self.unit)


@dataclass(frozen=True)
class Setting:
    """What every task of one search knows."""

    options: SpeciesOptions
    samples: int
    pseudocount: float | None  # if logarithms are correlated

    @property
    def checks_roots(self) -> bool:
        """Ranks and logarithms have tamed the largest values already."""
        return self.options.root_check and self.options.method == "pearson" and self.pseudocount is None

    def transformed(self, rows: Sparse) -> Sparse:
        return rows._replace(values=np.log1p(rows.values / self.pseudocount)) if self.pseudocount else rows

    def signal(self, rows: Sparse) -> sparse.Signal:
        """Of transformed rows, on the scale on which they are compared."""
        return sparse.signal_of(rows, self.checks_roots or self.options.method == "spearman")

    def is_narrow(self, rows: Sparse) -> NDArray[np.bool_]:
        """Which transformed rows lie in so few samples that their r alone means little."""
        most = self.options.max_top_share
        return (np.diff(rows.starts) < LEAST_SAMPLES) | (self.signal(rows).top_share > most + 1e-12)

    def eligible(self, rows: Sparse) -> NDArray[np.bool_]:
        """Which transformed rows may be grouped at all."""
        varies = sparse.signal_of(rows).varies
        return varies if self.options.narrow_groups else varies & ~self.is_narrow(rows)

    def block(self, rows: Sparse, chosen: Integers, threshold: float, key: object) -> Block:
        """The chosen transformed rows, ready to be correlated. Equal keys must mean equal blocks."""
        pieces = sparse.dense_pieces(rows, chosen)
        if self.options.method == "spearman":
            pieces = _ranked(pieces)
        return Block(make_rows(pieces, len(chosen), self.samples), threshold, repr(key))

    def blocks(self, rows: Sparse, threshold: float, key: object) -> list[Block]:
        """All the rows, of which there may be more than a block holds."""
        spans = (np.arange(at, min(at + MAX_ROWS, rows.height)) for at in range(0, rows.height, MAX_ROWS))
        return [self.block(rows, span, threshold, (key, span[0])) for span in spans]


def _ranked(pieces: Iterable[Floats]) -> Iterator[Floats]:
    for piece in pieces:
        rank(piece)
        yield piece


def pairs_with(device: "Device | None", rows: Block, columns: Sequence[Block]) -> tuple[Integers, Integers, Floats]:
    """Rows, columns and r, in order of row and then of column."""
    found: list[Any] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for index, block in enumerate(columns if len(rows) else ()):
        pairs = devices.find_pairs(device, rows, block, False)
        found.append((pairs.rows, pairs.columns + np.int64(index * MAX_ROWS), pairs.r))
    a, b, r = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(a, kind="stable")
    return a[order], b[order], r[order]


def lottery(numbers: Integers) -> Floats:
    """A number from 0 to 1 for each gene, spread evenly over any run of rows."""
    return (numbers * 0x9E3779B9 & 0xFFFFFFFF) / 2**32


def sample_of(genes: GeneRows, groups: Integers, sizes: NDArray[Any], parts: int) -> list[Sample]:
    """`groups` has each gene's, or -1. A group's sample, whose share follows from its size, is all in one part."""
    rows = np.flatnonzero(groups >= 0)
    counts = np.maximum(sizes[groups[rows]] / _CONSULTED, 1)
    drawn = lottery(genes.numbers[rows]) * counts < 1
    places = (lottery(groups[rows]) * parts).astype(int)  # not a remainder: landmarks have a common factor
    chosen = [drawn & (places == part) for part in range(parts)]
    return [Sample(genes.take(rows[each]), groups[rows[each]], counts[each]) for each in chosen]


def joined_genes(parts: Sequence[GeneRows]) -> GeneRows:
    values = [part.values for part in parts]
    return GeneRows(np.concatenate([part.numbers for part in parts]), sparse.stacked(values, values[0].width))


def joined_samples(parts: Sequence[Sample]) -> Sample:
    genes, groups, counts = zip(*parts, strict=True)
    return Sample(joined_genes(genes), np.concatenate(groups), np.concatenate(counts))
