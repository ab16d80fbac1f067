"""Sets of unaligned sequences, in memory or in a store."""

import ctypes
import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.display import card
from gpubio.errors import InputError
from gpubio.io.files.output import reporting_write_errors
from gpubio.io.files.paths import PathLike, shown
from gpubio.io.files.source import Source
from gpubio.io.sequences import sequence_store
from gpubio.io.sequences.blast import is_blast_database, read_blast_database
from gpubio.io.sequences.chunks import START_COST, Chunk
from gpubio.io.sequences.ingest import Ingest, windows
from gpubio.io.sequences.letters import GIVEN, Record, letters_of, split_header
from gpubio.io.sequences.sequence_store import FORMAT, RESIDUES, SEQUENCES, WINDOW, Index
from gpubio.io.stores.store import create_store, is_store, read_stamp, store_folder, temporary_store

if TYPE_CHECKING:
    from Bio.SeqRecord import SeqRecord

log = logging.getLogger(__name__)
Summary = Mapping[str, Any]  # see `Ingest.summary`


@dataclass(frozen=True)
class ChunkedSequences:
    """What a `SequenceSet` holds."""

    parts: list[tuple[str, Summary]]  # the name and summary of each input, whose sequences follow those before
    index: Index
    content: list[Chunk] | str  # the chunks themselves, or the absolute path of their store
    paths: tuple[str, ...] = ()  # what the user named, which no output may overwrite

    def __len__(self) -> int:
        return int(self.index[:, SEQUENCES].sum())

    @property
    def name(self) -> str:
        return self.parts[0][0] + (f" and {len(self.parts) - 1:,} more" if len(self.parts) > 1 else "")

    @property
    def summary(self) -> Summary:
        return _combined([summary for _, summary in self.parts])

    @property
    def identity(self) -> str:
        """Equal for equal sequences."""
        return hashlib.sha256(self.index.tobytes()).hexdigest()

    def costs(self) -> Index:
        return self.index[:, RESIDUES] + START_COST * self.index[:, SEQUENCES]

    def store_arguments(self, chunks: range) -> tuple[Index, Index]:
        """Those of `sequence_store.read_chunks` that follow the path."""
        return self.index[: chunks.start].sum(axis=0), self.index[chunks.start : chunks.stop]

    def read(self, chunks: range) -> Chunk:
        if not isinstance(self.content, str):
            return Chunk.join(self.content[chunks.start : chunks.stop])
        return sequence_store.read_chunks(self.content, *self.store_arguments(chunks)) if chunks else Chunk.join([])

    def records(self) -> Iterator[Record]:
        """In the order of the input."""
        for window in self.windows():
            yield from window.records()

    def windows(self) -> Iterator[Chunk]:
        for window in sorted(set(self.index[:, WINDOW].tolist())):
            rows = np.flatnonzero(self.index[:, WINDOW] == window)
            yield self.read(range(rows[0], rows[-1] + 1))


class SequenceSet:
    """Sequences cut into chunks for computing. Get one from `read_sequences`.

    ``len()`` counts the sequences, and iterating gives Biopython records in the order of the input.
    """

    def __init__(self, sequences: ChunkedSequences) -> None:
        self._chunked = sequences

    def __len__(self) -> int:
        return len(self._chunked)

    def __iter__(self) -> Iterator["SeqRecord"]:
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        for record in self._chunked.records():
            name, description = split_header(record.header)
            yield SeqRecord(Seq(record.body), id=name, name=name, description=f"{name} {description}".rstrip())

    def __repr__(self) -> str:
        name, residues = self._chunked.name, self._chunked.summary["residues"]
        return f"<SequenceSet {name}: {len(self):,} sequences, {residues:,} residues>"

    def _repr_html_(self) -> str:
        facts = {key: self._chunked.summary[key] for key in ("sequences", "residues", "longest", "alphabet")}
        return card("SequenceSet", {"from": self._chunked.name, **facts})

    def __dask_tokenize__(self) -> str:
        return self._chunked.identity


SequenceInput = PathLike | Sequence[PathLike] | SequenceSet | Mapping[str, Any] | Iterable["SeqRecord"]


def read_sequences(source: SequenceInput, *, store: PathLike | None = None, strict: bool = False) -> SequenceSet:
    """Read unaligned sequences once, for any number of analyses.

    Parameters
    ----------
    source
        A file in FASTA, GenBank, EMBL, UniProt, PIR or any format of alignments, plain or compressed; ``"-"`` for
        standard input; a store; a BLAST database; a list of such paths; Biopython records; or a mapping from
        names to sequences. Gap characters are dropped with a warning; spaces and position numbers silently.
    store
        Where to keep the sequences as a Zarr store. Without it, an input of over 48 MB goes to a temporary one.
    strict
        Refuse a ``-`` in FASTA, as HMMER does.

    Examples
    --------
    >>> gpubio.read_sequences({"oxytocin": "CYIQNCPLG", "vasopressin": "CYFQNCPRG"})
    <SequenceSet the given sequences: 2 sequences, 18 residues>
    """
    return (
        source
        if isinstance(source, SequenceSet) and store is None
        else SequenceSet(chunked(source, store, strict=strict))
    )


