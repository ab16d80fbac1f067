"""The codes and costs of ClustalW's kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LETTERS = "ABCDEFGHIKLMNOPQRSTUVWXYZ"  # of proteins and nucleotides alike
GAP = len(LETTERS)  # the code of a gap in a row that is compared as it stands
CODES = GAP + 1


class PairCosts(NamedTuple):
    """For two sequences. A gap of k residues costs ``opens[the shorter one's length] + k * extend``."""

    matrix: NDArray[np.int32]  # (CODES, CODES), symmetric
    opens: NDArray[np.int32]
    extend: int


class WordCosts(NamedTuple):
    """For Wilbur and Lipman's search along diagonals."""

    size: int  # of a word
    diagonals: int  # how many of those with the most words are searched
    window: int  # and how many on each side of them
    gap: int  # the cost of changing diagonal
    most: int  # of the matching words that a pair takes into account


class ProfileCosts(NamedTuple):
    """For one merge of two groups."""

    matrix: NDArray[np.int32]  # (CODES, CODES)
    open: int
    extend: int
    reach: int  # of the dearer zone around a gap
    factors: NDArray[np.int32]  # what a gap beside each letter costs, in percent; empty if that makes no difference
    hydrophilic: NDArray[np.uint8]  # 1 for each letter that is
