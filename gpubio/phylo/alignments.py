"""Aligned DNA or protein, from files, stores and Python objects."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpubio.display import MAX_ROWS, Fixed, card
from gpubio.errors import InputError
from gpubio.io.files.output import check_outputs
from gpubio.io.files.source import PathLike, Source
from gpubio.io.sequences import alignment_store
from gpubio.io.sequences.alignment_store import ALIGNMENT
from gpubio.io.sequences.letters import ALIGNED, BLANKS, GIVEN, Record, checked_line, letters_of
from gpubio.io.sequences.packing import Packer, alphabet_named, chunk_rows, unpack
from gpubio.io.sequences.records import read_data_sets
from gpubio.io.sequences.sets import read_sequences
from gpubio.io.stores.arrays import read_rows, write_names
from gpubio.io.stores.store import create_store, is_store, read_stamp

if TYPE_CHECKING:
    from Bio.Align import MultipleSeqAlignment

_SHOWN_SITES = 60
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
        return np.asarray(read_rows(store, "letters", chunk.start, chunk.stop))
    return chunk.expand() if isinstance(chunk, _Compressed) else chunk


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Aligned sequences with distinct `names`, each of `sites` sites. Make one with `gpubio.alignment`.

    Its `alphabet` is ``"DNA"``, which includes RNA, or ``"protein"``.
    """

    names: tuple[str, ...]
    sites: int
    alphabet: str
    _census: NDArray[np.int32]  # (code, site)
    _chunks: tuple[Chunk, ...]
    _digest: str  # of the names and letters
    _source: Mapping[str, str]  # for provenance
    _store: str | None = None

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Alignment: {len(self):,} sequences of {self.sites:,} sites, from {self._source['name']}>"

    def _repr_html_(self) -> str:
        facts = {"from": self._source["name"], "sequences": len(self), "sites": self.sites, "alphabet": self.alphabet}
        if not isinstance(first := self._chunks[0], np.ndarray):
            return card("Alignment", facts, {"name": self.names})
        shown = min(self.sites, _SHOWN_SITES)
        rows = unpack(first[:MAX_ROWS, :_SHOWN_SITES], shown, self.alphabet)
        letters = [*map(Fixed, rows), *[""] * (min(len(self), MAX_ROWS) - len(rows))]
        return card("Alignment", facts, {"name": self.names, f"first {shown} sites": letters})

    @property
    def _step(self) -> int:
        """The rows in a chunk."""
        return chunk_rows(self.sites, self.alphabet)

    def items(self) -> Iterator[tuple[str, str]]:
        """Each name and its sequence in upper case, with ``-`` for every gap. DNA has T for U, and N for an unknown."""
        chunks = (load_chunk(self._store, chunk) for chunk in self._chunks)
        return zip(self.names, (row for rows in chunks for row in unpack(rows, self.sites, self.alphabet)), strict=True)

    def to_biopython(self) -> "MultipleSeqAlignment":
        """The sequences as `items` gives them."""
        from Bio.Align import MultipleSeqAlignment
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        return MultipleSeqAlignment(
            SeqRecord(Seq(row), id=name, name=name, description="") for name, row in self.items()
        )


def alignment(source: Any, alphabet: str | None = None) -> Alignment:
    """Read aligned DNA, RNA or protein.

    Parameters
    ----------
    source
        The path of a store, or of a file in FASTA, PHYLIP, NEXUS, Clustal, Stockholm, MSF or PIR, which may be
        compressed. Or a mapping or pandas Series from names to sequences, a Biopython alignment, Biopython records,
        or a NumPy array of sequences or letters, whose rows are named by their index.
        A store's letters stay on disk. Anything else is held in memory, at a byte a site or less.
    alphabet
        ``"DNA"``, ``"RNA"`` or ``"protein"``. By default it is protein if 15% of the letters of the first rows are
        no code for a nucleotide.

    Raises
    ------
    InputError
        For unequal lengths, letters outside the alphabet, repeated names, or a file with several data sets.

    Examples
    --------
    >>> gpubio.alignment({"human": "ACGTACGT", "chimp": "ACGTACGA"}).names
    ('human', 'chimp')
    """
    if isinstance(source, Alignment):
        return _of_alphabet(source, alphabet)
    if not isinstance(source, str | os.PathLike):
        own = getattr(source, "alphabet", None)  # as `gpubio.align` gives
        return _in_memory(_rows_of(source), {"name": GIVEN}, alphabet or (own if isinstance(own, str) else None))
    first, *others = islice(read_alignments(source, alphabet), 2)
    if others:
        raise InputError(f"{source}: the file holds several data sets. Read them with gpubio.read_alignments.")
    return first


