"""Scores for tiles of sequence pairs. Each lane of a vector holds one of a tile's columns, so sort them by length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences
from gpubio_kernels.vector import VECTOR_BYTES, Pointer, Vec

_CODES = 32
_COMMON_LANES = VECTOR_BYTES // 2
_WORD = 31  # bits of a lane; the last takes the carry
_MASK = (1 << _WORD) - 1


def local_scores(rows: Sequences, columns: Sequences | None, scoring: PairScoring) -> NDArray[np.int32]:
    """The best local alignment's score for each pair. Scores must fit the matrix's type.

    Without `columns`, it is the rows among themselves, with zeros on and above the diagonal.
    """
    other = rows if columns is None else columns
    out = np.zeros((len(rows.lengths), len(other.lengths)), np.int32)
    codes, dtype = len(scoring.matrix), scoring.matrix.dtype
    matrix = np.full((codes + 1, codes), -1, dtype)  # its last row is for lanes whose sequence has ended
    matrix[:codes] = scoring.matrix.T
    vectors = codes * (int(other.lengths.max()) + 3) + 2 * int(rows.lengths.max())
    room = v.aligned_empty(vectors * VECTOR_BYTES // dtype.itemsize, dtype)
    _local(*rows, *other, columns is None, matrix, scoring.open + scoring.extend, scoring.extend, room, out)
    return np.tril(out, -1) if columns is None else out


@inline
def _cell(diagonal: Vec, left: Vec, up: Vec, best: Vec, opening: Vec, extension: Vec) -> tuple[Vec, Vec, Vec, Vec]:
    score = v.maximum(v.maximum(v.maximum(diagonal, 0), left), up)
    opened = score - opening
    return score, v.maximum(left - extension, opened), v.maximum(up - extension, opened), v.maximum(best, score)


@inline
def _sweep(
    row: Pointer,
    length: int,
    table: Pointer,
    width: int,
    codes: int,
    state: Pointer,
    zero: Vec,
    opening: Vec,
    extension: Vec,
) -> Vec:
    """One sequence against a table's, four of their positions at a time."""
    lanes, best, step = len(zero), zero, codes * len(zero)
    for i in range(2 * length):
        v.store(state + i * lanes, zero)
    for position in range(0, width, 4):
        edge = a = b = c = a_up = b_up = c_up = d_up = zero  # of the row before: the scores, and the gaps that go on
        for i in range(length):
            own, scores = state + 2 * i * lanes, table + (position * step + row[i] * lanes)
            to_a, to_b = edge + v.load(scores, zero), a + v.load(scores + step, zero)
            to_c, to_d = b + v.load(scores + 2 * step, zero), c + v.load(scores + 3 * step, zero)
            a, left, a_up, best = _cell(to_a, v.load(own + lanes, zero), a_up, best, opening, extension)
            b, left, b_up, best = _cell(to_b, left, b_up, best, opening, extension)
            c, left, c_up, best = _cell(to_c, left, c_up, best, opening, extension)
            d, left, d_up, best = _cell(to_d, left, d_up, best, opening, extension)
            edge = v.load(own, zero)
            v.store(own, d)
            v.store(own + lanes, left)
    return best


@kernel
def _local(
    row_codes: NDArray[np.uint8],
    row_offsets: NDArray[np.int64],
    column_codes: NDArray[np.uint8],
    column_offsets: NDArray[np.int64],
    lower: bool,
    matrix: NDArray[Any],
    opening: int,
    extension: int,
    room: NDArray[Any],
    out: NDArray[np.int32],
) -> None:
    zero = v.reinterpret(v.splat(np.int8(0), VECTOR_BYTES), room.dtype.type)
    lanes, codes, table = len(zero), matrix.shape[1], v.pointer(room)
    for first in range(0, out.shape[1], lanes):
        used, width, offsets = min(lanes, out.shape[1] - first), 0, v.pointer(column_offsets) + first
        for lane in range(used):
            width = max(width, offsets[lane + 1] - offsets[lane])
        width += -width & 3
        for position in range(width):
            for lane in range(used):
                place = offsets[lane] + position
                source = v.pointer(matrix) + (column_codes[place] if place < offsets[lane + 1] else codes) * codes
                for code in range(codes):
                    table[(position * codes + code) * lanes + lane] = source[code]
        state = table + width * codes * lanes
        for row in range(first + 1 if lower else 0, len(out)):
            letters, length = v.pointer(row_codes) + row_offsets[row], row_offsets[row + 1] - row_offsets[row]
            best = _sweep(letters, length, table, width, codes, state, zero, zero + opening, zero + extension)
            for lane in range(used):
                out[row, first + lane] = v.lane(best, lane)


