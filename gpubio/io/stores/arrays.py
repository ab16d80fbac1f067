"""Arrays of a store whose chunks are all written and checksummed, so that loss or damage can be told from data."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpubio.io.files.source import PathLike
from gpubio.io.stores.store import damaged, read_stamp, reading_store, store_folder

if TYPE_CHECKING:
    import zarr


def create_array(group: "zarr.Group", name: str, dimensions: Sequence[str] | None = None, **layout: Any) -> Any:
    from zarr.codecs import ZstdCodec

    codec, config = ZstdCodec(level=1, checksum=True), {"write_empty_chunks": True}
    return group.create_array(name, dimension_names=dimensions, compressors=codec, config=config, **layout)  # type: ignore[arg-type]


def write_names(group: "zarr.Group", name: str, dimension: str, names: Sequence[str]) -> None:
    array = create_array(group, name, [dimension], shape=(len(names),), chunks=(len(names),), dtype=str)
    array[:] = np.array(names, object)


def make_folders(chunk: Path, ndim: int) -> Path:
    """Make the folders of a chunk's path, and return it. Never the store itself, which may have been removed."""
    for folder in reversed(chunk.parents[: ndim + 1]):
        folder.mkdir(exist_ok=True)
    return chunk


def write_chunk(store: PathLike, name: str, index: int, values: NDArray[Any]) -> bytes:
    """Write a whole chunk of an array that `create_array` describes, which is cut along its first axis only.

    It is a plain file, so that Zarr need not be imported. Returns what was written.
    """
    from numcodecs import Zstd

    path = make_folders(_chunk_path(store, name, index, values.ndim), values.ndim)
    path.write_bytes(packed := bytes(Zstd(level=1, checksum=True).encode(values)))
    return packed


def read_chunk(store: PathLike, name: str, index: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """The reverse. A missing chunk is an error."""
    from numcodecs import Zstd

    try:
        content = Zstd().decode(_chunk_path(store, name, index, len(shape)).read_bytes())
        return np.frombuffer(content, dtype).reshape(shape)
    except Exception as error:  # a damaged header can even ask for too much memory
        raise damaged(store, f"part of {name!r} cannot be read: {error}") from error


def _chunk_path(store: PathLike, name: str, index: int, ndim: int) -> Path:
    return Path(store, name, "c", str(index), *["0"] * (ndim - 1))


def read_rows(store: PathLike, name: str, start: int = 0, stop: int | None = None) -> Any:
    """Rows of one of a store's arrays, which is cut into chunks along its first axis only."""
    import zarr

    folder = Path(store_folder(store), name)
    try:
        array = zarr.open_array(str(folder), mode="r")
        stop = array.shape[0] if stop is None else stop
        for index in range(start // array.chunks[0], -(-stop // array.chunks[0])):
            _chunk_path(folder.parent, name, index, array.ndim).stat()
        return array[start:stop]
    except Exception as error:  # each codec has exception classes of its own
        raise damaged(store, f"part of {name!r} cannot be read: {error}") from error


def verify_chunks(store: PathLike) -> None:
    """Read every chunk of a store, and so test its checksum."""
    names = read_stamp(store)["arrays"]
    with reading_store(store) as root:
        for name in names:
            array: Any = root[name]
            for place in np.ndindex(array.cdata_shape):
                try:
                    array.blocks[place]
                except Exception as error:
                    raise damaged(store, f"{name}/c/{'/'.join(map(str, place))} cannot be read: {error}") from error
