"""ClustalW's identities for tiles of pairs. Each lane of a vector holds a column of the tile, so sort them by length.

ClustalW makes four passes over a pair's cells. Here one pass, shared by a vector of pairs, keeps every local score.
Following those back gives the narrow band of all best paths, within which `halving` chooses as ClustalW does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.msa.cpu.clustalw.halving import (
    BOX,
    IN_BAND,
    LANES,
    MOST_BOXES,
    Kept,
    best_cell,
    count_identities,
    kept_score,
    push,
)
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, PairCosts
from gpubio_kernels.msa.cpu.layout import Sequences
from gpubio_kernels.vector import VECTOR_BYTES, Pointer, Vec

MOST_KEPT_BYTES = 1 << 28  # of scores. Pairs that need more make all of ClustalW's passes
_TO_DO = -1
_PATCH = 16  # rows whose greatest score is noted, in each strip of four columns
_MOST_FORKS = 64
_SHORT_RANGE = 1 << 16


def identities(
    rows: Sequences,
    columns: Sequences | None,
    costs: PairCosts,
    row_ranks: NDArray[np.int64],
    column_ranks: NDArray[np.int64],
) -> NDArray[np.int32]:
    """`reference.clustalw_identities` for each pair, the sequence of lower rank coming first.

    Without `columns`, it is the rows among themselves, with zeros on and above the diagonal.
    """
    other = rows if columns is None else columns
    out = np.full((len(rows.lengths), len(other.lengths)), _TO_DO, np.int32)
    out = np.tril(out, -1) if columns is None else out
    height, width = int(rows.lengths.max()), int(other.lengths.max())
    matrix = np.vstack([costs.matrix, np.maximum(costs.matrix.max(axis=1), 0)]).astype(np.int32)
    longest = max(height, width)
    work = np.empty(4 * (longest + 2 * LANES) + 2 * (longest + 1) + BOX * MOST_BOXES, np.int32)
    tables = np.zeros(2 * CODES * (height + width * VECTOR_BYTES // 2) + LANES, np.int32)
    forks = np.empty(_MOST_FORKS + VECTOR_BYTES, np.int64)
    # Few pairs that are worth aligning score a fifth of their most, and 16 bits do twice as many pairs at once.
    typical = min(rows.lengths.mean(), other.lengths.mean()) * costs.matrix.diagonal().mean() / 5
    narrow = typical < _SHORT_RANGE and max(np.abs(matrix).max(), costs.opens.max() + costs.extend) < 1 << 15
    for dtype in (np.int16, np.int32)[not narrow :]:
        size = np.dtype(dtype).itemsize
        kept = v.aligned_empty(min((width + 8) * (height + 1) * VECTOR_BYTES, MOST_KEPT_BYTES) // size, dtype)
        vectors = (width + 4) * CODES + height + 2 + len(kept) * size // VECTOR_BYTES // (2 * _PATCH) + width
        room = v.aligned_empty(vectors * VECTOR_BYTES // size, dtype)
        _identities(*rows, row_ranks, *other, column_ranks, matrix, *costs[1:], kept, room, tables, work, forks, out)
    return out


@inline
def _less(values: Vec, cost: Vec) -> Vec:
    """Lanes of 16 bits hold a score above their least value, at which they stop."""
    return v.subtract_saturating(values, cost) if 2 * len(values) == VECTOR_BYTES else values - cost


@inline
def _cell(diagonal: Vec, scores: Pointer, left: Vec, up: Vec, opening: Vec, extension: Vec) -> tuple[Vec, Vec, Vec]:
    own = v.load(scores, left)
    matched = v.add_saturating(diagonal, own) if 2 * len(left) == VECTOR_BYTES else v.maximum(diagonal + own, 0)
    score = v.maximum(v.maximum(matched, up), left)
    opened = _less(score, opening)
    return score, v.maximum(_less(left, extension), opened), v.maximum(_less(up, extension), opened)


@inline
def _fill(
    row: Pointer,
    length: int,
    table: Pointer,
    strips: int,
    gaps: Pointer,
    kept: Pointer,
    peaks: Pointer,
    zero: Vec,
    opening: Vec,
    extension: Vec,
) -> Vec:
    """The local scores of one sequence against a table's, in strips of four of their positions. Returns the best."""
    lanes, best = len(zero), zero
    step, strip_size = CODES * lanes, 4 * lanes * (length + 1)
    for i in range(length + 1):
        v.store(gaps + i * lanes, zero)
        v.store(kept + (4 * i + 3) * lanes, zero)
    for strip in range(strips):
        out = kept + (strip + 1) * strip_size
        edge = a = b = c = a_up = b_up = c_up = d_up = zero  # of the row before: the scores, and the gaps that go on
        for k in range(4):
            v.store(out + k * lanes, zero)
        for start in range(0, length, _PATCH):
            peak = zero
            for i in range(start, min(start + _PATCH, length)):
                scores, out = table + (4 * strip * step + row[i] * lanes), out + 4 * lanes
                new_a, left, a_up = _cell(edge, scores, v.load(gaps + i * lanes, zero), a_up, opening, extension)
                new_b, left, b_up = _cell(a, scores + step, left, b_up, opening, extension)
                new_c, left, c_up = _cell(b, scores + 2 * step, left, c_up, opening, extension)
                d, left, d_up = _cell(c, scores + 3 * step, left, d_up, opening, extension)
                a, b, c, edge = new_a, new_b, new_c, v.load(out + (3 * lanes - strip_size), zero)
                peak = v.maximum(v.maximum(v.maximum(a, b), v.maximum(c, d)), peak)
                v.store(gaps + i * lanes, left)
                v.store(out, a)
                v.store(out + lanes, b)
                v.store(out + 2 * lanes, c)
                v.store(out + 3 * lanes, d)
            v.store(peaks, peak)
            peaks, best = peaks + lanes, v.maximum(best, peak)
    return best


