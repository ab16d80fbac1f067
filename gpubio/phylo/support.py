"""The tasks that give a tree its bootstrap support, and finish it."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.phylo.columns import Columns
from gpubio.phylo.joining import Recipe, UndefinedDistances, build_tree
from gpubio.phylo.tiles import Block, compute_tile
from gpubio.phylo.trees import Tree

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)
_UNRESOLVED = 1e-6  # of the longest branch: the rounding error of float32 distances


def branch_keys(tree: Tree) -> NDArray[np.uint64]:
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


def replicate_branches(
    device: "Device | None", blocks: list[Block], columns: Columns, recipe: Recipe, replicates: range
) -> list[NDArray[np.uint64]]:
    """The inner branches of each replicate's tree. Replicates with undefined distances have no tree."""
    starts = np.cumsum([0, *(block.sequences for block in blocks)]).tolist()
    names, found = [""] * starts[-1], []
    for replicate in replicates:
        scheme = columns.scheme(resample(columns.weights, recipe.seed, replicate))
        pieces = (
            (starts[i], starts[j], compute_tile(device, blocks[i], None if i == j else blocks[j], scheme))
            for i in range(len(blocks))
            for j in range(i + 1)
        )
        try:
            tree, _ = build_tree(None, pieces, names, recipe)
        except UndefinedDistances:
            continue
        # Identical sequences are joined in the same order every time, which is no evidence for that order.
        resolved = np.abs(tree.lengths) > _UNRESOLVED * tree.lengths.max()
        found.append(branch_keys(tree)[resolved[len(names) : -1]])
    return found


def finish_tree(
    built: tuple[Tree, str], batches: list[list[NDArray[np.uint64]]], recipe: Recipe
) -> tuple[Tree, list[str]]:
    """The finished tree, and the warnings that go with it."""
    (tree, replaced), replicates = built, [branches for batch in batches for branches in batch]
    warnings = [f"{replaced}: replaced by {recipe.replace_undefined:g}."] if replaced else []
    if len(replicates) < recipe.bootstrap:
        lost = f"{recipe.bootstrap - len(replicates):,} of {recipe.bootstrap:,} replicates"
        warnings.append(f"{lost} had undefined distances, and are left out of the support.")
    if replicates:
        inner, support = slice(len(tree.names), -1), tree.support.copy()
        keys, seen = branch_keys(tree), np.sort(np.concatenate(replicates))
        support[inner] = 100 * (np.searchsorted(seen, keys, "right") - np.searchsorted(seen, keys)) / len(replicates)
        tree = replace(tree, support=support, replicates=len(replicates))
    if not recipe.negative_branches:
        tree = tree.without_negative_branches()
    return tree.rooted_at_midpoint() if recipe.midpoint else tree, warnings


def announce(finished: tuple[Tree, list[str]]) -> Tree:
    for warning in finished[1]:
        log.warning(warning)
    return finished[0]
