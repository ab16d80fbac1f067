"""The alignment store: ``letters`` (packed rows), ``name``, and ``census`` (each code's count at each site)."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.source import PathLike
from gpubio.io.store import StoreFormat

if TYPE_CHECKING:
    import zarr

ALIGNMENT = StoreFormat("alignment", 1)


def create_array(group: "zarr.Group", name: str, dimensions: Sequence[str], **layout: Any) -> Any:
    """An array whose chunks are all written, and checksummed, so that loss or damage can be told from data."""
    from zarr.codecs import ZstdCodec

    codec, config = ZstdCodec(level=1, checksum=True), {"write_empty_chunks": True}
    return group.create_array(name, dimension_names=dimensions, compressors=codec, config=config, **layout)  # type: ignore[arg-type]


def write_names(group: "zarr.Group", name: str, dimension: str, names: Sequence[str]) -> None:
    array = create_array(group, name, [dimension], shape=(len(names),), chunks=(len(names),), dtype=str)
    array[:] = np.array(names, object)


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


def read_rows(store: PathLike, name: str, start: int = 0, stop: int | None = None) -> Any:
    """Rows of one of a store's arrays, which is cut into chunks along its first axis only."""
    import zarr

    folder = Path(store) / name
    try:
        array = zarr.open_array(str(folder), mode="r")
        stop = array.shape[0] if stop is None else stop
        for index in range(start // array.chunks[0], -(-stop // array.chunks[0])):
            folder.joinpath("c", str(index), *["0"] * (array.ndim - 1)).stat()
        return array[start:stop]
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{store}: the store is damaged: part of {name!r} cannot be read: {error}") from error