@inline
def _fork(forks: Pointer, count: int, cell: int) -> int:
    """Add a cell to those that wait, which are in rising order."""
    at = count
    while at and forks[at - 1] > cell:
        at -= 1
    if count == _MOST_FORKS or (at and forks[at - 1] == cell):
        return count
    for k in range(count, at, -1):
        forks[k] = forks[k - 1]
    forks[at] = cell
    return count + 1


@inline
def _reach(band: Pointer, i: int, j: int) -> None:
    band[2 * i], band[2 * i + 1] = min(band[2 * i], j), max(band[2 * i + 1], j)


@routine
def _follow(
    kept: Kept,
    a: Pointer,
    b: Pointer,
    end: int,
    matrix: Pointer,
    opening: int,
    extension: int,
    forks: Pointer,
    band: Pointer,
) -> int:
    """Follow every best path back from `end`, and note its band. Returns the last corner at which one starts.

    A cell is ``i << 32 | j``. The result is -1 if there are too many paths.
    """
    for i in range((end >> 32) + 1):
        band[2 * i], band[2 * i + 1] = end & 0xFFFFFFFF, 0
    forks[0], count, zero = end, 1, kept_score(kept, 0, 0)
    gapless = kept_score(kept, end >> 32, end & 0xFFFFFFFF) - opening  # no gap can lead to a greater score
    while count < _MOST_FORKS:
        count -= 1
        i, j = forks[count] >> 32, forks[count] & 0xFFFFFFFF
        score = kept_score(kept, i, j)
        _reach(band, i, j)
        if score == zero:
            return i << 32 | j
        if kept_score(kept, i - 1, j - 1) + matrix[a[i - 1] * CODES + b[j - 1]] == score:
            count = _fork(forks, count, i - 1 << 32 | j - 1)
        if score > gapless:
            continue
        for k in range(1, i):
            surplus = kept_score(kept, i - k, j) - score - k * extension
            if surplus < 0:
                break
            if surplus == opening:
                count = _fork(forks, count, i - k << 32 | j)
                for skipped in range(i - k, i):
                    _reach(band, skipped, j)
        for k in range(1, j):
            surplus = kept_score(kept, i, j - k) - score - k * extension
            if surplus < 0:
                break
            if surplus == opening:
                count = _fork(forks, count, i << 32 | j - k)
    return -1


@routine
def _tabulate(letters: Pointer, length: int, matrix: Pointer, extension: int, table: Pointer) -> None:
    """The table that `count_identities` takes."""
    for code in range(CODES):
        row = table + 2 * length * code
        for j in range(length):
            row[j] = row[2 * length - 1 - j] = matrix[code * CODES + letters[j]] + 2 * extension


