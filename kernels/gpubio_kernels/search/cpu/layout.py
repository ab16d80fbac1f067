"""Striping, which lays a profile out so that the cells in one vector never depend on each other."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.search.arrays import ProfileSet
from gpubio_kernels.vector import aligned

T = TypeVar("T")


def per_profile_set(build: Callable[[ProfileSet], T]) -> Callable[[ProfileSet], T]:
    """Build a layout once, and keep it for as long as its profiles live."""
    built: weakref.WeakKeyDictionary[ProfileSet, T] = weakref.WeakKeyDictionary()
    lock = threading.Lock()

    @functools.wraps(build)
    def cached(profiles: ProfileSet) -> T:
        with lock:
            if profiles not in built:
                built[profiles] = build(profiles)
            return built[profiles]

    return cached


class Stripes(NamedTuple):
    """A profile of Q vectors has node ``lane * Q + q`` in vector q."""

    first: NDArray[np.int64]  # (profiles + 1,) each profile's first vector
    nodes: NDArray[np.int64]  # (vectors, lanes) the node in each slot, or -1 past the profile's end

    @classmethod
    def of(cls, profiles: ProfileSet, lanes: int, least_vectors: int = 1) -> "Stripes":
        counts = np.maximum(-(-profiles.lengths // lanes), least_vectors)
        first = np.concatenate([[0], np.cumsum(counts)])
        owner = np.repeat(np.arange(len(profiles)), counts)[:, None]
        within = np.arange(first[-1])[:, None] - first[owner] + np.arange(lanes) * counts[owner]
        return cls(first, np.where(within < profiles.lengths[owner], within + profiles.starts[owner], -1))

    def by_row(self, table: NDArray[Any], padding: float) -> NDArray[Any]:
        """A (row, node) table as (row, vector, lane)."""
        return aligned(padded(table, padding).take(self.nodes, axis=1))

    def by_vector(self, table: NDArray[Any], padding: float) -> NDArray[Any]:
        """A (row, node) table as (vector, row, lane)."""
        return aligned(padded(table, padding).take(self.nodes, axis=1).swapaxes(0, 1))


def padded(table: NDArray[Any], padding: float) -> NDArray[Any]:
    """The table with one more column, which index -1 finds."""
    return np.concatenate([table, np.full((len(table), 1), padding, table.dtype)], axis=1)
