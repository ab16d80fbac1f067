"""Writes a flow's tables."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gpubio.io.files.delimited import separator_of, write_frame
from gpubio.io.files.output import open_output
from gpubio.io.files.source import PathLike

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 16


def with_labels(table: "pd.DataFrame") -> "pd.DataFrame":
    """With its index as columns, unless that only numbers the rows, or is there already."""
    names = table.index.names
    numbered = names == [None] and (table.index.dtype.kind in "iu" or not len(table))
    return (
        table if numbered or all(name in table.columns for name in names) else table.reset_index(allow_duplicates=True)
    )


def write_table(table: "pd.DataFrame | Iterable[pd.DataFrame]", path: PathLike) -> None:
    """Write a data frame as TSV, or as CSV if the suffix says so. Text stays text in a spreadsheet.

    Its index comes first, unless it only numbers the rows. A table that is too large for memory can be given in
    parts, which have the same columns.
    """
    parts: Iterable[Any] = [table] if hasattr(table, "columns") else table
    with open_output(path) as stream:
        for number, part in enumerate(parts):
            for start in range(0, len(part) or 1, _ROWS_AT_ONCE):
                rows = with_labels(part.iloc[start : start + _ROWS_AT_ONCE])
                write_frame(rows, stream, separator_of(path), header=number == start == 0)
