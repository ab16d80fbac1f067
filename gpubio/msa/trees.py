"""The first two stages of an alignment's graph: similarities in tiles, and the guide tree."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from numpy.typing import NDArray

from gpubio.graph.work import Placement, Work, work_task
from gpubio.io.sequences.chunks import even_cuts
from gpubio.msa.guide import Guide, joins_of
from gpubio.msa.measures import Measure, Tile, seconds
from gpubio.phylo.joining import Recipe, build_tree
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.msa.cpu.linkage import Edges, link, spanning_edges

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Graph = dict[Key, Any]
MOST_SECONDS = 6.0  # for all pairs, on one core; beyond it the tree is sampled
SAMPLE = 512  # the seeds of a sampled tree, and the size of its neighbourhoods
_LARGEST_EDGE = 1024
_LEAST_SECONDS = 0.05  # of a tile


class Block(NamedTuple):
    """Sequences in order of length, and their numbers in the family."""

    numbers: NDArray[np.int64]
    sequences: Sequences

    def __sizeof__(self) -> int:
        return len(self.sequences.codes) + 16 * len(self.numbers)


class TreePlan:
    """Adds to `graph` the tasks that give a tree of the sequences in `whole`, which are sorted by their `lengths`."""

    def __init__(
        self,
        graph: Graph,
        token: str,
        whole: TaskRef,
        lengths: NDArray[np.int64],
        measure: Measure,
        placement: Placement,
    ) -> None:
        self._graph, self._token, self._whole = graph, token, whole
        self._measure, self._placement, self._lengths = measure, placement, lengths

    def add(self, names: Sequence[str], joining: str, pieces: int) -> TaskRef:
        """`pieces` is about how many tiles would keep the threads busy."""
        count, duration = len(names), seconds(self._measure, self._lengths)
        key, named = f"guide-tree-{self._token}", DataNode(None, names)
        if joining == "single" and duration > MOST_SECONDS and count > 4 * SAMPLE:
            tiles = self._sampled()
        else:
            side = max(math.isqrt(2 * min(pieces, int(duration / _LEAST_SECONDS))), -(-count // _LARGEST_EDGE))
            cuts = np.unique([*even_cuts(self._lengths + self._lengths.mean(), side)])
            blocks = [self._block(index, np.arange(*bounds)) for index, bounds in enumerate(pairwise(cuts))]
            function = _edges if joining == "single" else _distances
            tiles = [
                self._tile(("all", i, j), function, blocks[i], None if i == j else blocks[j])
                for i in range(len(blocks))
                for j in range(i + 1)
            ]
        if joining == "single":
            work = Work("single-linkage", count, self._placement, 200 * _LARGEST_EDGE * len(tiles))
            return self._put(work_task(key, work, _linked, List(*tiles), named))
        work = Work("guide-joining", count**2, self._placement, 8 * count**2)
        return self._put(work_task(key, work, _joined, List(*tiles), named, joining))

    def _put(self, node: Any) -> TaskRef:
        self._graph[node.key] = node
        return TaskRef(node.key)

    def _block(self, index: int, numbers: NDArray[np.int64]) -> tuple[TaskRef, NDArray[np.int64]]:
        block = Task((f"block-{self._token}", index), _cut, self._whole, DataNode(None, numbers))
        return self._put(block), self._lengths[numbers]

    def _tile(self, place: tuple[Any, ...], function: Any, rows: Any, columns: Any) -> TaskRef:
        first, second = rows[1], (columns or rows)[1]
        cost, longest = self._measure.cost(first, second) / (1 if columns else 2), int(self._lengths[-1])
        memory = 40 * len(first) * len(second) + 40_000 * (len(first) + len(second)) + 1500 * longest
        work = Work(self._measure.kind, cost, self._placement, memory, self._measure.suits_gpu(longest))
        key = (f"similarities-{self._token}", *place)
        return self._put(work_task(key, work, function, self._measure, rows[0], columns and columns[0]))

    def _sampled(self) -> list[TaskRef]:
        """Every sequence against some seeds; then, in the order of their nearest seeds, against their neighbours."""
        count = len(self._lengths)
        seeds = (2 * np.arange(SAMPLE) + 1) * count // (2 * SAMPLE)
        others, seed_block = np.setdiff1d(np.arange(count), seeds), self._block(-1, seeds)
        among = self._tile(("seeds",), _edges, seed_block, None)
        nearest = [
            self._tile(("nearest", start), _nearest, self._block(start, others[start : start + SAMPLE]), seed_block)
            for start in range(0, len(others), SAMPLE)
        ]
        order = self._put(Task(f"neighbours-{self._token}", _arrange, among, List(*nearest), DataNode(None, seeds)))
        tiles, previous = [among, *nearest], None
        for start in range(0, count, SAMPLE):
            block = self._put(Task((f"neighbourhood-{self._token}", start), _neighbourhood, self._whole, order, start))
            current = block, np.full(min(SAMPLE, count - start), int(self._lengths.mean()))
            tiles.append(self._tile(("within", start), _edges, current, None))
            tiles += [self._tile(("between", start), _edges, current, previous)] if previous else []
            previous = current
        return tiles


def _cut(sequences: Sequences, numbers: NDArray[np.int64]) -> Block:
    return Block(numbers, sequences.take(numbers))


def _edges(device: "Device | None", measure: Measure, rows: Block, columns: Block | None) -> Edges:
    tile = measure.tile(device, rows.sequences, columns and columns.sequences)
    return spanning_edges(tile, rows.numbers, columns and columns.numbers)


def _nearest(device: "Device | None", measure: Measure, rows: Block, seeds: Block) -> Edges:
    """An edge from each row to its nearest seed, and then the tile's spanning tree."""
    tile = measure.tile(device, rows.sequences, seeds.sequences)
    first, second, similarity = spanning_edges(tile, rows.numbers, seeds.numbers)
    nearest = seeds.numbers[tile.argmax(axis=1)]
    return Edges(np.append(rows.numbers, first), np.append(nearest, second), np.append(tile.max(axis=1), similarity))


