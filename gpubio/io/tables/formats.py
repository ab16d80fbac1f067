"""Opens an abundance table of any format, which is told by its content."""

import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from itertools import count, islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import GpubioError, InputError, import_extra
from gpubio.io.files.source import Source, decode
from gpubio.io.files.unpacking import ZIP_MARK
from gpubio.io.tables.stream import Layout, Piece, Stream, cut, rows_per_piece

log = logging.getLogger(__name__)
NPY_MARK, _HDF5_MARK = b"\x93NUMPY", b"\x89HDF"
_SHEET_ROWS = 256  # converted at a time


def open_table(source: Source, layout: Layout, threads: int = 1) -> Stream:
    from gpubio.io.tables.text import read_text

    first = source.peek()
    if first.startswith(ZIP_MARK):
        stream = read_text(table_blocks(source), source.name, layout, threads)
        stream.understood[0] = "a workbook"
        return stream
    reader: Callable[[IO[bytes], str, Layout], Stream]
    if first.startswith(NPY_MARK):
        reader = _read_npy
    elif first.startswith(_HDF5_MARK):
        reader = _read_biom_hdf5
    elif source.start().lstrip().startswith(b"{"):
        reader = _read_biom_json
    else:
        return read_text(source.blocks(), source.name, layout, threads)
    data = source.whole()
    try:
        return without_skipped(reader(data, source.name, layout), layout)
    except (GpubioError, MemoryError):
        raise
    except Exception as error:  # JSON, HDF5 and NumPy's header each have exception classes of their own
        kind = "a NumPy array" if reader is _read_npy else "a BIOM table"
        raise InputError(f"{source.name}: it cannot be read as {kind}: {type(error).__name__}: {error}") from error


def table_blocks(source: Source) -> Iterator[bytes]:
    """As `Source.blocks`, but a workbook gives one sheet, separated by tabs."""
    return _sheet_lines(source.whole(), source.name) if source.peek().startswith(ZIP_MARK) else source.blocks()


def holds_table(source: Source) -> bool:
    """Whether a file that holds no sequences or profiles starts as a table does. Nothing is consumed."""
    start, text = source.peek(), source.start().lstrip()
    if start.startswith((NPY_MARK, _HDF5_MARK, ZIP_MARK)) or text.startswith(b"{"):
        return True
    return bool(re.search(rb'\d"?(?:[\t,; ]++"?-?\d[-+\d.,e]{0,25}"?){2}', text)) and not text.startswith(b"@")


def without_skipped(stream: Stream, layout: Layout) -> Stream:
    if not (skipped := layout.skipped(stream.columns, stream.name)):
        return stream
    kept = [at for at in range(len(stream.columns)) if at not in skipped]
    pieces = (piece._replace(values=piece.values[:, kept]) for piece in stream.pieces)
    return Stream(stream.name, [stream.columns[at] for at in kept], pieces, stream.understood)


def check_array(shape: tuple[int, ...], dtype: np.dtype[Any], source: str) -> None:
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise InputError(f"{source}: a table is a matrix of real numbers, but this is {dtype} with shape {shape}.")
    if not all(shape):
        raise InputError(f"{source}: the table is empty, with shape {shape}.")
    limits.GENES.check(max(shape), source)


def numbered(kind: str, size: int) -> list[str]:
    return [f"{kind}{index}" for index in range(size)]


def array_stream(values: NDArray[Any], source: str, layout: Layout) -> Stream:
    check_array(values.shape, values.dtype, source)
    kinds = ("sample", "gene") if layout.samples_in_rows else ("gene", "sample")
    rows, columns = map(numbered, kinds, values.shape)
    return Stream(source, columns, cut(rows, values), ["a NumPy array"])


def _read_npy(data: IO[bytes], source: str, layout: Layout) -> Stream:
    values = np.load(data, allow_pickle=False)
    if data.read(1):
        raise ValueError("more follows its end")
    return array_stream(values, source, layout)


