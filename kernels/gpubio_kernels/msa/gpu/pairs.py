"""The functions of the CPU's `pairs`, with a device as their first argument and the same results."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences

LOCAL_SCORES = Kernel("msa/gpu/pairs.cu", "local_scores")
COMMON_LENGTHS = Kernel("msa/gpu/pairs.cu", "common_lengths")

_CODES = 32
_LOCAL_BLOCK, _COMMON_BLOCK = 128, 64
_BLOCKS_PER_MULTIPROCESSOR = 4
_EDGE_BYTES = 1 << 28


def local_scores(device: Device, rows: Sequences, columns: Sequences | None, scoring: PairScoring) -> NDArray[np.int32]:
    shape = (len(rows.lengths), len((rows if columns is None else columns).lengths))
    matrix, codes = np.full((_CODES, _CODES), -1, np.int32), len(scoring.matrix)
    matrix[:codes, :codes] = scoring.matrix
    block_edges = 2 * _LOCAL_BLOCK * int(rows.lengths.max())
    most = min(_BLOCKS_PER_MULTIPROCESSOR * device.specification.multiprocessors, _EDGE_BYTES // (4 * block_edges))
    grid = max(min(-(-shape[0] * shape[1] // _LOCAL_BLOCK), most), 1)
    out, edges = device.zeros(shape, np.int32), device.empty(grid * block_edges, np.int32)
    tile = (*_upload(device, rows, columns), shape[1], int(columns is None))
    costs = (device.upload(matrix), scoring.open + scoring.extend, scoring.extend)
    device.launch(LOCAL_SCORES, grid, _LOCAL_BLOCK, *tile, *costs, edges, out)
    return device.download(out)


def common_lengths(device: Device, rows: Sequences, columns: Sequences | None) -> NDArray[np.int32]:
    """No column may be longer than 4,096."""
    other = rows if columns is None else columns
    out = device.zeros((len(rows.lengths), len(other.lengths)), np.int32)
    shared = 4 * (_CODES + _COMMON_BLOCK) * -(-int(other.lengths.max()) // 32)
    arguments = (*_upload(device, rows, columns), int(columns is None), out)
    device.launch(COMMON_LENGTHS, len(other.lengths), _COMMON_BLOCK, *arguments, shared=shared)
    return device.download(out)


def _upload(device: Device, rows: Sequences, columns: Sequences | None) -> list[DeviceArray | int]:
    first = [device.upload(rows.codes), device.upload(rows.offsets)]
    second = first if columns is None else [device.upload(columns.codes), device.upload(columns.offsets)]
    return [*first, len(rows.lengths), *second]
