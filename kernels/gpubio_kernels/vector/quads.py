"""Vectors seen as quads: groups of four lanes, each working on a problem of its own.

Floating-point sums depend on their order, and HMMER's order is that of four lanes. Running several four-lane
problems side by side fills a wider register and still gives HMMER's bits. An `offsets` vector has a lane per quad.
"""

from collections.abc import Sequence
from typing import Any

from gpubio_kernels.vector.arithmetic import Emitter, emit_maximum
from gpubio_kernels.vector.compiling import cgutils, ir
from gpubio_kernels.vector.core import Vector, as_vector, constant, operation, pick


def _within(builder: Any, first: Any, second: Any, pattern: Sequence[int]) -> Any:
    """Rearrange every quad alike. In `pattern`, 0 to 3 are lanes of `first` and 4 to 7 lanes of `second`."""
    count = first.type.count
    return pick(
        builder, first, second, [quad + at % 4 + at // 4 * count for quad in range(0, count, 4) for at in pattern]
    )


def _quad_address(context: Any, builder: Any, address: Any, offset: Any, dtype: Any) -> Any:
    quad = context.get_value_type(Vector(dtype, 4))
    return builder.bitcast(builder.gep(address, [offset]), quad.as_pointer()), quad


@operation
def from_tuple(_: Any, values: Any) -> Any:
    """A tuple as a vector. A kernel that takes its width from such an argument is compiled once for each width."""
    vector = Vector(values.dtype, values.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for index, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            result = builder.insert_element(result, value, ir.IntType(32)(index))
        return result

    return vector(values), emit


@operation
def numbers(_: Any, like: Any, dtype: Any) -> Any:
    """0, 1, 2 and so on: a lane for each quad of `like`."""
    vector = Vector(dtype.instance_type, like.count // 4)
    return vector(like, dtype), lambda context, *_: context.get_value_type(vector)(list(range(vector.count)))


@operation
def spread(_: Any, vector: Any) -> Any:
    """Each lane as a whole quad."""
    result = Vector(vector.dtype, vector.count * 4)
    lanes = [index // 4 for index in range(result.count)]
    return result(vector), lambda _, builder, __, args: pick(builder, args[0], args[0], lanes)


@operation
def load_same(_: Any, address: Any, like: Any) -> Any:
    """The four elements at `address`, in every quad."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        at, quad = _quad_address(context, builder, args[0], ir.IntType(32)(0), like.dtype)
        value = builder.load(at, align=1, typ=quad)
        return pick(builder, value, value, [index % 4 for index in range(like.count)])

    return like(address, like), emit


@operation
def load_each(_: Any, address: Any, offsets: Any) -> Any:
    """Each quad from its own offset."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = []
        for index in range(offsets.count):
            offset = builder.extract_element(args[1], ir.IntType(32)(index))
            at, quad = _quad_address(context, builder, args[0], offset, address.dtype)
            parts.append(builder.load(at, align=1, typ=quad))
        while len(parts) > 1:
            parts = [*parts[2:], pick(builder, parts[0], parts[1], range(2 * parts[0].type.count))]
        return parts[0]

    return Vector(address.dtype, 4 * offsets.count)(address, offsets), emit


@operation
def store_each(_: Any, address: Any, offsets: Any, vector: Any) -> Any:
    """Write each quad at its own offset. Returns the vector."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for index in range(offsets.count):
            offset = builder.extract_element(args[1], ir.IntType(32)(index))
            at, _ = _quad_address(context, builder, args[0], offset, address.dtype)
            builder.store(pick(builder, args[2], args[2], range(4 * index, 4 * index + 4)), at, align=1)
        return args[2]

    return vector(address, offsets, vector), emit


def _shift(vector: Vector, fill: Any, pattern: Sequence[int]) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _within(builder, args[0], as_vector(context, builder, args[1], fill, vector), pattern)

    return vector(vector, fill), emit


@operation
def up(_: Any, vector: Any, fill: Any) -> Any:
    """Move each quad's lanes up by one, with `fill` coming in at the bottom."""
    return _shift(vector, fill, (7, 0, 1, 2))


@operation
def down(_: Any, vector: Any, fill: Any) -> Any:
    """Move each quad's lanes down by one, with `fill` coming in at the top."""
    return _shift(vector, fill, (1, 2, 3, 4))


@operation
def pack(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Quads made of lane 0 of `a`, lane 1 of `b`, lane 2 of `c` and lane 3 of `d`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        low, high = _within(builder, args[0], args[1], (0, 5, 2, 3)), _within(builder, args[2], args[3], (0, 1, 2, 7))
        return _within(builder, low, high, (0, 1, 6, 7))

    return a(a, b, c, d), emit


@operation
def unpack(_: Any, vector: Any, lane: Any) -> Any:
    """Each quad filled with its lane of this constant number."""
    pattern = [constant(lane)] * 4
    return vector(vector, lane), lambda _, builder, __, args: _within(builder, args[0], args[0], pattern)


def _reduction(vector: Vector, combine: Emitter) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pairs = combine(builder, vector, args[0], _within(builder, args[0], args[0], (1, 0, 3, 2)))
        return combine(builder, vector, pairs, _within(builder, pairs, pairs, (2, 3, 0, 1)))

    return vector(vector), emit


@operation
def total(_: Any, vector: Any) -> Any:
    """Each quad filled with its sum, taken as ``(a + b) + (c + d)``."""
    return _reduction(vector, lambda builder, _, a, b: builder.fadd(a, b))


@operation
def greatest(_: Any, vector: Any) -> Any:
    """Each quad filled with its largest lane."""
    return _reduction(vector, emit_maximum)
