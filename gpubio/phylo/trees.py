"""A tree as flat arrays, and what can be done with one. Nothing here recurses, so depth is no limit."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.display import card
from gpubio.errors import InputError, UsageError
from gpubio.io.files.output import choose_format, open_output
from gpubio.io.files.source import PathLike, Source, decode
from gpubio.io.trees.newick import format_newick, parse_newick

if TYPE_CHECKING:
    from Bio.Phylo import BaseTree

log = logging.getLogger(__name__)
Names = str | int | Iterable[str | int]  # one leaf's, or several
_NEWICK_SUFFIXES = (
    ".nwk",
    ".newick",
    ".nw",
    ".new",
    ".nh",
    ".tre",
    ".tree",
    ".trees",
    ".treefile",
    ".dnd",
    ".ph",
    ".phb",
    ".nj",
    ".upgma",
)


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """A tree whose nodes are numbered: the leaves first, each parent after its children, and the root last.

    Attributes
    ----------
    names
        Of the leaves.
    parents
        Each node's parent, and -1 for the root.
    lengths, support
        Of the branch above each node: its length, and the percentage of bootstrap trees with it. NaN if not known.
    rooted
        Whether the root means anything. Neighbour joining's does not.
    replicates
        How many bootstrap trees the support comes from.
    """

    names: tuple[str, ...]
    parents: NDArray[np.int64]
    lengths: NDArray[np.float64]
    support: NDArray[np.float64]
    rooted: bool = False
    replicates: int = 0

    def __repr__(self) -> str:
        return f"<Tree: {len(self.names):,} leaves, {'rooted' if self.rooted else 'unrooted'}>"

    def _repr_html_(self) -> str:
        facts = {
            "leaves": len(self.names),
            "rooted": self.rooted,
            "total length": float(np.nansum(self.lengths)) if np.isfinite(self.lengths[:-1]).any() else None,
            "bootstrap replicates": self.replicates or None,
        }
        return card("Tree", facts, {"leaf": self.names, "branch length": self.lengths[: len(self.names)]})

    def __contains__(self, name: object) -> bool:
        return str(name) in self.names

    def children(self) -> list[list[int]]:
        """Each node's children."""
        return _children(self.parents.tolist())

    def to_newick(self) -> str:
        """Names are quoted where they need it, and support is the label of an inner node."""
        inner = ["" if math.isnan(value) else f"{value:.4g}" for value in self.support[len(self.names) :].tolist()]
        return format_newick(self.children(), [*self.names, *inner], self.lengths.tolist())

    def write(self, path: PathLike) -> None:
        """Write a Newick file."""
        require_newick(path)
        with open_output(path) as stream:
            stream.write(f"{self.to_newick()}\n".encode())

    @classmethod
    def from_newick(cls, text: str) -> "Tree":
        """Labels of inner nodes become support if they are numbers, and are dropped if not."""
        return _from_newick(text, "the given tree")

    @classmethod
    def read(cls, path: PathLike) -> "Tree":
        """Read a Newick file that holds one tree."""
        with Source(path) as source:
            return _from_newick(decode(source.text()), source.name)

    def to_biopython(self) -> "BaseTree.Tree":
        from Bio.Phylo import Newick

        clades: list[Any] = []
        for node, children in enumerate(self.children()):
            length, support = (None if math.isnan(x) else float(x) for x in (self.lengths[node], self.support[node]))
            name = None if children else self.names[node]
            clades.append(Newick.Clade(length, name, [clades[child] for child in children], support))
        return Newick.Tree(clades[-1], rooted=self.rooted)

    @classmethod
    def from_biopython(cls, tree: "BaseTree.Tree") -> "Tree":
        clades, parents, todo = list[Any](), [], [(tree.root, -1)]
        while todo:
            clade, parent = todo.pop()
            todo += [(child, len(clades)) for child in reversed(clade.clades)]
            clades.append(clade)
            parents.append(parent)
        lengths, support = (
            [_number(getattr(clade, name, None)) for clade in clades] for name in ("branch_length", "confidence")
        )
        names = [clade.name or "" for clade in clades]
        return _renumbered(parents, names, lengths, support, bool(getattr(tree, "rooted", True)), "the given tree")

    def without_negative_branches(self) -> "Tree":
        """Set each negative branch to zero, and shorten its sibling by as much, which keeps their distance.

        Of three branches at the root, the siblings are the two besides the clade that was joined last. Among three
        leaves, they are the shortest and the longest.
        """
        lengths, families = self.lengths.copy(), self.children()
        if len(top := families[-1]) == 3:
            families[-1] = top[:2] if top[2] >= len(self.names) else sorted(top, key=lengths.__getitem__)[::2]
        for pair in families:
            if len(pair) == 2 and lengths[pair].min() < 0:
                lengths[pair] = np.where(lengths[pair] < 0, 0, lengths[pair].sum())
        return replace(self, lengths=np.maximum(lengths, 0))

    def rooted_at_midpoint(self) -> "Tree":
        """Root the tree halfway along its longest path between two leaves. Support stays with its branch."""
        if np.isnan(self.lengths[:-1]).any():
            raise InputError("midpoint rooting needs a length on every branch.")
        if len(self.names) == 1:
            return replace(self, rooted=True)
        return self._rooted_above(*_midpoint(self.parents.tolist(), self.lengths.tolist(), len(self.names)))

    def rooted_at(self, outgroup: Names) -> "Tree":
        """Root the tree halfway along the branch that leads to one or several leaves. Support stays with its branch.

        If no branch has just those on one side, it takes the one with the fewest others there, and warns.
        """
        chosen, leaves, parents = outgroup_in(self.names, outgroup), len(self.names), self.parents.tolist()
        under = np.zeros((len(parents), 2), np.int64)  # each node's leaves, and those of the outgroup
        under[:leaves, 0], under[chosen, 1] = 1, 1
        for node, parent in enumerate(parents[:-1]):
            under[parent] += under[node]
        sides = np.stack([under[:-1], under[-1] - under[:-1]], axis=1)
        sizes = np.where(sides[..., 1] == len(chosen), sides[..., 0], leaves).min(axis=1)
        node = int(sizes.argmin())
        if others := int(sizes[node]) - len(chosen):
            log.warning(
                f"the outgroup is not a clade: the root is on a branch that has {others:,} more leaves with it."
            )
        siblings = np.flatnonzero(self.parents == parents[node])
        through_root = len(siblings) == 2 and under[parents[node], 0] == leaves
        return self._rooted_above(node, float(self.lengths[siblings if through_root else [node]].sum()) / 2)

    def pruned(self, names: Names) -> "Tree":
        """The tree of these leaves alone, with the same distances between them."""
        leaves, children = _leaves_named(self.names, names), self.children()
        parents, lengths, support = [-1] * len(children), self.lengths.tolist(), self.support.tolist()
        stand_in = dict(zip(leaves, leaves, strict=True))  # for each node that has some, the top of what is kept of it
        for node in range(len(self.names), len(children)):
            below = [stand_in[child] for child in children[node] if child in stand_in]
            if len(below) == 1:
                stand_in[node] = below[0]
                lengths[below[0]] += lengths[node]
            elif below:
                stand_in[node] = node
                for child in below:
                    parents[child] = node
        tree = _renumbered(parents, self.names, lengths, support, self.rooted, "the tree", stand_in[len(children) - 1])
        return replace(tree, replicates=self.replicates)

    def distance(self, a: str | int, b: str | int) -> float:
        """The length of the path between two leaves, by name."""
        (one,), (other,), total = _leaves_named(self.names, a), _leaves_named(self.names, b), 0.0
        while one != other:
            one, other = sorted((one, other))
            one, total = int(self.parents[one]), total + float(self.lengths[one])
        return total

    def _rooted_above(self, node: int, height: float) -> "Tree":
        parents, lengths, support = self.parents.tolist(), self.lengths.tolist(), self.support.tolist()
        old_root, root, above, children = len(parents) - 1, len(parents), parents[node], self.children()
        while len(children[old_root]) == 1:  # a stem under the old root leads to no leaf
            old_root = children[old_root][0]
            parents[old_root] = -1

        # Put the new root on the node's branch, and turn round each branch from there to the old root.
        incoming = (root, lengths[node] - height, support[node])
        parents[node], lengths[node] = root, height
        while above >= 0:
            following, outgoing = parents[above], (above, lengths[above], support[above])
            parents[above], lengths[above], support[above] = incoming
            above, incoming = following, outgoing
        parents, lengths, support = [*parents, -1], [*lengths, 0.0], [*support, math.nan]
        if parents.count(old_root) == 1:  # it now lies along a branch
            child = parents.index(old_root)
            parents[child], parents[old_root] = parents[old_root], -1
            lengths[child] += lengths[old_root]
            if math.isnan(support[child]) and child >= len(self.names):
                support[child] = support[old_root]
        tree = _renumbered(parents, self.names, lengths, support, True, "the tree", root)
        return replace(tree, replicates=self.replicates)