def _read_biom_json(data: IO[bytes], source: str, _: Layout) -> Stream:
    text = data.read()
    biom = json.loads(decode(text) if json.detect_encoding(text) == "utf-8" else text)
    genes, samples = ([str(entry["id"]) for entry in biom[axis]] for axis in ("rows", "columns"))
    if biom.get("shape") not in (None, shape := [len(genes), len(samples)]):
        raise ValueError(f"its shape is {biom['shape']}, but it has names for {shape}")
    if biom["matrix_type"] == "dense":
        if list((values := np.array(biom["data"], float)).shape) != shape:
            raise ValueError(f"its data have shape {values.shape}, but it has names for {shape}")
        pieces = cut(genes, values)
    else:
        cells = np.array(biom["data"], float).reshape(len(biom["data"]), 3)
        if not (np.abs(cells[:, :2]) < 2**31).all() or (cells[:, :2] % 1).any():
            raise ValueError("a cell's row or column is no index")
        rows, columns, values = cells[np.argsort(cells[:, 0], kind="stable")].T
        starts = np.searchsorted(rows, np.arange(len(genes) + 1))
        pieces = _from_sparse(source, genes, len(samples), starts, columns.astype(np.int64), values)
    return Stream(source, samples, pieces, ["BIOM 1"])


def _read_biom_hdf5(data: IO[bytes], source: str, _: Layout) -> Stream:
    with import_extra("h5py", "biom", "Reading BIOM 2").File(data) as biom:
        if "obs" in biom and "var" in biom:
            raise InputError(f"{source}: this is an AnnData file. Pass it from Python, as anndata.read_h5ad gives it.")
        names = [biom[f"{axis}/ids"] for axis in ("observation", "sample")]
        parts = [biom[f"observation/matrix/{part}"] for part in ("indptr", "indices", "data")]
        limits.check_held(sum(array.nbytes for array in names + parts), source)  # an array can claim any size
        limits.SPARSE_CELLS.check(names[0].size * names[1].size, source)
        if parts[0].size != names[0].size + 1 or not all(array.id.get_storage_size() for array in names):
            raise ValueError("its names are missing, or do not fit its rows")
        genes, samples = ([decode(name) for name in array[:]] for array in names)
        matrix = [parts[0][:].astype(np.int64), parts[1][:].astype(np.int64), parts[2][:].astype(float)]
    return Stream(source, samples, _from_sparse(source, genes, len(samples), *matrix), ["BIOM 2"])


def _from_sparse(
    source: str, genes: Sequence[str], width: int, starts: Any, columns: Any, values: Any
) -> Iterator[Piece]:
    limits.SPARSE_CELLS.check(len(genes) * width, source)
    whole = len(starts) == len(genes) + 1 and starts[0] == 0 and starts[-1] == len(columns) == len(values)
    if not whole or (np.diff(starts) < 0).any() or ((columns < 0) | (columns >= width)).any():
        raise ValueError("cells lie outside the table")

    def piece(first: int) -> Piece:
        bounds = starts[first : first + rows_per_piece(width) + 1]
        dense, cells = np.zeros((len(bounds) - 1, width)), slice(bounds[0], bounds[-1])
        np.add.at(dense, (np.repeat(np.arange(len(dense)), np.diff(bounds)), columns[cells]), values[cells])
        return Piece(list(genes[first : first + len(dense)]), dense)

    return map(piece, range(0, len(genes), rows_per_piece(width)))


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _table_sheet(book: Any, source: str) -> Any:
    """The first visible sheet that is more than a cover or a page of notes."""

    def has_numbers(sheet: Any) -> bool:
        sheet.reset_dimensions()  # some programs state them wrongly, and cells outside would be lost
        rows = islice(sheet.iter_rows(values_only=True), _SHEET_ROWS)
        return sum(isinstance(cell, int | float) for row in rows for cell in row) > 2

    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    chosen = next(filter(has_numbers, visible), visible[0])
    if len(visible) > 1:
        log.warning(f'{source}: of {len(visible):,} sheets, only "{chosen.title}" is read.')
    return chosen


def _sheet_lines(data: IO[bytes], source: str) -> Iterator[bytes]:
    openpyxl = import_extra("openpyxl", "excel", "Reading .xlsx")

    def text(cell: Any) -> str:
        if isinstance(cell, str):
            return '"' + " ".join(cell.replace('"', '""').splitlines()) + '"' if cell else ""
        if isinstance(cell, date):
            return cell.isoformat().removesuffix("T00:00:00")
        return "" if cell is None else str(cell)

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        rows, width = _table_sheet(book, source).iter_rows(values_only=True), 0
        for done in count(0, _SHEET_ROWS):
            if not (batch := list(islice(rows, _SHEET_ROWS))):
                break
            limits.SHEET_ROWS.check(done + len(batch), source)
            cells = [_trimmed([text(cell) for cell in row]) for row in batch]
            width = width or max(map(len, cells))
            yield "".join("\t".join(row + [""] * (width - len(row)) if row else []) + "\n" for row in cells).encode()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zip, XML and the library each have exception classes of their own
        raise InputError(f"{source}: it cannot be read as an Excel workbook: {error}") from error
