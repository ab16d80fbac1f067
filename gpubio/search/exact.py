"""The domain stage as pyhmmer runs it, giving the same arrays as our own."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyhmmer import easel, plan7

from gpubio.alphabet import Alphabet
from gpubio_kernels.search import matrices
from gpubio_kernels.search.arrays import FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.hits import DOMAIN, HIT, DomainSettings, Hits

# pyhmmer shows some of a hit's and a domain's numbers only in HMMER's serialised form.
_HIT_STATE, _DOMAIN_STATE = struct.Struct(">16x2f4xd16xf5i"), struct.Struct(">4x2q40x3fd")
_TENTHS = bytes.maketrans(b"0123456789*.", bytes([*range(11), 0]))


def find_hits(
    hmms: Sequence[plan7.HMM],
    alphabet: Alphabet,
    profiles: ProfileSet,
    sequences: Sequences,
    pairs: Pairs,
    filters: FilterSettings,
    settings: DomainSettings,
) -> Iterator[Hits]:
    """Give pyhmmer these pairs, which passed our filters. It runs its own again, and has the last word."""
    letters = hmms[0].alphabet
    pipeline = plan7.Pipeline(
        letters,
        F1=filters.msv,
        F2=filters.viterbi,
        F3=filters.forward,
        bias_filter=filters.bias,
        null2=settings.null2,
        seed=settings.seed,
        T=-np.inf,
        domT=-np.inf,
    )
    for profile in np.unique(pairs.profile).tolist():
        chosen = pairs.sequence[pairs.profile == profile].tolist()
        spans = [sequences.residues[sequences.starts[index] : sequences.starts[index + 1]] for index in chosen]
        targets = [
            easel.DigitalSequence(letters, name=str(row), sequence=bytearray(span)) for row, span in enumerate(spans)
        ]
        pipeline.clear()
        hits = np.zeros(len(chosen), HIT)
        hits["profile"], hits["sequence"] = profile, chosen
        domains, columns, used = [], [np.empty(0, np.uint16)], 0
        found = pipeline.search_hmm(hmms[profile], easel.DigitalSequenceBlock(letters, targets))
        for hit in sorted(found, key=lambda hit: int(hit.name)):
            score, uncorrected, log_p, *counts = _HIT_STATE.unpack_from(hit.__getstate__())  # type: ignore[arg-type]
            hits[int(hit.name)] = (
                profile,
                chosen[int(hit.name)],
                log_p,
                score,
                np.float32(uncorrected) - np.float32(score),
                *counts,
            )
            for domain in hit.domains:
                env_from, env_to, bias, accuracy, score, log_p = _DOMAIN_STATE.unpack_from(domain.__getstate__())  # type: ignore[arg-type]
                shown = domain.alignment
                columns.append(_columns(shown, alphabet, profiles.odds[:, profiles.starts[profile] :]))
                ends = (shown.hmm_from, shown.hmm_to, shown.target_from, shown.target_to, env_from, env_to)
                domains.append((log_p, used, len(columns[-1]), score, bias, accuracy, *ends))
                used += len(columns[-1])
        yield Hits(hits, np.array(domains, DOMAIN), np.concatenate(columns))


def _columns(shown: plan7.Alignment, alphabet: Alphabet, odds: NDArray[np.float32]) -> NDArray[np.uint16]:
    def codes(text: str, table: bytes | None = None) -> NDArray[Any]:
        return np.frombuffer(text.encode().translate(table), np.uint8).astype(np.uint16)

    inserted, deleted = codes(shown.hmm_sequence) == ord("."), codes(shown.target_sequence) == ord("-")
    letters = codes(shown.target_sequence, alphabet.codes)
    favoured = ~inserted & (odds[letters, shown.hmm_from - 2 + np.cumsum(~inserted)] > 1)
    emitted = letters | codes(shown.posterior_probabilities, _TENTHS) << matrices.POSTERIOR_SHIFT
    emitted = emitted | favoured * matrices.FAVOURED | inserted * (matrices.INSERT << matrices.STATE_SHIFT)
    return np.where(deleted, matrices.DELETE << matrices.STATE_SHIFT, emitted).astype(np.uint16)
