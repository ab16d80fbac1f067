from unittest import mock

import numpy as np

import gpubio
from gpubio.msa.clustalw.scoring import Scoring
from gpubio.msa.options import PRESETS
from gpubio_kernels.msa.cpu import pairs, progressive
from gpubio_kernels.msa.cpu.clustalw.pairs import identities
from gpubio_kernels.msa.cpu.clustalw.words import word_scores
from gpubio_kernels.msa.cpu.layout import PairScoring
from tests.guards.edges import EVERY, around, paired
from tests.msa.samples import PROTEIN, check, coded, evolve, ungapped


class WithoutSlack:
    """Merging's scratch spaces are grown with room to spare. This gives the kernel only as much as it has asked for."""

    def __init__(self):
        self.run, self.most = progressive._run, 0

    def __call__(self, *arguments):
        *others, stack, paths, rows, cells = arguments
        needs = others[-4]
        self.most = np.maximum(needs, self.most if needs.any() else 0)
        self.run(*others, *(space[:most] for space, most in zip((stack, paths, rows, cells), self.most, strict=True)))


@mock.patch.object(progressive, "_run", WithoutSlack())
def aligned(sequences, preset, letters):
    alphabet = "protein" if letters == PROTEIN else "DNA"
    check(gpubio.align(sequences, preset=preset, alphabet=alphabet, device="cpu").compute(), sequences)


def cases():
    for count, length in paired(EVERY, [*EVERY, *around(93, 124)]):
        yield f"scores among {count} sequences of up to {length} residues"
        many, one = coded([length, *range(1, count)][::-1], 21), coded([length], 21)
        for rows, columns in ((many, None), (one, many), (many, one)):
            pairs.common_lengths(rows, columns)
            for dtype in (np.int16, np.int32):
                pairs.local_scores(rows, columns, PairScoring((9 * np.eye(21) - 2).astype(dtype), 7, 1))
        for rows, columns in ((many, None), (one, many), (many, one)):
            ranks = [np.arange(len(side.lengths)) * 2 % 5 for side in (rows, columns or rows)]
            for scoring in (Scoring(protein=True), Scoring(protein=False), Scoring(protein=True, pair_extend=0)):
                identities(rows, columns, scoring.pair_costs(130), *ranks)
                word_scores(rows, columns, scoring.word_digits(), scoring.word_costs(130), *ranks)
    for length, other in paired(EVERY, EVERY):
        for preset in PRESETS:
            yield f"{preset} on sequences of {length} and {other} residues"
            letters, count = (PROTEIN, "ACGT")[length % 3 == 0], 2 + length % 4
            rows = evolve(count, 66, letters, change=0.3, indels=0, seed=length)
            lengths = [length, other] * count
            aligned(
                {name: row[-size:] for (name, row), size in zip(rows.items(), lengths, strict=False)}, preset, letters
            )
    for count, length in zip(around(32, 64), around(128, 256), strict=True):
        for letters in (PROTEIN, "ACGT"):
            yield f"{count} close relatives of about {length} residues of {letters}, whose bands are narrowed"
            aligned(ungapped(evolve(count, length, letters, change=0.01, indels=0.005)), "default", letters)
    for length in (1, 15, 16, 33, 1100):
        yield f"adding to, and cutting, an alignment of {length} bases"
        rows = evolve(3, length, "ACGT", change=0.01, indels=0)
        gpubio.add_to_alignment({"old": rows["s0"]}, rows, alphabet="DNA").compute()[:, length // 2 :].to_numpy()
    for count, length in ((1, 9), (17, 40), (33, 31), (300, 24), (3, 1023), (3, 1100)):
        for preset in PRESETS:
            for letters in (PROTEIN, "ACGT"):
                yield f"{preset} on {count} sequences of about {length} residues of {letters}"
                aligned(ungapped(evolve(count, length, letters)), preset, letters)
