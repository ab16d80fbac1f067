"""What every reader of sequences gives, and the rules for the characters in a sequence."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpubio.alphabet import guess_alphabet
from gpubio.errors import InputError
from gpubio.io.files.source import decode

GIVEN = "the given sequences"  # what messages call those that are not from a file
BLANKS = string.whitespace.encode()
LAYOUT = BLANKS + string.digits.encode()  # spaces and position numbers
GAPS = b"-._~"
RESIDUES = string.ascii_letters.encode() + b"*"
NUCLEOTIDES = RESIDUES.translate(None, b"EFIJLPQZefijlpqz*")
ALIGNED_DNA, ALIGNED = NUCLEOTIDES + GAPS + b"?", RESIDUES + GAPS + b"?"
# MACSE writes "!" at a frameshift, and a VCF's "*" is a base that a deletion spans.
_DNA_MARKS, _MARKS = bytes.maketrans(b"!*", b"--"), bytes.maketrans(b"!", b"?")
_NO_BREAK_SPACE = re.compile(rb"\xc2\xa0|(?<![\x80-\xff])\xa0")  # as pasted from a web page


class Record(NamedTuple):
    """One sequence, with its letters as they were written."""

    header: bytes  # a name without blanks, and then any description
    body: bytes  # with line ends, spaces and position numbers
    line: int  # where it starts, from 1; or 0 if it is not from a file
    label: str | None = None  # in an alignment format, the whole name, which may have blanks
    accession: bytes = b""

    @classmethod
    def row(cls, name: str, letters: bytes, line: int, description: bytes = b"", accession: bytes = b"") -> "Record":
        header = b"_".join(name.encode(errors="replace").split()) + b" " + description
        return cls(header.strip(), letters, line, name, accession)

    def line_of(self, position: int) -> int:
        """The line that holds `body[position]`, or for a row of an alignment format its first line."""
        return self.line + 1 + self.body.count(b"\n", 0, position) if self.line and self.label is None else self.line

    def name(self) -> str:
        return split_header(self.header)[0] if self.label is None else self.label


@dataclass
class Pieces:
    """A sequence that an interleaved file gives a piece at a time."""

    name: str
    line: int
    letters: bytearray = field(default_factory=bytearray)

    def record(self, description: bytes = b"", accession: bytes = b"") -> Record:
        return Record.row(self.name, bytes(self.letters), self.line, description, accession)


def split_header(header: bytes) -> tuple[str, str]:
    """The name, which is the first word, and the description, which is the rest."""
    words = header.split(None, 1)
    return decode(words[0]) if words else "", decode(words[1]) if len(words) > 1 else ""


def letters_of(name: object, value: Any) -> bytes:
    """The letters of text, or of a sequence or record of Biopython's."""
    sequence = getattr(value, "seq", value)
    if isinstance(sequence, str):
        return sequence.encode(errors="replace")
    if not (isinstance(sequence, bytes | bytearray) or getattr(sequence, "defined", False)):
        raise InputError(f'{GIVEN}: "{name}" is {sequence!r:.40}, which is not a sequence.')
    return bytes(sequence)


def is_protein(records: Iterable[Record]) -> bool:
    return guess_alphabet(b"".join(record.body[: 1 << 20] for record in records)) == "protein"


def checked(record: Record, allowed: bytes, source: str, ignored: bytes = LAYOUT) -> bytes:
    """A record's letters without the `ignored` ones. Each must be `allowed`."""
    letters = record.body.translate(None, ignored)
    if not letters.translate(None, allowed):
        return letters
    text = record.body if record.body.isascii() else _NO_BREAK_SPACE.sub(b" ", record.body)
    if b"?" in allowed:  # in an alignment
        text = text.translate(_DNA_MARKS if allowed is ALIGNED_DNA else _MARKS)
    if not (strange := text.translate(None, allowed + ignored + BLANKS)):
        return text.translate(None, ignored + BLANKS)
    place = text.index(strange[0])
    letter = decode(text[place : place + 1000].split()[0])[0]
    kind = "a nucleotide code" if allowed is ALIGNED_DNA else "a residue"
    hint = " It looks like protein, among DNA or RNA." if strange[0] in RESIDUES else ""
    cause = f'"{record.name()}" has {letter!r}, which is not {kind}.{hint}'
    raise InputError.at(source, record._replace(body=text).line_of(place), cause)


def checked_line(text: bytes, allowed: bytes, source: str, line: int, name: str, ignored: bytes = LAYOUT) -> bytes:
    """The same for the part of a row that is on one line."""
    if text.translate(None, allowed + ignored):
        return checked(Record(b"", text, line, name), allowed, source, ignored)
    return text.translate(None, ignored)