def require_newick(path: PathLike) -> None:
    choose_format(path, dict.fromkeys(_NEWICK_SUFFIXES, "newick"), "newick")


def as_names(names: Names) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str) or not isinstance(names, Iterable) else names))


def _leaves_named(leaves: Sequence[str], names: Names, what: str = "the leaf") -> list[int]:
    numbers, wanted = {name: number for number, name in enumerate(leaves)}, as_names(names)
    for name in wanted:
        if name not in numbers:
            from difflib import get_close_matches

            hint = "".join(f' The nearest is "{near}".' for near in get_close_matches(name, leaves, 1))
            raise InputError(f'{what} "{name}" is not among the {len(leaves):,} names.{hint}')
    if not wanted:
        raise UsageError(f"{what} is not named.")
    return sorted({numbers[name] for name in wanted})


def outgroup_in(leaves: Sequence[str], outgroup: Names) -> list[int]:
    if len(chosen := _leaves_named(leaves, outgroup, "the outgroup")) == len(leaves):
        raise InputError("the outgroup has every leaf, so nothing is left to root.")
    return chosen


def _children(parents: Sequence[int]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if parent >= 0:
            children[parent].append(node)
    return children


def _midpoint(parents: list[int], lengths: list[float], leaves: int) -> tuple[int, float]:
    """The node on whose branch the midpoint lies, and the midpoint's height above it."""
    deepest = [(0.0, node) if node < leaves else (-math.inf, -1) for node in range(len(parents))]
    longest, start, top = -math.inf, 0, 0
    for node, parent in enumerate(parents[:-1]):
        reach = (deepest[node][0] + lengths[node], deepest[node][1])
        if reach[0] + deepest[parent][0] > longest:
            longest, start, top = reach[0] + deepest[parent][0], max(reach, deepest[parent])[1], parent
        deepest[parent] = max(reach, deepest[parent])
    node, left = start, longest / 2
    while left > lengths[node] and parents[node] != top:
        node, left = parents[node], left - lengths[node]
    return node, min(left, lengths[node])


def _number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError):
        return math.nan


