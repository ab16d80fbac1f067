"""Profile-search scores as their recurrences state them, one pair at a time.

`profile` is an index into `profiles`, and `residues` is one digital sequence.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search.arrays import ProfileSet

Array = NDArray[Any]


def _columns(profiles: ProfileSet, profile: int, table: Array, dtype: type) -> Array:
    return table[:, profiles.starts[profile] : profiles.starts[profile + 1]].astype(dtype)


def _from_node_before(row: Array, edge: float) -> Array:
    return np.concatenate([[edge], row[:-1]])


def ssv_gain(profiles: ProfileSet, profile: int, residues: Array) -> int:
    """The best sum along any stretch of a diagonal, in thirds of a bit."""
    scores = int(profiles.parameters["msv_bias"][profile]) - _columns(profiles, profile, profiles.msv_costs, int)
    row, best = np.zeros(scores.shape[1], int), 0
    for letter in residues:
        row = np.maximum(_from_node_before(row, 0) + scores[letter], 0)
        best = max(best, int(row.max()))
    return best


def msv(profiles: ProfileSet, profile: int, residues: Array) -> int:
    """The raw score of the best chain of ungapped stretches; 255 if it overflows a byte."""
    bias, entry = (int(profiles.parameters[name][profile]) for name in ("msv_bias", "msv_entry"))
    scores = bias - _columns(profiles, profile, profiles.msv_costs, int)
    entry += round(3 * math.log2((len(residues) + 3) / 3))
    row, best = np.zeros(scores.shape[1], int), 0
    for letter in residues:
        begin = max(190, best - 3) - entry
        row = np.maximum(np.maximum(_from_node_before(row, 0), begin) + scores[letter], 0)
        best = max(best, int(row.max()))
        if best + bias >= 255:
            return 255
    return best


def bias(profiles: ProfileSet, profile: int, residues: Array) -> float:
    """The score, in nats, of a null model that may switch between the background and the profile's composition."""
    length, run = len(residues), (profiles.starts[profile + 1] - profiles.starts[profile]) / 8
    moves = np.array([[length, 1], [1, run]]) / [[length + 1], [run + 1]]
    state, score = np.array([0.999, 0.001]), 0.0
    for letter in residues:
        state = state * [1, profiles.bias_odds[profile, letter]]
        score += math.log(state.sum())
        state = state / state.sum() @ moves
    return score + length * math.log(length / (length + 1)) - math.log(length + 1)


def viterbi(profiles: ProfileSet, profile: int, residues: Array) -> int:
    """The raw score of the best chain of gapped local alignments; 32767 if it overflows 16 bits."""
    emissions = _columns(profiles, profile, profiles.viterbi_emissions, float)
    bm, mm, im, dm, md, mi, ii, dd = _columns(profiles, profile, profiles.viterbi_transitions, float)
    move = -round(500 * math.log2((len(residues) + 3) / 3))
    match = insert = delete = np.full(len(bm), -np.inf)
    best = -32768.0
    for letter in residues:
        ways = [max(12000, best - 500) + move + bm]
        ways += [_from_node_before(row, -np.inf) + step for row, step in ((match, mm), (insert, im), (delete, dm))]
        match, insert = np.max(ways, axis=0) + emissions[letter], np.maximum(match + mi, insert + ii)
        delete = np.full(len(bm), -np.inf)
        for node in range(1, len(bm)):
            delete[node] = max(match[node - 1] + md[node - 1], delete[node - 1] + dd[node - 1])
        best = max(best, match.max())
        if best >= 32767:
            return 32767
    return int(best)


def forward(profiles: ProfileSet, profile: int, residues: Array) -> float:
    """The log of the summed odds of all chains of local alignments, in nats, in double precision."""
    odds = _columns(profiles, profile, profiles.odds, float)
    bm, mm, im, dm, md, mi, ii, dd = _columns(profiles, profile, profiles.transitions, float)
    move = 3 / (len(residues) + 3)
    match = insert = delete = np.zeros(len(bm))
    before, after, score = 1.0, 0.0, 0.0  # `after` is the odds of each of the two flanks that follow a hit
    for letter in residues:
        ways = (before + after) * move * bm
        ways += sum(_from_node_before(row, 0) * step for row, step in ((match, mm), (insert, im), (delete, dm)))
        match, insert = ways * odds[letter], match * mi + insert * ii
        delete = np.zeros(len(bm))
        for node in range(1, len(bm)):
            delete[node] = match[node - 1] * md[node - 1] + delete[node - 1] * dd[node - 1]
        before, after = before * (1 - move), after * (1 - move) + (match.sum() + delete.sum()) / 2
        scale = before + after
        match, insert, delete, before, after = (value / scale for value in (match, insert, delete, before, after))
        score += math.log(scale)
    return score + math.log(after * move) if after else -math.inf
