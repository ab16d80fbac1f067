"""Tells which way round DNA is, from the words that it shares with other sequences."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import kernel
from gpubio_kernels.msa.cpu.layout import Sequences

_SIZES = (8, 13)  # of a word
_LEAST_EXCESS = 12  # words that only the other strand shares. One chance match of about 20 bases gives as many


def no_words(residues: int) -> NDArray[np.uint8]:
    """A bit for each word, of a size at which so many residues have at most a sixteenth of them."""
    size = min(max((residues.bit_length() + 1) // 2 + 2, _SIZES[0]), _SIZES[1])
    return np.zeros(4**size // 8, np.uint8)


def are_reversed(bases: Sequences, order: NDArray[np.int64], seen: NDArray[np.uint8], learn: bool) -> NDArray[np.bool_]:
    """Whether each sequence shares far more words with those `seen` as its reverse complement.

    To `learn` is to add each one's words, the right way round, before the next of `order` is judged.
    """
    out = np.zeros(len(order), bool)
    _judge(*bases, order, seen, (len(seen).bit_length() + 2) // 2, learn, out)
    return out


@kernel
def _judge(
    codes: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    order: NDArray[np.int64],
    seen: NDArray[np.uint8],
    size: int,
    learn: bool,
    out: NDArray[np.bool_],
) -> None:
    mask = (1 << 2 * size) - 1
    for number in order:
        for adding in range(1 + learn):
            word = other = known = ahead = behind = 0
            for k in range(offsets[number], offsets[number + 1]):
                base: Any = np.int64(codes[k] & 3)
                word, other = (word << 2 | base) & mask, other >> 2 | 3 - base << 2 * size - 2
                known = known + 1 if codes[k] < 4 else 0
                # A repeat of up to three bases says nothing: poly-A would match any poly-T.
                if known < size or word >> 4 == word & mask >> 4 or word >> 6 == word & mask >> 6:
                    continue
                if adding:
                    own = other if out[number] else word
                    seen[own >> 3] |= 1 << (own & 7)
                else:
                    ahead += seen[word >> 3] >> (word & 7) & 1
                    behind += seen[other >> 3] >> (other & 7) & 1
            if not adding:
                out[number] = behind >= 2 * ahead + _LEAST_EXCESS
