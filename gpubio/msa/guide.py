"""From a tree to the order in which profiles are merged. Nothing here recurses, so depth is no limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.layout import MERGE

_UNKNOWN_LENGTH = 0.25
Pair = tuple[int, int]


@dataclass(frozen=True)
class Joins:
    """A rooted binary tree. Leaves are numbered first, and each pair in turn makes the next node."""

    pairs: list[Pair]
    lengths: list[float]  # of the branch above each node

    @cached_property
    def leaves(self) -> int:
        return len(self.pairs) + 1

    @cached_property
    def sizes(self) -> list[int]:
        return _sizes(self.pairs)

    @cached_property
    def depths(self) -> list[float]:
        """Each node's mean distance to its leaves."""
        sizes, depths = self.sizes, [0.0] * self.leaves
        for a, b in self.pairs:
            summed = (depths[a] + self.lengths[a]) * sizes[a] + (depths[b] + self.lengths[b]) * sizes[b]
            depths.append(summed / (sizes[a] + sizes[b]))
        return depths

    def heights(self) -> list[float]:
        """The mean distance from each node's parent to the leaves that are not under the node."""
        leaves, lengths, sizes, below = self.leaves, self.lengths, self.sizes, self.depths
        above = [0.0] * len(lengths)
        for node in range(len(lengths) - 1, leaves - 1, -1):
            a, b = self.pairs[node - leaves]
            summed = (above[node] + lengths[node]) * (leaves - sizes[node])
            for child, sibling in ((a, b), (b, a)):
                above[child] = (summed + (below[sibling] + lengths[sibling]) * sizes[sibling]) / (leaves - sizes[child])
        return above

    def identities(self) -> NDArray[np.float64]:
        """For each pair, 1 minus the mean distance between its two groups."""
        reach = np.add(self.depths, self.lengths)
        return 1 - reach[np.array(self.pairs, int).reshape(-1, 2)].sum(axis=1)

    def weights(self) -> NDArray[np.float64]:
        """Each branch shared among its leaves. The mean is 1, and none is near 0."""
        sizes, shares = self.sizes, [0.0] * len(self.lengths)
        for node in range(len(shares) - 1, self.leaves - 1, -1):
            for child in self.pairs[node - self.leaves]:
                shares[child] = shares[node] + self.lengths[child] / sizes[child]
        weights = np.array(shares[: self.leaves])
        weights += 0.01 * weights.mean() + 1e-12
        return weights / weights.mean()


def _sizes(pairs: Sequence[Pair]) -> list[int]:
    sizes = [1] * (len(pairs) + 1)
    for a, b in pairs:
        sizes.append(sizes[a] + sizes[b])
    return sizes


def joins_of(tree: Tree) -> Joins:
    """The tree with two children to a node, and no negative branch. An unrooted one is rooted where depths balance."""
    lengths = np.maximum(np.nan_to_num(tree.lengths, nan=_UNKNOWN_LENGTH, posinf=1), 0).tolist()
    leaves, pairs = len(tree.names), list[Pair]()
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
    return Joins(pairs, new) if tree.rooted or leaves < 3 else _balanced(Joins(pairs, new))


def _balanced(joins: Joins) -> Joins:
    """The root goes where the two sides' mean depths are closest; of several such places, to the shallowest."""
    leaves, lengths, above, below = joins.leaves, joins.lengths, joins.heights(), joins.depths
    root, family = len(lengths) - 1, dict[int, Pair]()
    best = (np.inf, np.inf, 0, 0.0)
    for node in range(root, leaves - 1, -1):
        a, b = joins.pairs[node - leaves]
        for child, sibling in ((a, b), (b, a)):
            family[child] = node, sibling
            wanted = (above[child] + lengths[child] - below[child]) / 2
            height = min(max(wanted, 0), lengths[child])
            best = min(best, (abs(wanted - height), below[child] + height, child, height))
    _, _, start, height = best

    # Turn round the branches from there up to the old root, which then lies along a branch and is dropped.
    children, new = dict(enumerate(joins.pairs, leaves)), lengths.copy()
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
    return Joins([(number[children[n][0]], number[children[n][1]]) for n in order[leaves:]], [new[n] for n in order])


def with_leaves(tree: Tree, names: Sequence[str], source: str) -> Tree:
    """The same tree, its leaves numbered as `names`."""
    for one, other, cause in ((names, tree.names, "lacks the sequence"), (tree.names, names, "has the extra leaf")):
        if odd := sorted(set(one) - set(other)):
            more = f" and {len(odd) - 1:,} more" if len(odd) > 1 else ""
            raise InputError(f'{source}: the guide tree {cause} "{odd[0]}"{more}.')
    number = {name: index for index, name in enumerate(tree.names)}
    order = [*(number[name] for name in names), *range(len(names), len(tree.parents))]
    return Tree(tuple(names), tree.parents[order], tree.lengths[order], tree.support[order], tree.rooted)


@dataclass(frozen=True)
class Guide:
    """All that the merges need of a tree."""

    program: NDArray[np.int64]
    spans: NDArray[np.int64]  # for each step, how many steps its subtree has
    settings: NDArray[np.float32]  # for each merge of the program
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, pairs: Sequence[Pair], settings: NDArray[np.float32], weights: NDArray[np.float64]) -> "Guide":
        """The larger group of each pair goes first, so few profiles wait at any time."""
        leaves, sizes = len(pairs) + 1, _sizes(pairs)
        visited, todo = [], [len(sizes) - 1]
        while todo:
            visited.append(todo.pop())
            if visited[-1] >= leaves:
                a, b = pairs[visited[-1] - leaves]
                todo += (a, b) if sizes[a] >= sizes[b] else (b, a)
        nodes = np.array(visited[::-1])
        program = np.where(nodes < leaves, nodes, MERGE)
        return cls(program, 2 * np.array(sizes)[nodes] - 1, settings[nodes[nodes >= leaves] - leaves], weights)

    @property
    def order(self) -> NDArray[np.int64]:
        return self.program[self.program >= 0]

    def subtrees(self, parts: int) -> list[list[range]]:
        """Independent subtrees, as ranges of steps, dealt into parts of about equal size. The rest is the trunk."""
        largest, smallest = len(self.program) // parts, max(len(self.program) // 256, 7)
        found, step = [], len(self.program) - 1
        while step >= 0 and parts > 1:
            span = int(self.spans[step])
            if smallest <= span <= largest:
                found.append(range(step - span + 1, step + 1))
            step -= span if span <= largest else 1
        dealt, loads = [list[range]() for _ in range(parts)], [0] * parts
        for steps in sorted(found, key=len, reverse=True):
            part = loads.index(min(loads))
            dealt[part].append(steps)
            loads[part] += len(steps)
        return dealt
