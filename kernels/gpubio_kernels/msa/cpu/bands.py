"""Narrows the alignment of two long profiles to a band around the words that their consensus sequences share."""

import numpy as np

from gpubio_kernels.jit import inline, routine
from gpubio_kernels.msa.cpu.layout import FILLED, INSIDE, LANES
from gpubio_kernels.vector import Pointer

MOST_CELLS = 3 << 23  # of one alignment, besides a few dozen for each row and column
_UNBANDED_CELLS = 1 << 20
_SLACK = 24
_WORD_BITS = 30
_CHAIN_REACH = 48  # how many earlier words a word may follow
_TRUSTED = 24  # residues of shared words on one diagonal
INTEGERS_PER_COLUMN = 12  # of scratch space, besides the band itself


@routine
def _words(side: Pointer, stride: int, length: int, letters: int, words: Pointer) -> None:
    """For each column the word of the consensus that ends there, or -1."""
    bits = 2 if letters == 4 else 5
    word, known = 0, 0
    for j in range(1, length + 1):
        words[j], best = -1, 0
        if 2 * side[FILLED * stride + j] >= side[INSIDE * stride + j]:
            for letter in range(1, letters):
                if side[letter * stride + j] > side[best * stride + j]:
                    best = letter
            word = (word << bits | best) & ((1 << _WORD_BITS) - 1)
            known = known + bits if side[best * stride + j] > 0 else 0
            if known >= _WORD_BITS:
                words[j] = word


@inline
def _slot(table: Pointer, size: int, words: Pointer, word: int) -> int:
    slot = (word * 0x9E3779B1 >> 12) % size
    while table[slot] and words[abs(table[slot])] != word:
        slot = (slot + 1) % size
    return slot


@routine
def _anchors(down: Pointer, n: int, across: Pointer, m: int, stride: int, letters: int, space: Pointer) -> int:
    """Chain the runs of shared words. Leaves the chain's cells in `space`, last first, and returns their number."""
    row_words, column_words, table = space, space + stride, space + 2 * stride
    rows, columns, lengths = space + 4 * stride, space + 5 * stride, space + 6 * stride
    scores, previous = space + 7 * stride, space + 8 * stride
    _words(down, stride, n, letters, row_words)
    _words(across, stride, m, letters, column_words)
    for slot in range(2 * m):
        table[slot] = 0
    for j in range(1, m + 1):
        if column_words[j] >= 0:
            slot = _slot(table, 2 * m, column_words, column_words[j])
            table[slot] = -j if table[slot] else j  # a repeated word anchors nothing
    runs, word = 0, _WORD_BITS // (2 if letters == 4 else 5)
    for i in range(1, n + 1):
        j = table[_slot(table, 2 * m, column_words, row_words[i])] if row_words[i] >= 0 else 0
        if j > 0 and runs and i - rows[runs - 1] == j - columns[runs - 1] < lengths[runs - 1] + 2 * word:
            lengths[runs - 1] = i - rows[runs - 1] + 1
        elif j > 0:
            rows[runs], columns[runs], lengths[runs], runs = i, j, 1, runs + 1
    kept, last = 0, -1
    for run in range(runs):
        if (lengths[run] + word) * (1 if letters == 4 else 2) >= _TRUSTED:
            rows[kept], columns[kept], lengths[kept] = rows[run], columns[run], lengths[run]
            scores[kept], previous[kept] = lengths[kept] + word, -1
            for other in range(max(kept - _CHAIN_REACH, 0), kept + 1):
                other = last if other == kept else other
                if other >= 0 and columns[other] + lengths[other] <= columns[kept]:
                    drift = abs(rows[kept] - rows[other] - columns[kept] + columns[other])
                    score = scores[other] + lengths[kept] + word - int(np.sqrt(drift))
                    if score > scores[kept]:
                        scores[kept], previous[kept] = score, other
            last = kept if last < 0 or scores[kept] > scores[last] else last
            kept += 1
    count = 0
    while last >= 0:
        space[count], space[count + 1] = rows[last] + lengths[last] - 1, columns[last] + lengths[last] - 1
        space[count + 2], space[count + 3] = rows[last], columns[last]
        count, last = count + 4, previous[last]
    return count // 2


@routine
def find_band(down: Pointer, n: int, across: Pointer, m: int, stride: int, letters: int, band: Pointer) -> int:
    """Write each row's first and last column, and return the number of cells. Scratch space follows `band`."""
    space = band + 2 * stride
    left = _anchors(down, n, across, m, stride, letters, space) if n * m > _UNBANDED_CELLS else 0
    # Between anchors the band is a whole box while there are cells to spare, and else a strip along its diagonal.
    spare, reach = 2 * MOST_CELLS // 3, max(MOST_CELLS // (6 * n), _SLACK)
    for i in range(n + 1):
        band[2 * i], band[2 * i + 1] = m, 0
    top, first, shared = 0, 0, False
    for corner in range(left, -1, -1):
        bottom, last = (space[2 * corner - 2], space[2 * corner - 1]) if corner else (n, m)
        area, width = (bottom - top) * (last - first), 0 if shared else reach
        if not shared and area <= spare:
            spare, width = spare - area, m
        for i in range(top, bottom + 1):
            start = first + (last - first) * (i - top) // (bottom - top + 1)
            end = first + (last - first) * (i - top + 1) // (bottom - top + 1)
            band[2 * i] = min(band[2 * i], max(start - width, first))
            band[2 * i + 1] = max(band[2 * i + 1], min(end + width, last))
        top, first, shared = bottom, last, not shared
    for i in range(n, -1, -1):
        band[2 * i] = max(band[2 * max(i - _SLACK, 0)] - 1, 0) // LANES * LANES
    cells = 0
    for i in range(n + 1):
        band[2 * i + 1] = (min(band[2 * min(i + _SLACK, n) + 1] + 1, m) // LANES + 1) * LANES
        cells += band[2 * i + 1] - band[2 * i]
    return cells
