"""The tasks that turn distances into a tree, and bootstrap replicates into its support."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.phylo.columns import Columns
from gpubio.phylo.tiles import Block, compute_tile, pairs_of
from gpubio.phylo.trees import Tree
from gpubio_kernels.cpu.phylo.joining import join, triangle_size

if TYPE_CHECKING:
    from gpubio_kernels.cuda.device import Device

log = logging.getLogger(__name__)
METHODS = ("nj", "upgma")
Piece = tuple[int, int, NDArray[Any]]  # a part of a matrix, after the row and the column of its first value
_UNRESOLVED = 1e-6  # of the longest branch: the rounding error of float32 distances


@dataclass(frozen=True)
class Recipe:
    """How a tree is to be built and finished."""

    method: str = "nj"
    bootstrap: int = 0
    seed: int = 1
    midpoint: bool = False
    negative_branches: bool = True
    replace_undefined: float | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"the method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.bootstrap < 0 or self.seed < 0:
            raise UsageError("the number of bootstrap replicates and the seed cannot be negative.")
        if self.replace_undefined is not None and not 0 <= self.replace_undefined < math.inf:
            raise UsageError(f"undefined distances cannot be replaced by {self.replace_undefined}.")


class _Undefined(InputError):
    """A matrix has distances that are not numbers."""


def _triangle(pieces: Iterable[Piece], taxa: int) -> NDArray[np.float64]:
    limits.check_memory(8 * triangle_size(taxa), f"a tree of {taxa:,} taxa")
    triangle = np.zeros(triangle_size(taxa))
    for top, left, values in pieces:
        for row in range(max(top, left + 1), top + len(values)):
            start, width = row * (row - 1) // 2 + left, min(values.shape[1], row - left)
            triangle[start : start + width] = values[row - top, :width]
    return triangle


def _check(triangle: NDArray[np.float64], names: Sequence[str], replacement: float | None) -> str:
    """Refuse or replace what is not a distance. Returns a description of what was replaced."""

    def first_pair(faulty: NDArray[np.bool_]) -> str:
        place = int(faulty.argmax())
        row = (1 + math.isqrt(1 + 8 * place)) // 2
        return f'"{names[place - row * (row - 1) // 2]}" and "{names[row]}"'

    replaced = ""
    if not triangle.max() < np.inf:
        faulty = ~np.isfinite(triangle)
        replaced = f"{pairs_of(int(faulty.sum()))} with no distance, first {first_pair(faulty)}"
        if replacement is None:
            raise _Undefined(
                f"no tree can be built from {replaced}. Such pairs are too far apart for the model, or share no site. "
                "Remove the sequences, use a model such as p, or give a value with --replace-undefined."
            )
        triangle[faulty] = replacement
    if triangle.min() < 0:
        raise InputError(f"the distance between {first_pair(triangle < 0)} is negative.")
    return replaced


def build_tree(_: "Device | None", pieces: Iterable[Piece], names: Sequence[str], recipe: Recipe) -> tuple[Tree, str]:
    """The tree of a matrix whose lower triangle the pieces cover, and a note of any distances that were replaced."""
    triangle, upgma = _triangle(pieces, len(names)), recipe.method == "upgma"
    replaced = _check(triangle, names, recipe.replace_undefined)
    parents, lengths = join(triangle, len(names), upgma)
    return Tree(tuple(names), parents, lengths, np.full(len(parents), np.nan), rooted=upgma), replaced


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
        except _Undefined:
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
