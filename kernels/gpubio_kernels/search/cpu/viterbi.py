"""Viterbi: the best chain of gapped local alignments, in 16-bit lanes.

Two rows are kept, not three: the best way into the next node's match state, and the next row's insert state. Every
score already includes its step to that match state, less the cost of beginning there, which the emissions add back;
so a fresh start is one value for all nodes. Deletions that cross from one lane into the next are applied during the
following row, so a row needs no second pass.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.layout import Stripes, per_profile_set
from gpubio_kernels.search.scores import VITERBI_BASE, VITERBI_EXIT, VITERBI_OVERFLOW

LANES = v.VECTOR_BYTES // 2
NEVER = -32768
# An impossible step from a delete to a match state costs 32 bits here, and an impossible beginning 24 more than the
# best one, so that sums with them fit 16 bits. For the same reason, scores start from 0 and not from HMMER's base.
_WORST_STEP, _WORST_ENTRY = -16000, -12000
_MATCH, _OPEN_INSERT, _EXTEND_INSERT, _OPEN_DELETE, _EXTEND_DELETE, _STEPS = (n * LANES for n in range(6))
_BEST, _INSERT, _CELLS = (n * LANES for n in range(3))


class _Layout(NamedTuple):
    first: NDArray[np.int64]
    emissions: NDArray[np.int16]  # (letter, vector, lane)
    steps: NDArray[np.int16]  # (vector, step, lane)
    # (profile, 3, lane) what a deletion scores to a lane's last node, and past it; and the most it can gain later
    crossings: NDArray[np.int16]
    entries: NDArray[np.int32]  # (profile,) the best score for beginning


def saturated(values: NDArray[Any]) -> NDArray[np.int16]:
    return values.clip(NEVER, 32767).astype(np.int16)


class Steps(NamedTuple):
    """The recurrence's scores, by node."""

    steps: NDArray[np.int32]  # (step, node) to the match, and for opening and extending an insert and a deletion
    entry: NDArray[np.int32]  # (node,) the score for beginning, less the profile's best
    entries: NDArray[np.int32]  # (profile,) that best score


@per_profile_set
def node_steps(profiles: ProfileSet) -> Steps:
    bm, mm, im, dm, md, mi, ii, dd = profiles.viterbi_transitions.astype(np.int32)
    entries = np.maximum.reduceat(bm, profiles.starts[:-1])
    entry = (bm - np.repeat(entries, profiles.lengths)).clip(_WORST_ENTRY)
    mm, im, dm = (np.roll(step - entry, -1) for step in (mm, im, dm.clip(_WORST_STEP)))
    steps = np.array([mm, mi + im, ii, md + np.roll(dm, -1), dd + np.roll(dm, -1) - dm])
    # Nothing follows a profile's last node, and its delete state leads only to the end.
    steps[:, profiles.starts[1:] - 1] = steps[3:, profiles.starts[1:] - 2] = NEVER
    return Steps(steps, entry, entries)


@per_profile_set
def _layout(profiles: ProfileSet) -> _Layout:
    steps, entry, entries = node_steps(profiles)
    stripes, deleted = Stripes.of(profiles, LANES), np.concatenate([[0], np.cumsum(steps[-1], dtype=np.int64)])
    rise = (np.maximum.accumulate(deleted[::-1])[::-1] - deleted)[stripes.nodes[stripes.first[1:] - 1] + 1]
    striped = stripes.by_vector(saturated(steps), NEVER)
    across = np.add.reduceat(striped[:, -1], stripes.first[:-1], dtype=np.int32)
    crossings = saturated(np.stack([across - striped[stripes.first[1:] - 1, -1], across, rise], axis=1))
    emissions = stripes.by_row(saturated(profiles.viterbi_emissions + entry), NEVER)
    return _Layout(stripes.first, emissions, striped, crossings, entries)


def viterbi(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> NDArray[np.int32]:
    """Each pair's raw Viterbi score. It is fastest when pairs of one profile are together."""
    *tables, entries = layout = _layout(profiles)
    begins = scores.viterbi_move_scores(sequences.lengths[pairs.sequence]) + entries[pairs.profile]
    row, raw = v.aligned_empty(np.diff(layout.first).max() * _CELLS, np.int16), np.empty(len(begins), np.int32)
    _viterbi(*tables, sequences.residues, sequences.starts, *pairs, begins, row, raw)
    return np.minimum(raw + VITERBI_BASE, VITERBI_OVERFLOW)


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
    begins: NDArray[np.int32],
    scratch: NDArray[np.int16],
    raw: NDArray[np.int32],
) -> None:
    row, letters, stride = v.pointer(scratch), v.pointer(residues), emissions.shape[1] * LANES
    never = v.splat(np.int16(NEVER), LANES)
    for pair in range(len(raw)):
        start, crossing = first[profile[pair]], v.pointer(crossings) + profile[pair] * 3 * LANES
        size, table = (first[profile[pair] + 1] - start) * LANES, v.pointer(emissions) + start * LANES
        for at in range(0, 2 * size, LANES):
            v.store(row + at, never)
        # An end score above `rising` makes the next alignment start higher.
        begin, rising = v.splat(np.int16(begins[pair]), LANES), v.splat(np.int16(-VITERBI_EXIT), LANES)
        end = last = carried = never
        for position in range(starts[sequence[pair]], starts[sequence[pair] + 1]):
            before = v.shift_up(v.maximum(last, v.add_saturating(carried, v.load(crossing, LANES))), NEVER, 1)
            emitted, step = table + letters[position] * stride, v.pointer(all_steps) + start * _STEPS
            delete, cell = never, row
            for q in range(size // LANES):
                match = v.add_saturating(v.maximum(before, begin), v.load(emitted + q * LANES, LANES))
                end, insert = v.maximum(end, match), v.load(cell + _INSERT, LANES)
                before = v.maximum(v.load(cell + _BEST, LANES), carried)
                last = v.maximum(v.maximum(v.add_saturating(match, v.load(step + _MATCH, LANES)), insert), delete)
                v.store(cell + _BEST, last)
                opened, extend = v.load(step + _OPEN_INSERT, LANES), v.load(step + _EXTEND_INSERT, LANES)
                v.store(cell + _INSERT, v.maximum(v.add_saturating(match, opened), v.add_saturating(insert, extend)))
                opened, extend = v.load(step + _OPEN_DELETE, LANES), v.load(step + _EXTEND_DELETE, LANES)
                delete = v.maximum(v.add_saturating(match, opened), v.add_saturating(delete, extend))
                carried, cell, step = v.add_saturating(carried, extend), cell + _CELLS, step + _STEPS
            while True:
                carried = v.shift_up(delete, NEVER, 1)
                further = v.add_saturating(carried, v.load(crossing + LANES, LANES))
                hopeless = v.subtract_saturating(begin, v.load(crossing + 2 * LANES, LANES))
                if not v.any_lane(further > v.maximum(delete, hopeless)):
                    break
                delete = v.maximum(delete, further)
            if v.any_lane(end > rising):
                rising = v.splat(v.greatest(end), LANES)
                begin = v.add_saturating(rising, begins[pair] + VITERBI_EXIT)
        raw[pair] = v.greatest(end)
