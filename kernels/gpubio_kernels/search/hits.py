"""What the domain stage finds, before any threshold on E-values is applied."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HIT = np.dtype(
    [
        ("profile", np.int64),
        ("sequence", np.int64),
        ("log_p", np.float64),
        ("score", np.float32),  # bits
        ("bias", np.float32),  # bits
        ("expected", np.float32),  # domains
        ("regions", np.int32),
        ("clustered", np.int32),
        ("overlaps", np.int32),
        ("envelopes", np.int32),
        ("domains", np.int32),
    ]
)

DOMAIN = np.dtype(
    [
        ("log_p", np.float64),
        ("first_column", np.int64),
        ("columns", np.int32),
        ("score", np.float32),  # bits
        ("bias", np.float32),  # nats
        ("accuracy", np.float32),  # the expected number of correctly placed residues
        *((f"{what}_{end}", np.int32) for what in ("hmm", "ali", "env") for end in ("from", "to")),  # from 1
    ]
)


class DomainSettings(NamedTuple):
    null2: bool = True
    seed: int = 42  # of the random tracebacks; not 0
    alignments: bool = False  # whether to keep the alignments' columns


class Hits(NamedTuple):
    """A pair that passed Forward has a row in `hits` even if it has no domain. Domains follow their hits' order."""

    hits: NDArray[np.void]
    domains: NDArray[np.void]
    columns: NDArray[np.uint16]
