"""Distances in delimited text: a whole table, a triangle, or a row for each pair."""

import contextlib
import logging
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.delimited import restored
from gpubio.io.files.source import Source, decode, lines_of
from gpubio.io.tables.dialect import (
    Dialect,
    are_numbered,
    check_quotes,
    find_separator,
    first_lines,
    is_blank,
    is_number,
    open_text,
    split,
)
from gpubio.io.tables.formats import table_blocks
from gpubio.io.tables.numbers import Notation
from gpubio.io.trees.matrix_values import SIMILAR, Cells, Shape, allocate, has_diagonal, numbers, with_same_names

log = logging.getLogger(__name__)
_NO_VALUE = ("", "-", "--", "---", "*", "x", "X")  # as tables of a triangle have on the diagonal
_WORDS = {"?": np.nan, "n/c": np.nan, "ID": 1.0}  # MEGA's two for no distance, and BioEdit's diagonal
_VALUE_HEADING = re.compile(rf"dist|^value$|^snps?$|{SIMILAR.pattern}", re.IGNORECASE)
_UNNAMED_SERIES = (["", "", "0"], ["level_0", "level_1", "0"])  # how pandas heads a stacked matrix
_MOST_TITLES = 12  # lines in which a triangle must show
Row = tuple[int, list[str]]  # a line's number, and its cells


def read_table(file: Source) -> Cells:
    """The first lines show which it is."""
    source, blocks = file.name, table_blocks(file)
    start, lines = first_lines(blocks, source, may_be_wide=True)
    blocks, separator = chain([start], blocks), find_separator(lines)
    if [line.strip(" -") for line in lines[:2]] == ["Distance Matrix", ""] and "--" in lines[1]:
        return _read_triangle(_distmat_rows(blocks), 0, False, Notation.of([], "\t"), "\t", source)
    if separator == " " and len(filled := [line for line in lines if line.strip()]) > 3:
        separator = find_separator(filled[:-1])  # the last row of a triangle may be a lone name
    if separator == "\t" and all(re.fullmatch(r"\S+ \S+ *\t *\S+\s*", line) for line in lines if line.strip()):
        separator = " "  # RAxML's pairs
    trial = [cells for _, cells in _rows(lines, separator)]
    if are_numbered(trial[1:]) and _counts_up(trial[1:]):  # by pandas or R, or in Clustal's percent identities
        blocks, lines = _without_first_field(blocks, separator, trial)
        trial = [cells for _, cells in _rows(lines, separator)]
    all_rows = _rows(map(decode, lines_of(blocks)), separator)
    notation = Notation.of([cell for cells in trial[1:9] for cell in cells[1:200]], separator)
    if (first := _first_pair(trial)) is not None:
        comments = [split(line.lstrip("# "), separator) for line in lines if line.startswith("#")]
        headings = next((cells for cells in comments[-1:] if len(cells) == len(trial[first])), [])
        return _read_pairs(all_rows, first, headings, notation, separator, source)
    if columns := _scattered_pairs(trial):
        chosen = ((line, [cells[at] for at in columns if at < len(cells)]) for line, cells in all_rows)
        return _read_pairs(chosen, 1, [], notation, separator, source)
    if found := _first_of_triangle(trial):
        return _read_triangle(all_rows, *found, notation, separator, source)
    return _read_rectangle(blocks, source)


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    for line, text in enumerate(lines, 1):
        if not text.strip(f"- {separator}"):  # a rule, or a triangle's empty row
            continue
        cells = split(text, separator)
        if not is_blank(cells) or (len(cells) > 2 and separator != " " and cells[0][:1] == "#" and all(cells)):
            yield line, cells


def _distmat_rows(blocks: Iterator[bytes]) -> Iterator[Row]:
    """EMBOSS ends each row of an upper triangle with a name and its number."""
    for line, text in enumerate(map(decode, lines_of(blocks)), 1):
        cells, _, name = text.rstrip().rpartition("\t")
        if cells.strip() and len(name.split()) == 2:
            yield line, [name.split()[0], *cells.split()]


def _counts_up(rows: list[list[str]]) -> bool:
    firsts = [int(row[0].strip(" :.")[:18]) for row in rows]
    return all(a < b for a, b in pairwise(firsts))


