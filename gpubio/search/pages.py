"""Cuts the hits of a finished search into pages of about equal size, each of which one task prints."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpubio.search.hits import HitChunk, Rank
from gpubio.search.inputs import Numbers
from gpubio_kernels.text.strings import offsets_of

PAGE_BYTES = 4 << 20
STRETCH_BYTES = 16 << 10  # of a chunk, that one sample stands for
_QUERIES_AT_ONCE = 64


class Outline(NamedTuple):
    """What the client is told of a chunk of hits: a sample of it, and the queries that it has anything on."""

    ranks: list[Rank]
    amounts: Numbers  # (ranks, 3) the hits, domains and columns from each up to the next
    queries: range


class Sizes(NamedTuple):
    """About how many bytes a format prints for each of these."""

    query: int  # 0 if it lists only queries that have hits
    hit: int
    domain: int
    column: int


class Page(NamedTuple):
    """The hits of one database from `start` up to `stop`: whole queries, or a part of one."""

    database: int
    start: Rank
    stop: Rank
    # The report lists all of a query's scores before its domains, so the parts of a query come once for each.
    scores: bool = True
    domains: bool = True

    @property
    def queries(self) -> range:
        return range(self.start[0], self.stop[0] + (not self.ends_query))

    @property
    def starts_query(self) -> bool:
        return len(self.start) == 1

    @property
    def ends_query(self) -> bool:
        return len(self.stop) == 1

    @property
    def is_part(self) -> bool:
        return not (self.starts_query and self.ends_query)


def outline(chunk: HitChunk) -> Outline:
    columns = offsets_of(chunk.alignments.lengths // 2 if len(chunk.alignments) else np.zeros(len(chunk.domains)))
    before = np.stack([np.arange(len(chunk.hits) + 1), chunk.first_domain, columns[chunk.first_domain]], axis=1)
    samples = np.unique(before[:-1] @ [128, 64, 2] // STRETCH_BYTES, return_index=True)[1]
    queries = np.concatenate([chunk.query, chunk.counted, chunk.positions if chunk.scans else chunk.query])
    known = range(queries.min(), queries.max() + 1) if len(queries) else range(0)
    return Outline(list(map(chunk.rank_of, samples.tolist())), np.diff(before[[*samples, -1]], axis=0), known)


def paginate(outlines: Sequence[Outline], first_query: Numbers, sizes: Sizes, parts_queries: bool) -> list[list[Page]]:
    """Each database's pages, of which it has at least one."""
    samples = [pair for each in outlines for pair in zip(each.ranks, (each.amounts @ sizes[1:]).tolist(), strict=True)]
    by_query = Counter[int]()
    for rank, size in samples:
        by_query[rank[0]] += size
    if sizes.query:
        samples += [((query,), _QUERIES_AT_ONCE * sizes.query) for query in range(0, first_query[-1], _QUERIES_AT_ONCE)]
    cuts, held = {(query,) for query in first_query.tolist()}, 0
    for rank, size in sorted(samples):
        if held >= PAGE_BYTES:
            is_long = parts_queries and by_query[rank[0]] > PAGE_BYTES
            cuts |= {(rank[0],), rank, (rank[0] + 1,)} if is_long else {(rank[0],)}
            held = 0
        held += size
    pages: list[list[Page]] = [[] for _ in first_query[1:]]
    for start, stop in pairwise(sorted(cuts)):
        database = int(np.searchsorted(first_query, start[0], "right")) - 1
        pages[database].append(Page(database, start, stop))
    return [own or [Page(at, (first_query.item(at),), (first_query.item(at),))] for at, own in enumerate(pages)]


def scores_first(pages: list[Page]) -> list[Page]:
    """The parts of each query twice: first for their scores, and then for their domains."""
    ordered: list[Page] = []
    later: list[Page] = []
    for page in pages:
        ordered.append(page._replace(domains=not page.is_part))
        later += [page._replace(scores=False)] * page.is_part
        if page.ends_query:
            ordered += later
            later = []
    return ordered
