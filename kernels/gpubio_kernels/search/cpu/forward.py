"""Forward, with HMMER's own roundings, for several jobs at once.

HMMER carries deletions across lanes in three more passes over each row. Here they are one pass, with the values
that enter the second and third lane downstream taken from one product and not from a chain of them. That can change
a last bit only of a path that deletes a quarter of the profile at odds under a millionth; otherwise the chain is run.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.search.cpu.batches import (
    BM,
    DD,
    DM,
    II,
    IM,
    MD,
    MI,
    MM,
    RECORD,
    SCALE,
    STEPS,
    C,
    Lanes,
    Model,
    QuadJobs,
    Tables,
    across_lane,
    next_batch,
    odds_offsets,
)
from gpubio_kernels.search.matrices import Jobs
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.vector import quads
from gpubio_kernels.vector.products import prefetch

RESCALE_ABOVE = 1e4


@routine
def forward(
    model: Model,
    batch: QuadJobs,
    cells: v.Pointer,
    cells_stride: int,
    deletes: v.Pointer,
    deletes_stride: int,
    records: v.Pointer,
    rows: v.Vec,
) -> None:
    """Fill rows 0 to `batch.longest`. A stride of 0 keeps only the last row.

    A row of `cells` has a match and an insert vector for each q, and a row of `deletes` one vector. Each job's
    records begin at its lane of `rows`; those past its end all go to one spare record.
    """
    move, loop = batch.move, batch.loop
    zero, width, vectors = v.splat(np.float32(0), move), len(move), model.vectors
    for q in range(vectors):
        v.store(cells + 2 * q * width, zero)
        v.store(cells + (2 * q + 1) * width, zero)
        v.store(deletes + q * width, zero)
    one = zero + 1
    before, between, after, begin = one, zero, zero, move
    quads.store_each(records, rows * RECORD, quads.pack(before, between, after, begin))
    quads.store_each(records + 4, rows * RECORD, quads.pack(zero, one, zero, zero))

    for row in range(1, batch.longest + 1):
        odds, old, old_deletes = odds_offsets(model, batch, row), cells, deletes
        cells, deletes = cells + cells_stride, deletes + deletes_stride

        # The last vector's match states come first, since the deletions that they open enter the next lane's start.
        step, cell = model.steps + (vectors - 1) * STEPS, old + 2 * (vectors - 2) * width
        match = begin * quads.load_same(step + BM, zero) + v.load(cell, zero) * quads.load_same(step + MM, zero)
        match += v.load(cell + width, zero) * quads.load_same(step + IM, zero)
        match += v.load(old_deletes + (vectors - 2) * width, zero) * quads.load_same(step + DM, zero)
        match *= quads.load_each(model.odds + 4 * (vectors - 1), odds)
        opened, extended, end = quads.up(match * quads.load_same(step + MD, zero), 0), zero, zero
        old_match, old_insert = quads.up(v.load(cell + 2 * width, zero), 0), quads.up(v.load(cell + 3 * width, zero), 0)
        old_delete = quads.up(v.load(old_deletes + (vectors - 1) * width, zero), 0)
        for q in range(vectors):
            step, at = model.steps + q * STEPS, 2 * q * width
            match = begin * quads.load_same(step + BM, zero) + old_match * quads.load_same(step + MM, zero)
            match = (
                match + old_insert * quads.load_same(step + IM, zero) + old_delete * quads.load_same(step + DM, zero)
            )
            match *= quads.load_each(model.odds + 4 * q, odds)
            end += match
            old_match, old_insert = v.load(old + at, zero), v.load(old + at + width, zero)
            old_delete, delete = v.load(old_deletes + q * width, zero), opened + extended
            insert = old_match * quads.load_same(step + MI, zero) + old_insert * quads.load_same(step + II, zero)
            v.store(cells + at, match)
            v.store(cells + at + width, insert)
            v.store(deletes + q * width, delete)
            opened, extended = match * quads.load_same(step + MD, zero), delete * quads.load_same(step + DD, zero)

        near = quads.up(extended, 0)
        far = quads.up(across_lane(model, near, 0, 1) if model.short else near * model.crossing, 0)
        farthest = quads.up(across_lane(model, far, 0, 1) if model.short else far * model.crossing, 0)
        for q in range(vectors):
            if cells_stride:  # this loop waits for its sums, and so has time to fetch the next row
                prefetch(cells + (cells_stride + 2 * q * width))
                prefetch(cells + (cells_stride + (2 * q + 1) * width))
            delete = v.load(deletes + q * width, zero) + near + far + farthest
            v.store(deletes + q * width, delete)
            extend = quads.load_same(model.steps + q * STEPS + DD, zero)
            end, near, far, farthest = end + delete, near * extend, far * extend, farthest * extend

        end, scale = quads.total(end), one
        before, between, after = (
            before * loop,
            between * loop + end * batch.chain,
            after * loop + end * (1 - batch.chain),
        )
        begin = between * move + before * move
        if v.any_lane(end > RESCALE_ABOVE):
            scale = v.where(end > RESCALE_ABOVE, end, one)
            before, between, after, begin, end = (
                before / scale,
                between / scale,
                after / scale,
                begin / scale,
                end / scale,
            )
            shrink = one / scale
            for q in range(vectors):
                v.store(cells + 2 * q * width, v.load(cells + 2 * q * width, zero) * shrink)
                v.store(cells + (2 * q + 1) * width, v.load(cells + (2 * q + 1) * width, zero) * shrink)
                v.store(deletes + q * width, v.load(deletes + q * width, zero) * shrink)
        record = (rows + v.minimum(batch.length + 1, row)) * RECORD
        quads.store_each(records, record, quads.pack(before, between, after, begin))
        quads.store_each(records + 4, record, quads.pack(end, scale, zero, zero))


@routine
def forward_score(records: v.Pointer, length: int, move: np.float32) -> np.float32:
    """One job's score in nats, from its records."""
    scaled = np.float32(0)
    for row in range(1, length + 1):
        if records[row * RECORD + SCALE] > 1:
            scaled = np.float32(scaled + math.log(np.float64(records[row * RECORD + SCALE])))
    return np.float32(scaled + math.log(np.float64(records[length * RECORD + C] * move)))


@kernel
def score_jobs(
    lanes: Lanes,
    layout: Tables,
    residues: NDArray[np.uint8],
    jobs: Jobs,
    scratch: Floats,
    records: Floats,
    scores: Floats,
) -> None:
    """Multi-hit Forward in linear memory. `scratch` holds three rows of the longest profile."""
    mode, zero, at = v.flush_denormals(), quads.from_tuple(lanes), np.int64(0)
    while at < len(jobs):
        model, batch = next_batch(layout, residues, jobs, at, zero, 0.5)
        deletes, in_place = v.pointer(scratch) + 2 * model.vectors * len(zero), np.int64(0)
        forward(model, batch, v.pointer(scratch), in_place, deletes, in_place, v.pointer(records), batch.row)
        for quad in range(batch.size):
            own = v.pointer(records) + v.lane(batch.row, quad) * RECORD
            scores[at + quad] = forward_score(own, v.lane(batch.length, quad), v.lane(batch.move, 4 * quad))
        at += batch.size
    v.restore_float_mode(mode)
