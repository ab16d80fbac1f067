"""From packed rows to their census and to their differences from a reference."""

import os

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.layout import Differences, ordinary
from gpubio_kernels.vector import lowest_bit

_LOW_BITS = np.uint64(0x1111_1111_1111_1111)


def _words(packed: NDArray[np.uint8]) -> NDArray[np.uint64]:
    return ordinary(packed).view(np.uint64)


@inline
def _unequal_letters(a: np.uint64, b: np.uint64) -> np.uint64:
    """The lowest bit of each letter in which two words differ."""
    bits = a ^ b
    bits |= bits >> np.uint64(2)
    return (bits | bits >> np.uint64(1)) & _LOW_BITS


@inline
def _letter(word: np.uint64, bit: np.uint64) -> np.int64:
    return np.int64((word >> bit) & np.uint64(15))


class Census:
    """Counts each letter at each site, a chunk of rows at a time. Only changes from the first row cost time.

    Counts take 16 bits for as long as they can, and letters that never occur take no memory.
    """

    def __init__(self, first: NDArray[np.uint8]) -> None:
        self._first, self._rows = _words(first.copy()), 0
        self._changes = np.zeros((16, 16 * len(self._first)), np.uint16)  # which wrap round below 0
        self._earlier: NDArray[np.int32] | None = None

    def add(self, packed: NDArray[np.uint8]) -> None:
        if self._rows + len(packed) > 0xFFFF:
            self._earlier = self.finish(self._changes.shape[1]).astype(np.int32)
            self._changes[:], self._rows = 0, 0
        _count_changes(_words(packed), self._first, self._changes)
        self._rows += len(packed)

    def finish(self, sites: int) -> NDArray[np.integer]:
        """The counts as (letter, site)."""
        _count_first(self._first, self._rows, self._changes)
        return self._changes[:, :sites] if self._earlier is None else (self._earlier + self._changes)[:, :sites]


@kernel
def _count_first(first: NDArray[np.uint64], rows: int, changes: NDArray[np.uint16]) -> None:
    for site in range(changes.shape[1]):
        changes[_letter(first[site >> 4], np.uint64(4 * (site & 15))), site] += rows


@kernel
def _count_changes(rows: NDArray[np.uint64], first: NDArray[np.uint64], changes: NDArray[np.uint16]) -> None:
    for row in range(rows.shape[0]):
        for index in range(rows.shape[1]):
            word, usual = rows[row, index], first[index]
            unequal = _unequal_letters(word, usual)
            while unequal:
                bit = np.uint64(lowest_bit(unequal))
                unequal &= unequal - np.uint64(1)
                site = 16 * index + np.int64(bit >> np.uint64(2))
                changes[_letter(word, bit), site] += 1
                changes[_letter(usual, bit), site] -= 1


def find_differences(packed: NDArray[np.uint8], reference: NDArray[np.uint8], rank: NDArray[np.int32]) -> Differences:
    """Compare packed rows with a packed reference. `rank` gives each site's number among those that vary."""
    rows, usual, rank = _words(packed), _words(reference), ordinary(rank)
    starts = np.zeros(len(rows) + 1, np.int64)
    entries = np.empty(16 * rows.size, np.uint32)  # pages that are never written take no memory
    _list_differences(rows, usual, rank, starts, entries)
    return Differences(starts, entries[: starts[-1]].copy())


def concatenate(blocks: list[Differences]) -> Differences:
    sizes = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)])
    return Differences(np.cumsum(sizes), np.concatenate([block.entries for block in blocks]), os.urandom(16).hex())


@kernel
def _list_differences(
    rows: NDArray[np.uint64],
    reference: NDArray[np.uint64],
    rank: NDArray[np.int32],
    starts: NDArray[np.int64],
    entries: NDArray[np.uint32],
) -> None:
    found = 0
    for row in range(rows.shape[0]):
        for index in range(rows.shape[1]):
            word, usual = rows[row, index], reference[index]
            unequal = _unequal_letters(word, usual)
            while unequal:
                bit = np.uint64(lowest_bit(unequal))
                unequal &= unequal - np.uint64(1)
                letter = _letter(word, bit) % 15  # N becomes a gap
                entries[found] = rank[16 * index + np.int64(bit >> np.uint64(2))] << 4 | letter
                found += letter != _letter(usual, bit) % 15
        starts[row + 1] = found


def letters_at(block: Differences, reference: NDArray[np.uint8], sites: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Each sequence's letters at some of the varying sites, as (sequence, site), and one spare column."""
    letters = np.empty((block.sequences, len(sites) + 1), np.uint8)
    letters[:, :-1] = reference[sites]
    if len(sites):
        _scatter_letters(block.starts, block.entries, places_of(sites, len(reference)), letters)
    return letters


def places_of(sites: NDArray[np.int64], varying: int) -> NDArray[np.int32]:
    """Each varying site's place among `sites`, or one past the last."""
    places = np.full(varying, len(sites), np.int32)
    places[sites] = np.arange(len(sites))
    return places


@kernel
def _scatter_letters(
    starts: NDArray[np.int64], entries: NDArray[np.uint32], column: NDArray[np.int32], letters: NDArray[np.uint8]
) -> None:
    for row in range(letters.shape[0]):
        for index in range(starts[row], starts[row + 1]):
            letters[row, column[entries[index] >> 4]] = entries[index] & 15