def _without_first_field(
    blocks: Iterator[bytes], separator: str, trial: list[list[str]]
) -> tuple[Iterator[bytes], list[str]]:
    """The text, and its first lines."""
    mark = rb"[ \t]+" if separator == " " else separator.encode()
    has_heading = len(trial[0]) == len(trial[1]) and not are_numbered(trial[:2])
    blocks = (re.sub(rb'(?m)^ *"?\d+[:.]?"?' + mark, b"", block) for block in blocks)
    first = next(blocks)
    if has_heading:
        first = re.sub(rb'(?m)^ *"?' + re.escape(trial[0][0].encode()) + b'"?' + mark, b"", first, count=1)
    start, lines = first_lines(rest := chain([first], blocks), "", may_be_wide=True)
    return chain([start], rest), lines


def _value(cell: str, notation: Notation, source: str, line: int, name: str) -> float:
    if (value := _WORDS[word] if (word := cell.strip()) in _WORDS else notation.value(cell)) is None:
        cause = f'the row of "{name}" has {cell.strip()[:40]!r}, which is not a number. {notation.doubt(cell)}'
        raise InputError.at(source, line, cause.rstrip())
    return value


def _values(words: list[str], notation: Notation, source: str, line: int, name: str) -> Any:
    with contextlib.suppress(InputError):
        if notation.point == "." and len(row := numbers(" ".join(words).encode(), source, line, name, len(words))):
            return row
    return np.array([_value(word, notation, source, line, name) for word in words])


def _first_pair(trial: list[list[str]]) -> int | None:
    """Where rows start that are two names and a number, if they do. Names that are numbers must recur."""
    first = next((at for at, cells in enumerate(trial) if any(map(is_number, cells[2:20]))), len(trial))
    first += first < len(trial) and trial[first] in _UNNAMED_SERIES
    body = trial[first:]
    if first and len(trial[first - 1]) == 2 and is_number(trial[first - 1][1]):  # the start of a triangle
        return None
    if not body or not all(len(cells) == len(body[0]) > 2 and any(map(is_number, cells[2:20])) for cells in body):
        return None
    a, b = ({cells[side].strip() for cells in body} for side in (0, 1))
    if "" in a | b or b & set(_NO_VALUE):
        return None
    recur = min(len(a), len(b)) < len(body) and len({tuple(cells[:2]) for cells in body}) == len(body)
    if not any(map(is_number, b)) and not any(re.match(r"[-+]?[\d.,]+$", name) for name in b):
        return first if len(body) > 1 or len(body[0]) == 3 else None
    is_list = len(body[0]) == 3 and len(body) > 2 and all(name.isdigit() or not is_number(name) for name in a | b)
    return first if is_list and recur and len(a) < len(body) + (len(body) > 30 and len(b) == 1) else None


def _scattered_pairs(trial: list[list[str]]) -> list[int] | None:
    """The columns of the two names and the value, where counts or IDs stand among them, as from CompareM."""
    if len(trial) < 2 or len(set(map(len, trial))) > 1:
        return None
    value = next((at for at, heading in enumerate(trial[0]) if _VALUE_HEADING.search(heading)), 0)
    names = [at for at in range(value) if not any(is_number(cells[at]) for cells in trial)]
    is_list = len(names) == 2 and all(cells[at].strip() not in _NO_VALUE for cells in trial for at in names)
    return [*names, value] if is_list else None


def _value_column(headings: list[str], source: str) -> int:
    """The first whose heading says so, or else the third."""
    named = [at for at, heading in enumerate(headings) if at > 1 and _VALUE_HEADING.search(heading)]
    if len(fitting := named or range(2, len(headings))) > 1:
        first, *others = (f'"{headings[at].strip()}"' for at in fitting[:6])
        log.warning(f"{source}: each pair's {first} is read, and not {' or '.join(others)}. Cut it out to use another.")
    return named[0] if named else 2


