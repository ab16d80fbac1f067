"""The arrays that the alignment kernels share."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.text.strings import Strings, offsets_of
from gpubio_kernels.vector import VECTOR_BYTES

# Sums of floats depend on their grouping, so those along a profile go eight columns at a time on every CPU.
LANES = 8
WIDE = max(LANES, VECTOR_BYTES // 4)  # for all else

# A profile has SLOTS floats for each column, all sums of sequence weights: one for each letter, then one for unknown
# letters; and the weight of the residues that follow one in the column before, that start a sequence, and that end one.
SLOTS, RUN, FIRST, LAST = 24, 21, 22, 23
EXTRA = 21  # of the scoring features, the one after the letters

# A side is a profile laid out for aligning, a row for each property. Column j counts from 1, and boundary j follows it.
# Rows below SLOTS hold the profile's slots as shares of its weight.
FILLED = 24  # the share of sequences with a residue in the column
INSIDE = 25  # the share that has residues on both sides of the boundary
TRAIT = 26  # the column's mean of a property of residues
STRENGTH = 27  # what the column's scores are multiplied by
RARITY = 28  # the weight of the EXTRA feature
GAIN = 29  # what a correct match of the column is worth
# A gap at boundary i of one side that faces columns j to k of the other costs
#     HOST[i] * (OPEN[j] + CLOSE[k]) + HOST_EXTEND[i] * (EXTEND[j] + ... + EXTEND[k]).
OPEN, CLOSE, EXTEND, HOST, HOST_EXTEND = range(30, 35)
SUMMED = 35  # the running sum of EXTEND
SOLE = 36  # the row of the table that has the column's scores as they are, as for a lone residue; or 0
TABLE = 37  # from here, a row for each feature: its score against the column
SIDE_ROWS = TABLE + EXTRA + 1
MARGIN = 48  # floats in each row beyond its columns

# A path has a byte for each column of a merged profile: which of the two profiles have a column there.
LEFT, RIGHT, BOTH = 1, 2, 3

# A program is a tree in post-order. A step pushes the sequence of its number or the next given profile, or merges two.
MERGE, GIVEN = -1, -2


class Sequences(NamedTuple):
    """Letter codes laid end to end. The code after the canonical letters stands for any other."""

    codes: NDArray[np.uint8]
    offsets: NDArray[np.int64]  # (sequences + 1,)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def take(self, chosen: NDArray[np.int64]) -> "Sequences":
        return Sequences(
            self.values_of(self.codes, chosen), offsets_of(self.offsets[1:][chosen] - self.offsets[:-1][chosen])
        )

    def values_of(self, values: NDArray[Any], chosen: NDArray[np.int64]) -> NDArray[Any]:
        """From a value for each residue, a new array of those of the chosen sequences."""
        starts, ends = (bounds[chosen] * values.itemsize for bounds in (self.offsets[:-1], self.offsets[1:]))
        picked = Strings(np.frombuffer(values, np.uint8), starts, ends).text()
        return np.require(picked, requirements=["O", "W"]).view(values.dtype)

    def put_back(self, values: NDArray[Any], order: NDArray[np.int64]) -> NDArray[Any]:
        """The reverse, for all the sequences in some `order`."""
        return Sequences(self.codes, offsets_of(self.lengths[order])).values_of(values, np.argsort(order))


def split(values: NDArray[Any], sizes: NDArray[np.int64]) -> list[NDArray[Any]]:
    """Consecutive pieces of these sizes, in a tenth of the time that ``np.split`` takes."""
    return [values[start:end] for start, end in pairwise([0, *np.cumsum(sizes).tolist()])]


class PairScoring(NamedTuple):
    """For local alignments of two sequences. A gap of k residues costs ``open + k * extend``."""

    matrix: NDArray[np.int16] | NDArray[np.int32]  # (codes, codes); scores are summed in its type
    open: int
    extend: int


class Costs(NamedTuple):
    """The constants of the probabilistic scoring, in bits or as plain factors. `sides.py` gives the formulas."""

    scale: float  # of log odds
    scale_deep: float  # its growth with the diversity of the lighter profile
    shift: float  # added to log odds
    shift_deep: float
    trust: float  # in a diverse column's own frequencies, against the matrix
    saturation: float  # the occupancy at which a column's scores near their full strength
    rarity: float  # the cost of matching a column, for each halving of its occupancy
    rarity_floor: float
    fragments: float  # how far the sequences that do not reach a column are left out of its occupancy
    open: float
    extend: float
    # What a sequence adds to the cost of a new gap, against 1 for a residue on each side of the boundary: if a gap of
    # its own starts or ends there, runs through, or it does not reach. The host takes the gap, and the guest faces it.
    guest_edge: float
    guest_gap: float
    guest_end: float
    host_edge: float
    host_gap: float
    host_end: float
    extend_gap: float
    extend_end: float
    trait_near: float  # how much the TRAIT of the columns beside a boundary raises that cost
    trait_far: float  # and of the next ones
    gain_floor: float  # the worth of matching a nearly empty column
    eagerness: float  # added to the probability of each match
    thinning: float  # the occupancy under which a column is set aside
    crowding: float  # runs of rare columns, for each other column, from which a merge takes the first scheme instead


class Scoring(NamedTuple):
    """How profiles are scored against each other."""

    matrices: NDArray[np.float32]  # (schemes, letters, letters): odds
    traits: NDArray[np.float32]  # (2, letters): hydrophobicity and background
    costs: NDArray[np.float32]  # for each scheme a Costs


# Each merge has a scheme: posterior decoding, or for close relatives the best path.
DISTANT, CLOSE_RELATIVES = range(2)
