"""A single-linkage guide tree, from similarities in tiles. Each part of a round is computed by a task of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpubio.graph.tiles import Grid
from gpubio.msa.guide import Guide, deal, joins_of
from gpubio.msa.measures import Measure, Tile, seconds
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.msa.cpu.linkage import Edges, link, spanning_edges

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

MOST_SECONDS = 6.0  # for all pairs, on one core; beyond it the tree is sampled
SAMPLE = 512  # the seeds of a sampled tree, and the size of its neighbourhoods
LARGEST_EDGE = 1008  # a tile of 1,024 takes three times as long to transpose
_LEAST_SECONDS = 0.05  # of a tile
_TILES_PER_PART = 2
_LANES = 16  # of the pair kernels

Numbers = NDArray[np.int64]
Blocks = tuple[Numbers, Numbers | None]  # a tile's rows and columns; None for the rows among themselves


def tiles_of_part(lengths: Numbers, duration: float, part: int, parts: int) -> list[Blocks]:
    """One part's share of all pairs, which would take a core `duration` seconds."""
    wanted = min(_TILES_PER_PART * parts if parts > 1 else 1, int(duration / _LEAST_SECONDS))
    edge = min(math.ceil(len(lengths) / max(math.isqrt(2 * wanted), 1)), LARGEST_EDGE)
    grid = Grid((len(lengths),) * 2, edge + (-edge % _LANES if edge > _LANES else 0), triangle=True)
    blocks = [np.arange(len(lengths))[block * grid.edge :][: grid.edge] for block in range(grid.blocks[0])]
    sizes, tiles = [float(lengths[block].sum()) for block in blocks], list(grid)
    own = deal([sizes[i] * sizes[j] / (1 + (i == j)) for i, j in tiles], parts)[part]
    return [(blocks[j], None if i == j else blocks[i]) for i, j in map(tiles.__getitem__, own)]


@dataclass(frozen=True)
class Linkage:
    """Of sequences that are sorted by length.

    If all pairs would take too long, each sequence first meets some seeds. In a second round, in the order of their
    nearest seeds, they meet their neighbours.
    """

    measure: Measure
    sequences: Sequences

    def _seeds(self) -> Numbers | None:
        count = len(self.sequences.lengths)
        if count <= 4 * SAMPLE or seconds(self.measure, self.sequences.lengths) <= MOST_SECONDS:
            return None
        return (2 * np.arange(SAMPLE) + 1) * count // (2 * SAMPLE)

    def _tile(self, device: "Device | None", rows: Numbers, columns: Numbers | None) -> Tile:
        start, end = self.sequences.offsets[-2:]  # of the last sequence
        device = device if self.measure.suits_gpu(int(end - start)) else None
        return self.measure.tile(
            device, self.sequences.take(rows), None if columns is None else self.sequences.take(columns)
        )

    def _edges(self, device: "Device | None", tiles: Sequence[Blocks]) -> list[Edges]:
        return [spanning_edges(self._tile(device, *blocks), *blocks) for blocks in tiles]

    def compare(self, device: "Device | None", part: int, parts: int) -> tuple[list[Edges], list[Edges]]:
        """Edges that may be in the tree, and an edge from each sequence to its nearest seed."""
        lengths, seeds = self.sequences.lengths, self._seeds()
        if seeds is None:
            return self._edges(device, tiles_of_part(lengths, seconds(self.measure, lengths), part, parts)), []
        edges, nearest = self._edges(device, [(seeds, None)] if part == 0 else []), []
        others = np.delete(np.arange(len(lengths)), seeds)
        for start in range(part * SAMPLE, len(others), parts * SAMPLE):
            tile = self._tile(device, rows := others[start : start + SAMPLE], seeds)
            edges.append(spanning_edges(tile, rows, seeds))
            nearest.append(Edges(rows, seeds[tile.argmax(axis=1)], tile.max(axis=1)))
        return edges, nearest

    def arrange(self, compared: Sequence[tuple[list[Edges], list[Edges]]]) -> Numbers | None:
        """The order in which sequences are neighbours, if there is a second round."""
        if (seeds := self._seeds()) is None:
            return None
        among = compared[0][0][0]
        renumbered = Edges(np.searchsorted(seeds, among.first), np.searchsorted(seeds, among.second), among.similarity)
        joins = joins_of(linked([renumbered], [""] * len(seeds)))
        ranks = np.zeros(len(self.sequences.lengths), np.int64)
        ranks[seeds[Guide.of(joins, np.zeros(len(seeds), np.int64), np.zeros(0)).order]] = np.arange(len(seeds))
        for edges in (edges for _, nearest in compared for edges in nearest):
            ranks[edges.first] = ranks[edges.second]
        return np.argsort(ranks, kind="stable")

    def compare_neighbours(self, device: "Device | None", order: Numbers | None, part: int, parts: int) -> list[Edges]:
        if order is None:
            return []
        tiles = list[Blocks]()
        for start in range(part * SAMPLE, len(order), parts * SAMPLE):
            block = np.sort(order[start : start + SAMPLE])
            tiles += [(block, None), (block, np.sort(order[start - SAMPLE : start]))][: 1 + (start > 0)]
        return self._edges(device, tiles)


def linked(edges: list[Edges], names: Sequence[str]) -> Tree:
    parents, similarities = link(edges, len(names))
    heights = np.concatenate([np.zeros(len(names)), np.maximum(1 - similarities.astype(float), 0) / 2])
    return Tree(tuple(names), parents, heights[parents] - heights, np.full(len(parents), np.nan), rooted=True)
