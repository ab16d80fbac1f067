"""The filters before Forward, in HMMER's order."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Candidates, FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.bias import Baselines
from gpubio_kernels.search.cpu.msv import msv_from_gains
from gpubio_kernels.search.cpu.ssv import promising_pairs
from gpubio_kernels.search.cpu.viterbi import viterbi


def filter_pairs(profiles: ProfileSet, sequences: Sequences, settings: FilterSettings) -> Candidates:
    """Compare every profile with every sequence, and keep the pairs that pass MSV, bias and Viterbi."""
    least, lengths = scores.thresholds(profiles, settings), sequences.lengths

    pairs, gains = promising_pairs(profiles, sequences, least.msv)
    raw = msv_from_gains(profiles, sequences, pairs, gains)
    msv = scores.msv_nats(raw, scores.msv_move_costs(lengths)[pairs.sequence])
    passed = scores.passes(msv, scores.null_scores(lengths)[pairs.sequence], least.msv[pairs.profile])
    pairs, msv = pairs.take(passed), msv[passed]

    baselines = Baselines(profiles, sequences, pairs, settings)
    unbiased = np.flatnonzero(baselines.passes(np.arange(len(msv)), msv, least.msv))

    certain = baselines.passes(unbiased, msv[unbiased], least.skip_viterbi)
    doubtful = unbiased[~certain]
    doubtful = doubtful[np.argsort(pairs.profile[doubtful], kind="stable")]
    raw = viterbi(profiles, sequences, pairs.take(doubtful))
    gapped = scores.viterbi_nats(raw, scores.viterbi_move_scores(lengths)[pairs.sequence[doubtful]])
    kept = pairs.take(np.concatenate([unbiased[certain], doubtful[baselines.passes(doubtful, gapped, least.viterbi)]]))

    stages = [pairs, pairs.take(unbiased), kept]
    return Candidates(kept, _tally(stages, 0, len(profiles)), _tally(stages, 1, len(sequences)))


def _tally(stages: list[Pairs], side: int, size: int) -> NDArray[np.int64]:
    return np.stack([np.bincount(pairs[side], minlength=size) for pairs in stages], axis=1)
