"""Wilbur and Lipman's (1983) score of two sequences, as ClustalW's -QUICKTREE computes it.

Matching words are chained in the order of the first sequence, within windows round the diagonals that have the most.
"""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.msa.cpu.clustalw.layout import WordCosts
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.vector import Pointer

_SCORE, _ROW, _COLUMN, _NEXT = range(4)  # of a match. Matches are linked by falling score, the newest first


def word_scores(
    rows: Sequences,
    columns: Sequences | None,
    digits: NDArray[np.int64],
    costs: WordCosts,
    row_ranks: NDArray[np.int64],
    column_ranks: NDArray[np.int64],
) -> NDArray[np.int32]:
    """Laid out as by `pairs.identities`. `digits` has each code's digit in a word, or -1 if it is in none."""
    other = rows if columns is None else columns
    out = np.zeros((len(rows.lengths), len(other.lengths)), np.int32)
    longest, kinds = int(max(rows.lengths.max(), other.lengths.max())), int(digits.max() + 1) ** costs.size
    work = np.empty(kinds + 7 * longest + 4 * costs.most + 8, np.int32)
    first = (_words(rows, digits, costs.size), rows.offsets, row_ranks)
    second = (_words(other, digits, costs.size), other.offsets, column_ranks)
    _scores(*first, *second, columns is None, kinds, *costs, work, out)
    return out


def _words(sequences: Sequences, digits: NDArray[np.int64], size: int) -> NDArray[np.int32]:
    """The word that starts at each residue, or -1."""
    values, base = np.append(digits[sequences.codes], [-1] * size), int(digits.max()) + 1
    windows = np.lib.stride_tricks.sliding_window_view(values, size)[: len(sequences.codes)]
    room = np.repeat(sequences.offsets[1:], sequences.lengths) - np.arange(len(windows))
    return np.where((windows.min(axis=1) >= 0) & (room >= size), windows @ base ** np.arange(size), -1).astype(np.int32)


@inline
def _swap(counts: Pointer, order: Pointer, i: int, j: int) -> None:
    counts[i], counts[j], order[i], order[j] = counts[j], counts[i], order[j], order[i]


@routine
def _raise_greatest(counts: Pointer, order: Pointer, size: int, wanted: int) -> None:
    """Quickselect about each part's last value, which leaves among the `wanted` last the same ties as ClustalW."""
    low, high = 0, size - 1
    while low < size - wanted <= high:
        i, j, pivot = low - 1, high, counts[high]
        while i < j:
            i, j = i + 1, j - 1
            while counts[i] < pivot:
                i += 1
            while j > i and counts[j] > pivot:
                j -= 1
            if i < j:
                _swap(counts, order, i, j)
        _swap(counts, order, i, high)
        low, high = (i + 1, high) if i < size - wanted else (low, i - 1)


@inline
def _extended(match: Pointer, row: int, size: int) -> int:
    return match[_SCORE] + min(row - match[_ROW], size)


@routine
def _score(
    a: Pointer,
    n: int,
    b: Pointer,
    m: int,
    kinds: int,
    size: int,
    wanted: int,
    window: int,
    gap: int,
    most: int,
    work: Pointer,
) -> np.int64:
    latest, previous, diagonals = work, work + kinds, n + m - 1
    counts, order, searched = previous + m, previous + (m + diagonals), previous + (m + 2 * diagonals)
    matches = searched + diagonals
    for word in range(kinds):
        latest[word] = -1
    for j in range(m):
        if b[j] >= 0:
            previous[j], latest[b[j]] = latest[b[j]], j
    for diagonal in range(diagonals):
        counts[diagonal], order[diagonal], searched[diagonal] = 0, diagonal, 0
    for i in range(n):
        j = latest[a[i]] if a[i] >= 0 else -1
        while j >= 0:
            counts[i - j + m - 1] += 1
            j = previous[j]
    _raise_greatest(counts, order, diagonals - 1, wanted - 1)  # the last diagonal always counts among the best
    for k in range(max(diagonals - wanted, 0), diagonals):
        for diagonal in range(max(order[k] - window, 0), min(order[k] + window + 1, diagonals) * (counts[k] > 0)):
            searched[diagonal] = 1

    last_on, found = counts, 0  # match 0 heads the list, and also ends it
    for diagonal in range(diagonals):
        last_on[diagonal] = 0
    matches[_SCORE] = matches[_NEXT] = 0
    for i in range(n):
        j = latest[a[i]] if a[i] >= 0 else -1
        while j >= 0 and found < most - 1:
            diagonal = i - j + m - 1
            if searched[diagonal]:
                score, match = size, matches + 4 * matches[_NEXT]
                for _ in range(found):
                    if match[_ROW] - match[_COLUMN] == i - j:
                        score = _extended(match, i, size)
                        break
                    if match[_ROW] + size <= i and match[_COLUMN] + size <= j:
                        stayed = _extended(matches + 4 * last_on[diagonal], i, size) if last_on[diagonal] else size
                        score = max(match[_SCORE] + size - gap, stayed)
                        break
                    match = matches + 4 * match[_NEXT]
                found, match = found + 1, matches
                while matches[4 * match[_NEXT] + _SCORE] > score:
                    match = matches + 4 * match[_NEXT]
                own, last_on[diagonal] = matches + 4 * found, found
                own[_SCORE], own[_ROW], own[_COLUMN], own[_NEXT], match[_NEXT] = score, i, j, match[_NEXT], found
            j = previous[j]
    return np.int64(matches[4 * matches[_NEXT] + _SCORE])


@kernel
def _scores(
    row_words: NDArray[np.int32],
    row_offsets: NDArray[np.int64],
    row_ranks: NDArray[np.int64],
    column_words: NDArray[np.int32],
    column_offsets: NDArray[np.int64],
    column_ranks: NDArray[np.int64],
    lower: bool,
    kinds: int,
    size: int,
    wanted: int,
    window: int,
    gap: int,
    most: int,
    work: NDArray[np.int32],
    out: NDArray[np.int32],
) -> None:
    for row in range(len(out)):
        for column in range(row if lower else out.shape[1]):
            a, n = v.pointer(row_words) + row_offsets[row], row_offsets[row + 1] - row_offsets[row]
            b, m = v.pointer(column_words) + column_offsets[column], column_offsets[column + 1] - column_offsets[column]
            if column_ranks[column] < row_ranks[row]:
                a, n, b, m = b, m, a, n
            out[row, column] = _score(a, n, b, m, kinds, size, wanted, window, gap, most, v.pointer(work))