def chunked(
    source: SequenceInput, store: PathLike | None = None, *, strict: bool = False, in_memory: bool = False
) -> ChunkedSequences:
    """As `read_sequences`. With `in_memory`, no temporary store is made."""
    sources: list[Any] = list(source) if _is_list_of_paths(source) else [source]  # type: ignore[arg-type]
    if store is None and len(sources) == 1 and (ready := _already_chunked(sources[0])) is not None:
        return ready
    parts, provenance = list[tuple[str, Summary]](), list[dict[str, str]]()
    batches = chain.from_iterable(_batches(each, parts, provenance, strict) for each in sources)
    paths = tuple(os.fspath(each) for each in sources if isinstance(each, str | os.PathLike))
    remaining = windows(batches, shown(paths[0]) if paths else GIVEN)
    first, is_large = next(remaining, ([], False))
    each_window = chain([first] if first else [], (chunks for chunks, _ in remaining))
    if store is None and (in_memory or not is_large):
        held = list(each_window)
        index = np.concatenate([sequence_store.describe(chunks, number) for number, chunks in enumerate(held or [[]])])
        return ChunkedSequences(parts, index, list(chain.from_iterable(held)), paths)
    if store is None:  # only tasks read it, which need no metadata
        with reporting_write_errors("the temporary folder"):
            Path(store := temporary_store()).mkdir()
            index = sequence_store.write_windows(store, each_window)
    else:
        with create_store(store) as root:
            index = sequence_store.write_windows(os.fspath(root.store.root), each_window)  # type: ignore[attr-defined]
            sequence_store.write_metadata(root, index)
            root.attrs.update(FORMAT.stamp(_combined([summary for _, summary in parts]), provenance))
    if release := getattr(ctypes.CDLL(None), "malloc_trim", None):
        release(0)  # glibc would keep the windows' memory for this thread, while other threads do the work
    return ChunkedSequences(parts, index, store_folder(store), paths)


def _is_list_of_paths(source: Any) -> bool:
    """Bare letters that name no file were meant as a sequence, and get that message."""
    return (
        isinstance(source, list | tuple)
        and bool(source)
        and all(isinstance(each, str | os.PathLike) for each in source)
        and not (str(source[0]).isalpha() and not os.path.lexists(source[0]))
    )


def _already_chunked(source: Any) -> ChunkedSequences | None:
    if isinstance(source, SequenceSet):
        return source._chunked
    if isinstance(source, str | os.PathLike) and is_store(source) and read_stamp(source)["kind"] != "alignment":
        parts = [(shown(source), FORMAT.check(source)["summary"])]
        return ChunkedSequences(parts, sequence_store.read_index(source), store_folder(source), (os.fspath(source),))
    return None


def _batches(
    source: Any, parts: list[tuple[str, Summary]], provenance: list[dict[str, str]], strict: bool
) -> Iterator[Chunk]:
    """One input's sequences in their order. At their end, the input is added to the two lists."""
    if (ready := _already_chunked(source)) is not None:
        yield from (window.take(np.argsort(window.positions)) for window in ready.windows())
        parts += ready.parts
        return
    if not isinstance(source, str | os.PathLike):
        yield from (ingest := Ingest(GIVEN)).batches(_records_of(source))
    elif is_store(source):
        yield from (ingest := Ingest(shown(source))).batches(_rows_of_alignment(source))
    elif is_blast_database(source):
        yield from (ingest := Ingest(shown(source))).batches(read_blast_database(source))
    else:
        with Source(source) as file:
            yield from (ingest := Ingest(file.name, strict)).batches(file)
            provenance.append(file.provenance())
    parts.append((ingest.name, ingest.summary()))


def _combined(summaries: list[Summary]) -> Summary:
    combined = {key: next((each[key] for each in summaries if each[key]), value) for key, value in summaries[0].items()}
    alphabets = {each["alphabet"] for each in summaries}
    return combined | {
        "sequences": sum(each["sequences"] for each in summaries),
        "residues": sum(each["residues"] for each in summaries),
        "longest": max(each["longest"] for each in summaries),
        "alphabet": next(name for name in ("protein", "nucleotide", "unknown") if name in alphabets),
    }


def _rows_of_alignment(path: PathLike) -> Iterator[Record]:
    from gpubio.io.sequences.alignment_store import read_letters  # which loads kernels

    log.warning(f"{path}: a store of an alignment keeps no descriptions, and no lower case; RNA has T for U.")
    return read_letters(path)


def _records_of(source: Any) -> Iterator[Record]:
    if hasattr(source, "items"):  # a mapping, or a pandas Series
        for name, value in source.items():
            yield Record(" ".join(str(name).split()).encode(), letters_of(name, value), 0)
    else:
        for number, record in enumerate([source] if hasattr(source, "seq") else source, 1):
            if not hasattr(record, "seq"):
                raise InputError(
                    f"{GIVEN}: item {number:,} is a {type(record).__name__}, not a Biopython record. "
                    "Give records, a mapping from names to sequences, or paths."
                )
            words = record.description.split() if record.description != "<unknown description>" else []
            header = " ".join(words if words[:1] == [record.id] else [record.id, *words])
            yield Record(header.encode(), letters_of(record.id, record), 0)
