"""Checks the rows of an alignment as they come, and packs them: DNA at two sites a byte, and protein at one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.alphabet import PROTEIN, guess_alphabet
from gpubio.errors import InputError, UsageError
from gpubio.io.sequences import dna
from gpubio.io.sequences.letters import ALIGNED, ALIGNED_DNA, LAYOUT, Record, checked, is_protein, split_header
from gpubio_kernels.text.packing import SKIP, pack_rows

Packed = NDArray[np.uint8]  # rows of codes, padded with gaps to whole 64-bit words
MAX_CHUNK_ROWS = 256
_CHUNK_BYTES = 1 << 22
_PROTEIN_CODES = bytes.maketrans(b"._~?", b"---X").translate(PROTEIN.codes)
_PROTEIN_GAP = PROTEIN.symbols.index("-")
_SAMPLE_ROWS, _SAMPLE_BYTES = 64, 1 << 18


def packed_width(sites: int, alphabet: str) -> int:
    return dna.packed_width(sites if alphabet == "DNA" else 2 * sites)


def chunk_rows(sites: int, alphabet: str = "DNA") -> int:
    """The rows in a chunk: a power of two, so that a tile's side is a whole number of chunks."""
    return min(MAX_CHUNK_ROWS, 1 << max(_CHUNK_BYTES // packed_width(sites, alphabet), 1).bit_length() - 1)


def pack(codes: NDArray[np.uint8], alphabet: str) -> Packed:
    """From a code for each row and site."""
    if alphabet == "DNA":
        return dna.pack(codes)
    return np.pad(codes, [(0, 0), (0, -codes.shape[1] % 8)], constant_values=_PROTEIN_GAP)


def codes_at(packed: Packed, sites: NDArray[np.int64] | slice, alphabet: str) -> NDArray[np.uint8]:
    """The code of each row at these sites."""
    return (dna.unpack(packed) if alphabet == "DNA" else packed)[:, sites]


def unpack(packed: Packed, sites: int, alphabet: str) -> list[str]:
    letters = (dna.LETTERS if alphabet == "DNA" else PROTEIN.symbols).encode().ljust(256)
    return [row.tobytes().translate(letters).decode() for row in codes_at(packed, slice(sites), alphabet)]


def alphabet_named(name: str) -> str:
    if name.lower() not in ("dna", "rna", "protein"):
        raise UsageError(f"alphabet must be DNA, RNA or protein, not {name!r}.")
    return "protein" if name.lower() == "protein" else "DNA"


class Packer:
    """One pass over an alignment. Without an `alphabet`, the first rows say whether it is DNA or protein."""

    def __init__(self, records: Iterable[Record], source: str, alphabet: str | None = None) -> None:
        self._source, records = source, iter(records)
        if (first := next(records, None)) is None:
            raise InputError(f"{source}: there are no sequences.")
        sample = [first, *islice(records, min(_SAMPLE_ROWS, _SAMPLE_BYTES // (len(first.body) + 1)))]
        self.alphabet = alphabet_named(alphabet or ("protein" if is_protein(sample) else "DNA"))
        is_dna = self.alphabet == "DNA"
        codes, self._allowed = (dna.CODES, ALIGNED_DNA) if is_dna else (_PROTEIN_CODES, ALIGNED)
        self._codes = bytes(SKIP if byte in LAYOUT else code for byte, code in enumerate(codes))
        self._is_guessed_protein, self._first = not (is_dna or alphabet), first.name()
        self.sites = len(checked(first, self._allowed, source))
        if not self.sites:
            raise InputError.at(source, first.line, f'"{self._first}" has 0 sites.')
        limits.ALIGNMENT_SITES.check(self.sites, f'{source}: "{self._first}"')
        limits.check_memory(self.sites * (64 if is_dna else 360), f"{source}: an alignment of {self.sites:,} sites")
        self._records, self._lines = chain(sample, records), dict[tuple[str, str], int]()

    def batches(self) -> Iterator[tuple[int, list[Record]]]:
        """The records of each chunk, after the number of the first."""
        while records := list(islice(self._records, chunk_rows(self.sites, self.alphabet))):
            start = len(self._lines)
            for record in records:
                self._enrol(record)
            limits.ALIGNMENT_ROWS.check(len(self._lines), self._source)
            yield start, records

    def pack(self, batch: tuple[int, list[Record]]) -> Packed:
        """Several threads may call this at once."""
        (start, records), is_dna = batch, self.alphabet == "DNA"
        shape = len(records), packed_width(self.sites, self.alphabet)
        packed, rows = np.full(shape, 0 if is_dna else _PROTEIN_GAP, np.uint8), [record.body for record in records]
        if pack_rows(rows, self._codes, self.sites, is_dna, packed) < len(rows):
            rows = [self._tidied(record, number) for number, record in enumerate(records, start)]
            pack_rows(rows, self._codes, self.sites, is_dna, packed)
        for record in records if self._is_guessed_protein else ():
            if guess_alphabet(record.body) == "nucleotide":
                cause = f'"{record.name()}" is DNA or RNA, but the first sequences are mostly protein.'
                raise InputError.at(self._source, record.line, cause)
        return packed

    def names(self) -> tuple[str, ...]:
        """After the last batch. FASTA headers that share their first word are used whole."""
        uses, lines = Counter(name for name, _ in self._lines), dict[str, int]()
        for (name, description), line in self._lines.items():
            whole = f"{name} {description}".strip() if uses[name] > 1 else name
            if whole in lines:
                raise self._repeated(whole, line, lines[whole])
            lines[whole] = line
        return tuple(lines)

    def _tidied(self, record: Record, number: int) -> bytes:
        if len(letters := checked(record, self._allowed, self._source)) != self.sites:
            before = f'"{self._first}" has' if number == 1 else f"the {number:,} before it have"
            cause = f'"{record.name()}" has {len(letters):,} sites, but {before} {self.sites:,}.'
            raise InputError.at(self._source, record.line, f"{cause} Align the sequences first, as with gpubio align.")
        return letters

    def _enrol(self, record: Record) -> None:
        name, description = split_header(record.header) if record.label is None else (record.label, "")
        key = name or f"sequence{len(self._lines) + 1}", description
        if key in self._lines:
            raise self._repeated(" ".join(key).strip(), record.line, self._lines[key])
        self._lines[key] = record.line

    def _repeated(self, name: str, line: int, earlier: int) -> InputError:
        where = f" on line {earlier:,}" if earlier else ""
        return InputError.at(self._source, line, f'the name "{name}" is already used{where}.')
