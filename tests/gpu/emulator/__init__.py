"""A test fixture that runs unmodified CUDA sources on the host, behind the device interface. It is not a GPU.

Beyond computing, it fails a launch on an access out of bounds, misaligned or to a const array, on a race, on a read
of unwritten shared memory, and on a barrier or warp operation that some threads miss. New arrays hold garbage.
"""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
import threading
import weakref
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from gpubio.runtime.devices import Machine
from gpubio_kernels.gpu.adapters import Adapter
from gpubio_kernels.gpu.device import Device, DeviceArray, DeviceError, Specification
from gpubio_kernels.gpu.kernel import FLUSH_DENORMALS, entry_points, whole_text

HERE = Path(__file__).parent
BUILD = HERE.parents[2] / "build" / "emulator"
SHARED_MEMORY = {75: 64 << 10, 80: 163 << 10, 86: 99 << 10, 87: 163 << 10, 89: 99 << 10, 90: 227 << 10}

_FLAGS = ["-std=c++17", "-fPIC", "-g1", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fno-exceptions"]
_KERNEL_FLAGS = [
    "-O1",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-gnu-unique",
    "-fvisibility-inlines-hidden",
    "-fsanitize=thread,alignment,bounds-strict,shift-exponent,integer-divide-by-zero",
    "-fno-sanitize-recover=all",
    "--param=tsan-instrument-func-entry-exit=0",
]
_MARGIN = 512  # bytes around each array, so that an overrun cannot land in another
_one_at_a_time = threading.RLock()


class _Argument(ctypes.Structure):
    _fields_ = (*((name, ctypes.c_size_t) for name in ("start", "size", "writable")), ("name", ctypes.c_char_p))


class _Launch(ctypes.Structure):
    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("values", ctypes.c_void_p),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("dynamic_bytes", ctypes.c_size_t),
        ("argument_count", ctypes.c_size_t),
        ("arguments", ctypes.c_void_p),
    )


def _build(name, text, flags, libraries=()):
    own = [path.read_bytes() for path in sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp")])]
    library = BUILD / f"{name}-{hashlib.sha256(repr((own, text, flags)).encode()).hexdigest()[:16]}.so"
    if not library.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        compiled, partial = (library.with_suffix(f".{os.getpid()}.{suffix}") for suffix in ("o", "partial"))
        for command in (
            ["g++", *_FLAGS, *flags, f"-I{HERE}", "-xc++", "-c", "-", "-o", compiled],
            ["g++", "-shared", "-Wl,-z,defs,-Bsymbolic", compiled, *libraries, "-o", partial],
        ):
            result = subprocess.run(command, input=text, text=True, capture_output=True)
            if result.returncode:
                raise DeviceError(f"{name} did not compile for the emulator:\n{result.stderr}")
        compiled.unlink()
        partial.replace(library)
    return ctypes.CDLL(str(library))


@functools.cache
def _runtime():
    runtime = _build("runtime", '#include "runtime.cpp"', ["-O2", "-fno-semantic-interposition"], ["-ldl"])
    runtime.emulate.restype = ctypes.c_char_p
    return runtime


@functools.cache
def _library(path, macros, architecture):
    lines = ['#include "cuda.h"', whole_text(path)]
    lines += [f'extern "C" void run_{name}(void **v) {{ emulator::call({name}, v); }}' for name in entry_points(path)]
    flags = [*_KERNEL_FLAGS, f"-D__CUDA_ARCH__={architecture}0", *macros]
    return _build(path.stem, "\n".join(lines), flags, [_runtime()._name])


def _source_lines(library, offset):
    if not shutil.which("addr2line"):
        return ""
    lines = subprocess.run(["addr2line", "-ise", library._name, hex(offset)], text=True, capture_output=True).stdout
    return " at " + ", from ".join(line.split()[0] for line in lines.splitlines() if ".cu" in line)


def _view(array):
    start = array.address - array.memory.ctypes.data
    return array.memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)


class Emulator(Device):
    """A small imaginary card of a real architecture."""

    def __init__(self, architecture=90, memory=1 << 30):
        super().__init__(Specification("emulator", "cuda", architecture, 2, memory, SHARED_MEMORY[architecture]))
        self._sizes = {}

    def proven_for(self, workload):
        return self  # test_self_test.py runs these once

    def _most_threads(self, kernel):
        return 1024

    def load(self, kernel):
        with _one_at_a_time:
            return _library(kernel.path, kernel.macros, self.specification.architecture)

    def _own_stream(self):
        return nullcontext()

    def _allocate(self, size):
        self._check_room(sum(self._sizes.copy().values()), size)
        memory = np.full(size + 3 * _MARGIN, 0x7B, np.uint8)  # large as an index, a score or a float
        address = (memory.ctypes.data + _MARGIN + 255) & -256
        self._sizes[token := object()] = size
        weakref.finalize(memory, self._sizes.pop, token)
        return memory, address

    def free_memory(self):
        return self.specification.memory - sum(self._sizes.copy().values())

    def _clear(self, array):
        _view(array)[...] = 0

    def _copy_up(self, array, values):
        ctypes.memmove(array.address, values.ctypes.data, array.nbytes)

    def _copy_down(self, values, array):
        ctypes.memmove(values.ctypes.data, array.address, array.nbytes)

    def _wait(self):
        pass

    def _launch(self, kernel, grid, block, values, shared):
        cells = [
            np.array(value.address, np.uint64) if isinstance(value, DeviceArray) else np.array(value)
            for value in values
        ]
        pointers = np.array([cell.ctypes.data for cell in cells], np.uintp)
        arrays = [
            _Argument(value.address, value.nbytes, not parameter.is_const, parameter.name.encode())
            for parameter, value in zip(kernel.parameters, values, strict=True)
            if parameter.is_array
        ]
        table = (_Argument * len(arrays))(*arrays)
        place = ctypes.c_size_t()
        with _one_at_a_time:
            library = self.load(kernel)
            entry = ctypes.cast(library[f"run_{kernel.name}"], ctypes.c_void_p)
            launch = _Launch(entry, pointers.ctypes.data, grid, block, shared, len(arrays), ctypes.addressof(table))
            failure = _runtime().emulate(ctypes.byref(launch), FLUSH_DENORMALS in kernel.macros, ctypes.byref(place))
        if failure:
            raise DeviceError(failure.decode() + _source_lines(library, place.value))


def machine_of(*devices, **options):
    """A `Machine` whose GPUs are these devices."""
    specifications = [device.specification for device in devices]
    adapters = [Adapter(each.api, number, each.name, each.memory) for number, each in enumerate(specifications)]
    return Machine(adapters, open_device=lambda adapter: devices[adapter.number], **options)
