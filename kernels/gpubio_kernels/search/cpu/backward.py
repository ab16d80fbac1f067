"""Backward, with HMMER's own roundings, for several jobs at once. It takes the same shortcut as Forward."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.search.cpu.batches import (
    BM,
    DD,
    DM_OUT,
    II,
    IM_OUT,
    MD,
    MI,
    MM_OUT,
    RECORD,
    SCALE,
    STEPS,
    B,
    C,
    E,
    J,
    Lanes,
    Model,
    N,
    QuadJobs,
    Tables,
    across_lane,
    next_batch,
    odds_offsets,
)
from gpubio_kernels.search.cpu.forward import RESCALE_ABOVE
from gpubio_kernels.search.matrices import BEGUN, ENDED, INSIDE, Jobs
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.vector import quads
from gpubio_kernels.vector.products import prefetch

# Backward borrows Forward's scales, which keeps their products near 1, until its values grow past this.
_OWN_SCALES_ABOVE = 1e16


@routine
def backward(
    model: Model,
    batch: QuadJobs,
    scratch: v.Pointer,
    cells: v.Pointer,
    cells_stride: int,
    forward_records: v.Pointer,
    forward_rows: v.Vec,
    records: v.Pointer,
    rows: v.Vec,
) -> None:
    """Write each job's records. Unless `cells_stride` is 0, multiply Forward's `cells` by Backward's values.

    A job that is shorter than its neighbours is all zero until the pass reaches its last row.
    """
    move, loop, length = batch.move, batch.loop, quads.spread(v.convert(batch.length, np.float32))
    zero, width, vectors = v.splat(np.float32(0), move), len(move), model.vectors
    # For each q, `scratch` has the next row's match values times their odds, its insert values, and delete values.
    for q in range(3 * vectors):
        v.store(scratch + q * width, zero)
    one = zero + 1
    before = between = after = begin = highest = zero

    for row in range(batch.longest, 0, -1):
        after = v.where(length == row, move, after * loop)
        between, before = begin * move + between * loop, begin * move + before * loop
        end = after * (1 - batch.chain) + between * batch.chain

        onward, extended, products = quads.down(v.load(scratch, zero), 0), zero, cells + row * cells_stride
        delete = quads.down(v.load(scratch + 3 * width, zero) * quads.load_same(model.steps + DM_OUT, zero) + end, 0)
        for q in range(vectors - 1, -1, -1):
            step, cell = model.steps + q * STEPS, scratch + 3 * q * width
            if cells_stride:
                prefetch(products + 2 * q * width)
                prefetch(products + (2 * q + 1) * width)
            inserted, extended = v.load(cell + width, zero), delete * quads.load_same(step + DD, zero)
            delete = onward * quads.load_same(step + DM_OUT, zero) + (extended + end)
            insert = inserted * quads.load_same(step + II, zero) + onward * quads.load_same(step + IM_OUT, zero)
            match = inserted * quads.load_same(step + MI, zero) + onward * quads.load_same(step + MM_OUT, zero) + end
            onward = v.load(cell, zero)
            v.store(cell, match)
            v.store(cell + width, insert)
            v.store(cell + 2 * width, delete)

        near = quads.down(extended, 0)
        crossed = across_lane(model, near, vectors - 1, -1) if model.short else near * model.crossing
        delete, far = delete + crossed, quads.down(crossed, 0)
        crossed = across_lane(model, far, vectors - 1, -1) if model.short else far * model.crossing
        farthest = quads.down(crossed, 0)
        # Only the first lane gets anything from three lanes away, and no other lane reads its first delete state.
        delete = quads.down(delete + crossed, 0)

        spot, highest = v.minimum(batch.length + 1, row), v.maximum(highest, begin)
        scale = quads.unpack(quads.load_each(forward_records + 4, (forward_rows + spot) * RECORD), 1)
        scale = v.where(highest > _OWN_SCALES_ABOVE, v.where(begin > RESCALE_ABOVE, begin, one), scale)
        scale = v.where(length >= row, scale, one)
        record = quads.store_each(records, (rows + spot) * RECORD, quads.pack(before, between, after, begin) / scale)
        quads.store_each(records + 4, (rows + spot) * RECORD, quads.pack(end / scale, scale, zero, zero))
        before, between, after = quads.unpack(record, N), quads.unpack(record, J), quads.unpack(record, C)

        odds, shrink, begin = odds_offsets(model, batch, row), one / scale, zero
        for q in range(vectors - 1, -1, -1):
            step, cell = model.steps + q * STEPS, scratch + 3 * q * width
            match = (v.load(cell, zero) + delete * quads.load_same(step + MD, zero)) * shrink
            insert, extend = v.load(cell + width, zero) * shrink, quads.load_same(step + DD, zero)
            near, far, farthest = near * extend, far * extend, farthest * extend
            delete = v.load(cell + 2 * width, zero) + near + far + farthest
            onward = match * quads.load_each(model.odds + 4 * q, odds)
            begin += onward * quads.load_same(step + BM, zero)
            v.store(cell, onward)
            v.store(cell + width, insert)
            if cells_stride:
                product = products + 2 * q * width
                v.store(product, v.load(product, zero) * match)
                v.store(product + width, v.load(product + width, zero) * insert)
        begin = quads.total(begin)

    begin = zero  # HMMER sums this last row in the other direction
    for q in range(vectors):
        begin += v.load(scratch + 3 * q * width, zero) * quads.load_same(model.steps + q * STEPS + BM, zero)
    begin = quads.total(begin)
    quads.store_each(records, rows * RECORD, quads.pack(begin * move + before * loop, zero, zero, begin))
    quads.store_each(records + 4, rows * RECORD, quads.pack(zero, one, zero, zero))


@routine
def _decode(ahead: v.Pointer, behind: v.Pointer, length: int, loop: np.float32, out: v.Pointer) -> None:
    """One job's decoding, from its Forward and Backward records."""
    one = np.float32(1)
    norm, begun, ended = one / behind[N], np.float32(0), np.float32(0)
    out[BEGUN] = out[ENDED] = out[INSIDE] = 0
    for _ in range(length):
        begun += ahead[B] * behind[B] * ahead[SCALE] * norm
        norm *= ahead[SCALE] / behind[SCALE]
        behind, out = behind + RECORD, out + 3
        outside = ahead[N] * behind[N] * loop * norm + ahead[J] * behind[J] * loop * norm
        outside += ahead[C] * behind[C] * loop * norm
        ahead += RECORD
        ended += ahead[E] * behind[E] * ahead[SCALE] * norm
        out[BEGUN], out[ENDED], out[INSIDE] = begun, ended, one - outside


@kernel
def decode_jobs(
    lanes: Lanes,
    layout: Tables,
    residues: NDArray[np.uint8],
    jobs: Jobs,
    scratch: Floats,
    forward_records: Floats,
    records: Floats,
    decodings: Floats,
) -> None:
    """Multi-hit Backward in linear memory. `records` is scratch space for the longest job in every quad."""
    mode, zero, at = v.flush_denormals(), quads.from_tuple(lanes), np.int64(0)
    ahead, behind = v.pointer(forward_records), v.pointer(records)
    while at < len(jobs):
        model, batch = next_batch(layout, residues, jobs, at, zero, 0.5)
        rows = quads.numbers(zero, np.int64) * (batch.longest + 2)
        backward(model, batch, v.pointer(scratch), v.pointer(scratch), np.int64(0), ahead, batch.row, behind, rows)
        for quad in range(batch.size):
            row, length, loop = v.lane(batch.row, quad), v.lane(batch.length, quad), v.lane(batch.loop, 4 * quad)
            _decode(
                ahead + row * RECORD, behind + v.lane(rows, quad) * RECORD, length, loop, v.pointer(decodings) + 3 * row
            )
        at += batch.size
    v.restore_float_mode(mode)
