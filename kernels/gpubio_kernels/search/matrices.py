"""The domain stage's matrix work, which any device may do, and the hits that come of it.

Every device must give HMMER's bits. That means single precision with subnormals flushed to zero, no fused
multiply-add, and sums taken in the order of a four-lane striped layout: a profile of M nodes has
``Q = max(2, ceil(M / 4))`` vectors, with node ``lane * Q + q`` in vector q. `cpu.forward` and
`cpu.backward` state the one shortcut that is allowed.
"""

from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search.scores import Floats

# A job compares one profile with a stretch of one sequence. Jobs are rows of an int64 array with these columns:
# the profile; the stretch's first index in the residues, and its length, which is at least 1; the length of the whole
# sequence, which sets the flanks' probabilities; and the first of `length + 2` rows that it owns in per-row arrays.
PROFILE, START, LENGTH, WHOLE, ROW, JOB_COLUMNS = range(6)
Jobs = NDArray[np.int64]

# Columns of a decoding, whose row i is about residue i, counted from 1: the expected number of domains that have
# begun by there, and that have ended, and the probability that the residue lies in one. Row 0 is zero.
BEGUN, ENDED, INSIDE = range(3)

# Columns of a table of regions or envelopes. FIRST and LAST count from 1. SAMPLED is 1 if the region may hold
# several domains, which random tracebacks must then tell apart.
JOB, REGION, FIRST, LAST, SAMPLED, SPAN_COLUMNS = range(6)
Spans = NDArray[np.int64]

# A column of an alignment is 16 bits: the residue's code; above it, its posterior probability in tenths, rounded;
# whether it is a match at odds above 1; and the state. A deletion has its state alone.
CODE_MASK, POSTERIOR_SHIFT, FAVOURED, STATE_SHIFT = 0xFF, 8, 1 << 12, 13
MATCH, INSERT, DELETE = range(3)

ALIGNMENT = np.dtype(
    [
        ("envelope_score", np.float32),  # single-hit Forward, in nats
        ("accuracy", np.float32),  # the expected number of correctly placed residues
        ("hmm_from", np.int32),  # from 1; or 0 if decoding overflowed, and HMMER drops the envelope
        ("hmm_to", np.int32),
        ("ali_from", np.int32),  # from 1, within the stretch
        ("ali_to", np.int32),
        ("first_column", np.int64),
        ("columns", np.int64),
    ]
)


class Alignments(NamedTuple):
    summaries: NDArray[np.void]  # (jobs,) of ALIGNMENT
    null2: Floats  # (jobs, canonical letters) the odds of each letter under the states that the stretch uses
    columns: NDArray[np.uint16]  # all alignments' columns, if asked for


class MatrixWork(Protocol):
    """One device's matrix work for one ProfileSet and one Sequences. Jobs come sorted by profile, then by length."""

    residues_at_once: ClassVar[int]  # in the jobs of one call of `forward`

    def forward(self, jobs: Jobs) -> tuple[Floats, Any]:
        """Each job's multi-hit Forward score in nats, and whatever `regions` needs of the pass."""

    def regions(self, jobs: Jobs, forward_rows: Any) -> tuple[Spans, Floats]:
        """Decode some of the jobs given to `forward`. Returns their regions in order, and their expected domains."""

    def split(self, jobs: Jobs, seed: int, null2: Floats) -> NDArray[np.int64]:
        """The envelopes in these regions, as `cpu.ensemble.split_regions` defines them."""

    def align(self, jobs: Jobs, with_columns: bool) -> Alignments:
        """Single-hit Forward, Backward, null2 by expectation, and the optimal-accuracy alignment of each job.

        No transition inside the profile may be impossible.
        """


def make_jobs(profile: NDArray[Any], start: NDArray[Any], length: NDArray[Any], whole: NDArray[Any]) -> Jobs:
    return np.stack([profile, start, length, whole, np.cumsum(length + 2) - length - 2], axis=1, dtype=np.int64)


def row_count(jobs: Jobs) -> int:
    """How many rows a per-row array for these jobs needs."""
    return int((jobs[:, ROW] + jobs[:, LENGTH]).max(initial=0)) + 2
