"""Explicit vector instructions for Numba, from one source for AVX2, AVX-512 and NEON.

The operations are generic LLVM vector code, and work only inside compiled functions. A vector may be wider than
a register: LLVM then spreads it over several. `rows` and `quads` hold operations for two special layouts.
"""

from gpubio_kernels.vector.arithmetic import (
    add_saturating,
    convert,
    flush_denormals,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    restore_float_mode,
    subtract_saturating,
    where,
)
from gpubio_kernels.vector.core import Pointer, Vec
from gpubio_kernels.vector.host import REGISTERS, VECTOR_BYTES
from gpubio_kernels.vector.lanes import (
    any_lane,
    greatest,
    highest_bit,
    lane,
    lane_bits,
    least,
    lowest_bit,
    part,
    shift_down,
    shift_up,
    splat,
    total,
)
from gpubio_kernels.vector.memory import aligned, aligned_empty, gather, load, pointer, recast, store

__all__ = [
    "REGISTERS",
    "VECTOR_BYTES",
    "Pointer",
    "Vec",
    "add_saturating",
    "aligned",
    "aligned_empty",
    "any_lane",
    "convert",
    "flush_denormals",
    "gather",
    "greatest",
    "highest_bit",
    "lane",
    "lane_bits",
    "least",
    "load",
    "lowest_bit",
    "maximum",
    "minimum",
    "multiply_add",
    "part",
    "pointer",
    "recast",
    "reinterpret",
    "restore_float_mode",
    "shift_down",
    "shift_up",
    "splat",
    "store",
    "subtract_saturating",
    "total",
    "where",
]
