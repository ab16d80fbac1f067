"""Which worker ran which task, and when."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gpubio.plot import canvas

_COLUMNS = ("worker", "device", "thread", "kind", "start", "end")
_LANE, _TALLEST = 0.3, 14.0  # inches
_OUTLINED = 0.01  # of the whole time: an outline would hide a shorter task


def timeline(timeline: Any, *, title: str | None = None) -> Figure:
    """Draw a bar for each task, coloured by its kind, in a lane for each thread of each worker and device.

    Parameters
    ----------
    timeline
        A `gpubio.Timeline`, or any rows of its `tasks` table.
    """
    tasks = canvas.frame_of(timeline, "tasks", _COLUMNS, "a Timeline or its table of tasks").reset_index(drop=True)
    if not len(tasks):
        return canvas.blank(title, "No tasks were recorded.")
    start, end = (tasks[column].to_numpy(float) - tasks.start.min() for column in ("start", "end"))
    upper, lower, outlines = np.zeros((3, len(tasks)))
    labels, middles, top = [], [], 0.0
    for (worker, device), own in tasks.groupby(["worker", "device"]):
        _, lanes, counts = np.unique(own.thread, return_inverse=True, return_counts=True)
        lane = len(counts) ** -0.5  # so that a server does not crowd out a board
        upper[own.index], lower[own.index] = top + lanes * lane, top + (lanes + 0.9) * lane
        outlines[own.index] = 0.5 * (len(counts) <= 16)
        labels.append(f"{canvas.shortened(worker, 20)}: {canvas.shortened(device, 22)}")
        middles.append(top + (len(counts) - 0.1) * lane / 2)
        top += len(counts) * lane + 0.3

    outlines[end - start < _OUTLINED * end.max()] = 0

    figure = canvas.picture(1.1 + min(_LANE * top, _TALLEST) + 0.3 * bool(title))
    axes = figure.add_subplot()
    kinds = [str(kind).partition("#")[0] for kind in tasks.kind]
    colours = canvas.colours_of(kinds)
    boxes = np.array([[start, upper], [end, upper], [end, lower], [start, lower]]).transpose(2, 0, 1)
    fills = [colours[kind] for kind in kinds]
    axes.add_collection(PolyCollection(list(boxes), facecolors=fills, edgecolors="white", linewidths=outlines))
    axes.set(xlim=(0, end.max() or 1), ylim=(top - 0.1, -0.2), xlabel="seconds")
    axes.spines[["top", "right", "left"]].set_visible(False)
    step = -(-len(labels) * canvas.ROW // _TALLEST)
    canvas.name_ticks(axes.yaxis, labels[:: int(step)], middles[:: int(step)])
    canvas.add_legend(figure, colours)
    caption = f"{canvas.counted(len(tasks), 'task')} on {canvas.counted(tasks.worker.nunique(), 'worker')}"
    return canvas.finished(figure, title, caption)
