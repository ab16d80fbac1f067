"""Cuts a search into tasks: groups of profiles against spans of sequence chunks."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Work
from gpubio.io.profiles.library import ProfileRecords, profile_records
from gpubio.io.profiles.pressed import Pressed
from gpubio.io.profiles.profile import ProfileHeader
from gpubio.io.sequences import sequence_store
from gpubio.io.sequences.chunks import Chunk, even_runs
from gpubio.io.sequences.sets import ChunkedSequences
from gpubio.runtime.devices import has_card
from gpubio.runtime.threads import cluster_threads, parallelism
from gpubio.search import hits, tasks
from gpubio.search.inputs import Numbers, describe, read_targets
from gpubio.search.job import Job, LazyInput
from gpubio.search.options import Details
from gpubio.search.targets import digitise

# A task of the usual size takes a fast core about half a second. Small jobs are cut finer, to use every core,
# and large ones coarser, to keep the graph small.
USUAL_CELLS, FEWEST_CELLS, MOST_TASKS, TASKS_PER_THREAD = 3.5e10, 5e8, 15_000, 8
# The filters' table for a usual group fits the second-level cache.
USUAL_NODES, FEWEST_NODES, MOST_NODES = 8192, 4096, 65_536
USUAL_RESIDUES, MOST_RESIDUES, MOST_PAIRS = 4 << 20, 16 << 20, 16 << 20
FORWARD_COST = 100  # of a cell that reaches that filter, where SSV's costs 1
MOST_HITS = 20_000  # of a task, if it has one for each sequence, or as many as the filters let through by chance
# A store that is larger than this is read again for each group, so that it is never all in memory.
MOST_SHARED_RESIDUES = 48 << 20
# A job for GPUs has tasks of up to this size, so that even the few pairs that reach the domain stage fill a card.
GPU_CELLS = 1e12
_USUAL_SECONDS, _TASKS_BESIDE_A_CARD = 0.5, 4
# Long sequences can hold repeats, whose domains take many times as long as the filters. Several tasks share those of
# a span, if one of its chunks has a mean length over this.
LONG_SEQUENCES, SHARES = 1000, 5
FAN_IN = 16
_LAZY_NODES, _LAZY_RESIDUES, _LAZY_SEQUENCES = 8192, 4 << 20, 10_000  # what an input of unknown size is cut as


class Plan(NamedTuple):
    graph: Graph
    inputs: TaskRef
    chunks: list[Key]  # of hits; those that are near in the list have the same profiles


class Hardware(NamedTuple):
    """What a job is cut for."""

    threads: int
    with_card: bool  # beside the CPU

    @classmethod
    def for_job(cls, job: Job) -> "Hardware":
        return cls(parallelism(), job.placement.device == "auto" and not cluster_threads() and has_card())


def plan_search(job: Job, details: Details, hardware: Hardware, token: str) -> Plan:
    """`token` tells its keys from those of any other."""
    job, graph, chunks = job.when_read, Graph(), list[Key]()
    inputs, filters, placement = _add_inputs(graph, job, token), job.options.filters(), job.placement
    nodes, costs, counts = _sizes(job)
    if share := _share_after_screening(job):
        nodes = nodes * share
    slowness = 1 + FORWARD_COST * filters.viterbi
    gpu_cells = _cells_for_gpus(job, float(nodes.sum()) * float(costs.sum()), slowness, hardware)
    groups, spans, cells_each = (
        _cut_for_gpus(nodes, costs, gpu_cells) if gpu_cells else _cut(nodes, costs, slowness, hardware.threads)
    )
    spans = [range(len(costs))] if share else spans
    shared = not isinstance(getattr(job.sequences, "content", None), str) or costs.sum() <= MOST_SHARED_RESIDUES
    may_share = not gpu_cells and SHARES * nodes.sum() * float(costs.sum()) / cells_each < MOST_TASKS

    for g, group in enumerate(groups):
        size, prepared = int(nodes[group.start : group.stop].sum()), TaskRef((f"prepare-profiles-{token}", g))
        for s, span in enumerate(spans):
            if (targets := TaskRef((f"read-sequences-{token}", 0 if shared else g, s))).key not in graph:
                graph[targets.key] = Task(targets.key, digitise, _read_sequences(job, span, token), inputs, details)
            if prepared.key not in graph:
                profiles = _read_profiles(graph, job, group, targets if share else None, inputs, token)
                work = Work("prepare profiles", size, placement, memory=2000 * size, unit="nodes")
                graph[prepared.key] = work_task(prepared.key, work, tasks.prepare, *profiles, inputs)

            cost, pairs = int(costs[span.start : span.stop].sum()), len(group) * counts[span.start : span.stop].sum()
            hits_at_most = max(pairs * filters.forward, pairs / len(group) * (not gpu_cells))
            by_hits = min(hits_at_most / MOST_HITS, MOST_TASKS // len(groups) // len(spans))
            parts = max(1, round(size * cost / cells_each), math.ceil(max(pairs / MOST_PAIRS, by_hits)))
            cells, memory = size * cost / parts, 600 * size + 4 * cost
            has_long = (costs[span.start : span.stop] > LONG_SEQUENCES * counts[span.start : span.stop]).any()
            shares = SHARES if has_long and may_share and cells > 2 * FEWEST_CELLS else 1
            seconds = cells * slowness / USUAL_CELLS * _USUAL_SECONDS / 2 if gpu_cells else 0  # for each of the stages
            for part in range(parts):
                filtered = f"filter-{token}", g, s, part
                work = Work(
                    "filter", cells, placement, memory + (32 << 20), gpu=True, unit="cells", cpu_seconds=seconds
                )
                own = targets, (part, parts), f"{token}-{span}", job.mode == "hmmscan" and g == 0
                graph[filtered] = work_task(filtered, work, tasks.filter_chunk, prepared, *own, inputs, details)
                work = Work(
                    "domains",
                    cells / shares,
                    placement,
                    memory + (160 << 20),
                    gpu=not job.options.exact,
                    cpu_seconds=seconds,
                )
                for index in range(shares):
                    # A resumed job finds chunks by their keys, so each key says all that its chunk covers.
                    covered = group.start, group.stop, span.start, span.stop, part, parts, index, shares
                    chunks.append(key := (f"domains-{token}", *covered))
                    survivors = TaskRef(filtered), (index, shares)
                    graph[key] = work_task(key, work, tasks.define_domains, prepared, *survivors, inputs, details)
    return Plan(graph, inputs, chunks)


def merged(graph: Graph, chunks: list[Key], most: int, token: str) -> list[Key]:
    """Add tasks that merge neighbours among the `chunks` of hits, until there are no more than `most`."""
    while len(chunks) > most:
        step, name = min(FAN_IN, math.ceil(len(chunks) / most)), f"merge-{digest(token, chunks)}"
        keys = [(name, len(chunks), start) for start in range(0, len(chunks), step)]
        for key in keys:
            graph[key] = Task(key, hits.merge, List(*map(TaskRef, chunks[key[2] : key[2] + step])))
        chunks = list(keys)
    return chunks


def listed(graph: Graph, results: list[TaskRef], token: str) -> TaskRef:
    """Add tasks that make one list of `results`.

    Dask works through a tree branch by branch. From a flat list it would pick at random, and hold every group at once.
    """
    lists: list[Any] = [List(result) for result in results]
    while len(lists) > 1 or isinstance(lists[0], List):
        keys = [(f"list-{token}", len(lists), start) for start in range(0, len(lists), 4)]
        graph |= {key: Task(key, _joined, *lists[key[2] : key[2] + 4]) for key in keys}
        lists = list(map(TaskRef, keys))
    return TaskRef(lists[0].key)


def _joined(*lists: list[Any]) -> list[Any]:
    return [item for each in lists for item in each]


def _sizes(job: Job) -> tuple[NDArray[Any], Numbers, Numbers]:
    """Each profile's nodes; and each chunk's cost, and how many sequences it has."""
    if isinstance(job.library, ProfileRecords):
        nodes = np.array([header.length for header in job.library.headers])
    else:
        nodes = np.array(getattr(job.library, "lengths", None) or [_LAZY_NODES])
    if isinstance(job.sequences, ChunkedSequences):
        return nodes, job.sequences.costs(), job.sequences.index[:, sequence_store.SEQUENCES]
    return nodes, np.array([_LAZY_RESIDUES]), np.array([_LAZY_SEQUENCES])


def _cut(nodes: NDArray[Any], costs: Numbers, slowness: float, threads: int) -> tuple[list[range], list[range], float]:
    """The groups of profiles, the spans of chunks, and the cells that a task should have."""
    all_nodes, residues = float(nodes.sum()), max(float(costs.sum()), 1)
    cells, usual, fewest = all_nodes * residues, USUAL_CELLS / slowness, FEWEST_CELLS / slowness
    cells_each = max(min(usual, cells / (TASKS_PER_THREAD * threads)), fewest, cells / MOST_TASKS)
    # A group is larger than usual if its tasks would be too small for lack of sequences, or too many.
    nodes_each = np.clip(max(FEWEST_CELLS / residues, cells_each / MOST_RESIDUES), USUAL_NODES, MOST_NODES)
    if residues < USUAL_RESIDUES:  # preparing the profiles is much of the work, and that too must be shared out
        nodes_each = max(min(nodes_each, all_nodes / (2 * threads)), FEWEST_NODES)
    groups = even_runs(nodes, nodes_each)
    most_residues = np.clip(residues * len(groups) / MOST_TASKS, USUAL_RESIDUES, MOST_RESIDUES)
    spans = even_runs(costs, min(cells_each * len(groups) / all_nodes, most_residues))
    return groups, spans or [range(0)], cells_each


def _cells_for_gpus(job: Job, cells: float, slowness: float, hardware: Hardware) -> float | None:
    """Those of a task, if the job is to be cut for GPUs."""
    if job.is_for_gpus:  # a few threads share each card
        return max(min(GPU_CELLS / slowness, cells / max(2, hardware.threads // 4)), FEWEST_CELLS / slowness)
    # Beside a card, tasks grow only while each core still has a few, in case the card is slow or fails.
    each = min(GPU_CELLS / slowness, cells / (_TASKS_BESIDE_A_CARD * hardware.threads))
    return each if hardware.with_card and each > 2 * USUAL_CELLS / slowness and not job.options.exact else None


def _cut_for_gpus(nodes: NDArray[Any], costs: Numbers, cells_each: float) -> tuple[list[range], list[range], float]:
    """As `_cut`."""
    groups = even_runs(nodes, MOST_NODES)
    return (
        groups,
        even_runs(costs, min(cells_each * len(groups) / nodes.sum(), MOST_RESIDUES)) or [range(0)],
        cells_each,
    )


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
    for name, side, read in (("profiles", job.library, profile_records), ("sequences", job.sequences, read_targets)):
        if isinstance(side, LazyInput):
            graph |= side.graph
            graph[f"{name}-{token}"] = Task(f"{name}-{token}", read, side.value, in_memory=True)
            sides.append(TaskRef(f"{name}-{token}"))
        elif isinstance(side, ProfileRecords | ChunkedSequences):
            sides.append(DataNode(None, replace(side, content="")))  # all but the data
    graph[key] = Task(key, describe, job.mode, job.options, *sides)
    return TaskRef(key)


def _read_sequences(job: Job, span: range, token: str) -> Task | DataNode:
    if not isinstance(sequences := job.sequences, ChunkedSequences):
        return Task(None, _all_sequences, TaskRef(f"sequences-{token}"))
    if isinstance(sequences.content, list):
        return Task(None, Chunk.join, DataNode(None, sequences.content[span.start : span.stop]))
    if not span:
        return DataNode(None, Chunk.join([]))
    return file_task(None, sequences.content, sequence_store.read_chunks, *sequences.store_arguments(span))


def _read_profiles(
    graph: Graph, job: Job, group: range, screened_by: TaskRef | None, inputs: TaskRef, token: str
) -> tuple[Any, Any, int, TaskRef | None, str]:
    """The first arguments of `tasks.prepare`."""
    library, key = job.library, (f"read-profiles-{token}", group.start)
    if not isinstance(library, ProfileRecords):
        whole = TaskRef(f"profiles-{token}")
        own = slice(group.start, group.stop if getattr(library, "lengths", None) else None)
        return Task(None, _records, whole, own), Task(None, _headers, whole, own), group.start, None, digest(key)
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
    return TaskRef(key), headers, group.start, chosen, digest(key if chosen else library.identity, group)


def _all_sequences(sequences: ChunkedSequences) -> Chunk:
    return sequences.read(range(len(sequences.index)))


def _records(library: ProfileRecords, own: slice) -> list[bytes]:
    return library.read(range(len(library))[own])


def _headers(library: ProfileRecords, own: slice) -> list[ProfileHeader]:
    return library.headers[own]
