"""Finds correlated pairs straight to a file or a store, in bounded memory."""

import logging
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import dask.config
import dask.system
import numpy as np

from gpubio.coabundance.correlation import tiling_of
from gpubio.coabundance.merging import merges
from gpubio.coabundance.tables import Table
from gpubio.coabundance.tiles import Found, Method, Question, Tiling, load_block, report_unused, search_tile
from gpubio.errors import GpubioError, UsageError, import_extra
from gpubio.graph.checkpoint import checkpoint, read_tile, tile_path
from gpubio.graph.work import DeviceChoice
from gpubio.io.files.output import check_outputs, format_suffix, is_stream, open_output
from gpubio.io.files.scratch import write_whole
from gpubio.io.files.source import PathLike
from gpubio.io.stores.store import check_replaceable
from gpubio.io.tables import pair_files
from gpubio.limits import size_text
from gpubio.runtime.execution import parallelism
from gpubio_kernels.coabundance.arrays import Pairs

log = logging.getLogger(__name__)
T = TypeVar("T")
FORMATS = ("tsv", "csv", "parquet", "zarr")
_TILE_BYTES_PER_PAIR = 6
_SPARE_BYTES = 1 << 24
_PROCESS_BYTES = 300_000_000
_WRITTEN_BYTES_PER_SECOND = 5e8


