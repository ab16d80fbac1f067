"""Finds the first groups, without random seeds and without holding the pairs of genes.

Each gene follows its most abundant partner, and the genes that follow the same one are a group. A sample of the genes
goes first. Those that it shows to be followed are landmarks, which take most genes of the large species. Only the genes
that no landmark takes are compared all with all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio.coabundance.species.genes import (
    LEAST_SAMPLES,
    ROOT_ALLOWANCE,
    GeneRows,
    Integers,
    Noise,
    Setting,
    joined_genes,
)
from gpubio_kernels.coabundance import devices
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.coabundance.species import sparse
from gpubio_kernels.coabundance.species.partners import greatest_partners

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

_TELLING_PAIRS = 200
_GENE_BITS = (1 << 32) - 1


@dataclass(frozen=True)
class Entrants:
    """Genes that are ready to be compared."""

    ranks: Integers  # the more signal, the greater; the low bits tell the gene
    block: Block | None  # None if there are no genes

    def __sizeof__(self) -> int:
        return self.ranks.nbytes + self.block.__sizeof__()


class Choices(NamedTuple):
    """Genes, and the greatest rank among each one's partners and itself."""

    genes: Integers
    ranks: Integers


class Seeds(NamedTuple):
    groups: Integers  # each gene's, or -1
    sizes: Integers


def _gene_of(ranks: Integers) -> Integers:
    return _GENE_BITS - (ranks & _GENE_BITS)


def _entrants(genes: GeneRows, setting: Setting, key: object) -> Entrants:
    values, threshold = setting.transformed(genes.values), setting.options.threshold
    chosen = np.flatnonzero(setting.eligible(values))
    # The bits of positive floats are in the order of their values.
    weights = setting.signal(values).total[chosen].view(np.int64)
    ranks = (weights & ~_GENE_BITS) | (_GENE_BITS - genes.numbers[chosen])
    if setting.checks_roots:  # or else a gene that only shares a species' peak would be followed by its genes
        values = values._replace(values=np.copysign(np.sqrt(np.abs(values.values)), values.values))
        threshold -= ROOT_ALLOWANCE
    return Entrants(ranks, setting.block(values, chosen, threshold, key) if len(chosen) else None)


def _choices(own: Integers, best: Integers) -> Choices:
    return Choices(_gene_of(own[best >= 0]), np.maximum(own, best)[best >= 0])


def compare(device: "Device | None", rows: Entrants, columns: Entrants | None) -> list[Choices]:
    """For the rows and for the columns. Without columns, the rows are compared with each other."""
    other = columns or rows
    if rows.block is None or other.block is None:
        return []
    pairs = devices.find_pairs(device, rows.block, columns.block if columns else None, False)
    return list(map(_choices, (rows.ranks, other.ranks), greatest_partners(pairs, rows.ranks, other.ranks)))


def survey(device: "Device | None", parts: Sequence[GeneRows], setting: Setting, key: object) -> tuple[Entrants, Noise]:
    """The landmarks and the table's noise, from a sample of its genes."""
    genes = joined_genes(parts)
    seeds = find_seeds(int(genes.numbers[-1]) + 1, [compare(device, _entrants(genes, setting, (key, "sample")), None)])
    landmarks = _entrants(genes.take(np.flatnonzero(seeds.sizes[genes.numbers])), setting, key)
    return landmarks, Noise(_one_read(genes, seeds.groups[genes.numbers]))


def _one_read(genes: GeneRows, followed: Integers) -> float:
    """Many a gene has a sample with only one read. Where few do, partners differ by less than that would allow."""
    rows, cells = genes.values, np.diff(genes.values.starts)
    if not len(rows.values) or rows.values.min() < 0:
        return 0.0
    unit = float(np.quantile(sparse.signal_of(rows).least[cells > 0], 0.25))
    if np.array_equal(rows.values, np.rint(rows.values)):
        return min(unit, 1.0)
    followers = np.flatnonzero((followed >= 0) & (followed != genes.numbers) & (cells >= LEAST_SAMPLES))
    if len(followers) < _TELLING_PAIRS // 10:
        return unit
    followers = followers[:: -(-len(followers) // _TELLING_PAIRS)]
    own, theirs = (sparse.to_dense(rows, x) for x in (followers, np.searchsorted(genes.numbers, followed[followers])))
    scale = own.sum(axis=1) / theirs.sum(axis=1)
    # The square root of a count has a variance of a quarter of a read.
    squares = ((np.sqrt(own) - np.sqrt(scale[:, None] * theirs)) ** 2).sum(axis=1)
    scatter = 4 * squares / (cells[followers] - 1) / (1 + scale)
    return min(unit, max(1.5 * float(np.median(scatter)), unit / 100))


def cover(
    device: "Device | None", genes: GeneRows, landmarks: Entrants, setting: Setting, key: object
) -> tuple[list[Choices], Entrants]:
    """The genes that follow a landmark, and the others."""
    entrants, taken = _entrants(genes, setting, (key, "all")), np.zeros(0, np.int64)
    choices = []
    if entrants.block is not None and landmarks.block is not None:
        pairs = devices.find_pairs(device, entrants.block, landmarks.block, False)
        best = greatest_partners(pairs, entrants.ranks, landmarks.ranks)[0]
        choices.append(Choices(taken := _gene_of(entrants.ranks[best >= 0]), best[best >= 0]))
    if len(taken):
        entrants = _entrants(genes.take(np.flatnonzero(~np.isin(genes.numbers, taken))), setting, key)
    return choices, entrants


def find_seeds(count: int, found: Sequence[Sequence[Choices]]) -> Seeds:
    """A group has the number of the gene that its members follow."""
    best = np.full(count, -1)
    for genes, ranks in (choices for several in found for choices in several):
        best[genes] = np.maximum(best[genes], ranks)
    groups = np.where(best >= 0, _gene_of(best), -1)
    sizes = np.bincount(groups[groups >= 0], minlength=count)
    return Seeds(np.where(sizes[groups] > 1, groups, -1), np.where(sizes > 1, sizes, 0))
