"""Distance matrices as text: PHYLIP's square and lower triangle, and tables with names on both sides."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product, tee
from typing import IO

import numpy as np
from gpubio_kernels.cpu.phylo.numbers import format_numbers, parse_numbers
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.phylip import NAME_WIDTH, Line, split_name
from gpubio.io.source import Source, decode

Matrix = tuple[list[str], list[str], NDArray[np.float64]]  # the rows' names, the columns' names, and the values
SEPARATORS = {".tsv": b"\t", ".csv": b","}
_FORMULA_STARTS = ("=", "+", "-", "@", "'")
_TRIAL_ROWS = 12


def phylip_names(names: Sequence[str], strict: bool) -> list[str]:
    """Distinct names without blanks. Strict ones also fit ten bytes, and avoid what PHYLIP's programs refuse."""
    width = NAME_WIDTH if strict else None
    wanted = [re.sub(r"[^!-~]|[():;,\[\]]" if strict else r"\s", "_", name)[:width] for name in names]
    taken, number = {name for name, short in zip(names, wanted, strict=True) if name == short}, 0
    for index, stem in enumerate(wanted):
        if stem != names[index]:
            while wanted[index] in taken:
                number += 1
                wanted[index] = f"{stem[: width and width - 1 - len(str(number))]}~{number}"
            taken.add(wanted[index])
    return wanted


def table_cell(name: str, separator: bytes) -> bytes:
    """A name that stays one cell. In CSV, an apostrophe stops a spreadsheet from running it as a formula."""
    if separator == b"," and name.startswith(_FORMULA_STARTS):
        name = f"'{name}"
    if re.search(f'["\n\r{separator.decode()}]', name):
        name = '"' + name.replace('"', '""') + '"'
    return name.encode()


def write_phylip(
    stream: IO[bytes], names: Sequence[str], rows: Iterable[NDArray[np.float32]], decimals: int, lower: bool
) -> None:
    """One line for each row. What is not finite becomes -1, as in dnadist."""
    stream.write(b"%5d\n" % len(names))
    for index, (name, row) in enumerate(zip(names, rows, strict=True)):
        values = row[:index] if lower else row
        if not values.max(initial=0) < np.inf:
            values = np.where(np.isfinite(values), values, -1)
        stream.writelines([name.encode().ljust(NAME_WIDTH), format_numbers(values, b" ", decimals), b"\n"])


def write_table(
    stream: IO[bytes],
    names: Sequence[str],
    columns: Sequence[str],
    rows: Iterable[NDArray[np.float32]],
    decimals: int,
    separator: bytes,
) -> None:
    stream.write(b"".join(separator + table_cell(name, separator) for name in columns) + b"\n")
    for name, row in zip(names, rows, strict=True):
        stream.writelines([table_cell(name, separator), format_numbers(row, separator, decimals), b"\n"])


def is_matrix(first_line: bytes) -> bool:
    """Whether a file that is no alignment starts as a matrix does."""
    return first_line.strip().isdigit() or b"\t" in first_line or b"," in first_line


def read_matrices(source: Source) -> Iterator[Matrix]:
    """Each matrix in a file. PHYLIP's -1 becomes NaN."""
    first = source.first_line()
    lines = ((number, text) for number, text in enumerate(source.lines(), 1) if text.strip())
    if not is_matrix(first):
        raise InputError(f"{source.name}: expected a matrix in PHYLIP, TSV or CSV, found {decode(first[:40])!r}.")
    if not first.strip().isdigit():
        yield _read_table(lines, source.name, b"\t" if b"\t" in first and first[:1] != b"," else b",")
        return
    for line, header in lines:
        if not re.fullmatch(rb"0*[1-9]\d{0,8}", header.strip()):
            cause = f"expected the end of the matrix or the size of the next, found {decode(header[:40])!r}."
            raise InputError.at(source.name, line, cause)
        yield _read_phylip(lines, source.name, line, int(header))


def _allocate(rows: int, columns: int, source: str) -> NDArray[np.float64]:
    try:
        return np.zeros((rows, columns))
    except (MemoryError, ValueError):
        raise InputError(f"{source}: a matrix of {rows:,} by {columns:,} does not fit in memory.") from None


