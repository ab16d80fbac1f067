"""Finds the correlated pairs of a tile on a GPU. Only those that are wanted leave the card, and they leave in order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpubio_kernels.coabundance.arrays import Pairs, Rows, padded
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.gpu.batches import in_batches
from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.text.strings import offsets_of

QUANTISE, SCREEN, LIST = (Kernel("coabundance/gpu/screen.cu", name) for name in ("quantise", "screen", "list_marked"))
SETTLE, KEEP, KEEP_BEST = (Kernel("coabundance/gpu/settle.cu", name) for name in ("settle", "keep_pairs", "keep_best"))
_EDGE, _THREADS = 128, 256
_ALL_PAIRS, _LATER_COLUMNS, _OTHER_COLUMNS = range(3)
_STRIP_PAIRS = 1 << 30  # for one launch: a bit each, and their count stays within 32 bits
_CANDIDATE_BYTES = 14


class _Resident(NamedTuple):
    height: int
    width: int
    varying: int
    on_host: Rows | None  # for a device that cannot settle pairs
    cells: tuple[DeviceArray, ...]  # the arrays of `Rows`
    bytes: DeviceArray
    sketches: DeviceArray


class _Candidates(NamedTuple):
    """Those of some consecutive rows."""

    rows: slice
    pairs: DeviceArray
    starts: DeviceArray


class _Tile:
    def __init__(self, device: Device, a: Block, b: Block | None, absolute: bool) -> None:
        self.device, self.floor, self.absolute = device, a.floor, absolute
        self.a, self.b = resident(device, a), resident(device, a if b is None else b)
        self.floors = device.upload(np.full(len(self.a.bytes), a.floor, np.float32))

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
        all_starts = offsets_of(device.download(counts[: a.height - top]))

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
        inputs = *self.a.cells, *self.b.cells, pairs, len(pairs), padded(self.a.width), self.absolute, self.floor
        device.launch_threads(SETTLE, len(pairs), *inputs, rows.start, found, kept)
        return found, kept


def find_pairs(device: Device, a: Block, b: Block | None, absolute: bool) -> Pairs:
    """As on the CPU."""
    tile = _Tile(device, a, b, absolute)
    counts, parts = np.zeros(tile.a.height, np.int64), [(np.empty(0, np.uint16), np.empty(0, np.float32))]

    def on_device(candidates: _Candidates) -> None:
        found, kept = tile.settle(candidates)
        places = offsets_of(sizes := device.download(kept))
        columns, r = device.empty(places[-1], np.uint16), device.empty(places[-1], np.float32)
        inputs = candidates.pairs, found, candidates.starts, len(sizes), device.upload(places.astype(np.uint32))
        device.launch_threads(KEEP, len(sizes), *inputs, columns, r, block=32)
        counts[candidates.rows] = sizes
        parts.append((device.download(columns), device.download(r)))

    def on_host(candidates: _Candidates) -> None:
        from gpubio_kernels.coabundance.gpu.on_host import correlations

        assert tile.a.on_host and tile.b.on_host
        r = correlations(tile.a.on_host, tile.b.on_host, pairs := device.download(candidates.pairs))
        kept = (np.abs(r) if absolute else r) >= a.floor
        counts[:] += np.bincount(pairs[kept] >> 16, minlength=len(counts))
        parts.append((pairs[kept].astype(np.uint16), r[kept].astype(np.float32)))

    wanted = _LATER_COLUMNS if b is None else _ALL_PAIRS
    tile.screen(wanted, 0, len(tile.b.bytes), on_device if device.specification.exact_floats else on_host)
    return Pairs(offsets_of(counts), *map(np.concatenate, zip(*parts, strict=True)))


def find_best(device: Device, a: Block, b: Block | None, absolute: bool, k: int) -> Pairs:
    """As on the CPU: each round of columns raises the floors, and so leaves the next fewer candidates.

    The device must have exact floats.
    """
    tile = _Tile(device, a, b, absolute)
    shape = tile.a.height, min(k, tile.b.height)
    best = device.zeros(shape[0], np.int32), device.empty(shape, np.uint16), device.empty(shape, np.float32)

    def offer(candidates: _Candidates) -> None:
        (rows, pairs, starts), (found, _) = candidates, tile.settle(candidates)
        inputs, outputs = (pairs, found, starts, len(starts) - 1), (array[rows] for array in (*best, tile.floors))
        device.launch_threads(KEEP_BEST, len(starts) - 1, *inputs, shape[1], absolute, *outputs, block=32)

    left = 0
    while left < len(tile.b.bytes):
        right = min(4 * left + _EDGE, len(tile.b.bytes))
        tile.screen(_OTHER_COLUMNS if b is None else _ALL_PAIRS, left, right, offer)
        left = right
    counts, columns, r = map(device.download, best)
    used = np.arange(shape[1]) < counts[:, None]
    return Pairs(offsets_of(counts), columns[used], r[used])


def resident(device: Device, block: Block) -> _Resident:
    return device.resident(("genes", block.key), lambda: _upload(device, block))


def _upload(device: Device, block: Block) -> _Resident:
    """The host holds the cells of one part at a time, unless it has to settle the pairs."""
    on_host, parts = None if device.specification.exact_floats else block.rows, []
    for part in block.parts():
        parts.append((np.diff(part.starts), part.offsets, device.upload(part.samples), device.upload(part.values)))
    sizes, offsets = (np.concatenate([each[field] for each in parts]) for field in (0, 1))
    height, depth, total = -(-len(sizes) // _EDGE) * _EDGE, -(-part.width // 64) * 64, int(sizes.sum())
    starts, samples, values = (
        device.upload(offsets_of(sizes)),
        device.empty(total, np.uint16),
        device.empty(total, float),
    )
    cells, top = (starts, samples, values, device.upload(offsets)), 0
    screened = device.zeros((height, depth), np.int8), device.zeros((height, 4), np.float32)
    for own, _, own_samples, own_values in parts:
        inputs = starts[top:], own_samples, own_values.view(np.uint64), cells[3][top:].view(np.uint64), len(own), depth
        outputs = screened[0][top:], screened[1][top:], samples, values.view(np.uint64)
        device.launch_threads(QUANTISE, len(own), *inputs, *outputs, block=32)
        top += len(own)
    return _Resident(len(sizes), part.width, int(np.count_nonzero(sizes)), on_host, cells, *screened)
