"""What HMMER's text formats share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpubio.search.ranking import Columns, Named, Ranking

HMMER_VERSION = "3.4"  # whose formats these are


@dataclass(frozen=True)
class Style:
    """The options that change only how results are shown."""

    accessions: bool = False  # in place of names, where there are any
    alignments: bool = True
    width: int = 120  # 0 for no limit
    alignment_file: str | None = None  # which the report mentions
    command: str = ""

    def shown(self, named: Named) -> str:
        return named.accession if self.accessions and named.accession else named.name


class Query(NamedTuple):
    """One query's stretch of a ranking."""

    number: int
    named: Named
    hits: slice
    domains: slice
    targets: list[Named]  # of each hit


NO_QUERY = Query(0, Named("", "", "", 0), slice(0, 0), slice(0, 0), [])


def each_query(ranking: Ranking, *, skip_empty: bool = False) -> Iterator[Query]:
    """The queries in order. The first is never skipped, since it sets the widths of a table's header."""
    bounds, first_domain, targets = ranking.first_hit.tolist(), ranking.first_domain, ranking.targets
    for number in range(ranking.inputs.query_count):
        start, end = bounds[number], bounds[number + 1]
        if start < end or not number or not skip_empty:
            named = [targets[target] for target in ranking.hits["target"][start:end].tolist()]
            domains = slice(int(first_domain[start]), int(first_domain[end]))
            yield Query(number, ranking.queries[number], slice(start, end), domains, named)


def rows(columns: Columns, chosen: Any, names: str) -> Iterator[tuple[Any, ...]]:
    """The chosen rows of the columns named in `names`, as Python values."""
    return zip(*(columns[name][chosen].tolist() for name in names.split()), strict=True)


def best_domains(ranking: Ranking, query: Query) -> Iterator[tuple[Any, ...]]:
    """The E-value, score and bias of each hit's best domain."""
    return rows(ranking.domains, ranking.hits["best_domain"][query.hits], "i_evalue score bias")
