"""Merges profiles up a tree, and turns the merges' paths into a column for each residue."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.msa.cpu.bands import INTEGERS_PER_COLUMN, find_band
from gpubio_kernels.msa.cpu.bounds import bounded_score
from gpubio_kernels.msa.cpu.cells import WORK_ROWS
from gpubio_kernels.msa.cpu.layout import (
    BOTH,
    DISTANT,
    FIRST,
    GIVEN,
    LANES,
    LAST,
    LEFT,
    MARGIN,
    MERGE,
    RIGHT,
    RUN,
    SIDE_ROWS,
    SLOTS,
    Scoring,
    Sequences,
)
from gpubio_kernels.msa.cpu.paths import best_score, surest_path, trace_back
from gpubio_kernels.msa.cpu.sides import (
    CROWDING,
    EAGERNESS,
    FRAGMENTS,
    THINNING,
    find_sole_letters,
    lay_out,
    sum_extensions,
    tabulate,
    weigh,
)
from gpubio_kernels.msa.cpu.thinning import crowding, thin, widen
from gpubio_kernels.vector import Pointer

_CELLS_PER_CALL = 1 << 27  # between returns to Python, which is when Ctrl-C is noticed
_LEAST_SPACE = 1 << 18  # elements, so that a small family seldom has to come back for more
_STEP, _DEPTH, _MERGES, _GIVENS = range(4)
_STACK, _PATHS, _ROWS, _CELLS = range(4)


class Profile(NamedTuple):
    columns: NDArray[np.float32]  # (columns, SLOTS)
    weight: float


class Merged(NamedTuple):
    profile: Profile
    paths: NDArray[np.uint8]  # of the merges in turn, end to end
    ends: NDArray[np.int64]  # (merges + 1,)


def merge_profiles(
    program: NDArray[np.int64],
    sequences: Sequences,
    weights: NDArray[np.float64],
    given: Sequence[Profile],
    schemes: NDArray[np.int64],
    scoring: Scoring,
    spaces: list[NDArray[Any]] | None = None,
) -> Merged:
    """Run a program that leaves one profile. `schemes` has an entry for each of its merges.

    A list given as `spaces`, at first empty, keeps the scratch space for the next call.
    """
    widths = np.cumsum([0, *(len(profile.columns) for profile in given)])
    parts = [profile.columns for profile in given]
    columns = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, SLOTS), np.float32), *parts])
    givens = (columns, widths, np.array([profile.weight for profile in given], np.float64))
    state, needs = np.zeros(4, np.int64), np.zeros(4, np.int64)
    tops, totals, ends = np.zeros(len(program) + 1, np.int64), np.zeros(len(program)), np.zeros(len(schemes) + 1, int)
    spaces = [] if spaces is None else spaces
    spaces[:] = spaces or [np.empty(0, dtype) for dtype in (np.float32, np.uint8, np.float32, np.float32)]
    while state[_STEP] < len(program):
        for index, need in enumerate(needs.tolist()):
            if need > len(old := spaces[index]):
                spaces[index] = v.aligned_empty(max(need * 3 // 2, _LEAST_SPACE), old.dtype)
                if index in (_STACK, _PATHS):
                    spaces[index][: len(old)] = old
        _run(program, *sequences, weights, *givens, schemes, *scoring, state, needs, tops, totals, ends, *spaces)
    profile = Profile(spaces[_STACK][: tops[1] * SLOTS].reshape(-1, SLOTS).copy(), float(totals[0]))
    return Merged(profile, spaces[_PATHS][: ends[-1]].copy(), ends)


@inline
def _copy(source: Pointer, target: Pointer, columns: int) -> None:
    for slot in range(0, columns * SLOTS, LANES):
        v.store(target + slot, v.load(source + slot, LANES))


@routine
def _join(left: Pointer, right: Pointer, path: Pointer, length: int, merged: Pointer) -> None:
    previous = BOTH
    for k in range(length):
        move, column = path[k], merged + k * SLOTS
        if move == BOTH:
            for slot in range(0, SLOTS, LANES):
                v.store(column + slot, v.load(left + slot, LANES) + v.load(right + slot, LANES))
        else:
            _copy(left if move == LEFT else right, column, 1)
        run = left[RUN] if move & previous & LEFT else np.float32(0)
        column[RUN], previous = run + right[RUN] if move & previous & RIGHT else run, move
        left, right = left + (move & LEFT) * SLOTS, right + (move >> 1) * SLOTS


@kernel
def _run(
    program: NDArray[np.int64],
    codes: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    weights: NDArray[np.float64],
    given: NDArray[np.float32],
    given_starts: NDArray[np.int64],
    given_weights: NDArray[np.float64],
    schemes: NDArray[np.int64],
    matrices: NDArray[np.float32],
    traits: NDArray[np.float32],
    constants: NDArray[np.float32],
    state: NDArray[np.int64],
    needs: NDArray[np.int64],
    tops: NDArray[np.int64],
    totals: NDArray[np.float64],
    ends: NDArray[np.int64],
    stack_space: NDArray[np.float32],
    paths: NDArray[np.uint8],
    rows: NDArray[np.float32],
    cell_space: NDArray[np.float32],
) -> None:
    """Go on from `state` until the program ends, it is time to return, or a space is smaller than `needs` says."""
    mode, letters, done = v.flush_denormals(), matrices.shape[1], 0
    stack, trait = v.pointer(stack_space), v.pointer(traits)
    while state[_STEP] < len(program) and done < _CELLS_PER_CALL:
        step, depth, merge, index = program[state[_STEP]], state[_DEPTH], state[_MERGES], state[_GIVENS]
        top = stack + tops[depth] * SLOTS
        if step != MERGE:
            length = (
                given_starts[index + 1] - given_starts[index] if step == GIVEN else offsets[step + 1] - offsets[step]
            )
            needs[_STACK] = (tops[depth] + length) * SLOTS
            if needs[_STACK] > len(stack_space):
                break
            if step == GIVEN:
                _copy(v.pointer(given) + given_starts[index] * SLOTS, top, length)
                totals[depth], state[_GIVENS] = given_weights[index], index + 1
            else:
                weight = np.float32(weights[step])
                for slot in range(length * SLOTS):
                    top[slot] = 0
                for k in range(length):
                    top[k * SLOTS + codes[offsets[step] + k]] = top[k * SLOTS + RUN] = weight
                top[RUN], top[FIRST], top[(length - 1) * SLOTS + LAST], totals[depth] = 0, weight, weight, weight
            tops[depth + 1], state[_DEPTH], state[_STEP] = tops[depth] + length, depth + 1, state[_STEP] + 1
            continue

        in_order = totals[depth - 1] < totals[depth - 2]  # a program has the larger group first
        lighter, heavier = (depth - 1, depth - 2) if in_order else (depth - 2, depth - 1)
        all_n, all_m = tops[lighter + 1] - tops[lighter], tops[heavier + 1] - tops[heavier]
        needs[_STACK], needs[_PATHS] = (tops[depth] + all_n + all_m) * SLOTS, ends[merge] + 3 * (all_n + all_m)
        if needs[_STACK] > len(stack_space) or needs[_PATHS] > len(paths):
            break
        scheme, path = schemes[merge], v.pointer(paths) + ends[merge]
        if scheme != DISTANT:
            # A chain of close relatives can span a deep family, whose many rare columns lead the best path astray.
            rare = constants[DISTANT, THINNING], constants[DISTANT, FRAGMENTS]
            if crowding(stack + tops[heavier] * SLOTS, all_m, totals[heavier], *rare) > constants[scheme, CROWDING]:
                scheme = DISTANT
        decode = scheme == DISTANT
        matrix, costs = (
            v.pointer(matrices) + scheme * letters * letters,
            v.pointer(constants) + scheme * constants.shape[1],
        )
        thin_path, kept = path + (all_n + all_m), path + 2 * (all_n + all_m)
        least, fragments = costs[THINNING], costs[FRAGMENTS]
        n = thin(stack + tops[lighter] * SLOTS, all_n, totals[lighter], least, fragments, top, kept)
        m = thin(stack + tops[heavier] * SLOTS, all_m, totals[heavier], least, fragments, top + n * SLOTS, kept + all_n)

        stride = (max(n, m) + MARGIN) // 32 * 32 + 48  # an odd number of cache lines
        needs[_ROWS] = (2 * SIDE_ROWS + WORK_ROWS + 3 + INTEGERS_PER_COLUMN) * stride
        if needs[_ROWS] > len(rows):
            break
        down = v.pointer(rows) + 2 * LANES
        across, work = down + SIDE_ROWS * stride, down + 2 * SIDE_ROWS * stride
        band = v.recast(work + WORK_ROWS * stride, np.int32)
        light = lay_out(top, n, totals[lighter], letters, trait, down, stride)
        heavy = lay_out(top + n * SLOTS, m, totals[heavier], letters, trait, across, stride)
        size = find_band(down, n, across, m, stride, letters, band)
        floats = 2 * size + n + 1 if decode else 0
        needs[_CELLS] = floats + size // 4
        if needs[_CELLS] > len(cell_space):
            break

        weigh(down, stride, n, costs)
        weigh(across, stride, m, costs)
        find_sole_letters(down, stride, n, letters)
        tabulate(across, stride, m, letters, matrix, trait + letters, costs, heavy, light)
        cells, length = v.pointer(cell_space), 0
        trace = v.recast(cells + floats, np.uint8)
        if decode:
            length = surest_path(
                down, n, across, m, stride, letters, band, work, cells, size, trace, costs[EAGERNESS], thin_path
            )
        if length == 0:
            sum_extensions(across, stride, m)
            if decode or size < (n + 1) * (m // LANES + 1) * LANES:  # bounds would undo a band round words
                best_score(down, n, across, m, stride, letters, band, work, trace)
            else:
                bounded_score(down, n, across, m, stride, letters, band, work, trace)
            length = trace_back(n, m, band, trace, thin_path)
        length = widen(thin_path, length, kept, all_n, kept + all_n, all_m, path)
        if heavier < lighter:
            for k in range(length):
                path[k] = path[k] if path[k] == BOTH else path[k] ^ BOTH

        _join(stack + tops[depth - 2] * SLOTS, stack + tops[depth - 1] * SLOTS, path, length, top)
        _copy(top, stack + tops[depth - 2] * SLOTS, length)
        tops[depth - 1], ends[merge + 1] = tops[depth - 2] + length, ends[merge] + length
        totals[depth - 2] += totals[depth - 1]
        state[_STEP], state[_DEPTH], state[_MERGES], done = state[_STEP] + 1, depth - 1, merge + 1, done + size
    v.restore_float_mode(mode)


def place(
    program: NDArray[np.int64], paths: NDArray[np.uint8], ends: NDArray[np.int64], widths: NDArray[np.int64]
) -> NDArray[np.int32]:
    """The final column of each column that the program pushed, in its order. `widths` are those of the pushes."""
    total, width = int(widths.sum()), int(ends[-1] - ends[-2] if len(paths) else widths[0])
    space = np.empty(total + 2 * width, np.int32)
    space[:width] = np.arange(width)
    placed = np.empty(total, np.int32)
    _place(program, paths, ends, widths, space, width, placed)
    return placed


@kernel
def _place(
    program: NDArray[np.int64],
    paths: NDArray[np.uint8],
    ends: NDArray[np.int64],
    widths: NDArray[np.int64],
    space: NDArray[np.int32],
    top: int,
    placed: NDArray[np.int32],
) -> None:
    """Undo the program, with the final columns of each profile on a stack that ends at `top`."""
    stack, merge, push, end = v.pointer(space), len(ends) - 1, len(widths), len(placed)
    for step in range(len(program) - 1, -1, -1):
        if program[step] == MERGE:
            merge -= 1
            path, length = v.pointer(paths) + ends[merge], ends[merge + 1] - ends[merge]
            own, left, right = stack + (top - length), 0, 0
            for k in range(length):
                own[left] = stack[top + right] = own[k]
                left, right = left + (path[k] & LEFT), right + (path[k] >> 1)
            for k in range(right):
                own[left + k] = stack[top + k]
            top += left + right - length
        else:
            push -= 1
            top, end = top - widths[push], end - widths[push]
            for k in range(widths[push]):
                placed[end + k] = stack[top + k]
