"""Operations across lanes: building vectors, moving lanes, and reducing them. Counts must be constants."""

from typing import Any

from gpubio_kernels.vector.arithmetic import Emitter, emit_maximum, emit_minimum
from gpubio_kernels.vector.compiling import ir, types
from gpubio_kernels.vector.core import (
    Vector,
    as_vector,
    call,
    constant,
    is_float,
    mangled,
    operation,
    pick,
    sign_letter,
)


@operation
def splat(_: Any, value: Any, count: Any) -> Any:
    """`value` in each of `count` lanes of its own type: write ``splat(np.int8(0), 32)``."""
    vector = Vector(types.unliteral(value), constant(count))
    return vector(value, count), lambda context, builder, _, args: as_vector(context, builder, args[0], value, vector)


@operation
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane's value. The index need not be a constant."""
    return vector.dtype(vector, types.intp), lambda _, builder, __, args: builder.extract_element(*args)


@operation
def part(_: Any, vector: Any, start: Any, count: Any) -> Any:
    """`count` lanes from `start` on."""
    lanes = range(constant(start), constant(start) + constant(count))
    result = Vector(vector.dtype, len(lanes))
    return result(vector, start, count), lambda _, builder, __, args: pick(builder, args[0], args[0], lanes)


@operation
def shift_up(_: Any, vector: Any, below: Any, count: Any) -> Any:
    """Move each lane up by `count`. The top lanes of `below`, a vector or a number, come in at the bottom."""
    lanes = range(vector.count - constant(count), 2 * vector.count - constant(count))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return pick(builder, as_vector(context, builder, args[1], below, vector), args[0], lanes)

    return vector(vector, below, count), emit


@operation
def shift_down(_: Any, vector: Any, above: Any, count: Any) -> Any:
    """Move each lane down by `count`. The bottom lanes of `above`, a vector or a number, come in at the top."""
    lanes = range(constant(count), vector.count + constant(count))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return pick(builder, args[0], as_vector(context, builder, args[1], above, vector), lanes)

    return vector(vector, above, count), emit


def _reduction(vector: Vector, integer_name: str, emit_float: Emitter) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        if not is_float(vector):
            return call(builder, f"llvm.vector.reduce.{integer_name}.{mangled(value.type)}", value.type.element, value)
        while value.type.count > 1:
            half = value.type.count // 2
            low, high = (pick(builder, value, value, range(start, start + half)) for start in (0, half))
            value = emit_float(builder, vector, low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@operation
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in their own type. Floats are added half to half, the same way on every CPU."""
    return _reduction(vector, "add", lambda builder, _, a, b: builder.fadd(a, b))


@operation
def greatest(_: Any, vector: Any) -> Any:
    """The largest lane."""
    return _reduction(vector, f"{sign_letter(vector)}max", emit_maximum)


@operation
def least(_: Any, vector: Any) -> Any:
    """The smallest lane."""
    return _reduction(vector, f"{sign_letter(vector)}min", emit_minimum)


@operation
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a comparison holds in any lane."""
    return _reduction(mask, "or", emit_maximum)


@operation
def lane_bits(_: Any, mask: Any) -> Any:
    """A comparison of up to 64 lanes as an integer, lane 0 in its lowest bit."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.uint64(mask), emit


@operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero `lane_bits`."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@operation
def highest_bit(_: Any, bits: Any) -> Any:
    """The position of the highest set bit of a non-zero `lane_bits`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sub(ir.IntType(64)(63), builder.ctlz(args[0], ir.IntType(1)(1)))

    return types.int64(types.uint64), emit
