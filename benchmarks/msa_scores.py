"""How much of a reference alignment another reproduces."""

from collections.abc import Mapping

import numpy as np


def score(aligned: Mapping[str, str], reference: Mapping[str, str]) -> tuple[float, float]:
    """SP and TC: the shares of residue pairs, and of whole columns, among the reference's upper-case residues."""
    wanted, found = [], []
    for name, row in reference.items():
        theirs, ours = (np.frombuffer(text.encode(), np.uint8) for text in (row, aligned[name]))
        sources, targets = (np.flatnonzero((letters != ord("-")) & (letters != ord("."))) for letters in (theirs, ours))
        if theirs[sources].tobytes().upper() != ours[targets].tobytes().upper():
            raise ValueError(f"the alignment has changed the sequence {name}")
        core = theirs[sources] < ord("a")
        wanted.append(sources[core])
        found.append(targets[core])
    sizes = np.bincount(np.concatenate(wanted))
    cells, counts = np.unique(np.concatenate(wanted) << 32 | np.concatenate(found), return_counts=True)
    whole = (counts == sizes[cells >> 32]) & (counts > 1)
    return float(counts @ (counts - 1) / (sizes @ (sizes - 1))), float(whole.sum() / (sizes > 1).sum())


def same_columns(aligned: Mapping[str, str], other: Mapping[str, str]) -> float:
    """The share of the other's residues that are in the same column, where both have the columns of one reference."""
    ours, theirs = (
        np.frombuffer("".join(rows[n] for n in other).upper().encode(), np.uint8) for rows in (aligned, other)
    )
    return float((ours == theirs)[theirs != ord("-")].mean())
