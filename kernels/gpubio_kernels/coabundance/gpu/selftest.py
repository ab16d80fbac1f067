"""Every correlation kernel on made-up counts. See `gpubio_kernels.gpu.proof`."""

from collections.abc import Iterator

import numpy as np

from gpubio_kernels.coabundance.cpu import pairs as cpu
from gpubio_kernels.coabundance.cpu.rows import make_rows
from gpubio_kernels.coabundance.gpu import pairs as gpu
from gpubio_kernels.gpu.device import Device
from gpubio_kernels.gpu.proof import same_bits


def checks(device: Device) -> Iterator[tuple[str, bool]]:
    rng = np.random.default_rng(0)
    species = rng.lognormal(1, 1, (12, 260)) * (rng.random((12, 260)) < np.linspace(0.1, 1.2, 12)[:, None])
    table = rng.poisson(species[rng.integers(12, size=200)] * rng.uniform(0.1, 3, (200, 1))).astype(np.float64)
    block = cpu.Block(make_rows([table], *table.shape), 0.1)
    found, wanted = gpu.find_pairs(device, block, None, True), cpu.find_pairs(block, None, True)
    yield "screen", same_bits(found[:2], wanted[:2])
    yield "settle", same_bits(found.r, wanted.r)
    if device.specification.exact_floats:
        best = gpu.find_best(device, block, None, False, 3)
        yield "keep_best", same_bits(best, cpu.find_best(block, None, False, 3))
