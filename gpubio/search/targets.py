"""Sequences as the kernels take them: in codes, and with identical ones only once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gpubio.alphabet import ALPHABETS
from gpubio.io.sequences.chunks import START_COST, Chunk, even_cuts
from gpubio.search.inputs import Inputs, Numbers
from gpubio.search.labels import Labels
from gpubio.search.options import Details
from gpubio_kernels.search.arrays import Sequences
from gpubio_kernels.text.strings import Strings, offsets_of

WORTH_A_TALLY = 1 << 15  # residues, whose search costs about as much as another call of the filters


def distinct(numbers: Any) -> Numbers:
    """In rising order. Without the counts, ``np.unique`` imports ``np.ma``, which takes longer than a small search."""
    return np.unique(numbers, return_counts=True)[0]


def members(firsts: Numbers, chosen: Any) -> Numbers:
    """Item i owns the rows from ``firsts[i]`` to ``firsts[i + 1]``. These are the rows of the `chosen` items."""
    starts, counts = firsts[:-1][chosen], firsts[1:][chosen] - firsts[:-1][chosen]
    return np.repeat(starts - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())


@dataclass(frozen=True)
class Targets:
    """Distinct sequences, by tally and then by length; and the copies of each that the input has."""

    residues: Strings
    tallies: Numbers  # those of one tally add to the same queries' counts, and add as much
    first_copy: Numbers  # (sequences + 1,)
    positions: Numbers  # (copies,)
    headers: Strings

    def __len__(self) -> int:
        return len(self.residues)

    def __sizeof__(self) -> int:
        return self.residues.__sizeof__() + self.headers.__sizeof__() + 16 * len(self) + self.positions.nbytes

    @property
    def copy_counts(self) -> Numbers:
        return np.diff(self.first_copy)

    def take(self, chosen: Any) -> "Targets":
        copies, firsts = members(self.first_copy, chosen), offsets_of(self.copy_counts[chosen])
        residues, headers = self.residues[chosen].copy(), self.headers[copies].copy()
        return Targets(residues, self.tallies[chosen], firsts, self.positions[copies], headers)

    def part(self, index: int, count: int) -> "Targets":
        """One of `count` runs of about equal cost. It is empty if a long sequence takes up its share."""
        if count == 1:
            return self
        return self.take(slice(*even_cuts(self.residues.lengths + START_COST, count)[index : index + 2]))

    def by_tally(self) -> list[slice]:
        cuts = [0, *(np.flatnonzero(np.diff(self.tallies)) + 1).tolist(), len(self)]
        return [slice(start, stop) for start, stop in pairwise(cuts) if stop > start]

    def sequences(self, run: slice = slice(None), **key: str) -> Sequences:
        own = self.residues[run]
        # Every kernel would be compiled again for a read-only array.
        return Sequences(np.require(own.text(), requirements="W"), offsets_of(own.lengths), **key)

    def labels(self, copies: Numbers) -> Labels:
        owners = np.searchsorted(self.first_copy, copies, "right") - 1
        return Labels.of_sequences(self.headers[copies], self.residues.lengths[owners])


def digitise(chunk: Chunk, inputs: Inputs, details: Details) -> Targets:
    """Chunks hold sequences of like length, so identical ones mostly meet in one.

    Filters count what passes by profile, and not by pair. So where such counts are printed, sequences are filtered
    together only if they are of one database and have equally many copies.
    """
    residues = chunk.each_sequence.translated(ALPHABETS[inputs.alphabet].codes)
    is_tallied, lengths = details.counts and not inputs.scans, residues.lengths
    databases = inputs.database_of(chunk.positions) * is_tallied
    originals, own = residues.first_equal(databases), np.arange(len(chunk))

    def tallies() -> Numbers:
        copies = np.bincount(originals, minlength=len(chunk))[originals]
        return np.unique((databases * (len(chunk) + 1) + copies) * is_tallied, return_inverse=True)[1]

    if is_tallied:
        spared = np.bincount(tally := tallies(), lengths * (originals != own))
        originals = np.where(spared[tally] < WORTH_A_TALLY, own, originals)
    counts, copies = np.bincount(originals, minlength=len(chunk)), np.argsort(originals, kind="stable")
    every = Targets(residues, tallies(), offsets_of(counts), chunk.positions[copies], chunk.each_header[copies])
    firsts = np.flatnonzero(counts)
    return every.take(firsts[np.lexsort((lengths[firsts], every.tallies[firsts]))])
