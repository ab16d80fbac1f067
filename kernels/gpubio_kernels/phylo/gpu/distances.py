"""A tile of distances on a GPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.gpu.device import Device, DeviceArray, OutOfDeviceMemory
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.phylo.cpu import distances as cpu
from gpubio_kernels.phylo.cpu.layout import LIKELIHOOD, UNKNOWN, Differences, Formula, Sites, with_ordinary_arrays
from gpubio_kernels.phylo.cpu.likelihood import find_partials
from gpubio_kernels.phylo.cpu.residues import Residues
from gpubio_kernels.phylo.cpu.tallies import STRIP

START_PLANES = Kernel("phylo/gpu/tallies.cu", "start_planes")
FILL_PLANES = Kernel("phylo/gpu/tallies.cu", "fill_planes")
LIST_CHANGES = Kernel("phylo/gpu/tallies.cu", "list_changes")
SUM_PLANES = Kernel("phylo/gpu/tallies.cu", "sum_planes")
SLICE_LETTERS = Kernel("phylo/gpu/residues.cu", "slice_letters")
COUNT_EQUAL = Kernel("phylo/gpu/residues.cu", "count_equal")
APPLY_FORMULA = Kernel("phylo/gpu/formulas.cu", "apply_formula")
MAXIMISE_LIKELIHOOD = Kernel("phylo/gpu/formulas.cu", "maximise_likelihood")

Batches = Iterator[tuple[int, DeviceArray]]  # of tallies, each with its first row. They share one array.

_BLOCK = 128
_STATES = UNKNOWN + 1
_LISTS = 2 * _STATES
_TALLY_BYTES = 1 << 27  # at a time
_MOST_ROWS = 1 << 15  # at a time, as the height of a grid


def distances(
    device: Device, rows: Differences, columns: Differences | None, sites: Sites, formula: Formula
) -> NDArray[np.float32]:
    """As the CPU's `distances`, bit for bit."""
    others = rows if columns is None else columns
    batches = count_tallies(device, rows, others, sites, formula)
    if not device.specification.exact_floats:
        return cpu.distances(rows, columns, sites, formula, _Downloaded(device, batches))
    special = _likelihood_arguments(device, rows, others, sites, formula) if formula.form == LIKELIHOOD else None
    return _finish(device, batches, (rows.sequences, others.sequences), columns is None, formula, special)


def residue_distances(
    device: Device, rows: Residues, columns: Residues | None, weights: NDArray[np.int32], formula: Formula
) -> NDArray[np.float32]:
    """As the CPU's `residues.distances`, bit for bit. The device must have exact floats."""
    shape = rows.sequences, (columns or rows).sequences
    return _finish(device, _count_equal(device, rows, columns, weights), shape, columns is None, formula)


