"""What tasks find: chunks of hits in HMMER's order, which can be merged, and cut at any rank."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.profiles.profile import Annotation
from gpubio.search.inputs import Numbers
from gpubio.search.labels import Labels
from gpubio.search.targets import distinct, members
from gpubio_kernels.search.hits import DOMAIN, HIT
from gpubio_kernels.text.strings import Strings, offsets_of

# A point in the order of all hits: a query alone, which comes before its hits; or all that `HitChunk.rank_of` gives.
Rank = tuple[Any, ...]
_NONE, _NO_COUNTS, _START = np.zeros(0, np.int64), np.zeros((0, 4), np.int64), np.zeros(1, np.int64)


@dataclass(frozen=True)
class HitChunk:
    """Profiles, sequences and queries are numbered as `Inputs` says. `merge` sorts each of the three tables."""

    scans: bool
    hits: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, HIT))
    query: Numbers = field(default_factory=_NONE.view)
    key: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))  # the lower, the better
    first_domain: Numbers = field(default_factory=_START.view)  # (hits + 1,)
    domains: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, DOMAIN))
    alignments: Strings = field(default_factory=lambda: Strings.of([]))  # each domain's columns, or none at all
    annotations: dict[int, Annotation] = field(default_factory=dict)  # of the profiles in those

    positions: Numbers = field(default_factory=_NONE.view)  # of each sequence that has a hit, or is a query to list
    sequences: Labels = field(default_factory=lambda: Labels.of_profiles([]))

    counted: Numbers = field(default_factory=_NONE.view)  # queries
    passed: Numbers = field(default_factory=_NO_COUNTS.view)  # how many of their pairs passed each filter

    def __sizeof__(self) -> int:
        arrays = (self.hits, self.query, self.key, self.first_domain, self.domains, self.positions, self.passed)
        return sum(array.nbytes for array in arrays) + self.alignments.__sizeof__() + self.sequences.__sizeof__()

    def labels_of(self, positions: Any) -> Labels:
        return self.sequences[np.searchsorted(self.positions, positions)]

    def take(self, chosen: Numbers) -> "HitChunk":
        """The chosen hits, with all the sequences and counts."""
        domains = members(self.first_domain, chosen)
        return replace(
            self,
            hits=(hits := self.hits.take(chosen)),
            query=self.query[chosen],
            key=self.key[chosen],
            first_domain=offsets_of(hits["domains"]),
            domains=self.domains.take(domains),
            alignments=self.alignments[domains] if len(self.alignments) else self.alignments,
        )

    def order(self, target_names: Strings) -> Numbers:
        """HMMER's order of the hits."""
        ties = self.domains["ali_from"][self.first_domain[:-1]], self.hits["profile" if self.scans else "sequence"]
        return ranked(self.query, self.key, target_names, *ties)

    def rank_of(self, index: int) -> Rank:
        """A tuple that sorts as `order` does. The hits of one of hmmscan's queries are never parted."""
        if self.scans:
            return (self.query.item(index),)
        position, start = int(self.hits[index]["sequence"]), int(self.domains[self.first_domain[index]]["ali_from"])
        name = self.sequences.names.item(int(np.searchsorted(self.positions, position)))
        return self.query.item(index), self.key.item(index), name, start, position

    def between(self, start: Rank, stop: Rank, aligned: bool) -> "HitChunk":
        """A copy of the hits from `start` up to `stop`, and of what is known of their queries."""
        source = self if aligned else replace(self, alignments=Strings.of([]), annotations={})
        part = source.take(np.arange(self._find(start), self._find(stop)))
        queries = start[0], stop[0] + (len(stop) > 1)
        if self.scans:
            rows = np.arange(*np.searchsorted(self.positions, queries))
        else:
            rows = np.searchsorted(self.positions, distinct(part.hits["sequence"]))
        counted = np.arange(*np.searchsorted(self.counted, queries))
        profiles = distinct(part.hits["profile"]).tolist() if part.annotations else ()
        return replace(
            part,
            alignments=part.alignments.copy(),
            annotations={profile: part.annotations[profile] for profile in profiles},
            positions=self.positions[rows],
            sequences=Labels.join([self.sequences[rows]]),
            counted=self.counted[counted],
            passed=self.passed[counted],
        )

    def _find(self, rank: Rank) -> int:
        first, end = np.searchsorted(self.query, [rank[0], rank[0] + 1]).tolist()
        if len(rank) == 1:
            return int(first)
        keys = self.key[first:end]
        ties = first + keys.searchsorted(rank[1], "left"), first + keys.searchsorted(rank[1], "right")
        return bisect.bisect_left(range(end), rank, *ties, key=self.rank_of)


def merge(parts: Sequence[HitChunk]) -> HitChunk:
    """One sorted chunk, of one or more in any order. hmmscan's hits are sorted only by query."""

    def joined(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    positions, rows = np.unique(joined("positions"), return_index=True)
    counted, counts = np.unique(joined("counted"), return_inverse=True)
    whole = HitChunk(
        parts[0].scans,
        hits := joined("hits"),
        joined("query"),
        joined("key"),
        offsets_of(hits["domains"]),
        joined("domains"),
        Strings.join([part.alignments for part in parts]),
        {profile: lines for part in parts for profile, lines in part.annotations.items()},
        positions,
        Labels.join([part.sequences for part in parts])[rows],
        counted,
        np.stack([np.bincount(counts, column, len(counted)) for column in joined("passed").T], 1).astype(np.int64),
    )
    if whole.scans:
        return whole.take(np.argsort(whole.query, kind="stable"))
    return whole.take(whole.order(whole.labels_of(hits["sequence"]).names))


def ranked(query: Numbers, key: NDArray[Any], names: Strings, *ties: NDArray[Any]) -> Numbers:
    """The order by query, then by key, then by name, and then by each of `ties`. Only names that decide are read."""
    order = np.lexsort((key, query))
    same = (np.diff(query[order]) == 0) & (key[order][1:] == key[order][:-1])
    if not same.any():
        return order
    tied = order[np.append(same, False) | np.insert(same, 0, False)]
    texts, name_ranks = names[tied].tolist(), np.zeros(len(order), np.int64)
    ranks = {name: rank for rank, name in enumerate(sorted(set(texts)))}
    name_ranks[tied] = list(map(ranks.__getitem__, texts))
    return np.lexsort((*reversed(ties), name_ranks, key, query))
