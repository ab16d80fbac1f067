"""How objects show themselves in a notebook. Whatever is passed in is shown as text, never as markup."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import islice
from numbers import Integral, Real
from typing import Any

MAX_ROWS = 10
MAX_COLUMNS = 12
MAX_CHARACTERS = 160

# Text inherits its colour, and rules are translucent grey, so that a card suits any theme.
_RULE = "1px solid rgba(128,128,128,.4)"
_CARD = f"display:inline-block;max-width:100%;overflow-x:auto;padding:.5em .8em;border:{_RULE};border-radius:6px"
_TABLE = "border-collapse:collapse;border:0;margin:.4em 0 0;width:auto;table-layout:auto;color:inherit;font:inherit"
_CELL = "padding:.15em 1em .15em 0;border:0;vertical-align:top"
_FAINT = "opacity:.7;font-weight:normal"


class Fixed(str):
    """Text whose letters must line up between rows, such as an aligned sequence."""


def card(title: str, facts: Mapping[str, object], table: Any = None) -> str:
    """HTML for a ``_repr_html_``: a title, a few facts, and optionally the corner of a table.

    Facts that are None are left out. `table` is a pandas DataFrame, whose index is shown unless it only numbers the
    rows, or a mapping from headings to columns. Only its first rows and columns are read.
    """
    listed = [
        _row([_cell("th", name, _FAINT, "left"), _cell("td", value, "", "left")])
        for name, value in facts.items()
        if value is not None
    ]
    parts = [f'<div style="font-weight:bold">{_text(title)}</div>', _table(listed)]
    if table is not None:
        parts.append(_corner(table))
    # The classes keep MathJax from reading a name between dollar signs as a formula.
    return f'<div class="gpubio-card tex2jax_ignore mathjax_ignore" style="{_CARD}">{"".join(parts)}</div>'


def _corner(table: Any) -> str:
    columns: list[tuple[object, Sequence[object]]] = list(islice(table.items(), MAX_COLUMNS))
    if not columns:
        return ""
    n_rows, n_columns = len(columns[0][1]), len(table.keys())
    cut = n_rows > MAX_ROWS or n_columns > MAX_COLUMNS
    index = getattr(table, "index", None)
    if index is not None and (index.name is not None or index.dtype.kind not in "iu"):
        columns.insert(0, (index.name or "", index))

    cells = [list(islice(column, MAX_ROWS)) for _, column in columns]
    headings = [
        _cell("th", name, f"border-bottom:{_RULE}", _side(values[0] if values else ""))
        for (name, _), values in zip(columns, cells, strict=True)
    ]
    body = [
        _row(_cell("td", value, "white-space:pre", _side(value)) for value in row) for row in zip(*cells, strict=True)
    ]
    size = f'<div style="{_FAINT}">{n_rows:,} rows &times; {n_columns:,} columns</div>' if cut else ""
    return _table([_row(headings), *body]) + size


def _table(rows: Sequence[str]) -> str:
    return f'<table style="{_TABLE}">{"".join(rows)}</table>' if rows else ""


def _row(cells: Iterable[str]) -> str:
    return f'<tr style="background:none;border:0">{"".join(cells)}</tr>'


def _cell(tag: str, value: object, style: str, side: str) -> str:
    font = ";font-family:monospace" if isinstance(value, Fixed) else ""
    return f'<{tag} style="{_CELL};text-align:{side};{style}{font}">{_text(value)}</{tag}>'


def _side(value: object) -> str:
    return "right" if isinstance(value, Real) and not isinstance(value, bool) else "left"


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return f"{float(value):.4g}"
    text = str(value)
    if len(text) > MAX_CHARACTERS:
        text = text[: MAX_CHARACTERS - 1] + "…"
    # A file name that is not UTF-8 holds lone surrogates, which a notebook cannot save.
    return escape(text.encode(errors="replace").decode())
