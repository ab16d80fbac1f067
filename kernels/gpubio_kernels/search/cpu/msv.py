"""MSV: the best chain of ungapped diagonals, for the few pairs where it can beat the single best one."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.layout import Stripes, per_profile_set
from gpubio_kernels.search.scores import MSV_BASE, MSV_EXIT, MSV_OVERFLOW

LANES = v.VECTOR_BYTES


@per_profile_set
def _layout(profiles: ProfileSet) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    stripes = Stripes.of(profiles, LANES)
    return stripes.first, stripes.by_row(profiles.msv_costs, 255)


def msv(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> NDArray[np.int32]:
    """Each pair's raw MSV score."""
    first, costs = _layout(profiles)
    parameters = profiles.parameters[pairs.profile]
    entries = parameters["msv_entry"] + scores.msv_move_costs(sequences.lengths[pairs.sequence])
    row, raw = v.aligned_empty(np.diff(first).max() * LANES, np.uint8), np.empty(len(entries), np.int32)
    _msv(first, costs, sequences.residues, sequences.starts, *pairs, parameters["msv_bias"].copy(), entries, row, raw)
    return raw


def msv_from_gains(
    profiles: ProfileSet, sequences: Sequences, pairs: Pairs, gains: NDArray[np.uint8]
) -> NDArray[np.int32]:
    """Each pair's raw MSV score, taken from the gain of its best diagonal wherever HMMER would take it so."""
    parameters = profiles.parameters[pairs.profile]
    entries = parameters["msv_entry"] + scores.msv_move_costs(sequences.lengths)[pairs.sequence]
    cramped = entries + MSV_EXIT + parameters["msv_bias"] >= 127
    raw = MSV_BASE - entries + gains
    unsure = (gains > entries + MSV_EXIT) | (raw + parameters["msv_bias"] >= MSV_OVERFLOW)
    rerun = np.flatnonzero(unsure | cramped & ((gains == 0) | (gains > 127)))
    rerun = rerun[np.argsort(pairs.profile[rerun], kind="stable")]
    raw[rerun] = msv(profiles, sequences, pairs.take(rerun))
    return raw


@kernel
def _msv(
    first: NDArray[np.int64],
    costs: NDArray[np.uint8],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    profile: NDArray[np.int32],
    sequence: NDArray[np.int32],
    biases: NDArray[np.int32],
    entries: NDArray[np.int32],
    scratch: NDArray[np.uint8],
    raw: NDArray[np.int32],
) -> None:
    row, letters, stride = v.pointer(scratch), v.pointer(residues), costs.shape[1] * LANES
    zero = v.splat(np.uint8(0), LANES)
    for pair in range(len(raw)):
        table = v.pointer(costs) + first[profile[pair]] * LANES
        size = (first[profile[pair] + 1] - first[profile[pair]]) * LANES
        for at in range(0, size, LANES):
            v.store(row + at, zero)
        bias, best, last = zero + biases[pair], zero, zero
        # An end score above `rising` makes the next diagonal start higher, or overflows.
        rising, begin = min(MSV_BASE + MSV_EXIT, MSV_OVERFLOW - 1 - biases[pair]), zero + (MSV_BASE - entries[pair])
        for position in range(starts[sequence[pair]], starts[sequence[pair] + 1]):
            row_costs, before = table + letters[position] * stride, v.shift_up(last, 0, 1)
            for at in range(0, size, LANES):
                last = v.subtract_saturating(v.maximum(before, begin) + bias, v.load(row_costs + at, LANES))
                best, before = v.maximum(best, last), v.load(row + at, LANES)
                v.store(row + at, last)
            if v.any_lane(best > rising):
                rising = np.int64(v.greatest(best))
                if rising + biases[pair] >= MSV_OVERFLOW:
                    best = zero + MSV_OVERFLOW
                    break
                begin = zero + (rising - MSV_EXIT - entries[pair])
        raw[pair] = v.greatest(best)
