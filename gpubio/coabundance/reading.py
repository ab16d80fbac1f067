"""Makes a `Table` of a file, a store, or an object of NumPy, pandas or xarray."""

import functools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.coabundance.cells import NpyCells
from gpubio.coabundance.tables import Table, check_shape, in_memory
from gpubio.errors import InputError, UsageError
from gpubio.graph.tokens import digest
from gpubio.io.files.delimited import restored
from gpubio.io.files.output import check_outputs
from gpubio.io.files.source import PathLike, Source, decode
from gpubio.io.stores.arrays import read_rows
from gpubio.io.stores.store import is_store, temporary_store
from gpubio.io.tables import store as table_store
from gpubio.io.tables.dialect import is_blank, open_text, split
from gpubio.io.tables.formats import (
    NPY_MARK,
    array_stream,
    check_array,
    numbered,
    open_table,
    table_blocks,
    without_skipped,
)
from gpubio.io.tables.stream import Layout, Missing, Piece, Stream, as_genes, cut, rows_per_piece

log = logging.getLogger(__name__)
_MEMORY_BYTES = 1 << 29  # a larger table goes to a temporary store


def read_table(
    source: Any,
    *,
    samples_in_rows: bool = False,
    header: bool | None = None,
    skip_columns: Sequence[str | int] = (),
    missing: Missing = "error",
    store: PathLike | None = None,
) -> Table:
    """Read a table of abundances, with a row for each gene. What was understood of its format is logged.

    Parameters
    ----------
    source
        A path to delimited text, BIOM, ``.npy``, ``.xlsx`` or a store; or a NumPy, pandas or xarray matrix.
    samples_in_rows
        The rows are samples. For xarray, a dimension named ``sample`` says so too.
    header
        Whether text starts with a line of column names. By default this is told from the line.
    skip_columns
        Columns that are not abundances: names, numbers from 1, or ranges such as ``"2-14"``.
    missing
        An empty cell, NA or NaN is an ``"error"``, is ``"zero"``, or makes its gene ``"drop"`` out.
    store
        Write the table to this Zarr store, which later runs read faster.

    Examples
    --------
    >>> gpubio.read_table(np.eye(4, 3))
    <Table: 4 genes in 3 samples, from an array>
    """
    layout = Layout(samples_in_rows, header, skip_columns, missing)
    is_path = isinstance(source, str | os.PathLike)
    if store is not None:
        check_outputs([store], [source] * is_path, also=[".zarr"])
    if isinstance(source, Table) or (is_path and is_store(source)):
        if replace(layout, missing="error") != Layout() or store is not None:
            raise UsageError("this table has been read already, so its layout and its store cannot be chosen again.")
        return source if isinstance(source, Table) else _from_store(source)
    if not is_path:
        stream, layout = _from_object(source, layout)
        return _keep(stream, layout, store, lambda: {"name": stream.name})
    if (mapped := _map_npy(source)) is not None:
        return _from_npy(source, mapped, layout, store)
    with Source(source) as opened:
        return _keep(open_table(opened, layout), layout, store, opened.provenance)


def ingest_table(path: PathLike, store: PathLike, **layout: Any) -> None:
    """Read a table once into a store."""
    read_table(path, store=store, **layout)


def _keep(stream: Stream, layout: Layout, store: PathLike | None, source: Callable[[], Mapping[str, str]]) -> Table:
    stream = as_genes(stream, layout)
    samples, held = stream.columns, _Held(len(stream.columns))

    def finish(genes: int) -> Mapping[str, str]:
        check_shape(stream.name, genes, len(samples))
        _announce(stream.name, (genes, len(samples)), stream.understood, layout)
        return source()

    check_shape(stream.name, None, len(samples))
    if store is None:
        for piece in stream.pieces:
            held.add(piece)
            if held.values.nbytes > _MEMORY_BYTES:
                break
        else:
            table = in_memory(held.values, held.names, samples, finish(len(held.names)))
            return (
                replace(table, _own_lengths=functools.partial(np.concatenate, held.lengths)) if held.lengths else table
            )
    path = temporary_store() if store is None else store
    table_store.write_table(path, samples, chain(held.release(), stream.pieces), finish)
    table, origin = _from_store(path), source()
    # A temporary store is made again by the run that resumes a killed one, and must then count as the same.
    return (
        replace(table, _source=origin, _identity=digest(origin, layout)) if "sha256" in origin and not store else table
    )