def _read_pairs(
    rows: Iterator[Row], first: int, headings: list[str], notation: Notation, separator: str, source: str
) -> Cells:
    """`headings` are from a comment, and yield to those above row `first`. A pair that is not listed has no value."""
    for line, headings in islice(rows, first):
        check_quotes(headings, source, line)
    column = _value_column(headings, source)
    places, pairs, lines, found = dict[str, int](), array("q"), array("q"), array("d")
    for line, cells in rows:
        if len(cells) <= column or not (cells[0].strip() and cells[1].strip()):
            raise InputError.at(source, line, "this is a list of pairs, so a row needs two names and a distance.")
        pairs.extend([places.setdefault(name.strip(), len(places)) for name in cells[:2]])
        found.append(_value(cells[column], notation, source, line, cells[0]))
        lines.append(line)
    limits.MATRIX_SIDE.check(size := len(places), source)
    names, (a, b) = [restored(name, separator) for name in places], np.array(pairs).reshape(-1, 2).T
    if size > 2 and b[0] == 1 and 1 not in a:  # a lower triangle, whose first row is empty
        names[:2], a, b = names[1::-1], np.where(a < 2, 1 - a, a), np.where(b < 2, 1 - b, b)
    values, listed = allocate(size, size, source), np.array(found)
    values[:] = np.nan
    values[b, a] = listed
    values[a, b] = listed
    for at in np.flatnonzero((values[a, b] != listed) & ~np.isnan(listed))[:1]:
        cause = f'the pair of "{names[a[at]]}" and "{names[b[at]]}" is listed again, with another value.'
        raise InputError.at(source, lines[at], cause)
    return Cells(names, names, values, headings[column] if len(headings) > column else "")


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell not in _NO_VALUE]


def _first_of_triangle(trial: list[list[str]]) -> tuple[int, bool] | None:
    """Where rows start that each have one number more than the last, or one fewer; and whether it is more."""
    sizes = [bool(cells[0].strip(" -")) + len(_filled(cells[1:])) for cells in trial[:_MOST_TITLES]]
    for first in range(len(sizes) - 2):
        step = sizes[first + 1] - sizes[first]
        if abs(step) == 1 and sizes[first + 2] - sizes[first + 1] == step and (step < 0 or sizes[first] <= 2):
            rows = [_filled(cells)[1:20] for cells in trial[first : first + 3]]
            if all(is_number(cell) or cell in _WORDS for row in rows for cell in row):
                return first, step > 0
    return None


def _read_triangle(
    rows: Iterator[Row], first: int, lower: bool, notation: Notation, separator: str, source: str
) -> Cells:
    above = [next(rows)[1] for _ in range(first)]
    header = [restored(name.strip(), separator) for name in above[-1] if name.strip()] if above else []
    names, parts, lines = list[str](), list[Any](), list[int]()
    for line, cells in rows:
        check_quotes(cells, source, line)
        name, *rest = [cell for cell in map(str.strip, cells) if cell.strip("-")] or [""]
        if len(parts) > 2 and len(" ".join(cells).split()) > 3 and not any(map(is_number, rest)):
            break  # MEGA's caption
        parts.append(_values(_filled(rest), notation, source, line, name))
        names.append(restored(name, separator))
        lines.append(line)
        limits.MATRIX_SIDE.check(len(names), source)
    if not names:
        raise InputError(f"{source}: the table has no distances.")
    if len(header) >= len(names) and all(map(is_number, names)) and not set(names) & set(header):  # rows have no names
        parts = [
            np.r_[_value(name, notation, source, line, ""), part]
            for name, part, line in zip(names, parts, lines, strict=True)
        ]
        count = len(names)
        names, header = (header[-count:], header[:count]) if lower else (header[:count], header[-count:])
    if len(header) >= len(names) and len(parts[0 if lower else -1]) == 1:
        # R prints a triangle without its empty row and its empty column.
        ends = header[-len(names) :]
        if lower and ends[1:] == names[:-1] and ends[0] != names[0]:
            names, parts, lines, header = [ends[0], *names], [np.empty(0), *parts], lines[:1] + lines, []
        elif not lower and ends[:-1] == names[1:] and ends[-1] != names[-1]:
            names, parts, lines, header = [*names, ends[-1]], [*parts, np.empty(0)], lines + lines[-1:], []
    if names[0].isdigit() and any("." in name and is_number(name) for name in names):
        raise InputError.at(source, lines[0], "these numbers may be names or distances. Put a name before each row.")
    shape, size = Shape(lower, len(parts[0 if lower else -1]) > 0, not lower), len(names)
    if lower and names[0] in header and len(header) - header.index(names[0]) > size:
        raise InputError.at(source, lines[-1], f"the header has more names than the {size:,} rows. Is the file cut?")
    values = allocate(size, size, source)
    for at, (name, part, line) in enumerate(zip(names, parts, lines, strict=True)):
        if len(part) != len(span := shape.span(at, size)):
            raise InputError.at(source, line, f'"{name}" has {len(part):,} distances, but needs {len(span):,}.')
        values[at, span.start : span.stop] = part
    shape.complete(values)
    if not has_diagonal(values):
        raise InputError.at(
            source, lines[0], f'"{names[0]}" starts a triangle that lacks a row, or has no diagonal of 0.'
        )
    if set(header[-size:]) == set(names) and header[-size:] != names:
        raise InputError.at(source, lines[0], "the rows of this triangle are not in the order of its columns.")
    return Cells(names, names, values)


