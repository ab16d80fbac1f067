"""The sequences of one alignment: checked, and coded for the kernels."""

import functools
import os
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.alphabet import ALPHABETS, guess_alphabet
from gpubio.errors import InputError
from gpubio.graph.tokens import digest
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.chunks import Chunk
from gpubio.io.sequences.letters import BLANKS
from gpubio.io.sequences.records import read_records
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.text.strings import Strings

_NAMED = 5  # records in a message
_SAMPLE = 1 << 18  # letters that tell a family's alphabet
_NOT_A_BASE = bytes(letter not in b"ACGTUNXacgtunx" for letter in range(256))


@dataclass(frozen=True, eq=False)
class Family:
    """Sequences with distinct names, in the order of the input and letter for letter as written there."""

    sources: tuple[str, ...]
    names: tuple[str, ...]
    descriptions: tuple[str, ...]
    letters: Sequences
    alphabet: str  # protein, DNA or RNA
    reversed: tuple[str, ...] = ()  # the names of those that have been reverse-complemented

    def __len__(self) -> int:
        return len(self.names)

    def __sizeof__(self) -> int:
        return len(self.letters.codes) + 200 * len(self)

    @property
    def source(self) -> str:
        return " and ".join(self.sources)

    def coded(self) -> Sequences:
        codes = Strings.between(*self.letters).translated(_letter_codes(self.alphabet)).data
        return Sequences(np.require(codes, requirements="W"), self.letters.offsets)

    def digest(self) -> str:
        return digest("\n".join(self.names + self.descriptions), self.alphabet, *self.letters)


class Part(NamedTuple):
    """The sequences of one input, in its order."""

    source: str
    sequences: Chunk


@functools.cache
def _letter_codes(alphabet: str) -> bytes:
    """Each byte's code: the number of the one canonical letter that it stands for, or else the next number."""
    meanings = ALPHABETS[alphabet].meanings
    codes = np.full(256, meanings.shape[1], np.uint8)
    certain = np.flatnonzero(meanings.sum(axis=1) == 1)
    codes[certain] = meanings[certain].argmax(axis=1)
    return codes[np.frombuffer(ALPHABETS[alphabet].codes, np.uint8)].tobytes()


def names_and_descriptions(headers: Strings, shared: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """A name is the first word, but the whole header if another has that word too, or if it is among the `shared`."""
    first, rest = headers.split(b"\n")[0].stripped(BLANKS).split(BLANKS)
    names, descriptions = (decode(b"\n".join(each.tolist())).split("\n") for each in (first, rest.stripped(BLANKS)))
    elsewhere = [n for n, name in enumerate(names) if name in shared] if shared else []
    for n in {*_repeated(names), *elsewhere}:  # as in "Homo sapiens" and "Homo erectus"
        names[n], descriptions[n] = "_".join([names[n], *descriptions[n].split()]), ""
    return names, descriptions


def shared_words(headers: Strings) -> frozenset[str]:
    """The first words that more than one header has."""
    words = Counter(headers.split(b"\n")[0].stripped(BLANKS).split(BLANKS)[0].tolist())
    return frozenset(decode(word) for word, count in words.items() if count > 1)


def family_of(parts: Sequence[Part], alphabet: str | None, shared: Collection[str] = ()) -> Family:
    """Check sequences, and find their alphabet unless it is given. `shared` is for a part of a larger input."""
    whole, sources = Chunk.join([part.sequences for part in parts]), tuple(part.source for part in parts)
    source = " and ".join(sources)
    if not len(whole):
        raise InputError(f"{source}: there are no sequences.")
    limits.FAMILY.check(len(whole), source)
    names, descriptions = names_and_descriptions(whole.each_header, shared)

    def listed(chosen: Sequence[int]) -> str:
        return _listed(parts, names, chosen)

    if len(empty := np.flatnonzero(whole.lengths == 0).tolist()):
        raise InputError(f"{source}: these records have no residues: {listed(empty)}.")
    if repeated := _repeated(names):
        raise InputError(f"{source}: names must be distinct, but these are repeated: {listed(repeated)}.")
    if (longest := int(whole.lengths.max())) > limits.FAMILY_LENGTH.most:
        limits.FAMILY_LENGTH.check(longest, f"{source}: {listed([int(whole.lengths.argmax())])}")

    if alphabet != "protein":
        proteins, nucleic = _of_each_kind(whole.each_sequence, both=alphabet is None)
        if proteins and alphabet:
            raise InputError(f"{source}: expected {alphabet}, but these are protein: {listed(proteins)}.")
        if proteins and nucleic:
            raise InputError(
                f"{source}: protein is mixed with DNA or RNA. Protein: {listed(proteins)}. "
                f"DNA or RNA: {listed(nucleic)}. Align them apart, or name protein as the type if all are."
            )
        sample = whole.residues[:: len(whole.residues) // _SAMPLE | 1].upper()
        if not alphabet and (proteins or guess_alphabet(sample, few_codes=True) == "protein"):
            alphabet = "protein"
        else:
            alphabet = "RNA" if sample.count(b"U") > sample.count(b"T") else alphabet or "DNA"
    letters = Sequences(np.frombuffer(whole.residues, np.uint8).copy(), whole.offsets.copy())
    return Family(sources, tuple(names), tuple(descriptions), letters, alphabet)


def _repeated(names: Sequence[str]) -> list[int]:
    uses = Counter(names)
    return [n for n, name in enumerate(names) if uses[name] > 1] if len(uses) < len(names) else []


def _of_each_kind(sequences: Strings, both: bool) -> tuple[list[int], list[int]]:
    """The proteins and the nucleic acids. Only the first protein is found unless that shows a fault."""
    shares = sequences.translated(_NOT_A_BASE).sums() / sequences.lengths

    def found(kind: str, likely: NDArray[np.bool_], most: int | None = None) -> list[int]:
        chosen = list[int]()
        for n in np.flatnonzero(likely).tolist():
            chosen += [n] * (guess_alphabet(sequences.item(n)) == kind)
            if len(chosen) == most:
                break
        return chosen

    if not (proteins := found("protein", shares > 0.1, most=1)):
        return [], []
    nucleic = found("nucleotide", shares <= 0.1) if both else []
    return found("protein", shares > 0.1) if nucleic or not both else proteins, nucleic


def _listed(parts: Sequence[Part], names: Sequence[str], chosen: Sequence[int]) -> str:
    """Names with their lines, for which a file is read again."""
    lines, start = dict[int, int](), 0
    for source, sequences in parts:
        wanted = {int(sequences.positions[n - start]): n for n in chosen[:_NAMED] if 0 <= n - start < len(sequences)}
        if wanted and os.path.isfile(source):  # noqa: PTH113
            with suppress(InputError), Source(source) as file:
                records = zip(range(max(wanted) + 1), read_records(file), strict=False)
                lines |= {wanted[position]: record.line for position, record in records if position in wanted}
        start += len(sequences)
    shown = [f'"{names[n]}"' + (f" (line {lines[n]:,})" if lines.get(n) else "") for n in chosen[:_NAMED]]
    return with_rest(shown, len(chosen))


def with_rest(shown: Sequence[str], count: int) -> str:
    return ", ".join(shown[:_NAMED]) + (f" and {count - _NAMED:,} more" if count > _NAMED else "")
