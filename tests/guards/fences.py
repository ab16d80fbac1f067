"""Runs each kernel on copies of its arrays that touch forbidden pages, so that a stray load or store ends the process.

A page cannot start right after an array and also end right before it. So every call is made twice: once with each
array at the start of its pages, and once at their end. Parts of one array are not fenced from each other.
"""

import ctypes
import faulthandler
import functools
import mmap
import pkgutil
import resource
from importlib import import_module
from typing import ClassVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpubio_kernels import jit

ROOM = 256 << 20  # bytes for one array. Only those that are used take memory.
FENCE = 64 << 20  # on each side: wide, so that a long stride does not jump it

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


@functools.cache
def _pen(_number):
    """Memory between two fences."""
    pages = np.frombuffer(mmap.mmap(-1, ROOM + 2 * FENCE, mmap.MAP_PRIVATE), np.uint8)
    for fence in (pages[:FENCE], pages[-FENCE:]):
        if _libc.mprotect(fence.ctypes.data, FENCE, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    return pages[FENCE:-FENCE]


def _mapped(value, change):
    """`value` with each array in it, however deep in tuples, changed."""
    if isinstance(value, np.ndarray):
        return change(value)
    if isinstance(value, tuple):
        parts = [_mapped(part, change) for part in value]
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    return value


def _bytes_at(low, high):
    return np.frombuffer((ctypes.c_uint8 * (high - low)).from_address(low), np.uint8)


def _call(kernel, arguments, at_end):
    """Returns the result, and what to copy where for the call to take effect."""
    arrays = []
    _mapped(arguments, arrays.append)
    spans = []  # arrays that overlap must go on doing so
    for low, high, writeable in sorted((*byte_bounds(array), array.flags.writeable) for array in arrays if array.size):
        if spans and low < spans[-1][1]:
            spans[-1][1:] = max(high, spans[-1][1]), writeable or spans[-1][2]
        else:
            spans.append([low, high, writeable])
    copies = [_pen(n)[low - high :] if at_end else _pen(n)[: high - low] for n, (low, high, _) in enumerate(spans)]
    for copy, (low, high, _) in zip(copies, spans, strict=True):
        copy[:] = _bytes_at(low, high)

    def moved(array):
        if array.size:
            address = array.ctypes.data
            copy, low = next((copy, low) for copy, (low, high, _) in zip(copies, spans, strict=True) if address < high)
            twin = np.ndarray(array.shape, array.dtype, copy, address - low, array.strides)
        else:
            twin = np.ndarray(array.shape, array.dtype, _pen(-1), ROOM)
        twin.flags.writeable = array.flags.writeable
        return twin

    result = kernel(*_mapped(arguments, moved))
    return result, [(_bytes_at(*span[:2]), copy) for copy, span in zip(copies, spans, strict=True) if span[2]]


class Fenced(jit.Kernel):
    """Stands in for a kernel, on one thread. To other kernels, it is the kernel itself."""

    made: ClassVar[list["Fenced"]] = []

    def __init__(self, function):
        super().__init__(function)
        self.name, self.calls = f"{function.__module__}.{function.__name__}", 0
        self.made.append(self)

    def __call__(self, *arguments):
        self.calls += 1
        _call(super().__call__, arguments, at_end=False)
        result, written = _call(super().__call__, arguments, at_end=True)
        for original, copy in written:
            original[:] = copy
        return result


def fence_kernels(package=None):
    """Fence each kernel that is defined from now on, and import all those of `package`. Returns their list."""
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    jit.Kernel = Fenced
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}.") if package else ():
        import_module(module.name)
    return Fenced.made
