"""Makes a `Table` of a file, a store, several of them, or another library's object."""

import functools
import json
import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.coabundance import objects
from gpubio.coabundance.abundances import Abundances, Names, check_shape, in_memory
from gpubio.coabundance.cells import Chunk, InFile, NpyCells
from gpubio.coabundance.joining import joined
from gpubio.coabundance.tables import Table, abundances_of
from gpubio.errors import InputError, UsageError
from gpubio.graph.nodes import after
from gpubio.graph.tokens import digest
from gpubio.io.files.output import check_outputs, reporting_write_errors
from gpubio.io.files.paths import PathLike, expanded, is_url, paths_in, reporting_read_errors, shown
from gpubio.io.files.source import Source
from gpubio.io.stores.arrays import read_rows
from gpubio.io.stores.store import is_store, store_folder, temporary_store
from gpubio.io.tables import store as table_store
from gpubio.io.tables.formats import NPY_MARK, check_array, numbered, open_table
from gpubio.io.tables.stream import Layout, Missing, Piece, Stream, as_genes, rows_per_piece
from gpubio.runtime.threads import cores, parallelism

log = logging.getLogger(__name__)
_FILE_BYTES, _OBJECT_BYTES = 1 << 26, 1 << 29  # a larger table goes to a temporary store


def read_table(
    source: Any,
    *,
    samples_in_rows: bool | None = None,
    header: bool | None = None,
    skip_columns: Sequence[str | int] = (),
    missing: Missing = "error",
    measure: str | None = None,
    level: str | None = None,
    keep: Sequence[str | int] = (),
    store: PathLike | None = None,
) -> Table:
    """Read a table of abundances, with a row for each gene. What was understood of its format is logged.

    Parameters
    ----------
    source
        A path or URL of delimited text, BIOM, ``.npy``, ``.xlsx``, a store, or a Zarr that xarray wrote. A list of
        such, which have either the same samples or different ones. Or a matrix of NumPy, SciPy, pandas, xarray,
        AnnData or Dask. A Dask array, and a DataArray that holds one, stay lazy.
    samples_in_rows
        The rows are samples. By default they are genes, unless the columns are named like genes, the first dimension
        is named ``sample``, or the source is an AnnData.
    header
        Whether text starts with a line of column names. By default this is told from the line.
    skip_columns
        Columns that are not abundances: names, numbers from 1, or ranges such as ``"2-14"``.
    missing
        An empty cell, NA or NaN is an ``"error"``, is ``"zero"``, or makes its gene ``"drop"`` out.
    measure
        Which of each sample's several columns to read, such as ``"TPM"``.
    level
        Which of nested rows to read: a rank such as ``"species"``, a depth from 1, or ``"all"``.
    keep
        Columns or rows to read though they look like lengths, totals or the like.
    store
        Write the table to this Zarr store, which later runs read faster.

    Examples
    --------
    >>> gpubio.read_table(np.eye(4, 3))
    <Table: 4 genes in 3 samples, from an array>
    """
    layout = Layout(samples_in_rows, header, skip_columns, missing, measure, level, keep)
    paths = paths_in(source)
    if store is not None:
        check_outputs([store], paths, also=[".zarr"])
    if isinstance(source, Table):
        _refuse_changes(layout, store)
        return source
    if len(paths) > 1:
        sources: list[Mapping[str, str]] = []
        stream = joined(_stream_of(path, layout, sources) for path in paths)
        table = _keep(stream, Layout(keep=layout.keep, level="all"), store, lambda: _several(stream.name, sources))
    else:
        table = _from_path(paths[0], layout, store) if paths else _from_object(source, layout, store)
    return Table(replace(table, inputs=[*(os.fspath(path) for path in paths), *filter(None, [table.path])]))


def _refuse_changes(layout: Layout, store: PathLike | None) -> None:
    if (
        replace(layout, missing="error", samples_in_rows=layout.samples_in_rows or None) != Layout()
        or store is not None
    ):
        raise UsageError("this table has been read already, so its layout and its store cannot be chosen again.")


def _from_path(path: PathLike, layout: Layout, store: PathLike | None) -> Abundances:
    if is_store(path):
        if _is_plain_zarr(path):
            stream, numbers = _zarr_stream(path, layout)
            return _keep(stream, _as_read(layout), store, lambda: {"name": shown(path)}, numbers=numbers)
        _refuse_changes(layout, store)
        return _from_store(path)
    if (mapped := _map_npy(path)) is not None:
        return _from_npy(path, mapped, layout, store)
    with Source(path) as opened:
        return _keep(open_table(opened, layout, _threads()), layout, store, opened.provenance)


