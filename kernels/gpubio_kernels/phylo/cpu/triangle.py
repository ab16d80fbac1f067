"""The distances that joining works on: one lower triangle, which gains a row with each join.

Rows of leaves stay float32 if they were given so, and the rows of joined nodes are float64. A joined node's row takes
the room that its two children's rows and columns took, so the triangle never outgrows its leaves' once it is closed
up, and yet no sum is ever rounded to float32.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline
from gpubio_kernels.vector import Pointer

LANES = 16
_AMPLE = 1 << 26  # bytes of room for new rows, which small triangles get so as to be closed up less often


def triangle_bytes(taxa: int, dtype: DTypeLike) -> int:
    """With room for new rows, and for a vector beyond the last."""
    spare = max(taxa**2 // 4, min(2 * taxa**2, _AMPLE))
    return np.dtype(dtype).itemsize * taxa * (taxa - 1) // 2 + spare + 8 * (taxa + 2 * LANES)


class Triangle:
    """`leaves` is to be filled with the distances below the diagonal, where row i starts at ``i * (i - 1) // 2``."""

    def __init__(self, taxa: int, dtype: DTypeLike) -> None:
        self.taxa, self.memory = taxa, np.empty(triangle_bytes(taxa, dtype) // 8)
        self.leaves: NDArray[Any] = self.memory.view(dtype)[: taxa * (taxa - 1) // 2]

    def fill(self, top: int, left: int, values: NDArray[Any]) -> None:
        """Take what lies below the diagonal from a part of the matrix."""
        for row in range(max(top, left + 1), top + len(values)):
            start, width = row * (row - 1) // 2 + left, min(values.shape[1], row - left)
            self.leaves[start : start + width] = values[row - top, :width]

    def widened(self) -> "Triangle":
        wide = Triangle(self.taxa, np.float64)
        wide.leaves[:] = self.leaves
        return wide


@inline
def cells(rows: int) -> int:
    return rows * (rows - 1) >> 1


@inline
def narrow_row(memory: Pointer, index: int) -> Pointer:
    return v.recast(memory, np.float32) + cells(index)


@inline
def wide_start(narrow: int, index: int) -> int:
    """Where a float64 row starts, if there are `narrow` rows of float32 before the first."""
    return cells(index) - (cells(narrow) >> 1)
