"""The distance kernels on a GPU beside the CPU, on made-up sequences that vary about as much as 16S does."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import gpubio
from benchmarks.phylo_tiles import tile_inputs
from gpubio.phylo.tasks import compute_tile
from gpubio_kernels.gpu.device import Device

_SITES = 1500


def _made_up(count: int) -> gpubio.Alignment:
    rng, letters = np.random.default_rng(0), np.frombuffer(b"ACGT-", np.uint8)
    ancestor, variability = rng.integers(4, size=_SITES), rng.beta(0.5, 1.5, _SITES)
    rows = (np.where(rng.random(_SITES) < variability, rng.integers(5, size=_SITES), ancestor) for _ in range(count))
    return gpubio.alignment({f"s{index}": letters[row].tobytes() for index, row in enumerate(rows)})


def _best(call: Callable[[], object]) -> float:
    """The faster of two calls, since the first may compile."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def report(device: Device) -> None:
    edge, count = (40, 60) if device.specification.name == "emulator" else (2048, 12_000)
    block, whole = _made_up(edge), _made_up(count)
    for model in ("f84", "k80", "snp"):
        (rows,), scheme = tile_inputs(gpubio.DistanceModel(model), block)
        with device.stream():
            tiles = [partial(compute_tile, place, rows, rows, scheme) for place in (device, None)]
            gpu, cpu = (edge**2 / _best(tile) / 1e6 for tile in tiles)
        print(f"{model} tile, with transfers: GPU {gpu:,.1f} M pairs/s, one core {cpu:,.1f}, {gpu / cpu:.1f}x")
    with tempfile.TemporaryDirectory() as folder:
        for label, choice in (("CPU", "cpu"), ("GPU", "gpu"), ("both", "auto")):
            seconds = _best(partial(gpubio.write_distances, whole, Path(folder) / "out.zarr", device=choice))
            print(f"f84, {count:,} sequences to a store, {label}: {seconds:.2f} s")
