"""The table store: ``abundance`` over ``(gene, sample)``, and ``length`` if known, which xarray opens as it is.

Abundances are float32 if that loses nothing, and otherwise float64. Their chunks are read and written as plain files,
so that tasks need not import Zarr, and a missing chunk is an error.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import PathLike
from gpubio.io.files.streaming import map_on_threads
from gpubio.io.stores.arrays import create_array, read_chunk, read_rows, write_chunk, write_names
from gpubio.io.stores.store import StoreFormat, create_store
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
        cells = read_chunk(store, "abundance", start // self.step, (self.step, self.width), self.dtype)
        return cells[start % self.step :][: stop - start]

    def write(self, store: PathLike, index: int, values: NDArray[Any]) -> bytes:
        """Returns what it wrote."""
        chunk = np.zeros((self.step, self.width), self.dtype)
        chunk[: len(values)] = values
        return write_chunk(store, "abundance", index, chunk)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """The values as float32 if that changes none of them, and otherwise as float64."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32, order="C")
    return narrow if np.array_equal(narrow, values) else values.astype(np.float64, order="C")


def _even(pieces: Iterable[NDArray[Any]], step: int) -> Iterator[list[NDArray[Any]]]:
    """The parts of each `step` rows."""
    held, room = list[NDArray[Any]](), step
    for values in pieces:
        while len(values) >= room:
            yield [*held, values[:room]]
            values, held, room = values[room:], [], step
        held, room = [*held, values], room - len(values)
    if room < step:
        yield held


class Written(NamedTuple):
    cells: StoredCells
    genes: list[str]
    lengths: NDArray[np.float64] | None
    content: bytes  # a hash of the cells


def write_chunks(folder: PathLike, width: int, pieces: Iterable[Piece], threads: int) -> Written:
    """The abundances of a store, without its metadata."""
    narrow, wide = (StoredCells(rows_per_piece(width), width, dtype) for dtype in ("<f4", "<f8"))
    genes: list[str] = []
    lengths: list[NDArray[np.float64]] = []
    Path(folder).mkdir(exist_ok=True)

    def values() -> Iterator[NDArray[Any]]:
        for piece in pieces:
            genes.extend(piece.names)
            lengths.extend([] if piece.lengths is None else [piece.lengths])
            yield piece.values

    def write(index: int, parts: list[NDArray[Any]]) -> tuple[StoredCells, bytes]:
        chunk = narrowed(np.concatenate(parts))
        cells = narrow if chunk.dtype == np.float32 else wide
        return cells, hashlib.sha256(cells.write(folder, index, chunk)).digest()

    def widen(index: int) -> None:
        wide.write(folder, index, narrow.read(folder, index * narrow.step, (index + 1) * narrow.step))

    written = list(map_on_threads(lambda each: write(*each), enumerate(_even(values(), narrow.step)), threads))
    cells = wide if any(kind is wide for kind, _ in written) else narrow
    list(map_on_threads(widen, [index for index, (kind, _) in enumerate(written) if kind is not cells], threads))
    content = hashlib.sha256(b"".join(hashed for _, hashed in written)).digest()
    return Written(cells, genes, np.concatenate(lengths) if lengths else None, content)


def write_table(
    path: PathLike,
    samples: Sequence[str],
    pieces: Iterable[Piece],
    finish: Callable[[int], Mapping[str, str]],
    threads: int = 1,
    numbered: Iterable[str] = (),
) -> None:
    """`finish` is told the number of genes once all are read, and returns their source.

    `numbered` has those of "gene" and "sample" whose names stand for integers.
    """
    with create_store(path) as group:
        cells, genes, lengths, _ = write_chunks(group.store.root, len(samples), pieces, threads)  # type: ignore[attr-defined]
        source, shape = finish(len(genes)), (len(genes), len(samples))
        layout = {"shape": shape, "chunks": (cells.step, cells.width), "dtype": cells.dtype}
        create_array(group, "abundance", ["gene", "sample"], **layout)
        write_names(group, "gene", "gene", genes)
        write_names(group, "sample", "sample", samples)
        if lengths is not None:
            layout = {"shape": shape[:1], "chunks": shape[:1], "dtype": "<f8"}
            create_array(group, "length", ["gene"], **layout)[:] = lengths
        stamp = TABLE.stamp({"genes": shape[0], "samples": shape[1]}, [source])
        stamp["gpubio"]["identity"] = secrets.token_hex(16)
        stamp["gpubio"]["integer_labels"] = sorted(numbered)
        group.update_attributes(stamp)


def read_layout(store: PathLike) -> tuple[StoredCells, int]:
    """How to read the abundances of a store that has been checked, and the number of its genes."""
    array = json.loads((Path(store) / "abundance" / "zarr.json").read_bytes())
    step, width = array["chunk_grid"]["configuration"]["chunk_shape"]
    return StoredCells(step, width, {"float32": "<f4", "float64": "<f8"}[array["data_type"]]), array["shape"][0]


def read_lengths(store: PathLike) -> NDArray[np.float64] | None:
    return read_rows(store, "length") if (Path(store) / "length").exists() else None
