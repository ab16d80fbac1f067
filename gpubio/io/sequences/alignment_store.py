"""The alignment store: ``letters`` (packed rows), ``name``, and ``census`` (each code's count at each site).

Tasks write and read its chunks as plain files, each one Zstandard frame with a checksum.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import PROTEIN
from gpubio.io.files.paths import PathLike
from gpubio.io.sequences.letters import Record
from gpubio.io.sequences.packing import Packed, chunk_rows, packed_width, unpack
from gpubio.io.stores import arrays
from gpubio.io.stores.arrays import create_array, read_rows, write_names
from gpubio.io.stores.store import StoreFormat, store_folder

if TYPE_CHECKING:
    import zarr

ALIGNMENT = StoreFormat("alignment")


def write_chunk(folder: str, index: int, packed: Packed, height: int) -> None:
    """Every chunk but the first is padded to the full `height`."""
    short = index and len(packed) < height
    arrays.write_chunk(
        folder, "letters", index, np.pad(packed, [(0, height - len(packed)), (0, 0)]) if short else packed
    )


def read_chunk(folder: str, index: int, sequences: int, sites: int, alphabet: str) -> Packed:
    height = chunk_rows(sites, alphabet)
    packed = arrays.read_chunk(
        folder, "letters", index, (min(height, sequences), packed_width(sites, alphabet)), np.uint8
    )
    return packed[: sequences - index * height]


def write_metadata(group: "zarr.Group", folder: str, names: Sequence[str], census: NDArray[Any], alphabet: str) -> None:
    """Make a store of the chunks that are in `folder`, which is the group's."""
    sites = census.shape[1]
    width, height = packed_width(sites, alphabet), min(chunk_rows(sites, alphabet), len(names))
    create_array(group, "letters", ["sequence", "byte"], shape=(len(names), width), chunks=(height, width), dtype="u1")
    create_array(group, "census", ["code", "site"], shape=census.shape, chunks=(1, sites), dtype="<i4")
    write_names(group, "name", "sequence", names)
    for code, counts in enumerate(census):
        arrays.write_chunk(folder, "census", code, counts.astype("<i4")[None])


def read_census(folder: str, sequences: int, sites: int, alphabet: str) -> NDArray[np.integer]:
    codes = len(PROTEIN.symbols) if alphabet == "protein" else 16
    census = np.zeros((codes, sites), np.uint16 if sequences <= 0xFFFF else np.int32)
    for code in range(codes):
        if (counts := arrays.read_chunk(folder, "census", code, (1, sites), "<i4")).any():  # or the row takes no memory
            census[code] = counts
    return census


def read_letters(path: PathLike) -> Iterator[Record]:
    """The rows as text, with their gaps."""
    summary, names = ALIGNMENT.check(path)["summary"], read_rows(path, "name").tolist()
    sites, alphabet, folder = summary["sites"], summary.get("alphabet", "DNA"), store_folder(path)
    for start in range(0, len(names), step := chunk_rows(sites, alphabet)):
        rows = unpack(read_chunk(folder, start // step, len(names), sites, alphabet), sites, alphabet)
        yield from (
            Record.row(name, row.encode(), 0) for name, row in zip(names[start : start + step], rows, strict=True)
        )