@dataclass(frozen=True)
class Output:
    path: PathLike
    format: str

    @classmethod
    def of(cls, path: PathLike, format: str | None, inputs: Iterable[Any]) -> "Output":
        """Settle the format, and refuse what cannot be written, before any work."""
        suffix = format_suffix(path).lstrip(".")
        format = format or (suffix if suffix in FORMATS else "tsv")
        if format not in FORMATS:
            raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}.")
        if format == "zarr":
            check_replaceable(path)
        elif Path(path).is_dir():
            raise GpubioError(f"{path}: cannot be written: it is a folder.")
        if format == "parquet":
            import_extra("pyarrow", "parquet", "Parquet output")
        files = [file for source in inputs for file in (source._files if isinstance(source, Table) else [source])]
        check_outputs(
            [path], [file for file in files if isinstance(file, str | os.PathLike)], also=[".zarr", ".parquet"]
        )
        return cls(path, format)

    def bytes_per_pair(self, tiling: Tiling) -> float:
        if self.format in ("zarr", "parquet") or format_suffix(self.path) != Path(self.path).suffix.lower():
            return 12 if self.format == "zarr" else 8  # what compresses varies
        names = (table.genes[:: len(table) // 1000 + 1] for table in tiling.tables)
        return 11 + sum(len("".join(some)) / len(some) for some in names)


def write_correlations(
    table: Any,
    path: PathLike,
    *,
    method: Method = "pearson",
    threshold: float | None = None,
    absolute: bool = False,
    top: int | None = None,
    against: Any = None,
    format: str | None = None,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> int:
    """Write the pairs that `correlate` finds, and return their number. If the run is killed, the same call resumes it.

    The format is ``"tsv"``, ``"csv"``, ``"parquet"`` or ``"zarr"``. By default it follows the path's suffix.
    """
    output = Output.of(path, format, [table, against])
    return write_pairs(
        tiling_of(table, against, Question.of(method, threshold, absolute, top), device, workers), output
    )


def write_pairs(tiling: Tiling, output: Output) -> int:
    tiling.warn_of_chance()
    each = 0 if is_stream(output.path) else output.bytes_per_pair(tiling)
    with checkpoint(output.path, tiling, "pairs") as saved:
        kept = sum(counts[0] for counts in saved.done.values())
        expected = max(tiling.expected_pairs, kept)
        _check_room(saved.data, expected * each + (_saved_pairs(tiling) - kept) * _TILE_BYTES_PER_PAIR, expected)
        count, unused = saved.complete(tiling.task, _save_tile, tiling.triangle, wave=tiling.wave)
        report_unused(unused, tiling.shape[0], tiling.tables[0]._cause_of_unused)
        if tiling.question.top:
            count = sum(len(merge().r) for merge in _saved_merges(tiling, saved.data))
        _check_room(saved.data, count * each, count)
        _write(tiling, output, _saved_merges(tiling, saved.data), count)
    log.info(f"found {count:,} pair{'s' * (count != 1)}")
    return count


def _saved_pairs(tiling: Tiling) -> int:
    """Each tile keeps its own best pairs."""
    return min(tiling.expected_pairs * (tiling.grid.blocks[1] if tiling.question.top else 1), tiling.all_pairs)


def _check_room(folder: Path, needed: float, pairs: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise GpubioError(
            f"about {pairs:,} pairs need {size_text(needed)} more in {folder.parents[2]}, "
            f"but only {size_text(free)} is free. "
            "Raise the threshold, leave out rare genes with --min-prevalence, or write to another disk."
        )


def _save_tile(data: Path, i: int, j: int, found: Found, triangle: bool) -> tuple[int, int]:
    pairs = found.pairs
    parts = [part.view(np.uint8) for part in (pairs.starts, pairs.r, pairs.columns)]
    _check_room(data, sum(map(len, parts)) + _SPARE_BYTES, len(pairs.r))
    write_whole(tile_path(data, i, j), parts)
    return len(pairs.r), found.unused_rows if j == (i if triangle else 0) else 0


def _saved_merges(tiling: Tiling, data: Path) -> Iterator[Callable[[], pair_files.Batch]]:
    def tile(i: int, j: int) -> Pairs:
        content = read_tile(data, i, j)
        starts = np.frombuffer(content, np.int64, len(tiling.grid.span(0, i)) + 1)
        r = np.frombuffer(content, np.float32, starts[-1], starts.nbytes)
        return Pairs(starts, np.frombuffer(content, np.uint16, starts[-1], starts.nbytes + r.nbytes), r)

    return merges(tiling.grid, tiling.question, tile)


def _in_turn(jobs: Iterable[Callable[[], Any]], finish: Callable[[Any], T]) -> Iterator[T]:
    """``finish(job())`` for each job in order, with a few computed ahead on other threads."""
    threads = min(dask.config.get("num_workers", None) or dask.system.CPU_COUNT, 8)
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            pending.append(pool.submit(lambda job: finish(job()), job))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _write(tiling: Tiling, output: Output, jobs: Iterable[Callable[[], pair_files.Batch]], count: int) -> None:
    rows, columns = (table.genes for table in tiling.tables)
    if output.format == "zarr":
        sources = [table._source for table in tiling.tables[: 2 - tiling.alone]]
        parameters = vars(tiling.question) | dict(tiling.tables[0]._steps)
        stamp = pair_files.PAIRS.stamp({"pairs": count, "genes": len(rows)}, sources, **parameters)
        names: dict[str, Sequence[str]] = {"gene": rows} if tiling.alone else {"gene": rows, "profile": columns}
        pair_files.write_store(output.path, _in_turn(jobs, lambda batch: batch), count, names, stamp)
        return
    with open_output(output.path) as stream:
        if output.format == "parquet":
            pair_files.write_parquet(stream, _in_turn(jobs, lambda batch: batch), rows, columns)
            return
        separator = b"\t" if output.format == "tsv" else b","
        stream.write(separator.join(name.encode() for name in pair_files.COLUMNS) + b"\n")
        for text in _in_turn(jobs, pair_files.text_formatter(rows, columns, separator)):
            stream.write(text)


def estimate(tiling: Tiling, output: Output) -> dict[str, str]:
    """What a run would take, from the plan's sample of genes and one tile that is computed and timed here."""
    tiling.warn_of_chance()
    grid, question, reads = tiling.grid, tiling.question, len(tiling.inputs())
    j = grid.blocks[1] // 2 if grid.blocks[1] > 2 else 0
    diagonal, spans = tiling.alone and not j, (grid.span(0, 0), grid.span(1, j))
    start = time.thread_time()
    sides = list(zip(tiling.tables, spans, strict=True))[: 2 - diagonal]
    blocks = [load_block(table._path, table._slab(span), question) for table, span in sides]
    reading = (time.thread_time() - start) / len(blocks) * reads
    start = time.thread_time()
    search_tile(None, blocks[0], None if diagonal else blocks[1], question)
    share = len(spans[0]) * len(spans[1]) / (1 + (diagonal and tiling.triangle)) / max(tiling.all_pairs, 1)
    searching = (time.thread_time() - start) / share
    size, saved = tiling.expected_pairs * output.bytes_per_pair(tiling), _saved_pairs(tiling) * _TILE_BYTES_PER_PAIR
    threads = min(parallelism(), len(grid))
    seconds = 1 + (reading + searching) / threads + (size + saved) / _WRITTEN_BYTES_PER_SECOND
    memory = _PROCESS_BYTES + tiling.held_bytes()[0] + threads * tiling.working_bytes()
    return {
        "comparisons": f"{tiling.all_pairs:,}",
        "tasks": f"{reads + 2 * len(grid):,}, for {len(grid):,} tiles of side {grid.edge:,}",
        "pairs": f"about {float(f'{tiling.expected_pairs:.2g}'):,.0f}",
        "output size": f"about {size_text(size)}, and {size_text(saved)} more during the run",
        "memory": f"about {size_text(memory)}",
        "time": f"about {_duration(seconds)} on {threads} CPU thread{'s' * (threads != 1)} like this one",
    }


def _duration(seconds: float) -> str:
    unit, length = ("h", 3600) if seconds > 7200 else ("min", 60) if seconds > 120 else ("s", 1)
    return f"{seconds / length:,.0f} {unit}"
