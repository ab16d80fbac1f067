"""Chooses among the hits and domains that several profiles have in one protein."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gpubio.errors import UsageError
from gpubio.graph.tables import LazyTable, with_rows

if TYPE_CHECKING:
    import pandas as pd

MAX_OVERLAP = 0.25
Rows = TypeVar("Rows", "pd.DataFrame", LazyTable)


def best_hits(hits: Rows) -> Rows:
    """The row with the highest ``score`` for each ``sequence`` of a search's `hits`, by name. Of equals, the first.

    A lazy table gives a lazy one. Namesakes from different files, by the column ``source``, are different sequences.
    """
    if isinstance(hits, LazyTable):
        return with_rows(hits, "best-hits", best_hits)
    return _best_first(hits).drop_duplicates(_identifying(hits), ignore_index=True)


def _identifying(table: "pd.DataFrame") -> list[str]:
    """The columns that tell one sequence from another."""
    return ["source", "sequence"] if "source" in table else ["sequence"]


def _best_first(table: "pd.DataFrame") -> "pd.DataFrame":
    return table.sort_values("score", ascending=False, kind="stable").sort_values(_identifying(table), kind="stable")


def check_overlap(max_overlap: float) -> None:
    if not 0 <= max_overlap <= 1:
        raise UsageError(f"max_overlap must be from 0 to 1, not {max_overlap}.")


def resolve_overlaps(domains: Rows, max_overlap: float = MAX_OVERLAP) -> Rows:
    """The rows of a search's `domains` that no better one covers, by sequence and then along it.

    Domains are taken in order of score. One is dropped if its alignment and that of a domain already taken share more
    than `max_overlap` of the shorter of the two. Lazy tables and namesakes are as for `best_hits`.
    """
    check_overlap(max_overlap)
    if isinstance(domains, LazyTable):
        return with_rows(domains, "resolved-domains", resolve_overlaps, max_overlap)
    names: list[str] = _identifying(domains)
    ranked = _best_first(domains)
    sequences = ranked[names].itertuples(index=False, name=None)
    kept, taken, current = np.zeros(len(ranked), np.bool_), list[tuple[int, int]](), None
    rows = zip(sequences, ranked.ali_from.tolist(), (ranked.ali_to + 1).tolist(), strict=True)
    for number, (sequence, start, end) in enumerate(rows):
        if sequence != current:
            taken, current = [], sequence
        if all(min(end, b) - max(start, a) <= max_overlap * min(end - start, b - a) for a, b in taken):
            taken.append((start, end))
            kept[number] = True
    return ranked[kept].sort_values([*names, "ali_from"], kind="stable", ignore_index=True)
