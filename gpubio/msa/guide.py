"""From a tree to the order in which profiles are merged. Nothing here recurses, so depth is no limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.guides import sizes_and_depths, summed_from_root
from gpubio_kernels.msa.cpu.layout import MERGE

_UNKNOWN_LENGTH = 0.25
Pair = tuple[int, int]


@dataclass(frozen=True)
class Joins:
    """A rooted binary tree. Leaves are numbered first, and each pair in turn makes the next node."""

    pairs: NDArray[np.int64]
    lengths: NDArray[np.float64]  # of the branch above each node

    @property
    def leaves(self) -> int:
        return len(self.pairs) + 1

    @cached_property
    def _sums(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return sizes_and_depths(self.pairs, self.lengths)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self._sums[0]

    @property
    def depths(self) -> NDArray[np.float64]:
        """Each node's mean distance to its leaves."""
        return self._sums[1]

    def heights(self) -> list[float]:
        """The mean distance from each node's parent to the leaves that are not under the node."""
        leaves, lengths, sizes, below = self.leaves, self.lengths.tolist(), self.sizes.tolist(), self.depths.tolist()
        above = [0.0] * len(lengths)
        for node, (a, b) in reversed(list(enumerate(self.pairs.tolist(), leaves))):
            summed = (above[node] + lengths[node]) * (leaves - sizes[node])
            for child, sibling in ((a, b), (b, a)):
                above[child] = (summed + (below[sibling] + lengths[sibling]) * sizes[sibling]) / (leaves - sizes[child])
        return above

    def identities(self) -> NDArray[np.float64]:
        """For each pair, 1 minus the mean distance between its two groups."""
        return 1 - (self.depths + self.lengths)[self.pairs].sum(axis=1)

    def weights(self) -> NDArray[np.float64]:
        """Each branch shared among its leaves. The mean is 1, and none is near 0."""
        weights = summed_from_root(self.pairs, self.lengths / self.sizes)[: self.leaves]
        weights += 0.01 * weights.mean() + 1e-12
        return weights / weights.mean()


def joins_of(tree: Tree) -> Joins:
    """The tree with two children to a node, and no negative branch. An unrooted one is rooted where depths balance."""
    known, leaves = np.maximum(np.nan_to_num(tree.lengths, nan=_UNKNOWN_LENGTH, posinf=1), 0), len(tree.names)
    if tree.rooted and (np.bincount(tree.parents[:-1], minlength=len(known))[leaves:] == 2).all():
        return Joins(np.argsort(tree.parents[:-1], kind="stable").reshape(-1, 2), np.append(known[:-1], 0))
    lengths, pairs = known.tolist(), list[Pair]()
    numbers, new = list(range(leaves)), lengths[:leaves]
    for node, children in enumerate(tree.children()[leaves:], leaves):
        top = numbers[children[0]]
        for child in children[1:]:
            pairs.append((top, numbers[child]))
            top = len(new)
            new.append(0.0)
        new[top] += lengths[node]
        numbers.append(top)
    new[-1] = 0.0
    joins = Joins(np.array(pairs, np.int64).reshape(-1, 2), np.array(new))
    return joins if tree.rooted or leaves < 3 else _balanced(joins)


