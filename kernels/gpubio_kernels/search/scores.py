"""From the filters' raw numbers to pass or fail, rounding at each step as HMMER does.

A pair goes through these steps, where each test is `passes` against one of the profile's `Thresholds`:

1. its MSV score against the null score must pass `msv`;
2. so must its MSV score against the bias score, which is the null score if the correction is off;
3. unless that already passes `skip_viterbi`, its Viterbi score against the bias score must pass `viterbi`;
4. its Forward score against the bias score must pass `forward`.

An empty sequence passes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search.arrays import FilterSettings, ProfileSet

Floats = NDArray[np.float32]
Integers = NDArray[np.integer[Any]]

LN2 = math.log(2)
MSV_SCALE, MSV_BASE, MSV_EXIT = np.float32(3 / LN2), 190, 3
VITERBI_SCALE, VITERBI_BASE, VITERBI_EXIT = np.float32(500 / LN2), 12000, -500
# The raw scores, which are the best value of the end state, that stand for an overflow and so for infinity.
MSV_OVERFLOW, VITERBI_OVERFLOW = 255, 32767
# The integer filters let the flanks loop for free, and take off what the loops would cost on average.
_LOOP_NATS = np.float32(3)


class Thresholds(NamedTuple):
    """The least score in bits that passes each test, for each profile."""

    msv: NDArray[np.float64]
    skip_viterbi: NDArray[np.float64]
    viterbi: NDArray[np.float64]
    forward: NDArray[np.float64]


def thresholds(profiles: ProfileSet, settings: FilterSettings) -> Thresholds:
    """Turn P-values into scores, through each profile's Gumbel and exponential fits."""

    def least(location: str, slope: str, p_value: float, gumbel: bool) -> NDArray[np.float64]:
        if not 0 < p_value < 1:
            return np.full(len(profiles), -np.inf if p_value >= 1 else np.inf)
        tail = math.log(-math.log1p(-p_value) if gumbel else p_value)
        return profiles.parameters[location] - tail / profiles.parameters[slope].astype(np.float64)

    return Thresholds(
        least("msv_mu", "msv_lambda", settings.msv, True),
        least("msv_mu", "msv_lambda", settings.viterbi, True),
        least("viterbi_mu", "viterbi_lambda", settings.viterbi, True),
        least("forward_tau", "forward_lambda", settings.forward, False),
    )


def bits(score: Floats, against: Floats) -> Floats:
    """A score in nats, less that of a null model, in bits."""
    return ((score - against).astype(np.float64) / LN2).astype(np.float32)


def passes(score: Floats, against: Floats, threshold: NDArray[np.float64]) -> NDArray[np.bool_]:
    """As in HMMER, a score that is not a number passes."""
    return ~(bits(score, against) < threshold)


def null_scores(lengths: Integers) -> Floats:
    """The null model's score, in nats, for sequences of these lengths."""
    counted = np.maximum(lengths, 1).astype(np.float32)
    stay = (counted / (counted + 1)).astype(np.float64)
    return (counted * np.log(stay) + np.log(1 - stay)).astype(np.float32)


def _move_cost(lengths: Integers, scale: np.float32) -> NDArray[np.int32]:
    move = np.float32(3) / (lengths + 3).astype(np.float32)
    scaled = -scale * np.log(move.astype(np.float64)).astype(np.float32)
    return np.floor(scaled.astype(np.float64) + 0.5).astype(np.int32)


def msv_move_costs(lengths: Integers) -> NDArray[np.int32]:
    """What leaving a flank costs, in MSV's units."""
    return _move_cost(lengths, MSV_SCALE)


def viterbi_move_scores(lengths: Integers) -> NDArray[np.int32]:
    """What leaving a flank scores, in Viterbi's units."""
    return -_move_cost(lengths, VITERBI_SCALE)


def msv_nats(raw: Integers, move_costs: Integers) -> Floats:
    """Raw MSV scores in nats."""
    units = np.maximum(raw.astype(np.int32) - MSV_EXIT, 0) - move_costs - MSV_BASE
    return np.where(raw == MSV_OVERFLOW, np.float32(np.inf), units.astype(np.float32) / MSV_SCALE - _LOOP_NATS)


def viterbi_nats(raw: Integers, move_scores: Integers) -> Floats:
    """Raw Viterbi scores in nats."""
    units = raw.astype(np.int32) + VITERBI_EXIT + move_scores - VITERBI_BASE
    return np.where(raw == VITERBI_OVERFLOW, np.float32(np.inf), units.astype(np.float32) / VITERBI_SCALE - _LOOP_NATS)


def ssv_gain_terms(
    profiles: ProfileSet, least_bits: NDArray[np.float64], lengths: Integers
) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """A term per profile and one per sequence, whose sum the best diagonal must gain for MSV to have a chance.

    The raw MSV score is ``MSV_BASE - move cost - msv_entry + gain``, unless the gain exceeds
    ``move cost + msv_entry + MSV_EXIT``: then a second diagonal could add to it, and the full MSV must be run.
    """
    by_profile = (least_bits * LN2 + _LOOP_NATS) * MSV_SCALE + profiles.parameters["msv_entry"] + MSV_EXIT
    by_sequence = null_scores(lengths) * MSV_SCALE + 2 * msv_move_costs(lengths)
    return np.floor(np.clip(by_profile, -999, 999)).astype(np.int16), np.floor(by_sequence).astype(np.int16)
