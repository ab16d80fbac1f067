"""Correlated pairs of genes, and the whole matrix, as lazy results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import NDArray

from gpubio import limits
from gpubio.coabundance.merging import merges
from gpubio.coabundance.reading import read_table
from gpubio.coabundance.tables import Table, in_memory
from gpubio.coabundance.tiles import Found, Grid, Method, Question, Tiling, report_unused
from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.tables.formats import numbered
from gpubio.io.tables.pair_files import COLUMNS, NO_PAIRS, Batch

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def correlate(
    table: Any,
    *,
    method: Method = "pearson",
    threshold: float | None = None,
    absolute: bool = False,
    top: int | None = None,
    against: Any = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> "Lazy[pd.DataFrame]":
    """Find exactly the pairs of genes whose correlation across samples is at least `threshold`.

    A sample of the genes is searched now, to plan the job. For more pairs than memory holds, use `write_correlations`.

    Parameters
    ----------
    table
        A `Table`, or anything that `read_table` takes. Constant genes are left out, and their number is logged.
    method
        ``"pearson"``, or ``"spearman"``, where tied values share their mean rank.
    threshold
        By default 0.9, or no limit with `top`.
    absolute
        Judge pairs by the size of r, whatever its sign.
    top
        Keep only each gene's best partners, so many of them. A pair may then be listed from both sides.
    against
        A table of profiles over the same samples. Each gene is compared with these, and not with other genes.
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
    tiling = tiling_of(table, against, Question.of(method, threshold, absolute, top), device, workers)
    tiling.warn_of_chance()
    names = DataNode(None, [table.genes for table in tiling.tables])
    found, key = found_pairs(tiling), f"table-{digest(tiling.token, names.value)}"
    frame = Task(key, _tabulate, TaskRef(found._key), names, tiling.tables[0]._cause_of_unused)
    return Lazy({**found._graph, key: frame}, key)


def found_pairs(tiling: Tiling) -> Lazy[tuple[Batch, int]]:
    """All the pairs in order, and how many genes were left out."""
    key, tiles = f"pairs-{tiling.token}", [tiling.task(i, j) for i, j in tiling.places()]
    joined = Task(key, _join, List(*(task.ref() for task in tiles)), DataNode(None, tiling.grid), tiling.question)
    return Lazy(tiling.inputs() | {task.key: task for task in (*tiles, joined)}, key)


def _join(found: list[Found], grid: Grid, question: Question) -> tuple[Batch, int]:
    tiles = dict(zip(grid.places(), found, strict=True))
    batches = [NO_PAIRS, *(merge() for merge in merges(grid, question, lambda i, j: tiles[i, j].pairs))]
    unused = sum(tiles[i, grid.partners(i)[0]].unused_rows for i in range(grid.blocks[0]))
    return Batch(*map(np.concatenate, zip(*batches, strict=True))), unused


def _tabulate(found: tuple[Batch, int], names: list[list[str]], cause: str) -> "pd.DataFrame":
    import pandas as pd

    (a, b, r), unused = found
    report_unused(unused, len(names[0]), cause)
    genes = [pd.Categorical.from_codes(codes, labels) for codes, labels in zip((a, b), names, strict=True)]
    return pd.DataFrame(dict(zip(COLUMNS, (*genes, r), strict=True)))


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

    rows = read_table(table)
    sides = [_varying(rows)] + ([] if against is None else [_varying(_matched(read_table(against), rows))])
    tiling = Tiling(sides[0], sides[-1], Question.of(method, -1), Placement(device, workers))
    graph, grid, name = tiling.inputs(), tiling.grid, f"matrix-{tiling.token}"
    for i, j in grid.places():
        task = tiling.task(i, j)
        graph |= {task.key: task, (name, i, j): Task((name, i, j), _as_matrix, task.ref())}
    chunks = [tuple(len(grid.span(axis, index)) for index in range(grid.blocks[axis])) for axis in range(2)]
    matrix = dask.array.Array(graph, name, chunks, meta=np.empty((0, 0), np.float32))
    labels = {"gene_a": sides[0].genes, "gene_b": sides[-1].genes}
    return xr.DataArray(matrix, labels, COLUMNS[:2], "r", {"method": method})


def _varying(table: Table) -> Table:
    limits.CORRELATION_MATRIX.check(len(table), table._source["name"], "Use correlate.")
    values = table._values()
    kept = np.flatnonzero(np.ptp(values, axis=1))
    report_unused(len(table) - len(kept), len(table), table._cause_of_unused)
    return in_memory(values[kept], [table.genes[row] for row in kept], table.samples, table._source)


def _as_matrix(found: Found) -> NDArray[np.float32]:
    return found.pairs.r.reshape(len(found.pairs.starts) - 1, -1)


def tiling_of(table: Any, against: Any, question: Question, device: DeviceChoice, workers: Any) -> Tiling:
    placement, rows = Placement(device, workers), read_table(table)
    return Tiling(rows, None if against is None else _matched(read_table(against), rows), question, placement)


def _matched(profiles: Table, table: Table) -> Table:
    """The profiles with their samples in the order of the table's. Where either has no names, order is trusted."""
    names = profiles._source["name"], table._source["name"]
    unnamed = numbered("sample", table.shape[1]) in (profiles.samples, table.samples)
    if profiles.samples == table.samples or (unnamed and profiles.shape[1] == table.shape[1]):
        return profiles
    places = {sample: place for place, sample in enumerate(profiles.samples)}
    for sample in table.samples:
        if sample not in places:
            raise InputError(f'{names[0]} has no sample "{sample}", but {names[1]} does. They need the same samples.')
    values = profiles._values()[:, [places[name] for name in table.samples]]
    return in_memory(values, profiles.genes, table.samples, profiles._source)
