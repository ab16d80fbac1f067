"""Cleans sequence records, and gathers them into windows of chunks, in bounded memory."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpubio import limits
from gpubio.alphabet import DNA
from gpubio.errors import InputError
from gpubio.io.sequences.chunks import Chunk, by_length
from gpubio.io.sequences.letters import BLANKS, GAPS, LAYOUT, RESIDUES, Record, checked

log = logging.getLogger(__name__)

# Sequences are sorted by length within a window of the input, which is all that is ever held.
WINDOW_BYTES = 48 << 20
_RECORD_BYTES = 120  # what Python needs for a record, besides its text
_NUCLEOTIDES = bytes(letter for letter in RESIDUES if DNA.codes[letter] < len(DNA.symbols))
_SAMPLE = 1 << 20


class Ingest:
    """One pass over the records of an input called `name`. Its `summary` is complete after the last window."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._gapped: tuple[int, str] = (0, "")
        self._letters = np.zeros(256, np.int64)
        self._protein_evidence: str | None = None
        self._counts = {"sequences": 0, "residues": 0, "longest": 0}

    def windows(self, records: Iterable[Record]) -> Iterator[list[Chunk]]:
        residues: list[bytes] = []
        headers: list[bytes] = []
        held = 0
        for record in records:
            if held >= WINDOW_BYTES:
                yield self._chunks(residues, headers)
                held = 0
            letters = record.body.translate(None, LAYOUT)
            if not letters.isalpha() or self._protein_evidence is None or not record.header.strip():
                letters = self._inspect(record, letters)
            residues.append(letters)
            headers.append(record.header)
            held += len(letters) + len(record.header) + _RECORD_BYTES
        if residues:
            yield self._chunks(residues, headers)
        if count := self._gapped[0]:
            others = f" and {count - 1:,} more" if count > 1 else ""
            log.warning("%s: gap characters were dropped from %s%s.", self._name, self._gapped[1], others)

    def summary(self) -> dict[str, Any]:
        """The counts, and the alphabet: ``nucleotide``, ``protein``, or ``unknown`` if the letters could be either."""
        bases = [sum(self._letters[list(group)]) for group in (b"Aa", b"Cc", b"Gg", b"TtUu", b"Nn")]
        least_share = 0.99 if self._protein_evidence else 0.9  # silks are proteins of little but G and A
        if all(bases[:4]) and sum(bases) >= max(least_share * self._letters.sum(), 20):
            alphabet = "nucleotide"
        else:
            alphabet = "protein" if self._protein_evidence else "unknown"
        evidence = {"first_non_nucleotide": self._protein_evidence, "first_with_gaps": self._gapped[1] or None}
        return {**self._counts, "alphabet": alphabet, **evidence}

    def _place(self, record: Record, position: int) -> str:
        name = f'"{record.name()}"'
        return f"{name} (line {record.line_of(position):,})" if record.line else name

    def _inspect(self, record: Record, letters: bytes) -> bytes:
        if not record.header.strip():
            where = ' after its ">"' if record.line and record.label is None else ""
            raise InputError.at(self._name, record.line, f"this record has no name{where}.")
        if letters.translate(None, RESIDUES):
            gapped = checked(record, RESIDUES + GAPS, self._name)
            letters = gapped.translate(None, GAPS)
            if len(letters) < len(gapped):
                first = self._gapped[1] or self._place(record, record.body.index(gapped.translate(None, RESIDUES)[0]))
                self._gapped = (self._gapped[0] + 1, first)
        elif not letters and record.body.strip(BLANKS):
            raise InputError.at(self._name, record.line, f'"{record.name()}" has numbers, but no residues.')
        if self._protein_evidence is None and (other := letters.translate(None, _NUCLEOTIDES)):
            self._protein_evidence = f"{self._place(record, record.body.index(other[0]))} has {chr(other[0])!r}"
        return letters

    def _chunks(self, residues: list[bytes], headers: list[bytes]) -> list[Chunk]:
        chunks = list(by_length(residues, headers, self._counts["sequences"]))
        limits.SEQUENCES.check(self._counts["sequences"] + len(residues), self._name)
        residues.clear()
        headers.clear()
        for chunk in chunks:
            self._counts["sequences"] += len(chunk)
            self._counts["residues"] += len(chunk.residues)
            self._counts["longest"] = max(self._counts["longest"], int(chunk.lengths.max()))
            sample = np.frombuffer(chunk.residues[: _SAMPLE // len(chunks)], np.uint8)
            self._letters += np.bincount(sample, minlength=256)
        return chunks
