"""Plans a tree, from an alignment or a matrix, as one graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, graph_of
from gpubio.graph.resume import Checkpoint
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.files.output import reporting_write_errors
from gpubio.io.stores.store import temporary_store
from gpubio.phylo import tasks
from gpubio.phylo.bootstrap import finish_tree, plan_replicates
from gpubio.phylo.columns import Block, Columns
from gpubio.phylo.joining import Joined, Piece, join_pieces
from gpubio.phylo.matrices import Matrix, require_square
from gpubio.phylo.options import TreeOptions, require_distances
from gpubio.phylo.plan import Tiling
from gpubio.phylo.trees import outgroup_in
from gpubio.runtime.clients import current_worker
from gpubio.runtime.threads import cluster_threads, cores, parallelism
from gpubio_kernels.phylo.cpu.triangle import triangle_bytes

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

_HELD_TAXA = 6000  # the tiles of more wait on disk, so that they are never in memory beside the triangle


@dataclass(frozen=True)
class _Sample:
    """Replicates share the alignment's blocks: each is only a new weight for every site."""

    blocks: list[Block]
    columns: Columns

    @property
    def weights(self) -> NDArray[Any]:
        return self.columns.weights

    def pieces(self, device: "Device | None", weights: NDArray[Any]) -> Iterator[Piece]:
        blocks, scheme = self.blocks, self.columns.scheme(weights)
        starts = np.cumsum([0, *(block.sequences for block in blocks)]).tolist()
        for i, rows in enumerate(blocks):
            for j in range(i + 1):
                yield starts[i], starts[j], tasks.compute_tile(device, rows, None if i == j else blocks[j], scheme)


def plan_tree(
    data: Tiling | Matrix, options: TreeOptions, placement: Placement, saved: Checkpoint | None = None
) -> Lazy[Joined]:
    """The graph of a finished tree and its warnings. With a checkpoint, it keeps the tree and each replicate there."""
    names = [str(name) for name in data.rows.tolist()]
    limits.MATRIX_SIDE.check(taxa := len(names), subject := f"a tree of {taxa:,} taxa")
    require_distances(data.model_name)
    if isinstance(data, Matrix):
        require_square(names, [str(name) for name in data.columns.tolist()], data.name)
        if options.bootstrap:
            raise UsageError("bootstrap needs an alignment, but this is a matrix.")
    if options.outgroup is not None:
        try:
            outgroup_in(names, options.outgroup)
        except InputError as error:
            raise InputError(f"{data.name}: {error}") from None
    memory = triangle_bytes(taxa, data.dtype)
    if not cluster_threads():  # before any distance is computed
        limits.check_memory(memory, subject)

    graph = data.graph()
    token = digest(data.token, options, placement) if isinstance(data, Matrix) else digest(data.scope, options)
    pieces, scratch, spilled = _plan_pieces(data, graph, saved)
    # Joining runs on a CPU, which every worker has, whatever the device for distances.
    memory += (1 << 25) + 2 * taxa**2 * (taxa <= _HELD_TAXA)
    work = Work(f"join-{options.method}", taxa**2 / 2, Placement("auto", placement.workers), memory, unit="pairs")
    joined = work_task(f"join-{token}", work, _join, pieces, DataNode(None, names), options)
    replicates = (
        _plan_replicates(data, options, graph, memory) if isinstance(data, Tiling) and options.bootstrap else []
    )
    graph |= graph_of([joined, *replicates])
    after = []
    if scratch:
        removal = scratch.drop(f"remove-tiles-{token}", spilled, joined.ref())
        graph[removal.key] = removal
        after.append(removal.ref())
    if saved and replicates:
        after.append(saved.keep(graph, [task.key for task in (joined, *replicates)]))
    batches, key = List(*(task.ref() for task in replicates)), f"finish-tree-{token}"
    return Lazy(graph | {key: Task(key, finish_tree, joined.ref(), batches, options, *after)}, key)


def _plan_pieces(
    data: Tiling | Matrix, graph: Graph, saved: Checkpoint | None
) -> tuple[List, Checkpoint | None, list[Key]]:
    """The lower triangle, and where which of its tiles wait. A piece on disk is given as a function that reads it."""
    pieces, scratch, keys, is_given = [], None, [], isinstance(data, Matrix) and not data.inputs
    if len(data.rows) > _HELD_TAXA and not is_given:
        scratch = saved or _temporary()
        limits.check_disk(2 * len(data.rows) ** 2, scratch.data, "Set TMPDIR to a folder with more room." * (not saved))
    for j, i in data.grid:
        if isinstance(data, Matrix) and is_given:
            values = partial(node.func, *node.args) if isinstance(node := data.tile(i, j), Task) else node
        else:
            tile = data.task("tile", i, j, tasks.whole_tile)
            graph[tile.key], values = tile, scratch.loader(tile.key) if scratch else tile.ref()
            keys.append(tile.key)
        pieces.append(List(i * data.grid.edge, j * data.grid.edge, values))
    if scratch:
        scratch.spill(graph, keys)
    return List(*pieces), scratch, keys


def _temporary() -> Checkpoint:
    with reporting_write_errors("the temporary folder"):
        (folder := Path(temporary_store())).mkdir()
        return Checkpoint(folder, "the temporary folder")


def _plan_replicates(tiling: Tiling, options: TreeOptions, graph: Graph, memory: int) -> list[Task]:
    taxa, blocks = len(tiling.rows), List(*(tiling.block(0, index) for index in range(tiling.grid.blocks[0])))
    sample = Task(f"sample-{tiling.token}", _Sample, blocks, tiling.surveyed)
    graph[sample.key] = sample
    work = tiling.work(taxa**2 / 2, taxa, min(taxa, tiling.grid.edge) ** 2, "bootstrap")
    work = replace(work, memory=work.memory + memory)
    return plan_replicates(sample.ref(), taxa, options, work, tiling.scope)


def _join(_: "Device | None", pieces: list[Any], names: Sequence[str], options: TreeOptions) -> Joined:
    # Replicates keep the other threads busy. A worker's are at the scheduler's disposal.
    threads = 1 if options.bootstrap or current_worker() else min(parallelism(), cores())
    return join_pieces(((top, left, x() if callable(x) else x) for top, left, x in pieces), names, options, threads)
