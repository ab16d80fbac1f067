"""The abundance profiles of co-abundance groups."""

from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from gpubio.plot import canvas

_NAMED_GROUPS, _NAMED_SAMPLES = 100, 60
_DECADES = 4  # that the colour scale spans at most


def species(
    groups: Any, *, limit: int = 40, sizes: Mapping[str, int] | None = None, title: str | None = None
) -> Figure:
    """Draw each group's abundance in each sample, on a logarithmic scale, with its number of genes beside it.

    Samples keep their order, and a group's absence is blank. Profiles with negative values get a linear scale.

    Parameters
    ----------
    groups
        The result of `gpubio.species`, or any rows and columns of its `profiles` table.
    limit
        The most groups to draw. The first, which are the largest, are drawn.
    sizes
        With a table of profiles, each group's number of genes by its name.
    """
    canvas.check_limit(limit)
    groups = canvas.computed(groups)
    profiles = canvas.frame_of(groups, "profiles", (), "the result of gpubio.species or its table of profiles")
    if not profiles.size:
        return canvas.blank(title, "No groups were found.")
    sizes = sizes if profiles is groups else groups.summary.genes
    shown = profiles.iloc[:limit]
    values, (rows, samples) = shown.to_numpy(float), shown.shape

    named = samples <= _NAMED_SAMPLES * canvas.full_width() / canvas.WIDTH
    below = canvas.inches_of(shown.columns) if named else 0.3
    height = max(canvas.ROW * min(rows, _NAMED_GROUPS), 0.5)
    figure = canvas.picture(height + below + 1.3 + 0.3 * bool(title))
    grid = figure.add_gridspec(2, 2, width_ratios=[7, 1], height_ratios=[height, 0.12])
    axes = figure.add_subplot(grid[0, :] if sizes is None else grid[0, 0])
    present = values[np.isfinite(values) & (values > 0)]
    logarithmic = present.size and not (values < 0).any()
    scale = Normalize()
    if logarithmic:
        scale = LogNorm(min(max(present.min(), present.max() / 10**_DECADES), present.max() / 10), present.max())
    shades = matplotlib.colormaps["viridis_r"].with_extremes(bad=(0, 0, 0, 0))
    extent = (0.5, samples + 0.5, rows - 0.5, -0.5)
    image = axes.imshow(values, shades, scale, aspect="auto", interpolation="nearest", extent=extent)
    bar = figure.colorbar(image, figure.add_subplot(grid[1, 0]), orientation="horizontal", label="abundance")
    bar.ax.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    canvas.name_ticks(axes.yaxis, list(shown.index) if rows <= _NAMED_GROUPS else [])
    if named:
        canvas.name_ticks(axes.xaxis, list(shown.columns), range(1, samples + 1), rotation=90)
    else:
        axes.set_xlabel("sample")

    if sizes is not None:
        beside = figure.add_subplot(grid[0, 1])
        beside.barh(range(rows), [sizes.get(name, 0) for name in shown.index], color="grey")
        beside.set(ylim=axes.get_ylim(), yticks=[], xlabel="genes")
        beside.xaxis.set_major_locator(MaxNLocator(2, integer=True))
        beside.spines[["top", "right"]].set_visible(False)
    caption = f"{canvas.part_of(rows, len(profiles), 'group')} in {canvas.counted(samples, 'sample')}"
    return canvas.finished(figure, title, caption)
