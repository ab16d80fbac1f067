"""Exact neighbour joining and UPGMA, in about quadratic time.

Neighbour joining takes the pair with the least ``d[i, j] - u[i] - u[j]``, where u is a node's summed distance over
the number of nodes less two. UPGMA is the same search with u at zero. Each row remembers its least
``d[i, j] - u[j]``. No u has since risen by more than the sum of each join's greatest rise, which gives a bound that
holds for any matrix, metric or not. Only the rows whose bound could beat the best pair so far are read again.

Pairs that tie within rounding error are taken in PHYLIP's order: least row, then least column, in a matrix where a
joined node stands in the place of its first leaf. That place is a node's rank here.

Time goes into reading rows and columns from memory. Threads share that, in batches that do not depend on their number.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.phylo.cpu import team
from gpubio_kernels.phylo.cpu.triangle import LANES, Triangle, narrow_row, wide_start
from gpubio_kernels.vector import Pointer, Vec

_TIE = 1e-13  # of the greatest distance
_NOISE = 1 / 16  # of a tie: a row that could be better by no more is not read
_JOINED_SHARE = 7  # the triangle is closed up when one in so many nodes have been joined
_BATCH, _SPAN = 32, 512  # rows that are read again at once, and distances in a part of a column
_ROWS_PER_THREAD = 2000
_READ, _GATHER, _RENEW = range(3)  # the steps that threads share


class _Rows(NamedTuple):
    """One entry for each row of the triangle, padded to whole vectors."""

    node: NDArray[np.int64]  # -1 once it is joined
    kept: NDArray[np.int64]  # the row that it was before the triangle was closed up
    of_rank: NDArray[np.int64]  # the row that has a rank
    rank: NDArray[np.float64]
    total: NDArray[np.float64]  # of its distances; for UPGMA, its leaves. Minus infinity once it is joined.
    u: NDArray[np.float64]  # minus infinity once it is joined, which hides its column
    bound: NDArray[np.float64]  # the row's least d - u when last read, plus the rise until then
    height: NDArray[np.float64]  # for UPGMA
    first: NDArray[np.float64]  # the distances of the two nodes being joined
    second: NDArray[np.float64]
    least: NDArray[np.float64]  # of each row in the batch
    batch: NDArray[np.int64]
    board: NDArray[np.int64]


def join(triangle: Triangle, upgma: bool, threads: int = 1) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each node's parent and branch length, from finite distances. `triangle` is overwritten.

    Leaves come first, parents follow their children, and the last node is the root, whose parent is -1.
    Under neighbour joining the root has three children.
    """
    taxa, memory = triangle.taxa, triangle.memory
    last, size = min(taxa, 1 if upgma else 3), taxa + taxa // _JOINED_SHARE + 2 * LANES
    nodes = 2 * taxa - last + (last > 1)
    parents, lengths = np.full(nodes, -1, np.int64), np.zeros(nodes)
    numbers, floats = [np.arange(size) for _ in range(3)], [v.aligned(np.zeros(size)) for _ in range(7)]
    rows = _Rows(*numbers, *floats, np.zeros(_BATCH), np.zeros(_BATCH, np.int64), team.new_board())  # type: ignore[arg-type, call-arg]
    rows.rank[:], rows.total[:] = rows.node, 1
    live, narrow = taxa, taxa if triangle.leaves.dtype == np.float32 else 0
    narrow, greatest = _close_up(memory, narrow, taxa, upgma, rows)
    while live > last:
        most = min(live - last, max(live // _JOINED_SHARE, LANES))
        with _helpers(min(threads, live // _ROWS_PER_THREAD) - 1, memory, rows):
            state = (memory, narrow, live, upgma, _TIE * greatest + 1e-300, rows)
            joins = _join_some(*state, most, 2 * taxa - live, parents, lengths)
        narrow, _ = _close_up(memory, narrow, live + joins, upgma, rows)
        live -= joins
    if last > 1:
        sums = rows.first[:last]  # of each node's distances
        parents[rows.node[:last]] = nodes - 1
        lengths[rows.node[:last]] = sums / 2 if last == 2 else sums - sums.sum() / 4
    return parents, lengths


@contextmanager
def _helpers(count: int, memory: NDArray[np.float64], rows: _Rows) -> Iterator[None]:
    def help_out() -> None:
        while not ended.is_set():
            _help(memory, rows)
            os.sched_yield()

    ended = threading.Event()
    threads = [threading.Thread(target=help_out, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        ended.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


@inline
def _load(values: Pointer) -> Vec:
    return v.convert(v.load(values, LANES), np.float64)


@routine
def _least(row: Pointer, u: Pointer, count: int) -> float:
    """The least ``row[j] - u[j]`` among the first `count`."""
    least, whole = v.splat(np.inf, LANES), count - count % LANES
    for j in range(0, whole, LANES):
        least = v.minimum(_load(row + j) - _load(u + j), least)
    result = v.least(least)
    for j in range(whole, count):
        result = min(result, row[j] - u[j])
    return float(result)


@routine
def _first_rank(row: Pointer, u: Pointer, rank: Pointer, count: int, limit: float) -> float:
    """The least rank among the first `count` columns with ``row[j] - u[j] <= limit``."""
    least, whole = v.splat(np.inf, LANES), count - count % LANES
    for j in range(0, whole, LANES):
        least = v.minimum(v.where(_load(row + j) - _load(u + j) <= limit, _load(rank + j), np.inf), least)
    result = v.least(least)
    for j in range(whole, count):
        if row[j] - u[j] <= limit:
            result = min(result, rank[j])
    return float(result)


@inline
def _least_in(memory: Pointer, narrow: int, row: int, u: Pointer) -> float:
    if row < narrow:
        return _least(narrow_row(memory, row), u, row)
    return _least(memory + wide_start(narrow, row), u, row)


@inline
def _ranks_in(memory: Pointer, narrow: int, row: int, limit: float, rows: _Rows) -> tuple[float, float]:
    """The greater and the lesser rank of a row's first pair within `limit`."""
    u, rank = v.pointer(rows.u), v.pointer(rows.rank)
    if row < narrow:
        other = _first_rank(narrow_row(memory, row), u, rank, row, limit)
    else:
        other = _first_rank(memory + wide_start(narrow, row), u, rank, row, limit)
    return max(rank[row], other), min(rank[row], other)


@routine
def _next_candidate(start: int, end: int, limit: float, high: float, rows: _Rows) -> int:
    """The first row from `start` on whose bound is within `limit`, and whose rank is at most `high`; or `end`."""
    bound, u, rank = v.pointer(rows.bound), v.pointer(rows.u), v.pointer(rows.rank)
    for j in range(start, end, LANES):
        gaps = _load(bound + j) - _load(u + j)
        if v.any_lane(gaps <= limit) and v.any_lane(v.where(_load(rank + j) <= high, gaps, np.inf) <= limit):
            for row in range(j, min(j + LANES, end)):
                if bound[row] - u[row] <= limit and rank[row] <= high:
                    return row
    return end


@routine
def _move_row(source: Pointer, target: Pointer, count: int, moved: bool, rows: _Rows) -> float:
    """Close up a row, and add it to the sums in `first`. Returns its greatest distance."""
    kept, sums = v.pointer(rows.kept), v.pointer(rows.first)
    if moved:
        for j in range(count):
            target[j] = source[kept[j]]
    partial, greatest, whole = v.splat(0.0, LANES), v.splat(0.0, LANES), count - count % LANES
    for j in range(0, whole, LANES):
        values = _load(target + j)
        v.store(sums + j, _load(sums + j) + values)
        partial, greatest = partial + values, v.maximum(values, greatest)
    sums[count], result = v.total(partial), v.greatest(greatest)
    for j in range(whole, count):
        sums[j] += target[j]
        sums[count] += target[j]
        result = max(result, target[j])
    return float(result)


@kernel
def _close_up(matrix: NDArray[np.float64], narrow: int, used: int, upgma: bool, rows: _Rows) -> tuple[int, float]:
    """Drop the joined rows and columns, and renew the sums to shed rounding error.

    Returns how many rows are now float32, and the greatest distance.
    """
    memory, live, leaves, greatest = v.pointer(matrix), 0, 0, 0.0
    for row in range(used):
        if rows.node[row] < 0:
            continue
        if row < narrow:
            found, leaves = (
                _move_row(narrow_row(memory, row), narrow_row(memory, live), live, live < row, rows),
                live + 1,
            )
        else:
            source, target = memory + wide_start(narrow, row), memory + wide_start(leaves, live)
            found = _move_row(source, target, live, live < row, rows)
        rows.kept[live], rows.node[live], rows.rank[live] = row, rows.node[row], rows.rank[row]
        rows.total[live], rows.height[live], rows.of_rank[int(rows.rank[row])] = rows.total[row], rows.height[row], live
        live, greatest = live + 1, max(greatest, found)
    for row in range(len(rows.u)):
        if row >= live:
            rows.total[row], rows.u[row], rows.bound[row] = -np.inf, -np.inf, np.inf
        elif not upgma:
            rows.total[row], rows.u[row] = rows.first[row], rows.first[row] / max(live - 2, 1)
        else:
            rows.u[row] = 0.0
    return leaves, greatest


@routine
def _gather(memory: Pointer, narrow: int, row: int, start: int, end: int, out: Pointer) -> None:
    """A node's distances to those from `start` to `end`: from its row, then from its column."""
    own, wide = narrow_row(memory, row), memory + wide_start(narrow, row)
    if row < narrow:
        for j in range(min(end, row) - start):
            (out + start)[j] = (own + start)[j]
    else:
        for j in range(min(end, row) - start):
            (out + start)[j] = (wide + start)[j]
    if start <= row < end:
        out[row] = 0.0
    low = max(row + 1, start)
    below = narrow_row(memory, low) + row
    for j in range(low, min(narrow, end)):
        out[j], below = below[0], below + j
    low = max(low, narrow)
    beneath = memory + wide_start(narrow, low) + row
    for j in range(low, end):
        out[j], beneath = beneath[0], beneath + j


@routine
def _take_parts(memory: Pointer, rows: _Rows) -> bool:
    """Until none is left. Returns whether there was one."""
    board, u, any_taken = v.pointer(rows.board), v.pointer(rows.u), False
    step, part = board + team.STEP, team.take(board)
    while part >= 0:
        kind, narrow, used = step[0], step[1], step[2]
        if kind == _READ:
            rows.least[part] = _least_in(memory, narrow, rows.batch[part], u)
        elif kind == _GATHER:
            start, end = max(used - (part + 1) * _SPAN, 0), used - part * _SPAN  # columns are slow, and so go first
            _gather(memory, narrow, step[3], start, end, v.pointer(rows.first))
            _gather(memory, narrow, step[4], start, end, v.pointer(rows.second))
        else:
            for row in range(part * _BATCH, min((part + 1) * _BATCH, used)):
                rows.bound[row] = _least_in(memory, narrow, row, u)
        team.finish(board)
        part, any_taken = team.take(board), True
    return any_taken


@kernel
def _help(matrix: NDArray[np.float64], rows: _Rows) -> None:
    """Returns when there has been nothing to do for a while."""
    idle = 0
    while idle < 5000:
        idle = 0 if _take_parts(v.pointer(matrix), rows) else idle + 1
        team.pause()


@inline
def _share(memory: Pointer, rows: _Rows, parts: int, kind: int, narrow: int, used: int, x: int, y: int) -> None:
    board = v.pointer(rows.board)
    step = board + team.STEP
    step[0], step[1], step[2], step[3], step[4] = kind, narrow, used, x, y
    team.post(board, parts)
    _take_parts(memory, rows)
    team.wait(board)


@inline
def _least_of_all(memory: Pointer, narrow: int, used: int, rise: float, noise: float, rows: _Rows) -> float:
    """The least ``d[i, j] - u[i] - u[j]``, to within `noise`."""
    u, bound, best = v.pointer(rows.u), v.pointer(rows.bound), 1e300
    # The most promising row and the newest give a good limit to start with. Batches grow as the limit settles.
    rows.batch[0], rows.batch[1] = _next_candidate(0, used, _least(bound, u, used), np.inf, rows), used - 1
    count, size, row = 1 + (rows.batch[0] != used - 1), 2, -1
    while count:
        _share(memory, rows, count, _READ, narrow, used, 0, 0)
        for part in range(count):
            bound[rows.batch[part]], best = rows.least[part] + rise, min(best, rows.least[part] - u[rows.batch[part]])
        count = 0
        while count < size and row < used:
            row = _next_candidate(row + 1, used, best + rise - noise, np.inf, rows)
            rows.batch[count], count = row, count + (row < used)
        size = min(2 * size, _BATCH)
    return best


@inline
def _first_pair(memory: Pointer, narrow: int, used: int, rise: float, limit: float, rows: _Rows) -> tuple[int, int]:
    """The rows of the first pair within `limit`, that of the lesser rank first."""
    u, ranks = v.pointer(rows.u), (np.inf, np.inf)
    row = _next_candidate(0, used, limit + rise, np.inf, rows)
    while row < used:
        own = _ranks_in(memory, narrow, row, limit + u[row], rows)
        if own[0] == np.inf:
            rows.bound[row] = _least_in(memory, narrow, row, u) + rise
        elif own < ranks:
            ranks = own
        row = _next_candidate(row + 1, used, limit + rise, ranks[0], rows)
    return rows.of_rank[int(ranks[1])], rows.of_rank[int(ranks[0])]


@inline
def _merge_neighbours(new: Pointer, used: int, live: int, between: float, rows: _Rows) -> float:
    """Fill the `new` row, and renew every u. Returns the greatest rise of an older node's u."""
    first, second, total, u = v.pointer(rows.first), v.pointer(rows.second), v.pointer(rows.total), v.pointer(rows.u)
    summed, rise, inverse = v.splat(0.0, LANES), v.splat(-np.inf, LANES), 1 / (live - 3)
    for j in range(0, used, LANES):
        both, before = _load(first + j) + _load(second + j), _load(total + j)
        merged = v.where(before > -np.inf, (both - between) * 0.5, 0.0)
        after = before - both + merged
        summed, rise = summed + merged, v.maximum(after * inverse - _load(u + j), rise)  # NaN if joined
        v.store(new + j, merged)
        v.store(total + j, after)
        v.store(u + j, after * inverse)
    total[used] = v.total(summed)
    u[used] = total[used] * inverse
    return float(v.greatest(rise))


@kernel
def _join_some(
    matrix: NDArray[np.float64],
    narrow: int,
    live: int,
    upgma: bool,
    tolerance: float,
    rows: _Rows,
    most: int,
    node: int,
    parents: NDArray[np.int64],
    lengths: NDArray[np.float64],
) -> int:
    """Make the `most` joins that there is room for, numbering new nodes from `node`. Returns how many that was."""
    memory, first, second = v.pointer(matrix), v.pointer(rows.first), v.pointer(rows.second)
    total, u, rise = v.pointer(rows.total), v.pointer(rows.u), 0.0
    _share(memory, rows, -(-live // _BATCH), _RENEW, narrow, live, 0, 0)
    for joins in range(most):
        used = live + joins
        if wide_start(narrow, used + 1) + LANES > len(matrix):
            return joins
        limit = _least_of_all(memory, narrow, used, rise, _NOISE * tolerance, rows) + tolerance
        x, y = _first_pair(memory, narrow, used, rise, limit, rows)
        _share(memory, rows, -(-used // _SPAN), _GATHER, narrow, used, x, y)
        between, left, right, new = second[x], rows.node[x], rows.node[y], memory + wide_start(narrow, used)
        if upgma:
            lengths[left], lengths[right] = between / 2 - rows.height[x], between / 2 - rows.height[y]
            own, other = total[x], total[y]
            for j in range(0, used, LANES):
                v.store(new + j, (_load(first + j) * own + _load(second + j) * other) / (own + other))
            total[used], rows.height[used], u[used], u[x], u[y] = own + other, between / 2, 0.0, -np.inf, -np.inf
        else:
            lengths[left] = (between + u[x] - u[y]) / 2
            lengths[right] = between - lengths[left]
            total[x] = total[y] = -np.inf
            rise += _merge_neighbours(new, used, live - joins, between, rows)
        rows.bound[used], rows.rank[used] = _least(new, u, used) + rise, rows.rank[x]
        parents[left] = parents[right] = rows.node[used] = node + joins
        rows.of_rank[int(rows.rank[x])], rows.node[x], rows.node[y] = used, -1, -1
    return most
