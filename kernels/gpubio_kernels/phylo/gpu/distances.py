"""A tile of distances on a GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.gpu.device import Device, DeviceArray, OutOfDeviceMemory
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.phylo.cpu import distances as cpu
from gpubio_kernels.phylo.cpu.differences import places_of
from gpubio_kernels.phylo.cpu.layout import LIKELIHOOD, UNKNOWN, Differences, Formula, Sites, with_ordinary_arrays
from gpubio_kernels.phylo.cpu.likelihood import PartialSites
from gpubio_kernels.phylo.cpu.residues import Residues
from gpubio_kernels.phylo.cpu.tallies import STRIP

START_PLANES = Kernel("phylo/gpu/tallies.cu", "start_planes")
FILL_PLANES = Kernel("phylo/gpu/tallies.cu", "fill_planes")
LIST_CHANGES = Kernel("phylo/gpu/tallies.cu", "list_changes")
SUM_PLANES = Kernel("phylo/gpu/tallies.cu", "sum_planes")
LETTERS_AT = Kernel("phylo/gpu/tallies.cu", "letters_at")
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


class _Block(NamedTuple):
    """`Differences` on the device."""

    sequences: int
    arrays: list[DeviceArray]
    partials: PartialSites | None  # for the likelihood


def tile(device: Device, rows: Differences | Residues, columns: Any, sites: Sites, formula: Formula) -> DeviceArray:
    """As the CPU's `distances` or `residues.distances`, bit for bit. The device must have exact floats."""
    shape, symmetric = (rows.sequences, (columns or rows).sequences), columns is None
    if isinstance(rows, Residues):
        return _finish(device, _count_equal(device, rows, columns, sites.weights), shape, symmetric, formula)
    blocks = _blocks(device, rows, columns, formula.form == LIKELIHOOD)
    special = _likelihood_arguments(device, blocks, sites, formula) if formula.form == LIKELIHOOD else None
    return _finish(device, _count_tallies(device, blocks, sites, formula), shape, symmetric, formula, special)


def finished_on_host(
    device: Device, rows: Differences, columns: Differences | None, sites: Sites, formula: Formula
) -> NDArray[np.float32]:
    """The same for a device without exact floats, which only counts."""
    batches = _count_tallies(device, _blocks(device, rows, columns, False), sites, formula)
    return cpu.distances(rows, columns, sites, formula, _Downloaded(device, batches))


def _blocks(device: Device, rows: Differences, columns: Differences | None, likelihood: bool) -> list[_Block]:
    """That of the rows, and of the columns."""

    def upload(block: Differences) -> _Block:
        arrays = _upload(device, block.starts, block.entries)
        return _Block(block.sequences, arrays, PartialSites.of(with_ordinary_arrays(block)) if likelihood else None)

    blocks = [
        device.resident(("differences", each.key, likelihood), partial(upload, each)) if each.key else upload(each)
        for each in filter(None, (rows, columns))
    ]
    return [blocks[0], blocks[-1]]


def _finish(
    device: Device,
    batches: Batches,
    shape: tuple[int, int],
    symmetric: bool,
    formula: Formula,
    likelihood: list[Any] | None = None,
) -> DeviceArray:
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
    return out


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


def _likelihood_arguments(device: Device, blocks: list[_Block], sites: Sites, formula: Formula) -> list[Any]:
    arguments = list[Any]()
    for own, other in (blocks, blocks[::-1]):
        assert own.partials
        starts, codes, distinct = own.partials.starts, own.partials.codes(sites), own.partials.sites
        facing = device.empty((other.sequences, len(distinct) + 1), np.uint8)
        if len(distinct):
            chosen = _upload(device, sites.reference[distinct], places_of(distinct, len(sites.reference)))
            block = device.block_size(LETTERS_AT, _BLOCK)
            device.launch(LETTERS_AT, len(facing), block, *other.arrays, *chosen, facing.shape[1], facing)
        arguments += [*_upload(device, starts, codes), facing, facing.shape[1]]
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


def _count_tallies(device: Device, blocks: list[_Block], sites: Sites, formula: Formula) -> Batches:
    """Each batch is (row, category, tally, column)."""
    rows, columns = blocks
    categories, kinds, varying = len(sites.totals), formula.tallies, len(sites.reference)
    words = -(-columns.sequences // 32)
    by_site = _upload(device, sites.reference, sites.weights, sites.categories)

    targets, start = formula.targets(), np.zeros((categories, kinds + 1, 1), np.int32)
    for state in range(UNKNOWN):
        start[:, [targets[state, state], kinds - 1], 0] += sites.totals[:, [state]]
    base = device.upload(np.repeat(start, 32 * words, axis=2))
    planes = device.empty((_STATES, varying + 1, words), np.uint32)
    device.launch_threads(START_PLANES, (varying + 1) * words, by_site[0], varying, words, planes)
    filled = (device.upload(targets), varying, words, kinds, planes, base)
    device.launch(
        FILL_PLANES, columns.sequences, device.block_size(FILL_PLANES, _BLOCK), *columns.arrays, *by_site, *filled
    )

    sizes = device.zeros(rows.sequences * categories * _LISTS + 1, np.uint32)
    listing: tuple[Any, ...] = (
        rows.sequences,
        device.block_size(LIST_CHANGES, _BLOCK),
        *rows.arrays,
        *by_site,
        categories,
    )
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
