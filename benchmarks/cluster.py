"""The balancer beside stock Dask, on real processes on loopback.

    python -m benchmarks.cluster FOLDER [search] [ideal] [overhead]

FOLDER holds profiles300.hmm.gz and swissprot60k.faa.gz, which only `search` reads.
"""

import argparse
import asyncio
import filecmp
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
from benchmarks import cluster_overhead, timing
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


def real_search(data: Path, repeats: int) -> None:
    print(f"\nhmmsearch of 300 profiles against 60,000 proteins: seconds, best of {repeats} new clusters.")
    with tempfile.TemporaryDirectory() as folder:
        stores = [Path(folder, "profiles.zarr"), Path(folder, "sequences.zarr")]
        for name, store in zip(("profiles300.hmm.gz", "swissprot60k.faa.gz"), stores, strict=True):
            timing.run([*GPUBIO, "ingest", data / name, store])
        times: dict[int, list[float]] = {0: [], 2: []}
        for boards in [0, 2] * repeats:
            with Rig() as rig:
                rig.start_scheduler()
                slow = [rig.start_worker(f"board{number}", 1, "--device", "cpu").pid for number in range(boards)]
                rig.start_worker("fast", 1, "--device", "cpu")
                rig.wait_for_workers()
                table = Path(folder, "hits.txt")
                with throttled(slow):
                    command = [*GPUBIO, "hmmsearch", "--scheduler", rig.address, "--domtblout", table, *stores]
                    times[boards].append(timing.run(command).seconds)
                shares = {worker["name"]: f"{worker['share']:.1%}" for worker in rig.status()["workers"]}
                print(f"  {boards} throttled: {times[boards][-1]:.2f}", flush=True)
            hits = [line for line in table.read_text().splitlines() if not line.startswith("#")]
            Path(folder, f"{boards}.txt").write_text("\n".join(hits))
        assert hits and filecmp.cmp(Path(folder, "0.txt"), Path(folder, "2.txt"), shallow=False), "the hits differ"
    alone, helped = min(times[0]), min(times[2])
    print(
        f"one worker alone {alone:.2f}; with two at {THROTTLE:.0%} {helped:.2f}; ratio {helped / alone:.3f}; {shares}"
    )


def main() -> None:
    parts = ["search", "ideal", "overhead"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="FOLDER")
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--seconds", type=float, default=20, help="the ideal time of a simulated job")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {', '.join(unknown)}")
    print(timing.machine())
    if "search" in options.parts:
        real_search(options.data, options.repeats)
    if "ideal" in options.parts:
        against_ideal(options.seconds, options.repeats)
    if "overhead" in options.parts:
        asyncio.run(cluster_overhead.report(tasks=50_000, workers=100))


if __name__ == "__main__":
    main()