def _read_phylip(lines: Iterator[Line], source: str, line: int, size: int) -> Matrix:
    """Find the shape and the kind of names from the first rows, then read all rows that way."""
    layouts = list(product((False, True), (None, 0, 1)))
    replay, *trials = tee(lines, 1 + len(layouts))
    failures = []
    for (strict, diagonal), trial in zip(layouts, trials, strict=True):
        done = 0
        try:
            for _ in islice(_phylip_rows(trial, source, line, size, strict, diagonal), _TRIAL_ROWS):
                done += 1
            break
        except InputError as error:
            failures.append((done, str(error)))
    else:
        raise InputError(max(failures, key=lambda failure: failure[0])[1])
    del trials, trial  # or they would hold every line

    names, values = [], _allocate(size, size, source)
    for index, (name, row) in enumerate(_phylip_rows(replay, source, line, size, strict, diagonal)):
        names.append(name)
        values[index, : len(row)] = np.where(row == -1, np.nan, row)
    if diagonal is not None:
        for start in range(0, size, 256):
            values[start : start + 256, start:] += np.tril(values[start:, start : start + 256], -1).T
    return names, names, values


def _phylip_rows(
    lines: Iterator[Line], source: str, line: int, size: int, strict: bool, diagonal: int | None
) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """`diagonal` is None for a square, 0 for a triangle without its diagonal, and 1 for one with it."""
    for index in range(size):
        line, text = next(lines, (line, b""))
        if not text:
            raise InputError.at(source, line, f"the header promises {size:,} rows, but the file ends after {index:,}.")
        needed = size if diagonal is None else index + diagonal
        name, rest = split_name(text, strict)
        try:
            parts = [_numbers(rest, source, line, name, needed)]
        except InputError:  # a strict name with a blank may come late, among names that could be relaxed
            if strict or text[NAME_WIDTH : NAME_WIDTH + 1].strip() or text[NAME_WIDTH - 1 : NAME_WIDTH + 1].isdigit():
                raise
            name, rest = split_name(text, strict=True)
            parts = [_numbers(rest, source, line, name, needed)]
        found, first_line = len(parts[0]), line
        while found < needed:
            line, text = next(lines, (line, b""))
            if not re.match(rb"\s*([-+.\d]+([eE][-+]?\d+)?|nan|inf)(\s|$)", text):
                raise InputError.at(source, first_line, f'"{name}" has {found:,} distances, but needs {needed:,}.')
            parts.append(_numbers(text, source, line, name, needed - found))
            found += len(parts[-1])
        row = np.concatenate(parts)
        if index < needed and row[index] != 0:
            raise InputError.at(source, first_line, f'"{name}" is at distance {row[index]:g} from itself, not 0.')
        yield name, row


def _numbers(text: bytes, source: str, line: int, name: str, most: int) -> NDArray[np.float64]:
    try:
        values = parse_numbers(text.replace(b"NA", b"nan") if b"NA" in text else text)
    except ValueError as error:
        word = str(error).rpartition(": b")[2]
        raise InputError.at(source, line, f'the row of "{name}" has {word[:40]}, which is not a number.') from None
    if len(values) > most:
        raise InputError.at(source, line, f'"{name}" has {len(values) - most:,} more distances than it should.')
    return values


def _cells(text: bytes, separator: bytes) -> list[str]:
    cells = next(csv.reader([decode(text)], delimiter=separator.decode()), [""])
    escaped = separator == b","
    return [
        cell[1:] if escaped and cell[:1] == "'" and cell[1:].startswith(_FORMULA_STARTS) else cell for cell in cells
    ]


def _read_table(lines: Iterator[Line], source: str, separator: bytes) -> Matrix:
    line, header = next(lines)
    columns, first_cell = _cells(header, separator), re.compile(rb'"(?:[^"]|"")*"|[^%s]*' % separator)
    second = list(islice(lines, 1))
    # R leaves out the corner cell.
    if not second or len(_cells(second[0][1], separator)) != len(columns) + 1:
        columns = columns[1:]
    names, values = list[str](), _allocate(len(columns), len(columns), source)
    for line, text in chain(second, lines):
        cell = first_cell.findall(text[:10_000])[0]
        name = _cells(cell, separator)[0]
        row = _numbers(
            text[len(cell) :].replace(b",", b" ") if separator == b"," else text[len(cell) :],
            source,
            line,
            name,
            len(columns),
        )
        if len(row) < len(columns):
            raise InputError.at(source, line, f'"{name}" has {len(row):,} distances, but needs {len(columns):,}.')
        if len(names) == len(values):
            values = np.concatenate([values, _allocate(len(values) + 1, len(columns), source)])
        values[len(names)] = row
        names.append(name)
    if not (names and columns):
        raise InputError.at(source, line, "the table has no distances.")
    return names, columns, values[: len(names)]
