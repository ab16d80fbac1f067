"""Exact neighbour joining and UPGMA, in about quadratic time.

Neighbour joining takes the pair with the least ``d[i, j] - u[i] - u[j]``, where u is a node's summed distance over
the number of nodes less two. UPGMA is the same search with u at zero. Each row remembers its least
``d[i, j] - u[j]``. No u has since risen by more than the sum of each join's greatest rise, which gives a bound that
holds for any matrix, metric or not. Only the rows whose bound could beat the best pair so far are read again.

Pairs that tie within rounding error are taken in PHYLIP's order: least row, then least column.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.vector import Pointer

_LANES = 16
_TIE = 1e-13  # of the greatest distance


class _Slots(NamedTuple):
    """One entry for each row of the triangle, padded to whole vectors. A joined pair takes the lower of its slots."""

    node: NDArray[np.int64]  # -1 if the slot is empty
    total: NDArray[np.float64]  # of its distances; for UPGMA, its leaves. Minus infinity if empty.
    u: NDArray[np.float64]  # minus infinity if empty, which hides its column
    bound: NDArray[np.float64]  # the row's least d - u when last read, plus the rise until then
    height: NDArray[np.float64]  # for UPGMA
    first: NDArray[np.float64]  # the distances of the two nodes being joined
    second: NDArray[np.float64]
    kept: NDArray[np.int64]


def triangle_size(taxa: int) -> int:
    """The elements that `join` needs: row i starts at ``i * (i - 1) // 2``, and a vector of zeros follows the last."""
    return taxa * (taxa - 1) // 2 + _LANES


def join(triangle: NDArray[np.float64], taxa: int, upgma: bool) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each node's parent and branch length, from finite distances. `triangle` is overwritten.

    Leaves come first, parents follow their children, and the last node is the root, whose parent is -1.
    Under neighbour joining the root has three children.
    """
    last = min(taxa, 1 if upgma else 3)
    nodes = 2 * taxa - last + (last > 1)
    parents, lengths = np.full(nodes, -1, np.int64), np.zeros(nodes)
    floats = [v.aligned(np.zeros(taxa + _LANES)) for _ in range(6)]
    slots = _Slots(np.arange(taxa + _LANES), *floats, np.zeros(taxa, np.int64))  # type: ignore[call-arg]
    slots.total[:] = 1
    live, tolerance = taxa, _TIE * _compact(triangle, taxa, taxa, upgma, slots)
    while live > last:
        target = max(last, live * 3 // 4)
        _join_until(triangle, live, target, upgma, tolerance, 2 * taxa - live, slots, parents, lengths)
        _compact(triangle, live, target, upgma, slots)
        live = target
    if last > 1:
        parents[slots.node[:last]] = nodes - 1
        lengths[slots.node[:last]] = triangle[0] / 2 if last == 2 else triangle[:3].sum() / 2 - triangle[2::-1]
    return parents, lengths


@inline
def _row(triangle: Pointer, index: int) -> Pointer:
    return triangle + (index * (index - 1) >> 1)


@routine
def _least(row: Pointer, u: Pointer, count: int) -> float:
    """The least ``row[j] - u[j]`` among the first `count`."""
    least, whole = v.splat(np.inf, _LANES), count - count % _LANES
    for j in range(0, whole, _LANES):
        least = v.minimum(v.load(row + j, _LANES) - v.load(u + j, _LANES), least)
    result = v.least(least)
    for j in range(whole, count):
        result = min(result, row[j] - u[j])
    return float(result)


@routine
def _find(values: Pointer, u: Pointer, start: int, end: int, limit: float) -> int:
    """The first j from `start` on with ``values[j] - u[j] <= limit``, or `end`."""
    for j in range(start, end, _LANES):
        if v.any_lane(v.load(values + j, _LANES) - v.load(u + j, _LANES) <= limit):
            for found in range(j, min(j + _LANES, end)):
                if values[found] - u[found] <= limit:
                    return found
    return end


@kernel
def _compact(matrix: NDArray[np.float64], used: int, live: int, upgma: bool, slots: _Slots) -> float:
    """Close up the empty slots, and renew sums and bounds to shed rounding error. Returns the greatest distance."""
    triangle, kept, sums = v.pointer(matrix), v.pointer(slots.kept), v.pointer(slots.first)
    count, greatest = 0, v.splat(0.0, _LANES)
    for slot in range(used):
        if slots.node[slot] < 0:
            continue
        source, target = _row(triangle, slot), _row(triangle, count)
        if count < slot:
            for j in range(count):
                target[j] = source[kept[j]]
        kept[count], slots.node[count] = slot, slots.node[slot]
        slots.total[count], slots.height[count] = slots.total[slot], slots.height[slot]
        partial, whole = v.splat(0.0, _LANES), count - count % _LANES
        for j in range(0, whole, _LANES):
            values = v.load(target + j, _LANES)
            v.store(sums + j, v.load(sums + j, _LANES) + values)
            partial, greatest = partial + values, v.maximum(values, greatest)
        sums[count] = v.total(partial)
        for j in range(whole, count):
            sums[j] += target[j]
            sums[count] += target[j]
            greatest = v.maximum(greatest, target[j])
        count += 1
    for slot in range(live + _LANES):
        if slot >= live:
            slots.total[slot], slots.u[slot], slots.bound[slot] = -np.inf, -np.inf, np.inf
        elif not upgma:
            slots.total[slot], slots.u[slot] = sums[slot], sums[slot] / max(live - 2, 1)
        else:
            slots.u[slot] = 0.0
    for slot in range(live):
        slots.bound[slot] = _least(_row(triangle, slot), v.pointer(slots.u), slot)
    return float(v.greatest(greatest))


@inline
def _closest_pair(triangle: Pointer, used: int, rise: float, tolerance: float, slots: _Slots) -> tuple[int, int]:
    u, bound = v.pointer(slots.u), v.pointer(slots.bound)
    row = _find(bound, u, 0, used, _least(bound, u, used))  # the most promising, to start with a good limit
    least = _least(_row(triangle, row), u, row)
    bound[row], best = least + rise, least - u[row]
    other = 0
    while True:
        limit = min(best + rise + (tolerance if other < row else -tolerance), 1e300)
        other = _find(bound, u, other, row if other < row else used, limit)
        if other == used:
            break
        if other != row:
            found = _least(_row(triangle, other), u, other)
            bound[other] = found + rise
            if found - u[other] < best + (tolerance if other < row else -tolerance):
                row, least, best = other, found, found - u[other]
        other += 1
    return _find(_row(triangle, row), u, 0, row, least + tolerance), row


@inline
def _gather(triangle: Pointer, slot: int, used: int, out: Pointer) -> None:
    """A node's distances: first its row, then its column."""
    row = _row(triangle, slot)
    for j in range(slot):
        out[j] = row[j]
    out[slot], below = 0.0, _row(triangle, slot + 1) + slot
    for j in range(slot + 1, used):
        out[j], below = below[0], below + j