def _from_newick(text: str, source: str) -> Tree:
    parents, labels, lengths = parse_newick(text, source)
    inner = set(parents)
    support = [_number(label) if node in inner else math.nan for node, label in enumerate(labels)]
    return _renumbered(parents, labels, lengths, support, parents.count(0) <= 2, source)


def _renumbered(
    parents: list[int],
    names: Sequence[str],
    lengths: list[float],
    support: list[float],
    rooted: bool,
    source: str,
    root: int = 0,
) -> Tree:
    """The tree under `root`, from nodes in any order. Leaves keep their order."""
    children, order, todo = _children(parents), [], [root]
    while todo:
        order.append(todo.pop())
        todo += children[order[-1]]
    leaves = sorted(node for node in order if not children[node])
    for name, uses in Counter(names[leaf] for leaf in leaves).most_common(1):
        if uses > 1:
            raise InputError(f'{source}: {uses:,} leaves are named "{name}".')
    order = [*leaves, *(node for node in reversed(order) if children[node])]
    number = {node: index for index, node in enumerate(order)}
    new_parents = np.array([number.get(parents[node], -1) for node in order], np.int64)
    new_lengths = np.append(np.array(lengths, float)[order[:-1]], 0)
    return Tree(
        tuple(names[leaf] for leaf in leaves), new_parents, new_lengths, np.array(support, float)[order], rooted
    )
