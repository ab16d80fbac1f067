"""Distance matrices as heat maps."""

import os
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.phylo.api import read_distances, tree
from gpubio.phylo.options import NOT_DISTANCES
from gpubio.plot import canvas
from gpubio.plot.trees import Layout

_NAMED = 70
_NUMBERED = 14  # up to this many rows and columns, the colours span all values
_SMALLEST_FONT = 4.5  # points, for the values in the cells
_DENDROGRAM, _NUMBERED_CELL = 1.2, 0.2  # inches


def heatmap(distances: Any, *, limit: int = 2000, title: str | None = None) -> Figure:
    """Draw a distance matrix. One of sequences against themselves is ordered by UPGMA, whose tree is drawn beside it.

    Undefined and infinite distances are grey, and are clustered as the largest finite one. Up to 70 rows are named,
    and cells have their values written in if those fit.

    Parameters
    ----------
    distances
        The result of `gpubio.distance`, a path that `gpubio.read_distances` takes, or a pandas or NumPy matrix.
    limit
        The most rows and columns to draw. Of more, an evenly spaced sample is drawn, and only that is held in memory.
    """
    canvas.check_limit(limit)
    matrix, model = _labelled(distances)
    if not matrix.size:
        return canvas.blank(title, "There are no distances.")
    whole = matrix.shape
    matrix = matrix[canvas.spread(whole[0], limit), canvas.spread(whole[1], limit)]
    rows, columns = (matrix[dimension].values.astype(str) for dimension in matrix.dims)
    values = np.asarray(matrix.values, np.float32)
    layout = _clustered(values, model) if len(rows) > 2 and np.array_equal(rows, columns) else None
    if layout:
        rows = columns = rows[layout.leaves]
        values = values[np.ix_(layout.leaves, layout.leaves)]

    height, width = (min(max(0.45 * len(names), 0.8), 6.5 if len(names) <= 45 else 8.5) for names in (rows, columns))
    right, below = (canvas.inches_of(names) if len(names) <= _NAMED else 0 for names in (rows, columns))
    if canvas.narrow.get():  # the names take the tree's place, and cells that are numbered stay wide enough for that
        least = _NUMBERED_CELL * len(columns) if len(columns) <= _NAMED else 0
        layout, width = None, min(width, max(canvas.NARROW_WIDTH - right - 0.3, least))
        height = min(height, max(width, _NUMBERED_CELL * len(rows) if len(rows) <= _NAMED else 0))
    size = (height + below + 1.1 + 0.3 * bool(title), max(width + right + 0.3 + _DENDROGRAM * bool(layout), 5))
    figure = canvas.picture(*size)
    grid = figure.add_gridspec(
        2, 2, width_ratios=[_DENDROGRAM if layout else 0.01, width], height_ratios=[height, 0.12]
    )
    axes = figure.add_subplot(grid[0, 1])
    if layout:
        beside = figure.add_subplot(grid[0, 0])
        layout.draw(beside, max(0.25, min(1, 100 / len(rows))))
        beside.set_axis_off()

    known = np.ma.masked_invalid(values)
    shades = matplotlib.colormaps["viridis" if model in NOT_DISTANCES else "viridis_r"]
    low, high = _range(values)
    image = axes.imshow(known, shades.with_extremes(bad=canvas.GREY), vmin=low, vmax=high, aspect="auto")
    beyond = bool(known.count()) and known.max() > high
    bar = figure.colorbar(
        image, figure.add_subplot(grid[1, 1]), orientation="horizontal", extend="max" if beyond else "neither"
    )
    bar.set_label(
        {None: "distance", "similarity": "similarity", "overlap": "overlap"}.get(model, f"distance ({model})")
    )
    bar.ax.locator_params(nbins=max(2, int(width)))
    bar.ax.tick_params(labelsize=canvas.FONT)
    axes.yaxis.set_ticks_position("left" if canvas.narrow.get() else "right")
    canvas.name_ticks(axes.yaxis, rows.tolist() if len(rows) <= _NAMED else [])
    canvas.name_ticks(axes.xaxis, columns.tolist() if len(columns) <= _NAMED else [], rotation=90)
    cell = 72 * min(height / len(rows), width / len(columns))  # points
    for (row, column), (text, font) in _numbers(values, cell).items():
        value = values[row, column]
        colour = "white" if np.isfinite(value) and shades((value - low) / (high - low))[1] < 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", fontsize=font, color=colour)

    caption = canvas.part_of(len(rows), whole[0], "sequence")
    if not np.array_equal(rows, columns):
        caption += f" against {canvas.part_of(len(columns), whole[1], 'sequence')}"
    return canvas.finished(figure, title, caption + ("; grey is undefined" if known.count() < known.size else ""))


def _numbers(values: NDArray[np.float32], cell: float) -> dict[tuple[int, ...], tuple[str, float]]:
    """Each cell's text and the size of its font, if all fit cells that are `cell` points wide."""
    if cell < 1.6 * _SMALLEST_FONT:
        return {}
    small = max(values.shape) <= _NUMBERED
    texts = {at: f"{x:.2g}" if abs(x) < 10 else f"{x:.0f}" for at, x in np.ndenumerate(values)}
    texts = texts if small else {at: text[1:] if text.startswith("0.") else text for at, text in texts.items()}
    size = min(canvas.FONT, cell / (0.62 * max(map(len, texts.values())) + 0.2))
    return (
        {at: (text, max(size, _SMALLEST_FONT)) for at, text in texts.items()} if small or size >= _SMALLEST_FONT else {}
    )


def _labelled(distances: Any) -> tuple[Any, str | None]:
    """An xarray matrix, and the name of its model."""
    import xarray as xr

    if isinstance(distances, str | os.PathLike):
        distances = read_distances(distances)
    model = getattr(distances, "attrs", {}).get("model")
    if isinstance(distances, xr.Dataset) and "distance" in distances:
        distances = distances["distance"]
    if getattr(distances, "ndim", 0) != 2:
        raise UsageError(f"this plot takes a matrix of distances, not a {type(distances).__name__}.")
    matrix = xr.DataArray(distances)
    return matrix.assign_coords({dimension: matrix[dimension].values for dimension in matrix.dims}), model


def _clustered(values: NDArray[np.float32], model: str | None) -> Layout:
    finite = np.isfinite(values)
    apart = values[finite].max(initial=0) - values if model in NOT_DISTANCES else values
    apart = np.where(finite, apart, apart[finite].max(initial=0))
    apart = (apart + apart.T) / 2
    np.fill_diagonal(apart, 0)
    joined = tree(apart, method="upgma").compute(scheduler="synchronous")
    return Layout.of(joined, np.maximum(joined.lengths, 0))


def _range(values: NDArray[np.float32]) -> tuple[float, float]:
    """The ends of the colour scale. A few far-off sequences must not leave all the others one colour."""
    finite = values[np.isfinite(values)]
    low, usual, top = np.quantile(finite, [0, 0.98, 1]).tolist() if finite.size else (0, 0, 0)
    high = usual if max(values.shape) > _NUMBERED and usual > low else top
    return (low, high) if high > low else (min(low, 0), max(high, 0) or 1)
