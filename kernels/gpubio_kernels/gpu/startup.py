"""Opens a card, and readies its kernels."""

import importlib
import pkgutil

import numpy as np

from gpubio_kernels.gpu.device import Device, DeviceError, OutOfDeviceMemory
from gpubio_kernels.gpu.kernel import SOURCES, Kernel

_PROBE = Kernel("gpu/probe.cu", "probe")


def open_card(number: int) -> Device:
    """A card that has just run a kernel correctly. Otherwise `DeviceError` says why not."""
    try:
        from gpubio_kernels.gpu.card import Card

        card = Card(number)
        probe(card)
    except (ImportError, OSError, RuntimeError, OutOfDeviceMemory) as error:  # CuPy or a library that it loads
        raise DeviceError(" ".join(str(error).strip("=\n ").split())) from error
    return card


def probe(device: Device) -> None:
    values = np.arange(32, dtype=np.int32)
    with device.stream():
        sums = device.upload(values)
        device.launch(_PROBE, 1, 32, sums)
        if not np.array_equal(device.download(sums), values.cumsum()):
            raise DeviceError("a test kernel gave wrong results")


def all_kernels() -> list[Kernel]:
    """The kernels of every workload, each of which has a folder ``gpu``."""
    for folder in sorted(SOURCES.glob("*/gpu")):
        for module in pkgutil.iter_modules([str(folder)], f"gpubio_kernels.{folder.parent.name}.gpu."):
            importlib.import_module(module.name)
    return [kernel for kernel in Kernel.declared if SOURCES in kernel.path.parents]
