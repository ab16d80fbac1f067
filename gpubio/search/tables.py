"""Turns pyhmmer's profiles into the kernels' arrays, so that both compute from the very same numbers."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyhmmer import plan7

from gpubio.alphabet import Alphabet
from gpubio_kernels.search.arrays import PARAMETERS, ProfileSet


def optimise(hmm: plan7.HMM) -> plan7.OptimizedProfile:
    """The profile as hmmsearch configures it: local and multi-hit."""
    profile = plan7.Profile(hmm.M, hmm.alphabet)
    profile.configure(hmm, plan7.Background(hmm.alphabet), 100)
    return profile.to_optimized()


def profile_set(hmms: Sequence[plan7.HMM], alphabet: Alphabet) -> ProfileSet:
    """The tables of one or more calibrated profiles."""
    profiles = [optimise(hmm) for hmm in hmms]
    tables = [np.concatenate(parts, axis=1) for parts in zip(*map(_tables, profiles), strict=True)]
    parameters = [(one.bias_b, one.tbm, *one.evalue_parameters.as_vector()) for one in profiles]
    background = np.array(plan7.Background(hmms[0].alphabet).residue_frequencies)
    compositions = np.array([one.compositions for one in profiles], np.float32)[:, : len(background)]
    return ProfileSet(
        np.cumsum([0, *(hmm.M for hmm in hmms)]),
        np.array(parameters, PARAMETERS),
        tables[0],
        tables[1],
        tables[2],
        tables[3],
        tables[4],
        _bias_odds(compositions, background, alphabet.meanings),
        alphabet.meanings,
    )


def _tables(profile: plan7.OptimizedProfile) -> list[NDArray[Any]]:
    nodes, letters = profile.M, profile.alphabet.Kp
    # The 16-bit tables are reachable only through the pressed format, where they lie before the float tables.
    stream = io.BytesIO()
    profile.write(io.BytesIO(), stream)
    word_vectors, float_vectors = _vectors(nodes, 8), _vectors(nodes, 4)
    between, after = 8 * 2 + 4 + 2 + 2 + 4, 8 * 4 + 6 * 4 + 4 * 4
    float_start = stream.tell() - after - (8 + letters) * float_vectors * 16
    word_start = float_start - between - (8 + letters) * word_vectors * 16
    words = np.frombuffer(stream.getbuffer(), np.int16, (8 + letters) * word_vectors * 8, word_start)
    floats = np.frombuffer(stream.getbuffer(), np.float32, (8 + letters) * float_vectors * 4, float_start)
    costs = np.asarray(profile.rbv).reshape(letters, -1, 16)
    return [_in_node_order(table, nodes) for table in (costs, *_split(words, letters, 8), *_split(floats, letters, 4))]


def _vectors(nodes: int, lanes: int) -> int:
    return max(2, -(-nodes // lanes))


def _split(values: NDArray[Any], letters: int, lanes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Emissions and transitions, each as (row, vector, lane). HMMER interleaves all transitions but the last."""
    rows = values.reshape(8 + letters, -1, lanes)
    return rows[8:], np.concatenate([rows[:7].reshape(-1, 7, lanes).swapaxes(0, 1), rows[7:8]])


def _in_node_order(striped: NDArray[Any], nodes: int) -> NDArray[Any]:
    return striped.swapaxes(1, 2).reshape(len(striped), -1)[:, :nodes]


def _bias_odds(compositions: NDArray[Any], background: NDArray[Any], meanings: NDArray[np.bool_]) -> NDArray[Any]:
    # Running sums add in HMMER's order; `sum` would add pairwise.
    expected = np.cumsum(meanings * background, axis=1)[:, -1]
    seen = np.cumsum(meanings * compositions[:, None], axis=2)[:, :, -1]
    return np.divide(seen, expected, out=np.ones_like(seen), where=expected > 0)
