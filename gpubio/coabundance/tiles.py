"""Cuts the pairs of a table into tiles, and builds the tasks that search them."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

import gpubio
from gpubio import limits
from gpubio.coabundance.cells import Slab
from gpubio.coabundance.tables import Table
from gpubio.errors import UsageError
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work, work_task
from gpubio.runtime.execution import parallelism
from gpubio_kernels.coabundance.arrays import MAX_ROWS, Pairs
from gpubio_kernels.coabundance.cpu import pairs as cpu
from gpubio_kernels.coabundance.cpu.rows import make_rows, rank

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)
Method = Literal["pearson", "spearman"]
DEFAULT_THRESHOLD = 0.9
_SAMPLED_ROWS = 1536
_SMALLEST_EDGE = 1024
_BLOCK_BYTES = 1 << 27
# Of blocks at one time. Beyond that, blocks are read more than once.
_HELD_BYTES = min(2_200_000_000, limits.memory() // 4)
_TILE_PAIRS = 6_000_000
_TILE_CYCLES = 1e10
_TILES_PER_THREAD = 4
_MOST_TILES = 40_000
_WORKING_BYTES_PER_PAIR = 24


@dataclass(frozen=True)
class Question:
    """Which pairs are wanted."""

    method: Method = "pearson"
    threshold: float = DEFAULT_THRESHOLD
    absolute: bool = False
    top: int | None = None

    @classmethod
    def of(cls, method: Any, threshold: float | None, absolute: bool = False, top: int | None = None) -> "Question":
        if method not in get_args(Method):
            raise UsageError(f"method must be pearson or spearman, not {method!r}.")
        least = 0.0 if absolute else -1.0
        if threshold is None:
            threshold = DEFAULT_THRESHOLD if top is None else least
        if not least <= threshold <= 1:
            raise UsageError(f"the threshold must be from {least:g} to 1, not {threshold}.")
        if top is not None and not (top >= 1 and top == int(top)):
            raise UsageError(f"top must be a whole number of at least 1, not {top}.")
        return cls(method, float(threshold), bool(absolute), top and int(top))


@dataclass(frozen=True)
class Grid:
    """Square tiles over all pairs, or over the upper triangle of them."""

    shape: tuple[int, int]
    edge: int
    triangle: bool

    @property
    def blocks(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.edge), -(-self.shape[1] // self.edge)

    def __len__(self) -> int:
        return self.blocks[0] * (self.blocks[1] + self.triangle) // (1 + self.triangle)

    def span(self, axis: int, index: int) -> range:
        return range(index * self.edge, min((index + 1) * self.edge, self.shape[axis]))

    def partners(self, i: int) -> range:
        return range(i if self.triangle else 0, self.blocks[1])

    def places(self) -> Iterator[tuple[int, int]]:
        return ((i, j) for i in range(self.blocks[0]) for j in self.partners(i))


class Found(NamedTuple):
    pairs: Pairs
    unused_rows: int  # how many of the tile's rows are constant or filtered out


def load_block(path: str | None, slab: Slab, question: Question) -> cpu.Block:
    def pieces() -> Iterator[Any]:
        for piece in slab.pieces(path):
            if question.method == "spearman":
                rank(piece)
            yield piece

    return cpu.Block.of(make_rows(pieces(), len(slab.rows), slab.width), question.threshold)


def search_tile(device: "Device | None", rows: cpu.Block, columns: cpu.Block | None, question: Question) -> Found:
    if device is not None:
        from gpubio_kernels.coabundance.gpu.pairs import find_pairs

        sides = [(block.key, block.rows) for block in (rows, columns) if block is not None]
        pairs = find_pairs(device, sides, rows.floor, question.absolute)
    elif question.top:
        pairs = cpu.find_best(rows, columns, question.absolute, question.top)
    else:
        pairs = cpu.find_pairs(rows, columns, question.absolute)
    return Found(pairs, int(np.count_nonzero(np.diff(rows.rows.starts) == 0)))


class Tiling:
    """The genes of `rows` against each other, or against `columns`, in square tiles of side `edge`."""

    def __init__(self, rows: Table, columns: Table | None, question: Question, placement: Placement) -> None:
        self.tables, self.alone = (rows, rows if columns is None else columns), columns is None
        self.question, self.placement = question, placement
        self.triangle = self.alone and not question.top  # a gene's best partners may come before it
        self.shape = (len(rows), len(self.tables[1]))
        self.all_pairs = len(rows) * (self.shape[1] - self.alone) // (1 + self.triangle)
        # Equal for jobs with equal results, wherever they run.
        self.identity = digest(gpubio.__version__, rows._identity, columns and columns._identity, question)
        self._setting = digest(self.identity, placement, *(table._path for table in self.tables))
        self._tile_pairs: dict[int, float] = {}
        self._survey()
        self.edge = self._choose_edge()

    def _survey(self) -> None:
        """Search a sample of the genes, to learn how large blocks are and how many pairs there will be."""
        self._sampled = [table._spread_rows(_SAMPLED_ROWS) for table in self.tables]
        sides = zip(self.tables[: 2 - self.alone], self._sampled, strict=False)
        blocks = [load_block(table._path, table._slab(rows), self.question) for table, rows in sides]
        first, second = blocks[0], blocks[-1]
        self.row_bytes = [block.__sizeof__() / len(block) for block in (first, second)]
        self._hits, tried = np.zeros((2, 0), np.int64), len(first) * (len(second) - self.alone) / (1 + self.alone)
        if self.question.top:
            self.density = min(self.question.top / self.shape[1], 1)
        else:
            pairs = cpu.find_pairs(first, None if self.alone else second, self.question.absolute)
            self._hits = np.stack([self._sampled[0][pairs.rows], self._sampled[1][pairs.columns]])
            self.density = len(pairs.r) / max(tried, 1)
        self.cycles = first.screening_cost() + self.density * (100 + self.row_bytes[0] / 16)  # for a pair

    @property
    def expected_pairs(self) -> int:
        return round(self.density * self.all_pairs)

    def tile_pairs(self, edge: int) -> float:
        """About how many pairs the fullest tile has. Tables often list related genes together."""
        if edge not in self._tile_pairs:
            self._tile_pairs[edge] = self._fullest(edge)
        return self._tile_pairs[edge]

    def _fullest(self, edge: int) -> float:
        area = min(edge, self.shape[0]) * min(edge, self.shape[1])
        if self.question.top:
            return min(area, 4 * edge * self.question.top)
        (i, j), columns = self._hits // edge, -(-self.shape[1] // edge)
        tiles, counts = np.unique(i * columns + j, return_counts=True)
        tiles, counts = tiles[counts >= 8], counts[counts >= 8]
        rows, partners = (np.bincount(sampled // edge) for sampled in self._sampled)
        shares = (counts - 2 * np.sqrt(counts)) / (rows[tiles // columns] * partners[tiles % columns])
        return float(area * shares.max(initial=self.density))

    def _choose_edge(self) -> int:
        def tiles(edge: int) -> int:
            return len(Grid(self.shape, edge, self.triangle))

        edge = MAX_ROWS
        while edge > _SMALLEST_EDGE and tiles(edge // 2) <= _MOST_TILES:
            sizes = [min(edge, size) for size in self.shape]
            small = max(size * each for size, each in zip(sizes, self.row_bytes, strict=True)) <= _BLOCK_BYTES
            quick = math.prod(sizes) * self.cycles <= _TILE_CYCLES and self.tile_pairs(edge) <= _TILE_PAIRS
            if small and quick and tiles(edge) >= _TILES_PER_THREAD * parallelism():
                break
            edge //= 2
        return -(-max(self.shape) // -(-max(self.shape) // edge))

    @property
    def token(self) -> str:
        return f"{self._setting}-{self.edge}"

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.edge, self.triangle)

    def places(self) -> Iterator[tuple[int, int]]:
        return self.grid.places()

    def held_bytes(self) -> tuple[int, int]:
        """The bytes of blocks that are held at once, and how many blocks of each side make a band.

        The tiles of two bands make a wave, and each wave reads its blocks again.
        """
        whole = self.shape[0] * self.row_bytes[0] + (not self.alone) * self.shape[1] * self.row_bytes[1]
        if whole <= _HELD_BYTES:
            return int(whole), max(self.grid.blocks)
        block = self.edge * max(self.row_bytes)
        band = max(1, int(_HELD_BYTES / 2 / block))
        return int(2 * band * block), band

    def working_bytes(self) -> int:
        return int(_WORKING_BYTES_PER_PAIR * self.tile_pairs(self.edge)) + (1 << 26)

    def wave(self, i: int, j: int) -> tuple[int, int]:
        band = self.held_bytes()[1]
        return i // band, j // band

    def waves(self) -> list[list[tuple[int, int]]]:
        waves: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for place in self.places():
            waves.setdefault(self.wave(*place), []).append(place)
        return list(waves.values())

    def _block(self, axis: int, i: int, j: int) -> Key:
        """The key of a tile's rows or columns."""
        return (f"genes-{self.token}", *self.wave(i, j), 0 if self.alone else axis, (i, j)[axis])

    def inputs(self) -> dict[Key, Any]:
        """The tasks that tiles depend on."""
        blocks = {self._block(axis, *place): (axis, place[axis]) for place in self.places() for axis in range(2)}
        return {
            key: self.tables[axis]._task(key, self.grid.span(axis, index), load_block, self.question)
            for key, (axis, index) in blocks.items()
        }

    def task(self, i: int, j: int, function: Callable[..., Any] = search_tile, *args: Any) -> Task:
        """A task that calls ``function(device, rows, columns, question, *args)``, as `search_tile` is called."""
        grid, diagonal = self.grid, self.alone and i == j
        cost = len(grid.span(0, i)) * len(grid.span(1, j)) / (1 + (diagonal and self.triangle))
        memory = self.working_bytes() + int(self.edge * sum(self.row_bytes))
        # The balancer learns a speed for each kind, and a GPU's lead depends on how much the CPU's bounds prune.
        kind = f"correlate-{round(math.log2(self.cycles))}"
        work = Work(kind, cost, self.placement, memory, gpu=not self.question.top)
        blocks = (TaskRef(self._block(0, i, j)), None if diagonal else TaskRef(self._block(1, i, j)))
        key = (f"{function.__name__.strip('_').replace('_', '-')}-{self.token}", i, j)
        return work_task(key, work, function, *blocks, self.question, *args)

    def warn_of_chance(self) -> None:
        tolerated = min(max(self.expected_pairs / 100, 0.05), 10)
        warn_of_chance(self.question, self.tables[0].shape[1], self.all_pairs, tolerated)


def warn_of_chance(question: Question, samples: int, comparisons: int, tolerated: float) -> None:
    """Warn if unrelated genes, were their values normal, would make more pairs than are tolerated."""
    if question.top or question.threshold <= 0:
        return
    angles = (np.arange(4096) + 0.5) * np.pi / 4096
    weights = np.sin(angles) ** (samples - 3)
    chance = (1 + question.absolute) * weights[np.cos(angles) >= question.threshold].sum() / weights.sum()
    if chance * comparisons > tolerated:
        here = f": about {chance * comparisons:,.0f} here" if chance * comparisons >= 1 else ""
        log.warning(
            f"with only {samples:,} samples, 1 in {1 / chance:,.0f} pairs of unrelated genes reaches "
            f"{question.threshold:g} by chance{here}, and more if genes are rare."
        )


def report_unused(count: int, genes: int, cause: str) -> None:
    if count:
        log.info(f"left out as {cause}: {count:,} of {genes:,} genes")
