"""Distances that are given, as tiles: in a store, a file or an array."""

import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.graph.nodes import DataNode, Graph, Task, TaskRef, graph_of
from gpubio.graph.tasks import file_task
from gpubio.graph.tiles import Grid
from gpubio.graph.tokens import digest
from gpubio.io.files.paths import PathLike, is_url, open_bytes, reporting_read_errors, shown
from gpubio.io.stores.store import store_folder
from gpubio.io.trees import distance_store
from gpubio.io.trees.distance_store import DISTANCES
from gpubio.phylo.options import NOT_DISTANCES
from gpubio.phylo.results import labels_of

if TYPE_CHECKING:
    import xarray as xr

_EDGE, _BAND = 2048, 256
_GIVEN = "the given matrix"


@dataclass(frozen=True, eq=False)
class Matrix:
    rows: NDArray[Any]  # the labels
    columns: NDArray[Any]
    name: str  # for messages
    model_name: str | None
    dtype: type[np.floating]  # that holds its values exactly
    edge: int
    identity: str
    tile: Callable[[int, int], Any]  # a node that gives a tile, as an argument of a task
    inputs: Graph = field(default_factory=dict)  # what those depend on

    @cached_property
    def grid(self) -> Grid:
        return Grid((len(self.rows), len(self.columns)), self.edge, np.array_equal(self.rows, self.columns))

    @cached_property
    def token(self) -> str:
        return digest(self.identity, self.rows.tolist(), self.columns.tolist())

    def graph(self) -> Graph:
        return dict(self.inputs)

    def task(self, name: str, i: int, j: int, function: Callable[..., Any], *args: Any) -> Task:
        return Task((f"{name}-{self.token}", i, j), function, self.tile(i, j), *args)


def is_matrix(source: Any) -> bool:
    letters = getattr(getattr(source, "dtype", None), "kind", "f") in "SUOT"
    return hasattr(source, "data_vars") or (getattr(source, "ndim", 0) == 2 and not letters)


def require_square(rows: Sequence[Any], columns: Sequence[Any], source: str) -> None:
    if len(rows) != len(columns) or not len(rows):
        raise InputError(f"{source}: a square matrix is needed, not one of {len(rows):,} by {len(columns):,}.")
    for number, (row, column) in enumerate(zip(rows, columns, strict=True), 1):
        if row != column:
            raise InputError(f'{source}: row {number:,} is "{row}", but column {number:,} is "{column}".')
    for name, uses in Counter(rows).most_common(1):
        if uses > 1:
            raise InputError(f'{source}: {uses:,} rows are named "{name}".')


def parts_of(source: Any, name: str) -> tuple[Any, NDArray[Any], NDArray[Any], str | None]:
    """The values, the labels of the rows and of the columns, and the model, from xarray, pandas, NumPy or Dask."""
    model = getattr(source, "attrs", {}).get("model")
    if hasattr(source, "data_vars"):
        source = source[_variable_of(source, name)]
        model = model or source.attrs.get("model")
    if hasattr(source, "dims"):
        labels, values = [source[dimension].values for dimension in source.dims], source.data
    elif hasattr(source, "to_dask_array"):  # a Dask DataFrame, whose index has to be read
        import dask

        parts = dask.compute(*source.index.to_delayed())
        labels, values = [np.concatenate(parts), source.columns], source.to_dask_array([*map(len, parts)])
    else:
        labels = getattr(source, "axes", None) or [range(size) for size in source.shape]
        values = source if hasattr(source, "dask") else np.asarray(source)
    if len(labels) != 2:
        raise InputError(f"{name}: the distances have {len(labels)} dimensions, not 2.")
    rows, columns = (list(axis) for axis in labels)
    if list(map(str, rows)) == list(map(str, columns)):  # pandas reads numbers in a heading as text
        columns = rows
    if values.dtype.kind not in "fiu":
        raise InputError(f"{name}: distances must be numbers, not {values.dtype}.")
    return values, labels_of(rows), labels_of(columns), model


def _variable_of(dataset: "xr.Dataset", name: str) -> Any:
    if "distance" not in dataset and len(dataset.data_vars) != 1:
        raise InputError(f"{name}: the dataset has no variable named 'distance'.")
    return "distance" if "distance" in dataset else next(iter(dataset.data_vars))


def matrix_of(source: Any, name: str = _GIVEN) -> Matrix:
    values, rows, columns, model = parts_of(source, name)
    if not hasattr(values, "dask"):
        return held_matrix(rows.tolist(), columns.tolist(), values, name, model)
    edge = max(values.chunksize) if max(values.chunksize) <= _EDGE and len(set(values.chunksize)) == 1 else _EDGE
    tiled = values.rechunk(edge)
    identity = os.urandom(16).hex()  # Dask names an array by where it is read from, whatever is there by now
    names = DataNode(f"names-{identity}", rows)
    mirrored = np.array_equal(rows, columns) and model not in NOT_DISTANCES

    def tile(i: int, j: int) -> Task | TaskRef:
        own, opposite = TaskRef((tiled.name, i, j)), TaskRef((tiled.name, j, i))
        return Task(None, _checked_tile, own, opposite, names.ref(), i * edge, j * edge, name) if mirrored else own

    return Matrix(rows, columns, name, model, _exact(values), edge, identity, tile, {**tiled.dask, names.key: names})


