"""Sequence alphabets, with HMMER's letter codes."""

import string
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

NOT_A_LETTER = 255
_NOT_LETTERS = bytes(range(256)).translate(None, string.ascii_letters.encode())
_TELLING_LENGTH = 20  # a shorter sequence can pass for either alphabet


@dataclass(frozen=True)
class Alphabet:
    """`symbols` lists the canonical letters, the gap, the ambiguous letters, then ``*`` and ``~``."""

    name: str
    symbols: str
    ambiguous: tuple[str, ...]  # what each ambiguous letter may stand for, in order
    synonyms: tuple[str, ...] = ()  # pairs: a letter, and the one that it is read as

    @property
    def canonical(self) -> str:
        return self.symbols.partition("-")[0]

    @cached_property
    def codes(self) -> bytes:
        """A table for `bytes.translate`, from letters of either case to codes."""
        table = bytearray([NOT_A_LETTER] * 256)
        for letter, symbol in (*zip(self.symbols, self.symbols, strict=True), *map(tuple, self.synonyms)):
            table[ord(letter)] = table[ord(letter.lower())] = self.symbols.index(symbol)
        return bytes(table)

    @cached_property
    def meanings(self) -> NDArray[np.bool_]:
        """Which canonical letters each code may stand for."""
        groups = [*self.canonical, "", *self.ambiguous, "", ""]
        return np.array([[letter in group for letter in self.canonical] for group in groups])


def _nucleic(name: str, fourth: str, other: str) -> Alphabet:
    groups = "AG CT AC GT CG AT ACT CGT ACG AGT ACGT".replace("T", fourth).split()
    return Alphabet(name, f"ACG{fourth}-RYMKSWHBVDN*~", tuple(groups), (other + fourth, "XN", "IA"))


_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
PROTEIN = Alphabet("protein", f"{_AMINO_ACIDS}-BJZOUX*~", ("ND", "IL", "QE", "K", "C", _AMINO_ACIDS))
DNA = _nucleic("DNA", "T", "U")
RNA = _nucleic("RNA", "U", "T")
ALPHABETS = {alphabet.name: alphabet for alphabet in (PROTEIN, DNA, RNA)}


def guess_alphabet(text: bytes, few_codes: bool = False) -> Literal["protein", "nucleotide", "unknown"]:
    """What the letters in `text` show it to be.

    A third of a protein's letters are no code for a nucleotide, and as many again are ambiguity codes such as R and K.
    Those can fill an alignment of SNPs, so they tell of protein only if the caller expects `few_codes` in DNA.
    """
    letters = text.translate(None, _NOT_LETTERS).upper()
    others = letters.translate(None, b"ACGTUNX")
    foreign, size = len(others.translate(None, b"RYMKSWHBVDO")), len(letters)
    if foreign and (foreign >= 0.15 * size or (foreign >= 0.03 * size and len(others) > 0.3 * size)):
        return "protein"
    if few_codes and len(others) > 0.25 * size:
        return "protein"
    has_each_base = all(base in letters for base in b"ACG") and (b"T" in letters or b"U" in letters)
    most_others = 0.01 if foreign else 0.1  # silks are proteins of little but G and A
    is_plain = size >= _TELLING_LENGTH and len(others) + letters.count(b"X") <= most_others * size
    return "nucleotide" if has_each_base and is_plain else "unknown"