class _Held:
    """Pieces in one array that grows in place. Joining them at the end would take twice the memory."""

    def __init__(self, width: int) -> None:
        self.names, self.lengths = list[str](), list[Any]()
        self.values: Any = np.empty((0, width), np.float32)

    def add(self, piece: Piece) -> None:
        part, start = table_store.narrowed(piece.values), len(self.names)
        if part.itemsize > self.values.itemsize:
            self.values = self.values.astype(part.dtype)
        self.names += piece.names
        self.lengths += [piece.lengths] * (piece.lengths is not None)
        self.values.resize((len(self.names), part.shape[1]), refcheck=False)
        self.values[start:] = part

    def release(self) -> Iterator[Piece]:
        values, self.values = self.values, None
        lengths, step = np.concatenate(self.lengths) if self.lengths else None, rows_per_piece(values.shape[1])
        for at in range(0, len(values), step):
            rows = slice(at, at + step)
            yield Piece(self.names[rows], values[rows].copy(), None if lengths is None else lengths[rows])


def _from_store(path: PathLike) -> Table:
    stamp, absolute = table_store.TABLE.check(path), os.fspath(Path(path).resolve())
    cells, genes = table_store.read_layout(path)
    names, lengths = functools.partial(_stored_names, absolute), functools.partial(table_store.read_lengths, absolute)
    source = {"name": os.fspath(path)}
    return Table((genes, cells.width), source, stamp["identity"], cells, absolute, names, lengths)


def _stored_names(store: str, kind: str) -> list[str]:
    return list(read_rows(store, kind).tolist())


def _numbered(shape: tuple[int, int], kind: str) -> list[str]:
    return numbered(kind, shape[kind == "sample"])


def _map_npy(path: PathLike) -> Any:
    """The array of an uncompressed .npy file, or None for any other input."""
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        return None
    with Path(path).open("rb") as stream:
        if stream.read(len(NPY_MARK)) != NPY_MARK:
            return None
    try:
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # its header is parsed as Python, which has many exception classes
        raise InputError(f"{path}: the NumPy array is truncated or damaged: {error}") from error
    check_array(mapped.shape, mapped.dtype, os.fspath(path))
    if mapped.offset + mapped.nbytes < Path(path).stat().st_size:
        raise InputError(f"{path}: more follows the end of the NumPy array.")
    return mapped


def _from_npy(path: PathLike, mapped: Any, layout: Layout, store: PathLike | None) -> Table:
    source, absolute, status = {"name": os.fspath(path)}, os.fspath(Path(path).resolve()), Path(path).stat()
    identity = digest(absolute, status.st_size, status.st_mtime_ns, status.st_ctime_ns, layout)
    if layout.samples_in_rows and not layout.skip_columns:
        mapped, layout = mapped.T, replace(layout, samples_in_rows=False)
    if layout != Layout() or store is not None or not mapped.flags.c_contiguous:
        stream = without_skipped(array_stream(mapped, source["name"], layout), layout)
        return replace(_keep(stream, layout, store, lambda: source), _identity=identity)
    cells = NpyCells(mapped.offset, rows_per_piece(mapped.shape[1]), mapped.shape[1], mapped.dtype.str)
    table = Table(mapped.shape, source, identity, cells, absolute, functools.partial(_numbered, mapped.shape))
    _announce(source["name"], table.shape, ["a NumPy array"], layout)
    return table


