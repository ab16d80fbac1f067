"""The domain stage's matrix work has the CPU's bits, which are HMMER's."""

import numpy as np
import pytest

from gpubio_kernels.gpu.device import OutOfDeviceMemory
from gpubio_kernels.search import reference
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.gpu import matrices
from gpubio_kernels.search.gpu.matrices import GpuMatrixWork
from gpubio_kernels.search.matrices import DELETE, INSERT, LENGTH, MATCH, ROW, STATE_SHIFT, make_jobs, row_count
from tests.gpu.emulator import Emulator
from tests.gpu.search_data import hmm_of_length, profiles_of, read_hmms, relative, relatives, sequences_of


def problem(hmms, arrays_by_profile):
    """Profiles, sequences, and a job for each sequence against its own profile."""
    ordered = [sorted(arrays, key=len, reverse=True) for arrays in arrays_by_profile]
    sequences = sequences_of([each for arrays in ordered for each in arrays])
    owners = np.repeat(np.arange(len(hmms)), [len(arrays) for arrays in ordered])
    return (
        profiles_of(hmms),
        sequences,
        make_jobs(owners, sequences.starts[:-1], sequences.lengths, sequences.lengths + 50),
    )


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(found.view(np.uint32), expected.view(np.uint32), strict=True)


def assert_same_alignments(found, expected):
    """Returns the alignments' columns."""
    for field in set(expected.summaries.dtype.names) - {"first_column"}:
        np.testing.assert_array_equal(found.summaries[field], expected.summaries[field], field, strict=True)
    aligned = expected.summaries["hmm_from"] > 0
    assert_same_bits(found.null2[aligned], expected.null2[aligned])
    ours, theirs = (
        np.concatenate([each.columns[one["first_column"] :][: one["columns"]] for one in each.summaries])
        for each in (found, expected)
    )
    np.testing.assert_array_equal(ours, theirs, strict=True)
    return ours


def assert_same_envelopes(gpu, cpu, jobs, seed=42):
    null2 = np.zeros((2, row_count(jobs)), np.float32)
    found, expected = gpu.split(jobs, seed, null2[0]), cpu.split(jobs, seed, null2[1])
    np.testing.assert_array_equal(found[np.argsort(found[:, 0], kind="stable")], expected, strict=True)
    assert_same_bits(*null2)
    return found


def check(device, profiles, sequences, jobs):
    sampled = device.specification.name != "emulator" or profiles.lengths.max() < 99  # it is slow at that
    gpu, cpu = GpuMatrixWork(device, profiles, sequences), CpuMatrixWork(profiles, sequences)

    (scores, rows), (cpu_scores, cpu_rows) = gpu.forward(jobs), cpu.forward(jobs)
    assert_same_bits(scores, cpu_scores)

    some = jobs[np.arange(len(jobs)) != 1]
    own = some[gpu.divide(some)[0]]
    owned = np.concatenate([job[ROW] + np.arange(job[LENGTH] + 1) for job in own])
    assert_same_bits(device.download(gpu.decode(own, rows)[1])[owned], cpu.decode(own, cpu_rows)[owned])
    for found, expected in zip(gpu.regions(some, rows), cpu.regions(some, cpu_rows), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)

    assert_same_envelopes(gpu, cpu, some if sampled else some[-1:])
    return assert_same_alignments(gpu.align(jobs, True), cpu.align(jobs, True))


