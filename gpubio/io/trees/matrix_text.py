"""Distance matrices as text: PHYLIP's square and lower triangle, and tables with names on both sides."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product, tee
from typing import IO, Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.delimited import restored, text_cell
from gpubio.io.files.source import Source, decode
from gpubio.io.files.unpacking import ZIP_MARK
from gpubio.io.sequences.phylip import NAME_WIDTH, Line, split_name
from gpubio.io.tables.dialect import Dialect, check_quotes, is_blank, open_text, split
from gpubio.io.tables.formats import table_blocks
from gpubio_kernels.phylo.cpu.numbers import format_numbers, parse_numbers

Matrix = tuple[list[str], list[str], NDArray[np.float64]]  # the rows' names, the columns' names, and the values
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
    stream.write(b"".join(separator + text_cell(name, separator) for name in columns) + b"\n")
    for name, row in zip(names, rows, strict=True):
        stream.writelines([text_cell(name, separator), format_numbers(row, separator, decimals), b"\n"])


def holds_matrix(source: Source) -> bool:
    """Whether a file that holds no sequences starts as a matrix does. Nothing is consumed."""
    if source.peek().startswith(ZIP_MARK):
        return True
    return source.first_line().strip().isdigit() or bool(re.search(rb'[\t,;]|\s"?\d\S*+\s++"?\d', source.start()))


def read_matrices(source: Source) -> Iterator[Matrix]:
    """Each matrix in a file. PHYLIP's -1 becomes NaN."""
    first = source.first_line()
    if not holds_matrix(source):
        raise InputError(f"{source.name}: expected a matrix in PHYLIP, TSV or CSV, found {decode(first[:40])!r}.")
    if not first.strip().isdigit():
        yield _read_table(source)
        return
    lines = ((number, text) for number, text in enumerate(source.lines(), 1) if text.strip())
    for line, header in lines:
        if not re.fullmatch(rb"0{0,9}[1-9]\d{0,17}", header.strip()):
            cause = f"expected the end of the matrix or the size of the next, found {decode(header[:40])!r}."
            raise InputError.at(source.name, line, cause)
        limits.MATRIX_SIDE.check(int(header), f"{source.name}, line {line:,}: the header's {int(header):,}")
        yield _read_phylip(lines, source.name, line, int(header))


def _allocate(rows: int, columns: int, source: str) -> NDArray[np.float64]:
    limits.check_memory(8 * rows * columns, f"{source}: a matrix of {rows:,} by {columns:,}")
    return np.zeros((rows, columns))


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
            if not re.match(rb"\s*+([-+.\d]++([eE][-+]?\d++)?|nan|inf|NA)(\s|$)", text):
                raise InputError.at(source, first_line, f'"{name}" has {found:,} distances, but needs {needed:,}.')
            parts.append(_numbers(text, source, line, name, needed - found))
            found += len(parts[-1])
        row = np.concatenate(parts)
        if index < needed and row[index] != 0:
            raise InputError.at(source, first_line, f'"{name}" is at distance {row[index]:g} from itself, not 0.')
        yield name, row


def _numbers(text: bytes, source: str, line: int, name: str, most: int) -> NDArray[np.float64]:
    if len(text) > 1 << 24:  # too long to parse in vain
        limits.MATRIX_SIDE.check(len(text.split(None, limits.MATRIX_SIDE.most)), f"{source}, line {line:,}: the row")
    try:
        if b"_" in text:  # Python would read 1_2 as 12
            raise ValueError(f": {next(word for word in text.split() if b'_' in word)!r}")
        values = parse_numbers(text.replace(b"NA", b"nan") if b"NA" in text else text)
    except ValueError as error:
        word = str(error).rpartition(": b")[2]
        raise InputError.at(source, line, f'the row of "{name}" has {word[:40]}, which is not a number.') from None
    if len(values) > most:
        raise InputError.at(source, line, f'"{name}" has {len(values) - most:,} more distances than it should.')
    return values


def _read_table(file: Source) -> Matrix:
    source = file.name
    dialect, body = open_text(table_blocks(file), source, header=True)
    columns = dialect.headings[1 : max((at for at, name in enumerate(dialect.headings) if name), default=0) + 1]
    limits.MATRIX_SIDE.check(len(columns), source)
    names, values = (
        list[str](),
        _allocate(min(len(columns), limits.memory() // (16 * len(columns) + 1)), len(columns), source),
    )
    for line, text in enumerate((text for block in body for text in block.split(b"\n")[:-1]), dialect.preamble + 1):
        if not text.strip(b' \t"' + dialect.separator.encode()):
            continue
        if text.startswith(b"#") and is_blank(split(decode(text), dialect.separator)):
            continue
        if len(names) == len(values):
            limits.MATRIX_SIDE.check(len(names) + 1, source)
            filled, values = values, _allocate(min(2 * len(values) + 1, limits.MATRIX_SIDE.most), len(columns), source)
            values[: len(filled)] = filled
        name, values[len(names)] = _table_row(text, dialect, len(columns), source, line)
        names.append(restored(name, dialect.separator))
    if not (names and columns):
        raise InputError.at(source, dialect.preamble, "the table has no distances.")
    if [normalize("NFC", name) for name in names] == [normalize("NFC", name) for name in columns]:
        names = columns  # an accent is one character or two, by the program that wrote it
    corner, is_value = dialect.headings[0], dialect.notation.is_value
    if corner and (names != columns or is_value(corner)) and all(map(is_value, columns)):
        raise InputError.at(source, dialect.preamble, "expected a line of names above the distances, found numbers.")
    return names, columns, values[: len(names)]


def _table_row(text: bytes, dialect: Dialect, width: int, source: str, line: int) -> tuple[str, Any]:
    separator, notation = dialect.separator.encode(), dialect.notation
    first, _, rest = text.rstrip(separator).partition(separator)
    # No cell is empty or has two words if there are as many numbers as cells, and no other blank.
    tight = rest.count(separator) == width - 1 and not any(blank in rest for blank in {b" ", b"\t"} - {separator})
    if tight and notation.point == "." and first.strip() and first.count(b'"') % 2 == 0:
        with contextlib.suppress(InputError):
            if len(row := _numbers(rest.replace(separator, b" "), source, line, "", width)) == width:
                return split(decode(first), dialect.separator)[0].strip(), row
    cells = split(decode(text), dialect.separator)
    check_quotes(cells, source, line)
    name, *words = map(str.strip, cells)
    if not name:
        raise InputError.at(source, line, "the row has distances but no name.")
    if (found := sum(map(bool, words))) != width or not all(words[:width]):
        raise InputError.at(
            source, line, f'"{name}" has {found:,} distances, but needs {width:,}, one under each name.'
        )
    if None in (numbers := [notation.value(word) for word in words[:width]]):
        word = words[numbers.index(None)]
        cause = f'the row of "{name}" has {word[:40]!r}, which is not a number. {notation.doubt(word)}'
        raise InputError.at(source, line, cause.rstrip())
    return name, numbers
