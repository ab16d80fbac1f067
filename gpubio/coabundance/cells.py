"""What a task needs to read some of a table's rows, normalised, wherever the table is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.tables.store import StoredCells
from gpubio.io.tables.stream import check_cells

Transform = Literal["log", "clr"]
_CACHED_CELLS = 1 << 16  # so that a piece stays in the cache from one step to the next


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
    roots: bool = False  # square roots, keeping the sign


@dataclass(frozen=True)
class Slab:
    """Chosen rows of a table."""

    name: str
    cells: NpyCells | StoredCells | NDArray[Any]  # an array holds just the chosen rows
    rows: range | NDArray[np.int64]  # ascending
    lengths: NDArray[np.float64] | None  # of these rows, in kilobases
    scaling: Scaling

    @property
    def width(self) -> int:
        return self.cells.shape[1] if isinstance(self.cells, np.ndarray) else self.cells.width

    def pieces(self, path: str | None) -> Iterator[NDArray[np.float64]]:
        """The rows, a few at a time, in arrays that the caller may change. A gene that is left out is all zeros."""
        done, step = 0, max(1, _CACHED_CELLS // self.width)
        for stored in self._stored(path):
            for at in range(0, len(stored), step):
                piece = stored[at : at + step].astype(np.float64, order="C")
                self._scale(piece, done)
                done += len(piece)
                yield piece

    def _stored(self, path: str | None) -> Iterator[NDArray[Any]]:
        if isinstance(self.cells, np.ndarray):
            yield self.cells
            return
        assert path is not None
        step, rows = self.cells.step, self.rows
        if isinstance(rows, range):
            for start in range(rows.start - rows.start % step, rows.stop, step):
                yield self.cells.read(path, max(start, rows.start), min(start + step, rows.stop))
        elif len(rows):
            for near in np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1):
                yield self.cells.read(path, near[0], near[-1] + 1)[near - near[0]]

    def _scale(self, piece: NDArray[np.float64], first: int) -> None:
        scaling = self.scaling
        # Centring would give absent genes a profile, and the same one.
        least = max(scaling.min_prevalence, scaling.centres is not None)
        rare = np.count_nonzero(piece, axis=1) < least if least else None
        if (scaling.factors is not None or scaling.pseudocount is not None) and piece.min() < 0:
            row, column = np.argwhere(piece < 0)[0]
            place = f"{self.name}, gene {self.rows[first + row] + 1:,}, sample {column + 1:,}"
            raise InputError(f"{place}: {piece[row, column]:g} is negative, so the table cannot be normalised.")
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
        if scaling.roots:
            np.copysign(np.sqrt(np.abs(piece)), piece, out=piece)
        if rare is not None:
            piece[rare] = 0
