"""Which correlation kernels run on which device. None stands for the CPU."""

from typing import TYPE_CHECKING

import numpy as np

from gpubio_kernels.coabundance.arrays import Pairs
from gpubio_kernels.coabundance.cpu import pairs as cpu
from gpubio_kernels.coabundance.cpu.pairs import Block

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def find_pairs(device: "Device | None", a: Block, b: Block | None, absolute: bool) -> Pairs:
    if device is None:
        return cpu.find_pairs(a, b, absolute)
    from gpubio_kernels.coabundance.gpu import pairs as gpu

    return gpu.find_pairs(device.proven_for("coabundance"), a, b, absolute)


def find_best(device: "Device | None", a: Block, b: Block | None, absolute: bool, k: int) -> Pairs:
    if device is None or not device.specification.exact_floats:
        return cpu.find_best(a, b, absolute, k)
    from gpubio_kernels.coabundance.gpu import pairs as gpu

    return gpu.find_best(device.proven_for("coabundance"), a, b, absolute, k)


def count_varying(device: "Device | None", block: Block) -> int:
    """How many of its rows have cells."""
    if device is None:
        return int(np.count_nonzero(np.diff(block.rows.starts)))
    from gpubio_kernels.coabundance.gpu import pairs as gpu

    return gpu.resident(device.proven_for("coabundance"), block).varying
