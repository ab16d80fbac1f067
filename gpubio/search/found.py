"""What tasks find, and how their findings are merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Annotation(NamedTuple):
    """A profile's letter for each node in the lines of an alignment. The last two may be empty."""

    consensus: str
    structure: str
    reference: str


@dataclass(frozen=True)
class Found:
    """Hits in no particular order. Profiles and sequences are numbered as in their inputs."""

    hits: NDArray[np.void]
    domains: NDArray[np.void]
    alignments: list[bytes]  # each domain's columns, if they were asked for
    annotations: dict[int, Annotation]
    sequences: dict[int, tuple[bytes, int]]  # the header and length of each sequence that has a hit, or is a query
    queries: NDArray[np.int64]
    passed: NDArray[np.int64]  # (queries, 4) how many pairs passed each filter

    def __sizeof__(self) -> int:
        arrays = self.hits.nbytes + self.domains.nbytes + self.passed.nbytes
        return arrays + sum(map(len, self.alignments)) + 200 * len(self.sequences)


def merge(parts: Sequence[Found]) -> Found:
    queries, where = np.unique(np.concatenate([part.queries for part in parts]), return_inverse=True)
    passed = np.zeros((len(queries), 4), np.int64)
    np.add.at(passed, where, np.concatenate([part.passed for part in parts]))
    return Found(
        np.concatenate([part.hits for part in parts]),
        np.concatenate([part.domains for part in parts]),
        list(chain.from_iterable(part.alignments for part in parts)),
        dict(chain.from_iterable(part.annotations.items() for part in parts)),
        dict(chain.from_iterable(part.sequences.items() for part in parts)),
        queries,
        passed,
    )
