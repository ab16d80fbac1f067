"""The one bootstrap: trees of resampled sites give each branch its support."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import DataNode, List, Task, TaskRef, graph_of
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Work
from gpubio.phylo.joining import Joined, Piece, UndefinedDistances, join_pieces
from gpubio.phylo.options import TreeOptions
from gpubio.phylo.trees import Tree

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)
Branches = NDArray[np.uint64]  # the inner branches of a tree, as `branch_keys` gives them
_UNRESOLVED = 1e-6  # of the longest branch: the rounding error of float32 distances
_MANY_TAXA, _BATCHES = 1000, 50  # smaller trees are built in batches, whose size no machine changes


class Sample(Protocol):
    """Aligned sequences whose sites can be weighted anew."""

    @property
    def weights(self) -> NDArray[Any]: ...

    def pieces(self, device: "Device | None", weights: NDArray[Any]) -> Iterable[Piece]:
        """The lower triangle of their distances, under these weights."""


def plan_replicates(
    sample: TaskRef, taxa: int, options: TreeOptions, work: Work, token: str, count_zero_branches: bool = False
) -> list[Task]:
    """`work` is that of one tree. Each task gives the branches of a few."""
    size, tasks = 1 if taxa >= _MANY_TAXA else max(-(-options.bootstrap // _BATCHES), 1), []
    name = f"bootstrap-{digest(token, options, count_zero_branches)}"
    for start in range(0, options.bootstrap, size):
        batch = range(start, min(start + size, options.bootstrap))
        arguments = sample, taxa, options, batch, count_zero_branches
        tasks.append(work_task((name, start), replace(work, cost=work.cost * len(batch)), _replicates, *arguments))
    return tasks


def plan_sampled_tree(
    sample: Any, names: Sequence[str], options: TreeOptions, work: Work, count_zero_branches: bool = True
) -> Lazy[Tree]:
    """The tree of a `Sample`, with its support. The sample is lazy, or has a `token` that tells it from others."""
    if isinstance(sample, Lazy):
        graph, value = plan_of(sample)
    else:
        node = DataNode(f"sample-{sample.token}", sample)
        graph, value = graph_of([node]), node.ref()
    token = digest(value.key, names, options, work.placement, count_zero_branches)
    whole = work_task(f"join-{token}", work, _whole, value, DataNode(None, names), options)
    replicates = plan_replicates(value, len(names), options, work, token, count_zero_branches)
    finished = Task(None, finish_tree, whole.ref(), List(*(task.ref() for task in replicates)), options)
    tree = Task(f"tree-{token}", announce, finished)
    return Lazy(graph | graph_of([whole, *replicates, tree]), tree.key)


def branch_keys(tree: Tree) -> Branches:
    """For each inner branch, a hash of the leaves under it. In an unrooted tree it is the same from both sides."""
    keys = np.random.default_rng(0).integers(2**64, size=len(tree.names), dtype=np.uint64).tolist()
    keys += [0] * (len(tree.parents) - len(keys))
    for node, parent in enumerate(tree.parents[:-1].tolist()):
        keys[parent] ^= keys[node]
    hashes = np.array(keys, np.uint64)
    return (hashes if tree.rooted else np.minimum(hashes, hashes ^ hashes[-1]))[len(tree.names) : -1]


def resample(weights: NDArray[Any], seed: int, replicate: int) -> NDArray[np.int64]:
    """New weights for the sites, drawn with replacement."""
    running = np.cumsum(weights)
    draws = np.random.default_rng([seed, replicate]).integers(running[-1], size=running[-1])
    return np.bincount(np.searchsorted(running, np.sort(draws), "right"), minlength=len(weights))


def _whole(device: "Device | None", sample: Sample, names: Sequence[str], options: TreeOptions) -> Joined:
    return join_pieces(sample.pieces(device, sample.weights), names, options)


def _replicates(
    device: "Device | None", sample: Sample, taxa: int, options: TreeOptions, numbers: range, count_zero_branches: bool
) -> list[Branches]:
    """Replicates with undefined distances have no tree."""
    found = []
    for number in numbers:
        try:
            pieces = sample.pieces(device, resample(sample.weights, options.seed, number))
            tree = join_pieces(pieces, [""] * taxa, options).tree
        except UndefinedDistances:
            continue
        # Identical sequences are joined in the same order every time, which is no evidence for that order.
        resolved = (np.abs(tree.lengths) > _UNRESOLVED * tree.lengths.max()) | count_zero_branches
        found.append(branch_keys(tree)[resolved[taxa:-1]])
    return found


def finish_tree(joined: Joined, batches: list[list[Branches]], options: TreeOptions, *_after: Any) -> Joined:
    """With its support, and rooted."""
    tree, warnings, replicates = joined.tree, [*joined.warnings], [found for batch in batches for found in batch]
    if len(replicates) < options.bootstrap:
        lost = f"{options.bootstrap - len(replicates):,} of {options.bootstrap:,} replicates"
        warnings.append(f"{lost} had undefined distances, and are left out of the support.")
    if replicates:
        inner, support = slice(len(tree.names), -1), tree.support.copy()
        keys, seen = branch_keys(tree), np.sort(np.concatenate(replicates))
        support[inner] = 100 * (np.searchsorted(seen, keys, "right") - np.searchsorted(seen, keys)) / len(replicates)
        tree = replace(tree, support=support, replicates=len(replicates))
    if not options.negative_branches:
        tree = tree.without_negative_branches()
    if options.outgroup is not None:
        tree = tree.rooted_at(options.outgroup)
    return Joined(tree.rooted_at_midpoint() if options.midpoint else tree, warnings)


def announce(finished: Joined) -> Tree:
    for warning in finished.warnings:
        log.warning(warning)
    return finished.tree
