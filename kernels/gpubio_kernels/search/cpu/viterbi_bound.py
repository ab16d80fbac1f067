"""An upper bound on the Viterbi score, in bytes, with a sequence in each lane. Most pairs fail by it.

It is `viterbi`'s recurrence with every score rounded up, to about a tenth of a bit. A fresh start is the floor of the
saturating adds, and the step from match to match is part of the emission. The bytes reach about as far as one
alignment must to make a second one pay; a pair that gets that far has no bound.

Nothing crosses between lanes. A strip of four nodes runs down all the rows with its states in registers, and leaves
each row's edge to the next strip.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.layout import per_profile_set
from gpubio_kernels.search.cpu.viterbi import NEVER, node_steps, saturated
from gpubio_kernels.search.scores import VITERBI_BASE, VITERBI_EXIT, VITERBI_OVERFLOW
from gpubio_kernels.vector.products import look_up

LANES = v.VECTOR_BYTES
_FLOOR, _TOP = -128, 127
_STRIP, _LETTERS = 4, 32  # the last letter follows a sequence's end
# A strip's scores: each node's emissions, and then each node's steps to open and extend an insert and a deletion.
_STEPS = _STRIP * _LETTERS
_SCORES = _STEPS + 4 * _STRIP
_LETTER, _BEFORE, _DELETE, _EDGE = (n * LANES for n in range(4))
_NO_BOUND = 1 << 20
_LEAST_FILL = 1 / 4  # of a batch's cells; with less, Viterbi itself is as fast
_LONGEST = 1 << 14  # residues


class _Strips(NamedTuple):
    first: NDArray[np.int64]  # (profiles + 1,)
    scores: NDArray[np.int16]  # (strip, _SCORES)
    ends: NDArray[np.int32]  # (strip,) the most by which its values fall short of an alignment that ends there


@per_profile_set
def _strips(profiles: ProfileSet) -> _Strips:
    steps, entry, _ = node_steps(profiles)
    onward = steps[0].copy()
    onward[profiles.starts[1:] - 1] = 0
    first = np.concatenate([[0], np.cumsum(-(-profiles.lengths // _STRIP))])
    slots = np.arange(len(entry)) + np.repeat(_STRIP * first[:-1] - profiles.starts[:-1], profiles.lengths)
    emissions, gaps = (np.full((_STRIP * first[-1], size), NEVER, np.int16) for size in (_LETTERS, 4))
    emissions[slots, : len(profiles.viterbi_emissions)] = saturated(profiles.viterbi_emissions + (entry + onward)).T
    gaps[slots] = saturated(steps[1:] - [[1], [0], [1], [0]] * onward).T
    ends = np.zeros(len(gaps), np.int32)
    ends[slots] = -onward
    by_strip = [part.reshape(first[-1], -1) for part in (emissions, gaps)]
    return _Strips(first, np.concatenate(by_strip, axis=1), ends.reshape(-1, _STRIP).max(axis=1, initial=0))


def viterbi_bounds(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> NDArray[np.int32]:
    """For each pair, a raw score that Viterbi's does not exceed. Only a profile with many pairs gets useful ones."""
    lengths = sequences.lengths[pairs.sequence]
    begins = scores.viterbi_move_scores(lengths) + node_steps(profiles).entries[pairs.profile]
    chaining = -VITERBI_EXIT - begins  # the gain above which a second alignment may add to the first
    units = np.ceil(chaining / (_TOP - _FLOOR - 1)).astype(np.int32)
    order = np.lexsort((-lengths, pairs.profile))
    order, gains = order[lengths[order] <= _LONGEST], np.full(len(lengths), _NO_BOUND, np.int32)
    if len(order) > _LEAST_FILL * LANES:
        jobs = pairs.profile[order], sequences.starts[pairs.sequence[order]], lengths[order], units[order]
        edges, rounded = v.aligned_empty((lengths[order].max(), _EDGE), np.int8), v.aligned_empty(_SCORES, np.int8)
        found, sizes = gains[order], np.empty(len(order), np.int64)
        _choose_batches(jobs[0], jobs[2], _LEAST_FILL * LANES, np.zeros(len(order) + 1), sizes)
        _bounds(_strips(profiles), sequences.residues, *jobs, sizes, edges, rounded, found)
        gains[order] = found
    return np.where(gains > chaining, VITERBI_OVERFLOW, VITERBI_BASE + begins + gains).astype(np.int32)


@kernel
def _choose_batches(profile: Any, lengths: Any, batch_cost: float, costs: Any, sizes: Any) -> None:
    """For each pair, the size of a batch that would start with it; or 0 if it is cheaper to leave it to Viterbi.

    A batch takes as long as `batch_cost` pairs of its longest. `costs` become the least for all pairs from each on.
    """
    size = 0
    for pair in range(len(sizes) - 1, -1, -1):
        size = min(size + 1, LANES) if pair + 1 < len(sizes) and profile[pair + 1] == profile[pair] else 1
        batched, alone = batch_cost * lengths[pair] + costs[pair + size], lengths[pair] + costs[pair + 1]
        costs[pair], sizes[pair] = min(batched, alone), size * (batched < alone)


