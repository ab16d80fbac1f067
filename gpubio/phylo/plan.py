"""Plans the distances between the rows of an alignment, as tiles.

The client knows only names and sizes. Tasks count the letters of each site, settle the model from those counts, and
reduce each block of rows to what the kernels take. A tile then needs two blocks and the scheme.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef, graph_of
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.tiles import Grid
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.sequences import alignment_store
from gpubio.io.sequences.letters import GIVEN
from gpubio.io.sequences.packing import MAX_CHUNK_ROWS, alphabet_named, packed_width
from gpubio.phylo import tasks
from gpubio.phylo.alignments import alignment, require_same_sites
from gpubio.phylo.chunks import Chunks, Origin
from gpubio.phylo.columns import check_site_values, concatenate, is_by_letter
from gpubio.phylo.matrices import Matrix
from gpubio.phylo.options import EMPIRICAL_MODELS, DistanceModel, for_alphabet
from gpubio.phylo.results import chunks_of, labels_of
from gpubio.runtime.threads import parallelism

_LARGEST_EDGE = 2048
_BLOCK_BYTES = 1 << 27  # of a block's differences and tables, beyond which tiles get smaller
_READ_BYTES = 1 << 25  # of packed rows for one task
_CENSUS_SITES = 1 << 22  # in all parts of a census together


class ChunkedRows:
    """An alignment that has been read."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks, self.names, self.sites, self.alphabet = chunks, chunks.names, chunks.sites, chunks.alphabet
        self.identity, self.origin = chunks.digest, chunks.origin
        self.folder = chunks.folder_for_tasks()

    def variation(self) -> float:
        """About how many sites tell a row from the next."""
        first = self.chunks.load(0)[:16]
        return np.count_nonzero(first[1:] != first[:-1]) / max(len(first) - 1, 1)

    def graph(self) -> Graph:
        held = () if self.folder else self.chunks.content
        return graph_of(DataNode((f"rows-{self.identity}", index), chunk) for index, chunk in enumerate(held))

    def spans(self, rows: range, most: int) -> Iterator[range]:
        """Up to `most` parts of these rows, of whole chunks."""
        height, chunks = self.chunks.height, -(-len(rows) // self.chunks.height)
        step = height * max(_READ_BYTES // (height * packed_width(self.sites, self.alphabet)), -(-chunks // most))
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def task(self, key: Key, rows: range, function: tasks.OnChunks, *args: Any) -> Task:
        indices = range(rows.start // self.chunks.height, -(-rows.stop // self.chunks.height))
        if self.folder:
            shape = len(self.names), self.sites, self.alphabet
            return file_task(key, self.folder, tasks.on_stored, shape, indices, function, *args)
        return Task(key, function, List(*(TaskRef((f"rows-{self.identity}", x)) for x in indices)), self.sites, *args)

    def census(self, name: str) -> list[Task]:
        if self.folder and self.chunks.has_census:
            shape = len(self.names), self.sites, self.alphabet
            return [file_task((name, 0), self.folder, alignment_store.read_census, *shape)]
        spans = self.spans(range(len(self.names)), max(min(parallelism(), _CENSUS_SITES // self.sites), 1))
        return [self.task((name, rows.start), rows, tasks.count_letters, self.alphabet) for rows in spans]


class LazyRows:
    """An alignment that another analysis is still to compute. Its names and alphabet are known, but not its sites."""

    folder, origin = None, Origin(GIVEN)

    def __init__(self, lazy: Any) -> None:
        self.names, self.alphabet = tuple(lazy.names), alphabet_named(lazy.alphabet)
        self.sites = getattr(lazy, "columns_estimate", 1000)
        self._graph, self._value = plan_of(lazy)
        self.identity = digest(self._value.key)

    def variation(self) -> float:
        return self.sites / 3

    def graph(self) -> Graph:
        key, names = f"rows-{self.identity}", DataNode(None, self.names)
        return self._graph | {key: Task(key, tasks.pack_computed, self._value, names, self.alphabet)}

    def spans(self, rows: range, most: int) -> Iterator[range]:
        yield rows

    def task(self, key: Key, rows: range, function: tasks.OnChunks, *args: Any) -> Task:
        return Task(key, tasks.on_computed, TaskRef(f"rows-{self.identity}"), rows, function, *args)

    def census(self, name: str) -> list[Task]:
        return [self.task((name, 0), range(len(self.names)), tasks.count_letters, self.alphabet)]


Rows = ChunkedRows | LazyRows


def is_lazy_alignment(source: Any) -> bool:
    return isinstance(source, Lazy) and hasattr(source, "names")


def rows_of(source: Any) -> Rows:
    return LazyRows(source) if is_lazy_alignment(source) else ChunkedRows(chunks_of(alignment(source)))


class Tiling:
    """The distances among `rows`, or from them to `columns`."""

    def __init__(self, rows: Rows, columns: Rows | None, model: DistanceModel, placement: Placement) -> None:
        if isinstance(rows, ChunkedRows) and isinstance(columns, ChunkedRows):
            require_same_sites(columns.chunks, rows.chunks)
        elif columns is not None and columns.alphabet != rows.alphabet:
            raise InputError(f"the columns are {columns.alphabet}, but the rows are {rows.alphabet}.")
        self.model, self.placement, self.alphabet = for_alphabet(model, rows.alphabet), placement, rows.alphabet
        if isinstance(rows, ChunkedRows):
            check_site_values(self.model, rows.sites)
        self.sides: Sequence[Rows] = [rows] if columns is None else [rows, columns]
        self.rows, self.columns = (labels_of(x.names, x.origin.numbered) for x in (rows, self.sides[-1]))
        self.name, self.model_name = rows.origin.name, self.model.name
        # Equal for jobs with equal results, wherever they run.
        self.identity = digest([side.identity for side in self.sides], self.model.name, self.model.options())
        self._scope: Any = placement, [side.folder for side in self.sides]
        self.dtype = np.float32
        self._estimate(rows)
        edge = _LARGEST_EDGE
        while edge > MAX_CHUNK_ROWS and edge * self._row_bytes > _BLOCK_BYTES:
            edge //= 2
        self.grid = Grid((len(self.rows), len(self.columns)), edge, columns is None).halved(2 * MAX_CHUNK_ROWS)

    def _estimate(self, rows: Rows) -> None:
        """A row's bytes in a block, and a pair's cost in sites compared, with its formula counted as so many more."""
        name, by_letter = self.model.name, is_by_letter(self.model, self.alphabet)
        self._suits_gpu = name not in EMPIRICAL_MODELS
        if by_letter:
            self._row_bytes, self._pair_cost = 2.0 * rows.sites, 4.0 * rows.sites + 400
        else:
            variation = rows.variation()
            self._row_bytes, self._pair_cost = 8 * variation, 3 * variation + 600
        self._pair_cost += 2400 * (name in ("f84", "kimura", *EMPIRICAL_MODELS))

    def resume(self, edge: int, job: str) -> None:
        """Take the tiles of an earlier run, and keys that do not depend on where this one runs."""
        self.grid, self._scope = replace(self.grid, edge=edge), job

    @property
    def scope(self) -> str:
        """Tells the tasks of this job from those of any other."""
        return digest(self.identity, self._scope)

    @property
    def token(self) -> str:
        return digest(self.scope, self.grid.edge)

    @property
    def surveyed(self) -> TaskRef:
        """The alignment's `Columns`."""
        return TaskRef(f"columns-{self.token}")

    @property
    def scheme(self) -> TaskRef:
        return TaskRef(f"scheme-{self.token}")

    def block(self, axis: int, index: int) -> TaskRef:
        return TaskRef((f"block-{self.token}", min(axis, len(self.sides) - 1), index))

    def graph(self) -> Graph:
        """What the tiles depend on."""
        token, sequences = self.token, sum(len(side.names) for side in self.sides)
        census = [part for axis, side in enumerate(self.sides) for part in side.census(f"census-{axis}-{token}")]
        counts, model = List(*(part.ref() for part in census)), DataNode(None, self.model)
        comparison = Task(f"comparison-{token}", tasks.comparison_of, self.surveyed)
        nodes = [*census, comparison, Task(self.scheme.key, tasks.scheme_of, self.surveyed)]
        nodes.append(Task(self.surveyed.key, tasks.survey_columns, counts, sequences, model, self.alphabet))
        graph: Graph = {}
        for axis, side in enumerate(self.sides):
            graph |= side.graph()
            for index in range(self.grid.blocks[axis]):
                key, spans = self.block(axis, index).key, list(side.spans(self.grid.span(axis, index), 64))
                keys = [key] if len(spans) == 1 else [(f"block-part-{token}", axis, rows.start) for rows in spans]
                nodes += [side.task(*own, tasks.make_block, comparison.ref()) for own in zip(keys, spans, strict=True)]
                nodes += [Task(key, concatenate, List(*map(TaskRef, keys)))] * (len(spans) > 1)
        return graph | graph_of(nodes)

    def work(self, pairs: float, rows: int, tile_cells: int, purpose: str = "distances") -> Work:
        """For so many `pairs`, with so many `rows` and a tile in memory."""
        speed_class = round(2 * math.log2(self._pair_cost))
        kind = f"{'protein-' * (self.alphabet == 'protein')}{purpose}-{self.model.name}#{speed_class}"
        memory = int(12 * tile_cells + rows * self._row_bytes) + (1 << 26)
        return Work(kind, pairs, self.placement, memory, self._suits_gpu, unit="pairs")

    def task(self, name: str, i: int, j: int, function: Callable[..., Any], *args: Any) -> Task:
        """A task that gives ``function(tile, *args)``. The tile may lie on either side of the diagonal."""
        return self._task(name, i, j, tasks.on_tile, function, *args)

    def task_to_save(self, i: int, j: int, shape: tuple[int, int], turn: TaskRef | None) -> Task:
        """A task that waits for its `turn`, and gives what `tasks.tile_to_save` does."""
        return self._task("tile", i, j, tasks.tile_to_save, shape, self.grid.triangle and i != j, turn)

    def _task(self, name: str, i: int, j: int, function: Callable[..., Any], *args: Any) -> Task:
        rows, columns, diagonal = len(self.grid.span(0, i)), len(self.grid.span(1, j)), self.grid.triangle and i == j
        work = self.work(self.grid.pairs(i, j), rows + columns, rows * columns)
        blocks = self.block(0, i), None if diagonal else self.block(1, j)
        return work_task((f"{name}-{self.token}", i, j), work, function, *blocks, self.scheme, *args)


Distances = Tiling | Matrix  # in tiles, whether they are computed or read


def lazy_array(distances: Distances) -> Any:
    """The whole matrix as a Dask array. A computed tile serves both sides of the diagonal."""
    import dask.array

    from gpubio.graph.handover import to_dask

    graph, grid, name = distances.graph(), distances.grid, f"distance-{distances.token}"
    if isinstance(distances, Tiling):
        for i, j in grid:
            tile = distances.task("tile", i, j, tasks.whole_tile)
            keys = {(name, i, j), (name, j, i) if grid.triangle else (name, i, j)}
            graph |= graph_of([tile, *(Task(x, tasks.orient, tile.ref(), x[1] != i, distances.scheme) for x in keys)])
    else:
        graph |= graph_of(distances.task("distance", i, j, tasks.whole_tile) for i, j in np.ndindex(*grid.blocks))
    return dask.array.Array(to_dask(graph), name, grid.edge, shape=grid.shape, meta=np.empty((0, 0), np.float32))
