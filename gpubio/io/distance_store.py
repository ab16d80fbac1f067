"""The distance store: ``distance`` over ``(sequence_a, sequence_b)``, which xarray opens as it is.

A chunk is a square of little-endian float32 followed by its CRC-32C. Tasks write and read chunks as plain files,
which spares Zarr's copies of every tile, and makes a missing chunk an error.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.alignment_store import read_rows, write_names
from gpubio.io.output import partial_name
from gpubio.io.source import PathLike
from gpubio.io.store import StoreFormat

DISTANCES = StoreFormat("distances", 1)
DIMENSIONS = ("sequence_a", "sequence_b")


def chunk_path(store: PathLike, row: int, column: int) -> Path:
    return Path(store) / "distance" / "c" / str(row) / str(column)


def write_whole(path: Path, *parts: Any) -> None:
    """Write buffers to a file that appears only when whole."""
    _write_parts(path, parts)


def _write_parts(path: Path, parts: Iterable[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    with partial.open("wb") as stream:
        stream.writelines(parts)
    partial.replace(path)


def _checksum(values: NDArray[np.float32], so_far: int = 0) -> int:
    return int(google_crc32c.extend(so_far, values.reshape(-1).view(np.uint8)))


def write_chunk(
    store: PathLike, row: int, column: int, shape: tuple[int, int], bands: Iterable[NDArray[np.float32]]
) -> None:
    """Write the chunk of `shape` at this place in the grid, from a tile's rows in bands, padded with zeros."""

    def parts() -> Iterator[Any]:
        checksum, missing = 0, shape[0]
        for band in bands:
            if band.shape[1] < shape[1]:
                band = np.pad(band, [(0, 0), (0, shape[1] - band.shape[1])])
            band = np.ascontiguousarray(band, "<f4")
            checksum, missing = _checksum(band, checksum), missing - len(band)
            yield band.data
        if missing:
            checksum = _checksum(padding := np.zeros((missing, shape[1]), "<f4"), checksum)
            yield padding.data
        yield checksum.to_bytes(4, "little")

    _write_parts(chunk_path(store, row, column), parts())


def read_chunk(
    store: PathLike, row: int, column: int, shape: tuple[int, int], whole: tuple[int, int]
) -> NDArray[np.float32]:
    """The tile at this place in a matrix of size `whole`, whose chunks have `shape`."""
    chunk, path = np.empty(shape, "<f4"), chunk_path(store, row, column)
    try:
        with path.open("rb") as stream:
            stream.readinto(chunk.data)
            intact = stream.read() == _checksum(chunk).to_bytes(4, "little")
    except OSError as error:
        raise InputError(f"{store}: the store is damaged: {path} cannot be read: {error.strerror}.") from error
    if not intact:
        raise InputError(f"{store}: the store is damaged: {path} does not match its checksum.")
    return chunk[: whole[0] - row * shape[0], : whole[1] - column * shape[1]]


def write_metadata(
    store: PathLike, rows: Sequence[str], columns: Sequence[str], shape: tuple[int, int], attributes: dict[str, Any]
) -> None:
    """Make a Zarr store of the chunks that are in place."""
    import zarr
    from zarr.codecs import Crc32cCodec

    # Left by a run that was killed here.
    for metadata in (*Path(store).glob("*/zarr.json"), *Path(store).glob("zarr.json")):
        metadata.unlink()
    group = zarr.create_group(str(store))
    for dimension, names in zip(DIMENSIONS, (rows, columns), strict=True):
        write_names(group, dimension, dimension, names)
    layout: dict[str, Any] = {"shape": (len(rows), len(columns)), "chunks": shape, "dimension_names": DIMENSIONS}
    group.create_array("distance", dtype="<f4", fill_value=np.nan, compressors=Crc32cCodec(), **layout)
    group.update_attributes(attributes)


def read_layout(store: PathLike) -> tuple[list[str], list[str], tuple[int, int]]:
    """The names of a store's rows and of its columns, and the shape of its chunks."""
    DISTANCES.check(store)
    rows, columns = (read_rows(store, dimension).tolist() for dimension in DIMENSIONS)
    try:
        grid = json.loads((Path(store) / "distance" / "zarr.json").read_bytes())["chunk_grid"]
        height, width = grid["configuration"]["chunk_shape"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{store}: the store is damaged: the layout of 'distance' cannot be read.") from error
    return rows, columns, (height, width)