def _finish(
    device: Device,
    batches: Batches,
    shape: tuple[int, int],
    symmetric: bool,
    formula: Formula,
    likelihood: list[Any] | None = None,
) -> NDArray[np.float32]:
    out = device.empty(shape, np.float32)
    common = (formula.tallies, *_upload(device, formula.coefficients, formula.factors), len(formula.factors))
    if likelihood:
        kernel, values, special = MAXIMISE_LIKELIHOOD, len(formula.rates) * (len(formula.terms) + 1), likelihood
    else:
        kernel, values, special = APPLY_FORMULA, formula.tallies, [formula.form]
    block = device.block_size(kernel, _BLOCK, shared_each=4 * values)
    for first, tallies in batches:
        place, grid = (tallies, first, shape[1], tallies.shape[-1], symmetric), (-(-shape[1] // block), len(tallies))
        device.launch(kernel, grid, block, *place, *common, formula.shape, out, *special, shared=4 * values * block)
    return device.download(out)


class _Downloaded:
    """A device's tallies, as the CPU's `Counter` gives its own."""

    batch = 256

    def __init__(self, device: Device, batches: Batches) -> None:
        self._tallies = np.concatenate([device.download(tallies) for _, tallies in batches])

    def count(self, first: int, last: int, strip: NDArray[np.int64]) -> NDArray[np.int32]:
        tallies = v.aligned_empty((last - first, *self._tallies.shape[1:3], STRIP), np.int32)
        return self._tallies[first:last].take(np.resize(strip, STRIP), axis=3, out=tallies, mode="clip")


def _upload(device: Device, *arrays: NDArray[Any]) -> list[DeviceArray]:
    return [device.upload(values) for values in arrays]


def _likelihood_arguments(
    device: Device, rows: Differences, columns: Differences, sites: Sites, formula: Formula
) -> list[Any]:
    rows, columns, arguments = with_ordinary_arrays(rows), with_ordinary_arrays(columns), list[Any]()
    for partials in (find_partials(rows, columns, sites), find_partials(columns, rows, sites)):
        arguments += [*_upload(device, *partials), partials.facing.shape[1]]
    arguments += _upload(device, formula.classes, formula.terms, formula.rates)
    arguments += [len(formula.rates), len(formula.terms) + 1, formula.slow_rate, formula.scale, *formula.guess]
    return [*arguments, formula.plain_steps, formula.steps]


def _rows_at_once(device: Device, rows: int, row_bytes: int) -> int:
    return min(rows, _MOST_ROWS, max(1, min(_TALLY_BYTES, device.specification.memory // 16) // row_bytes))


def _count_equal(device: Device, rows: Residues, columns: Residues | None, weights: NDArray[np.int32]) -> Batches:
    """A site is in one word for each bit of its weight."""
    powers = 1 << np.arange(max(int(weights.max(initial=0)).bit_length(), 1))
    lists = [np.pad(own := np.flatnonzero(weights & each), (0, -len(own) % 32), constant_values=-1) for each in powers]
    worths = np.repeat(powers, [len(each) // 32 for each in lists])
    sites, word_weights = _upload(device, np.concatenate(lists).astype(np.int32), worths.astype(np.int32))
    blocks, words = [rows] if columns is None else [rows, columns], len(worths)
    bits = max(int(block.letters.max(initial=0)) for block in blocks).bit_length()
    planes = [device.empty((words, 1 + bits, block.sequences), np.uint32) for block in blocks]
    for block, out in zip(blocks, planes, strict=True):
        letters = device.upload(block.letters)
        device.launch_threads(SLICE_LETTERS, words * len(letters), letters, *letters.shape, sites, words, bits, out)

    width = blocks[-1].sequences
    tallies = device.empty((_rows_at_once(device, rows.sequences, 8 * width), 2, width), np.int32)
    for first in range(0, rows.sequences, len(tallies)):
        batch, sides = tallies[: rows.sequences - first], (planes[0], rows.sequences, first, planes[-1], width)
        device.launch_threads(
            COUNT_EQUAL, width, *sides, columns is None, word_weights, words, bits, batch, rows=len(batch)
        )
        yield first, batch


def count_tallies(device: Device, rows: Differences, columns: Differences, sites: Sites, formula: Formula) -> Batches:
    """Each batch is (row, category, tally, column)."""
    categories, kinds, varying = len(sites.totals), formula.tallies, len(sites.reference)
    words = -(-columns.sequences // 32)
    by_site = _upload(device, sites.reference, sites.weights, sites.categories)
    own = _upload(device, *rows)
    theirs = own if columns is rows else _upload(device, *columns)

    targets, start = formula.targets(), np.zeros((categories, kinds + 1, 1), np.int32)
    for state in range(UNKNOWN):
        start[:, [targets[state, state], kinds - 1], 0] += sites.totals[:, [state]]
    base = device.upload(np.repeat(start, 32 * words, axis=2))
    planes = device.empty((_STATES, varying + 1, words), np.uint32)
    device.launch_threads(START_PLANES, (varying + 1) * words, by_site[0], varying, words, planes)
    filled = (device.upload(targets), varying, words, kinds, planes, base)
    device.launch(FILL_PLANES, columns.sequences, device.block_size(FILL_PLANES, _BLOCK), *theirs, *by_site, *filled)

    sizes = device.zeros(rows.sequences * categories * _LISTS + 1, np.uint32)
    listing: tuple[Any, ...] = (rows.sequences, device.block_size(LIST_CHANGES, _BLOCK), *own, *by_site, categories)
    device.launch(LIST_CHANGES, *listing, 0, sizes[1:], device.empty(1, np.uint32))
    starts = np.cumsum(device.download(sizes), dtype=np.int64)
    if starts[-1] >= 1 << 31:
        raise OutOfDeviceMemory("the tile's differences cannot be counted in 32 bits")
    starts = starts.astype(np.uint32)
    bounds, listed = device.upload(starts), device.empty(int(starts[-1]) + 1, np.uint32)
    device.launch(LIST_CHANGES, *listing, 1, device.upload(starts), listed)

    batch = _rows_at_once(device, rows.sequences, 4 * categories * kinds * 32 * words)
    tallies, products = (
        device.empty((batch, categories, kinds, 32 * words), np.int32),
        device.upload(formula.products()),
    )
    for first in range(0, rows.sequences, batch):
        count = min(batch, rows.sequences - first)
        inputs = (bounds[first * categories * _LISTS :], listed, planes, base, products)
        device.launch_threads(
            SUM_PLANES, count * words, *inputs, count, varying, words, kinds, tallies, rows=categories
        )
        yield first, tallies[:count]
