"""What HMMER's text formats share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.search.ranking import Columns, Named, Ranking

HMMER_VERSION = "3.4"  # whose formats these are
_ROWS_AT_ONCE = 8192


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


def columns(table: Columns, chosen: Any, names: str) -> list[NDArray[Any]]:
    """The chosen rows of the columns named in `names`."""
    return [table[name][chosen] for name in names.split()]


def rows(table: Columns, chosen: Any, names: str) -> Iterator[tuple[Any, ...]]:
    """As `columns`, a row at a time and as Python values."""
    return zip(*(column.tolist() for column in columns(table, chosen, names)), strict=True)


def batches(chosen: NDArray[np.intp], size: int) -> Iterator[NDArray[np.intp]]:
    return (chosen[start : start + size] for start in range(0, len(chosen), size))


def printed(template: str, table: Columns, fields: Callable[[NDArray[np.intp]], list[NDArray[Any]]]) -> Iterator[str]:
    """``template % row`` for every reported row of `table`, of which `fields` gives some at a time as columns."""
    from gpubio_kernels.text.printf import format_rows

    for some in batches(np.flatnonzero(table["reported"]), _ROWS_AT_ONCE):
        yield from format_rows(template, fields(some))


def hit_numbers(template: str, ranking: Ranking, more: str) -> Iterator[str]:
    """For each reported hit: its E-value, score and bias, those of its best domain, and the columns in `more`."""
    hits = ranking.hits
    return printed(
        template,
        hits,
        lambda some: [
            *columns(hits, some, "evalue score bias"),
            *columns(ranking.domains, hits["best_domain"][some], "i_evalue score bias"),
            *columns(hits, some, more),
        ],
    )
