"""The vector registers of the CPU at hand."""

import os
import platform

from llvmlite import binding

X86 = platform.machine().lower() in ("x86_64", "amd64")


def _features() -> set[str]:
    chosen = os.environ.get("NUMBA_CPU_FEATURES", "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else None)
    if chosen is None:
        try:
            chosen = binding.get_host_cpu_features().flatten()
        except RuntimeError:
            chosen = ""
    return {feature[1:] for feature in chosen.split(",") if feature.startswith("+")}


FEATURES = _features()


def register_bytes() -> int:
    return 64 if "avx512bw" in FEATURES else 32 if "avx2" in FEATURES else 16


def byte_dots() -> bool:
    """Whether one instruction adds four products of bytes to a 32-bit sum."""
    return bool(FEATURES & {"avx512vnni", "avxvnni", "dotprod"})


# Any width gives the same results on any CPU, because LLVM splits a vector that is wider than a register.
# Tests set GPUBIO_VECTOR_BYTES to run another machine's code paths.
VECTOR_BYTES = int(os.environ.get("GPUBIO_VECTOR_BYTES", 0)) or register_bytes()
REGISTERS = 16 if X86 and "avx512bw" not in FEATURES else 32
