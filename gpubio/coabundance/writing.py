"""Finds correlated pairs straight to a file or a store, in bounded memory, and estimates what that will take."""

import logging
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from gpubio.coabundance import tasks
from gpubio.coabundance.abundances import Names
from gpubio.coabundance.options import PairFormat, check_choice
from gpubio.coabundance.plan import PairPlan
from gpubio.coabundance.results import report_unused
from gpubio.coabundance.tiles import PairTiling
from gpubio.errors import GpubioError, import_extra
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import List, Task
from gpubio.graph.resume import resuming
from gpubio.graph.tasks import file_task
from gpubio.graph.work import Placement
from gpubio.graph.writing import in_turn, ordered_output, parquet_output
from gpubio.io.files.output import check_outputs, choose_format, compression_of, is_stream
from gpubio.io.files.paths import PathLike
from gpubio.io.stores.store import check_replaceable, create_store
from gpubio.io.tables import pair_files
from gpubio.limits import size_text
from gpubio.runtime.threads import parallelism

log = logging.getLogger(__name__)
_SUFFIXES = {f".{name}": name for name in get_args(PairFormat)}
_TILE_BYTES_PER_PAIR = 6
_PROCESS_BYTES = 300_000_000
_WRITTEN_BYTES_PER_SECOND = 5e8


@dataclass(frozen=True)
class PairOutput:
    path: PathLike
    format: str

    @classmethod
    def of(cls, path: PathLike, format: PairFormat | None, inputs: Iterable[PathLike]) -> "PairOutput":
        """Settle the format, and refuse what cannot be written, before any work."""
        check_outputs([path], inputs, also=[".zarr", ".parquet"])
        check_choice("the format", chosen := choose_format(path, _SUFFIXES, "tsv", format), PairFormat)
        if chosen == "zarr":
            check_replaceable(path)
        elif Path(path).is_dir():
            raise GpubioError(f"{path}: cannot be written: it is a folder.")
        if chosen == "parquet":
            import_extra("pyarrow", "parquet", "Parquet output")
        return cls(path, chosen)

    def bytes_per_pair(self, tiling: PairTiling, name_bytes: float = 4) -> float:
        p_values = 2 * bool(tiling.options.adjust)
        if self.format in ("zarr", "parquet") or compression_of(self.path):
            return (12 if self.format == "zarr" else 8) + 8 * p_values  # what compresses varies
        return 2 * name_bytes + (60 + 35 * p_values if self.format == "graphml" else 11 + 10 * p_values)


def write_pairs(tiling: PairTiling, placement: Placement, output: PairOutput) -> int:
    tiling.warn_of_chance()
    tables = [table.lasting_identity() for table in tiling.tables]
    repeatable = not any(table.is_foreign for table in tiling.tables)
    with resuming(output.path, "pairs", tiling.identity, tables, repeatable=repeatable) as saved:
        tiling.grid = replace(tiling.grid, edge=saved.setting("edge", tiling.grid.edge))
        if tiling.is_surveyed:
            _check_room(saved.data, tiling, 0 if is_stream(output.path) else output.bytes_per_pair(tiling))
        write = {"zarr": _write_store, "parquet": _write_parquet}.get(output.format, _write_text)
        count, genes, used = write(PairPlan(tiling, placement, saved), output)
    report_unused(genes, used, tiling.tables[0].cause_of_unused)
    log.info(f"found {count:,} pair{'s' * (count != 1)}")
    return count


def _saved_pairs(tiling: PairTiling) -> int:
    """Each tile keeps its own best pairs."""
    return min(tiling.expected_pairs * (tiling.grid.blocks[1] if tiling.options.top else 1), tiling.all_pairs)


def _check_room(data: Path, tiling: PairTiling, bytes_per_pair: float) -> None:
    kept = sum(file.stat().st_size for file in data.parent.rglob("*"))
    needed = tiling.expected_pairs * bytes_per_pair + max(_saved_pairs(tiling) * _TILE_BYTES_PER_PAIR - kept, 0)
    if needed > (free := shutil.disk_usage(data).free):
        raise GpubioError(
            f"about {tiling.expected_pairs:,} pairs need {size_text(needed)} more in {data.parents[2]}, "
            f"but only {size_text(free)} is free. "
            "Raise the threshold, leave out rare genes with --min-prevalence, or write to another disk."
        )


def _run(plan: PairPlan, *wanted: Any) -> list[Any]:
    """The number of genes and of those that vary, and what else is `wanted`."""
    results = List(Task(None, len, plan.names[0]), plan.varying, *wanted)
    last = plan.add(f"written-{os.urandom(8).hex()}", list, results)
    genes, varying, *others = Lazy[list[Any]](plan.graph, last.key).compute()
    return [genes, varying[0], *others]