def _arrange(among: Edges, nearest: list[Edges], seeds: NDArray[np.int64]) -> NDArray[np.int64]:
    renumbered = Edges(np.searchsorted(seeds, among.first), np.searchsorted(seeds, among.second), among.similarity)
    pairs = joins_of(_linked(None, [renumbered], [""] * len(seeds))).pairs
    order = Guide.of(pairs, np.zeros((len(pairs), 0), np.float32), np.zeros(0)).order
    sizes = [(len(edges.first) - len(seeds) + 1) // 2 for edges in nearest]
    ranks = np.zeros(len(seeds) + sum(sizes), np.int64)
    ranks[seeds[order]] = np.arange(len(seeds))
    for edges, size in zip(nearest, sizes, strict=True):
        ranks[edges.first[:size]] = ranks[edges.second[:size]]
    return np.argsort(ranks, kind="stable")


def _neighbourhood(sequences: Sequences, order: NDArray[np.int64], start: int) -> Block:
    return _cut(sequences, np.sort(order[start : start + SAMPLE]))


def _linked(_: "Device | None", edges: list[Edges], names: Sequence[str]) -> Tree:
    parents, similarities = link(edges, len(names))
    heights = np.concatenate([np.zeros(len(names)), np.maximum(1 - similarities.astype(float), 0) / 2])
    return Tree(tuple(names), parents, heights[parents] - heights, np.full(len(parents), np.nan), rooted=True)


def _distances(device: "Device | None", measure: Measure, rows: Block, columns: Block | None) -> tuple[int, int, Tile]:
    tile = np.clip(1 - measure.tile(device, rows.sequences, columns and columns.sequences), 0, 1)
    return int(rows.numbers[0]), int((columns or rows).numbers[0]), tile


def _joined(_: "Device | None", tiles: list[tuple[int, int, Tile]], names: Sequence[str], joining: str) -> Tree:
    return build_tree(None, tiles, names, Recipe(joining))[0]
