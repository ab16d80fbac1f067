"""Which hits and domains are reported, and which are included as significant."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.profiles.hmmfile import ProfileHeader
from gpubio.search.options import THRESHOLDS, Options


def evalues(log_p: NDArray[np.float64], space: Any) -> NDArray[np.float64]:
    """E-values as hmmsearch computes them, where a subnormal P-value is zero."""
    p_values = np.exp(log_p)
    return np.where(p_values < np.finfo(np.float64).tiny, 0, p_values) * space


def meets(
    which: str,
    rows: NDArray[np.void],
    space: Any,
    profile: NDArray[np.int64],
    headers: Sequence[ProfileHeader],
    options: Options,
) -> NDArray[np.bool_]:
    """Whether each hit or domain meets a threshold: `which` is "", "dom", "inc" or "incdom".

    `space` is the number of comparisons that its E-value counts, and `profile` its index in `headers`.
    """
    if options.cutoffs:
        cutoffs = np.array([header.cutoffs[options.cutoffs]["dom" in which] for header in headers], np.float32)
        return rows["score"] >= cutoffs[profile]
    names = (f"{which}E", f"{which}T")
    most, least = (getattr(options, name) for name in names)
    if least is not None:
        return rows["score"].astype(np.float64) >= least
    return evalues(rows["log_p"], space) <= (most or THRESHOLDS[names])
