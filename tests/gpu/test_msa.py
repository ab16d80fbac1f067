"""Scores of sequence pairs on the GPU equal the reference's and the CPU's, and so do whole alignments."""

import numpy as np
import pytest

import gpubio
from gpubio_kernels.msa import reference
from gpubio_kernels.msa.cpu import pairs as cpu
from gpubio_kernels.msa.cpu.clustalw import pairs as clustalw
from gpubio_kernels.msa.cpu.clustalw.layout import CODES, PairCosts
from gpubio_kernels.msa.cpu.layout import PairScoring
from gpubio_kernels.msa.gpu import pairs
from tests.msa.samples import coded, each, evolve, ungapped

LENGTHS = [1, 2, 31, 32, 33, 63, 64, 65, 97]  # around strips and words
SCORING = PairScoring(np.int32(np.random.default_rng(1).integers(-6, 2, (21, 21)) + 8 * np.eye(21, dtype=int)), 7, 1)


def test_local_scores(every_device):
    rows, columns = coded([1, 33, 70], 21), coded(LENGTHS, 21)
    expected = [[reference.local_alignment(a, b, *SCORING)[0] for b in each(columns)] for a in each(rows)]
    np.testing.assert_array_equal(pairs.local_scores(every_device, rows, columns, SCORING), expected)


@pytest.mark.parametrize("codes", [1, 5, 21])
def test_common_lengths(device, codes):
    rows, columns = coded(LENGTHS, codes), coded(LENGTHS, codes, seed=1)
    expected = [[reference.common_length(a, b) for b in each(columns)] for a in each(rows)]
    np.testing.assert_array_equal(pairs.common_lengths(device, rows, columns), expected)


@pytest.mark.parametrize(("codes", "opening", "extension"), [(2, 3, 1), (4, 0, 1), (4, 6, 0), (CODES, 2, 1)])
def test_clustalw_identities(device, codes, opening, extension):
    """Few letters and small costs make many ties, which only ClustalW's own order settles."""
    rng, rows, columns = (
        np.random.default_rng(codes),
        coded([1, 15, 16, 17, 50], codes),
        coded([2, 16, 33, 49], codes, seed=1),
    )
    matrix = np.triu(rng.integers(-3, 2, (CODES, CODES)), 1)
    costs = PairCosts(
        np.int32(matrix + matrix.T + 5 * np.eye(CODES)), np.int32(opening + np.arange(99) // 20), extension
    )
    ranks = np.split(rng.permutation(9), [5])

    def expected(a, b):
        (_, a), (_, b) = sorted([a, b], key=lambda ranked: ranked[0])
        return reference.clustalw_identities(
            list(a), list(b), costs.matrix, int(costs.opens[min(len(a), len(b))]), extension
        )

    ranked = [list(zip(own, each(side), strict=True)) for own, side in zip(ranks, (rows, columns), strict=True)]
    found = pairs.clustalw_identities(device, rows, columns, costs, *ranks)
    np.testing.assert_array_equal(found, [[expected(a, b) for b in ranked[1]] for a in ranked[0]])
    within = rows, None, costs, ranks[0], ranks[0]
    np.testing.assert_array_equal(pairs.clustalw_identities(device, *within), clustalw.identities(*within))


def test_a_triangle_with_more_pairs_than_threads(device, monkeypatch):
    monkeypatch.setattr(pairs, "_SCRATCH_SHARE", 0)
    sequences = coded(list(range(1, 71)), 21)
    np.testing.assert_array_equal(pairs.common_lengths(device, sequences, None), cpu.common_lengths(sequences, None))
    found = pairs.local_scores(device, sequences, None, SCORING)
    np.testing.assert_array_equal(found, cpu.local_scores(sequences, None, SCORING))


def test_the_longest_column_fits_a_small_shared_memory(device, limit):
    limit(shared_memory=30 << 10)
    rows, columns = coded([40, 300], 5), coded([4096], 5, seed=1)
    np.testing.assert_array_equal(pairs.common_lengths(device, rows, columns), cpu.common_lengths(rows, columns))


@pytest.mark.parametrize(
    ("preset", "kernels"),
    [
        ("default", {"common_lengths"}),
        ("clustalw", {"clustalw_identities"}),
        ("accurate", {"common_lengths", "local_scores"}),
    ],
)
def test_whole_alignments(gpu, preset, kernels):
    sequences = ungapped(evolve(20, 70, change=0.3))
    on_gpu, on_cpu = (gpubio.align(sequences, preset=preset, device=place).compute() for place in ("gpu", "cpu"))
    assert set(gpu.launches) == kernels
    assert (dict(on_gpu), on_gpu.guide_tree.to_newick()) == (dict(on_cpu), on_cpu.guide_tree.to_newick())
