"""Gives hits their E-values, and their reported and included marks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.io.profiles.profile import Annotation
from gpubio.search.hits import HitChunk, Rank
from gpubio.search.inputs import Inputs, Numbers
from gpubio.search.labels import Labels
from gpubio.search.targets import distinct
from gpubio.search.thresholds import evalues, meets
from gpubio_kernels.text.strings import Strings, offsets_of

Columns = dict[str, NDArray[Any]]
_WIDTHS = ("name_width", "accession_width", "either_width")


class Selection(NamedTuple):
    """Conditions for a hit to be shown, which leave all E-values as they are. See `SearchResults.filter`."""

    profiles: frozenset[str] | None = None
    sequences: frozenset[str] | None = None
    either: frozenset[str] | None = None
    evalue: float | None = None
    score: float | None = None
    included: bool | None = None

    def keeps(self, hits: Columns, profiles: Labels, sequences: Labels) -> NDArray[np.bool_]:
        kept = np.ones(len(profiles), np.bool_)
        for names, sides in (
            (self.profiles, [profiles]),
            (self.sequences, [sequences]),
            (self.either, [profiles, sequences]),
        ):
            if names is not None:
                kept &= np.any([side.have_any(names) for side in sides], axis=0)
        for name, holds in (("evalue", np.less_equal), ("score", np.greater_equal), ("included", np.equal)):
            if (bound := getattr(self, name)) is not None:
                kept &= holds(hits[name], bound)
        return kept


class QueryTotals(NamedTuple):
    """What a part of a query's hits must know of them all."""

    reported: int
    shown: int  # of those, by the selections
    widths: tuple[int, ...]
    first_excluded: Rank | None  # the best hit that is reported and not included


@dataclass(frozen=True)
class Ranking:
    """Hits by query, best first, reported or not; and their domains, in order along the sequence.

    A hit's ``query`` is a row of `queries`, and a domain's ``hit`` is a row of `hits`.
    """

    inputs: Inputs
    queries: Columns
    query_labels: Labels
    hits: Columns
    profiles: Labels  # of each hit
    sequences: Labels
    domains: Columns
    alignments: Strings
    annotations: dict[int, Annotation]

    @property
    def targets(self) -> Labels:
        return self.profiles if self.inputs.scans else self.sequences


def rank(
    chunk: HitChunk,
    inputs: Inputs,
    selections: Sequence[Selection] = (),
    listed: Sequence[int] = (),
    totals: QueryTotals | None = None,
) -> Ranking:
    """The queries are those with hits, and the `listed` ones. With `totals`, the chunk has part of one query's hits."""
    if inputs.scans:
        chunk = chunk.take(chunk.order(inputs.profiles.names[chunk.hits["profile"]]))
    numbers, rows = distinct(np.append(chunk.query, np.array(listed, np.int64))), chunk.hits
    profiles, sequences = inputs.profiles[rows["profile"]], chunk.labels_of(rows["sequence"])
    hits = {name: rows[name] for name in rows.dtype.names or ()}
    hits |= {"query": np.searchsorted(numbers, chunk.query), "database": inputs.database_of(rows["sequence"])}
    space = np.broadcast_to(inputs.space(hits["database"]), len(rows))
    hits["evalue"], hits["reported"] = evalues(rows["log_p"], space), meets("", rows, space, rows["profile"], inputs)
    hits["included"] = hits["reported"] & meets("inc", rows, space, rows["profile"], inputs)

    queries = _queries(chunk, numbers, hits, profiles if inputs.scans else sequences, totals)
    queries["domain_space"] = np.full(len(numbers), inputs.options.domZ or queries["reported"], np.float64)
    for selection in selections:
        kept = selection.keeps(hits, profiles, sequences)
        hits["reported"], hits["included"] = hits["reported"] & kept, hits["included"] & kept
    shown = np.bincount(hits["query"][hits["reported"]], minlength=len(numbers))
    queries["shown"] = np.full_like(shown, totals.shown) if totals else shown
    excluded = np.flatnonzero(hits["reported"] & ~hits["included"])
    firsts = excluded[np.unique(hits["query"][excluded], return_index=True)[1]]
    hits["first_excluded"] = np.zeros(len(rows), np.bool_)
    hits["first_excluded"][
        [at for at in firsts if chunk.rank_of(at) == totals.first_excluded] if totals else firsts
    ] = 1

    domains = _domains(chunk, hits, space, queries["domain_space"][hits["query"]], inputs)
    hits["best_domain"] = np.lexsort((-domains["score"], domains["hit"]))[chunk.first_domain[:-1]]
    for mark in ("reported", "included"):
        hits[f"{mark}_domains"] = np.bincount(domains["hit"][domains[mark]], minlength=len(rows))
    labels = chunk.labels_of(numbers) if inputs.scans else inputs.profiles[numbers % len(inputs.profiles)]
    return Ranking(inputs, queries, labels, hits, profiles, sequences, domains, chunk.alignments, chunk.annotations)


