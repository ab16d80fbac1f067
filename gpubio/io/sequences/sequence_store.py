"""The Zarr layout of a store of sequences. docs/stores.md describes it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import PathLike
from gpubio.io.files.streaming import map_on_threads
from gpubio.io.sequences.chunks import Chunk
from gpubio.io.stores.arrays import create_array, read_chunk, write_chunk
from gpubio.io.stores.store import StoreFormat, checksum, damaged, reading_store, verify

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


class _Array(NamedTuple):
    """One of those that grow with the sequences. Its chunks are written and read as plain files."""

    name: str
    chunk: tuple[int, ...]
    dtype: str

    def read(self, store: str, start: int, stop: int) -> bytes:
        step = self.chunk[0]
        parts: list[Any] = [
            read_chunk(store, self.name, top // step, self.chunk, self.dtype)[max(start - top, 0) : stop - top]
            for top in range(start - start % step, stop, step)
        ]
        return b"".join(parts)


# In the order of the index's columns, which count their rows.
_ARRAYS = (
    _Array("records", (1 << 14, 3), "<i8"),
    _Array("residues", (1 << 20,), "u1"),
    _Array("headers", (1 << 20,), "u1"),
)
_COMPRESSING_THREADS = 2  # as many as one reader keeps busy


class _Growing:
    """An array that is being appended to."""

    def __init__(self, array: _Array) -> None:
        self._name, self._last, self.size = array.name, np.zeros(array.chunk, array.dtype), 0

    def append(self, rows: NDArray[Any]) -> Iterator[tuple[str, int, NDArray[Any]]]:
        """Gives the chunks that this fills, as `write_chunk` takes them."""
        while len(rows):
            place, used = divmod(self.size, step := len(self._last))
            taken, rows = rows[: step - used], rows[step - used :]
            self._last[used : used + len(taken)] = taken
            self.size += len(taken)
            if self.size % step == 0:
                yield self._name, place, self._last
                self._last = np.empty_like(self._last)

    def close(self) -> Iterator[tuple[str, int, NDArray[Any]]]:
        return self.append(np.zeros_like(self._last[: -self.size % len(self._last)]))


def write_windows(store: str, windows: Iterable[list[Chunk]]) -> Index:
    """Write each window's chunks as it comes, without the store's metadata, and return the index."""
    index, (records, residues, headers) = [describe([], 0)], map(_Growing, _ARRAYS)

    def filled() -> Iterator[tuple[str, int, NDArray[Any]]]:
        for number, chunks in enumerate(windows):
            index.append(describe(chunks, number))
            for chunk in chunks:
                offsets = chunk.offsets[:-1] + residues.size, chunk.header_offsets[:-1] + headers.size
                yield from records.append(np.stack([*offsets, chunk.positions], axis=1))
                yield from residues.append(np.frombuffer(chunk.residues, np.uint8))
                yield from headers.append(np.frombuffer(chunk.headers, np.uint8))
            chunks.clear()
        yield from chain(records.close(), residues.close(), headers.close())

    deque(map_on_threads(lambda each: write_chunk(store, *each), filled(), _COMPRESSING_THREADS), maxlen=0)
    return np.concatenate(index).astype("<i8")


def write_metadata(root: "zarr.Group", index: Index) -> None:
    """Make arrays of the chunks that are in the group's folder."""
    for array, size in zip(_ARRAYS, index.sum(axis=0).tolist(), strict=False):
        create_array(root, array.name, shape=(size, *array.chunk[1:]), chunks=array.chunk, dtype=array.dtype)
    create_array(root, "chunks", data=index, chunks=(1 << 16, CHECKSUM + 1), attributes={"checksum": checksum(index)})


def read_index(path: PathLike) -> Index:
    with reading_store(path) as root:
        array: Any = root["chunks"]
        verify(array.attrs["checksum"], "the list of chunks", rows := array[:])
    return np.asarray(rows, np.int64)


def read_chunks(path: str, before: Index, rows: Index) -> Chunk:
    """Consecutive chunks as one. `rows` are their rows of the index, and `before` the sum of all earlier rows."""
    bounds = np.concatenate([np.zeros_like(rows[:1]), np.cumsum(rows, axis=0)])
    listed, residues, headers = (
        array.read(path, int(before[at]), int(before[at] + bounds[-1, at])) for at, array in enumerate(_ARRAYS)
    )
    records = np.frombuffer(listed, "<i8").reshape(-1, 3)
    offsets = np.append(records[:, 0] - before[RESIDUES], len(residues))
    header_offsets = np.append(records[:, 1] - before[HEADER_BYTES], len(headers))
    for row, start, end in zip(rows, bounds, bounds[1:], strict=False):
        own = slice(start[SEQUENCES], end[SEQUENCES] + 1)
        parts = (
            memoryview(residues)[start[RESIDUES] : end[RESIDUES]],
            offsets[own] - start[RESIDUES],
            memoryview(headers)[start[HEADER_BYTES] : end[HEADER_BYTES]],
            header_offsets[own] - start[HEADER_BYTES],
            records[start[SEQUENCES] : end[SEQUENCES], 2],
        )
        if checksum(*_checked_parts(Chunk(*parts))) != row[CHECKSUM]:  # type: ignore[arg-type]
            raise damaged(path, f"the checksum of the chunk at residue {before[RESIDUES] + start[RESIDUES]:,} is wrong")
    return Chunk(residues, offsets, headers, header_offsets, records[:, 2].copy())
