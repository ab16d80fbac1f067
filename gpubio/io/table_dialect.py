"""Tells from a text table's first lines how it is written: its separator, its header, and which columns are samples."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass

from gpubio.errors import InputError
from gpubio.io.table_stream import Layout

_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", " ": "blank"}
_MISSING = {"", "na", "n/a", "nan", "#n/a", "null", "none"}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_CORNER = re.compile(
    r"#.*|(gene|contig|feature|otu|asv|sample|row|taxon|profile|group|bin)?s?[ ._]?(id|name)?s?", re.IGNORECASE
)
_LENGTH = re.compile(r"(contig|gene)?[ ._]?len(gth)?", re.IGNORECASE)
_ANNOTATION = re.compile(r"totalAvgDepth|position|taxonomy|consensus ?lineage|chr|start|end|strand", re.IGNORECASE)


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else line.split(separator)
    try:
        return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def number(cell: str, point: str) -> float | None:
    """A cell's value, NaN if it is missing, or None if it is text."""
    cell = cell.strip()
    if cell.lower() in _MISSING:
        return math.nan
    if point == ",":
        cell = cell.translate({ord(","): ".", ord("."): ","})
    return float(cell) if _NUMBER.fullmatch(cell) else None


@dataclass(frozen=True)
class Dialect:
    separator: str
    point: str
    preamble: int  # lines before the first row of values
    headings: list[str]  # of every field; empty where there is no header
    named: bool  # whether the first field is a name
    kept: list[int]  # the fields that hold abundances
    length: int | None  # the field that holds the gene's length
    last_text: int  # the last kept field in which the first rows have text or gaps, or -1
    understood: list[str]


def sniff(lines: list[str], layout: Layout, source: str) -> Dialect:
    separator = _separator(lines)
    rows = [(place, split(line, separator)) for place, line in enumerate(lines)]
    rows = [(place, cells) for place, cells in rows if any(cell.strip() for cell in cells)]
    start = next((at for at, (_, cells) in enumerate(rows) if not _is_remark(cells)), None)
    if start is None:
        raise InputError(f"{source}: there is no table here. Expected rows of a name followed by numbers.")
    body = [cells for _, cells in rows[start + 1 :]] or [rows[start][1]]
    point = _point([cell for cells in body for cell in cells[1:]], separator)
    first, usual = rows[start][1], Counter(map(len, body))
    if start and len(rows[start - 1][1]) == len(first) and rows[start - 1][1][0].startswith("#"):
        commented = layout.header is not False and not _is_header(first, point, by_corner=False)
        start, first = (start - 1, rows[start - 1][1]) if commented else (start, first)
    # R leaves out the heading of the names.
    short = layout.header is not False and usual[len(first) + 1] > max(usual[len(first)], len(body) / 2)
    header = layout.header
    if header is None:
        alike = all(number(cell, point) is not None for cell in first)
        header = (short and alike) or _is_header(first, point, by_corner=True)
    short = short and header
    headings = [""] * short + [cell.strip() for cell in first] if header else [""] * len(first)
    body = [cells for _, cells in rows[start + header :] if len(cells) == len(headings)]
    named = short or bool(header and _CORNER.fullmatch(headings[0])) or not _are_values([c[0] for c in body], point)
    understood = [f"{_SEPARATORS[separator]}-separated", *["decimal commas"] * (point == ",")]
    understood += [f"the first {start} line{'s' * (start > 1)} skipped"] * bool(start)
    understood.append("a header one field short, as from R" if short else "a header" if header else "no header")
    understood += ["no column of names"] * (not named)
    kept, length, others = _choose_columns(headings, body, named, layout, source)
    if others:
        understood.append(f"not read as abundances: {', '.join(others[:4])}" + " and more" * (len(others) > 4))
    texts = [at for cells in body for at in kept if not _is_value(cells[at], point)] if len(kept) < 20_000 else []
    preamble = rows[start][0] + header
    return Dialect(separator, point, preamble, headings, named, kept, length, max(texts, default=-1), understood)


def _separator(lines: list[str]) -> str:
    filled = [re.sub(r'"[^"]*"', "", line) for line in lines if line.strip() and not line.startswith("#")]
    for separator in "\t;,":
        # Names may hold any of these, but not as often in every line as separators come.
        counts = Counter(line.count(separator) for line in filled)
        count, lines_with_it = max(((n, seen) for n, seen in counts.items() if n), key=lambda x: x[1], default=(0, 0))
        if 2 * lines_with_it >= len(filled) and count:
            last = [line.rsplit(separator, 1)[-1] for line in filled]
            if separator != ";" or any(cell.count(",") < 2 for cell in last):
                return separator
    return next((mark for mark in "\t;," if filled and all(mark in line for line in filled)), " ")


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith("#") or sum(bool(cell.strip()) for cell in cells) < 2


def _point(cells: list[str], separator: str) -> str:
    commas = [cell.strip() for cell in cells if "," in cell and number(cell, ",") is not None]
    if separator == ";":
        return "." if not commas and any("." in cell and number(cell, ".") is not None for cell in cells) else ","
    # 1,234 may be a thousand and more. It is refused as text, unless another cell shows the comma to be a point.
    return "," if any(not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas) else "."


def _is_header(cells: list[str], point: str, by_corner: bool) -> bool:
    texts = sum(number(cell, point) is None for cell in cells[1:])
    return 2 * texts >= len(cells) - 1 or (by_corner and bool(_CORNER.fullmatch(cells[0].strip())))


def _is_value(cell: str, point: str) -> bool:
    value = number(cell, point)
    return value is not None and not math.isnan(value)


def _are_values(cells: list[str], point: str) -> bool:
    """Whether a first column holds abundances. Names that are numbers are whole and distinct."""
    if not all(_is_value(cell, point) for cell in cells):
        return False
    return 4 * len(set(cells)) <= 3 * len(cells) or any((number(cell, point) or 0) % 1 for cell in cells)


def _choose_columns(
    headings: list[str], body: list[list[str]], named: bool, layout: Layout, source: str
) -> tuple[list[int], int | None, list[str]]:
    skipped, present, length = layout.skipped(headings, source) - ({0} if named else set()), set(headings), None
    for at, heading in enumerate(headings):
        if (named and not at) or layout.samples_in_rows:
            continue
        if _LENGTH.fullmatch(heading) and at not in skipped:
            length = at
        variance = heading.endswith("-var") and heading.removesuffix("-var") in present
        if at == length or variance or _ANNOTATION.fullmatch(heading):
            skipped.add(at)
    others = [headings[at] or f"column {at + 1}" for at in sorted(skipped)]
    blank = {at for at, heading in enumerate(headings) if not heading and body and not any(c[at] for c in body)}
    end = len(headings)
    while end - 1 in blank:  # each line ends in a separator
        end -= 1
    return [at for at in range(named, end) if at not in skipped], length, others
