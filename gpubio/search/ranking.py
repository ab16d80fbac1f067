"""Puts merged hits in HMMER's order, and gives them E-values and their reported and included marks."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.io.profiles.hmmfile import ProfileHeader
from gpubio.io.sequences.letters import split_header
from gpubio.search.found import Annotation, Found
from gpubio.search.options import Mode, Options
from gpubio.search.thresholds import evalues, meets

Columns = dict[str, NDArray[Any]]


class Named(NamedTuple):
    """A query or a target."""

    name: str
    accession: str
    description: str
    length: int


@dataclass(frozen=True)
class Inputs:
    """What the outputs say about the search itself."""

    mode: Mode
    options: Options
    profile_file: str
    sequence_file: str
    profiles: list[ProfileHeader]
    sequence_count: int
    residue_count: int

    @property
    def scans(self) -> bool:
        return self.mode == "hmmscan"

    @property
    def query_count(self) -> int:
        return self.sequence_count if self.scans else len(self.profiles)

    @property
    def target_count(self) -> int:
        return len(self.profiles) if self.scans else self.sequence_count

    @property
    def space(self) -> float:
        return self.options.Z or self.target_count


@dataclass(frozen=True)
class Ranking:
    """Hits by query, best first, reported or not; and their domains, in order along the sequence."""

    inputs: Inputs
    hits: Columns
    domains: Columns
    alignments: list[bytes]
    annotations: dict[int, Annotation]
    profiles: list[Named]
    sequences: dict[int, Named]
    first_hit: NDArray[np.int64]  # (queries + 1,)
    first_domain: NDArray[np.int64]  # (hits + 1,)
    domain_space: NDArray[np.float64]  # (queries,)
    passed: NDArray[np.int64]  # (queries, 4)

    @property
    def queries(self) -> Any:
        return self.sequences if self.inputs.scans else self.profiles

    @property
    def targets(self) -> Any:
        return self.profiles if self.inputs.scans else self.sequences


def rank(found: Found, inputs: Inputs) -> Ranking:
    options, headers = inputs.options, inputs.profiles
    profiles = [Named(*header[:4]) for header in headers]
    sequences = {number: _sequence(*details) for number, details in found.sequences.items()}
    query_field, target_field = ("sequence", "profile") if inputs.scans else ("profile", "sequence")

    rows, targets = found.hits, profiles if inputs.scans else sequences
    firsts = np.cumsum(rows["domains"]) - rows["domains"]
    names = name_ranks([targets[number].name for number in rows[target_field].tolist()])
    order = np.lexsort(
        (rows[target_field], found.domains["ali_from"][firsts], names, sort_key(rows, options), rows[query_field])
    )
    rows = rows[order]
    first_domain, owner = (
        np.concatenate([[0], np.cumsum(rows["domains"])]),
        np.repeat(np.arange(len(rows)), rows["domains"]),
    )
    domain_order = (firsts[order] - first_domain[:-1])[owner] + np.arange(len(owner))
    parts, query, profile = found.domains[domain_order], rows[query_field], rows["profile"]

    reported = meets("", rows, inputs.space, profile, headers, options)
    included = reported & meets("inc", rows, inputs.space, profile, headers, options)
    domain_space = np.bincount(query, reported, inputs.query_count).astype(np.float64)
    if options.domZ:
        domain_space[:] = options.domZ
    spaces = domain_space[query][owner]
    domains = {
        **{name: parts[name] for name in parts.dtype.names or ()},
        "hit": owner,
        "bias": parts["bias"].astype(np.float64) / np.log(2),
        "accuracy": parts["accuracy"] / (1.0 + parts["env_to"] - parts["env_from"]),
        "c_evalue": evalues(parts["log_p"], spaces),
        "i_evalue": evalues(parts["log_p"], inputs.space),
        "reported": reported[owner] & meets("dom", parts, spaces, profile[owner], headers, options),
        "included": included[owner] & meets("incdom", parts, spaces, profile[owner], headers, options),
    }
    _hide_repeats(domains, first_domain, np.flatnonzero(rows["overlaps"]))
    shown = np.concatenate([[0], np.cumsum(domains["reported"])])
    domains["number"] = shown[1:] - shown[first_domain[owner]]
    hits = {
        **{name: rows[name] for name in rows.dtype.names or ()},
        "query": query,
        "target": rows[target_field],
        "evalue": evalues(rows["log_p"], inputs.space),
        "reported": reported,
        "included": included,
        "best_domain": np.lexsort((-parts["score"], owner))[first_domain[:-1]],
        **{
            f"{mark}_domains": np.bincount(owner[domains[mark]], minlength=len(rows))
            for mark in ("reported", "included")
        },
    }
    passed = np.zeros((inputs.query_count, 4), np.int64)
    passed[found.queries] = found.passed
    alignments = [found.alignments[index] for index in domain_order.tolist()] if options.alignments else []
    first_hit = np.searchsorted(query, np.arange(inputs.query_count + 1))
    return Ranking(
        inputs,
        hits,
        domains,
        alignments,
        found.annotations,
        profiles,
        sequences,
        first_hit,
        first_domain,
        domain_space,
        passed,
    )


def sort_key(rows: Any, options: Options) -> NDArray[Any]:
    """What hits and domains are sorted by, rising."""
    key: NDArray[Any] = -rows["score"] if options.sorts_by_score() else rows["log_p"]
    return key


def name_ranks(names: list[str]) -> NDArray[np.int64]:
    """Numbers that sort as the names do."""
    ranks = {name: rank for rank, name in enumerate(sorted(set(names)))}
    return np.array([ranks[name] for name in names], np.int64)


def _sequence(header: bytes, length: int) -> Named:
    name, description = split_header(
        header.lstrip(b"\x01").partition(b"\x01")[0]
    )  # NCBI joins the headers of duplicates with it
    return Named(name, "", description, length)


def _hide_repeats(domains: Columns, first_domain: NDArray[np.int64], hits: NDArray[np.intp]) -> None:
    """Overlapping envelopes can give one alignment twice. Only the first of the best is shown."""
    for hit in hits.tolist():
        own = slice(first_domain[hit], first_domain[hit + 1])
        ends = zip(domains["ali_from"][own].tolist(), domains["ali_to"][own].tolist(), strict=True)
        best: dict[tuple[int, int], int] = {}
        for index, span in enumerate(ends, own.start):
            if (other := best.setdefault(span, index)) != index:
                best[span], worse = (
                    (other, index) if domains["score"][other] >= domains["score"][index] else (index, other)
                )
                domains["reported"][worse] = domains["included"][worse] = False
