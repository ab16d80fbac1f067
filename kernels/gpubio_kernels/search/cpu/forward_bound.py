"""An upper bound on the Forward score, at under half the cost of HMMER's own roundings. Most pairs fail by it.

Every state is scaled by the probabilities that lead to it and from it, which leaves seven operations a cell. As in
`viterbi`, a row holds the ways into the next node's match state, and the next row's insert state. Only the deletions
that cross into a lane are overestimated: they may end at any of its nodes, at the odds of the likeliest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.search.arrays import BM, DD, DM, II, IM, MD, MI, MM, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.scores import Floats

LANES = v.VECTOR_BYTES // 4
_END, _CLOSE_INSERT, _EXTEND_INSERT, _CLOSE_DELETE, _EXTEND_DELETE, _STEPS = (n * LANES for n in range(6))
# What a deletion that enters a lane is worth within it, and after its last node; and after crossing 1, 2, 4, 8 lanes.
_WITHIN, _BEYOND, _CROSS_1, _CROSS_2, _CROSS_4, _CROSS_8, _CROSSINGS = (n * LANES for n in range(7))
_EIGHT = min(8, LANES)
_ZERO, _HALF = np.float32(0), np.float32(0.5)


def forward_bounds(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> Floats:
    """For each pair, a score in nats that HMMER's Forward does not exceed. It may be infinite, or NaN for no bound.

    It is fastest when pairs are sorted by profile, and then by length.
    """
    nodes, lengths = profiles.lengths[pairs.profile], sequences.lengths[pairs.sequence]
    slots, odds = -(-nodes.max(initial=0) // LANES) * LANES, np.empty(len(nodes), np.float32)
    sizes = (len(profiles.odds) * slots, 5 * slots, _CROSSINGS, 4 * slots)
    scratch = tuple(v.aligned_empty(size, np.float32) for size in sizes)
    tables = np.ascontiguousarray(profiles.odds), np.ascontiguousarray(profiles.transitions), profiles.starts
    _bounds(*tables, sequences.residues, sequences.starts, *pairs, scratch, odds)
    # Both sums have only positive terms, so each is off by at most a few roundings for every step of a path.
    with np.errstate(divide="ignore", invalid="ignore"):
        return (np.log(odds) + (0.01 + 2e-6 * (nodes + lengths))).astype(np.float32)


@routine
def _prepare(odds: Floats, transitions: Floats, first: int, nodes: int, scratch: Any) -> None:
    """Stripe one profile. An impossible step inside it leaves infinities, which give no bound."""
    emissions, steps, crossings = v.pointer(scratch[0]), v.pointer(scratch[1]), v.pointer(scratch[2])
    vectors, exits = -(-nodes // LANES), 1.0
    for slot in range(LANES * vectors - 1, -1, -1):
        q, lane, node = slot % vectors, slot // vectors, first + slot
        step, weight = steps + (q * _STEPS + lane), 0.0
        step[_END] = step[_CLOSE_INSERT] = step[_EXTEND_INSERT] = step[_CLOSE_DELETE] = step[_EXTEND_DELETE] = 0
        if slot == nodes - 1:
            step[_END], weight = 1, np.float64(transitions[BM, node])
        elif slot < nodes:
            scale = np.float64(transitions[MM, node + 1]) / transitions[BM, node + 1]
            step[_END], weight = (1 + transitions[MD, node] * exits) / scale, transitions[BM, node] * scale
            step[_CLOSE_INSERT] = (
                np.float64(transitions[MI, node]) * transitions[IM, node + 1] / transitions[MM, node + 1]
            )
            step[_EXTEND_INSERT], exits = transitions[II, node], 1 + transitions[DD, node] * exits
            if slot:
                deleted = np.float64(transitions[MD, node - 1]) * transitions[BM, node] / transitions[MM, node]
                step[_CLOSE_DELETE] = deleted * transitions[DM, node + 1] / transitions[BM, node + 1]
                step[_EXTEND_DELETE] = deleted * transitions[DD, node] * scale / transitions[MD, node]
        for letter in range(len(odds)):
            emissions[(letter * vectors + q) * LANES + lane] = odds[letter, node] * weight if slot < nodes else 0
    within = beyond = v.splat(_ZERO, LANES)
    across = within + 1
    for q in range(vectors):
        within, beyond = v.maximum(within, beyond), across * v.load(steps + q * _STEPS + _CLOSE_DELETE, LANES)
        across *= v.load(steps + q * _STEPS + _EXTEND_DELETE, LANES)
    v.store(crossings + _WITHIN, within)
    v.store(crossings + _BEYOND, beyond)
    across = v.shift_up(across, 0, 1)
    v.store(crossings + _CROSS_1, across)
    across *= v.shift_up(across, 0, 1)
    v.store(crossings + _CROSS_2, across)
    across *= v.shift_up(across, 0, 2)
    v.store(crossings + _CROSS_4, across)
    v.store(crossings + _CROSS_8, across * v.shift_up(across, 0, 4))


@inline
def _next_vector(state: Any, cell: v.Pointer, emitted: v.Pointer, step: Any) -> Any:
    before, begin, delete, end = state
    match, insert = (before + begin) * v.load(emitted, LANES), v.load(cell + LANES, LANES)
    before = v.load(cell, LANES)
    v.store(cell, v.multiply_add(delete, step[3], v.multiply_add(insert, step[1], match)))
    v.store(cell + LANES, v.multiply_add(insert, step[2], match))
    return before, begin, v.multiply_add(delete, step[4], match), v.multiply_add(match, step[0], end)


@inline
def _next_row(state: Any, flanks: Any, last: v.Pointer, crossings: v.Pointer) -> Any:
    """The state that a row starts from, and its flanks: before and after a hit, and the odds of leaving either."""
    (_, _, delete, end), (ahead, behind, move), zero = state, flanks, v.splat(_ZERO, LANES)
    ahead, behind = ahead - ahead * move, behind - behind * move + v.total(end) * _HALF
    delete = v.shift_up(delete, 0, 1)
    delete = v.multiply_add(v.shift_up(delete, 0, 1), v.load(crossings + _CROSS_1, LANES), delete)
    delete = v.multiply_add(v.shift_up(delete, 0, 2), v.load(crossings + _CROSS_2, LANES), delete)
    if LANES > 4:
        delete = v.multiply_add(v.shift_up(delete, 0, 4), v.load(crossings + _CROSS_4, LANES), delete)
    if LANES > 8:
        delete = v.multiply_add(v.shift_up(delete, 0, _EIGHT), v.load(crossings + _CROSS_8, LANES), delete)
    before = v.shift_up(v.multiply_add(delete, v.load(crossings + _BEYOND, LANES), v.load(last, LANES)), 0, 1)
    begin = v.multiply_add(delete, v.load(crossings + _WITHIN, LANES), (ahead + behind) * move)
    return (before, begin, zero, zero), (ahead, behind, move)


@inline
def _first_row(length: int) -> Any:
    move, zero = np.float32(3 / (length + 3)), v.splat(_ZERO, LANES)
    return (zero, zero + move, zero, zero), (np.float32(1), _ZERO, move)


@routine
def _two_sequences(scratch: Any, vectors: int, a: v.Pointer, a_length: int, b: v.Pointer, b_length: int) -> Any:
    """The odds of each. They share the loads of the steps, and the shorter repeats its last residue at the end."""
    emissions, steps = v.pointer(scratch[0]), v.pointer(scratch[1])
    crossings, row = v.pointer(scratch[2]), v.pointer(scratch[3])
    for at in range(4 * vectors):
        v.store(row + at * LANES, v.splat(_ZERO, LANES))
    (one, one_flanks), (two, two_flanks), a_odds, b_odds = _first_row(a_length), _first_row(b_length), _ZERO, _ZERO
    for position in range(max(a_length, b_length)):
        first = emissions + a[min(position, a_length - 1)] * vectors * LANES
        second = emissions + b[min(position, b_length - 1)] * vectors * LANES
        for q in range(vectors):
            at = steps + q * _STEPS
            step = (
                v.load(at + _END, LANES),
                v.load(at + _CLOSE_INSERT, LANES),
                v.load(at + _EXTEND_INSERT, LANES),
                v.load(at + _CLOSE_DELETE, LANES),
                v.load(at + _EXTEND_DELETE, LANES),
            )
            one = _next_vector(one, row + 4 * q * LANES, first + q * LANES, step)
            two = _next_vector(two, row + (4 * q + 2) * LANES, second + q * LANES, step)
        one, one_flanks = _next_row(one, one_flanks, row + (4 * vectors - 4) * LANES, crossings)
        two, two_flanks = _next_row(two, two_flanks, row + (4 * vectors - 2) * LANES, crossings)
        a_odds = one_flanks[1] if position < a_length else a_odds
        b_odds = two_flanks[1] if position < b_length else b_odds
    return a_odds * one_flanks[2], b_odds * two_flanks[2]


@kernel
def _bounds(
    odds: Floats,
    transitions: Floats,
    node_starts: NDArray[np.int64],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    profile: NDArray[np.int32],
    sequence: NDArray[np.int32],
    scratch: Any,
    out: Floats,
) -> None:
    mode, letters, pair = v.flush_denormals(), v.pointer(residues), 0
    while pair < len(out):
        first, nodes = node_starts[profile[pair]], node_starts[profile[pair] + 1] - node_starts[profile[pair]]
        if pair == 0 or profile[pair] != profile[pair - 1]:
            _prepare(odds, transitions, first, nodes, scratch)
        other = pair + 1 if pair + 1 < len(out) and profile[pair + 1] == profile[pair] else pair
        a, b = sequence[pair], sequence[other]
        a_length, b_length = starts[a + 1] - starts[a], starts[b + 1] - starts[b]
        out[pair], out[other] = _two_sequences(
            scratch, -(-nodes // LANES), letters + starts[a], a_length, letters + starts[b], b_length
        )
        pair = other + 1
    v.restore_float_mode(mode)
