"""Cuts a search into tasks: groups of profiles against spans of sequence chunks."""

import math
from typing import Any

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.tokenize import tokenize
from dask.typing import Key

from gpubio.graph.work import Placement, Work, file_task, work_task
from gpubio.io.profiles import library as profile_store
from gpubio.io.profiles.library import ProfileLibrary
from gpubio.io.sequences import sequence_store
from gpubio.io.sequences.chunks import Chunk, even_runs
from gpubio.io.sequences.sets import SequenceSet
from gpubio.runtime.execution import parallelism
from gpubio.search import found, tasks
from gpubio.search.options import Mode, Options

Graph = dict[Key, Any]

# A task of the usual size takes a fast core about a third of a second. Small jobs are cut finer, to use every core,
# and large ones coarser, to keep the graph small.
USUAL_CELLS, FEWEST_CELLS, MOST_TASKS, TASKS_PER_THREAD = 2e10, 5e7, 15_000, 8
# The filters' table for a usual group fits the second-level cache.
USUAL_NODES, FEWEST_NODES, MOST_NODES = 8192, 1024, 65_536
FEW_RESIDUES, MOST_RESIDUES, MOST_PAIRS = 4 << 20, 8 << 20, 16 << 20
# A store that is larger than this is read again for each group, so that it is never all in memory.
MOST_SHARED_RESIDUES = 48 << 20
FAN_IN = 16


def search_graph(
    library: ProfileLibrary, sequences: SequenceSet, mode: Mode, options: Options, placement: Placement
) -> tuple[Graph, Key]:
    """The graph, and the key of its merged `Found`."""
    nodes, costs = np.array([header.length for header in library._headers]), sequences._costs()
    groups, spans, cells_each = _cut(nodes, costs)
    token = tokenize(library, sequences, mode, options, placement, groups, spans, cells_each)
    shared = not isinstance(sequences._content, str) or costs.sum() <= MOST_SHARED_RESIDUES
    contents, leaves = (tokenize(library), tokenize(sequences)), []
    graph: Graph = {}

    for g, group in enumerate(groups):
        size = int(nodes[group.start : group.stop].sum())
        records, prepared = (f"read-profiles-{token}", g), (f"prepare-profiles-{token}", g)
        graph[records] = _read_profiles(records, library, group)
        details = (group.start, library._headers[group.start : group.stop], library._name, f"{contents[0]}-{group}")
        work = Work("prepare profiles", size, placement, memory=2000 * size)
        graph[prepared] = work_task(prepared, work, tasks.prepare, TaskRef(records), *details, options)

        # The longest sequences come first: a task with many of their domains should not be the last to finish.
        for s, span in enumerate(reversed(spans)):
            place = (s,) if shared else (g, s)
            letters, chunk = (f"read-sequences-{token}", *place), (f"encode-sequences-{token}", *place)
            if chunk not in graph:
                graph[letters] = _read_sequences(letters, sequences, span)
                graph[chunk] = Task(chunk, tasks.encode, TaskRef(letters), library._headers[0].alphabet)
            cost = int(costs[span.start : span.stop].sum())
            pairs = len(group) * sequences._index[span.start : span.stop, sequence_store.SEQUENCES].sum()
            parts = max(1, round(size * cost / cells_each), math.ceil(pairs / MOST_PAIRS))
            cells, memory = size * cost / parts, 600 * size + 4 * cost
            for part in range(parts):
                filtered, defined = (f"filter-{token}", g, s, part), (f"domains-{token}", g, s, part)
                work = Work("filter", cells, placement, memory + (32 << 20), gpu=True)
                share = (part, parts), f"{contents[1]}-{span}", mode, options
                graph[filtered] = work_task(
                    filtered, work, tasks.filter_chunk, TaskRef(prepared), TaskRef(chunk), *share
                )
                work = Work("domains", cells, placement, memory + (160 << 20), gpu=not options.exact)
                graph[defined] = work_task(
                    defined, work, tasks.define_domains, TaskRef(prepared), TaskRef(filtered), mode, options
                )
                leaves.append(defined)
    return graph, _merge(graph, leaves, token)


def _cut(nodes: Any, costs: Any) -> tuple[list[range], list[range], float]:
    """The groups of profiles, the spans of chunks, and the cells that a task should have."""
    cells, threads = float(nodes.sum()) * float(costs.sum()), parallelism()
    cells_each = max(min(USUAL_CELLS, cells / (TASKS_PER_THREAD * threads)), FEWEST_CELLS, cells / MOST_TASKS)
    # With few sequences, preparing the profiles is most of the work, and that too must be shared out.
    shares = 2 * threads if costs.sum() < FEW_RESIDUES else 1
    nodes_each = max(min(USUAL_NODES, nodes.sum() / shares), FEWEST_NODES, min(cells_each / MOST_RESIDUES, MOST_NODES))
    groups = even_runs(nodes, nodes_each)
    residues_each = min(cells_each * len(groups) / nodes.sum(), MOST_RESIDUES)
    return groups, even_runs(costs, residues_each) or [range(0)], cells_each


def _read_profiles(key: Key, library: ProfileLibrary, group: range) -> Any:
    if isinstance(library._content, str):
        return file_task(key, library._content, profile_store.read_records, *library._store_arguments(group))
    return DataNode(key, library._content[group.start : group.stop])


def _read_sequences(key: Key, sequences: SequenceSet, span: range) -> Any:
    if isinstance(sequences._content, str) and span:
        return file_task(key, sequences._content, sequence_store.read_chunks, *sequences._store_arguments(span))
    return DataNode(key, sequences._read(span) if span else Chunk.of([], [], []))


def _merge(graph: Graph, keys: list[Any], token: str) -> Key:
    level = 0
    while len(keys) > 1:
        merged = [(f"merge-{token}", level, start) for start in range(0, len(keys), FAN_IN)]
        for key in merged:
            graph[key] = Task(key, found.merge, List(*map(TaskRef, keys[key[2] : key[2] + FAN_IN])))
        keys, level = merged, level + 1
    result: Key = keys[0]
    return result
