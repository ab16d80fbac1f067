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
from gpubio_kernels.search.matrices import LENGTH, PROFILE, make_jobs

TARGET_GCUPS = 5000  # of SSV on an H100
SHARES = {"MSV": 0.01, "bias": 0.043, "Viterbi": 0.028, "Forward": 0.004}  # of pairs that reach each, in real searches
TASK_CELLS, CPU_CELLS = 2e10, 1e10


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

    def from_the_start(run, pairs):
        device.clear(pairs[1:2])
        run(pairs)

    for name, share in SHARES.items():
        numbers = np.sort(rng.choice(stages.pair_count, int(share * stages.pair_count) + 1, replace=False))
        pairs = device.upload(np.array([len(numbers), 0, *numbers], np.uint32))
        covered = int(lengths[numbers // len(hmms)] @ profiles.lengths[numbers % len(hmms)])
        found = rate(covered, from_the_start, runs[name], pairs)
        row(f"{name}, {share:.1%} of pairs", found, note=f"{covered / found / (cells / ssv):.0%} of SSV's time")

    settings = FilterSettings()
    on_cpu = rate(few_cells, cpu_filters.filter_pairs, profiles, _joined(few), settings)
    row("all filters, one call", rate(cells, filter_pairs, device, profiles, sequences, settings), on_cpu)
    task = _joined(proteins[:: max(1, round(cells / TASK_CELLS))])
    in_task = rate(nodes * len(task.residues), filter_pairs, device, profiles, task, settings)
    row("all filters, a task's worth on one stream", in_task)

    # The domain stage, on the whole sequences of true survivors.
    pairs = filter_pairs(device, profiles, task, settings).pairs
    pairs = pairs.take(np.lexsort((-task.lengths[pairs.sequence], pairs.profile)))
    whole = task.lengths[pairs.sequence]
    jobs = make_jobs(pairs.profile, task.starts[pairs.sequence], whole, whole)
    covered = int(jobs[:, LENGTH] @ profiles.lengths[jobs[:, PROFILE]])
    works = GpuMatrixWork(device, profiles, task), CpuMatrixWork(profiles, task)
    row(f"domains: Forward, {len(jobs)} jobs", *(rate(covered, work.forward, jobs) for work in works))
    row("domains: Backward and decoding", *(rate(covered, work.decode, jobs, work.forward(jobs)[1]) for work in works))
    row("domains: alignment", *(rate(covered, work.align, jobs, True) for work in works))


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
