"""The task that turns distances into a tree."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError, UsageError
from gpubio.phylo.trees import Tree
from gpubio_kernels.phylo.cpu.joining import join, triangle_size

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

METHODS = ("nj", "upgma")
Piece = tuple[int, int, NDArray[Any]]  # a part of a matrix, after the row and the column of its first value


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


class UndefinedDistances(InputError):
    """A matrix has distances that are not numbers."""


def pairs_of(count: int) -> str:
    return "1 pair" if count == 1 else f"{count:,} pairs"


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
            raise UndefinedDistances(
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
