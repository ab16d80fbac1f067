"""Aligned DNA, packed four bits to a site, from files, stores and Python objects."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io import alignment_store, dna
from gpubio.io.alignment_store import ALIGNMENT
from gpubio.io.alignment_text import SniffedSource, read_data_sets
from gpubio.io.dna import Row
from gpubio.io.output import check_outputs
from gpubio.io.source import PathLike
from gpubio.io.store import create_store, is_store
from gpubio_kernels.cpu.phylo.differences import Census
from gpubio_kernels.cpu.phylo.layout import MAX_SITES

if TYPE_CHECKING:
    from Bio.Align import MultipleSeqAlignment

MAX_CHUNK_ROWS = 256
_CHUNK_BYTES = 1 << 22
_UNCOMPRESSED_BYTES = 1 << 28  # that an alignment may hold in memory; further chunks are compressed


@dataclass(frozen=True)
class _Compressed:
    """Packed rows as their changes from the first, which compress well however long a row is."""

    data: bytes
    width: int

    @classmethod
    def of(cls, packed: NDArray[np.uint8]) -> "_Compressed":
        from numcodecs import Zstd

        return cls(Zstd(level=1).encode(np.concatenate([packed[:1], packed[1:] ^ packed[0]])), packed.shape[1])

    def expand(self) -> NDArray[np.uint8]:
        from numcodecs import Zstd

        changes = np.frombuffer(Zstd().decode(self.data), np.uint8).reshape(-1, self.width)
        return np.concatenate([changes[:1], changes[1:] ^ changes[0]])


Chunk = NDArray[np.uint8] | _Compressed | range  # a range stands for rows of a store


def load_chunk(store: str | None, chunk: Chunk) -> NDArray[np.uint8]:
    if isinstance(chunk, range):
        assert store is not None
        return np.asarray(alignment_store.read_rows(store, "letters", chunk.start, chunk.stop))
    return chunk.expand() if isinstance(chunk, _Compressed) else chunk


def chunk_rows(sites: int) -> int:
    """The rows in a chunk: a power of two, so that a tile's side is a whole number of chunks."""
    return min(MAX_CHUNK_ROWS, 1 << max(_CHUNK_BYTES // dna.packed_width(sites), 1).bit_length() - 1)


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Aligned DNA sequences with distinct `names`, each of `sites` sites. Make one with `gpubio.alignment`."""

    names: tuple[str, ...]
    sites: int
    _census: NDArray[np.int32]  # (code, site)
    _chunks: tuple[Chunk, ...]
    _digest: str  # of the names and letters
    _source: Mapping[str, str]  # for provenance
    _store: str | None = None

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<gpubio.Alignment: {len(self):,} sequences of {self.sites:,} sites, from {self._source['name']}>"

    def to_biopython(self) -> "MultipleSeqAlignment":
        """The sequences in upper case, with T for U, ``-`` for every gap and N for every unknown."""
        from Bio.Align import MultipleSeqAlignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        rows = (row for chunk in self._chunks for row in dna.unpack(load_chunk(self._store, chunk), self.sites))
        named = zip(self.names, rows, strict=True)
        return MultipleSeqAlignment(SeqRecord(Seq(row), id=name, name=name, description="") for name, row in named)


def alignment(source: Any) -> Alignment:
    """Read aligned DNA or RNA.

    Parameters
    ----------
    source
        The path of a store, or of a file in FASTA, PHYLIP, NEXUS, Clustal or Stockholm, which may be compressed.
        Or a mapping or pandas Series from names to sequences, a Biopython alignment, Biopython records, or a
        NumPy array of sequences or letters, whose rows are named by their index.
        A store's letters stay on disk. Anything else is held in memory, at half a byte a site or less.

    Raises
    ------
    InputError
        For unequal lengths, letters that are not DNA, repeated names, or a file with several data sets.

    Examples
    --------
    >>> gpubio.alignment({"human": "ACGTACGT", "chimp": "ACGTACGA"}).names
    ('human', 'chimp')
    """
    if isinstance(source, Alignment):
        return source
    if not isinstance(source, str | os.PathLike):
        return _in_memory(_rows_of(source), {"name": "the given sequences"})
    first, *others = islice(read_alignments(source), 2)
    if others:
        raise InputError(f"{source}: the file holds several data sets. Read them with gpubio.read_alignments.")
    return first


def read_alignments(path: PathLike) -> Iterator[Alignment]:
    """Each data set in a file, such as the replicates that PHYLIP's seqboot writes."""
    if is_store(path):
        yield _open_store(path)
        return
    with SniffedSource(path) as source:
        yield from alignments_in(source)


def alignments_in(source: SniffedSource) -> Iterator[Alignment]:
    provenance = {"name": source.name}
    for rows in read_data_sets(source):
        found = _in_memory(rows, provenance)
        if not isinstance(rows, list):  # streamed to the end of the file
            provenance |= source.provenance()
        yield found
    provenance |= source.provenance()


def ingest_alignment(path: PathLike, store: PathLike) -> None:
    """Write the alignment in a text file to a store. FASTA passes through a few megabytes at a time."""
    check_outputs([store], [path])
    with SniffedSource(path) as source, create_store(store) as group:
        data_sets = read_data_sets(source)
        packer = _Packer(next(data_sets), source.name)
        alignment_store.write_letters(group, packer.chunks())
        if next(data_sets, None) is not None:
            raise InputError(f"{source.name}: the file holds several data sets, and a store holds one.")
        names, census, digest = packer.finish()
        alignment_store.write_names(group, "name", "sequence", names)
        alignment_store.write_census(group, census)
        summary = {"sequences": len(names), "sites": packer.sites, "digest": digest}
        group.update_attributes(ALIGNMENT.stamp(summary, [source.provenance()]))


def _open_store(path: PathLike) -> Alignment:
    summary, store = ALIGNMENT.check(path)["summary"], str(Path(path).resolve())
    names, step = tuple(alignment_store.read_rows(path, "name").tolist()), chunk_rows(summary["sites"])
    chunks = tuple(range(start, min(start + step, len(names))) for start in range(0, len(names), step))
    source = {"name": os.fspath(path), "digest": summary["digest"]}
    census = alignment_store.read_rows(path, "census")
    return Alignment(names, summary["sites"], census, chunks, summary["digest"], source, store)


def _rows_of(source: Any) -> Iterator[Row]:
    if hasattr(source, "items"):
        named = source.items()
    elif hasattr(source, "coordinates"):  # a Bio.Align.Alignment
        named = ((getattr(record, "id", row), source[row]) for row, record in enumerate(source.sequences))
    else:
        named = ((getattr(record, "id", row), record) for row, record in enumerate(source))
    for name, sequence in named:
        if isinstance(sequence, np.ndarray):  # of single letters
            sequence = sequence.astype("S").tobytes()
        text = sequence if isinstance(sequence, bytes) else str(getattr(sequence, "seq", sequence)).encode()
        yield Row(str(name), dna.encode(text, "the given sequences", 0, str(name), dna.BLANKS))


def _in_memory(rows: Iterable[Row], provenance: Mapping[str, str]) -> Alignment:
    packer, held = _Packer(rows, provenance["name"]), 0
    chunks: list[Chunk] = []
    for packed in packer.chunks():
        held += packed.nbytes
        chunks.append(packed if held <= _UNCOMPRESSED_BYTES else _Compressed.of(packed))
    names, census, digest = packer.finish()
    return Alignment(names, packer.sites, census, tuple(chunks), digest, provenance)


class _Packer:
    """Checks rows as they come, and packs them into chunks."""

    def __init__(self, rows: Iterable[Row], source: str) -> None:
        self._source, rows = source, iter(rows)
        if (first := next(rows, None)) is None:
            raise InputError(f"{source}: there are no sequences.")
        self.sites = len(first.codes)
        if not 0 < self.sites < MAX_SITES:
            cause = f'"{first.name}" has {self.sites:,} sites, but an alignment needs from 1 to {MAX_SITES - 1:,}.'
            raise dna.problem(source, first.line, cause)
        self._rows, self._seen = chain([first], rows), list[Row]()
        self._census, self._digest = Census(dna.pack([first.codes])[0]), hashlib.sha256()

    def chunks(self) -> Iterator[NDArray[np.uint8]]:
        while codes := [self._check(row) for row in islice(self._rows, chunk_rows(self.sites))]:
            packed = dna.pack(codes)
            self._census.add(packed)
            self._digest.update(packed.data)
            yield packed

    def _check(self, row: Row) -> bytes:
        if len(row.codes) != self.sites:
            before = (
                f'"{self._seen[0].name}" has' if len(self._seen) == 1 else f"the {len(self._seen):,} before it have"
            )
            cause = f'"{row.name}" has {len(row.codes):,} sites, but {before} {self.sites:,}.'
            raise dna.problem(self._source, row.line, f"{cause} Distances need aligned sequences.")
        self._seen.append(Row(row.name, b"", row.line, row.description))
        return row.codes

    def finish(self) -> tuple[tuple[str, ...], NDArray[np.int32], str]:
        """The names, the census and the digest. FASTA headers that share their first word are used whole."""
        uses, lines = Counter(row.name for row in self._seen), dict[str, int]()
        for number, row in enumerate(self._seen, 1):
            name = f"{row.name} {row.description}".strip() if uses[row.name] > 1 else row.name or f"sequence{number}"
            if name in lines:
                where = f" on line {lines[name]:,}" if row.line else ""
                raise dna.problem(self._source, row.line, f'the name "{name}" is already used{where}.')
            lines[name] = row.line
        self._digest.update(repr((self.sites, list(lines))).encode())
        return tuple(lines), self._census.finish(self.sites), self._digest.hexdigest()
