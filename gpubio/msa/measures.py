"""Ways to say how alike two unaligned sequences are. Each gives about their share of identical residues."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.msa import devices
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences, split
from gpubio_kernels.msa.cpu.pairs import relative

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Tile = NDArray[np.float32]
LONGEST_ON_GPU = 4096
LONG = 1000  # a mean length from which words tell enough
_MOST_CELLS_IF_LONG = 1e11
_CELLS_PER_PAIR = 2500  # what a pair costs besides its cells


class Measure(ABC):
    rate: ClassVar[float]  # about how much cost one core clears in a second

    @abstractmethod
    def tile(self, device: "Device | None", rows: Sequences, columns: Sequences | None) -> Tile:
        """The similarity of each pair; without `columns`, of the rows among themselves."""

    def cost(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> float:
        """Of a tile of sequences with these lengths."""
        return float(rows.sum()) * float(columns.sum()) + _CELLS_PER_PAIR * len(rows) * len(columns)

    def suits_gpu(self, longest: int) -> bool:
        return longest <= LONGEST_ON_GPU


def _whole(scores: NDArray[np.int32], columns: Sequences | None) -> NDArray[np.int32]:
    return scores + scores.T if columns is None else scores


@dataclass(frozen=True)
class Subsequence(Measure):
    """The longest common subsequence, with the letters of each of `groups` taken as one."""

    rate = 1.5e11
    groups: tuple[int, ...] = ()  # each code's group

    def tile(self, device: "Device | None", rows: Sequences, columns: Sequences | None) -> Tile:
        if self.groups:
            table = np.array(self.groups, np.uint8)
            rows, columns = (
                rows._replace(codes=table[rows.codes]),
                columns and columns._replace(codes=table[columns.codes]),
            )
        common = _whole(devices.common_lengths(device, rows, columns), columns)
        shares = relative(common, rows.lengths, (columns or rows).lengths)
        return 1 - (1 - shares) * np.float32(1.25)  # unrelated sequences have much in common too


@dataclass(frozen=True, eq=False)
class LocalScore(Measure):
    """The score of the best local alignment, against those of the two sequences with themselves."""

    rate = 1e10
    scoring: PairScoring = field(repr=False)

    def tile(self, device: "Device | None", rows: Sequences, columns: Sequences | None) -> Tile:
        own = [_summed(self.scoring.matrix.diagonal(), side) for side in (rows, columns or rows)]
        return relative(_whole(devices.local_scores(device, rows, columns, self.scoring), columns), *own)

    def fits(self, sequences: Sequences) -> bool:
        return int(_summed(self.scoring.matrix.max(axis=1), sequences).max()) < 1 << 15


def _summed(values: NDArray[Any], sequences: Sequences) -> NDArray[np.int64]:
    return np.add.reduceat(values[sequences.codes], sequences.offsets[:-1], dtype=np.int64)


@dataclass(frozen=True)
class Words(Measure):
    """The share of words in common, from a fixed sample of all words, hashed into bins."""

    rate = 1e10
    letters: int
    length: int  # of a typical sequence
    _BINS: ClassVar[int] = 1 << 13

    def tile(self, device: "Device | None", rows: Sequences, columns: Sequences | None) -> Tile:
        size = math.ceil(math.log(max(self.length, 2), self.letters)) + (3 if self.letters == 4 else 2)
        first = self._sketch(rows, size)
        second = first if columns is None else self._sketch(columns, size)
        a, b = first.sum(axis=1, dtype=float), second.sum(axis=1, dtype=float)
        # Counts are exact in float32. This is their correlation, which takes out what bins share by chance.
        spread = np.sqrt(np.outer(a * (self._BINS - a), b * (self._BINS - b)))
        shared = np.clip(((first @ second.T).astype(float) * self._BINS - np.outer(a, b)) / np.maximum(spread, 1), 0, 1)
        steps = 1 << 12  # a table, because powers round differently from CPU to CPU
        return (
            (np.linspace(0, 1, steps + 1) ** (1 / size)).round(6).astype(np.float32)[(shared * steps + 0.5).astype(int)]
        )

    def cost(self, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> float:
        return float(self._BINS * len(rows) * len(columns) + 150 * (rows.sum() + columns.sum()))

    def suits_gpu(self, longest: int) -> bool:
        return False

    def _sketch(self, sequences: Sequences, size: int) -> NDArray[np.float32]:
        bins = np.zeros((len(sequences.lengths), self._BINS), np.float32)
        limit = int(min(self._BINS / 4 / self.length, 1) * (1 << 24))
        for row, codes in zip(bins, split(sequences.codes, sequences.lengths), strict=True):
            count, unknown = max(len(codes) - size + 1, 0), np.flatnonzero(codes >= self.letters)
            words, known = np.zeros(count, np.uint32), np.ones(len(codes) + size, bool)
            for start in range(size):
                words *= self.letters
                words += codes[start : start + count]
                known[unknown - start] = False
            words *= 0x9E3779B1
            hashes = (words ^ words >> 15) * 0x85EBCA6B
            chosen = hashes[(hashes >> 8 < limit) & known[:count]]
            row[(chosen ^ chosen >> 13) % self._BINS] = 1
        return bins


def quick_measure(sequences: Sequences, letters: int) -> Measure:
    """Subsequences, or words if the sequences are long and not few."""
    lengths = sequences.lengths
    if lengths.mean() > LONG and Subsequence().cost(lengths, lengths) / 2 > _MOST_CELLS_IF_LONG:
        return Words(letters, int(lengths.mean()))
    return Subsequence()


def seconds(measure: Measure, lengths: NDArray[np.int64]) -> float:
    """About how long all pairs would take one core."""
    return measure.cost(lengths, lengths) / 2 / measure.rate
