"""Sequence alphabets, with HMMER's letter codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

NOT_A_LETTER = 255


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
