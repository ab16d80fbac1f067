"""Aligned DNA as 4-bit codes, each the set of bases that a letter may stand for: A is 1, C 2, G 4 and T 8."""

from collections.abc import Sequence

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


def pack(rows: Sequence[bytes]) -> NDArray[np.uint8]:
    """Rows of equal length, with the earlier of each two codes in the low bits of their byte."""
    padding = bytes(2 * packed_width(len(rows[0])) - len(rows[0]))
    pairs = np.frombuffer(padding.join([*rows, b""]), "<u2").reshape(len(rows), -1)
    return (pairs | pairs >> 4).astype(np.uint8)


def unpack(packed: NDArray[np.uint8], sites: int) -> list[str]:
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(packed), -1)[:, :sites]
    return [row.tobytes().decode() for row in np.frombuffer(LETTERS.encode(), np.uint8)[codes]]
