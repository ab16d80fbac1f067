"""The arrays that correlation kernels take and return, and the arithmetic that every device must repeat.

A gene's row ``x`` is kept as ``u = (x - base) / |x - mean(x)|``. If a third of its cells or more hold its minimum, that
is the base, and only the other cells are stored. Otherwise the base is the mean and the row is *full*. Then

    r(a, b) = sum(u_a * u_b) - offset_a * offset_b,    where offset = sum(u) / sqrt(samples).

The sum is made of float64 fused multiply-adds in order of sample. Between two full rows it is made of `LANES` such
sums, of every `LANES`-th sample, which are then added half to half. A pair is kept if r is at least `floor_of` the
threshold, and r is then rounded to float32. A device may screen pairs as it likes, if it loses none of these.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LANES = 16
MAX_ROWS = 1 << 16  # of a block: a pair is one uint64, of the row (16 bits), the column (16) and r (32)
MAX_SAMPLES = (1 << 16) - LANES
TIE = 1e-12  # ranks and small counts give an r of exactly 0.9, which rounding must not decide


def floor_of(threshold: float) -> float:
    return threshold - TIE


def padded(samples: int) -> int:
    """The length of a full row, which ends in zeros."""
    return -(-samples // LANES) * LANES


class Rows(NamedTuple):
    """A block of genes. One that is constant, or was left out, has no cells."""

    width: int  # the number of samples
    starts: NDArray[np.int64]  # (rows + 1,) into the next two
    samples: NDArray[np.uint16]
    values: NDArray[np.float64]
    offsets: NDArray[np.float64]  # (rows,)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
        samples, values, offsets = (
            np.concatenate(arrays) for arrays in zip(*(part[2:] for part in parts), strict=True)
        )
        return cls(parts[0].width, starts, samples, values, offsets)


class Pairs(NamedTuple):
    """Pairs of a row and a column, row by row."""

    starts: NDArray[np.int64]  # (rows + 1,) into the next two
    columns: NDArray[np.uint16]
    r: NDArray[np.float32]

    @property
    def rows(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
