"""Each stage's rate and share in a search on one thread, and HMMER's SSV rate beside ours."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from pyhmmer import easel

import gpubio
from gpubio.search.tables import optimise
from gpubio.search.warm import warm
from gpubio_kernels.search.cpu import bias, filters, msv
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.matrices import LENGTH, PROFILE


def _pair_cells(profiles: Any, sequences: Any, pairs: Any) -> int:
    return profiles.lengths[pairs.profile] @ sequences.lengths[pairs.sequence]


def _job_cells(work: Any, jobs: Any, *_: Any) -> int:
    return work.profiles.lengths[jobs[:, PROFILE]] @ jobs[:, LENGTH]


# Each stage's function, and the cells of one call of it.
STAGES: dict[str, tuple[Any, str, Callable[..., int]]] = {
    "SSV": (filters, "promising_pairs", lambda profiles, sequences, _: profiles.starts[-1] * len(sequences.residues)),
    "MSV reruns": (msv, "msv", _pair_cells),
    "bias (a cell is a residue)": (
        bias,
        "estimate",
        lambda _, sequences, pairs: sequences.lengths[pairs.sequence].sum(),
    ),
    "Viterbi": (filters, "viterbi", _pair_cells),
    "Forward": (CpuMatrixWork, "forward", _job_cells),
    "Backward and decoding": (CpuMatrixWork, "decode", _job_cells),
    "sampling and clustering": (CpuMatrixWork, "split", _job_cells),
    "envelopes and alignments": (CpuMatrixWork, "align", _job_cells),
}


def report(profiles: Path, sequences: Path) -> None:
    seconds: Counter[str] = Counter()
    cells: Counter[str] = Counter()

    def timed(name: str, function: Callable[..., Any], count: Callable[..., int]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start = time.thread_time()
            result = function(*args)
            seconds.update({name: time.thread_time() - start})
            cells.update({name: int(count(*args))})
            return result

        return call

    warm()
    with ExitStack() as patches:
        for name, (owner, function, count) in STAGES.items():
            patches.enter_context(mock.patch.object(owner, function, timed(name, getattr(owner, function), count)))
        start = time.thread_time()
        gpubio.hmmsearch(profiles, sequences, device="cpu", alignments=True).compute(scheduler="sync")
        total = time.thread_time() - start
    for name in STAGES:
        print(
            f"{name:30}{seconds[name]:6.1f} s{seconds[name] / total:6.0%}{cells[name] / seconds[name] / 1e9:9.2f} GCUPS"
        )
    rest = total - seconds.total()
    print(f"{'reading, tables and the rest':30}{rest:6.1f} s{rest / total:6.0%}")
    theirs = _hmmer_ssv_rate(profiles, sequences)
    print(f"HMMER's SSV: {theirs / 1e9:.1f} GCUPS; ours is {cells['SSV'] / seconds['SSV'] / theirs:.2f}x as fast")


def _hmmer_ssv_rate(profiles: Path, sequences: Path) -> float:
    """On the same residues joined into long targets, which spares HMMER its cost per sequence and per call."""
    letters = "".join(str(record.seq) for record in gpubio.read_sequences(sequences))[:1_000_000]
    amino = easel.Alphabet.amino()
    targets = [
        easel.TextSequence(sequence=letters[at : at + 10_000]).digitize(amino) for at in range(0, len(letters), 10_000)
    ]
    optimised = [optimise(hmm) for hmm in gpubio.read_profiles(profiles)]
    start = time.thread_time()
    for profile in optimised:
        for target in targets:
            profile.ssv_filter(target)
    return sum(profile.M for profile in optimised) * len(letters) / (time.thread_time() - start)