def _threads() -> int:
    return min(parallelism(), cores())


def _as_read(layout: Layout) -> Layout:
    """For an object's stream, which itself says whether samples are still in its rows."""
    return replace(layout, samples_in_rows=None)


def _from_object(source: Any, layout: Layout, store: PathLike | None) -> Abundances:
    if objects.is_frame(source):
        stream, numbers = objects.frame_stream(source, layout)
    else:
        matrix = objects.as_matrix(source, layout)
        if store is None and (lazy := objects.as_lazy(matrix, layout)):
            return lazy
        stream, numbers = objects.matrix_stream(matrix, layout)
    return _keep(stream, _as_read(layout), store, lambda: {"name": stream.name}, _OBJECT_BYTES, numbers)


def _with_numbers(table: Abundances, kinds: Collection[str]) -> Abundances:
    if not kinds:
        return table
    return replace(
        table, names=functools.partial(_as_numbers, table.names, kinds), identity=digest(table.identity, sorted(kinds))
    )


def _as_numbers(names: Callable[[str], Names], kinds: Collection[str], kind: str) -> Names:
    texts = names(kind)
    with suppress(ValueError):  # a name was repeated, and has been made distinct
        return [int(text) for text in texts] if kind in kinds else texts
    return texts


def _stream_of(path: PathLike, layout: Layout, sources: list[Mapping[str, str]]) -> Iterator[Any]:
    """The stream of one of several tables, and then its pieces, for which its file stays open."""
    if is_store(path):
        table = _from_path(path, layout, None)
        genes, samples = ([str(name) for name in table.names(kind)] for kind in ("gene", "sample"))
        yield Stream(table.name, samples, iter(()))
        lengths, step = table.own_lengths(), rows_per_piece(len(samples))
        for rows in (slice(at, at + step) for at in range(0, len(genes), step)):
            values = table.call(range(len(genes))[rows], Chunk.values)
            yield Piece(genes[rows], values, None if lengths is None else lengths[rows])
        sources.append({"name": table.name, "sha256": table.identity})
        return
    with Source(path) as opened:
        yield (stream := as_genes(open_table(opened, layout, _threads()), layout))
        yield from stream.pieces
        sources.append(opened.provenance())


def _several(name: str, sources: list[Mapping[str, str]]) -> Mapping[str, str]:
    return {"name": name, "sha256": digest(sources)}


def _keep(
    stream: Stream,
    layout: Layout,
    store: PathLike | None,
    source: Callable[[], Mapping[str, str]],
    room: int = 0,
    numbers: Collection[str] = (),
) -> Abundances:
    """`numbers` has those of "gene" and "sample" that are labelled by integers."""
    stream = as_genes(stream, layout)
    samples, held = stream.columns, _Held(len(stream.columns))

    def finish(genes: int) -> Mapping[str, str]:
        check_shape(stream.name, genes, len(samples))
        _announce(stream.name, (genes, len(samples)), stream.understood, stream.samples_in_rows)
        return source()

    check_shape(stream.name, None, len(samples))
    if store is None:
        for piece in stream.pieces:
            held.add(piece)
            if held.values.nbytes > (room or _FILE_BYTES):
                break
        else:
            table = in_memory(held.values, held.names, samples, finish(len(held.names)))
            if held.lengths:
                table = replace(table, own_lengths=functools.partial(np.concatenate, held.lengths))
            return _with_numbers(table, numbers)
    pieces, threads = chain(held.release(), stream.pieces), _threads()
    if store is not None:
        table_store.write_table(store, samples, pieces, finish, threads, numbers)
        return _from_store(store)
    # Only tasks read a temporary store, so it needs no metadata, and nothing need import Zarr.
    with reporting_write_errors("the temporary folder"):
        written = table_store.write_chunks(folder := temporary_store(), len(samples), pieces, threads)
    origin, names = finish(len(written.genes)), {"gene": written.genes, "sample": samples}
    identity = digest(origin.get("sha256") or names, written.content)  # the same when a killed run is repeated
    shape, cells = (len(written.genes), len(samples)), InFile(folder, written.cells)
    table = Abundances(shape, origin, identity, cells, names.__getitem__, functools.partial(after, written.lengths))
    return _with_numbers(table, numbers)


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


def _from_store(path: PathLike) -> Abundances:
    stamp, folder = table_store.TABLE.check(path), store_folder(path)
    reader, genes = table_store.read_layout(folder)
    names, lengths = functools.partial(_stored_names, folder), functools.partial(table_store.read_lengths, folder)
    cells = InFile(folder, reader)
    table = Abundances((genes, reader.width), {"name": shown(path)}, stamp["identity"], cells, names, lengths)
    return _with_numbers(table, stamp.get("integer_labels", ()))


