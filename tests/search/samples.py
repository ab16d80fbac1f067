"""Profiles and sequences for the search tests: real ones from pyhmmer's wheel, and seeded random ones."""

import functools

import numpy as np
from pyhmmer import easel, plan7

from gpubio.alphabet import PROTEIN
from gpubio.search import examples
from gpubio_kernels.search.arrays import Pairs, Sequences

AMINO = easel.Alphabet.amino()
REAL = list(examples.profiles())
with easel.SequenceFile(examples.PROTEOME) as file:
    PROTEOME = {record.name: record.sequence for record in file}


def random_protein(rng, length, letters=PROTEIN.canonical):
    return "".join(rng.choice(list(letters), length))


@functools.cache
def built_profile(nodes):
    """A calibrated profile of exactly this many nodes, with cheap gaps so that paths use them."""
    query = easel.TextSequence(name=f"built{nodes}", sequence=random_protein(np.random.default_rng(nodes), nodes))
    builder = plan7.Builder(AMINO, popen=0.1, pextend=0.8, EmN=30, EvN=30, EfN=30)
    return builder.build(query.digitize(AMINO), plan7.Background(AMINO))[0]


def relative(rng, hmm, divergence):
    """A stretch of the profile's consensus with substitutions, an insertion and a deletion."""
    start = rng.integers(hmm.M // 3 + 1)
    letters = np.array(list(hmm.consensus.upper()[start : start + rng.integers(hmm.M // 3, hmm.M) + 1]))
    changed = rng.random(len(letters)) < divergence
    letters[changed] = rng.choice(list(PROTEIN.canonical + "XBU"), changed.sum())
    text, (a, b) = "".join(letters), sorted(rng.integers(len(letters) + 1, size=2))
    return text[:a] + random_protein(rng, rng.integers(6)) + text[a:b] + text[b + rng.integers(12) :]


def relatives(seed, hmm, count, divergence=0.6):
    """Sequences with up to three relatives of the profile each, between random flanks."""
    rng = np.random.default_rng(seed)
    parts = [[relative(rng, hmm, divergence) for _ in range(rng.integers(4))] for _ in range(count)]
    return ["".join(part + random_protein(rng, rng.integers(1, 20)) for part in ["", *own]) for own in parts]


def digital(texts):
    residues = np.frombuffer(bytearray("".join(texts).encode().translate(PROTEIN.codes)), np.uint8)
    return Sequences(residues, np.cumsum([0, *map(len, texts)]))


def every_pair(profiles, sequences):
    return Pairs(*np.indices((len(profiles), len(sequences)), np.int32).reshape(2, -1))


def block(texts):
    records = (easel.TextSequence(name=str(index), sequence=text) for index, text in enumerate(texts))
    return easel.DigitalSequenceBlock(AMINO, [record.digitize(AMINO) for record in records])


def write_profiles(path, hmms, binary=False):
    with path.open("wb") as file:
        for hmm in hmms:
            hmm.write(file, binary=binary)
    return path


def write_fasta(path, sequences):
    path.write_text("".join(f">{name}\n{text}\n" for name, text in sequences.items()))
    return path


@functools.cache
def targets():
    """Part of a real proteome, its hits included, and relatives of each real profile."""
    hits = {hit.name for hmm in REAL for hit in plan7.Pipeline(AMINO).search_hmm(hmm, block(PROTEOME.values()))}
    real = {name: text for index, (name, text) in enumerate(PROTEOME.items()) if index < 120 or str(index) in hits}
    made = [text for seed, hmm in enumerate(REAL) for text in relatives(seed, hmm, 5, 0.45)]
    return real | {f"made{index} like a profile, number {index}": text for index, text in enumerate(made)}
