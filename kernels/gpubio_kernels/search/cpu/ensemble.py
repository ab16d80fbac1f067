"""Splits regions that may hold several domains into envelopes, by sampling tracebacks and clustering them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.search.arrays import ProfileSet, Sequences
from gpubio_kernels.search.cpu import batches, traces
from gpubio_kernels.search.cpu.batches import RECORD, C, J, Tables, next_batch
from gpubio_kernels.search.cpu.clusters import CLUSTER, FROM, NODE_FROM, NODE_TO, SAMPLE, SAMPLES, SEGMENT, TO, cluster
from gpubio_kernels.search.cpu.forward import forward
from gpubio_kernels.search.cpu.scoring import fill_ambiguous
from gpubio_kernels.search.cpu.traces import Matrix, find_end, goes_on, start_memo, trace_domain
from gpubio_kernels.search.matrices import LENGTH, PROFILE, ROW, START, Jobs
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.vector import quads

_LETTERS = 24  # the canonical letters of any alphabet, rounded up to three vectors


class _Workspace(NamedTuple):
    odds: Floats  # (node, letter) for the profile at hand
    lane_sums: Floats  # (4, letter); also the null2 odds of all letters
    uses: Floats  # per node; 1 between domains
    segments: NDArray[np.int32]
    work: NDArray[np.int32]
    tally: NDArray[np.int32]
    memo: NDArray[np.uint32]
    exit_sums: NDArray[np.float64]
    exit_places: NDArray[np.int64]


def split_regions(
    profiles: ProfileSet, sequences: Sequences, jobs: Jobs, seed: int, null2: Floats
) -> NDArray[np.int64]:
    """The envelopes in these regions, as rows of the job, and the first and last residue within it, from 1.

    Each residue's null2 score, averaged over the samples, is written to its job's row of `null2`, which must be 0.
    """
    layout, nodes, found = batches.tables(profiles), profiles.lengths.max() + 8, [np.empty((0, 3), np.int64)]
    for chosen, _, rows, vectors in batches.by_size(layout, jobs):
        # Room for the worst case, a domain at every residue. Only the pages that are written take memory.
        most = SAMPLES * rows
        space = _Workspace(
            v.aligned(np.zeros((nodes, _LETTERS), np.float32)),
            v.aligned_empty(4 * _LETTERS, np.float32),
            np.ones(nodes, np.float32),
            np.empty((most + 4 * rows) * SEGMENT, np.int32),
            np.empty(4 * most, np.int32),
            np.zeros(max(nodes, rows), np.int32),
            np.empty(traces.memo_size(rows), np.uint32),
            np.empty(rows + vectors // traces.EXIT_RUN),
            np.empty(rows, np.int64),
        )
        matrix, records = v.aligned_empty(12 * vectors, np.float32), v.aligned_empty(rows * RECORD, np.float32)
        out = np.empty((4 * jobs[chosen, LENGTH].sum(), 3), np.int64)
        inputs = (layout, profiles.meanings, sequences.residues, jobs[chosen], traces.first_state(seed))
        out = out[: _split(*inputs, matrix, records, space, null2, out)].copy()
        out[:, 0] = chosen[out[:, 0]]
        found.append(out)
        del matrix
    return np.concatenate(found)


@inline
def _null2_of_domain(space: _Workspace, vectors: int, first_node: int, last_node: int, residues: int) -> None:
    """The canonical letters' odds under the nodes that a domain uses. As in HMMER, an insert counts as its node."""
    odds, uses, sums = v.pointer(space.odds), v.pointer(space.uses), v.pointer(space.lane_sums)
    share = np.float32(1) / np.float32(residues)
    for lane in range(4):
        first = second = third = v.splat(np.float32(0), 8)
        for node in range(max(first_node, lane * vectors), min(last_node + 1, (lane + 1) * vectors)):
            own, weight = odds + node * _LETTERS, v.splat(uses[node], 8) * share
            first, second = first + v.load(own, 8) * weight, second + v.load(own + 8, 8) * weight
            third += v.load(own + 16, 8) * weight
        v.store(sums + lane * _LETTERS, first)
        v.store(sums + lane * _LETTERS + 8, second)
        v.store(sums + lane * _LETTERS + 16, third)
    for node in range(first_node, last_node + 1):
        uses[node] = 1
    for at in range(0, _LETTERS, 8):
        low = v.load(sums + at, 8) + v.load(sums + (at + _LETTERS), 8)
        v.store(sums + at, low + (v.load(sums + (at + 2 * _LETTERS), 8) + v.load(sums + (at + 3 * _LETTERS), 8)))


