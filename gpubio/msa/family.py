"""The sequences of one alignment: read, checked, and coded for the kernels."""

import functools
import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import ALPHABETS, DNA, NOT_A_LETTER
from gpubio.errors import InputError
from gpubio.io.alignment_text import SniffedSource, alignment_format
from gpubio.io.alignment_writers import GAP
from gpubio.io.fasta import Record, read_fasta, split_header
from gpubio.io.ingest import Ingest
from gpubio.io.sequences import read_sequences
from gpubio.io.source import PathLike, decode
from gpubio.io.store import is_store
from gpubio_kernels.cpu.msa.layout import Sequences

MAX_SEQUENCES = 1_000_000
MAX_LENGTH = 1_000_000
_NAMED = 5  # records in a message
_TELLING_LENGTH = 20  # a shorter sequence can pass for either alphabet
_GAPS = bytes.maketrans(b"._~", b"---")
_LAYOUT = b" \t\n\v\f0123456789"
# Biopython's names for the other formats that ClustalW reads, by their first lines.
_STARTS = {
    rb">[PFDRNX][1LC3X];": "pir",
    rb"PileUp|!![AN]A_MULT|.*MSF:": "msf",
    rb"ID   ": "embl",
    rb"LOCUS ": "genbank",
}


@dataclass(frozen=True, eq=False)
class Family:
    """Sequences with distinct names, in the order of the input and letter for letter as written there."""

    source: str
    names: tuple[str, ...]
    descriptions: tuple[str, ...]
    letters: Sequences
    alphabet: str  # protein, DNA or RNA

    def __len__(self) -> int:
        return len(self.names)

    def coded(self) -> Sequences:
        return Sequences(letter_codes(self.alphabet)[self.letters.codes], self.letters.offsets)

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.names, self.descriptions, self.alphabet)).encode())
        digest.update(self.letters.codes.tobytes() + self.letters.offsets.tobytes())
        return digest.hexdigest()


@functools.cache
def letter_codes(alphabet: str) -> NDArray[np.uint8]:
    """Each byte's code: the number of the one canonical letter that it stands for, or else the next number."""
    meanings = ALPHABETS[alphabet].meanings
    codes = np.full(256, meanings.shape[1], np.uint8)
    certain = np.flatnonzero(meanings.sum(axis=1) == 1)
    codes[certain] = meanings[certain].argmax(axis=1)
    return codes[np.frombuffer(ALPHABETS[alphabet].codes, np.uint8)]


def read_family(source: Any, alphabet: str | None = None) -> Family:
    """Anything that `read_sequences` takes, or a file in another format that ClustalW reads. Gaps are dropped."""
    if isinstance(source, str | os.PathLike) and not is_store(source):
        name, records = _read_text(source)
        return family_of(name, records, alphabet)
    sequences = read_sequences(source)
    return family_of(sequences._name, list(sequences._records()), alphabet)


def read_aligned(path: PathLike, equal: bool = True) -> tuple[list[Record], NDArray[np.bool_]]:
    """An alignment's records without their gaps, and which of its cells hold a residue. Rows must be `equal`."""
    source, records = _read_text(path)
    rows = [record.body.translate(_GAPS, _LAYOUT) for record in records]
    if not rows:
        raise InputError(f"{source}: there are no sequences.")
    for record, row in zip(records, rows, strict=True):
        if equal and len(row) != len(rows[0]):
            raise InputError(
                f"{source}: expected an alignment, but {_list([record])} has {len(row):,} columns and "
                f"{_list(records[:1])} has {len(rows[0]):,}."
            )
    filled = np.array([np.frombuffer(row, np.uint8) != GAP for row in rows] if equal else [], bool)
    return [record._replace(body=record.body.translate(None, b"-._~")) for record in records], filled


def _read_text(path: PathLike) -> tuple[str, list[Record]]:
    with SniffedSource(path) as source:
        first = source.first_line()
        form = next((name for start, name in _STARTS.items() if re.match(start, first[:200])), None)
        if first.startswith(b">") and form != "pir":
            form = None
        elif (found := alignment_format(first)) and not form:
            form = {"PHYLIP": "phylip-relaxed"}.get(found, found.lower())
        if form is None:
            return source.name, list(read_fasta(source))
        text = b"".join(source.blocks())
        if form == "pir" and not text.rstrip().endswith(b"*"):  # only a FASTA name such as P1;size=9
            return source.name, list(read_fasta(source, text))
        return source.name, _parse(decode(text).lstrip(), form, source.name)


def _parse(text: str, form: str, source: str) -> list[Record]:
    from Bio import AlignIO, SeqIO

    if form == "clustal":  # Biopython knows only some programs' headings
        text = "CLUSTAL\n" + text.partition("\n")[2]
    if form == "embl" and re.match(r".* AA\.", text):
        form = "swiss"
    reader: Any = SeqIO.parse if form in ("pir", "embl", "swiss", "genbank") else AlignIO.read
    try:
        found = [(record.id, record.description, bytes(record.seq)) for record in reader(io.StringIO(text), form)]
    except Exception as error:  # each parser has exception classes of its own
        raise InputError(f"{source}: it starts as {form.partition('-')[0].upper()} does, but: {error}") from error
    return [
        Record(
            f"{'_'.join(name.split())} {'' if about in (name, '<unknown description>') else about}".encode(), body, 0
        )
        for name, about, body in found
    ]


def family_of(source: str, records: Sequence[Record], alphabet: str | None) -> Family:
    """Check records, and find their alphabet unless it is given."""
    if not 0 < len(records) <= MAX_SEQUENCES:
        raise InputError(
            f"{source}: there are {len(records) or 'no'} sequences; an alignment takes 1 to {MAX_SEQUENCES:,}."
        )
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
    refuse((uses[name] > 1 for name in names), "names must be distinct, but these are repeated")
    refuse(letters.lengths > MAX_LENGTH, f"these sequences are over the limit of {MAX_LENGTH:,} residues")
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