def _read_rectangle(blocks: Iterator[bytes], source: str) -> Cells:
    dialect, body = open_text(blocks, source, header=True)
    headings, notation = dialect.headings, dialect.notation
    filled = (at for at, name in enumerate(headings) if name or any(row[at].strip() for row in dialect.rows))
    corner, columns = headings[0], headings[1 : max(filled, default=0) + 1]
    limits.MATRIX_SIDE.check(width := len(columns), source)
    names, values = list[str](), allocate(min(width + 1, limits.memory() // (16 * width + 1)), width, source)
    lacks_diagonal = width > 2 and bool(dialect.rows) and dialect.rows[0][1].strip() in _NO_VALUE
    for line, text in enumerate(lines_of(body), dialect.preamble + 1):
        if not text.strip(b' \t"' + dialect.separator.encode()):
            continue
        if text.startswith(b"#") and is_blank(split(decode(text), dialect.separator)):
            continue
        if len(names) == len(values):
            limits.MATRIX_SIDE.check(len(names) + 1, source)
            earlier, values = values, allocate(min(2 * len(values) + 1, limits.MATRIX_SIDE.most), width, source)
            values[: len(earlier)] = earlier
        name, values[len(names)] = _table_row(
            text, dialect, width, len(names) if lacks_diagonal else None, source, line
        )
        names.append(restored(name, dialect.separator))
    limits.MATRIX_SIDE.check(len(names), source)
    if not (names and columns):
        raise InputError.at(source, dialect.preamble, "the table has no distances.")
    values = values[: len(names)]
    if corner and len(names) == width + 1 and all(map(is_number, names)):  # no names before the rows, as from sourmash
        whole = np.column_stack([np.array(list(map(notation.value, names)), float), values])
        if has_diagonal(whole):
            return Cells(names := [corner.removeprefix("#").strip(), *columns], names, whole)
    if corner and len(names) == width - 1 and all(map(is_number, columns)):  # none above the columns
        whole = np.vstack([np.array(list(map(notation.value, columns)), float), values])
        if has_diagonal(whole):
            return Cells(names := [corner, *names], names, whole)
    cells = with_same_names(Cells(names, columns, values))
    if corner and (cells.rows != cells.columns or notation.is_value(corner)) and all(map(notation.is_value, columns)):
        raise InputError.at(source, dialect.preamble, "expected a line of names above the distances, found numbers.")
    return cells


def _table_row(text: bytes, dialect: Dialect, width: int, hole: int | None, source: str, line: int) -> tuple[str, Any]:
    """`hole` is the place of a diagonal cell that must have no number."""
    separator, notation = dialect.separator.encode(), dialect.notation
    first, _, rest = text.rstrip(separator).partition(separator)
    # No cell is empty or has two words if there are as many numbers as cells, and no other blank.
    tight = rest.count(separator) == width - 1 and not any(blank in rest for blank in {b" ", b"\t"} - {separator})
    if tight and hole is None and notation.point == "." and first.strip() and first.count(b'"') % 2 == 0:
        with contextlib.suppress(InputError):
            if (
                len(
                    row := numbers(
                        rest if separator == b"\t" else rest.replace(separator, b" "), source, line, "", width
                    )
                )
                == width
            ):
                return split(decode(first), dialect.separator)[0].strip(), row
    cells = split(decode(text), dialect.separator)
    check_quotes(cells, source, line)
    name, *words = map(str.strip, cells)
    if not name:
        raise InputError.at(source, line, "the row has distances but no name.")
    if hole is not None:
        if "".join(words[hole : hole + 1]) not in _NO_VALUE:
            raise InputError.at(source, line, f'"{name}" has a distance to itself, but the first row has none.')
        words[hole : hole + 1] = ["NA"]
    if (found := sum(map(bool, words))) != width or not all(words[:width]):
        cause = f'"{name}" has {found:,} distances, but needs {width:,}, one under each name.'
        raise InputError.at(source, line, cause)
    return name, [_value(word, notation, source, line, name) for word in words[:width]]
