"""What a task needs to read some of a table's rows, normalised, wherever the table is kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.graph.nodes import DataNode, Key, List, Task, TaskRef
from gpubio.graph.tasks import file_task
from gpubio.io.tables.store import StoredCells
from gpubio.io.tables.stream import check_cells

Transform = Literal["log", "clr"]
Rows = range | NDArray[np.int64]  # ascending
_CACHED_CELLS = 1 << 16  # so that a piece stays in the cache from one step to the next


def as_array(rows: Rows) -> NDArray[np.int64]:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


@dataclass(frozen=True)
class NpyCells:
    """Reads rows of a C-ordered .npy file. A map of the file would count as this process's memory."""

    offset: int
    step: int
    width: int
    dtype: str

    def read(self, path: str, start: int, stop: int) -> NDArray[Any]:
        values = np.empty((stop - start, self.width), self.dtype)
        with Path(path).open("rb", buffering=0) as stream:
            stream.seek(self.offset + start * values.strides[0])
            if stream.readinto(values.view(np.uint8).data) != values.nbytes:
                raise InputError(f"{path}: the file is truncated before row {stop:,}.")
        check_cells(values, "error", lambda row, column: f"{path}, row {start + row + 1:,}, column {column + 1:,}")
        return values


@dataclass(frozen=True)
class Scaling:
    """The steps from a table's cells to the values that are correlated, in their order."""

    min_prevalence: int = 0  # a gene seen in fewer samples is left out
    factors: NDArray[np.float64] | None = None  # of each sample, after division by the gene's length
    pseudocount: float | None = None  # if given, the logarithm is taken
    centres: NDArray[np.float64] | None = None  # of each sample's logarithms
    order: NDArray[np.int64] | None = None  # of the samples, if it is not the table's

    @property
    def changes_nothing(self) -> bool:
        steps = self.factors, self.pseudocount, self.centres, self.order
        return not self.min_prevalence and all(step is None for step in steps)


@dataclass(frozen=True)
class Chunk:
    """Chosen rows of a table, which can be read once."""

    name: str
    rows: Rows
    width: int
    stored: Iterator[NDArray[Any]]
    lengths: NDArray[np.float64] | None  # of these rows, in kilobases
    scaling: Scaling

    def pieces(self, cells: int = _CACHED_CELLS, as_stored: bool = False) -> Iterator[NDArray[Any]]:
        """The rows, a few at a time, in float64 arrays that the caller may change. A gene that is left out is zeros.

        With `as_stored`, rows that need no scaling are not copied, and keep their type.
        """
        done, step = 0, max(1, cells // self.width)
        as_stored = as_stored and self.lengths is None and self.scaling.changes_nothing
        for stored in self.stored:
            if as_stored:
                yield from (stored[at : at + 8 * step] for at in range(0, len(stored), 8 * step))
                continue
            for at in range(0, len(stored), step):
                piece = stored[at : at + step].astype(np.float64, order="C")
                self._scale(piece, done)
                done += len(piece)
                yield piece if self.scaling.order is None else piece.take(self.scaling.order, axis=1)

    def values(self) -> NDArray[np.float64]:
        return np.concatenate(list(self.pieces()))

    def check_signs(self, piece: NDArray[np.float64], first: int) -> None:
        if piece.min() < 0:
            row, column = np.argwhere(piece < 0)[0]
            place = f"{self.name}, gene {self.rows[first + row] + 1:,}, sample {column + 1:,}"
            raise InputError(f"{place}: {piece[row, column]:g} is negative, so the table cannot be normalised.")

    def _scale(self, piece: NDArray[np.float64], first: int) -> None:
        scaling = self.scaling
        # Centring would give absent genes a profile, and the same one.
        least = max(scaling.min_prevalence, scaling.centres is not None)
        rare = np.count_nonzero(piece, axis=1) < least if least else None
        if scaling.factors is not None or scaling.pseudocount is not None:
            self.check_signs(piece, first)
        if self.lengths is not None:
            piece /= self.lengths[first : first + len(piece), None]
        if scaling.factors is not None:
            piece *= scaling.factors
        if scaling.pseudocount is not None:
            piece /= scaling.pseudocount
            piece += 1
            np.log(piece, out=piece)
        if scaling.centres is not None:
            piece -= scaling.centres
        if rare is not None:
            piece[rare] = 0


# Each kind of place where cells are kept has ``task(key, rows, chunk, function, *args)``, which plans the call
# ``function(chunk, *args)``. What it is given as `chunk` is a node whose result lacks only the cells.


@dataclass(frozen=True)
class InFile:
    path: str
    reader: NpyCells | StoredCells

    def task(self, key: Key | None, rows: Rows, chunk: Task, function: Callable[..., Any], *args: Any) -> Task:
        return file_task(key, self.path, _from_file, self.reader, chunk, function, *args)


@dataclass(frozen=True)
class InMemory:
    values: NDArray[Any]

    def task(self, key: Key | None, rows: Rows, chunk: Task, function: Callable[..., Any], *args: Any) -> Task:
        chosen = self.values[slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows]
        return Task(key, _from_arrays, List(DataNode(None, chosen)), chunk, function, *args)


@dataclass(frozen=True)
class InDaskArray:
    keys: list[Key]  # of chunks that each have all the samples
    bounds: NDArray[np.int64]

    def task(self, key: Key | None, rows: Rows, chunk: Task, function: Callable[..., Any], *args: Any) -> Task:
        cuts = np.searchsorted(as_array(rows), self.bounds).tolist()
        parts = [
            Task(None, _checked_rows, TaskRef(source), rows[first:last], top)
            for source, top, first, last in zip(self.keys, self.bounds.tolist(), cuts, cuts[1:], strict=False)
            if last > first
        ]
        return Task(key, _from_arrays, List(*parts), chunk, function, *args)


@dataclass(frozen=True)
class InResult:
    """A data frame that another analysis will give. Its height is not known, so a task gets all of it."""

    key: Key

    def task(self, key: Key | None, rows: Rows, chunk: Task, function: Callable[..., Any], *args: Any) -> Task:
        return Task(key, _from_frame, TaskRef(self.key), chunk, function, *args)


def _from_file(
    path: str, reader: NpyCells | StoredCells, chunk: Chunk, function: Callable[..., Any], *args: Any
) -> Any:
    return function(replace(chunk, stored=_read(path, reader, chunk.rows)), *args)


def _read(path: str, reader: NpyCells | StoredCells, rows: Rows) -> Iterator[NDArray[Any]]:
    numbers = as_array(rows)
    for near in np.split(numbers, np.flatnonzero(np.diff(numbers // reader.step)) + 1):
        values = reader.read(path, int(near[0]), int(near[-1]) + 1)
        yield values if len(values) == len(near) else values[near - near[0]]


def _from_arrays(arrays: list[NDArray[Any]], chunk: Chunk, function: Callable[..., Any], *args: Any) -> Any:
    return function(replace(chunk, stored=iter(arrays)), *args)


def _from_frame(frame: Any, chunk: Chunk, function: Callable[..., Any], *args: Any) -> Any:
    return function(replace(chunk, rows=range(len(frame)), stored=iter([frame.to_numpy()])), *args)


def _checked_rows(values: Any, rows: Rows, top: int) -> NDArray[Any]:
    values = values[slice(rows.start - top, rows.stop - top, rows.step) if isinstance(rows, range) else rows - top]
    values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    check_cells(values, "error", lambda row, column: f"a Dask array, gene {rows[row] + 1:,}, sample {column + 1:,}")
    return values
