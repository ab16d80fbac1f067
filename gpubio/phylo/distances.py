"""Distance matrices as lazy, labelled arrays."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import Task
from dask.typing import Key

from gpubio import limits
from gpubio.errors import InputError
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, file_task
from gpubio.io.files.source import PathLike, Source
from gpubio.io.stores.store import is_store
from gpubio.io.trees import distance_store
from gpubio.io.trees.distance_store import DIMENSIONS, DISTANCES
from gpubio.io.trees.matrix_text import read_matrices
from gpubio.phylo import alignments
from gpubio.phylo.models import DistanceModel, as_model
from gpubio.phylo.tiles import Tile, Tiling, compute_tile
from gpubio_kernels.phylo.cpu.transpose import transposed

if TYPE_CHECKING:
    import xarray as xr


def tiling_of(
    alignment: Any, against: Any, model: str | DistanceModel, device: DeviceChoice, workers: Sequence[str] | None
) -> Tiling:
    model, placement = as_model(model), Placement(device, workers)
    rows, columns = alignments.alignment(alignment), None if against is None else alignments.alignment(against)
    return Tiling(rows, columns, model, placement)


def distance(
    alignment: Any,
    *,
    model: str | DistanceModel = "auto",
    against: Any = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> "xr.Dataset":
    """Estimate the distance between every two aligned DNA or protein sequences.

    Parameters
    ----------
    alignment
        Anything that `gpubio.alignment` takes.
    model
        A model's name, or a `DistanceModel` with options. By default F84 for DNA, and Poisson for protein.
    against
        Other sequences of the same alignment, to be the columns. The values equal those of one run on both.
    device, workers
        What may compute. Results do not depend on it.

    Returns
    -------
    A lazy float32 ``distance`` over ``(sequence_a, sequence_b)``, which need not fit in memory. It is NaN where a
    pair has no site to compare, and infinite where the model saturates.

    Examples
    --------
    >>> pair = gpubio.distance({"human": "ACGTACGT", "chimp": "ACGTACGA"}, model="jukes-cantor")
    >>> round(float(pair.distance.loc["human", "chimp"]), 4)
    0.1367
    """
    tiling = tiling_of(alignment, against, model, device, workers)
    limits.MATRIX_SIDE.check(max(tiling.shape), tiling.rows._source["name"], "Ask for close pairs only.")
    graph, name = tiling.inputs(), f"distance-{tiling.token}"
    for i, j in tiling.places():
        tile = tiling.task("tile", i, j, compute_tile)
        graph[tile.key] = tile
        for key in {(name, i, j), (name, j, i)} if tiling.symmetric else {(name, i, j)}:
            graph[key] = Task(key, _orient, tile.ref(), key[1] != i, tiling.scheme_ref)
    values = _dask_array(graph, name, tiling.shape, (tiling.edge, tiling.edge))
    return _labelled(values, tiling.rows.names, tiling.columns.names, {"model": tiling.model.name})


def _orient(tile: Tile, mirrored: bool, _: Any) -> Tile:
    """The unused input stops Dask from fusing the tile into this task, where the balancer would not see its cost."""
    return transposed(tile) if mirrored else tile


def read_distances(path: PathLike) -> "xr.Dataset":
    """Open a distance store lazily, or read a matrix in PHYLIP, TSV or CSV. The result is laid out as `distance`'s.

    Unlike ``xarray.open_zarr``, this raises InputError on computing a chunk that a store has lost.
    """
    if is_store(path):
        rows, columns, chunk = distance_store.read_layout(path)
        whole, graph = (len(rows), len(columns)), {}
        name = f"read-distances-{store_token(path)}"
        for i, j in np.ndindex(-(-whole[0] // chunk[0]), -(-whole[1] // chunk[1])):
            graph[name, i, j] = read_task((name, i, j), path, i, j, chunk, whole)
        model = DISTANCES.check(path)["summary"]["model"]
        return _labelled(_dask_array(graph, name, whole, chunk), rows, columns, {"model": model})
    with Source(path) as source:
        (rows, columns, values), *others = islice(read_matrices(source), 2)
    if others:
        raise InputError(f"{path}: the file holds several matrices, but one is needed here.")
    return _labelled(values, rows, columns, {})


def store_token(path: PathLike) -> str:
    return digest(str(Path(path).resolve()), (Path(path) / "zarr.json").stat().st_mtime_ns)


def read_task(key: Key, path: PathLike, i: int, j: int, chunk: tuple[int, int], whole: tuple[int, int]) -> Task:
    return file_task(key, os.fspath(Path(path).resolve()), distance_store.read_chunk, i, j, chunk, whole)


def _dask_array(graph: Mapping[Any, Any], name: str, shape: tuple[int, int], chunk: tuple[int, int]) -> Any:
    import dask.array

    return dask.array.Array(dict(graph), name, chunk, shape=shape, meta=np.empty((0, 0), np.float32))


def _labelled(values: Any, rows: Sequence[str], columns: Sequence[str], attributes: dict[str, str]) -> "xr.Dataset":
    import xarray as xr

    labels = {dimension: np.array(names, object) for dimension, names in zip(DIMENSIONS, (rows, columns), strict=True)}
    return xr.Dataset({"distance": (DIMENSIONS, values)}, labels, attributes)
