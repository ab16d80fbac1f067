"""Cuts work into batches that follow the device's memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels.gpu.device import Device, OutOfDeviceMemory

_MEMORY_SHARE = 1 / 16  # of the card, for one batch: several tasks run at once, beside what is resident
_MOST_BYTES = 8 << 30  # keeps the pairs of a batch countable in 32 bits


def in_batches(device: Device, needed: NDArray[np.int64], run: Callable[[int, int], None]) -> None:
    """Call ``run(start, stop)`` over all items, where ``needed[i]`` is the bytes that the first `i` take together.

    A batch that runs out of memory is halved and run again. If a single item does not fit, the error is raised.
    """
    card = device.specification
    start, budget = 0, min(int(_MEMORY_SHARE * card.memory), card.largest_array, _MOST_BYTES)
    while start < len(needed) - 1:
        stop = max(start + 1, int(np.searchsorted(needed, needed[start] + budget, "right")) - 1)
        try:
            run(start, stop)
            start = stop
        except OutOfDeviceMemory:
            if stop == start + 1:
                raise
            budget = (needed[stop] - needed[start]) // 2
