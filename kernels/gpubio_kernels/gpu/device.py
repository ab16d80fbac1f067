"""The interface between launch code and a GPU, with the one launcher."""

import math
import operator
import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from gpubio_kernels.gpu.kernel import Kernel, Parameter
from gpubio_kernels.gpu.pinned import PinnedPool
from gpubio_kernels.gpu.proof import failed_kernel

T = TypeVar("T")
Shape = int | tuple[int, ...]
Extent = tuple[int, int, int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_RESIDENT_SHARE = 0.5  # of the device's memory


class DeviceError(RuntimeError):
    """The GPU, its driver or its compiler failed."""


class OutOfDeviceMemory(MemoryError):
    """The work does not fit on the GPU now. A smaller piece may."""


@dataclass(frozen=True)
class Specification:
    name: str
    api: Literal["cuda", "opencl"]
    architecture: int  # in CUDA, compute capability times ten, such as 90
    multiprocessors: int
    memory: int  # bytes
    shared_memory: int  # the most bytes of dynamic shared memory that one block can have
    largest_array: int = 1 << 62  # bytes
    exact_floats: bool = True  # double precision and correctly rounded division; without, it runs only integer stages
    driver: str = ""  # all else that could change what a kernel computes


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """An array on a device, always in C order. Its memory is freed with the last reference to it."""

    device: "Device"
    memory: Any
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "DeviceArray":
        """A view of consecutive rows."""
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise IndexError("a view of a device array cannot skip rows")
        offset = start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, address=self.address + offset, shape=(max(stop - start, 0), *self.shape[1:]))

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        """The same bits as another type of the same size."""
        return replace(self, dtype=np.dtype(dtype))


class _Stream(threading.local):
    """What the current thread has in flight on a device."""

    borrowed: list[Any] | None = None  # resident values that queued work may read; None outside `stream()`
    waited = 0.0  # seconds, only ever growing
    last_launch = ""


