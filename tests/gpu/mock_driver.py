"""A pytest plugin that puts the emulator under NVIDIA's driver interface, so that `Card` itself runs without a GPU.

fake_driver.c lists the card, and this adds the rest. Its streams do nothing until they are waited for, so memory that
is freed, reused or read too early gives wrong results. Each function has the C signature of cuda.h.
"""

import ctypes
import dataclasses
import itertools
import threading
import traceback
from collections import defaultdict, deque
from ctypes import c_char_p, c_int, c_size_t

import numpy as np

from gpubio_kernels.gpu.cuda import driver
from gpubio_kernels.gpu.cuda.card import Card
from gpubio_kernels.gpu.device import DeviceArray
from tests.gpu.emulator import Emulator

EMULATOR = Emulator()
CONTEXT, STATIC_SHARED, OUT_OF_MEMORY, NO_CONTEXT, FAULT = 1 << 40, 16, 2, 201, 700

_handles, _thread, _draining = itertools.count(1 << 41, 16), threading.local(), threading.RLock()
_allocations, _pinned, _names, _shared_limits, _recorded, _queues = {}, {}, {}, {}, {}, defaultdict(deque)


def mocks(name, *types, needs_context=True):
    def install(function):
        def guarded(*arguments):
            if needs_context and not getattr(_thread, "contexts", None):
                return NO_CONTEXT
            try:
                return function(*arguments) or 0
            except Exception:
                traceback.print_exc()
                return FAULT

        # Called without declared types, as the real library is, so that an argument of the wrong width shows.
        callback = ctypes.CFUNCTYPE(c_int, *types)(guarded)
        untyped = ctypes.cast(callback, driver.installed()._FuncPtr)
        untyped.keeps = callback
        setattr(driver.installed(), name, untyped)

    return install


def put(address, value, kind=c_size_t):
    kind.from_address(address).value = value


def drain(*streams):
    with _draining:
        for stream in streams:
            while _queues[stream]:
                _queues[stream].popleft()()


def check_within(blocks, address, size):
    assert any(0 <= address - start <= memory.nbytes - size for start, memory in blocks.copy().items())


def allocate(blocks, address, size):
    if size > EMULATOR.specification.memory:
        return OUT_OF_MEMORY
    memory = np.full(size + 512, 0x7B, np.uint8)
    memory = memory[-memory.ctypes.data % 512 :][:size]
    blocks[memory.ctypes.data] = memory
    return put(address, memory.ctypes.data)


def queue(stream, action):
    assert stream >= 1 << 41, "the default stream would wait for all others"
    _queues[stream].append(action)


mocks("cuDevicePrimaryCtxRetain", c_size_t, c_int, needs_context=False)(lambda context, _: put(context, CONTEXT))
mocks("cuCtxPopCurrent_v2", c_size_t)(lambda context: put(context, _thread.contexts.pop()))
mocks("cuCtxSynchronize")(lambda: drain(*_queues.copy()))
mocks("cuStreamCreate", c_size_t, c_int)(lambda stream, flags: flags != 1 or put(stream, next(_handles)))
mocks("cuEventCreate", c_size_t, c_int)(lambda event, flags: not flags & 1 or put(event, next(_handles)))  # must block
mocks("cuEventRecord", c_size_t, c_size_t)(_recorded.__setitem__)
mocks("cuEventSynchronize", c_size_t)(lambda event: drain(_recorded[event]))
mocks("cuMemAlloc_v2", c_size_t, c_size_t)(lambda address, size: allocate(_allocations, address, size))
mocks("cuMemHostAlloc", c_size_t, c_size_t, c_int)(lambda address, size, _: allocate(_pinned, address, size))
mocks("cuMemFree_v2", c_size_t)(lambda address: _allocations.pop(address) is None)
mocks("cuFuncGetAttribute", c_size_t, c_int, c_size_t)(
    lambda value, which, _: put(value, (1024, STATIC_SHARED)[which], c_int)
)


@mocks("cuCtxPushCurrent_v2", c_size_t, needs_context=False)
def _push(context):
    assert context == CONTEXT
    _thread.contexts = [*getattr(_thread, "contexts", ()), context]


@mocks("cuMemHostRegister_v2", c_size_t, c_size_t, c_int)
def _pin(address, size, flags):
    assert not (address % 4096 or flags) and address not in _pinned
    _pinned[address] = np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(address))


@mocks("cuMemcpyHtoDAsync_v2", c_size_t, c_size_t, c_size_t, c_size_t)
def _copy_up(target, source, size, stream):
    check_within(_allocations, target, size), check_within(_pinned, source, size)
    queue(stream, lambda: ctypes.memmove(target, source, size))


@mocks("cuMemcpyDtoHAsync_v2", c_size_t, c_size_t, c_size_t, c_size_t)
def _copy_down(target, source, size, stream):
    check_within(_pinned, target, size), check_within(_allocations, source, size)
    queue(stream, lambda: ctypes.memmove(target, source, size))


@mocks("cuMemsetD8Async", c_size_t, ctypes.c_ubyte, c_size_t, c_size_t)
def _set(target, value, size, stream):
    check_within(_allocations, target, size)
    queue(stream, lambda: ctypes.memset(target, value, size))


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


@mocks("cuLaunchKernel", c_size_t, *[c_int] * 7, c_size_t, ctypes.POINTER(c_size_t), c_size_t)
def _launch(function, *arguments):
    """Checks that the driver is given what the launcher meant, and runs that."""
    (*extents, shared, stream, parameters, extra), (kernel, grid, block, values, meant_shared) = (
        arguments,
        _thread.meant,
    )
    assert (_names[function], *extents, shared, extra) == (kernel.name, *grid, *block, meant_shared, 0)
    assert shared <= _shared_limits.get(function, 48 << 10)
    for index, value in enumerate(values):
        meant = (np.uint64(value.address) if isinstance(value, DeviceArray) else value).tobytes()
        assert ctypes.string_at(parameters[index], len(meant)) == meant
    # Like a card, the queue does not keep arrays alive.
    values = [dataclasses.replace(each, memory=None) if isinstance(each, DeviceArray) else each for each in values]
    queue(stream, lambda: EMULATOR._launch(kernel, grid, block, values, shared))


def _noting_launch(self, *meant, launch=Card._launch):
    _thread.meant = meant
    launch(self, *meant)
    del _thread.meant


Card._launch = _noting_launch
