"""Joins the tiles of a band of rows into one list of pairs, in an order that does not depend on the tiles."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from gpubio.coabundance.tiles import Grid, Question
from gpubio.io.tables.pair_files import Batch
from gpubio_kernels.coabundance.arrays import Pairs
from gpubio_kernels.coabundance.cpu.order import Best, interleave

_BATCH_PAIRS = 1 << 18


def merges(grid: Grid, question: Question, tile: Callable[[int, int], Pairs]) -> Iterator[Callable[[], Batch]]:
    """Functions that each give the next pairs, by row and then by column, or with each row's best first."""
    for i in range(grid.blocks[0]):
        tiles = [(j * grid.edge, tile(i, j)) for j in grid.partners(i)]
        starts = np.sum([pairs.starts for _, pairs in tiles], axis=0)
        cuts = np.unique(
            [0, *np.searchsorted(starts, np.arange(_BATCH_PAIRS, starts[-1], _BATCH_PAIRS)), len(starts) - 1]
        )
        for first, last in pairwise(cuts.tolist()):
            if starts[last] > starts[first]:
                yield partial(_merge, tiles, i * grid.edge, range(first, last), question)


def _merge(tiles: Sequence[tuple[int, Pairs]], top: int, rows: range, question: Question) -> Batch:
    parts = [(left, pairs.starts[rows.start : rows.stop + 1], pairs) for left, pairs in tiles]
    starts = np.sum([bounds - bounds[0] for _, bounds, _ in parts], axis=0)
    b, r, places = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32), starts[:-1].copy()
    for left, bounds, pairs in parts:
        interleave(bounds, pairs.columns[bounds[0] :], pairs.r[bounds[0] :], left, places, b, r)
    if question.top:
        best = Best(len(rows), min(question.top, int(np.diff(starts).max())), question.absolute)
        best.offer(np.repeat(np.arange(len(rows)), np.diff(starts)), b, r)
        starts, columns, r = best.result()
        b = columns.astype(np.uint32)
    return Batch(np.repeat(np.arange(top + rows.start, top + rows.stop, dtype=np.uint32), np.diff(starts)), b, r)
