"""Compiles kernels with NVRTC, which needs no GPU or driver, so the tests check the very code that a card loads."""

import ctypes
import functools
import hashlib
import logging
from pathlib import Path
from typing import Any, NamedTuple

from gpubio_kernels.cache import kept
from gpubio_kernels.gpu.cuda import driver
from gpubio_kernels.gpu.device import DeviceError
from gpubio_kernels.gpu.kernel import FLUSH_DENORMALS, whole_text

log = logging.getLogger(__name__)

_OPTIONS = ("--std=c++17", "--fmad=false", "--ptxas-options=-v")


class Binary(NamedTuple):
    image: bytes  # machine code; or PTX, for a card that is newer than this NVRTC
    report: str  # the compiler's warnings, and each kernel's registers and spills


@functools.cache
def _library() -> Any:
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (RuntimeError, OSError) as error:
        raise DeviceError(f"NVRTC is missing. In gpubio's folder, run: pip install '.[{driver.extra()}]'") from error


def version() -> tuple[int, int]:
    _library().nvrtcVersion(ctypes.byref(major := ctypes.c_int()), ctypes.byref(minor := ctypes.c_int()))
    return major.value, minor.value


def compiled(path: Path, macros: tuple[str, ...], architecture: int) -> Binary:
    """A source file compiled for one architecture, from the disk cache if it is there."""
    key = hashlib.sha256(repr((whole_text(path), macros, architecture, _OPTIONS, version())).encode()).hexdigest()
    stored = kept(f"cuda/{path.stem}-sm_{architecture}-{key[:24]}", lambda: _compile(path, macros, architecture))
    report, _, image = stored.partition(b"\0")
    return Binary(image, report.decode())


def _compile(path: Path, macros: tuple[str, ...], architecture: int) -> bytes:
    """The log, which ends in a zero, and then the code."""
    _announce()
    nvrtc = _library()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count := ctypes.c_int()))
    nvrtc.nvrtcGetSupportedArchs(supported := (ctypes.c_int * count.value)())
    if not (known := [each for each in supported if each <= architecture]):
        raise DeviceError(f"NVRTC {version()[0]} cannot compile for sm_{architecture}")
    native = architecture in known
    target = f"sm_{architecture}" if native else f"compute_{max(known)}"
    options = [*_OPTIONS, *macros, f"--gpu-architecture={target}", f"--ftz={str(FLUSH_DENORMALS in macros).lower()}"]
    if version() >= (12, 9):  # beside a driver it has a cache of its own, whose hits come with no report
        options.append("--no-cache")
    program = ctypes.c_void_p()

    def output(name: str) -> bytes:
        nvrtc[f"nvrtcGet{name}Size"](program, ctypes.byref(size := ctypes.c_size_t()))
        nvrtc[f"nvrtcGet{name}"](program, content := ctypes.create_string_buffer(max(size.value, 1)))
        return content.raw

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), whole_text(path).encode(), path.name.encode(), 0, None, None)
    try:
        failed = nvrtc.nvrtcCompileProgram(
            program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))
        )
        report = output("ProgramLog").partition(b"\0")[0]
        if failed:
            raise DeviceError(f"{path.name} did not compile for {target}:\n{report.decode()}")
        return report + b"\0" + output("CUBIN" if native else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@functools.cache
def _announce() -> None:
    log.info("compiling kernels for this GPU; later runs reuse them")