def _write_text(plan: PairPlan, output: PairOutput) -> tuple[int, int, int]:
    measures, options = plan.headings[2:], plan.tiling.options
    head: Task | bytes
    if output.format == "graphml":
        linked = plan.fold("linked", tasks.with_genes, [np.zeros(0, np.uint32)] * 2, plan.batches())
        head, end = (
            Task(None, _graphml_start, linked, List(*plan.names), measures, bool(options.top)),
            pair_files.GRAPHML_END,
        )
        lines = plan.add("graphml", pair_files.graphml_formatter, *plan.names, measures)
    else:
        separator = b"\t" if output.format == "tsv" else b","
        head, end = separator.join(heading.encode() for heading in plan.headings) + b"\n", b""
        lines = plan.add(output.format, pair_files.text_formatter, *plan.names, separator, len(measures) - 1)
    parts = [Task(None, pair_files.Lines.__call__, lines, columns) for columns in plan.columns()]
    with ordered_output(output.path) as out:
        genes, used, count, _ = _run(plan, plan.count(), out.append(plan.graph, [head, *parts, *[end][: len(end)]]))
    return count, genes, used


def _graphml_start(linked: Sequence[Any], names: Sequence[Names], measures: Sequence[str], directed: bool) -> bytes:
    genes = [side[row] for side, rows in zip(names, linked, strict=True) for row in rows.tolist()]
    return pair_files.graphml_start(genes, measures, directed)


def _write_parquet(plan: PairPlan, output: PairOutput) -> tuple[int, int, int]:
    names = [plan.add(plan.key("arrow-names", axis), pair_files.arrow_names, x) for axis, x in enumerate(plan.names)]
    tables = [Task(None, pair_files.as_arrow, plan.headings, *names, columns) for columns in plan.columns()]
    with parquet_output(output.path, plan.graph, tables, use_dictionary=plan.headings[:2]) as rows:
        genes, used, count = _run(plan, rows)
    return count, genes, used


def _write_store(plan: PairPlan, output: PairOutput) -> tuple[int, int, int]:
    tiling, headings = plan.tiling, plan.headings
    with create_store(output.path) as group:
        folder = os.fspath(group.store.root)  # type: ignore[attr-defined]

        def append(key: Any, *args: Any) -> Task:
            return file_task(key, folder, pair_files.append_to_store, headings, *args)

        last = in_turn(plan.graph, pair_files.begin_store(folder, headings), plan.columns(), append)
        genes, used, end, *names = _run(plan, last, *plan.names[: 2 - tiling.alone])
        pair_files.finish_store(group, headings, end, dict(zip(("gene", "profile"), names, strict=False)))
        sources = [table.source for table in tiling.tables[: 2 - tiling.alone]]
        parameters = vars(tiling.options) | dict(tiling.tables[0].steps)
        group.update_attributes(pair_files.PAIRS.stamp({"pairs": end.pairs, "genes": genes}, sources, **parameters))
    return end.pairs, genes, used


def estimate(tiling: PairTiling, output: PairOutput) -> dict[str, str]:
    """What a run would take, from the plan's sample of genes and one tile that is computed and timed here."""
    tiling.warn_of_chance()
    grid, options, held = tiling.grid, tiling.options, tiling.held_blocks()[0]
    reads = sum(len(grid.partners(top)) for top in range(0, grid.blocks[0], held)) + (not tiling.alone) * grid.blocks[0]
    j = grid.blocks[1] // 2 if grid.blocks[1] > 2 else 0
    diagonal, spans = tiling.alone and not j, (grid.span(0, 0), grid.span(1, j))
    start = time.thread_time()
    sides = list(zip(tiling.tables, spans, strict=True))[: 2 - diagonal]
    blocks = [table.call(span, tasks.load_genes, options) for table, span in sides]
    reading = (time.thread_time() - start) / len(blocks) * reads
    start = time.thread_time()
    tile = tasks.search_tile(None, blocks[0], None if diagonal else blocks[1], options)
    share = grid.pairs(0, j) / max(tiling.all_pairs, 1)
    searching = (time.thread_time() - start) / share
    if not (tiling.is_surveyed or options.top):
        tiling.density = len(tile.pairs.r) / grid.pairs(0, j)
    some = [str(name) for table in tiling.tables for name in table.names("gene")[:: len(table) // 1000 + 1]]
    size = tiling.expected_pairs * output.bytes_per_pair(tiling, len("".join(some)) / len(some))
    threads, saved = min(parallelism(), len(grid)), _saved_pairs(tiling) * _TILE_BYTES_PER_PAIR
    seconds = 1 + (reading + searching) / threads + (size + saved) / _WRITTEN_BYTES_PER_SECOND
    memory = _PROCESS_BYTES + tiling.held_bytes() + threads * tiling.working_bytes()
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
