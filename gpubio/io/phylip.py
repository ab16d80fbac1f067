"""PHYLIP alignments: strict or relaxed names, interleaved or sequential, one data set or many.

Nothing in the file says which layout it has, so each is tried, and the header's two numbers decide.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from gpubio.errors import InputError
from gpubio.io.dna import BLANKS, BLANKS_AND_NUMBERS, Pieces, Row, encode
from gpubio.io.source import decode

HEADER = re.compile(rb"\s*(\d{1,12})\s+(\d{1,12})(?:\s+[ISis])?\s*$")
NAME_WIDTH = 10
Line = tuple[int, bytes]


def split_name(text: bytes, strict: bool) -> tuple[str, bytes]:
    """A line's name and the rest. A strict name is the first ten characters, and a relaxed one the first word."""
    if strict:
        whole = text[:NAME_WIDTH].isascii()
        name = decode(text[:NAME_WIDTH]) if whole else decode(text)[:NAME_WIDTH]
        return name.strip(), text[NAME_WIDTH:] if whole else decode(text)[NAME_WIDTH:].encode()
    first, *rest = text.split(None, 1)
    return decode(first), b"".join(rest)


def read_phylip(lines: Iterable[bytes], source: str) -> Iterator[list[Row]]:
    """Each data set's rows. The first line that is not blank must be a header."""
    held: list[Line] = []
    for number, text in enumerate(lines, 1):
        if held and HEADER.match(text):
            yield _read_set(held, source)
            held = []
        if text.strip():
            held.append((number, text))
    yield _read_set(held, source)


def _read_set(lines: list[Line], source: str) -> list[Row]:
    (line, header), *body = lines
    count, sites = map(int, header.split()[:2])
    if not (count and sites):
        raise InputError.at(source, line, f"the header promises {count} sequences of {sites} sites.")
    failures: list[tuple[int, InputError]] = []
    # Digits are read as position numbers only as a last resort: they are more often the end of a name.
    for ignored, strict in product((BLANKS, BLANKS_AND_NUMBERS), (False, True)):
        readings = []
        for layout in (_Reading.interleaved, _Reading.sequential)[: 1 if len(body) == count else 2]:
            reading = _Reading(source, line, count, sites, strict, ignored)
            try:
                layout(reading, body)
                readings.append(reading.finish())
            except InputError as error:
                failures.append((reading.progress(), error))
        if len(readings) == 2 and readings[0] != readings[1]:
            cause = "this reads both as interleaved and as sequential, with different results. Convert it to FASTA."
            raise InputError.at(source, line, cause)
        if readings:
            _refuse_match_dots(body, count, source)
            return readings[0]
    raise max(failures, key=lambda failure: failure[0])[1]


def _refuse_match_dots(body: list[Line], count: int, source: str) -> None:
    """Old files write "." for "as in the first sequence". Reading those as gaps would give wrong distances."""
    others = [text[NAME_WIDTH:] for _, text in body[1:count]]
    if others and b"." not in body[0][1][NAME_WIDTH:]:
        dots = sum(text.count(b".") for text in others)
        if dots and 2 * dots > sum(len(text.translate(None, BLANKS)) for text in others):
            cause = 'most sites are ".", which may mean a gap or the first sequence\'s base. Write the bases, or "-".'
            raise InputError.at(source, body[1][0], cause)


class _Reading:
    """One attempt at a data set."""

    def __init__(self, source: str, line: int, count: int, sites: int, strict: bool, ignored: bytes) -> None:
        self._source, self._line, self._count, self._sites = source, line, count, sites
        self._strict, self._ignored = strict, ignored
        self._rows: list[Pieces] = []

    def progress(self) -> int:
        """How well the attempt went. The best one's error is the likeliest to be the real fault."""
        whole = sum(len(row.codes) == self._sites for row in self._rows)
        return (whole * 2 * self._count + len(self._rows)) * 2 + self._strict * any(row.codes for row in self._rows)

    def _start(self, line: int, text: bytes) -> None:
        name, rest = split_name(text, self._strict)
        if len(self._rows) == self._count:
            cause = f'the header promises {self._count:,} sequences, but "{name}" is one more.'
            raise InputError.at(self._source, line, cause)
        self._rows.append(Pieces(name, line))
        self._extend(self._rows[-1], line, rest)

    def _extend(self, row: Pieces, line: int, text: bytes) -> None:
        row.codes += encode(text, self._source, line, row.name, self._ignored)
        if len(row.codes) > self._sites:
            cause = f'"{row.name}" reaches {len(row.codes):,} sites here, but the header promises {self._sites:,}.'
            raise InputError.at(self._source, line, cause)

    def interleaved(self, body: list[Line]) -> None:
        for index, (line, text) in enumerate(body):
            if index < self._count or len((row := self._rows[index % self._count]).codes) == self._sites:
                self._start(line, text)
            else:
                self._extend(row, line, text)

    def sequential(self, body: list[Line]) -> None:
        for line, text in body:
            if self._rows and len(self._rows[-1].codes) < self._sites:
                self._extend(self._rows[-1], line, text)
            else:
                self._start(line, text)

    def finish(self) -> list[Row]:
        if len(self._rows) < self._count:
            last = f', ending with "{self._rows[-1].name}"' if self._rows else ""
            cause = f"the header promises {self._count:,} sequences, but there are {len(self._rows):,}{last}."
            raise InputError.at(self._source, self._line, cause)
        for row in self._rows:
            if len(row.codes) < self._sites:
                cause = f'"{row.name}" has {len(row.codes):,} sites, but the header promises {self._sites:,}.'
                raise InputError.at(self._source, row.line, cause)
        return [row.row() for row in self._rows]
