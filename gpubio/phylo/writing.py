"""Computes distances straight to a file or a store, in bounded memory."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpubio import limits
from gpubio.errors import GpubioError, InputError, UsageError
from gpubio.graph.checkpoint import checkpoint, read_tile, tile_path
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice
from gpubio.io.files.delimited import COMMA, TAB, text_cell
from gpubio.io.files.output import check_outputs, format_suffix, is_stream, open_output
from gpubio.io.files.scratch import write_whole
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.phylip import NAME_WIDTH
from gpubio.io.stores.store import check_replaceable, publish
from gpubio.io.trees import distance_store, matrix_text
from gpubio.io.trees.distance_store import DIMENSIONS, DISTANCES
from gpubio.phylo import pairs
from gpubio.phylo.alignments import Alignment
from gpubio.phylo.distances import tiling_of
from gpubio.phylo.models import DistanceModel, as_model
from gpubio.phylo.tiles import Tile, Tiling, compute_tile, count_undefined, describe_undefined
from gpubio_kernels.phylo.cpu.numbers import MAX_DECIMALS, format_numbers
from gpubio_kernels.phylo.cpu.transpose import transposed_bands

log = logging.getLogger(__name__)
_LINES_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Output:
    """Where distances go, and in what form."""

    path: PathLike
    format: str  # phylip, lower, tsv, csv or zarr
    max_distance: float | None
    decimals: int
    strict_names: bool

    @classmethod
    def of(
        cls,
        path: PathLike,
        model: DistanceModel,
        rectangular: bool,
        format: str | None,
        max_distance: float | None,
        decimals: int | None,
        strict_names: bool,
    ) -> "Output":
        """Settle the defaults, and refuse what cannot be written, before any work."""
        tabular = rectangular or max_distance is not None
        by_suffix = {".tsv": "tsv", ".csv": "csv", ".zarr": "zarr", ".phy": "phylip"}
        format = format or by_suffix.get(format_suffix(path), "tsv" if tabular else "phylip")
        allowed = ["tsv", "csv", *["zarr"] * (max_distance is None), *["phylip", "lower"] * (not tabular)]
        if format not in allowed:
            raise UsageError(f"{path}: this output can be {', '.join(allowed)}, but not {format}.")
        if max_distance is not None:
            pairs.check_limit(model, max_distance)
        if decimals is None:
            decimals = 0 if model.name in ("snp", "overlap") else 6
        if not 0 <= decimals <= MAX_DECIMALS:
            raise UsageError(f"decimals must be from 0 to {MAX_DECIMALS}, not {decimals}.")
        if strict_names and format not in ("phylip", "lower"):
            raise UsageError("strict names apply only to PHYLIP output.")
        if format == "zarr":
            check_replaceable(path)
        elif Path(path).is_dir():
            raise GpubioError(f"{path}: cannot be written: it is a folder.")
        return cls(path, format, max_distance, decimals, strict_names)

    @property
    def separator(self) -> bytes:
        return COMMA if self.format == "csv" else TAB

    @property
    def least_text_bytes(self) -> float:
        """The room on disk that the text of one entry of the matrix is sure to take."""
        if self.format == "zarr" or is_stream(self.path) or format_suffix(self.path) != Path(self.path).suffix.lower():
            return 0
        return (self.decimals + 2) / (2 if self.format == "lower" else 1)

    @property
    def names_path(self) -> str | None:
        """Where the full names go, if strict ones are written."""
        return f"{os.fspath(self.path)}.names.tsv" if self.strict_names and os.fspath(self.path) != "-" else None


def write_distances(
    alignment: Any,
    path: PathLike,
    *,
    model: str | DistanceModel = "auto",
    against: Any = None,
    max_distance: float | None = None,
    format: str | None = None,
    decimals: int | None = None,
    strict_names: bool = False,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> None:
    """Compute distances and write them, a tile at a time. If the run is killed, the same call resumes it.

    Parameters
    ----------
    alignment, model, against, device, workers
        As for `distance`.
    path, format
        The format is ``"phylip"``, ``"lower"`` (PHYLIP's triangle), ``"tsv"``, ``"csv"`` or ``"zarr"``. By default
        it follows the path's suffix.
    max_distance
        Write only the pairs that are this close, one to a line.
    decimals
        In text: by default 6, or none for counts.
    strict_names
        Cut names to ten distinct characters for PHYLIP's programs, and list the full ones in ``PATH.names.tsv``.
    """
    output = Output.of(path, as_model(model), against is not None, format, max_distance, decimals, strict_names)
    inputs = [getattr(source, "_store", source) for source in (alignment, against)]
    inputs += [source._source["name"] for source in (alignment, against) if isinstance(source, Alignment)]
    check_outputs(
        [path, output.names_path],
        [source for source in inputs if isinstance(source, str | os.PathLike)],
        also=[".zarr"],
    )
    write_data_sets([tiling_of(alignment, against, model, device, workers)], output)


def write_data_sets(tilings: Iterable[Tiling], output: Output) -> None:
    """Write each data set's matrix in turn. Only PHYLIP's formats can hold more than one."""
    tilings = iter(tilings)
    first = next(tilings)
    if output.format in ("phylip", "lower"):
        undefined, fate = _write_phylip(chain([first], tilings), output), "written as -1"
    elif next(tilings, None) is not None:
        raise InputError("there are several data sets, and only PHYLIP output holds more than one. Use --data-set.")
    elif output.max_distance is not None:
        undefined, fate = _write_pairs(first, output, output.max_distance), "left out"
    else:
        undefined = _write_store(first, output) if output.format == "zarr" else _write_table(first, output)
        fate = "written as " + " and ".join(
            word for word, count in zip(("inf", "nan"), undefined, strict=True) if count
        )
    if any(undefined):
        log.warning(f"{describe_undefined(*undefined)}: {fate}.")


def _chunk_shape(tiling: Tiling) -> tuple[int, int]:
    return tiling.size(0, 0), tiling.size(1, 0)


def _save_tile(data: Path, i: int, j: int, tile: Tile, shape: tuple[int, int], symmetric: bool) -> tuple[int, int]:
    distance_store.write_chunk(data, i, j, shape, (tile[top : top + 64] for top in range(0, len(tile), 64)))
    if symmetric and i != j:
        distance_store.write_chunk(data, j, i, shape, transposed_bands(tile))
    return count_undefined(tile, symmetric and i == j)


@contextmanager
def _saved_matrix(tiling: Tiling, output: Output) -> Iterator[tuple[Path, list[int]]]:
    """The folder of the whole matrix's chunks, and the counts of undefined distances."""

    def chunks(data: Path, i: int, j: int) -> list[Path]:
        return [distance_store.chunk_path(data, *place) for place in {(i, j), (j, i) if tiling.symmetric else (i, j)}]

    def compute(i: int, j: int) -> Any:
        return tiling.task("tile", i, j, compute_tile)

    advice = "Write only the close pairs, with --max-distance."
    limits.MATRIX_SIDE.check(max(tiling.shape), f"a matrix of {max(tiling.shape):,} sequences", advice)
    with checkpoint(output.path, tiling, "matrix", files=chunks) as saved:
        cells, to_do = tiling.shape[0] * tiling.shape[1], 1 - len(saved.done) / sum(1 for _ in tiling.places())
        room = saved.data if is_stream(output.path) else output.path
        limits.check_disk(cells * (4 * to_do + output.least_text_bytes), room, advice)
        yield saved.data, saved.complete(compute, _save_tile, _chunk_shape(tiling), tiling.symmetric)


def _write_store(tiling: Tiling, output: Output) -> list[int]:
    with _saved_matrix(tiling, output) as (data, undefined):
        summary = {"rows": tiling.shape[0], "columns": tiling.shape[1], "model": tiling.model.name}
        summary |= {"saturated_pairs": undefined[0], "pairs_without_overlap": undefined[1]}
        sources = [tiling.rows._source, tiling.columns._source][: 1 if tiling.symmetric else 2]
        options = tiling.model.options()
        options |= {name: f"digest {digest(options[name])}" for name in options.keys() & {"weights", "categories"}}
        stamp = DISTANCES.stamp(summary, sources, model=tiling.model.name, **options)
        distance_store.write_metadata(data, tiling.rows.names, tiling.columns.names, _chunk_shape(tiling), stamp)
        publish(data, output.path)
    return undefined


def _saved_rows(data: Path, tiling: Tiling, lower: bool = False) -> Iterator[Tile]:
    for i in range(tiling.grid[0]):
        needed = range(i + 1 if lower else tiling.grid[1])
        band = [distance_store.read_chunk(data, i, j, _chunk_shape(tiling), tiling.shape) for j in needed]
        yield from (np.concatenate(pieces) for pieces in zip(*band, strict=True))
        del band


def _write_table(tiling: Tiling, output: Output) -> list[int]:
    with _saved_matrix(tiling, output) as (data, undefined), open_output(output.path) as stream:
        names = tiling.rows.names, tiling.columns.names
        matrix_text.write_table(stream, *names, _saved_rows(data, tiling), output.decimals, output.separator)
    return undefined


def _write_phylip(tilings: Iterable[Tiling], output: Output) -> list[int]:
    undefined, lower, full_names = np.zeros(2, int), output.format == "lower", dict[str, str]()
    with open_output(output.path) as stream:
        for tiling in tilings:
            names = matrix_text.phylip_names(tiling.rows.names, output.strict_names)
            full_names |= zip(names, tiling.rows.names, strict=True)
            with _saved_matrix(tiling, output) as (data, counts):
                undefined += counts
                matrix_text.write_phylip(stream, names, _saved_rows(data, tiling, lower), output.decimals, lower)
                stream.flush()
        if output.names_path:
            with open_output(output.names_path) as listing:
                listing.writelines(b"%s\t%s\n" % (x.encode(), text_cell(y, TAB)) for x, y in full_names.items())
    if any(len(name.encode()) > NAME_WIDTH for name in full_names):
        log.info("names over ten characters are written whole. For PHYLIP's own programs, use --strict-names.")
    return list(undefined)


def _save_pairs(data: Path, i: int, j: int, found: pairs.Found) -> tuple[int, int]:
    write_whole(tile_path(data, i, j), [found.pairs.tobytes()])
    return found.undefined


def _write_pairs(tiling: Tiling, output: Output, limit: float) -> list[int]:
    separator = output.separator
    rows = [text_cell(name, separator) + separator for name in tiling.rows.names]
    columns = [text_cell(name, separator) for name in tiling.columns.names]
    with checkpoint(output.path, tiling, "pairs", limit) as saved:
        undefined = saved.complete(lambda i, j: pairs.pairs_task(tiling, i, j, limit), _save_pairs)
        with open_output(output.path) as stream:
            stream.write(separator.join(name.encode() for name in (*DIMENSIONS, "distance")) + b"\n")
            for i in range(tiling.grid[0]):
                band = range(i if tiling.symmetric else 0, tiling.grid[1])
                found = pairs.in_order([read_tile(saved.data, i, j).view(pairs.PAIR).copy() for j in band])
                for start in range(0, len(found), _LINES_AT_ONCE):
                    _write_lines(stream, found[start : start + _LINES_AT_ONCE], rows, columns, separator, output)
    return undefined


def _write_lines(
    stream: IO[bytes], found: Any, rows: list[bytes], columns: list[bytes], separator: bytes, output: Output
) -> None:
    numbers = format_numbers(found["distance"], b" ", output.decimals).split()
    lines = zip(found["a"].tolist(), found["b"].tolist(), numbers, strict=True)
    stream.write(b"".join([b"%s%s%s%s\n" % (rows[a], columns[b], separator, number) for a, b, number in lines]))
