"""Chooses the tiles that a table's pairs are cut into, from a search of a sample of its genes."""

import math
from dataclasses import replace

import numpy as np

from gpubio import limits
from gpubio.coabundance.abundances import Abundances
from gpubio.coabundance.options import PairOptions
from gpubio.coabundance.significance import warn_of_chance
from gpubio.coabundance.tasks import load_genes, search_tile
from gpubio.graph.tiles import Grid
from gpubio.graph.tokens import digest
from gpubio.runtime.threads import parallelism
from gpubio_kernels.coabundance.arrays import MAX_ROWS

_SAMPLED_ROWS = 1536
_SMALLEST_EDGE = 1024
_BLOCK_BYTES = 1 << 27
_HELD_BYTES = 1_200_000_000  # of blocks at one time. Beyond that, blocks are read more than once.
_TILE_PAIRS = 6_000_000
_TILE_CYCLES = 1e10
_WORKING_BYTES_PER_PAIR = 24
_ASSUMED_DENSITY, _ASSUMED_CYCLES = 0.01, 10.0  # for a table that cannot be sampled


class PairTiling:
    """The genes of `rows` against each other, or against `columns`, in square tiles."""

    def __init__(self, rows: Abundances, columns: Abundances | None, options: PairOptions) -> None:
        self.tables, self.alone, self.options = (rows, rows if columns is None else columns), columns is None, options
        triangle = self.alone and not options.top  # a gene's best partners may come before it
        self.grid = Grid((len(rows), len(self.tables[1])), MAX_ROWS, triangle)
        self.all_pairs = len(rows) * (len(self.tables[1]) - self.alone) // (1 + triangle)
        # Equal for jobs with equal results, wherever they run.
        self.identity = digest(rows.identity, columns and columns.identity, options)
        self._hits, self._sampled = np.zeros((2, 0), np.int64), [np.zeros(0, np.int64)] * 2
        self.row_bytes, self.density, self.cycles = [12.0 * rows.shape[1]] * 2, _ASSUMED_DENSITY, _ASSUMED_CYCLES
        self.is_surveyed = not any(table.is_lazy for table in self.tables)
        if self.is_surveyed:
            self._survey()
        if options.top:
            self.density = min(options.top / self.grid.shape[1], 1)
        self.grid = replace(self.grid, edge=self._choose_edge())

    def _survey(self) -> None:
        """Learn how large blocks are, and how many pairs there will be."""
        self._sampled = [table.spread_rows(_SAMPLED_ROWS) for table in self.tables]
        sides = zip(self.tables[: 2 - self.alone], self._sampled, strict=False)
        blocks = [table.call(rows, load_genes, self.options) for table, rows in sides]
        first, second = blocks[0], blocks[-1]
        self.row_bytes = [block.__sizeof__() / len(block) for block in (first, second)]
        self.density, tried = 0.0, len(first) * (len(second) - self.alone) / (1 + self.alone)
        if not self.options.top:
            pairs = search_tile(None, first, None if self.alone else second, self.options).pairs
            self._hits = np.stack([self._sampled[0][pairs.rows], self._sampled[1][pairs.columns]])
            self.density = len(pairs.r) / max(tried, 1)
        self.cycles = first.block.screening_cost() + self.density * (100 + self.row_bytes[0] / 16)  # for a pair

    @property
    def expected_pairs(self) -> int:
        return round(self.density * self.all_pairs)

    def band_pairs(self, i: int) -> float:
        """About how many pairs the tiles of a block of rows have. Tables often list related genes together."""
        if self.options.top:
            return self.tile_pairs(self.grid.edge) / 4 * len(self.grid.partners(i))
        even = self.density * sum(self.grid.pairs(i, j) for j in self.grid.partners(i))
        hits = np.count_nonzero(self._hits[0] // self.grid.edge == i)
        return max(even, self.expected_pairs * hits / max(self._hits.shape[1], 1))

    def tile_pairs(self, edge: int) -> float:
        """About how many pairs the fullest tile has."""
        shape = self.grid.shape
        area = min(edge, shape[0]) * min(edge, shape[1])
        if self.options.top:
            return min(area, 4 * edge * self.options.top)
        (i, j), columns = self._hits // edge, -(-shape[1] // edge)
        tiles, counts = np.unique(i * columns + j, return_counts=True)
        tiles, counts = tiles[counts >= 8], counts[counts >= 8]
        rows, partners = (np.bincount(sampled // edge) for sampled in self._sampled)
        shares = (counts - 2 * np.sqrt(counts)) / (rows[tiles // columns] * partners[tiles % columns])
        return float(area * shares.max(initial=self.density))

    def _choose_edge(self) -> int:
        def fits(edge: int) -> bool:
            sizes = [min(edge, size) for size in self.grid.shape]
            small = max(size * each for size, each in zip(sizes, self.row_bytes, strict=True)) <= _BLOCK_BYTES
            return small and math.prod(sizes) * self.cycles <= _TILE_CYCLES and self.tile_pairs(edge) <= _TILE_PAIRS

        edge, longer = self.grid.halved(_SMALLEST_EDGE, fits).edge, max(self.grid.shape)
        return -(-longer // -(-longer // edge))

    def held_blocks(self) -> tuple[int, int]:
        """How many blocks of rows are held while the columns pass them, and how many of those are held at once.

        The second is 0 if all blocks fit in memory together.
        """
        room = min(_HELD_BYTES, limits.memory() // 4)
        if self._table_bytes() <= room:
            return self.grid.blocks[0], 0
        rows = max(1, int(room / (self.grid.edge * max(self.row_bytes))) - 3)
        return rows, 2 + -(-parallelism() // rows)

    def _table_bytes(self) -> float:
        sides = list(zip(self.grid.shape, self.row_bytes, strict=True))
        return sum(rows * each for rows, each in sides[: 2 - self.alone])

    def held_bytes(self) -> int:
        rows, columns = self.held_blocks()
        return int((rows + columns) * self.grid.edge * max(self.row_bytes) if columns else self._table_bytes())

    def working_bytes(self) -> int:
        return int(_WORKING_BYTES_PER_PAIR * self.tile_pairs(self.grid.edge)) + (1 << 26)

    def warn_of_chance(self) -> None:
        tolerated = min(max(self.expected_pairs / 100, 0.05), 10)
        warn_of_chance(self.options, self.tables[0].shape[1], self.all_pairs, tolerated)
