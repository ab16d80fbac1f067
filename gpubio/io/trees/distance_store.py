"""The distance store: ``distance`` over ``(sequence_a, sequence_b)``, which xarray opens as it is.

A chunk is a square of little-endian float32 followed by its CRC-32C. Tasks write and read chunks as plain files,
which spares Zarr's copies of every tile, and makes a missing chunk an error.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.scratch import read_whole, write_whole
from gpubio.io.files.source import PathLike
from gpubio.io.stores.arrays import create_array, make_folders, read_rows, write_names
from gpubio.io.stores.store import StoreFormat, damaged

if TYPE_CHECKING:
    from gpubio_kernels.phylo.cpu.layout import Chunk

DISTANCES = StoreFormat("distances")
DIMENSIONS = ("sequence_a", "sequence_b")


def chunk_path(store: PathLike, row: int, column: int) -> Path:
    return Path(store) / "distance" / "c" / str(row) / str(column)


def write_chunk(
    store: PathLike, row: int, column: int, shape: tuple[int, int], bands: Iterable[NDArray[np.float32]]
) -> None:
    """Write the chunk of `shape` at this place in the grid, from a tile's rows in bands, padded with zeros."""

    def parts() -> Iterator[Any]:
        missing = shape[0]
        for band in bands:
            if band.shape[1] < shape[1]:
                band = np.pad(band, [(0, 0), (0, shape[1] - band.shape[1])])
            missing -= len(band)
            yield np.ascontiguousarray(band, "<f4")
        yield np.zeros(missing * shape[1], "<f4")

    write_whole(_place_for(store, row, column), parts())


def write_finished(store: PathLike, row: int, column: int, chunk: "Chunk", *, direct: bool) -> None:
    write_whole(_place_for(store, row, column), [chunk.values], chunk.checksum, direct=direct)


def _place_for(store: PathLike, row: int, column: int) -> Path:
    return make_folders(chunk_path(store, row, column), ndim=2)


def read_chunk(
    store: PathLike, row: int, column: int, shape: tuple[int, int], whole: tuple[int, int]
) -> NDArray[np.float32]:
    """The tile at this place in a matrix of size `whole`, whose chunks have `shape`."""
    path = chunk_path(store, row, column)
    try:
        chunk: NDArray[np.float32] = read_whole(path).view("<f4").reshape(shape)
    except (OSError, ValueError) as error:
        raise damaged(store, f"{path} cannot be read: {error}") from error
    return chunk[: whole[0] - row * shape[0], : whole[1] - column * shape[1]]


def read_strip(store: PathLike, rows: range, width: int, shape: tuple[int, int]) -> NDArray[np.float32]:
    """The first `width` columns of some rows within one band of chunks, without testing their checksums."""
    (band, top), strip = divmod(rows.start, shape[0]), np.empty((len(rows), width), np.float32)
    part, folder = np.empty((len(rows), shape[1]), "<f4"), os.fspath(chunk_path(store, band, 0).parent)
    for column, left in enumerate(range(0, width, shape[1])):
        with open(f"{folder}/{column}", "rb", buffering=0) as file:  # noqa: PTH123
            if os.preadv(file.fileno(), [part.data], 4 * top * shape[1]) < part.nbytes:
                raise damaged(store, f"{file.name} is cut short")
        strip[:, left : left + shape[1]] = part[:, : width - left]
    return strip


def write_metadata(
    store: PathLike, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int], attributes: dict[str, Any]
) -> None:
    """Make a Zarr store of the chunks that are in place."""
    import zarr
    from zarr.codecs import Crc32cCodec

    # Left by a run that was killed here.
    for metadata in (*Path(store).glob("*/zarr.json"), *Path(store).glob("zarr.json")):
        metadata.unlink()
    group = zarr.create_group(str(store))
    for dimension, names in zip(DIMENSIONS, (rows, columns), strict=True):
        if names.dtype == object:
            write_names(group, dimension, dimension, names.tolist())
        else:
            create_array(group, dimension, [dimension], shape=names.shape, chunks=names.shape, dtype=names.dtype)[:] = (
                names
            )
    layout: dict[str, Any] = {"shape": (len(rows), len(columns)), "chunks": shape, "dimension_names": DIMENSIONS}
    group.create_array("distance", dtype="<f4", fill_value=np.nan, compressors=Crc32cCodec(), **layout)
    group.update_attributes(attributes)


def read_layout(store: PathLike) -> tuple[list[Any], list[Any], tuple[int, int]]:
    """The names of a store's rows and of its columns, and the shape of its chunks."""
    DISTANCES.check(store)
    rows, columns = (read_rows(store, dimension).tolist() for dimension in DIMENSIONS)
    grid = json.loads((Path(store) / "distance" / "zarr.json").read_bytes())["chunk_grid"]
    height, width = grid["configuration"]["chunk_shape"]
    return rows, columns, (height, width)
