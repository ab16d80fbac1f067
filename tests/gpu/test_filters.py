"""Each filter kernel against the plain reference, and the whole cascade against the CPU's."""

import dataclasses

import numpy as np
import pytest

from gpubio_kernels.gpu.device import OutOfDeviceMemory
from gpubio_kernels.search import reference, scores
from gpubio_kernels.search.arrays import FilterSettings, Pairs
from gpubio_kernels.search.cpu import bias as cpu_bias
from gpubio_kernels.search.cpu import filters as cpu_filters
from gpubio_kernels.search.gpu import layout
from gpubio_kernels.search.gpu.filters import filter_pairs, least_nats
from gpubio_kernels.search.gpu.stages import Stages
from tests.gpu.emulator import Emulator
from tests.gpu.search_data import hmm_of_length, profiles_of, proteome, read_hmms, relative, relatives, sequences_of

# Both sides of each change of depth, and profiles of three and of ten tiles.
LENGTHS = [1, 5, 64, 65, 128, 129, 192, 193, 256, 257, 384, 385, 512, 513, 2400]


class AllPairs:
    """Every profile against every sequence, with scores as (sequence, profile) arrays in the host's order."""

    def __init__(self, device, hmms, arrays):
        self.device, self.arrays = device, arrays
        self.profiles, self.sequences = profiles_of(hmms), sequences_of(arrays)
        targets = layout.resident_targets(device, self.sequences, len(self.profiles.odds))
        self.stages = Stages(device, layout.resident_profiles(device, self.profiles), targets)

    def listed(self):
        return self.stages.list_of(np.arange(self.stages.pair_count))

    def fetched(self, values):
        return self.device.download(values)[np.argsort(self.stages.targets.order)]

    def expected(self, score):
        return np.array([[score(self.profiles, p, each) for p in range(len(self.profiles))] for each in self.arrays])


@pytest.mark.parametrize("depth", layout.SSV_DEPTHS)
def test_ssv_equals_the_reference(every_device, depth, monkeypatch):
    if layout.ssv_table_bytes(30, depth) > every_device.specification.shared_memory:
        pytest.skip("the device never uses this depth")
    monkeypatch.setattr(layout, "SSV_DEPTHS", (depth,))
    rng = np.random.default_rng(depth)
    hmms = [hmm_of_length(nodes) for nodes in (1, 5, depth - 1, depth, 64 * depth - 1, 64 * depth, 2400)]
    hmms += read_hmms("RREFam.hmm")[:3]
    arrays = [np.array([], int), *(rng.integers(29, size=length) for length in range(1, 6))]
    arrays += [each for hmm in hmms for each in relatives(rng, hmm, 1, 25)]
    # Diagonals that cross from tile to tile, in every position within a word, and one that saturates.
    longest = np.asarray(hmms[6].match_emissions)[1:].argmax(axis=1)
    arrays += [longest[128 * depth - before :][:12] for before in range(1, 6)] + [longest[64 * depth - 40 :][:80]]
    pairs = AllPairs(every_device, hmms, arrays)

    gains = pairs.fetched(pairs.stages.ssv())

    np.testing.assert_array_equal(gains, pairs.expected(reference.ssv_gain).clip(max=255))
    assert gains.max() == 255


def test_tiles_are_packed_tightly_and_without_overlap():
    sizes = np.random.default_rng(0).geometric(1 / 14, 500)
    sizes[:3] = 64, 65, 200

    places, chains = layout.pack_tiles(sizes)

    order = np.argsort(places)
    assert (places[order][1:] >= (places + sizes)[order][:-1]).all()
    chain = np.searchsorted(64 * chains, [places, places + sizes - 1], "right")
    assert (chain[0] == chain[1]).all()
    assert (np.diff(np.diff(chains)) <= 0).all()
    assert sizes.sum() > 0.97 * 64 * chains[-1]


