"""Random tracebacks through one region's Forward matrix, drawing the very numbers that HMMER draws."""

from typing import Any, NamedTuple

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.search.cpu.batches import BM, DD, DM, II, IM, MD, MI, MM, RECORD, SCALE, STEPS, B, C, E, J, N

_BEGIN, _MATCH, _INSERT, _DELETE = range(4)
_NOTHING, _HALF = np.float32(0), np.float32(0.5)
# Rounding cannot move a boundary between two choices by this share of their sum.
_DOUBT = np.float32(2e-6)
_WORD = 0xFFFFFFFF
EXIT_RUN = 4  # vectors
# The samples pass through much the same cells, mostly from match to match or along a flank. A memo keeps the range of
# draws that surely take that step, so that a vector of steps is tried at once. It has a line for each flank, and lines
# that diagonals share by their remainder. A line has three arrays, in which the rows run backwards.
_DIAGONALS = 32
_DIAGONAL, _LEAST, _RANGE, _FIELDS = range(4)
_LINES, _RUN = _DIAGONALS + 2, 16
# The generator's state after n draws is its state times _FACTORS[n], plus _TERMS[n].
_FACTORS = np.array([69069**draws & _WORD for draws in range(_RUN + 1)], np.uint32)
_TERMS = np.array([(69069**draws - 1) // 69068 & _WORD for draws in range(_RUN + 1)], np.uint32)


class Matrix(NamedTuple):
    """One job's Forward matrix, and what its samples remember of it."""

    vectors: int
    steps: v.Pointer
    cells: v.Pointer
    deletes: v.Pointer
    records: v.Pointer
    move: np.float32
    loop: np.float32
    memo: v.Pointer
    exit_sums: v.Pointer
    exit_places: v.Pointer  # of each row's sums, or -1; for row 0, of the next to be taken
    length: int


def memo_size(rows: int) -> int:
    return _LINES * _FIELDS * (rows + _RUN)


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


@inline
def _memo_entry(matrix: Matrix, line: int, row: int) -> v.Pointer:
    return matrix.memo + (line * _FIELDS * (matrix.length + _RUN) + matrix.length - row)


@inline
def _remember(matrix: Matrix, entry: v.Pointer, diagonal: int, low: float, high: float) -> None:
    """The step is surely taken by the draws between these shares of all draws."""
    stride, least = matrix.length + _RUN, np.int64(low * 2**32) + 1
    entry[_DIAGONAL * stride], entry[_LEAST * stride] = diagonal, least
    entry[_RANGE * stride] = max(np.int64(high * 2**32) - least, 0)


@inline
def _sure_steps(matrix: Matrix, entry: v.Pointer, diagonal: int, state: int) -> Any:
    """How many steps the memo takes from `entry` on, the first by the draw `state`; and the draw after them."""
    stride, taken, run = matrix.length + _RUN, 0, _RUN
    while run == _RUN:
        draws = v.load(v.pointer(_FACTORS), _RUN) * np.uint32(state) + v.load(v.pointer(_TERMS), _RUN)
        outside = draws - v.load(entry + _LEAST * stride, _RUN) >= v.load(entry + _RANGE * stride, _RUN)
        stops = v.lane_bits(outside | (v.load(entry + _DIAGONAL * stride, _RUN) != np.uint32(diagonal)))
        run = v.lowest_bit(stops | np.uint64(1 << _RUN))
        state = (state * int(np.int64(_FACTORS[run])) + int(np.int64(_TERMS[run]))) & _WORD
        entry, taken = entry + _RUN, taken + run
    return taken, state


@routine
def start_memo(matrix: Matrix) -> None:
    for at in range(_LINES * _FIELDS * (matrix.length + _RUN)):
        matrix.memo[at] = 0
    for row in range(matrix.length + 1):
        matrix.exit_places[row] = -1 if row else 0
    for flank in range(J, C + 1):
        for row in range(2, matrix.length + 1):
            record = matrix.records + row * RECORD
            stay = np.float64(record[flank - RECORD] * matrix.loop)
            share = stay / (stay + record[E] * _HALF * record[SCALE]) - _DOUBT
            if share > 0:
                _remember(matrix, _memo_entry(matrix, _DIAGONALS + flank - J, row), 0, 0.0, share)


@routine
def find_end(matrix: Matrix, state: int, row: int, flank: int) -> Any:
    """Walk back along a flank until a domain ends. Returns the generator's state and that row, or row 0."""
    while row > 0:
        # The memo's steps stop short of row 1, which leaves a row for the draw that follows them.
        taken, state = _sure_steps(matrix, _memo_entry(matrix, _DIAGONALS + flank - J, row), 0, _advance(state))
        row -= taken
        record = matrix.records + row * RECORD
        if not _is_first(state, record[flank - RECORD] * matrix.loop, record[E] * _HALF * record[SCALE]):
            break
        row -= 1
    return state, row


@routine
def goes_on(matrix: Matrix, state: int, row: int) -> Any:
    """Whether another domain lies before the one that began after `row`. Returns the state too."""
    record, state = matrix.records + row * RECORD, _advance(state)
    return state, not _is_first(state, record[N] * matrix.move, record[J] * matrix.move)


@inline
def _exit_sums(matrix: Matrix, row: int, share: np.float32) -> v.Pointer:
    """The probability of ending in `row` before each run of vectors. Samples end in much the same rows."""
    places, runs = matrix.exit_places, (matrix.vectors - 1) // EXIT_RUN
    if places[row] < 0:
        places[row], places[0] = places[0], places[0] + runs + 1
        sums, at = matrix.exit_sums + places[row], 4 * row * matrix.vectors
        sums[0] = 0
        for run in range(runs):
            weights = v.splat(0.0, 4)
            for _ in range(EXIT_RUN):
                matches = v.convert(v.load(matrix.cells + 2 * at, 4) * share, np.float64)
                weights += matches + v.convert(v.load(matrix.deletes + at, 4) * share, np.float64)
                at += 4
            sums[run + 1] = sums[run] + v.total(weights)
    return matrix.exit_sums + places[row]


@inline
def _choose_exit(matrix: Matrix, state: int, row: int) -> Any:
    """The state, the q and the lane from which a domain ends in `row`."""
    share, left = np.float32(1) / matrix.records[row * RECORD + E], state / 2**32
    sums, run, span = _exit_sums(matrix, row, share), 0, (matrix.vectors - 1) // EXIT_RUN + 1
    while span > 1:
        run, span = run + span // 2 * (left >= sums[run + span // 2]), span - span // 2
    left, first = left - sums[run], run * EXIT_RUN
    for turn in range(first, 2 * matrix.vectors):  # rounding may leave a little over, for a second lap
        q = turn if turn < matrix.vectors else turn - matrix.vectors
        at = 4 * (row * matrix.vectors + q)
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
    """Walk back through the domain that ends in `row`, counting the residues that each of its nodes emits.

    `uses` must be 1 for every node, and is changed where the count is not.

    Returns the generator's state, the domain's first row, and its first and last node, counted from 0.
    """
    state, vectors = _advance(state), matrix.vectors
    kind, q, lane = _choose_exit(matrix, state, row)
    last_node = -1
    while True:
        state, node = _advance(state), lane * vectors + q
        diagonal, entry = row - node, _memo_entry(matrix, (row - node) & (_DIAGONALS - 1), row)
        if kind == _MATCH:
            taken = 0
            if entry[_DIAGONAL] == np.uint32(diagonal):
                taken, state = _sure_steps(matrix, entry, diagonal, state)
            last_node, row, node, entry = max(last_node, node), row - taken - 1, node - taken, entry + taken
            lane = (node >= vectors) + (node >= 2 * vectors) + (node >= 3 * vectors)
            q = node - lane * vectors
        elif kind == _INSERT:
            row, uses[node] = row - 1, uses[node] + (row > 1)  # one in the first row follows no match
        elif last_node >= 0 or node == 0 or row == 0:
            uses[node] = 0
        step = matrix.steps + q * STEPS + lane
        if kind != _INSERT:
            q, lane = (q - 1, lane) if q else (vectors - 1, lane - 1)
        if row == 0 or lane < 0:
            return state, row + 1, node, max(last_node, node)
        at = 4 * (row * vectors + q)
        match, insert = matrix.cells[2 * at + lane], matrix.cells[2 * at + 4 + lane]
        if kind == _MATCH:
            begin, match, insert = matrix.records[row * RECORD + B] * step[BM], match * step[MM], insert * step[IM]
            delete = matrix.deletes[at + lane] * step[DM]
            total = (begin + match) + (insert + delete)
            drawn, doubt = np.float32(state) * np.float32(2**-32) * total, total * _DOUBT
            if begin + doubt < drawn < begin + match - doubt:
                share = 1 / np.float64(total)
                _remember(matrix, entry, diagonal, (begin + doubt) * share, (begin + match - doubt) * share)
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
