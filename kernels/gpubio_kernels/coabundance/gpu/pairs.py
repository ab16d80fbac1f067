"""Finds the correlated pairs of a tile on a GPU. Only those that are wanted leave the card, and they leave in order."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.coabundance.arrays import Pairs, Rows, padded
from gpubio_kernels.gpu.batches import in_batches
from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel

QUANTISE, SCREEN, LIST = (Kernel("coabundance/gpu/screen.cu", name) for name in ("quantise", "screen", "list_marked"))
SETTLE, KEEP, KEEP_BEST = (Kernel("coabundance/gpu/settle.cu", name) for name in ("settle", "keep_pairs", "keep_best"))
_EDGE, _THREADS = 128, 256
_ALL_PAIRS, _LATER_COLUMNS, _OTHER_COLUMNS = range(3)
_STRIP_PAIRS = 1 << 30  # for one launch: a bit each, and their count stays within 32 bits
_CANDIDATE_BYTES = 14

Sides = Sequence[tuple[Hashable, Rows]]  # one block or two, each with a key that identifies its contents


class _Resident(NamedTuple):
    cells: tuple[DeviceArray, ...]  # the arrays of `Rows`
    bytes: DeviceArray
    sketches: DeviceArray


class _Candidates(NamedTuple):
    """Those of some consecutive rows."""

    rows: slice
    pairs: DeviceArray
    starts: DeviceArray


class _Tile:
    def __init__(self, device: Device, sides: Sides, floor: float, absolute: bool) -> None:
        self.device, self.floor, self.absolute = device, floor, absolute
        self.rows, self.columns = sides[0][1], sides[-1][1]
        held = [device.resident(("genes", key), partial(_upload, device, rows)) for key, rows in sides]
        self.a, self.b = held[0], held[-1]
        self.floors = device.upload(np.full(len(self.a.bytes), floor, np.float32))

    def screen(self, wanted: int, left: int, right: int, use: Callable[[_Candidates], None]) -> None:
        """Screen all rows against the columns from `left` to `right`, which are whole squares."""
        height = max(min(_STRIP_PAIRS, self.device.specification.memory // 4) // (right - left) // _EDGE, 1) * _EDGE
        for top in range(0, len(self.a.bytes), height):
            bottom = min(top + height, len(self.a.bytes))
            self._screen_strip(wanted, range(top, bottom), range(top if wanted == _LATER_COLUMNS else left, right), use)

    def _screen_strip(self, wanted: int, rows: range, columns: range, use: Callable[[_Candidates], None]) -> None:
        device, a, b, top = self.device, self.a, self.b, rows.start
        marks, counts = device.zeros((len(rows), len(columns) // 32), np.uint32), device.zeros(len(rows), np.uint32)
        inputs = a.bytes, a.sketches, b.bytes, b.sketches, a.bytes.shape[1], top, columns.start, wanted, self.absolute
        grid, block = (len(columns) // _EDGE, len(rows) // _EDGE), device.block_size(SCREEN, _THREADS)
        device.launch(SCREEN, grid, block, *inputs, self.floors, marks, counts)
        all_starts = _starts(device.download(counts[: len(self.rows.offsets) - top]))

        def run(start: int, stop: int) -> None:
            if total := int(all_starts[stop] - all_starts[start]):
                starts = device.upload((all_starts[start : stop + 1] - all_starts[start]).astype(np.uint32))
                pairs, place = (
                    device.empty(total, np.uint32),
                    (stop - start, marks.shape[1], top + start, columns.start),
                )
                device.launch_threads(LIST, stop - start, marks[start:], *place, starts, pairs, block=32)
                use(_Candidates(slice(top + start, top + stop), pairs, starts))

        in_batches(device, _CANDIDATE_BYTES * all_starts, run)

    def settle(self, candidates: _Candidates) -> tuple[DeviceArray, DeviceArray]:
        """Each one's r, or infinity; and how many each row keeps."""
        device, (rows, pairs, starts) = self.device, candidates
        found, kept = device.empty(len(pairs), np.float32), device.zeros(len(starts) - 1, np.uint32)
        inputs = *self.a.cells, *self.b.cells, pairs, len(pairs), padded(self.rows.width), self.absolute, self.floor
        device.launch_threads(SETTLE, len(pairs), *inputs, rows.start, found, kept)
        return found, kept


