"""An OpenCL device. Importing this module imports pyopencl."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from gpubio_kernels.cache import cache_root
from gpubio_kernels.gpu.adapters import Adapter
from gpubio_kernels.gpu.device import Device, DeviceArray, DeviceError, Extent, OutOfDeviceMemory, Specification
from gpubio_kernels.gpu.kernel import FLUSH_DENORMALS, Kernel
from gpubio_kernels.gpu.opencl import driver
from gpubio_kernels.gpu.opencl.source import opencl_text

_RESERVED_LOCAL = 2048 + 64  # bytes, for the exchanges of a block of 256 threads, and the runtime's own use
_RUNTIME_SETTINGS = ("POCL_", "RUSTICL_")  # these can change the code that a runtime makes
_SHORTAGES = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise (OutOfDeviceMemory if error.code in _SHORTAGES else DeviceError)(str(error)) from error


class _Buffer(cl.Buffer):
    """One that can be referred to weakly."""


class OpenClDevice(Device):
    @_translated()
    def __init__(self, adapter: Adapter) -> None:
        self._device = device = driver.devices()[adapter.number]
        settings = sorted(item for item in os.environ.items() if item[0].startswith(_RUNTIME_SETTINGS))
        super().__init__(
            Specification(
                name=adapter.title,
                api="opencl",
                architecture=0,
                multiprocessors=device.max_compute_units,
                memory=adapter.memory,
                shared_memory=device.local_mem_size - _RESERVED_LOCAL,
                largest_array=device.max_mem_alloc_size,
                exact_floats=driver.has_exact_floats(device),
                driver=f"{device.platform.version} {device.version} {device.driver_version} {settings}",
            )
        )
        self._context = cl.Context([device])
        self._idle_queues: list[Any] = []
        self._thread = threading.local()
        self._sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._programs: dict[tuple[Path, tuple[str, ...]], Any] = {}
        self._kernels: dict[Kernel, Any] = {}
        self._loading, self._calling = threading.Lock(), threading.Lock()

    @contextmanager
    def _own_stream(self) -> Iterator[None]:
        with self._calling, _translated():
            self._thread.queue = self._idle_queues.pop() if self._idle_queues else cl.CommandQueue(self._context)
        self._thread.events = []
        try:
            yield
        finally:
            self._idle_queues.append(self._thread.queue)

    @_translated()
    def _allocate(self, size: int) -> tuple[Any, int]:
        with self._calling:
            self._check_room(sum(self._sizes.values()), size)
            buffer = _Buffer(self._context, cl.mem_flags.READ_WRITE, max(size, 16))
            self._sizes[buffer] = size
        return buffer, 0

    @_translated()
    def _clear(self, array: DeviceArray) -> None:
        zero = np.zeros(1, array.dtype)
        self._thread.events.append(
            cl.enqueue_fill_buffer(self._thread.queue, array.memory, zero, array.address, array.nbytes)
        )

    @_translated()
    def _copy_up(self, array: DeviceArray, values: np.ndarray) -> None:
        cl.enqueue_copy(self._thread.queue, array.memory, values, dst_offset=array.address)

    @_translated()
    def _copy_down(self, values: np.ndarray, array: DeviceArray) -> None:
        cl.enqueue_copy(self._thread.queue, values, array.memory, src_offset=array.address)
        self._wait()

    @_translated()
    def _wait(self) -> None:
        """Only its own event need tell that a command failed."""
        events, self._thread.events = self._thread.events, []
        self._thread.queue.finish()
        if events:
            cl.wait_for_events(events)

    @_translated()
    def _launch(
        self, kernel: Kernel, grid: Extent, block: Extent, values: list[DeviceArray | np.generic], shared: int
    ) -> None:
        function, arguments = self.load(kernel), list[Any]()
        for value in values:
            is_array = isinstance(value, DeviceArray)
            arguments += [value.memory, np.uint64(value.address // value.dtype.itemsize)] if is_array else [value]  # type: ignore[union-attr]
        threads = tuple(blocks * size for blocks, size in zip(grid, block, strict=True))
        with self._calling:  # a kernel's arguments are shared by all threads
            for index, argument in enumerate([*arguments, cl.LocalMemory(max(shared, 16))]):
                function.set_arg(index, argument)
            self._thread.events.append(cl.enqueue_nd_range_kernel(self._thread.queue, function, threads, block))

    @_translated()
    def _most_threads(self, kernel: Kernel) -> int:
        most = self.load(kernel).get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        return int(min(most, self._device.max_work_item_sizes[0]))

    def load(self, kernel: Kernel) -> Any:
        if kernel not in self._kernels:
            with self._loading, _translated():
                if (key := (kernel.path, kernel.macros)) not in self._programs:
                    self._programs[key] = self._build(kernel)
                self._kernels.setdefault(kernel, cl.Kernel(self._programs[key], kernel.name))
        return self._kernels[kernel]

    def _build(self, kernel: Kernel) -> Any:
        """pyopencl keeps the programs of drivers that have no cache of their own."""
        options = ["-cl-std=CL1.2", "-w", *kernel.macros]
        options += ["-cl-fp32-correctly-rounded-divide-sqrt"] * self.specification.exact_floats
        options += ["-cl-denorms-are-zero"] * (FLUSH_DENORMALS in kernel.macros)
        folder = str(root / "opencl") if (root := cache_root()) else False
        try:
            return cl.Program(self._context, opencl_text(kernel.path)).build(options, cache_dir=folder)
        except cl.Error as error:
            complaints = [line for line in str(error).splitlines() if "error" in line.lower()]
            raise DeviceError(f"kernel {kernel} did not build: {(complaints or [error])[0]}") from error
