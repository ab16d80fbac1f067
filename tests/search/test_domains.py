"""Our domain stage against pyhmmer's, number for number."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio.alphabet import PROTEIN
from gpubio.search.tables import profile_set
from gpubio_kernels.search import reference
from gpubio_kernels.search.cpu import batches
from gpubio_kernels.search.scores import null_scores
from tests.search import samples


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.hits, theirs.hits, check_exact=True)
    pd.testing.assert_frame_equal(ours.domains, theirs.domains, check_exact=True)


def both_ways(hmms, texts, **options):
    sequences = {str(index): text for index, text in enumerate(texts)}
    ours, theirs = (
        gpubio.hmmsearch(hmms, sequences, alignments=True, exact=exact, **options).compute() for exact in (False, True)
    )
    assert_same(ours, theirs)
    return ours


@pytest.mark.parametrize("options", [{}, {"null2": False}, {"seed": 7}], ids=str)
def test_real_profiles_give_hmmers_bits(options):
    texts = [text for seed, hmm in enumerate(samples.REAL) for text in samples.relatives(seed, hmm, 12, 0.5)]
    hits = both_ways(samples.REAL, texts, **options).hits
    assert (hits.clustered > 0).sum() > 20
    assert (hits.domains > 1).sum() > 20


@pytest.mark.parametrize("nodes", [1, 2, 3, 5, 8, 9, 17, 33, 99, 100, 126])
def test_every_profile_length_gives_hmmers_bits(nodes):
    hmm = samples.built_profile(nodes)
    texts = [*samples.relatives(nodes, hmm, 15, 0.2), hmm.consensus * 9, hmm.consensus, f"W{hmm.consensus}WW"]
    domains = both_ways([hmm], texts, max=True, T=-1000, domT=-1000).domains
    assert domains.empty == (nodes == 1)  # HMMER finds no domain for a single node


def test_strong_repeats_that_outgrow_forwards_scales():
    hmm = samples.REAL[3]
    whole = hmm.consensus
    assert both_ways([hmm], [whole * 3, whole[:200] + whole, whole + whole[150:]]).hits.score.min() > 700


def test_large_matrices_run_one_at_a_time_to_the_same_result(monkeypatch):
    monkeypatch.setattr(batches, "_LARGE_CELLS", 15_000)
    hmm = samples.REAL[0]
    assert both_ways([hmm], samples.relatives(3, hmm, 30, 0.4)).hits.clustered.sum() > 3


def test_a_profile_with_impossible_steps_never_takes_them():
    hmm = samples.built_profile(64).copy()
    steps = np.asarray(hmm.transition_probabilities)
    steps[10:50, :3] = [1, 0, 0]
    assert not profile_set([hmm], PROTEIN).regular()[0]
    domains = gpubio.hmmsearch(
        hmm, {"gapped": hmm.consensus[:30] + "WW" + hmm.consensus[30:]}, alignments=True
    ).domains.compute()
    assert len(domains) and not domains.aligned_profile.str.contains(".", regex=False).any()


def test_a_target_too_long_for_hmmer_is_searched_whole():
    hmm, rng = samples.built_profile(17), np.random.default_rng(0)
    text = samples.random_protein(rng, 100_500, "AGSP") + hmm.consensus + samples.random_protein(rng, 300, "AGSP")
    found = gpubio.hmmsearch(hmm, {"long": text, "short": hmm.consensus}, exact=True).compute()
    domain = found.domains.set_index("sequence").loc["long"]
    assert (domain.ali_from, domain.ali_to, len(found.hits)) == (100_501, 100_517, 2)
    sequences = samples.digital([text])
    expected = reference.forward(profile_set([hmm], PROTEIN), 0, sequences.residues) - null_scores(sequences.lengths)[0]
    assert domain.sequence_score + domain.sequence_bias == pytest.approx(expected / np.log(2), abs=0.02)


@pytest.mark.parametrize("width", [16, 64])
def test_other_cpus_vector_widths_give_the_same_result(width, profile_file, sequence_file, tmp_path):
    script = (
        "import gpubio, sys; gpubio.hmmsearch(*sys.argv[1:3], alignments=True).domains.compute().to_pickle(sys.argv[3])"
    )
    command = [sys.executable, "-c", script, profile_file, sequence_file, tmp_path / "domains"]
    subprocess.run(command, check=True, env=os.environ | {"GPUBIO_VECTOR_BYTES": str(width)})
    expected = gpubio.hmmsearch(profile_file, sequence_file, alignments=True).domains.compute()
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "domains"), expected, check_exact=True)
