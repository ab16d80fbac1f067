"""Minimum spanning trees, as outbreak reports draw them."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from gpubio.errors import InputError, UsageError
from gpubio.phylo.pairs import COLUMNS
from gpubio.plot import canvas
from gpubio_kernels.phylo.cpu.forests import link

_NAMED = 80  # circles
_AREA = 90  # square inches, at most
Neighbours = list[list[tuple[int, float]]]  # for each circle, the others that it is linked to, and how far off to draw


def spanning_tree(links: Any, *, groups: Mapping[Any, object] | None = None, title: str | None = None) -> Figure:
    """Draw a minimum spanning tree, or one for each cluster. Sequences at distance 0 share a circle, which is larger.

    A link's length grows with the logarithm of its distance. Up to 80 circles are named, and their links numbered.

    Parameters
    ----------
    links
        The result of `gpubio.spanning_tree`, lazy or computed.
    groups
        A label for some or all of the sequences, by name, such as a ward or a cluster. Each label gets a colour, and a
        circle has its commonest label's.
    """
    import pandas as pd

    table = canvas.frame_of(links, "links", COLUMNS, "the links of a spanning tree")
    if not len(table):
        return canvas.blank(title, "No two sequences are linked.")
    ends, names = pd.factorize(table[list(COLUMNS[:2])].to_numpy().ravel())
    a, b, distance = ends[::2], ends[1::2], table["distance"].to_numpy(float)
    if not link(a, b, len(names))[0].all() or not (0 <= distance.min() <= distance.max() < np.inf):
        raise InputError("these links are not those of a tree. Pass them through gpubio.spanning_tree first.")
    firsts, circle, sizes = np.unique(link(a[distance == 0], b[distance == 0], len(names))[1], False, True, True)
    a, b, distance = circle[a[distance > 0]], circle[b[distance > 0]], distance[distance > 0]
    places = _layout(a, b, 1 + np.log2(distance / distance.min(initial=np.inf)) / 3, len(firsts))

    extent = np.ptp(places, axis=0) + 2
    inches = min((canvas.full_width() - 1) / extent[0], _AREA / canvas.full_width() / extent[1], 0.9)  # shortest link
    figure = canvas.picture(max(extent[1] * inches, 2) + 0.5 + 0.3 * bool(title), max(extent[0] * inches + 1, 5))
    axes = figure.add_subplot(aspect="equal")
    axes.set_axis_off()
    axes.set(
        xlim=(places[:, 0].min() - 1, places[:, 0].max() + 1), ylim=(places[:, 1].min() - 1, places[:, 1].max() + 1)
    )
    lines = np.stack([places[a], places[b]], axis=1)
    axes.add_collection(LineCollection(list(lines), colors=canvas.ink(), linewidths=min(0.9, 3 * inches), zorder=1))
    colours, fills = _fills(names, circle, {} if groups is None else groups)
    areas = min(26 * inches, 12) ** 2 * np.minimum(np.sqrt(sizes), 8)
    axes.scatter(
        places[:, 0], places[:, 1], areas, fills, edgecolors=canvas.ink(), linewidths=min(0.6, 2 * inches), zorder=2
    )
    if len(firsts) <= _NAMED:
        box = {"facecolor": figure.get_facecolor(), "edgecolor": "none", "pad": 0.6}
        for (x, y), value in zip(lines.mean(axis=1), distance.tolist(), strict=True):
            text = f"{value:,.0f}" if value >= 100 else f"{value:.2g}"
            axes.text(x, y, text, ha="center", va="center", fontsize=canvas.FONT, color="#d55e00", bbox=box)
        for place, first, size, area in zip(places, firsts, sizes.tolist(), areas, strict=True):
            name = canvas.shortened(names[first], 22) + f" +{size - 1:,}" * (size > 1)
            style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "fontsize": canvas.FONT - 1}
            axes.annotate(name, tuple(place), (0, 3 + math.sqrt(area) / 2), bbox=box | {"alpha": 0.8}, **style)
    if colours:
        canvas.add_legend(figure, colours)
    trees = canvas.counted(len(firsts) - len(distance), "tree")
    return canvas.finished(figure, title, f"{canvas.counted(len(names), 'sequence')} in {trees}")


def _fills(
    names: NDArray[Any], circle: NDArray[np.int64], groups: Mapping[Any, object]
) -> tuple[dict[str, str], list[str]]:
    """Each label's colour, and each circle's."""
    labels: list[list[str]] = [[] for _ in range(circle.max() + 1)]
    for name, own in zip(names.tolist(), circle.tolist(), strict=True):
        labels[own] += [] if groups.get(name) is None else [str(groups[name])]
    if len(groups) and not any(name in groups for name in names.tolist()):
        raise UsageError(f'groups names no sequence of the tree, whose first is "{names[0]}".')
    chosen = [Counter(own).most_common(1)[0][0] if own else None for own in labels]
    colours = canvas.colours_of(label for label in chosen if label is not None)
    return colours, ["white" if label is None else colours[label] for label in chosen]


def _layout(
    a: NDArray[np.int64], b: NDArray[np.int64], lengths: NDArray[np.float64], count: int
) -> NDArray[np.float64]:
    """The place of each circle. The trees stand in rows, the largest first."""
    neighbours: Neighbours = [[] for _ in range(count)]
    for one, other, length in zip(a.tolist(), b.tolist(), lengths.tolist(), strict=True):
        neighbours[one].append((other, length))
        neighbours[other].append((one, length))
    places = np.zeros((count, 2))
    trees = [_spread(root, neighbours, places) for root in np.unique(link(a, b, count)[1]).tolist()]
    boxes = [np.ptp(places[tree], axis=0) + np.array([1.8, 1.2]) for tree in trees]
    width = max(max(box[0] for box in boxes), 0.14 * canvas.full_width() * math.sqrt(sum(box.prod() for box in boxes)))
    x = y = height = 0.0
    for tree, box in sorted(zip(trees, boxes, strict=True), key=lambda each: -each[1][1]):
        if x + box[0] > width:
            x, y, height = 0.0, y - height, 0.0
        places[tree] += np.array([x - places[tree, 0].min(), y - places[tree, 1].max()])
        x, height = x + box[0], max(height, box[1])
    return places


def _walk(root: int, neighbours: Neighbours) -> tuple[dict[int, int], Counter[int]]:
    """Each circle's parent, with parents first, and the tips beyond it."""
    parents, todo, tips = {root: -1}, [root], Counter[int]()
    for node in todo:
        onward = [other for other, _ in neighbours[node] if other != parents[node]]
        parents |= dict.fromkeys(onward, node)
        todo += onward
    for node in reversed(todo):
        tips[node] = tips[node] or 1
        tips[parents[node]] += tips[node]
    return parents, tips


def _spread(start: int, neighbours: Neighbours, places: NDArray[np.float64]) -> list[int]:
    """Felsenstein's equal angles, from the tree's centre: no links cross. Returns the tree's circles."""
    parents, tips = _walk(start, neighbours)
    centre = [node for node in parents if 2 * tips[node] > tips[start]][-1]
    parents, tips = _walk(centre, neighbours)
    angle, wedges = 2 * math.pi / tips[centre], {centre: -math.pi / 2}
    for node, parent in parents.items():
        first = wedges[node]
        for other, length in neighbours[node]:
            if other != parent:
                wedges[other], middle = first, first + angle * tips[other] / 2
                places[other] = places[node] + length * np.array([math.cos(middle), math.sin(middle)])
                first += angle * tips[other]
    return list(parents)
