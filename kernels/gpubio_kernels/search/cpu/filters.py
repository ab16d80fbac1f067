"""HMMER's filters, in its order. Viterbi and Forward first try a cheap upper bound, by which most pairs fail."""

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Candidates, FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.bias import Baselines
from gpubio_kernels.search.cpu.forward_bound import forward_bounds
from gpubio_kernels.search.cpu.msv import msv_from_gains
from gpubio_kernels.search.cpu.ssv import promising_pairs
from gpubio_kernels.search.cpu.viterbi import viterbi
from gpubio_kernels.search.cpu.viterbi_bound import viterbi_bounds


def filter_pairs(profiles: ProfileSet, sequences: Sequences, settings: FilterSettings) -> Candidates:
    """Of every profile with every sequence, the pairs that pass MSV, bias and Viterbi, and may pass Forward."""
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
    doubtful, best = doubtful[np.argsort(pairs.profile[doubtful], kind="stable")], msv.copy()
    moves = scores.viterbi_move_scores(lengths)[pairs.sequence]
    for score in (viterbi_bounds, viterbi):
        best[doubtful] = scores.viterbi_nats(score(profiles, sequences, pairs.take(doubtful)), moves[doubtful])
        doubtful = doubtful[baselines.passes(doubtful, best[doubtful], least.viterbi)]
    gapped = np.concatenate([unbiased[certain], doubtful])

    # A pair whose score so far is as significant as Forward's must be will nearly always pass, so it is not tried.
    likely = baselines.passes(
        gapped, best[gapped], scores.thresholds(profiles, settings._replace(msv=settings.forward)).msv
    )
    tried = gapped[~likely]
    tried = tried[np.lexsort((lengths[pairs.sequence[tried]], pairs.profile[tried]))]
    possible = baselines.passes(tried, forward_bounds(profiles, sequences, pairs.take(tried)), least.forward)
    kept = pairs.take(np.concatenate([gapped[likely], tried[possible]]))

    stages = [pairs, pairs.take(unbiased), pairs.take(gapped)]
    return Candidates(kept, _tally(stages, 0, len(profiles)), _tally(stages, 1, len(sequences)))


def _tally(stages: list[Pairs], side: int, size: int) -> NDArray[np.int64]:
    return np.stack([np.bincount(pairs[side], minlength=size) for pairs in stages], axis=1)
