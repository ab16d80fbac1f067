from unittest import mock

import numpy as np

import gpubio
from gpubio.alphabet import PROTEIN
from gpubio.search.tables import profile_set
from gpubio_kernels.search.arrays import FilterSettings
from gpubio_kernels.search.cpu import batches, bias, msv, ssv, viterbi, viterbi_bound
from gpubio_kernels.search.cpu.domains import find_hits
from gpubio_kernels.search.cpu.forward_bound import forward_bounds
from gpubio_kernels.search.cpu.matrices import CpuMatrixWork
from gpubio_kernels.search.cpu.viterbi_bound import viterbi_bounds
from gpubio_kernels.search.hits import DomainSettings
from tests.guards.edges import EVERY, around, paired
from tests.search import samples


def every_stage(hmms, texts):
    """No filter is obeyed, so that each pair reaches every kernel."""
    profiles, sequences = profile_set(hmms, PROTEIN), samples.digital(texts)
    pairs = samples.every_pair(profiles, sequences)
    for skip in (False, True):
        with mock.patch.object(ssv, "SKIP_MAXIMA", skip):
            promising = ssv.promising_pairs(profiles, sequences, np.full(len(hmms), -np.inf))
    msv.msv_from_gains(profiles, sequences, *promising)
    with mock.patch.object(viterbi_bound, "_LEAST_FILL", 0.0):
        for stage in (msv.msv, bias.exact, bias.estimate, viterbi.viterbi, viterbi_bounds, forward_bounds):
            stage(profiles, sequences, pairs)
    settings = FilterSettings(1, 1, 1), DomainSettings(alignments=True)
    return list(find_hits(profiles, sequences, pairs, *settings, CpuMatrixWork(profiles, sequences)))


def matching(hmm, length):
    """Overlapping parts of the consensus, which take sampling to tell apart, up to both ends of the sequence."""
    consensus = hmm.consensus.upper()
    return ((consensus[: -hmm.M // 3] + consensus[hmm.M // 3 :]) * length)[:length]


def cases():
    for nodes, length in paired([*EVERY, *around(96, 128, 192, 256, 384)], EVERY):
        yield f"a profile of {nodes} nodes, and sequences of {length} residues"
        hmm = samples.built_profile(nodes)
        every_stage([hmm], [matching(hmm, length)])
        every_stage([hmm], [matching(hmm, length), matching(hmm, 2 * nodes), matching(hmm, length)])
    for count in range(1, 18):
        yield f"{count} profiles, and as many sequences"
        hmms = [samples.built_profile(nodes) for nodes in range(50, 50 + count)]
        every_stage(hmms, [matching(hmm, 20 + 3 * number) for number, hmm in enumerate(hmms)])
    hmm = samples.built_profile(33)
    for length in around(ssv._BLOCK_ROWS):
        yield f"sequences of {length} residues in all"
        every_stage([hmm], [matching(hmm, length)])
        every_stage([hmm], [matching(hmm, length - 9), matching(hmm, 9)])
    with mock.patch.object(batches, "_LARGE_CELLS", 0):
        for nodes, length in paired(range(1, 41), range(60, 100)):
            yield f"a matrix of its own, for {nodes} nodes and {length} residues"
            every_stage([samples.built_profile(nodes)], [matching(samples.built_profile(nodes), length)])
    yield "real profiles, and sequences with no letters or odd ones"
    texts = ["", *samples.relatives(0, samples.REAL[0], 20, 0.4), "*", "XBZJOU" * 9, ""]
    gpubio.hmmsearch(samples.REAL, {f"s{number}": text for number, text in enumerate(texts)}, device="cpu").compute()
