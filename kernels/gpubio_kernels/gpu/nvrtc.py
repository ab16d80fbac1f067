"""Compiles kernels with NVRTC, which needs no GPU or driver, so the tests check the very code that a card loads."""

import functools
import hashlib
import logging
import os
import pickle
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cupy.cuda import nvrtc

from gpubio_kernels.cache import cache_root
from gpubio_kernels.gpu.device import DeviceError
from gpubio_kernels.gpu.kernel import FLUSH_DENORMALS, SOURCES, fingerprint

log = logging.getLogger(__name__)

_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "--fmad=false", "--ptxas-options=-v")


class Binary(NamedTuple):
    image: bytes  # machine code; or PTX, for a card that is newer than this NVRTC
    report: str  # the compiler's warnings, and each kernel's registers and spills


def compiled(path: Path, macros: tuple[str, ...], architecture: int) -> Binary:
    """A source file compiled for one architecture, from the disk cache if it is there."""
    key = hashlib.sha256(repr((fingerprint(path), macros, architecture, _OPTIONS, nvrtc.getVersion())).encode())
    root = cache_root()
    entry = root / "cuda" / f"{path.stem}-sm_{architecture}-{key.hexdigest()[:24]}" if root else None
    if entry:
        with suppress(Exception):  # a missing or damaged file is only a miss
            return Binary(*pickle.loads(entry.read_bytes()))
    _announce()
    binary = _compile(path, macros, architecture)
    if entry:
        with suppress(OSError):  # a full disk costs the next run time, not this one its result
            entry.parent.mkdir(exist_ok=True)
            handle, partial = tempfile.mkstemp(dir=entry.parent)
            with os.fdopen(handle, "wb") as file:
                pickle.dump(tuple(binary), file)
            Path(partial).replace(entry)
    return binary


def _compile(path: Path, macros: tuple[str, ...], architecture: int) -> Binary:
    known = [each for each in nvrtc.getSupportedArchs() if each <= architecture]
    if not known:
        raise DeviceError(f"NVRTC {nvrtc.getVersion()[0]} cannot compile for sm_{architecture}")
    native = architecture in known
    target = f"sm_{architecture}" if native else f"compute_{max(known)}"
    options = [*_OPTIONS, f"--gpu-architecture={target}", f"--ftz={str(FLUSH_DENORMALS in macros).lower()}"]
    if nvrtc.getVersion() >= (12, 9):  # beside a driver it has a cache of its own, whose hits come with no report
        options.append("--no-cache")
    program = nvrtc.createProgram(path.read_text(), path.name, [], [])
    try:
        nvrtc.compileProgram(program, [*options, f"-I{SOURCES}", *macros])
        return Binary(nvrtc.getCUBIN(program) if native else nvrtc.getPTX(program), nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise DeviceError(f"{path.name} did not compile for {target}:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def _announce() -> None:
    log.info("compiling kernels for this GPU; later runs reuse them")
