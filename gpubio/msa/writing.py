"""Writes a lazy alignment by tasks, and keeps what a killed run would need."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import DataNode, Graph, Task, TaskRef
from gpubio.graph.resume import resuming
from gpubio.graph.writing import ordered_output
from gpubio.io.files.source import PathLike
from gpubio.io.sequences.alignment_writers import format_part
from gpubio.msa.inputs import Size
from gpubio.msa.plan import AlignmentPlan, pieces_for
from gpubio.msa.results import MultipleAlignment, aligned_text

_WORTH_RESUMING = 2.0  # seconds on one core
_RESIDUES_PER_PART = 1 << 18


@contextmanager
def resumable(plan: AlignmentPlan, path: PathLike, force: bool = False) -> Iterator[tuple[Graph, TaskRef]]:
    """A graph and its alignment, which goes on from what an earlier run saved for `path`, unless `force` is set."""
    if plan.seconds() < _WORTH_RESUMING:
        stages = plan.stages(pieces_for())
        yield stages.graph, TaskRef(stages.alignment)
        return
    if force:
        forget(path)
    with resuming(path, plan.token, plan.options.placement) as saved:
        stages = plan.stages(saved.setting("pieces", pieces_for()), saved)
        yield stages.graph, TaskRef(stages.alignment)


def write_resuming(plan: AlignmentPlan, path: PathLike, form: str, tree_path: PathLike | None, force: bool) -> None:
    with resumable(plan, path, force) as (graph, aligned):
        write_in_parts(graph, aligned, plan.source.size, path, form, tree_path)


def forget(path: PathLike) -> None:
    """Starting another job for an output drops what was saved for it."""
    with resuming(path):
        pass


def write_in_parts(
    graph: Graph, aligned: TaskRef, size: Size, path: PathLike, form: str, tree_path: PathLike | None = None
) -> None:
    if tree_path is not None:  # first, because the reader of standard output may stop early
        value: MultipleAlignment = Lazy(graph, aligned.key).compute()
        if value.guide_tree is None:
            raise UsageError("sequences that are added to an alignment have no guide tree to write.")
        value.guide_tree.write(tree_path)
        graph = {aligned.key: DataNode(aligned.key, value)}
    parts, key = math.ceil(max(size.residues, 1) / _RESIDUES_PER_PART), ("text", aligned.key)
    graph[key] = Task(key, aligned_text, aligned)
    with ordered_output(path) as output:
        written = output.append(graph, [Task(None, format_part, TaskRef(key), form, n, parts) for n in range(parts)])
        Lazy(graph, written.key).compute()
