"""What all plots share: the figure, its heading, names, colours and legends."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from numpy.typing import NDArray

from gpubio.errors import InputError, UsageError

WIDTH, NARROW_WIDTH = 10.0, 5.0  # inches
narrow = ContextVar("narrow", default=False)  # whether plots are laid out for a small screen
ROW = 0.17  # inches for a row with a name
FONT = 8  # points, for names
GREY = "#b8b8b8"
_LONGEST_NAME, _LONGEST_NARROW_NAME = 44, 26
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),  # safe for colour-blind readers
    *("#6a3d9a", "#8c564b", "#b2df8a", "#fb9a99", "#1b5e5e", "#cab2d6", "#808000", "#e7298a", "#000075"),
)


class Picture(Figure):
    """A figure that a notebook shows even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def full_width() -> float:
    return NARROW_WIDTH if narrow.get() else WIDTH


def picture(height: float, width: float | None = None) -> Figure:
    return Picture((width or full_width(), height), layout="constrained")


def finished(figure: Figure, title: str | None, caption: str) -> Figure:
    """Head the figure, and keep Matplotlib from reading any of its text as mathematics or TeX."""
    if title:
        figure.suptitle(_printable(title), x=0.01, ha="left", fontweight="bold", wrap=True)
    figure.axes[0].set_title(caption, loc="left", fontsize=FONT + 1, wrap=narrow.get())
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure


def blank(title: str | None, message: str) -> Figure:
    figure = picture(0.9 if title else 0.6)
    figure.add_subplot().set_axis_off()
    return finished(figure, title, message)


def ink() -> Any:
    return matplotlib.rcParams["text.color"]


def shortened(name: object, longest: int = _LONGEST_NAME) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    text, longest = _printable(str(name)), min(longest, _LONGEST_NARROW_NAME) if narrow.get() else longest
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - (longest + 1) // 2 :]}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def name_ticks(axis: Axis, names: Sequence[object], places: Iterable[float] | None = None, **style: Any) -> None:
    places = range(len(names)) if places is None else places
    axis.set_ticks(list(places), [shortened(name) for name in names], **{"fontsize": FONT, **style})
    axis.set_tick_params(length=0)


def inches_of(names: Iterable[object]) -> float:
    """About how much room the longest name takes."""
    return max((len(shortened(name)) for name in names), default=0) * 0.62 * FONT / 72


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def part_of(shown: int, total: int, noun: str) -> str:
    return counted(total, noun) if shown == total else f"{shown:,} of {counted(total, noun)}"


def spread(total: int, most: int) -> NDArray[np.int64]:
    """Up to `most` evenly spaced indices."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.int64)


def colours_of(labels: Iterable[str]) -> dict[str, str]:
    """A colour for each label, the commonest first. Those past the palette's end are grey."""
    ranked = [label for label, _ in Counter(labels).most_common()]
    return {label: _COLOURS[rank] if rank < len(_COLOURS) else GREY for rank, label in enumerate(ranked)}


def add_legend(figure: Figure, colours: Mapping[str, str], more: Sequence[tuple[Any, str]] = ()) -> None:
    """Put a legend below the axes, and make the figure taller by as much."""
    entries = [(Patch(color=colour), shortened(label)) for label, colour in colours.items() if colour != GREY]
    if others := len(colours) - len(entries):
        entries.append((Patch(color=GREY), counted(others, "other")))
    handles, labels = zip(*entries, *more, strict=True)
    columns = max(int(figure.get_figwidth() / (inches_of(labels) + 0.65)), 1)
    if sum(inches_of([label]) + 0.65 for label in labels) < figure.get_figwidth():
        columns = len(labels)
    legend = figure.legend(
        handles, ["?"] * len(labels), loc="outside lower center", ncols=columns, fontsize=FONT, frameon=False
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given at once, one that starts with an underscore may be dropped
    figure.set_figheight(figure.get_figheight() + 0.1 + ROW * -(-len(labels) // columns))


def computed(value: Any) -> Any:
    return value.compute() if hasattr(value, "compute") else value


def frame_of(source: Any, attribute: str, columns: Sequence[str], expected: str) -> Any:
    """A result's table, or a data frame that stands for it."""
    import pandas as pd

    source = computed(source)
    frame = source if isinstance(source, pd.DataFrame) else getattr(source, attribute, None)
    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"this plot takes {expected}, not a {type(source).__name__}.")
    if missing := [column for column in columns if column not in frame]:
        raise InputError(f"this plot takes {expected}, but the table has no column {', '.join(missing)}.")
    return frame


def check_limit(limit: int) -> None:
    if limit < 1:
        raise UsageError(f"limit must be at least 1, not {limit}.")
