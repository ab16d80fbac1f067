"""Writes pairs of genes with their r: as text, as Parquet, or as a store."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from gpubio.errors import import_extra
from gpubio.io.files.delimited import are_plain, text_cell
from gpubio.io.files.source import PathLike
from gpubio.io.stores.arrays import write_names
from gpubio.io.stores.store import StoreFormat, create_store
from gpubio_kernels.coabundance.cpu.text import NAME_PADDING, format_pairs

PAIRS = StoreFormat("pairs")
COLUMNS = ("gene_a", "gene_b", "r")
_CHUNK_PAIRS = 1 << 20


class Batch(NamedTuple):
    """Pairs, with each gene as its row's number in its table."""

    a: NDArray[np.uint32]
    b: NDArray[np.uint32]
    r: NDArray[np.float32]

    def take(self, chosen: NDArray[Any]) -> "Batch":
        return Batch(self.a[chosen], self.b[chosen], self.r[chosen])


NO_PAIRS = Batch(np.zeros(0, np.uint32), np.zeros(0, np.uint32), np.zeros(0, np.float32))


def _packed(names: Sequence[str], separator: bytes) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    if are_plain(names, separator):
        text = "\n".join([*names, ""]).encode(errors="backslashreplace")
        ends, text = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1, text.replace(b"\n", separator)
    else:
        cells = [text_cell(name, separator) + separator for name in names]
        ends, text = np.cumsum([len(cell) for cell in cells]), b"".join(cells)
    return np.frombuffer(text + bytes(NAME_PADDING), np.uint8), np.concatenate([[0], ends])


def text_formatter(rows: Sequence[str], columns: Sequence[str], separator: bytes) -> Callable[[Batch], Any]:
    """A function, which threads may share, from pairs to their lines."""
    first = _packed(rows, separator)
    second = first if columns is rows else _packed(columns, separator)
    sizes = [np.diff(starts) for _, starts in (first, second)]
    longest = int(sizes[0].max() + sizes[1].max())

    def lines(batch: Batch) -> Any:
        names = longest * len(batch.r) if longest < 256 else int(sizes[0][batch.a].sum() + sizes[1][batch.b].sum())
        text = np.empty(names + 10 * len(batch.r) + NAME_PADDING, np.uint8)
        return text[: format_pairs(*batch, first, second, text)].data

    return lines


def write_parquet(stream: IO[bytes], batches: Iterable[Batch], rows: Sequence[str], columns: Sequence[str]) -> None:
    arrow, parquet = (import_extra(name, "parquet", "Parquet output") for name in ("pyarrow", "pyarrow.parquet"))
    first, second = (arrow.array(names, arrow.large_string()) for names in (rows, columns))
    schema = arrow.schema(zip(COLUMNS, (arrow.large_string(), arrow.large_string(), arrow.float32()), strict=True))
    with parquet.ParquetWriter(stream, schema, use_dictionary=list(COLUMNS[:2])) as writer:
        for a, b, r in batches:
            writer.write_batch(arrow.record_batch([first.take(a), second.take(b), r], schema))


def write_store(
    path: PathLike, batches: Iterable[Batch], count: int, names: dict[str, Sequence[str]], stamp: dict[str, Any]
) -> None:
    """``gene_a``, ``gene_b`` and ``r`` over ``pair``, of which there are `count`, and arrays of `names`."""
    from zarr.codecs import Crc32cCodec

    size = max(min(count, _CHUNK_PAIRS), 1)
    with create_store(path) as group, ExitStack() as stack:
        layout: dict[str, Any] = {"shape": (count,), "chunks": (size,), "dimension_names": ["pair"]}
        columns = []
        for name, dtype, fill in zip(COLUMNS, ("<u4", "<u4", "<f4"), (2**32 - 1, 2**32 - 1, np.nan), strict=True):
            group.create_array(name, dtype=dtype, fill_value=fill, compressors=Crc32cCodec(), **layout)
            columns.append(_Column(Path(group.store.root) / name / "c", size))  # type: ignore[attr-defined]
            stack.callback(columns[-1].close)
        for batch in batches:
            for column, values in zip(columns, batch, strict=True):
                column.append(values)
        for column in columns:
            column.append(np.zeros(-count % size, np.uint32))
        for dimension, labels in names.items():
            write_names(group, dimension, dimension, labels)
        group.update_attributes(stamp)


class _Column:
    """Writes four-byte values straight to chunk files, each of which ends in its CRC-32C."""

    def __init__(self, folder: Path, size: int) -> None:
        folder.mkdir()
        self._folder, self._size, self._written, self._checksum = folder, size, 0, 0
        self._file: IO[bytes] | None = None

    def append(self, values: NDArray[Any]) -> None:
        while len(values):
            if self._file is None:
                self._file, self._checksum = (self._folder / str(self._written // self._size)).open("wb"), 0
            part, values = np.split(values, [self._size - self._written % self._size])
            self._file.write(part.data)
            self._checksum = google_crc32c.extend(self._checksum, part.view(np.uint8))
            self._written += len(part)
            if not self._written % self._size:
                self._file.write(self._checksum.to_bytes(4, "little"))
                self.close()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
