"""An envelope's posterior probabilities, its null2 odds, and its optimal-accuracy alignment.

Deletions add no accuracy, so a delete state's value is just the running maximum of the match states before it. The
pass therefore keeps one row of values, and three bits of each cell for the way back.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.search.cpu.backward import backward
from gpubio_kernels.search.cpu.batches import CEILING, RECORD, STEPS, C, Lanes, Model, N, QuadJobs, Tables, next_batch
from gpubio_kernels.search.cpu.forward import forward, forward_score
from gpubio_kernels.search.matrices import DELETE, FAVOURED, INSERT, MATCH, POSTERIOR_SHIFT, STATE_SHIFT, Jobs
from gpubio_kernels.search.scores import Floats
from gpubio_kernels.vector import quads
from gpubio_kernels.vector.products import prefetch

# The bits of a cell. A state "leads" if it is at least as good as the flank and all match states before it in its row.
_MATCH_LEADS, _INSERT_LEADS, _MATCH_OVER_INSERT, BITS = range(4)
# The vectors that `scratch` has for each q: the row's values, and the summed posteriors, of match and insert states.
_MATCH, _INSERT, _MATCH_USE, _INSERT_USE, SLOTS = range(5)
_AHEAD = 1024  # floats of the matrix that are being fetched


@routine
def _accumulate(
    model: Model,
    batch: QuadJobs,
    scratch: v.Pointer,
    products: v.Pointer,
    bits: v.Pointer,
    ahead: v.Pointer,
    behind: v.Pointer,
    rows: v.Vec,
) -> Any:
    """The optimal-accuracy pass. Each row's factor from product to posterior goes in the last lane of its record.

    Returns the accuracy, the summed posteriors of the flanks, the norm, and where the alignment ends: its row, each
    lane's best value in that row, and the q that has it.
    """
    zero, width, vectors = v.splat(np.float32(0), batch.loop), len(batch.loop), model.vectors
    never, length = zero - math.inf, quads.spread(v.convert(batch.length, np.float32))
    for q in range(vectors):
        for slot in range(SLOTS):
            v.store(scratch + (SLOTS * q + slot) * width, never if slot < _MATCH_USE else zero)
    norm = 1 / quads.unpack(quads.load_each(behind, rows * RECORD), N)
    flanks, after, best = zero, never, never
    end_row = end_best = end_q = zero

    for row in range(1, batch.longest + 1):
        record, live = (rows + v.minimum(batch.length + 1, row)) * RECORD, length >= row
        scale = quads.unpack(quads.load_each(ahead + 4, record), 1)
        factor = v.where(live, norm * scale, 0)
        outside = quads.load_each(ahead, record - RECORD) * quads.load_each(behind, record) * batch.loop * norm
        outside = v.where(live, outside, 0)
        norm = v.where(live, norm * (scale / quads.unpack(quads.load_each(behind + 4, record), 1)), norm)
        quads.store_each(behind + 4, record, factor)

        best = quads.up(best, -math.inf)
        best = v.maximum(best, quads.up(best, -math.inf))
        lead = v.maximum(v.maximum(best, quads.up(best, -math.inf)), quads.unpack(flanks, N))
        insert = quads.up(v.load(scratch + (SLOTS * (vectors - 1) + _INSERT) * width, zero), -math.inf)
        best, best_q, this_q = never, zero, zero
        product, bit, cell = products + 2 * row * vectors * width, bits + (row - 1) * vectors * BITS, scratch
        for q in range(vectors):
            prefetch(product + _AHEAD)
            prefetch(product + (_AHEAD + width))
            matched, inserted = v.load(product, zero) * factor, v.load(product + width, zero) * factor
            v.store(cell + _MATCH_USE * width, v.load(cell + _MATCH_USE * width, zero) + matched)
            v.store(cell + _INSERT_USE * width, v.load(cell + _INSERT_USE * width, zero) + inserted)
            value = v.minimum(
                v.maximum(lead, insert) + matched, quads.load_same(model.steps + q * STEPS + CEILING, zero)
            )
            best_q, best, this_q = v.where(value >= best, this_q, best_q), v.maximum(best, value), this_q + 1
            match, insert = v.load(cell, zero), v.load(cell + _INSERT * width, zero)
            bit[_MATCH_LEADS], bit[_INSERT_LEADS] = v.lane_bits(match >= lead), v.lane_bits(insert >= lead)
            bit[_MATCH_OVER_INSERT] = v.lane_bits(match >= insert)
            lead = v.maximum(lead, match)
            v.store(cell, value)
            v.store(cell + _INSERT * width, v.maximum(match, insert) + inserted)
            product, bit, cell = product + 2 * width, bit + BITS, cell + SLOTS * width

        flanks, after = flanks + outside, after + quads.unpack(outside, C)
        end = v.where(live, quads.greatest(best), never)
        ends = end >= after
        end_row, end_best, end_q = (
            v.where(ends, row, end_row),
            v.where(ends, best, end_best),
            v.where(ends, best_q, end_q),
        )
        after = v.maximum(after, end)
    return after, flanks, norm, end_row, end_best, end_q


@routine
def _null2(model: Model, batch: QuadJobs, scratch: v.Pointer, flanks: v.Vec, out: Floats, at: int) -> None:
    """Each letter's odds under the states that each job uses, weighted by how much it uses them."""
    share, width = 1 / quads.spread(v.convert(batch.length, np.float32)), len(flanks)
    outside = quads.unpack(flanks, N) * share + quads.unpack(flanks, C) * share
    for letter in range(out.shape[1]):
        odds = v.splat(np.float32(0), flanks)
        for q in range(model.vectors):
            emitted = quads.load_same(model.odds + letter * model.stride + 4 * q, odds)
            odds += v.load(scratch + (SLOTS * q + _MATCH_USE) * width, odds) * share * emitted
            odds += v.load(scratch + (SLOTS * q + _INSERT_USE) * width, odds) * share
        odds = quads.total(odds) + outside
        for quad in range(batch.size):
            out[at + quad, letter] = v.lane(odds, 4 * quad)