@inline
def _scatter(triangle: Pointer, slot: int, used: int, values: Pointer) -> None:
    row, below = _row(triangle, slot), _row(triangle, slot + 1) + slot
    for j in range(slot):
        row[j] = values[j]
    for j in range(slot + 1, used):
        below[0], below = values[j], below + j


@inline
def _merge_neighbours(x: int, used: int, live: int, between: float, slots: _Slots) -> float:
    """Leave the new node's distances in `first`, and renew every u. Returns the greatest rise of an older node's u."""
    first, second, total, u = (
        v.pointer(slots.first),
        v.pointer(slots.second),
        v.pointer(slots.total),
        v.pointer(slots.u),
    )
    summed, rise, inverse = v.splat(0.0, _LANES), v.splat(-np.inf, _LANES), 1 / (live - 3)
    for j in range(0, used, _LANES):
        both, before = v.load(first + j, _LANES) + v.load(second + j, _LANES), v.load(total + j, _LANES)
        merged = v.where(before > -np.inf, (both - between) * 0.5, 0.0)
        after = before - both + merged
        summed, rise = summed + merged, v.maximum(after * inverse - v.load(u + j, _LANES), rise)  # NaN if empty
        v.store(first + j, merged)
        v.store(total + j, after)
        v.store(u + j, after * inverse)
    total[x] = v.total(summed)
    u[x] = total[x] * inverse
    return float(v.greatest(rise))


@kernel
def _join_until(
    matrix: NDArray[np.float64],
    used: int,
    target: int,
    upgma: bool,
    tolerance: float,
    node: int,
    slots: _Slots,
    parents: NDArray[np.int64],
    lengths: NDArray[np.float64],
) -> None:
    """Join a compact triangle's `used` nodes until `target` are left, numbering new ones from `node`."""
    triangle, first, second = v.pointer(matrix), v.pointer(slots.first), v.pointer(slots.second)
    total, u, bound = v.pointer(slots.total), v.pointer(slots.u), v.pointer(slots.bound)
    live, rise = used, 0.0
    while live > target:
        x, y = _closest_pair(triangle, used, rise, tolerance, slots)
        _gather(triangle, x, used, first)
        _gather(triangle, y, used, second)
        between, left, right = second[x], slots.node[x], slots.node[y]
        if upgma:
            lengths[left], lengths[right] = between / 2 - slots.height[x], between / 2 - slots.height[y]
            leaves = total[x] + total[y]
            for j in range(used):
                first[j] = (first[j] * total[x] + second[j] * total[y]) / leaves
            total[x], slots.height[x], u[y] = leaves, between / 2, -np.inf
        else:
            lengths[left] = (between + u[x] - u[y]) / 2
            lengths[right] = between - lengths[left]
            total[x] = total[y] = -np.inf
            rise += _merge_neighbours(x, used, live, between, slots)
        _scatter(triangle, x, used, first)
        shift = rise - u[x]
        for j in range(x + 1, used):
            bound[j] = min(bound[j], first[j] + shift)
        bound[x] = _least(first, u, x) + rise
        parents[left] = parents[right] = slots.node[x] = node
        slots.node[y], node, live = -1, node + 1, live - 1
