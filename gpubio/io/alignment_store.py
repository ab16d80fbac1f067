"""The alignment store: ``letters`` (packed rows), ``name``, and ``census`` (each code's count at each site)."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpubio.io.store import StoreFormat
from gpubio.io.store_arrays import create_array

if TYPE_CHECKING:
    import zarr

ALIGNMENT = StoreFormat("alignment")


def write_letters(group: "zarr.Group", chunks: Iterable[NDArray[np.uint8]]) -> None:
    """Write chunks of packed rows as they come. None may have more rows than the first."""
    array = None
    for chunk in chunks:
        if array is None:
            layout = {"shape": (0, chunk.shape[1]), "chunks": chunk.shape, "dtype": np.uint8}
            array = create_array(group, "letters", ["sequence", "byte"], **layout)
        array.append(chunk)


def write_census(group: "zarr.Group", census: NDArray[np.int32]) -> None:
    layout = {"shape": census.shape, "chunks": (1, census.shape[1]), "dtype": np.int32}
    create_array(group, "census", ["code", "site"], **layout)[:] = census
