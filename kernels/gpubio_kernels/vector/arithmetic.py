"""Lane-by-lane operations. Lanes keep their type, and a plain number stands for itself in every lane."""

from collections.abc import Callable
from typing import Any

from gpubio_kernels.vector.compiling import ir, types
from gpubio_kernels.vector.core import (
    Vector,
    as_vector,
    call,
    call_lanewise,
    common_vector,
    is_float,
    operation,
    sign_letter,
)
from gpubio_kernels.vector.host import X86

Emitter = Callable[..., Any]  # (builder, vector type, *LLVM vectors) -> LLVM vector


def lowering(emit: Emitter) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = common_vector(*signature.args)
        assert vector is not None
        operands = [as_vector(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True)]
        return emit(builder, vector, *operands)

    return lower


def lanewise(emit: Emitter, *operands: Any) -> Any:
    """The signature and code of an operation whose operands and result share one vector type."""
    vector = common_vector(*operands)
    return vector and (vector(*operands), lowering(emit))


def emit_maximum(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    if is_float(vector):
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)
    return call_lanewise(builder, f"{sign_letter(vector)}max", a, b)


def emit_minimum(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    if is_float(vector):
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)
    return call_lanewise(builder, f"{sign_letter(vector)}min", a, b)


def emit_add_saturating(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return call_lanewise(builder, f"{sign_letter(vector)}add.sat", a, b)


@operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater of each pair of lanes; `b` where either is NaN."""
    return lanewise(emit_maximum, a, b)


@operation
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser of each pair of lanes; `b` where either is NaN."""
    return lanewise(emit_minimum, a, b)


@operation
def add_saturating(_: Any, a: Any, b: Any) -> Any:
    """Integer sums that stop at the ends of the lane type's range."""
    return lanewise(emit_add_saturating, a, b)


@operation
def subtract_saturating(_: Any, a: Any, b: Any) -> Any:
    """Integer differences that stop at the ends of the lane type's range."""
    return lanewise(lambda builder, vector, *args: call_lanewise(builder, f"{sign_letter(vector)}sub.sat", *args), a, b)


@operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` rounded once, so that every CPU gives the same bits."""
    return lanewise(lambda builder, _, *args: call_lanewise(builder, "fma", *args), a, b, c)


@operation
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds, and `b` in the others."""
    vector = common_vector(a, b)
    if vector is None or mask != Vector(types.boolean, vector.count):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen, other = as_vector(context, builder, args[1], a, vector), as_vector(context, builder, args[2], b, vector)
        return builder.select(args[0], chosen, other)

    return vector(mask, a, b), emit


@operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane's value as `dtype`, as a C cast would give it."""
    result = Vector(dtype.instance_type, vector.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        wider = result.dtype.bitwidth > getattr(vector.dtype, "bitwidth", 1)
        if is_float(vector):
            name = ("fpext" if wider else "fptrunc") if is_float(result) else f"fpto{sign_letter(result)}i"
        elif is_float(result):
            name = f"{sign_letter(vector)}itofp"
        else:
            name = ("sext" if sign_letter(vector) == "s" else "zext") if wider else "trunc"
        return getattr(builder, name)(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@operation
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, as lanes of `dtype`."""
    result = Vector(dtype.instance_type, vector.count * vector.dtype.bitwidth // dtype.instance_type.bitwidth)
    return result(vector, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


_FLUSH_TO_ZERO = 0x8040 if X86 else 1 << 24


def _swap_float_mode(builder: Any, change: Callable[[Any], Any]) -> Any:
    word, void = ir.IntType(64), ir.VoidType()
    if not X86:
        old = call(builder, "llvm.aarch64.get.fpcr", word)
        call(builder, "llvm.aarch64.set.fpcr", void, change(old))
        return old
    with builder.goto_entry_block():
        slot = builder.alloca(ir.IntType(32))
    address = builder.bitcast(slot, ir.IntType(8).as_pointer())
    call(builder, "llvm.x86.sse.stmxcsr", void, address)
    old = builder.zext(builder.load(slot), word)
    builder.store(builder.trunc(change(old), ir.IntType(32)), slot)
    call(builder, "llvm.x86.sse.ldmxcsr", void, address)
    return old


@operation
def flush_denormals(_: Any) -> Any:
    """Treat subnormal floats, which are slow, as zero on this thread. Returns the mode to restore."""
    return types.int64(), lambda _, builder, *__: _swap_float_mode(
        builder, lambda old: builder.or_(old, old.type(_FLUSH_TO_ZERO))
    )


@operation
def restore_float_mode(_: Any, mode: Any) -> Any:
    """Undo `flush_denormals`."""
    return types.int64(types.int64), lambda _, builder, __, args: _swap_float_mode(builder, lambda _: args[0])
