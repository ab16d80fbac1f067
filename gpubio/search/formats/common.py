"""What HMMER's text formats share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.search.options import ReportStyle
from gpubio.search.pages import Page
from gpubio.search.ranking import Columns, Ranking
from gpubio_kernels.text.strings import Strings, Text


@dataclass(frozen=True)
class Printing:
    """What a format is told besides the hits."""

    page: Page
    style: ReportStyle
    separator: bytes  # of a table of hits or domains
    alignment_file: str | None  # which the report mentions


def columns(table: Columns, chosen: Any, names: str) -> list[NDArray[Any]]:
    """The chosen rows of the columns named in `names`."""
    return [table[name][chosen] for name in names.split()]


def hit_numbers(ranking: Ranking, chosen: NDArray[np.intp]) -> list[NDArray[Any]]:
    """The E-value, score and bias of each chosen hit, and those of its best domain."""
    best = ranking.hits["best_domain"][chosen]
    return [*columns(ranking.hits, chosen, "evalue score bias"), *columns(ranking.domains, best, "i_evalue score bias")]


def or_dash(texts: Strings) -> Strings:
    return texts.or_else(Strings.of([b"-"]))


def repeated(text: str, count: int) -> Strings:
    return Strings.of([text.encode()])[np.zeros(count, np.int64)]


def interleaved(*pieces: tuple[Strings, *tuple[Any, ...]]) -> Text:
    """All rows as one text. Each piece is some rows, and then the numbers or arrays that they are sorted by.

    Keys that a piece lacks are 0. Rows with equal keys stay in the order given.
    """
    keys: Sequence[NDArray[np.int64]] = [
        np.concatenate([np.broadcast_to(own[at] if at < len(own) else 0, len(rows)) for rows, *own in pieces])
        for at in range(max(map(len, pieces)) - 1)
    ]
    return Strings.join([piece[0] for piece in pieces])[np.lexsort(keys[::-1])].text()
