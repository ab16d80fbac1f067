"""Teaches Numba the vector type, and Python's operators and `len` on vectors and pointers.

Vectors have ``+ - * / & | ^ << >>`` and the comparisons. Only a compilation imports this module: see `compiling`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpubio_kernels.vector.arithmetic import Emitter, lowering
from gpubio_kernels.vector.core import common_vector, is_float, sign_letter

# Each operator's instruction for signed, unsigned and floating-point lanes.
_INSTRUCTIONS = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": (None, None, "fdiv"),
    "and": ("and_", "and_", None),
    "or": ("or_", "or_", None),
    "xor": ("xor", "xor", None),
    "lshift": ("shl", "shl", None),
    "rshift": ("ashr", "lshr", None),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


class Vector(types.Type):
    """`count` lanes of one number type. Comparisons give boolean lanes."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def intrinsic_type(define: Callable[..., Any]) -> Any:
    """Register an `operation` in the middle of a compilation."""
    registered = intrinsic(prefer_literal=True)(define)
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(registered)


def _define_operator(name: str, emit: Emitter, result: Callable[[Vector], Vector | None]) -> None:
    function = getattr(operator, f"__{name}__")

    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            vector = common_vector(*args)
            returned = vector and result(vector)
            return returned and returned(*args)

    infer_global(function)(Template)
    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(lowering(emit))


def _define_arithmetic(name: str, signed: str | None, unsigned: str | None, floating: str | None) -> None:
    def instruction(vector: Vector) -> Any:
        return floating if is_float(vector) else signed if sign_letter(vector) == "s" else unsigned

    for variant in (name, f"i{name}"):
        _define_operator(
            variant,
            lambda builder, vector, a, b: getattr(builder, instruction(vector))(a, b),
            lambda vector: vector if instruction(vector) else None,
        )


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        if is_float(vector):
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
        return (builder.icmp_signed if sign_letter(vector) == "s" else builder.icmp_unsigned)(symbol, a, b)

    _define_operator(name, emit, lambda vector: Vector(types.boolean, vector.count))


for _name, _variants in _INSTRUCTIONS.items():
    _define_arithmetic(_name, *_variants)
for _name, _symbol in _COMPARISONS.items():
    _define_comparison(_name, _symbol)


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda vector: types.intp if isinstance(vector, Vector) else None


@lower_builtin(len, Vector)
def _lane_count(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.get_constant(types.intp, signature.args[0].count)


@infer_global(operator.add)
@infer_global(operator.iadd)
class _Advance(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        if len(args) == 2 and isinstance(args[0], types.CPointer) and isinstance(args[1], types.Integer):
            return args[0](args[0], types.intp)
        return None


@lower_builtin(operator.add, types.CPointer, types.Integer)
@lower_builtin(operator.iadd, types.CPointer, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]])
