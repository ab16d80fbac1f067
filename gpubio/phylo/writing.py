"""Computes distances straight to a file or a store, in bounded memory.

Each tile is saved as a store's chunk. Text is then made a strip of rows at a time, as soon as their tiles are there.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import GpubioError, InputError, UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Graph, List, Task, TaskRef, after, graph_of
from gpubio.graph.resume import Checkpoint, resuming
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.graph.writing import OrderedOutput, ordered_output
from gpubio.io.files.delimited import COMMA, TAB, text_cell
from gpubio.io.files.output import choose_format, compression_of, format_suffix, is_stream, open_output
from gpubio.io.files.paths import PathLike
from gpubio.io.files.scratch import read_whole, remove, start_flushing
from gpubio.io.sequences.phylip import NAME_WIDTH
from gpubio.io.stores.store import check_replaceable, publish
from gpubio.io.trees import distance_store
from gpubio.io.trees.distance_store import DISTANCES
from gpubio.io.trees.phylip_names import phylip_names
from gpubio.phylo.matrices import require_square
from gpubio.phylo.options import COUNTS, check_limit
from gpubio.phylo.pairs import COLUMNS, Pairs, TilePairs, in_order, pairs_task
from gpubio.phylo.plan import Distances, Tiling
from gpubio.phylo.tasks import count_undefined, describe_undefined
from gpubio.runtime.threads import cluster_threads, parallelism
from gpubio_kernels.phylo.cpu.layout import Chunk
from gpubio_kernels.phylo.cpu.numbers import MAX_DECIMALS, Labels, format_lines
from gpubio_kernels.phylo.cpu.transpose import transposed_bands

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)
_PHYLIP = ("phylip", "lower")
_BY_SUFFIX = {".tsv": "tsv", ".csv": "csv", ".zarr": "zarr", ".phy": "phylip", ".phylip": "phylip"}
_STRIP_CELLS, _STRIP_LINES = 1 << 21, 1 << 18  # of a matrix, and of a list of pairs, in one part of the text
_CACHED_SHARE = 1 / 8  # of memory. A smaller store stays in the page cache, since a tree is likely to be made of it.


@dataclass(frozen=True)
class Output:
    """Where distances go, and in what form."""

    path: PathLike
    format: str  # phylip, lower, tsv, csv, molten or zarr
    max_distance: float | None
    decimals: int | None
    strict_names: bool

    @classmethod
    def of(
        cls,
        path: PathLike,
        rectangular: bool,
        format: str | None,
        max_distance: float | None,
        decimals: int | None,
        strict_names: bool,
    ) -> "Output":
        """Settle the format, and refuse what cannot be written, before any work."""
        whole = max_distance is None
        format = choose_format(path, _BY_SUFFIX, "phylip" if whole and not rectangular else "tsv", format)
        allowed = ["tsv", "csv", *["molten", "zarr"] * whole, *_PHYLIP * (whole and not rectangular)]
        if format not in allowed:
            raise UsageError(f"{path}: this output can be {', '.join(allowed)}, but not {format}.")
        if max_distance is not None:
            check_limit(None, max_distance)
        if decimals is not None and not 0 <= decimals <= MAX_DECIMALS:
            raise UsageError(f"decimals must be from 0 to {MAX_DECIMALS}, not {decimals}.")
        if strict_names and format not in _PHYLIP:
            raise UsageError("strict names apply only to PHYLIP output.")
        if format == "zarr":
            check_replaceable(path)
        elif Path(path).is_dir():
            raise GpubioError(f"{path}: cannot be written: it is a folder.")
        return cls(path, format, max_distance, decimals, strict_names)

    @property
    def separator(self) -> bytes:
        is_csv = self.format == "csv" or (self.format == "molten" and format_suffix(self.path) == ".csv")
        return b" " if self.format in _PHYLIP else COMMA if is_csv else TAB

    def decimals_for(self, distances: Distances) -> int:
        return 6 * (distances.model_name not in COUNTS) if self.decimals is None else self.decimals


def names_path(path: PathLike, strict_names: bool) -> str | None:
    """Where the full names go, if strict ones are written."""
    return f"{os.fspath(path)}.names.tsv" if strict_names and not is_stream(path) else None


def write_data_sets(data_sets: Iterable[Distances], output: Output) -> None:
    """Write each data set's matrix in turn. Only PHYLIP's formats can hold more than one."""
    data_sets = iter(data_sets)
    first = next(data_sets)
    if output.format not in _PHYLIP and next(data_sets, None) is not None:
        raise InputError("there are several data sets, and only PHYLIP output holds more than one. Use --data-set.")
    if output.format in _PHYLIP and not isinstance(first, Tiling):
        require_square(first.rows.tolist(), first.columns.tolist(), first.name)
    if output.max_distance is not None:
        check_limit(first.model_name, output.max_distance)
    with resuming(output.path, first.identity, output.max_distance) as saved:
        if output.max_distance is not None:
            undefined, fate = _write_pairs(first, output, saved, output.max_distance), "left out"
        elif output.format in _PHYLIP:
            undefined, fate = _write_phylip(chain([first], data_sets), output, saved), "written as -1"
        else:
            undefined = (_write_store if output.format == "zarr" else _write_table)(first, output, saved)
            words = (word for word, count in zip(("inf", "nan"), undefined, strict=True) if count)
            fate = f"written as {' and '.join(words)}"
    if any(undefined):
        log.warning(f"{describe_undefined(*undefined)}: {fate}.")


def resume_tiles(distances: Distances, saved: Checkpoint) -> None:
    if isinstance(distances, Tiling):
        distances.resume(saved.setting(f"edge-{distances.identity}", distances.grid.edge), saved.data.parent.name)


def _computed(graph: Graph, *results: Any) -> list[Any]:
    key = f"write-distances-{os.urandom(16).hex()}"
    return Lazy[list[Any]](graph | {key: Task(key, list, List(*results))}, key).compute()


class _SavedMatrix:
    """The tasks that save a whole matrix as a store's chunks, in a folder of the checkpoint's."""

    def __init__(self, tiling: Distances, output: Output, saved: Checkpoint) -> None:
        grid, advice = tiling.grid, "Write only the close pairs, with --max-distance."
        limits.MATRIX_SIDE.check(max(grid.shape), f"a matrix of {max(grid.shape):,} sequences", advice)
        resume_tiles(tiling, saved)
        self._grid, self._saved, self._output = (grid := tiling.grid), saved, output
        self.graph, self._token, self.decimals = tiling.graph(), tiling.token, output.decimals_for(tiling)
        self.chunk, self.folder = (len(grid.span(0, 0)), len(grid.span(1, 0))), saved.data / tiling.token
        self._workers = tiling.placement.workers if isinstance(tiling, Tiling) else ()
        self.folder.mkdir(exist_ok=True)
        # Threads take whichever tile is ready, so that no rows could be printed before the end. A cluster goes by need.
        lead = (
            2 + 4 * parallelism() // grid.blocks[1]
            if output.format != "zarr" and not cluster_threads()
            else grid.blocks[0]
        )
        for_a_tree = 4 * grid.shape[0] * grid.shape[1] < _CACHED_SHARE * limits.memory()
        for i, j in grid:
            band = max(i, j) if output.format == "lower" else i
            turn = self._band(band - lead) if band >= lead else None
            if isinstance(tiling, Tiling) and not cluster_threads():  # a network would have to carry both chunks
                tile = tiling.task_to_save(i, j, self.chunk, turn)
            else:
                tile = tiling.task("tile", i, j, after, turn)
            place = self._token, i, j, self.chunk, grid.triangle, output.format == "zarr", for_a_tree
            self.graph |= graph_of([tile, saved.file_task(self._key(i, j), _save_tile, *place, tile.ref())])
        self._kept = saved.keep(self.graph, [self._key(i, j) for i, j in grid], self._is_intact)

        cells, there = grid.shape[0] * grid.shape[1], sum(x.stat().st_size for x in self.folder.glob("*/c/*/*"))
        plain = output.format != "zarr" and not (is_stream(output.path) or compression_of(output.path))
        text = plain * (self.decimals + 2) / (2 if output.format == "lower" else 1)
        limits.check_disk(cells * (4 + text) - there, saved.data if is_stream(output.path) else output.path, advice)

    def _key(self, i: int, j: int) -> tuple[str, int, int]:
        return (f"save-tile-{self._token}", *(sorted((i, j)) if self._grid.triangle else (i, j)))  # type: ignore[return-value]

    def _band(self, i: int) -> TaskRef:
        """A task that ends when all that is printed of a band of rows has been saved."""
        if (key := (f"band-{digest(self._token, self._output.format)}", i)) not in self.graph:
            columns = range(i + 1 if self._output.format == "lower" else self._grid.blocks[1])
            self.graph[key] = Task(key, len, List(*(TaskRef(self._key(i, j)) for j in columns)))
        return TaskRef(key)

    def _work(self, cells: int) -> Work:
        return Work("writing-text", cells, Placement("auto", self._workers), 64 * cells, unit="distances")

    def _is_intact(self, key: Any) -> bool:
        with suppress(ValueError):
            for place in {key[1:], key[:0:-1] if self._grid.triangle else key[1:]}:
                read_whole(distance_store.chunk_path(self.folder, *place), mapped=True)
            return True
        return False

    def compute(self, *also: TaskRef) -> tuple[list[int], list[Any]]:
        """The counts of undefined distances, and the other results."""
        counts = List(*(TaskRef(self._key(i, j)) for i, j in self._grid))
        counts, _, *others = _computed(self.graph, counts, self._kept, *also)
        return [sum(column) for column in zip(*counts, strict=True)], others

    def write_text(self, file: OrderedOutput, heading: bytes, labels: list[bytes]) -> list[int]:
        """`labels` are the rows', and for a line to each pair also the columns'."""
        names = DataNode(
            f"labels-{digest(self._token, self._output.format, self._output.strict_names)}", Labels.of(labels)
        )
        self.graph[names.key] = names
        first = Task(None, after, DataNode(None, heading), TaskRef(self._key(0, 0)))  # bad input is to print nothing
        undefined, (size,) = self.compute(file.append(self.graph, [first, *self._strips(names.ref())]))
        file.continue_from(size)
        return undefined

    def _strips(self, labels: TaskRef) -> Iterator[Task]:
        grid, form = self._grid, self._output.format
        name = f"text-{os.urandom(16).hex()}"
        step = max((_STRIP_LINES if form == "molten" else _STRIP_CELLS) // grid.shape[1], 1)
        for i in range(grid.blocks[0]):
            for start in range(0, len(span := grid.span(0, i)), step):
                rows = span[start : start + step]
                where = self._token, rows, rows.stop if form == "lower" else grid.shape[1], self.chunk
                strip = self._saved.file_task(None, _read_strip, *where, self._band(i))  # type: ignore[arg-type]
                style = form, self._output.separator, self.decimals
                work = self._work(len(rows) * grid.shape[1])
                yield work_task(
                    (name, rows.start), work, _format_strip, strip, labels, rows.start, grid.shape[0], *style
                )


def _save_tile(
    data: Path,
    name: str,
    i: int,
    j: int,
    shape: tuple[int, int],
    symmetric: bool,
    lasting: bool,
    keep: bool,
    tile: NDArray[Any] | list[Chunk],
) -> tuple[int, int]:
    if isinstance(tile, list):  # while a GPU computes, this thread has nothing better to do than to wait for the disk
        for place, chunk in zip([(i, j), (j, i)], tile, strict=False):
            distance_store.write_finished(data / name, *place, chunk, direct=lasting and not keep)
        return tile[0].infinite // (twice := 1 + (symmetric and i == j)), tile[0].undefined // twice
    tile = np.ascontiguousarray(tile, np.float32)
    distance_store.write_chunk(data / name, i, j, shape, (tile[top : top + 64] for top in range(0, len(tile), 64)))
    if symmetric and i != j:
        distance_store.write_chunk(data / name, j, i, shape, transposed_bands(tile))
    for place in {(i, j), (j, i) if symmetric else (i, j)} if lasting else ():
        start_flushing(distance_store.chunk_path(data / name, *place), keep=keep)
    return count_undefined(tile, symmetric and i == j)


def _read_strip(data: Path, name: str, rows: range, width: int, shape: tuple[int, int], _band: int) -> NDArray[Any]:
    return distance_store.read_strip(data / name, rows, width, shape)


def _format_strip(
    _: "Device | None",
    strip: NDArray[np.float32],
    labels: Labels,
    top: int,
    height: int,
    form: str,
    separator: bytes,
    decimals: int,
) -> NDArray[np.uint8]:
    if form == "molten":
        chosen = np.indices(strip.shape).reshape(2, -1).T + np.array([top, height])
        return format_lines(labels, chosen, strip.reshape(-1, 1), separator, decimals)
    if form in _PHYLIP and not strip.max() < np.inf:  # as in dnadist
        strip = np.where(np.isfinite(strip), strip, np.float32(-1))
    chosen = top + np.arange(len(strip))[:, None]
    return format_lines(labels, chosen, strip, separator, decimals, top if form == "lower" else None)


def _write_store(tiling: Distances, output: Output, saved: Checkpoint) -> list[int]:
    matrix = _SavedMatrix(tiling, output, saved)
    undefined, _ = matrix.compute()
    summary = {"rows": len(tiling.rows), "columns": len(tiling.columns), "model": tiling.model_name}
    summary |= {"saturated_pairs": undefined[0], "pairs_without_overlap": undefined[1]}
    sources: list[Any] = [{"name": tiling.name}]
    options: dict[str, Any] = {}
    if isinstance(tiling, Tiling):
        sources = [file for side in tiling.sides for file in side.origin.files or [{"name": side.origin.name}]]
        options = tiling.model.options()
        options |= {name: f"digest {digest(options[name])}" for name in options.keys() & {"weights", "categories"}}
    stamp = DISTANCES.stamp(summary, sources, model=tiling.model_name, **options)
    distance_store.write_metadata(matrix.folder, tiling.rows, tiling.columns, matrix.chunk, stamp)
    publish(matrix.folder, output.path)
    return undefined


def _cells(distances: Distances, separator: bytes) -> tuple[list[bytes], list[bytes]]:
    """The labels of the rows and of the columns."""
    rows, columns = (
        [text_cell(str(x), separator) for x in axis.tolist()] for axis in (distances.rows, distances.columns)
    )
    return rows, columns


def _write_table(tiling: Distances, output: Output, saved: Checkpoint) -> list[int]:
    matrix, (rows, columns) = _SavedMatrix(tiling, output, saved), _cells(tiling, separator := output.separator)
    with ordered_output(output.path) as file:
        if output.format == "molten":
            return matrix.write_text(file, b"", [*(row + separator for row in rows), *columns])
        return matrix.write_text(file, separator.join([b"", *columns]) + b"\n", rows)


def _write_phylip(tilings: Iterable[Distances], output: Output, saved: Checkpoint) -> list[int]:
    undefined, key, known = np.zeros(2, int), dict[str, str](), dict[tuple[str, ...], list[str]]()
    with ordered_output(output.path) as file:
        matrix, key_file = None, names_path(output.path, output.strict_names)
        for tiling in tilings:
            if (whole := tuple(map(str, tiling.rows.tolist()))) not in known:
                known[whole] = phylip_names(whole, output.strict_names, key_file)
                key |= zip(known[whole], whole, strict=True)
            labels = [name.encode().ljust(NAME_WIDTH) for name in known[whole]]
            matrix, earlier = _SavedMatrix(tiling, output, saved), matrix
            if earlier and earlier.folder != matrix.folder:
                remove(earlier.folder)
            undefined += matrix.write_text(file, b"%5d\n" % len(labels), labels)
        if key_file:
            with open_output(key_file) as listing:
                listing.writelines(b"%s\t%s\n" % (x.encode(), text_cell(y, TAB)) for x, y in key.items())
    if any(len(name.encode()) > NAME_WIDTH for name in key):
        log.info("names over ten characters are written whole. For PHYLIP's own programs, use --strict-names.")
    return list(undefined)


def _write_pairs(distances: Distances, output: Output, saved: Checkpoint, limit: float) -> list[int]:
    """The pairs are found first, so that the text can be cut into parts of about one size."""
    resume_tiles(distances, saved)
    grid, separator = distances.grid, output.separator
    tiles = {(i, j): pairs_task(distances, i, j, limit) for i, j in grid}
    graph = distances.graph() | graph_of(tiles.values())
    counts = _computed(graph, *saved.spill(graph, [tile.key for tile in tiles.values()], _count_pairs))
    sizes = {place: size for place, (size, _) in zip(tiles, counts, strict=True)}

    rows, columns = _cells(distances, separator)
    labels = DataNode(f"labels-{os.urandom(16).hex()}", Labels.of([*(row + separator for row in rows), *columns]))
    parts: list[Any] = [separator.join(name.encode() for name in COLUMNS) + b"\n"]
    for i in range(grid.blocks[0]):
        if keys := [tiles[i, j].key for j in grid.partners(i) if sizes[i, j]]:
            span = grid.span(0, i)
            step = max(min(len(span) * _STRIP_LINES // sum(sizes[i, j] for j in grid.partners(i)), len(span)), 1)
            for start in span[::step]:
                found = saved.load_parts(keys, _pairs_in_rows, start, start + step)
                style = separator, output.decimals_for(distances)
                parts.append(Task(None, _format_pairs, found, labels.ref(), len(rows), *style))
    with ordered_output(output.path) as file:
        _computed(graph := graph_of([labels]), file.append(graph, parts))
    return [sum(column) for column in zip(*(undefined for _, undefined in counts), strict=True)]


def _count_pairs(found: TilePairs) -> tuple[int, tuple[int, int]]:
    return len(found.pairs.a), found.undefined


def _pairs_in_rows(found: TilePairs, start: int, stop: int) -> Pairs:
    return found.pairs.take(np.arange(*found.pairs.a.searchsorted(np.array([start, stop], np.uint32))))


def _format_pairs(
    tiles: list[Pairs], labels: Labels, height: int, separator: bytes, decimals: int
) -> NDArray[np.uint8]:
    a, b, distance = in_order(tiles)
    return format_lines(labels, np.column_stack([a, b + np.int64(height)]), distance[:, None], separator, decimals)
