"""Real profiles and proteins from pyhmmer's wheel, and relatives of them, small enough for the emulator."""

import functools

import numpy as np
from pyhmmer import easel, plan7

from gpubio.alphabet import DNA, PROTEIN
from gpubio.search.examples import DATA, PROTEOME
from gpubio.search.tables import profile_set
from gpubio_kernels.search.arrays import Sequences

AMINO = easel.Alphabet.amino()


def read_hmms(*names):
    return [hmm for name in names for hmm in plan7.HMMFile(next(DATA.glob(f"hmms/txt*/{name}")))]


@functools.cache
def proteome():
    with easel.SequenceFile(PROTEOME, digital=True, alphabet=AMINO) as file:
        return [np.array(sequence.sequence, np.uint8) for sequence in file]


@functools.cache
def hmm_of_length(nodes):
    """A profile built from that many residues of the longest protein."""
    residues = max(proteome(), key=len)[nodes % 97 :][:nodes]
    sequence = easel.DigitalSequence(AMINO, name=f"first{nodes}", sequence=bytearray(residues))
    return plan7.Builder(AMINO).build(sequence, plan7.Background(AMINO))[0]


def profiles_of(hmms):
    return profile_set(hmms, PROTEIN if hmms[0].alphabet.is_amino() else DNA)


def sequences_of(arrays):
    return Sequences(np.concatenate([[], *arrays]).astype(np.uint8), np.cumsum([0, *map(len, arrays)]))


def relative(rng, hmm, length, identity, gap=12):
    """A stretch of the profile's consensus with substitutions, a deletion of `gap` nodes, an insertion and flanks."""
    letters = hmm.alphabet.K
    consensus = np.asarray(hmm.match_emissions)[1:].argmax(axis=1)
    start = rng.integers(max(hmm.M - length - gap, 0) + 1)
    stretch = consensus[start : start + length + gap]
    stretch = np.where(rng.random(len(stretch)) < identity, stretch, rng.integers(letters, size=len(stretch)))
    third, noise = len(stretch) // 4, lambda most: rng.integers(letters, size=rng.integers(most))
    if len(stretch) < 20:
        return np.concatenate([noise(15), stretch, noise(15)])
    cut = min(third + gap, 3 * third)
    return np.concatenate(
        [noise(15), stretch[:third], stretch[cut : 3 * third + 5], noise(5), stretch[3 * third + 5 :], noise(15)]
    )


def relatives(rng, hmm, count, length=40):
    """Weak and strong matches, some of two pieces, some with every kind of letter."""
    found = []
    for number in range(count):
        pieces = [relative(rng, hmm, length, rng.uniform(0.2, 0.8)) for _ in range(1 + (number % 3 == 1))]
        found.append(residues := np.concatenate(pieces))
        if number % 4 == 3:
            residues[rng.integers(len(residues), size=3)] = rng.integers(hmm.alphabet.K + 1, hmm.alphabet.Kp - 1, 3)
    return found