def check_scores(device, hmms, arrays):
    pairs = AllPairs(device, hmms, arrays)
    stages = pairs.stages

    msv = pairs.fetched(stages.msv(pairs.listed(), stages.scores(np.uint8)))
    viterbi = pairs.fetched(stages.viterbi(pairs.listed()))

    np.testing.assert_array_equal(msv, pairs.expected(reference.msv))
    np.testing.assert_array_equal(viterbi, pairs.expected(reference.viterbi))
    if stages.has_forward:
        forward = pairs.fetched(stages.forward(pairs.listed()))
        np.testing.assert_allclose(forward, pairs.expected(reference.forward), atol=1e-4, rtol=1e-5)
    return msv, viterbi


@pytest.mark.parametrize("nodes", LENGTHS)
def test_msv_viterbi_and_forward_equal_the_reference(device, nodes):
    rng, hmm = np.random.default_rng(nodes), hmm_of_length(nodes)
    consensus = np.asarray(hmm.match_emissions)[1:].argmax(axis=1)
    # A deletion across lanes, and in a long profile across tiles, with too few matches to overflow.
    middle = min(nodes // 2, 256)
    deleting = np.concatenate([consensus[max(middle - 32, 0) :][:12], consensus[middle + 20 :][:12]])

    check_scores(device, [hmm], [np.array([3]), consensus[-9:], deleting, *relatives(rng, hmm, 4, 24)])


def test_scores_of_real_profiles_equal_the_reference_up_to_overflow(every_device):
    rng, hmms = np.random.default_rng(1), [*read_hmms("PF02826.hmm", "Thioesterase.hmm"), *read_hmms("RREFam.hmm")[:1]]
    arrays = [relative(rng, hmms[0], 120, 0.9), *(each for hmm in hmms for each in relatives(rng, hmm, 2, 30))]

    msv, viterbi = check_scores(every_device, hmms, arrays)

    assert (msv.max(), viterbi.max()) == (scores.MSV_OVERFLOW, scores.VITERBI_OVERFLOW)


def test_dna_scores_equal_the_reference(device):
    [hmm] = read_hmms("bmyD.hmm")

    check_scores(device, [hmm], relatives(np.random.default_rng(2), hmm, 4, 30))


def test_bias_scores_have_the_bits_of_the_cpus(exact_device):
    hmms = [*read_hmms("LuxC.hmm", "RREFam.hmm", "Thioesterase.hmm2"), hmm_of_length(1)]
    pairs = AllPairs(exact_device, hmms, [np.array([0]), np.full(3000, 9), *proteome()[:150]])

    nats = pairs.fetched(pairs.stages.bias(pairs.listed(), pairs.stages.scores(np.float32)))

    sequence, profile = np.indices(nats.shape, np.int32).reshape(2, -1)
    np.testing.assert_array_equal(
        nats.ravel(), cpu_bias.exact(pairs.profiles, pairs.sequences, Pairs(profile, sequence))
    )
    assert nats[5, 0] == pytest.approx(reference.bias(pairs.profiles, 0, pairs.arrays[5]), abs=1e-3)


@pytest.fixture(scope="module")
def search():
    rng = np.random.default_rng(3)
    hmms = [*read_hmms("PF02826.hmm", "RREFam.hmm")[:6], hmm_of_length(5), hmm_of_length(1100)]
    arrays = [np.array([], int), *(each[:90] for each in proteome()[:60])]
    arrays += [each for hmm in hmms for each in relatives(rng, hmm, 10, 60)]
    return profiles_of(hmms), sequences_of(arrays)


def as_set(pairs):
    return set(zip(pairs.profile.tolist(), pairs.sequence.tolist(), strict=True))


def assert_same_candidates(found, expected):
    assert len(found.pairs.profile) == len(expected.pairs.profile)
    assert as_set(found.pairs) == as_set(expected.pairs)
    np.testing.assert_array_equal(found.passed_by_profile, expected.passed_by_profile, strict=True)
    np.testing.assert_array_equal(found.passed_by_sequence, expected.passed_by_sequence, strict=True)


NO_FORWARD = FilterSettings(forward=1)


@pytest.mark.parametrize(
    "settings",
    [NO_FORWARD, NO_FORWARD._replace(bias=False), FilterSettings(0.3, 0.05, 1), FilterSettings(1, 1, 1, bias=False)],
)
@pytest.mark.parametrize("weak", [False, True], ids=["exact", "weak"])
def test_the_cascade_passes_the_same_pairs_as_the_cpu(device, limit, search, settings, weak):
    if weak and device.specification.api == "cuda":
        pytest.skip("every CUDA card has doubles")
    if weak:
        limit(exact_floats=False, shared_memory=16 << 10)

    found = filter_pairs(device, *search, settings)

    assert_same_candidates(found, cpu_filters.filter_pairs(*search, settings))
    past_msv, _, past_viterbi = found.passed_by_profile.sum(axis=0)
    assert past_viterbi > 20
    assert past_msv > past_viterbi or settings.msv == 1


@pytest.mark.cuda
def test_forward_drops_the_pairs_that_clearly_fail_and_no_others(device, search):
    (profiles, sequences), settings = search, FilterSettings(forward=1e-6)
    before = cpu_filters.filter_pairs(profiles, sequences, NO_FORWARD).pairs
    residues = np.split(sequences.residues, sequences.starts[1:-1])
    nats = np.array([reference.forward(profiles, p, residues[s]) for p, s in zip(*before, strict=True)], np.float32)
    excess = scores.bits(nats, cpu_bias.exact(profiles, sequences, before))
    excess -= scores.thresholds(profiles, settings).forward[before.profile]

    kept = as_set(filter_pairs(device, profiles, sequences, settings).pairs)

    assert set() < as_set(before.take(excess >= 0)) <= kept <= as_set(before.take(excess > -0.1)) < as_set(before)


@pytest.mark.parametrize("arrays", [[], [[]], [[], []]])
def test_no_residues_give_no_candidates(device, search, arrays):
    found = filter_pairs(device, search[0], sequences_of(arrays), FilterSettings(1, 1, 1))

    assert (len(found.pairs.profile), found.passed_by_profile.sum(), len(found.passed_by_sequence)) == (
        0,
        0,
        len(arrays),
    )


def test_thresholds_in_nats_part_the_floats_where_those_in_bits_do():
    bits = np.array([*np.random.default_rng(0).normal(0, 10, 5000), 0])
    nats, zero = least_nats(bits), np.float32(0)

    assert scores.passes(nats, zero, bits).all()
    assert not scores.passes(np.nextafter(nats, -np.inf), zero, bits).any()
    assert least_nats(np.array([-np.inf, np.inf])).tolist() == [-np.inf, np.inf]


def test_tables_and_sequences_go_up_once(device, search, monkeypatch):
    filter_pairs(device, *search, NO_FORWARD)
    upload, sizes = device.upload, []
    monkeypatch.setattr(device, "upload", lambda values: sizes.append(values.nbytes) or upload(values))

    filter_pairs(device, *(dataclasses.replace(each) for each in search), NO_FORWARD)

    assert sizes == [len(search[0]) * 4 * 4]  # the thresholds


def test_a_device_that_is_nearly_full_splits_the_work_and_then_gives_up(search, monkeypatch):
    emulator = Emulator(memory=32 << 20)
    with emulator.stream():
        expected = filter_pairs(emulator, *search, NO_FORWARD)
        ballast = [emulator.empty(emulator.free_memory() - 105_000, np.uint8)]
        ssv, batches = Stages.ssv, []
        monkeypatch.setattr(Stages, "ssv", lambda stages: batches.append(stages.shape[0]) or ssv(stages))

        assert_same_candidates(filter_pairs(emulator, *search, NO_FORWARD), expected)
        assert len(batches) >= 3

        ballast.append(emulator.empty(emulator.free_memory() - 1000, np.uint8))
        with pytest.raises(OutOfDeviceMemory):
            filter_pairs(emulator, *search, NO_FORWARD)
