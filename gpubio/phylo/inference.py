"""Plans a tree, from an alignment or a matrix, as one graph."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key

from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, Work, work_task
from gpubio.io.files.source import PathLike, Source
from gpubio.io.sequences.records import format_of
from gpubio.io.stores.store import is_store, read_stamp
from gpubio.io.trees import distance_store, matrix_text
from gpubio.phylo import alignments
from gpubio.phylo.alignments import Alignment
from gpubio.phylo.joining import Recipe, build_tree
from gpubio.phylo.matrices import (
    Matrix,
    held_matrix,
    is_matrix,
    matrix_of,
    require_distances,
    stored_matrix,
    tiled_matrix,
)
from gpubio.phylo.models import DistanceModel, as_model
from gpubio.phylo.support import announce, finish_tree, replicate_branches
from gpubio.phylo.tiles import Tiling
from gpubio.phylo.trees import Tree
from gpubio.runtime.execution import cluster_threads, parallelism

_BATCHES_PER_THREAD = 8
_JOINING_COST = 1500  # for each pair, in the unit of a tile's cost
_JOINING_BYTES = 7  # for each cell of the matrix, distances included


def tree(
    source: Any,
    *,
    method: str = "nj",
    model: str | DistanceModel | None = None,
    bootstrap: int = 0,
    seed: int = 1,
    midpoint: bool = False,
    negative_branches: bool = True,
    replace_undefined: float | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Lazy[Tree]:
    """Build a tree by exact neighbour joining or UPGMA.

    Parameters
    ----------
    source
        An alignment, as `gpubio.alignment` takes it. Or distances: the result of `distance`, a square xarray, pandas or
        NumPy matrix, or the path of a store or of a PHYLIP, TSV or CSV matrix.
    method
        ``"nj"`` or ``"upgma"``.
    model
        For an alignment; by default F84 for DNA, and Poisson for protein.
    bootstrap, seed
        For an alignment: how many times to resample its sites, to give each branch its support.
    midpoint
        Root the tree halfway along its longest path.
    negative_branches
        If false, they are set to zero, and their sibling is shortened by as much.
    replace_undefined
        A distance for the pairs that have none. Without it, such a pair is an InputError.

    Returns
    -------
    A lazy `Tree`. Joining n taxa takes ``4 * n**2`` bytes on one machine, besides the distances.

    Examples
    --------
    >>> apes = {"human": "AAAAAAAA", "chimp": "AAAAAAAC", "gibbon": "GGGAAAAA"}
    >>> gpubio.tree(apes, model="snp").compute().to_newick()
    '(human:0,chimp:1,gibbon:3);'
    """
    recipe = Recipe(method, bootstrap, seed, midpoint, negative_branches, replace_undefined)
    if isinstance(source, str | os.PathLike):
        data, *others = islice(read_data_sets(source), 2)
        if others:
            advice = " Read them with gpubio.read_alignments." if isinstance(data, Alignment) else ""
            raise InputError(f"{source}: the file holds several data sets, but one is needed here.{advice}")
    else:
        data = matrix_of(source) if is_matrix(source) else alignments.alignment(source)
    planned = plan_tree(data, None if model is None else as_model(model), recipe, Placement(device, workers))
    return Lazy(*planned._then("tree", announce))


def read_data_sets(path: PathLike, alphabet: str | None = None) -> Iterator[Alignment | Matrix]:
    """Each alignment or matrix in a file or a store."""
    if is_store(path):
        of_distances = read_stamp(path)["kind"] == distance_store.DISTANCES.kind
        yield stored_matrix(path) if of_distances else alignments.alignment(path, alphabet)
        return
    with Source(path) as source:
        if format_of(source) or not matrix_text.holds_matrix(source):
            yield from alignments.alignments_in(source, alphabet)
        else:
            yield from (held_matrix(*matrix, source.name) for matrix in matrix_text.read_matrices(source))


def plan_tree(
    data: Alignment | Matrix, model: DistanceModel | None, recipe: Recipe, placement: Placement
) -> Lazy[tuple[Tree, list[str]]]:
    """The graph of a finished tree and its warnings."""
    replicates: list[Task] = []
    limits.MATRIX_SIDE.check(taxa := len(data.names), subject := f"a tree of {taxa:,} taxa")
    if not cluster_threads():  # before any distance is computed
        limits.check_memory(_JOINING_BYTES * taxa**2, subject)
    if isinstance(data, Alignment):
        require_distances((model := model or DistanceModel()).name)
        tiling = Tiling(data, None, model, placement)
        data = tiled_matrix(tiling)
        replicates = _plan_replicates(tiling, recipe, data.graph)
    elif model is not None or recipe.bootstrap:
        raise UsageError(f"{'bootstrap' if recipe.bootstrap else 'a model'} needs an alignment, but this is a matrix.")
    token = digest(data.token, recipe, placement)
    # Joining runs on a CPU, which every worker has, whatever the device for distances.
    work = Work(f"join-{recipe.method}", taxa**2 / 2, Placement("auto", placement.workers), _JOINING_BYTES * taxa**2)
    pieces = List(*(List(top, left, TaskRef(key)) for top, left, key in data.pieces))
    built = work_task(f"join-{token}", work, build_tree, pieces, DataNode(None, data.names), recipe)
    finished = Task(f"finish-tree-{token}", finish_tree, built.ref(), List(*(x.ref() for x in replicates)), recipe)
    return Lazy(data.graph | {task.key: task for task in (*replicates, built, finished)}, finished.key)


def _plan_replicates(tiling: Tiling, recipe: Recipe, graph: dict[Key, Any]) -> list[Task]:
    """Replicates share the alignment's differences: each is only a new weight for every site."""
    if not recipe.bootstrap:
        return []
    columns = DataNode(f"columns-{tiling.token}", tiling.sites)
    graph[columns.key] = columns
    taxa, blocks = tiling.shape[0], List(*(tiling.block(0, index) for index in range(tiling.grid[0])))
    size = -(-recipe.bootstrap // (_BATCHES_PER_THREAD * parallelism())) if taxa < 2000 else 1
    cost, memory = tiling.cost(taxa**2 / 2) + _JOINING_COST * taxa**2 / 2, 4 * taxa**2 + tiling.memory(taxa, 0)
    tasks = []
    for start in range(0, recipe.bootstrap, size):
        batch = range(start, min(start + size, recipe.bootstrap))
        work = Work("bootstrap", cost * len(batch), tiling.placement, memory, tiling.sites.suits_gpu)
        key = (f"bootstrap-{digest(tiling.token, recipe, size)}", start)
        tasks.append(work_task(key, work, replicate_branches, blocks, columns.ref(), recipe, batch))
    return tasks
