"""Which hits and domains are reported, and which are included as significant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.search.inputs import Inputs, Numbers
from gpubio.search.options import THRESHOLDS, Options


def evalues(log_p: NDArray[np.float64], space: Any) -> NDArray[np.float64]:
    """E-values as hmmsearch computes them, where a subnormal P-value is zero."""
    p_values = np.exp(log_p)
    return np.where(p_values < np.finfo(np.float64).tiny, 0, p_values) * space


def meets(which: str, rows: NDArray[np.void], space: Any, profile: Numbers, inputs: Inputs) -> NDArray[np.bool_]:
    """Whether each hit or domain meets a threshold: `which` is "", "dom", "inc" or "incdom".

    `space` is the number of comparisons that its E-value counts.
    """
    if inputs.options.cutoffs:
        return rows["score"] >= inputs.cutoffs[profile, int("dom" in which)]
    names = (f"{which}E", f"{which}T")
    most, least = (getattr(inputs.options, name) for name in names)
    if least is not None:
        return rows["score"].astype(np.float64) >= least
    return evalues(rows["log_p"], space) <= (most or THRESHOLDS[names])


def sort_key(rows: Any, options: Options) -> NDArray[np.float64]:
    """What hits and domains are sorted by, rising."""
    return np.array(-rows["score"] if options.sorts_by_score() else rows["log_p"], np.float64)
