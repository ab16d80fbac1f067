"""The tasks of a search: prepare a group of profiles, encode sequences, filter them, and define domains."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import ALPHABETS, Alphabet
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.hmmfile import ProfileHeader
from gpubio.io.sequences.chunks import Chunk
from gpubio.limits import SEARCH_TARGET
from gpubio.search import backends, exact
from gpubio.search.found import Annotation, Found
from gpubio.search.options import Mode, Options
from gpubio.search.parsing import parse_for_search
from gpubio.search.tables import profile_set
from gpubio.search.thresholds import meets
from gpubio_kernels.search.arrays import FilterSettings, Pairs, ProfileSet, Sequences
from gpubio_kernels.search.hits import DOMAIN, HIT, DomainSettings, Hits


@dataclass(frozen=True)
class Group:
    """Consecutive profiles of a library, from number `first` on."""

    first: int
    headers: list[ProfileHeader]
    tables: ProfileSet
    annotations: list[Annotation]
    own_stage: NDArray[np.bool_]  # which profiles take our domain stage
    hmms: list[Any]  # pyhmmer's, if any takes its stage

    def __sizeof__(self) -> int:
        return int(self.tables.starts[-1]) * (450 if self.hmms else 250)

    @property
    def alphabet(self) -> Alphabet:
        return ALPHABETS[self.headers[0].alphabet]


@dataclass(frozen=True)
class Survivors:
    chunk: Chunk  # only the sequences in `pairs`
    pairs: Pairs
    found: Found  # no hits yet, but the counts

    def __sizeof__(self) -> int:
        return self.chunk.__sizeof__() + 8 * len(self.pairs.profile) + self.found.__sizeof__()


def prepare(
    _: Any, records: list[bytes], first: int, headers: list[ProfileHeader], source: str, key: str, options: Options
) -> Group:
    hmms = [
        hmmfile.parse(record, header.place(source)) if options.exact else parse_for_search(record, header, source)
        for record, header in zip(records, headers, strict=True)
    ]
    tables = replace(profile_set(hmms, ALPHABETS[headers[0].alphabet]), key=key)
    lines = ("consensus", "consensus_structure", "reference")
    annotations = [Annotation(*(getattr(hmm, line) or "" for line in lines)) for hmm in hmms]
    own_stage = tables.regular() & (not options.exact)
    return Group(first, headers, tables, annotations, own_stage, [] if own_stage.all() else hmms)


def encode(chunk: Chunk, alphabet: str) -> Chunk:
    """The chunk with codes for letters, as the tasks below take it."""
    return replace(chunk, residues=bytearray(chunk.residues).translate(ALPHABETS[alphabet].codes))  # type: ignore[arg-type]


def filter_chunk(
    device: Any, group: Group, chunk: Chunk, part: tuple[int, int], key: str, mode: Mode, options: Options
) -> Survivors:
    chunk, named = chunk.part(*part), {}
    if mode == "hmmscan" and group.first == 0:
        named = _named(chunk, (chunk.positions == 0) | options._every_query)
    if chunk.lengths.max(initial=0) > SEARCH_TARGET.most:
        chunk = chunk.take(chunk.lengths <= SEARCH_TARGET.most)
    sequences = replace(_sequences(chunk), key=f"{key}-{part}-{group.alphabet.name}")
    candidates = backends.filter_pairs(device, group.tables, sequences, _filter_settings(options))

    if mode == "hmmscan":
        queries, counts = chunk.positions, candidates.passed_by_sequence
    else:
        queries, counts = group.first + np.arange(len(group.headers)), candidates.passed_by_profile
    counted = counts[:, 0] > 0
    found = Found(
        np.empty(0, HIT),
        np.empty(0, DOMAIN),
        [],
        {},
        named,
        queries[counted],
        np.pad(counts[counted], ((0, 0), (0, 1))),
    )
    kept, renumbered = np.unique(candidates.pairs.sequence, return_inverse=True)
    return Survivors(chunk.take(kept), Pairs(candidates.pairs.profile, renumbered.astype(np.int32)), found)


def define_domains(device: Any, group: Group, survivors: Survivors, mode: Mode, options: Options) -> Found:
    chunk, found = survivors.chunk, survivors.found
    parts, passed, alignments = [(found.hits, found.domains)], found.passed.copy(), []
    named, annotations, by_query = dict(found.sequences), {}, np.argsort(found.queries)
    for hits, domains, columns in _find_hits(device, group, survivors, options):
        profile, sequence = hits["profile"].copy(), hits["sequence"].copy()
        hits["profile"], hits["sequence"] = profile + group.first, chunk.positions[sequence]
        query, target = (
            (hits["sequence"], hits["profile"]) if mode == "hmmscan" else (hits["profile"], hits["sequence"])
        )
        np.add.at(passed[:, 3], by_query[np.searchsorted(found.queries, query, sorter=by_query)], 1)
        # HMMER keeps a hit that would be reported if the targets ended there, and its name can widen a column.
        kept = (hits["domains"] > 0) & meets("", hits, options.Z or target + 1, profile, group.headers, options)
        hits, domains = hits[kept], domains[np.repeat(kept, hits["domains"])]
        parts.append((hits, domains))
        named.update(_named(chunk, sequence[kept]))
        if options.alignments:
            annotations.update(
                {group.first + index: group.annotations[index] for index in np.unique(profile[kept]).tolist()}
            )
            alignments += [
                columns[start : start + count].tobytes()
                for start, count in domains[["first_column", "columns"]].tolist()
            ]
    hits, domains = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Found(hits, domains, alignments, annotations, named, found.queries, passed)


def _find_hits(device: Any, group: Group, survivors: Survivors, options: Options) -> Iterator[Hits]:
    if not len(survivors.chunk):
        return
    from gpubio_kernels.search.cpu import domains

    tables, sequences, pairs = group.tables, _sequences(survivors.chunk), survivors.pairs
    filters, settings = _filter_settings(options), DomainSettings(options.null2, options.seed, options.alignments)
    work = backends.matrix_work(device, tables, sequences)
    own = group.own_stage[pairs.profile] | (sequences.lengths[pairs.sequence] > exact.LONGEST_TARGET)
    yield from domains.find_hits(tables, sequences, pairs.take(own), filters, settings, work)
    for passed, _, scores, _ in domains.pass_forward(tables, sequences, pairs.take(~own), filters, work):
        possible = passed.take(np.isfinite(scores))  # pyhmmer stops at a sequence that no path can emit
        yield from exact.find_hits(group.hmms, group.alphabet, tables, sequences, possible, filters, settings)


def _filter_settings(options: Options) -> FilterSettings:
    msv, viterbi, forward = options.filter_p_values()
    return FilterSettings(msv, viterbi, forward, options.bias and not options.max)


def _sequences(chunk: Chunk) -> Sequences:
    # Numba would compile every kernel again for a read-only array.
    return Sequences(np.require(np.frombuffer(chunk.residues, np.uint8), requirements="W"), chunk.offsets)


def _named(chunk: Chunk, chosen: Any) -> dict[int, tuple[bytes, int]]:
    details = zip(chunk.headers_of(chosen), chunk.lengths[chosen].tolist(), strict=True)
    return dict(zip(chunk.positions[chosen].tolist(), details, strict=True))