class Device(ABC):
    """One GPU, shared by threads. Each works inside ``with device.stream():``.

    A thread's calls take effect in order, and only `download` and `synchronize` are sure to wait for them.
    Streams are independent, so one thread's transfers overlap another's kernels.
    """

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self._proven: set[str] = set()
        self._current = _Stream()
        self._residents: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()  # least recently used first
        self._resident_bytes = 0
        self._residents_lock = threading.Lock()
        self._building: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()
        self._pinned = PinnedPool(self._pin)

    @contextmanager
    def stream(self) -> Iterator[None]:
        """Give this thread a queue of its own on the device, and wait for it at the end."""
        if self._current.borrowed is not None:
            yield
            return
        with self._own_stream():
            self._current.borrowed = []
            try:
                yield
            finally:
                try:
                    self.synchronize()
                finally:
                    self._current.borrowed = None

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        self._require_stream()
        shape = tuple(map(operator.index, shape if isinstance(shape, tuple) else (shape,)))
        dtype = np.dtype(dtype)
        if dtype.kind not in "iuf" or not dtype.isnative or min(shape, default=0) < 0:
            raise TypeError(f"a device cannot hold an array of {dtype} with shape {shape}")
        size = math.prod(shape) * dtype.itemsize
        try:
            memory, address = self._allocate(size)
        except OutOfDeviceMemory:
            self.evict()
            memory, address = self._allocate(size)
        return DeviceArray(self, memory, address, shape, dtype)

    def zeros(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array: DeviceArray) -> None:
        self._require_stream()
        if array.nbytes:
            self._clear(array)

    def upload(self, values: np.ndarray) -> DeviceArray:
        """Copy an array of any layout to the device. The original may change as soon as this returns."""
        array = self.empty(values.shape, values.dtype)
        if array.nbytes:
            values = np.ascontiguousarray(values)
            with self._waiting():
                self._copy_up(array, values)
        return array

    def download(self, array: DeviceArray) -> np.ndarray:
        """A large array comes in pinned memory while there is some, which is used again once the array is dropped."""
        self._require_stream()
        block = self._pinned.take(array.nbytes)
        values = (np.empty(array.nbytes, np.uint8) if block is None else block).view(array.dtype).reshape(array.shape)
        if array.nbytes:
            with self._waiting():
                (self._copy_down if block is None else self._copy_down_pinned)(values, array)
        return values

    def synchronize(self) -> None:
        self._require_stream()
        with self._waiting():
            self._wait()

    def resident(self, key: Hashable, build: Callable[[], T]) -> T:
        """The array, or nested tuple of them, that `build` makes, kept under `key` while memory allows.

        The key must identify the contents, and no kernel may write to them afterwards.
        """
        borrowed = self._require_stream()
        with self._residents_lock:
            building = self._building.setdefault(key, threading.RLock())
        with building:  # tasks that start together mostly want the same thing
            with self._residents_lock:
                if entry := self._residents.get(key):
                    self._residents.move_to_end(key)
            if entry is None:
                entry = (built := build()), _device_bytes(built)
                self.synchronize()  # other streams may read it from now on
                with self._residents_lock:
                    self._residents[key] = entry
                    self._resident_bytes += entry[1]
                self.evict(keep=int(_RESIDENT_SHARE * self.specification.memory))
        borrowed.append(entry[0])
        return entry[0]

    def evict(self, keep: int = 0) -> None:
        """Forget the least recently used resident values, until they take at most `keep` bytes."""
        with self._residents_lock:
            while self._resident_bytes > keep:
                self._resident_bytes -= self._residents.popitem(last=False)[1][1]

    def seconds_waited(self) -> float:
        """How long this thread has spent waiting for the device, in all."""
        return self._current.waited

    def proven_for(self, workload: str) -> "Device":
        """Itself, once it has passed that workload's self-test. Otherwise `DeviceError` names the kernel."""
        if workload not in self._proven:
            if kernel := failed_kernel(self, workload):
                raise DeviceError(f"in its self-test, kernel {kernel} gave other results than the CPU")
            self._proven.add(workload)
        return self

    @abstractmethod
    def load(self, kernel: Kernel) -> Any:
        """Compile and load a kernel now, which its first launch would otherwise do."""

    def launch(self, kernel: Kernel, grid: Shape, block: Shape, *arguments: Any, shared: int = 0) -> None:
        """Queue a kernel, with `shared` bytes of dynamic shared memory a block. An empty grid does nothing.

        Arrays must have exactly the types that the source declares. Scalars are converted if they fit.
        """
        self._require_stream()
        blocks, threads = _extent(grid), _extent(block)
        if not all(0 <= size <= most for size, most in zip(blocks, _MAX_GRID, strict=True)):
            raise ValueError(f"{kernel}: a grid of {blocks} blocks is impossible")
        if math.prod(threads) > 1024 or not all(0 < n <= most for n, most in zip(threads, _MAX_BLOCK, strict=True)):
            raise ValueError(f"{kernel}: a block of {threads} threads is impossible")
        if not 0 <= shared <= self.specification.shared_memory:
            raise ValueError(f"{kernel}: {self.specification.name} cannot give a block {shared} bytes of shared memory")
        if len(arguments) != len(kernel.parameters):
            raise TypeError(f"{kernel} takes {len(kernel.parameters)} arguments, not {len(arguments)}")
        values = [self._checked(kernel, *pair) for pair in zip(kernel.parameters, arguments, strict=True)]
        if math.prod(blocks):
            self._current.last_launch = str(kernel)
            with self._waiting():
                self._launch(kernel, blocks, threads, values, int(shared))

    def block_size(self, kernel: Kernel, wanted: int, shared_each: int = 0, shared: int = 0, least: int = 1) -> int:
        """The most threads that a block of `kernel` can have here: a power of two from `least` to `wanted`.

        A block needs `shared` bytes of shared memory, and `shared_each` more for each thread.
        """
        most, room = min(wanted, self._most_threads(kernel)), self.specification.shared_memory - shared
        if most < least:
            raise DeviceError(f"kernel {kernel} needs blocks of {least} threads, and can have only {most}")
        if room < least * shared_each:
            raise OutOfDeviceMemory(f"kernel {kernel} needs more shared memory than a block can have")
        return 1 << min(most, room // shared_each if shared_each else most).bit_length() - 1

    def launch_threads(self, kernel: Kernel, count: int, *arguments: Any, block: int = 128, rows: int = 1) -> None:
        """Launch `rows` rows of at least `count` threads that do not depend on each other."""
        block = self.block_size(kernel, block)
        self.launch(kernel, (-(-count // block), rows), block, *arguments)

    def _check_room(self, allocated: int, size: int) -> None:
        """Drivers that share the host's memory, or allocate late, would not refuse in time."""
        if size > min(self.specification.largest_array, self.specification.memory - allocated):
            raise OutOfDeviceMemory(f"cannot allocate {size:,} bytes")

    def _checked(self, kernel: Kernel, parameter: Parameter, value: Any) -> DeviceArray | np.generic:
        if parameter.is_array:
            if isinstance(value, DeviceArray) and value.device is self and value.dtype == parameter.dtype:
                return value
            found = f"one of {value.dtype}" if isinstance(value, DeviceArray) else type(value).__name__
            raise TypeError(f"{kernel}: {parameter.name} must be this device's array of {parameter.dtype}, not {found}")
        try:
            return parameter.dtype.type(float(value) if parameter.dtype.kind == "f" else operator.index(value))
        except (TypeError, OverflowError) as error:
            raise TypeError(f"{kernel}: {parameter.name} must be a {parameter.dtype}, not {value!r}") from error

    def _require_stream(self) -> list[Any]:
        if self._current.borrowed is None:
            raise RuntimeError("a device is used only inside `with device.stream():`")
        return self._current.borrowed

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except DeviceError as error:  # a fault inside a kernel is reported by whichever call comes next
            raise DeviceError(f"{error} (last kernel launched: {self._current.last_launch or 'none'})") from error
        finally:
            self._current.waited += time.perf_counter() - start

    @abstractmethod
    def _own_stream(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _allocate(self, size: int) -> tuple[Any, int]:
        """An object that owns `size` bytes, and their address, or their offset in it, aligned to 256."""

    @abstractmethod
    def _clear(self, array: DeviceArray) -> None: ...

    @abstractmethod
    def _copy_up(self, array: DeviceArray, values: np.ndarray) -> None:
        """Is done with `values` when it returns."""

    @abstractmethod
    def _copy_down(self, values: np.ndarray, array: DeviceArray) -> None:
        """Waits for the stream."""

    def _pin(self, block: np.ndarray) -> bool:
        return True

    def _copy_down_pinned(self, values: np.ndarray, array: DeviceArray) -> None:
        self._copy_down(values, array)

    @abstractmethod
    def _wait(self) -> None: ...

    @abstractmethod
    def _most_threads(self, kernel: Kernel) -> int: ...

    @abstractmethod
    def _launch(
        self, kernel: Kernel, grid: Extent, block: Extent, values: list[DeviceArray | np.generic], shared: int
    ) -> None: ...


def _device_bytes(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_device_bytes, value))
    return value.nbytes if isinstance(value, DeviceArray) else 0


def _extent(shape: Shape) -> Extent:
    x, y, z, *more = *map(operator.index, shape if isinstance(shape, tuple) else (shape,)), 1, 1
    if len(more) > 2:
        raise ValueError(f"a launch has at most three dimensions, not {shape}")
    return x, y, z
