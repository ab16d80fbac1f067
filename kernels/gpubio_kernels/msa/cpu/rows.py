"""Turns each residue's column into rows of text."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel
from gpubio_kernels.msa.cpu.layout import Sequences


def spread(letters: Sequences, columns: NDArray[np.int32], rows: NDArray[np.int64], shown: range) -> NDArray[np.uint8]:
    """The `shown` columns of these rows, with ``-`` for gaps."""
    out = np.full((len(rows), len(shown)), ord("-"), np.uint8)
    _spread(*letters, columns, rows, shown.start, out)
    return out


@kernel
def _spread(
    letters: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    columns: NDArray[np.int32],
    rows: NDArray[np.int64],
    first: int,
    out: NDArray[np.uint8],
) -> None:
    for row in range(len(rows)):
        low, end = offsets[rows[row]], offsets[rows[row] + 1]
        high = end
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if columns[middle] < first else (low, middle)
        while low < end and columns[low] < first + out.shape[1]:
            out[row, columns[low] - first], low = letters[low], low + 1
