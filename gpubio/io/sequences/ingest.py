"""Cleans sequence records, and gathers them into windows of chunks, in bounded memory."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gpubio import limits
from gpubio.alphabet import DNA, guess_alphabet
from gpubio.errors import InputError
from gpubio.io.files.source import BLOCK_BYTES, Source
from gpubio.io.sequences import fasta
from gpubio.io.sequences.chunks import Chunk, by_length
from gpubio.io.sequences.letters import BLANKS, GAPS, LAYOUT, RESIDUES, Record, checked
from gpubio.io.sequences.records import is_plain_fasta, read_records, unaligned_marks
from gpubio_kernels.text.fasta import split_records
from gpubio_kernels.text.strings import Strings

log = logging.getLogger(__name__)

# Sequences are sorted by length within a window of the input, which is all that is ever held.
WINDOW_BYTES = 48 << 20
_RECORD_BYTES = 120  # what a record needs while it is read, besides its text
_NUCLEOTIDES = bytes(letter for letter in RESIDUES if DNA.codes[letter] < len(DNA.symbols))
_OTHER_LETTERS = RESIDUES.translate(None, _NUCLEOTIDES)
_SAMPLE = 1 << 18


class Ingest:
    """One pass over the records of an input called `name`. Its `summary` is complete after the last batch."""

    def __init__(self, name: str, strict: bool = False) -> None:
        self.name, self._strict = name, strict
        self._gapped: tuple[int, str] = (0, "")
        self._sample, self._stride = b"", 1  # letters from all over the input
        self._protein_evidence: str | None = None
        self._counts = {"sequences": 0, "residues": 0, "longest": 0}

    def batches(self, records: Source | Iterable[Record]) -> Iterator[Chunk]:
        """The sequences in their order, some at a time."""
        if not isinstance(records, Source):
            batches = self._cleaned(records)
        else:
            batches = self._fasta(records) if is_plain_fasta(records) else self._cleaned(read_records(records))
        for batch in batches:
            self._counts["sequences"] += len(batch)
            self._counts["residues"] += len(batch.residues)
            self._counts["longest"] = max(self._counts["longest"], int(batch.lengths.max()))
            while len(self._sample) + len(batch.residues) // self._stride > _SAMPLE:
                self._sample, self._stride = self._sample[::3], 3 * self._stride
            self._sample += batch.residues[:: self._stride]
            yield batch
        if count := self._gapped[0]:
            others = f" and {count - 1:,} more" if count > 1 else ""
            log.warning("%s: gap characters were dropped from %s%s.", self.name, self._gapped[1], others)

    def summary(self) -> dict[str, Any]:
        """The counts, and the alphabet: ``nucleotide``, ``protein``, or ``unknown`` if the letters could be either."""
        alphabet = guess_alphabet(self._sample)
        if alphabet != "nucleotide":
            alphabet = "protein" if self._protein_evidence else "unknown"
        evidence = {"first_non_nucleotide": self._protein_evidence, "first_with_gaps": self._gapped[1] or None}
        return {**self._counts, "alphabet": alphabet, **evidence}

    def _fasta(self, source: Source) -> Iterator[Chunk]:
        """A kernel reads each block that has nothing to clean or to complain of."""
        marks = unaligned_marks(source)
        for done, text in fasta.record_blocks(source):
            records = fasta.records_in(text, done, self.name)
            if (usual := split_records(text)) is None:
                yield from self._cleaned(record._replace(body=record.body.translate(marks)) for record in records)
                continue
            if self._protein_evidence is None:
                telling = np.flatnonzero(usual.residues.split(_OTHER_LETTERS)[0].ends < usual.residues.ends)
                for record in islice(records, telling[0], telling[0] + 1) if len(telling) else ():
                    self._inspect(record, record.body.translate(None, LAYOUT))
            yield Chunk.of(usual.residues, usual.headers, np.arange(len(usual.headers)))

    def _cleaned(self, records: Iterable[Record]) -> Iterator[Chunk]:
        residues, headers, held = list[bytes](), list[bytes](), 0
        for record in records:
            letters = record.body.translate(None, LAYOUT)
            if not letters.isalpha() or self._protein_evidence is None or not record.header.strip():
                letters = self._inspect(record, letters)
            residues.append(letters)
            headers.append(record.header + b"\n" + record.accession if record.accession else record.header)
            if (held := held + len(letters) + len(record.header) + _RECORD_BYTES) >= BLOCK_BYTES:
                yield Chunk.of(Strings.of(residues), Strings.of(headers), np.arange(len(headers)))
                residues, headers, held = [], [], 0
        if headers:
            yield Chunk.of(Strings.of(residues), Strings.of(headers), np.arange(len(headers)))

    def _place(self, record: Record, position: int) -> str:
        name = f'"{record.name()}"'
        return f"{name} (line {record.line_of(position):,})" if record.line else name

    def _inspect(self, record: Record, letters: bytes) -> bytes:
        if not record.header.strip():
            where = ' after its ">"' if record.line and record.label is None else ""
            raise InputError.at(self.name, record.line, f"this record has no name{where}.")
        if self._strict and record.label is None and b"-" in letters:
            cause = f'"{record.name()}" has a gap, "-". If the file is an alignment, say so with --tformat afa.'
            raise InputError.at(self.name, record.line_of(record.body.index(b"-")), cause)
        if letters.translate(None, RESIDUES):
            gapped = checked(record, RESIDUES + GAPS, self.name)
            letters = gapped.translate(None, GAPS)
            if len(letters) < len(gapped):
                first = self._gapped[1] or self._place(record, record.body.index(gapped.translate(None, RESIDUES)[0]))
                self._gapped = (self._gapped[0] + 1, first)
        elif not letters and record.body.strip(BLANKS):
            raise InputError.at(self.name, record.line, f'"{record.name()}" has numbers, but no residues.')
        if self._protein_evidence is None and (other := letters.translate(None, _NUCLEOTIDES)):
            self._protein_evidence = f"{self._place(record, record.body.index(other[0]))} has {chr(other[0])!r}"
        return letters


def windows(batches: Iterable[Chunk], name: str) -> Iterator[tuple[list[Chunk], bool]]:
    """Number the sequences, and give each window's chunks, and whether another window follows."""
    held, size, count = list[Chunk](), 0, 0

    def sorted_window() -> list[Chunk]:
        window = Chunk.join(held)
        held.clear()
        return by_length(replace(window, positions=np.arange(count - len(window), count)))

    for batch in batches:
        limits.SEQUENCES.check(count + len(batch), name)
        sizes, start = batch.lengths + np.diff(batch.header_offsets) + _RECORD_BYTES, 0
        while start < len(batch):
            if size >= WINDOW_BYTES:
                yield sorted_window(), True
                size = 0
            stop = min(start + 1 + int(np.searchsorted(np.cumsum(sizes[start:]), WINDOW_BYTES - size)), len(batch))
            held.append(batch if stop - start == len(batch) else batch.take(slice(start, stop)))
            size, count, start = size + int(sizes[start:stop].sum()), count + stop - start, stop
    if held:
        yield sorted_window(), False
