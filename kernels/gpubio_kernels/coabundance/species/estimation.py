"""Estimates the models that `likelihood` tests genes against, each from some of a species' genes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.species.likelihood import Models, deviation_of, is_usual
from gpubio_kernels.coabundance.species.sparse import Sparse
from gpubio_kernels.jit import kernel, routine

_USUAL_DISPERSION = 0.1
_LEAST_DISPERSION, _MOST_DISPERSION = 0.01, 0.5
_STEPS = 4
_CLIPPED_SQUARE = 0.85  # the mean of min(z**2, 4) is 0.92 for a normal z, less a little for what has been fitted


def estimate(genes: Sparse, rows: NDArray[np.int64], bounds: NDArray[np.int64], guesses: NDArray[np.float64]) -> Models:
    """Species ``k`` has the genes ``rows[bounds[k]:bounds[k + 1]]``, and a profile roughly like ``guesses[k]``."""
    models, most = Models(guesses.copy(), np.zeros(len(guesses))), int(np.diff(bounds).max(initial=0))
    scratch = np.empty((most + 2, genes.width))
    _estimate(genes, rows, bounds, models, scratch, np.empty(most), np.empty(genes.width, np.int64))
    return models


@routine
def _step(
    counts: v.Pointer, genes: int, width: int, used: v.Pointer, size: int, shares: v.Pointer, depths: Any, old: float
) -> float:
    """Improves the genes' depths and the samples' shares, and returns a better dispersion than the `old` one."""
    seen, expected = counts + genes * width, counts + (genes + 1) * width
    for at in range(size):
        seen[at] = expected[at] = 0.0
    squares = cells = 0.0
    for gene in range(genes):
        own_seen = own_expected = 0.0
        for at in range(size):
            count, share = counts[gene * width + used[at]], shares[used[at]]
            mean = depths[gene] * share
            if is_usual(count, mean, old):
                weight = 1 / (1 + old * mean)
                seen[at], expected[at] = seen[at] + weight * count, expected[at] + weight * depths[gene]
                own_seen, own_expected = own_seen + weight * count, own_expected + weight * share
            if mean >= 5 and count > 0.05 * mean:
                squares, cells = squares + min(deviation_of(count, mean, old) ** 2, 4.0), cells + 1
        depths[gene] = own_seen / own_expected if own_seen and own_expected else depths[gene]
    for at in range(size):
        shares[used[at]] = seen[at] / expected[at] if expected[at] else shares[used[at]]
    factor = (squares + 10 * _CLIPPED_SQUARE) / (cells + 10) / _CLIPPED_SQUARE
    return min(max(old * factor**1.3, _LEAST_DISPERSION), _MOST_DISPERSION)


@kernel
def _estimate(genes: Any, rows: Any, bounds: Any, models: Any, scratch: Any, depths: Any, listed: Any) -> None:
    width, counts, used = genes.width, v.pointer(scratch), v.pointer(listed)
    for species in range(len(bounds) - 1):
        shares, count = v.pointer(models.shares) + species * width, bounds[species + 1] - bounds[species]
        carriers = counts + count * width
        for at in range((count + 1) * width):
            counts[at] = 0.0
        for gene in range(count):
            row, dot, cover = rows[bounds[species] + gene], 0.0, 0.0
            for at in range(genes.starts[row], genes.starts[row + 1]):
                sample, value = genes.samples[at], genes.values[at]
                counts[gene * width + sample] = value
                carriers[sample] += 1
                dot, cover = dot + np.sqrt(value * shares[sample]), cover + shares[sample]
            depths[gene] = (dot / cover) ** 2 if cover else 0.0
        size = 0
        for sample in range(width):
            used[size] = sample
            size += shares[sample] > 0 or carriers[sample] > 1 + 0.01 * count
        dispersion = _USUAL_DISPERSION
        for _ in range(_STEPS):
            dispersion = _step(counts, count, width, used, size, shares, depths, dispersion)
        total = 1e-300
        for sample in range(width):
            total += shares[sample]
        for sample in range(width):
            shares[sample] /= total
        models.dispersions[species] = dispersion
