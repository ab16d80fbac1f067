"""The plumbing that the operations on vectors share."""

from collections.abc import Sequence
from typing import Any

from gpubio_kernels.vector.compiling import Vector, cgutils, ir, types
from gpubio_kernels.vector.compiling import operation as operation

# What the kernels' annotations call values that exist only in compiled code.
Vec = Any
Pointer = Any


def constant(argument: Any) -> int:
    """The value of an argument that must be an integer known at compile time. A vector stands for its lane count."""
    if isinstance(argument, Vector):
        return argument.count
    if not isinstance(argument, types.IntegerLiteral):
        from numba.core.errors import RequireLiteralValue

        raise RequireLiteralValue(f"expected a constant integer, not {argument}")
    return int(argument.literal_value)


def is_float(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def sign_letter(vector: Vector) -> str:
    """The prefix that LLVM gives to signed and unsigned variants of an operation."""
    return "s" if getattr(vector.dtype, "signed", False) else "u"


def mangled(llvm_type: Any) -> str:
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{mangled(llvm_type.element)}"
    return {"float": "f32", "double": "f64"}.get(str(llvm_type), str(llvm_type))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic of this full name."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def call_lanewise(builder: Any, name: str, *args: Any) -> Any:
    """Call a generic LLVM intrinsic whose result has the type of its first argument."""
    return call(builder, f"llvm.{name}.{mangled(args[0].type)}", args[0].type, *args)


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """The given lanes of `first` followed by `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """`value` itself if it is a vector; otherwise that number in every lane."""
    if isinstance(given, Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    single = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return pick(builder, single, empty, [0] * vector.count)


def common_vector(*operands: Any) -> "Vector | None":
    """The one vector type among operands that may also be plain numbers, or None."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    plain = all(isinstance(operand, (Vector, types.Number, types.Boolean)) for operand in operands)
    return vectors.pop() if len(vectors) == 1 and plain else None