def _balanced(joins: Joins) -> Joins:
    """The root goes where the two sides' mean depths are closest; of several such places, to the shallowest."""
    leaves, lengths, pairs = joins.leaves, joins.lengths.tolist(), joins.pairs.tolist()
    above, below = joins.heights(), joins.depths.tolist()
    root, family = len(lengths) - 1, dict[int, Pair]()
    best = (np.inf, np.inf, 0, 0.0)
    for node in range(root, leaves - 1, -1):
        a, b = pairs[node - leaves]
        for child, sibling in ((a, b), (b, a)):
            family[child] = node, sibling
            wanted = (above[child] + lengths[child] - below[child]) / 2
            height = min(max(wanted, 0), lengths[child])
            best = min(best, (abs(wanted - height), below[child] + height, child, height))
    _, _, start, height = best

    # Turn round the branches from there up to the old root, which then lies along a branch and is dropped.
    children, new = dict(enumerate(pairs, leaves)), lengths.copy()
    node, above_node, carried = start, root, lengths[start] - height
    new[start], kept = height, start
    while (parent := family[node][0]) != root:
        children[above_node], new[parent] = (kept, parent), carried
        above_node, kept, carried, node = parent, family[node][1], lengths[parent], parent
    sibling = family[node][1]
    children[above_node], new[sibling] = (kept, sibling), carried + lengths[sibling]
    order, todo = [], [root]
    while todo:
        order.append(todo.pop())
        todo += [child for child in children[order[-1]] if child >= leaves]
    order = [*range(leaves), *reversed(order)]
    number = {node: index for index, node in enumerate(order)}
    return Joins(np.array([[number[child] for child in children[n]] for n in order[leaves:]]), np.array(new)[order])


def check_leaves(tree: Tree, names: Sequence[str], source: str) -> None:
    for one, other, cause in ((names, tree.names, "lacks the sequence"), (tree.names, names, "has the extra leaf")):
        if odd := sorted(set(one) - set(other)):
            more = f" and {len(odd) - 1:,} more" if len(odd) > 1 else ""
            raise InputError(f'{source}: the guide tree {cause} "{odd[0]}"{more}.')


def with_leaves(tree: Tree, names: Sequence[str]) -> Tree:
    """The same tree, its leaves numbered as `names`."""
    number = {name: index for index, name in enumerate(tree.names)}
    order = [*(number[name] for name in names), *range(len(names), len(tree.parents))]
    return Tree(tuple(names), tree.parents[order], tree.lengths[order], tree.support[order], tree.rooted)


def deal(costs: Sequence[float], parts: int) -> list[list[int]]:
    """The numbers of items, in parts of about equal cost."""
    dealt, loads = [list[int]() for _ in range(parts)], [0.0] * parts
    for item in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        part = loads.index(min(loads))
        dealt[part].append(item)
        loads[part] += costs[item]
    return dealt


@dataclass(frozen=True)
class Guide:
    """All that the merges need of a tree."""

    program: NDArray[np.int64]
    spans: NDArray[np.int64]  # two rows: for each step, how many steps its subtree has, and its parent's
    schemes: NDArray[np.int64]  # for each merge of the program
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, joins: Joins, schemes: NDArray[np.int64], weights: NDArray[np.float64]) -> "Guide":
        """The larger group of each pair goes first, so few profiles wait at any time."""
        leaves, spans = joins.leaves, 2 * joins.sizes - 1
        swapped = spans[joins.pairs[:, :1]] < spans[joins.pairs[:, 1:]]
        first, second = np.where(swapped, joins.pairs[:, ::-1], joins.pairs).T
        waits, above = np.zeros(len(spans)), np.full(len(spans), 2 * len(spans))
        waits[second], above[first], above[second] = spans[first], spans[leaves:], spans[leaves:]
        nodes = np.argsort(summed_from_root(joins.pairs, waits) + spans)
        program = np.where(nodes < leaves, nodes, MERGE)
        return cls(program, np.stack([spans, above])[:, nodes], schemes[nodes[nodes >= leaves] - leaves], weights)

    @property
    def order(self) -> NDArray[np.int64]:
        return self.program[self.program >= 0]

    def subtrees(self, parts: int) -> list[list[range]]:
        """Independent subtrees, as ranges of steps, dealt into parts of about equal size. The rest is the trunk."""
        largest, smallest = len(self.program) // parts, max(len(self.program) // 256, 7)
        spans, above = self.spans
        lasts = np.flatnonzero((smallest <= spans) & (spans <= largest) & (above > largest)).tolist()
        found = [range(last - int(spans[last]) + 1, last + 1) for last in lasts]
        return [[found[item] for item in items] for items in deal([len(steps) for steps in found], parts)]
