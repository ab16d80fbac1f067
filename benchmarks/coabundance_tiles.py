"""The CPU kernel's time for one tile of Gaussian rows, beside float32 BLAS and a threshold, in one thread's CPU time.

python -m benchmarks.coabundance_tiles
"""

import os
import time
from collections.abc import Callable
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from gpubio_kernels.coabundance.cpu.pairs import Block, find_pairs
from gpubio_kernels.coabundance.cpu.rows import make_rows
from gpubio_kernels.coabundance.reference import unit_rows

# Genes on each side, samples, and the threshold.
TILES = [(4096, 800, 0.9), (4096, 800, 0.1), (4096, 800, 0.06), (2048, 5000, 0.045)]


def _seconds(function: Callable[[], object]) -> float:
    start = time.thread_time()
    function()
    return time.thread_time() - start


def _blas(a: np.ndarray, b: np.ndarray, threshold: float, out: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.matmul(a, b.T, out=out) >= threshold)


def main() -> None:
    for genes, samples, threshold in TILES:
        sides = np.random.default_rng(0).standard_normal((2, genes, samples))
        a, b = (Block(make_rows([side], genes, samples), threshold) for side in sides)
        first, second = (unit_rows(side).astype(np.float32) for side in sides)
        out = np.empty((genes, genes), np.float32)
        rivals = partial(find_pairs, a, b, False), partial(_blas, first, second, threshold, out)
        ours, theirs = np.median([[_seconds(rival) for rival in rivals] for _ in range(4)][1:], axis=0) / genes**2 * 1e9
        print(f"{samples:,} samples at {threshold}: {ours:.1f} ns a pair, BLAS {theirs:.1f}, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
