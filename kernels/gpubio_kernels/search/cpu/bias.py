"""The bias score: that of a null model which may switch between the background and a profile's composition.

HMMER takes a logarithm at every residue. A vector estimate settles nearly all pairs, and only those close to a
threshold are scored again with HMMER's own roundings.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.scores import LN2, Floats

LANES = 16
_STEPS_PER_RESCALE, _BLOCK_STEPS = 8, 32
_ONE = np.float32(1)
_START_PLAIN, _START_BIASED = np.float32(0.999), np.float32(0.001)


class Baselines:
    """The score that each pair's filter scores are measured against, made exact only where that could matter."""

    def __init__(self, profiles: ProfileSet, sequences: Sequences, pairs: Pairs, settings: FilterSettings) -> None:
        self._profiles, self._sequences, self._pairs = profiles, sequences, pairs
        lengths = sequences.lengths[pairs.sequence]
        self._scores = estimate(profiles, sequences, pairs) if settings.bias else scores.null_scores(lengths)
        # Far above the rounding error of a running single-precision sum, in bits.
        self._doubt = (0.005 + 5e-7 * lengths * (20 + np.abs(self._scores))) * settings.bias

    def passes(self, chosen: NDArray[np.intp], score: Floats, threshold: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each of the `chosen` pairs, with this score, passes its profile's threshold."""
        threshold = threshold[self._pairs.profile[chosen]]
        with np.errstate(invalid="ignore"):
            close = chosen[~(np.abs(scores.bits(score, self._scores[chosen]) - threshold) >= self._doubt[chosen])]
        close = close[self._doubt[close] != 0]
        self._scores[close], self._doubt[close] = exact(self._profiles, self._sequences, self._pairs.take(close)), 0
        return scores.passes(score, self._scores[chosen], threshold)


def exact(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> Floats:
    """Each pair's bias score in nats, bit for bit as HMMER computes it."""
    out = np.empty(len(pairs.profile), np.float32)
    _exact(profiles.bias_odds, profiles.starts, sequences.residues, sequences.starts, *pairs, out)
    return out


def estimate(profiles: ProfileSet, sequences: Sequences, pairs: Pairs) -> Floats:
    """Each pair's bias score in nats, to within rounding. It is fastest when neighbours have similar lengths."""
    count = len(pairs.profile)
    profile, sequence = pairs.take(np.arange(count + -count % LANES).clip(max=count - 1))
    lengths = sequences.lengths[sequence]
    moves = np.array([1 / (lengths + 1), 1 / (profiles.lengths[profile] / 8 + 1)], np.float32)
    odds, exponents = np.empty(len(profile), np.float32), np.empty(len(profile), np.int32)
    block = v.aligned_empty(_BLOCK_STEPS * LANES, np.float32)
    _estimate(
        profiles.bias_odds, sequences.residues, sequences.starts, profile, sequence, moves, block, odds, exponents
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return (np.log(odds) + exponents * LN2 + scores.null_scores(lengths)).astype(np.float32)[:count]


@kernel
def _estimate(
    table: Floats,
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    profile: NDArray[np.int32],
    sequence: NDArray[np.int32],
    moves: Floats,
    block: Floats,
    odds: Floats,
    exponents: NDArray[np.int32],
) -> None:
    for first in range(0, len(odds), LANES):
        to_biased = v.load(v.pointer(moves) + first, LANES)
        to_plain = v.load(v.pointer(moves) + (len(odds) + first), LANES)
        plain, biased = v.splat(_START_PLAIN, LANES), v.splat(_START_BIASED, LANES)
        exponent, longest = v.splat(np.int32(0), LANES), 0
        for pair in range(first, first + LANES):
            longest = max(longest, starts[sequence[pair] + 1] - starts[sequence[pair]])
        for done in range(0, longest, _BLOCK_STEPS):
            for lane in range(LANES):
                own, out = v.pointer(table) + profile[first + lane] * table.shape[1], v.pointer(block) + lane
                start = starts[sequence[first + lane]] + done
                letters, left = v.pointer(residues) + start, starts[sequence[first + lane] + 1] - start
                for step in range(_BLOCK_STEPS):
                    # Past a sequence's end the odds are 1, which leaves the total as it is.
                    out[step * LANES] = own[letters[step]] if left >= _BLOCK_STEPS or step < left else _ONE
            for step in range(0, _BLOCK_STEPS, _STEPS_PER_RESCALE):
                for at in range(step, step + _STEPS_PER_RESCALE):
                    biased *= v.load(v.pointer(block) + at * LANES, LANES)
                    flow = plain * to_biased - biased * to_plain
                    plain, biased = plain - flow, biased + flow
                power = (v.reinterpret(plain + biased, np.int32) >> 23) - 127
                shrink = v.reinterpret((127 - power) << 23, np.float32)
                plain, biased, exponent = plain * shrink, biased * shrink, exponent + power
        v.store(v.pointer(odds) + first, plain + biased)
        v.store(v.pointer(exponents) + first, exponent)


@kernel
def _exact(
    table: Floats,
    node_starts: NDArray[np.int64],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    profile: NDArray[np.int32],
    sequence: NDArray[np.int32],
    out: Floats,
) -> None:
    for pair in range(len(out)):
        start, end = starts[sequence[pair]], starts[sequence[pair] + 1]
        length, run = (
            np.float32(end - start),
            np.float32((node_starts[profile[pair] + 1] - node_starts[profile[pair]]) / 8),
        )
        stay_plain, stay_biased, to_plain = length / (length + _ONE), run / (run + _ONE), _ONE / (run + _ONE)
        plain, biased, score = _START_PLAIN, _START_BIASED, np.float32(0)
        for position in range(start, end):
            if position > start:
                plain, biased = (
                    plain * stay_plain + biased * to_plain,
                    plain * (_ONE - stay_plain) + biased * stay_biased,
                )
            biased *= table[profile[pair], residues[position]]
            larger = max(plain, biased, np.float32(0))
            plain, biased = plain / larger, biased / larger
            score += np.float32(math.log(np.float64(larger)))
        score += np.float32(math.log(np.float64(plain + biased)))
        out[pair] = score + length * math.log(stay_plain) + math.log(_ONE - stay_plain)
