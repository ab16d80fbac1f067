"""Tells from a text table's first lines how it is written: its separator, its numbers and its header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.delimited import restored
from gpubio.io.files.source import decode
from gpubio.io.tables.layouts import CORNER
from gpubio.io.tables.numbers import Notation

_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", " ": "blank"}
_ROW_NUMBER = re.compile(r"\s*\d+[:.]?\s*")
_TRIAL_ROWS, _TRIAL_BYTES = 40, 1 << 18
_MOST_PREAMBLE = 100_000  # lines
Row = tuple[int, list[str]]  # a line's place from 0, and its cells


@dataclass(frozen=True)
class Dialect:
    separator: str
    notation: Notation
    preamble: int  # lines before the first row of values
    headings: list[str]  # of every field; empty where there is no header
    short: bool  # whether the header lacks the heading of the names, as R's does
    rows: list[list[str]]  # the first few, where they have a cell for each heading
    understood: list[str]


def split(line: str, separator: str) -> list[str]:
    """A line's cells. One whose quote is not closed on this line ends in a line end."""
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    try:
        return next(csv.reader([line.strip(" ") + "\n"], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def is_blank(cells: list[str]) -> bool:
    """Whether a line among the values is empty, or a comment. A name may start with # too, but numbers follow it."""
    return not any(map(str.strip, cells)) or (cells[0].startswith("#") and not any(map(is_number, cells[1:])))


def is_number(cell: str) -> bool:
    """In either notation. A missing value counts too."""
    return bool(cell.strip()) and (Notation(".").value(cell) is not None or Notation(",").value(cell) is not None)


def are_numbered(rows: list[list[str]]) -> bool:
    """Whether rows start with a number of their own, and then a name."""
    fits = all(
        len(row) > 2 and _ROW_NUMBER.fullmatch(row[0]) and row[1].strip() and not is_number(row[1]) for row in rows
    )
    return fits and len({row[0] for row in rows}) == len(rows) > 1


def check_quotes(cells: list[str], source: str, line: int) -> None:
    if cells and cells[-1].endswith("\n"):
        raise InputError.at(source, line, "a quote is not closed on this line. A cell cannot hold a line break.")


def open_text(
    blocks: Iterator[bytes], source: str, header: bool | None = None, may_be_wide: bool = True
) -> tuple[Dialect, Iterator[bytes]]:
    """A table's dialect, and its text from the first row of values on. `blocks` are as `Source.blocks` gives them."""
    start, lines = first_lines(blocks, source, may_be_wide)
    separator = find_separator(lines)
    # A spreadsheet's table need not start in its first column.
    filled = [line for line in lines if line.strip(f' "{separator}') and not line.startswith("#")]
    indent = min((len(line) - len(line.lstrip(separator)) for line in filled if separator != " "), default=0)
    dialect = _sniff([line.removeprefix(separator * indent) for line in lines], separator, header, source)
    body: Iterator[bytes] = chain([start.split(b"\n", dialect.preamble)[-1]], blocks)
    if prefix := (separator * indent).encode():
        body = (block.removeprefix(prefix).replace(b"\n" + prefix, b"\n") for block in body)
    return dialect, body


def first_lines(blocks: Iterator[bytes], source: str, may_be_wide: bool) -> tuple[bytes, list[str]]:
    """The blocks that were taken, and enough lines of them to judge by."""
    taken, lines, rows, size = list[bytes](), list[str](), 0, 0
    for block in blocks:
        taken.append(block)
        at = 0
        while at < len(block):
            line = block[at : (at := block.index(b"\n", at) + 1) - 1]
            if len(line) > limits.SAMPLES.most:
                _check_width(line, f"{source}, line {len(lines) + 1:,}: the row", may_be_wide)
            lines.append(decode(line))
            rows += bool(line.strip(b' \t,;"')) and not line.startswith(b"#")
            size += len(line)
            enough = rows >= (_TRIAL_ROWS if size < _TRIAL_BYTES else 8 if size < 64 * _TRIAL_BYTES else 3)
            if enough or len(lines) > _MOST_PREAMBLE or size > 3 * limits.LINE.most:
                return b"".join(taken), lines
    return b"".join(taken), lines


def _check_width(line: bytes, subject: str, may_be_wide: bool) -> None:
    """Refuse a row that is far too wide before it is cut into cells."""
    columns = next(filter(None, map(line.count, (b"\t", b";", b","))), 0) or len(line.split(None, limits.COLUMNS.most))
    limits.COLUMNS.check(columns, subject)
    if not may_be_wide:  # MetaBAT has two columns for each sample
        limits.SAMPLES.check(columns // 3, subject, "If the samples are in its rows, use --samples-in-rows.")


def _sniff(lines: list[str], separator: str, header: bool | None, source: str) -> Dialect:
    rows = [(place, split(line, separator)) for place, line in enumerate(lines)]
    rows = [(place, cells) for place, cells in rows if _filled(cells)]
    start = _table_start(rows, source)
    for place, cells in rows[: start + 1]:
        check_quotes([] if cells[0].startswith("#") else cells, source, place + 1)
    rows[start + 1 :] = [(place, cells) for place, cells in rows[start + 1 :] if not is_blank(cells)]
    body = [cells for _, cells in rows[start + 1 :]] or [rows[start][1]]
    notation, first = Notation.of([cell for cells in body for cell in cells[1:]], separator), rows[start][1]
    if start and len(rows[start - 1][1]) == len(first) and rows[start - 1][1][0].startswith("#"):
        commented = header is not False and not _is_header(first, notation, by_corner=False)
        start, first = (start - 1, rows[start - 1][1]) if commented else (start, first)
    # Lines may end in separators, and not all in as many.
    width = Counter(map(len, body)).most_common(1)[0][0]
    used = max(_extent(cells) for cells in body if len(cells) == width)
    # R leaves out the heading of the names.
    short = header is not False and used == _extent(first) + 1 and len(first) < width
    is_corner = len(first[0]) > 1 and CORNER.fullmatch(first[0].strip())
    short = short and (bool(header) or not is_corner or are_numbered(body))
    if header is None:
        alike = all(notation.value(cell) is not None for cell in first)
        header = (short and alike) or _is_header(first, notation, by_corner=True)
        if not header and _is_series(first) and not any(map(_is_series, body)):
            cause = "these rising numbers may be the samples' names or a gene's values. Use --header or --no-header."
            raise InputError.at(source, rows[start][0] + 1, cause)
    short = short and header
    headings = [""] * short + [restored(cell.strip(), separator) for cell in first] if header else [""] * len(first)
    if used > len(headings):
        line = next(place for place, cells in rows[start + 1 :] if _extent(cells) == used) + 1
        cause = f"the row has {used:,} fields, but line {rows[start][0] + 1:,} has {len(first):,}."
        raise InputError.at(source, line, cause)
    if max(_extent(first) + short, used) <= width:
        headings = (headings + [""] * width)[:width]
    body = [cells for _, cells in rows[start + header :] if len(cells) == len(headings)]
    understood = [f"{_SEPARATORS[separator]}-separated", *["decimal commas"] * (notation.point == ",")]
    understood += [f"the first {start} line{'s' * (start > 1)} skipped"] * bool(start)
    understood.append("a header one field short, as from R" if short else "a header" if header else "no header")
    return Dialect(separator, notation, rows[start][0] + header, headings, short, body, understood)


def find_separator(lines: list[str]) -> str:
    filled = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip() and not line.startswith("#")]
    filled = filled[len(filled) // 3 :]  # past any title
    for separator in "\t;,":
        # Names may hold any of these, but not as often in every line as separators come.
        counts = Counter(line.count(separator) for line in filled)
        count, lines_with_it = max(((n, seen) for n, seen in counts.items() if n), key=lambda x: x[1], default=(0, 0))
        if 2 * lines_with_it >= len(filled) and count and _parts_numbers(filled, separator):
            return separator
    return next((mark for mark in "\t;," if filled and all(mark in line for line in filled)), " ")


def _parts_numbers(lines: list[str], separator: str) -> bool:
    """Whether a semicolon is more than part of a lineage in a table with commas."""
    if separator != ";":
        return True
    return any(is_number(cell.strip('"')) for line in lines for cell in line.split(";", 50)[1:50]) or all(
        "," not in line for line in lines
    )


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def _table_start(rows: list[Row], source: str) -> int:
    """The place of the header, or of the first values, after titles and comments."""
    later = sorted(_filled(cells) for _, cells in rows[len(rows) // 2 :] if not cells[0].startswith("#"))
    width = later[(len(later) - 1) // 2] if later else 0
    start = None
    for at, (_, cells) in enumerate(rows):
        filled, lone_heading = _filled(cells), width == len(cells) == 2 and not cells[0].strip()
        if cells[0].startswith("#") or (filled < 2 and not lone_heading):
            continue
        texts = sum(bool(cell.strip()) and not is_number(cell) for cell in cells[:100])
        if filled >= width - 1 and filled > 2 - (width < 4):
            # Shorter lines are a title only above a plain header. Above values, they are rows that lack some.
            is_header = 2 * texts > min(filled, 100) and at < len(rows) - 1
            return at if start is None or is_header else start
        start = at if start is None else start
    if start is None:
        raise InputError(f"{source}: there is no table here. Expected rows of a name followed by numbers.")
    return start


def _is_header(cells: list[str], notation: Notation, by_corner: bool) -> bool:
    named = [cell for cell in cells[1:] if cell.strip()]
    texts = sum(notation.value(cell) is None and not notation.doubt(cell) for cell in named)
    return 2 * texts >= max(len(named), 1) or (by_corner and bool(CORNER.fullmatch(cells[0].strip())))


def _is_series(cells: list[str]) -> bool:
    """Whether a row is whole numbers that rise, as days or the numbers of samples do."""
    if not all(cell.strip().isdecimal() and len(cell) < 20 for cell in cells[1:]):
        return False
    steps = [int(b) - int(a) for a, b in pairwise(cells[1:])]
    return (len(steps) >= 5 and min(steps) > 0) or (len(steps) >= 3 and set(steps) == {1})
