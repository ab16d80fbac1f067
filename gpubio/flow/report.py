"""The part of a run's report that its flow writes. Whatever is passed in is shown as text, never as markup."""

import base64
import contextvars
import io
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.util import find_spec
from itertools import pairwise
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import dask.threaded

from gpubio.flow.tables import with_labels

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)
_NO_PLOTS = "plots need matplotlib, which is not installed. In gpubio's folder, run: pip install '.[plot]'"
_DOTS_PER_INCH, _CSS_INCH, _LONGEST_CELL, _LONGEST_UNBROKEN = 144, 96, 300, 32
_SMALL_SCREEN = "screen and (max-width: 780px)"


class Report:
    """Each method adds to the end of the report."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._warned = False

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        """A paragraph."""
        self._parts.append(f"<p>{escape(text)}</p>")

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline values, each under its name."""
        items = (f"<div><dt>{escape(name)}</dt><dd>{shown(value)}</dd></div>" for name, value in facts.items())
        self._parts.append(f"<dl>{''.join(items)}</dl>")

    def table(self, table: "pd.DataFrame", *, limit: int = 50) -> None:
        """The first `limit` rows. An index that only numbers them is left out."""
        table = with_labels(table)
        rows = list(table.head(limit).itertuples(index=False, name=None))
        self._parts.append(html_table(list(table.columns), rows, len(table)))

    def figure(self, caption: str, draw: Callable[[], "Figure"]) -> None:
        """The matplotlib figure that ``draw()`` returns. One that cannot be drawn costs a warning, and not the run."""
        if not can_plot():
            if not self._warned:
                log.warning(f"the report has no plots: {_NO_PLOTS}")
            self._warned = True
            return
        try:
            # A plot may compute, as a heat map does to order its rows. That is no part of the run's work.
            with dask.config.set(scheduler=dask.threaded.get):
                picture = contextvars.Context().run(_picture, caption, draw)
        except Exception as error:
            log.warning(f'the plot "{caption}" cannot be drawn: {error}', exc_info=True)
            return
        self._parts.append(f"<figure><figcaption>{escape(caption)}</figcaption><div>{picture}</div></figure>")


def can_plot() -> bool:
    return find_spec("matplotlib") is not None


def _picture(caption: str, draw: Callable[[], "Figure"]) -> str:
    """One of gpubio's own plots is drawn a second time, for small screens: shrunk, its labels could not be read."""
    from gpubio.plot import canvas

    source, width = _png(figure := draw())
    small, small_width = "", width
    if isinstance(figure, canvas.Picture) and figure.get_figwidth() > canvas.NARROW_WIDTH:
        canvas.narrow.set(True)
        small_source, small_width = _png(draw())
        small = f'<source media="{_SMALL_SCREEN}" srcset="{small_source}" width="{small_width}">'
    style = f"--width:{width}px;--small:{small_width}px"
    return f'<picture>{small}<img src="{source}" width="{width}" style="{style}" alt="{escape(caption)}"></picture>'


def _png(figure: "Figure") -> tuple[str, int]:
    """A data URL, and the width to show it at."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
    width = int.from_bytes(buffer.getvalue()[16:20]) * _CSS_INCH // _DOTS_PER_INCH  # from the PNG's header
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}", width


def html_of(report: Report) -> list[str]:
    """Without the headings that have nothing under them, as when a plot is not drawn."""
    parts = pairwise([*report._parts, "<h2>"])
    return [part for part, following in parts if not (part.startswith("<h2>") and following.startswith("<h2>"))]


class Markup(str):
    """HTML that is ours, and so is not escaped."""


def shown(value: Any) -> str:
    """A value as HTML."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        return "" if math.isnan(number) else f"{number:,.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"
    text = "" if value is None else str(value)
    return escape(text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…")


def html_table(headings: Sequence[Any], rows: Sequence[Sequence[Any]], total: int | None = None) -> str:
    """`total` is the number of rows in the table that these start."""
    if not rows:
        return '<p class="faint">None.</p>'
    kinds = [_class_of(column) for column in zip(*rows, strict=True)]

    def row(tag: str, cells: Iterable[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}{kind}>{shown(x)}</{tag}>" for kind, x in zip(kinds, cells, strict=True))

    body = "\n".join([row("th", headings), *(row("td", cells) for cells in rows)])
    note = f'<p class="faint">The first {len(rows):,} of {total:,} rows.</p>' if total and total > len(rows) else ""
    return f'<div class="table"><table>{body}</table></div>{note}'


def _class_of(column: Sequence[Any]) -> str:
    if all(x is None or (isinstance(x, Real) and not isinstance(x, bool)) for x in column):
        return ' class="number"'
    return ' class="long"' if any(len(str(x)) > _LONGEST_UNBROKEN for x in column) else ""
