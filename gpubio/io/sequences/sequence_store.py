"""The Zarr layout of a store of sequences. docs/stores.md describes it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import PathLike
from gpubio.io.sequences.chunks import Chunk
from gpubio.io.stores.arrays import create_array
from gpubio.io.stores.store import StoreFormat, checksum, reading_store, verify

if TYPE_CHECKING:
    import zarr

FORMAT = StoreFormat("sequences")
# The columns of `chunks`, which has a row for each chunk.
SEQUENCES, RESIDUES, HEADER_BYTES, LONGEST, WINDOW, CHECKSUM = range(6)
Index = NDArray[np.int64]


def _checked_parts(chunk: Chunk) -> list[Any]:
    numbers = np.concatenate([chunk.offsets, chunk.header_offsets, chunk.positions]).astype("<i8")
    return [chunk.residues, chunk.headers, numbers]


def describe(chunks: Sequence[Chunk], window: int) -> Index:
    """The rows of the index for one window's chunks."""
    rows = [
        (
            len(chunk),
            len(chunk.residues),
            len(chunk.headers),
            chunk.lengths.max(),
            window,
            checksum(*_checked_parts(chunk)),
        )
        for chunk in chunks
    ]
    return np.array(rows, np.int64).reshape(-1, CHECKSUM + 1)


def write_windows(root: "zarr.Group", windows: Iterable[list[Chunk]]) -> Index:
    """Write each window's chunks as it comes, and return the index."""
    residues, headers = (
        create_array(root, name, shape=(0,), chunks=(1 << 20,), dtype="u1") for name in ("residues", "headers")
    )
    records = create_array(root, "records", shape=(0, 3), chunks=(1 << 14, 3), dtype="<i8")
    index = [describe([], 0)]
    for number, chunks in enumerate(windows):
        index.append(describe(chunks, number))
        whole = Chunk.join(chunks)
        chunks.clear()
        offsets = (whole.offsets[:-1] + residues.shape[0], whole.header_offsets[:-1] + headers.shape[0])
        records.append(np.stack([*offsets, whole.positions], axis=1))
        residues.append(np.frombuffer(whole.residues, np.uint8))
        headers.append(np.frombuffer(whole.headers, np.uint8))
        del whole
    rows = np.concatenate(index).astype("<i8")
    create_array(root, "chunks", data=rows, chunks=(1 << 16, CHECKSUM + 1), attributes={"checksum": checksum(rows)})
    return rows


def read_index(path: PathLike) -> Index:
    with reading_store(path) as root:
        array: Any = root["chunks"]
        verify(array.attrs["checksum"], "the list of chunks", rows := array[:])
    return np.asarray(rows, np.int64)


def read_chunks(path: str, before: Index, rows: Index) -> Chunk:
    """Consecutive chunks as one. `rows` are their rows of the index, and `before` the sum of all earlier rows."""
    bounds = before + np.concatenate([np.zeros_like(rows[:1]), np.cumsum(rows, axis=0)])
    chunks = []
    with reading_store(path) as root:
        arrays: list[Any] = [root[name] for name in ("records", "residues", "headers")]
        records, residues, headers = (array[bounds[0, at] : bounds[-1, at]] for at, array in enumerate(arrays))
        for row, start, end in zip(rows, bounds - before, bounds[1:] - before, strict=False):
            own = records[start[SEQUENCES] : end[SEQUENCES]]
            chunk = Chunk(
                residues[start[RESIDUES] : end[RESIDUES]].tobytes(),
                np.append(own[:, 0] - own[0, 0], row[RESIDUES]),
                headers[start[HEADER_BYTES] : end[HEADER_BYTES]].tobytes(),
                np.append(own[:, 1] - own[0, 1], row[HEADER_BYTES]),
                own[:, 2],
            )
            verify(
                row[CHECKSUM], f"the chunk at residue {before[RESIDUES] + start[RESIDUES]:,}", *_checked_parts(chunk)
            )
            chunks.append(chunk)
    return Chunk.join(chunks)
