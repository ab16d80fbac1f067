"""Finds GPUs by asking NVIDIA's driver directly. It imports no CuPy, creates no context and needs no NVML."""

import ctypes
import functools
import os
from importlib.util import find_spec
from typing import NamedTuple

LIBRARY = "libcuda.so.1"
OLDEST_ARCHITECTURE = 75
_MAJOR, _MINOR = 75, 76  # the driver's numbers for these attributes
_NO_DEVICE = 100


class Found(NamedTuple):
    number: int  # as CUDA counts the visible GPUs
    name: str
    architecture: int  # compute capability times ten
    memory: int


class Survey(NamedTuple):
    usable: tuple[Found, ...]
    problems: tuple[str, ...]  # why there is no usable GPU, or why one was left out
    cuda_version: int = 0  # the newest that the driver supports, as 1000 * major + 10 * minor

    @property
    def extra(self) -> str:
        """The install option that brings the CuPy for this driver."""
        return "cuda12" if 0 < self.cuda_version < 13000 else "cuda13"


@functools.cache
def installed() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(LIBRARY)
    except OSError:
        return None


class _Refusal(Exception):
    pass


def survey() -> Survey:
    """The GPUs that kernels could run on."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return Survey((), (_hidden(),))
    if not (library := installed()):
        return Survey((), ("no NVIDIA driver is installed",))
    try:
        version, found = _ask(library)
    except _Refusal as refusal:
        return Survey((), (str(refusal),))
    if version < 12000:
        return Survey((), (f"the NVIDIA driver supports only CUDA {version // 1000}, and 12 is needed",), version)
    usable = tuple(gpu for gpu in found if gpu.architecture >= OLDEST_ARCHITECTURE)
    problems = tuple(
        f"{gpu.name} has compute capability {gpu.architecture / 10}, and {OLDEST_ARCHITECTURE / 10} is needed"
        for gpu in found
        if gpu not in usable
    )
    result = Survey(usable, problems, version)
    if usable and not find_spec("cupy"):
        advice = f"{usable[0].name} needs CuPy. In gpubio's folder, run: pip install '.[{result.extra}]'"
        return Survey((), (advice,), version)
    return result


def _ask(library: ctypes.CDLL) -> tuple[int, list[Found]]:
    def call(function: str, *arguments: object) -> None:
        if (status := library[function](*arguments)) == _NO_DEVICE:
            raise _Refusal(_hidden())
        if status:
            text = ctypes.c_char_p()
            library.cuGetErrorString(status, ctypes.byref(text))
            raise _Refusal(f"the NVIDIA driver failed: {(text.value or b'unknown error').decode()} (status {status})")

    def integer(function: str, *arguments: int) -> int:
        call(function, ctypes.byref(result := ctypes.c_int()), *arguments)
        return result.value

    call("cuInit", 0)
    found = []
    for number in range(integer("cuDeviceGetCount")):
        handle = integer("cuDeviceGet", number)
        call("cuDeviceGetName", name := ctypes.create_string_buffer(256), len(name), handle)
        call("cuDeviceTotalMem_v2", ctypes.byref(memory := ctypes.c_size_t()), handle)
        major, minor = (integer("cuDeviceGetAttribute", attribute, handle) for attribute in (_MAJOR, _MINOR))
        found.append(Found(number, name.value.decode(errors="replace"), 10 * major + minor, memory.value))
    if not found:
        raise _Refusal(_hidden())
    return integer("cuDriverGetVersion"), found


def _hidden() -> str:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return "the NVIDIA driver finds no GPU"
    return f"CUDA_VISIBLE_DEVICES={visible!r} shows no GPU"
