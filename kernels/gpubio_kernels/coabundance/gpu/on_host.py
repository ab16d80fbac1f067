"""Settles the candidates of a device that has no double precision, as settle.cu would."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.arrays import LANES, Rows, padded
from gpubio_kernels.jit import kernel


def correlations(rows: Rows, columns: Rows, pairs: NDArray[np.uint32]) -> NDArray[np.float64]:
    """r for each pair, which is its row times 65,536 plus its column."""
    _settle(rows, columns, pairs, padded(rows.width), np.empty(LANES), r := np.empty(len(pairs)))
    return r


@kernel
def _settle(rows: Any, columns: Any, pairs: Any, length: int, sums: Any, r: Any) -> None:
    for index in range(len(pairs)):
        row, column = np.int64(pairs[index] >> 16), np.int64(pairs[index] & 0xFFFF)
        a, a_end, b, b_end = rows.starts[row], rows.starts[row + 1], columns.starts[column], columns.starts[column + 1]
        left, right = v.pointer(rows.values), v.pointer(columns.values)
        if a_end - a == length and b_end - b == length:
            wide = v.splat(0.0, LANES)
            for at in range(0, length, LANES):
                wide = v.multiply_add(v.load(left + a + at, LANES), v.load(right + b + at, LANES), wide)
            v.store(v.pointer(sums), wide)
            for half in (8, 4, 2, 1):
                for lane in range(half):
                    sums[lane] += sums[lane + half]
        else:
            total = v.splat(0.0, 2)
            while a < a_end and b < b_end:
                x, y = rows.samples[a], columns.samples[b]
                if x == y:
                    total = v.multiply_add(v.splat(left[a], 2), v.splat(right[b], 2), total)
                a, b = a + (x <= y), b + (y <= x)
            sums[0] = v.lane(total, 0)
        r[index] = sums[0] - rows.offsets[row] * columns.offsets[column]
