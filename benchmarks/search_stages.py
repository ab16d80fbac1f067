"""Each stage's rate and share in a search on one thread, and HMMER's SSV rate beside ours.

    python -m benchmarks.search_stages PROFILES SEQUENCES

Times are the thread's CPU time. Where a stage is a vector loop, its arithmetic and its loads are given per cycle too.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from pyhmmer import easel

import gpubio
from gpubio.search.tables import optimise
from gpubio.search.warm import warm
from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.search.cpu import bias, filters, msv, ssv
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.matrices import LENGTH, PROFILE


def _pair_cells(profiles: Any, sequences: Any, pairs: Any) -> int:
    return profiles.lengths[pairs.profile] @ sequences.lengths[pairs.sequence]


def _job_cells(work: Any, jobs: Any, *_: Any) -> int:
    return work.profiles.lengths[jobs[:, PROFILE]] @ jobs[:, LENGTH]


class Stage(NamedTuple):
    owner: Any
    function: str
    cells: Callable[..., int]  # of one call
    cell_bytes: int = 0
    # In the inner loops, for one vector of cells. The emissions of a quad are a load of their own.
    operations: float = 0
    loads: float = 0


_QUADS = v.VECTOR_BYTES // 16
STAGES = {
    "SSV": Stage(
        filters,
        "promising_pairs",
        lambda profiles, sequences, _: profiles.starts[-1] * len(sequences.residues),
        1,
        *((18 / 12, 13.75 / 12) if ssv.SKIP_MAXIMA else (26 / 12, 13 / 12)),
    ),
    "MSV reruns": Stage(msv, "msv", _pair_cells, 1, 4, 2),
    "bias (a cell is a residue)": Stage(
        bias, "estimate", lambda _, sequences, pairs: sequences.lengths[pairs.sequence].sum()
    ),
    "Viterbi's bound": Stage(filters, "viterbi_bounds", _pair_cells, 1, 11, 1.75),
    "Viterbi": Stage(filters, "viterbi", _pair_cells, 2, 14, 8),
    "Forward's bound": Stage(filters, "forward_bounds", _pair_cells, 4, 7, 5.5),
    "Forward": Stage(CpuMatrixWork, "forward", _job_cells, 4, 21 + _QUADS, 13 + _QUADS),
    "Backward and decoding": Stage(CpuMatrixWork, "decode", _job_cells, 4, 22 + _QUADS, 14 + _QUADS),
    "sampling and clustering": Stage(CpuMatrixWork, "split", _job_cells),
    "envelopes and alignments": Stage(CpuMatrixWork, "align", _job_cells, 4, 63 + 2 * _QUADS, 36 + 2 * _QUADS),
}


@kernel
def _chain(steps: int, value: int) -> int:
    for _ in range(steps):
        value = value * value + 1
    return value


def _cycles_a_second() -> float:
    """From a chain of integer products and sums, which take three cycles and one on x86."""
    _chain(1, 2)
    start = time.thread_time()
    _chain(100_000_000, 2)
    return 4e8 / (time.thread_time() - start)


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
        for name, (owner, function, count, *_) in STAGES.items():
            patches.enter_context(mock.patch.object(owner, function, timed(name, getattr(owner, function), count)))
        start = time.thread_time()
        gpubio.hmmsearch(profiles, sequences, device="cpu", alignments=True).compute(scheduler="sync")
        total = time.thread_time() - start
    clock = _cycles_a_second()
    for name, stage in STAGES.items():
        rate = cells[name] / max(seconds[name], 1e-9)
        vectors = rate * stage.cell_bytes / v.VECTOR_BYTES / clock
        use = f"{vectors * stage.operations:6.2f} operations and {vectors * stage.loads:.2f} loads a cycle"
        print(
            f"{name:30}{seconds[name]:6.2f} s{seconds[name] / total:6.0%}{rate / 1e9:9.2f} GCUPS{use * bool(vectors)}"
        )
    rest = total - seconds.total()
    print(f"{'reading, tables and the rest':30}{rest:6.2f} s{rest / total:6.0%}")
    print(f"{total:.1f} s in all, at {clock / 1e9:.2f} GHz with {v.VECTOR_BYTES}-byte vectors")
    theirs = _hmmer_ssv_rate(profiles, sequences)
    print(f"HMMER's SSV: {theirs / 1e9:.1f} GCUPS; ours is {cells['SSV'] / seconds['SSV'] / theirs:.2f}x as fast")


def _hmmer_ssv_rate(profiles: Path, sequences: Path) -> float:
    """On the same residues joined into long targets, which spares HMMER its cost per sequence and per call."""
    letters = "".join(str(record.seq) for record in gpubio.read_sequences(sequences))[:300_000]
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


if __name__ == "__main__":
    report(*map(Path, sys.argv[1:3]))
