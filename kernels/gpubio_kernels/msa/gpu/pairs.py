"""The functions of the CPU's `pairs`, with a device as their first argument and the same results."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.msa.cpu.clustalw.layout import PairCosts
from gpubio_kernels.msa.cpu.layout import PairScoring, Sequences

LOCAL_SCORES = Kernel("msa/gpu/pairs.cu", "local_scores")
COMMON_LENGTHS = Kernel("msa/gpu/pairs.cu", "common_lengths")
CLUSTALW_IDENTITIES = Kernel("msa/gpu/clustalw.cu", "clustalw_identities")

_CODES = 32
_THREADS_PER_MULTIPROCESSOR = 512
_SCRATCH_SHARE = 1 / 32  # of the device's memory
_STACK = 32 * 6  # integers, as in clustalw.cu


def local_scores(device: Device, rows: Sequences, columns: Sequences | None, scoring: PairScoring) -> NDArray[np.int32]:
    out = _zeros(device, rows, columns)
    grid, block, edges = _in_turn(device, LOCAL_SCORES, 128, out, 2 * int(rows.lengths.max()))
    tile = (*_upload(device, rows, columns), out.shape[1], columns is None)
    costs = (_padded(device, scoring.matrix), scoring.open + scoring.extend, scoring.extend)
    device.launch(LOCAL_SCORES, grid, block, *tile, *costs, edges, out)
    return device.download(out)


def common_lengths(device: Device, rows: Sequences, columns: Sequences | None) -> NDArray[np.int32]:
    """A column of 4,096 letters needs 17 KB of shared memory."""
    out, column_bytes = _zeros(device, rows, columns), 4 * -(-int((columns or rows).lengths.max()) // 32)
    block = device.block_size(COMMON_LENGTHS, 64, shared_each=column_bytes, shared=_CODES * column_bytes)
    arguments = (*_upload(device, rows, columns), columns is None, out)
    device.launch(COMMON_LENGTHS, out.shape[1], block, *arguments, shared=(_CODES + block) * column_bytes)
    return device.download(out)


def clustalw_identities(
    device: Device,
    rows: Sequences,
    columns: Sequences | None,
    costs: PairCosts,
    row_ranks: NDArray[np.int64],
    column_ranks: NDArray[np.int64],
) -> NDArray[np.int32]:
    out, longest = _zeros(device, rows, columns), int(max(rows.lengths.max(), (columns or rows).lengths.max()))
    grid, block, scratch = _in_turn(device, CLUSTALW_IDENTITIES, 64, out, 6 * (longest + 1) + _STACK)
    tile = (
        *_upload(device, rows, columns),
        out.shape[1],
        columns is None,
        *map(device.upload, (row_ranks, column_ranks)),
    )
    scoring = (_padded(device, costs.matrix), device.upload(costs.opens), costs.extend, len(costs.matrix) - 1)
    device.launch(CLUSTALW_IDENTITIES, grid, block, *tile, *scoring, longest, scratch, out)
    return device.download(out)


def _zeros(device: Device, rows: Sequences, columns: Sequences | None) -> DeviceArray:
    return device.zeros((len(rows.lengths), len((columns or rows).lengths)), np.int32)


def _in_turn(device: Device, kernel: Kernel, block: int, out: DeviceArray, words: int) -> tuple[int, int, DeviceArray]:
    """The grid and block for threads that take the pairs in turn, and `words` of scratch memory for each thread."""
    card, block = device.specification, device.block_size(kernel, block)
    affordable = int(min(_SCRATCH_SHARE * card.memory, card.largest_array)) // max(4 * words, 1)
    most = min(_THREADS_PER_MULTIPROCESSOR * card.multiprocessors, affordable) // block
    grid = max(min(-(-out.shape[0] * out.shape[1] // block), most), 1)
    return grid, block, device.empty(grid * block * words, np.int32)


def _padded(device: Device, matrix: NDArray[np.integer]) -> DeviceArray:
    return device.upload(np.pad(matrix.astype(np.int32), (0, _CODES - len(matrix)), constant_values=-(1 << 28)))


def _upload(device: Device, rows: Sequences, columns: Sequences | None) -> list[DeviceArray | int]:
    first = [device.upload(rows.codes), device.upload(rows.offsets)]
    second = first if columns is None else [device.upload(columns.codes), device.upload(columns.offsets)]
    return [*first, len(rows.lengths), *second]
