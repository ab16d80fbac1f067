"""exp and log on vectors of float64, good to about 1e-11, with the same bits on every CPU and GPU."""

import math

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline
from gpubio_kernels.vector import Vec

_LN2 = math.log(2)
_LOG2E = 1 / math.log(2)
_ROUNDER = 1.5 * 2**52  # adding it leaves a number's nearest integer in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def exp(x: Vec) -> Vec:
    """For x of at most 700. Below -700, the result stays at that of -700."""
    x = v.maximum(x, -700.0)
    shifted = v.multiply_add(x, _LOG2E, _ROUNDER)
    r = v.multiply_add(shifted - _ROUNDER, -_LN2, x)
    square = r * r
    even, odd = v.multiply_add(square, 1 / 40320, 1 / 720), v.multiply_add(square, 1 / 362880, 1 / 5040)
    even, odd = v.multiply_add(even, square, 1 / 24), v.multiply_add(odd, square, 1 / 120)
    even, odd = v.multiply_add(even, square, 1 / 2), v.multiply_add(odd, square, 1 / 6)
    series = v.multiply_add(v.multiply_add(odd, r, even), square, r) + 1.0
    return v.reinterpret(v.reinterpret(series, np.int64) + (v.reinterpret(shifted, np.int64) << 52), np.float64)


@inline
def log(x: Vec) -> Vec:
    """For positive, normal x."""
    bits = v.reinterpret(x, np.uint64)
    biased = (bits + ((1023 << 52) - _ROOT_HALF_BITS)) >> 52
    mantissa = v.reinterpret(bits - ((biased - 1023) << 52), np.float64)  # between the roots of 1/2 and of 2
    power = v.reinterpret(biased + _ROUNDER_BITS, np.float64) - (_ROUNDER + 1023)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = v.multiply_add(v.multiply_add(square, 2 / 13, 2 / 11), square, 2 / 9)
    series = v.multiply_add(v.multiply_add(series, square, 2 / 7), square, 2 / 5)
    series = v.multiply_add(v.multiply_add(series, square, 2 / 3), square, 2.0)
    return v.multiply_add(power, _LN2, series * s)


@inline
def magnitude(x: Vec) -> Vec:
    return v.reinterpret(v.reinterpret(x, np.int64) & 0x7FFF_FFFF_FFFF_FFFF, np.float64)
