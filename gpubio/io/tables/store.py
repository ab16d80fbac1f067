"""The table store: ``abundance`` over ``(gene, sample)``, and ``length`` if known, which xarray opens as it is.

Abundances are float32 if that loses nothing, and otherwise float64. Their chunks are read and written as plain files,
so that tasks need not import Zarr, and a missing chunk is an error.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import PathLike
from gpubio.io.stores.arrays import create_array, read_rows, write_names
from gpubio.io.stores.store import StoreFormat, create_store, damaged
from gpubio.io.tables.stream import Piece, rows_per_piece

TABLE = StoreFormat("table")


@dataclass(frozen=True)
class StoredCells:
    """Reads rows of a store's abundances."""

    step: int  # rows in a chunk
    width: int
    dtype: str

    def read(self, store: PathLike, start: int, stop: int) -> NDArray[Any]:
        """Rows that lie in one chunk."""
        from numcodecs import Zstd

        path = _chunk_path(store, start // self.step)
        try:
            cells = np.frombuffer(Zstd().decode(path.read_bytes()), self.dtype).reshape(self.step, self.width)
        except Exception as error:  # a damaged header can even ask for too much memory
            raise damaged(store, f"{path} cannot be read: {error}") from error
        return cells[start % self.step :][: stop - start]

    def write(self, store: PathLike, index: int, values: NDArray[Any]) -> None:
        from numcodecs import Zstd

        chunk = np.zeros((self.step, self.width), self.dtype)
        chunk[: len(values)] = values
        _chunk_path(store, index).parent.mkdir(parents=True, exist_ok=True)
        _chunk_path(store, index).write_bytes(Zstd(level=1, checksum=True).encode(chunk))


def _chunk_path(store: PathLike, index: int) -> Path:
    return Path(store) / "abundance" / "c" / str(index) / "0"


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """The values as float32 if that changes none of them, and otherwise as float64."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, order="C")
    return narrow if np.array_equal(narrow, values) else values.astype(np.float64, order="C")


def _even(pieces: Iterable[NDArray[Any]], step: int) -> Iterator[NDArray[Any]]:
    held, count = [], 0
    for values in pieces:
        held.append(values)
        count += len(values)
        if count >= step:
            joined = np.concatenate(held) if len(held) > 1 else values
            yield from (joined[at : at + step] for at in range(0, count - step + 1, step))
            held, count = [joined[count - count % step :]][: count % step], count % step
    if count:
        yield np.concatenate(held)


def write_table(
    path: PathLike, samples: Sequence[str], pieces: Iterable[Piece], finish: Callable[[int], Mapping[str, str]]
) -> None:
    """`finish` is told the number of genes once all are read, and returns their source."""
    from concurrent.futures import Future, ThreadPoolExecutor

    cells = StoredCells(rows_per_piece(len(samples)), len(samples), "<f4")
    genes: list[str] = []
    lengths: list[NDArray[np.float64]] = []

    def values() -> Iterator[NDArray[Any]]:
        for piece in pieces:
            genes.extend(piece.names)
            lengths.extend([] if piece.lengths is None else [piece.lengths])
            yield piece.values

    def write(index: int, chunk: NDArray[Any]) -> None:
        nonlocal cells
        if cells.dtype == "<f4" and (chunk := narrowed(chunk)).dtype == np.float64:
            narrow, cells = cells, StoredCells(cells.step, cells.width, "<f8")
            for earlier in range(index):
                cells.write(folder, earlier, narrow.read(folder, earlier * cells.step, (earlier + 1) * cells.step))
        cells.write(folder, index, chunk)

    with create_store(path) as group, ThreadPoolExecutor(1) as writer:
        folder = group.store.root  # type: ignore[attr-defined]
        pending: list[Future[None]] = []
        for index, chunk in enumerate(_even(values(), cells.step)):
            pending.append(writer.submit(write, index, chunk))
            if len(pending) > 4:
                pending.pop(0).result()
        for future in pending:
            future.result()
        source, shape = finish(len(genes)), (len(genes), len(samples))
        layout = {"shape": shape, "chunks": (cells.step, cells.width), "dtype": cells.dtype}
        create_array(group, "abundance", ["gene", "sample"], **layout)
        write_names(group, "gene", "gene", genes)
        write_names(group, "sample", "sample", samples)
        if lengths:
            layout = {"shape": shape[:1], "chunks": shape[:1], "dtype": "<f8"}
            create_array(group, "length", ["gene"], **layout)[:] = np.concatenate(lengths)
        stamp = TABLE.stamp({"genes": shape[0], "samples": shape[1]}, [source])
        stamp["gpubio"]["identity"] = secrets.token_hex(16)
        group.update_attributes(stamp)


def read_layout(store: PathLike) -> tuple[StoredCells, int]:
    """How to read the abundances of a store that has been checked, and the number of its genes."""
    array = json.loads((Path(store) / "abundance" / "zarr.json").read_bytes())
    step, width = array["chunk_grid"]["configuration"]["chunk_shape"]
    return StoredCells(step, width, {"float32": "<f4", "float64": "<f8"}[array["data_type"]]), array["shape"][0]


def read_lengths(store: PathLike) -> NDArray[np.float64] | None:
    return read_rows(store, "length") if (Path(store) / "length").exists() else None
