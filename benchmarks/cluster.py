"""The balancer beside stock Dask, on real processes on loopback.

python -m benchmarks.cluster DATA [slow] [local] [ideal] [overhead]
"""

import argparse
import asyncio
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask

import gpubio
from benchmarks import cluster_overhead, jobs, timing
from benchmarks.cluster_rig import GPUBIO, Rig, simulate, uneven_costs

CHUNKS = 200
THROTTLE, PERIOD = 0.03, 0.1  # a throttled worker runs for this share of each period, in seconds
STOCK = (sys.executable, "-m", "dask")


@contextmanager
def simulated_cluster(speeds: list[int], stock: bool) -> Iterator[Any]:
    with Rig({"DASK_LOGGING__DISTRIBUTED": "error"}) as rig, tempfile.TemporaryDirectory() as folder:
        if stock:
            import distributed

            file = Path(folder, "scheduler.json")
            loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
            common = ["--scheduler-file", file, *loopback]
            rig.start([*STOCK, "scheduler", "--port", 0, *common])
            for speed in speeds:
                rig.start([*STOCK, "worker", "--nthreads", 1, "--no-nanny", *common], {"SIMULATED_SPEED": speed})
            client = distributed.Client(scheduler_file=str(file))
        else:
            rig.start_scheduler()
            for number, speed in enumerate(speeds):
                rig.start_worker(f"w{number}", speed)
            client = gpubio.connect(rig.address)
        with client:
            client.wait_for_workers(len(speeds))
            client.run(simulate_nothing)
            yield client


def simulate_nothing() -> None:
    """Loads this module on a worker, as a warm-up does."""


def time_over_ideal(speeds: list[int], seconds: float, seed: int, stock: bool) -> float:
    costs = uneven_costs(CHUNKS, seconds * sum(speeds), seed)
    with simulated_cluster(random.Random(seed).sample(speeds, len(speeds)), stock) as client:
        start = time.perf_counter()
        if stock:
            future = client.compute(dask.delayed(list)([dask.delayed(simulate)(cost) for cost in costs]))
        else:
            future = client.compute(gpubio.map_chunks(simulate, costs, cost=costs))
        assert [cost for cost, _ in future.result()] == costs
        return (time.perf_counter() - start) / seconds


def against_ideal(seconds: float, repeats: int) -> None:
    print(f"\n{CHUNKS} uneven chunks, ideally {seconds:g} s: time over the ideal, each on a new cluster.")
    for stock in (False, True):
        for speeds in ([100, 10, 1, 1], [1000, 10, 1, 1]):
            ratios = [time_over_ideal(speeds, seconds, seed, stock) for seed in range(1 if stock else repeats)]
            figures = " ".join(f"{ratio:.3f}" for ratio in ratios)
            print(f"{':'.join(map(str, speeds)):<14}{'stock Dask' if stock else 'gpubio':<12}{figures}", flush=True)


@contextmanager
def throttled(pids: list[int]) -> Iterator[None]:
    def run() -> None:
        while not done.is_set():
            for number, share in ((signal.SIGSTOP, 1 - THROTTLE), (signal.SIGCONT, THROTTLE)):
                for pid in pids:
                    os.kill(pid, number)
                time.sleep(share * PERIOD)

    done = threading.Event()
    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def on_new_cluster(job: str, arguments: list[object], folder: Path, fast: int, slow: int = 0) -> tuple[float, int]:
    """The seconds of a cluster's first job, and a hash of its result. Each worker has one thread."""
    output = jobs.output(job, folder, "cluster")
    with Rig() as rig:
        rig.start_scheduler()
        boards = [rig.start_worker(f"board{number}", 1, "--device", "cpu").pid for number in range(slow)]
        for number in range(fast):
            rig.start_worker(f"fast{number}", 1, "--device", "cpu")
        rig.wait_for_workers()
        with throttled(boards):
            seconds = timing.run([*GPUBIO, *arguments, output, "-q", "--scheduler", rig.address]).seconds
    return seconds, jobs.contents(output)


def with_slow_workers(data: Path, repeats: int) -> None:
    print(f"\nA search on one worker, and with two more at {THROTTLE:.0%}: the best of {repeats} new clusters.")
    for scale in (0.05, 0.6):
        with tempfile.TemporaryDirectory() as name:
            arguments = jobs.arguments("search", data, folder := Path(name), scale)
            runs = [on_new_cluster("search", arguments, folder, 1, slow) for slow in [0, 2] * repeats]
        assert len({result for _, result in runs}) == 1, "the hits differ"
        alone, helped = (min(runs[start::2])[0] for start in (0, 1))
        print(f"alone {alone:.2f} s; with them {helped:.2f} s; ratio {helped / alone:.3f}", flush=True)


def against_embedded(data: Path, repeats: int) -> None:
    print(f"\nTwo threads, and two local workers: the best of {repeats}.")
    for job, scale in {"search": 0.4, "dnadist": 0.4, "correlate": 0.8, "species": 0.15, "align": 0.6}.items():
        with tempfile.TemporaryDirectory() as name:
            arguments, runs = jobs.arguments(job, data, folder := Path(name), scale), []
            output = jobs.output(job, folder, "embedded")
            for _ in range(repeats):
                seconds = timing.run([*GPUBIO, *arguments, output, "-q", "--threads", 2, "--device", "cpu"]).seconds
                runs += [(seconds, jobs.contents(output)), on_new_cluster(job, arguments, folder, 2)]
        assert len({result for _, result in runs}) == 1, "the results differ"
        embedded, clustered = (min(runs[start::2])[0] for start in (0, 1))
        print(
            f"{job}: {embedded:.2f} s; on the cluster {clustered:.2f} s; ratio {clustered / embedded:.2f}", flush=True
        )


def main() -> None:
    parts = ["slow", "local", "ideal", "overhead"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--seconds", type=float, default=20, help="the ideal time of a simulated job")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {', '.join(unknown)}")
    print(timing.machine())
    if "slow" in options.parts:
        with_slow_workers(options.data, options.repeats)
    if "local" in options.parts:
        against_embedded(options.data, options.repeats)
    if "ideal" in options.parts:
        against_ideal(options.seconds, options.repeats)
    if "overhead" in options.parts:
        asyncio.run(cluster_overhead.report(tasks=50_000, workers=100))


if __name__ == "__main__":
    main()
