"""Tells apart genomes whose profiles are alike, as they often are in few samples."""

import numpy as np
from numpy.typing import NDArray

from gpubio.coabundance.species.genes import Floats, Integers

SMALLEST_PART = 20  # genes
_FEATURES = 24  # the samples in which genes differ most
_DIRECTIONS = 3
_WINDOW = 1.6  # standard deviations of the noise; in a narrower one, whole numbers of reads would make valleys
_LEVEL_WINDOW = 0.3  # of the logarithms of totals
_WIDER = np.array([1, 2, 4])
_VALLEY = 0.55  # of the lower peak beside it, at most
_CLEAR = 3.5  # standard errors by which it is lower


def stabilised(counts: Floats, dispersion: float) -> Floats:
    """On this scale, negative binomial counts have a variance of about 1."""
    return np.asarray(2 / np.sqrt(dispersion) * np.arcsinh(np.sqrt(dispersion * (counts + 0.375))))


def split(counts: Floats, dispersion: float) -> list[Integers]:
    """The rows of each distinct cluster among genes' `counts`, in reads."""
    parts, waiting = [], [np.arange(len(counts))]
    while waiting:
        rows = waiting.pop()
        side = _halves(counts[rows], dispersion) if len(rows) >= 2 * SMALLEST_PART else None
        if side is None:
            parts.append(rows)
        else:
            waiting += [rows[side], rows[~side]]
    return parts


def _halves(counts: Floats, dispersion: float) -> NDArray[np.bool_] | None:
    totals = counts.sum(axis=1)
    shapes = counts * (np.median(totals) / totals)[:, None]
    means = shapes.mean(axis=0)
    varied = np.argsort(-shapes.var(axis=0) / (1 + means + dispersion * means**2), kind="stable")[:_FEATURES]
    features = stabilised(shapes[:, varied], dispersion)
    # A few genes that other species share must not set the directions.
    ordered, margin = np.sort(features, axis=0), SMALLEST_PART // 2
    features = np.clip(features, ordered[margin], ordered[-1 - margin])
    features -= features.mean(axis=0)
    variances, directions = np.linalg.eigh(features.T @ features / len(features))
    by_chance = (1 + np.sqrt(features.shape[1] / len(features))) ** 2  # the most that noise has in any direction
    tried = [_best_cut(features, each) for each in directions.T[variances > 1.2 * by_chance][::-1][:_DIRECTIONS]]
    # In a table of coverages, a genome's genes also have one level.
    tried.append(_cut(np.log(totals), _LEVEL_WINDOW, max(SMALLEST_PART, len(totals) // 8)))
    clearness, side = max(tried, key=lambda each: each[0])
    return side if clearness >= _CLEAR else None


def _best_cut(features: Floats, direction: Floats) -> tuple[float, NDArray[np.bool_]]:
    """Cut across `direction`, or across the line between its two ends, weighted by how the genes scatter."""
    values = features @ direction
    best, side = _cut(values, _WINDOW, SMALLEST_PART), values > 0
    for _ in range(3):
        if not 0 < side.sum() < len(side):
            return best
        centres = np.array([features[~side].mean(axis=0), features[side].mean(axis=0)])
        residuals = features - centres[side.astype(int)]
        direction = np.linalg.solve(
            residuals.T @ residuals / len(side) + np.eye(len(direction)), centres[1] - centres[0]
        )
        values = features @ (direction := direction / np.linalg.norm(direction))
        side = values > centres.mean(axis=0) @ direction
    return max(best, _cut(values, _WINDOW, SMALLEST_PART), key=lambda each: each[0])


def _cut(values: Floats, window: float, smallest: int) -> tuple[float, NDArray[np.bool_]]:
    """How clear the clearest valley in the density of `values` is, and which of them are above it."""
    ordered = np.sort(values)
    places, halves = (ordered[1:] + ordered[:-1]) / 2, window * _WIDER[:, None] / 2
    counts = np.searchsorted(ordered, places + halves) - np.searchsorted(ordered, places - halves)
    peaks = np.minimum(np.maximum.accumulate(counts, axis=1), np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1])
    clearness = (peaks - counts) / np.sqrt(peaks + counts + 1) * (counts <= _VALLEY * peaks)
    clearness = clearness.max(axis=0)[smallest - 1 : len(values) - smallest]
    return float(clearness.max()), values > places[smallest - 1 + clearness.argmax()]
