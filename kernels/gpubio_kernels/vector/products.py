"""Products of 16-bit lanes, and a hint for the cache. Each is written in the form that LLVM makes one instruction."""

from typing import Any

from llvmlite import ir
from numba.core import types

from gpubio_kernels.vector.core import Vector, as_vector, call, operation, pick

_WORD = ir.IntType(32)


def _widened_product(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.VectorType(_WORD, a.type.count)
    return builder.mul(builder.sext(a, wide), builder.sext(b, wide))


@operation
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """``a * b >> 16`` in each int16 lane. `b` may be a plain number."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        product = _widened_product(builder, args[0], as_vector(context, builder, args[1], b, a))
        return builder.trunc(builder.lshr(product, product.type([16] * a.count)), args[0].type)

    return (a(a, b), emit) if a.dtype == types.int16 else None


@operation
def multiply_pairs(_: Any, a: Any, b: Any) -> Any:
    """``a[0] * b[0] + a[1] * b[1]`` and so on: an int32 lane for every two int16 lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        product = _widened_product(builder, *args)
        return builder.add(*(pick(builder, product, product, range(odd, a.count, 2)) for odd in (0, 1)))

    return (Vector(types.int32, a.count // 2)(a, b), emit) if a == b and a.dtype == types.int16 else None


@operation
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at `address`, which need not be valid."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        byte = builder.bitcast(args[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, _WORD(0), _WORD(3), _WORD(1))

    return types.void(address), emit
