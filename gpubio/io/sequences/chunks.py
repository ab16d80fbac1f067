"""Chunks of sequences: similar in length within a chunk, and about equal in cost between chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Work on a sequence costs its length plus this many residues, for getting started.
START_COST = 24
CHUNK_COST = 1 << 20


def _offsets(sizes: Any) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


@dataclass(frozen=True)
class Chunk:
    """Sequences laid end to end, as they were written but for gaps and spaces, and likewise their header lines."""

    residues: bytes
    offsets: NDArray[np.int64]  # (sequences + 1,)
    headers: bytes
    header_offsets: NDArray[np.int64]
    positions: NDArray[np.int64]  # each sequence's place in the input, from 0

    @classmethod
    def of(cls, residues: Sequence[bytes], headers: Sequence[bytes], positions: Any) -> "Chunk":
        lengths, header_lengths = list(map(len, residues)), list(map(len, headers))
        positions = np.asarray(positions, np.int64)
        return cls(b"".join(residues), _offsets(lengths), b"".join(headers), _offsets(header_lengths), positions)

    @classmethod
    def join(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        if len(chunks) == 1:
            return chunks[0]
        return cls(
            b"".join(chunk.residues for chunk in chunks),
            _offsets(np.concatenate([chunk.lengths for chunk in chunks])),
            b"".join(chunk.headers for chunk in chunks),
            _offsets(np.concatenate([np.diff(chunk.header_offsets) for chunk in chunks])),
            np.concatenate([chunk.positions for chunk in chunks]),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __sizeof__(self) -> int:
        return len(self.residues) + len(self.headers) + 24 * len(self)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def residues_of(self, chosen: Any) -> list[bytes]:
        return _pieces(self.residues, self.offsets, chosen)

    def headers_of(self, chosen: Any) -> list[bytes]:
        return _pieces(self.headers, self.header_offsets, chosen)

    def take(self, chosen: Any) -> "Chunk":
        """The sequences that an index array, a mask or a slice picks."""
        return Chunk.of(self.residues_of(chosen), self.headers_of(chosen), self.positions[chosen])

    def part(self, index: int, count: int) -> "Chunk":
        """One of `count` runs of about equal cost. It is empty if a long sequence takes up its share."""
        return self if count == 1 else self.take(slice(*even_cuts(self.lengths + START_COST, count)[index : index + 2]))


def _pieces(text: bytes, offsets: NDArray[np.int64], chosen: Any) -> list[bytes]:
    return [
        text[start:end] for start, end in zip(offsets[:-1][chosen].tolist(), offsets[1:][chosen].tolist(), strict=True)
    ]


def even_cuts(costs: NDArray[np.int64], count: int) -> list[int]:
    """The `count + 1` bounds that cut items into runs of about equal cost. An item goes where its middle falls."""
    middles = np.cumsum(costs) - costs / 2
    return [0, *np.searchsorted(middles, np.arange(1, count) * costs.sum() / count).tolist(), len(costs)]


def even_runs(costs: NDArray[np.int64], each: float) -> list[range]:
    """Runs of items that cost about `each` at most; none is empty."""
    cuts = even_cuts(costs, int(-(-costs.sum() // each)))
    return [range(start, end) for start, end in pairwise(cuts) if end > start]


def by_length(residues: Sequence[bytes], headers: Sequence[bytes], first_position: int) -> Iterator[Chunk]:
    """Sort sequences by length, and cut them into chunks of equal cost."""
    lengths = np.fromiter(map(len, residues), np.int64, len(residues))
    order = np.argsort(lengths, kind="stable")
    for run in even_runs(lengths[order] + START_COST, CHUNK_COST):
        chosen = order[run.start : run.stop]
        indices = chosen.tolist()
        yield Chunk.of([residues[i] for i in indices], [headers[i] for i in indices], chosen + first_position)
