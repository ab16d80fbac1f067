"""Sets of unaligned sequences, in memory or in a store."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.display import card
from gpubio.errors import InputError
from gpubio.io.files.source import PathLike, Source
from gpubio.io.sequences import sequence_store
from gpubio.io.sequences.chunks import START_COST, Chunk
from gpubio.io.sequences.ingest import Ingest
from gpubio.io.sequences.letters import GIVEN, Record, letters_of, split_header
from gpubio.io.sequences.records import read_records
from gpubio.io.sequences.sequence_store import FORMAT, RESIDUES, SEQUENCES, WINDOW, Index
from gpubio.io.stores.store import create_store, is_store, read_stamp, temporary_store

if TYPE_CHECKING:
    from Bio.SeqRecord import SeqRecord

log = logging.getLogger(__name__)


class SequenceSet:
    """Sequences cut into chunks for computing. Get one from `read_sequences`.

    ``len()`` counts the sequences, and iterating gives Biopython records in the order of the input.
    """

    def __init__(self, name: str, summary: Mapping[str, Any], index: Index, content: list[Chunk] | str) -> None:
        self._name, self._summary, self._index = name, summary, index
        self._content = content  # the chunks themselves, or the absolute path of their store

    def __len__(self) -> int:
        return int(self._summary["sequences"])

    def __iter__(self) -> Iterator["SeqRecord"]:
        from Bio.Seq import Seq
        from Bio.SeqRecord import SeqRecord

        for record in self._records():
            name, description = split_header(record.header)
            yield SeqRecord(Seq(record.body), id=name, name=name, description=f"{name} {description}".rstrip())

    def __repr__(self) -> str:
        return f"<SequenceSet {self._name}: {len(self):,} sequences, {self._summary['residues']:,} residues>"

    def _repr_html_(self) -> str:
        facts = {key: self._summary[key] for key in ("sequences", "residues", "longest", "alphabet")}
        return card("SequenceSet", {"from": self._name, **facts})

    def __dask_tokenize__(self) -> str:
        return hashlib.sha256(self._index.tobytes()).hexdigest()

    def _costs(self) -> Index:
        return self._index[:, RESIDUES] + START_COST * self._index[:, SEQUENCES]

    def _store_arguments(self, chunks: range) -> tuple[Index, Index]:
        return self._index[: chunks.start].sum(axis=0), self._index[chunks.start : chunks.stop]

    def _read(self, chunks: range) -> Chunk:
        if isinstance(self._content, str):
            return sequence_store.read_chunks(self._content, *self._store_arguments(chunks))
        return Chunk.join(self._content[chunks.start : chunks.stop])

    def _records(self) -> Iterator[Record]:
        for window in np.unique(self._index[:, WINDOW]):
            rows = np.flatnonzero(self._index[:, WINDOW] == window)
            chunk = self._read(range(rows[0], rows[-1] + 1))
            order = np.argsort(chunk.positions)
            yield from (
                Record(*parts, 0) for parts in zip(chunk.headers_of(order), chunk.residues_of(order), strict=True)
            )


SequenceInput = PathLike | SequenceSet | Mapping[str, Any] | Iterable["SeqRecord"]


def read_sequences(source: SequenceInput, *, store: PathLike | None = None) -> SequenceSet:
    """Read unaligned sequences once, for any number of analyses.

    Parameters
    ----------
    source
        A file in FASTA, GenBank, EMBL, UniProt, PIR or any format of alignments, plain or compressed; ``"-"`` for
        standard input; a store; Biopython records; or a mapping from names to sequences. Gap characters are dropped
        with a warning; spaces and position numbers silently.
    store
        Where to keep the sequences as a Zarr store. Without it, an input of over 48 MB goes to a temporary one.

    Examples
    --------
    >>> gpubio.read_sequences({"oxytocin": "CYIQNCPLG", "vasopressin": "CYFQNCPRG"})
    <SequenceSet the given sequences: 2 sequences, 18 residues>
    """
    name, records = GIVEN, None
    if isinstance(source, str | os.PathLike) and is_store(source):
        if read_stamp(source)["kind"] == "alignment":
            name, records = os.fspath(source), _rows_of_alignment(source)
        else:
            source = _open(source)
    if isinstance(source, SequenceSet) and store is None:
        return source
    with ExitStack() as stack:
        file = None
        if records is None and isinstance(source, str | os.PathLike):
            file = stack.enter_context(Source(source))
            name, records = file.name, read_records(file)
        ingest = Ingest(name)
        windows = ingest.windows(records or _records_of(source))
        held = [window for window in (next(windows, []), next(windows, [])) if window]
        if store is None and len(held) < 2:
            chunks = held[0] if held else []
            return SequenceSet(name, ingest.summary(), sequence_store.describe(chunks, 0), chunks)
        path = temporary_store() if store is None else store
        with create_store(path) as root:
            index = sequence_store.write_windows(root, chain(held, windows))
            root.attrs.update(FORMAT.stamp(ingest.summary(), [file.provenance()] if file else []))
        return SequenceSet(name, ingest.summary(), index, str(Path(path).resolve()))


def _open(path: PathLike) -> SequenceSet:
    summary = FORMAT.check(path)["summary"]
    return SequenceSet(os.fspath(path), summary, sequence_store.read_index(path), str(Path(path).resolve()))


def _rows_of_alignment(path: PathLike) -> Iterator[Record]:
    from gpubio.io.sequences.alignment_store import read_letters  # which loads kernels

    log.warning(f"{path}: a store of an alignment keeps no descriptions, and no lower case; RNA has T for U.")
    return read_letters(path)


def _records_of(source: Any) -> Iterator[Record]:
    if isinstance(source, SequenceSet):
        yield from source._records()
    elif hasattr(source, "items"):  # a mapping, or a pandas Series
        for name, value in source.items():
            yield Record(" ".join(str(name).split()).encode(), letters_of(name, value), 0)
    else:
        for number, record in enumerate([source] if hasattr(source, "seq") else source, 1):
            if not hasattr(record, "seq"):
                raise InputError(
                    f"{GIVEN}: item {number:,} is a {type(record).__name__}, not a Biopython record. "
                    "Give records, a mapping from names to sequences, or a path."
                )
            words = record.description.split() if record.description != "<unknown description>" else []
            header = " ".join(words if words[:1] == [record.id] else [record.id, *words])
            yield Record(header.encode(), letters_of(record.id, record), 0)
