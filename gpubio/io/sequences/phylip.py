"""PHYLIP alignments: strict or relaxed names, interleaved or sequential, one data set or many.

Nothing in the file says which layout it has, so each is tried, and the header's two numbers decide.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from gpubio import limits
from gpubio.alphabet import guess_alphabet
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.interleaved import Lines, Style
from gpubio.io.sequences.letters import (
    ALIGNED,
    ALIGNED_DNA,
    BLANKS,
    LAYOUT,
    Pieces,
    Record,
    checked_line,
)

HEADER = re.compile(rb"\s*+(\d{1,18})\s++(\d{1,18})(?:\s++[ISis])?\s*+$")
NAME_WIDTH = 10
Line = tuple[int, bytes]
Splitter = Callable[[bytes], tuple[str, bytes]]


def split_name(text: bytes, strict: bool) -> tuple[str, bytes]:
    """A line's name and the rest. A strict name is the first ten characters, and a relaxed one the first word."""
    if strict:
        whole = text[:NAME_WIDTH].isascii()
        name = decode(text[:NAME_WIDTH]) if whole else decode(text)[:NAME_WIDTH]
        return name.strip(), text[NAME_WIDTH:] if whole else decode(text)[NAME_WIDTH:].encode()
    first, *rest = text.split(None, 1)
    return decode(first), b"".join(rest)


def split_as_paml(text: bytes) -> tuple[str, bytes]:
    """Its names may hold blanks, and end at two of them or with their line."""
    name, _, rest = text.strip().partition(b"  ")
    return decode(name), rest


RELAXED: Splitter = partial(split_name, strict=False)
STRICT: Splitter = partial(split_name, strict=True)
# Digits are read as position numbers only as a late resort: they are more often the end of a name.
_ATTEMPTS: list[tuple[bytes, Splitter]] = [*product((BLANKS, LAYOUT), (RELAXED, STRICT)), (BLANKS, split_as_paml)]


def read_phylip(source: Source) -> Iterator[list[Record]]:
    """Each data set's rows. The first line that is not blank must be a header."""
    held: list[Line] = []
    most = count = sites = 0
    for line, text in (lines := Lines(source)):
        if header := HEADER.match(text):
            if held:
                yield _read_set(held, source.name)
            source.hold()
            held, count, sites = [], int(header[1]), int(header[2])
            limits.ALIGNMENT_ROWS.check(count, f"{source.name}, line {line:,}: the header's {count:,}")
            limits.ALIGNMENT_SITES.check(sites, f"{source.name}, line {line:,}: the header's {sites:,}")
            most = 2 * count * (sites + 1) + 2
        if text.strip():
            if not most:
                raise InputError.at(source.name, line, "expected the numbers of sequences and of sites.")
            held.append((line, text))
            if len(held) > most:  # no layout has so many lines, so this names the fault
                _read_set(held, source.name)
        elif count and len(held) == count + 1 and line == held[-1][0] + 1:
            held += _later_blocks(lines, held[1:], sites)
    yield _read_set(held, source.name)


def _later_blocks(lines: Lines, first: list[Line], sites: int) -> list[Line]:
    """All blocks after the `first` as one, if they are plain and just complete the data set."""
    plain = lines.plain_blocks([""] * len(first), Style(ALIGNED, BLANKS))
    if not (plain and 0 < sites - plain.letters.shape[1] < len(first[0][1])):
        return []
    if (following := lines.line_after(plain)) and not HEADER.match(following):
        return []
    lines.skip(plain)
    return [(line, letters.tobytes()) for (line, _), letters in zip(first, plain.letters, strict=True)]


