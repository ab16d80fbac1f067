"""Host memory that a device fills by itself, so that a large result is never copied by a core."""

import mmap
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

LEAST_BYTES = 1 << 20  # a smaller result is copied, and does not hold a block for as long as it lives
_MOST_BYTES, _HOST_SHARE = 1 << 30, 32


class PinnedPool:
    """Blocks that start on a page, and are never freed. ``pin(block)`` makes one known to the driver, if it can."""

    def __init__(self, pin: Callable[[NDArray[np.uint8]], bool]) -> None:
        self._pin, self._lock = pin, threading.Lock()
        self._spare: defaultdict[int, list[mmap.mmap]] = defaultdict(list)
        self._room = min(_MOST_BYTES, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // _HOST_SHARE)

    def take(self, size: int) -> NDArray[np.uint8] | None:
        """An array whose block comes back with the last view of it. None if it is small, or no block is left."""
        if size < LEAST_BYTES:
            return None
        with self._lock:
            spare = self._spare[whole := 1 << (size - 1).bit_length()]
            if (block := spare.pop() if spare else self._new_block(whole)) is None:
                return None
        weakref.finalize(array := np.frombuffer(block, np.uint8, size), spare.append, block)
        return array

    def _new_block(self, size: int) -> mmap.mmap | None:
        if size > self._room:
            return None
        try:
            block = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        except OSError:
            return None
        with suppress(OSError):  # a disk takes large pages in half the time
            block.madvise(mmap.MADV_HUGEPAGE)
        pinned = self._pin(np.frombuffer(block, np.uint8))
        self._room = self._room - size if pinned else 0
        return block if pinned else None
