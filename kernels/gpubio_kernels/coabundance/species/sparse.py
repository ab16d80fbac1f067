"""Rows of abundances without their zeros, which is how genes pass between the tasks that group them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import Rows
from gpubio_kernels.jit import kernel

_PIECE_CELLS = 1 << 18


class Sparse(NamedTuple):
    width: int  # the number of samples
    starts: NDArray[np.int64]  # (rows + 1,) into the next two
    samples: NDArray[np.uint16]
    values: NDArray[np.float64]

    @property
    def height(self) -> int:
        return len(self.starts) - 1


def from_dense(piece: NDArray[np.float64]) -> Sparse:
    """`piece` is C-ordered."""
    starts, size = np.zeros(len(piece) + 1, np.int64), piece.size + 1
    rows = Sparse(piece.shape[1], starts, np.empty(size, np.uint16), np.empty(size))
    _compress(piece, rows)
    return rows._replace(samples=rows.samples[: starts[-1]].copy(), values=rows.values[: starts[-1]].copy())


@kernel
def _compress(piece: Any, rows: Any) -> None:
    width, count, samples, values = piece.shape[1], 0, v.pointer(rows.samples), v.pointer(rows.values)
    for index in range(len(piece)):
        row = v.pointer(piece) + index * width
        for at in range(0, width - 31, 32):
            cells = v.load(row + at, 32)
            bits = v.lane_bits(cells > 0.0) | v.lane_bits(cells < 0.0)
            while bits:
                sample = at + v.lowest_bit(bits)
                samples[count], values[count] = sample, row[sample]
                count += 1
                bits &= bits - np.uint64(1)
        for at in range(width & -32, width):
            samples[count], values[count] = at, row[at]
            count += row[at] != 0
        rows.starts[index + 1] = count


def to_dense(rows: Sparse, chosen: NDArray[np.int64]) -> NDArray[np.float64]:
    dense = np.empty((len(chosen), rows.width))
    _expand(rows, np.ascontiguousarray(chosen, np.int64), dense)
    return dense


@kernel
def _expand(rows: Any, chosen: Any, dense: Any) -> None:
    for index in range(len(chosen)):
        out = v.pointer(dense) + index * rows.width
        for sample in range(rows.width):
            out[sample] = 0.0
        for at in range(rows.starts[chosen[index]], rows.starts[chosen[index] + 1]):
            out[v.pointer(rows.samples)[at]] = v.pointer(rows.values)[at]


def dense_pieces(rows: Sparse, chosen: NDArray[np.int64]) -> Iterator[NDArray[np.float64]]:
    """The chosen rows, a few hundred at a time."""
    step = max(1, _PIECE_CELLS // rows.width)
    return (to_dense(rows, chosen[at : at + step]) for at in range(0, len(chosen), step))


def take(rows: Sparse, chosen: NDArray[np.int64]) -> Sparse:
    starts = np.concatenate([[0], np.cumsum(rows.starts[chosen + 1] - rows.starts[chosen])])
    taken = Sparse(rows.width, starts, np.empty(starts[-1], np.uint16), np.empty(starts[-1]))
    _take(rows, np.ascontiguousarray(chosen, np.int64), taken)
    return taken


@kernel
def _take(rows: Any, chosen: Any, taken: Any) -> None:
    for index in range(len(chosen)):
        source, target = rows.starts[chosen[index]], taken.starts[index]
        for at in range(taken.starts[index + 1] - target):
            v.pointer(taken.samples)[target + at] = v.pointer(rows.samples)[source + at]
            v.pointer(taken.values)[target + at] = v.pointer(rows.values)[source + at]


def stacked(parts: Sequence[Sparse], width: int) -> Sparse:
    parts = [from_dense(np.zeros((0, width))), *parts]
    starts = np.concatenate([[0], np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))])
    cells = [np.concatenate([part[field] for part in parts]) for field in (2, 3)]
    return Sparse(width, starts, *cells)


class Signal(NamedTuple):
    """For each row."""

    total: NDArray[np.float64]  # of its cells' sizes
    top_share: NDArray[np.float64]  # of that, in its three largest cells
    least: NDArray[np.float64]  # the size of its smallest cell that is not zero
    varies: NDArray[np.bool_]


def signal_of(rows: Sparse, roots: bool = False) -> Signal:
    """Of the cells, or of their square roots."""
    signal = Signal(np.zeros(rows.height), np.zeros(rows.height), np.zeros(rows.height), np.zeros(rows.height, bool))
    _measure(rows, roots, signal)
    return signal


@kernel
def _measure(rows: Any, roots: bool, signal: Any) -> None:
    for row in range(len(signal.total)):
        total, first, second, third, least = 0.0, 0.0, 0.0, 0.0, np.inf
        varies = 0 < rows.starts[row + 1] - rows.starts[row] < rows.width
        for at in range(rows.starts[row], rows.starts[row + 1]):
            varies |= v.pointer(rows.values)[at] != v.pointer(rows.values)[rows.starts[row]]
            size = abs(v.pointer(rows.values)[at])
            size = np.sqrt(size) if roots else size
            total, least = total + size, min(least, size)
            first, second, third = max(first, size), max(second, min(first, size)), max(third, min(second, size))
        signal.total[row], signal.least[row], signal.varies[row] = total, least, varies
        signal.top_share[row] = (first + second + third) / total if total else 1.0


def root_rows(rows: Sparse) -> Rows:
    """The square roots, with their signs, as `listed_r` takes them."""
    roots = Rows(*rows[:3], np.empty(len(rows.values)), np.zeros(rows.height))
    _standardise_roots(rows, roots)
    return roots


@kernel
def _standardise_roots(rows: Any, roots: Any) -> None:
    values, out = v.pointer(rows.values), v.pointer(roots.values)
    for row in range(len(roots.offsets)):
        total = energy = 0.0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            out[at] = np.sqrt(values[at]) if values[at] > 0 else -np.sqrt(-values[at])
            total, energy = total + out[at], energy + abs(values[at])
        spread = energy - total * total / rows.width
        scale = 1 / np.sqrt(spread) if spread > 0 else 0.0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            out[at] *= scale
        roots.offsets[row] = total * scale / np.sqrt(rows.width)


def listed_r(rows: Rows, columns: Rows, a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """The r of each row in `a` with its column in `b`. It is quickest if equal rows stand together."""
    r = np.empty(len(a))
    _listed_r(rows, columns, a.astype(np.int64), b.astype(np.int64), np.zeros(rows.width + 16), r)
    return r


@kernel
def _listed_r(rows: Any, columns: Any, a: Any, b: Any, scratch: Any, r: Any) -> None:
    dense = v.pointer(scratch)
    for index in range(len(a)):
        first, last, total = rows.starts[a[index]], rows.starts[a[index] + 1], 0.0
        if not index or a[index - 1] != a[index]:
            for at in range(first, last):
                dense[v.pointer(rows.samples)[at]] = v.pointer(rows.values)[at]
        for at in range(columns.starts[b[index]], columns.starts[b[index] + 1]):
            total += dense[v.pointer(columns.samples)[at]] * v.pointer(columns.values)[at]
        r[index] = total - rows.offsets[a[index]] * columns.offsets[b[index]]
        if index + 1 == len(a) or a[index + 1] != a[index]:
            for at in range(first, last):
                dense[v.pointer(rows.samples)[at]] = 0.0


def means(rows: Sparse, chosen: NDArray[np.int64], bounds: NDArray[np.int64]) -> Sparse:
    """For each ``k``, the mean of the rows ``chosen[bounds[k]:bounds[k + 1]]``."""
    dense = np.zeros((len(bounds) - 1, rows.width))
    _add_up(rows, chosen, bounds, dense)
    return from_dense(dense / np.diff(bounds)[:, None])


@kernel
def _add_up(rows: Any, chosen: Any, bounds: Any, sums: Any) -> None:
    for group in range(len(sums)):
        for index in range(bounds[group], bounds[group + 1]):
            for at in range(rows.starts[chosen[index]], rows.starts[chosen[index] + 1]):
                sums[group, rows.samples[at]] += rows.values[at]
