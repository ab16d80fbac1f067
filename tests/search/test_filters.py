"""Each filter against the plain reference, and against HMMER."""

import functools
import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pyhmmer import plan7

from gpubio.alphabet import PROTEIN
from gpubio.search.tables import optimise, profile_set
from gpubio_kernels.search import reference, scores
from gpubio_kernels.search.arrays import FilterSettings
from gpubio_kernels.search.cpu import bias, msv, ssv, viterbi, viterbi_bound
from gpubio_kernels.search.cpu.domains import pass_forward
from gpubio_kernels.search.cpu.filters import filter_pairs
from gpubio_kernels.search.cpu.forward_bound import forward_bounds
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.cpu.viterbi_bound import viterbi_bounds
from gpubio_kernels.search.matrices import make_jobs
from tests.search import samples


# Around the edges of a lane, a register and a tile, alone and side by side on one ribbon.
@pytest.fixture(scope="module", params=[(1,), (2, 5, 10, 11), (16, 17, 31, 33), (126,), (255,), (64, 383)], ids=str)
def case(request):
    hmms = [samples.built_profile(nodes) for nodes in request.param]
    texts = [text[:130] for hmm in hmms for text in samples.relatives(hmm.M, hmm, 8 // len(hmms))]
    texts += ["W", hmms[-1].consensus[-40:] + hmms[0].consensus[:40], "MKV*" + hmms[0].consensus[:9] + "*"]
    profiles, sequences = profile_set(hmms, PROTEIN), samples.digital(texts)
    return hmms, texts, profiles, sequences, samples.every_pair(profiles, sequences)


def plainly(score, profiles, sequences, pairs):
    spans = np.split(sequences.residues, sequences.starts[1:-1])
    return np.array([score(profiles, profile, spans[sequence]) for profile, sequence in zip(*pairs, strict=True)])


def forward_scores(profiles, sequences, pairs):
    lengths = sequences.lengths[pairs.sequence]
    jobs = make_jobs(pairs.profile, sequences.starts[pairs.sequence], lengths, lengths)
    return CpuMatrixWork(profiles, sequences).forward(jobs)[0]


@pytest.mark.parametrize("skip", [False, True])
def test_ssv_equals_the_reference(case, skip, monkeypatch):
    monkeypatch.setattr(ssv, "SKIP_MAXIMA", skip)
    *_, profiles, sequences, _ = case
    pairs, gains = ssv.promising_pairs(profiles, sequences, np.full(len(profiles), -np.inf))
    assert len(set(zip(*pairs, strict=True))) == len(gains) == len(profiles) * len(sequences)
    np.testing.assert_array_equal(
        gains.clip(max=128), plainly(reference.ssv_gain, profiles, sequences, pairs).clip(max=128)
    )


def test_msv_equals_the_reference(case):
    np.testing.assert_array_equal(msv.msv(*case[2:]), plainly(reference.msv, *case[2:]))


def test_msv_from_ssv_equals_hmmer(case):
    hmms, texts, profiles, sequences, _ = case
    pairs, gains = ssv.promising_pairs(profiles, sequences, np.full(len(profiles), -np.inf))
    raw = msv.msv_from_gains(profiles, sequences, pairs, gains)
    ours = scores.msv_nats(raw, scores.msv_move_costs(sequences.lengths[pairs.sequence]))
    theirs, targets = [optimise(hmm) for hmm in hmms], samples.block(texts)
    for profile, sequence, score in zip(*pairs, ours, strict=True):
        theirs[profile].L = len(texts[sequence])
        assert score == theirs[profile].msv_filter(targets[sequence])


def test_bias_equals_the_reference(case):
    expected = plainly(reference.bias, *case[2:])
    np.testing.assert_allclose(bias.exact(*case[2:]), expected, atol=1e-4)
    np.testing.assert_allclose(bias.estimate(*case[2:]), expected, atol=1e-4)


def test_viterbi_equals_the_reference(case):
    np.testing.assert_array_equal(viterbi.viterbi(*case[2:]), plainly(reference.viterbi, *case[2:]))


def test_forward_equals_the_reference(case):
    np.testing.assert_allclose(forward_scores(*case[2:]), plainly(reference.forward, *case[2:]), atol=2e-4)


@functools.cache
def near_thresholds():
    """Real profiles, gappy ones and one with impossible steps, against unrelated proteins and faint relatives."""
    gappy, gapless = samples.built_profile(255).copy(), samples.built_profile(383).copy()
    rng, steps = np.random.default_rng(0), np.asarray(gappy.transition_probabilities)
    for columns in (slice(0, 3), slice(3, 5), slice(5, 7)):
        steps[1:-1:3, columns] = rng.dirichlet([0.5] * (columns.stop - columns.start), len(steps[1:-1:3]))
    np.asarray(gapless.transition_probabilities)[10:50, :3] = [1, 0, 0]
    hmms = [*samples.REAL, samples.built_profile(383), gappy, gapless]
    texts = [text for seed, hmm in enumerate(hmms) for text in samples.relatives(seed, hmm, 12, 0.85)]
    texts += [*list(samples.PROTEOME.values())[:60], "W", "*", "XBZ" * 9, *(hmm.consensus for hmm in hmms)]
    profiles, sequences = profile_set(hmms, PROTEIN), samples.digital(texts)
    return profiles, sequences, samples.every_pair(profiles, sequences)


def test_no_depth_or_skipping_of_maxima_loses_a_diagonal(monkeypatch):
    """Short stretches of consensus end in every row of four, and at every node, so also at each tile's edge."""
    profiles, sequences, _ = near_thresholds()
    consensus = "".join(hmm.consensus for hmm in samples.REAL)
    stretches = ["G" * (at % 7 % 4) + consensus[at : at + 8 + at % 5] + "PGPG" for at in range(len(consensus))]
    least, choices = scores.thresholds(profiles, FilterSettings()).msv, list(product((False, True), ssv.DEPTHS))
    for targets in (sequences, samples.digital(stretches)):
        found = []
        for skip, depth in choices:
            monkeypatch.setattr(ssv, "SKIP_MAXIMA", skip)
            monkeypatch.setattr(ssv, "DEPTHS", [depth])
            pairs, gains = ssv.promising_pairs(replace(profiles), targets, least)
            found.append(sorted(zip(*pairs, gains, strict=True)))
        assert all(each == found[0] for each in found) and len(found[0]) > 100


def test_bounds_hold_at_every_length(case, monkeypatch):
    monkeypatch.setattr(viterbi_bound, "_LEAST_FILL", 0.0)
    assert (viterbi_bounds(*case[2:]) >= viterbi.viterbi(*case[2:])).all()
    assert not (forward_bounds(*case[2:]) < forward_scores(*case[2:])).any()


def test_a_few_long_sequences_are_left_to_viterbi_and_the_many_short_ones_get_a_bound():
    rng, profiles = np.random.default_rng(0), profile_set([samples.built_profile(60)], PROTEIN)
    lengths = np.array([4000, 3000, *[200] * (2 * viterbi_bound.LANES), 20])
    sequences = samples.digital(["".join(rng.choice(list("PGSTNQ"), length)) for length in lengths])
    pairs = samples.every_pair(profiles, sequences)

    bounded = viterbi_bounds(profiles, sequences, pairs) < scores.VITERBI_OVERFLOW

    assert bounded.tolist() == (sequences.lengths[pairs.sequence] == 200).tolist()


def test_the_viterbi_bound_holds_and_is_close(monkeypatch):
    monkeypatch.setattr(viterbi_bound, "_LEAST_FILL", 0.0)
    bounds, exact = viterbi_bounds(*near_thresholds()), viterbi.viterbi(*near_thresholds())
    bounded = bounds < scores.VITERBI_OVERFLOW
    assert (bounds >= exact).all()
    assert bounded.mean() > 0.85
    assert np.median((bounds - exact)[bounded]) < 750  # 1.5 bits


def test_the_forward_bound_holds_and_is_close():
    bounds, exact = forward_bounds(*near_thresholds()), forward_scores(*near_thresholds())
    assert not (bounds < exact).any()
    bounded = np.isfinite(bounds)
    assert bounded.mean() > 0.8 and np.median(bounds[bounded] - exact[bounded]) < 0.5


def test_the_forward_bound_drops_most_pairs_that_fail_and_none_that_pass():
    profiles, sequences, _ = near_thresholds()
    settings, work = FilterSettings(0.3, 0.1, 1e-4), CpuMatrixWork(profiles, sequences)
    tried = filter_pairs(profiles, sequences, settings._replace(forward=1)).pairs
    passed = next(pass_forward(profiles, sequences, tried, settings, work))[0]
    tried, passed, kept = (
        set(zip(*pairs, strict=True)) for pairs in (tried, passed, filter_pairs(profiles, sequences, settings).pairs)
    )
    assert passed <= kept <= tried and len(kept - passed) < len(tried - passed) / 2


def hmmer_counts(hmm, texts, **options):
    state = plan7.Pipeline(samples.AMINO, **options).search_hmm(hmm, samples.block(texts)).__getstate__()["pipeline"]
    return [state[f"n_past_{stage}"] for stage in ("msv", "bias", "vit", "fwd")]


@pytest.mark.parametrize("stage", ["bias", "viterbi", "forward"])
def test_scores_equal_hmmers(stage):
    """HMMER shows these scores only by what passes, so each is bracketed by two thresholds."""
    hmm = samples.REAL[3]
    profiles, (msv_mu, slope, viterbi_mu, _, tau, _) = profile_set([hmm], PROTEIN), hmm.evalue_parameters.as_vector()
    checked = 0
    favourite = PROTEIN.canonical[profiles.bias_odds[0, :20].argmax()]
    for text in samples.relatives(1, hmm, 60, 0.87):
        text += favourite * 40 * (stage == "bias")
        one = (profiles, samples.digital([text]), samples.every_pair([0], [0]))
        lengths, against = one[1].lengths, bias.exact(*one)
        ungapped = scores.bits(scores.msv_nats(msv.msv(*one), scores.msv_move_costs(lengths)), against)[0] - msv_mu
        gapped = scores.viterbi_nats(viterbi.viterbi(*one), scores.viterbi_move_scores(lengths))
        if stage == "bias":
            over, option, at, applies = ungapped, "F1", 1, against[0] > scores.null_scores(lengths)[0] + 0.01
        elif stage == "viterbi":
            over, option, at = scores.bits(gapped, against)[0] - viterbi_mu, "F2", 2
            applies = over > ungapped + 0.01
        else:
            over, option, at, applies = scores.bits(forward_scores(*one), against)[0] - tau, "F3", 3, True
        if applies and 0.01 < over < 20:
            for nudge, passes in ((-2e-5, 1), (2e-5, 0)):
                tail = math.exp(-slope * (float(over) + nudge))
                threshold = {"F1": 1, "F2": 1, "F3": 1, option: tail if stage == "forward" else -math.expm1(-tail)}
                assert hmmer_counts(hmm, [text], **threshold)[at] == passes
            checked += 1
    assert checked >= 5


@pytest.mark.parametrize(
    "settings", [FilterSettings(), FilterSettings(0.3, 0.02, bias=False), FilterSettings(1e-4, 1e-9)]
)
def test_as_many_pairs_pass_each_filter_as_in_hmmer(settings):
    texts = [*samples.PROTEOME.values(), "", "*", "Q" * 900, *samples.targets().values()]
    found = filter_pairs(profile_set(samples.REAL, PROTEIN), samples.digital(texts), settings._replace(forward=1))
    options = {"F1": settings.msv, "F2": settings.viterbi, "F3": 0, "bias_filter": settings.bias}
    assert found.passed_by_profile.tolist() == [hmmer_counts(hmm, texts, **options)[:3] for hmm in samples.REAL]
    np.testing.assert_array_equal(
        found.passed_by_sequence[:, 2], np.bincount(found.pairs.sequence, minlength=len(texts))
    )
