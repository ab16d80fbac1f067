"""What chance alone would give: warnings of it, and the p-values of pairs."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpubio.coabundance.options import PairOptions

log = logging.getLogger(__name__)
Tally = tuple[NDArray[np.float32], NDArray[np.int64]]  # distinct scores in ascending order, and how many have each
NO_SCORES: Tally = (np.zeros(0, np.float32), np.zeros(0, np.int64))


def warn_of_chance(options: PairOptions, samples: int, comparisons: int, tolerated: float) -> None:
    """Warn if unrelated genes, were their values normal, would make more pairs than are tolerated."""
    if options.top or options.threshold <= 0:
        return
    angles = (np.arange(4096) + 0.5) * np.pi / 4096
    weights = np.sin(angles) ** (samples - 3)
    chance = (1 + options.absolute) * weights[np.cos(angles) >= options.threshold].sum() / weights.sum()
    if chance * comparisons > tolerated:
        here = f": about {chance * comparisons:,.0f} here" if chance * comparisons >= 1 else ""
        log.warning(
            f"with only {samples:,} samples, 1 in {1 / chance:,.0f} pairs of unrelated genes reaches "
            f"{options.threshold:g} by chance{here}, and more if genes are rare."
        )


def tallied(tally: Tally, r: NDArray[np.float32], absolute: bool) -> Tally:
    """With these pairs counted too."""
    scores, counts = np.unique(np.abs(r) if absolute else r, return_counts=True)
    distinct, places = np.unique(np.concatenate([tally[0], scores]), return_inverse=True)
    return distinct, np.bincount(places, np.concatenate([tally[1], counts])).astype(np.int64)


@dataclass(frozen=True)
class Tests:
    """Student's t for each of so many `comparisons`: one-sided, or two-sided where r is judged by its size."""

    samples: int
    comparisons: int
    absolute: bool
    scores: NDArray[np.float32] | None = None  # for Benjamini and Hochberg's adjustment: those of the pairs found
    adjusted: NDArray[np.float64] | None = None

    def p_values(self, scores: NDArray[np.float32]) -> NDArray[np.float64]:
        from scipy.special import betainc

        half = self.samples / 2 - 1
        beyond = betainc(half, half, np.clip((1 - scores.astype(np.float64)) / 2, 0, 1))
        return np.asarray(np.minimum(beyond * (1 + self.absolute), 1))

    def with_ranks(self, tally: Tally) -> "Tests":
        """The pairs that were found have the smallest p-values, so their ranks among all comparisons are known."""
        scores, counts = tally
        ranks = np.cumsum(counts[::-1])[::-1]
        adjusted = np.minimum.accumulate(np.minimum(self.p_values(scores) * self.comparisons / ranks, 1))
        return Tests(self.samples, self.comparisons, self.absolute, scores, adjusted)

    def __call__(self, r: NDArray[np.float32]) -> list[NDArray[np.float64]]:
        """The p-values, and the adjusted ones."""
        p = self.p_values(scores := np.abs(r) if self.absolute else r)
        if self.scores is None or self.adjusted is None:
            return [p, np.minimum(p * self.comparisons, 1)]
        return [p, self.adjusted[np.searchsorted(self.scores, scores)]]
