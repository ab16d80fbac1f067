"""Finds GPUs by asking NVIDIA's driver directly. It creates no context and needs no NVML."""

import ctypes
import functools
import os
import uuid
from pathlib import Path
from typing import Any

from gpubio_kernels.gpu.adapters import Adapter, Survey, memory_budget

LIBRARY = "libcuda.so.1"
OLDEST_ARCHITECTURE = 75
JETSON = Path("/etc/nv_tegra_release")
# The driver's numbers for these attributes and statuses.
MULTIPROCESSORS, _INTEGRATED, _MAJOR, _MINOR, SHARED_MEMORY = 16, 18, 75, 76, 97
OUT_OF_MEMORY, _NO_DEVICE = 2, 100


class DriverError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{text} (status {status})")
        self.status = status


@functools.cache
def installed() -> Any:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        return None


def call(function: str, *arguments: object) -> None:
    """A Python integer is passed as a C int."""
    if status := getattr(installed(), function)(*arguments):
        installed().cuGetErrorString(status, ctypes.byref(text := ctypes.c_char_p()))
        raise DriverError(status, (text.value or b"unknown error").decode())


def ask(kind: Any, function: str, *arguments: object) -> Any:
    """What a function writes to its first argument."""
    call(function, ctypes.byref(result := kind()), *arguments)
    return result


def attribute(number: int, which: int) -> int:
    return int(ask(ctypes.c_int, "cuDeviceGetAttribute", which, ask(ctypes.c_int, "cuDeviceGet", number)).value)


def architecture(number: int) -> int:
    """Compute capability times ten."""
    return 10 * attribute(number, _MAJOR) + attribute(number, _MINOR)


def version() -> int:
    """The newest CUDA that the driver supports, as 1000 * major + 10 * minor."""
    return int(ask(ctypes.c_int, "cuDriverGetVersion").value)


def extra() -> str:
    """The install option that suits this driver."""
    return "jetson" if JETSON.exists() else "cuda12" if installed() and version() < 13000 else "cuda13"


def survey() -> Survey:
    """The GPUs that kernels could run on."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return Survey((), (_hidden(),))
    if not installed():
        return Survey((), ("no NVIDIA driver is installed",))
    try:
        call("cuInit", 0)
        if version() < 12000:
            return Survey((), (f"the NVIDIA driver supports only CUDA {version() // 1000}, and 12 is needed",))
        cards = [_adapter(number) for number in range(ask(ctypes.c_int, "cuDeviceGetCount").value)]
        usable = tuple(card for card in cards if architecture(card.number) >= OLDEST_ARCHITECTURE)
    except DriverError as error:
        return Survey((), (_hidden() if error.status == _NO_DEVICE else f"the NVIDIA driver failed: {error}",))
    if usable and not _finds_compiler():
        return Survey((), (f"{usable[0].name} needs NVRTC. In gpubio's folder, run: pip install '.[{extra()}]'",))
    too_old = [f"{c.name} has {c.details}, and {OLDEST_ARCHITECTURE / 10} is needed" for c in cards if c not in usable]
    return Survey(usable, tuple(too_old) if cards else (_hidden(),))


def _adapter(number: int) -> Adapter:
    handle, integrated = ask(ctypes.c_int, "cuDeviceGet", number), bool(attribute(number, _INTEGRATED))
    return Adapter(
        "cuda",
        number,
        ask(ctypes.c_char * 256, "cuDeviceGetName", 256, handle).value.decode(errors="replace"),
        memory_budget(ask(ctypes.c_size_t, "cuDeviceTotalMem_v2", handle).value, integrated),
        f"compute capability {architecture(number) / 10}",
        shares_memory=integrated,
        uuid=f"GPU-{uuid.UUID(bytes=ask(ctypes.c_char * 16, 'cuDeviceGetUuid', handle).raw)}",
    )


def _finds_compiler() -> bool:
    from importlib.util import find_spec

    return bool(find_spec("cuda") and find_spec("cuda.pathfinder"))


def _hidden() -> str:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return "the NVIDIA driver finds no GPU"
    return f"CUDA_VISIBLE_DEVICES={visible!r} shows no GPU"
