"""An upper bound on the Viterbi score, in bytes, and so with twice the lanes. Most pairs fail by it.

It is `viterbi`'s recurrence with every score rounded up, to about a tenth of a bit. A fresh start is the floor of the
saturating adds, and the step from match to match is part of the emission. The bytes reach about as far as one
alignment must to make a second one pay; a pair that gets that far has no bound.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.viterbi import node_steps
from gpubio_kernels.search.scores import VITERBI_BASE, VITERBI_EXIT, VITERBI_OVERFLOW

LANES = v.VECTOR_BYTES
_FLOOR, _TOP = -128, 127
_OPEN_INSERT, _EXTEND_INSERT, _OPEN_DELETE, _EXTEND_DELETE, _STEPS = (n * LANES for n in range(5))
_NO_BOUND = 1 << 20
_FEWEST_VECTORS = 2  # with no more, the cost of a row's ends leaves nothing to gain


def viterbi_bounds(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> NDArray[np.int32]:
    """For each pair, a raw score that Viterbi's does not exceed. Pairs of one profile should be together."""
    steps, entry, entries = node_steps(profiles)
    begins = scores.viterbi_move_scores(sequences.lengths[pairs.sequence]) + entries[pairs.profile]
    chaining = -VITERBI_EXIT - begins  # the gain above which a second alignment may add to the first
    # The bytes reach half a bit past that for a sequence of the usual length, and so to it for most.
    usual = np.bincount(pairs.profile, chaining) / np.bincount(pairs.profile).clip(1)
    units = np.ceil((usual + 250) / (_TOP - _FLOOR)).astype(np.int32)
    slots = -(-profiles.lengths[pairs.profile].max(initial=0) // LANES) * LANES
    scratch = tuple(v.aligned_empty(size * slots, np.int8) for size in (len(profiles.viterbi_emissions), 4, 2))
    tables = np.ascontiguousarray(profiles.viterbi_emissions), steps, entry, profiles.starts, units
    gains, ends = np.empty(len(begins), np.int32), np.empty(LANES, np.int32)
    _bounds(*tables, sequences.residues, sequences.starts, *pairs, scratch, ends, gains)
    return np.where(gains > chaining, VITERBI_OVERFLOW, VITERBI_BASE + begins + gains).astype(np.int32)


@routine
def _prepare(
    emissions: Any, steps: Any, entry: Any, first: int, nodes: int, unit: int, scratch: Any, ends: Any
) -> bool:
    """Stripe one profile, and return whether its scores fit bytes. `ends` gets what a lane's values fall short by."""
    vectors, striped, highest = -(-nodes // LANES), v.pointer(scratch[1]), 0
    # Multiplying by this and shifting rounds a quotient up, for a dividend that has been made positive.
    inverse, least = (1 << 32) // unit + 1, _FLOOR * unit
    for lane in range(LANES):
        ends[lane] = 0
        for q in range(vectors):
            node, emitted = first + lane * vectors + q, v.pointer(scratch[0]) + (q * LANES + lane)
            inside, onward = node < first + nodes, steps[0, node] if node < first + nodes - 1 else 0
            ends[lane] = max(ends[lane], -onward)
            for step in range(4):
                score = max(steps[step + 1, node] - (0 if step % 2 else onward), least) if inside else least
                byte = ((score - least + unit - 1) * inverse >> 32) + _FLOOR
                striped[q * _STEPS + step * LANES + lane], highest = byte, max(highest, byte)
            for letter in range(len(emissions)):
                score = max(emissions[letter, node] + entry[node] + onward, least) if inside else least
                byte = ((score - least + unit - 1) * inverse >> 32) + _FLOOR
                emitted[letter * vectors * LANES], highest = byte, max(highest, byte)
    return highest <= _TOP


@routine
def _crossings(steps: v.Pointer, vectors: int) -> Any:
    """What a deletion scores at most, to a lane's last node and past it; and whether bytes hold that."""
    to_last = across = highest = v.splat(np.int32(0), LANES)
    for q in range(vectors):
        to_last, across = across, across + v.convert(v.load(steps + q * _STEPS + _EXTEND_DELETE, LANES), np.int32)
        highest = v.maximum(highest, across)
    to_last, across = v.maximum(to_last, _FLOOR), v.maximum(across, _FLOOR)
    return v.convert(to_last, np.int8), v.convert(across, np.int8), v.greatest(highest)


@routine
def _highest(scratch: Any, vectors: int, to_last: v.Vec, across: v.Vec, residues: v.Pointer, length: int) -> Any:
    """The greatest value that arises in each lane, and the greatest deletion that enters any."""
    emissions, steps, row = v.pointer(scratch[0]), v.pointer(scratch[1]), v.pointer(scratch[2])
    floor = v.splat(np.int8(_FLOOR), LANES)
    for at in range(2 * vectors):
        v.store(row + at * LANES, floor)
    highest = entering = last = carried = floor
    for position in range(length):
        before = v.shift_up(v.maximum(last, v.add_saturating(carried, to_last)), _FLOOR, 1)
        emitted, delete = emissions + residues[position] * vectors * LANES, floor
        for q in range(vectors):
            cell, step = row + 2 * q * LANES, steps + q * _STEPS
            match, insert = v.add_saturating(before, v.load(emitted + q * LANES, LANES)), v.load(cell + LANES, LANES)
            before, last = v.maximum(v.load(cell, LANES), carried), v.maximum(v.maximum(match, insert), delete)
            v.store(cell, last)
            opened, extend = v.load(step + _OPEN_INSERT, LANES), v.load(step + _EXTEND_INSERT, LANES)
            v.store(cell + LANES, v.maximum(v.add_saturating(match, opened), v.add_saturating(insert, extend)))
            opened, extend = v.load(step + _OPEN_DELETE, LANES), v.load(step + _EXTEND_DELETE, LANES)
            delete = v.maximum(v.add_saturating(match, opened), v.add_saturating(delete, extend))
            carried, highest = v.add_saturating(carried, extend), v.maximum(highest, last)
        while True:
            carried = v.shift_up(delete, _FLOOR, 1)
            further = v.add_saturating(carried, across)
            if not v.any_lane(further > delete):
                break
            delete = v.maximum(delete, further)
        entering = v.maximum(entering, carried)
    return highest, v.greatest(entering)


@kernel
def _bounds(
    emissions: NDArray[np.int16],
    steps: NDArray[np.int32],
    entry: NDArray[np.int32],
    node_starts: NDArray[np.int64],
    units: NDArray[np.int32],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    profile: NDArray[np.int32],
    sequence: NDArray[np.int32],
    scratch: Any,
    ends: NDArray[np.int32],
    gains: NDArray[np.int32],
) -> None:
    pair = 0
    while pair < len(gains):
        own = profile[pair]
        nodes, unit = node_starts[own + 1] - node_starts[own], np.int64(units[own])
        fits, vectors = (
            _prepare(emissions, steps, entry, node_starts[own], nodes, unit, scratch, ends),
            -(-nodes // LANES),
        )
        to_last, across, rise = _crossings(v.pointer(scratch[1]), vectors)
        while pair < len(gains) and profile[pair] == own:
            gains[pair], start = _NO_BOUND, starts[sequence[pair]]
            if fits and rise <= _TOP and vectors > _FEWEST_VECTORS:
                length = starts[sequence[pair] + 1] - start
                highest, entering = _highest(scratch, vectors, to_last, across, v.pointer(residues) + start, length)
                # A value at the top may have been cut off, as may a deletion that rose after it entered a lane.
                if max(v.greatest(highest), entering + rise) < _TOP:
                    reached = v.convert(highest, np.int32) - _FLOOR
                    gains[pair] = v.greatest(reached * unit + v.load(v.pointer(ends), LANES))
            pair += 1
