"""A tile of distances on a GPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, DeviceArray
from gpubio_kernels.gpu.kernel import Kernel
from gpubio_kernels.phylo.cpu.layout import LIKELIHOOD, UNKNOWN, Differences, Formula, Sites, with_ordinary_arrays
from gpubio_kernels.phylo.cpu.likelihood import find_partials

START_PLANES = Kernel("phylo/gpu/tallies.cu", "start_planes")
FILL_PLANES = Kernel("phylo/gpu/tallies.cu", "fill_planes")
LIST_CHANGES = Kernel("phylo/gpu/tallies.cu", "list_changes")
SUM_PLANES = Kernel("phylo/gpu/tallies.cu", "sum_planes")
APPLY_FORMULA = Kernel("phylo/gpu/formulas.cu", "apply_formula")
MAXIMISE_LIKELIHOOD = Kernel("phylo/gpu/formulas.cu", "maximise_likelihood")

_BLOCK = 128
_STATES = UNKNOWN + 1
_LISTS = 2 * _STATES
_TALLY_BYTES = 1 << 27  # at a time
_MOST_ROWS = 1 << 15  # at a time, as the height of a grid
_SHARED_BYTES = 48 << 10  # that every card gives a block


def distances(
    device: Device, rows: Differences, columns: Differences | None, sites: Sites, formula: Formula
) -> NDArray[np.float32]:
    """As the CPU's `distances`, bit for bit."""
    symmetric, columns = columns is None, rows if columns is None else columns
    out = device.empty((rows.sequences, columns.sequences), np.float32)
    common = (formula.tallies, *_upload(device, formula.coefficients, formula.factors), len(formula.factors))
    if formula.form == LIKELIHOOD:
        kernel, values = MAXIMISE_LIKELIHOOD, len(formula.rates) * (len(formula.terms) + 1)
        special = _likelihood_arguments(device, rows, columns, sites, formula)
    else:
        kernel, values, special = APPLY_FORMULA, formula.tallies, [formula.form]
    block = min(_BLOCK, 1 << (_SHARED_BYTES // (4 * values)).bit_length() - 1)
    for first, tallies in _count(device, rows, columns, sites, formula):
        place = (tallies, first, columns.sequences, tallies.shape[-1], int(symmetric))
        grid = (-(-columns.sequences // block), len(tallies))
        device.launch(kernel, grid, block, *place, *common, formula.shape, out, *special, shared=4 * values * block)
    return device.download(out)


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


def _count(
    device: Device, rows: Differences, columns: Differences, sites: Sites, formula: Formula
) -> Iterator[tuple[int, DeviceArray]]:
    """Batches of tallies as (row, category, tally, column), each with its first row. They share one array."""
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
    device.launch(START_PLANES, -(-(varying + 1) * words // _BLOCK), _BLOCK, by_site[0], varying, words, planes)
    filled = (device.upload(targets), varying, words, kinds, planes, base)
    device.launch(FILL_PLANES, columns.sequences, _BLOCK, *theirs, *by_site, *filled)

    sizes = device.zeros(rows.sequences * categories * _LISTS + 1, np.uint64)
    listing = (*own, *by_site, categories)
    device.launch(LIST_CHANGES, rows.sequences, _BLOCK, *listing, 0, sizes[1:], device.empty(1, np.uint32))
    starts = np.cumsum(device.download(sizes))
    bounds, listed = device.upload(starts), device.empty(int(starts[-1]) + 1, np.uint32)
    device.launch(LIST_CHANGES, rows.sequences, _BLOCK, *listing, 1, device.upload(starts), listed)

    batch = min(rows.sequences, _MOST_ROWS, max(1, _TALLY_BYTES // (4 * categories * kinds * 32 * words)))
    tallies, products = (
        device.empty((batch, categories, kinds, 32 * words), np.int32),
        device.upload(formula.products()),
    )
    for first in range(0, rows.sequences, batch):
        count = min(batch, rows.sequences - first)
        inputs = (bounds[first * categories * _LISTS :], listed, planes, base, products)
        grid = (-(-count * words // _BLOCK), categories)
        device.launch(SUM_PLANES, grid, _BLOCK, *inputs, count, varying, words, kinds, tallies)
        yield first, tallies[:count]
