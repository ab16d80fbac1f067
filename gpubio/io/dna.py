"""Aligned DNA as 4-bit codes, each the set of bases that a letter may stand for: A is 1, C 2, G 4 and T 8."""

import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.source import decode

LETTERS = "-ACMGRSVTWYHKDBN"  # by code
BLANKS = string.whitespace.encode()
BLANKS_AND_NUMBERS = BLANKS + string.digits.encode()
NOT_DNA = 255
_SYNONYMS = {"U": "T", "X": "N", "?": "N", "O": "N", ".": "-", "~": "-"}
_MEANINGS = {**{letter: letter for letter in LETTERS}, **_SYNONYMS}
CODES = bytes(
    LETTERS.index(_MEANINGS[letter]) if letter in _MEANINGS else NOT_DNA
    for letter in bytes(range(256)).upper().decode("latin-1")
)


class Row(NamedTuple):
    """One aligned sequence. `line` is where it starts in its file, or 0 if it has none."""

    name: str
    codes: bytes
    line: int = 0
    description: str = ""


def problem(source: str, line: int, cause: str) -> InputError:
    return InputError.at(source, line, cause) if line else InputError(f"{source}: {cause}")


def encode(text: bytes, source: str, line: int, name: str, ignored: bytes = BLANKS_AND_NUMBERS) -> bytes:
    """The codes of the sequence text that starts on `line`."""
    codes = text.translate(CODES, ignored)
    if NOT_DNA in codes:
        place = next(place for place, byte in enumerate(text) if CODES[byte] == NOT_DNA and byte not in ignored)
        letter = decode(text[place:].split()[0])[0]
        hint = " It looks like protein, and these distances need DNA or RNA." if letter in "EFIJLPQZefijlpqz*" else ""
        line += text.count(b"\n", 0, place) if line else 0
        raise problem(source, line, f'"{name}" has the letter {letter!r}, which is not a nucleotide code.{hint}')
    return codes


@dataclass
class Pieces:
    """A sequence that an interleaved file gives a piece at a time."""

    name: str
    line: int
    codes: bytearray = field(default_factory=bytearray)

    def row(self) -> Row:
        return Row(self.name, bytes(self.codes), self.line)


def packed_width(sites: int) -> int:
    """The bytes in a packed row: two codes to a byte, padded with gaps to whole 64-bit words."""
    return -(-sites // 16) * 8


def pack(rows: Sequence[bytes]) -> NDArray[np.uint8]:
    """Rows of equal length, with the earlier of each two codes in the low bits of their byte."""
    padding = bytes(2 * packed_width(len(rows[0])) - len(rows[0]))
    pairs = np.frombuffer(padding.join([*rows, b""]), "<u2").reshape(len(rows), -1)
    return (pairs | pairs >> 4).astype(np.uint8)


def unpack(packed: NDArray[np.uint8], sites: int) -> list[str]:
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(packed), -1)[:, :sites]
    return [row.tobytes().decode() for row in np.frombuffer(LETTERS.encode(), np.uint8)[codes]]
