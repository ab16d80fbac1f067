"""Writes a search's outputs. Tasks rank, print, compress and write a page each, so that few hits are held at once."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Graph, List, Task, TaskRef
from gpubio.graph.resume import resuming
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.graph.writing import ordered_output, parquet_output
from gpubio.io.files import delimited
from gpubio.io.files.output import is_stream
from gpubio.runtime import threads
from gpubio.search.formats import frames
from gpubio.search.formats.common import Printing
from gpubio.search.hits import HitChunk, merge
from gpubio.search.inputs import Inputs
from gpubio.search.job import Job
from gpubio.search.outputs import FORMATS, TABLES, File, Outputs
from gpubio.search.pages import PAGE_BYTES, Outline, Page, Sizes, outline, paginate, scores_first
from gpubio.search.plan import Hardware, listed, merged, plan_search
from gpubio.search.ranking import QueryTotals, Ranking, Selection, added_up, rank, totals_of

MOST_SPILLED_CHUNKS = 256  # a page may need a part of each
_MOST_OPEN_FILES = 64


@dataclass(frozen=True)
class FinishedSearch:
    """Sorted chunks of hits, in memory or on disk."""

    inputs: Inputs
    selections: tuple[Selection, ...]
    outlines: list[Outline]
    # Given chunks' numbers, a function and its arguments: a task that lists ``function(chunk, *arguments)``.
    for_each: Callable[..., Task]
    placement: Placement | None  # None if they are in this process's memory, so that a cluster would be of no use
    token: str = field(default_factory=lambda: os.urandom(16).hex())

    @classmethod
    def in_memory(cls, chunk: HitChunk, inputs: Inputs, selections: tuple[Selection, ...]) -> "FinishedSearch":
        def for_each(numbers: list[int], function: Callable[..., Any], *arguments: Any) -> Task:
            return List(*(Task(None, function, chunk, *arguments) for _ in numbers))

        return cls(inputs, selections, [outline(chunk)], for_each, None)

    def ranking(self, graph: Graph, page: Page, aligned: bool, lists_queries: bool) -> Task:
        """A task's argument. What it shares with other pages goes into `graph`."""
        inputs = DataNode(f"inputs-{self.token}", self.inputs)
        graph[inputs.key] = inputs
        own, totals = page.queries, None
        chunks = [
            at
            for at, each in enumerate(self.outlines)
            if each.queries.start < own.stop and own.start < each.queries.stop
        ]
        if page.is_part:
            totals = TaskRef((f"totals-{self.token}", own.start))
            parts = self.for_each(chunks, totals_of, own.start, inputs.ref(), self.selections)
            graph[totals.key] = Task(totals.key, added_up, parts)
        is_first = own.start == self.inputs.first_query[page.database]
        queries = own if lists_queries else own[: int(is_first)]
        parts = self.for_each(chunks, HitChunk.between, page.start, page.stop, aligned)
        return Task(None, _rank_parts, parts, inputs.ref(), self.selections, queries, totals)

    def printing(self, function: Callable[..., Any], *arguments: Any) -> Task:
        """The task that makes a page's bytes."""
        if self.placement is None:
            return Task(None, function, *arguments)
        work = Work("print", 1, self.placement, 16 * PAGE_BYTES, unit="pages")
        return work_task(None, work, _call, function, *arguments)

    def compute(self, graph: Graph, *results: Any) -> list[Any]:
        key = f"output-{os.urandom(16).hex()}"
        graph[key] = Task(key, list, List(*results))
        options = {"scheduler": "threads"} if self.placement is None and threads.cluster_threads() else {}
        return Lazy[list[Any]](graph, key).compute(**options)


def search_to_files(job: Job, selections: tuple[Selection, ...], outputs: Outputs) -> None:
    """Search for no more than the outputs print. Hits wait on disk beside the first file, where a rerun finds them."""
    details, here = outputs.details(), Hardware.for_job(job)
    plan = plan_search(job, details, here, token := digest(job.identity, details, *here, "written"))
    if len(plan.chunks) == 1:
        plan.graph[token] = Task(token, list, List(plan.inputs, TaskRef(plan.chunks[0])))
        inputs, chunk = Lazy[Any](plan.graph, token).compute()
        write(FinishedSearch.in_memory(chunk, inputs, selections), outputs)
        return
    beside = next((file.path for file in outputs.files if not is_stream(file.path)), None)
    with resuming(beside, job.identity, details) as saved:
        if (first := saved.setting("hardware", here)) != here:
            plan = plan_search(job, details, first, token := digest(job.identity, details, *first, "written"))
        keys = merged(plan.graph, plan.chunks, MOST_SPILLED_CHUNKS, token)
        last = f"hits-{(run := os.urandom(16).hex())}"
        spilled = listed(plan.graph, saved.spill(plan.graph, keys, outline), run)
        plan.graph[last] = Task(last, list, List(plan.inputs, spilled))
        inputs, outlines = Lazy[Any](plan.graph, last).compute()

        def for_each(numbers: list[int], function: Callable[..., Any], *arguments: Any) -> Task:
            return saved.load_parts([keys[number] for number in numbers], function, *arguments)

        try:
            write(FinishedSearch(inputs, selections, outlines, for_each, job.placement), outputs)
            return
        except BrokenPipeError as error:  # its reader has had enough, so there is nothing to resume
            unread = error
    raise unread


