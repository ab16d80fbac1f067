"""From a profile's probabilities to the tables of a local, multi-hit search, rounding at each step as HMMER does."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.search import arrays
from gpubio_kernels.search.arrays import PARAMETERS, ProfileSet
from gpubio_kernels.search.scores import MSV_SCALE, VITERBI_SCALE, Floats

_MM, _MI, _MD, _IM, _II, _DM, _DD = range(7)  # the order of a node's transitions in a profile file
# For each of those, its row in a table; and whether the table keeps it with the node that it leaves.
_ROWS = np.array([arrays.MM, arrays.MI, arrays.MD, arrays.IM, arrays.II, arrays.DM, arrays.DD])
_LEAVING = (_ROWS >= arrays.MD).astype(np.int64)

# The constants of Cephes' single-precision exponential, which HMMER uses.
_POLYNOMIAL = tuple(
    map(
        np.float32, (1.9875691500e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 1.6666665459e-1, 0.50000001201)
    )
)
_LN2_HIGH, _LN2_LOW, _LOG2_E = np.float32(0.693359375), np.float32(-2.12194440e-4), np.float32(1 / math.log(2))
_LEAST_POWER, _HALF, _ONE, _ZERO = np.float32(-88.3762626647949), np.float32(0.5), np.float32(1), np.float32(0)


class Probabilities(NamedTuple):
    """Profiles of one alphabet, laid end to end."""

    starts: NDArray[np.int64]  # (profiles + 1,) each profile's first node
    matches: Floats  # (nodes, canonical letters)
    transitions: Floats  # (nodes, 7) those of the node before, or of the begin state
    compositions: Floats  # (profiles, canonical letters)
    statistics: Floats  # (profiles, 6) the location and slope of MSV's, Viterbi's and Forward's scores


def configure(profiles: Probabilities, background: Floats, meanings: NDArray[np.bool_]) -> ProfileSet:
    starts, nodes = profiles.starts, len(profiles.matches)
    emissions, steps = np.zeros((len(meanings), nodes), np.float32), np.empty((8, nodes), np.float32)
    _emission_scores(profiles.matches, background, meanings, emissions)
    _transition_scores(starts, profiles.transitions, _ROWS, _LEAVING, steps[arrays.BM], steps)

    costs, msv = np.empty(emissions.shape, np.uint8), np.empty((len(starts) - 1, 2), np.int32)
    best = np.maximum.reduceat(emissions[: len(background)].max(axis=0), starts[:-1])
    _msv_costs(starts, emissions, best, MSV_SCALE, costs, msv)
    words = np.empty(emissions.shape, np.int16), np.empty(steps.shape, np.int16)
    for scores, own in zip((emissions, steps), words, strict=True):
        _words_and_odds(scores.reshape(-1), VITERBI_SCALE, own.reshape(-1))
    np.minimum(words[1][: arrays.DD], 0, out=words[1][: arrays.DD])
    np.minimum(words[1][arrays.II], -1, out=words[1][arrays.II])  # no insertion is free

    parameters = np.empty(len(msv), PARAMETERS)
    for name, column in zip(PARAMETERS.names or (), (*msv.T, *profiles.statistics.T), strict=True):
        parameters[name] = column
    bias_odds = _bias_odds(profiles.compositions, background, meanings)
    return ProfileSet(starts, parameters, costs, words[0], words[1], emissions, steps, bias_odds, meanings)


def _bias_odds(compositions: Floats, background: Floats, meanings: NDArray[np.bool_]) -> Floats:
    # Running sums add in HMMER's order; `sum` would add pairwise.
    expected = np.cumsum(meanings * background, axis=1)[:, -1]
    seen = np.cumsum(meanings * compositions[:, None], axis=2)[:, :, -1]
    return np.divide(seen, expected, out=np.ones_like(seen), where=expected > 0)


@kernel
def _emission_scores(matches: Floats, background: Floats, meanings: NDArray[np.bool_], scores: Floats) -> None:
    """Log odds. An ambiguous letter gets the mean of its meanings, weighted by the background. `scores` starts at 0."""
    for node in range(len(matches)):
        for letter in range(len(background)):
            scores[letter, node] = math.log(np.float64(matches[node, letter]) / np.float64(background[letter]))
    for letter in range(len(background), len(meanings)):
        weight = _ZERO
        for meant in range(len(background)):
            if meanings[letter, meant]:
                weight += background[meant]
                for node in range(len(matches)):
                    scores[letter, node] += scores[meant, node] * background[meant]
        for node in range(len(matches)):
            scores[letter, node] = scores[letter, node] / weight if weight else -np.inf


@kernel
def _transition_scores(
    starts: NDArray[np.int64],
    transitions: Floats,
    rows: NDArray[np.int64],
    leaving: NDArray[np.int64],
    entries: Floats,
    scores: Floats,
) -> None:
    """A path enters at a node in proportion to how often the whole profile uses its match state."""
    for profile in range(len(starts) - 1):
        first, end, total, used = starts[profile], starts[profile + 1], _ZERO, _ONE
        for node in range(first, end):
            stays = transitions[node, _MM] + transitions[node, _MI]
            used = np.float32(np.float64(used * stays) + (1.0 - np.float64(used)) * np.float64(transitions[node, _DM]))
            entries[node] = used
            total += used * np.float32(end - node)
        for node in range(first, end):
            entries[node] = math.log(np.float64(entries[node] / total))
            for kind in range(7):
                source = node + leaving[kind]
                inside = first < source < end
                scores[rows[kind], node] = math.log(np.float64(transitions[source, kind])) if inside else -np.inf


@inline
def _rounded(value: np.float32, most: float) -> int:
    """To the nearest whole number, with ties away from zero; but no further from zero than `most`."""
    wide = min(max(np.float64(value), -most), most)
    return int(wide + math.copysign(0.5, wide))


@kernel
def _msv_costs(
    starts: NDArray[np.int64],
    scores: Floats,
    best: Floats,
    scale: np.float32,
    costs: NDArray[np.uint8],
    parameters: NDArray[np.int32],
) -> None:
    """Also sets each profile's bias and its cost of entry."""
    for profile in range(len(best)):
        nodes = np.float32(starts[profile + 1] - starts[profile])
        bias = _rounded(scale * max(best[profile], _ZERO), 255.0)
        entry = np.float32(math.log(np.float32(2) / (nodes * (nodes + _ONE))))
        parameters[profile, 0], parameters[profile, 1] = bias, -_rounded(scale * entry, 255.0)
        for letter in range(len(scores)):
            own = scores[letter, starts[profile] : starts[profile + 1]]
            out = costs[letter, starts[profile] : starts[profile + 1]]
            for node in range(len(own)):
                out[node] = min(bias - _rounded(scale * own[node], 255.0), 255)


@kernel
def _words_and_odds(scores: Floats, scale: np.float32, words: NDArray[np.int16]) -> None:
    """Gives the scores in Viterbi's units, and replaces each by its exponential."""
    for index in range(len(scores)):
        words[index] = min(_rounded(scale * scores[index], 32768.0), 32767)
        scores[index] = _exponential(scores[index])


@inline
def _exponential(power: np.float32) -> np.float32:
    bounded = max(power, _LEAST_POWER)
    twos = np.floor(bounded * _LOG2_E + _HALF)
    rest = bounded - twos * _LN2_HIGH - twos * _LN2_LOW
    series = _POLYNOMIAL[0]
    for index in range(1, len(_POLYNOMIAL)):
        series = series * rest + _POLYNOMIAL[index]
    scale = np.int32((np.int32(twos) + 127) << 23).view(np.float32)
    return (series * (rest * rest) + rest + _ONE) * scale if power > _LEAST_POWER else _ZERO
