"""Pointers, loads and stores. Nothing here checks bounds."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpubio_kernels.vector.compiling import ir, types
from gpubio_kernels.vector.core import Vector, constant, operation

CACHE_LINE = 64


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line. NumPy aligns to 16 bytes only, and loads that straddle lines are slow."""
    size = (math.prod(shape) if isinstance(shape, tuple) else int(shape)) * np.dtype(dtype).itemsize
    buffer = np.empty(size + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    return buffer[start : start + size].view(dtype).reshape(shape)


def aligned(values: NDArray[Any]) -> NDArray[Any]:
    """A C-ordered copy that starts on a cache line."""
    copy = aligned_empty(values.shape, values.dtype)
    copy[...] = values
    return copy


@operation
def pointer(_: Any, array: Any) -> Any:
    """The address of a C-ordered array's first element. ``p[i]`` and ``p + i`` count in elements."""
    if not (isinstance(array, types.Array) and array.layout == "C"):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@operation
def recast(_: Any, address: Any, dtype: Any) -> Any:
    """The same address, as a pointer to `dtype`."""
    result = types.CPointer(dtype.instance_type)
    return result(address, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@operation
def load(_: Any, address: Any, count: Any) -> Any:
    """`count` consecutive elements as a vector. `count` must be a constant."""
    vector = Vector(address.dtype, constant(count))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        llvm_type = context.get_value_type(vector)
        return builder.load(builder.bitcast(args[0], llvm_type.as_pointer()), align=1, typ=llvm_type)

    return vector(address, count), emit


@operation
def store(_: Any, address: Any, vector: Any) -> Any:
    """Write a vector's lanes to consecutive elements."""
    if address.dtype != vector.dtype:
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[1], builder.bitcast(args[0], args[1].type.as_pointer()), align=1)

    return types.void(address, vector), emit


@operation
def gather(_: Any, address: Any, indices: Any) -> Any:
    """``address[index]`` for each lane's index, by plain loads: gather instructions are slow on many CPUs."""
    vector = Vector(address.dtype, indices.count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in map(ir.IntType(32), range(vector.count)):
            element = builder.load(builder.gep(args[0], [builder.extract_element(args[1], lane)]))
            result = builder.insert_element(result, element, lane)
        return result

    return vector(address, indices), emit
