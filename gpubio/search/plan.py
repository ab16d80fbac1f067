"""Cuts a search into tasks: groups of profiles against spans of sequence chunks."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.profiles.library import ProfileRecords, profile_records
from gpubio.io.profiles.pressed import Pressed
from gpubio.io.sequences import sequence_store
from gpubio.io.sequences.chunks import Chunk, even_runs
from gpubio.io.sequences.sets import ChunkedSequences, chunked
from gpubio.search import hits, tasks
from gpubio.search.inputs import Inputs, LazyInput, Numbers, describe
from gpubio.search.options import Details, Mode, Options
from gpubio.search.targets import digitise

# A task of the usual size takes a fast core about a third of a second. Small jobs are cut finer, to use every core,
# and large ones coarser, to keep the graph small.
USUAL_CELLS, FEWEST_CELLS, MOST_TASKS, TASKS_PER_THREAD = 2e10, 5e8, 15_000, 8
# The filters' table for a usual group fits the second-level cache.
USUAL_NODES, FEWEST_NODES, MOST_NODES = 8192, 4096, 65_536
FEW_RESIDUES, MOST_RESIDUES, MOST_PAIRS = 4 << 20, 4 << 20, 16 << 20
# What a cell costs beyond SSV's work if it reaches Forward, and how many pairs of a task may pass that by chance.
FORWARD_COST, MOST_CHANCE_HITS = 100, 4096
# A store that is larger than this is read again for each group, so that it is never all in memory.
MOST_SHARED_RESIDUES = 48 << 20
FAN_IN = 16
_LAZY_NODES, _LAZY_RESIDUES, _LAZY_SEQUENCES = 8192, 4 << 20, 10_000  # what an input of unknown size is cut as


@dataclass(frozen=True)
class Job:
    """A search, with its inputs read and checked unless they are lazy."""

    mode: Mode
    options: Options
    library: ProfileRecords | LazyInput
    sequences: ChunkedSequences | LazyInput
    inputs: Inputs | None  # if neither is lazy
    placement: Placement

    @property
    def identity(self) -> str:
        """Equal for jobs that find the same hits, wherever they run."""
        databases = self.inputs and self.inputs.first_sequence
        return digest(self.mode, self.options, self.library.identity, self.sequences.identity, databases)

    @property
    def paths(self) -> list[str]:
        """The files that it reads."""
        sides = (self.library, self.sequences)
        return [path for side in sides if not isinstance(side, LazyInput) for path in side.paths]


class Plan(NamedTuple):
    graph: Graph
    inputs: TaskRef
    chunks: list[Key]  # of hits; those that are near in the list have the same profiles


def plan_search(job: Job, details: Details, threads: int, token: str) -> Plan:
    """The graph for so many `threads`. `token` tells its keys from those of any other."""
    library, sequences, placement, graph = job.library, job.sequences, job.placement, Graph()
    inputs = _add_inputs(graph, job, token)
    nodes = np.array([_LAZY_NODES] if isinstance(library, LazyInput) else [each.length for each in library.headers])
    costs, counts = np.array([[_LAZY_RESIDUES], [_LAZY_SEQUENCES]])
    if not isinstance(sequences, LazyInput):
        costs, counts = sequences.costs(), sequences.index[:, sequence_store.SEQUENCES]
    filters, kept_share = job.options.filters(), _share_after_screening(job)
    groups, spans, cells_each = _cut(nodes * (kept_share or 1), costs, 1 + FORWARD_COST * filters.viterbi, threads)
    spans = [range(len(costs))] if kept_share else spans
    shared = not isinstance(getattr(sequences, "content", None), str) or costs.sum() <= MOST_SHARED_RESIDUES
    chunks: list[Key] = []

    for g, group in enumerate(groups):
        size, prepared = (
            int(nodes[group.start : group.stop].sum() * (kept_share or 1)),
            (f"prepare-profiles-{token}", g),
        )
        # The longest sequences come first: a task with many of their domains should not be the last to finish.
        for s, span in enumerate(reversed(spans)):
            targets = (f"digitise-{token}", s) if shared else (f"digitise-{token}", g, s)
            if targets not in graph:
                read = _read_sequences((f"read-sequences-{token}", *targets[1:]), sequences, span, token)
                graph |= {read.key: read, targets: Task(targets, digitise, read.ref(), inputs, details)}
            if prepared not in graph:
                profiles = _read_profiles(graph, job, group, TaskRef(targets) if kept_share else None, inputs, token)
                key = digest(library.identity, group, kept_share and token)
                work = Work("prepare profiles", size, placement, memory=2000 * size, unit="nodes")
                graph[prepared] = work_task(prepared, work, tasks.prepare, *profiles, key, inputs)

            cost, pairs = int(costs[span.start : span.stop].sum()), len(group) * counts[span.start : span.stop].sum()
            by_hits = min(
                math.ceil(pairs * filters.forward / MOST_CHANCE_HITS), MOST_TASKS // len(groups) // len(spans)
            )
            parts = max(1, round(size * cost / cells_each), math.ceil(pairs / MOST_PAIRS), by_hits)
            cells, memory = size * cost / parts, 600 * size + 4 * cost
            for part in range(parts):
                filtered, defined = (f"filter-{token}", g, s, part), (f"domains-{token}", g, s, part)
                work = Work("filter", cells, placement, memory + (32 << 20), gpu=True, unit="cells")
                share = TaskRef(targets), (part, parts), f"{token}-{s}", job.mode == "hmmscan" and g == 0
                graph[filtered] = work_task(
                    filtered, work, tasks.filter_chunk, TaskRef(prepared), *share, inputs, details
                )
                work = Work("domains", cells, placement, memory + (160 << 20), gpu=not job.options.exact)
                graph[defined] = work_task(
                    defined, work, tasks.define_domains, TaskRef(prepared), TaskRef(filtered), inputs, details
                )
                chunks.append(defined)
    return Plan(graph, inputs, chunks)


def merged(graph: Graph, chunks: list[Key], most: int, token: str) -> list[Key]:
    """Add tasks that merge neighbours among the `chunks` of hits, until there are no more than `most`."""
    while len(chunks) > most:
        step, name = min(FAN_IN, math.ceil(len(chunks) / most)), f"merge-{token}"
        keys = [(name, len(chunks), start) for start in range(0, len(chunks), step)]
        for key in keys:
            graph[key] = Task(key, hits.merge, List(*map(TaskRef, chunks[key[2] : key[2] + step])))
        chunks = list(keys)
    return chunks


def _cut(nodes: Any, costs: Numbers, slowness: float, threads: int) -> tuple[list[range], list[range], float]:
    """The groups of profiles, the spans of chunks, and the cells that a task should have."""
    cells = float(nodes.sum()) * float(costs.sum())
    usual, fewest = USUAL_CELLS / slowness, FEWEST_CELLS / slowness
    cells_each = max(min(usual, cells / (TASKS_PER_THREAD * threads)), fewest, cells / MOST_TASKS)
    # With few sequences, preparing the profiles is most of the work, and that too must be shared out.
    shares = 2 * threads if costs.sum() < FEW_RESIDUES else 1
    nodes_each = max(min(USUAL_NODES, nodes.sum() / shares), FEWEST_NODES, min(cells_each / MOST_RESIDUES, MOST_NODES))
    groups = even_runs(
        nodes, max(nodes_each, min(FEWEST_CELLS / max(costs.sum(), 1), nodes.sum() / shares, MOST_NODES))
    )
    residues_each = min(cells_each * len(groups) / nodes.sum(), MOST_RESIDUES)
    return groups, even_runs(costs, residues_each) or [range(0)], cells_each


def _share_after_screening(job: Job) -> float | None:
    """About how much of a pressed library needs loading, if the sequences are so few that most of it does not."""
    content = getattr(job.library, "content", None)
    if not (isinstance(content, Pressed) and content.filters and isinstance(job.sequences, ChunkedSequences)):
        return None
    share = 1.5 * job.options.filters().msv * len(job.sequences)
    return share if 0 < share < 1 and job.sequences.costs().sum() < 1 << 15 else None


def _add_inputs(graph: Graph, job: Job, token: str) -> TaskRef:
    key = f"inputs-{token}"
    if job.inputs:
        graph[key] = DataNode(key, job.inputs)
        return TaskRef(key)
    sides: list[Any] = []
    for name, side, read in (("profiles", job.library, profile_records), ("sequences", job.sequences, chunked)):
        if isinstance(side, LazyInput):
            graph |= side.graph
            graph[f"{name}-{token}"] = Task(f"{name}-{token}", read, side.value, in_memory=True)
            sides.append(TaskRef(f"{name}-{token}"))
        else:
            sides.append(DataNode(None, side))
    graph[key] = Task(key, describe, job.mode, job.options, *sides)
    return TaskRef(key)


def _read_sequences(key: Key, sequences: ChunkedSequences | LazyInput, span: range, token: str) -> Task | DataNode:
    if isinstance(sequences, LazyInput):
        return Task(key, _all_sequences, TaskRef(f"sequences-{token}"))
    if isinstance(sequences.content, list):
        return Task(key, Chunk.join, DataNode(None, sequences.content[span.start : span.stop]))
    if not span:
        return DataNode(key, Chunk.join([]))
    return file_task(key, sequences.content, sequence_store.read_chunks, *sequences.store_arguments(span))


def _read_profiles(
    graph: Graph, job: Job, group: range, screened_by: TaskRef | None, inputs: TaskRef, token: str
) -> tuple[Any, Any, int, TaskRef | None]:
    """The first arguments of `tasks.prepare`."""
    library, key = job.library, (f"read-profiles-{token}", group.start)
    if isinstance(library, LazyInput):
        whole = TaskRef(f"profiles-{token}")
        return Task(None, _all_records, whole), Task(None, getattr, whole, "headers"), 0, None
    headers, chosen = DataNode(None, library.headers[group.start : group.stop]), None
    if isinstance(library.content, list):
        graph[key] = DataNode(key, library.read(group))
    elif screened_by and isinstance(pressed := library.content, Pressed):
        pressed.check_unchanged()
        offsets = np.cumsum(np.pad(library.index[: group.stop], ((1, 0), (0, 0))), axis=0)[group.start :]
        run, chosen = DataNode(None, tasks.PressedRun(group.start, offsets)), TaskRef((f"screen-{token}", group.start))
        graph[chosen.key] = file_task(chosen.key, str(pressed.filters), tasks.screen, run, screened_by, inputs)
        graph[key] = file_task(key, pressed.profiles, tasks.read_screened, run, chosen)
    else:
        graph[key] = file_task(key, *library.reading(group))
    return TaskRef(key), headers, group.start, chosen


def _all_sequences(sequences: ChunkedSequences) -> Chunk:
    return sequences.read(range(len(sequences.index)))


def _all_records(library: ProfileRecords) -> list[bytes]:
    return library.read(range(len(library)))
