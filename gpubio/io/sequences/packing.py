"""Checks the rows of an alignment as they come, and packs them: DNA at two sites a byte, and protein at one."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.alphabet import NOT_A_LETTER, PROTEIN
from gpubio.errors import InputError, UsageError
from gpubio.io.sequences import dna
from gpubio.io.sequences.letters import ALIGNED, ALIGNED_DNA, LAYOUT, Record, checked, is_protein, split_header
from gpubio_kernels.phylo.cpu.differences import Census

MAX_CHUNK_ROWS = 256
_CHUNK_BYTES = 1 << 22
_PROTEIN_CODES = bytes.maketrans(b"._~?", b"---X").translate(PROTEIN.codes)
_PROTEIN_GAP = PROTEIN.symbols.index("-")
_SAMPLE_ROWS, _SAMPLE_BYTES = 64, 1 << 18


def chunk_rows(sites: int, alphabet: str = "DNA") -> int:
    """The rows in a chunk: a power of two, so that a tile's side is a whole number of chunks."""
    width = dna.packed_width(sites if alphabet == "DNA" else 2 * sites)
    return min(MAX_CHUNK_ROWS, 1 << max(_CHUNK_BYTES // width, 1).bit_length() - 1)


def unpack(packed: NDArray[np.uint8], sites: int, alphabet: str) -> list[str]:
    if alphabet == "DNA":
        return dna.unpack(packed, sites)
    return [row.tobytes().decode() for row in np.frombuffer(PROTEIN.symbols.encode(), np.uint8)[packed[:, :sites]]]


def alphabet_named(name: str) -> str:
    if name.lower() not in ("dna", "rna", "protein"):
        raise UsageError(f"alphabet must be DNA, RNA or protein, not {name!r}.")
    return "protein" if name.lower() == "protein" else "DNA"


def _pack_protein(rows: Sequence[bytes]) -> NDArray[np.uint8]:
    """Padded with gaps to whole 64-bit words."""
    padding = bytes([_PROTEIN_GAP]) * (-len(rows[0]) % 8)
    return np.frombuffer(bytearray(padding).join([*rows, b""]), np.uint8).reshape(len(rows), -1)


def _is_dna(protein: bytes) -> bool:
    """Whether a row that was coded as protein is long, and has each base and nothing else."""
    letters = protein.replace(bytes([_PROTEIN_GAP]), b"")
    only_bases = len(letters) >= 40 and not letters.translate(None, b"ACGTUN".translate(_PROTEIN_CODES))
    return only_bases and all(base in letters for base in b"ACG".translate(_PROTEIN_CODES))


class _ProteinCensus:
    def __init__(self, first: NDArray[np.uint8]) -> None:
        self._counts = np.zeros((len(PROTEIN.symbols), len(first)), np.int32)

    def add(self, packed: NDArray[np.uint8]) -> None:
        cells = packed * np.int64(packed.shape[1]) + np.arange(packed.shape[1])
        self._counts += np.bincount(cells.ravel(), minlength=self._counts.size).reshape(self._counts.shape)

    def finish(self, sites: int) -> NDArray[np.int32]:
        return self._counts[:, :sites]


class Packer:
    """One pass over an alignment. Without an `alphabet`, the first rows say whether it is DNA or protein."""

    def __init__(self, records: Iterable[Record], source: str, alphabet: str | None = None) -> None:
        self._source, records = source, iter(records)
        if (first := next(records, None)) is None:
            raise InputError(f"{source}: there are no sequences.")
        sample = [first, *islice(records, min(_SAMPLE_ROWS, _SAMPLE_BYTES // (len(first.body) + 1)))]
        self.alphabet = alphabet_named(alphabet or ("protein" if is_protein(sample) else "DNA"))
        is_dna = self.alphabet == "DNA"
        self._codes, self._allowed = (dna.CODES, ALIGNED_DNA) if is_dna else (_PROTEIN_CODES, ALIGNED)
        self._is_guessed_protein = not (is_dna or alphabet)
        self._pack = dna.pack if is_dna else _pack_protein
        self.sites = len(codes := self._encode(first))
        if not self.sites:
            raise InputError.at(source, first.line, f'"{first.name()}" has 0 sites.')
        limits.ALIGNMENT_SITES.check(self.sites, f'{source}: "{first.name()}"')
        limits.check_memory(self.sites * (64 if is_dna else 360), f"{source}: an alignment of {self.sites:,} sites")
        self._records, self._lines = chain(sample, records), dict[tuple[str, str], int]()
        self._census, self._digest = (Census if is_dna else _ProteinCensus)(self._pack([codes])[0]), hashlib.sha256()

    def chunks(self) -> Iterator[NDArray[np.uint8]]:
        while codes := [self._check(record) for record in islice(self._records, chunk_rows(self.sites, self.alphabet))]:
            limits.ALIGNMENT_ROWS.check(len(self._lines), self._source)
            packed = self._pack(codes)
            self._census.add(packed)
            self._digest.update(packed.data)
            yield packed

    def finish(self) -> tuple[tuple[str, ...], NDArray[np.int32], str]:
        """The names, the census and the digest. FASTA headers that share their first word are used whole."""
        uses, lines = Counter(name for name, _ in self._lines), dict[str, int]()
        for (name, description), line in self._lines.items():
            whole = f"{name} {description}".strip() if uses[name] > 1 else name
            if whole in lines:
                raise self._repeated(whole, line, lines[whole])
            lines[whole] = line
        self._digest.update(repr((self.sites, list(lines))).encode())
        if self.alphabet != "DNA":
            self._digest.update(self.alphabet.encode())
        return tuple(lines), self._census.finish(self.sites), self._digest.hexdigest()

    def _encode(self, record: Record) -> bytes:
        codes = record.body.translate(self._codes, LAYOUT)
        return checked(record, self._allowed, self._source).translate(self._codes) if NOT_A_LETTER in codes else codes

    def _check(self, record: Record) -> bytes:
        codes, count = self._encode(record), len(self._lines)
        name, description = split_header(record.header) if record.label is None else (record.label, "")
        if len(codes) != self.sites:
            before = f'"{next(iter(self._lines))[0]}" has' if count == 1 else f"the {count:,} before it have"
            cause = f'"{name}" has {len(codes):,} sites, but {before} {self.sites:,}.'
            raise InputError.at(self._source, record.line, f"{cause} Align the sequences first, as with gpubio align.")
        if self._is_guessed_protein and _is_dna(codes):
            cause = f'"{name}" is DNA or RNA, but the first sequences are mostly protein.'
            raise InputError.at(self._source, record.line, cause)
        key = name or f"sequence{count + 1}", description
        if key in self._lines:
            raise self._repeated(" ".join(key).strip(), record.line, self._lines[key])
        self._lines[key] = record.line
        return codes

    def _repeated(self, name: str, line: int, earlier: int) -> InputError:
        where = f" on line {earlier:,}" if earlier else ""
        return InputError.at(self._source, line, f'the name "{name}" is already used{where}.')