# Around two vectors and the unrolling of loops.
@pytest.mark.parametrize("nodes", [1, 5, 8, 9, 13, 17, 21, 65, 769])
def test_every_shape_of_profile_has_the_cpus_bits(exact_device, nodes):
    rng, hmm = np.random.default_rng(nodes), hmm_of_length(nodes)
    consensus = np.asarray(hmm.match_emissions)[1:].argmax(axis=1)
    # Deletions that cross from one of HMMER's four lanes to the next, and through whole lanes.
    crossing = np.concatenate([consensus[max(nodes // 4 - 17, 0) :][:15], consensus[nodes // 4 + 3 :][:15]])
    ends = np.concatenate([consensus[:8], consensus[-8:]])

    check(
        exact_device,
        *problem([hmm], [[np.array([4]), crossing, ends, *relatives(rng, hmm, 4 if nodes < 99 else 1, 30)]]),
    )


def test_real_profiles_have_the_cpus_bits(exact_device):
    rng, hmms = np.random.default_rng(0), [*read_hmms("PF02826.hmm", "LuxC.hmm"), *read_hmms("RREFam.hmm")[:4]]
    arrays = [[relative(rng, hmm, 130, 0.9), *relatives(rng, hmm, 4)] for hmm in hmms]

    columns = check(exact_device, *problem(hmms, arrays))

    assert set(columns >> STATE_SHIFT) == {MATCH, INSERT, DELETE}


def test_dna_has_the_cpus_bits(exact_device):
    [hmm] = read_hmms("bmyD.hmm")

    check(exact_device, *problem([hmm], [relatives(np.random.default_rng(1), hmm, 4, 40)]))


def test_repeats_that_strain_the_scaling_have_the_cpus_bits(exact_device):
    hmm = hmm_of_length(65)
    consensus = np.asarray(hmm.match_emissions)[1:].argmax(axis=1)
    # Aligned as one hit, Backward outgrows Forward's scales, and the weaker copy underflows.
    repeats = [
        np.tile(consensus, 3),
        np.concatenate([consensus[:45], consensus]),
        np.concatenate([consensus, consensus[:45]]),
    ]

    check(exact_device, *problem([hmm], [[*repeats, np.concatenate([consensus[30:], consensus[:55]])]]))


@pytest.mark.parametrize("seed", [1, 42, 2**31 - 1])
def test_regions_of_many_weak_domains_split_as_on_the_cpu(exact_device, seed):
    rng, hmm = np.random.default_rng(seed), hmm_of_length(21)
    regions = [np.concatenate(relatives(rng, hmm, count, 21)) for count in (2, 4, 5)]
    profiles, sequences, jobs = problem([hmm], [regions])

    works = GpuMatrixWork(exact_device, profiles, sequences), CpuMatrixWork(profiles, sequences)
    assert len(assert_same_envelopes(*works, jobs, seed)) > len(jobs)


@pytest.mark.parametrize(("name", "value"), [("GIANT_VECTORS", 17 * 100), ("_RESIDUES_PER_DOMAIN", 1000)])
def test_the_cpu_takes_giant_jobs_and_regions_with_too_many_domains(exact_device, monkeypatch, name, value):
    monkeypatch.setattr(matrices, name, value)
    hmm = hmm_of_length(65)
    consensus = np.asarray(hmm.match_emissions)[1:].argmax(axis=1)

    check(exact_device, *problem([hmm], [[np.tile(consensus, 3), np.tile(consensus, 2), consensus, consensus[9:]]]))


def test_forward_equals_the_reference(exact_device):
    [hmm] = read_hmms("PF02826.hmm")
    residues = relatives(np.random.default_rng(2), hmm, 2, 60)[1]
    profiles, sequences = profiles_of([hmm]), sequences_of([residues])
    jobs = make_jobs(np.array([0]), np.array([0]), sequences.lengths, sequences.lengths)

    scores, _ = GpuMatrixWork(exact_device, profiles, sequences).forward(jobs)

    assert scores[0] == pytest.approx(reference.forward(profiles, 0, residues), abs=1e-3)


def test_no_jobs_give_empty_results(exact_device):
    profiles, sequences, jobs = problem([hmm_of_length(5)], [[np.array([1])]])
    work = GpuMatrixWork(exact_device, profiles, sequences)

    assert len(work.forward(jobs[:0])[0]) == 0
    assert [len(part) for part in work.align(jobs[:0], True)] == [0, 0, 0]
    assert len(work.align(jobs, False).columns) == 0


def test_matrices_are_computed_in_batches_that_fit():
    hmm = hmm_of_length(129)
    profiles, sequences, jobs = problem([hmm], [relatives(np.random.default_rng(3), hmm, 12, 30)])
    emulator = Emulator(memory=16 << 20)
    with emulator.stream():
        work = GpuMatrixWork(emulator, profiles, sequences)
        ballast = [emulator.empty(emulator.free_memory() - 400_000, np.uint8)]

        assert_same_alignments(work.align(jobs, True), CpuMatrixWork(profiles, sequences).align(jobs, True))

        ballast.append(emulator.empty(250_000, np.uint8))
        with pytest.raises(OutOfDeviceMemory):
            work.align(jobs, True)