@routine
def _bit(bits: v.Pointer, vectors: int, first_lane: int, row: int, node: int, which: int) -> bool:
    return (bits[(row * vectors + node % vectors) * BITS + which] >> (first_lane + node // vectors)) & 1 == 1


@routine
def _trace_back(
    model: Model,
    residues: v.Pointer,
    products: v.Pointer,
    width: int,
    bits: v.Pointer,
    first_lane: int,
    records: v.Pointer,
    row: int,
    node: int,
    columns: v.Pointer,
) -> Any:
    """Write the columns backwards from `columns[-1]`. Returns their number, and the first row and node."""
    vectors, state, count = model.vectors, int(MATCH), 0
    while True:
        q, lane, letter = node % vectors, node // vectors, residues[row - 1]
        posterior = (
            products[(2 * (row * vectors + q) + state) * width + first_lane + lane] * records[row * RECORD + RECORD - 1]
        )
        favoured = state == MATCH and model.odds[letter * model.stride + 4 * q + lane] > 1
        count += 1
        tenths = min(max(int((np.float64(posterior) + 0.05) * 10), 0), 10)
        columns[-count] = letter | tenths << POSTERIOR_SHIFT | favoured * FAVOURED | state << STATE_SHIFT
        if row == 1 or (node == 0 and state == MATCH):
            return count, row, node
        source = node - (state == MATCH)
        match_over_insert = _bit(bits, vectors, first_lane, row - 1, source, np.int64(_MATCH_OVER_INSERT))
        if not match_over_insert and (
            state == INSERT or _bit(bits, vectors, first_lane, row - 1, source, np.int64(_INSERT_LEADS))
        ):
            row, node, state = row - 1, source, INSERT
            continue
        while state == MATCH and not _bit(bits, vectors, first_lane, row - 1, source, np.int64(_MATCH_LEADS)):
            if source == 0:
                return count, row, node
            source -= 1
        for _ in range(node - 1 - source):
            count += 1
            columns[-count] = DELETE << STATE_SHIFT
        row, node, state = row - 1, source, MATCH


@kernel
def align_jobs(
    lanes: Lanes,
    layout: Tables,
    residues: NDArray[np.uint8],
    jobs: Jobs,
    scratch: Floats,
    matrix: Floats,
    bits: NDArray[np.uint16],
    records: Floats,
    summaries: NDArray[np.void],
    null2: Floats,
    columns: NDArray[np.uint16],
) -> None:
    """Each job's ``first_column`` comes in as the end of its room in `columns`."""
    mode, zero, at = v.flush_denormals(), quads.from_tuple(lanes), np.int64(0)
    width, row_cells, products = len(zero), v.pointer(scratch), v.pointer(matrix)
    ahead, behind = v.pointer(records), v.pointer(records) + records.size // 2
    while at < len(jobs):
        model, batch = next_batch(layout, residues, jobs, at, zero, 0.0)
        rows, stride = quads.numbers(zero, np.int64) * (batch.longest + 2), 2 * model.vectors * width
        forward(model, batch, products, stride, row_cells, np.int64(0), ahead, rows)
        backward(model, batch, row_cells, products, stride, ahead, rows, behind, rows)
        accuracy, flanks, norm, end_row, end_best, end_q = _accumulate(
            model, batch, row_cells, products, v.pointer(bits), ahead, behind, rows
        )
        _null2(model, batch, row_cells, flanks, null2, at)
        # Among equal ends, HMMER takes the last by q, and then by lane.
        end_q = v.where(end_best == quads.greatest(end_best), end_q, -1)
        end_lanes = np.int64(v.lane_bits(end_q == quads.greatest(end_q)))
        for quad in range(batch.size):
            summary, first, own = summaries[at + quad], 4 * quad, v.lane(rows, quad) * RECORD
            if not (v.lane(norm, first) < math.inf and v.lane(end_row, first) > 0 and v.lane(accuracy, first) >= 0):
                continue
            lane = 3
            while not (end_lanes >> (first + lane)) & 1:
                lane -= 1
            row, node = int(v.lane(end_row, first)), lane * model.vectors + int(v.lane(end_q, first + lane))
            summary.envelope_score = forward_score(ahead + own, v.lane(batch.length, quad), v.lane(batch.move, first))
            summary.accuracy, summary.ali_to, summary.hmm_to = v.lane(accuracy, first), row, node + 1
            summary.columns, summary.ali_from, node = _trace_back(
                model,
                batch.residues + v.lane(batch.start, quad),
                products,
                width,
                v.pointer(bits),
                first,
                behind + own,
                row,
                node,
                v.pointer(columns) + summary.first_column,
            )
            summary.hmm_from = node + 1
            summary.first_column -= summary.columns
        at += batch.size
    v.restore_float_mode(mode)
