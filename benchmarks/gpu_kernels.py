"""The rate of each search kernel on a GPU, beside gpubio's and HMMER's on one CPU core."""

import time
from statistics import median

import numpy as np
from pyhmmer import easel

from gpubio.alphabet import PROTEIN
from gpubio.search.tables import optimise, profile_set
from gpubio_kernels.search.arrays import FilterSettings, Sequences
from gpubio_kernels.search.cpu import filters as cpu_filters
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.gpu import layout
from gpubio_kernels.search.gpu.filters import filter_pairs
from gpubio_kernels.search.gpu.matrices import GpuMatrixWork
from gpubio_kernels.search.gpu.stages import Stages
from gpubio_kernels.search.matrices import LENGTH, PROFILE, make_jobs, row_count

TARGET_GCUPS = 8000  # of SSV on an H100
SHARES = {"MSV": 0.01, "bias": 0.043, "Viterbi": 0.028, "Forward": 0.004}  # of pairs that reach each, in real searches
CPU_CELLS = 1e10


def report(device, hmms, proteins, repeats):
    """`proteins` are arrays of codes."""

    def rate(cells, function, *arguments):
        """Billions of cells a second, by the median of several runs after one that compiles and uploads."""
        times = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            function(*arguments)
            device.synchronize()
            times.append(time.perf_counter() - start)
        return cells / median(times[1:] or times) / 1e9

    def row(name, gpu, cpu=None, note=""):
        print(f"{name:<44}{gpu:>10.4g}{'' if cpu is None else format(cpu, '.4g'):>10}  {note}".rstrip())

    profiles, sequences = profile_set(hmms, PROTEIN), _joined(proteins)
    nodes, cells = int(profiles.starts[-1]), int(profiles.starts[-1]) * len(sequences.residues)
    print(f"{f'Kernels, in GCUPS ({cells:.2g} cells)':<44}{'GPU':>10}{'one core':>10}")

    stages = _stages(device, profiles, sequences)
    few = proteins[:: max(1, round(cells / CPU_CELLS))]
    few_cells, ssv = nodes * sum(map(len, few)), rate(cells, stages.ssv)
    note = f"the core runs HMMER's; the target is {TARGET_GCUPS} on an H100"
    row("SSV, all profiles at once", ssv, _hmmer_ssv(hmms, few), note)
    by_length = sorted(hmms, key=lambda hmm: hmm.M)
    for index in sorted({int(place * (len(hmms) - 1)) for place in (0.25, 0.5, 0.9, 0.98, 1)}):
        alone, length = _stages(device, profile_set([by_length[index]], PROTEIN), sequences), by_length[index].M
        row(f"SSV, one profile of {length} nodes", rate(length * len(sequences.residues), alone.ssv))

    rng, lengths = np.random.default_rng(0), sequences.lengths[stages.targets.order]
    runs = {
        "MSV": lambda pairs: stages.msv(pairs, stages.scores(np.uint8)),
        "bias": lambda pairs: stages.bias(pairs, stages.scores(np.float32)),
        "Viterbi": stages.viterbi,
        "Forward": stages.forward,
    }

    if not stages.has_forward:
        del runs["Forward"]

    def from_the_start(run, pairs):
        for section in range(len(stages.profiles.section_sizes)):
            device.clear(pairs[3 * section + 2 : 3 * section + 3])
        run(pairs)

    for name in runs:
        share = SHARES[name]
        numbers = np.sort(rng.choice(stages.pair_count, int(share * stages.pair_count) + 1, replace=False))
        pairs = stages.list_of(numbers)
        covered = int(lengths[numbers // len(hmms)] @ profiles.lengths[numbers % len(hmms)])
        found = rate(covered, from_the_start, runs[name], pairs)
        row(f"{name}, {share:.1%} of pairs", found, note=f"{covered / found / (cells / ssv):.0%} of SSV's time")

    settings = FilterSettings()
    on_cpu = rate(few_cells, cpu_filters.filter_pairs, profiles, _joined(few), settings)
    row("all filters, one call", rate(cells, filter_pairs, device, profiles, sequences, settings), on_cpu)

    # The domain stage, on the whole sequences of true survivors. The core takes a sample of them.
    pairs = filter_pairs(device, profiles, sequences, settings).pairs
    pairs = pairs.take(np.lexsort((-sequences.lengths[pairs.sequence], pairs.profile)))
    gpu, cpu = GpuMatrixWork(device, profiles, sequences), CpuMatrixWork(profiles, sequences)
    whole = sequences.lengths[pairs.sequence]
    jobs = make_jobs(pairs.profile, sequences.starts[pairs.sequence], whole, whole)
    jobs, rates = jobs[gpu.divide(jobs)[0]], []
    for work, some in ((gpu, jobs), (cpu, jobs[:: len(jobs) // 100 + 1])):
        covered, null2 = (
            int(some[:, LENGTH] @ profiles.lengths[some[:, PROFILE]]),
            np.zeros(row_count(some), np.float32),
        )
        calls = (work.forward,), (work.regions, work.forward(some)[1]), (work.align, True), (work.split, 42, null2)
        rates.append([rate(covered, function, some, *rest) for function, *rest in calls])
    for name, *both in zip(("Forward", "decoding", "alignment", "sampling"), *rates, strict=True):
        row(f"domains: {name}, {len(jobs):,} jobs", *both)


def _joined(proteins):
    ordered = sorted(proteins, key=len)
    return Sequences(np.concatenate(ordered), np.cumsum([0, *map(len, ordered)]))


def _stages(device, profiles, sequences):
    targets = layout.resident_targets(device, sequences, len(PROTEIN.symbols))
    return Stages(device, layout.resident_profiles(device, profiles), targets)


def _hmmer_ssv(hmms, proteins):
    """The rate of HMMER's SSV on one long sequence, so that calls cost nothing."""
    residues = np.concatenate(proteins)[:90_000]
    sequence = easel.DigitalSequence(hmms[0].alphabet, name="joined", sequence=bytearray(residues))
    profiles = [optimise(hmm) for hmm in hmms]
    start = time.perf_counter()
    for profile in profiles:
        profile.ssv_filter(sequence)
    return sum(hmm.M for hmm in hmms) * len(residues) / (time.perf_counter() - start) / 1e9
