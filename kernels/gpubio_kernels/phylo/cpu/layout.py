"""What the distance kernels take, on every device.

A letter is a 4-bit set of bases: A is 1, C 2, G 4 and T 8, so R is 5. A gap is 0 and N is 15. Packed rows hold two
letters a byte, the earlier one in the low bits, and are padded with gaps to whole 64-bit words.

Kernels see a sequence as its differences from a reference, which has the commonest letter of each site. Their time
therefore grows with the variation in an alignment, and not with its length. From here on N is 0, like a gap.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

# A letter's state: its base from 0 to 3, or UNKNOWN for gaps, N and partial codes such as R.
UNKNOWN = 4
STATE = np.array([4, 0, 1, 4, 2, 4, 4, 4, 3, 4, 4, 4, 4, 4, 4, 4], np.uint8)

MAX_SITES = 1 << 28  # an entry of Differences keeps its site in 28 bits
MAX_WEIGHT = (1 << 15) - 1  # of one site, and of one segment of sites, whose counts must fit 16 bits with a sign

# How a formula turns a pair's tallies into its distance.
COUNT, SHARE, LOGARITHMS, LOGDET, LIKELIHOOD, EMPIRICAL = range(6)


class Differences(NamedTuple):
    """A block of sequences. Sequence i owns ``entries[starts[i]:starts[i + 1]]``, in order of site."""

    starts: NDArray[np.int64]
    entries: NDArray[np.uint32]  # site << 4 | letter, where sites are numbered among those that vary
    key: str = ""  # under which a GPU keeps the block, if it is given

    @property
    def sequences(self) -> int:
        return len(self.starts) - 1


class Sites(NamedTuple):
    """The sites that vary, and a summary of all sites."""

    reference: NDArray[np.uint8]  # a base or 0
    weights: NDArray[np.int32]
    categories: NDArray[np.uint8]
    totals: NDArray[np.int32]  # (category, base): the weight of all sites, constant too, with that base as reference


class Formula(NamedTuple):
    """A distance as a function of tallies.

    Each site where both sequences have a base adds its weight to the tally ``kinds[state, state]``. The last tally
    is the rest: kernels count the compared sites and subtract the other tallies.

    - COUNT is ``coefficients[0] @ tallies``, and SHARE is that over the compared sites.
    - LOGARITHMS is the sum over m of ``factors[m] * -log(1 - coefficients[m] @ tallies / compared)``. With gamma
      rates, ``-log(x)`` becomes ``shape * (x ** (-1 / shape) - 1)``.
    - LOGDET takes tally ``4 * a + b`` as the sites with bases a and b.
    - LIKELIHOOD is ``scale`` times the time t that maximises the product over sites of ``terms[c] @ (1, slow, fast)``.
      The class c is ``classes[letter, letter]``, and the first classes are the tallies. ``fast`` is ``exp(-rate * t)``
      and ``slow`` is ``exp(-slow_rate * rate * t)``, or their means over gamma rates. If there are factors too, pairs
      with no partial code take LOGARITHMS instead.
    - EMPIRICAL, for protein, is the t at which the sum over sites of ``terms[k, classes[letter, letter]]`` falls
      through 0. Row k holds the slopes of the log likelihood where ``log(t)`` is ``guess[0] + k * guess[1]``.
    """

    form: int
    kinds: NDArray[np.uint8]  # (4, 4)
    coefficients: NDArray[np.float64]  # (m, tallies)
    factors: NDArray[np.float64] = np.zeros(0)
    shape: float = 0.0  # of the gamma distribution of rates; 0 for equal rates
    classes: NDArray[np.uint8] = np.zeros((16, 16), np.uint8)  # len(terms) where a letter is unknown
    terms: NDArray[np.float64] = np.zeros((0, 4))  # a fourth column is 1 if the class's letters cannot be equal
    rates: NDArray[np.float64] = np.ones(1)  # of each category
    slow_rate: float = 1.0
    scale: float = 1.0
    guess: tuple[float, float] = (1.0, 0.0)  # t is near guess[0] * p / (1 - guess[1] * p), if a share p of sites differ
    plain_steps: int = 0  # the steps that the slow search may take on a pair with no partial code
    steps: int = 0  # and on other pairs

    @property
    def tallies(self) -> int:
        return int(self.coefficients.shape[1])

    def targets(self) -> NDArray[np.uint8]:
        """The tally that each pair of states adds to, or one past the last if it is not counted."""
        targets = np.full((UNKNOWN + 1, UNKNOWN + 1), self.tallies, np.uint8)
        targets[:UNKNOWN, :UNKNOWN] = np.where(self.kinds == self.tallies - 1, self.tallies, self.kinds)
        return targets

    def products(self) -> NDArray[np.int64]:
        """What kernels count, as (tally, row's state, column's state), in order and closed by a tally of -1.

        Here the last tally is the compared sites, and the state UNKNOWN stands for any base.
        """
        counted = sorted((kind, a, b) for (a, b), kind in np.ndenumerate(self.kinds) if kind < self.tallies - 1)
        return np.array([*counted, (self.tallies - 1, UNKNOWN, UNKNOWN), (-1, 0, 0)], np.int64)


class Chunk(NamedTuple):
    """A tile as a store keeps it."""

    values: NDArray[np.float32]  # padded with zeros
    checksum: int  # their CRC-32C
    infinite: int  # how many of them are
    undefined: int  # and NaN


Arrays = TypeVar("Arrays", Differences, Sites, Formula)


def ordinary(array: NDArray[Any]) -> NDArray[Any]:
    """Arrays that have crossed a network are read-only or unaligned, and Numba would compile anew for them."""
    return np.require(array, requirements=("C", "A", "W"))


def with_ordinary_arrays(record: Arrays) -> Arrays:
    fields: list[Any] = [ordinary(field) if isinstance(field, np.ndarray) else field for field in record]
    return type(record)(*fields)
