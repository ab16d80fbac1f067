"""Correlations as a textbook gives them, in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def ranks(row: NDArray[Any]) -> NDArray[np.float64]:
    """From 1, with tied values sharing their mean rank."""
    _, kind, counts = np.unique(row, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[kind])


def unit_rows(values: Any, method: str = "pearson") -> NDArray[np.float64]:
    """Centred rows of length 1, whose dot products are correlations. A constant row is NaN."""
    rows = np.array([ranks(row) for row in np.asarray(values)] if method == "spearman" else values, np.float64)
    rows[np.ptp(rows, axis=1) == 0] = np.nan
    rows -= rows.mean(axis=1, keepdims=True)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def correlations(rows: Any, columns: Any = None, method: str = "pearson") -> NDArray[np.float64]:
    """Every row's r with every row of `columns`, or with every other row. What has no r is NaN."""
    matrix = unit_rows(rows, method) @ unit_rows(rows if columns is None else columns, method).T
    if columns is None:
        np.fill_diagonal(matrix, np.nan)
    return matrix
