"""The steps of a search for species that read the table, or that put its result together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubio.coabundance.abundances import Names
from gpubio.coabundance.cells import Chunk, as_array
from gpubio.coabundance.species import membership, seeding
from gpubio.coabundance.species.centres import Candidates, Prepared, runs
from gpubio.coabundance.species.genes import Floats, GeneRows, Integers, Sample, Setting, joined_samples, sample_of
from gpubio.coabundance.species.membership import CORE, Members
from gpubio.coabundance.species.results import Grouping
from gpubio.io.tables.stream import PIECE_CELLS
from gpubio_kernels.coabundance.species import sparse
from gpubio_kernels.coabundance.species.sparse import Sparse

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


class Scaled(NamedTuple):
    """Genes, with what their values were divided and multiplied by."""

    genes: GeneRows
    lengths: Floats | None
    factors: Floats | None


def on_cpu(_device: object, function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def read_genes(chunk: Chunk) -> Scaled:
    """Logarithms are left for later.

    Log-ratios would give all the genes that a sample lacks one value there, and so rare genes one profile. Instead,
    each sample is divided by its geometric mean. That differs by a constant where values are large, and keeps zeros.
    """
    scaling = chunk.scaling
    if scaling.pseudocount is not None:
        factors = np.ones(chunk.width) if scaling.factors is None else scaling.factors
        if scaling.centres is not None:
            factors = factors * np.exp(scaling.centres.mean() - scaling.centres)
        scaling = replace(scaling, factors=factors, pseudocount=None, centres=None)
    pieces = replace(chunk, scaling=scaling).pieces(PIECE_CELLS)
    values = sparse.stacked(list(map(sparse.from_dense, pieces)), chunk.width)
    return Scaled(GeneRows(as_array(chunk.rows), values), chunk.lengths, scaling.factors)


def read_only_genes(chunk: Chunk) -> GeneRows:
    return read_genes(chunk).genes


def sample_seeds(_device: object, genes: GeneRows, seeds: seeding.Seeds, parts: int) -> list[Sample]:
    return sample_of(genes, seeds.groups[genes.numbers], seeds.sizes, parts)


def sample_families(
    device: "Device | None", genes: GeneRows, prepared: Prepared, setting: Setting, parts: int, key: object
) -> list[Sample]:
    members, (centres, families, *_) = (
        membership.assign(device, genes, prepared, setting, False, key),
        prepared.candidates,
    )
    groups, telling = np.full(len(genes.numbers), -1), members.by_r | (members.classes == CORE)
    groups[np.searchsorted(genes.numbers, members.genes[telling])] = families[members.groups[telling]]
    return sample_of(genes, groups, np.bincount(families, centres.sizes), parts)


def find_members(
    device: "Device | None", scaled: Scaled, prepared: Prepared, setting: Setting, parts: int, key: object
) -> list[Any]:
    """Samples of the members, in the table's own units, and last the members.

    In the samples, a group's core genes have twice its number, and its other genes one more.
    """
    (numbers, values), (centres, _, hosts, _) = scaled.genes, prepared.candidates
    members = membership.assign(device, scaled.genes, prepared, setting, True, key)
    groups, cells = np.full(len(numbers), -1), values.values
    groups[np.searchsorted(numbers, members.genes)] = 2 * members.groups + (members.classes != CORE)
    if scaled.lengths is not None:
        cells = cells * np.repeat(scaled.lengths, np.diff(values.starts))
    if scaled.factors is not None:
        cells = cells / scaled.factors[values.samples]
    sizes = np.repeat(centres.sizes * (hosts == np.arange(len(hosts))), 2)
    return [*sample_of(GeneRows(numbers, values._replace(values=cells)), groups, sizes, parts), members]


def mean_abundances(parts: Sequence[Sample]) -> tuple[Integers, Sparse]:
    """The sampled groups, and their genes' mean in each sample."""
    genes, groups, _ = joined_samples(parts)
    bounds = runs(groups[order := np.argsort(groups, kind="stable")])
    return groups[order[bounds[:-1]]], sparse.means(genes.values, order, bounds)


def gather(
    found: Sequence[Members],
    means: Sequence[tuple[Integers, Sparse]],
    candidates: Candidates,
    setting: Setting,
    genes: Names,
    samples: Names,
) -> Grouping:
    """The groups that are large enough, largest first."""
    numbers, groups, r, classes = (np.concatenate([members[field] for members in found]) for field in range(4))
    used, first, places, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order = np.lexsort((numbers[first], -sizes))[: np.count_nonzero(sizes >= setting.options.min_genes)]
    ranks = np.full(len(used), len(used))
    ranks[order] = np.arange(len(order))
    rows = np.argsort(ranks[places], kind="stable")[: sizes[order].sum()]

    # A last row of zeros stands for a group with no gene in the sample.
    sampled = np.concatenate([labels for labels, _ in means])
    stacked = sparse.stacked(
        [*(rows for _, rows in means), sparse.from_dense(np.zeros((1, len(samples))))], len(samples)
    )
    mean_of = np.full(len(candidates.hosts), len(sampled))
    for others in (1, 0):
        mean_of[sampled[sampled % 2 == others] // 2] = np.flatnonzero(sampled % 2 == others)
    return Grouping(
        names=[f"CAG{index + 1:0{len(str(len(order)))}}" for index in range(len(order))],
        sizes=sizes[order],
        profiles=sparse.to_dense(candidates.centres.profiles, used[order]),
        abundance=sparse.to_dense(stacked, mean_of[used[order]]),
        genes=np.array(genes, object)[numbers[rows]],
        r=r[rows],
        classes=classes[rows],
        samples=samples,
        left_out=(sum(members.left_out for members in found), len(genes)),
    )