def write(search: FinishedSearch, outputs: Outputs) -> None:
    """Of files that are open together, none appears unless all could be written.

    They are finished before anything goes to standard output, whose reader may stop early.
    """
    pages = {format: _pages(search, outputs, format) for format in {file.format for file in outputs.files}}
    files = sorted(
        (file for file in outputs.files if os.fspath(file.path) != "-"), key=lambda file: is_stream(file.path)
    )
    rounds = [files[start : start + _MOST_OPEN_FILES] for start in range(0, len(files), _MOST_OPEN_FILES)]
    for some in [*rounds, *([file] for file in outputs.files if file not in files)]:
        with ExitStack() as opened:
            graph, sizes = Graph(), []
            for file in some:
                if file.table_format == "parquet":
                    tables = _arrow_tables(graph, search, outputs, file, pages[file.format])
                    sizes.append(opened.enter_context(parquet_output(file.path, graph, tables)))
                else:
                    output = opened.enter_context(ordered_output(file.path))
                    sizes.append(output.append(graph, _parts(graph, search, outputs, file, pages[file.format])))
            search.compute(graph, *sizes)


def as_text(search: FinishedSearch, outputs: Outputs) -> str:
    """What `write` would put in the one file of `outputs`."""
    graph, (file,) = Graph(), outputs.files
    parts = search.compute(graph, *_parts(graph, search, outputs, file, _pages(search, outputs, file.format)))
    pieces = (piece for part in parts for piece in (part if isinstance(part, list) else [part]))
    return b"".join(pieces).decode(errors="surrogateescape")


def _pages(search: FinishedSearch, outputs: Outputs, format: str) -> list[list[Page]]:
    sizes, parts_queries = FORMATS[format].sizes, FORMATS[format].parts_queries
    if not outputs.prints_alignments(format):
        sizes = Sizes(*sizes[:3], 0)
    if format == "report" and outputs.alignment_file(0) is not None:  # it says how many domains that file has
        parts_queries = False
    pages = paginate(search.outlines, search.inputs.first_query, sizes, parts_queries)
    return list(map(scores_first, pages)) if format == "report" else pages


def _parts(
    graph: Graph, search: FinishedSearch, outputs: Outputs, file: File, pages: list[list[Page]]
) -> Iterator[Task | bytes]:
    format, style = FORMATS[file.format], outputs.style
    if file.format in TABLES:
        yield delimited.line(frames.column_names(file.format, outputs.options), file.separator)
    for database in file.databases:
        yield format.opening(search.inputs, database, style).encode(errors="surrogateescape")
        for page in pages[database]:
            aligned = outputs.prints_alignments(file.format) and page.domains
            printing = Printing(page, style, file.separator, outputs.alignment_file(database))
            yield search.printing(format.page, search.ranking(graph, page, aligned, format.sizes.query > 0), printing)
        yield format.closing(search.inputs, database, style).encode(errors="surrogateescape")


def _arrow_tables(
    graph: Graph, search: FinishedSearch, outputs: Outputs, file: File, pages: list[list[Page]]
) -> Iterator[Task]:
    for database in file.databases:
        for page in pages[database]:
            ranking = search.ranking(graph, page, outputs.prints_alignments(file.format), False)
            yield search.printing(_arrow_table, file.format, ranking)


def _call(_device: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _arrow_table(table: str, ranking: Ranking) -> Any:
    return frames.as_arrow(frames.table_of(table, ranking))


def _rank_parts(
    parts: Iterable[HitChunk],
    inputs: Inputs,
    selections: Sequence[Selection],
    listed: range,
    totals: QueryTotals | None,
) -> Ranking:
    return rank(merge([HitChunk(inputs.scans), *parts]), inputs, selections, listed, totals)
