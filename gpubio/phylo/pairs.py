"""Only the pairs within some distance, as outbreak work needs."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.task_spec import List, Task
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice
from gpubio.io.trees.distance_store import DIMENSIONS
from gpubio.phylo.columns import Scheme
from gpubio.phylo.distances import tiling_of
from gpubio.phylo.models import NOT_DISTANCES, DistanceModel
from gpubio.phylo.tiles import Block, Tiling, compute_tile, count_undefined, describe_undefined

if TYPE_CHECKING:
    import pandas as pd

    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)
PAIR = np.dtype([("a", "<u4"), ("b", "<u4"), ("distance", "<f4")])


class Found(NamedTuple):
    pairs: NDArray[Any]  # of PAIR, in order
    undefined: tuple[int, int]


def close_pairs(
    alignment: Any,
    max_distance: float,
    *,
    model: str | DistanceModel = "auto",
    against: Any = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> "Lazy[pd.DataFrame]":
    """Find the pairs that are at most `max_distance` apart, without holding the matrix.

    The other parameters are those of `distance`.

    Returns
    -------
    A lazy table of ``sequence_a``, ``sequence_b`` and ``distance``, with each pair once, in the alignment's order.

    Examples
    --------
    >>> gpubio.close_pairs({"a": "ACGT", "b": "ACGA", "c": "TTTT"}, 1, model="snp").compute()
      sequence_a sequence_b  distance
    0          a          b       1.0
    """
    tiling = tiling_of(alignment, against, model, device, workers)
    tasks = [pairs_task(tiling, i, j, max_distance) for i, j in tiling.places()]
    key, names = f"close-pairs-{digest(tiling.token, max_distance)}", (tiling.rows.names, tiling.columns.names)
    table = Task(key, _tabulate, List(*(task.ref() for task in tasks)), *(np.array(x, object) for x in names))
    return Lazy(tiling.inputs() | {task.key: task for task in (*tasks, table)}, key)


def check_limit(model: DistanceModel, max_distance: float) -> None:
    if model.name in NOT_DISTANCES:
        raise UsageError(f"{model.name} is not a distance, so it cannot have a greatest one. Use p or snp.")
    if not 0 <= max_distance < np.inf:
        raise UsageError(f"the greatest distance must be a number of at least 0, not {max_distance}.")


def pairs_task(tiling: Tiling, i: int, j: int, max_distance: float) -> Task:
    check_limit(tiling.model, max_distance)
    return tiling.task(
        f"close-{digest(max_distance)}", i, j, _find_pairs, float(max_distance), i * tiling.edge, j * tiling.edge
    )


def _find_pairs(
    device: "Device | None",
    rows: Block,
    columns: Block | None,
    scheme: Scheme,
    limit: float,
    top: int,
    left: int,
) -> Found:
    tile = compute_tile(device, rows, columns, scheme)
    a, b = np.divmod(np.flatnonzero(tile <= np.float32(limit)), tile.shape[1])
    if columns is None:
        a, b = a[a < b], b[a < b]
    pairs = np.empty(len(a), PAIR)
    pairs["a"], pairs["b"], pairs["distance"] = a + top, b + left, tile[a, b]
    return Found(pairs, count_undefined(tile, columns is None))


def in_order(tiles: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The pairs of tiles that are given row by row."""
    pairs = np.concatenate(tiles)
    return pairs[np.argsort(pairs["a"], kind="stable")]


def _tabulate(found: list[Found], rows: NDArray[Any], columns: NDArray[Any]) -> "pd.DataFrame":
    import pandas as pd

    if undefined := describe_undefined(*np.sum([tile.undefined for tile in found], axis=0)):
        log.warning(f"{undefined}: left out.")
    pairs = in_order([tile.pairs for tile in found])
    return pd.DataFrame(
        {DIMENSIONS[0]: rows[pairs["a"]], DIMENSIONS[1]: columns[pairs["b"]], "distance": pairs["distance"]}
    )
