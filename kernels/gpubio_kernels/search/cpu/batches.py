"""Jobs of one profile run side by side, a quad each. This module has the tables and the grouping that they share."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine
from gpubio_kernels.search import arrays
from gpubio_kernels.search.arrays import ProfileSet
from gpubio_kernels.search.cpu.layout import Stripes, per_profile_set
from gpubio_kernels.search.matrices import JOB_COLUMNS, LENGTH, PROFILE, ROW, START, WHOLE, Jobs
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.vector import quads

# Where each transition lies among a vector's steps. Those into a match state are also kept by their source node.
BM, MM, IM, DM, MD, MI, II, DD, MM_OUT, IM_OUT, DM_OUT, CEILING, STEPS = range(0, 52, 4)
# The floats that are kept of each row outside the profile: the flanks, begin and end, and the row's scale.
N, J, C, B, E, SCALE = range(6)
RECORD = 8

Lanes = tuple[np.float32, ...]
WIDE: Lanes = (np.float32(0),) * (v.VECTOR_BYTES // 4)
NARROW: Lanes = (np.float32(0),) * 4
# A job with more cells than this gets a matrix of its own, and only one such is held at a time.
_LARGE_CELLS = (160 << 20) // (3 * len(WIDE))
_one_large_job = threading.Lock()
# See `forward`.
_NEGLIGIBLE_CROSSING = 1e-6


class Tables(NamedTuple):
    first: NDArray[np.int64]  # (profiles + 1,)
    steps: Floats  # (vector, step, 4)
    odds: Floats  # (letter, vector, 4)
    crossings: Floats  # (profile, 4) the probability of deleting all of each lane


@per_profile_set
def tables(profiles: ProfileSet) -> Tables:
    stripes = Stripes.of(profiles, 4, least_vectors=2)
    leaving = np.roll(profiles.transitions[[arrays.MM, arrays.IM, arrays.DM]], -1, axis=1)
    steps = stripes.by_vector(np.concatenate([profiles.transitions, leaving, leaving[:1]]), 0)
    steps[:, CEILING // 4] = np.where(stripes.nodes < 0, -np.inf, np.inf)
    crossings = np.multiply.reduceat(steps[:, arrays.DD], stripes.first[:-1], dtype=np.float64).astype(np.float32)
    return Tables(stripes.first, steps, stripes.by_row(profiles.odds, 0), crossings)


def by_size(layout: Tables, jobs: Jobs) -> Iterator[tuple[NDArray[np.intp], Lanes, int, int]]:
    """Split jobs that need whole matrices. Yields the jobs, their lanes, and a matrix's most rows and vectors."""
    rows, vectors = jobs[:, LENGTH] + 2, np.diff(layout.first)[jobs[:, PROFILE]]
    large = rows * vectors * 4 > _LARGE_CELLS
    if len(chosen := np.flatnonzero(~large)):
        yield chosen, WIDE, int(rows[chosen].max()), int((rows * vectors)[chosen].max())
    if len(chosen := np.flatnonzero(large)):
        with _one_large_job:
            yield chosen, NARROW, int(rows[chosen].max()), int((rows * vectors)[chosen].max())


class Model(NamedTuple):
    """One profile's share of the tables."""

    vectors: int
    steps: v.Pointer
    odds: v.Pointer
    stride: int  # between letters in `odds`
    crossing: v.Vec
    short: bool  # whether deleting a whole lane is likely enough to show in a sum


class QuadJobs(NamedTuple):
    """Jobs of one profile. Quads that are left over repeat the last job."""

    size: int
    longest: int
    residues: v.Pointer
    start: v.Vec  # these three have a lane per quad
    length: v.Vec
    row: v.Vec
    move: v.Vec  # the probabilities of leaving and of staying in a flank
    loop: v.Vec
    chain: v.Vec  # the probability of going on to another hit


@routine
def next_batch(layout: Tables, residues: NDArray[np.uint8], jobs: Jobs, at: int, zero: v.Vec, chain: float) -> Any:
    """The model and the batch that begin with job `at`. `chain` is 0.5 for multi-hit jobs and 0 for single-hit."""
    profile, size = jobs[at, PROFILE], 1
    while size < len(zero) // 4 and at + size < len(jobs) and jobs[at + size, PROFILE] == profile:
        size += 1
    first, crossing = layout.first[profile], quads.load_same(v.pointer(layout.crossings) + 4 * profile, zero)
    model = Model(
        layout.first[profile + 1] - first,
        v.pointer(layout.steps) + first * STEPS,
        v.pointer(layout.odds) + first * 4,
        layout.odds.shape[1] * 4,
        crossing,
        v.any_lane(crossing > _NEGLIGIBLE_CROSSING),
    )
    fields, index = v.pointer(jobs), (v.minimum(quads.numbers(zero, np.int64), size - 1) + at) * JOB_COLUMNS
    length, exits = v.gather(fields + LENGTH, index), zero + (2 + 2 * chain)
    move = exits / (quads.spread(v.convert(v.gather(fields + WHOLE, index), np.float32)) + exits)
    start, row = v.gather(fields + START, index), v.gather(fields + ROW, index)
    return model, QuadJobs(
        size, v.greatest(length), v.pointer(residues), start, length, row, move, 1 - move, zero + chain
    )


@inline
def odds_offsets(model: Model, batch: QuadJobs, row: int) -> v.Vec:
    """Where each job's odds for its residue in `row` begin. A job that has ended repeats its last residue."""
    return v.convert(v.gather(batch.residues, batch.start + v.minimum(batch.length, row) - 1), np.int64) * model.stride


@routine
def across_lane(model: Model, value: v.Vec, first: int, step: int) -> v.Vec:
    """`value` times each delete-to-delete probability of its lane in turn, from vector `first` on by `step`."""
    for q in range(model.vectors):
        value *= quads.load_same(model.steps + (first + q * step) * STEPS + DD, value)
    return value
