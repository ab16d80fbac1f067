"""Integer products and table look-ups, each of which names the instruction that is meant.

LLVM folds a generic pattern into one instruction for some CPUs and into twenty for others, so none is relied on where
the CPU has an intrinsic. Vectors must be a multiple of 16 bytes wide.
"""

from collections.abc import Callable
from typing import Any

from gpubio_kernels.vector import host
from gpubio_kernels.vector.compiling import ir, types
from gpubio_kernels.vector.core import Vector, as_vector, call, call_lanewise, operation, pick

# Each x86 instruction's intrinsic for registers of 16, 32 and 64 bytes.
_X86 = {
    "pmulhw": ("sse2.pmulh.w", "avx2.pmulh.w", "avx512.pmulh.w.512"),
    "pmaddwd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "pmaddubsw": ("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "pshufb": ("ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"),
    "vpermb": ("", "avx512.permvar.qi.256", "avx512.permvar.qi.512"),
    "vpdpbusd": ("avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"),
}


def _lanes(bits: int, size: int) -> Any:
    """The type of `size` bytes of integers."""
    return ir.VectorType(ir.IntType(bits), size * 8 // bits)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [*parts[2:], pick(builder, parts[0], parts[1], range(2 * parts[0].type.count))]
    return parts[0]


def _by_register(builder: Any, emit: Callable[..., Any], *operands: Any) -> Any:
    """Join the results of ``emit(bytes, *pieces)`` for each register's worth of operands of one size."""
    whole = operands[0].type.count * operands[0].type.element.width // 8
    size, parts = min(whole, host.register_bytes()), []
    for index in range(whole // size):
        counts = [operand.type.count * size // whole for operand in operands]
        spans = [range(index * count, (index + 1) * count) for count in counts]
        parts.append(emit(size, *(pick(builder, one, one, span) for one, span in zip(operands, spans, strict=True))))
    return _joined(builder, parts)


def _x86(builder: Any, instruction: str, result_bits: int, *operands: Any) -> Any:
    def emit(size: int, *pieces: Any) -> Any:
        return call(builder, f"llvm.x86.{_X86[instruction][size // 32]}", _lanes(result_bits, size), *pieces)

    return _by_register(builder, emit, *operands)


def _widened_products(builder: Any, a: Any, b: Any, unsigned_a: bool = False) -> Any:
    wide = ir.VectorType(ir.IntType(2 * a.type.element.width), a.type.count)
    return builder.mul((builder.zext if unsigned_a else builder.sext)(a, wide), builder.sext(b, wide))


def _pair_sums(builder: Any, values: Any) -> Any:
    count = values.type.count
    if host.X86:
        return builder.add(*(pick(builder, values, values, range(odd, count, 2)) for odd in (0, 1)))
    lanes = 128 // values.type.element.width
    parts = [pick(builder, values, values, range(at, at + lanes)) for at in range(0, count, lanes)]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return _joined(builder, [call_lanewise(builder, "aarch64.neon.addp", *pair) for pair in pairs])


@operation
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """``a * b >> 16`` in each int16 lane. `b` may be a plain number."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        other = as_vector(context, builder, args[1], b, a)
        if host.X86:
            return _x86(builder, "pmulhw", 16, args[0], other)
        product = _widened_products(builder, args[0], other)
        return builder.trunc(builder.lshr(product, product.type([16] * a.count)), args[0].type)

    return (a(a, b), emit) if a.dtype == types.int16 else None


@operation
def multiply_pairs(_: Any, a: Any, b: Any) -> Any:
    """``a[0] * b[0] + a[1] * b[1]`` and so on: an int32 lane for every two int16 lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if host.X86:
            return _x86(builder, "pmaddwd", 32, *args)
        return _pair_sums(builder, _widened_products(builder, *args))

    return (Vector(types.int32, a.count // 2)(a, b), emit) if a == b and a.dtype == types.int16 else None


@operation
def add_byte_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """Add to each int32 lane of `sums` the products of the four bytes in that lane of `a` and of `b`.

    The bytes of `b` are signed. Those of `a` are unsigned on x86 and signed elsewhere, as the instructions are.
    Without `host.byte_dots`, a lane is two int16 sums that wrap, and each takes two products whose sum must fit it.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if host.X86 and host.byte_dots():
            return _x86(builder, "vpdpbusd", 32, *args)
        start, first, second = args[0], *(builder.bitcast(arg, _lanes(8, 4 * sums.count)) for arg in args[1:])
        if host.byte_dots():
            name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
            return _by_register(
                builder, lambda _, *parts: call(builder, name, parts[0].type, *parts), start, first, second
            )
        if "ssse3" in host.FEATURES:
            halves = _x86(builder, "pmaddubsw", 16, first, second)
        else:
            halves = _pair_sums(builder, _widened_products(builder, first, second, unsigned_a=host.X86))
        return builder.bitcast(builder.add(builder.bitcast(start, halves.type), halves), start.type)

    return (sums(sums, a, b), emit) if sums == a == b and sums.dtype == types.int32 else None


@operation
def look_up(_: Any, table: Any, indices: Any) -> Any:
    """``table[index]`` for each uint8 lane's index, which is under 32. `table` points to 32 bytes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address, index = args

        def entries(start: int, count: int) -> Any:
            at = builder.bitcast(builder.gep(address, [ir.IntType(32)(start)]), _lanes(8, count).as_pointer())
            return builder.load(at, align=1, typ=_lanes(8, count))

        def repeated(start: int, count: int) -> Any:
            loaded = entries(start, count)
            return pick(builder, loaded, loaded, [lane % count for lane in range(indices.count)])

        if "avx512vbmi" in host.FEATURES and indices.count >= 32:
            return _x86(builder, "vpermb", 8, repeated(0, 32), index)
        if "ssse3" in host.FEATURES:
            # An index with its top bit set finds zero.
            low = call_lanewise(builder, "uadd.sat", index, index.type([0x70] * indices.count))
            high = builder.sub(index, index.type([16] * indices.count))
            return builder.or_(
                _x86(builder, "pshufb", 8, repeated(0, 16), low), _x86(builder, "pshufb", 8, repeated(16, 16), high)
            )
        if not host.X86:
            name, halves = "llvm.aarch64.neon.tbl2.v16i8", (entries(0, 16), entries(16, 16))
            return _by_register(builder, lambda _, piece: call(builder, name, piece.type, *halves, piece), index)
        result = index
        for lane in map(ir.IntType(32), range(indices.count)):
            entry = builder.load(builder.gep(address, [builder.extract_element(index, lane)]))
            result = builder.insert_element(result, entry, lane)
        return result

    matches = table.dtype.bitwidth == 8 and indices.dtype == types.uint8
    return (Vector(table.dtype, indices.count)(table, indices), emit) if matches else None


@operation
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at `address`, which need not be valid."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        byte, word = builder.bitcast(args[0], ir.IntType(8).as_pointer()), ir.IntType(32)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, word(0), word(3), word(1))

    return types.void(address), emit
