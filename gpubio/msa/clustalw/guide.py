"""ClustalW's guide tree, and the order of merges, the weights and the similarities that it reads from one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpubio.phylo.trees import Tree
from gpubio_kernels.msa.cpu.clustalw.trees import balances, join_neighbours, leaf_distances

WHOLE_WEIGHT = 1000
Pair = tuple[int, int]


def guide_tree(distances: NDArray[np.float64], names: Sequence[str], clustering: str = "nj") -> Tree:
    """From the lower triangle, which is used up. Lengths are rounded as in the file that ClustalW reads them from."""
    if len(names) < 3:
        half = float(f"{np.float32(distances[-1, 0] / 2):.5g}")
        parents, lengths = ([-1], [0.0]) if len(names) == 1 else ([2, 2, -1], [half, half, 0])
        return Tree(tuple(names), np.array(parents), np.array(lengths), np.full(len(parents), np.nan), rooted=True)
    if clustering == "upgma":
        from gpubio.phylo.joining import join_tree

        tree = join_tree([(0, 0, np.maximum(distances, 0))], names, "upgma")
        above, exact = tree.parents, tree.lengths
    else:
        above, exact = join_neighbours(distances)
    rounded = np.array([round(length, 5) for length in exact.tolist()])
    return Tree(tuple(names), above, rounded, np.full(len(above), np.nan), rooted=clustering == "upgma")


def ordered_children(tree: Tree) -> list[list[int]]:
    """Each node's children by their first leaves, which is their order in a Newick file, and in ClustalW's."""
    children, firsts = tree.children(), list(range(len(tree.names)))
    for own in children[len(tree.names) :]:
        own.sort(key=firsts.__getitem__)
        firsts.append(firsts[own[0]])
    return children


def normalised(weights: NDArray[np.int64], counted: NDArray[np.int64] | slice = slice(None)) -> NDArray[np.int64]:
    """Whole numbers of at least 1, of which those `counted` sum to about WHOLE_WEIGHT."""
    if not (total := int(weights[counted].sum())):
        weights, total = np.ones_like(weights), len(weights)
    return np.maximum(weights * WHOLE_WEIGHT // total, 1)


@dataclass(frozen=True)
class Guide:
    """Sequences are the first nodes, and each of `merges` in turn makes the next."""

    merges: list[Pair]
    weights: NDArray[np.int64]
    distances: NDArray[np.float32]  # between sequences, along the tree
    measured: bool  # whether the tree has lengths

    @classmethod
    def of(cls, tree: Tree, names: Sequence[str], weighted: bool = True) -> "Guide":
        """`names` are the tree's, in the order of the sequences."""
        count, measured = len(names), not np.isnan(tree.lengths[: len(names)]).any()
        nodes = _Nodes(tree)
        if not tree.rooted and count > 2:
            nodes.balance()
        number = {name: index for index, name in enumerate(names)}
        merged = [node for node in nodes.walk(after=True) if node >= count]
        renumbered = {leaf: number[name] for leaf, name in enumerate(tree.names)}
        renumbered |= {node: index for index, node in enumerate(merged, count)}
        merges = [(renumbered[a], renumbered[b]) for a, b in map(nodes.children.__getitem__, merged)]
        parents, lengths, sizes = np.full(2 * count - 1, -1), np.zeros(2 * count - 1, np.float32), [1] * count
        lengths[list(renumbered.values())] = [nodes.lengths[node] for node in renumbered]
        for node, (a, b) in enumerate(merges, count):
            parents[a] = parents[b] = node
            sizes.append(sizes[a] + sizes[b])

        # Each branch is shared among the leaves under it. The root has none, and is its own parent here.
        shares = (lengths / np.array(sizes, np.float32)).astype(np.float32)
        summed, climbing = np.zeros(count, np.float32), np.arange(count)
        shares[-1] = 0
        while (climbing >= 0).any():
            summed, climbing = summed + shares[climbing], parents[climbing]
        weights = (summed * np.float32(100)).astype(np.int64) if weighted and measured else np.ones(count, np.int64)
        return cls(merges, normalised(weights), leaf_distances(parents, lengths, count), measured)

    def similarities(self) -> NDArray[np.float64]:
        """In percent, and 0 on the diagonal."""
        values = 100 - np.clip(self.distances.astype(float), 0.01, 1) * 100
        np.fill_diagonal(values, 0)
        return values


class _Nodes:
    """A binary tree whose root can be moved. Leaves keep the numbers that they had."""

    def __init__(self, tree: Tree) -> None:
        self._leaves = len(tree.names)
        self.lengths = list(np.nan_to_num(tree.lengths, nan=0, posinf=1, neginf=0)[: self._leaves].astype(np.float32))
        self.children: list[list[int]] = [[] for _ in tree.names]
        numbers = list(range(self._leaves))
        for node, (top, *others) in enumerate(ordered_children(tree)[self._leaves :], self._leaves):
            top = numbers[top]
            for other in others:
                top = self._add(top, numbers[other])
            self.lengths[top] += np.float32(np.nan_to_num(tree.lengths[node], nan=0, posinf=1, neginf=0))
            numbers.append(top)
        self._root = numbers[-1]

    def _add(self, left: int, right: int) -> int:
        self.children.append([left, right])
        self.lengths.append(np.float32(0))
        return len(self.children) - 1

    def walk(self, after: bool) -> list[int]:
        """The nodes from left to right, each before or `after` its children."""
        visited, todo = [], [self._root]
        while todo:
            visited.append(todo.pop())
            todo += self.children[visited[-1]][:: 1 if after else -1]
        return visited[::-1] if after else visited

    def balance(self) -> None:
        """Root the tree where the mean depths of its two sides are equal; of several such places, at the shallowest."""
        parents, lengths = np.full(len(self.children), -1), np.array(self.lengths, np.float32)
        for node, own in enumerate(self.children):
            parents[own] = node
        order = np.array(self.walk(after=False)[1:])
        excess, depth = balances(parents, lengths, order[order < self._leaves])[:, order]
        possible = np.flatnonzero((excess == 0) | ((excess > 0) & (excess < 2 * lengths[order])))
        best = possible[depth[possible].argmin()] if len(possible) else 0
        node, surplus = int(order[best]), excess[best]
        if best == 0 and self.children[node]:  # between the first two of the root's three branches
            first, node = self.children[node]
            surplus = lengths[first] + lengths[node]
        self._move_root(parents.tolist(), node, min(max(surplus / 2, np.float32(0)), lengths[node]))

    def _move_root(self, parents: list[int], node: int, height: np.float32) -> None:
        """Turn round the branches from above `node` to the old root, which then lies along a branch and is dropped."""
        old_root, carried, self.lengths[node] = self._root, self.lengths[node] - height, height
        holder = self._root = self._add(parents[node], node)
        while (above := parents[node]) != old_root:
            own = self.children[above]
            own[own.index(node)] = parents[above]
            self.lengths[above], carried, holder, node = carried, self.lengths[above], above, above
        (sibling,) = (child for child in self.children[old_root] if child != node)
        self.children[holder][self.children[holder].index(old_root)] = sibling
        self.lengths[sibling] += carried
