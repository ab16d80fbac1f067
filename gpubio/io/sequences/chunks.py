"""Chunks of sequences: similar in length within a chunk, and about equal in cost between chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.sequences.letters import Record
from gpubio_kernels.text.strings import Strings, offsets_of

# Work on a sequence costs its length plus this many residues, for getting started.
START_COST = 24
CHUNK_COST = 1 << 20


@dataclass(frozen=True)
class Chunk:
    """Sequences laid end to end, as they were written but for gaps and spaces, and likewise their header lines.

    A sequence's accession, if it has one, follows its header after a line end.
    """

    residues: bytes
    offsets: NDArray[np.int64]  # (sequences + 1,)
    headers: bytes
    header_offsets: NDArray[np.int64]
    positions: NDArray[np.int64]  # each sequence's place in the input, from 0

    @classmethod
    def of(cls, residues: Strings, headers: Strings, positions: NDArray[np.int64]) -> "Chunk":
        offsets, header_offsets = offsets_of(residues.lengths), offsets_of(headers.lengths)
        return cls(residues.text().tobytes(), offsets, headers.text().tobytes(), header_offsets, positions)

    @classmethod
    def join(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        if len(chunks) == 1:
            return chunks[0]
        none = np.empty(0, np.int64)
        return cls(
            b"".join(chunk.residues for chunk in chunks),
            offsets_of(np.concatenate([none, *(chunk.lengths for chunk in chunks)])),
            b"".join(chunk.headers for chunk in chunks),
            offsets_of(np.concatenate([none, *(np.diff(chunk.header_offsets) for chunk in chunks)])),
            np.concatenate([none, *(chunk.positions for chunk in chunks)]),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __sizeof__(self) -> int:
        return len(self.residues) + len(self.headers) + 24 * len(self)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def each_sequence(self) -> Strings:
        return Strings.between(self.residues, self.offsets)

    @property
    def each_header(self) -> Strings:
        return Strings.between(self.headers, self.header_offsets)

    def headers_of(self, chosen: Any) -> list[bytes]:
        return self.each_header[chosen].split(b"\n")[0].tolist()

    def records(self) -> Iterator[Record]:
        """In the order of the input."""
        order = np.argsort(self.positions)
        for text, residues in zip(self.each_header[order].tolist(), self.each_sequence[order].tolist(), strict=True):
            header, _, accession = text.partition(b"\n")
            yield Record(header, residues, 0, None, accession)

    def take(self, chosen: Any) -> "Chunk":
        """The sequences that an index array, a mask or a slice picks."""
        return Chunk.of(self.each_sequence[chosen], self.each_header[chosen], self.positions[chosen])


def even_cuts(costs: NDArray[np.int64], count: int) -> list[int]:
    """The `count + 1` bounds that cut items into runs of about equal cost. An item goes where its middle falls."""
    middles = np.cumsum(costs) - costs / 2
    return [0, *np.searchsorted(middles, np.arange(1, count) * costs.sum() / count).tolist(), len(costs)]


def even_runs(costs: NDArray[np.int64], each: float) -> list[range]:
    """Runs of items that cost about `each` at most; none is empty."""
    cuts = even_cuts(costs, int(-(-costs.sum() // each)))
    return [range(start, end) for start, end in pairwise(cuts) if end > start]


def by_length(window: Chunk) -> list[Chunk]:
    """Sort sequences by length, and cut them into chunks of equal cost."""
    order = np.argsort(lengths := window.lengths, kind="stable")
    return [window.take(order[run.start : run.stop]) for run in even_runs(lengths[order] + START_COST, CHUNK_COST)]
