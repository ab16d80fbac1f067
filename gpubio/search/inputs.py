"""Checks a search's two inputs against each other, and says what every task must know of them."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import InputError
from gpubio.io.profiles.library import ProfileRecords
from gpubio.io.sequences.letters import split_header
from gpubio.io.sequences.sequence_store import LONGEST
from gpubio.io.sequences.sets import ChunkedSequences, SequenceInput, chunked
from gpubio.limits import SEARCH_TARGET
from gpubio.search.labels import Labels
from gpubio.search.options import Mode, Options
from gpubio_kernels.text.strings import offsets_of

log = logging.getLogger(__name__)
Numbers = NDArray[np.int64]


class Database(NamedTuple):
    """Sequences that E-values count together, and that have outputs of their own."""

    name: str
    sequences: int
    residues: int


@dataclass(frozen=True)
class Inputs:
    """Sequences are numbered through all databases. So are queries: in hmmsearch, each database has every profile."""

    mode: Mode
    options: Options
    profile_file: str
    alphabet: str
    profiles: Labels
    cutoffs: NDArray[np.float32]  # (profiles, 2) for a sequence and for a domain, if the options choose any
    databases: list[Database]
    first_sequence: Numbers  # (databases + 1,)

    def __sizeof__(self) -> int:
        return self.profiles.__sizeof__()

    @property
    def scans(self) -> bool:
        return self.mode == "hmmscan"

    @property
    def first_query(self) -> Numbers:
        """(databases + 1,)"""
        return self.first_sequence if self.scans else np.arange(len(self.databases) + 1) * len(self.profiles)

    def database_of(self, sequence: Any) -> Numbers:
        return np.searchsorted(self.first_sequence, sequence, "right") - 1

    def query_of(self, profile: Numbers, sequence: Any) -> Numbers:
        return sequence if self.scans else self.database_of(sequence) * len(self.profiles) + profile

    def target_count(self, database: Any) -> Any:
        return len(self.profiles) if self.scans else np.diff(self.first_sequence)[database]

    def space(self, database: Any) -> Any:
        """How many comparisons an E-value counts."""
        return self.options.Z or self.target_count(database)


def describe(mode: Mode, options: Options, library: ProfileRecords, sequences: ChunkedSequences) -> Inputs:
    """Raises InputError unless these can be searched."""
    _check_sequences(library, sequences)
    parts = sequences.parts if options.separately else [(sequences.name, sequences.summary)]
    databases = [Database(name, summary["sequences"], summary["residues"]) for name, summary in parts]
    labels, cutoffs = Labels.of_profiles(library.headers), _cutoffs(library, options)
    firsts = offsets_of([database.sequences for database in databases])
    return Inputs(mode, options, library.name, library.headers[0].alphabet, labels, cutoffs, databases, firsts)


def _cutoffs(library: ProfileRecords, options: Options) -> NDArray[np.float32]:
    if not options.cutoffs:
        return np.empty((0, 2), np.float32)
    if lacking := [header for header in library.headers if options.cutoffs not in header.cutoffs]:
        others = f", nor have {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
        raise InputError(
            f"{lacking[0].place(library.name)} has no {options.cutoffs.upper()} cutoffs{others}. "
            "Set a threshold on E-values or scores instead."
        )
    return np.array([header.cutoffs[options.cutoffs] for header in library.headers], np.float32)


def _check_sequences(library: ProfileRecords, sequences: ChunkedSequences) -> None:
    alphabet = library.headers[0].alphabet
    for name, summary in sequences.parts:
        if alphabet == "protein" and summary["alphabet"] == "nucleotide":
            raise InputError(
                f"{name}: the sequences are DNA or RNA, but the profiles in {library.name} are for protein. "
                "Translate them, or call their genes, first."
            )
        if alphabet != "protein" and summary["first_non_nucleotide"]:
            raise InputError(
                f"{name}: {summary['first_non_nucleotide']}, which is not a nucleotide, "
                f"but the profiles in {library.name} are for {alphabet}."
            )
        if not summary["sequences"]:
            log.warning("%s: there are no sequences in it.", name)
    if alphabet != "protein":
        log.info("as in HMMER, only the given strand is searched")


def read_targets(source: SequenceInput, in_memory: bool = False) -> ChunkedSequences:
    """As `chunked`, but a sequence that is too long to search is an error."""
    sequences = chunked(source, in_memory=in_memory)
    for row in np.flatnonzero(sequences.index[:, LONGEST] > SEARCH_TARGET.most)[:1].tolist():
        chunk = sequences.read(range(row, row + 1))
        longest = chunk.lengths.argmax(0, keepdims=True)
        ends = np.cumsum([summary["sequences"] for _, summary in sequences.parts])
        name = sequences.parts[int(np.searchsorted(ends, chunk.positions[longest[0]], "right"))][0]
        length = int(chunk.lengths[longest[0]])
        subject = f'{name}: "{split_header(chunk.headers_of(longest)[0])[0]}", of {length:,} residues,'
        SEARCH_TARGET.check(length, subject, "Cut it into overlapping pieces.")
    return sequences