def read_alignments(path: PathLike, alphabet: str | None = None) -> Iterator[Alignment]:
    """Each data set in a file, such as the replicates that PHYLIP's seqboot writes."""
    if not is_store(path):
        with Source(path) as source:
            yield from alignments_in(source, alphabet)
    elif (stamp := read_stamp(path))["kind"] != "sequences":
        yield _of_alphabet(_open_store(path), alphabet)
    elif gapped := stamp["summary"].get("first_with_gaps"):
        raise InputError(
            f"{path}: this store of sequences has lost the gaps of {gapped}. Ingest the file with --kind alignment."
        )
    else:
        yield _in_memory(read_sequences(path)._records(), {"name": os.fspath(path)}, alphabet)


def alignments_in(source: Source, alphabet: str | None = None) -> Iterator[Alignment]:
    provenance, found = {"name": source.name}, None
    for rows in read_data_sets(source):
        found = _in_memory(rows, provenance, alphabet)
        if not isinstance(rows, list):  # streamed to the end of the file
            provenance |= source.provenance()
        yield found
    if found is None:
        raise InputError(f"{source.name}: expected an alignment, but it is empty.")
    provenance |= source.provenance()


def ingest_alignment(path: PathLike, store: PathLike) -> None:
    """Write the alignment in a text file to a store. FASTA passes through a few megabytes at a time."""
    check_outputs([store], [path], also=[".zarr"])
    with Source(path) as source, create_store(store) as group:
        data_sets = read_data_sets(source)
        packer = Packer(next(data_sets, []), source.name)
        alignment_store.write_letters(group, packer.chunks())
        if next(data_sets, None) is not None:
            raise InputError(f"{source.name}: the file holds several data sets, and a store holds one.")
        names, census, digest = packer.finish()
        write_names(group, "name", "sequence", names)
        alignment_store.write_census(group, census)
        summary = {"sequences": len(names), "sites": packer.sites, "alphabet": packer.alphabet, "digest": digest}
        group.update_attributes(ALIGNMENT.stamp(summary, [source.provenance()]))


def _open_store(path: PathLike) -> Alignment:
    summary, store = ALIGNMENT.check(path)["summary"], str(Path(path).resolve())
    sites, alphabet = summary["sites"], summary.get("alphabet", "DNA")
    names, step = tuple(read_rows(path, "name").tolist()), chunk_rows(sites, alphabet)
    chunks = tuple(range(start, min(start + step, len(names))) for start in range(0, len(names), step))
    source = {"name": os.fspath(path), "digest": summary["digest"]}
    census = read_rows(path, "census")
    return Alignment(names, sites, alphabet, census, chunks, summary["digest"], source, store)


def _of_alphabet(found: Alignment, alphabet: str | None) -> Alignment:
    if alphabet is not None and alphabet_named(alphabet) != found.alphabet:
        raise InputError(f"{found._source['name']}: this was read as {found.alphabet}, but {alphabet} is needed.")
    return found


def _rows_of(source: Any) -> Iterator[Record]:
    if hasattr(source, "items"):
        named = source.items()
    elif hasattr(source, "coordinates"):  # a Bio.Align.Alignment
        named = ((getattr(record, "id", row), source[row]) for row, record in enumerate(source.sequences))
    else:
        named = ((getattr(record, "id", row), record) for row, record in enumerate(source))
    for name, sequence in named:
        if isinstance(sequence, np.ndarray):  # of single letters
            sequence = sequence.astype("S").tobytes()
        text = checked_line(letters_of(name, sequence), ALIGNED, GIVEN, 0, str(name), BLANKS)
        yield Record.row(str(name), text, 0)


def _in_memory(rows: Iterable[Record], provenance: Mapping[str, str], alphabet: str | None) -> Alignment:
    packer, held = Packer(rows, provenance["name"], alphabet), 0
    chunks: list[Chunk] = []
    for packed in packer.chunks():
        held += packed.nbytes
        chunks.append(packed if held <= _UNCOMPRESSED_BYTES else _Compressed.of(packed))
    names, census, digest = packer.finish()
    return Alignment(names, packer.sites, packer.alphabet, census, tuple(chunks), digest, provenance)
