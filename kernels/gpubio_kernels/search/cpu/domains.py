"""The domain stage: from the pairs that passed the filters to scored hits, domains and alignments."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu import scoring
from gpubio_kernels.search.cpu.bias import Baselines
from gpubio_kernels.search.hits import DOMAIN, HIT, DomainSettings, Hits
from gpubio_kernels.search.matrices import (
    FIRST,
    JOB,
    LAST,
    LENGTH,
    PROFILE,
    REGION,
    ROW,
    SAMPLED,
    START,
    Alignments,
    Jobs,
    MatrixWork,
    Spans,
    make_jobs,
    row_count,
)
from gpubio_kernels.search.scores import Floats


def pass_forward(
    profiles: ProfileSet, sequences: Sequences, pairs: Pairs, filters: FilterSettings, work: MatrixWork
) -> Iterator[tuple[Pairs, Jobs, Floats, Any]]:
    """The Forward filter. Yields the pairs that pass, some at a time, with their jobs, scores and Forward rows."""
    least, lengths = scores.thresholds(profiles, filters).forward, sequences.lengths
    pairs = pairs.take(np.lexsort((pairs.sequence, -lengths[pairs.sequence], pairs.profile)))
    portion = np.cumsum(lengths[pairs.sequence]) // work.residues_at_once
    for chosen in np.split(np.arange(len(portion)), np.flatnonzero(np.diff(portion)) + 1):
        some = pairs.take(chosen)
        jobs = make_jobs(some.profile, sequences.starts[some.sequence], lengths[some.sequence], lengths[some.sequence])
        forward, rows = work.forward(jobs)
        passed = Baselines(profiles, sequences, some, filters).passes(np.arange(len(jobs)), forward, least)
        if passed.any():
            yield some.take(passed), jobs[passed], forward[passed], rows


def find_hits(
    profiles: ProfileSet,
    sequences: Sequences,
    pairs: Pairs,
    filters: FilterSettings,
    settings: DomainSettings,
    work: MatrixWork,
) -> Iterator[Hits]:
    """Run Forward on these pairs, and all the rest of HMMER's pipeline on those that pass it.

    For a profile that is not `regular`, an alignment may take a step that the profile forbids.
    """
    for passed, jobs, forward, rows in pass_forward(profiles, sequences, pairs, filters, work):
        (regions, expected), null2 = work.regions(jobs, rows), np.zeros(row_count(jobs), np.float32)
        envelopes = _envelopes(work, jobs, regions, settings.seed, null2)
        order, stretches = _stretches(jobs, envelopes)
        summaries, odds, columns = work.align(stretches, settings.alignments)

        hits = np.zeros(len(jobs), HIT)
        hits["profile"], hits["sequence"] = passed
        hits["expected"] = expected
        back = np.argsort(order)
        aligned = summaries["hmm_from"][back] > 0
        _count(hits, regions, envelopes, aligned)
        envelopes, alignments = envelopes[aligned], Alignments(summaries[back][aligned], odds[back][aligned], columns)

        sums = _null2_sums(profiles, sequences, jobs, envelopes, alignments.null2, null2) if settings.null2 else None
        domains, envelope_forward = _domains(envelopes, alignments.summaries), alignments.summaries["envelope_score"]
        scoring.score_domains(profiles, jobs, envelopes, envelope_forward, sums and sums[0], domains)
        scoring.score_sequences(profiles, jobs, forward, envelopes, envelope_forward, sums, hits)
        yield Hits(hits, domains, columns)


def _stretches(jobs: Jobs, spans: Spans) -> tuple[NDArray[np.intp], Jobs]:
    """An order for the spans that suits the kernels, and their jobs in that order."""
    owners, lengths = jobs[spans[:, JOB]], spans[:, LAST] - spans[:, FIRST] + 1
    order = np.lexsort((-lengths, owners[:, PROFILE]))
    return order, make_jobs(
        *np.array([owners[:, PROFILE], owners[:, START] + spans[:, FIRST] - 1, lengths, owners[:, LENGTH]])[:, order]
    )


def _envelopes(work: MatrixWork, jobs: Jobs, regions: Spans, seed: int, null2: Floats) -> Spans:
    """A region with one domain is its own envelope; the others are split."""
    crowded = regions[regions[:, SAMPLED] == 1]
    order, stretches = _stretches(jobs, crowded)
    crowded = crowded[order]
    stretches[:, ROW] = jobs[crowded[:, JOB], ROW] + crowded[:, FIRST] - 1
    found = work.split(stretches, seed, null2)
    parts = crowded[found[:, 0]]
    parts[:, [FIRST, LAST]] = found[:, 1:] + parts[:, [FIRST]] - 1
    envelopes = np.concatenate([regions[regions[:, SAMPLED] == 0], parts])
    return envelopes[np.argsort(envelopes[:, REGION], kind="stable")]


def _count(hits: NDArray[np.void], regions: Spans, envelopes: Spans, aligned: NDArray[np.bool_]) -> None:
    # An envelope overlaps if it starts before the end of the last one in its region that could be aligned.
    before = np.maximum.accumulate(np.concatenate([[-1], np.where(aligned, np.arange(len(aligned)), -1)]))[:-1]
    overlapping = (before >= 0) & (envelopes[before, REGION] == envelopes[:, REGION])
    overlapping &= envelopes[:, FIRST] <= envelopes[before, LAST]
    counted = {
        "regions": regions,
        "clustered": regions[regions[:, SAMPLED] == 1],
        "overlaps": envelopes[overlapping],
        "envelopes": envelopes,
        "domains": envelopes[aligned],
    }
    for name, spans in counted.items():
        hits[name] = np.bincount(spans[:, JOB], minlength=len(hits))


def _null2_sums(
    profiles: ProfileSet, sequences: Sequences, jobs: Jobs, envelopes: Spans, odds: Floats, null2: Floats
) -> tuple[Floats, Floats]:
    sums, scratch = (
        (np.empty(len(envelopes), np.float32), np.empty(len(jobs), np.float32)),
        np.empty(len(profiles.meanings), np.float32),
    )
    scoring.sum_null2(profiles.meanings, sequences.residues, jobs, envelopes, odds, scratch, null2, *sums)
    return sums


def _domains(envelopes: Spans, summaries: NDArray[np.void]) -> NDArray[np.void]:
    domains = np.zeros(len(envelopes), DOMAIN)
    for name in ("first_column", "columns", "accuracy", "hmm_from", "hmm_to"):
        domains[name] = summaries[name]
    for name in ("ali_from", "ali_to"):
        domains[name] = summaries[name] + envelopes[:, FIRST] - 1
    domains["env_from"], domains["env_to"] = envelopes[:, FIRST], envelopes[:, LAST]
    return domains