def totals_of(chunk: HitChunk, query: int, inputs: Inputs, selections: Sequence[Selection]) -> QueryTotals:
    """Those of the hits that one chunk has of one of hmmsearch's queries."""
    ranking = rank(own := chunk.between((query,), (query + 1,), aligned=False), inputs, selections, [query])
    excluded = next(map(own.rank_of, np.flatnonzero(ranking.hits["first_excluded"]).tolist()), None)
    widths = tuple(ranking.queries[name].item() for name in _WIDTHS)
    return QueryTotals(ranking.queries["reported"].item(), ranking.queries["shown"].item(), widths, excluded)


def added_up(parts: Sequence[QueryTotals]) -> QueryTotals:
    reported, shown, widths, excluded = zip(*parts, strict=True)
    first_excluded = min(filter(None, excluded), default=None)
    return QueryTotals(sum(reported), sum(shown), tuple(np.max(widths, axis=0).tolist()), first_excluded)


def _queries(chunk: HitChunk, numbers: Numbers, hits: Columns, targets: Labels, totals: QueryTotals | None) -> Columns:
    queries = {"number": numbers, "passed": np.zeros((len(numbers), 4), np.int64)}
    counted = np.isin(chunk.counted, numbers, assume_unique=True)
    queries["passed"][np.searchsorted(numbers, chunk.counted[counted])] = chunk.passed[counted]
    if totals:
        values = zip(("reported", *_WIDTHS), (totals.reported, *totals.widths), strict=True)
        return queries | {name: np.full(len(numbers), value) for name, value in values}
    queries["reported"] = np.bincount(hits["query"][hits["reported"]], minlength=len(numbers))
    names, accessions = targets.names.widths(), targets.accessions.widths()
    for name, widths in zip(_WIDTHS, (names, accessions, np.where(accessions, accessions, names)), strict=True):
        queries[name] = np.zeros(len(numbers), np.int64)
        np.maximum.at(queries[name], hits["query"], widths)
    return queries


def _domains(
    chunk: HitChunk, hits: Columns, space: NDArray[Any], domain_space: NDArray[Any], inputs: Inputs
) -> Columns:
    """The two search spaces are given for each hit."""
    rows, owner = chunk.domains, np.repeat(np.arange(len(chunk.hits)), hits["domains"])
    spaces, profile = domain_space[owner], hits["profile"][owner]
    domains = {
        **{name: rows[name] for name in rows.dtype.names or ()},
        "hit": owner,
        "bias": rows["bias"].astype(np.float64) / np.log(2),
        "accuracy": rows["accuracy"] / (1.0 + rows["env_to"] - rows["env_from"]),
        "c_evalue": evalues(rows["log_p"], spaces),
        "i_evalue": evalues(rows["log_p"], space[owner]),
        "reported": hits["reported"][owner] & meets("dom", rows, spaces, profile, inputs),
        "included": hits["included"][owner] & meets("incdom", rows, spaces, profile, inputs),
    }
    # Overlapping envelopes can give one alignment twice. Only the first of the best is shown.
    crowded = np.flatnonzero(hits["overlaps"][owner])
    spans = np.stack([owner[crowded], rows["ali_from"][crowded], rows["ali_to"][crowded]])
    order = np.lexsort((-rows["score"][crowded], *spans))
    repeats = crowded[order[1:][(np.diff(spans[:, order]) == 0).all(axis=0)]]
    domains["reported"][repeats] = domains["included"][repeats] = False
    shown = offsets_of(domains["reported"])
    return domains | {"number": shown[1:] - shown[chunk.first_domain[owner]]}
