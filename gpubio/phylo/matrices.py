"""The matrix that a tree is joined from, checked and as tasks: of an alignment, a store, a file or an array."""

import os
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.task_spec import DataNode
from dask.typing import Key

from gpubio.errors import InputError, UsageError
from gpubio.graph.tokens import digest
from gpubio.io.files.source import PathLike
from gpubio.io.stores.store import read_stamp
from gpubio.io.trees import distance_store
from gpubio.phylo.distances import read_task, store_token
from gpubio.phylo.models import NOT_DISTANCES
from gpubio.phylo.tiles import Tiling, compute_tile

_BAND = 256


@dataclass(frozen=True)
class Matrix:
    """Distances as tasks. Each piece is a key, after the row and the column where its values start."""

    names: Sequence[str]
    graph: dict[Key, Any]
    pieces: list[tuple[int, int, Key]]
    token: str


def require_distances(model: str | None) -> None:
    if model in NOT_DISTANCES:
        raise UsageError(f"{model} is not a distance, so no tree can be built from it.")


def tiled_matrix(tiling: Tiling) -> Matrix:
    tiles = {(j, i): tiling.task("tile", j, i, compute_tile) for i, j in tiling.places()}
    pieces = [(i * tiling.edge, j * tiling.edge, tile.key) for (i, j), tile in tiles.items()]
    graph = tiling.inputs() | {tile.key: tile for tile in tiles.values()}
    return Matrix(tiling.rows.names, graph, pieces, tiling.token)


def is_matrix(source: Any) -> bool:
    letters = isinstance(source, np.ndarray) and source.dtype.kind in "SU"
    return hasattr(source, "data_vars") or (getattr(source, "ndim", 0) == 2 and not letters)


def matrix_of(source: Any) -> Matrix:
    require_distances(getattr(source, "attrs", {}).get("model"))
    if hasattr(source, "data_vars"):
        if "distance" not in source:
            raise InputError("the given dataset has no variable named 'distance'.")
        source = source["distance"]
    if hasattr(source, "dims"):
        labels, values = [source[dimension].values for dimension in source.dims], source.data
    else:
        labels = getattr(source, "axes", None) or [range(size) for size in source.shape]
        values = source if hasattr(source, "dask") else np.asarray(source)
    if len(labels) != 2:
        raise InputError(f"the given distances have {len(labels)} dimensions, not 2.")
    rows, columns = ([str(label) for label in axis] for axis in labels)
    if not hasattr(values, "dask"):
        return held_matrix(rows, columns, values, "the given matrix")
    _check_names(rows, columns, "the given matrix")
    tops, lefts = (np.cumsum([0, *sizes]).tolist() for sizes in values.chunks)
    places = [(i, j) for i, j in np.ndindex(*values.numblocks) if lefts[j] < tops[i + 1]]
    pieces: list[Any] = [(tops[i], lefts[j], (values.name, i, j)) for i, j in places]
    return Matrix(rows, dict(values.dask.cull({key for _, _, key in pieces})), pieces, digest(values.name, rows))


def _check_names(rows: Sequence[str], columns: Sequence[str], source: str) -> None:
    if len(rows) != len(columns) or not rows:
        raise InputError(f"{source}: a tree needs a square matrix, not one of {len(rows):,} by {len(columns):,}.")
    for number, (row, column) in enumerate(zip(rows, columns, strict=True), 1):
        if row != column:
            raise InputError(f'{source}: row {number:,} is "{row}", but column {number:,} is "{column}".')
    for name, uses in Counter(rows).most_common(1):
        if uses > 1:
            raise InputError(f'{source}: {uses:,} rows are named "{name}".')


def held_matrix(rows: list[str], columns: list[str], values: Any, source: str) -> Matrix:
    _check_names(rows, columns, source)
    if values.dtype.kind not in "fiu":
        raise InputError(f"{source}: distances must be numbers, not {values.dtype}.")
    for row in np.flatnonzero(values.diagonal())[:1]:
        raise InputError(f'{source}: "{rows[row]}" is at distance {values[row, row]:g} from itself, not 0.')
    for top in range(0, len(rows), _BAND):
        for left in range(0, top + 1, _BAND):
            below, above = (
                values[top : top + _BAND, left : left + _BAND],
                values[left : left + _BAND, top : top + _BAND].T,
            )
            if not np.array_equal(below, above):
                for i, j in np.argwhere(~np.isclose(below, above, atol=2e-6, equal_nan=True))[:1]:
                    pair = f'"{rows[top + i]}" to "{rows[left + j]}" is {below[i, j]:g}'
                    raise InputError(f"{source}: the matrix is not symmetric: {pair}, but {above[i, j]:g} back.")
    token = uuid.uuid4().hex  # hashing the values would take as long as joining them
    node = DataNode(f"matrix-{token}", values)
    return Matrix(rows, {node.key: node}, [(0, 0, node.key)], token)


def stored_matrix(path: PathLike) -> Matrix:
    rows, columns, chunk = distance_store.read_layout(path)
    _check_names(rows, columns, os.fspath(path))
    require_distances(read_stamp(path)["summary"]["model"])
    token, whole = store_token(path), (len(rows), len(rows))
    places = [(i, j) for i in range(-(-len(rows) // chunk[0])) for j in range(i + 1)]
    tasks = {(i, j): read_task((f"read-distances-{token}", i, j), path, i, j, chunk, whole) for i, j in places}
    pieces = [(i * chunk[0], j * chunk[1], task.key) for (i, j), task in tasks.items()]
    return Matrix(rows, {task.key: task for task in tasks.values()}, pieces, token)
