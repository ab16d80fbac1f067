"""Makes a tile of distances into a store's chunks on the GPU, so that the host has only to hand them to the disk."""

import numpy as np

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.phylo.cpu.layout import Chunk

MAKE_CHUNK = Kernel("phylo/gpu/chunks.cu", "make_chunk")
_CELLS_PER_THREAD = 64


def make_chunk(
    device: Device, tile: DeviceArray, shape: tuple[int, int], transposed: bool, to_itself: float | None = None
) -> Chunk:
    values, summary, cells = device.empty(shape, np.float32), device.zeros(3, np.uint32), shape[0] * shape[1]
    inputs = tile.view(np.uint32), *tile.shape, transposed, to_itself is not None, to_itself or 0, cells, shape[1]
    device.launch_threads(MAKE_CHUNK, -(-cells // _CELLS_PER_THREAD), *inputs, values.view(np.uint32), summary)
    complement, infinite, undefined = device.download(summary).tolist()
    return Chunk(device.download(values), complement ^ 0xFFFFFFFF, infinite, undefined)
