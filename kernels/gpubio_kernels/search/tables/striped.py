"""The MSV tables of a pressed ``.h3f`` file, where they are striped for vectors of 16 bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.search.arrays import PARAMETERS, ProfileSet

Sizes = NDArray[np.int64]

_LANES, _SPARE_VECTORS = 16, 17
_MAGIC = 0xB3E6E6F3
# A record has four numbers and the name; the settings; a table for SSV and one for MSV; and the ending.
_SETTINGS = np.dtype([("longest", "<i4"), ("entry", "u1"), ("others", "V7"), ("bias", "u1")])
_ENDING = np.dtype([("statistics", "<f4", 6), ("offsets", "<i8", 3), ("composition", "<f4", 20), ("magic", "<u4")])


def record_sizes(nodes: Sizes, name_bytes: Sizes, letters: int) -> Sizes:
    tables = letters * _LANES * (2 * _vectors(nodes) + _SPARE_VECTORS)
    return 16 + name_bytes + 1 + _SETTINGS.itemsize + tables + _ENDING.itemsize


def msv_tables(data: NDArray[np.uint8], nodes: Sizes, sizes: Sizes, letters: int) -> tuple[ProfileSet, Sizes]:
    """Consecutive records as a set with nothing but MSV's tables; and where each says that it lies in the ``.h3m``.

    Raises ValueError if they are not records of these sizes.
    """
    if len(data) != sizes.sum():
        raise ValueError("it is truncated")
    endings, starts = np.cumsum(sizes) - _ENDING.itemsize, np.concatenate([[0], np.cumsum(nodes)])
    tables = endings - letters * _LANES * _vectors(nodes)
    settings = _read(
        data, tables - letters * _LANES * (_vectors(nodes) + _SPARE_VECTORS) - _SETTINGS.itemsize, _SETTINGS
    )
    if ((ending := _read(data, endings, _ENDING))["magic"] != _MAGIC).any():
        raise ValueError("a profile does not end where it should")
    parameters, costs = np.empty(len(nodes), PARAMETERS), np.empty((letters, starts[-1]), np.uint8)
    columns = settings["bias"], settings["entry"], *ending["statistics"].T
    for name, column in zip(PARAMETERS.names or (), columns, strict=True):
        parameters[name] = column
    _unstripe(data, tables, starts, costs)
    none: Any = np.empty((0, 0))
    return ProfileSet(starts, parameters, costs, none, none, none, none, none, none), ending["offsets"][:, 0]


def _vectors(nodes: Sizes) -> Sizes:
    return np.maximum(-(-nodes // _LANES), 2)


def _read(data: NDArray[np.uint8], offsets: Sizes, layout: np.dtype[np.void]) -> NDArray[np.void]:
    return data[offsets[:, None] + np.arange(layout.itemsize)].view(layout)[:, 0]


@kernel
def _unstripe(data: NDArray[np.uint8], tables: Sizes, starts: Sizes, costs: NDArray[np.uint8]) -> None:
    for profile in range(len(tables)):
        nodes = starts[profile + 1] - starts[profile]
        vectors = max((nodes + _LANES - 1) // _LANES, 2)
        for letter in range(len(costs)):
            striped = v.pointer(data) + (tables[profile] + letter * vectors * _LANES)
            out = v.pointer(costs) + (letter * costs.shape[1] + starts[profile])
            for lane in range(_LANES):
                for vector in range(min(vectors, nodes - lane * vectors)):
                    out[lane * vectors + vector] = striped[vector * _LANES + lane]