@routine
def _sample(
    matrix: Matrix,
    meanings: NDArray[np.bool_],
    residues: v.Pointer,
    length: int,
    state: int,
    space: _Workspace,
    null2: v.Pointer,
) -> int:
    """Collect all samples' domains as segments, and return their number. `residues` and `null2` count from 1."""
    segments, odds, count, one = v.pointer(space.segments), v.pointer(space.lane_sums), 0, np.float32(1)
    start_memo(matrix)
    ambiguous = False
    for row in range(1, length + 1):
        ambiguous |= residues[row] >= meanings.shape[1]
    for sample in range(SAMPLES):
        first_segment, row, unscored, flank, more = count, length, length, int(C), True
        while more:
            state, last = find_end(matrix, state, row, flank)
            if last == 0:
                break
            state, first, first_node, last_node = trace_domain(matrix, state, last, v.pointer(space.uses))
            first = min(first, last)
            _null2_of_domain(space, matrix.vectors, first_node, last_node, last - first + 1)
            if ambiguous:
                fill_ambiguous(odds, meanings)
            for row in range(last + 1, unscored + 1):
                null2[row] += one
            for row in range(first + 1, last + 1):  # HMMER leaves out a domain's first residue
                null2[row] += odds[residues[row]]
            segment = segments + count * SEGMENT
            segment[FROM], segment[TO], segment[NODE_FROM], segment[NODE_TO] = first, last, first_node, last_node
            segment[SAMPLE], count, row, unscored, flank = sample, count + 1, first - 1, first, J
            state, more = goes_on(matrix, state, row)
        for row in range(1, unscored + 1):
            null2[row] += one
        for swap in range((count - first_segment) // 2):
            a, b = segments + (first_segment + swap) * SEGMENT, segments + (count - 1 - swap) * SEGMENT
            held = v.load(a, SEGMENT)
            v.store(a, v.load(b, SEGMENT))
            v.store(b, held)
    for row in range(1, length + 1):
        null2[row] = math.log(null2[row] / np.float32(SAMPLES))
    return count


@kernel
def _split(
    layout: Tables,
    meanings: NDArray[np.bool_],
    residues: NDArray[np.uint8],
    jobs: Jobs,
    state: int,
    matrix: Floats,
    records: Floats,
    space: _Workspace,
    null2: Floats,
    out: NDArray[np.int64],
) -> int:
    """One job at a time: in a matrix of several, each step of a traceback would miss the cache several times over."""
    mode, zero, found = v.flush_denormals(), v.splat(np.float32(0), 4), 0
    cells, segments, own = v.pointer(matrix), v.pointer(space.segments), v.pointer(records)
    for job in range(len(jobs)):
        model, batch = next_batch(layout, residues, jobs, job, zero, 0.5)
        vectors, length = model.vectors, batch.longest
        if job == 0 or jobs[job, PROFILE] != jobs[job - 1, PROFILE]:
            for slot in range(4 * vectors):
                for letter in range(meanings.shape[1]):
                    space.odds[slot % 4 * vectors + slot // 4, letter] = model.odds[letter * model.stride + slot]
        deletes = cells + 8 * (length + 1) * vectors
        forward(model, batch, cells, 8 * vectors, deletes, 4 * vectors, own, quads.numbers(zero, np.int64))
        move, loop = v.lane(batch.move, 0), v.lane(batch.loop, 0)
        memo, sums, places = v.pointer(space.memo), v.pointer(space.exit_sums), v.pointer(space.exit_places)
        view = Matrix(vectors, model.steps, cells, deletes, own, move, loop, memo, sums, places, length)
        letters, scores = batch.residues + (jobs[job, START] - 1), v.pointer(null2) + jobs[job, ROW]
        count = _sample(view, meanings, letters, length, state, space, scores)
        for index in range(cluster(segments, count, v.pointer(space.work), v.pointer(space.tally))):
            envelope = segments + (count + index) * SEGMENT
            if not envelope[CLUSTER]:
                out[found, 0], out[found, 1], out[found, 2] = job, envelope[FROM], envelope[TO]
                found += 1
    v.restore_float_mode(mode)
    return found
