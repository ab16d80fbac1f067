"""Interleaving of lanes, from which transposes are built."""

from typing import Any

from gpubio_kernels.vector.compiling import types
from gpubio_kernels.vector.core import operation, pick


@operation
def interleave(_: Any, a: Any, b: Any) -> Any:
    """The lanes a[0], b[0], a[1], b[1] and so on, as two vectors."""
    lanes = [index // 2 + index % 2 * a.count for index in range(2 * a.count)]
    result = types.UniTuple(a, 2)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        halves = [pick(builder, args[0], args[1], half) for half in (lanes[: a.count], lanes[a.count :])]
        return context.make_tuple(builder, result, halves)

    return (result(a, b), emit) if a == b else None
