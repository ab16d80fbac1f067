"""The peer for correlations: float32 BLAS on tiles of the upper triangle, thresholded, on every core.

    python -m benchmarks.coabundance_blas TABLE.npy THRESHOLD EVERY

It computes every EVERY-th tile, keeps its pairs in memory, and prints the wall and CPU seconds left out.
"""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_EDGE = 2048


def main(path: str, threshold: float, every: int) -> None:
    table = np.load(path, mmap_mode="r")
    starts, scratch = range(0, len(table), _EDGE), threading.local()

    def standardise(start: int) -> np.ndarray:
        rows = table[start : start + _EDGE].astype(np.float32)
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-30)[:, None]
        return rows

    def search(place: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        a, b = (blocks[index] for index in place)
        if not hasattr(scratch, "tile"):
            scratch.tile = np.empty(_EDGE**2, np.float32)
        tile = scratch.tile[: len(a) * len(b)]
        np.matmul(a, b.T, out=tile.reshape(len(a), len(b)))
        found = np.flatnonzero(tile >= threshold)
        return found, tile[found]

    places = [(i, j) for i in range(len(starts)) for j in range(i, len(starts))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        blocks = list(pool.map(standardise, starts))
        start = np.array([time.perf_counter(), time.process_time()])
        done = list(pool.map(search, places[::every]))
        print(*([time.perf_counter(), time.process_time()] - start) * (len(places) / len(done) - 1))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
