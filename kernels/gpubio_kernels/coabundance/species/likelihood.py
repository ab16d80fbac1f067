"""How well a gene's abundances follow a species' profile. Values are in reads, and need not be whole.

In a species, a gene's count in a sample is negative binomial, with a mean in proportion to the profile. The gene may be
absent from a share of the samples, and a few counts may be anything, as when another species has the gene too.
Outside any species, a gene is in samples at random, and its counts are geometric. The *evidence* is the logarithm of
the ratio of the two likelihoods.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.coabundance.species.sparse import Sparse
from gpubio_kernels.jit import inline, kernel, routine

_STRAY, _OUTLYING = 0.003, 0.03  # the chance of an unexplained count where a species is absent, and where it is not
FAR = 3.5  # standard deviations
TRACE = 0.05  # a gene with less than this share of its expected count is absent
_LEAST_SQUARED_COSINE = 0.6
_MOST_FROM_A_COUNT = 4.0  # of the evidence


class Models(NamedTuple):
    shares: NDArray[np.float64]  # (species, samples), summing to 1 in each species
    dispersions: NDArray[np.float64]  # (species,): the variance of a count of mean m is m + dispersion * m**2


class Fits(NamedTuple):
    """For each pair of a gene and a species."""

    evidence: NDArray[np.float64]
    absence: NDArray[np.float64]  # the evidence that some of the species' strains lack the gene
    above: NDArray[np.float64]  # the share of the gene's samples in which it has far more than expected
    below: NDArray[np.float64]  # and far less, though more than a trace
    misfit: NDArray[np.float64]  # the mean of its squared deviations there, in standard deviations
    depth: NDArray[np.float64]  # the reads that it would have if no strain lacked it
    explained: NDArray[np.float64]  # the share of its reads that is not well above what is expected


def least_evidence(species: int) -> float:
    """What a gene needs to join one of so many."""
    return float(6 + np.log(species))


def shortlist(
    genes: Sparse, chosen: NDArray[np.int64], roots: NDArray[np.float32], reach: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pairs of a chosen gene and the two species, of the first `reach`, most like it where it is seen.

    `roots` has the square roots of `Models.shares`, over ``(sample, species)``.
    """
    best = np.full((len(chosen), 2), -1)
    _shortlist(genes, chosen, roots, reach, *np.empty((2, roots.shape[1]), np.float32), best)
    return np.repeat(chosen, 2)[best.reshape(-1) >= 0], best[best >= 0]


@kernel
def _shortlist(
    genes: Any, chosen: Any, roots: Any, reach: Any, dot_scratch: Any, cover_scratch: Any, best: Any
) -> None:
    stride, dots, covers = roots.shape[1], v.pointer(dot_scratch), v.pointer(cover_scratch)
    for index in range(len(chosen)):
        first, last, count, total = genes.starts[chosen[index]], genes.starts[chosen[index] + 1], reach[index], 0.0
        for species in range(count):
            dots[species] = covers[species] = 0
        for at in range(first, last):
            root, row = np.float32(np.sqrt(genes.values[at])), v.pointer(roots) + np.int64(genes.samples[at]) * stride
            total += genes.values[at]
            for species in range(count):
                dots[species] += root * row[species]
                covers[species] += row[species] * row[species]
        top = second = -np.inf
        for species in range(count):
            if dots[species] ** 2 > _LEAST_SQUARED_COSINE * total * covers[species]:
                rest = 1.02 - dots[species] ** 2 / (total * covers[species])
                score = 2 * np.log(covers[species]) - (last - first) / 2 * np.log(rest)
                if score > top:
                    best[index, 0], best[index, 1], top, second = species, best[index, 0], score, top
                elif score > second:
                    best[index, 1], second = species, score


def fit(genes: Sparse, models: Models, a: NDArray[np.int64], b: NDArray[np.int64], tolerance: Any) -> Fits:
    """Each gene in `a` with its species in `b`.

    The evidence takes longest. It is minus infinity where `above` and `below` add up to more than the `tolerance`,
    which is one number or one for each pair. `absence` is then 0, unless the tolerance is negative.
    """
    fits, tolerances = Fits(*np.zeros((len(Fits._fields), len(a)))), np.zeros(len(a)) + tolerance
    _fit(genes, models, a, b, tolerances, np.zeros(genes.width), np.empty(genes.width + 1, np.int64), fits)
    return fits


@inline
def deviation_of(count: float, mean: float, dispersion: float) -> float:
    """In standard deviations, on the scale of square roots."""
    low, high = np.sqrt(mean + 0.25), np.sqrt(count + 0.25)
    return float(2 * (high - low) / np.sqrt(1 + dispersion * low * (low + high) / 2))


@inline
def is_usual(count: float, mean: float, dispersion: float) -> bool:
    """Whether neither a strain that lacks the gene nor another species is needed to explain a count."""
    return bool(mean < 3 if count <= TRACE * mean else deviation_of(count, mean, dispersion) < FAR)


@inline
def _log_gamma(x: float) -> float:
    """Stirling's, which is within 0.003 from 1 up."""
    return float((x - 0.5) * np.log(x) - x + 0.9189385332 + 1 / (12 * x))


