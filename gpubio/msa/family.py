"""The sequences of one alignment: read, checked, and coded for the kernels."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.alphabet import ALPHABETS, DNA, NOT_A_LETTER
from gpubio.errors import InputError
from gpubio.graph.tokens import digest
from gpubio.io.files.source import PathLike, Source
from gpubio.io.sequences.alignment_writers import GAP
from gpubio.io.sequences.ingest import Ingest
from gpubio.io.sequences.letters import GAPS, LAYOUT, Record, split_header
from gpubio.io.sequences.records import read_records
from gpubio.io.sequences.sets import read_sequences
from gpubio.io.stores.store import is_store
from gpubio_kernels.msa.cpu.layout import Sequences

_NAMED = 5  # records in a message
_TELLING_LENGTH = 20  # a shorter sequence can pass for either alphabet
_AS_DASHES = bytes.maketrans(GAPS, b"-" * len(GAPS))


@dataclass(frozen=True, eq=False)
class Family:
    """Sequences with distinct names, in the order of the input and letter for letter as written there."""

    source: str
    names: tuple[str, ...]
    descriptions: tuple[str, ...]
    letters: Sequences
    alphabet: str  # protein, DNA or RNA
    store: str | None = None  # the absolute path of the store that they came from

    def __len__(self) -> int:
        return len(self.names)

    def coded(self) -> Sequences:
        return Sequences(letter_codes(self.alphabet)[self.letters.codes], self.letters.offsets)

    def digest(self) -> str:
        return digest(self.names, self.descriptions, self.alphabet, self.letters.codes, self.letters.offsets)


@functools.cache
def letter_codes(alphabet: str) -> NDArray[np.uint8]:
    """Each byte's code: the number of the one canonical letter that it stands for, or else the next number."""
    meanings = ALPHABETS[alphabet].meanings
    codes = np.full(256, meanings.shape[1], np.uint8)
    certain = np.flatnonzero(meanings.sum(axis=1) == 1)
    codes[certain] = meanings[certain].argmax(axis=1)
    return codes[np.frombuffer(ALPHABETS[alphabet].codes, np.uint8)]


def read_family(source: Any, alphabet: str | None = None) -> Family:
    """Anything that `read_sequences` takes. Gaps are dropped."""
    if isinstance(source, str | os.PathLike) and not is_store(source):
        name, records = _read_text(source)
        return family_of(name, records, alphabet)
    sequences = read_sequences(source)
    limits.FAMILY.check(len(sequences), sequences._name)
    family = family_of(sequences._name, list(sequences._records()), alphabet)
    return replace(family, store=sequences._content) if isinstance(sequences._content, str) else family


def read_aligned(path: PathLike, equal: bool = True) -> tuple[list[Record], NDArray[np.bool_]]:
    """An alignment's records without their gaps, and which of its cells hold a residue.

    Unless rows must be `equal`, short ones end in gaps.
    """
    source, records = _read_text(path)
    rows = [record.body.translate(_AS_DASHES, LAYOUT) for record in records]
    if not rows:
        raise InputError(f"{source}: there are no sequences.")
    for record, row in zip(records, rows, strict=True):
        if equal and len(row) != len(rows[0]):
            raise InputError(
                f"{source}: expected an alignment, but {_list([record])} has {len(row):,} columns and "
                f"{_list(records[:1])} has {len(rows[0]):,}."
            )
    width = max(map(len, rows))
    limits.ALIGNED_CELLS.check(len(rows) * width, source)
    filled = np.array([np.frombuffer(row.ljust(width, b"-"), np.uint8) != GAP for row in rows], bool)
    return [record._replace(body=record.body.translate(None, GAPS)) for record in records], filled


def _read_text(path: PathLike) -> tuple[str, list[Record]]:
    with Source(path) as source:
        source.hold()
        return source.name, list(islice(read_records(source), limits.FAMILY.most + 1))


def family_of(source: str, records: Sequence[Record], alphabet: str | None) -> Family:
    """Check records, and find their alphabet unless it is given."""
    if not records:
        raise InputError(f"{source}: there are no sequences.")
    limits.FAMILY.check(len(records), source)
    bodies = [b""] * len(records)
    for chunk in (chunk for window in Ingest(source).windows(records) for chunk in window):
        for position, body in zip(chunk.positions.tolist(), chunk.residues_of(slice(None)), strict=True):
            bodies[position] = body
    names, descriptions = zip(*(split_header(record.header) for record in records), strict=True)
    letters = Sequences(np.frombuffer(bytearray().join(bodies), np.uint8), np.cumsum([0, *map(len, bodies)]))

    def refuse(faulty: Iterable[Any], cause: str) -> None:
        if chosen := [record for record, fault in zip(records, faulty, strict=True) if fault]:
            raise InputError(f"{source}: {cause}: {_list(chosen)}.")

    uses = Counter(names)
    refuse(letters.lengths == 0, "these records have no residues")
    refuse((uses[name] > 1 for name in names), "names must be distinct in their first word, but these are repeated")
    longest = int(letters.lengths.argmax())
    limits.FAMILY_LENGTH.check(len(bodies[longest]), f"{source}: {_list([records[longest]])}")
    return Family(source, names, descriptions, letters, _alphabet(source, records, bodies, alphabet))


def _alphabet(source: str, records: Sequence[Record], bodies: Sequence[bytes], given: str | None) -> str:
    known = {name.lower(): name for name in ALPHABETS}
    if given is not None and given.lower() == "protein":
        return "protein"
    proteins, nucleic, ambiguous = [], [], 0
    for record, body in zip(records, bodies, strict=True):
        others = body.translate(None, b"ACGTUNXacgtunx")
        ambiguous += len(others)
        if len(others) > 0.3 * len(body) and (
            len(body) >= _TELLING_LENGTH or NOT_A_LETTER in others.translate(DNA.codes)
        ):
            proteins.append(record)
        elif len(others) <= 0.05 * len(body) and len(body) >= _TELLING_LENGTH and _has_each_base(body):
            nucleic.append(record)
    if proteins and given:
        raise InputError(f"{source}: expected {known[given.lower()]}, but these are protein: {_list(proteins)}.")
    if proteins and nucleic:
        raise InputError(
            f"{source}: protein is mixed with DNA or RNA. Protein: {_list(proteins)}. DNA or RNA: {_list(nucleic)}. "
            "Align them apart, or name protein as the type if all are."
        )
    text = b"".join(bodies).upper()
    if not given and (proteins or ambiguous > 0.25 * len(text)):
        return "protein"
    return "RNA" if text.count(b"U") > text.count(b"T") else known[(given or "dna").lower()]


def _has_each_base(body: bytes) -> bool:
    return set(body.upper().replace(b"U", b"T")) >= set(b"ACGT")


def _list(records: Sequence[Record]) -> str:
    shown = [
        f'"{split_header(record.header)[0]}"' + (f" (line {record.line:,})" if record.line else "")
        for record in records[:_NAMED]
    ]
    return ", ".join(shown) + (f" and {len(records) - _NAMED:,} more" if len(records) > _NAMED else "")
