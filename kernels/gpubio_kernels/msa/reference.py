"""Plain versions of the alignment kernels, over lists and in double precision. They share no code with them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

Cell = tuple[int, int]
# gap(side, boundary, first, last): the cost of a gap in that side, 0 or 1, facing these columns of the other, from 1.
GapCost = Callable[[int, int, int, int], float]


def local_alignment(a: Sequence[int], b: Sequence[int], matrix: Any, opening: int, extension: int) -> tuple[int, int]:
    """The best local score, and the most identities that go with it. The last code is never identical."""
    nothing = (0, 0)
    ends: dict[tuple[str, int, int], tuple[int, int]] = defaultdict(lambda: nothing)
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            for state, before in (("up", (i - 1, j)), ("left", (i, j - 1))):
                opened, extended = ends["any", *before], ends[state, *before]
                ends[state, i, j] = max(
                    (opened[0] - opening - extension, opened[1]), (extended[0] - extension, extended[1])
                )
            score, identities = ends["any", i - 1, j - 1]
            matched = (score + int(matrix[x][y]), identities + (x == y != len(matrix) - 1))
            ends["any", i, j] = max(nothing, matched, ends["up", i, j], ends["left", i, j])
    return max(ends.values(), default=nothing)


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for j, y in enumerate(b):
            row.append(above[j] + 1 if x == y else max(above[j + 1], row[j]))
    return row[-1]


def single_linkage(similarities: Any) -> list[tuple[frozenset[int], float]]:
    """Each group as it forms, and the similarity at which it does. Ties go to the lowest pair."""
    count = len(similarities)
    groups, formed = [frozenset([leaf]) for leaf in range(count)], []
    for negated, a, b in sorted((-similarities[i][j], i, j) for j in range(count) for i in range(j)):
        if groups[a] != groups[b]:
            formed.append((groups[a] | groups[b], -negated))
            for leaf in formed[-1][0]:
                groups[leaf] = formed[-1][0]
    return formed


def step_cost(start: Cell, end: Cell, gap: GapCost) -> float:
    """Of the gaps between two matches: skipped rows first, then skipped columns."""
    (i, j), (k, m) = start, end
    return (gap(1, j, i + 1, k - 1) if k > i + 1 else 0) + (gap(0, k - 1, j + 1, m - 1) if m > j + 1 else 0)


def path_score(matches: Sequence[Cell], scores: Any, gap: GapCost) -> float:
    """Matches count rows and columns from 1."""
    stops = [(0, 0), *matches, (len(scores) + 1, len(scores[0]) + 1)]
    gaps = sum(step_cost(stops[k], stops[k + 1], gap) for k in range(len(stops) - 1))
    return float(sum(scores[i - 1][j - 1] for i, j in matches) - gaps)


def best_score(scores: Any, gap: GapCost) -> float:
    n, m = len(scores), len(scores[0])

    @functools.cache
    def best(i: int, j: int) -> float:
        earlier = [(k, h) for k in range(1, i) for h in range(1, j)]
        own = scores[i - 1][j - 1] if i <= n else 0
        return float(own + max((best(*c) if c[0] else 0) - step_cost(c, (i, j), gap) for c in [(0, 0), *earlier]))

    return best(n + 1, m + 1)


def posteriors(scores: Any, gap: GapCost) -> list[list[float]]:
    """The probability of each match, when a path's is in proportion to two to the power of its score."""
    n, m = len(scores), len(scores[0])
    cells = [(0, 0), *((i, j) for i in range(1, n + 1) for j in range(1, m + 1)), (n + 1, m + 1)]
    odds = {(i, j): 2 ** scores[i - 1][j - 1] if 0 < i <= n else 1 for i, j in cells}
    steps = [(a, b, 2 ** -step_cost(a, b, gap) * odds[b]) for a in cells for b in cells if a[0] < b[0] and a[1] < b[1]]
    forward, backward = defaultdict(float, {cells[0]: 1.0}), defaultdict(float, {cells[-1]: 1.0})
    for a, b, weight in steps:
        forward[b] += forward[a] * weight
    for a, b, weight in reversed(steps):
        backward[a] += backward[b] * weight
    return [[forward[i, j] * backward[i, j] / forward[cells[-1]] for j in range(1, m + 1)] for i in range(1, n + 1)]


