"""Viterbi: the best chain of gapped local alignments, in 16-bit lanes.

Two rows are kept, not three: the best way into the next node's match state, and the next row's insert state.
Insert and delete scores already include their step to that match state. Deletions that cross from one lane into
the next are applied during the following row, so a row needs no second pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.cpu import vector as v
from gpubio_kernels.cpu.jit import kernel, routine
from gpubio_kernels.cpu.search.layout import Stripes, per_profile_set
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.scores import VITERBI_BASE, VITERBI_EXIT, VITERBI_OVERFLOW

LANES = v.VECTOR_BYTES // 2
NEVER = -32768
# An impossible step from a delete to a match state is given this cost, 32 bits, so that sums with it fit 16 bits.
_WORST_STEP = -16000
_ENTER, _MATCH, _OPEN_INSERT, _EXTEND_INSERT, _OPEN_DELETE, _EXTEND_DELETE, _STEPS = (n * LANES for n in range(7))
_ENTRY, _BEST, _INSERT, _CELLS = (n * LANES for n in range(4))


class _Layout(NamedTuple):
    first: NDArray[np.int64]
    emissions: NDArray[np.int16]  # (letter, vector, lane)
    steps: NDArray[np.int16]  # (vector, step, lane)
    crossings: NDArray[np.int16]  # (profile, 2, lane) a deletion's score to a lane's last node, and past it


def _saturated(values: NDArray[np.int32]) -> NDArray[np.int16]:
    return values.clip(NEVER, 32767).astype(np.int16)


@per_profile_set
def _layout(profiles: ProfileSet) -> _Layout:
    bm, mm, im, dm, md, mi, ii, dd = profiles.viterbi_transitions.astype(np.int32)
    mm, im, dm = np.roll(mm, -1), np.roll(im, -1), np.roll(dm, -1).clip(_WORST_STEP)
    next_dm = np.roll(dm, -1)
    extend_delete = np.where(dd == NEVER, NEVER, dd + next_dm - dm)
    stripes = Stripes.of(profiles, LANES)
    steps = stripes.by_vector(_saturated(np.array([bm, mm, mi + im, ii, md + next_dm, extend_delete])), NEVER)
    across = np.add.reduceat(steps[:, 5], stripes.first[:-1], dtype=np.int32)
    crossings = _saturated(np.stack([across - steps[stripes.first[1:] - 1, 5], across], axis=1))
    return _Layout(stripes.first, stripes.by_row(profiles.viterbi_emissions, NEVER), steps, crossings)


def viterbi(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> NDArray[np.int32]:
    """Each pair's raw Viterbi score. It is fastest when pairs of one profile are together."""
    layout = _layout(profiles)
    moves = scores.viterbi_move_scores(sequences.lengths[pairs.sequence])
    row, raw = v.aligned_empty(np.diff(layout.first).max() * _CELLS, np.int16), np.empty(len(moves), np.int32)
    _viterbi(*layout, sequences.residues, sequences.starts, *pairs, moves, row, raw)
    return raw


@routine
def _set_entries(row: v.Pointer, steps: v.Pointer, vectors: int, begin: int) -> None:
    for q in range(vectors):
        v.store(row + q * _CELLS + _ENTRY, v.add_saturating(v.load(steps + q * _STEPS + _ENTER, LANES), begin))


@kernel
def _viterbi(
    first: NDArray[np.int64],
    emissions: NDArray[np.int16],
    all_steps: NDArray[np.int16],
    crossings: NDArray[np.int16],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    profile: NDArray[np.int32],
    sequence: NDArray[np.int32],
    moves: NDArray[np.int32],
    scratch: NDArray[np.int16],
    raw: NDArray[np.int32],
) -> None:
    row, letters, stride = v.pointer(scratch), v.pointer(residues), emissions.shape[1] * LANES
    never = v.splat(np.int16(NEVER), LANES)
    for pair in range(len(raw)):
        start = first[profile[pair]]
        vectors, steps = first[profile[pair] + 1] - start, v.pointer(all_steps) + start * _STEPS
        crossing = v.pointer(crossings) + profile[pair] * 2 * LANES
        for q in range(vectors):
            v.store(row + q * _CELLS + _BEST, never)
            v.store(row + q * _CELLS + _INSERT, never)
        _set_entries(row, steps, vectors, VITERBI_BASE + moves[pair])
        rising = VITERBI_BASE - VITERBI_EXIT  # an end score above this makes the next alignment start higher
        end = last = carried = never
        for position in range(starts[sequence[pair]], starts[sequence[pair] + 1]):
            emitted = v.pointer(emissions) + letters[position] * stride + start * LANES
            before = v.shift_up(v.maximum(last, v.add_saturating(carried, v.load(crossing, LANES))), NEVER, 1)
            delete, cell, step = never, row, steps
            for q in range(vectors):
                match = v.add_saturating(
                    v.maximum(before, v.load(cell + _ENTRY, LANES)), v.load(emitted + q * LANES, LANES)
                )
                end, insert = v.maximum(end, match), v.load(cell + _INSERT, LANES)
                before = v.maximum(v.load(cell + _BEST, LANES), carried)
                last = v.maximum(v.maximum(v.add_saturating(match, v.load(step + _MATCH, LANES)), insert), delete)
                v.store(cell + _BEST, last)
                opened = v.add_saturating(match, v.load(step + _OPEN_INSERT, LANES))
                v.store(
                    cell + _INSERT, v.maximum(opened, v.add_saturating(insert, v.load(step + _EXTEND_INSERT, LANES)))
                )
                opened, extend = (
                    v.add_saturating(match, v.load(step + _OPEN_DELETE, LANES)),
                    v.load(step + _EXTEND_DELETE, LANES),
                )
                delete, carried = v.maximum(opened, v.add_saturating(delete, extend)), v.add_saturating(carried, extend)
                cell, step = cell + _CELLS, step + _STEPS
            carried = v.shift_up(delete, NEVER, 1)
            while True:
                further = v.add_saturating(carried, v.load(crossing + LANES, LANES))
                if not v.any_lane(further > delete):
                    break
                delete = v.maximum(delete, further)
                carried = v.shift_up(delete, NEVER, 1)
            if v.any_lane(end > rising):
                rising = np.int64(v.greatest(end))
                if rising == VITERBI_OVERFLOW:
                    break
                _set_entries(row, steps, vectors, rising + VITERBI_EXIT + moves[pair])
        raw[pair] = v.greatest(end)
