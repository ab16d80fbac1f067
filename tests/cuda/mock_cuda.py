"""A pytest plugin that puts the emulator under the real CuPy, so that `Card` itself runs without a GPU.

Its streams do nothing until they are waited for, so memory that is freed or read too early gives wrong results.
The driver is fake_driver.c. CuPy links the CUDA runtime statically, so those functions are redirected in place.
"""

import ctypes
import dataclasses
import itertools
import mmap
import subprocess
import threading
import traceback
from collections import defaultdict, deque
from ctypes import c_char_p, c_int, c_size_t

import cupy
import numpy as np
from cupy_backends.cuda.api import runtime

from gpubio_kernels.gpu.card import Card
from gpubio_kernels.gpu.device import DeviceArray
from tests.cuda.emulator import Emulator

EMULATOR = Emulator()
STATIC_SHARED, OUT_OF_MEMORY, FAULT = 16, 2, 700

_driver, _libc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)
_listing = subprocess.run(["nm", "--defined-only", runtime.__file__], text=True, capture_output=True, check=True)
_offsets = {name: int(offset, 16) for offset, _, name in map(str.split, _listing.stdout.splitlines())}
_base = ctypes.cast(ctypes.CDLL(runtime.__file__).PyInit_runtime, ctypes.c_void_p).value - _offsets["PyInit_runtime"]

_callbacks, _handles, _launching = [], itertools.count(4096, 16), threading.local()
_allocations, _names, _shared_limits, _queues = {}, {}, {}, defaultdict(deque)


def mocks(name, *types):
    def install(function):
        def guarded(*arguments):
            try:
                return function(*arguments) or 0
            except Exception:
                traceback.print_exc()
                return FAULT

        _callbacks.append(callback := ctypes.CFUNCTYPE(c_int, *types)(guarded))
        target = ctypes.cast(callback, ctypes.c_void_p).value
        if not name.startswith("cuda"):
            c_size_t.in_dll(_driver, f"on_{name}").value = target
            return
        entry, anything = _base + _offsets[name], mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        assert _libc.mprotect(c_size_t(entry & -mmap.PAGESIZE), c_size_t(2 * mmap.PAGESIZE), anything) == 0
        ctypes.memmove(entry, b"\x48\xb8" + target.to_bytes(8, "little") + b"\xff\xe0", 12)  # mov rax; jmp rax

    return install


def put(address, value, kind=c_size_t):
    kind.from_address(address).value = value


def free_bytes():
    return EMULATOR.specification.memory - sum(memory.nbytes for memory in _allocations.copy().values())


def drain(stream):
    while _queues[stream]:
        _queues[stream].popleft()()


def check_allocated(stream, address, size):
    assert stream, "the default stream would wait for all others"
    assert any(0 <= address - start <= memory.nbytes - size for start, memory in _allocations.copy().items())


mocks("cudaGetDeviceCount", c_size_t)(lambda count: put(count, 1, c_int))
mocks("cudaGetDevice", c_size_t)(lambda device: put(device, 0, c_int))
mocks("cudaSetDevice", c_int)(lambda device: device)
mocks("cudaGetLastError")(lambda: 0)
mocks("cudaFree", c_size_t)(lambda address: _allocations.pop(address, None) is None and address != 0)
mocks("cudaMemGetInfo", c_size_t, c_size_t)(lambda free, total: put(free, free_bytes()))
mocks("cudaStreamCreateWithPriority", c_size_t)(lambda stream: put(stream, next(_handles)))
mocks("cudaStreamSynchronize", c_size_t)(drain)
mocks("cudaStreamDestroy", c_size_t)(drain)
mocks("cuFuncGetAttribute", c_size_t)(lambda value: put(value, STATIC_SHARED, c_int))


@mocks("cudaMalloc", c_size_t, c_size_t)
def _malloc(address, size):
    if size > free_bytes():
        return OUT_OF_MEMORY
    memory = np.full(size + 512, 0x7B, np.uint8)
    memory = memory[-memory.ctypes.data % 512 :][:size]
    _allocations[memory.ctypes.data] = memory
    return put(address, memory.ctypes.data)


@mocks("cudaMemcpyAsync", c_size_t, c_size_t, c_size_t, c_int, c_size_t)
def _copy(target, source, size, kind, stream):
    check_allocated(stream, {1: target, 2: source}[kind], size)
    _queues[stream].append(lambda: ctypes.memmove(target, source, size))


@mocks("cudaMemsetAsync", c_size_t, c_int, c_size_t, c_size_t)
def _set(target, value, size, stream):
    check_allocated(stream, target, size)
    _queues[stream].append(lambda: ctypes.memset(target, value, size))


@mocks("cuModuleLoadData", c_size_t, c_size_t)
def _load(module, image):
    assert ctypes.string_at(image, 4) == b"\x7fELF"
    put(module, next(_handles))


@mocks("cuModuleGetFunction", c_size_t, c_size_t, c_char_p)
def _function(function, _, name):
    _names[handle := next(_handles)] = name.decode()
    put(function, handle)


@mocks("cuFuncSetAttribute", c_size_t, c_int, c_int)
def _allow_shared(function, attribute, size):
    assert attribute == 8 and size + STATIC_SHARED <= EMULATOR.specification.shared_memory
    _shared_limits[function] = size


@mocks("cuLaunchKernel", c_size_t, *[c_int] * 7, c_size_t, ctypes.POINTER(c_size_t))
def _launch(function, *arguments):
    """Checks that the driver is given what the launcher meant, and runs that."""
    (*extents, shared, stream, parameters), (kernel, grid, block, values, meant_shared) = arguments, _launching.meant
    assert stream and (_names[function], *extents, shared) == (kernel.name, *grid, *block, meant_shared)
    assert shared <= _shared_limits.get(function, 48 << 10)
    for index, value in enumerate(values):
        meant = (np.uint64(value.address) if isinstance(value, DeviceArray) else value).tobytes()
        assert ctypes.string_at(parameters[index], len(meant)) == meant
    # Like a card, the queue does not keep arrays alive.
    values = [dataclasses.replace(each, memory=None) if isinstance(each, DeviceArray) else each for each in values]
    _queues[stream].append(lambda: EMULATOR._launch(kernel, grid, block, values, shared))


def _noting_launch(self, *meant, launch=Card._launch):
    _launching.meant = meant
    launch(self, *meant)
    del _launching.meant


Card._launch = _noting_launch
cupy.cuda.runtime.getDeviceProperties = lambda _: {
    "name": b"mock",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": EMULATOR.specification.multiprocessors,
    "totalGlobalMem": EMULATOR.specification.memory,
    "sharedMemPerBlockOptin": EMULATOR.specification.shared_memory,
}


def pytest_unconfigure():
    """CuPy frees its memory and streams as Python exits, when these callbacks can no longer run."""
    for name in ("cudaFree", "cudaStreamDestroy"):
        ctypes.memmove(_base + _offsets[name], b"\x31\xc0\xc3", 3)  # return 0
