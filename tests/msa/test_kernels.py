"""The kernels against the plain reference."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio.msa import fitted
from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.msa import reference
from gpubio_kernels.msa.cpu import layout, linkage, pairs
from gpubio_kernels.msa.cpu.bounds import bounded_score
from gpubio_kernels.msa.cpu.cells import WORK_ROWS
from gpubio_kernels.msa.cpu.consensus import agree
from gpubio_kernels.msa.cpu.layout import BOTH, LEFT, MERGE, RIGHT, PairScoring
from gpubio_kernels.msa.cpu.paths import best_score, surest_path, trace_back
from gpubio_kernels.msa.cpu.sides import find_sole_letters, sum_extensions
from tests.msa.samples import coded, each

STRIDE = 176


def random_scoring(dtype):
    matrix = np.random.default_rng(1).integers(-6, 2, (21, 21)) + 8 * np.eye(21, dtype=int)
    return PairScoring(matrix.astype(dtype), 7, 1)


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_local_scores(dtype):
    rows, columns, scoring = coded([1, 2, 17, 40], 21), coded([1, 2, *range(9, 42)], 21), random_scoring(dtype)
    expected = [[reference.local_alignment(a, b, *scoring)[0] for b in each(columns)] for a in each(rows)]
    np.testing.assert_array_equal(pairs.local_scores(rows, columns, scoring), expected)
    square = pairs.local_scores(columns, columns, scoring)
    np.testing.assert_array_equal(pairs.local_scores(columns, None, scoring), np.tril(square, -1))


short_sequences = st.lists(st.lists(st.integers(0, 20), min_size=1, max_size=35), min_size=1, max_size=5)


def laid_out(rows):
    return layout.Sequences(np.concatenate(rows).astype(np.uint8), np.cumsum([0, *map(len, rows)]))


@given(short_sequences, short_sequences, st.integers(0, 12), st.integers(0, 3), st.sampled_from([np.int16, np.int32]))
def test_any_pairs_and_gap_costs(rows, columns, opening, extension, dtype):
    scoring = PairScoring(random_scoring(dtype).matrix, opening, extension)
    scores = [[reference.local_alignment(a, b, *scoring)[0] for b in columns] for a in rows]
    assert pairs.local_scores(laid_out(rows), laid_out(columns), scoring).tolist() == scores
    common = [[reference.common_length(a, b) for b in columns] for a in rows]
    assert pairs.common_lengths(laid_out(rows), laid_out(columns)).tolist() == common


@pytest.mark.parametrize("codes", [1, 5, 21])
def test_common_lengths(codes):
    rows, columns = coded([1, 31, 100], codes), coded([1, *range(20, 50), 61, 62, 63, 94], codes, seed=1)
    expected = [[reference.common_length(a, b) for b in each(columns)] for a in each(rows)]
    np.testing.assert_array_equal(pairs.common_lengths(rows, columns), expected)
    np.testing.assert_array_equal(
        pairs.common_lengths(columns, None), np.tril(pairs.common_lengths(columns, columns), -1)
    )


@pytest.mark.parametrize(("size", "cuts"), [(40, []), (40, [1]), (40, [13, 14, 30]), (140, []), (140, [65])])
def test_single_linkage_with_many_ties_however_it_is_tiled(size, cuts):
    matrix = np.tril(np.random.default_rng(0).integers(25, size=(size, size)), -1).astype(np.float32)
    matrix += matrix.T
    blocks = np.split(np.random.default_rng(1).permutation(size), cuts)
    edges = [
        linkage.spanning_edges(matrix[np.ix_(a, b)], a, None if a is b else b)
        for a, b in itertools.combinations_with_replacement(blocks, 2)
    ]
    parents, similarities = linkage.link(edges, size)
    groups = [{node} if node < size else set() for node in range(2 * size - 1)]
    for node, parent in enumerate(parents[:-1]):
        groups[parent] |= groups[node]
    assert list(zip(groups[size:], similarities, strict=True)) == reference.single_linkage(matrix)


@kernel
def _path(sides, n, m, band, size, work, cells, trace, path, decode, bounded):
    down = v.pointer(sides) + 16
    across, rows, bounds, out = down + layout.SIDE_ROWS * STRIDE, v.pointer(work) + 16, v.pointer(band), v.pointer(path)
    stride, letters = sides.shape[2], len(work) // STRIDE - WORK_ROWS + 3
    find_sole_letters(down, stride, n, letters)
    if decode:
        eagerness = work[0]
        return surest_path(
            down, n, across, m, stride, letters, bounds, rows, v.pointer(cells), size, v.pointer(trace), eagerness, out
        )
    sum_extensions(across, stride, m)
    if bounded:
        bounded_score(down, n, across, m, stride, letters, bounds, rows, v.pointer(trace))
    else:
        best_score(down, n, across, m, stride, letters, bounds, rows, v.pointer(trace))
    return trace_back(n, m, bounds, v.pointer(trace), out)


class Problem:
    """Random scores and costs. They are whole bits, at which the kernel's powers of two are exact."""

    def __init__(self, n, m, seed):
        rng, self.n, self.m = np.random.default_rng(seed), n, m
        self.sides = np.zeros((2, layout.SIDE_ROWS, STRIDE), np.float32)
        self.down, self.across = self.rows = self.sides[:, :, 16:]
        for side, length in zip(self.rows, (n, m), strict=True):
            side[[layout.OPEN, layout.CLOSE, layout.EXTEND], 1 : length + 1] = rng.integers(3, size=(3, length))
            side[[layout.HOST, layout.HOST_EXTEND], : length + 1] = rng.integers(3, size=(2, length + 1))
            side[[layout.FILLED, layout.STRENGTH, layout.GAIN], 1 : length + 1] = 1
        letters = rng.integers(4, size=n)
        self.down[letters, np.arange(1, n + 1)] = 1
        self.across[layout.TABLE : layout.TABLE + 4, 1 : m + 1] = rng.integers(-3, 4, (4, m))
        self.scores = self.across[layout.TABLE + letters, 1 : m + 1].tolist()

    def gap(self, side, boundary, first, last):
        host, guest = self.rows[side][:, boundary], self.rows[1 - side]
        ends, extension = guest[layout.OPEN, first] + guest[layout.CLOSE, last], guest[layout.EXTEND, first : last + 1]
        return float(host[layout.HOST] * ends + host[layout.HOST_EXTEND] * extension.sum())

    def matches(self, decode, bounded=False):
        width = (self.m // 8 + 1) * 8
        self.band, size = np.tile(np.int32([0, width]), 2 * STRIDE), (self.n + 1) * width
        spaces = np.zeros((WORK_ROWS + 1) * STRIDE, np.float32), np.full(3 * size, np.nan, np.float32)
        path = np.zeros(self.n + self.m, np.uint8)
        length = _path(
            self.sides, self.n, self.m, self.band, size, *spaces, np.zeros(size, np.uint8), path, decode, bounded
        )
        cells = np.cumsum([path[:length] & LEFT > 0, path[:length] & RIGHT > 0], axis=1).T
        assert cells[-1].tolist() == [self.n, self.m]
        return cells[path[:length] == BOTH].tolist()


SHAPES = [(1, 1), (1, 9), (9, 1), (5, 7), (6, 8), (7, 9), (4, 15), (5, 16), (9, 17), (14, 6), (6, 25), (5, 33), (4, 47)]


@pytest.mark.parametrize(("n", "m"), SHAPES)
def test_the_best_path_has_the_best_score(n, m):
    for seed in range(3):
        problem = Problem(n, m, seed)
        found = reference.path_score(problem.matches(False), problem.scores, problem.gap)
        assert found == reference.best_score(problem.scores, problem.gap)


def relatives(seed, change):
    """A sequence against a changed copy, with gaps, repeats and many ties. Some rows have a second letter."""
    rng = np.random.default_rng(seed)
    first = np.resize(rng.integers(4, size=rng.choice([7, 120])), 120)
    second = np.where(rng.random(120) < change, rng.integers(4, size=120), first)
    second = np.delete(second, slice(at := rng.integers(120), at + rng.integers(40 * change + 2)))
    first, second = (first, second)[:: rng.choice([1, -1])]
    problem = Problem(len(first), len(second), seed)
    rows, mixed = slice(1, len(first) + 1), (rng.random(len(first)) < 0.1) / 4
    problem.down[:4, rows] = (np.arange(4)[:, None] == first) * (1 - mixed) + np.eye(4)[:, [0]] * mixed
    problem.across[layout.TABLE : layout.TABLE + 4, 1 : len(second) + 1] = 4 * (np.arange(4)[:, None] == second) - 2
    return problem


@pytest.mark.parametrize(("change", "most"), [(0, 0.4), (0.05, 0.5), (0.2, 0.8), (1, 1)])
def test_bounds_spare_cells_and_leave_the_best_path_as_it_is(change, most):
    shares = []
    for seed in range(40):
        problem = relatives(seed, change)
        assert problem.matches(False) == problem.matches(False, bounded=True)
        shares.append(np.diff(problem.band)[: 2 * problem.n + 1 : 2].mean() / (problem.m + 8))
    assert np.mean(shares) < most


def test_no_gap_between_close_relatives_has_the_negative_cost_that_would_break_the_bounds():
    assert min(cost for name, cost in fitted.CLOSE._asdict().items() if not name.startswith(("shift", "scale"))) >= 0


@pytest.mark.parametrize(("n", "m"), SHAPES)
def test_the_surest_path_has_the_greatest_expected_gain(n, m):
    for seed in range(3):
        problem = Problem(n, m, seed)
        chances = reference.posteriors(problem.scores, problem.gap)
        found = sum(chances[i - 1][j - 1] for i, j in problem.matches(True))
        assert math.isclose(found, reference.greatest_gain(chances), abs_tol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_consensus_of_two_sequences_gets_the_most_votes(seed):
    rng = np.random.default_rng(seed)
    places = np.int32([[*np.sort(rng.permutation(30)[:17]), *np.sort(rng.permutation(30)[:20])] for _ in range(6)])
    votes = (places[:, :17, None] == places[:, None, 17:]).sum(axis=0)
    path, ends = agree(np.array([0, 1, MERGE]), np.array([0, 17, 37]), np.ones(2), places)
    rows, columns = np.cumsum(path & LEFT > 0), np.cumsum(path & RIGHT > 0)
    assert (rows[-1], columns[-1], ends.tolist()) == (17, 20, [0, len(path)])
    assert votes[rows[path == BOTH] - 1, columns[path == BOTH] - 1].sum() == reference.greatest_gain(votes)
