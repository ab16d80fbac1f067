"""The alignment store: ``letters`` (packed rows), ``name``, and ``census`` (each code's count at each site)."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import PathLike
from gpubio.io.sequences.letters import Record
from gpubio.io.sequences.packing import chunk_rows, unpack
from gpubio.io.stores.arrays import create_array, read_rows
from gpubio.io.stores.store import StoreFormat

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


def read_letters(path: PathLike) -> Iterator[Record]:
    """The rows as text, with their gaps."""
    summary, names = ALIGNMENT.check(path)["summary"], read_rows(path, "name").tolist()
    sites, alphabet = summary["sites"], summary.get("alphabet", "DNA")
    for start in range(0, len(names), step := chunk_rows(sites, alphabet)):
        stop = min(start + step, len(names))
        rows = unpack(read_rows(path, "letters", start, stop), sites, alphabet)
        yield from (Record.row(name, row.encode(), 0) for name, row in zip(names[start:stop], rows, strict=True))