def _checked_tile(
    tile: NDArray[Any], opposite: NDArray[Any], names: NDArray[Any], top: int, left: int, source: str
) -> NDArray[Any]:
    """What `held_matrix` checks, for one tile."""
    from gpubio.io.trees.matrix_values import with_zero_diagonal

    rows, columns = names[top : top + tile.shape[0]].tolist(), names[left : left + tile.shape[1]].tolist()
    if top == left:
        tile = opposite = with_zero_diagonal(rows, tile, source)
    _require_mirrored(rows, columns, tile, opposite, source)
    return tile


def _exact(values: Any) -> type[np.floating]:
    return np.float32 if values.dtype == np.float32 else np.float64


def held_matrix(
    rows: list[Any], columns: list[Any], values: NDArray[Any], name: str, model: str | None = None
) -> Matrix:
    def tile(i: int, j: int) -> DataNode:
        return DataNode(None, values[i * _EDGE : (i + 1) * _EDGE, j * _EDGE : (j + 1) * _EDGE])

    if rows == columns and model not in NOT_DISTANCES:
        from gpubio.io.trees.matrix_values import with_zero_diagonal

        values = with_zero_diagonal(rows, values, name)
        _require_mirrored(rows, rows, values, values, name)
    # Hashing the values would take as long as joining them.
    return Matrix(labels_of(rows), labels_of(columns), name, model, _exact(values), _EDGE, os.urandom(16).hex(), tile)


def _require_mirrored(
    rows: list[Any], columns: list[Any], values: NDArray[Any], opposite: NDArray[Any], source: str
) -> None:
    for top in range(0, len(rows), _BAND):
        for left in range(0, top + 1 if values is opposite else len(columns), _BAND):
            down, across = slice(top, top + _BAND), slice(left, left + _BAND)
            if not np.array_equal(there := values[down, across], back := opposite[across, down].T):
                for i, j in np.argwhere(~np.isclose(there, back, atol=2e-6, equal_nan=True))[:1]:
                    pair = f'"{rows[top + i]}" to "{columns[left + j]}" is {there[i, j]:g}'
                    raise InputError(f"{source}: the matrix is not symmetric: {pair}, but {back[i, j]:g} back.")


def is_plain_zarr(path: PathLike) -> bool:
    """Whether a store is another program's, or one that xarray wrote from our matrix."""
    for name in ("zarr.json", ".zgroup"):
        with suppress(OSError, ValueError, AttributeError), open_bytes(f"{os.fspath(path).rstrip('/')}/{name}") as file:
            root = json.loads(file.read())
            if stamp := root.get("attributes", {}).get("gpubio"):
                # xarray keeps the attributes of what it opened, and also lists the arrays' metadata.
                return stamp.get("kind") == DISTANCES.kind and bool(root.get("consolidated_metadata"))
            return "zarr_format" in root
    return False


def open_plain_zarr(path: PathLike) -> "xr.Dataset":
    """Its matrix, lazily. Zarr reads a chunk that is not there as zeros, so each task first finds the array again."""
    import dask.array

    from gpubio.graph.handover import to_dask

    folder, name = os.fspath(path) if is_url(path) else store_folder(path), f"read-zarr-{os.urandom(16).hex()}"
    with reporting_read_errors(path):
        dataset = _open_zarr(folder)
    array = dataset[variable := _variable_of(dataset, shown(path))]
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        return dataset  # for `parts_of` and its callers to refuse
    height, width = (size * max(_EDGE // size, 1) for size in array.encoding["chunks"])
    others = [other for other in dataset.variables if other != variable]

    def tile(i: int, j: int) -> Task:
        part = folder, variable, others, i * height, j * width, height, width
        if is_url(path):
            return Task((name, i, j), _read_part, None, *part)
        marks = Path(folder, variable, ".zarray"), Path(folder, variable, "zarr.json")
        return file_task((name, i, j), str(marks[not marks[0].exists()]), _read_part, *part)

    graph = graph_of(tile(i, j) for i, j in np.ndindex(-(-array.shape[0] // height), -(-array.shape[1] // width)))
    meta = np.empty((0, 0), array.dtype)
    values = dask.array.Array(to_dask(graph), name, (height, width), shape=array.shape, meta=meta)
    return dataset.assign({variable: array.copy(data=values)})


def _open_zarr(folder: str, without: Sequence[Any] = ()) -> "xr.Dataset":
    import xarray as xr

    dataset: xr.Dataset = xr.open_zarr(folder, chunks=None, consolidated=False, drop_variables=without)
    return dataset


def _read_part(
    _metadata: str | None, folder: str, variable: str, others: list[Any], top: int, left: int, height: int, width: int
) -> NDArray[Any]:
    with reporting_read_errors(folder):
        return _open_zarr(folder, others)[variable][top : top + height, left : left + width].to_numpy()


def stored_matrix(path: PathLike) -> Matrix:
    summary, folder = DISTANCES.check(path)["summary"], store_folder(path)
    rows, columns, chunk = distance_store.read_layout(folder)
    whole, identity = (len(rows), len(columns)), digest(folder, Path(folder, "zarr.json").stat().st_mtime_ns)

    def tile(i: int, j: int) -> Task:
        return file_task(None, folder, distance_store.read_chunk, i, j, chunk, whole)

    labels = labels_of(rows), labels_of(columns)
    return Matrix(*labels, shown(path), summary["model"], np.float32, max(chunk), identity, tile)