@kernel
def _identities(
    row_codes: NDArray[np.uint8],
    row_offsets: NDArray[np.int64],
    row_ranks: NDArray[np.int64],
    column_codes: NDArray[np.uint8],
    column_offsets: NDArray[np.int64],
    column_ranks: NDArray[np.int64],
    scores: NDArray[np.int32],
    opens: NDArray[np.int32],
    extension: int,
    kept_space: NDArray[Any],
    room: NDArray[Any],
    tables: NDArray[np.int32],
    work: NDArray[np.int32],
    fork_space: NDArray[np.int64],
    out: NDArray[np.int32],
) -> None:
    """Fill the entries that are to do, but for those whose scores do not fit the type of `room`."""
    nothing = v.reinterpret(v.splat(np.int8(0), VECTOR_BYTES), room.dtype.type)
    lanes, matrix, kept, forks = len(nothing), v.pointer(scores), v.pointer(kept_space), v.pointer(fork_space)
    narrow, ends, boxes = 2 * lanes == VECTOR_BYTES, forks + _MOST_FORKS, v.pointer(work)
    zero, band, openings = nothing - narrow * (_SHORT_RANGE // 2), boxes + BOX * MOST_BOXES, v.pointer(room)
    for first in range(0, out.shape[1], lanes):
        used, width, offsets = min(lanes, out.shape[1] - first), 0, v.pointer(column_offsets) + first
        for lane in range(used):
            width = max(width, offsets[lane + 1] - offsets[lane])
        strips, table, ready = (width + 3) // 4, openings + lanes, False
        for row in range(len(out)):
            wanted = False
            for lane in range(used):
                wanted |= out[row, first + lane] == _TO_DO
            if not wanted:
                continue
            for lane in range(0 if ready else lanes):
                start, size = (offsets[lane], offsets[lane + 1] - offsets[lane]) if lane < used else (offsets[0], 0)
                own_table = v.pointer(tables) + 2 * CODES * (start - offsets[0])
                _tabulate(v.pointer(column_codes) + start, size, matrix, extension, own_table)
                for position in range(4 * strips):
                    for code in range(CODES):
                        score = matrix[column_codes[start + position] * CODES + code] if position < size else -1
                        table[(position * CODES + code) * lanes + lane] = score
            letters, length, ready = (
                v.pointer(row_codes) + row_offsets[row],
                row_offsets[row + 1] - row_offsets[row],
                True,
            )
            row_table = v.pointer(tables) + 2 * CODES * (offsets[used] - offsets[0])
            _tabulate(letters, length, matrix, extension, row_table)

            # If extending is free, the paths that ClustalW may take are not all among the best local ones.
            shared, best = extension > 0 and 4 * (strips + 1) * (length + 1) * lanes <= len(kept_space), zero
            for lane in range(lanes):
                size = offsets[lane + 1] - offsets[lane] if lane < used else 0
                openings[lane], ends[lane] = opens[min(length, size)] + extension, 1 << 62
            if shared:
                gaps = table + 4 * strips * CODES * lanes
                peaks = gaps + (length + 1) * lanes
                opening = v.load(openings, zero)
                best = _fill(letters, length, table, strips, gaps, kept, peaks, zero, opening, nothing + extension)
                for strip in range(strips):
                    for start in range(0, length, _PATCH):
                        hits, peaks = v.lane_bits((v.load(peaks, zero) == best) & (best != zero)), peaks + lanes
                        while hits:
                            lane = v.lowest_bit(hits)
                            hits &= hits - np.uint64(1)
                            flipped = lane < used and column_ranks[first + lane] < row_ranks[row]
                            for i in range(start + 1, min(start + _PATCH, length) + 1):
                                for j in range(4 * strip + 1, 4 * strip + 5):
                                    if kept_score((kept + lane, lanes, length, False), i, j) == v.lane(best, lane):
                                        ends[lane] = min(ends[lane], j << 32 | i if flipped else i << 32 | j)

            for lane in range(used):
                if out[row, first + lane] != _TO_DO or (narrow and v.lane(best, lane) == _SHORT_RANGE // 2 - 1):
                    continue
                flipped = column_ranks[first + lane] < row_ranks[row]
                a, n, b, m = letters, length, v.pointer(column_codes) + offsets[lane], offsets[lane + 1] - offsets[lane]
                b_table = v.pointer(tables) + 2 * CODES * (offsets[lane] - offsets[0])
                if flipped:
                    a, n, b, m, b_table = b, m, a, n, row_table
                own = kept + lane, lanes, length, flipped
                cost, rest, corner = np.int64(opens[min(n, m)]), band + 2 * (n + 1), -1
                if shared:
                    end = ends[lane] if v.lane(best, lane) != v.lane(zero, 0) else 0
                    bottom, right = end >> 32, end & 0xFFFFFFFF
                    corner = _follow(own, a, b, end, matrix, cost, extension, forks, band)
                else:
                    bottom, right = best_cell(a, n, b, m, 1, matrix, cost, extension, rest)
                if corner >= 0:
                    height, breadth = bottom - (corner >> 32), right - (corner & 0xFFFFFFFF)
                else:
                    last_a, last_b = a + (bottom - 1), b + (right - 1)
                    height, breadth = best_cell(last_a, bottom, last_b, right, -1, matrix, cost, extension, rest)
                push(boxes, bottom - height, right - breadth, height, breadth, 0, 0, IN_BAND * (corner >= 0))
                out[row, first + lane] = count_identities(
                    own, a, b, m, band, matrix, cost, extension, b_table, boxes, rest
                )
