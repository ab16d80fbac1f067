"""Puts pairs in order: by row and column, or each row's best first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import Pairs
from gpubio_kernels.jit import kernel

Packed = NDArray[np.int64]  # pairs as `MAX_ROWS` describes them


def in_order(batches: Sequence[Packed], rows: int, columns: int) -> Pairs:
    """Two counting sorts: by column, and then by row."""
    by_row, by_column = np.zeros(rows + 1, np.int64), np.zeros(columns + 1, np.int64)
    for batch in batches:
        _count(batch, by_row[1:], by_column[1:])
    starts, places = np.cumsum(by_row), np.cumsum(by_column)
    halfway = np.empty(starts[-1], np.int64)
    for batch in batches:
        _by_column(batch, places, halfway)
    pairs = Pairs(starts, np.empty(len(halfway), np.uint16), np.empty(len(halfway), np.float32))
    _by_row(halfway, starts.copy(), pairs.columns, pairs.r.view(np.uint32))
    return pairs


@kernel
def _count(batch: Any, by_row: Any, by_column: Any) -> None:
    for index in range(len(batch)):
        by_row[np.uint16(batch[index] >> 48)] += 1
        by_column[np.uint16(batch[index] >> 32)] += 1


@kernel
def _by_column(batch: Any, places: Any, out: Any) -> None:
    for index in range(len(batch)):
        column = np.uint16(batch[index] >> 32)
        v.pointer(out)[places[column]] = batch[index]
        places[column] += 1


@kernel
def _by_row(batch: Any, places: Any, columns: Any, r: Any) -> None:
    for index in range(len(batch)):
        row = np.uint16(batch[index] >> 48)
        v.pointer(columns)[places[row]], v.pointer(r)[places[row]] = batch[index] >> 32, batch[index]
        places[row] += 1


class Best:
    """The `k` best pairs of each row among those offered. Of two with equal r, the earlier column is the better."""

    def __init__(self, rows: int, k: int, absolute: bool) -> None:
        self._absolute, self._counts = absolute, np.zeros(rows, np.int64)
        self._columns, self._r = np.zeros((rows, k), np.int64), np.zeros((rows, k), np.float32)

    def offer(self, rows: NDArray[Any], columns: NDArray[Any], r: NDArray[np.float32]) -> None:
        offered = (rows.astype(np.int64), columns.astype(np.int64), np.array(r))
        _insert(*offered, self._absolute, self._counts, self._columns, self._r)

    def offer_packed(self, batch: Packed, diagonal: bool) -> None:
        """On the diagonal, a row's pair with itself does not count."""
        rows, columns = (batch >> 48) & 0xFFFF, (batch >> 32) & 0xFFFF
        kept = rows != columns if diagonal else slice(None)
        self.offer(rows[kept], columns[kept], batch[kept].astype(np.uint32).view(np.float32))

    def floors(self, least: float) -> NDArray[np.float64]:
        """What a pair must reach to have a chance in each row."""
        last = self._r[:, -1].astype(np.float64)
        reached = (np.abs(last) if self._absolute else last) - 1e-6
        return np.where(self._counts == self._r.shape[1], np.maximum(reached, least), least)

    def result(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
        """Where each row's pairs start, their columns, and their r."""
        used = np.arange(self._r.shape[1]) < self._counts[:, None]
        return np.concatenate([[0], np.cumsum(self._counts)]), self._columns[used], self._r[used]


@kernel
def _insert(rows: Any, columns: Any, r: Any, absolute: bool, counts: Any, best_columns: Any, best_r: Any) -> None:
    k = best_r.shape[1]
    for index in range(len(rows)):
        row, score = rows[index], abs(r[index]) if absolute else r[index]
        place = counts[row]
        while place:
            other = abs(best_r[row, place - 1]) if absolute else best_r[row, place - 1]
            if other > score or (other == score and best_columns[row, place - 1] < columns[index]):
                break
            if place < k:
                best_columns[row, place], best_r[row, place] = best_columns[row, place - 1], best_r[row, place - 1]
            place -= 1
        if place < k:
            best_columns[row, place], best_r[row, place] = columns[index], r[index]
            counts[row] = min(counts[row] + 1, k)


@kernel
def interleave(starts: Any, columns: Any, r: Any, first: int, places: Any, all_columns: Any, all_r: Any) -> None:
    """Append each row's pairs in one tile, whose first column is `first`, at the row's place in a longer list."""
    for row in range(len(places)):
        source, count = starts[row] - starts[0], starts[row + 1] - starts[row]
        to_columns, to_r = v.pointer(all_columns) + places[row], v.pointer(all_r) + places[row]
        for at in range(count):
            to_columns[at], to_r[at] = first + v.pointer(columns)[source + at], v.pointer(r)[source + at]
        places[row] += count