def _stored_names(store: str, kind: str) -> Names:
    return list(read_rows(store, kind).tolist())


def _is_plain_zarr(path: PathLike) -> bool:
    """Whether another program wrote this store. xarray copies our attributes, but consolidates, which we never do."""
    folder = Path(expanded(path))
    with suppress(OSError, ValueError, AttributeError, InputError):
        if not is_url(path) and (folder / ".zgroup").exists():
            return True
        root = json.loads(Path(store_folder(path), "zarr.json").read_bytes())
        return bool(root.get("consolidated_metadata")) or "gpubio" not in root.get("attributes", {})
    return False


def _zarr_stream(path: PathLike, layout: Layout) -> tuple[Stream, set[str]]:
    """It is read now: a chunk that a worker could not see would pass for zeros."""
    import warnings

    import xarray as xr

    with reporting_read_errors(path), warnings.catch_warnings(action="ignore"):  # of metadata that is not consolidated
        dataset = xr.open_zarr(path if is_url(path) else expanded(path))
    matrices = [name for name, array in dataset.data_vars.items() if array.ndim == 2]
    if layout.measure or len(matrices) != 1:
        if layout.measure not in matrices:
            listed = f": {', '.join(map(str, matrices))}. Choose one with --measure" if matrices else ""
            raise InputError(f"{shown(path)}: it has {len(matrices)} variables of two dimensions{listed}.")
        matrices = [layout.measure]
    stream, numbers = objects.matrix_stream(
        replace(objects.as_matrix(dataset[matrices[0]], layout), name=shown(path)), layout
    )
    return replace(stream, pieces=_reporting(path, stream.pieces)), numbers


def _reporting(path: PathLike, pieces: Iterator[Piece]) -> Iterator[Piece]:
    with reporting_read_errors(path):
        yield from pieces


def _numbered(shape: tuple[int, int], kind: str) -> Names:
    return numbered(kind, shape[kind == "sample"])


def _map_npy(path: PathLike) -> Any:
    """The array of an uncompressed .npy file, or None for any other input."""
    if is_url(path) or not ((file := Path(expanded(path))).is_file() and os.access(file, os.R_OK)):
        return None
    with file.open("rb") as stream:
        if stream.read(len(NPY_MARK)) != NPY_MARK:
            return None
    try:
        mapped = np.load(file, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # its header is parsed as Python, which has many exception classes
        raise InputError(f"{path}: the NumPy array is truncated or damaged: {error}") from error
    check_array(mapped.shape, mapped.dtype, os.fspath(path))
    if mapped.offset + mapped.nbytes < file.stat().st_size:
        raise InputError(f"{path}: more follows the end of the NumPy array.")
    return mapped


def _from_npy(path: PathLike, mapped: Any, layout: Layout, store: PathLike | None) -> Abundances:
    file, source = Path(expanded(path)).resolve(), {"name": os.fspath(path)}
    matrix = objects.LabelledMatrix(
        source["name"], "a NumPy array", mapped, samples_in_rows=bool(layout.samples_in_rows)
    )
    values = matrix.transposed().values
    if _as_read(layout) != Layout() or store is not None or not values.flags.c_contiguous:
        return _keep(objects.matrix_stream(matrix, layout)[0], _as_read(layout), store, lambda: source)
    status, width = file.stat(), values.shape[1]
    identity = digest(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns, values.shape)
    cells = InFile(os.fspath(file), NpyCells(mapped.offset, rows_per_piece(width), width, mapped.dtype.str))
    table = Abundances(values.shape, source, identity, cells, functools.partial(_numbered, values.shape))
    _announce(table.name, table.shape, [matrix.kind], matrix.samples_in_rows)
    return table


def _announce(source: str, shape: tuple[int, int], understood: Sequence[str], samples_in_rows: bool) -> None:
    log.info(f"{source}: {shape[0]:,} genes in {shape[1]:,} samples ({'; '.join(understood)})")
    if shape[1] > max(shape[0], 100) and not samples_in_rows:
        log.warning(f"{source}: there are more samples than genes. If rows are samples, use --samples-in-rows.")


def files_of(*sources: Any) -> list[PathLike]:
    """What these were read from, or will be."""
    listed = (abundances_of(source).inputs if isinstance(source, Table) else paths_in(source) for source in sources)
    return list(chain.from_iterable(listed))
