"""Takes a table from an object of NumPy, SciPy, pandas, xarray, AnnData or Dask."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubio.coabundance.abundances import Abundances, Names
from gpubio.coabundance.cells import InDaskArray
from gpubio.errors import InputError
from gpubio.graph.tokens import digest
from gpubio.io.tables.columns import choose_columns
from gpubio.io.tables.formats import check_array, numbered, without_skipped
from gpubio.io.tables.layouts import NAMES, SAMPLE_KEY
from gpubio.io.tables.stream import Layout, Piece, Stream, cut, not_genes, rows_per_piece
from gpubio.runtime.threads import parallelism

_TELLING_ROWS = 100


@dataclass(frozen=True)
class LabelledMatrix:
    """Numbers, with what is known of their rows and columns."""

    name: str
    kind: str  # for the user
    values: Any
    rows: Any = None  # labels: an index, or an array
    columns: Any = None
    samples_in_rows: bool = False

    def labels(self) -> tuple[Names, Names]:
        kinds = ("sample", "gene") if self.samples_in_rows else ("gene", "sample")
        given = zip((self.rows, self.columns), kinds, self.values.shape, strict=True)
        rows, columns = (numbered(kind, size) if labels is None else _names(labels) for labels, kind, size in given)
        return rows, columns

    def transposed(self) -> "LabelledMatrix":
        """With a row for each gene."""
        if not self.samples_in_rows:
            return self
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows, samples_in_rows=False)


def is_instance(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, nothing is of its classes."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _are_numbers(labels: Any) -> bool:
    """Whether these are distinct whole numbers, which are then kept as such."""
    return labels is not None and labels.dtype.kind in "iu" and len(np.unique(labels)) == len(labels)


def _names(labels: Any) -> Names:
    return labels.tolist() if _are_numbers(labels) else [str(label) for label in labels]


def as_matrix(source: Any, layout: Layout) -> LabelledMatrix:
    transposed = bool(layout.samples_in_rows)
    if is_instance(source, "xarray", "Dataset"):
        matrices = [array for array in source.data_vars.values() if array.ndim == 2]
        if len(matrices) != 1:
            raise InputError(f"the Dataset has {len(matrices)} variables of two dimensions. Pass the one to use.")
        source = matrices[0]
    if is_instance(source, "xarray", "DataArray"):
        check_array(source.shape, source.dtype, "a DataArray")
        rows, columns = (source[dimension].values for dimension in source.dims)
        transposed = transposed or (layout.samples_in_rows is None and source.dims[0] in ("sample", "samples"))
        matrix = LabelledMatrix("a DataArray", "xarray", source.data, rows, columns, transposed)
    elif is_instance(source, "anndata", "AnnData"):
        if source.X is None:
            raise InputError("the AnnData has no X. Pass one of its layers, as from to_df(layer).")
        values = source.X[:] if source.isbacked else source.X
        transposed = layout.samples_in_rows is not False  # its observations are samples
        matrix = LabelledMatrix("an AnnData", "AnnData", values, source.obs_names, source.var_names, transposed)
    elif is_instance(source, "dask.array", "Array"):
        values = source.compute_chunk_sizes() if np.isnan(source.shape).any() else source
        matrix = LabelledMatrix("a Dask array", "Dask", values, samples_in_rows=transposed)
    elif _is_sparse(source):
        matrix = LabelledMatrix("a sparse matrix", "SciPy", source, samples_in_rows=transposed)
    else:
        try:
            values = np.asarray(source)
        except ValueError as error:
            raise InputError("an array: its rows must be numbers, and all of one length.") from error
        matrix = LabelledMatrix("an array", "a NumPy array", values, samples_in_rows=transposed)
    check_array(matrix.values.shape, matrix.values.dtype, matrix.name)
    return matrix


def _is_sparse(values: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def as_lazy(matrix: LabelledMatrix, layout: Layout) -> Abundances | None:
    """A table that is read only when tasks need it, if `matrix` is lazy and no row or column is to be left out."""
    if not is_instance(matrix.values, "dask.array", "Array") or replace(layout, samples_in_rows=None) != Layout():
        return None
    matrix = matrix.transposed()
    genes, samples = matrix.labels()
    if len(set(genes)) < len(genes) or len(set(samples)) < len(samples) or not_genes(genes, layout):
        return None
    array, names = matrix.values.rechunk({1: -1}), {"gene": genes, "sample": samples}
    cells = InDaskArray([row[0] for row in array.__dask_keys__()], np.cumsum([0, *array.chunks[0]]))
    identity, graph = digest(array.name, names), dict(array.__dask_graph__())
    source = {"name": matrix.name}
    return Abundances(array.shape, source, identity, cells, names.__getitem__, graph=graph, is_foreign=True)


def matrix_stream(matrix: LabelledMatrix, layout: Layout) -> tuple[Stream, set[str]]:
    """The table, and which of "gene" and "sample" are labelled by numbers."""
    if not layout.skip_columns:
        matrix = matrix.transposed()
    rows, columns = ([str(label) for label in labels] for labels in matrix.labels())
    stream = Stream(matrix.name, columns, _pieces(rows, matrix.values), [matrix.kind])
    stream = replace(without_skipped(stream, layout), samples_in_rows=matrix.samples_in_rows)
    return stream, _numbered(matrix.rows, matrix.columns, matrix.samples_in_rows)


def _numbered(rows: Any, columns: Any, samples_in_rows: bool) -> set[str]:
    kinds = ("sample", "gene") if samples_in_rows else ("gene", "sample")
    return {kind for kind, labels in zip(kinds, (rows, columns), strict=True) if _are_numbers(labels)}


def _pieces(names: Sequence[str], values: Any) -> Iterator[Piece]:
    if is_instance(values, "dask.array", "Array"):
        top = 0
        for block in _computed(values.rechunk({1: -1}).to_delayed().reshape(-1)):
            yield from _pieces(names[top : (top := top + block.shape[0])], block)
    elif _is_sparse(values):
        values, step = values.tocsr(), rows_per_piece(values.shape[1])
        for at in range(0, len(names), step):
            yield Piece(list(names[at : at + step]), values[at : at + step].toarray())
    else:
        yield from cut(names, values)


def _computed(parts: Any) -> Iterator[Any]:
    """Delayed parts in turn, as many at a time as there are threads."""
    import dask

    for at in range(0, len(parts), parallelism()):
        yield from dask.compute(*parts[at : at + parallelism()])


def is_dask_frame(source: Any) -> bool:
    return is_instance(source, "dask.dataframe", "DataFrame")


def is_frame(source: Any) -> bool:
    return is_instance(source, "pandas", "DataFrame") or is_dask_frame(source)


def frame_stream(source: Any, layout: Layout) -> tuple[Stream, set[str]]:
    """As `matrix_stream`, for a data frame of pandas or of Dask, which is read once."""
    frames = iter([source]) if is_instance(source, "pandas", "DataFrame") else _computed(source.to_delayed())
    first = next(frames)
    while not len(first) and (following := next(frames, None)) is not None:
        first = following
    headings, named = [str(column) for column in first.columns], _column_of_names(first, layout)

    def labels(frame: Any) -> Any:
        return frame.index if named is None else frame.iloc[:, named]

    top = first.head(_TELLING_ROWS)
    telling = [[*map(str, row), str(label)] for row, label in zip(top.to_numpy(object), labels(top), strict=True)]
    layout.skipped(headings, "the DataFrame")  # the index, which is shown as a last column, is not one to skip
    place = len(headings) if named is None else named
    shown = [*headings, str(first.index.name or "")] if named is None else headings
    chosen = choose_columns(shown, telling, layout, "a DataFrame", place)
    kept, length = chosen.kept, chosen.length

    def pieces(frame: Any) -> Iterator[Piece]:
        lengths = None if length is None else frame.iloc[:, length].to_numpy(np.float64, na_value=np.nan)
        names, at = [str(label) for label in labels(frame)], 0
        for piece in cut(names, _numbers(frame.iloc[:, kept], names)):
            yield piece._replace(lengths=None if lengths is None else lengths[at : (at := at + len(piece.names))])

    every = (piece for part in ([first], frames) for frame in part for piece in pieces(frame))
    understood = ["pandas", *[f"not read as abundances: {', '.join(chosen.left_out[:4])}"] * bool(chosen.left_out)]
    stream = Stream("a DataFrame", [headings[at] for at in kept], every, understood, chosen.samples_in_rows)
    return stream, _numbered(labels(first), first.columns[kept], stream.samples_in_rows)


def _column_of_names(frame: Any, layout: Layout) -> int | None:
    """Where the index only numbers the rows, as after Dask's read_csv: a first column of text, or one headed so."""
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        return None
    headings = [str(column) for column in frame.columns]
    chosen = layout.skipped(headings, "the DataFrame") | layout.kept(headings)
    places = [at for at in range(len(headings)) if at not in chosen]
    if places[:1] == [0] and _first_text(frame.iloc[:_TELLING_ROWS, 0]) == 0:
        return 0
    return next((at for at in places if NAMES.fullmatch(headings[at]) or SAMPLE_KEY.fullmatch(headings[at])), None)


def _first_text(column: Any) -> int | None:
    import pandas as pd

    if pd.api.types.is_numeric_dtype(column.dtype):
        return None
    return next(iter(np.flatnonzero(pd.to_numeric(column, errors="coerce").isna() & column.notna()).tolist()), None)


def _numbers(frame: Any, names: Sequence[str]) -> Any:
    for at in np.flatnonzero([dtype.kind not in "biuf" for dtype in frame.dtypes]):
        if (row := _first_text(frame.iloc[:, at])) is not None:
            raise InputError(
                f'a DataFrame, row "{names[row]}", column "{frame.columns[at]}": "{frame.iloc[row, at]}" is not a '
                "number. Make names the index, and leave other columns out with skip_columns."
            )
    return frame.to_numpy(np.float64, na_value=np.nan)