@routine
def _depth(counts: v.Pointer, shares: v.Pointer, used: v.Pointer, count: int, dispersion: float) -> float:
    """A least-squares fit of square roots, and then weighted means of the samples that lie near the fit so far."""
    dot = cover = 0.0
    for at in range(count):
        if counts[used[at]] > 0:
            dot, cover = dot + np.sqrt(counts[used[at]] * shares[used[at]]), cover + shares[used[at]]
    depth = (dot / cover) ** 2 if cover else 0.0
    for _ in range(2):
        seen = expected = 0.0
        for at in range(count):
            value, mean = counts[used[at]], depth * shares[used[at]]
            if is_usual(value, mean, dispersion):
                weight = 1 / (1 + dispersion * mean)
                seen, expected = seen + weight * value, expected + weight * shares[used[at]]
        depth = seen / expected if seen and expected else depth
    return depth


@routine
def _zeros(
    counts: v.Pointer, shares: v.Pointer, used: v.Pointer, count: int, depth: float, dispersion: float
) -> tuple[float, float]:
    """The log-likelihood of which samples lack the gene, with none or with the likeliest of three shares absent."""
    always = mostly = often = rarely = 1.0  # products, which are added to these sums before they can vanish
    always_sum = mostly_sum = often_sum = rarely_sum = 0.0
    for at in range(count):
        value, mean = counts[used[at]], depth * shares[used[at]]
        if value > TRACE * mean or (value > 0 and mean < 3):
            mostly, often, rarely = mostly * 0.9, often * 0.6, rarely * 0.25
        else:
            chance = 1 / (1 + mean) if mean < 0.1 else np.exp(-np.log(1 + dispersion * mean) / dispersion)
            always, mostly = always * (0.0005 + 0.9995 * chance), mostly * (0.1 + 0.9 * chance)
            often, rarely = often * (0.4 + 0.6 * chance), rarely * (0.75 + 0.25 * chance)
        if at % 64 == 63 or at == count - 1:
            always_sum, mostly_sum = always_sum + np.log(always), mostly_sum + np.log(mostly)
            often_sum, rarely_sum = often_sum + np.log(often), rarely_sum + np.log(rarely)
            always = mostly = often = rarely = 1.0
    return always_sum, max(mostly_sum, often_sum, rarely_sum)


@routine
def _evidence_of_counts(
    genes: Any, gene: int, total: float, shares: v.Pointer, depth: float, dispersion: float
) -> float:
    """That of the samples that have the gene, less the log-likelihood of which they are outside any species."""
    first, last, size = genes.starts[gene], genes.starts[gene + 1], 1 / dispersion
    usual, prevalence = max(total / (last - first), 1.2), (last - first) / (genes.width + 0.5)
    slope, constant = np.log(1 - 1 / usual), np.log(usual) - _log_gamma(size)
    evidence = -(last - first) * np.log(prevalence) - (genes.width - last + first) * np.log(1 - prevalence)
    for at in range(first, last):
        value, mean = genes.values[at], depth * shares[genes.samples[at]]
        if value > TRACE * mean or mean < 3:
            mean += _STRAY
            ratio = _log_gamma(value + size) - _log_gamma(value + 1) + constant - (value - 1) * slope
            ratio += value * np.log(mean / (mean + size)) - size * np.log(1 + mean / size)
            evidence += np.log(np.exp(min(ratio, _MOST_FROM_A_COUNT)) + _STRAY + _OUTLYING * min(mean, 1.0))
    return float(evidence)


@kernel
def _fit(genes: Any, models: Any, a: Any, b: Any, tolerances: Any, dense: Any, listed: Any, fits: Any) -> None:
    width, counts, used = genes.width, v.pointer(dense), v.pointer(listed)
    for index in range(len(a)):
        first, last = genes.starts[a[index]], genes.starts[a[index] + 1]
        shares, dispersion = v.pointer(models.shares) + b[index] * width, models.dispersions[b[index]]
        total, count = 0.0, 0
        for at in range(first, last):
            counts[genes.samples[at]], total = genes.values[at], total + genes.values[at]
        for sample in range(width):
            used[count] = sample
            count += (counts[sample] > 0) | (shares[sample] * total > 0.01)
        depth = _depth(counts, shares, used, count, dispersion)
        seen = above = below = misfit = excess = 0.0
        for at in range(first, last):
            value, mean = genes.values[at], depth * shares[genes.samples[at]]
            excess += max(value - 1.2 * mean - 2 * np.sqrt(mean) - 1, 0.0)
            # Neither a trace nor a stray read says anything about the fit.
            if (value > TRACE * mean or mean < 3) and (value >= 2 or mean >= 0.1):
                deviation = deviation_of(value, mean, dispersion)
                above, below = above + (deviation > FAR), below + (deviation < -FAR)
                seen, misfit = seen + 1, misfit + deviation**2
        seen = max(seen, 1.0)
        fits.above[index], fits.below[index], fits.misfit[index] = above / seen, below / seen, misfit / seen
        fits.depth[index], fits.explained[index] = depth, 1 - excess / max(total, 1e-300)
        fits.evidence[index], tolerated = -np.inf, above + below <= tolerances[index] * seen and tolerances[index] >= 0
        if tolerated or tolerances[index] < 0:
            always, sometimes = _zeros(counts, shares, used, count, depth, dispersion)
            fits.absence[index] = sometimes - always
            if tolerated:
                rest = _evidence_of_counts(genes, a[index], total, shares, depth, dispersion)
                fits.evidence[index] = max(always, sometimes) + rest
        for at in range(first, last):
            counts[genes.samples[at]] = 0.0
