"""The pair kernels of alignment on a GPU beside the CPU, on made-up proteins."""

from functools import partial

import numpy as np

import gpubio
from benchmarks.phylo_gpu import _best
from gpubio.alphabet import PROTEIN
from gpubio.msa.clustalw.method import ClustalW
from gpubio.msa.family import read_family
from gpubio.msa.measures import Subsequence
from gpubio_kernels.gpu.device import Device


def _made_up(count: int, length: int) -> dict[str, str]:
    rng, letters = np.random.default_rng(0), np.frombuffer(PROTEIN.canonical.encode(), np.uint8)
    rows = [rng.choice(letters, length)]
    while len(rows) < count:
        rows.append(np.where(rng.random(length) < 0.1, rng.choice(letters, length), rows[rng.integers(len(rows))]))
    return {f"s{index}": row.tobytes().decode() for index, row in enumerate(rows)}


def report(device: Device) -> None:
    edge, count, length = (8, 12, 40) if device.specification.name == "emulator" else (256, 1000, 256)
    rows, family = read_family(_made_up(edge, length)).coded(), _made_up(count, length)
    for measure in (Subsequence(), ClustalW(protein=True).measure(rows)):
        with device.stream():
            tiles = [partial(measure.tile, place, rows, rows) for place in (device, None)]
            gpu, cpu = ((edge * length) ** 2 / _best(tile) / 1e9 for tile in tiles)
        print(f"{measure.kind} tile, with transfers: GPU {gpu:,.1f} GCUPS, one core {cpu:,.1f}, {gpu / cpu:.1f}x")
    for label, choice in (("CPU", "cpu"), ("GPU", "gpu"), ("both", "auto")):
        seconds = _best(gpubio.align(family, preset="clustalw", device=choice).compute)
        print(f"clustalw preset, {count:,} proteins, {label}: {seconds:.2f} s")
