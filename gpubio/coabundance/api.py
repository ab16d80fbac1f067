"""Correlated pairs of genes, their whole matrix, and the groups that they form."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio import limits
from gpubio.coabundance import tasks, writing
from gpubio.coabundance.abundances import Abundances, in_memory
from gpubio.coabundance.cells import Chunk
from gpubio.coabundance.inputs import files_of, read_table
from gpubio.coabundance.objects import is_dask_frame
from gpubio.coabundance.options import (
    Adjustment,
    Method,
    PairFormat,
    PairMethod,
    PairOptions,
    SpeciesOptions,
    check_choice,
)
from gpubio.coabundance.plan import PairPlan, headings_of
from gpubio.coabundance.results import Correlations, correlations_of, report_unused
from gpubio.coabundance.species.results import Groups
from gpubio.coabundance.species.search import GroupSearch, Recipe, UnreadTable, profiles_of, waits_for_table
from gpubio.coabundance.tables import abundances_of, reordered, transformed
from gpubio.coabundance.tiles import PairTiling
from gpubio.errors import InputError
from gpubio.graph.postponed import planned_later
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.files.paths import PathLike
from gpubio.io.tables.formats import numbered
from gpubio.io.tables.pair_files import COLUMNS

if TYPE_CHECKING:
    import xarray as xr


def correlate(
    table: Any,
    *,
    method: PairMethod = "pearson",
    threshold: float | None = None,
    absolute: bool = False,
    top: int | None = None,
    against: Any = None,
    adjust: Adjustment | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Correlations:
    """Find exactly the pairs of genes whose correlation across samples is at least `threshold`.

    Unless the table is lazy, 1,536 of its genes are searched now, to plan the job. For more pairs than memory holds,
    use `write_correlations`.

    Parameters
    ----------
    table
        A `Table`, anything that `read_table` takes, or the result of `species`, for its profiles. Constant genes are
        left out, and their number is logged.
    method
        ``"pearson"``; ``"spearman"``, where tied values share their mean rank; or ``"rho"``, the proportionality of
        logarithms, which are centred log-ratios unless the table has a transform of its own.
    threshold
        By default 0.9, or no limit with `top`.
    absolute
        Judge pairs by the size of r, whatever its sign.
    top
        Keep only each gene's best partners, so many of them. A pair may then be listed from both sides.
    against
        A table of profiles over the same samples. Each gene is compared with these, and not with other genes.
    adjust
        Add each pair's ``p``, and ``p_adjusted`` for all the comparisons made: by ``"bh"`` or ``"bonferroni"``.
    device, workers
        What may compute: ``"auto"``, ``"cpu"`` or ``"gpu"``, and which of a cluster's workers. Results do not differ.

    Returns
    -------
    A lazy table of ``gene_a``, ``gene_b`` and ``r``, with each pair once, in the order of the genes.

    Examples
    --------
    >>> gpubio.correlate([[1, 2, 3, 4], [2, 4, 6, 9], [5, 1, 4, 1]]).compute()
      gene_a gene_b         r
    0  gene0  gene1  0.994377
    """
    options, placement = PairOptions.of(method, threshold, absolute, top, adjust), Placement(device, workers)
    plan = partial(_correlations, table, against, options, placement)
    if _is_unread(table) or _is_unread(against):
        return Correlations(*planned_later("table", plan), tuple(headings_of(options)), files_of(table, against))
    return plan()


def write_correlations(
    table: Any,
    path: PathLike,
    *,
    method: PairMethod = "pearson",
    threshold: float | None = None,
    absolute: bool = False,
    top: int | None = None,
    against: Any = None,
    adjust: Adjustment | None = None,
    format: PairFormat | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> int:
    """Write the pairs that `correlate` finds, and return their number. If the run is killed, the same call resumes it.

    The format is ``"tsv"``, ``"csv"``, ``"parquet"``, ``"zarr"`` or ``"graphml"``. By default it follows the suffix.
    """
    options, placement = PairOptions.of(method, threshold, absolute, top, adjust), Placement(device, workers)
    output = writing.PairOutput.of(path, format, files_of(table, against))
    return writing.write_pairs(_tiling(table, against, options), placement, output)


def estimate_correlations(
    table: Any,
    path: PathLike = "-",
    *,
    method: PairMethod = "pearson",
    threshold: float | None = None,
    absolute: bool = False,
    top: int | None = None,
    against: Any = None,
    adjust: Adjustment | None = None,
    format: PairFormat | None = None,
) -> dict[str, str]:
    """What `write_correlations` would take in time, memory and disk, in words. It computes and times one tile."""
    options = PairOptions.of(method, threshold, absolute, top, adjust)
    output = writing.PairOutput.of(path, format, files_of(table, against))
    return writing.estimate(_tiling(_computed(table), _computed(against), options), output)


def correlation_matrix(
    table: Any,
    *,
    method: Method = "pearson",
    against: Any = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> "xr.DataArray":
    """Every r, as a lazy matrix over ``(gene_a, gene_b)``. The parameters are those of `correlate`.

    The table is read once now, to leave out its constant genes.

    Examples
    --------
    >>> gpubio.correlation_matrix([[1, 2, 3], [7, 7, 7], [3, 2, 1]]).to_pandas()
    gene_b  gene0  gene2
    gene_a
    gene0     1.0   -1.0
    gene2    -1.0    1.0
    """
    import dask.array
    import xarray as xr

    from gpubio.graph.handover import to_dask

    check_choice("method", method, Method)
    options, rows = PairOptions.of(method, -1), _computed_abundances(table)
    sides = [_varying(rows)] + ([] if against is None else [_varying(_matched(_computed_abundances(against), rows))])
    plan = PairPlan(PairTiling(sides[0], sides[-1], options), Placement(device, workers), in_order=False)
    grid = plan.tiling.grid
    for i, j in grid:
        plan.add(plan.key("matrix", i, j), tasks.as_matrix, plan.tile(i, j))
    chunks = [tuple(len(grid.span(axis, index)) for index in range(grid.blocks[axis])) for axis in range(2)]
    matrix = dask.array.Array(to_dask(plan.graph), plan.key("matrix"), chunks, meta=np.empty((0, 0), np.float32))
    labels = {"gene_a": sides[0].names("gene"), "gene_b": sides[-1].names("gene")}
    return xr.DataArray(matrix, labels, COLUMNS[:2], "r", {"method": method})


def species(
    table: Any,
    *,
    method: Method = "pearson",
    threshold: float = 0.9,
    merge: float | None = None,
    recruit: float | None = None,
    min_genes: int = 2,
    root_check: bool = True,
    max_top_share: float = 0.9,
    narrow_groups: bool = True,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> GroupSearch:
    """Group genes whose abundances rise and fall together. In a gene catalogue, the large groups are species.

    Parameters
    ----------
    table, device, workers
        As for `correlate`.
    method
        ``"pearson"`` or ``"spearman"``.
    threshold
        The r with a group's profile at which a gene belongs to it.
    merge
        Groups whose profiles are this correlated become one. By default those within `threshold` do, unless their
        genes form distinct clusters.
    recruit
        The least r of any gene with its group. By default a large group recruits down to 0.1 below `threshold`, and
        further where the gene is proportional to it wherever the gene is seen.
    min_genes
        Smaller groups are dropped.
    root_check
        Also ask that square roots be correlated, within 0.05 of the threshold, so that one abundant sample cannot
        tie genes together. It applies to Pearson's r on tables that are not transformed.
    max_top_share
        Genes with more of their signal than this in three samples, and those seen in under three, are narrow.
    narrow_groups
        Narrow genes may join a species, and may form a group if they are many and well measured. Otherwise they are
        left out.

    Returns
    -------
    A lazy search, whose ``compute()`` gives `Groups`.

    Examples
    --------
    >>> a, b = np.array([9, 0, 4, 7, 0, 5, 8, 6]), np.array([0, 8, 5, 0, 9, 6, 0, 7])
    >>> gpubio.species([a, 2 * b, 3 * a, b, 2 * a]).compute().summary.genes.to_dict()
    {'CAG1': 3, 'CAG2': 2}
    """
    options = SpeciesOptions(method, threshold, merge, recruit, min_genes, root_check, max_top_share, narrow_groups)
    placement = Placement(device, workers)
    if _is_unread(table) or isinstance(table, GroupSearch):
        return GroupSearch(Recipe(UnreadTable(partial(_computed_abundances, table)), options, placement))
    return GroupSearch(Recipe(_abundances(table), options, placement))


def _correlations(table: Any, against: Any, options: PairOptions, placement: Placement) -> Correlations:
    tiling = _tiling(table, against, options)
    tiling.warn_of_chance()
    return correlations_of(PairPlan(tiling, placement))


def _is_unread(table: Any) -> bool:
    """Whether it must be computed to learn its shape, so that planning has to wait."""
    return is_dask_frame(table) or (isinstance(table, GroupSearch) and waits_for_table(table))


def _computed_abundances(table: Any) -> Abundances:
    return _abundances(_computed(table))


def _computed(table: Any) -> Any:
    return table.compute() if isinstance(table, GroupSearch) else table


def _abundances(table: Any) -> Abundances:
    if isinstance(table, GroupSearch):
        return profiles_of(table)
    return abundances_of(read_table(table.profiles if isinstance(table, Groups) else table))


def _tiling(table: Any, against: Any, options: PairOptions) -> PairTiling:
    sides = [_abundances(side) for side in (table, against) if side is not None]
    if options.method == "rho":
        sides = [side if "transform" in side.steps else transformed(side, "clr", 1.0) for side in sides]
    return PairTiling(sides[0], None if against is None else _matched(sides[1], sides[0]), options)


def _matched(profiles: Abundances, table: Abundances) -> Abundances:
    """The profiles with their samples in the order of the table's. Where either has no names, order is trusted."""
    theirs, ours = ([str(sample) for sample in side.names("sample")] for side in (profiles, table))
    if theirs == ours or (numbered("sample", len(ours)) in (theirs, ours) and len(theirs) == len(ours)):
        return profiles
    places = {sample: place for place, sample in enumerate(theirs)}
    for sample in ours:
        if sample not in places:
            cause = f'has no sample "{sample}", but {table.name} does. They need the same samples.'
            raise InputError(f"{profiles.name} {cause}")
    return reordered(profiles, np.array([places[sample] for sample in ours]))


def _varying(table: Abundances) -> Abundances:
    limits.CORRELATION_MATRIX.check(len(table), table.name, "Use correlate.")
    values, genes = table.call(range(len(table)), Chunk.values), table.names("gene")
    kept = np.flatnonzero(np.ptp(values, axis=1))
    report_unused(len(table), len(kept), table.cause_of_unused)
    return in_memory(values[kept], [genes[row] for row in kept], numbered("sample", values.shape[1]), table.source)
