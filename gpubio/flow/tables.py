"""Writes a flow's tables."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gpubio.io.files.delimited import separator_of, write_frame
from gpubio.io.files.output import open_output
from gpubio.io.files.source import PathLike

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 16


def write_table(table: "pd.DataFrame | Iterable[pd.DataFrame]", path: PathLike) -> None:
    """Write a data frame without its index, as TSV, or as CSV if the suffix says so. Text stays text in a spreadsheet.

    A table that is too large for memory can be given in parts, which have the same columns.
    """
    parts: Iterable[Any] = [table] if hasattr(table, "columns") else table
    with open_output(path) as stream:
        for number, part in enumerate(parts):
            for start in range(0, len(part) or 1, _ROWS_AT_ONCE):
                rows = part.iloc[start : start + _ROWS_AT_ONCE]
                write_frame(rows, stream, separator_of(path), header=number == start == 0)
