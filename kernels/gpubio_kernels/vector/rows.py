"""Rows: tuples of vectors, each a register wide. A row that fits the register file never touches memory."""

from typing import Any

from gpubio_kernels.vector.arithmetic import emit_add_saturating, emit_maximum
from gpubio_kernels.vector.compiling import cgutils, types
from gpubio_kernels.vector.core import constant, operation


@operation
def repeat(_: Any, vector: Any, count: Any) -> Any:
    """A row of `count` copies of `vector`."""
    row = types.UniTuple(vector, constant(count))
    return row(vector, count), lambda _, builder, __, args: cgutils.pack_array(builder, [args[0]] * row.count)


@operation
def push(_: Any, row: Any, vector: Any) -> Any:
    """The row with `vector` put first, and its last vector dropped."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [args[1], *cgutils.unpack_tuple(builder, args[0])[:-1]])

    return row(row, vector), emit


@operation
def add_saturating_from(_: Any, row: Any, address: Any) -> Any:
    """The saturating sums of the row and as many vectors at `address`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        llvm_type = context.get_value_type(row.dtype)
        start, sums = builder.bitcast(args[1], llvm_type.as_pointer()), []
        for index, vector in reversed(list(enumerate(cgutils.unpack_tuple(builder, args[0])))):
            loaded = builder.load(cgutils.gep(builder, start, index), align=1, typ=llvm_type)
            sums.append(emit_add_saturating(builder, row.dtype, vector, loaded))
        return cgutils.pack_array(builder, sums[::-1])

    return row(row, address), emit


@operation
def maximum(_: Any, row: Any) -> Any:
    """The lane-by-lane maximum of the row's vectors."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, args[0])
        while len(parts) > 1:
            parts = [*parts[2:], emit_maximum(builder, row.dtype, parts[0], parts[1])]
        return parts[0]

    return row.dtype(row), emit
