"""Aligned DNA as 4-bit codes, each the set of bases that a letter may stand for: A is 1, C 2, G 4 and T 8."""

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import NOT_A_LETTER

LETTERS = "-ACMGRSVTWYHKDBN"  # by code
_SYNONYMS = {"U": "T", "X": "N", "?": "N", "O": "N", ".": "-", "_": "-", "~": "-"}
_MEANINGS = {**{letter: letter for letter in LETTERS}, **_SYNONYMS}
CODES = bytes(
    LETTERS.index(_MEANINGS[letter]) if letter in _MEANINGS else NOT_A_LETTER
    for letter in bytes(range(256)).upper().decode("latin-1")
)


def packed_width(sites: int) -> int:
    """The bytes in a packed row: two codes to a byte, padded with gaps to whole 64-bit words."""
    return -(-sites // 16) * 8


def pack(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From a code for each row and site. The earlier of each two goes in the low bits of their byte."""
    packed, (even, odd) = (
        np.zeros((len(codes), packed_width(codes.shape[1])), np.uint8),
        (codes[:, ::2], codes[:, 1::2]),
    )
    packed[:, : even.shape[1]] = even
    packed[:, : odd.shape[1]] |= odd << 4
    return packed


def unpack(packed: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The codes, with their padding."""
    wide = packed.astype("<u2")
    return ((wide | wide << 4) & 0x0F0F).view(np.uint8)
