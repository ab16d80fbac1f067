"""Trees, as rectangular phylograms."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.phylo.trees import Tree
from gpubio.plot import canvas

_NAMED_LEAVES = 200
_NUMBERED_LEAVES = 50  # up to this many, support is written out
_UNSEEN = 1e-6  # of the tree's depth: a shorter branch is a rounded 0
_GOOD, _STRONG = 70, 95  # per cent


@dataclass(frozen=True)
class Layout:
    """Where each node is drawn. Of two clades, the smaller comes first."""

    parents: NDArray[np.int64]
    depths: NDArray[np.float64]
    rows: NDArray[np.float64]
    leaves: NDArray[np.int64]  # from the first row to the last

    @classmethod
    def of(cls, tree: Tree, lengths: NDArray[np.float64]) -> "Layout":
        parents, children, sizes = tree.parents.tolist(), tree.children(), [0] * len(lengths)
        for node, below in enumerate(children):
            below.sort(key=sizes.__getitem__)
            sizes[node] = sum(sizes[child] for child in below) or 1
        depths, rows, leaves, todo = np.zeros(len(parents)), np.zeros(len(parents)), list[int](), [len(parents) - 1]
        while todo:
            if parents[node := todo.pop()] >= 0:
                depths[node] = depths[parents[node]] + lengths[node]
            if not children[node]:
                rows[node] = len(leaves)
                leaves.append(node)
            todo += reversed(children[node])
        for node, below in enumerate(children):
            if below:
                rows[node] = (rows[below[0]] + rows[below[-1]]) / 2
        return cls(tree.parents, depths, rows, np.array(leaves))

    def draw(self, axes: Axes, linewidth: float) -> None:
        x, y, above = self.depths, self.rows, self.parents[:-1]
        elbows = np.array([[x[above], y[above]], [x[above], y[:-1]], [x[:-1], y[:-1]]]).transpose(2, 0, 1)
        style: dict[str, Any] = {"capstyle": "projecting", "joinstyle": "miter", "clip_on": False}
        axes.add_collection(LineCollection(list(elbows), colors=canvas.ink(), linewidths=linewidth, **style))
        deepest = x.max() or 1.0
        axes.set(xlim=(-0.01 * deepest, 1.01 * deepest), ylim=(len(self.leaves) - 0.5, -0.5), yticks=[])


def tree(tree: Any, *, groups: Mapping[str, object] | None = None, title: str | None = None) -> Figure:
    """Draw a tree from its root, with the support of its branches if it has any. Negative branches are drawn as 0.

    Up to 200 leaves are named. Support is written out for up to 50, and shown as dots for more. A branch of
    length 0 has none shown.

    Parameters
    ----------
    tree
        A `Tree`, lazy or computed, or the path of a Newick file.
    groups
        A label for some or all of the leaves, by name, such as a host or a cluster. Each label gets a colour.
    """
    drawn = Tree.read(tree) if isinstance(tree, str | os.PathLike) else canvas.computed(tree)
    if not isinstance(drawn, Tree):
        raise UsageError(f"this plot takes a Tree or the path of a Newick file, not a {type(drawn).__name__}.")
    count, measured = len(drawn.names), bool(np.isfinite(drawn.lengths[:-1]).all())
    layout = Layout.of(drawn, np.maximum(drawn.lengths, 0) if measured else np.ones(len(drawn.lengths)))
    named = count <= _NAMED_LEAVES
    row = 0.22 if count <= _NUMBERED_LEAVES else 0.13
    figure = canvas.picture((1.1 + row * count if named else 11) + 0.3 * bool(title))
    axes = figure.add_subplot()
    layout.draw(axes, 1.0 if named else max(0.35, min(0.7, 500 / count)))
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("distance from the root" if measured else "branches from the root")
    if not measured:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    if named:
        axes.yaxis.tick_right()
        canvas.name_ticks(axes.yaxis, [drawn.names[leaf] for leaf in layout.leaves])
        axes.hlines(layout.rows[:count], layout.depths[:count], axes.get_xlim()[1], canvas.GREY, ":", linewidth=0.6)
    keys = _show_support(axes, drawn, layout)
    colours = _show_groups(axes, drawn, layout, {} if groups is None else groups)
    if keys or colours:
        canvas.add_legend(figure, colours, keys)

    caption = f"{count:,} {'leaf' if count == 1 else 'leaves'}{'' if drawn.rooted else ', unrooted'}"
    if np.isfinite(drawn.support[count:-1]).any():
        caption += "; support" + (f" in % of {canvas.counted(drawn.replicates, 'replicate')}" * bool(drawn.replicates))
    return canvas.finished(figure, title, caption)


def _show_support(axes: Axes, tree: Tree, layout: Layout) -> list[tuple[Any, str]]:
    """Returns what the legend has to explain."""
    count = len(tree.names)
    nodes = count + np.flatnonzero(np.isfinite(tree.support[count:-1]))
    nodes = nodes[layout.depths[nodes] - layout.depths[tree.parents[nodes]] > _UNSEEN * layout.depths.max()]
    x, y, support = layout.depths[nodes], layout.rows[nodes], tree.support[nodes]
    if not len(nodes):
        return []
    if count <= _NUMBERED_LEAVES:
        style: dict[str, Any] = {"textcoords": "offset points", "va": "center_baseline", "fontsize": canvas.FONT - 1}
        for value, *place in zip(support.tolist(), x, y, strict=True):
            text = f"{value:.0f}" if value > 1 else f"{value:.2g}"
            axes.annotate(text, tuple(place), (2, 0), color="#d55e00", **style)
        return []
    if not tree.replicates and support.max() <= 1:  # other programs give shares
        support = 100 * support
    size = 14 if count <= _NAMED_LEAVES else max(2, 3000 / count)
    bands = {
        f"support of {_STRONG}% or more": (support >= _STRONG, "#d55e00"),
        f"support of {_GOOD}% or more": ((support >= _GOOD) & (support < _STRONG), "white"),
    }
    return [
        (axes.scatter(x[chosen], y[chosen], size, fill, edgecolors="#d55e00", linewidths=0.7, zorder=3), label)
        for label, (chosen, fill) in bands.items()
    ]


def _show_groups(axes: Axes, tree: Tree, layout: Layout, groups: Mapping[str, object]) -> dict[str, str]:
    """A strip beside the leaves. Returns each label's colour."""
    labels = {leaf: str(groups[name]) for leaf, name in enumerate(tree.names) if groups.get(name) is not None}
    if len(groups) and not any(name in groups for name in tree.names):
        raise UsageError(f'groups names no leaf of the tree, whose first leaf is "{tree.names[0]}".')
    colours = canvas.colours_of(labels.values())
    if labels:
        left, right = axes.get_xlim()
        rows, fills = layout.rows[list(labels)], [colours[label] for label in labels.values()]
        near, far = 1.01 * right, 1.035 * right
        boxes = [[(near, y - 0.5), (far, y - 0.5), (far, y + 0.5), (near, y + 0.5)] for y in rows]
        axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="face", linewidths=0.2), autolim=False)
        axes.set_xlim(left, 1.04 * right)
    return colours
