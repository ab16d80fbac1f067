"""Lists OpenCL devices. Importing this module does not import pyopencl."""

import functools
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpubio_kernels.gpu.adapters import Adapter, Survey, memory_budget

NVIDIA = 0x10DE
_GPU_NODES = ("dri/renderD*", "kfd", "mali*", "kgsl-3d*", "galcore", "dxg", "nvidia[0-9]*")
_LOADER_SETTINGS = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES")


def may_have_gpu() -> bool:
    """Whether it is worth loading every OpenCL driver to look for one, which takes longer than a small job."""
    nodes = (node for pattern in _GPU_NODES for node in Path("/dev").glob(pattern))
    return any(name in os.environ for name in _LOADER_SETTINGS) or any(nodes)


@functools.cache
def devices() -> list[Any]:
    """pyopencl's devices, in the order that numbers them."""
    import pyopencl as cl

    found = []
    for platform in cl.get_platforms():
        try:
            found += platform.get_devices()
        except cl.Error:  # a driver that is installed without its hardware
            continue
    return found


def survey() -> Survey:
    """Every OpenCL device that kernels could run on, runtimes on the CPU included."""
    if not find_spec("pyopencl"):
        return Survey((), ("OpenCL needs pyopencl. In gpubio's folder, run: pip install '.[opencl]'",))
    try:
        import pyopencl as cl
    except ImportError as error:
        return Survey((), (f"pyopencl could not be loaded: {error}",))
    try:
        listed = [(_adapter(number, device), _lack(device)) for number, device in enumerate(devices())]
    except cl.Error as error:
        if error.code != cl.status_code.PLATFORM_NOT_FOUND_KHR:
            return Survey((), (f"the OpenCL driver failed: {error}",))
        listed = []
    if not listed:
        return Survey((), ("no OpenCL platform has a device. Install the OpenCL driver of your GPU's maker",))
    problems = tuple(f"{adapter.title} {lack}" for adapter, lack in listed if lack)
    return Survey(tuple(adapter for adapter, lack in listed if not lack), problems)


def has_exact_floats(device: Any) -> bool:
    """Whether it has double precision, and divides in single precision as the CPU does."""
    import pyopencl as cl

    rounds_correctly = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    return "cl_khr_fp64" in device.extensions and bool(rounds_correctly)


def _adapter(number: int, device: Any) -> Adapter:
    import pyopencl as cl

    is_gpu, shares_memory = bool(device.type & cl.device_type.GPU), bool(device.host_unified_memory)
    is_gpu &= not device.type & cl.device_type.CPU  # a simulator claims to be both
    details = [device.platform.name.strip(), f"driver {device.driver_version}", "a GPU" if is_gpu else "not a GPU"]
    details += [] if has_exact_floats(device) else ["integer stages only"]
    memory = memory_budget(device.global_mem_size, shares_memory)
    return Adapter("opencl", number, device.name.strip(), memory, ", ".join(details), is_gpu, shares_memory)


def _lack(device: Any) -> str:
    if not (device.available and device.compiler_available):
        return "is not available, or has no compiler"
    if device.opencl_c_version.split()[2] < "1.2":
        return f"has {device.opencl_c_version.strip()}, and 1.2 is needed"
    return "" if device.endian_little else "is big-endian"