def _announce(source: str, shape: tuple[int, int], understood: Sequence[str], layout: Layout) -> None:
    log.info(f"{source}: {shape[0]:,} genes in {shape[1]:,} samples ({'; '.join(understood)})")
    if shape[1] > max(shape[0], 100) and not layout.samples_in_rows:
        log.warning(f"{source}: there are more samples than genes. If rows are samples, use --samples-in-rows.")


def _from_object(source: Any, layout: Layout) -> tuple[Stream, Layout]:
    xarray, pandas = sys.modules.get("xarray"), sys.modules.get("pandas")
    if xarray and isinstance(source, xarray.Dataset):
        matrices = [array for array in source.data_vars.values() if array.ndim == 2]
        if len(matrices) != 1:
            raise InputError(f"the Dataset has {len(matrices)} variables of two dimensions. Pass the one to use.")
        source = matrices[0]
    if xarray and isinstance(source, xarray.DataArray):
        check_array(source.shape, source.dtype, "a DataArray")
        rows, columns = ([str(label) for label in source[dimension].values] for dimension in source.dims)
        pieces = (piece._replace(values=np.asarray(piece.values)) for piece in cut(rows, source.data))
        layout = replace(layout, samples_in_rows=layout.samples_in_rows or source.dims[0] in ("sample", "samples"))
        return without_skipped(Stream("a DataArray", columns, pieces, ["xarray"]), layout), layout
    if pandas and isinstance(source, pandas.DataFrame):
        return _from_frame(source, layout), layout
    return without_skipped(array_stream(np.asarray(source), "an array", layout), layout), layout


def _from_frame(frame: Any, layout: Layout) -> Stream:
    import pandas as pd

    skipped = layout.skipped([str(column) for column in frame.columns], "the DataFrame")
    frame = frame.iloc[:, [at for at in range(frame.shape[1]) if at not in skipped]]
    for at in np.flatnonzero([not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]):
        column = frame.iloc[:, at]
        for row, cell in column[pd.to_numeric(column, errors="coerce").isna() & column.notna()].items():
            raise InputError(
                f'a DataFrame, row "{row}", column "{frame.columns[at]}": "{cell}" is not a number. '
                "Make names the index, and leave other columns out with skip_columns."
            )
    rows, columns = ([str(label) for label in labels] for labels in (frame.index, frame.columns))
    return Stream("a DataFrame", columns, cut(rows, frame.to_numpy(np.float64, na_value=np.nan)), ["pandas"])


def read_gene_lengths(path: PathLike) -> dict[str, float]:
    """From lines of a gene's name and then its length, or with a header that names a column ``length``."""
    lengths = dict[str, float]()
    with Source(path) as source:
        source.hold()
        # A name and a length are no header, whatever text follows them.
        header = (
            False
            if re.match(rb'[^#\t,;]++[\t,;]"?\d++"?[\t,;]++\S|[^\s#]++ ++\d++ ++\S', source.first_line())
            else None
        )
        dialect, body = open_text(table_blocks(source), source.name, Layout(samples_in_rows=True, header=header))
        column = next((at for at, heading in enumerate(dialect.headings) if at and "len" in heading.lower()), 1)
        for line, text in enumerate((text for block in body for text in block.split(b"\n")[:-1]), dialect.preamble + 1):
            cells = split(decode(text), dialect.separator)
            if is_blank(cells):
                continue
            if any(map(str.strip, cells[len(dialect.headings) :])):
                cause = f"the row has {len(cells):,} fields, but the table has {len(dialect.headings):,} columns."
                raise InputError.at(source.name, line, cause)
            name, cell = restored(cells[0].strip(), dialect.separator), cells[column] if column < len(cells) else "?"
            if (value := dialect.notation.value(cell)) is None:
                cause = f"expected a gene's length in column {column + 1}. {dialect.notation.doubt(cell)}"
                raise InputError.at(source.name, line, cause.rstrip())
            if lengths.setdefault(name, value) != value and not np.isnan(value):
                raise InputError.at(source.name, line, f'"{name}" has another length on an earlier line.')
    return lengths
