"""Regions: the stretches of a sequence that probably hold one domain or more."""

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel
from gpubio_kernels.search.matrices import (
    BEGUN,
    ENDED,
    FIRST,
    INSIDE,
    JOB,
    LAST,
    LENGTH,
    REGION,
    ROW,
    SAMPLED,
    SPAN_COLUMNS,
    Jobs,
    Spans,
)
from gpubio_kernels.search.scores import Floats

_TRIGGER, _EDGE, _SECOND_DOMAIN = np.float32(0.25), np.float32(0.1), np.float32(0.2)


def find_regions(jobs: Jobs, decodings: Floats) -> Spans:
    """All jobs' regions, in order."""
    spans = np.empty((jobs[:, LENGTH].sum() // 2, SPAN_COLUMNS), np.int64)
    return spans[: _find_regions(jobs, decodings, spans)].copy()


@kernel
def _find_regions(jobs: Jobs, decodings: Floats, spans: Spans) -> int:
    count = 0
    for job in range(len(jobs)):
        rows, first, triggered = v.pointer(decodings) + 3 * jobs[job, ROW], 0, False
        for last in range(1, jobs[job, LENGTH] + 1):
            row = rows + 3 * last
            if not triggered:
                if first == 0 or row[INSIDE] - (row[BEGUN] - row[BEGUN - 3]) < _EDGE:
                    first = last
                triggered = row[INSIDE] >= _TRIGGER
            elif row[INSIDE] - (row[ENDED] - row[ENDED - 3]) < _EDGE:
                several = False
                for cut in range(first, last + 1):
                    ended = rows[3 * cut + ENDED] - rows[3 * (first - 1) + ENDED]
                    several |= ended >= _SECOND_DOMAIN and row[BEGUN] - rows[3 * (cut - 1) + BEGUN] >= _SECOND_DOMAIN
                span = v.pointer(spans) + count * SPAN_COLUMNS
                span[JOB], span[REGION], span[FIRST], span[LAST], span[SAMPLED] = job, count, first, last, several
                count, first, triggered = count + 1, 0, False
    return count
