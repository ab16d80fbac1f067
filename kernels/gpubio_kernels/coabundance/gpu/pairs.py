"""Finds the correlated pairs of a tile on a GPU. Only those that reach the threshold leave the card."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.coabundance.arrays import Pairs, Rows, padded
from gpubio_kernels.coabundance.cpu.order import in_order
from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel

QUANTISE, SCREEN, SETTLE = (Kernel("coabundance/gpu/pairs.cu", name) for name in ("quantise", "screen", "settle"))
_EDGE = 128
_THREADS = 256
_STRIP_ROWS = 8192  # for one launch: it bounds the candidates held, and keeps their count within 32 bits
_ROOM = 1 << 22  # candidates, at the first attempt


class _Resident(NamedTuple):
    cells: tuple[DeviceArray, ...]  # the arrays of `Rows`
    bytes: DeviceArray  # four to a word
    sketches: DeviceArray


def find_pairs(device: Device, sides: Sequence[tuple[Hashable, Rows]], floor: float, absolute: bool) -> Pairs:
    """As on the CPU, within one block or between two. Each comes with a key that identifies its contents."""
    held = [device.resident(("genes", key), partial(_upload, device, rows)) for key, rows in sides]
    rows, columns = sides[0][1], sides[-1][1]
    strips = range(0, len(rows.offsets), _STRIP_ROWS)
    batches = [_strip(device, held, top, padded(rows.width), floor, absolute) for top in strips]
    return in_order(batches, len(rows.offsets), len(columns.offsets))


def _upload(device: Device, rows: Rows) -> _Resident:
    count, depth = len(rows.offsets), -(-rows.width // 64) * 64
    height = -(-count // _EDGE) * _EDGE
    cells = tuple(device.upload(array) for array in rows[1:])
    held = _Resident(cells, device.zeros((height, depth // 4), np.uint32), device.zeros((height, 4), np.float32))
    device.launch(QUANTISE, -(-count * 32 // _THREADS), _THREADS, *cells, count, depth, held.bytes, held.sketches)
    return held


def _strip(
    device: Device, held: list[_Resident], top: int, length: int, floor: float, absolute: bool
) -> NDArray[np.int64]:
    a, b = held[0], held[-1]
    grid = (len(b.bytes) // _EDGE, min(_STRIP_ROWS, len(a.bytes) - top) // _EDGE)
    inputs = (a.bytes, a.sketches, b.bytes, b.sketches, 4 * a.bytes.shape[1], top, len(held) == 1, absolute, floor)
    room, total = 0, min(_ROOM, grid[0] * grid[1] * _EDGE**2)
    while total > room:
        room, count = total, device.zeros(1, np.uint32)
        candidates = device.empty(room, np.uint32)
        device.launch(SCREEN, grid, _THREADS, *inputs, room, count, candidates)
        total = int(device.download(count)[0])
    count, pairs = device.zeros(1, np.uint32), device.empty(total, np.int64)
    arguments = (*a.cells, *b.cells, candidates, total, length, absolute, floor, count, pairs)
    device.launch(SETTLE, -(-total // _THREADS), _THREADS, *arguments)
    return device.download(pairs[: int(device.download(count)[0])])
