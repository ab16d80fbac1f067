"""The public functions for distances and trees. Each checks its arguments and plans; only the writers compute."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.graph.lazy import Lazy, then
from gpubio.graph.resume import resuming
from gpubio.graph.tables import LazyTable
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.files.output import check_outputs, open_output
from gpubio.io.files.paths import PathLike, shown
from gpubio.io.files.source import Source
from gpubio.io.stores.store import is_store
from gpubio.phylo import matrices, pairs
from gpubio.phylo.alignments import paths_in, refuse_delayed
from gpubio.phylo.bootstrap import announce
from gpubio.phylo.inputs import Reading, each_data_set, only_data_set
from gpubio.phylo.options import DistanceModel, TreeOptions, check_limit, require_distances
from gpubio.phylo.plan import is_lazy_alignment, lazy_array
from gpubio.phylo.results import labelled, labels_of
from gpubio.phylo.tables import SequenceTable
from gpubio.phylo.tree_plan import plan_tree
from gpubio.phylo.trees import Names, Tree, as_names, require_newick
from gpubio.phylo.writing import Output, names_path, resume_tiles, write_data_sets

if TYPE_CHECKING:
    import xarray as xr


def distance(
    alignment: Any,
    *,
    model: str | DistanceModel = "auto",
    against: Any = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> "xr.Dataset":
    """Estimate the distance between every two aligned DNA or protein sequences.

    Parameters
    ----------
    alignment
        Anything that `gpubio.alignment` takes, or the lazy result of `gpubio.align`.
    model
        A model's name, or a `DistanceModel` with options. By default F84 for DNA, and Poisson for protein.
    against
        Other sequences of the same alignment, to be the columns. The values equal those of one run on both.
    device, workers
        What may compute. Results do not depend on it.

    Returns
    -------
    A lazy float32 ``distance`` over ``(sequence_a, sequence_b)``, which need not fit in memory. It is NaN where a
    pair has no site to compare, and infinite where the model saturates.

    Examples
    --------
    >>> pair = gpubio.distance({"human": "ACGTACGT", "chimp": "ACGTACGA"}, model="jukes-cantor")
    >>> round(float(pair.distance.loc["human", "chimp"]), 4)
    0.1367
    """
    tiles = only_data_set(alignment, against, model, Placement(device, workers), Reading(matrices=False))
    limits.MATRIX_SIDE.check(max(tiles.grid.shape), tiles.name, "Ask for close pairs only.")
    return labelled(lazy_array(tiles), tiles.rows, tiles.columns, tiles.model_name)


def read_distances(path: PathLike, *, similarity: bool | None = None) -> "xr.Dataset":
    """Open a distance store lazily, or read a matrix from text. The result is laid out as `distance`'s.

    Unlike ``xarray.open_zarr``, this raises InputError on computing a chunk that one of gpubio's stores has lost.
    `similarity` says whether a text holds similarities, as shares or percent, which become 1 - s.
    """
    if is_store(path):
        if matrices.is_plain_zarr(path):
            return labelled(*matrices.parts_of(matrices.open_plain_zarr(path), shown(path)))
        tiles = matrices.stored_matrix(path)
        return labelled(lazy_array(tiles), tiles.rows, tiles.columns, tiles.model_name)
    from gpubio.io.trees.matrix_text import read_matrices

    with Source(path) as source:
        (rows, columns, values), *others = islice(read_matrices(source, similarity), 2)
    if others:
        raise InputError(f"{source.name}: the file holds several matrices, but one is needed here.")
    return labelled(values, labels_of(rows), labels_of(columns), None)


def close_pairs(
    alignment: Any,
    max_distance: float,
    *,
    model: str | DistanceModel = "auto",
    against: Any = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> LazyTable:
    """Find the pairs that are at most `max_distance` apart, without holding the matrix.

    In place of an alignment, it takes distances as `tree` does. The other parameters are those of `distance`.

    Returns
    -------
    A lazy table of ``sequence_a``, ``sequence_b`` and ``distance``, with each pair once, in the alignment's order.
    A name as its index gives that sequence's pairs.

    Examples
    --------
    >>> gpubio.close_pairs({"a": "ACGT", "b": "ACGA", "c": "TTTT"}, 1, model="snp").compute()
      sequence_a sequence_b  distance
    0          a          b       1.0
    """
    tiles = only_data_set(alignment, against, model, Placement(device, workers), Reading())
    check_limit(tiles.model_name, max_distance)
    found = pairs.plan_pairs(tiles, max_distance)
    inputs, names = paths_in(alignment) + paths_in(against), [*tiles.rows.tolist(), *tiles.columns.tolist()]
    return SequenceTable(*then(found, "close-pairs", pairs.tabulate), pairs.COLUMNS, inputs, names)


def spanning_tree(
    source: Any,
    max_distance: float | None = None,
    *,
    model: str | DistanceModel = "auto",
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> LazyTable:
    """Find the minimum spanning tree, without holding the matrix. `gpubio.plot.spanning_tree` draws it.

    Parameters
    ----------
    source
        An alignment or distances, as `tree` takes them, or a table of pairs as `close_pairs` gives it.
    max_distance
        Leave out longer links, which gives a tree for each cluster.
    model, device, workers
        As for `distance`.

    Returns
    -------
    A lazy table of links like that of `close_pairs`, shortest first. Of pairs that tie, the earlier is taken.

    Examples
    --------
    >>> gpubio.spanning_tree({"a": "AAAA", "b": "AACC", "c": "ACCC"}, model="snp").compute()
      sequence_a sequence_b  distance
    0          b          c       1.0
    1          a          b       2.0
    """
    forest, names = _forest(source, max_distance, model, Placement(device, workers))
    return SequenceTable(*then(forest, "spanning-tree", pairs.tabulate), pairs.COLUMNS, paths_in(source), names)


def clusters(
    source: Any,
    thresholds: float | Iterable[float],
    *,
    model: str | DistanceModel = "auto",
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> LazyTable:
    """Cluster by single linkage at one or several thresholds, in one pass over the distances.

    Sequences that are at most a threshold apart are linked, and a chain of links is a cluster. The other parameters
    are those of `spanning_tree`.

    Returns
    -------
    A lazy table with a row for each sequence and a column for each threshold. A cluster is named after its first
    sequence, so it keeps its name as later ones join it. A name as the table's index gives that sequence's row.

    Examples
    --------
    >>> found = gpubio.clusters({"a": "AAAA", "b": "AACC", "c": "ACCC"}, [1, 2], model="snp").compute()
    >>> found.loc["c"].to_dict()
    {1: 'b', 2: 'a'}
    """
    levels = [np.asarray(x).item() for x in (thresholds if isinstance(thresholds, Iterable) else [thresholds])]
    if not levels:
        raise UsageError("clusters need at least one threshold.")
    for level in levels:
        check_limit(None, level)
    columns = tuple(dict.fromkeys(levels))
    forest, names = _forest(source, max(levels), model, Placement(device, workers))
    return SequenceTable(*then(forest, "clusters", pairs.cluster, columns), columns, paths_in(source), names)


def _forest(
    source: Any, limit: float | None, model: str | DistanceModel, placement: Placement
) -> tuple[Lazy[Any], list[Any] | None]:
    """With the names, unless they come from a table of pairs."""
    refuse_delayed(source)
    check_limit(None, limit or 0)
    limit = np.inf if limit is None else limit
    if pairs.is_pair_table(source):
        source = pairs.lazy_pair_table(source)
    if isinstance(source, Lazy) and not is_lazy_alignment(source):
        if model != "auto":
            raise UsageError("a model needs an alignment, but this is a table of pairs.")
        return Lazy(*then(source, "forest", pairs.forest_of_table, limit)), None
    tiles = only_data_set(source, None, model, placement, Reading())
    require_distances(tiles.model_name, "nothing can be linked by it")
    matrices.require_square(tiles.rows.tolist(), tiles.columns.tolist(), tiles.name)
    return pairs.plan_pairs(tiles, limit, forest=True), tiles.rows.tolist()


def tree(
    source: Any,
    *,
    method: str = "nj",
    model: str | DistanceModel | None = None,
    bootstrap: int = 0,
    seed: int = 1,
    midpoint: bool = False,
    outgroup: Names | None = None,
    negative_branches: bool = True,
    replace_undefined: float | None = None,
    similarity: bool | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Lazy[Tree]:
    """Build a tree by exact neighbour joining or UPGMA.

    Parameters
    ----------
    source
        An alignment, as `distance` takes it. Or distances: the result of `distance`, a square xarray, pandas, NumPy or
        Dask matrix, or a path that `read_distances` takes.
    method
        ``"nj"`` or ``"upgma"``.
    model
        For an alignment; by default F84 for DNA, and Poisson for protein.
    bootstrap, seed
        For an alignment: how many times to resample its sites, to give each branch its support.
    midpoint, outgroup
        Root the tree halfway along its longest path, or on the branch that leads to one or several named leaves.
    negative_branches
        If false, they are set to zero, and their sibling is shortened by as much.
    replace_undefined
        A distance for the pairs that have none. Without it, such a pair is an InputError.
    similarity
        As for `read_distances`.

    Returns
    -------
    A lazy `Tree`. Joining n taxa takes ``2.25 * n**2`` bytes on one machine, or ``4.25 * n**2`` from float64.

    Examples
    --------
    >>> apes = {"human": "AAAAAAAA", "chimp": "AAAAAAAC", "gibbon": "GGGAAAAA"}
    >>> gpubio.tree(apes, model="snp").compute().to_newick()
    '(human:0,chimp:1,gibbon:3);'
    """
    named, placement = None if outgroup is None else as_names(outgroup), Placement(device, workers)
    options = TreeOptions(method, bootstrap, seed, midpoint, negative_branches, replace_undefined, named)
    tiles = only_data_set(source, None, model, placement, Reading(similarity=similarity))
    return Lazy(*then(plan_tree(tiles, options, placement), "tree", announce))


def write_distances(
    alignment: Any,
    path: PathLike,
    *,
    model: str | DistanceModel = "auto",
    against: Any = None,
    max_distance: float | None = None,
    format: str | None = None,
    decimals: int | None = None,
    strict_names: bool = False,
    alphabet: str | None = None,
    mask: PathLike | None = None,
    reference: PathLike | None = None,
    data_set: int | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> None:
    """Compute distances and write them, a tile at a time. If the run is killed, the same call resumes it.

    Parameters
    ----------
    alignment, model, against, device, workers
        As for `distance`. PHYLIP output gets a matrix for each data set of a file, and for each set of weights. In
        place of an alignment, the result of `distance` or another matrix in Python is written as it is, in float32.
    path, format
        The format is ``"phylip"``, ``"lower"`` (PHYLIP's triangle), ``"tsv"``, ``"csv"``, ``"molten"`` (a line for
        each cell, as snp-dists writes it) or ``"zarr"``. By default it follows the path's suffix.
    max_distance
        Write only the pairs that are this close, one to a line. They may also be picked from a matrix.
    decimals
        In text: by default 6, or none for counts.
    strict_names
        Cut names to ten distinct characters for PHYLIP's programs, and list the full ones in ``PATH.names.tsv``.
    alphabet, mask, reference
        As for `gpubio.alignment`.
    data_set
        The number of the only data set to use, from 1.
    """
    inputs = [*paths_in(alignment), *paths_in(against), mask, reference]
    check_outputs([path, names_path(path, strict_names)], inputs, also=[".zarr"])
    output = Output.of(path, against is not None, format, max_distance, decimals, strict_names)
    reading = Reading(alphabet, mask, reference, matrices=max_distance is not None or matrices.is_matrix(alignment))
    write_data_sets(each_data_set(alignment, against, model, Placement(device, workers), reading, data_set), output)


def write_trees(
    source: Any,
    path: PathLike,
    *,
    method: str = "nj",
    model: str | DistanceModel | None = None,
    bootstrap: int = 0,
    seed: int = 1,
    midpoint: bool = False,
    outgroup: Names | None = None,
    negative_branches: bool = True,
    replace_undefined: float | None = None,
    similarity: bool | None = None,
    alphabet: str | None = None,
    mask: PathLike | None = None,
    reference: PathLike | None = None,
    data_set: int | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> None:
    """Build a tree for each data set, and write each as a line of Newick. The same call resumes a killed bootstrap.

    `alphabet`, `mask`, `reference` and `data_set` are as for `write_distances`, and the others as for `tree`.
    """
    named, placement = None if outgroup is None else as_names(outgroup), Placement(device, workers)
    options = TreeOptions(method, bootstrap, seed, midpoint, negative_branches, replace_undefined, named)
    check_outputs([path], [*paths_in(source), mask, reference])
    require_newick(path)
    data_sets = each_data_set(source, None, model, placement, Reading(alphabet, mask, reference, similarity), data_set)
    with resuming(path, (first := next(data_sets)).identity, options) as saved, open_output(path) as stream:
        for tiles in chain([first], data_sets):
            resume_tiles(tiles, saved)
            stream.write(f"{announce(plan_tree(tiles, options, placement, saved).compute()).to_newick()}\n".encode())
