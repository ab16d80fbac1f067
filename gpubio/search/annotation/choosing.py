"""Chooses among the hits and domains that several profiles have in one protein."""

from typing import TYPE_CHECKING

import numpy as np

from gpubio.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

MAX_OVERLAP = 0.25


def best_hits(hits: "pd.DataFrame") -> "pd.DataFrame":
    """The row with the highest ``score`` for each ``sequence`` of a search's `hits`, by name. Of equals, the first."""
    ranked = hits.sort_values(["sequence", "score"], ascending=[True, False], kind="stable")
    return ranked.drop_duplicates("sequence", ignore_index=True)


def check_overlap(max_overlap: float) -> None:
    if not 0 <= max_overlap <= 1:
        raise UsageError(f"max_overlap must be from 0 to 1, not {max_overlap}.")


def resolve_overlaps(domains: "pd.DataFrame", max_overlap: float = MAX_OVERLAP) -> "pd.DataFrame":
    """The rows of a search's `domains` that no better one covers, by sequence and then along it.

    Domains are taken in order of score. One is dropped if its alignment and that of a domain already taken share more
    than `max_overlap` of the shorter of the two.
    """
    check_overlap(max_overlap)
    ranked = domains.sort_values(["sequence", "score"], ascending=[True, False], kind="stable")
    kept, taken, current = np.zeros(len(ranked), np.bool_), list[tuple[int, int]](), None
    rows = zip(ranked.sequence.tolist(), ranked.ali_from.tolist(), (ranked.ali_to + 1).tolist(), strict=True)
    for number, (sequence, start, end) in enumerate(rows):
        if sequence != current:
            taken, current = [], sequence
        if all(min(end, b) - max(start, a) <= max_overlap * min(end - start, b - a) for a, b in taken):
            taken.append((start, end))
            kept[number] = True
    return ranked[kept].sort_values(["sequence", "ali_from"], kind="stable", ignore_index=True)