def _read_set(lines: list[Line], source: str) -> list[Record]:
    (line, header), *body = lines
    count, sites = map(int, header.split()[:2])
    if not (count and sites):
        raise InputError.at(source, line, f"the header promises {count} sequences of {sites} sites.")
    # Nucleotides are tried first, and amino acids only if they may be there: fewer letters make fewer layouts fit.
    sample = b"".join(
        text[NAME_WIDTH:][-1000:] if len(text.split()) < 2 else text.split(None, 1)[1][-1000:] for _, text in body[:200]
    )
    for allowed in (ALIGNED_DNA, ALIGNED)[: 1 + (guess_alphabet(sample) != "nucleotide")]:
        failures: list[tuple[int, InputError]] = []
        for ignored, splitter in _ATTEMPTS:
            readings = []
            for layout in (_Reading.interleaved, _Reading.sequential)[: 1 if len(body) == count else 2]:
                reading = _Reading(source, line, count, sites, splitter, allowed, ignored)
                try:
                    layout(reading, body)
                    readings.append(reading.finish())
                except InputError as error:
                    if splitter is not split_as_paml:  # which takes any line for a name
                        failures.append((reading.progress(), error.with_traceback(None)))
            if len(readings) == 2 and readings[0] != readings[1]:
                cause = "this reads both as interleaved and as sequential, with different results. Convert it to FASTA."
                raise InputError.at(source, line, cause)
            if readings:
                return readings[0]
    raise max(failures, key=lambda failure: failure[0])[1]


class _Reading:
    """One attempt at a data set."""

    def __init__(
        self, source: str, line: int, count: int, sites: int, splitter: Splitter, allowed: bytes, ignored: bytes
    ) -> None:
        self._source, self._line, self._count, self._sites = source, line, count, sites
        self._splitter, self._allowed, self._ignored = splitter, allowed, ignored
        self._rows: list[Pieces] = []

    def progress(self) -> int:
        """How well the attempt went. The best one's error is the likeliest to be the real fault."""
        whole = sum(len(row.letters) == self._sites for row in self._rows)
        is_strict = self._splitter is STRICT and any(row.letters for row in self._rows)
        return (whole * 2 * self._count + len(self._rows)) * 2 + is_strict

    def _start(self, line: int, text: bytes) -> None:
        name, rest = self._splitter(text)
        if len(self._rows) == self._count:
            cause = f'the header promises {self._count:,} sequences, but "{name}" is one more.'
            raise InputError.at(self._source, line, cause)
        self._rows.append(Pieces(name, line))
        self._extend(self._rows[-1], line, rest)

    def _extend(self, row: Pieces, line: int, text: bytes) -> None:
        row.letters += checked_line(text, self._allowed, self._source, line, row.name, self._ignored)
        if len(row.letters) > self._sites:
            cause = f'"{row.name}" reaches {len(row.letters):,} sites here, but the header promises {self._sites:,}.'
            raise InputError.at(self._source, line, cause)

    def interleaved(self, body: list[Line]) -> None:
        for index, (line, text) in enumerate(body):
            if index < self._count or len((row := self._rows[index % self._count]).letters) == self._sites:
                self._start(line, text)
            else:
                self._extend(row, line, text)
            # Rows keep in step, as PHYLIP demands. If they did not, a lost line end would deal lines to the wrong rows.
            row, first = self._rows[index % self._count], self._rows[0]
            if len(body) > self._count and len(row.letters) != len(first.letters):
                cause = (
                    f'"{row.name}" reaches {len(row.letters):,} sites here, but "{first.name}" {len(first.letters):,}.'
                )
                raise InputError.at(self._source, line, cause)

    def sequential(self, body: list[Line]) -> None:
        for line, text in body:
            if self._rows and len(self._rows[-1].letters) < self._sites:
                self._extend(self._rows[-1], line, text)
            else:
                self._start(line, text)

    def finish(self) -> list[Record]:
        if len(self._rows) < self._count:
            last = f', ending with "{self._rows[-1].name}"' if self._rows else ""
            cause = f"the header promises {self._count:,} sequences, but there are {len(self._rows):,}{last}."
            raise InputError.at(self._source, self._line, cause)
        for row in self._rows:
            if len(row.letters) < self._sites:
                cause = f'"{row.name}" has {len(row.letters):,} sites, but the header promises {self._sites:,}.'
                raise InputError.at(self._source, row.line, cause)
        return [row.record() for row in self._rows]
