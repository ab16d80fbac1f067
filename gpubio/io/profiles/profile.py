"""A profile's header, and the parts of it that a search reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import InputError

_SLACK = 0.1  # in a sum of probabilities


class ProfileHeader(NamedTuple):
    name: str
    accession: str
    description: str
    length: int
    alphabet: str
    cutoffs: dict[str, list[float]]  # "ga", "tc" or "nc": bits for a sequence, and for a domain
    line: int  # where its text starts, or 0

    def place(self, source: str) -> str:
        return f'{source}{f", line {self.line:,}" if self.line else ""}: profile "{self.name}"'

    def check_usable(self, source: str, calibrated: bool) -> None:
        if self.length > limits.PROFILE_NODES.most:
            limits.PROFILE_NODES.check(self.length, self.place(source))
        if not self.alphabet:
            raise InputError(f"{self.place(source)} is not over amino acids, DNA or RNA.")
        if not calibrated:
            raise InputError(
                f"{self.place(source)} has no STATS lines, so E-values cannot be computed. Rebuild it with hmmbuild."
            )


ProfileRecord = tuple[ProfileHeader, bytes]  # as text, or in HMMER's binary format


class Annotation(NamedTuple):
    """A profile's letter for each node in the lines of an alignment. The first two may be empty."""

    structure: bytes
    reference: bytes
    consensus: bytes


class Profile(NamedTuple):
    matches: NDArray[np.float32]  # (nodes, letters) emission probabilities
    transitions: NDArray[np.float32]  # (nodes + 1, 7)
    composition: NDArray[np.float32]  # (letters,) as in HMMER, zeros if it has none
    statistics: NDArray[np.float32]  # (6,) the location and slope of MSV's, Viterbi's and Forward's scores
    annotation: Annotation


def check_numbers(place: str, statistics: NDArray[np.float32], **probabilities: NDArray[np.float32]) -> None:
    """HMMER reads any text in a number's place as 0, which is a probability of 1."""
    for name, rows in probabilities.items():
        with np.errstate(invalid="ignore"):
            sums = rows.sum(axis=1, dtype=float)
        if not (np.isfinite(sums).all() and np.isfinite(statistics).all()):
            raise InputError(f"{place} has a value that is not a number.")
        node, what = sums.argmax() + (name == "match_emissions"), name.replace("_", " ")
        if sums.max() > (3 if name == "transition_probabilities" else 1) + _SLACK:
            raise InputError(f"{place} is damaged: the {what} of node {node:,} sum to over 1.")
        if rows.min() < 0:
            raise InputError(f"{place} is damaged: one of its {what} is negative.")