def common_lengths(rows: Sequences, columns: Sequences | None) -> NDArray[np.int32]:
    """The length of each pair's longest common subsequence, laid out as by `local_scores`."""
    other = rows if columns is None else columns
    out = np.zeros((len(rows.lengths), len(other.lengths)), np.int32)
    words = int(other.lengths.max()) // _WORD + 1
    room = v.aligned_empty(_COMMON_LANES * (words * _CODES + int(rows.lengths.max())), np.uint32)
    _common(*rows, *other, columns is None, room, out)
    return np.tril(out, -1) if columns is None else out


@inline
def _next_word(bits: Vec, mask: Pointer, carry: Vec) -> tuple[Vec, Vec]:
    """Hyyrö's bit-parallel recurrence, for one letter of the row. Returns the bits, and the carry to the next word."""
    matched = bits & v.load(mask, _COMMON_LANES)
    summed = bits + carry + matched
    return (summed & _MASK) | (bits ^ matched), summed >> _WORD


@inline
def _zero_bits(bits: Vec) -> Vec:
    bits ^= _MASK
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return ((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24


@routine
def _count_common(row: Pointer, length: int, masks: Pointer, words: int, carries: Pointer) -> Vec:
    """Each zero bit is a common letter. A word waits for its own last step, so two go down the row together."""
    zero, stride = v.splat(np.uint32(0), _COMMON_LANES), _CODES * _COMMON_LANES
    bits = zero + _MASK
    for i in range(length):
        carry = zero
        if words & 1:
            bits, carry = _next_word(bits, masks + row[i] * _COMMON_LANES, zero)
        v.store(carries + i * _COMMON_LANES, carry)
    count = _zero_bits(bits)
    for word in range(words & 1, words, 2):
        low = high = zero + _MASK
        for i in range(length):
            mask, own = masks + (word * stride + row[i] * _COMMON_LANES), carries + i * _COMMON_LANES
            low, carry = _next_word(low, mask, v.load(own, _COMMON_LANES))
            high, carry = _next_word(high, mask + stride, carry)
            v.store(own, carry)
        count += _zero_bits(low) + _zero_bits(high)
    return count


@kernel
def _common(
    row_codes: NDArray[np.uint8],
    row_offsets: NDArray[np.int64],
    column_codes: NDArray[np.uint8],
    column_offsets: NDArray[np.int64],
    lower: bool,
    room: NDArray[np.uint32],
    out: NDArray[np.int32],
) -> None:
    masks = v.pointer(room)
    for first in range(0, out.shape[1], _COMMON_LANES):
        used, words = min(_COMMON_LANES, out.shape[1] - first), 0
        for column in range(first, first + used):
            words = max(words, (column_offsets[column + 1] - column_offsets[column] + _WORD - 1) // _WORD)
        for k in range(words * _CODES * _COMMON_LANES):
            masks[k] = 0
        for lane in range(used):
            start = column_offsets[first + lane]
            for position in range(column_offsets[first + lane + 1] - start):
                entry = position // _WORD * _CODES + column_codes[start + position]
                masks[entry * _COMMON_LANES + lane] |= 1 << position % _WORD
        for row in range(first + 1 if lower else 0, len(out)):
            letters, length = v.pointer(row_codes) + row_offsets[row], row_offsets[row + 1] - row_offsets[row]
            count = _count_common(letters, length, masks, words, masks + words * _CODES * _COMMON_LANES)
            for lane in range(used):
                out[row, first + lane] = v.lane(count, lane)


def relative(scores: NDArray[np.int32], rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[np.float32]:
    """Scores over a mean of the two greatest possible ones. It leans to the greater, so that fragments join late."""
    first, second = np.maximum(rows, 1).astype(np.float32), np.maximum(columns, 1).astype(np.float32)
    _divide(scores, first, second, out := np.empty(scores.shape, np.float32))
    return out


@kernel
def _divide(
    scores: NDArray[np.int32], rows: NDArray[np.float32], columns: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            a, b = rows[row], columns[column]
            mean = np.sqrt(a * b) * np.float32(0.8) + max(a, b) * np.float32(0.2)
            out[row, column] = np.float32(scores[row, column]) / mean
