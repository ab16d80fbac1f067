"""Final scores and P-values of domains and whole sequences, with the null2 correction, rounded as HMMER rounds."""

import math

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import ProfileSet
from gpubio_kernels.search.matrices import FIRST, JOB, LAST, LENGTH, PROFILE, ROW, SAMPLED, START, Jobs, Spans
from gpubio_kernels.search.scores import Floats

_NULL2_PRIOR = math.log(1 / 256)
_NOTHING = np.float32(0)


@routine
def fill_ambiguous(odds: v.Pointer, meanings: NDArray[np.bool_]) -> None:
    """Given the canonical letters' odds, set each other letter's to the mean of those that it stands for, or to 1."""
    letters, canonical = meanings.shape
    for letter in range(canonical, letters):
        total = count = _NOTHING
        for meant in range(canonical):
            if meanings[letter, meant]:
                total, count = total + odds[meant], count + np.float32(1)
        odds[letter] = total / count if count else 1


@kernel
def sum_null2(
    meanings: NDArray[np.bool_],
    residues: NDArray[np.uint8],
    jobs: Jobs,
    envelopes: Spans,
    envelope_odds: Floats,
    odds: Floats,
    null2: Floats,
    by_envelope: Floats,
    by_job: Floats,
) -> None:
    """Complete the residues' `null2` scores from the odds of the envelopes that were not sampled, and sum them."""
    for index in range(len(envelopes)):
        job, total = envelopes[index, JOB], _NOTHING
        own, letters = v.pointer(null2) + jobs[job, ROW], v.pointer(residues) + (jobs[job, START] - 1)
        for letter in range(meanings.shape[1]):
            odds[letter] = envelope_odds[index, letter]
        fill_ambiguous(v.pointer(odds), meanings)
        for letter in range(len(odds)):
            odds[letter] = math.log(odds[letter])
        for row in range(envelopes[index, FIRST], envelopes[index, LAST] + 1):
            if not envelopes[index, SAMPLED]:
                own[row] = odds[letters[row]]
            total += own[row]
        by_envelope[index] = total
    for job in range(len(jobs)):
        total = lost = _NOTHING
        for row in range(jobs[job, ROW], jobs[job, ROW] + jobs[job, LENGTH] + 1):
            term = null2[row] - lost
            lost, total = (total + term - total) - term, total + term
        by_job[job] = total


def _penalty(null2: Floats) -> Floats:
    """``log(1 + prior * exp(null2))`` as HMMER looks it up, in steps of a thousandth."""
    odds = (_NULL2_PRIOR + null2.astype(np.float64)).astype(np.float32)
    steps = np.floor(np.minimum(np.abs(odds), 16) * np.float32(1000)).astype(np.float64)
    looked_up = np.where(np.abs(odds) >= np.float32(15.7), 0, np.log(1 + np.exp(-steps / 1000)))
    return np.maximum(odds, 0) + looked_up.astype(np.float32)


def _with_flanks(score: Floats, covered: NDArray[np.int64], lengths: NDArray[np.int64]) -> Floats:
    """The score of envelopes that cover part of a sequence, plus that of looping through the rest."""
    loop = lengths.astype(np.float32) / (lengths + 3).astype(np.float32)
    return (score + (lengths - covered) * np.log(loop.astype(np.float64))).astype(np.float32)


def _log_p(profiles: ProfileSet, profile: NDArray[np.int64], bits: Floats) -> NDArray[np.float64]:
    tau, slope = (profiles.parameters[name][profile].astype(np.float64) for name in ("forward_tau", "forward_lambda"))
    return np.where(bits < tau, 0, -slope * (bits - tau))


def score_domains(
    profiles: ProfileSet, jobs: Jobs, envelopes: Spans, forward: Floats, null2: Floats | None, out: NDArray[np.void]
) -> None:
    """Set each envelope's score, bias and log_p. `forward` and `null2` have a value for each."""
    owners = jobs[envelopes[:, JOB]]
    whole = _with_flanks(forward, envelopes[:, LAST] - envelopes[:, FIRST] + 1, owners[:, LENGTH])
    out["bias"] = 0 if null2 is None else _penalty(null2)
    out["score"] = scores.bits(whole, scores.null_scores(owners[:, LENGTH]) + out["bias"])
    out["log_p"] = _log_p(profiles, owners[:, PROFILE], out["score"])


def score_sequences(
    profiles: ProfileSet,
    jobs: Jobs,
    forward: Floats,
    envelopes: Spans,
    envelope_forward: Floats,
    null2: tuple[Floats, Floats] | None,
    out: NDArray[np.void],
) -> None:
    """Set each job's score, bias and log_p: from the whole sequence, or from its domains if that scores higher.

    `null2` holds the sums by envelope and by job.
    """
    null = scores.null_scores(jobs[:, LENGTH])
    helpful = envelope_forward - (null2[0] if null2 else 0) > 0

    def by_job(values: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(jobs), values.dtype)
        np.add.at(sums, envelopes[helpful, JOB], values[helpful])  # in order, in the values' own precision
        return sums

    covered = by_job(envelopes[:, LAST] - envelopes[:, FIRST] + 1)
    summed = _with_flanks(by_job(envelope_forward), covered, jobs[:, LENGTH])
    whole_bits = scores.bits(forward, null + _penalty(null2[1]) if null2 else null)
    summed_bits = scores.bits(summed, null + _penalty(by_job(null2[0])) if null2 else null)
    from_domains = (covered > 0) & (summed_bits > whole_bits)
    out["score"] = np.where(from_domains, summed_bits, whole_bits)
    with np.errstate(invalid="ignore"):  # a sequence that no path can emit scores minus infinity
        out["bias"] = scores.bits(np.where(from_domains, summed, forward), null) - out["score"]
    out["log_p"] = _log_p(profiles, jobs[:, PROFILE], out["score"])