@inline
def _round_up(exact: v.Pointer, unit: int, out: v.Pointer) -> Any:
    """Write a strip's scores in bytes, and return whether they fit."""
    highest, least = v.splat(np.int32(_FLOOR), 16), _FLOOR * unit
    for at in range(0, _SCORES, 16):
        above = v.maximum(v.convert(v.load(exact + at, 16), np.int32) - least, 0)
        # The half keeps every quotient far from a whole number, so that rounding cannot take it across one.
        units = v.convert((v.convert(above, np.float32) + (unit - 0.5)) * (1 / unit), np.int32) + _FLOOR
        v.store(out + at, v.convert(units, np.int8))
        highest = v.maximum(highest, units)
    return v.greatest(highest) <= _TOP


@inline
def _steps_of(rounded: v.Pointer, node: int) -> Any:
    own = rounded + (_STEPS + 4 * node)
    return v.splat(own[0], LANES), v.splat(own[1], LANES), v.splat(own[2], LANES), v.splat(own[3], LANES)


@inline
def _node(before: v.Vec, insert: v.Vec, delete: v.Vec, emissions: v.Pointer, letters: v.Vec, steps: Any) -> Any:
    """The best way into the next node's match state, the next row's insert state, and the next node's deletion."""
    match = v.add_saturating(before, look_up(emissions, letters))
    return (
        v.maximum(v.maximum(match, insert), delete),
        v.maximum(v.add_saturating(match, steps[0]), v.add_saturating(insert, steps[1])),
        v.maximum(v.add_saturating(match, steps[2]), v.add_saturating(delete, steps[3])),
    )


@routine
def _highest(rounded: v.Pointer, edge: v.Pointer, rows: int) -> v.Vec:
    """The greatest value that arises in one strip."""
    steps = _steps_of(rounded, 0), _steps_of(rounded, 1), _steps_of(rounded, 2), _steps_of(rounded, 3)
    highest = a = b = c = d = a_insert = b_insert = c_insert = d_insert = v.splat(np.int8(_FLOOR), LANES)
    for _ in range(rows):
        letters = v.reinterpret(v.load(edge + _LETTER, LANES), np.uint8)
        before, delete = v.load(edge + _BEFORE, LANES), v.load(edge + _DELETE, LANES)
        v.store(edge + _BEFORE, d)
        new_a, a_insert, delete = _node(before, a_insert, delete, rounded, letters, steps[0])
        new_b, b_insert, delete = _node(a, b_insert, delete, rounded + _LETTERS, letters, steps[1])
        new_c, c_insert, delete = _node(b, c_insert, delete, rounded + 2 * _LETTERS, letters, steps[2])
        d, d_insert, delete = _node(c, d_insert, delete, rounded + 3 * _LETTERS, letters, steps[3])
        v.store(edge + _DELETE, delete)
        a, b, c, edge = new_a, new_b, new_c, edge + _EDGE
        highest = v.maximum(highest, v.maximum(v.maximum(a, b), v.maximum(c, d)))
    return highest


@routine
def _lay_out(residues: v.Pointer, starts: v.Pointer, lengths: v.Pointer, count: int, edges: v.Pointer) -> None:
    for row in range(lengths[0]):
        v.store(edges + (row * _EDGE + _LETTER), v.splat(np.int8(_LETTERS - 1), LANES))
        v.store(edges + (row * _EDGE + _BEFORE), v.splat(np.int8(_FLOOR), LANES))
        v.store(edges + (row * _EDGE + _DELETE), v.splat(np.int8(_FLOOR), LANES))
    for top in range(0, lengths[0], 64):  # so many rows stay in the first-level cache
        for lane in range(count):
            letters, out = residues + starts[lane], edges + (_LETTER + lane)
            for row in range(top, min(top + 64, lengths[lane])):
                out[row * _EDGE] = letters[row]


@kernel
def _bounds(
    strips: _Strips,
    residues: NDArray[np.uint8],
    profile: NDArray[np.int32],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    units: NDArray[np.int32],
    sizes: NDArray[np.int64],
    edges: NDArray[np.int8],
    rounded: NDArray[np.int8],
    gains: NDArray[np.int32],
) -> None:
    """The pairs come by profile, longest first. Those that get no bound keep their `gains`."""
    first = 0
    while first < len(gains):
        count, unit = sizes[first], np.int64(units[first])
        if not count:
            first += 1
            continue
        _lay_out(v.pointer(residues), v.pointer(starts) + first, v.pointer(lengths) + first, count, v.pointer(edges))
        best = v.splat(np.int32(0), LANES)
        for strip in range(strips.first[profile[first]], strips.first[profile[first] + 1]):
            if not _round_up(v.pointer(strips.scores) + strip * _SCORES, unit, v.pointer(rounded)):
                best = v.splat(np.int32(_NO_BOUND), LANES)
                break
            highest = v.convert(_highest(v.pointer(rounded), v.pointer(edges), lengths[first]), np.int32)
            # A value at the top may have been cut off.
            best = v.maximum(best, v.where(highest < _TOP, (highest - _FLOOR) * unit + strips.ends[strip], _NO_BOUND))
        for lane in range(count):
            gains[first + lane] = v.lane(best, lane)
        first += count
