"""Writes outputs that are made whole in memory."""

import io
import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from gpubio.io.files import delimited
from gpubio.io.files.output import choose_format, open_output, reporting_write_errors
from gpubio.io.files.paths import PathLike

if TYPE_CHECKING:
    import pandas as pd


def write_all(texts: Iterable[tuple[PathLike | None, bytes | str]]) -> None:
    """No file appears unless all could be written. Standard output comes after them, as its reader may stop early."""
    named = [(path, text) for path, text in texts if path is not None]
    for to_stdout in (False, True):
        with ExitStack() as files:
            for path, text in named:
                if (os.fspath(path) == "-") == to_stdout:
                    stream = files.enter_context(open_output(path))
                    with reporting_write_errors(path):
                        stream.write(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
                        stream.flush()


def check_tables(*paths: PathLike | None) -> None:
    for path in filter(None, paths):
        choose_format(path, {".tsv": "tsv", ".csv": "csv"}, "tsv")


def table_text(table: "pd.DataFrame", path: PathLike) -> bytes:
    """As TSV, or as CSV if the suffix of `path` says so."""
    cells = table.astype(object).where(table.notna(), None)
    delimited.write_frame(cells, stream := io.BytesIO(), delimited.separator_of(path), digits=6)
    return stream.getvalue()
