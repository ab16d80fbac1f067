"""What outbreak work needs of the distances: the close pairs, the minimum spanning tree, and clusters."""

import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, List, Task, graph_of
from gpubio.graph.tokens import digest
from gpubio.io.trees.distance_store import DIMENSIONS
from gpubio.phylo.plan import Distances
from gpubio.phylo.tasks import Tile, count_undefined, describe_undefined
from gpubio_kernels.phylo.cpu.forests import link

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
COLUMNS = (*DIMENSIONS, "distance")


class Pairs(NamedTuple):
    """Rows, columns, and the distances between them."""

    a: NDArray[np.uint32]
    b: NDArray[np.uint32]
    distance: NDArray[np.floating]

    def take(self, which: Any) -> "Pairs":
        return Pairs(*(column[which] for column in self))


class TilePairs(NamedTuple):
    pairs: Pairs
    undefined: tuple[int, int]  # as `count_undefined` gives


class NamedPairs(NamedTuple):
    pairs: Pairs
    rows: NDArray[Any]
    columns: NDArray[Any]


def pairs_task(distances: Distances, i: int, j: int, limit: float, forest: bool = False) -> Task:
    """A tile's pairs within `limit`, row by row. With `forest`, only those of its own minimum spanning forest."""
    grid, name = distances.grid, f"{'forest' if forest else 'close'}-{digest(limit)}"
    place = i * grid.edge, j * grid.edge, grid.triangle and i == j
    return distances.task(name, i, j, _tile_forest if forest else _tile_pairs, float(limit), *place)


def plan_pairs(distances: Distances, limit: float, forest: bool = False) -> Lazy[NamedPairs]:
    tiles = [pairs_task(distances, i, j, limit, forest) for i, j in distances.grid]
    labels = DataNode(None, distances.rows), DataNode(None, distances.columns)
    key = f"pairs-{digest(distances.token, limit, forest, distances.rows.dtype, distances.columns.dtype)}"
    merged = Task(key, _merge, List(*(tile.ref() for tile in tiles)), *labels, forest)
    return Lazy(distances.graph() | graph_of([*tiles, merged]), key)


def _tile_pairs(tile: Tile, limit: float, top: int, left: int, diagonal: bool) -> TilePairs:
    tile = tile if tile.dtype.kind == "f" else tile.astype(float)
    close = tile <= min(tile.dtype.type(limit), np.finfo(tile.dtype).max)
    cells = np.flatnonzero(np.triu(close, 1) if diagonal else close).astype(np.uint32)
    a, b = np.divmod(cells, np.uint32(tile.shape[1]))
    return TilePairs(Pairs(a + np.uint32(top), b + np.uint32(left), tile[a, b]), count_undefined(tile, diagonal))


def _tile_forest(tile: Tile, limit: float, top: int, left: int, diagonal: bool) -> TilePairs:
    """A pair that closes a circle within one tile is in no minimum spanning tree of the whole."""
    shift = 0 if diagonal else len(tile)
    pairs, undefined = _tile_pairs(tile, limit, 0, shift, diagonal)
    a, b, distance = _forest(pairs, shift + tile.shape[1])
    return TilePairs(Pairs(a + np.uint32(top), b - np.uint32(shift) + np.uint32(left), distance), undefined)


def _forest(pairs: Pairs, nodes: int) -> Pairs:
    """Shortest first. Of pairs that tie, the earlier is taken."""
    if pairs.distance.dtype == np.float32 and pairs.distance.min(initial=0) >= 0:  # a faster way to the same order
        keys = np.abs(pairs.distance).view(np.uint32).astype(np.uint64) << np.uint64(32)
        keys |= np.arange(len(keys), dtype=np.uint64)
        keys.sort()
        order = keys.astype(np.uint32)
    else:
        order = np.argsort(pairs.distance, kind="stable")
    return pairs.take(order[link(pairs.a[order], pairs.b[order], nodes)[0]])


def in_order(tiles: Sequence[Pairs]) -> Pairs:
    """The pairs of tiles that are given row by row."""
    pairs = Pairs(*map(np.concatenate, zip(*tiles, strict=True)))
    return pairs.take(np.argsort(pairs.a, kind="stable"))


def _merge(tiles: list[TilePairs], rows: NDArray[Any], columns: NDArray[Any], forest: bool) -> NamedPairs:
    if undefined := describe_undefined(*np.sum([tile.undefined for tile in tiles], axis=0)):
        log.warning(f"{undefined}: left out.")
    pairs = in_order([tile.pairs for tile in tiles])
    return NamedPairs(
        _forest(pairs.take(np.lexsort((pairs.b, pairs.a))), len(rows)) if forest else pairs, rows, columns
    )


def is_pair_table(source: Any) -> bool:
    return hasattr(source, "iloc") and all(column in getattr(source, "columns", ()) for column in COLUMNS)


def lazy_pair_table(table: Any) -> Lazy["pd.DataFrame"]:
    """From pandas or Dask."""
    if hasattr(table, "to_delayed"):
        (whole,) = table[list(COLUMNS)].repartition(npartitions=1).to_delayed()
        return Lazy(dict(whole.dask), whole.key)
    node = DataNode(f"pair-table-{os.urandom(16).hex()}", table)
    return Lazy(graph_of([node]), node.key)


def forest_of_table(table: "pd.DataFrame", limit: float) -> NamedPairs:
    """Its sequences come in the order in which the table first names them."""
    import pandas as pd

    if not is_pair_table(table):
        raise InputError(f"a table of pairs needs the columns {', '.join(COLUMNS)}.")
    numbers, names = pd.factorize(table[list(DIMENSIONS)].to_numpy().ravel(), use_na_sentinel=False)
    distance = table["distance"].to_numpy()
    if distance.dtype.kind not in "fiu":
        raise InputError(f"the distances in the table of pairs must be numbers, not {distance.dtype}.")
    close = np.isfinite(distance) & (distance <= (np.float32(limit) if distance.dtype == np.float32 else limit))
    pairs = Pairs(numbers[::2].astype(np.uint32), numbers[1::2].astype(np.uint32), distance).take(close)
    return NamedPairs(_forest(pairs, len(names)), names, names)


def tabulate(found: NamedPairs) -> "pd.DataFrame":
    import pandas as pd

    (a, b, distance), rows, columns = found
    return pd.DataFrame(dict(zip(COLUMNS, (rows[a], columns[b], distance), strict=True)))


def cluster(forest: NamedPairs, thresholds: Sequence[float]) -> "pd.DataFrame":
    import pandas as pd

    pairs, names, firsts = forest.pairs, forest.rows, {}
    for threshold in thresholds:
        near = pairs.take(
            pairs.distance <= (np.float32(threshold) if pairs.distance.dtype == np.float32 else threshold)
        )
        firsts[threshold] = names[link(near.a, near.b, len(names))[1]]
    are_mixed = len(set(map(type, thresholds))) > 1  # pandas would head the column of 1 with 1.0
    table = pd.DataFrame(firsts, pd.Index(names, name="sequence"))
    return table.set_axis(pd.Index(thresholds, dtype=object), axis=1) if are_mixed else table
