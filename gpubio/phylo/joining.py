"""The task that turns distances into a tree."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError
from gpubio.phylo.options import TreeOptions
from gpubio.phylo.trees import Tree
from gpubio_kernels.phylo.cpu.joining import join
from gpubio_kernels.phylo.cpu.triangle import Triangle, triangle_bytes

Piece = tuple[int, int, NDArray[Any]]  # a part of a matrix, after the row and the column of its first value
_GREATEST = 1e150  # sums of distances up to this cannot overflow


class Joined(NamedTuple):
    tree: Tree
    warnings: list[str]


class UndefinedDistances(InputError):
    """A matrix has distances that are not numbers."""


def pairs_of(count: int) -> str:
    return "1 pair" if count == 1 else f"{count:,} pairs"


def join_tree(pieces: Iterable[Piece], names: Sequence[str], method: str = "nj") -> Tree:
    """The tree of a matrix whose lower triangle the pieces cover. They are taken one at a time."""
    return join_pieces(pieces, names, TreeOptions(method)).tree


def join_pieces(pieces: Iterable[Piece], names: Sequence[str], options: TreeOptions, threads: int = 1) -> Joined:
    triangle, upgma, warnings = _triangle(pieces, len(names)), options.method == "upgma", []
    if not float(triangle.leaves.max(initial=0)) < _GREATEST:
        faulty, value = ~(np.abs(triangle.leaves) < np.float64(_GREATEST)), options.replace_undefined
        undefined = f"{pairs_of(int(faulty.sum()))} with no distance, first {_first_pair(faulty, names)}"
        if value is None:
            raise UndefinedDistances(
                f"no tree can be built from {undefined}. Such pairs are too far apart for the model, or share no site. "
                "Remove the sequences, use a model such as p, or give a value with --replace-undefined."
            )
        if float(triangle.leaves.dtype.type(value)) != value:
            triangle = triangle.widened()
        triangle.leaves[faulty] = value
        warnings.append(f"{undefined}: replaced by {value:g}.")
    if triangle.leaves.min(initial=0) < 0:
        raise InputError(f"the distance between {_first_pair(triangle.leaves < 0, names)} is negative.")
    parents, lengths = join(triangle, upgma, threads)
    return Joined(Tree(tuple(names), parents, lengths, np.full(len(parents), np.nan), rooted=upgma), warnings)


def _triangle(pieces: Iterable[Piece], taxa: int) -> Triangle:
    triangle = None
    for top, left, values in pieces:
        if triangle is None:
            dtype = np.float32 if values.dtype == np.float32 else np.float64
            limits.check_memory(triangle_bytes(taxa, dtype), f"a tree of {taxa:,} taxa")
            triangle = Triangle(taxa, dtype)
        triangle.fill(top, left, values)
    return triangle or Triangle(taxa, np.float32)  # one taxon needs no piece


def _first_pair(faulty: NDArray[np.bool_], names: Sequence[str]) -> str:
    place = int(faulty.argmax())
    row = (1 + math.isqrt(1 + 8 * place)) // 2
    return f'"{names[place - row * (row - 1) // 2]}" and "{names[row]}"'
