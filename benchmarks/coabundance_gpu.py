"""The correlation kernels on a GPU beside the CPU, on made-up counts."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpubio
from benchmarks.phylo_gpu import _best
from gpubio.coabundance.tiles import Question, load_block, search_tile
from gpubio_kernels.gpu.device import Device

_SAMPLES = 800


def _made_up(genes: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    shape = (genes // 20, _SAMPLES)
    species = (rng.random(shape) < rng.uniform(0.02, 0.4, (shape[0], 1))) * rng.lognormal(1, 1.4, shape)
    return rng.poisson(species[rng.integers(len(species), size=genes)]).astype(np.float32)


def report(device: Device) -> None:
    genes = 100 if device.specification.name == "emulator" else 131_072
    table = gpubio.read_table(_made_up(genes))
    edge = genes // 4
    for question in (Question("pearson"), Question("spearman"), Question("spearman", 0.3)):
        blocks = [load_block(None, table._slab(range(start, start + edge)), question) for start in (0, edge)]
        with device.stream():
            tiles = [partial(search_tile, place, *blocks, question) for place in (device, None)]
            gpu, cpu = (edge**2 / _best(tile) / 1e9 for tile in tiles)
        label = f"{question.method} tile at {question.threshold}"
        print(f"{label}: GPU {gpu:,.2f} G pairs/s, one core {cpu:,.2f}, {gpu / cpu:.1f}x")
    with tempfile.TemporaryDirectory() as folder:
        for label, choice in (("CPU", "cpu"), ("GPU", "gpu"), ("both", "auto")):
            seconds = _best(partial(gpubio.write_correlations, table, Path(folder) / "out.zarr", device=choice))
            print(f"pearson, {genes:,} genes to a store, {label}: {seconds:.2f} s")
