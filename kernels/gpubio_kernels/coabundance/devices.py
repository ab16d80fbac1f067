"""Which correlation kernels run on which device. None stands for the CPU."""

from typing import TYPE_CHECKING

from gpubio_kernels.coabundance.arrays import Pairs
from gpubio_kernels.coabundance.cpu import pairs as cpu
from gpubio_kernels.coabundance.cpu.pairs import Block

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device


def find_pairs(device: "Device | None", a: Block, b: Block | None, absolute: bool) -> Pairs:
    if device is None:
        return cpu.find_pairs(a, b, absolute)
    from gpubio_kernels.coabundance.gpu import pairs as gpu

    return gpu.find_pairs(device, [(block.key, block.rows) for block in (a, b) if block is not None], a.floor, absolute)


def find_best(device: "Device | None", a: Block, b: Block | None, absolute: bool, k: int) -> Pairs:
    return cpu.find_best(a, b, absolute, k)
