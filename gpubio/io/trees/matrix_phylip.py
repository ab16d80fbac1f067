"""PHYLIP's distance matrices, which many programs write: a count, then a name and some numbers for each row."""

import re
from collections.abc import Iterator
from itertools import islice, product, tee

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.phylip import NAME_WIDTH, RELAXED, STRICT, Line, Splitter, split_as_paml
from gpubio.io.trees.matrix_values import SQUARE, TRIANGLES, Cells, Shape, Values, allocate, numbers, to_itself

_TRIAL_ROWS = 12
_CONTINUATION = re.compile(rb"\s*+([-+.\d]++([eE][-+]?\d++)?|-?nan|inf|NA)(\s|$)")


def _split_at_tab(text: bytes) -> tuple[str, bytes]:
    """Mash, FastANI and skani write paths and FASTA headers whole."""
    name, _, rest = text.strip().partition(b"\t")
    return decode(name).strip(), rest


def read_phylip(source: Source) -> Iterator[Cells]:
    """Each matrix in a file. PHYLIP's -1 becomes NaN."""
    lines = ((number, text) for number, text in enumerate(source.lines(), 1) if text.strip())
    splitters: list[Splitter] = [RELAXED, STRICT, split_as_paml]
    if b"\t" in source.start().lstrip():
        splitters.insert(1, _split_at_tab)
    for line, header in lines:
        if not re.fullmatch(rb"0{0,9}[1-9]\d{0,17}", header.strip()):
            cause = f"expected the end of the matrix or the size of the next, found {decode(header[:40])!r}."
            raise InputError.at(source.name, line, cause)
        limits.MATRIX_SIDE.check(int(header), f"{source.name}, line {line:,}: the header's {int(header):,}")
        yield _read_one(lines, source.name, line, int(header), splitters)


def _read_one(lines: Iterator[Line], source: str, line: int, size: int, splitters: list[Splitter]) -> Cells:
    """Find the shape and the kind of names from the first rows, then read all rows that way."""
    layouts = [*product(splitters, [SQUARE, *TRIANGLES[:2]]), *product(splitters, TRIANGLES[2:])]
    replay, *trials = tee(lines, 1 + len(layouts))
    failures = []
    for (splitter, shape), trial in zip(layouts, trials, strict=True):
        done = 0
        try:
            for _ in islice(_rows(trial, source, line, size, splitter, shape), _TRIAL_ROWS):
                done += 1
            break
        except InputError as error:
            failures.append((done, str(error)))
    else:
        raise InputError(max(failures, key=lambda failure: failure[0])[1])
    del trials, trial  # or they would hold every line

    names, values = [], allocate(size, size, source)
    for index, (name, row) in enumerate(_rows(replay, source, line, size, splitter, shape)):
        names.append(name)
        values[index, (span := shape.span(index, size)).start : span.stop] = row
    for start in range(0, size, 64):
        np.putmask(band := values[start : start + 64], band == -1, np.nan)
    shape.complete(values)
    return Cells(names, names, values)


def _rows(
    lines: Iterator[Line], source: str, line: int, size: int, splitter: Splitter, shape: Shape
) -> Iterator[tuple[str, Values]]:
    itself = None
    for index in range(size):
        line, text = next(lines, (line, b""))
        if not text:
            raise InputError.at(source, line, f"the header promises {size:,} rows, but the file ends after {index:,}.")
        needed = len(span := shape.span(index, size))
        name, rest = splitter(text)
        try:
            parts = [numbers(rest, source, line, name, needed)]
        except InputError:  # a name with a blank may come late, among names that could be relaxed
            is_strict = not (
                text[NAME_WIDTH : NAME_WIDTH + 1].strip() or text[NAME_WIDTH - 1 : NAME_WIDTH + 1].isdigit()
            )
            if splitter is not RELAXED or not (is_strict or b"\t" in text.strip()):
                raise
            name, rest = _split_at_tab(text) if b"\t" in text.strip() else STRICT(text)
            parts = [numbers(rest, source, line, name, needed)]
        found, first_line = len(parts[0]), line
        while found < needed:
            line, text = next(lines, (line, b""))
            if not _CONTINUATION.match(text):
                raise InputError.at(source, first_line, f'"{name}" has {found:,} distances, but needs {needed:,}.')
            parts.append(numbers(text, source, line, name, needed - found))
            found += len(parts[-1])
        row = np.concatenate(parts) if len(parts) > 1 else parts[0]
        if shape.diagonal:
            own = row[index - span.start]
            itself = itself if index else to_itself(own) or 0
            if to_itself(own) != itself:
                raise InputError.at(source, first_line, f'"{name}" is at distance {own:g} from itself, not {itself}.')
        yield name, row