def greatest_gain(gains: Any) -> float:
    """The greatest sum over the matches of a path, when gaps are free."""
    row = [0.0] * (len(gains[0]) + 1)
    for own in gains:
        above, row = row, [0.0]
        for j, gain in enumerate(own):
            row.append(max(above[j] + gain, above[j + 1], row[j]))
    return row[-1]


def _rows(a: Sequence[int], b: Sequence[int], matrix: Any, costs: Cell, first: int | None) -> list[list[Cell]]:
    """Each cell's best score, and the best that ends by skipping letters of `a`.

    A gap at the very start costs `first` to open. If that is None, an alignment may start anywhere.
    """
    (opening, extension), never = costs, -(1 << 40)

    def edge(k: int) -> int:
        return 0 if first is None or k == 0 else -first - k * extension

    rows = [[(edge(j), never) for j in range(len(b) + 1)]]
    for i, x in enumerate(a, 1):
        above, row, along = rows[-1], [(edge(i), edge(i))], never
        for j, y in enumerate(b, 1):
            along = max(along, row[-1][0] - opening) - extension
            down = max(above[j][1], above[j][0] - opening) - extension
            row.append((max(above[j - 1][0] + int(matrix[x][y]), along, down, 0 if first is None else never), down))
        rows.append(row)
    return rows


def clustalw_identities(a: Sequence[int], b: Sequence[int], matrix: Any, opening: int, extension: int) -> int:
    """The identities in the local alignment that ClustalW finds, where `a` comes before `b` in the input.

    The alignment lies in the box that ends at the first best cell, row by row, and starts as late as it can. Within it,
    Myers and Miller's halving finds the path. A gap of either sequence opens for nothing at the box's two corners,
    and beside a gap that crosses a halving line, so the path is not always a best one. The last code is a gap.
    """
    costs = opening, extension

    def first_best(a: Sequence[int], b: Sequence[int]) -> Cell:
        rows = _rows(a, b, matrix, costs, None)
        return min((-cell[0], i, j) for i, row in enumerate(rows) for j, cell in enumerate(row))[1:]

    def count(a: Sequence[int], b: Sequence[int], first: int, last: int) -> int:
        n, half = len(b), len(a) // 2
        if not a or not b:
            return 0
        if len(a) == 1:
            best, same = -first - last - (n + 1) * extension, False
            for j, y in enumerate(b):
                score = int(matrix[a[0]][y]) - (j > 0) * first - (j < n - 1) * last - (n - 1) * extension
                if score > best:
                    best, same = score, a[0] == y != len(matrix) - 1
            return int(same)
        upper = _rows(a[:half], b, matrix, costs, first)[-1]
        lower = _rows(a[half:][::-1], b[::-1], matrix, costs, last)[-1][::-1]
        best, cut, crossed = upper[0][0] + lower[0][0], 0, False
        for j, (up, low) in enumerate(zip(upper, lower, strict=True)):
            if up[0] + low[0] > best or (up[0] + low[0] == best and up[0] != up[1] and low[0] == low[1]):
                best, cut = up[0] + low[0], j
        for j in range(n, -1, -1):
            if upper[j][1] + lower[j][1] + opening > best:
                best, cut, crossed = upper[j][1] + lower[j][1] + opening, j, True
        inner = 0 if crossed else opening
        return count(a[: half - crossed], b[:cut], first, inner) + count(a[half + crossed :], b[cut:], inner, last)

    end = first_best(a, b)
    size = first_best(a[: end[0]][::-1], b[: end[1]][::-1])
    return count(a[end[0] - size[0] : end[0]], b[end[1] - size[1] : end[1]], 0, 0)
