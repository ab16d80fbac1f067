"""The arrays that search kernels take and give. Nodes and residues count from 0 unless a field says otherwise."""

import secrets
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Rows of a transition table. Column k holds the first four *into* match state k, and the rest *out of* node k.
# Those that the profile lacks, such as all out of its last node, are impossible: 0, or -32768.
BM, MM, IM, DM, MD, MI, II, DD = range(8)

PARAMETERS = np.dtype(
    [
        ("msv_bias", np.int32),  # added to every MSV emission score to make it a cost of 0 or more
        ("msv_entry", np.int32),  # the cost of entering at any node
        ("msv_mu", np.float32),
        ("msv_lambda", np.float32),
        ("viterbi_mu", np.float32),
        ("viterbi_lambda", np.float32),
        ("forward_tau", np.float32),
        ("forward_lambda", np.float32),
    ]
)


def _unique() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True, eq=False)
class ProfileSet:
    """Local, multi-hit profiles of one alphabet, laid end to end, with the very numbers that HMMER computes from.

    Letters are Easel's codes: the canonical ones, the gap, the ambiguous ones, then ``*`` and ``~``.
    A device derives its own layouts from this, and may keep them for as long as the object lives.
    """

    starts: NDArray[np.int64]  # (profiles + 1,) each profile's first node
    parameters: NDArray[np.void]  # (profiles,) of PARAMETERS
    msv_costs: NDArray[np.uint8]  # (letters, nodes) thirds of a bit; the score is msv_bias - cost
    viterbi_emissions: NDArray[np.int16]  # (letters, nodes) 1/500 bit
    viterbi_transitions: NDArray[np.int16]  # (8, nodes) 1/500 bit
    odds: NDArray[np.float32]  # (letters, nodes) match emissions over the background; inserts emit at odds 1
    transitions: NDArray[np.float32]  # (8, nodes) probabilities
    bias_odds: NDArray[np.float32]  # (profiles, letters) each profile's mean composition over the background
    meanings: NDArray[np.bool_]  # (letters, canonical letters) what each letter may stand for
    key: str = field(default_factory=_unique)  # equal only for equal contents, so that a device can keep them

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def regular(self) -> NDArray[np.bool_]:
        """Which profiles have no impossible transition inside. With its usual priors, hmmbuild makes no others."""
        possible = self.transitions > 0
        possible[MM:MD, self.starts[:-1]] = possible[MD:, self.starts[1:] - 1] = True
        return np.logical_and.reduceat(possible.all(axis=0), self.starts[:-1])


@dataclass(frozen=True, eq=False)
class Sequences:
    """Digital sequences laid end to end. Any may be empty. Kernels run best when lengths are in order."""

    residues: NDArray[np.uint8]
    starts: NDArray[np.int64]  # (sequences + 1,)
    key: str = field(default_factory=_unique)  # equal only for equal contents, so that a device can keep them

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)


class Pairs(NamedTuple):
    """Comparisons to make, as two index arrays of one length."""

    profile: NDArray[np.int32]
    sequence: NDArray[np.int32]

    def take(self, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Pairs":
        return Pairs(self.profile[chosen], self.sequence[chosen])


class FilterSettings(NamedTuple):
    """The greatest P-value that passes each filter, and whether scores are corrected for composition."""

    msv: float = 0.02
    viterbi: float = 1e-3
    forward: float = 1e-5
    bias: bool = True


class Candidates(NamedTuple):
    """What ``filter_pairs(profiles, sequences, settings)`` returns on any device.

    `pairs`, in any order, holds every pair that passes all of HMMER's filters, and none that fails one before
    Forward. The domain stage needs Forward's rows anyway and has the last word on it, so a device drops only pairs
    that surely fail it, and devices may differ in which.
    """

    pairs: Pairs
    # How many pairs passed MSV, bias and Viterbi, exactly as HMMER counts. A pair that skips a filter passes it.
    passed_by_profile: NDArray[np.int64]  # (profiles, 3)
    passed_by_sequence: NDArray[np.int64]  # (sequences, 3)
