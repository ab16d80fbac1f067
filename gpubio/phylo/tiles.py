"""Cuts a distance matrix into tiles, and builds the tasks that compute them."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from numpy.typing import NDArray

import gpubio
from gpubio.errors import InputError
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work, file_task, work_task
from gpubio.io.sequences.packing import MAX_CHUNK_ROWS
from gpubio.phylo.alignments import Alignment, Chunk, load_chunk
from gpubio.phylo.columns import Columns, DnaColumns, ProteinColumns, Scheme
from gpubio.phylo.joining import pairs_of
from gpubio.phylo.models import DistanceModel
from gpubio.runtime.execution import parallelism
from gpubio_kernels.phylo.cpu import distances as cpu
from gpubio_kernels.phylo.cpu import residues
from gpubio_kernels.phylo.cpu.differences import concatenate, find_differences
from gpubio_kernels.phylo.cpu.layout import Differences
from gpubio_kernels.phylo.cpu.residues import Residues

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Tile = NDArray[np.float32]
Block = Differences | Residues  # of DNA, and of protein
_LARGEST_EDGE = 2048
_BLOCK_BYTES = 1 << 27  # of a block's differences and tables, beyond which tiles get smaller
_TILES_PER_THREAD = 6


class Tiling:
    """The matrix of `rows` against themselves, or against `columns`, in square tiles of side `edge`."""

    def __init__(self, rows: Alignment, columns: Alignment | None, model: DistanceModel, placement: Placement) -> None:
        if columns is not None and (columns.sites, columns.alphabet) != (rows.sites, rows.alphabet):
            raise InputError(
                f"{columns._source['name']} has {columns.sites:,} sites, but {rows._source['name']} has "
                f"{rows.sites:,}. Both must come from one alignment."
                if columns.alphabet == rows.alphabet
                else f"{columns._source['name']} is {columns.alphabet}, but {rows._source['name']} is {rows.alphabet}."
            )
        model = model._for_alphabet(rows.alphabet)
        self.rows, self.columns, self.symmetric = rows, rows if columns is None else columns, columns is None
        self.model, self.placement = model, placement
        self.shape = (len(self.rows), len(self.columns))
        census = rows._census if columns is None else rows._census + columns._census
        self.sites: Columns = (ProteinColumns if rows.alphabet == "protein" else DnaColumns)(census, model)
        self.scheme = self.sites.scheme()
        # Equal for jobs with equal results, wherever they run.
        self.identity = digest(
            gpubio.__version__, rows._digest, columns and columns._digest, model.name, model.options()
        )
        self.edge = self._choose_edge()

    def _row_bytes(self) -> float:
        return self.sites.row_bytes(self.scheme.formula)

    def _choose_edge(self) -> int:
        edge, pairs = _LARGEST_EDGE, self.shape[0] * self.shape[1] / (1 + self.symmetric)
        while edge > 2 * MAX_CHUNK_ROWS and pairs / edge**2 < _TILES_PER_THREAD * parallelism():
            edge //= 2
        while edge > MAX_CHUNK_ROWS and edge * self._row_bytes() > _BLOCK_BYTES:
            edge //= 2
        return edge

    @property
    def token(self) -> str:
        return digest(self.identity, self.edge, self.placement, self.rows._store, self.columns._store)

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.edge), -(-self.shape[1] // self.edge)

    def size(self, axis: int, index: int) -> int:
        return min(self.edge, self.shape[axis] - index * self.edge)

    def places(self) -> Iterator[tuple[int, int]]:
        """The tiles that hold each pair once."""
        return ((i, j) for i in range(self.grid[0]) for j in range(i if self.symmetric else 0, self.grid[1]))

    def block(self, axis: int, index: int) -> TaskRef:
        return TaskRef((f"differences-{self.token}", 0 if self.symmetric else axis, index))

    @property
    def scheme_ref(self) -> TaskRef:
        return TaskRef(f"scheme-{self.token}")

    def inputs(self) -> dict[Key, Any]:
        """The tasks that tiles depend on."""
        comparison = DataNode(f"reference-{self.token}", self.sites.comparison())
        load = _residues if self.rows.alphabet == "protein" else _differences
        nodes: list[Any] = [comparison, DataNode(self.scheme_ref.key, self.scheme)]
        for axis, source in enumerate([self.rows] if self.symmetric else [self.rows, self.columns]):
            step = self.edge // source._step
            for index in range(self.grid[axis]):
                key, chunks = self.block(axis, index).key, source._chunks[index * step : (index + 1) * step]
                arguments = (DataNode(None, chunks), comparison.ref())
                if source._store:
                    nodes.append(file_task(key, source._store, load, *arguments))
                else:
                    nodes.append(Task(key, load, None, *arguments))
        return {node.key: node for node in nodes}

    def cost(self, pairs: float) -> float:
        return pairs * self.sites.pair_cost(self.scheme.formula)

    def memory(self, rows: int, columns: int) -> int:
        return int(12 * rows * columns + (rows + columns) * self._row_bytes()) + (1 << 26)

    def task(self, name: str, i: int, j: int, function: Callable[..., Any], *args: Any) -> Task:
        """A task that calls ``function(device, rows, columns, scheme, *args)``, as `compute_tile` is called."""
        rows, columns, diagonal = self.size(0, i), self.size(1, j), self.symmetric and i == j
        cost, memory = self.cost(rows * columns / (1 + diagonal)), self.memory(rows, columns)
        kind = f"{'protein-' * (self.rows.alphabet == 'protein')}distances-{self.model.name}"
        work = Work(kind, cost, self.placement, memory, self.sites.suits_gpu)
        blocks = (self.block(0, i), None if diagonal else self.block(1, j))
        return work_task((f"{name}-{self.token}", i, j), work, function, *blocks, self.scheme_ref, *args)


def _differences(store: str | None, chunks: Sequence[Chunk], comparison: tuple[Any, Any]) -> Differences:
    return concatenate([find_differences(load_chunk(store, chunk), *comparison) for chunk in chunks])


def _residues(store: str | None, chunks: Sequence[Chunk], compared: NDArray[np.uint8]) -> Residues:
    return Residues(np.concatenate([compared[load_chunk(store, chunk)] for chunk in chunks]))


def compute_tile(device: "Device | None", rows: Block, columns: Any, scheme: Scheme) -> Tile:
    """`columns` is a block of the same kind as `rows`, or None for the rows against themselves."""
    if isinstance(rows, Residues):
        tile = residues.distances(rows, columns, scheme.sites.weights, scheme.formula)
    elif device is None:
        tile = cpu.distances(rows, columns, scheme.sites, scheme.formula)
    else:
        from gpubio_kernels.phylo.gpu import distances as cuda

        tile = cuda.distances(device, rows, columns, scheme.sites, scheme.formula)
    if columns is None and scheme.to_itself is not None:
        np.fill_diagonal(tile, scheme.to_itself)
    return tile


def count_undefined(tile: Tile, diagonal: bool) -> tuple[int, int]:
    """How many of a tile's pairs are saturated, and how many have no site to compare."""
    if tile.max() < np.inf:
        return 0, 0
    return int(np.isinf(tile).sum()) // (1 + diagonal), int(np.isnan(tile).sum()) // (1 + diagonal)


def describe_undefined(saturated: int, disjoint: int) -> str:
    kinds = [(saturated, "too far apart for the model"), (disjoint, "with no site to compare")]
    return " and ".join(f"{pairs_of(count)} {kind}" for count, kind in kinds if count)