def find_pairs(device: Device, sides: Sides, floor: float, absolute: bool) -> Pairs:
    """As on the CPU, within one block or between two."""
    tile = _Tile(device, sides, floor, absolute)
    counts, parts = np.zeros(len(tile.rows.offsets), np.int64), [(np.empty(0, np.uint16), np.empty(0, np.float32))]

    def on_device(candidates: _Candidates) -> None:
        found, kept = tile.settle(candidates)
        places = _starts(sizes := device.download(kept))
        columns, r = device.empty(places[-1], np.uint16), device.empty(places[-1], np.float32)
        inputs = candidates.pairs, found, candidates.starts, len(sizes), device.upload(places.astype(np.uint32))
        device.launch_threads(KEEP, len(sizes), *inputs, columns, r, block=32)
        counts[candidates.rows] = sizes
        parts.append((device.download(columns), device.download(r)))

    def on_host(candidates: _Candidates) -> None:
        from gpubio_kernels.coabundance.gpu.on_host import correlations

        r = correlations(tile.rows, tile.columns, pairs := device.download(candidates.pairs))
        kept = (np.abs(r) if absolute else r) >= floor
        counts[:] += np.bincount(pairs[kept] >> 16, minlength=len(counts))
        parts.append((pairs[kept].astype(np.uint16), r[kept].astype(np.float32)))

    wanted = _LATER_COLUMNS if len(sides) == 1 else _ALL_PAIRS
    tile.screen(wanted, 0, len(tile.b.bytes), on_device if device.specification.exact_floats else on_host)
    return Pairs(_starts(counts), *map(np.concatenate, zip(*parts, strict=True)))


def find_best(device: Device, sides: Sides, floor: float, absolute: bool, k: int) -> Pairs:
    """As on the CPU: each round of columns raises the floors, and so leaves the next fewer candidates.

    The device must have exact floats.
    """
    tile = _Tile(device, sides, floor, absolute)
    shape = len(tile.rows.offsets), min(k, len(tile.columns.offsets))
    best = device.zeros(shape[0], np.int32), device.empty(shape, np.uint16), device.empty(shape, np.float32)

    def offer(candidates: _Candidates) -> None:
        (rows, pairs, starts), (found, _) = candidates, tile.settle(candidates)
        inputs, outputs = (pairs, found, starts, len(starts) - 1), (array[rows] for array in (*best, tile.floors))
        device.launch_threads(KEEP_BEST, len(starts) - 1, *inputs, shape[1], absolute, *outputs, block=32)

    left = 0
    while left < len(tile.b.bytes):
        right = min(4 * left + _EDGE, len(tile.b.bytes))
        tile.screen(_OTHER_COLUMNS if len(sides) == 1 else _ALL_PAIRS, left, right, offer)
        left = right
    counts, columns, r = map(device.download, best)
    used = np.arange(shape[1]) < counts[:, None]
    return Pairs(_starts(counts), columns[used], r[used])


def _starts(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def _upload(device: Device, rows: Rows) -> _Resident:
    count, depth = len(rows.offsets), -(-rows.width // 64) * 64
    height = -(-count // _EDGE) * _EDGE
    starts, samples, values, offsets = cells = tuple(device.upload(array) for array in rows[1:])
    held = _Resident(cells, device.zeros((height, depth), np.int8), device.zeros((height, 4), np.float32))
    inputs = starts, samples, values.view(np.uint64), offsets.view(np.uint64), count, depth
    device.launch_threads(QUANTISE, count, *inputs, held.bytes, held.sketches, block=32)
    return held
