"""Random tracebacks through one region's Forward matrix, drawing the very numbers that HMMER draws."""

from typing import Any, NamedTuple

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.search.cpu.batches import BM, DD, DM, II, IM, MD, MI, MM, RECORD, SCALE, STEPS, B, E, J, N

_BEGIN, _MATCH, _INSERT, _DELETE = range(4)
_NOTHING, _HALF = np.float32(0), np.float32(0.5)
# Rounding cannot move a boundary between two choices by this share of their sum.
_DOUBT = np.float32(2e-6)
_WORD = 0xFFFFFFFF
# The samples pass through much the same cells, mostly from match to match. A memo keeps, for a cell that was visited,
# its node and the range of draws that surely take that step. Diagonals share its space by their remainder.
MEMO_DIAGONALS = 32
_NODE, _ABOVE, _BELOW, MEMO_ENTRY = range(4)


class Matrix(NamedTuple):
    """One job's view of a batch's Forward matrix."""

    vectors: int
    width: int
    steps: v.Pointer
    cells: v.Pointer
    deletes: v.Pointer
    records: v.Pointer
    move: np.float32
    loop: np.float32
    memo: v.Pointer  # (MEMO_DIAGONALS, memo_rows, MEMO_ENTRY), zero at first
    memo_rows: int


def first_state(seed: int) -> int:
    """The state in which Easel's fast generator starts: Jenkins's 96-bit mix of the seed and two constants."""
    words = [seed, 87654321, 12345678]
    for turn, shift in enumerate((-13, 8, -13, -12, 16, -5, -3, 10, -15)):
        changed, following, last = (words[(turn + offset) % 3] for offset in range(3))
        words[turn % 3] = ((changed - following - last) ^ (last << shift if shift > 0 else last >> -shift)) & _WORD
    return words[2] or 42


@inline
def _advance(state: int) -> int:
    return (state * 69069 + 1) & _WORD


@routine
def _choose_exactly(state: int, count: int, weights: Any) -> int:
    total = lost = _NOTHING
    for index in range(count):
        term = weights[index] - lost
        lost, total = (total + term - total) - term, total + term
    if not total > 0:
        return int(state / 2**32 * count)
    norm = reached = 0.0
    for index in range(count):
        norm += weights[index] / total
    for index in range(count - 1):
        reached += weights[index] / total
        if state / 2**32 < reached / norm:
            return index
    return count - 1


@inline
def _is_first(state: int, first: np.float32, second: np.float32) -> Any:
    """Choose between two weights."""
    total = first + second
    gap = first - np.float32(state) * np.float32(2**-32) * total
    if abs(gap) > total * _DOUBT:
        return gap > 0
    return _choose_exactly(state, np.int64(2), (first, second, _NOTHING, _NOTHING)) == 0


@routine
def find_end(matrix: Matrix, state: int, row: int, flank: int) -> Any:
    """Walk back along a flank until a domain ends. Returns the generator's state and that row, or row 0."""
    while row > 0:
        record, state = matrix.records + row * RECORD, _advance(state)
        if not _is_first(state, record[flank - RECORD] * matrix.loop, record[E] * _HALF * record[SCALE]):
            break
        row -= 1
    return state, row


@routine
def goes_on(matrix: Matrix, state: int, row: int) -> Any:
    """Whether another domain lies before the one that began after `row`. Returns the state too."""
    record, state = matrix.records + row * RECORD, _advance(state)
    return state, not _is_first(state, record[N] * matrix.move, record[J] * matrix.move)


@routine
def _choose_exit(matrix: Matrix, state: int, row: int) -> Any:
    """The state, the q and the lane from which a domain ends in `row`."""
    share, left = np.float32(1) / matrix.records[row * RECORD + E], state / 2**32
    for turn in range(2 * matrix.vectors):  # rounding may leave a little over, for a second lap
        q = turn if turn < matrix.vectors else turn - matrix.vectors
        at = (row * matrix.vectors + q) * matrix.width
        matches = v.convert(v.load(matrix.cells + 2 * at, 4) * share, np.float64)
        deletes = v.convert(v.load(matrix.deletes + at, 4) * share, np.float64)
        weight = v.total(matches + deletes)
        if left >= weight:
            left -= weight
            continue
        for index in range(8):
            left -= v.lane(matches, index) if index < 4 else v.lane(deletes, index - 4)
            if left < 0:
                return _MATCH + (_DELETE - _MATCH) * (index >> 2), q, index & 3
    return np.int64(_MATCH), np.int64(0), np.int64(0)


@routine
def trace_domain(matrix: Matrix, state: int, row: int, uses: v.Pointer) -> Any:
    """Walk back through the domain that ends in `row`, counting in `uses` the residues that each node emits.

    Returns the generator's state, the domain's first row, and its first and last node, counted from 0.
    """
    state, vectors, width = _advance(state), matrix.vectors, matrix.width
    kind, q, lane = _choose_exit(matrix, state, row)
    last_node = -1
    while True:
        state, node = _advance(state), lane * vectors + q
        entry = matrix.memo + (((row - node) & (MEMO_DIAGONALS - 1)) * matrix.memo_rows + row) * MEMO_ENTRY
        if kind == _MATCH:
            last_node = max(last_node, node)
            while entry[_NODE] == node and entry[_ABOVE] < state < entry[_BELOW]:
                uses[node] += 1
                state, row, node, entry = _advance(state), row - 1, node - 1, entry + -MEMO_ENTRY
            while node < lane * vectors:
                lane -= 1
            q = node - lane * vectors
        step = matrix.steps + q * STEPS + lane
        if kind != _DELETE:
            uses[node] += 1
            row, last_node = row - 1, max(last_node, node)
        if kind != _INSERT:
            q, lane = (q - 1, lane) if q else (vectors - 1, lane - 1)
        if row == 0 or lane < 0:
            return state, row + 1, node, max(last_node, node)
        at = (row * vectors + q) * width
        match, insert = matrix.cells[2 * at + lane], matrix.cells[2 * at + width + lane]
        if kind == _MATCH:
            begin, match, insert = matrix.records[row * RECORD + B] * step[BM], match * step[MM], insert * step[IM]
            delete = matrix.deletes[at + lane] * step[DM]
            total = (begin + match) + (insert + delete)
            drawn, doubt = np.float32(state) * np.float32(2**-32) * total, total * _DOUBT
            if begin + doubt < drawn < begin + match - doubt:
                draws = 2**32 / np.float64(total)
                entry[_NODE], entry[_ABOVE], entry[_BELOW] = (
                    node,
                    (begin + doubt) * draws,
                    (begin + match - doubt) * draws,
                )
            else:
                bounds = (drawn - begin, drawn - (begin + match), drawn - (total - delete))
                kind = (bounds[0] > 0) + (bounds[1] > 0) + (bounds[2] > 0)
                if not min(abs(bounds[0]), abs(bounds[1]), abs(bounds[2])) > doubt:
                    kind = _choose_exactly(state, np.int64(4), (begin, match, insert, delete))
                if kind == _BEGIN:
                    return state, row + 1, node, last_node
        elif kind == _INSERT:
            kind = _MATCH if _is_first(state, match * step[MI], insert * step[II]) else _INSERT
        else:
            step = matrix.steps + q * STEPS + lane
            kind = _MATCH if _is_first(state, match * step[MD], matrix.deletes[at + lane] * step[DD]) else _DELETE
