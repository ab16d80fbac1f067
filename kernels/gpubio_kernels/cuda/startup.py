"""Opens a card, and readies its kernels."""

import importlib
import pkgutil

import numpy as np

import gpubio_kernels.cuda
from gpubio_kernels.cuda.device import Device, DeviceError, OutOfDeviceMemory
from gpubio_kernels.cuda.kernel import SOURCES, Kernel

_PROBE = Kernel("probe.cu", "probe")


def open_card(number: int) -> Device:
    """A card that has just run a kernel correctly. Otherwise `DeviceError` says why not."""
    try:
        from gpubio_kernels.cuda.card import Card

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
    """The kernels of every workload, each of which has a folder here."""
    for folder in pkgutil.iter_modules(gpubio_kernels.cuda.__path__, "gpubio_kernels.cuda."):
        if folder.ispkg:
            for module in pkgutil.walk_packages(importlib.import_module(folder.name).__path__, f"{folder.name}."):
                importlib.import_module(module.name)
    return [kernel for kernel in Kernel.declared if SOURCES in kernel.path.parents]
