"""Finds the stretches in which a long sequence plainly follows a reference, and which so need no aligning."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_WORD = 16  # letters, which fill two integers
_STEP = 48  # between the words of a sequence that are looked up
_MOST_CHANGES = 2  # in a step. Any two gaps would cost more


def _words(codes: NDArray[np.uint8], step: int) -> NDArray[np.uint64]:
    halves = np.lib.stride_tricks.sliding_window_view(codes, _WORD)[::step].copy().view(np.uint64)
    return halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]


class Consensus(NamedTuple):
    """The commonest letters of the columns that most rows use, and the words that occur once among them."""

    codes: NDArray[np.uint8]
    columns: NDArray[np.int64]
    words: NDArray[np.uint64]  # sorted
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, shares: NDArray[np.float32]) -> "Consensus | None":
        """From each letter's share of each column."""
        columns = np.flatnonzero(shares.sum(axis=1) > 0.5)
        if len(columns) < _WORD:
            return None
        codes = shares[columns].argmax(axis=1).astype(np.uint8)
        words, starts, uses = np.unique(_words(codes, 1), return_index=True, return_counts=True)
        return cls(codes, columns, words[uses == 1], starts[uses == 1]) if (uses == 1).any() else None

    def stretches(self, codes: NDArray[np.uint8]) -> list[tuple[int, int, int]]:
        """Each one's first residue, first place in the consensus, and length. A step on each side agrees too."""
        if len(codes) < 4 * _STEP:
            return []
        words = _words(codes, _STEP)
        slots = np.minimum(np.searchsorted(self.words, words), len(self.words) - 1)
        found, starts = self.words[slots] == words, self.starts[slots]
        steps = np.flatnonzero(found[:-1] & found[1:] & (np.diff(starts) == _STEP))
        along = np.arange(_STEP)
        changes = (codes[steps[:, None] * _STEP + along] != self.codes[starts[steps, None] + along]).sum(axis=1)
        plain = np.zeros(len(words) + 1, bool)
        plain[steps[changes <= _MOST_CHANGES] + 1] = True
        runs = np.flatnonzero(np.diff(plain)).reshape(-1, 2)
        runs = runs[runs[:, 1] - runs[:, 0] > 2]
        if (starts[runs[1:, 0]] < starts[runs[:-1, 1]]).any():  # a rearrangement
            return []
        return [((a + 1) * _STEP, int(starts[a + 1]), (b - a - 2) * _STEP) for a, b in runs.tolist()]
