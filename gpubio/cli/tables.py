"""Tables for the terminal."""

from collections.abc import Iterable


def table_text(rows: Iterable[Iterable[object]]) -> str:
    """Rows in aligned columns."""
    # Names come from files and other users, and must not be able to steer this terminal.
    cells = [["".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
